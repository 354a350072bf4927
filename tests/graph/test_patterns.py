"""Patterns written in Relay."""

import pytest
from support import main

import relayidx

MODEL = relayidx.parse(
    main(
        """%0 = exp(%x); %1 = sigmoid(%0); %2 = multiply(%0, %1);
        %3 = sigmoid(%2); %4 = multiply(%0, %3);
        %5 = sum(%4, axis=[1]); %6 = sum(%5, axis=[0], keepdims=True);
        %7 = nn.conv2d(%6, %x, groups=2); %8 = nn.conv2d(%7, %x);
        let %a = add(%8, 1f); let %b = add(%a, 1);
        %9 = split(%b, n=2); %10 = %9.1; %11 = (%10, %x); concatenate(%11)""",
        "%x: int8",
    )
)


@pytest.mark.parametrize(
    ("pattern", "roots"),
    [
        ("multiply(%a, sigmoid(%a))", [2]),
        ("%a * sigmoid(%b)", [2, 4]),
        ("sigmoid(%a) * %b", []),
        ("%0 = exp(%a); multiply(%0, sigmoid(%0))", [2]),
        ("sum(%a)", [5, 6]),
        ("sum(%a, axis=[1])", [5]),
        ("sum(%a, keepdims=False)", [5]),
        ("nn.conv2d(%a, %w, groups=1)", [8]),
        ("nn.conv2d(%a)", []),
        ("nn.conv2d(nn.conv2d(...), ...)", [8]),
        ("%a + 1f", ["%a"]),
        ("%a + 2f", []),
        ("add(add(%a, %b), 1)", ["%b"]),
        ("concatenate((split(%a).1, %b))", ["result"]),
        ("split(%a).0", []),
        ("fn (%a: int8) { exp(%a) }", [0]),
        ("fn (%a: int16) { exp(%a) }", []),
    ],
)
def test_roots(pattern, roots):
    assert [match.root.key for match in MODEL.match(pattern)] == roots


def test_a_match_has_its_variables():
    first, second = MODEL.match("multiply(%a, sigmoid(%b))")
    assert (dict(first), second["%b"]) == ({"a": MODEL[0], "b": MODEL[0]}, MODEL[2])
    assert repr(second) == "<relayidx.Match %4, a=%0, b=%2>"


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        ("add(%a,", "<pattern>:1:8: expected"),
        ("%0 = exp(%a);", "must end in an expression"),
        ("if (%a) { %b } else { %c }", "holds only calls"),
        ("%f(%a)", "calls operators by name"),
        ("add(%a, meta[relay.Constant][0])", "cannot name a weight"),
    ],
)
def test_a_bad_pattern_says_why(pattern, why):
    with pytest.raises(relayidx.RelayIdxError, match=why):
        MODEL.match(pattern)


def test_an_attribute_that_the_text_lacks_is_neither_equal_nor_unequal():
    module = relayidx.parse("%0 = split(%x, indices_or_sections=meta[runtime.BoxInt][0]); %0.0")
    assert len(module.match("split(%a, axis=0)")) == 1
    with pytest.raises(relayidx.RelayIdxError, match="cannot tell whether %0 fits"):
        module.match("split(%a, indices_or_sections=2)")

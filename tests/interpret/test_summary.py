"""summary. tests/with_tvm/test_reading_back.py holds its counts against TVM's."""

import json

import pytest
from support import ROOT, main, printed

import relayidx

TENSORS = "%x: Tensor[(2, 8), int8], %w: Tensor[(8, 8), int8]"


def test_a_function_counts_for_each_call_and_its_weight_once():
    inner = f'def @npu({TENSORS}, Compiler="npu") {{ nn.dense(%x, %w) }}\n'
    body = "%0 = @npu(%x, %w); %1 = @npu(%0, %w); %2 = nn.dense(%1, %w); abs(%2)"
    found = relayidx.summary(relayidx.parse(inner.replace("%x", "%a").replace("%w", "%b") + main(body, TENSORS)))  # fmt: skip
    assert found.operators[0] == relayidx.OperatorCount("nn.dense", ("int8",) * 2, 3, 384, 64, 2)
    assert (found.calls, found.macs, found.weight_bytes, found.notes) == (4, 384, 64, [])
    assert (found.offloaded_calls, found.offloaded_macs) == (0.5, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (main("acme.conv(%x, %w)", TENSORS), "do not know the work of acme.conv"),
        (main("nn.dense(%x, %w)", TENSORS.replace("(2,", "(?,")), "with open dims"),
        (main("nn.dense(%x, meta[relay.Constant][0]) /* ty=Tensor[(2, 8), int8] */"), "an operand"),
        (main("@elsewhere(%x)"), "could not see what runs in result"),
        (main("abs(meta[relay.Constant][0])"), "do not know the size of"),
        (printed("language/while_loop"), "one turn of the loop"),
        (printed("language/while_loop"), "every branch"),
    ],
)
def test_it_says_what_it_could_not_count(text, said, cli):
    outcome = cli("summary", "-", stdin=text)
    assert said in outcome.err
    assert "see the notes" in outcome.out


def test_json(cli):
    found = json.loads(cli("summary", ROOT / "samples/partitioned.relay", "--json").out)
    assert (found["macs"], found["weight_bytes"]) == (6 * 8 + 4 * 6, 6 * 8 + 4 * 6 + 4 * (6 + 4))
    assert found["operators"][0]["dtypes"] == ["int8", "int32"]


@pytest.mark.parametrize(
    "text",
    [
        main("acme.conv(%x, %w)", TENSORS),
        main("nn.dense(%x, %w)", TENSORS.replace("(2,", "(?,")),
        main("@elsewhere(%x)"),
        main("if (%c) { nn.dense(%x, %w) } else { nn.dense(%x, %w) }", f"{TENSORS}, %c: bool"),
    ],
)
def test_what_cannot_be_counted_is_not_zero(text, cli):
    assert relayidx.summary(relayidx.parse(text)).macs is None
    assert "an unknown number of MACs" in cli("summary", "-", stdin=text).out


@pytest.mark.parametrize(
    ("body", "weight_bytes"),
    [
        ("nn.dense(%x, transpose(%w))", 64),
        (
            'nn.dense(cast(%x, dtype="int16"), cast(reshape(%w, newshape=[8, 8]), dtype="int16"))',
            64,
        ),
        ("take(%w, %x, axis=0)", 64),
        ("take(%w, 0, axis=0)", 0),
        ("(nn.dense(%x, transpose(%w)), abs(%w))", 0),
    ],
)
def test_which_inputs_are_weights(body, weight_bytes):
    assert relayidx.summary(relayidx.parse(main(body, TENSORS))).weight_bytes == weight_bytes


def test_an_input_that_may_be_a_weight_is_named():
    text = main("add(nn.dense(%x, %w), %b)", f"{TENSORS}, %b: Tensor[(8), int8]")
    assert relayidx.summary(relayidx.parse(text)).notes == ["counted as inputs, not as weights: %b"]


def test_only_all_is_a_hundred_percent(cli):
    params = "%a: Tensor[(9000, 8), int8], %b: Tensor[(8, 8), int8]"
    inner = f'def @npu({params}, Compiler="npu") {{ nn.dense(%a, %b) }}\n'
    text = inner + main(
        "(@npu(%y, %w), nn.dense(%x, %w))", f"{TENSORS}, %y: Tensor[(9000, 8), int8]"
    )
    assert ">99.9% of the MACs" in cli("summary", "-", stdin=text).out


def test_a_note_lists_branches_in_ascending_order():
    inner = "%1 = if (%c) { abs(%0) } else { %0 }; exp(%1)"
    body = f"%2 = if (%c) {{ %0 = sin(%x); {inner} }} else {{ %x }}; tanh(%2)"
    found = relayidx.summary(relayidx.parse(main(body, "%x: float32, %c: bool")))
    assert "the rows have every branch of %1, %2" in found.notes

"""Files and posts whose characters or prose could be taken for something else."""

import pytest
from support import main

import relayidx

SMALL = main("  %0 = exp(%x);\n  %1 = abs(%0);\n  tanh(%1)", "%x: Tensor[(4, 8), float32]")


@pytest.mark.parametrize("name", ["층", "→", "✓", "输入", "é", "°", "µs"])
def test_utf8_with_one_odd_character(name):
    module = relayidx.parse(f"%0 = exp(%x) /* span={name}:0:0 */;\nabs(%0)\n".encode())
    assert (module[0].span, module.notes) == (name, [])


@pytest.mark.parametrize("marks", ["*{}*", "**{}**", "_{}_", "  \u2022 {}*", "\u2022 {}"])
def test_a_post_in_italics(marks):
    post = "\n".join(
        ["It is this:", *(marks.format(line) for line in SMALL.splitlines()), "Why is that?"]
    )
    assert not relayidx.diff(relayidx.parse(post), relayidx.parse(SMALL))


@pytest.mark.parametrize(
    "line",
    [
        'log.info("closures print as fn (%a) { ... } here")',
        "raise KeyError('wanted def @main(%x) { ... } first')",
        'assert text.startswith("def @main(%x")',
        "It prints fn (%a) { ... } for a closure.",
    ],
)
def test_a_mention_of_a_function_is_no_dump(line):
    assert not relayidx.diff(relayidx.parse(f"{line}\n\n{SMALL}"), relayidx.parse(SMALL))

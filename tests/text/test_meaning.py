"""Formatting changes neither what a text computes nor what its author wrote beside it."""

import random
import re

import numpy as np
import pytest
from support import PRINTED, each, main

import relayidx

FORMS = pytest.mark.parametrize("form", [relayidx.Module.astext, relayidx.Module.pretty])
SQUARES = "%q: Tensor[(1, 2, 2), float32], %k: Tensor[(1, 2, 2), float32]"


@FORMS
@pytest.mark.parametrize(
    ("attrs", "product"), [("", [[1, 3], [2, 4]]), (", transpose_b=False", [[1, 2], [3, 4]])]
)
def test_an_old_text_computes_the_same(form, attrs, product):
    old = relayidx.parse("v0.0.4\n" + main(f"nn.batch_matmul(%q, %k{attrs})", SQUARES))
    inputs = {"q": np.eye(2)[None], "k": [[[1, 2], [3, 4]]]}
    assert relayidx.evaluate(relayidx.parse(form(old)), inputs)["result"].tolist() == [product]


def test_an_old_integer_keeps_its_width_without_the_other_types():
    old = relayidx.parse("%0 = shape_of(%x) /* ty=Tensor[(1), int32] */;\n(%0, 9 /* ty=int64 */)")
    assert old.astext(types=False) == "%0 = shape_of(%x);\n(%0, 9 /* ty=int64 */)"


def test_a_comment_may_follow_the_colon_of_an_annotation():
    text = "let %y:  // a remark\n  Tensor[(2), int8] = abs(%x);\n%y"
    assert relayidx.parse(text, strict=True)["%y"].shape == (2,)


COMMENTED = """\
// Copyright Acme
#[version = "0.0.5"]
// The whole model.
def @main(%x: Tensor[(2), float32]) { // one input
  // first half
  %0 = exp(%x); // may overflow
  let %y = tanh(%0); // a name
  abs(%y)
}
// The end.
"""


def test_fmt_leaves_comments_where_they_are():
    module = relayidx.parse(COMMENTED)
    assert module.astext() == module.renumber().astext() == COMMENTED
    assert "//" not in module.astext(comments=False)


def test_pretty_puts_comments_after_its_own():
    lines = relayidx.parse(COMMENTED).pretty().splitlines()
    assert lines[:3] == COMMENTED.splitlines()[:3]
    assert lines[4:6] == ["  // first half", f"{'  %0 = exp(%x);':37}  // f32[2]  may overflow"]
    assert lines[-1] == "// The end."


@FORMS
@pytest.mark.parametrize(
    "text",
    [
        "%0 = exp(%x); # one\n/* two\n * three */\nadd(%0 /* four */, %0)",
        "// one\n// two\n%0 = exp(%x) // three\n%1 = abs(%0) // four\n%1",
        "fn (%x: int8 /* one */, %y /* two */) { add(add(%x, 1f /* three */), %y) /* four */ }",
    ],
    ids=["every kind", "repaired", "inline"],
)
def test_no_comment_is_lost(form, text):
    assert re.findall("one|two|three|four", form(relayidx.parse(text))).count("four") == 1
    assert {*re.findall("one|two|three", form(relayidx.parse(text)))} == {"one", "two", "three"}


def test_an_excerpt_has_only_the_comments_of_its_lines():
    text = relayidx.parse(COMMENTED).pretty(around=0, depth=0)
    assert ("may overflow" in text, "a name" in text) == (True, False)


def test_the_types_of_an_earlier_pretty_form_are_replaced():
    edited = relayidx.parse(COMMENTED).pretty().replace("(2)", "(3)")
    assert "// f32[3]  may overflow" in relayidx.parse(edited).pretty()


@each("path", [path for path in PRINTED if path.stat().st_size < 20_000])
def test_a_second_formatting_changes_nothing(path):
    chance = random.Random(path.name)
    lines = relayidx.load(path).astext(metadata=False).split("\n")
    text = "\n".join(
        chance.choice([line, line, f"{line} // a remark", f"// a remark\n{line}"])
        if line.endswith(";")
        else line
        for line in lines
    )
    module, width = relayidx.parse(text), chance.randrange(40, 60)
    for form in (relayidx.Module.astext, lambda m: m.pretty(width=width)):
        once = form(module)
        again = relayidx.parse(once)
        assert (again.indices, once.count("remark")) == (module.indices, text.count("remark"))
        assert form(again) == once

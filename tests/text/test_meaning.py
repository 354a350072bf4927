"""Formatting changes neither what a text computes nor what its author wrote beside it."""

import numpy as np
import pytest
from support import main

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

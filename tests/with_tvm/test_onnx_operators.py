"""Every converter, through ONNX's checker and ONNX Runtime, against the operator's own function."""

import os

import pytest
from exported import assert_same_values
from makers import MAKERS, Maker, tvm

import relayidx
from relayidx import live
from relayidx.ops import OPERATORS

CONVERTED = sorted(op for op in MAKERS if OPERATORS[op].onnx)
# What ONNX cannot express, by the words of the error.
REFUSED = {
    "layout_transform": "do not fill the blocks",
    "qnn.contrib_dense_pack": "do not fill the blocks",
    "scatter_elements": "no reduction `mean`",
    "vision.roi_align": "mode='max'",
    "dyn.image.resize2d": "for open sizes",
}


def exported_calls(op, *, open_dims):
    count = 0
    for seed in range(int(os.environ.get("RELAYIDX_SEEDS", "12"))):
        maker = Maker(seed)
        maker.is_run, maker.open_dims = seed % 2 == 0, open_dims
        try:
            text = live.exact_text(tvm.IRModule.from_expr(MAKERS[op](op, maker)))
            assert_same_values(relayidx.parse(text), maker.feed)
            count += 1
        except relayidx.RelayIdxError as error:
            reasons = [REFUSED.get(op, "-"), *(["open", "is not known"] if open_dims else [])]
            assert any(each in str(error) for each in reasons), error
    return count


@pytest.mark.parametrize("op", CONVERTED)
def test_a_call_gives_in_onnx_runtime_what_it_gives_here(op):
    assert exported_calls(op, open_dims=False)


@pytest.mark.parametrize("op", CONVERTED)
def test_with_an_open_dim_it_does_too_or_is_refused(op):
    assert exported_calls(op, open_dims=True) or op in ("dyn.full", "dyn.ones", "dyn.zeros")

"""Calls whose TIR functions can be evaluated, and those functions as two versions print them."""

import json

import numpy as np
from support import ROOT

STORED = ROOT / "tests/data/relax/tir"
SPATIAL = [
    "add(a, b)",
    "floor_divide(i, j)",
    "divide(i, j)",
    "multiply(bytes, bytes)",
    'multiply(R.astype(a, "float16"), R.const(0.1, "float16"))',
    'astype(R.multiply(a, R.const(9.0)), "int8")',
    "right_shift(i, n)",
    "where(R.logical_and(no, R.less(a, b)), a, b)",
    "nn.gelu(a)",
    "nn.leakyrelu(R.divide(a, R.const(3.0)), 0.1)",
    "concat((a, p), axis=1)",
    "split(c, [1], axis=1)",
    "reshape(R.permute_dims(u), (4, 3))",
    "take(c, at, axis=1)",
    "tril(c)",
    "arange(1, 7, 2)",
    'image.resize2d(x2, (3, 7), method="linear")',
]


def written(values):
    lines = (json.dumps([x.dtype.name, x.shape, " ".join(map(str, x.flat))]) for x in values)
    return "[\n" + ",\n".join(lines) + "\n]\n"


def stored(version):
    """The text of the fused calls, and the outputs that the VM gave for it."""
    values = json.loads((STORED / f"{version}.json").read_text())
    arrays = [np.array(text.split(), dtype).reshape(shape) for dtype, shape, text in values]
    return (STORED / f"{version}.txt").read_text(), arrays

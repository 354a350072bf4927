"""The table of Relax's operators. The values are those that TVM's VM gave."""

import json
import re

import numpy as np
import pytest
from relax_calls import (
    BOTH,
    INPUTS,
    NEWEST,
    STORED,
    WITHOUT_VALUES,
    differences,
    program,
    values_of,
)
from support import ROOT

import relayidx
from relayidx import debug
from relayidx.ops.hazards import OUT_OF_RANGE, hazard_of
from relayidx.ops.registry import computed, ready_call, record_of
from relayidx.ops.relax import ROWS, relax_defaults

CALLS = BOTH + NEWEST
WANTED = [
    [np.array(text.split(), float).astype(dtype).reshape(shape) for dtype, shape, text in each]
    for each in json.loads(STORED.read_text())
]
# With symbols for two dims of u, each call means the same as one whose value is stored.
SYMBOLIC = {
    "reshape(u, R.shape([three, 4]))": "reshape(u, (3, 4))",
    "reshape(u, R.shape([two * 2, 1, three]))": "reshape(u, R.shape([4, 1, 3]))",
    "broadcast_to(b, R.shape([two, three]))": "broadcast_to(b, (2, 3))",
    "broadcast_to(b, R.shape_of(a))": "broadcast_to(b, (2, 3))",
    'zeros(R.shape([two, 1]), "int32")': 'zeros((2, 1), "int32")',
    'ones(R.shape([three]), "float32")': 'ones(R.shape([3]), dtype="float32")',
    "full(R.shape([two, two]), R.const(1.5))": "full((2, 2), R.const(1.5))",
    'arange(1, 8, three, "int64")': 'arange(1, 8, 3, "int64")',
    "strided_slice(c, (1,), (1,), (three,))": "strided_slice(c, [1], [1], [3])",
    "strided_slice(c, (1,), (three,), (-100,), (-1,))": "strided_slice(c, [1], [3], [-100], [-1])",
}


def typed(*calls):
    return relayidx.infer_types(relayidx.parse(program(calls)))


def test_every_row_is_tested():
    assert {*ROWS} <= {op for call in CALLS for op in re.findall(r"R\.([\w.]+)\(", f"R.{call}")}


def test_the_manual_lists_every_row():
    page = (ROOT / "docs/operators.md").read_text()
    listed = page.partition("against the table. -->")[2].strip().partition("\n\n")[0]
    assert re.findall(r"`(.*?)`", listed) == sorted(ROWS)


def test_a_negative_index_is_a_hazard():
    """TVM's kernel reads before the data, where NumPy counts from the end."""
    for index, hazard in (-1, OUT_OF_RANGE), (0, None):
        call = ready_call("R.index_tensor", [INPUTS["a"], (np.int64([1, index]),)], {})
        assert hazard_of(call, computed(call)) == hazard


def test_made_up_coordinates_fit_the_axes_that_they_span():
    call = ready_call("R.gather_nd", [INPUTS["c"], np.zeros((2, 1), "int64")], {})
    assert record_of(call.op).domains(call) == {1: (0, 2)}


def test_the_values_are_those_of_tvm():
    assert differences(CALLS, values_of(program(CALLS), len(CALLS)), WANTED) == []


def test_check_passes_the_values_of_tvm():
    tensors = {f"y{at}": each[0] for at, each in enumerate(WANTED) if len(each) == 1}
    found = debug.check(debug.load_run(typed(*CALLS), tensors), INPUTS)
    assert found.ok, found.report()


def test_an_export_has_the_values_of_tvm():
    from exported import run_onnx

    wanted = {c: each for c, each in zip(CALLS, WANTED, strict=True) if "cumprod" not in c}
    del wanted["round(a)"]
    outputs = iter(run_onnx(relayidx.to_onnx(typed(*wanted)), INPUTS).values())
    found = [[next(outputs) for _ in each] for each in wanted.values()]
    assert differences(wanted, found, wanted.values()) == []


def test_what_the_table_lacks_has_no_value():
    calls = [
        *WITHOUT_VALUES,
        "nn.dense(a, a)",  # Relay has these names.
        "transpose(a)",
        "sum(a, axis=[0], exclude=True)",
        "nn.softmax(a, axis=1, temperature=2.0)",
        "abs(a, a)",
        "add(a)",
        "add(a, x1=a)",
        "add(a, ...)",
        'take(a, at, 0, mode="mirror")',
        'quantize(a, R.const(0.5), R.const(0, "int8"), out_dtype="float8_e5m2")',
        'dequantize(a, R.const(0.5), R.const(0, "int8"))',
        'meshgrid((b, g), "xy")',
        'image.grid_sample(x2, d4, "nearest")',
        'nn.pad(a, [1, 1, 1, 1], pad_mode="mirror")',
        'scatter_nd(c, places, g, "mean")',
        "nn.avg_pool1d(x1, [3], padding=[1, 1])",  # Versions differ in the default.
        'image.resize2d(x2, (3, 6), method="cubic")',
        "reshape(u, [0, 6])",
        "clip(a, 0, b)",
    ]
    found = values_of(program(calls), len(calls))
    assert [call for call, each in zip(calls, found, strict=True) if each is not None] == []


def test_what_only_relax_allows_is_no_conflict():
    typed(*WITHOUT_VALUES)


def test_a_call_answers_in_the_names_of_relax():
    m = typed("clip(a, 0, max=6)", "nn.leakyrelu(a)", "sum(a, [1])", "full((2,), R.const(1))")
    clip, leaky, total, full = (m[f"y{at}"] for at in range(4))
    assert (clip.attr("min"), clip.attr("max"), leaky.attr("alpha")) == (0, 6, 0.01)
    assert (total.attr("axis"), total.attr("keepdims")) == ([1], False)
    assert (leaky.op, leaky.operator) == ("nn.leakyrelu", "nn.leaky_relu")
    assert (clip.operand("x").name, full.operand("fill_value").value) == ("a", 1)
    with pytest.raises(relayidx.RelayIdxError, match=r"no attribute `a_min`; it has min, max"):
        clip.attr("a_min")
    with pytest.raises(relayidx.RelayIdxError, match="no operand `data`; it has x"):
        total.operand("data")


def test_defaults_hold_in_every_version():
    assert relax_defaults("nn.conv2d", {"data_layout": "NHWC"})["out_layout"] == "NHWC"
    assert relax_defaults("nn.max_pool2d")["out_layout"] == "NCHW"
    assert relax_defaults("nn.rms_norm") == {"axes": [-1], "epsilon": 1e-5}
    assert "cubic_alpha" not in relax_defaults("image.resize2d")
    assert relax_defaults("astype") == relax_defaults("vendor.thing") == {}


@pytest.mark.parametrize(
    ("call", "macs"),
    [
        ("matmul(t, c)", 2 * 3 * 4),
        ("matmul(b, b)", 3),
        ("linear(t, a, g)", 2 * 3 * 2),
        ('einsum((a, c), "ij,jk->ki")', 2 * 3 * 4),
        ("nn.attention(q, k, val)", 2 * (2 * 3 * 3 + 2 * 3 * 2)),
        ("nn.conv2d(x2, w2)", (2 * 3 * 3) * (2 * 3 * 2)),
        ("nn.gelu(a)", 0),
        ("matmul(a, c, transpose=True)", None),
        ('call_dps_packed("gemm", (a, c), R.Tensor((2, 4), "float32"))', None),
    ],
)
def test_the_work_of_a_call(call, macs):
    assert relayidx.summary(relayidx.parse(program([call]))).macs == macs


def test_symbols_in_shapes_have_the_sizes_of_the_inputs():
    found = values_of(with_symbols(program([*SYMBOLIC])), len(SYMBOLIC))
    wanted = [WANTED[CALLS.index(each)] for each in SYMBOLIC.values()]
    assert differences(SYMBOLIC, found, wanted) == []


def test_symbols_in_shapes_are_exported():
    from exported import run_onnx

    text = with_symbols(program([*SYMBOLIC]))
    wanted = [WANTED[CALLS.index(each)] for each in SYMBOLIC.values()]
    for at, (y,) in enumerate(wanted):
        text = text.replace(f"y{at} =", f'y{at}: R.Tensor(dtype="{y.dtype}", ndim={y.ndim}) =')
    found = run_onnx(relayidx.to_onnx(relayidx.parse(text)), INPUTS).values()
    assert differences(SYMBOLIC, found, wanted) == []


def with_symbols(text):
    text = text.replace("u: R.Tensor((2, 3,", 'u: R.Tensor(("two", "three",')
    return text.replace("    y0 =", "    two = T.int64()\n    three = T.int64()\n    y0 =")


def test_a_half_is_rounded_only_if_the_text_shows_the_version():
    from exported import run_onnx

    calls = ["round(R.const(2.5))", 'quantize(R.const(5.0), R.const(2.0), R.const(0, "int8"))']
    assert values_of(program(calls), 2) == [None, None]
    assert values_of(program([*calls, 'abs(metadata["ir.GenericConst"][0])']), 2) == [2, 2]
    old = r'''metadata = tvm.ir.load_json("""{\"attrs\": {\"tvm_version\": \"0.19.0\"}}""")'''
    assert values_of(f"{old}\n{program(calls)}", 2) == [3, 3]
    model = relayidx.infer_types(relayidx.parse(f"{old}\n{program(calls)}"))
    assert [*run_onnx(relayidx.to_onnx(model), INPUTS).values()] == [3, 3]


@pytest.mark.parametrize(
    ("call", "type_", "reason"),
    [
        ("round(a)", '(2, 3), "float32"', "way to round a half"),
        ("std(i)", '(), "int32"', "meaning for integers"),
        ("dequantize(bytes, v, R.astype(v, 'float16'))", '(2, 2), "float32"', "meaning for floats"),
        (
            "nn.max_pool1d(u, [1], [2], ceil_mode=True, layout='NWC')",
            'ndim=3, dtype="float32"',
            "ceil_mode",
        ),
    ],
)
def test_an_export_refuses_what_may_have_another_value(call, type_, reason):
    pytest.importorskip("onnx_ir")
    text = with_symbols(program([call])).replace("y0 =", f"y0: R.Tensor({type_}) =")
    with pytest.raises(relayidx.RelayIdxError, match=reason):
        relayidx.to_onnx(relayidx.parse(text))


def test_the_corners_of_arithmetic_are_those_of_the_newest_tvm():
    from exported import run_onnx

    calls = [
        "floor(R.divide(R.const(41.0), R.const(41.0)))",  # Its reciprocal would give 0.
        'dequantize(R.const(99, "int8"), R.const(1e3), R.const(0, "int8"), out_dtype="float16")',
    ]
    assert values_of(program(calls), 2) == [1, 65504]
    assert [*run_onnx(relayidx.to_onnx(typed(*calls)), INPUTS).values()] == [1, 65504]


def test_a_variable_that_a_pass_has_left_unbound_is_called_so():
    text = program(["exp(lv)"]).replace("    y0", '    lv: R.Tensor((2,), "float32")\n    y0')
    assert "nothing computes it" in relayidx.evaluate(relayidx.parse(text), INPUTS).skipped["y0"]


def test_a_wrong_type_is_a_conflict():
    text = program(["argmax(a, 1)"]).replace("y0 =", 'y0: R.Tensor((2,), "int32") =')
    with pytest.raises(relayidx.RelayIdxError, match="type conflict at y0"):
        relayidx.infer_types(relayidx.parse(text))

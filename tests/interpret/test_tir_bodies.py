"""The value of a call_tir is what the body of its function says, or else it has none."""

from textwrap import indent

import numpy as np
import pytest
from relax_calls import INPUTS, differences
from tir_calls import stored

import relayidx
from relayidx import debug
from relayidx.errors import LimitError

X = np.float32([[1.5, -2.5, 3], [-4, 0.5, 6]])
TENSOR = 'R.Tensor((2, 3), "float32")'
BUFFER = 'T.Buffer((2, 3), "float32")'


def nest(*lines, loops="i, j in T.grid(2, 3)"):
    body = indent("\n".join(lines), " " * 8)
    return f'for {loops}:\n    with T.block("b"):\n{body}\n'


def module(body, params=f"A: {BUFFER}, B: {BUFFER}", call=f"(x,), out_sinfo={TENSOR}", x=TENSOR):
    return relayidx.parse(f"""@I.ir_module
class Module:
    @T.prim_func
    def f({params}):
{indent(body, " " * 8)}
    @R.function
    def main(x: {x}):
        y = R.call_tir(cls.f, {call})
        after = R.abs(x)
        return y
""")


def exported(model, inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx_ir")
    session = onnxruntime.InferenceSession(relayidx.to_onnx(model).SerializeToString())
    return session.run(None, inputs)


@pytest.mark.parametrize("version", ["old", "new"])
def test_fused_kernels_give_what_the_vm_gave(version):
    text, wanted = stored(version)
    model, places = relayidx.parse(text), range(len(wanted))
    found = relayidx.evaluate(model, INPUTS).outputs
    assert differences(places, found, wanted) == []
    assert {type(each) for each in found} == {np.ndarray}
    assert differences(places, exported(model, INPUTS), wanted) == []
    assert not relayidx.evaluate(model, random=0).skipped


@pytest.mark.parametrize("version", ["old", "new"])
def test_check_passes_those_kernels_and_names_each_wrong_one(version):
    text, wanted = stored(version)
    model = relayidx.parse(text)
    values = {}
    for node in model.main.result.operands:
        count = len(getattr(node.type, "fields", [0]))
        if node.kind == "call":
            values[node.key] = wanted[0] if count == 1 else tuple(wanted[:count])
        wanted = wanted[count:]
    found = debug.check(debug.load_run(model, values), INPUTS)
    assert (found.status, found.skipped) == ("ok", {})
    wrong = {
        key: each * each.dtype.type(1.05) if each.dtype.kind == "f" else each + 1
        for key, each in values.items()
        if not isinstance(each, tuple)
    }
    found = debug.check(debug.load_run(model, wrong), INPUTS)
    assert set(found.faulty) == set(wrong)
    assert "R.call_tir" in found.report()


WHOLE = 'T.Cast("int32", A[i, j])'


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (nest("B[i, j] = A[i, j] * 2 + 0.25"), X * 2 + 0.25),
        (nest("B[i, 2 - j] = A[i, j]"), X[:, ::-1]),
        (nest("B[i, j] = A[i, j]", loops="j, i in T.grid(3, 2)"), X),
        (nest("B[k // 3, k % 3] = A[k % 2, k // 2]", loops="k in range(6)"), X.T.reshape(2, 3)),
        (nest("B[i, j] = A[0, 1]"), np.full((2, 3), -2.5)),
        (nest("B[i, j] = A[j // 2, i]"), [[1.5, 1.5, -4], [-2.5, -2.5, 0.5]]),
        (nest("v: T.float32 = -A[i, j]", "B[i, j] = v * v"), X * X),
        (nest("B[i, j] = T.Select(not j < 2, -1.0, A[i, j + 1])"), [[-2.5, 3, -1], [0.5, 6, -1]]),
        (nest(f"B[i, j] = {WHOLE} // 4"), [[0, -1, 0], [-1, 0, 1]]),
        (nest(f"B[i, j] = T.Div({WHOLE}, 4)"), [[0, 0, 0], [-1, 0, 1]]),
        (nest(f"B[i, j] = {WHOLE} % 4"), [[1, 2, 3], [0, 0, 2]]),
        (nest(f"B[i, j] = T.truncmod({WHOLE}, 4)"), [[1, -2, 3], [0, 0, 2]]),
        (nest('B[i, j] = T.Cast("int8", j) * T.int8(100)'), [[0, 100, -56]] * 2),
        (nest("B[i, j] = T.float16(2049.0)"), np.full((2, 3), 2048)),
        (nest('B[i, j] = T.max(A[i, j], T.float32("-inf"))'), X),
        (nest("B[i, j] = T.round(A[i, j])"), [[2, -3, 3], [-4, 1, 6]]),
        (nest("B[i, j] = T.floor(T.float32(41) / T.float32(41))"), np.ones((2, 3))),
        (nest("B[i, j] = T.nearbyint(A[i, j])"), [[2, -2, 3], [-4, 0, 6]]),
        (
            "C = T.alloc_buffer((2, 3))\n" + nest("C[i, j] = -A[i, j]") + nest("B[i, j] = C[1, j]"),
            -X[[1, 1]],
        ),
    ],
)
def test_a_body_has_the_value_that_it_says(body, wanted):
    found = relayidx.evaluate(model := module(body), {"x": X})["y"]
    assert (found.dtype, found.tolist()) == (np.float32, np.asarray(wanted).tolist())
    assert exported(model, {"x": X})[0].tolist() == found.tolist()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (nest('a, b = T.axis.remap("SR", [i, j])', "B[a, b] = A[a, b]"), "it has a reduction"),
        (nest("B[i, j] = B[i, j] + A[i, j]"), "needs B before all of that is written"),
        (nest("B[i, j] = A[i, j]", loops="i, j in T.grid(2, 2)"), "each element of B once"),
        (nest("B[i, j // 2] = A[i, j]"), "each element of B once"),
        (nest("B[i, j] = A[i, j]", loops="i, j, k in T.grid(2, 3, 2)"), "each element of B once"),
        (nest("B[i, j] = A[i, j]") * 2, "writes B, which has a value already"),
        (nest("B[i, j] = A[i, j]", "B[i, j] = 0"), "writes B, which has a value already"),
        (nest("A[i, j] = 0"), "writes A, which has a value already"),
        (nest(f"B[i, T.abs({WHOLE}) % 3] = 1"), "where it writes depends on its data"),
        ("T.func_attr({})", "needs B before all of that is written"),
        (nest("B[i, j] = A[i, j + 1]"), "indexes A out of bounds"),
        (nest("B[i, j] = A[i, j - 1]"), "indexes A out of bounds"),
        (nest(f"B[i, j] = A[i, {WHOLE}]"), "indexes A out of bounds"),
        (nest("B[i, j] = T.if_then_else(j < 1, 0.0, A[i, j + 1])"), "indexes A out of bounds"),
        (nest("T.where(j < 2)", "B[i, j] = A[i, j]"), "it has `T.where(j < 2)`"),
        (nest("if j < 2:", "    B[i, j] = A[i, j]"), "it has `if j < 2:`"),
        (nest("for k in range(2):", "    B[i, j] = 0"), "it has `for k in range(2):`"),
        (nest("B[0, k] = 0", loops="k in T.parallel(3)"), "it has `for k in T.parallel(3):`"),
        (nest("B[0, k] = 0", loops="k in range(1, 3)"), "it has `for k in range(1, 3):`"),
        (nest('B[i, j] = T.call_extern("float32", "f", A[i, j])'), "it has `T.call_extern("),
        (nest("B[i, j] = __import__('os').abort()"), "it has `__import__("),
        ("v = 0\n" + nest("v = v + 1", "B[i, j] = v"), "it assigns to v twice"),
        ("C = T.alloc_buffer((2, 3), strides=(1, 2))", "it has `T.alloc_buffer("),
        (nest("C = T.alloc_buffer((2, 3))"), "it has `T.alloc_buffer("),
        (nest("B[i, j] = T.round(A[i, j])").replace("block", "sblock"), "the way to round a half"),
        (nest("B[0, k] = 0", loops="k in T.serial(3, step=2)"), "it has `for k in T.serial("),
        (nest("v: T.int32 = A[i, j]", "B[i, j] = v"), "it has `v: T.int32 ="),
        (nest("B[i, j] = 1 / 2"), "it has `1 / 2`"),
        (nest('B[i, j] = T.Cast("int8", j) * 100'), "int8 and int32"),
        ("T.evaluate(0)", "it has `T.evaluate(0)`"),
    ],
)
def test_any_other_body_is_opaque_and_stops_only_what_needs_it(body, reason):
    run = relayidx.evaluate(module(body), {"x": X})
    assert [*run.skipped] == ["y"]
    assert reason in run.skipped["y"]
    assert run["after"].tolist() == abs(X).tolist()


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        (f'A: T.Buffer((3, 2), "float32"), B: {BUFFER}', "its A is Tensor[(3, 2), float32], but"),
        (f'A: {BUFFER}, B: T.Buffer((2, 3), "int32")', "its B is Tensor[(2, 3), int32], but"),
        (f"B: {BUFFER}", "its parameters do not fit the call"),
    ],
)
def test_a_function_must_fit_its_call(params, reason):
    assert reason in relayidx.evaluate(module(nest("B[i, j] = 0"), params), {"x": X}).skipped["y"]


def test_a_folded_function_has_no_value():
    folded = relayidx.parse(module(nest("B[i, j] = A[i, j]")).pretty())
    assert "opaque" in relayidx.evaluate(folded, {"x": X}).skipped["y"]


def test_names_that_python_rejects_stay_apart():
    params = f"0_w: {BUFFER}, 1_w: {BUFFER}"
    found = relayidx.evaluate(
        module(nest("1_w[i, j] = -0_w[i, j]").replace("-", "2 * "), params), {"x": X}
    )
    assert found["y"].tolist() == (2 * X).tolist()


def test_symbols_come_from_the_buffers_and_from_tir_vars():
    body = 'm = T.int64()\nA = T.match_buffer(a, (m, 3))\nB = T.match_buffer(b, (m, 3), "int64")\n'
    call = '(x,), out_sinfo=R.Tensor((n, 3), "int64"), tir_vars=R.shape([n * 5])'
    body += nest("B[i, j] = m + k", loops="i, j in T.grid(m, 3)")
    model = module(
        body, "a: T.handle, b: T.handle, k: T.int64", call, 'R.Tensor(("n", 3), "float32")'
    )
    assert relayidx.evaluate(model, {"x": X})["y"].tolist() == [[12] * 3] * 2


def test_an_export_keeps_an_open_dim_that_is_only_passed_through():
    tensor, buffer = (each.replace("(2,", "(n,") for each in (TENSOR, BUFFER))

    def model(index):
        body = nest(f"B[i, j] = A[{index}, 2 - j]", loops="i, j in T.grid(n, 3)")
        return module(body, f"A: {buffer}, B: {buffer}", f"(x,), out_ty={tensor}", tensor)

    assert exported(model("i"), {"x": X[:1]})[0].tolist() == X[:1, ::-1].tolist()
    with pytest.raises(relayidx.RelayIdxError, match=r"y: the TIR function f .* an open dim"):
        relayidx.to_onnx(model("n - 1 - i"))


@pytest.mark.parametrize(
    "body",
    [
        "C = T.alloc_buffer((100000, 100000))",
        nest("B[0, 0] = 0", loops="i, j in T.grid(99999, 99999)"),
    ],
)
def test_a_huge_function_is_past_the_limit(body):
    with pytest.raises(LimitError, match=r"y on line \d+: .* past the limit"):
        relayidx.evaluate(module(body), {"x": X})

"""What Relax has beside its operators: symbolic dims, shapes, branches, functions and writes."""

from textwrap import indent

import numpy as np
import pytest

import relayidx
from relayidx import debug

X = np.float32([[1, -2, 3], [-4, 5, 6]])
OPEN = 'R.Tensor(("n", 3), "float32")'
FIXED = 'R.Tensor((2, 3), "float32")'


def parsed(body, params=f"x: {OPEN}"):
    return relayidx.parse(f"@R.function\ndef main({params}):\n{indent(body, '    ')}\n")


def test_a_match_cast_gives_a_size_although_nothing_uses_it():
    model = parsed(
        """m, k = T.int64(), T.int64()
_ = R.match_cast(x, R.Tensor((n, m), "float32"))
flat = R.shape_of(R.flatten(x))
sized = R.match_cast(flat, R.Shape([k]))
shape = R.shape([T.max(n, m), k // 2 - T.min(1, n)])
y = R.reshape(x, shape)
return y"""
    )
    run = relayidx.evaluate(model, {"x": X})
    assert (run["shape"].tolist(), run["y"].tolist()) == ([3, 2], X.reshape(3, 2).tolist())


@pytest.mark.parametrize(
    "param", ['R.Shape(["k"])', 'R.Prim(value="k")', 'R.Tuple(R.Tensor(("k",), "int64"))']
)
def test_any_parameter_may_give_a_size(param):
    given = {"S": [2], "P": 2, "T": (np.int64([7, 7]),)}[param[2]]
    model = parsed('y = R.arange(0, k, 1, "int64")\nreturn y', f"s: {param}")
    assert relayidx.evaluate(model, {"s": given})["y"].tolist() == [0, 1]


def test_a_value_that_contradicts_a_symbol_stops():
    run = relayidx.evaluate(
        parsed('y = R.match_cast(x, R.Tensor((n, n), "float32"))\nreturn y'), {"x": X}
    )
    assert run.skipped == {"y": "n cannot be both 2 and 3"}
    model = parsed("y = R.abs(z)\nreturn y", f"x: {OPEN}, z: {OPEN}")
    assert "n cannot be both 2 and 1" in relayidx.evaluate(model, {"x": X, "z": X[:1]}).skipped["y"]


def test_a_symbol_that_nothing_sizes_is_not_guessed():
    run = relayidx.evaluate(
        parsed('k = T.int64()\ny = R.zeros((k, 2), "int8")\nreturn y'), {"x": X}
    )
    assert "the sizes of its symbols are not known" in run.skipped["y"]


def test_each_call_of_a_function_has_its_own_sizes_and_those_around_it():
    model = parsed(
        """@R.function
def count(v: R.Tensor(("m",), "float32")):
    steps = R.arange(0, m * n, 1, "int64")
    return steps
a = count(R.flatten(x))
b = count(R.sum(x, [0]))
return (a, b)"""
    )
    assert [len(each) for each in relayidx.evaluate(model, {"x": X}).outputs] == [12, 6]


@pytest.mark.parametrize("choice", [True, False])
def test_an_if_runs_one_branch(choice):
    model = parsed(
        "if c:\n    y = (x, R.abs(x))\nelse:\n    y = (x, R.negative(x))\nz = y[1]\nreturn z",
        f'x: {OPEN}, c: R.Tensor((), "bool")',
    )
    found = relayidx.evaluate(model, {"x": X, "c": choice}).outputs[0]
    assert found.tolist() == (abs(X) if choice else -X).tolist()


WRITTEN = """y = R.negative(x)
other = R.abs(x)
view = R.reshape(y, (6,))
early = R.exp(view)
pair = (y, x)
{}
late = R.abs(y)
last = R.abs(other)
return (late, last)"""


@pytest.mark.parametrize(
    "write",
    [
        'R.call_packed("fill", y)',
        'R.call_packed("fill", view)',
        "z = cls.kernel(y)",
        f"z = R.call_tir_inplace(cls.kernel, (other, y), [1], {FIXED})",
        f'z = R.call_inplace_packed("fill", y, inplace_indices=[0], sinfo_args={FIXED})',
        f'@R.function\ndef f(v: {FIXED}):\n    R.call_packed("fill", v)\n    return v\nz = f(y)',
    ],
)
def test_what_a_call_may_overwrite_has_no_value(write):
    model = parsed(WRITTEN.format(write), f"x: {FIXED}")
    run = relayidx.evaluate(model, {"x": X})
    assert {"y", "view", "early", "late"} <= run.skipped.keys()
    assert "may write into its operands" in run.skipped["late"]
    assert run["last"].tolist() == abs(X).tolist()
    recorded = {"y": X * 0, "view": X.ravel() * 0, "early": np.exp(-X).ravel(), "late": X * 0}
    assert debug.check(debug.load_run(model, recorded), {"x": X}).faulty == []


@pytest.mark.parametrize(
    ("made", "is_view"),
    [
        ('R.astype(y, "float16")', False),
        (f"R.call_tir(cls.f, (y,), {FIXED})", False),
        ('R.call_tir(cls.f, (y,), R.Tensor((6,), "float32"))', True),
    ],
)
def test_a_write_reaches_back_only_through_what_may_be_a_view(made, is_view):
    body = f'y = R.abs(x)\nz = {made}\nR.call_packed("fill", z)\nreturn y'
    assert ("y" in relayidx.evaluate(parsed(body, f"x: {FIXED}"), {"x": X}).skipped) == is_view


def test_a_pure_call_overwrites_nothing():
    call = f'z = R.call_dps_packed("f", (y,), {FIXED})\nw = R.call_pure_packed("f", y)'
    run = relayidx.evaluate(parsed(WRITTEN.format(call), f"x: {FIXED}"), {"x": X})
    assert [*run.skipped] == ["z", "w"]


def test_a_lowered_function_has_no_values():
    body = 'out = R.builtin.alloc_tensor(R.shape([2]), "int8", 0)\ncls.f(x, out)\ny = R.abs(out)'
    run = relayidx.evaluate(parsed(f"{body}\nreturn y"), {"x": X})
    assert "its statements write into buffers" in run.skipped["y"]


def test_an_export_takes_sizes_from_the_shapes_of_its_tensors():
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx_ir")
    body = """m = T.int64()
cast = R.match_cast(x, R.Tensor((n, m), "float32"))
shape: R.Shape([n, 3]) = R.shape_of(x)
sizes = R.shape_to_tensor(shape)
wide: R.Tensor((n * 2, n, 3), "float32") = R.broadcast_to(x, R.shape([n * 2, n, 3]))
return (sizes, wide)"""
    made = relayidx.to_onnx(parsed(body))
    assert [each.name for each in made.graph.output] == ["sizes", "wide"]
    sizes, wide = onnxruntime.InferenceSession(made.SerializeToString()).run(None, {"x": X})
    assert (sizes.tolist(), wide.tolist()) == ([2, 3], [X.tolist()] * 4)
    with pytest.raises(relayidx.RelayIdxError, match="no tensor before it has the sizes"):
        relayidx.to_onnx(parsed("k = T.int64()\n" + body.replace("n * 2", "k")))
    with pytest.raises(relayidx.RelayIdxError, match="may write into its operands"):
        relayidx.to_onnx(parsed('y = R.abs(x)\nR.call_packed("fill", y)\nreturn y'))

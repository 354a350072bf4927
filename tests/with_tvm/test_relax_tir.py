"""TIR functions and symbolic dims, held against the VM of TVM 0.19 and of the newest release.

With RELAYIDX_UPDATE set, each writes the text and the values that are tested without TVM.
"""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from relax_calls import BOTH, INPUTS, NEWEST, differences, flat, program, values_of
from tir_calls import SPATIAL, STORED, written

import relayidx
from relayidx import debug

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")

IS_OLD = hasattr(relax, "TensorStructInfo")
R = pytest.importorskip("tvm.script.parser.relax") if IS_OLD else tvm.script.relax
T = tvm.script.tir if IS_OLD else tvm.script.tirx
FUSION = ("LegalizeOps", "AnnotateTIROpPattern", "FuseOps", "FuseTIR")


def after(passes, text):
    module = tvm.IRModule({"main": tvm.script.from_source(text, {"R": R, "T": T})})
    for name in passes:
        module = getattr(relax.transform, name)()(module)
    return module


def run_by_tvm(module, inputs, level=0):
    # With that pass, TVM 0.19 gives LLVM a broken resize.
    with tvm.transform.PassContext(disabled_pass=["tir.CommonSubexprElimTIR"]):
        built = relax.build(module, tvm.target.Target({"kind": "llvm", "opt-level": level}))
    vm = relax.VirtualMachine(built, tvm.cpu())
    return vm["main"](*map(tvm.nd.array if IS_OLD else tvm.runtime.tensor, inputs.values()))


def fused(calls, head=None):
    usual, body = program(calls).split(":\n")
    *lines, result = body.splitlines()
    lines += [f"    R.output({', '.join(f'y{at}' for at in range(len(calls)))})"]
    block = "".join(f"    {line}\n" for line in lines)
    return after(FUSION, f"{head or usual}:\n    with R.dataflow():\n{block}{result}\n")


@pytest.mark.slow
def test_a_legalized_call_gives_the_values_of_the_vm_or_is_opaque():
    calls = BOTH if IS_OLD else BOTH + NEWEST
    module = relayidx.parse(after(FUSION[:1], program(calls)).script(show_meta=True))
    run = relayidx.evaluate(module, INPUTS)
    known = [call for at, call in enumerate(calls) if f"y{at}" not in run.skipped]
    legal = after(FUSION[:1], program(known))
    found = values_of(legal.script(show_meta=True), len(known))
    assert differences(known, found, run_by_tvm(legal, INPUTS)) == []
    assert len(known) > len(calls) / 2


def test_fused_calls_give_the_values_of_the_vm():
    module = fused(SPATIAL)
    text, wanted = module.script(show_meta=True), flat(run_by_tvm(module, INPUTS))
    found = relayidx.evaluate(relayidx.parse(text), INPUTS).outputs
    assert differences(range(len(wanted)), found, wanted) == []
    if os.environ.get("RELAYIDX_UPDATE"):
        name = "old" if IS_OLD else "new"
        STORED.mkdir(exist_ok=True)
        (STORED / f"{name}.txt").write_text(text + "\n")
        (STORED / f"{name}.json").write_text(written(wanted))


def test_a_kernel_shows_how_it_rounds_a_half():
    inputs = {"x": np.float32([0.5, 1.5, 2.5, -0.5])}
    module = fused(["round(x)"], '@R.function\ndef main(x: R.Tensor((4,), "float32"))')
    found = relayidx.evaluate(relayidx.parse(module.script()), inputs).outputs
    assert differences(["round"], found, run_by_tvm(module, inputs)) == []


def test_a_quotient_passes_with_or_without_the_reciprocal():
    inputs = {"x": np.arange(1, 200, dtype="float32") * 41}
    calls = ["floor(R.divide(x, R.const(41.0)))", "divide(x, R.const(0.3))"]
    calls += [f"{name}(x, R.const(41.0))" for name in ("floor_divide", "floor_mod")]
    built = fused(calls, '@R.function\ndef main(x: R.Tensor((199,), "float32"))')
    module = relayidx.parse(built.script(show_meta=True))
    found = debug.check(debug.load_run(module, by_name(module, run_by_tvm(built, inputs))), inputs)
    assert not found.faulty, found.report()


def by_name(module, value):
    """What the VM gave, by the bindings that main returns."""
    return dict(zip(module.main.result.args, flat(value), strict=True))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_kernel_that_is_right_passes_and_one_that_is_not_is_named(dtype):
    calls = [
        "subtract(R.multiply(x, x), R.multiply(y, y))",  # These nearly cancel.
        "nn.gelu(R.add(x, y))",
        "nn.gelu_tanh(x)",
        "subtract(R.exp(x), R.exp(y))",
        "floor(R.multiply(x, R.add(y, y)))",
        f'divide(R.nn.silu(x), R.const(0.3, "{dtype}"))',
        'image.resize2d(x, (31, 64), method="linear")',
        "tanh(R.concat((R.permute_dims(x, [0, 1, 3, 2]), y), axis=2))",
        f'sin(R.arange(0, 100, 0.25, "{dtype}"))',
    ]
    x = np.random.default_rng(0).normal(0, 2, (1, 4, 32, 32))
    inputs = {"x": x.astype(dtype), "y": (x * 1.002).astype(dtype)}
    params = ", ".join(f'{name}: R.Tensor({x.shape}, "{dtype}")' for name in inputs)
    built = fused(calls, f"@R.function\ndef main({params})")
    module = relayidx.parse(built.script(show_meta=True))
    values = by_name(module, run_by_tvm(built, inputs, level=3))
    found = debug.check(debug.load_run(module, values), inputs)
    assert (found.status, len(found.checked)) == ("ok", len(calls)), found.report()
    wrong = {key: each * each.dtype.type(1.05) for key, each in values.items()}
    faulty = debug.check(debug.load_run(module, wrong), inputs).faulty
    # In float16, the rounding of the terms that cancel is more than 5% of the result.
    passed = [call for call, key in zip(calls, values, strict=True) if key not in faulty]
    assert passed == [call for call in calls if dtype == "float16" and call.startswith("subtract")]


def test_symbolic_dims_get_the_sizes_that_the_vm_gives_them():
    text = """@R.function
def main(
    x: R.Tensor(("n * 2", 4), "float32"),
    y: R.Tensor(("n",), "float32"),
    z: R.Tensor(ndim=1, dtype="float32"),
):
    n = T.int64()
    m = T.int64()
    cast = R.match_cast(z, R.Tensor((m,), "float32"))
    y0 = R.reshape(R.exp(x), (n, 2, 4))
    y1 = R.arange(0, m, 1, "int64")
    y2 = R.concat((y, cast))
    y3 = R.broadcast_to(y, (m, n))
    y4 = R.strided_slice(x, [0], [1], [n])
    y5 = R.negative(x)
    return (y0, y1, y2, y3, y4, y5)
"""
    inputs = {"x": INPUTS["x2"][0, 0, :4], "y": INPUTS["g"], "z": INPUTS["b"]}
    wanted = run_by_tvm(after((), text), inputs)
    for passes in ((), FUSION[:1]):
        module = relayidx.parse(after(passes, text).script(show_meta=True))
        assert differences(range(6), relayidx.evaluate(module, inputs).outputs, wanted) == []


@pytest.mark.parametrize("batch", [2, "batch"])
def test_an_import_with_functions_of_tir_is_evaluated_and_exported(batch, monkeypatch):
    onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
    results = ", ".join(f"float[?, ?, ?] {name}" for name in "abc")
    source = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18]>
        main (float[{batch}, 4, 5] x) => ({results})
        <float low = {{-0.5}}, float high = {{1.0}},
         int64[6] pads = {{0, 1, 2, 0, 1, 3}}, int64[2] parts = {{2, 4}}>
        {{
            clipped = Clip(x, low, high)
            padded = Pad(clipped, pads, high)
            a, b = Split<axis = 1>(padded, parts)
            c = Pad<mode = "reflect">(x, pads)
        }}""")
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 4, 5), "float32")}

    def outputs(model):
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

    table = {
        e: onnx.helper.tensor_dtype_to_np_dtype(e) for e in onnx.helper.get_all_tensor_dtypes()
    }
    mapping = SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE=table)  # TVM 0.19 needs it; onnx removed it.
    monkeypatch.setitem(sys.modules, "onnx.mapping", mapping)
    monkeypatch.setattr(onnx, "mapping", mapping, raising=False)
    from tvm.relax.frontend.onnx import from_onnx

    wanted, module = outputs(source), relayidx.parse(from_onnx(source).script(show_meta=True))
    assert differences("abc", relayidx.evaluate(module, inputs).outputs, wanted) == []
    assert differences("abc", outputs(relayidx.to_onnx(module)), wanted) == []

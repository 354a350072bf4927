"""Whole models: TVM's runs have no fault, and values from inside functions reach the outputs."""

import numpy as np
import pytest
from support import main, printed

import relayidx
from relayidx import debug

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
testing = pytest.importorskip("tvm.relay.testing")
live = pytest.importorskip("relayidx.live")


def test_exact_text_has_every_digit_and_the_same_numbers():
    scales = np.random.default_rng(0).lognormal(0, 9, 20).astype("float32")
    body = relay.nn.leaky_relu(relay.var("x1f", shape=(2,)), 0.123456789)
    for scale in scales:
        body = body * relay.const(scale)
    mod = tvm.IRModule.from_expr(relay.cast(body, "float64") + relay.const(np.pi, "float64"))
    for each in (mod, relay.transform.InferType()(mod)):
        text = live.exact_text(each)
        module = relayidx.parse(text)
        assert [call.operands[1].value for call in module.calls_to("multiply")] == list(scales)
        assert module[0].attrs["alpha"] == 0.123456789
        assert module["result"].operands[1].value == np.pi
        assert relayidx.parse(relay.fromtext(text).astext()).indices == module.indices


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_build_of_resnet_has_no_fault(dtype, tmp_path):
    from tvm.contrib.debugger import debug_executor

    mod, params = testing.resnet.get_workload(1, 10, 18, (3, 64, 64))
    mod["main"] = relay.build_module.bind_params_by_name(mod["main"], params)
    if dtype == "float16":
        mod = relay.transform.ToMixedPrecision()(relay.transform.InferType()(mod))
    with tvm.transform.PassContext(opt_level=3):
        lib = relay.build(mod, "llvm")
    executor = debug_executor.create(lib.get_graph_json(), lib.get_lib(), tvm.cpu(), str(tmp_path))
    executor.run(
        data=np.random.default_rng(0).random((1, 3, 64, 64), "float32"), **lib.get_params()
    )
    found = debug.check(debug.load_run(relayidx.parse(live.fused_text(lib)), tmp_path))
    assert (found.errors, found.skipped) == ([], {})
    assert len(found.checked) > 20


def by_tvm(made, inputs):
    """On the host, which stands in for the accelerator."""
    text = (
        made.text.replace("Compiler=", "Was=")
        .replace("Primitive=1, ", "")
        .replace("global_symbol=", "named=")
    )
    mod = relay.fromtext(text)
    values = relay.create_executor("debug", mod).evaluate()(
        *(inputs[p.name_hint] for p in mod["main"].params)
    )
    return [each.numpy() for each in ([values] if hasattr(values, "numpy") else values)]


NESTED = """#[version = "0.0.5"]
def @npu(%a: Tensor[(2), float32], Compiler="npu", Primitive=1, global_symbol="npu") -> (Tensor[(2), float32], Tensor[(2), float32]) {
  %1 = fn (%b: Tensor[(2), float32], Composite="npu.magnitude") { %0 = abs(%b); sqrt(%0) };
  %2 = %1(%a);
  %3 = negative(%2);
  %4 = exp(%3);
  (%4, %2)
}
def @scaled(%c: Tensor[(2), float32]) { let %d = add(%c, %c); %5 = multiply(%d, %d); tanh(%5) }
""" + main(
    "%6 = @npu(%x); %7 = %6.0; %8 = @scaled(%7); %9 = %6.1; add(%8, %9)", "%x: Tensor[(2), float32]"
)


def test_tap_reaches_inside_functions():
    model, inputs = relayidx.parse(NESTED), {"x": np.float32([-4, 9])}
    made = debug.tap(model, [0, 2, 3, 5, "%d", 8])
    assert [call.symbol for call in made.module.partitions()] == ["npu"]
    assert made.module[3].function == "@npu"
    expected, outputs = relayidx.evaluate(model, inputs), by_tvm(made, inputs)
    run = debug.load_run(made.module, {f"output_{n}": each for n, each in enumerate(outputs)})
    for key, slot in {"result": 0, **made.slots}.items():
        np.testing.assert_allclose(outputs[slot], expected[key], rtol=1e-5)
    assert (run[0].tolist(), run[3].tolist()) == ([4, 9], [-2, -3])


@pytest.mark.parametrize(
    ("node", "start", "expected"),
    [(3, [], [-2, -3]), (3, [0], [-3, -4]), (5, [7], [4, 16]), ("@npu", [], [2, 3])],
)
def test_extract_reaches_inside_functions(node, start, expected):
    made = debug.extract(relayidx.parse(NESTED), node, start=start)
    inputs = {"x": [-4, 9], "a": [-4, 9], "in_0": [9, 16], "in_7": [1, 2]}
    assert by_tvm(made, {k: np.float32(v) for k, v in inputs.items()})[-1].tolist() == expected


def test_a_partition_builds_as_a_model_of_its_own():
    model = relayidx.parse(printed("passes/byoc_regions_metadata"))
    for call in model.partitions():
        mod = relay.fromtext(debug.extract(model, call.target).text)
        assert str(relayidx.parse(mod.astext())["result"].type) == str(call.type)
        relay.build(mod, "llvm")


def test_every_text_of_a_live_module_is_exact(tmp_path):
    x = relay.var("x", shape=(3,))
    clipped = relay.clip(x * relay.const(1 / 3), 0.12345, 8388607)
    mod = relay.transform.InferType()(tvm.IRModule.from_expr(clipped))
    with tvm.transform.PassContext(), live.record(tmp_path / "log", weights=False):
        relay.transform.InferType()(mod)
    fused = relayidx.parse(live.fused_text(relay.build(mod, "llvm")))
    for module in (live.number(mod).module, relayidx.load(tmp_path / "log", nth=0), fused):
        assert module.calls_to("clip")[0].attrs == {"a_min": 0.12345, "a_max": 8388607}
        assert relayidx.evaluate(module, random=0).notes == []


def test_the_floats_of_a_function_and_the_extremes_are_exact_too():
    x, least = relay.var("x", shape=(3,)), np.finfo("float32").min
    function = relay.Function([x], relay.maximum(x, relay.const(least)))
    text = live.exact_text(
        tvm.IRModule.from_expr(function.with_attr("k", tvm.tir.FloatImm("float64", 0.1234567)))
    )
    assert relayidx.parse(text).main.attrs["k"] == 0.1234567
    assert relay.fromtext(text)["main"].body.args[1].data.numpy() == least

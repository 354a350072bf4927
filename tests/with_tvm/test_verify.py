"""verify, on faults that TVM 0.19 really has and on planted ones."""

import json
import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT

import relayidx
from relayidx import RelayIdxError

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
live = pytest.importorskip("relayidx.live")
onnx = pytest.importorskip("onnx")

X = relay.var("x", shape=(3, 5))
HALVES = relay.var("x", shape=(1, 1, 32, 32), dtype="float16")


def module(body):
    return relay.transform.InferType()(tvm.IRModule.from_expr(body))


PLAIN = module(relay.tanh(relay.exp(relay.abs(X))))
MERGED = module(relay.tanh(relay.abs(relay.nn.softmax(X) + relay.const(2e6) + relay.const(-2e6))))


def replacing(op, change, name="Planted"):
    class Rewrite(relay.ExprMutator):
        def visit_call(self, call):
            call = super().visit_call(call)
            return change(call) if call.op.name == op else call

    def rewrite(function, *_):
        return relay.Function(function.params, Rewrite().visit(function.body))

    return relay.transform.function_pass(rewrite, opt_level=0, name=name)


def script(folder):
    """It must need no relayidx."""
    code = "import runpy, sys; sys.modules['relayidx'] = None; runpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", code, folder / "reproduce.py"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def importer(monkeypatch):
    """TVM's importer needs this table, which onnx has since removed."""
    table = {
        key: onnx.helper.tensor_dtype_to_np_dtype(key)
        for key in onnx.helper.get_all_tensor_dtypes()
    }
    monkeypatch.setitem(sys.modules, "onnx.mapping", SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE=table))


def test_a_correct_import_and_build_verify_clean(importer):
    live.capture(
        PLAIN, {"x": np.ones((3, 5), "float32")}
    )  # A fork must not wait for these threads.
    found = live.verify(ROOT / "samples/mlp.onnx")
    assert (found.ok, found.left_out) == (True, [])
    assert [line.partition(":")[0] for line in found.covered] == [
        "the import",
        "the passes",
        "the kernels",
    ]


@pytest.mark.parametrize(
    ("mod", "inputs", "stage", "title", "ops", "failure"),
    [
        (MERGED, None, "pass", "SimplifyExpr", ["add", "add"], "Arrays are not equal"),
        (
            module(relay.nn.avg_pool2d(relay.abs(HALVES), 32)),
            {"x": np.full((1, 1, 32, 32), 200)},
            "kernel",
            None,
            ["nn.avg_pool2d"],
            "Arrays are not equal",
        ),
        (
            module(relay.tanh(relay.exp(X) / relay.const(0.0))),
            None,
            "crash",
            "LowerTensorExpr",
            ["divide"],
            "Divide by zero",
        ),
    ],
    ids=["pass", "kernel", "crash"],
)
def test_a_real_fault_is_named_reduced_and_shown_by_tvm_alone(
    mod, inputs, stage, title, ops, failure, tmp_path
):
    found = live.verify(mod, inputs)
    assert (found.stage, found.title, [node.op for node in found.nodes]) == (stage, title, ops)
    assert found.save(tmp_path / "bug") == []
    assert [call.op for call in relayidx.load(tmp_path / "bug/reduced.relay").main.calls] == ops
    assert failure in script(tmp_path / "bug").stderr


def test_the_script_passes_once_the_fault_is_gone(tmp_path):
    live.verify(MERGED).save(tmp_path / "bug")
    path = tmp_path / "bug/reproduce.py"
    path.write_text(
        path.read_text().replace("=OPT_LEVEL", "=OPT_LEVEL, disabled_pass=['SimplifyExpr']")
    )
    assert script(tmp_path / "bug").stdout == "the fault is gone\n"


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_script_holds_each_element_to_the_judges_bounds(dtype, tmp_path):
    mod = module(relay.cast(relay.exp(X), dtype))
    live.verify(mod, build=scaling(1.1)).save(tmp_path / "bug")
    path = tmp_path / "bug/reproduce.py"
    path.write_text(re.sub("raise SystemExit.*", "return mod", path.read_text()))
    assert script(tmp_path / "bug").stdout == "the fault is gone\n"
    bounds, expected = (np.load(tmp_path / f"bug/{name}.npz") for name in ("bounds", "expected"))
    assert (bounds["low0"] <= expected["0"]).all()
    assert (bounds["high0"] < 1.05 * expected["0"]).all()


def scaling(factor):
    return replacing("exp", lambda call: call * relay.const(factor))


def test_a_segmentation_fault_is_a_result():
    found = live.verify(
        PLAIN, build=replacing("exp", lambda _: os.kill(os.getpid(), signal.SIGSEGV))
    )
    assert (found.stage, found.title, [n.index for n in found.nodes]) == ("crash", "Planted", [1])
    assert "SIGSEGV" in found.report()


def test_the_reduction_does_not_drift_to_another_fault(tmp_path):
    first = replacing("abs", lambda call: call * relay.const(2.0), "First")
    second = replacing("tanh", lambda call: call * relay.const(2.0), "Second")
    found = live.verify(PLAIN, build=lambda mod: second(first(mod)))
    found.save(tmp_path / "bug")
    assert found.title == "First"
    assert [call.op for call in relayidx.load(tmp_path / "bug/reduced.relay").main.calls] == ["abs"]


def test_a_build_with_its_own_context_is_recorded_and_may_lose_precision():
    def build(mod):
        with tvm.transform.PassContext(opt_level=2):
            return relay.build(replacing("tanh", lambda call: relay.round(call))(mod), "llvm")

    assert live.verify(PLAIN, build=build).title == "Planted"
    found = live.verify(PLAIN, build=build, allow=["Planted"])
    assert (found.ok, found.left_out) == (True, [])


@pytest.mark.parametrize("shape", [(), (5,)])
def test_a_pass_that_overwrites_a_constant_in_place(shape):
    @tvm.transform.module_pass(opt_level=0)
    def Prune(mod, _):
        mod["main"].body.args[1].data.copyfrom(np.zeros(shape, "float32"))
        return mod

    found = live.verify(module(X * relay.const(np.full(shape, 2, "float32"))), build=Prune)
    assert (found.stage, found.title) == ("pass", "Prune")


DOUBLED = module(relay.tanh(relay.exp(relay.abs(X)) * relay.const(2.0)))


@pytest.mark.parametrize("first", [relay.transform.InferType(), lambda mod: mod])
def test_a_pass_that_ends_by_running_another_is_the_culprit(first):
    @tvm.transform.module_pass(opt_level=0)
    def Vendor(*_):
        return relay.transform.FoldConstant()(first(DOUBLED))

    assert live.verify(PLAIN, build=Vendor).title == "Vendor"


def test_a_build_that_changes_the_model_without_a_pass():
    assert live.verify(PLAIN, build=lambda _: DOUBLED).title == "outside"
    assert live.verify(PLAIN, build=lambda _: DOUBLED, allow=["outside"]).ok


def test_a_build_that_binds_its_own_weights():
    mod = module(relay.tanh(X * relay.var("w", shape=(5,))))
    weights = {"w": np.arange(5, dtype="float32")}

    def build(mod):
        return relay.build(mod, "llvm", params=weights)

    found = live.verify(mod, build=build)
    assert found.status == "unknown"
    assert "as it binds %w" in found.report().splitlines()[-1]
    found = live.verify(mod, build=build, params=weights)
    assert (found.ok, found.left_out) == (True, [])


def test_the_report_outlives_the_log():
    def build(mod):
        relay.transform.InferType()(mod)
        untyped = tvm.IRModule.from_expr(X * relay.const(np.full(5, 2, "float32")))
        return relay.transform.FoldConstant()(untyped)

    assert "meta[relay.Constant][0] /* f32[5] */" in live.verify(PLAIN, build=build).report()


def test_nodes_have_the_numbers_and_inputs_the_names_of_the_users_text():
    text = "def @main(%in.1: Tensor[(4), float32], %w: Tensor[(4), float32]) {\n%7 = add(%in.1, %w);\n%3 = exp(%7);\nabs(%3)\n}"
    wrong = replacing("exp", lambda call: relay.minimum(call, relay.const(1e4)))
    found = live.verify(
        relayidx.parse(text),
        {"in.1": np.full(4, 5)},
        params={"w": np.full(4, 5, "float32")},
        build=wrong,
    )
    assert (found.title, [node.index for node in found.nodes], found.notes) == ("Planted", [3], [])


def test_control_flow_runs_in_the_vm():
    found = live.verify(
        module(relay.If(relay.less(relay.sum(X), relay.const(0.0)), relay.exp(X), relay.abs(X)))
    )
    assert (found.ok, found.left_out) == (True, [])
    assert found.covered[-1].startswith("the kernels: checked 1 of 1")


def test_a_build_for_another_machine_is_not_called_a_crash():
    found = live.verify(PLAIN, target="llvm -mtriple=aarch64-linux-gnu")
    assert (found.stage, found.left_out) == (None, ["the kernels were not run"])


def roi_align(path, op="RoiAlign"):
    helper = onnx.helper
    mode = {
        "coordinate_transformation_mode": "half_pixel",
        "sampling_ratio": 2,
        "output_height": 3,
        "output_width": 3,
    }
    nodes = [
        helper.make_node("Relu", ["x"], ["a"], name="act"),
        helper.make_node(op, ["a", "boxes", "batch"], ["p"], name="pool", **mode),
        helper.make_node("Tanh", ["p"], ["y"], name="squash"),
    ]
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 2, n, n))]
        for name, n in (("x", 9), ("y", 3))
    ]
    constants = [
        onnx.numpy_helper.from_array(np.float32([[1, 1, 6, 7]]), "boxes"),
        onnx.numpy_helper.from_array(np.int64([0]), "batch"),
    ]
    graph = helper.make_graph(nodes, "roi", *ports, constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8), path
    )
    return path


def test_an_importer_that_ignores_an_attribute(importer, tmp_path, cli):
    out = cli(
        "verify", roi_align(tmp_path / "m.onnx"), "--json", "-o", tmp_path / "bug", status=1
    ).out
    assert json.loads(out)["stage"] == "import"
    assert [c.op for c in relayidx.load(tmp_path / "bug/reduced.relay").main.calls] == [
        "vision.roi_align"
    ]
    assert "Arrays are not equal" in script(tmp_path / "bug").stderr


def test_an_importer_that_raises(importer, tmp_path):
    found = live.verify(roi_align(tmp_path / "m.onnx", "Acme"))
    assert found.stage == "import"
    assert "Acme" in found.report()


@pytest.mark.parametrize(
    ("missing", "advice"),
    [("onnx.mapping", "pip install onnx=="), ("onnxruntime", "pip install onnxruntime")],
)
def test_what_is_missing_is_named(missing, advice, importer, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(RelayIdxError, match=advice):
        live.verify(ROOT / "samples/mlp.onnx")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "lvm"}, "does not know that target"),
        ({"build": lambda mod: None}, "build returned a NoneType"),
    ],
)
def test_a_slip_is_no_fault_of_tvm(settings, message):
    with pytest.raises(RelayIdxError, match=message):
        live.verify(PLAIN, **settings)


def test_a_text_that_tvm_refuses_is_an_error_with_tvms_reason():
    with pytest.raises(RelayIdxError, match=r"TVM cannot read this model: .*acme"):
        live.verify(relayidx.parse("def @main(%x: Tensor[(2), float32]) { acme.frob(%x) }"))


def test_a_narrow_infinity_reaches_tvm():
    text = "def @main(%x: Tensor[(2), float16]) { maximum(%x, -inff16) }"
    assert live.verify(relayidx.parse(text)).ok


@pytest.mark.parametrize("key", ["tanh", "result"])
def test_the_kernels_are_held_to_a_devices_tolerance(key):
    def build(mod):
        def coarse(call):
            return 2 * tvm.tir.sigmoid(2 * call.args[0]) - 0.997

        tvm.ir.register_intrin_lowering("tir.tanh", "llvm", f=coarse, level=99)
        return mod

    assert live.verify(PLAIN, build=build).stage == "kernel"
    device = relayidx.debug.Device(tolerances={key: {"atol": 0.004}})
    assert live.verify(PLAIN, build=build, device=device).ok

"""relayidx.live on every TVM that has Relay. CI runs this file on a fork of 0.9 too."""

from functools import partial

import numpy as np
import pytest

import relayidx

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
live = pytest.importorskip("relayidx.live")

X = np.float32([[0, 1, 2, 3]])
EXPECTED = np.tanh(np.exp(X[:, :2])) + np.exp(X[:, 2:]) * np.float32(0.12345679)


@pytest.fixture
def mod():
    halves = relay.split(relay.exp(relay.var("x", shape=(1, 4))), 2, 1)
    result = relay.tanh(halves[0]) + halves[1] * relay.const(0.12345679)
    return relay.transform.InferType()(tvm.IRModule.from_expr(result))


def test_number(mod):
    numbers = live.number(mod)
    assert [numbers.expr(n).op.name for n in numbers.args_of(mod["main"].body)] == [
        "tanh",
        "multiply",
    ]


def test_stamp(mod):
    stamped = relayidx.parse(live.stamp(mod).astext())
    assert [call.span for call in stamped.main.calls] == [f"idx{c.key}" for c in stamped.main.calls]


def test_capture_gives_the_result_only_if_asked(mod):
    assert "result" not in live.capture(mod, {"x": X})
    found = live.capture(mod, {"x": X}, indices=[0, "result"])
    np.testing.assert_allclose(found[0], np.exp(X), rtol=1e-5)
    np.testing.assert_allclose(found["result"], EXPECTED, rtol=1e-5)


def test_run_agrees_with_evaluate(mod):
    run = live.run(mod, {"x": X})
    np.testing.assert_allclose(run.outputs[0], EXPECTED, rtol=1e-5)
    found = relayidx.debug.compare(run, relayidx.evaluate(run.module, {"x": run["%x"]}))
    assert (found.first, found.outputs_compared) == (None, True)
    assert "0.123456791f" in run.module.astext()


def test_recording_leaves_the_users_instruments_and_settings_alone(
    mod, tmp_path, monkeypatch, capfd
):
    @tvm.instrument.pass_instrument
    class Counter:
        def enter_pass_ctx(self):
            self.seen = []

        def exit_pass_ctx(self):
            self.seen = []

        def run_before_pass(self, mod, info):
            self.seen.append(info.name)

    counter, timing = Counter(), tvm.instrument.PassTimingInstrument()
    settings = {"disabled_pass": ["FoldConstant"], "config": {"relay.FuseOps.max_depth": 7}}
    monkeypatch.chdir(tmp_path)
    with tvm.transform.PassContext(instruments=[counter, timing], **settings):
        relay.transform.SimplifyInference()(relay.transform.InferType()(mod))
        with live.record("passes.log"):
            monkeypatch.chdir(tmp_path.parent)
            assert tvm.transform.PassContext.current().config["relay.FuseOps.max_depth"] == 7
            tvm.transform.Sequential([relay.transform.FoldConstant(), relay.transform.FuseOps()])(
                mod
            )
        relay.transform.ToANormalForm()(mod)
        for title in ("SimplifyInference", "FuseOps", "ToANormalForm"):
            assert title in timing.render()
            assert title in counter.seen
    titles = {dump.title for dump in relayidx.load_all(tmp_path / "passes.log")}
    assert titles & {"FuseOps", "FoldConstant", "ToANormalForm"} == {"FuseOps"}
    assert capfd.readouterr().err == ""


def test_record(mod, tmp_path):
    passes = tvm.transform.Sequential([relay.transform.FastMath(), relay.transform.FuseOps()])
    with tvm.transform.PassContext(opt_level=4), live.record(tmp_path / "with.log"):
        passes(mod)
    with tvm.transform.PassContext(opt_level=4, instruments=[live.record(tmp_path / "as.log")]):
        passes(mod)
    for name in ("with.log", "as.log"):
        changes = relayidx.trace(relayidx.load_all(tmp_path / name), 0)
        assert [(each.title, each.nodes[0].op) for each in changes] == [
            ("FastMath", "fast_exp"),
            ("FuseOps", "fast_exp"),
        ]
    assert "After pass: sequential > FuseOps > InferType" in (tmp_path / "as.log").read_text()
    with live.record(tmp_path / "around.log"), tvm.transform.PassContext(opt_level=4):
        passes(mod)
    assert (tmp_path / "around.log").read_text() == (tmp_path / "with.log").read_text()


@pytest.mark.parametrize("name", ["deploy.so", "deploy.tar"])
def test_an_exported_library(name, tmp_path):
    x = relay.var("x", shape=(2, 6))
    result = relay.Tuple([x + relay.const(np.ones(6, "float32")), relay.sum(x, 1)])
    lib = relay.build(tvm.IRModule.from_expr(result), "llvm")
    lib.export_library(str(tmp_path / name))
    found = relayidx.signature(tmp_path / name)
    assert [(port.name, port.is_weight) for port in found.inputs] == [("x", False), ("p0", True)]
    assert [port.shape for port in found.outputs] == [(2, 6), (2,)]
    lib.get_lib().export_library(str(tmp_path / "kernels.so"))
    with pytest.raises(relayidx.RelayIdxError, match="a library without a graph"):
        relayidx.signature(tmp_path / "kernels.so")


def test_a_log_with_weights_has_what_tvm_prints(tmp_path):
    x = relay.var("x", shape=(1, 2, 4))
    product = relay.nn.batch_matmul(
        x, relay.const(np.random.default_rng(0).random((1, 3, 4), "float32"))
    )
    mod = tvm.IRModule.from_expr(
        relay.strided_slice(product, [0, 0, 1], [1, 2, 3]) * relay.const(0.12345679)
    )
    with tvm.transform.PassContext(), live.record(tmp_path / "log", weights=True):
        mod = relay.transform.InferType()(mod)
    dump = relayidx.load(tmp_path / "log", nth=-1)
    assert not relayidx.diff(dump, relayidx.parse(live.exact_text(mod)))
    assert tvm.ir.structural_equal(live.objects.from_text(dump.astext()), mod)


@pytest.mark.parametrize("owner", ["call", "call, shared", "function"])
def test_a_log_has_the_weights_of_a_model_whose_attributes_hold_constants(owner, tmp_path):
    x, step = relay.var("x", shape=(4,)), relay.const(np.float32([2]))
    ramp = relay.arange(
        relay.const(0.0),
        relay.const(8.0),
        relay.sum(step) if "shared" in owner else relay.const(2.0),
    )
    mod = tvm.IRModule.from_expr((x * relay.const(np.float32([1, 2, 3, 4])) + ramp) * step)
    if owner == "function":
        mod = tvm.IRModule.from_expr(mod["main"].with_attr("table", relay.const(np.int8([5, 6]))))
    with tvm.transform.PassContext(), live.record(tmp_path / "log"):
        mod = relay.transform.InferType()(mod)
    dump = relayidx.load(tmp_path / "log", nth=-1)
    assert not relayidx.diff(dump, relayidx.parse(live.exact_text(mod)))
    assert dump.calls_to("multiply")[0].operands[1].value.tolist() == [1, 2, 3, 4]
    assert dump["result"].operands[1].value.tolist() == [2]


def test_verify(mod):
    found = live.verify(mod, {"x": X})
    assert (found.ok, found.left_out) == (True, [])


def test_verify_reads_a_text(mod):
    assert live.verify(relayidx.parse(live.exact_text(mod))).ok


def test_a_log_has_each_weight_in_its_place_if_one_is_a_first_operand(tmp_path):
    bias, weight = (relay.const(np.full((2, 2), each, "float32")) for each in (1, 2))
    mod = tvm.IRModule.from_expr(bias + relay.nn.dense(relay.var("x", shape=(2, 2)), weight))
    with tvm.transform.PassContext(), live.record(tmp_path / "log"):
        mod = relay.transform.InferType()(mod)
    dump = relayidx.load(tmp_path / "log", nth=-1)
    assert tvm.ir.structural_equal(live.objects.from_text(dump.astext()), mod)


def small_networks():
    """In floats and in int8, each with layers that a vendor's table takes and some that it leaves."""
    const, zero, half = relay.const, relay.const(0), relay.const(0.5)
    x, q = relay.var("x", shape=(1, 8, 8, 4)), relay.var("q", shape=(1, 8, 8, 4), dtype="int8")
    layout = {"data_layout": "NHWC", "kernel_layout": "HWIO", "channels": 4, "kernel_size": (1, 1)}
    for dilation, bias_add in ((1, relay.add), (2, partial(relay.nn.bias_add, axis=3))):
        x = relay.nn.conv2d(x, const(np.ones((1, 1, 4, 4), "float32")), **layout)
        x = relay.nn.relu(bias_add(x, const(np.ones(4, "float32"))))
        weight = const(np.ones((1, 1, 4, 4), "int8"))
        q = relay.qnn.op.conv2d(
            q, weight, zero, zero, half, half, dilation=(dilation,) * 2, **layout
        )
        q = relay.qnn.op.requantize(
            bias_add(q, const(np.ones(4, "int32"))), const(0.25), zero, half, zero
        )
    return relay.transform.InferType()(tvm.IRModule.from_expr(relay.Tuple([relay.erf(x), q])))


# The fork has the table of CMSIS-NN, and TVM 0.19's build that of the Arm Compute Library.
@pytest.mark.parametrize(
    "name", ["dnnl", "cmsis-nn" if hasattr(relay.op.contrib, "cmsisnn") else "arm_compute_lib"]
)
def test_why_not_agrees_with_merge_composite_on_tvms_own_tables(name):
    mod, table = small_networks(), relay.op.contrib.get_pattern_table(name)
    merged = relayidx.parse(relay.transform.MergeComposite(table)(mod).astext())
    left = sorted(call.op for call in merged.main.calls if not call.target)
    assert sorted(miss.node.op for miss in live.why_not(mod, name)) == left
    assert "erf" in left

"""Logs and snapshots of live Relax. CI runs this file on TVM 0.19 and on the newest release."""

import os
from contextlib import suppress

import numpy as np
import pytest

import relayidx
from relayidx import debug

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")

from test_relax_live import W, X, layers, module, op  # noqa: E402
from test_relax_printer import IS_OLD, Maker  # noqa: E402

from relayidx import live  # noqa: E402
from relayidx.graph.module import graph_of  # noqa: E402
from relayidx.live.weights import Storer  # noqa: E402

Sequential, PassContext = tvm.transform.Sequential, tvm.transform.PassContext
transform = relax.transform
tensor = tvm.nd.array if IS_OLD else tvm.runtime.tensor


@tvm.transform.module_pass(opt_level=0, name="Idle")
def idle(mod, _):
    return mod


@transform.function_pass(opt_level=0, name="Broken")
def broken(function, mod, _):
    @relax.expr_functor.mutator
    class Swap(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return op.sigmoid(call.args[0]) if call.op.name == "relax.tanh" else call

    return Swap().visit_expr(function)


@tvm.transform.module_pass(opt_level=0, name="Raising")
def raising(mod, _):
    raise ValueError("planted")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "passes.log"


def headings(log):
    return [str(graph_of(each).listing.heading) for each in relayidx.load_all(log)]


def recorded(mod, log):
    with live.record(log):
        idle(mod)
    return relayidx.load_all(log, strict=True)[-1]


def test_bisect_and_trace_read_a_log(log):
    with PassContext(opt_level=3), live.record(log):
        Sequential([idle, Sequential([broken], name="inner"), idle], name="outer")(layers())
    assert headings(log) == [
        "Before pass: outer",
        "After pass: outer > Idle",
        "After pass: outer > inner > Broken",
        "After pass: outer > inner",
        "After pass: outer > Idle",
        "After pass: outer",
    ]
    dumps = relayidx.load_all(log)
    assert relayidx.trace(dumps, "a_1")[-1].title == "Broken"
    assert debug.bisect(dumps).title == "Broken"


def test_the_log_ends_with_what_a_raising_pass_was_given(log):
    with live.record(log):
        with suppress(ValueError):
            Sequential([raising])(layers())
        assert headings(log)[-1].endswith("> Raising")
        idle(layers())
    assert headings(log)[-2:] == ["Before pass: Idle", "After pass: Idle"]


def test_a_whole_build_has_each_weight_once_and_no_dump_of_tir_alone(log):
    weight = np.random.default_rng(0).standard_normal((4, 50_000), "float32")
    mod = module(lambda bind, x: bind(op.matmul(x, relax.const(weight))))
    with live.record(log):
        relax.build(mod, "llvm")
    dumps = relayidx.load_all(log, strict=True)
    assert {"LegalizeOps", "VMShapeLower"} <= {each.title for each in dumps}
    assert all("@main" in each.functions for each in dumps)
    assert os.path.getsize(log) < weight.nbytes / 10
    assert weight.nbytes < os.path.getsize(f"{log}.weights") < 1.1 * weight.nbytes
    assert dumps[-1].calls_to("matmul")


def test_the_users_instrument_goes_on(log):
    seen = []

    @tvm.ir.instrument.pass_instrument
    class Own:
        def run_after_pass(self, mod, info):
            seen.append(str(info.name))

        def exit_pass_ctx(self):
            seen.append("end")

    with PassContext(instruments=[Own()]):
        recorded(layers(), log)
        idle(layers())
    assert seen == ["Idle", "Idle", "end"]


@pytest.mark.parametrize("seed", range(10))
def test_each_weight_is_in_its_place_without_being_printed(seed, log, monkeypatch):
    monkeypatch.delattr(Storer, "_from_whole_script")
    mod = Maker(seed).module()
    theirs = relayidx.parse(mod.script(show_meta=True))
    assert relayidx.snapshot_text(recorded(mod, log)) == relayidx.snapshot_text(theirs)


def with_scalars_and_a_shared_weight():
    shared, other = relax.const(W), relax.const(W.T.copy())

    def body(bind, x):
        bind(op.add(relax.const(3, "uint8"), relax.const(5, "uint8")))
        x = bind(op.add(bind(op.matmul(x, shared)), relax.const(0.5)))
        return bind(op.matmul(bind(op.matmul(x, other)), shared))

    return module(body)


@pytest.mark.parametrize("has_params", [False, True])
def test_tvm_reads_a_dump_with_its_weights(has_params, log, monkeypatch):
    mod = with_scalars_and_a_shared_weight()
    if has_params:  # That is how an importer keeps them. They are tensors, and no constants.
        mod["main"] = mod["main"].with_attr("params", [tensor(np.full(99, np.nan))])
    else:
        monkeypatch.delattr(Storer, "_from_whole_script")
    dump, names = recorded(mod, log), {"tvm": tvm}
    assert not relayidx.diff(dump, relayidx.parse(mod.script(show_meta=True)))
    exec(graph_of(dump).listing.metadata.text, names)
    (constants,) = (each for kind, each in names["metadata"].items() if "Const" in str(kind))
    tvm.ir.assert_structural_equal(constants[2], relax.const(W))
    assert "P6G0lvBAXt0" not in log.with_suffix(".log.weights").read_text("latin-1")


def test_a_weight_that_a_pass_overwrites_is_stored_again(log):
    weight = tensor(W)

    @tvm.transform.module_pass(opt_level=0, name="Overwrite")
    def overwrite(mod, _):
        weight.copyfrom(-W)
        return mod

    with live.record(log):
        overwrite(module(lambda bind, x: bind(op.matmul(x, relax.const(weight)))))
    assert debug.bisect(relayidx.load_all(log), {"x": X}).title == "Overwrite"


def test_a_log_may_lack_its_weights(log):
    with PassContext(instruments=[live.record(log, weights=False)]):
        idle(layers())
    assert relayidx.load_all(log)[-1]["a"].operands[1].value is None
    recorded(layers(), log)
    os.remove(f"{log}.weights")
    assert "keep that file beside the log" in str(relayidx.load_all(log)[0].notes)


SNAPSHOTS = """
import os
def model():
    import numpy as np
    from tvm import relax
    builder, weight = relax.BlockBuilder(), np.float32([1, float(os.environ["WEIGHT"])])
    with builder.function("main", []):
        builder.emit_func_output(builder.emit(relax.op.exp(relax.const(weight))))
    return builder.get()
def test_module_with_tvm_imported_late(relay_snapshot):
    assert model() == relay_snapshot
def test_function(relay_snapshot):
    assert model()["main"] == relay_snapshot
"""


@pytest.mark.slow
def test_snapshots_of_live_objects(pytester, monkeypatch):
    pytester.makepyfile(SNAPSHOTS)
    monkeypatch.setenv("WEIGHT", "2")
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=2)
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
    monkeypatch.setenv("WEIGHT", "3")
    result = pytester.runpytest_subprocess("-vv")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E*has other values*"])

"""relayidx.live on Relax. CI runs this file on TVM 0.19 and on the newest release."""

import ml_dtypes
import numpy as np
import pytest

import relayidx
from relayidx import RelayIdxError, debug

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")

from test_relax_printer import IS_OLD, Callable, Maker, Tensor, TupleOf, tir, type_of  # noqa: E402

from relayidx import live  # noqa: E402

op = relax.op
Shape = relax.ShapeStructInfo if IS_OLD else relax.ShapeType
X = np.random.default_rng(0).standard_normal((2, 4), "float32")
W = np.random.default_rng(1).standard_normal((4, 4), "float32")


def module(body, *params, name="main"):
    """``body`` is given a function that binds a value to a variable with a hint, and the inputs."""
    builder = relax.BlockBuilder()
    params = [relax.Var(*each) for each in params or [("x", Tensor([2, 4], "float32"))]]

    def bind(value, hint="a"):
        value = builder.normalize(value)
        var = relax.DataflowVar(hint, type_of(value))
        builder.emit_normalized(relax.VarBinding(var, value))
        return var

    with builder.function(name, params):
        with builder.dataflow():
            result = builder.emit_output(body(bind, *params))
        builder.emit_func_output(result)
    return builder.get()


def layers(rows=2):
    def body(bind, x):
        return bind(op.reshape(bind(op.tanh(bind(op.matmul(x, relax.const(W))))), [rows * 4]))

    return module(body, ("x", Tensor([rows, 4], "float32")))


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


# Text


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_text_has_every_scalar_exactly(dtype):
    info = np.finfo(dtype)
    scalars = [1 / 3, -0.0, np.nan, np.inf, -np.inf, info.max, info.smallest_subnormal]
    for scalar in np.array(scalars, dtype):
        mod = module(lambda bind, x, scalar=scalar: bind(op.abs(relax.const(scalar, dtype))))
        read = relayidx.parse(live.exact_text(mod))["a"].operands[0].value
        assert read.tobytes() == scalar.tobytes()


def test_the_text_has_attributes_kernels_and_weights_exactly():
    mod = module(lambda bind, x: bind(op.nn.leakyrelu(bind(op.matmul(x, relax.const(W))), 1 / 3)))
    read = relayidx.parse(live.exact_text(mod))
    assert read["a_1"].attrs["alpha"] == 1 / 3
    assert read["a"].operands[1].value.tobytes() == W.tobytes()
    assert "T.float32(0.33333333333333331)" in live.exact_text(relax.transform.LegalizeOps()(mod))
    assert live.exact_text(mod, show_meta_data=False) == mod.script()


# Names


def test_a_variable_and_its_call_have_the_printed_name():
    mod = layers()
    numbers, bindings = live.number(mod), mod["main"].body.blocks[0].bindings
    assert [numbers.index_of(each.var) for each in bindings] == ["a", "a_1", "a_2", "gv"]
    assert [numbers.index_of(each.value) for each in bindings] == ["a", "a_1", "a_2", "a_2"]
    assert numbers.args_of(bindings[1].value) == numbers.args_of(bindings[1].var) == ["a"]
    assert numbers.expr("a_1").same_as(bindings[1].var)
    assert numbers.expr(numbers.index_of(x := mod["main"].params[0])).same_as(x)
    assert numbers.module["a_1"].op == "tanh"
    assert live.number(mod["main"]).index_of(bindings[1].var) == "a_1"
    stranger = layers()["main"].body.blocks[0].bindings[0].value
    assert numbers.index_of(stranger) is numbers.index_of(None) is None
    with pytest.raises(RelayIdxError, match="not a call in the numbered module"):
        numbers.args_of(stranger)
    with pytest.raises(RelayIdxError, match="no binding and no parameter"):
        numbers.expr("@main")
    with pytest.raises(RelayIdxError, match="a module or a function of Relax, not Call"):
        live.number(stranger)


def test_an_object_with_two_names_has_neither():
    mod = layers()
    mod["twin"] = mod["main"].with_attr("global_symbol", "twin")
    with pytest.raises(RelayIdxError, match=r"printed as each of .*twin:a"):
        live.number(mod).index_of(mod["main"].body.blocks[0].bindings[0].var)


@pytest.mark.parametrize("seed", range(15))
def test_the_names_of_a_random_program(seed):
    """TVM can add each variable's address to its name, which tells the line that binds it."""
    mod = Maker(seed).module()
    numbers, printed = live.number(mod), relayidx.parse(live.exact_text(mod))
    lines = mod.script(show_meta=True, show_object_address=True).split("\n")
    shift = len(lines) - len(live.exact_text(mod).split("\n"))  # It may declare more symbols.
    functions = [f for f in mod.functions.values() if isinstance(f, relax.Function)]
    for var in (var for each in functions for var in relax.analysis.bound_vars(each)):
        if isinstance(var, tir.Var) and not isinstance(type_of(var), Tensor | TupleOf | Callable):
            continue  # A symbolic dim, which the newest TVM counts as a variable.
        node = printed[key := numbers.index_of(var)]
        assert numbers.expr(key).same_as(var)
        address = hex(var.handle.value if IS_OLD else var.__chandle__())
        if node.kind != "if":  # That has its name only at the ends of its branches.
            line = lines[node.line - 1 + shift]
            assert address in line.partition(" = ")[0], key


# Values


def test_each_binding_has_its_value():
    found = live.capture(layers(), {"x": X})
    assert [*found] == ["a", "a_1", "a_2", "gv"]
    close(found["a"], X @ W)
    close(found["gv"], np.tanh(X @ W).ravel())
    chosen = live.capture(layers()["main"], {"x": X}, indices=["result", "a"])
    assert [*chosen] == ["result", "a"]
    close(chosen["result"], found["gv"])


def test_a_run_passes_check():
    run = live.run(layers(tir.Var("n", "int64")), {"x": X})
    close(run["a_1"], np.tanh(X @ W))
    close(run.outputs[0], np.tanh(X @ W).ravel())
    assert debug.check(run).status == "ok"


def test_tuples_and_shapes_go_in_and_come_out():
    def body(bind, pair, shape):
        parts = bind(op.split(bind(op.reshape(bind(pair[1]), [4, 2])), 2, 1), "parts")
        return relax.Tuple([bind(op.shape_of(bind(parts[0])), "size"), parts, shape])

    pair = TupleOf([Tensor([2, 4], "float32")] * 2)
    mod = module(body, ("pair", pair), ("shape", Shape([4, 2])), name="forward")
    inputs = {"pair": (X, -X), "shape": [4, 2]}
    found = live.capture(mod, inputs)
    assert found["size"].tolist() == found["gv"][0].tolist() == [4, 1]
    assert found["gv"][2].tolist() == [4, 2]
    close(found["parts"][1], -X.reshape(4, 2)[:, 1:])
    close(live.run(mod, inputs)["parts"][1], found["parts"][1])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, bool])
def test_a_narrow_type_keeps_its_values(dtype):
    array = X.astype(dtype)
    name = {"float8_e4m3fn": "e4m3_float8"}.get(array.dtype.name) if IS_OLD else None
    mod = module(lambda bind, x: bind(x), ("x", Tensor([2, 4], name or array.dtype.name)))
    found = live.capture(mod, {"x": array})["a"]
    assert (found.dtype, found.tobytes()) == (array.dtype, array.tobytes())


def test_inputs_go_by_printed_name_or_by_hint():
    type_ = Tensor([2, 4], "float32")
    mod = module(lambda bind, p, q: bind(op.subtract(p, q)), ("p.0", type_), ("p_0", type_))
    for inputs, params in [
        ({"p_0": X, "p_0_1": 3 * X}, None),
        ({"p.0": X}, {"p_0": 3 * X}),
        ({"p.0": X}, {"main": [3 * X]}),
        ({"p_0": X}, {"main": [3 * X]}),
        ({}, {"main": [X, 3 * X]}),
    ]:
        close(live.capture(mod, inputs, params=params)["a"], -2 * X)
    twins = module(lambda bind, p, q: bind(op.subtract(p, q)), ("p", type_), ("p", type_))
    with pytest.raises(RelayIdxError, match="no value was given for the inputs p_1"):
        live.capture(twins, {"p": X})
    with pytest.raises(RelayIdxError, match="but the array for it is"):
        live.capture(layers(), {"x": W})


def test_a_value_is_kept_before_a_kernel_overwrites_it():
    mod = module(lambda bind, x: bind(op.add(bind(op.tanh(x)), x)))
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
    assert "call_tir_inplace" in mod.script()
    close(live.capture(mod, {"x": X})["a"], np.tanh(X))


def test_a_batch_norm_is_built_as_tvm_builds_it():
    def body(bind, x):
        weights = [relax.const(each) for each in np.abs(W)]
        return bind(bind(op.nn.batch_norm(x, *weights, axis=1))[0])

    mod, device = module(body), tvm.cpu()
    machine = relax.VirtualMachine(relax.build(mod, "llvm"), device)
    theirs = machine["main"]((tvm.nd.array if IS_OLD else tvm.runtime.tensor)(X)).numpy()
    run = live.run(mod, {"x": X})
    close(run["a_1"], theirs)
    assert debug.check(run).status == ("fault" if IS_OLD else "ok")


@pytest.mark.parametrize("rows", [2, tir.Var("n", "int64")], ids=str)
def test_each_stage_of_a_build_runs(rows):
    stages = {}

    @tvm.ir.instrument.pass_instrument
    class Keeper:
        def run_after_pass(self, mod, info):
            if "R.function" in (text := mod.script()):
                stages[text] = mod.clone()

    with tvm.transform.PassContext(instruments=[Keeper()]):
        relax.get_pipeline("default_build")(layers(rows))
    assert len(stages) > 7
    for mod in stages.values():
        close(live.run(mod, {"x": X}).outputs[0], np.tanh(X @ W).ravel())
    with pytest.raises(RelayIdxError, match="buffer"):
        live.capture(mod, {"x": X})


CONTROL = """
@I.ir_module
class Module:
    @R.function
    def twice(y: R.Tensor((2, 4), "float32")):
        return R.add(y, y)

    @R.function(pure=False)
    def main(x: R.Tensor((2, 4), "float32"), flag: R.Tensor((), "bool")):
        if flag:
            q = Module.twice(x)
        else:
            q = R.negative(x)
        R.assert_op(R.const(True))
        nothing = R.null_value()
        pair = (x, nothing)
        unused = R.exp(x)
        return q
"""


@pytest.mark.parametrize(("flag", "expected"), [(True, 2 * X), (False, -X)])
def test_branches_calls_and_statements(flag, expected):
    mod, inputs = tvm.script.from_source(CONTROL), {"x": X, "flag": flag}
    run = live.run(mod, inputs)
    close(run["q"], expected)
    close(run["unused"], np.exp(X))
    assert debug.check(run).status == "ok"
    assert not {"nothing", "pair"} & live.capture(mod, inputs).keys()
    with pytest.raises(RelayIdxError, match="no tensor, shape or number is in nothing"):
        live.capture(mod, inputs, indices=["nothing"])


def test_a_number_may_be_an_input():
    type_ = relax.PrimStructInfo("int64") if IS_OLD else tvm.ir.PrimType("int64")
    mod = module(lambda bind, x, k: relax.Tuple([bind(x), k]), ("x", Tensor([2, 4])), ("k", type_))
    assert live.capture(mod, {"x": X, "k": 7})["gv"][1] == 7


def test_a_module_needs_one_main_that_runs_once():
    mod = tvm.script.from_source(
        CONTROL.replace("twice(x)", "main(x, flag)").replace(
            '"bool")):', '"bool")) -> R.Tensor((2, 4), "float32"):'
        )
    )
    with pytest.raises(RelayIdxError, match="is called in the module"):
        live.run(mod, {"x": X, "flag": False})
    mod = tvm.IRModule({name: layers()["main"].without_attr("global_symbol") for name in "fg"})
    with pytest.raises(RelayIdxError, match="no @main"):
        live.run(mod, {"x": X})
    with pytest.raises(RelayIdxError, match="fewer parameters than the 2"):
        live.run(layers(), {}, {"main": [X, X]})


def test_what_has_no_one_value_is_refused():
    mod = layers()
    mod["other"] = layers()["main"].with_attr("global_symbol", "other")
    with pytest.raises(RelayIdxError, match="is inside the function"):
        live.capture(mod, {"x": X}, indices=["other:a"])
    unknown = module(
        lambda bind, x: bind(op.call_dps_packed("no.kernel", [x], Tensor([2], "int8")))
    )
    with pytest.raises(RelayIdxError, match=r"TVM cannot build or run the module: .*no\.kernel"):
        live.run(unknown, {"x": X})


# The two languages


@pytest.mark.parametrize("job", [live.stamp, live.register, lambda mod: live.why_not(mod, [])])
def test_some_jobs_are_only_for_relay(job):
    with pytest.raises(RelayIdxError, match=r"this is Relax, and .* is only for Relay"):
        job(layers())


def test_so_are_to_tvm_and_fused_text():
    with pytest.raises(RelayIdxError, match="to_tvm is only for Relay"):
        live.to_tvm(relayidx.parse(layers().script()))
    with pytest.raises(RelayIdxError, match="only for Relay"):
        live.fused_text(relax.build(layers(), "llvm"))


def test_relay_is_missed_or_kept_apart():
    if not live.objects.relay:
        with pytest.raises(RelayIdxError, match=r"this needs Relay, which TVM 0\.\S+ lacks"):
            live.to_tvm(relayidx.parse("abs(1f)"))
        return
    mod = layers()
    mod["old"] = live.to_tvm(relayidx.parse("abs(1f)"))["main"]
    for job in (live.exact_text, live.number, live.stamp, lambda mod: live.run(mod, {"x": X})):
        with pytest.raises(RelayIdxError, match=r"both Relax \(main\) and Relay \(old\)"):
            job(mod)


def test_a_binding_that_is_called_result_has_its_own_value():
    builder, x = relax.BlockBuilder(), layers()["main"].params[0]
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit(-builder.emit(relax.op.exp(x), "result")))
    run = live.run(builder.get(), {"x": X})
    close(run["result"], np.exp(X))
    close(run.outputs[0], -np.exp(X))

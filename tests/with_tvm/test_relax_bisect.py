"""Real pipelines of Relax, with and without a wrong pass, on TVM 0.19 and on the newest release."""

import numpy as np
import pytest

import relayidx
from relayidx import debug
from relayidx.passes.bisect import Search

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")
live = pytest.importorskip("relayidx.live")
op, transform = relax.op, relax.transform

IS_OLD = hasattr(relax, "TensorStructInfo")
Tensor = relax.TensorStructInfo if IS_OLD else relax.TensorType
ROWS = (tvm.tir if IS_OLD else tvm.tirx).Var("n", "int64")


def weight(*shape):
    return relax.const(np.random.default_rng(shape).uniform(0.1, 0.5, shape).astype("float32"))


def model(body, **shapes):
    builder = relax.BlockBuilder()
    params = [relax.Var(name, Tensor(shape, "float32")) for name, shape in shapes.items()]
    with builder.function("main", params, {"num_input": 1}):
        with builder.dataflow():
            result = builder.emit_output(body(builder.emit, *params))
        builder.emit_func_output(result)
    return builder.get()


def cnn(training=False):
    def body(emit, x):
        mode = {} if IS_OLD else {"training": training}
        for _ in range(2):
            x = op.nn.conv2d(x, weight(4, 4, 3, 3), padding=1)
            x = emit(op.nn.relu(emit(op.nn.batch_norm(x, *[weight(4)] * 4, 1, **mode))[0]))
        return op.matmul(emit(op.tanh(op.mean(x, [2, 3])), "squashed"), weight(4, 3))

    return model(body, x=(1, 4, 5, 5))


def attention():
    def body(emit, x):
        q, k, v = (emit(op.matmul(x, weight(8, size))) for size in (4, 4, 8))
        mixed = op.matmul(op.nn.softmax(op.matmul(q, op.permute_dims(k))), v)
        return op.add(emit(op.tanh(mixed), "squashed"), op.add(op.exp(x), op.exp(x)))

    return model(body, x=(ROWS, 8))


def elementwise():
    def body(emit, x):
        return op.exp(emit(op.tanh(emit(op.add(x, weight(4)), "shifted")), "squashed"))

    return model(body, x=(2, 4))


def linear():
    return model(lambda emit, x, w: op.matmul(x, emit(op.permute_dims(w), "w")), x=(2, 4), w=(4, 4))


def pipeline():
    return [
        transform.DecomposeOpsForInference(),
        transform.FoldConstant(),
        transform.CanonicalizeBindings(),
        transform.EliminateCommonSubexpr(),
        transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]}),
        transform.CombineParallelMatmul(),
        transform.LegalizeOps(),
        transform.AnnotateTIROpPattern(),
        transform.FuseOps(),
        transform.FuseTIR(),
        transform.DeadCodeElimination(),
    ]


LEGALIZE = 6


def partitioning():
    patterns = [("own.tanh", relax.dpl.is_op("relax.tanh")(relax.dpl.wildcard()))]
    return [transform.FuseOpsByPattern(patterns), transform.MergeCompositeFunctions()]


def mutation(name, change, kernel=lambda text: text):
    """A pass that gives each call to ``change``, and the text of each kernel to ``kernel``."""

    @relax.expr_functor.mutator
    class Mutator(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return change(getattr(call.op, "name", ""), call)

    def run(mod, _):
        new = mod.clone()
        for var, each in mod.functions.items():
            if isinstance(each, relax.Function):
                new[var] = Mutator(mod).visit_expr(each)
            elif (text := kernel(each.script())) != each.script():
                new[var] = tvm.script.from_source(text)
        return new

    return tvm.transform.module_pass(run, opt_level=0, name=name)


OTHER_KERNEL = mutation(
    "OtherKernel",
    lambda name, call: op.sigmoid(call.args[0]) if name == "relax.tanh" else call,
    lambda text: text.replace("T.tanh(", "T.sigmoid("),
)
OTHER_WEIGHT = mutation(
    "OtherWeight",
    lambda name, call: (
        op.add(call.args[0], relax.const(np.float32([1, 0, -1, 0])))
        if name == "relax.add"
        else call
    ),
)


@pytest.fixture
def recorded(tmp_path):
    def record(mod, passes, build=False):
        with tvm.transform.PassContext(opt_level=3), live.record(tmp_path / "passes.log"):
            for each in passes:
                mod = each(mod)
            if build:
                relax.build(mod, "llvm")
        return relayidx.load_all(tmp_path / "passes.log")

    return record


def keys(nodes):
    return [node.key for node in nodes]


@pytest.mark.parametrize(
    ("make", "end"),
    [(cnn, "LegalizeOps"), (attention, "LegalizeOps"), (elementwise, "CallTIRRewrite")],
)
def test_a_right_build_is_judged_as_far_as_it_can_be(recorded, make, end):
    found = debug.check_passes(recorded(make(), pipeline(), build=True))
    assert found.status == "unknown"
    assert found.advice.startswith(f"found no fault before {end}; {end}, ")


@pytest.mark.parametrize("make", [cnn, attention])
def test_partitions_are_judged(recorded, make):
    assert debug.check_passes(recorded(make(), partitioning())).ok
    found = debug.bisect(recorded(make(), [*partitioning(), OTHER_KERNEL]))
    assert (found.title, keys(found.origins)) == ("OtherKernel", ["squashed"])


@pytest.mark.parametrize(
    ("make", "at"),
    [(each, at) for each in (cnn, attention) for at in range(LEGALIZE + 1)]
    + [(elementwise, at) for at in range(LEGALIZE, 10)],
)
def test_a_wrong_pass_is_named_with_its_origin(recorded, make, at):
    found = debug.bisect(recorded(make(), [*pipeline()[:at], OTHER_KERNEL]))
    assert (found.title, keys(found.origins)) == ("OtherKernel", ["squashed"])


def test_a_weight_alone_is_a_change(recorded):
    found = debug.bisect(recorded(elementwise(), [OTHER_WEIGHT]))
    assert (found.title, keys(found.origins)) == ("OtherWeight", ["shifted"])


def test_builds_find_a_wrong_pass_past_legalization(recorded):
    before = tvm.transform.Sequential(pipeline()[:9])(cnn())
    dumps, after = recorded(before, [OTHER_KERNEL]), OTHER_KERNEL(before)

    def build(dump, inputs):
        return live.run(before if dump is dumps[0] else after, inputs)

    x = np.linspace(-1, 1, 100, dtype="float32").reshape(1, 4, 5, 5)
    found = Search(dumps, {"x": x}, build=build).culprit()
    assert (found.title, [node.symbol for node in found.origins]) == ("OtherKernel", ["tir_tanh"])


@pytest.mark.parametrize(
    ("make", "name", "arguments"),
    [
        (linear, "BindParams", ["main", {"w": np.ones((4, 4), "float32")}]),
        (linear, "LiftTransformParams", []),
        (linear, "BundleModelParams", []),
        (attention, "BindSymbolicVars", [{"n": 11}]),
        (cnn, "DecomposeOpsForTraining", []),
    ],
)
def test_a_change_on_purpose_is_neither_blamed_nor_cleared(recorded, make, name, arguments):
    dumps = recorded(make(), [getattr(transform, name)(*arguments)])
    assert debug.check_passes(dumps).status == "unknown"


@pytest.mark.for_tvm(not IS_OLD, reason="the batch_norm of TVM 0.19 has no mode")
def test_taking_a_training_norm_for_inference_is_not_blamed(recorded):
    dumps = recorded(cnn(training=True), [transform.DecomposeOpsForInference()])
    assert debug.check_passes(dumps).status == "unknown"


def test_mixed_precision_needs_to_be_allowed(recorded):
    dumps = recorded(attention(), [transform.ToMixedPrecision(), transform.CanonicalizeBindings()])
    assert debug.bisect(dumps).title == "ToMixedPrecision"
    assert debug.check_passes(dumps, allow=["ToMixedPrecision"]).ok

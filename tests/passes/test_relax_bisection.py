"""The search for a wrong pass in logs of Relax."""

from pathlib import Path

import numpy as np
import pytest

import relayidx
from relayidx import debug
from relayidx.passes.bisect import Search

LOGS = Path(__file__).parents[1] / "data/relax/logs"
T = 'R.Tensor((2, 4), dtype="float32")'
X = {"x": np.linspace(-2, 2, 8, dtype="float32").reshape(2, 4)}


def function(name, *lines, params="x"):
    head = f"def {name}({', '.join(f'{each}: {T}' for each in params.split())}):"
    body = (line if line.startswith("return") else line.replace(" =", f": {T} =") for line in lines)
    return ["@R.function", head, *(f"    {line}" for line in body)]


def module(*functions):
    lines = "".join(f"    {line}\n" for each in functions for line in each)
    return f"@I.ir_module\nclass Module:\n{lines}"


def main(*lines, **options):
    return module(function("main", *lines, **options))


@pytest.fixture
def log(tmp_path):
    """The dumps of a first module, and of the one after each pass."""

    def load(first, **passes):
        dumps = [f"Before pass: {next(iter(passes))}\n{first}"] if first else []
        dumps += [f"After pass: {title}\n{text}" for title, text in passes.items()]
        (tmp_path / "passes.log").write_text("".join(dumps))
        return relayidx.load_all(tmp_path / "passes.log")

    return load


def keys(nodes):
    return [node.key for node in nodes]


MODEL = main("a = R.exp(x)", "b = R.tanh(a)", "c = R.add(b, x)", "return c")
RENAMED = main("c = R.exp(x)", "a = R.tanh(c)", "b = R.add(a, x)", "return b")
LOWERED = main(
    'a = R.builtin.alloc_tensor(R.shape([2, 4]), R.dtype("float32"), 0)',
    *("cls.f(x, a)", "b = R.reshape(a, R.shape([2, 4]))", "return b"),
)


def test_a_wrong_pass_is_named_with_the_first_names_and_its_lines(log):
    found = debug.bisect(log(MODEL, Rename=RENAMED, Wrong=RENAMED.replace("tanh", "sigmoid")))
    assert (found.title, keys(found.before), keys(found.origins)) == ("Wrong", ["a"], ["b"])
    assert all(each in found.report() for each in ("R.tanh(a)", "R.sigmoid(c)", "a of dump 1"))


def test_a_node_that_a_pass_inserts_is_traced_to_what_it_reads(log):
    wrong = MODEL.replace("R.tanh(a)", f"R.tanh(a)\n        n: {T} = R.negative(b)")
    found = debug.bisect(log(MODEL, Wrong=wrong.replace("add(b", "add(n")))
    assert (keys(found.nodes), keys(found.origins)) == (["n"], ["b"])


def test_of_layers_that_share_a_function_the_first_is_the_origin(log):
    model = main("a = R.exp(x)", "b = R.tanh(a)", "c = R.exp(b)", "d = R.tanh(c)", "return d")
    both = function("both", "e = R.exp(x)", "t = R.tanh(e)", "return t")
    fused = module(both, function("main", "u = cls.both(x)", "v = cls.both(u)", "return v"))
    found = debug.bisect(log(model, Fuse=fused, Wrong=fused.replace("tanh", "sigmoid")))
    assert (keys(found.nodes), keys(found.origins)) == (["both:t"], ["b"])


def test_right_passes_are_cleared(log):
    assert debug.check_passes(log(MODEL, Rename=RENAMED)).ok


def test_a_binding_that_is_called_result_is_not_the_output(log):
    model = main("result = R.exp(x)", "b = R.tanh(result)", "return b")
    assert debug.bisect(log(model, Wrong=model.replace("tanh", "sigmoid"))).title == "Wrong"


def test_a_pass_that_renames_main_is_judged(log):
    wrong = MODEL.replace("main", "forward").replace("tanh", "sigmoid")
    assert debug.bisect(log(MODEL, Same=MODEL, Wrong=wrong)).title == "Wrong"


def test_it_says_where_the_judging_ends(log):
    only_tir = module(["@T.prim_func", "def f(A: T.Buffer(8)):", "    A[0] = 0"])
    found = debug.check_passes(log(MODEL, Rename=RENAMED, Rewrite=LOWERED, Simplify=only_tir))
    assert found.advice == (
        "found no fault before Rewrite; Rewrite could not be judged, "
        "as dump 2 cannot be evaluated: its statements write into buffers"
    )
    assert "no fault" not in debug.check_passes(log(MODEL, Rewrite=LOWERED)).advice


def test_a_first_pass_whose_input_is_not_shown_is_not_cleared(log):
    dumps = log(None, First=MODEL, Second=RENAMED, Third=MODEL)
    assert debug.check_passes(dumps).advice.startswith("First could not be judged")
    assert debug.check_passes(dumps, start=1).ok


def test_the_classes_of_a_test_are_no_passes(tmp_path):
    classes = MODEL.replace("Module", "Before") + RENAMED.replace("Module", "Expected")
    (tmp_path / "test.py").write_text(f"import tvm\n{classes}")
    assert debug.check_passes(relayidx.load_all(tmp_path / "test.py")).ok


def test_a_function_that_main_does_not_call_is_not_cleared(log):
    both = module(*(function(name, "a = R.exp(x)", "return a") for name in ("main", "decode")))
    found = debug.check_passes(log(main("a = R.exp(x)", "return a"), Add=both))
    assert found.advice == "only main was judged, and not @decode"


def test_a_log_without_weights_says_what_it_lacks(log):
    model = main('a = R.add(x, metadata["relax.expr.Constant"][0])', "return a")
    assert "it has no weights" in debug.check_passes(log(model, Fold=model)).advice


@pytest.mark.parametrize(
    ("title", "params", "why"),
    [
        ("BindParams", "x", "binds w"),
        ("PartitionTransformParams", "x w", "other weights"),
        ("MutateOpsForTraining", "x w", "training"),
    ],
)
def test_a_change_on_purpose_is_not_blamed(log, title, params, why):
    before = main("a = R.add(x, w)", "return a", params="x w")
    after = main("a = R.add(x, x)", "return a", params=params)
    found = debug.check_passes(log(before, **{title: after}))
    assert found.status == "unknown" and why in found.advice


@pytest.mark.parametrize("version", ["0.19", "0.27"])
@pytest.mark.parametrize(
    ("allow", "title", "origin", "summary"),
    [
        ([], "OtherWeight", "shifted", "a constant has other values"),
        (["OtherWeight"], "OtherKernel", "squashed", "its TIR function was changed"),
    ],
)
def test_a_weight_or_a_kernel_alone_is_a_change(version, allow, title, origin, summary):
    found = debug.bisect(relayidx.load_all(LOGS / f"{version}.log"), allow=allow)
    assert (found.title, keys(found.origins)) == (title, [origin]) and summary in found.summary


# Dumps that only a build can run


def opaque(text):
    return text.replace("R.exp(x)", "R.exp(x, unheard_of=1)")


def scaled(factor):
    product = f'R.multiply(t, R.const({factor}, "float32"))'
    return main("a = R.exp(x)", "t = R.tanh(a)", f"b = {product}", "c = R.add(b, x)", "return c")


def search(log, *texts, first=MODEL, keep=None):
    """A search whose later dumps are opaque, and the positions of those that it builds."""
    shown = (
        opaque(each or MODEL).replace("(x:", f"(x{' ' * at}:") for at, each in enumerate(texts)
    )
    dumps, built = log(first, **{f"P{at}": each for at, each in enumerate(shown, 1)}), []

    def build(dump, inputs):
        built.append(at := dumps.index(dump))
        if not (text := [MODEL, *texts][at]):
            raise relayidx.RelayIdxError("it does not build")
        return relayidx.evaluate(relayidx.parse(text), inputs, keep=keep)

    return Search(dumps, X, build=build), built


WRONG = MODEL.replace("tanh", "sigmoid")


def test_right_passes_need_one_build(log):
    found, built = search(log, *[MODEL] * 7, scaled(1.0002))
    assert (found.culprit(), found.left_out, built) == (None, [], [8])


@pytest.mark.parametrize("right", range(8))
def test_a_wrong_one_among_eight_needs_four(log, right):
    found, built = search(log, *[MODEL] * right, *[WRONG] * (8 - right))
    culprit = found.culprit()
    assert (culprit.title, keys(culprit.origins), len(built)) == (f"P{right + 1}", ["b"], 4)


def test_a_first_dump_is_built_if_need_be(log):
    found, built = search(log, WRONG, first=opaque(MODEL))
    assert (keys(found.culprit().origins), built) == (["b"], [0, 1])


def test_no_node_is_guessed_from_the_outputs_alone(log):
    culprit = search(log, WRONG, keep=["result"])[0].culprit()
    assert (culprit.title, culprit.origins) == ("P1", [])


def test_a_wrong_pass_after_the_buffers_is_named_without_a_node(log):
    dumps = log(MODEL, Rewrite=LOWERED)
    wrong = debug.load_run(dumps[1], {**X, "result": X["x"]})
    culprit = Search(dumps, X, build=lambda *_: wrong).culprit()
    assert (culprit.title, culprit.origins) == ("Rewrite", [])


def test_dumps_that_do_not_build_are_told(log):
    found, _ = search(log, MODEL, None, WRONG)
    assert found.culprit().passes == ["P2", "P3"]
    found, built = search(log, MODEL, None)
    assert (found.culprit(), built) == (None, [2, 1])
    assert found.left_out[-1].startswith("P2 could not be judged")
    assert found.left_out[-1].endswith("it does not build")


def test_a_small_error_in_a_build_is_neither_blamed_nor_cleared(log):
    found, _ = search(log, scaled(1.002))
    assert found.culprit() is None and "may have grown from rounding" in found.left_out[0]
    assert search(log, scaled(1.005))[0].culprit().title == "P1"


def test_narrow_floats_may_round_more_in_a_build(log):
    half = 'h: R.Tensor((2, 4), "float16") = R.astype(x, "float16")'
    found, _ = search(log, scaled(1.02), first=MODEL.replace("return", f"{half}\n        return"))
    assert (found.culprit(), found.left_out) == (None, [])


@pytest.mark.parametrize(("added", "title"), [(0, None), (1, "Lower")])
def test_a_build_without_floats_must_be_exact(log, added, title):
    model = main("a = R.exp(x)", "return a").replace("float32", "int32")
    dumps = log(model.replace("exp", "abs"), Lower=opaque(model))
    x = np.full((2, 4), 100_000, "int32")
    run = relayidx.evaluate(dumps[0], {"x": x + added})
    found = Search(dumps, {"x": x}, build=lambda *_: run)
    assert (getattr(found.culprit(), "title", None), found.left_out) == (title, [])


@pytest.mark.parametrize("wrong", ["subtract(x, a)", "subtract(a, y)", "subtract(x, x)"])
def test_the_layers_behind_a_wrong_operand_are_not_blamed_with_it(log, wrong):
    rest = [f"v{n + 1} = R.{op}(v{n})" for n, op in enumerate(["tanh", "exp"] * 3)]
    lines = ["a = R.add(y, x)", "v0 = R.subtract(a, x)", *rest, "c = R.add(v6, a)", "return c"]
    model = main(*lines, params="x y")
    found = debug.bisect(log(model, Wrong=model.replace("subtract(a, x)", wrong)))
    assert (keys(found.nodes), keys(found.origins)) == (["v0"], ["v0"])


def test_a_call_that_no_longer_reads_an_input_is_the_origin(log):
    model = main("a = R.maximum(y, x)", "b = R.abs(a)", "return b", params="x y")
    found = debug.bisect(log(model, Wrong=model.replace("maximum(y", "maximum(x")))
    assert (found.summary, keys(found.origins)) == ("maximum: now reads x", ["a"])


def test_a_layer_is_not_blamed_with_a_dropped_one_of_its_operator(log):
    lines = "a = R.tanh(y)", "b = R.exp(a)", "c = R.add(b, x)", "d = R.abs(c)", "e = R.tanh(d)"
    model = main(*lines, "return e", params="x y")
    found = debug.bisect(log(model, Wrong=model.replace("add(b", "add(x")))
    assert not {"d", "e"} & {*keys(found.origins)}


def test_a_private_function_that_nothing_calls_needs_no_judging(log):
    unused = ["@R.function(private=True)", *function("f", "a = R.exp(x)", "return a")[1:]]
    both = module(unused, function("main", "a = R.exp(x)", "return a"))
    assert debug.check_passes(log(both, Attach=both.replace("(private=True)", ""))).ok

"""Runs of Relax are written, read, checked and compared by their printed names."""

import os

import numpy as np
import pytest

import relayidx
from relayidx import RelayIdxError, debug

T = 'R.Tensor((4, 8), "float32")'
SQUARES = 'R.Tensor((2, 4, 4), "float32")'
X, Y = np.random.default_rng(0).standard_normal((2, 4, 8), "float32")
# It reads its operand backwards, so its body has a step that only indexes.
TIR = """
    @T.prim_func
    def turn(a: T.Buffer((4, 8), "float32"), b: T.Buffer((4, 8), "float32")):
        for i, j in T.grid(4, 8):
            with T.block("b"):
                vi, vj = T.axis.remap("SS", [i, j])
                b[vi, vj] = T.max(T.exp(a[vi, 7 - vj]), T.float32(1))
"""
TURN = f"R.call_tir(Module.turn, (x,), out_sinfo={T})"
SHARED = f"""
    @R.function
    def f(p: {T}) -> {T}:
        R.func_attr({{"Composite": "npu.tanh"}})
        a = R.tanh(p)
        return a
"""
INNER = f"""
    @R.function
    def f(p: {T}) -> {T}:
        inner = R.tanh(p)
        gv = R.negative(inner)
        return gv
"""


def relax(body, params=f"x: {T}", before=""):
    lines = "".join(f"        {line}\n" for line in body.split("; "))
    main = f"    @R.function\n    def main({params}):\n{lines}"
    return relayidx.parse(f"@I.ir_module\nclass Module:{before}\n{main}")


def checked(module, values, **device):
    run = debug.load_run(module, {"x": X, **values}, device=debug.Device(**device))
    return debug.check(run)


@pytest.mark.parametrize("format", ["npz", "bin"])
@pytest.mark.parametrize(
    "body",
    [
        "result = R.exp(x); gv = R.negative(result); return gv",
        "result = R.exp(x); return R.negative(result)",
        "output_0 = R.exp(x); output_1 = R.negative(output_0); return output_1",
        "x = R.exp(x); x = R.negative(x); return x",
        "q = R.abs(x); q = R.exp(x); q_5 = R.negative(q); gv = q_5; return gv",
        "s = R.split(R.exp(x), 2); t = R.concat((s[0], s[1])); return R.negative(t)",
    ],
)
def test_a_run_reads_back_at_the_same_nodes(body, format, tmp_path):
    module, path = relax(body), tmp_path / ("run.npz" if format == "npz" else "run")
    written = debug.write_run(module, path, {"x": X}, format=format)
    run = debug.load_run(module, path)
    assert sorted(run) == sorted(written.values) and not run.untied
    assert debug.check(run).ok
    np.testing.assert_allclose(run.outputs[0], -np.exp(X), 1e-6)


def test_a_colon_is_a_hyphen_in_a_file_and_any_punctuation_is_read(tmp_path):
    module = relax("gv = Module.f(x); return gv", before=INNER)
    relayidx.evaluate(module, {"x": X}, keep=["inner"]).save(tmp_path / "run")
    assert os.listdir(tmp_path / "run") == ["f-inner.npy"]
    assert list(debug.load_run(module, {"f_inner": X})) == ["f:inner"]


def test_a_pattern_has_the_name_and_no_index(tmp_path):
    module = relax("lv = R.exp(x); return lv")
    run = relayidx.evaluate(module, {"x": X})
    run.save(tmp_path / "run", keys="out_{name}")
    assert sorted(os.listdir(tmp_path / "run")) == ["out_lv.npy", "x.npy"]
    assert debug.check(debug.load_run(module, tmp_path / "run", keys="out_{name}")).checked == [
        "lv"
    ]
    with pytest.raises(RelayIdxError, match=r"no indices; use \{name\}"):
        run.save(tmp_path / "other", keys="{index}")


def test_an_alias_is_kept_under_its_own_name_and_a_tuple_in_place_is_no_value():
    module = relax("lv = R.concat((x, x)); gv = lv; return gv")
    assert list(relayidx.evaluate(module, {"x": X}, keep=["gv"])) == ["gv"]
    assert list(relayidx.evaluate(module, {"x": X})) == ["x", "lv", "gv"]


@pytest.mark.parametrize("key", ["lv1", "gv_1", "g:lv", "lv2.0", "inner"])
def test_a_run_of_another_text_is_refused(key):
    module = relax("lv = R.exp(x); gv = Module.f(lv); return gv", before=INNER)
    with pytest.raises(RelayIdxError, match=f"`{key}` is the whole key of no.*with --fused$"):
        debug.load_run(module, {"lv": X, key: X})


def test_a_run_of_another_text_is_tied_with_that():
    module = relax("lv = R.tanh(x); gv = R.negative(lv); return gv")
    other = relax("lv = Module.f(x); return lv", before=INNER)
    run = debug.load_run(module, {"x": X, "f:inner": np.tanh(X), "lv": np.tanh(X)}, fused=other)
    assert debug.check(run).faulty == ["gv"]


def test_what_only_relay_has_is_refused(tmp_path):
    module = relax("lv = R.exp(x); return lv")
    (tmp_path / "_tvmdbg_device_CPU_0").mkdir()
    with pytest.raises(RelayIdxError, match="debug executor's dump is only for Relay"):
        debug.load_run(module, tmp_path)
    with pytest.raises(RelayIdxError, match="profile of kernels is only for Relay"):
        debug.annotate(module, profile=tmp_path / "profile.csv")
    with pytest.raises(RelayIdxError, match=r"2 outputs and the text has 1$"):
        debug.load_run(relax("a = R.exp(x); return R.abs(a)"), {"output_0": X, "output_1": X})
    mixed = relax("output_0 = R.exp(x); return R.abs(output_0)")
    assert list(debug.load_run(mixed, {"output_0": X, "output_1": X})) == ["output_0"]
    with pytest.raises(RelayIdxError, match="the name of a binding"):
        debug.load_run(module, {"conv": X})
    assert "after its binding" in checked(module, {"conv": X}).advice


def test_an_input_may_be_spelled_as_before_the_import_unless_two_fit():
    one = relax("return R.abs(a_b)", f"a_b: {T}")
    assert np.array_equal(relayidx.evaluate(one, {"a.b": X}).outputs[0], abs(X))
    with pytest.raises(RelayIdxError, match="no value was given for a_b"):
        relayidx.evaluate(one, {"a.b": X, "a/b": Y})
    with pytest.raises(RelayIdxError, match=r"no value was given for %a\.b"):
        relayidx.evaluate(relayidx.parse("add(%a.b, %a_b)"), {"a_b": X})


def test_made_up_inputs_are_those_of_the_relay_twin():
    twins = relax("return R.abs(x)"), relayidx.parse("fn (%x: Tensor[(4, 8), float32]) {abs(%x)}")
    assert np.array_equal(*(relayidx.evaluate(each, random=0).outputs[0] for each in twins))


def test_check_goes_on_from_an_opaque_call_and_says_that_it_did_not_judge_that():
    module = relax(f"a: {T} = R.mystery(x); b = R.abs(a); return b")
    found = checked(module, {"a": Y, "b": abs(Y)})
    assert (found.status, found.checked, list(found.skipped)) == ("unknown", ["b"], ["a"])
    assert "a could not be judged" in found.advice and "`compare`" in found.advice
    assert checked(module, {"a": Y, "b": 2 * abs(Y)}).faulty == ["b"]
    assert "record a too" in checked(module, {"b": abs(Y)}).advice


def normed(x, axis, epsilon=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


SQUARE = np.random.default_rng(1).standard_normal((8, 8), "float32")
ONES, ZEROS = (f'R.{each}(R.shape([8]), "float32")' for each in ("ones", "zeros"))
NORM = f"R.nn.layer_norm(w, {ONES}, {ZEROS}, axes=[-1], epsilon=1e-05)"


@pytest.mark.parametrize(
    ("call", "value", "how"),
    [
        ("R.nn.leakyrelu(x, alpha=0.3)", X, "without the nn.leakyrelu of y"),
        ("R.nn.silu(x)", np.maximum(X, 0), "if y ran nn.relu instead of nn.silu"),
        ("R.nn.relu(x)", X / (1 + np.exp(-X)), "if y ran nn.silu instead of nn.relu"),
        ("R.matmul(x, w)", X @ SQUARE.T, "if the weight of y were read transposed"),
        ("R.matmul(x, w)", X[:, :7] @ SQUARE[:7], "left out the last 1 of their 8 channels"),
        ("R.linear(x, w)", X[:, :7] @ SQUARE.T[:7], "left out the last 1 of their 8 channels"),
        (NORM, normed(SQUARE, 0), "if y had axes=[0]"),
        (NORM, normed(SQUARE, 1, 1e-3), "if y had epsilon=0.001"),
        (TURN, np.exp(X[:, ::-1]), "without the maximum of y"),
        (TURN, np.minimum(np.exp(X[:, ::-1]), 1), "if y ran minimum instead of maximum"),
    ],
)
def test_a_mistake_is_spelled_in_relax(call, value, how):
    module = relax(f"y = {call}; return y", f'x: {T}, w: R.Tensor((8, 8), "float32")', TIR)
    (fault,) = checked(module, {"w": SQUARE, "y": value}).errors
    assert str(fault.symptoms[0]).endswith(how)


def test_no_mistake_names_an_operator_of_the_other_language():
    run = debug.load_run(relayidx.parse("nn.relu(%x)"), {"x": X, "result": X / (1 + np.exp(-X))})
    assert "silu" not in str(debug.check(run))
    images = X.reshape(1, 2, 4, 4)
    body = "y = R.nn.adaptive_avg_pool2d(x, output_size=[1, 1]); return y"
    module = relax(body, 'x: R.Tensor((1, 2, 4, 4), "float32")')
    found = checked(module, {"x": images, "y": images.max((2, 3), keepdims=True)})
    assert found.faulty == ["y"] and "max_pool" not in str(found)


@pytest.mark.parametrize("key", ["y", "main:y", "sigmoid", "R.sigmoid"])
def test_a_tolerance_goes_by_a_binding_or_an_operator(key):
    module = relax("y = R.sigmoid(x); z = R.abs(x); return (y, z)")
    values = {"y": 1 / (1 + np.exp(-X)) + 0.01, "z": abs(X) + 0.01}
    assert checked(module, values, tolerances={key: {"atol": 0.02}}).faulty == ["z"]


def test_a_tolerance_for_a_binding_that_is_named_like_an_operator_must_be_clear():
    module = relax("add = R.add(x, x); add1 = R.add(add, x); return add1")
    with pytest.raises(RelayIdxError, match=r'write "main:add" for the binding'):
        checked(module, {"add": X}, tolerances={"add": {"atol": 1}})
    alone = relax("add = R.add(x, x); return add")
    assert checked(alone, {"add": 2 * X + 0.5}, tolerances={"add": {"atol": 1}}).ok


@pytest.mark.parametrize("key", ["y", "turn", "@turn"])
def test_a_tolerance_holds_once_for_a_whole_tir_function(key):
    module, right = relax(f"y = {TURN}; return y", before=TIR), np.maximum(np.exp(X[:, ::-1]), 1)
    tolerances = {key: {"atol": 0.1, "rtol": 0}}
    assert checked(module, {"y": right + 0.09}, tolerances=tolerances).ok
    values = {"y": right + 0.15 * (right > 1.2)}
    assert checked(module, values, tolerances=tolerances).faulty == ["y"]


def test_a_tolerance_holds_for_a_composite_that_two_calls_share():
    module = relax("y = Module.f(x); z = Module.f(y); return z", before=SHARED)
    values = {"y": np.tanh(X) + 0.01}
    assert checked(module, values).faulty == ["y"]
    assert checked(module, values, tolerances={"npu.tanh": {"atol": 0.02}}).ok


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_narrow_device_passes_its_own_run(precision, tmp_path):
    body = f'y = {TURN}; h = R.full(R.shape([4, 8]), R.sum(y), "float32"); return R.add(h, y)'
    module, device = relax(body, before=TIR), debug.Device(precision=precision)
    debug.write_run(module, tmp_path / "run", {"x": X}, format="bin", device=device)
    assert debug.check(debug.load_run(module, tmp_path / "run", device=device)).ok


RELAY = """
fn (%input.1: Tensor[(1, 2, 4, 4), float32], %w: Tensor[(3, 2, 1, 1), float32],
    %v: Tensor[(3, 3, 1, 1), float32]) {
  %0 = nn.conv2d(%input.1, %w, channels=3, kernel_size=[1, 1]);
  %1 = tanh(%0);
  %2 = nn.conv2d(%1, %v, channels=3, kernel_size=[1, 1]);
  %3 = nn.global_avg_pool2d(%2);
  %4 = nn.batch_flatten(%3);
  nn.softmax(%4)
}"""
TWIN = (
    "lv = R.nn.conv2d(input_1, w, groups=1); lv1 = R.tanh(lv); lv2 = R.nn.conv2d(lv1, v, groups=1)"
    "; lv3 = R.mean(lv2, axis=[2, 3], keepdims=True); lv4 = R.reshape(lv3, R.shape([1, 3]))"
    "; gv = R.nn.softmax(lv4); return gv"
)
SHAPES = {"input_1": (1, 2, 4, 4), "w": (3, 2, 1, 1), "v": (3, 3, 1, 1)}


@pytest.mark.parametrize(
    ("old", "new", "nodes"),
    [
        ("", "", (None, None)),
        ("= tanh", "= erf", (1, "lv1")),
        ("R.tanh", "R.erf", (1, "lv1")),
        ("global_avg", "global_max", (3, "lv3")),
        ("R.mean", "R.max", (3, "lv3")),
    ],
)
def test_a_fault_in_either_twin_is_named_in_each(old, new, nodes):
    params = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in SHAPES.items())
    a, b = relayidx.parse(RELAY.replace(old, new)), relax(TWIN.replace(old, new), params)
    random = np.random.default_rng(2)
    sample = {name: random.standard_normal(shape, "float32") for name, shape in SHAPES.items()}
    found = [debug.compare_models(*pair, [sample]) for pair in ((a, b), (b, a))]
    assert tuple(each.first for each in found) == nodes
    assert {each.status for each in found} == {"fault" if old else "ok"}


def test_inputs_are_tied_by_name_whatever_their_order():
    twin = "fn (%p.1: Tensor[(4, 8), float32], %q: Tensor[(4, 8), float32]) "
    twin += "{subtract(exp(%p.1), %q)}"
    body = "lv = R.exp(p_1); gv = R.subtract(lv, q); return gv"
    turned = relax(body, f"q: {T}, p_1: {T}")
    for other in (relayidx.parse(twin), relax(body, f"p_1: {T}, q: {T}")):
        assert debug.compare_models(other, turned, [{"p_1": X, "q": Y}]).ok
        assert debug.compare_models(turned, other, [{"p_1": X, "q": Y}]).ok


def test_a_fault_inside_a_function_covers_the_calls_before_it_that_were_not_compared():
    module = relax("lv = R.exp(x); gv = Module.f(lv); return gv", before=INNER)
    runs = (debug.load_run(module, {"x": X, "f:inner": each}) for each in (np.tanh(np.exp(X)), Y))
    assert debug.compare(*runs).unseen == ["lv"]


def test_a_comparison_names_a_tir_function():
    module = relax(f"y = {TURN}; return y", before=TIR)
    found = debug.compare(*(debug.load_run(module, {"x": X, "y": each}) for each in (X, Y)))
    assert "call_tir  turn" in str(found)


@pytest.mark.parametrize("key", ["a:1", "a__1"])
def test_other_punctuation_does_not_name_a_plain_binding(key):
    module = relax("a = R.exp(x); a_1 = R.negative(a); return a_1")
    found = checked(module, {"a": np.exp(X), key: np.exp(X)})
    assert (found.faulty, found.untied) == ([], [key])


@pytest.mark.parametrize("fields", [("0.0", "0.1", "1"), ("0", "1", "2")])
def test_a_nested_tuple_goes_by_paths_or_by_the_count_of_its_tensors(fields):
    module = relax("a = R.exp(x); b = R.negative(x); t = ((x, a), b); return t")
    values = {f"t.{at}": array for at, array in zip(fields, (X, np.exp(X), -X), strict=True)}
    found = checked(module, values)
    assert (found.status, found.untied) == ("ok", [])
    assert checked(module, {**values, f"t.{fields[2]}": X}).faulty == ["t"]


@pytest.mark.parametrize("rest", ["return b", "c = R.exp(b); d = R.add(c, x); return d"])
def test_a_wrong_transpose_of_equal_dims_is_no_change_of_layout(rest):
    good, bad = (
        relax(f"a = R.tanh(x); b = R.permute_dims(a, axes={axes}); {rest}", f"x: {SQUARES}")
        for axes in ([0, 2, 1], [0, 1, 2])
    )
    assert debug.compare_models(good, bad, [{"x": X.reshape(2, 4, 4)}]).first == "b"


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_sum_is_not_tied_to_its_operand_because_the_other_program_is_opaque(is_turned):
    small = 'a = R.tanh(x); b = R.multiply(a, R.const(0.1, "float32")); c = R.add(x, b)'
    steps = ("xp", "pq", "qr", "rc")
    hidden = (f'{v} = R.call_dps_packed("{v}", ({of},), out_sinfo={T})' for of, v in steps)
    pair = [relax(f"{body}; d = R.exp(c); return d") for body in (small, "; ".join(hidden))]
    found = debug.compare_models(*(pair[::-1] if is_turned else pair), [{"x": X}])
    assert found.status == "unknown"


def test_a_tuple_keeps_its_length_if_its_last_field_is_missing():
    run = debug.load_run(relax("a = R.exp(x); t = (x, a); return t"), {"t.0": X})
    assert run["t"][1] is None
    with pytest.raises(RelayIdxError, match="only some of the outputs"):
        _ = run.outputs


@pytest.mark.parametrize("body", ["a = R.exp(x); gv = a", "gv = x"])
def test_an_exported_alias_is_the_output_under_its_own_name(body):
    pytest.importorskip("onnx")
    graph = relayidx.to_onnx(relax(f"{body}; return gv")).graph
    assert [each.name for each in graph.output] == ["gv"]

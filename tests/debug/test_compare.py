"""Two runs of different programs: what is tied, what is blamed, and what is left out."""

import json

import numpy as np
import pytest
from support import DATA, main

import relayidx
from relayidx import debug

CNN = DATA / "runs/branched_cnn"
RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 16, 16), "float32")
PARAMS = "%x: Tensor[(16, 16), float32], %w: Tensor[(16, 16), float32]"
CHAIN = "%0 = nn.dense(%x, %w); %1 = tanh(%0); %2 = nn.dense(%1, %w); %3 = sin(%2); abs(%3)"


def run(body):
    return relayidx.evaluate(relayidx.parse(main(body, PARAMS)), {"x": X, "w": W})


def only(whole, *keys):
    return debug.load_run(whole.module, {key: whole[key] for key in keys})


def tied(found):
    return {pair.node: pair.other for pair in found.pairs if pair.node not in ("%x", "%w")}


def test_float16_is_cast_and_every_pair_has_its_metrics():
    half = run(
        '%0 = cast(%x, dtype="float16"); %1 = cast(%w, dtype="float16"); %2 = nn.dense(%0, %1);'
        '%3 = tanh(%2); %4 = nn.dense(%3, %1); %5 = sin(%4); %6 = abs(%5); cast(%6, dtype="float32")'
    )
    found = debug.compare(run(CHAIN), half, rtol=0.1, atol=0.1)
    assert {0: 2, 1: 3, 2: 4, 3: 5}.items() <= tied(found).items()
    assert (found.first, found.outputs_compared) == (None, True)
    assert all(
        pair.cosine > 0.999 and 30 < pair.sqnr < 90 for pair in found.pairs if pair.node == 2
    )


def quantized(second_scale):
    return run(
        '%0 = qnn.quantize(%x, 0.03f, 0, out_dtype="int8"); %1 = qnn.quantize(%w, 0.03f, 0, out_dtype="int8");'
        '%2 = qnn.dense(%0, %1, 0, 0, 0.03f, 0.03f, units=16, out_dtype="int32");'
        '%3 = qnn.dequantize(%2, 0.0009f, 0); %4 = tanh(%3); %5 = qnn.quantize(%4, 0.008f, 0, out_dtype="int8");'
        f'%6 = qnn.dense(%5, %1, 0, 0, 0.008f, {second_scale}f, units=16, out_dtype="int32");'
        f"%7 = qnn.dequantize(%6, {0.008 * second_scale:.6g}f, 0); %8 = sin(%7); abs(%8)"
    )


def test_a_bad_scale_is_the_first_suspect_though_not_the_first_to_differ():
    found = debug.compare(run(CHAIN), quantized(0.0375))
    assert (found.first, found.suspects[0]) == (0, 2)
    added = {pair.node: pair.added_error for pair in found.pairs}
    assert added[2] == pytest.approx(0.25, abs=0.02)
    assert added[3] < 1e-4  # It has the largest error, but only hands it on.


def test_a_changed_layout_is_undone():
    def conv(body):
        params = "%x: Tensor[(1, 4, 4, 4), float32]"
        return relayidx.evaluate(relayidx.parse(main(body, params)), random=0)

    packed = conv(
        '%0 = layout_transform(%x, src_layout="NCHW", dst_layout="NCHW2c"); %1 = exp(%0);'
        '%2 = layout_transform(%1, src_layout="NCHW2c", dst_layout="NCHW"); tanh(%2)'
    )
    found = debug.compare(conv("%0 = exp(%x); tanh(%0)"), only(packed, 1))
    assert (tied(found), found.first) == ({0: 1}, None)


def test_spans_do_not_outvote_values():
    a = run("%0 = exp(%x) /* span=one:0:0 */; %1 = tanh(%x) /* span=two:0:0 */; add(%0, %1)")
    b = run("%0 = tanh(%x) /* span=one:0:0 */; %1 = exp(%x) /* span=two:0:0 */; add(%1, %0)")
    assert tied(debug.compare(a, b)) == {0: 1, 1: 0, "result": "result"}


def test_merged_constants_are_not_tied_by_structure():
    def by_hand(body, values):
        constant = "meta[relay.Constant][{}] /* ty=Tensor[(16), float32] */"
        text = main(body.format(*map(constant.format, range(2))), PARAMS)
        return debug.load_run(relayidx.parse(text), values)

    a = by_hand("%0 = add(%x, {0}); %1 = add(%0, {1}); %2 = exp(%1); abs(%2)", {0: X, 2: W})
    b = by_hand("%0 = add(%x, {0}); %1 = exp(%0); abs(%1)", {0: X + 1, 1: W})
    assert tied(debug.compare(a, b)) == {2: 1}


def test_a_sparse_run_says_where_the_fault_may_lie(cli, tmp_path):
    good = run(CHAIN)
    np.savez(tmp_path / "good.npz", **{str(n): good[n] for n in range(4)})
    np.savez(tmp_path / "bad.npz", **{"0": good[0], "3": good[3] + 1})
    runs = (tmp_path / "good.npz", tmp_path / "bad.npz")
    said = cli("compare", "-", *runs, stdin=main(CHAIN, PARAMS), status=1).out
    assert "the fault lies between %0 and %3, with 2 calls not compared" in said
    assert "compared 2 of 4 nodes; 2 are in only one run" in said
    assert "the outputs were not all compared" in said


def test_large_integers_are_compared_exactly():
    m = relayidx.parse(main("%0 = abs(%x); negative(%0)", "%x: Tensor[(1), int64]"))
    runs = (debug.load_run(m, {0: np.int64([2**60 + n])}) for n in (0, 1))
    assert debug.compare(*runs, rtol=0).first == 0


@pytest.mark.parametrize(
    ("other", "first", "said"),
    [
        ("%0 = tanh(%x); %1 = sin(%x); (%1, %0)", None, "outputs 0, 1 differ, since the second"),
        ("%0 = tanh(%x); %1 = sin(%x); %2 = abs(%1); (%0, %2)", 1, "output 1 differs"),
        ("%0 = tanh(%x); (%0, %x)", 1, "output 1 differs"),
        ("%0 = tanh(%x); %1 = sin(%x); %2 = sum(%1); (%0, %2)", 1, "output 1 differs"),
    ],
)
def test_output_k_is_held_against_output_k(other, first, said):
    found = debug.compare(run("%0 = tanh(%x); %1 = sin(%x); (%0, %1)"), run(other))
    assert (found.status, found.first, found.outputs_compared) == ("fault", first, True)
    assert said in str(found).splitlines()[-1]


def test_an_output_that_only_one_program_has_is_not_compared():
    found = debug.compare(run("%0 = tanh(%x); (%0,)"), run("%0 = tanh(%x); (%0, %w)"))
    assert (found.ok, found.outputs_compared) == (True, False)


NORM = "%0 = nn.dense(%x, %w); %1 = nn.batch_norm(%0, %g, %b, %m, %v); %2 = %1.0; tanh(%2)"


@pytest.mark.parametrize(
    ("edit", "culprit"), [(("%x, %w", "%w, %w"), 0), (("%g, %b", "%b, %g"), 1)]
)
def test_the_unused_fields_of_a_batch_norm_vouch_for_nothing(edit, culprit):
    params = PARAMS + "".join(f", %{name}: Tensor[(16), float32]" for name in "gbmv")
    texts = (main(body, params) for body in (NORM, NORM.replace(*edit)))
    found = debug.compare(*(relayidx.evaluate(relayidx.parse(text), random=0) for text in texts))
    assert culprit in next(each for each in found.errors if each.node == found.suspects[0]).covers
    assert found.suspects[0] != "result"


@pytest.mark.parametrize(("zero", "original"), [(-128, 1), (0, 0)])
def test_a_zero_point_may_do_the_work_of_a_relu(zero, original):
    int8 = run(
        f"""%0 = qnn.quantize(%x, 0.03f, 5, out_dtype="int8"); %1 = qnn.quantize(%w, 0.03f, 5, out_dtype="int8");
        %2 = qnn.add(%0, %1, 0.03f, 5, 0.03f, 5, 0.05f, {zero});
        %3 = qnn.dequantize(%2, 0.05f, {zero}); %4 = nn.relu(%3); tanh(%4)"""
    )
    found = debug.compare(run("%0 = add(%x, %w); %1 = nn.relu(%0); tanh(%1)"), only(int8, 2, "%x", "%w"))  # fmt: skip
    assert tied(found) == {original: 2}
    assert found.errors[-1].relative_error < 0.05


def test_a_kernel_that_takes_off_the_zero_point_is_the_same_value():
    start = '%0 = qnn.quantize(%x, 0.03f, 7, out_dtype="int8"); %1 = cast(%0, dtype="int16");'
    model = run(start + "%2 = multiply(%1, %1); abs(%2)")
    built = run(
        start + "%2 = subtract(%1, 7i16); %3 = reshape(%2, newshape=[256]); %4 = add(%2, 7i16);"
        "%5 = multiply(%4, %4); %6 = abs(%5); (%6, %3)"
    )
    moved = debug.load_run(model.module, {"x": X, 3: built[3]}, built.module)
    (key,) = {*moved} - {"%x"}
    np.testing.assert_array_equal(moved[key], model[key])
    assert (moved[key].shape, moved[key].dtype) == (model[key].shape, model[key].dtype)


def test_a_changed_constant_is_not_taken_for_a_change_of_units():
    body = '%0 = qnn.quantize(%x, 0.1f, 0, out_dtype="int32"); %1 = add(%0, {}); %2 = multiply(%1, %1); abs(%2)'
    assert debug.compare(run(body.format(3)), run(body.format(4))).first == 1


def test_the_layers_of_relay_quantize_are_tied_and_the_saturating_one_is_blamed():
    def with_weights(body, weights):
        types = [f"/* ty=Tensor[(16, 16), {each.dtype}] */" for each in weights]
        named = [f"meta[relay.Constant][{at}]" for at in range(2)]
        text = main(body.format(*map(" ".join, zip(named, types, strict=True))), PARAMS)
        return relayidx.evaluate(relayidx.parse(text), {"x": X, "w": W, **dict(zip(named, weights, strict=True))})  # fmt: skip

    real = with_weights("%0 = nn.dense(%x, {}); %1 = nn.relu(%0); nn.dense(%1, {})", [W, W.T])
    whole = with_weights(
        """%0 = multiply(%x, 32f); %1 = round(%0); %2 = clip(%1, a_min=-127f, a_max=127f);
        %3 = cast(%2, dtype="int8"); %4 = nn.dense(%3, {}, out_dtype="int32"); %5 = nn.relu(%4);
        %6 = add(%5, 16); %7 = right_shift(%6, 5); %8 = clip(%7, a_min=-127f, a_max=127f);
        %9 = cast(%8, dtype="int8"); %10 = nn.dense(%9, {}, out_dtype="int32");
        %11 = cast(%10, dtype="float32"); multiply(%11, 0.0009765625f)""",
        [np.rint(each * 32).clip(-127, 127).astype("int8") for each in (W, W.T)],
    )
    found = debug.compare(real, whole)
    added = {pair.node: pair.added_error for pair in found.pairs}
    assert found.suspects[0] == 1
    assert max(added[0], added["result"]) < 0.02 < 0.2 < added[1]


def test_values_are_compared_through_a_reshape():
    whole = run("%0 = exp(%x); %1 = reshape(%0, newshape=[4, 64]); tanh(%1)")
    bad = debug.load_run(whole.module, {0: whole[0] * 2})
    assert debug.compare(only(whole, 1), bad).first == 1
    flat = run("%0 = reshape(%x, newshape=[256]); %1 = exp(%0); %2 = reshape(%1, newshape=[4, 64]); tanh(%2)")  # fmt: skip
    assert tied(debug.compare(only(whole, 0, "%x"), only(flat, 1, "%x"))) == {0: 1}


def test_by_default_what_rounding_explains_is_no_difference():
    m = relayidx.parse(main("%0 = exp(%x); subtract(%0, 1f)", PARAMS))  # It cancels four digits.
    given = {"x": X / 10_000, "w": W}
    first = np.nextafter(np.exp(given["x"]), np.float32(2))
    values = {**given, 0: first, "result": first - np.float32(1)}
    a, b = relayidx.evaluate(m, given), debug.load_run(m, values)
    assert debug.compare(a, b, rtol=1e-4, atol=0).diverging == ["result"]
    found = debug.compare(a, b)
    assert (found.ok, found.rounding) == (True, ["result"])
    wrong = debug.load_run(m, {**values, "result": values["result"] * np.float32(1.1)})
    assert debug.compare(a, wrong).first == debug.compare(wrong, b).first == "result"


def test_small_values_are_not_forgiven_for_being_small():
    m = relayidx.parse(main("%0 = acme.op(%x); abs(%0)", PARAMS))
    assert debug.compare(*(debug.load_run(m, {0: X * n}) for n in np.float32([1e-7, 2e-7]))).errors


def test_a_reference_of_zeros_does_not_take_the_blame():
    m = relayidx.parse(main("%0 = acme.a(%x); %1 = acme.b(%x); (%0, %1)", PARAMS))
    a = debug.load_run(m, {0: 0 * X, 1: X})
    b = debug.load_run(m, {0: 0 * X + np.float32(1e-3), 1: X * np.float32(1.1)})
    assert debug.compare(a, b).suspects == [1, 0]


def test_a_run_keeps_what_it_was_given():
    given, m = X.copy(), relayidx.parse("reshape(%x, newshape=[-1])")
    runs = relayidx.evaluate(m, {"x": given}), debug.load_run(m, {"x": given})
    given[:] = 5
    assert [each["x"][0, 0] for each in runs] == [X[0, 0]] * 2
    assert repr(runs[0]) == f"<relayidx.Run of {m.name}: 2 values>"


def test_a_text_that_is_loaded_twice_still_shows_a_changed_weight():
    one, two = (relayidx.load(CNN / "fused.relay") for _ in range(2))
    found = debug.compare(debug.load_run(one, CNN / "debug"), debug.load_run(two, CNN / "debug_perturbed"))  # fmt: skip
    assert found.weights == ["meta[relay.Constant][6]"]


def test_fused_belongs_only_to_the_run_that_is_of_it(cli, tmp_path):
    body = "%0 = exp(%x); %1 = sin(%0); tanh(%1)"
    fused = "%0 = copy(%x); %1 = exp(%0); %2 = sin(%1); tanh(%2)"
    for name, text in {"model": body, "fused": fused}.items():
        (tmp_path / name).write_text(main(text, PARAMS))
        cli("run", tmp_path / name, "--random", 0, "-o", tmp_path / f"{name}.npz")
    model, fused, ours, theirs = (
        tmp_path / name for name in ("model", "fused", "model.npz", "fused.npz")
    )
    cli("compare", model, theirs, theirs, "--fused", fused)
    said = cli("compare", model, ours, theirs, "--fused", fused, status=2).err
    assert f"{ours} fits both" in said
    cli("compare", model, ours, theirs, "--other", fused)
    # With one run, the flag can be for nothing else, unless there is a profile.
    cli("run", fused, "--random", 0, "--keep", "%x", 1, "-o", sparse := tmp_path / "sparse.npz")
    assert json.loads(cli("check", model, sparse, "--fused", fused, "--json").out)["checked"] == [0]
    words = "annotate", model, "--run", sparse, "--fused", fused, "--profile", tmp_path / "times"
    assert "differently; leave out --profile" in cli(*words, status=2).err
    # The same text for both runs gives the answer at the model's indices.
    words = "compare", model, sparse, sparse, "--fused", fused, "--other", fused, "--json"
    pairs = json.loads(cli(*words).out)["pairs"]
    assert (0, 0) in [(pair["node"], pair["other"]) for pair in pairs]


def test_layers_are_ranked_over_a_folder_of_samples(cli, tmp_path):
    body = "%0 = maximum(%x, {0}); %1 = minimum(%w, {1}); add(%0, %1)"
    (tmp_path / "a").write_text(main(body.format("-9f", "9f"), PARAMS))
    (tmp_path / "b").write_text(main(body.format("0f", "0f"), PARAMS))
    (folder := tmp_path / "samples").mkdir()
    words = ("compare", tmp_path / "a", "--other", tmp_path / "b", "--inputs", folder)
    assert "has no .npz" in cli(*words, status=2).err
    np.savez(folder / "0.npz", x=X, w=np.where(X > 2, W, -np.abs(W)))
    for name in "12":
        np.savez(folder / f"{name}.npz", x=np.abs(X), w=W)
    one = json.loads(cli(*words[:-1], folder / "0.npz", "--json", status=1).out)
    found = json.loads(cli(*words, "--json", status=1).out)
    assert (one["suspects"], found["suspects"], found["samples"]) == ([0, 1], [1, 0], 3)
    alone, among = (next(p for p in each["pairs"] if p["node"] == 0) for each in (one, found))
    assert among["relative_error"] == pytest.approx(alone["relative_error"] / 3**0.5)
    assert (among["differing"], among["size"]) == (alone["differing"], 3 * 256)
    assert "give two runs" in cli(*words[:4], status=2).err


def test_over_samples_a_fault_names_its_sample_and_has_only_common_symptoms(cli, tmp_path):
    (tmp_path / "a").write_text(main("%0 = multiply(%x, 2f); add(%0, %w)", PARAMS))
    (tmp_path / "b").write_text(main("%0 = maximum(%x, 1f); add(%0, %w)", PARAMS))
    (folder := tmp_path / "samples").mkdir()
    np.savez(folder / "small.npz", x=np.tanh(X) / 4, w=W)
    with (folder / "LARGE.NPZ").open("wb") as stream:
        np.savez(stream, x=9 * X, w=W)
    words = ("compare", tmp_path / "a", "--other", tmp_path / "b", "--inputs", folder)
    found = json.loads(cli(*words, "--json", status=1).out)
    first = found["errors"][0]
    assert (found["samples"], first["sample"], first["symptoms"]) == (2, "LARGE.NPZ", [])
    np.savez(folder / "short.npz", x=X[:1, :3], w=W)
    assert "short.npz: " in cli(*words, status=2).err


def test_behind_a_difference_a_call_is_tied_to_itself_and_not_to_a_nearer_neighbour():
    body = """%0 = multiply(%w, {}f); %1 = tanh(%0); %2 = multiply(%1, 0.05f);
        %3 = add(%x, %2); %4 = add(%3, %0); tanh(%4)"""
    a, b = (relayidx.parse(main(body.format(each), PARAMS)) for each in (9, 0.03))
    found = debug.compare_models(a, b, [{"x": X, "w": W}])
    assert [(pair.node, pair.other) for pair in found.pairs if pair.node != pair.other] == []
    assert found.suspects == [0]


@pytest.mark.parametrize(
    "first", ["%0 = exp(%x);", "%3 = fn (%p) { %2 = exp(%p); abs(%2) }; %0 = %3(%x);"]
)
def test_other_inputs_are_said_first_and_blame_no_layer(first):
    module = relayidx.parse(f"{first} %1 = nn.relu(%0); negative(%1)")
    x = np.linspace(-1, 1, 50, dtype="float32")
    found = debug.compare(*(relayidx.evaluate(module, {"x": x * factor}) for factor in (1, 1.5)))
    assert (found.inputs, found.suspects) == (["%x"], [])
    assert found.report().startswith("the inputs differ (%x)")
    assert "first to differ" not in found.report()


def test_it_says_if_the_inputs_may_differ():
    module = relayidx.parse("%0 = exp(%x); negative(%0)")
    runs = (debug.load_run(module, {0: np.full(3, each)}) for each in (1.0, 2.0))
    assert debug.compare(*runs).report().startswith("the inputs are not in both runs")

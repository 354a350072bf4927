"""Narrow floats, described devices, and errors that wide bounds could hide."""

import json

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import RelayIdxError, debug

NARROW = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
TERMS = 2048
NET = relayidx.parse(
    main(
        "%0 = nn.dense(%x, %w); %1 = sigmoid(%0); %2 = nn.dense(%1, %v); exp(%2)",
        f"%x: Tensor[(32, {TERMS}), float32], %w: Tensor[(64, {TERMS}), float32], "
        "%v: Tensor[(16, 64), float32]",
    )
)
RNG = np.random.default_rng(0)
INPUTS = {
    "x": RNG.standard_normal((32, TERMS), "float32"),
    "w": RNG.standard_normal((64, TERMS), "float32") / np.float32(TERMS**0.5),
    "v": RNG.standard_normal((16, 64), "float32") / 8,
}


def computed(dtype, faults=None):
    """The values of a device that holds everything in `dtype`, sums in float32, and widens."""
    values = {}

    def held(array):
        return array.astype(dtype).astype("float32")

    def stored(key, array):
        values[key] = held((faults or {}).get(key, lambda same: same)(array))
        return values[key]

    x, w, v = (held(INPUTS[name]) for name in "xwv")
    gate = stored(1, 1 / (1 + np.exp(-stored(0, x @ w.T))))
    stored("result", np.exp(stored(2, gate @ v.T)))
    return values


def checked(values, **described):
    return debug.check(debug.load_run(NET, values, device=debug.Device(**described)), INPUTS)


def as_raw_files(folder, values, dtype):
    for key, array in values.items():
        (folder / f"{key}.bin").write_bytes(array.astype(dtype).tobytes())
    return folder


@NARROW
def test_a_widened_run_passes_with_no_flag(dtype):
    found = checked(computed(dtype))
    assert (found.ok, found.rounding) == (True, [0, 1, 2, "result"])
    assert found.notes == [f"the run has 4 values in {dtype}, and so is held to {dtype} there"]


@NARROW
def test_compare_takes_a_narrow_run_for_rounding(dtype):
    narrow = debug.load_run(NET, {**INPUTS, **computed(dtype)})
    assert debug.compare(relayidx.evaluate(NET, INPUTS), narrow).ok


@NARROW
def test_raw_halves_are_read_as_the_type_that_fits(dtype, tmp_path):
    values = computed(dtype)
    run = debug.load_run(NET, as_raw_files(tmp_path, values, dtype))
    assert np.array_equal(run[1], values[1])
    assert debug.check(run, INPUTS).ok


@NARROW
def test_a_lone_layer_of_halves_shows_its_type_by_its_sizes(dtype, tmp_path):
    values = {2: computed(dtype)[2]}
    assert np.array_equal(debug.load_run(NET, as_raw_files(tmp_path, values, dtype))[2], values[2])


def test_one_short_file_is_an_error_that_names_it(tmp_path):
    as_raw_files(tmp_path, computed("float32"), "float32")
    cut = tmp_path / "1.bin"
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    with pytest.raises(RelayIdxError, match=r"1\.bin has half the bytes that %1 needs"):
        debug.load_run(NET, tmp_path)


def test_one_narrow_tensor_does_not_loosen_the_rest():
    faults = {0: lambda y: y.astype("float16").astype("float32"), "result": lambda y: y * 1.0005}
    assert checked(computed("float32", faults)).faulty == ["result"]


@NARROW
@pytest.mark.parametrize(("kind", "fault"), [("scale", (1.03, 0)), ("offset", (1, 0.03))])
def test_a_gain_or_an_offset_shows_through_wide_bounds(dtype, kind, fault):
    (error,) = checked(computed(dtype, {0: lambda y: y * fault[0] + fault[1]})).errors
    assert (error.node, error.symptoms[0].kind) == (0, kind)


@NARROW
def test_a_narrow_accumulator_is_right_unless_the_user_rules_it_out(dtype):
    x, w = (INPUTS[name].astype(dtype) for name in "xw")
    total = np.zeros((32, 64), dtype)
    for term in range(TERMS):
        total += np.outer(x[:, term], w[:, term])
    values = {0: total.astype("float32")}
    assert checked(values).ok
    assert checked(values, accumulator="float32").faulty == [0]


def test_the_allowance_for_a_bfloat16_accumulator_hides_no_single_element():
    def spoilt(y):
        return y + 0.4 * (np.arange(y.size).reshape(y.shape) == 7)

    assert checked(computed("bfloat16", {0: spoilt})).faulty == [0]


def test_a_device_that_stores_float32_is_told_its_precision():
    x, w = (INPUTS[name].astype("bfloat16").astype("float32") for name in "xw")
    (error,) = checked({0: x @ w.T}).errors
    assert (error.symptoms[0].kind, error.symptoms[0].value) == ("precision", "bfloat16")
    assert checked({0: x @ w.T}, precision="bfloat16").ok


def test_a_sparse_run_says_how_large_an_error_could_have_passed():
    values = computed("bfloat16")
    found = checked({2: values[2]})
    assert found.ok
    assert f"an error of {found.leeway[2]:.2%} could have passed unseen at %2" in str(found)
    assert checked(values).leeway == checked({2: computed("float32")[2]}).leeway == {}


@pytest.mark.parametrize("key", ["sigmoid", "%1", 1])
def test_a_tolerance_loosens_only_its_calls(key):
    tolerances = {key: {"atol": 0.005}}
    ripple = {1: lambda y: y + 0.004 * np.sin(40 * y)}
    assert checked(computed("float32", ripple)).faulty == [1]
    assert checked(computed("float32", ripple), tolerances=tolerances).ok
    both = computed("float32", {**ripple, "result": lambda y: y + 0.002})
    assert checked(both, tolerances=tolerances).faulty == ["result"]
    fused = {k: v for k, v in computed("float32", ripple).items() if k != 1}
    assert checked(fused, tolerances=tolerances).ok


def test_an_index_goes_before_an_operator():
    values = computed("float32", {1: lambda y: y + 0.004})
    assert checked(values, tolerances={"%1": {"atol": 1e-3}, "sigmoid": {"atol": 1}}).faulty == [1]


def test_a_composite_has_a_tolerance():
    body = '%0 = fn (%a, Composite="npu.gate") { sigmoid(%a) }; %0(%x)'
    model, x = relayidx.parse(main(body, "%x: Tensor[(3), float32]")), np.zeros(3, "float32")
    runs = (
        debug.load_run(model, {"x": x, "result": x + 0.51}, device=debug.Device(tolerances=each))
        for each in ({}, {"npu.gate": {"atol": 0.02}})
    )
    assert [debug.check(run).status for run in runs] == ["fault", "ok"]


def test_a_tolerance_that_names_nothing_is_pointed_out():
    found = checked(computed("float32"), tolerances={"sigmod": {"atol": 1}})
    assert found.notes == ["the tolerance for sigmod applies to no call"]
    with pytest.raises(RelayIdxError, match="a tolerance for %9"):
        checked(computed("float32"), tolerances={"%9": {"atol": 1}})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('precison = "float16"', "no key `precison`; did you mean `precision`"),
        ('precision = "half"', "one of float32, float16, bfloat16, not 'half'"),
        ('align = "16"', "align must be a whole number"),
        ("[tolerances]\nsigmoid = 0.1", "must be a table with rtol, atol or both"),
        ("[tolerances]\nsigmoid = { tol = 1 }", "no key `tol`"),
        ("[tolerances]\nsigmoid = { atol = -1 }", "must not be negative"),
        ("[tolerances]\nnn.dense = { atol = 1 }", 'needs quotes, as in "nn.dense"'),
        ("layout = NHWC", "line 1"),
    ],
)
def test_a_bad_description_is_an_error_with_its_cause(text, said, tmp_path):
    (path := tmp_path / "npu.toml").write_text(text)
    with pytest.raises(RelayIdxError, match=rf"npu\.toml: .*{said}"):
        debug.Device.load(path)


def test_the_commands_obey_a_description(cli, tmp_path):
    (path := tmp_path / "npu.toml").write_text('\ufeff[tolerances]\r\n"%12" = { atol = 1 }\r\n')
    model, good, bad = (f"samples/cnn/{name}" for name in ("model.relay", "good.npz", "bad.npz"))
    inputs = "--inputs", "samples/cnn/inputs.npz"
    cli("check", model, bad, *inputs, "--device", path)
    assert json.loads(cli("compare", model, good, bad, "--device", path, "--json").out)["ok"]
    pages = [
        cli("view", model, "--check", "--run", bad, *inputs, "--format", "html", *flags).out
        for flags in ((), ("--device", path))
    ]
    assert ["only channel 1 is wrong" in page for page in pages] == [True, False]


def winograd(x, w):
    """A 3x3 convolution of 2x2 tiles from their 4x4 inputs, with every step stored in float16."""
    b = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    g = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    a = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
    tiles = np.lib.stride_tricks.sliding_window_view(x[0], (4, 4), (1, 2))[:, ::2, ::2]
    data, kernel = (b @ tiles @ b.T).astype("float16"), (g @ w @ g.T).astype("float16")
    sums = np.einsum("cyxij,ocij->oyxij", data, kernel, dtype="float32").astype("float16")
    return (a @ sums @ a.T).transpose(0, 1, 3, 2, 4).reshape(1, 4, 14, 14).astype("float16")


def test_a_float16_winograd_convolution_is_correct():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 2, 16, 16)) ** 5, rng.standard_normal((4, 2, 3, 3)) ** 3
    values = {"x": x.astype("float16"), "w": w.astype("float16")}
    model = relayidx.parse(main("nn.conv2d(%x, %w, channels=4, kernel_size=[3, 3])", "%x, %w"))
    values["result"] = winograd(values["x"], values["w"])
    direct = debug.Device(accumulator="float32")
    assert debug.check(debug.load_run(model, values)).ok
    assert not debug.check(debug.load_run(model, values, device=direct)).ok


@pytest.mark.parametrize(
    ("body", "right", "wrong"),
    [
        ('argsort(%x, dtype="int32")', [3, 1, 4, 2, 0], [3, 1, 4, 4, 0]),
        ('topk(%x, k=2, ret_type="indices", dtype="int32")', [4, 2], [4, 1]),
        ('%0 = argsort(%x, dtype="int32"); %1 = take(%x, %0); cast(%1, dtype="int32")', [1, 1, 2, 2, 2], [1, 2, 1, 2, 2]),
    ],
)  # fmt: skip
def test_equal_values_may_be_sorted_in_any_order(body, right, wrong):
    model, x = relayidx.parse(main(body)), np.float32([2, 1, 2, 1, 2])
    runs = (debug.load_run(model, {"x": x, "result": np.int32(each)}) for each in (right, wrong))
    assert [debug.check(run).status for run in runs] == ["ok", "fault"]


def test_a_softmax_that_is_off_all_over_is_not_confined_to_its_large_classes():
    x = np.random.default_rng(0).normal(0, 3, (1, 1000)).astype("float32")
    powers = np.exp(x - x.max())
    values = {"x": x, "result": powers / (powers.sum() + np.float32(4))}
    (error,) = debug.check(debug.load_run(relayidx.parse(main("nn.softmax(%x)")), values)).errors
    assert [each.kind for each in error.symptoms] == ["scale"]


def test_the_bits_of_a_bfloat16_device_may_be_saved_as_integers(tmp_path):
    value = computed("bfloat16")[0]
    np.save(tmp_path / "0.npy", value.astype("bfloat16").view("uint16"))
    assert np.array_equal(
        debug.load_run(NET, tmp_path, device=debug.Device(precision="bfloat16"))[0], value
    )

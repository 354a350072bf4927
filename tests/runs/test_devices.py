"""A device's description, the types of its files, and the text that a run belongs to."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
from support import DATA, main

import relayidx
from relayidx import RelayIdxError, debug
from relayidx.runs.companions import companions
from relayidx.runs.statistics import first_nan, summaries
from relayidx.runs.storage.recorded import narrow_types
from relayidx.runs.transfer import given_as_params

BFLOAT16 = ml_dtypes.bfloat16
X = "%x: Tensor[(8), float32]"
CHAIN = main("%0 = abs(%x); %1 = sqrt(%0); %2 = negative(%1); exp(%2)", X)
OPAQUE = main(
    "; ".join(f"%{n} = acme(%x) /* ty=Tensor[(8), float32] */" for n in range(3))
    + "; (%0, %1, %2)",
    X,
)
VALUES = np.float32([0.01, 0.1, 0.3, 1, 3, 10, 30, 100])


def written(folder, **files):
    """Each key is a file's name after a letter, with _ for its dot."""
    folder.mkdir(exist_ok=True)
    for key, array in files.items():
        path = folder / ".".join(key[1:].rsplit("_", 1))
        np.save(path, array) if path.suffix == ".npy" else array.tofile(path)
    return folder


@pytest.mark.parametrize(
    ("toml", "why"),
    [
        ("align = true", "must be a whole number, not True"),
        ("tolerances.exp.atol = true", "must be a number, not True"),
        ("align = 0", "at least 1"),
        ("align = [1]", "not a list"),
        ("align = []", r"not \[\]"),
        ("align = {a = 1}", "not a table"),
        ("layout = 4", "must be a string, not 4"),
        (f"layout = {2**63 - 1}", f"not {2**63 - 1}"),
        (f"layout = {2**63}", "not a huge number"),
        (f"align = {2**63}", "too large"),
        ("aling = 4", "did you mean `align`"),
        ("speed = 4", "it has layout, align"),
        ("tolerances.exp = {}", "a table with rtol, atol or both"),
        ("tolerances.exp.atol = -1", "must not be negative"),
    ],
)
def test_a_wrong_description_is_refused(toml, why, tmp_path):
    (tmp_path / "npu.toml").write_text(toml)
    with pytest.raises(RelayIdxError, match=why):
        debug.Device.load(tmp_path / "npu.toml")


def test_flags_override_a_description():
    facts = {"layout": "NHWC", "align": 1, "keys": "{step}", "model_layout": "NCHW"}
    device = debug.Device(**facts, tolerances={"exp": {"atol": 0}})
    assert vars(device.convention(None, None, None, None)) == {**facts, "precision": None}
    flags = ("NCHW4c", 8, "{index}", "NHWC")
    assert tuple(vars(device.convention(*flags)).values()) == (*flags, None)


@pytest.mark.parametrize("flag", [{"layout": "NHWC"}, {"align": 4}, {"model_layout": "NCHW"}])
def test_a_flag_for_folders_is_named_when_there_is_none(flag):
    (name,) = flag
    with pytest.raises(RelayIdxError, match=f"--{name.replace('_', '-')} .* is for a folder"):
        debug.load_run(relayidx.parse(CHAIN), {"0": VALUES}, **flag)


# Files of half the size


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16])
def test_half_files_have_the_type_under_which_the_layers_fit(dtype, tmp_path):
    x = np.linspace(0.6, 3.5, 8, dtype="float32")  # The range of these tells nothing.
    halves = {"f0_bin": x.astype(dtype), "f1_bin": np.sqrt(x).astype(dtype)}
    wholes = {"fx_bin": x, "f2_bin": -np.sqrt(x), "fresult_bin": np.exp(-np.sqrt(x))}
    run = debug.load_run(relayidx.parse(CHAIN), written(tmp_path, **halves, **wholes))
    np.testing.assert_allclose(run[1], np.sqrt(x), rtol=0.01)
    assert narrow_types(run.tensors) == {np.dtype(dtype)}


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16])
def test_half_files_of_unknown_layers_go_by_their_range(dtype, tmp_path):
    values = (VALUES * np.float32([0, 0, 1, 1, 1, 1, 1, 1])).astype(dtype)
    run = debug.load_run(relayidx.parse(OPAQUE), written(tmp_path, f0_bin=values))
    np.testing.assert_array_equal(run[0], values.astype("float32"))
    other = "float16" if dtype is BFLOAT16 else "bfloat16"
    assert [flags for flags, _ in run.other_readings() if "precision" in flags] == [
        f"--precision {other}"
    ]


def test_a_lone_half_file_that_fits_a_layer_needs_no_guess(tmp_path):
    x = np.linspace(0.6, 3.5, 8, dtype="float32")
    folder = written(tmp_path, fx_bin=x, f0_bin=x.astype("float16"), f1_npy=np.sqrt(x))
    np.testing.assert_allclose(debug.load_run(relayidx.parse(CHAIN), folder)[0], x, rtol=0.01)


@pytest.mark.parametrize("text", [CHAIN, OPAQUE])
def test_one_half_file_beside_a_whole_one_may_be_cut_short(text, tmp_path):
    files = {"fx_bin": VALUES, "f0_bin": VALUES.astype("float16"), "f1_bin": np.sqrt(VALUES)}
    with pytest.raises(RelayIdxError, match=r"0\.bin has half the bytes that %0 needs"):
        debug.load_run(relayidx.parse(text), written(tmp_path, **files))


@pytest.mark.parametrize("name", ["f0_bin", "f0_npy"])
def test_a_devices_precision_settles_its_files(name, tmp_path):
    folder = written(tmp_path, **{name: VALUES.astype(BFLOAT16).view("uint16")}, f1_bin=VALUES)
    run = debug.load_run(relayidx.parse(OPAQUE), folder, device=debug.Device(precision="bfloat16"))
    np.testing.assert_allclose(run[0], VALUES, rtol=0.01)
    assert run.notes == []


@pytest.mark.parametrize(
    ("dtype", "name", "array", "fits"),
    [
        ("float16", "f0_bin", VALUES, True),
        ("bfloat16", "f0_npy", VALUES.astype(BFLOAT16).view("uint16"), True),
        ("int8", "f0_npy", VALUES.astype("int8"), True),
        ("int8", "f0_npy", VALUES, False),
        ("int8", "f0_bin", VALUES, False),
        ("float32", "f0_npy", VALUES.astype("int32"), False),
    ],
)
def test_which_files_can_hold_a_data_type(dtype, name, array, fits, tmp_path):
    module = relayidx.parse(CHAIN.replace("float32", dtype))
    folder = written(tmp_path, **{name: array})
    if fits:
        assert debug.load_run(module, folder)[0][-1] == 100
    else:
        with pytest.raises(RelayIdxError, match="but %0 needs"):
            debug.load_run(module, folder)


@pytest.mark.parametrize(
    ("dtype", "array", "narrow"),
    [
        ("float32", VALUES.astype("float64"), set()),
        ("float32", VALUES.astype("float16"), {np.dtype("float16")}),
        ("float32", VALUES[:0], set()),
        ("bfloat16", VALUES, set()),
    ],
)
def test_an_npy_tells_its_own_type(dtype, array, narrow, tmp_path):
    module = relayidx.parse(CHAIN.replace("(8), float32", f"({array.size}), {dtype}"))
    for source in {"0": array}, written(tmp_path, f0_npy=array):
        run = debug.load_run(module, source)
        assert (narrow_types(run.tensors), run.notes) == (narrow, [])


def test_integers_are_no_bfloat16():
    with pytest.raises(RelayIdxError, match="but %0 is"):
        debug.load_run(relayidx.parse(CHAIN.replace("float32", "bfloat16")), {"0": np.arange(8)})


def test_only_computed_values_tell_how_narrow_a_device_is():
    run = debug.load_run(relayidx.parse(CHAIN), {"x": VALUES.astype("float16"), "0": VALUES})
    assert (run["x"].dtype, narrow_types(run.tensors)) == ("float32", set())


# Layouts

IMAGE = "%x: Tensor[(1, 3, 2, 2), float32]"


@pytest.mark.parametrize(
    ("body", "params", "flags", "shape"),
    [
        ("nn.max_pool2d(%x, pool_size=[1, 1])", IMAGE, {"align": 4}, (1, 4, 2, 2)),
        ("nn.max_pool2d(%x, pool_size=[1, 1])", IMAGE, {"layout": "NWC"}, (1, 3, 2, 2)),
        ("nn.max_pool1d(%x, pool_size=[1])", "%x: Tensor[(1, 3, 2), float32]", {"align": 4}, (1, 4, 2)),
        ("abs(%x)", IMAGE, {"layout": "NHWC", "model_layout": "NCHW"}, (1, 2, 2, 3)),
        ("add(%y, %x)", f"%y: float32, {IMAGE}", {"layout": "NHWC", "model_layout": "NCHW"}, (1, 2, 2, 3)),
        ("abs(%x)", X, {"layout": "NHWC"}, (8,)),
        ("abs(%x)", IMAGE, {"layout": "NHWC", "align": 4}, (1, 3, 2, 2)),
        ("abs(%x)", IMAGE, {"align": 4}, (1, 3, 2, 2)),
        ("%0 = nn.max_pool2d(%x, pool_size=[1, 1]); %1 = subtract(1f, %0); abs(%1)", IMAGE, {"layout": "NHWC"}, (1, 2, 2, 3)),
        ("%0 = nn.max_pool2d(%x, pool_size=[1, 1]); %1 = (%y, %0); concatenate(%1)", f"{IMAGE}, {IMAGE.replace('%x', '%y')}", {"align": 4}, (2, 4, 2, 2)),
        ("%0 = nn.max_pool2d(%x, pool_size=[1, 1]); transpose(%0, axes=[0, 1, 3, 2])", IMAGE, {"layout": "NHWC"}, (1, 3, 2, 2)),
    ],
)  # fmt: skip
def test_the_shape_in_which_a_result_is_stored(body, params, flags, shape, tmp_path):
    module = relayidx.parse(main(body, params))
    debug.write_run(module, tmp_path, random=0, keep=["result"], format="npy", **flags)
    assert np.load(tmp_path / "result.npy").shape == shape


POOL = "nn.max_pool2d(%0, pool_size=[1, 1])"


@pytest.mark.parametrize(
    ("body", "flags", "shape"),
    [
        (f"%0 = add(1f, %x); {POOL}", {}, (1, 2, 2, 3)),
        (f"%0 = add(%x, %y); {POOL}", {}, (1, 2, 2, 3)),
        (f"%1 = (%x, %x); %0 = concatenate(%1); {POOL}", {}, (1, 2, 2, 3)),
        (f"%0 = transpose(%x, axes=[0, 1, 3, 2]); {POOL}", {"model_layout": "NHWC"}, (1, 3, 2, 2)),
        ("nn.conv2d(%y, %x)", {"model_layout": "NCHW"}, (1, 3, 2, 2)),
        ("%1 = fn (%p) { nn.conv2d(%y, %p) }; %1(%x)", {}, (1, 3, 2, 2)),
    ],
)
def test_an_input_is_stored_as_its_readers_see_it_and_a_weight_as_it_is(
    body, flags, shape, tmp_path
):
    module = relayidx.parse(main(body, f"{IMAGE}, %y: Tensor[(2, 3, 2, 2), float32]"))
    debug.write_run(module, tmp_path, random=0, keep=["x"], format="npy", layout="NHWC", **flags)
    assert np.load(tmp_path / "x.npy").shape == shape


@pytest.mark.parametrize("flags", [{"layout": "NHWC"}, {"align": 4}])
def test_an_image_of_unknown_shape_cannot_be_unpacked(flags, tmp_path):
    module = relayidx.parse(main("%0 = acme(%x); abs(%0)"))
    assert debug.load_run(module, written(tmp_path, f0_npy=VALUES), **flags)[0].shape == (8,)
    with pytest.raises(RelayIdxError, match="whose shape is not known"):
        debug.load_run(module, written(tmp_path, f0_npy=VALUES.reshape(1, 2, 2, 2)), **flags)


def test_vectors_have_weights_as_the_model_holds_them(tmp_path):
    weight = "meta[relay.Constant][0] /* ty=Tensor[(3, 3, 1, 1), float32] */"
    inner = IMAGE.replace("%x", "%p")
    text = f'%0 = fn ({inner}, Compiler="npu", global_symbol="k") {{ nn.conv2d(%p, {weight}) }}; %0(%x)'
    debug.write_vectors(relayidx.parse(main(text, IMAGE)), tmp_path, random=0, layout="NHWC")
    (record,) = json.loads((tmp_path / "manifest.json").read_text())["partitions"]
    files = [*record["inputs"], *record["weights"]]
    assert [(each["layout"], each["stored_shape"]) for each in files] == [
        ("NHWC", [1, 2, 2, 3]),
        (None, [3, 3, 1, 1]),
    ]


# Two texts

FUSED = main(
    f"""%1 = fn ({X.replace("%x", "%p")}, Primitive=1) {{ %0 = abs(%p); sqrt(%0) }};
    %2 = %1(%x); %3 = negative(%2); %4 = sin(%3); exp(%3)""",
    X,
)


def of_either_text(*runs):
    arrays = [dict.fromkeys(keys, VALUES) for keys in runs]
    return debug.load_runs(relayidx.parse(CHAIN), arrays, relayidx.parse(FUSED))


@pytest.mark.parametrize(
    ("keys", "nodes"), [(["3"], [2]), (["2", "3"], [1, 2]), (["x", "output_0"], ["%x", "result"])]
)
def test_arrays_are_of_the_text_that_they_fit(keys, nodes):
    assert [list(run) for run in of_either_text(keys, keys)] == [nodes, nodes]


@pytest.mark.parametrize("runs", [(["2"], ["2"]), (["2"], ["3"]), (["3"], ["x", "2"])])
def test_arrays_that_two_texts_read_differently_are_refused(runs):
    with pytest.raises(RelayIdxError, match=r"fits both .* read it differently; give the second"):
        of_either_text(*runs)


def test_a_name_that_only_one_text_has_does_not_tell_whose_the_indices_are():
    body = "%0 = abs(%x) /* span=a:0:0 */; %1 = sqrt(%0) /* span=b:0:0 */; %2 = sin(%1); exp(%2)"
    module, fused = (
        relayidx.parse(main(body, f"{X}, {X.replace('%x', '%w')}")),
        relayidx.parse(FUSED),
    )
    for name in "aw":
        with pytest.raises(RelayIdxError, match="fits both"):
            debug.load_runs(module, [{name: VALUES, "2": VALUES}] * 2, fused)
    runs = debug.load_runs(module, [{"x": VALUES, "a": VALUES}] * 2, fused)
    assert [list(run) for run in runs] == [["%x", 0]] * 2


def test_values_that_the_original_lacks_are_counted():
    arrays = {"x": VALUES, "2": VALUES, "3": VALUES, "4": VALUES}
    run = debug.load_run(relayidx.parse(CHAIN), arrays, relayidx.parse(FUSED))
    assert (list(run), run.untied) == (["%x", 1, 2], ["4"])
    assert run.notes[0].startswith("2 of 3 computed values are tied")


def test_a_narrow_kernels_value_arrives_in_the_originals_type():
    built = main('%0 = cast(%x, dtype="float16"); %1 = abs(%0); %2 = sqrt(%1); negative(%2)', X)
    arrays = {"2": np.sqrt(VALUES).astype("float16")}
    run = debug.load_run(relayidx.parse(CHAIN), arrays, relayidx.parse(built), params={"x": VALUES})
    assert (run[1].dtype, narrow_types(run.tensors)) == ("float32", {np.dtype("float16")})


def test_params_are_tensors_of_their_inputs_and_constants():
    module = relayidx.parse(main("%0 = add(%x, %w); add(%0, meta[relay.Constant][0])", "%x, %w"))
    given = given_as_params(module, {"w": VALUES, "meta[relay.Constant][0]": VALUES, "z": VALUES})
    assert {str(each.node) for each in given} == {"%w", "meta[relay.Constant][0]"}


def test_the_second_run_is_the_devices_and_may_have_its_own_text():
    module, other = relayidx.parse(CHAIN), relayidx.parse(FUSED)
    device, arrays = debug.Device(keys="{step}"), [{"0": VALUES}, {"0": VALUES}]
    ours, theirs = debug.load_runs(module, arrays, other=other, device=device)
    assert (list(ours), list(theirs)) == ([0], [2])
    assert (ours.device, theirs.device) == (debug.Device(), device)
    assert [list(run) for run in debug.load_runs(module, arrays, keys="{step}")] == [[0], [0]]
    assert [
        list(run) for run in debug.load_runs(other, [{"2": VALUES}, arrays[0]], keys="{step}")
    ] == [[2], [2]]


# A run as a mapping, and in a few numbers

PARTS = main(
    "%0 = split(%x, indices_or_sections=2); %1 = %0.0; %2 = abs(%1); %3 = %0.1; (%2, %3)", X
)


def test_a_field_that_was_not_recorded_is_none():
    run = debug.load_run(relayidx.parse(PARTS), {"0.1": VALUES[:4]})
    assert run[0][0] is None
    np.testing.assert_array_equal(run[0][1], VALUES[:4])


def test_outputs_are_gathered_from_the_nodes_that_make_them():
    run = debug.load_run(relayidx.parse(PARTS), {"2": VALUES[:4], "3": VALUES[4:]})
    np.testing.assert_array_equal(run.outputs, VALUES.reshape(2, 4))


def test_a_weight_that_the_text_lacks_is_a_value_of_the_run():
    text = main("add(%x, meta[relay.Constant][0] /* ty=Tensor[(8), float32] */)", X)
    run = relayidx.evaluate(relayidx.parse(text), random=0)
    assert list(run) == ["%x", "meta[relay.Constant][0]", "result"]


def test_params_are_written_only_if_they_are_kept(tmp_path):
    module, params = relayidx.parse(main("abs(%x)", X)), {"x": VALUES}
    assert debug.write_run(module, tmp_path / "a.npz", params=params).values == ["result"]
    assert debug.write_run(module, tmp_path / "b.npz", params=params, keep=["x"]).values == ["%x"]


def test_a_node_that_did_not_run_says_why():
    body = "%1 = fn (%p) { %0 = exp(%p); sin(%0) }; if (False) { %1(%x) } else { %x }"
    run = relayidx.evaluate(relayidx.parse(main(body, X)), {"x": VALUES}, keep=[0, "p"])
    assert run.skipped == {
        0: "it is in a branch or a function that did not run",
        "%p": "it is not a value that the main function computes",
    }


def test_code_after_the_result_is_evaluated_too():
    run = relayidx.evaluate(relayidx.parse(main("%0 = exp(%x); 1f", X)), {"x": -VALUES})
    assert (set(run), run.outputs) == ({"%x", 0, "1f"}, [1])


def test_outputs_that_the_text_does_not_show_are_an_error():
    run = debug.load_run(relayidx.parse(main("%0 = abs(%x); (%0, ...)", X)), {"0": VALUES})
    with pytest.raises(RelayIdxError, match="outputs"):
        run.outputs  # noqa: B018


def test_a_skipped_value_says_why():
    run = relayidx.evaluate(relayidx.parse(main("%0 = acme(%x); abs(%0)", X)), {"x": VALUES})
    assert (repr(run).endswith("1 value, 2 skipped>"), run.is_evaluated) == (True, False)
    with pytest.raises(KeyError, match="no value for %0: there is no function for acme"):
        run["%0"]


@pytest.mark.parametrize(
    ("key", "values", "text"),
    [
        ("0", np.float32([1, 3, np.nan]), "(3) [1, 3] mean 2 1 NaN"),
        ("0", np.float32([1, 3, np.inf]), "(3) [1, 3] mean 2 1 inf"),
        ("0", np.array([1, 3, np.nan], BFLOAT16), "(3) [1, 3] mean 2 1 NaN"),
        ("0", np.float32([np.nan]), "(1) 1 NaN"),
        ("0", np.int16([-1, 300]), "(2) [-1, 300] mean 149.5"),
        ("0.1", np.array([True, False]), ".1 (2) [0, 1] mean 0.5"),
    ],
)
def test_a_summary_leaves_out_what_is_not_finite(key, values, text):
    module = relayidx.parse(main("%0 = acme(%x); abs(%0)"))
    found = [*summaries(debug.load_run(module, {key: values, "z": np.float32([np.nan])}))]
    assert found[0].text() == text
    assert first_nan(found) is (found[0].tensor.node if "NaN" in text else None)


# The files beside a path


def names(path):
    return {os.path.basename(each) for each in companions(str(path))[1:]}


def test_the_files_of_a_run_belong_to_its_path(tmp_path, monkeypatch):
    (written(tmp_path, f0_bin=VALUES) / "notes.txt").touch()
    assert names(tmp_path) == {"0.bin"}
    (folder,) = (root := DATA / "runs/mlp_repeated/debug").iterdir()
    monkeypatch.chdir(folder)
    for path in root, folder / "output_tensors.params", "output_tensors.params":
        assert names(path) == set(os.listdir(folder))
    assert names(folder / "other.params") == set()


def test_an_onnx_models_weights_belong_to_its_path(tmp_path):
    onnx = pytest.importorskip("onnx")
    weight = onnx.TensorProto(external_data=[{"key": "location", "value": "w" * 200}])
    onnx.save(onnx.helper.make_model(onnx.GraphProto(initializer=[weight])), tmp_path / "m.onnx")
    assert names(tmp_path / "m.onnx") == {"w" * 200}


def test_a_run_is_saved_in_the_precision_of_the_device(tmp_path):
    run = relayidx.evaluate(relayidx.parse("fn (%x: Tensor[(4), float32]) { abs(%x) }"), random=0)
    run.save(tmp_path / "out", device=relayidx.debug.Device(precision="float16"))
    saved = np.load(tmp_path / "out/result.npy")
    assert (saved.dtype, saved.tolist()) == ("float16", run["result"].astype("float16").tolist())

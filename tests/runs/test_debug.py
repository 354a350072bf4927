"""Runs that TVM recorded, tied to indices without TVM."""

import json
import shutil
import struct
import sys
import zipfile

import numpy as np
import pytest
from support import DATA, RUNS, each, main, read, truth

import relayidx
from relayidx import RelayIdxError, debug
from relayidx.cli import console

CNN = DATA / "runs/branched_cnn"
TYPED = "%x: Tensor[(2), float32]"


def ask(cli, *words, **options):
    return json.loads(cli(*words, "--json", **options).out)


@each("folder", RUNS)
def test_dump_keys_are_tied_as_tvm_tied_them(folder, cli):
    facts = truth(folder / "truth")
    found = {
        t["key"]: t
        for t in ask(cli, "annotate", folder / "fused_spans.relay", "--run", folder / "debug")[
            "tensors"
        ]
    }
    nodes = {
        key: t["node"] if t["field"] is None else [t["node"], t["field"]]
        for key, t in found.items()
    }
    assert nodes == {**facts["dump_key_to_fused_index"], **facts["dump_key_to_constant"]}
    assert {key: found[key]["origin"] for key in facts["dump_key_to_span_index"]} == facts[
        "dump_key_to_span_index"
    ]


@each("folder", RUNS)
def test_kernel_outputs_are_unpacked_to_the_original_values(folder):
    model = relayidx.load(folder / "model.relay")
    run = debug.load_run(model, folder / "debug", fused=relayidx.load(folder / "fused_spans.relay"))
    values = np.load(folder / "values.npz")
    spanned = {
        index
        for index in truth(folder / "truth")["dump_key_to_span_index"].values()
        if isinstance(index, int)
    }
    assert spanned <= set(run)
    for index in (key for key in run if isinstance(key, int)):
        np.testing.assert_allclose(run[index], values[str(index)], rtol=1e-4, atol=1e-5)


def test_a_run_is_a_mapping():
    run = debug.load_run(relayidx.load(CNN / "fused.relay"), CNN / "debug")
    assert [field.shape for field in run[13]] == [(1, 1, 8, 8, 4)] * 2
    np.testing.assert_array_equal(run["%data"], np.load(CNN / "inputs.npz")["data"])
    assert ("%13" in run, 8 in run, run.get(999)) == (True, False, None)


def test_tvmc_outputs(cli):
    folder = DATA / "runs/onnx_named_outputs"
    found = ask(
        cli, "annotate", folder / "tvmc/module.tar.relay", "--run", folder / "tvmc/outputs.npz"
    )
    assert [tensor["node"] for tensor in found["tensors"]] == truth(folder / "truth")[
        "output_model_index"
    ]


def test_the_first_nan_is_the_one_that_is_made(cli, tmp_path, snapshot):
    values = {"x": [-1, 0], "0": [-1, 0], "1": [np.nan, -np.inf], "result": [np.nan, np.inf]}
    np.savez(tmp_path / "run.npz", **{key: np.float32(value) for key, value in values.items()})
    text = main("%0 = copy(%x);\n%1 = log(%0);\nabs(%1)", TYPED)
    assert str(cli("annotate", "-", "--run", tmp_path / "run.npz", stdin=text)) == snapshot


def test_compare(cli):
    facts = truth(CNN / "truth")
    found = ask(
        cli,
        "compare",
        CNN / "model.relay",
        CNN / "values.npz",
        CNN / "values_perturbed.npz",
        status=1,
    )
    assert (found["first"], found["diverging"]) == (facts["first_divergence"], facts["diverging"])
    assert (
        ask(
            cli,
            "compare",
            CNN / "model.relay",
            CNN / "values.npz",
            CNN / "values_perturbed.npz",
            "--atol",
            9,
        )["first"]
        is None
    )
    found = ask(
        cli, "compare", CNN / "fused.relay", CNN / "debug", CNN / "debug_perturbed", status=1
    )
    assert (found["first"], found["weights"]) == (22, ["meta[relay.Constant][6]"])


@pytest.mark.parametrize("text", ["fused_spans.relay", "fused.relay"])
def test_compare_across_fusion(text, cli):
    words, other = ("compare", CNN / "model.relay", CNN / "values.npz"), ("--other", CNN / text)
    stamped = set(truth(CNN / "truth")["dump_key_to_span_index"].values()) - {None}
    assert stamped <= set(ask(cli, *words, CNN / "debug", *other)["compared"])
    assert ask(cli, *words, CNN / "debug_perturbed", *other, status=1)["first"] == 14


def test_compare_across_renumbering_goes_by_structure(tmp_path):
    model = relayidx.load(CNN / "model.relay")
    other = model.renumber("postorder")
    moved = dict(relayidx.diff(model, other).matched)
    assert moved[12] != 12
    np.savez(
        tmp_path / "other.npz",
        **{str(moved[int(k)]): v for k, v in np.load(CNN / "values_perturbed.npz").items()},
    )
    found = debug.compare(
        debug.load_run(model, CNN / "values.npz"), debug.load_run(other, tmp_path / "other.npz")
    )
    assert found.diverging == truth(CNN / "truth")["diverging"]


def test_compare_skips_the_inside_of_a_rewrite_but_not_an_edit(tmp_path):
    def run(name, first, second, values):
        np.savez(tmp_path / name, **{str(n): np.float32([v, v]) for n, v in enumerate(values)})
        return debug.load_run(
            relayidx.parse(main(f"%0 = {first}(%x); %1 = {second}(%x, %0); abs(%1)", TYPED)),
            tmp_path / name,
        )

    original = run("a.npz", "sqrt", "divide", [2, 2])
    rewritten = debug.compare(original, run("b.npz", "rsqrt", "multiply", [0.5, 2]))
    assert (rewritten.compared, rewritten.first) == ([1], None)
    assert debug.compare(original, run("c.npz", "rsqrt", "divide", [0.5, 8])).first == 0


@pytest.mark.parametrize(
    ("text", "run", "why"),
    [
        ("fused.relay", "../mlp_repeated/debug", "kernels, and the text has"),
        ("model.relay", "debug", "is not fused"),
        ("model.relay", "../mlp_repeated/values.npz", "but %0 is Tensor"),
        ("model.relay", "../onnx_named_outputs/tvmc/outputs.npz", "3 outputs and the text has 2"),
        ("model.relay", "graph.json", "cannot be read as an .npz"),
        ("model.relay", "..", "holds no _tvmdbg"),
        ("model.relay", ".", "no file is named after"),
    ],
)
def test_the_wrong_run_is_refused(text, run, why, cli):
    assert why in cli("annotate", CNN / text, "--run", CNN / run, status=2).err


def test_a_kernel_with_another_hash_is_refused():
    text = read(CNN / "fused_spans.relay").replace("884a8b105845e462", "0" * 16)
    with pytest.raises(RelayIdxError, match="softmax is not what %43 calls"):
        debug.load_run(relayidx.parse(text), CNN / "debug")


@pytest.mark.parametrize(
    "name",
    [
        "output_tensors.params",
        "_tvmdbg_graph_dump.json",
        "_tvmdbg_execution_trace.json",
        "values.npz",
    ],
)
def test_a_truncated_file_is_a_clear_error(name, cli, tmp_path):
    shutil.copytree(CNN, tmp_path / "run")
    (path,) = (tmp_path / "run").glob(name if name.endswith("npz") else f"debug/*/{name}")
    data = path.read_bytes()
    text, run = (
        ("model.relay", path) if name.endswith("npz") else ("fused_spans.relay", path.parent)
    )
    for size in (5, 30, len(data) // 2, len(data) - 2):
        path.write_bytes(data[:size])
        assert "truncated" in cli("annotate", CNN / text, "--run", run, status=2).err


def test_sizes_are_checked_before_allocating_and_nothing_is_unpickled(cli, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive,
        archive.open("0.npy", "w") as member,
    ):
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)}
        )
    np.savez(tmp_path / "objects.npz", **{"0": np.array([{}])})
    (tmp_path / "huge.params").write_bytes(
        (CNN / "params.bin").read_bytes()[:16] + struct.pack("<Q", 2**60)
    )
    for name, why in (
        ("huge.npz", "does not fill"),
        ("objects.npz", "not numbers"),
        ("huge.params", "truncated"),
    ):
        assert why in cli("annotate", CNN / "model.relay", "--run", tmp_path / name, status=2).err


def test_progress_shows_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0)
    assert (list(console.progress([1, 2], "tensor")), capsys.readouterr().err) == ([1, 2], "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(console.progress([1, 2], "tensor"))
    assert "0/2" in capsys.readouterr().err


def test_live_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", None)
    monkeypatch.delitem(sys.modules, "relayidx.live", raising=False)
    with pytest.raises(ImportError, match="needs a TVM that has Relay") as caught:
        __import__("relayidx.live")
    assert isinstance(caught.value, RelayIdxError)

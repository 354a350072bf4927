"""The files of TVM's executors as a Run, and those that are damaged or of another text."""

import shutil
import struct
import zipfile

import numpy as np
import pytest
from support import DATA, RUNS, each, read, truth

import relayidx
from relayidx import RelayIdxError, debug

CNN = DATA / "runs/branched_cnn"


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


@pytest.mark.parametrize(
    ("text", "run", "why"),
    [
        ("fused.relay", "../mlp_repeated/debug", "kernels, and the text has"),
        ("model.relay", "debug", "is not fused"),
        ("model.relay", "../mlp_repeated/values.npz", "but %0 is Tensor"),
        ("model.relay", "../onnx_named_outputs/tvmc/outputs.npz", "3 outputs and the text has 2"),
        ("model.relay", "graph.json", "cannot be read as an .npz"),
        ("model.relay", "..", "it has the subfolders branched_cnn"),
        ("model.relay", ".", "none of its keys is an index"),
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

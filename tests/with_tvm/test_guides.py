"""The code of the two guides, which check their own results with `assert`."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from examples import blocks, run_commands
from support import ROOT

tvm = pytest.importorskip("tvm")


def run_guide(name):
    names = {}
    for block in blocks(ROOT / "docs" / name, "python"):
        exec(block, names)
    return names


@pytest.fixture(scope="module")
def codegen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codegen")
    (kernels,) = blocks(ROOT / "docs/guide-codegen.md", "c")
    (folder / "kernels.h").write_text(kernels)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return run_guide("guide-codegen.md") | {"folder": folder}


def test_the_generated_c_passes_the_check(codegen, monkeypatch, capsys):
    guide = ROOT / "docs/guide-codegen.md"
    assert [codegen["report"] + "\n"] == blocks(guide, "text")
    monkeypatch.chdir(codegen["folder"])
    run_commands(blocks(guide, "transcript"), capsys)


def test_indices_in_a_cpp_code_generator(codegen, tmp_path):
    assert "npu_conv((tensor){input" in "".join(
        m.get_source() for m in codegen["lib"].lib.imported_modules
    )
    (code,) = blocks(ROOT / "docs/guide-codegen.md", "cpp")
    (tmp_path / "codegen.cc").write_text(
        f'{code}\nextern "C" long count(const char* s) {{ return ArgumentIndices(s).size(); }}'
    )
    home = Path(tvm.__file__).parent
    includes = [
        f"-I{home / part}"
        for part in ("include", "3rdparty/dlpack/include", "3rdparty/dmlc-core/include")
    ]
    subprocess.run(
        [
            "c++",
            "-std=c++17",
            "-w",
            "-shared",
            "-fPIC",
            *includes,
            "codegen.cc",
            home / "libtvm.so",
        ],
        cwd=tmp_path,
        check=True,
    )
    assert ctypes.CDLL(tmp_path / "a.out").count(b"tvmgen_default_npu_main_0") == 1


def follow(guide, folder, monkeypatch, capsys):
    """Its Python runs first, and then the commands, whose output must be as shown."""
    (folder / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(folder)
    run_guide(guide)
    capsys.readouterr()
    run_commands(blocks(ROOT / "docs" / guide, "transcript"), capsys)


def test_find_where_a_model_goes_wrong(tmp_path, monkeypatch, capsys):
    # TVM's importer needs this table, which onnx has since removed.
    mapping = SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE={1: np.dtype("float32")})
    monkeypatch.setitem(sys.modules, "onnx.mapping", mapping)
    follow("guide-debugging.md", tmp_path, monkeypatch, capsys)


def test_find_the_pass_that_broke_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    follow("guide-passes.md", tmp_path, monkeypatch, capsys)

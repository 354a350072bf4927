"""The code of the two guides, which check their own results with `assert`."""

import ctypes
import subprocess
from pathlib import Path

import pytest
from examples import blocks
from support import ROOT

tvm = pytest.importorskip("tvm")


def run_guide(name):
    names = {}
    for block in blocks(ROOT / "docs" / name, "python"):
        exec(block, names)
    return names


def test_indices_in_a_code_generator(tmp_path):
    names = run_guide("guide-codegen.md")
    assert len(names["seen"]) == 2
    (code,) = blocks(ROOT / "docs/guide-codegen.md", "cpp")
    (tmp_path / "codegen.cc").write_text(
        f'{code}\nextern "C" long second(const char* s) {{ return ArgumentIndices(s)[1]; }}'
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
    symbol, args = max(names["seen"].items(), key=lambda item: len(item[1]))
    assert ctypes.CDLL(tmp_path / "a.out").second(symbol.encode()) == args[1]


def test_find_where_a_model_goes_wrong(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    run_guide("guide-debugging.md")
    (commands,) = blocks(ROOT / "docs/guide-debugging.md", "sh")
    annotate, compare = (line.split()[1:] for line in commands.splitlines())
    assert "the first NaN is in %2" in cli(*annotate).err
    assert "first to differ: %2" in cli(*compare, status=1).out

"""The page on importing. Each language's section runs beside the TVM that it names."""

import shlex
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from examples import blocks, run_commands
from support import ROOT, read

from relayidx.cli import main

pytest.importorskip("tvm")
HAS_RELAY = find_spec("tvm.relay") is not None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")  # Inside torch.export.
def test_a_model_becomes_a_text(tmp_path, monkeypatch, capsys):
    _, of_relay, of_relax, _ = read(ROOT / "docs/importing.md").split("\n## ")
    section = tmp_path / "section.md"
    section.write_text(of_relay if HAS_RELAY else of_relax)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    # Relay's importer needs this table, which onnx has since removed.
    mapping = SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE={1: np.dtype("float32")})
    monkeypatch.setitem(sys.modules, "onnx.mapping", mapping)
    pytest.importorskip("torch").manual_seed(0)
    exec("\n".join(blocks(section, "python")), names := {})
    capsys.readouterr()
    run_commands(blocks(section, "transcript"), capsys)

    # The last section holds the import against PyTorch, and notices another output.
    (command,) = blocks(ROOT / "docs/importing.md", "sh")
    _, *arguments = shlex.split(command if HAS_RELAY else command.replace(".relay", ".py"))
    image = np.random.default_rng(0).standard_normal((1, 3, 8, 8), "float32")
    output = names["net"](names["torch"].from_numpy(image)).detach().numpy()
    np.savez("in.npz", **{"image" if HAS_RELAY else "input": image})
    for gain, status in (1, 0), (1.01, 1):
        np.savez("out.npz", output_0=output * np.float32(gain))
        assert main(arguments) == status

"""Files of older and of foreign formats."""

import pytest
from support import DATA, ROOT

import relayidx

REPORTED, CNN = DATA / "reported", ROOT / "samples/cnn/model.relay"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n  "root": 1, \n  "nodes": [', "load_json"),
        ((ROOT / "samples/mlp.onnx").read_bytes(), "is an ONNX model"),
        (b"\x1c\0\0\0TFL3", "from_tflite"),
    ],
    ids=["save_json", "onnx", "tflite"],
)
def test_another_format_is_named_by_every_command(data, message, cli, tmp_path):
    (tmp_path / "model").write_bytes(data)
    assert message in cli("fmt", tmp_path / "model", status=2).err


@pytest.mark.parametrize(
    ("name", "inputs", "shape"),
    [
        ("mlf_2021.tar", ["sensor"], (1, 3)),
        ("schema2.pt2", ["pixels"], (2, 5)),
        ("c_target.tar", ["x"], (32,)),
    ],
)
def test_older_archives(name, inputs, shape):
    found = relayidx.signature(REPORTED / name)
    assert [port.name for port in found.inputs if not port.is_weight] == inputs
    assert [port.shape for port in found.outputs] == [shape]

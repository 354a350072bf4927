"""Ordinary files and slips, which must give the right answer or a message that names the cause."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import DATA, ROOT, main

import relayidx
from relayidx import LimitError, RelayIdxError, debug

REPORTED, CNN = DATA / "reported", ROOT / "samples/cnn/model.relay"
SMALL = main("  %0 = exp(%x);\n  %1 = abs(%0);\n  tanh(%1)", "%x: Tensor[(4, 8), float32]")


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.relay").write_text(SMALL)
    return tmp_path / "small.relay"


@pytest.mark.parametrize("name", ["층", "→", "✓", "输入", "é", "°", "µs"])
def test_utf8_with_one_odd_character(name):
    module = relayidx.parse(f"%0 = exp(%x) /* span={name}:0:0 */;\nabs(%0)\n".encode())
    assert (module[0].span, module.notes) == (name, [])


@pytest.mark.parametrize("marks", ["*{}*", "**{}**", "_{}_", "  \u2022 {}*", "\u2022 {}"])
def test_a_post_in_italics(marks):
    post = "\n".join(
        ["It is this:", *(marks.format(line) for line in SMALL.splitlines()), "Why is that?"]
    )
    assert not relayidx.diff(relayidx.parse(post), relayidx.parse(SMALL))


@pytest.mark.parametrize(
    "line",
    [
        'log.info("closures print as fn (%a) { ... } here")',
        "raise KeyError('wanted def @main(%x) { ... } first')",
        'assert text.startswith("def @main(%x")',
        "It prints fn (%a) { ... } for a closure.",
    ],
)
def test_a_mention_of_a_function_is_no_dump(line):
    assert not relayidx.diff(relayidx.parse(f"{line}\n\n{SMALL}"), relayidx.parse(SMALL))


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


def test_an_input_under_another_name_is_not_replaced():
    with pytest.raises(RelayIdxError, match="no input `x:0`, but its %x has that shape"):
        relayidx.evaluate(relayidx.parse(SMALL), {"x:0": np.ones((4, 8))}, random=0)
    run = relayidx.evaluate(relayidx.parse(SMALL), {"labels": np.ones(4)}, random=0)
    assert run.notes == ["the model has no input called labels"]


def test_one_reference_where_a_list_is_taken():
    m = relayidx.load(CNN)
    assert debug.tap(m, "12").slots == debug.tap(m, 12).slots == debug.tap(m, [12]).slots
    assert list(debug.extract(m, 14, start="12").new_inputs)[:1] == [12]
    assert list(relayidx.evaluate(m, random=0, keep="12")) == [12]


def test_a_path_where_a_module_is_taken():
    with pytest.raises(RelayIdxError, match="expected a Module, not str"):
        relayidx.evaluate(str(CNN))


def test_an_operator_that_works_in_place():
    buffer = np.zeros(1)
    relayidx.register_op("acme.double", evaluate=lambda arrays, _: arrays[0].__imul__(2))
    relayidx.register_op("acme.neg", evaluate=lambda arrays, _: np.negative(arrays[0], out=buffer))
    text = "%0 = acme.double(%x); %1 = acme.neg(%x); %2 = acme.neg(%0); (%x, %1, %2)"
    outputs = relayidx.evaluate(relayidx.parse(text), {"x": np.ones(1)}).outputs
    assert [each.item() for each in outputs] == [1, -1, -2]


def fail_to_allocate(*_):
    raise MemoryError


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda *_: None, RelayIdxError, "abs from your function is not an array"),
        (fail_to_allocate, LimitError, "out of memory at %1"),
    ],
)
def test_an_operator_without_a_value(function, error, message):
    relayidx.register_op("abs", evaluate=function)
    with pytest.raises(error, match=message):
        relayidx.evaluate(relayidx.parse(SMALL), random=0)


def test_a_plugin_imports_the_module_beside_it(small, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "vendor_math.py").write_text("NAME = 'found'")
    (tmp_path / "plugin.py").write_text("import vendor_math\nprint(vendor_math.NAME)")
    assert cli("args", small, 1, "--plugin", tmp_path / "plugin.py").out == "found\n0\n"


def test_an_output_may_be_thrown_away(small, cli):
    assert "wrote 4 values" in cli("run", small, "--random", 0, "-o", os.devnull).err


@pytest.mark.parametrize(
    "words",
    [
        "extract 0 -o x.onnx",
        "fmt -o x.json",
        "fmt -o x.log.weights",
        "run --random 0 -o x.npy",
        "view --format dot -o x.png",
        "reduce --test true{} -o x.pt",
    ],
)
def test_a_name_that_promises_another_format(words, small, cli, tmp_path):
    name, *rest, output = words.split()
    assert "choose another name" in cli(name, small, *rest, tmp_path / output, status=2).err
    assert not (tmp_path / output).exists()


def test_reduce_keeps_the_quotes_of_a_script(small, cli, tmp_path):
    test = f"""{sys.executable} -S -c "assert 'abs' in open('{{}}').read()" """
    cli("reduce", small, "--test", test, "-o", tmp_path / "out.relay")
    assert [call.op for call in relayidx.load(tmp_path / "out.relay").main.calls] == ["abs"]


def test_reduce_claims_no_file_that_it_could_not_write(small, cli, tmp_path):
    err = cli("reduce", small, "--test", "true {}", "-o", tmp_path / "no/out.relay", status=2).err
    assert ("cannot write" in err, "the smallest" in err) == (True, False)


def test_sigterm_leaves_nothing_behind(small, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    pid = tmp_path / "pid"
    test = f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 60 # {{}}"
    command = [
        sys.executable,
        "-m",
        "relayidx",
        "reduce",
        small,
        "--test",
        test,
        "-o",
        tmp_path / "out",
    ]
    job = subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)})
    while job.poll() is None and not pid.exists():
        time.sleep(0.02)
    job.terminate()
    assert (job.wait(), list(scratch.iterdir())) == (128 + signal.SIGTERM, [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)

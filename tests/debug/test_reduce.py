"""Shrinking a model. tests/with_tvm has TVM read the candidates."""

import os
import shlex
import signal

import numpy as np
import pytest
from support import ROOT, main, printed, read

import relayidx
from relayidx import RelayIdxError, debug

CNN = ROOT / "samples/cnn"


def ops(module):
    return [node.op for node in module.find() if node.op]


def test_resnet_reduces_to_two_calls_with_their_numbers():
    def feeds_an_addition(m):
        tries.append(m)
        return any(use.user.op == "add" for c in m.calls_to("nn.conv2d") for use in c.uses)

    large, tries = relayidx.parse(printed("models/resnet18")), []
    small = debug.reduce(large, feeds_an_addition)
    assert (ops(small), len(tries) <= 60) == (["nn.conv2d", "add"], True)
    assert [large[call.index].op for call in small.main.calls] == ops(small)


def test_nodes_between_those_that_matter_are_bypassed():
    text = main("%0 = exp(%x); %1 = abs(%0); %2 = sin(%1); %3 = log(%2); cos(%3)", "%x: float32")
    small = debug.reduce(relayidx.parse(text), lambda m: 3 in m and 0 in m.ancestors_of(3))
    assert ops(small) == ["exp", "log"]


def test_functions_are_inlined():
    small = debug.reduce(
        relayidx.load(ROOT / "samples/partitioned.relay"), lambda m: m.calls_to("qnn.requantize")
    )
    assert (ops(small), list(small.functions)) == (["qnn.requantize"], ["@main"])


def test_a_new_input_has_its_real_value():
    def gives_nan(m, inputs):
        found = any(np.isnan(each).any() for each in relayidx.evaluate(m, inputs).outputs)
        last.update({"inputs": inputs} if found else {})
        return found

    text = main("%0 = exp(%x); %1 = negative(%0); %2 = log(%1); abs(%2)", "%x: float32")
    last = {}
    small = debug.reduce(relayidx.parse(text), gives_nan, inputs={"x": np.float32(0)})
    assert len(ops(small)) == 1
    assert last["inputs"].keys() == {param.name for param in small.main.params}


def test_the_test_must_hold_at_first(cli, tmp_path):
    with pytest.raises(RelayIdxError, match="does not hold for the original"):
        debug.reduce(relayidx.load(CNN / "model.relay"), lambda m: False)
    words = ("reduce", CNN / "model.relay", "-o", tmp_path / "out.relay", "--test")
    assert "exited with 3\n    oops" in cli(*words, "echo oops; exit 3 # {}", status=2).err
    assert "ran out of time" in cli(*words, "sleep 60 # {}", "--timeout", 0.05, status=2).err
    assert "needs {}" in cli(*words, "true", status=2).err
    assert not os.listdir(tmp_path)


def test_the_command_quotes_its_paths_and_writes_the_inputs(cli, tmp_path, monkeypatch):
    odd = tmp_path / "it's $here"
    odd.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(odd))
    test, out = "test -s {inputs} && grep -q concatenate '{}'", tmp_path / "small.relay"
    cli("reduce", CNN / "model.relay", "--test", test, "--inputs", CNN / "inputs.npz", "-o", out)
    assert ops(relayidx.load(out)) == ["concatenate"]
    np.testing.assert_allclose(
        np.load(f"{out}.npz")["in_14"], np.load(CNN / "good.npz")["14"], atol=1e-4
    )


def test_the_best_so_far_survives_an_interrupt(cli, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    count, out = shlex.quote(str(tmp_path / "count")), tmp_path / "small.relay"
    test = f"echo {{}} >> {count}; [ $(wc -l < {count}) -lt 3 ] || {{ kill -INT $PPID; sleep 60; }}"
    cli("reduce", CNN / "model.relay", "--test", test, "-o", out, status=130)
    assert 0 < len(ops(relayidx.load(out))) < len(ops(relayidx.load(CNN / "model.relay")))


def test_the_input_is_never_the_output(cli, tmp_path):
    (path := tmp_path / "model.relay").write_text(read(CNN / "model.relay"))
    assert "is an input" in cli("reduce", path, "--test", "true {}", "-o", path, status=2).err

"""A recorded log names the pass that did not finish."""

import subprocess
import sys

import pytest

import relayidx

pytest.importorskip("tvm")

BUILD = """
import os, sys, tvm
from tvm import relay
from tvm.relay import transform
import relayidx.live

@transform.function_pass(opt_level=0)
def Faulty(function, module, context):
    transform.InferType()(module)
    {fault}
    return function

mod = tvm.IRModule.from_expr(relay.exp(relay.var("x", shape=(2,))) + relay.abs(relay.const(1.0)))
with tvm.transform.PassContext(opt_level=3), relayidx.live.record(sys.argv[1]):
    tvm.transform.Sequential([transform.FoldConstant(), Faulty])(mod)
"""


def recorded(folder, fault):
    subprocess.run([sys.executable, "-c", BUILD.format(fault=fault), folder / "log"], check=False)
    return folder / "log"


@pytest.mark.parametrize("fault", ["raise ValueError", "os._exit(139)"])
def test_the_log_ends_with_what_the_pass_was_given(fault, tmp_path, cli):
    log = recorded(tmp_path, fault)
    assert "the log ends inside Faulty" in cli("passes", log, "--changed").err
    assert [call.op for call in relayidx.load(log, nth=-1).main.calls] == ["exp", "add"]


def test_a_pass_outside_any_sequence_is_named_too(tmp_path, cli):
    (tmp_path / "log").write_text("Before pass: Faulty\ndef @main(%x) {\n  exp(%x)\n}\n")
    assert "the log ends inside Faulty" in cli("passes", tmp_path / "log").err


def test_a_pass_that_finishes_leaves_no_such_dump(tmp_path):
    assert recorded(tmp_path, "pass").read_text().count("Before pass") == 1


def test_the_passes_after_one_that_raised_are_not_inside_it(tmp_path):
    from tvm import IRModule, relay

    failing = relay.transform.function_pass(lambda *_: 1 / 0, opt_level=0, name="Failing")
    mod = IRModule.from_expr(relay.exp(relay.var("x", shape=(2,))))
    with relayidx.live.record(tmp_path / "log"):
        with pytest.raises(Exception, match="division by zero"):
            failing(mod)
        relay.transform.FoldConstant()(mod)
    assert "After pass: FoldConstant\n" in (tmp_path / "log").read_text()

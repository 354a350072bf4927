"""Snapshots of TVM's own objects."""

import pytest

pytest.importorskip("tvm")

TESTS = """
import os
def model():
    import numpy as np, tvm
    from tvm import relay
    x = relay.var("x", shape=(2,))
    weight = relay.const(np.float32([1, float(os.environ["WEIGHT"])]))
    return relay.optimize(tvm.IRModule.from_expr(relay.exp(x + weight)), "llvm")[0]
def test_module_with_tvm_imported_late(relay_snapshot):
    assert model() == relay_snapshot
def test_function(relay_snapshot):
    assert model()["main"] == relay_snapshot
"""


def test_live_objects(pytester, monkeypatch):
    pytester.makepyfile(TESTS)
    monkeypatch.setenv("WEIGHT", "2")
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=2)
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
    monkeypatch.setenv("WEIGHT", "3")
    result = pytester.runpytest_subprocess("-vv")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E*: * meta*Constant* has other values"])


THIRD = """
import os, tvm
from tvm import relay
def test_third(relay_snapshot):
    mod = tvm.IRModule.from_expr(relay.var("x", shape=(2,)) * relay.const(float(os.environ["FACTOR"])))
    assert (mod.astext() if "AS_TEXT" in os.environ else mod) == relay_snapshot
"""


def test_six_digits_pass_until_an_update_writes_them_all(pytester, monkeypatch):
    pytester.makepyfile(THIRD)
    monkeypatch.setenv("FACTOR", str(1 / 3))
    with monkeypatch.context() as patch:  # That is how a live module was stored in format 1.
        patch.setenv("AS_TEXT", "1")
        pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=1)
    (stored,) = pytester.path.glob("__snapshots__/*/*.relay")
    assert "0.333333f" in stored.read_text()
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=1)
    assert "format 2" in stored.read_text()
    monkeypatch.setenv("FACTOR", "0.333333")
    pytester.runpytest_subprocess().assert_outcomes(failed=1)

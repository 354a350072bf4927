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
    result.stdout.fnmatch_lines(["E*operand 1 meta*Constant* has other values"])

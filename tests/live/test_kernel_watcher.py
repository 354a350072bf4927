"""What the instrument of Relax's VM keeps of the kernels, without a build."""

import runpy
from types import SimpleNamespace

from support import ROOT

import relayidx

# Its package refuses to be imported without TVM, which this file does not need.
kernels = SimpleNamespace(**runpy.run_path(str(ROOT / "relayidx/live/verify/kernels.py")))
DUMP = relayidx.parse(
    """@R.function
def main(x: R.Tensor((2,), "float32")):
    a = R.call_tir(cls.f, (x,), out_sinfo=R.Tensor((2,), "float32"))
    b = R.call_tir(cls.f, (a,), out_sinfo=R.Tensor((2,), "float32"))
    c = R.call_tir(cls.g, (b,), out_sinfo=[R.Tensor((2,), "float32"), R.Tensor((2,), "float32")])
    return c"""
)


def watched(*calls):
    """What is kept if the VM runs these kernels, each on tensors that are only numbers."""
    watcher = kernels.Watcher(DUMP)
    for symbol, *numbers in calls:
        tensors = [SimpleNamespace(numpy=each.__int__) for each in numbers]
        for is_before in (True, False):
            assert watcher(None, symbol, is_before, None, *tensors, "a shape") == 0
    return watcher.values()


def test_each_call_has_what_its_kernel_wrote():
    found = watched(("f", 0, 1), ("other", 7), ("f", 1, 2), ("g", 2, 3, 4))
    assert found == {"a": 1, "b": 2, "c.0": 3, "c.1": 4}


def test_a_kernel_that_other_code_calls_too_has_no_values():
    assert watched(("f", 0, 1), ("f", 5, 6), ("f", 1, 2), ("g", 2, 3, 4)) == {"c.0": 3, "c.1": 4}

"""Values by index: make TVM compute them, read what it wrote, and see where two runs part."""

from typing import TYPE_CHECKING

from relayidx.debug.annotate import Annotation, Statistics, annotate
from relayidx.debug.check import Check, check
from relayidx.debug.compare import compare
from relayidx.debug.comparison import Comparison, Pair
from relayidx.debug.profiles.times import KernelTime
from relayidx.debug.reduce import reduce
from relayidx.debug.result import Result
from relayidx.debug.samples import compare_models
from relayidx.debug.verdicts.faults import Fault
from relayidx.debug.verdicts.metrics import Divergence
from relayidx.debug.verdicts.symptoms import Symptom
from relayidx.edit.splitting import Cut, cuts, split
from relayidx.edit.tap import Tapped, extract, for_tvm, tap
from relayidx.runs.device import Device
from relayidx.runs.load_run import load_inputs, load_run, load_runs
from relayidx.runs.write_run import Written, write_run, write_vectors

__all__ = [
    "Annotation",
    "Bisection",
    "Check",
    "Comparison",
    "Culprit",
    "Cut",
    "Device",
    "Divergence",
    "Fault",
    "KernelTime",
    "Pair",
    "Result",
    "Statistics",
    "Symptom",
    "Tapped",
    "Written",
    "annotate",
    "bisect",
    "check",
    "check_passes",
    "compare",
    "compare_models",
    "cuts",
    "extract",
    "for_tvm",
    "load_inputs",
    "load_run",
    "load_runs",
    "reduce",
    "split",
    "tap",
    "write_run",
    "write_vectors",
]

if TYPE_CHECKING:
    from relayidx.passes.bisect import Bisection, bisect, check_passes
    from relayidx.passes.culprit import Culprit
else:

    def __getattr__(name: str) -> object:
        """The names from ``passes``. That is built on this package, so they load on first use."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from relayidx.passes import bisect

        return getattr(bisect, name)

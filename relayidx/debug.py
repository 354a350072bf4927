"""Values by index: make TVM compute them, read what it wrote, and see where two runs part."""

from relayidx.edit.tap import Tapped, extract, tap
from relayidx.runs.annotation import Annotation, KernelTime, Statistics, annotate
from relayidx.runs.checking import Check, check
from relayidx.runs.comparison import Comparison, Pair, compare
from relayidx.runs.loading import load_run
from relayidx.runs.metrics import Divergence
from relayidx.runs.reduction import reduce
from relayidx.runs.run import Run

__all__ = [
    "Annotation",
    "Check",
    "Comparison",
    "Divergence",
    "KernelTime",
    "Pair",
    "Run",
    "Statistics",
    "Tapped",
    "annotate",
    "check",
    "compare",
    "extract",
    "load_run",
    "reduce",
    "tap",
]

"""Values by index: make TVM compute them, read what it wrote, and see where two runs part."""

from relayidx.edit.splitting import Cut, cuts, split
from relayidx.edit.tap import Tapped, extract, tap
from relayidx.runs.annotation import Annotation, Statistics, annotate
from relayidx.runs.checking import Check, check
from relayidx.runs.comparison import compare
from relayidx.runs.culprits.bisection import bisect
from relayidx.runs.culprits.culprit import Culprit
from relayidx.runs.differences import Comparison, Pair
from relayidx.runs.loading import load_run
from relayidx.runs.metrics import Divergence
from relayidx.runs.profiles.times import KernelTime
from relayidx.runs.reduction import reduce
from relayidx.runs.run import Run
from relayidx.runs.sampling import compare_models
from relayidx.runs.verdicts.faults import Fault
from relayidx.runs.verdicts.symptoms import Symptom

__all__ = [
    "Annotation",
    "Check",
    "Comparison",
    "Culprit",
    "Cut",
    "Divergence",
    "Fault",
    "KernelTime",
    "Pair",
    "Run",
    "Statistics",
    "Symptom",
    "Tapped",
    "annotate",
    "bisect",
    "check",
    "compare",
    "compare_models",
    "cuts",
    "extract",
    "load_run",
    "reduce",
    "split",
    "tap",
]

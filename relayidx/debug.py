"""Values by index: make TVM compute them, read what it wrote, and see where two runs part."""

from relayidx.edit.tap import Tapped, extract, tap
from relayidx.runs.checking import Check, check
from relayidx.runs.comparison import Comparison, compare
from relayidx.runs.metrics import Divergence
from relayidx.runs.run import Run, load_run

__all__ = [
    "Check",
    "Comparison",
    "Divergence",
    "Run",
    "Tapped",
    "check",
    "compare",
    "extract",
    "load_run",
    "tap",
]

"""Values by index: make TVM compute them, read what it wrote, and see where two runs part."""

from relayidx.edit.tap import Tapped, extract, tap
from relayidx.runs.comparison import Comparison, Divergence, compare
from relayidx.runs.run import Run, load_run

__all__ = ["Comparison", "Divergence", "Run", "Tapped", "compare", "extract", "load_run", "tap"]

"""Values by index: make TVM compute them, read what it wrote, and see where two runs part."""

from relayidx.debug.comparison import Comparison, Divergence, compare
from relayidx.debug.runs import Run, load_run
from relayidx.debug.surgery import Tapped, extract, tap

__all__ = ["Comparison", "Divergence", "Run", "Tapped", "compare", "extract", "load_run", "tap"]

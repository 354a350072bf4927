"""What a check or a comparison did and did not see, for both the command and the page."""

from __future__ import annotations

import math

from relayidx.errors import counted, shortened
from relayidx.graph.names import label
from relayidx.runs.checking import Check
from relayidx.runs.comparison import Comparison


def gap(found: Comparison) -> list[str]:
    """The caveat on ``first``, for a sparse run."""
    if found.first is None or not found.unseen:
        return []
    after = shortened(", ".join(map(label, found.last_agreeing))) or "the inputs"
    unseen = counted(len(found.unseen), "call")
    return [f"the fault lies between {after} and {label(found.first)}, with {unseen} not compared"]


def coverage(found: Comparison) -> list[str]:
    total, differing = len(found.compared) + len(found.skipped), {e.node for e in found.errors}
    line = f"compared {len(found.compared):,} of {counted(total, 'node')}"
    if found.skipped:
        line += (
            f"; {len(found.skipped):,} {'is' if len(found.skipped) == 1 else 'are'} in only one run"
        )
    untied = f"{counted(len(found.untied), 'node')} of the second program could not be tied"
    outputs = "were compared" if found.outputs_compared else "were not all compared"
    tally = f"{len(differing):,} of {counted(len(found.compared), 'node')} in both runs differ"
    return [line, *[untied] * bool(found.untied), f"{tally}; the outputs {outputs}"]


def verdict(found: Check) -> str:
    total = counted(len(found.checked) + len(found.skipped), "recorded node")
    faults = counted(len(found.faulty), "fault") if found else "no fault"
    return f"checked {len(found.checked):,} of {total}: {faults}"


def share(error: float | None) -> str:
    return "NaN or infinity" if error is None or math.isinf(error) else f"{error * 100:.3g}%"

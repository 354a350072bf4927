"""The one test of whether a run only looks wrong because its files need other flags."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from relayidx.errors import RelayIdxError
from relayidx.runs.run import Run

# In a wrong layout, elementwise calls still pass, and those are up to three in four.
_MANY = 0.25


class Tally(NamedTuple):
    """How many of a run's tensors are right, and how many are wrong or are tied to no node."""

    right: int
    troubled: int


def misread(run: Run, tally: Tally, tally_of: Callable[[Run], Tally | None]) -> str | None:
    """The flags under which more than half of the trouble goes away, if there is much of it.

    Not all of it must, since the device may have a true fault too. ``tally_of`` judges another
    reading, and may give None if a glance rules that out.
    """
    if not tally.troubled or tally.troubled < _MANY * sum(tally):
        return None
    for flags, other in run.other_readings():
        try:
            found = tally_of(other)
        except RelayIdxError:
            continue
        if found and 2 * found.troubled < tally.troubled and found.right > tally.right:
            return flags
    return None


def advice_on(flags: str, whose: str = "the files") -> str:
    return f"{whose} do not fit as they were read, but they do with {flags}"


def advice_on_untied(count: int) -> str:
    fix = "name them after their indices, or give their pattern with --keys"
    return f"{count:,} of the run's tensors are tied to no node; {fix}"

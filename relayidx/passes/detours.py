"""The dumps of a recorded log that lie off the way from the model to its build."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relayidx.graph.module import Module
from relayidx.interpret.inference import typed
from relayidx.passes import log
from relayidx.passes.log import Stage


def main_stages(dumps: Sequence[Module], start: int) -> list[Stage]:
    """The stages of the program at ``start``. A piece of it is known by its result's type."""

    def agree(a: Stage, b: Stage) -> bool:
        ours, theirs = (typed(dumps[stage.nth]).main.result for stage in (a, b))
        return not (ours and ours.type and theirs and theirs.type) or ours.type == theirs.type

    stages = log.stages(dumps, start)
    way = without_detours(dumps, stages, agree)
    return way if any(stage.nth == start for stage in way) else stages


def without_detours(
    dumps: Sequence[Module], stages: list[Stage], agree: Callable[[Stage, Stage], bool]
) -> list[Stage]:
    """The stages that can be held against each other.

    Code that hands a pass a program with other outputs may have broken the model, or may only want
    a piece of it folded. So the stages from there on count for nothing once the model is back, or
    once the pass around them ends, whose own dump then tells.
    """

    def depth(stage: Stage) -> int:
        return len(log.heading_of(dumps[stage.nth]).within)

    way = stages[:1]
    forks: list[int] = []  # The positions in `way` at which such a program was handed over.
    for stage in stages[1:]:
        dump = dumps[stage.nth]
        is_new = log.is_handed_over(dump) and not log.is_repeat(dumps[way[-1].nth], dump)
        for count, fork in enumerate(forks):
            if depth(stage) < depth(way[fork]) or (is_new and agree(way[fork - 1], stage)):
                del way[fork:], forks[count:]
                break
        if is_new and not agree(way[-1], stage):
            forks.append(len(way))
        way.append(stage)
    return way

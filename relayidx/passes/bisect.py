"""The search of a log for the first pass that changed the outputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.interpret.feed import completed
from relayidx.interpret.inference import typed
from relayidx.ops.arrays import Array
from relayidx.passes import log
from relayidx.passes.culprit import OUTSIDE, Culprit, named
from relayidx.passes.detours import without_detours
from relayidx.passes.examine import differing_outputs, examined
from relayidx.passes.log import Stage
from relayidx.runs.evaluate import Evaluation
from relayidx.words import shortened


def bisect(
    dumps: Sequence[Module],
    inputs: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
) -> Culprit | None:
    """The first pass of a log whose outputs differ by more than rounding. It needs no TVM.

    Inputs and ``params`` that are not given are made up. The passes to ``allow`` may change the
    values. None means that no Relay pass does; if that cannot be told, it is an error.
    """
    search = Bisection(dumps, inputs or {}, params or {}, allow)
    culprit = search.culprit()
    if not culprit and search.left_out:
        raise RelayIdxError(search.verdict())
    return culprit


class Bisection:
    """One search of a log. It evaluates a dump only when it needs that dump's outputs.

    Afterwards, ``left_out`` says which passes could not be judged, and why.
    """

    def __init__(
        self,
        dumps: Sequence[Module],
        inputs: Mapping[str, Any],
        params: Mapping[str, Any],
        allow: Iterable[str] = (),
        start: int = 0,
    ) -> None:
        if len(dumps) < 2:
            raise RelayIdxError("there is no pass between fewer than two dumps")
        self._dumps = dumps
        self._allowed = _known_passes(dumps, [allow] if isinstance(allow, str) else allow)
        stages = _relay_stages(dumps, start)
        self.inputs, self.notes = completed(typed(dumps[start]).main, inputs, params)
        self.left_out: list[str] = []
        self.evaluated: dict[int, list[Array] | str] = {}  # The outputs, or why there are none.
        way = without_detours(dumps, stages, self._agree)
        self.stages = log.distinct(dumps, way, log.is_sure_repeat)
        self._last = next((each for each in reversed(way) if each.title != OUTSIDE), way[-1])
        if (title := log.pass_at_the_cut(dumps)) and not _is_ever_lowered(dumps, start):
            self.left_out.append(f"{title} could not be judged, as the log ends inside it")

    def culprit(self, *, every: bool = False) -> Culprit | None:
        """With ``every``, each dump is held against the one before, though the last may agree."""
        for stages in self._between_allowed_passes():
            stages = self._trimmed(stages)
            parts = self._by_build(stages)
            if every:
                parts = [[*pair] for pair in pairwise(filter(self._can_evaluate, stages))]
            for part in parts:
                if found := self._first_among(part):
                    return found
        return None

    def verdict(self) -> str:
        """What to say if there is no culprit."""
        if self.left_out:
            return f"found no culprit, but {'; '.join(self.left_out)}"
        others = f" but {', '.join(sorted(self._allowed))}" if self._allowed else ""
        last = named([self._last.title])
        return f"no pass{others} changes the outputs by more than rounding; the last is {last}"

    def _between_allowed_passes(self) -> list[list[Stage]]:
        parts = [self.stages[:1]]
        for stage in self.stages[1:]:
            if self._allowed & {stage.title, *log.heading_of(self._dumps[stage.nth]).within}:
                parts.append([])
            parts[-1].append(stage)
        return parts

    def _by_build(self, stages: list[Stage]) -> list[list[Stage]]:
        """Code outside the passes may start again from the model, which would hide a fault."""
        parts = [stages[:1]]
        for before, stage in pairwise(stages):
            if stage.title == OUTSIDE and self._can_evaluate(before):
                parts.append([before])
            parts[-1].append(stage)
        return parts

    def _trimmed(self, stages: list[Stage]) -> list[Stage]:
        """From the first dump that can be evaluated to the last."""
        first = next((at for at, each in enumerate(stages) if self._can_evaluate(each)), None)
        if first is None:
            self._leave_out(stages[1:], stages[0])
            return []
        last = next(at for at in reversed(range(len(stages))) if self._can_evaluate(stages[at]))
        self._leave_out(stages[1 : first + 1], stages[0])
        self._leave_out(stages[last + 1 :], stages[min(last + 1, len(stages) - 1)])
        if all(each.size and np.isnan(each).all() for each in self._arrays(stages[first])):
            self.left_out.append(f"dump {stages[first].nth} gives only NaN for these inputs")
        return stages[first : last + 1]

    def _leave_out(self, stages: list[Stage], cause: Stage) -> None:
        if stages:
            titles = dict.fromkeys(stage.title or f"dump {stage.nth}" for stage in stages)
            why = f"dump {cause.nth} cannot be evaluated: {self.evaluated[cause.nth]}"
            self.left_out.append(
                f"{shortened(', '.join(titles), 200)} could not be judged, as {why}"
            )

    def _first_among(self, stages: list[Stage]) -> Culprit | None:
        """Where rounding turns out to explain a difference, the search goes on from there."""
        while len(stages) > 1 and self._differ(stages[0], stages[-1]):
            good, bad = self._narrowed(stages)
            if self._differ(good, bad) and (found := self._examined(good, bad)):
                return found
            stages = stages[stages.index(bad) :]
        return None

    def _narrowed(self, stages: list[Stage]) -> tuple[Stage, Stage]:
        """The last that agrees with the first, and the next one that can be evaluated."""
        reference, left = stages[0], list(stages)
        while len(left) > 2:
            middle = len(left) // 2
            if not self._can_evaluate(left[middle]):
                del left[middle]
            elif self._differ(reference, left[middle]):
                del left[middle + 1 :]
            else:
                del left[:middle]
        return left[0], left[1]

    def _examined(self, good: Stage, bad: Stage) -> Culprit | None:
        passes = [stage for stage in self.stages if good.nth < stage.nth <= bad.nth]
        if bound := _bound_inputs(self._dumps[good.nth], self._dumps[bad.nth]):
            self.left_out.append(
                f"{named([stage.title for stage in passes])} could not be judged, as it binds "
                f"{shortened(', '.join(bound))}; give the same values with --params"
            )
            return None
        notes = [*self.notes, *self.left_out]
        notes += (f"dump {s.nth} cannot be evaluated: {self.evaluated[s.nth]}" for s in passes[:-1])
        return examined(self._dumps, self.stages, good, passes, self.inputs, notes)

    def _agree(self, a: Stage, b: Stage) -> bool:
        if log.is_repeat(self._dumps[a.nth], self._dumps[b.nth]):
            return True
        return self._can_evaluate(a) and self._can_evaluate(b) and not self._differ(a, b)

    def _differ(self, a: Stage, b: Stage) -> bool:
        return bool(differing_outputs(self._arrays(a), self._arrays(b)))

    def _arrays(self, stage: Stage) -> list[Array]:
        outputs = self._outputs(stage)
        assert not isinstance(outputs, str)
        return outputs

    def _can_evaluate(self, stage: Stage) -> bool:
        return not isinstance(self._outputs(stage), str)

    def _outputs(self, stage: Stage) -> list[Array] | str:
        if stage.nth not in self.evaluated:
            self.evaluated[stage.nth] = _outputs_of(self._dumps[stage.nth], self.inputs)
        return self.evaluated[stage.nth]


def _relay_stages(dumps: Sequence[Module], start: int) -> list[Stage]:
    """From ``start`` to where the kernels are lowered."""
    own = [stage for stage in log.stages(dumps, start) if stage.nth >= start]
    lowered = (stage.nth for stage in log.distinct(dumps, own) if _is_lowered(dumps[stage.nth]))
    if (end := next(lowered, len(dumps))) == start:
        raise RelayIdxError(f"dump {start} is already lowered, so it cannot be evaluated")

    def titled(stage: Stage) -> Stage:
        dump = dumps[stage.nth]
        is_outside = log.is_handed_over(dump) and not log.heading_of(dump).within
        return Stage(stage.nth, OUTSIDE) if is_outside else stage

    return [titled(stage) for stage in own if stage.nth < end]


def _bound_inputs(before: Module, after: Module) -> list[str]:
    """Those that the first reads, and that are no inputs of the second."""
    remaining = {param.name for param in after.main.params}
    return [
        str(param) for param in before.main.params if param.uses and param.name not in remaining
    ]


def _outputs_of(dump: Module, inputs: Mapping[str, Any]) -> list[Array] | str:
    if not all(flow.is_held(node) for node in dump.walk() if node.kind == "constant"):
        return log.lack_of_weights(dump) or "it lacks some of its weights"
    try:
        run = Evaluation(dump, inputs, keep=["result"]).run()
        return next(iter(run.skipped.values())) if run.skipped else run.outputs
    except LimitError:
        raise
    except RelayIdxError as error:
        return str(error).partition("\n")[0]


def _is_ever_lowered(dumps: Sequence[Module], start: int) -> bool:
    """Whether the log goes on past the last Relay pass of the program at ``start``."""
    return any(_is_lowered(dumps[stage.nth]) for stage in log.stages(dumps, start)[::-1])


def _is_lowered(dump: Module) -> bool:
    """Whether its kernels are TIR, which is where the Relay passes end."""
    return any(call.target is None for call in dump.calls_to("call_lowered"))


def _known_passes(dumps: Sequence[Module], titles: Iterable[str]) -> set[str]:
    known = dict.fromkeys(dump.title for dump in dumps if dump.title)
    for title in (titles := set(titles)) - {*known, OUTSIDE}:
        listed = shortened(", ".join(known), 600)
        raise RelayIdxError(f"the log has no pass `{shortened(title)}`; its passes are {listed}")
    return titles

"""The search of a log for the first pass that changed the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from relayidx.debug.result import Result
from relayidx.debug.verdicts.tolerance import half_of_the_digits
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module, hides_makers
from relayidx.graph.reading import position
from relayidx.interpret.draws import Draws, unexercised
from relayidx.interpret.inference import typed
from relayidx.passes import log
from relayidx.passes.culprit import Culprit, Outcome, examined, outcome_of, output_error
from relayidx.passes.log import OUTSIDE, Revision, named
from relayidx.runs.evaluate import Evaluation
from relayidx.runs.run import Run
from relayidx.tensors import numpy_dtype
from relayidx.words import comma_list, shortened


@dataclass(frozen=True, kw_only=True)
class Bisection(Result):
    """The verdict on the passes of a log. ``culprit`` is the first that changed the values."""

    culprit: Culprit | None
    _cleared: str = field(repr=False)  # What to say if there is none.

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx bisect --json`` prints, with the culprit's at the top."""
        record = super().to_dict()
        return {"title": None, **(record.pop("culprit") or {}), **record}

    def _has_fault(self) -> bool:
        return self.culprit is not None

    def _lines(self, width: int) -> list[str]:
        if self.culprit:
            return [self.culprit.report(width=width)]
        return [] if self.advice else [self._cleared]


def check_passes(
    dumps: Sequence[Module],
    inputs: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
    start: int | str = 0,
) -> Bisection:
    """Judge the passes of a log by evaluating its dumps. It needs no TVM.

    Args:
        dumps: The log, from ``load_all``.
        inputs, params: Arrays by name. Those that are not given are made up.
        allow: The titles of the passes that are meant to change the values.
        start: The position or the title of the first dump to look at.

    Returns:
        A Bisection, whose ``status`` is ok, fault or unknown.

    >>> debug.check_passes(relayidx.load_all("samples/broken.log"), allow=["PackWeights"]).status
    'ok'
    """
    log.require_passes(dumps)
    first = position(dumps, start)
    drawing = Draws(typed(dumps[first]), {**(params or {}), **(inputs or {})})
    draws = drawing.covering()
    notes, left_out = drawing.notes(draws[0]), unexercised(draws)
    for draw in draws:
        search = Search(dumps, draw.inputs(), allow, first)
        if culprit := search.culprit():
            culprit = replace(culprit, notes=[*notes, *culprit.notes])
            break
        left_out += search.left_out
    advice = "; ".join(dict.fromkeys([*left_out, *search.left_out])) or None
    notes = culprit.notes if culprit else notes
    return Bisection(culprit=culprit, notes=notes, advice=advice, _cleared=search.cleared())


def bisect(
    dumps: Sequence[Module],
    inputs: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
) -> Culprit | None:
    """Find the first pass of a log whose outputs differ by more than rounding.

    Args:
        dumps, inputs, params, allow: As for ``check_passes``.

    Returns:
        The Culprit, or None if there is none. If that cannot be told, it is an error.

    >>> debug.bisect(relayidx.load_all("samples/broken.log")).title
    'PackWeights'
    """
    found = check_passes(dumps, inputs, params=params, allow=allow)
    if found.status == "unknown":
        raise RelayIdxError(f"found no culprit, but {found.advice}")
    return found.culprit


class Search:
    """One search of a log. It evaluates each distinct dump once, up to the culprit's.

    Afterwards, ``left_out`` says which passes could not be judged, and why.

    ``build`` runs a dump that NumPy cannot evaluate, or raises a RelayIdxError. As it is slow, it
    is given only the ends of a row of such dumps, and the row is halved if those differ.
    """

    def __init__(
        self,
        dumps: Sequence[Module],
        inputs: Mapping[str, Any],
        allow: Iterable[str] = (),
        start: int = 0,
        build: Callable[[Module, Mapping[str, Any]], Run] | None = None,
    ) -> None:
        self._dumps, self._inputs, self._build = dumps, inputs, build
        self._built: dict[int, Run | None] = {}  # None if the build failed.
        self._allowed = _known_passes(dumps, [allow] if isinstance(allow, str) else allow)
        revisions = _revisions_to_judge(dumps, start)
        self.left_out: list[str] = []
        self.evaluated: dict[int, Outcome | str] = {}  # Or why there is none.
        way = log.without_detours(dumps, revisions, self._agree)
        self.revisions = log.distinct(dumps, way, log.is_sure_repeat)
        self._last = next((each for each in reversed(way) if each.title != OUTSIDE), way[-1])
        if dumps[start].language == "Relax":
            self.left_out += log.unseen_in_relax(dumps, start, way[-1].nth)
        if (title := log.pass_at_the_cut(dumps)) and not _is_ever_lowered(dumps, start):
            why = "the log ends inside it"
            if log.ends_in_inference(dumps):
                why = f"InferType fails on its work{log.type_error(dumps[-1])}"
            self.left_out.append(f"{named([title])} could not be judged, as {why}")

    def culprit(self) -> Culprit | None:
        """The first pass that changed the outputs.

        Each dump is held against the one before. Halving would miss what a later pass undoes.
        """
        for revisions in self._between_allowed_passes():
            for good, bad in pairwise(self._evaluable(revisions)):
                passes = [revision for revision in revisions if good.nth < revision.nth <= bad.nth]
                if found := self._among(good, passes):
                    return found
                if passes[1:] and not self._build:
                    self._leave_out(passes, passes[0], "be judged only together")
        return None

    def cleared(self) -> str:
        """What to say if there is no culprit, and every pass was judged."""
        others = f" but {comma_list(sorted(self._allowed), 600)}" if self._allowed else ""
        last = named([self._last.title])
        return f"no pass{others} changes the outputs by more than rounding; the last is {last}"

    def _among(self, good: Revision, passes: list[Revision]) -> Culprit | None:
        """The culprit among passes of which only the last is known to have an outcome."""
        if not self._differ(good, passes[-1]):
            return None
        for at in sorted(range(1, len(passes)), key=lambda at: abs(2 * at - len(passes))):
            if self._can_run(middle := passes[at - 1]):
                return self._among(good, passes[:at]) or self._among(middle, passes[at:])
        return self._examined(good, passes)

    def _between_allowed_passes(self) -> list[list[Revision]]:
        """The revisions, cut into runs at each pass that may change the values."""
        runs = [self.revisions[:1]]
        for revision in self.revisions[1:]:
            if self._allowed & {revision.title, *log.heading_of(self._dumps[revision.nth]).within}:
                runs.append([])
            runs[-1].append(revision)
        return runs

    def _evaluable(self, revisions: list[Revision]) -> Iterator[Revision]:
        """The revisions that can be evaluated. The passes before and after all are left out."""
        first = next((at for at, each in enumerate(revisions) if self._can_run(each)), None)
        self._leave_out(revisions[1:] if first is None else revisions[1 : first + 1], revisions[0])
        if first is None:
            return
        outputs = self._outcome(revisions[first]).outputs
        if all(each.size and np.isnan(each).all() for each in outputs):
            self.left_out.append(f"dump {revisions[first].nth} gives only NaN for these inputs")
        yield from filter(self._can_evaluate, revisions)
        last = next(at for at in reversed(range(len(revisions))) if self._can_run(revisions[at]))
        if last > first and revisions[last].nth in self._built:
            yield revisions[last]
        if rest := revisions[last + 1 :]:
            if last > first and self._dumps[rest[0].nth].language == "Relax":  # Most logs end so.
                self.left_out.append(f"found no fault before {named([rest[0].title])}")
            self._leave_out(rest, rest[0])

    def _leave_out(
        self, passes: list[Revision], cause: Revision, how: str = "not be judged"
    ) -> None:
        if titles := dict.fromkeys(each.title or f"dump {each.nth}" for each in passes):
            names = comma_list(titles, 200)
            self.left_out.append(f"{names} could {how}, as {self._why_not(cause)}")

    def _why_not(self, revision: Revision) -> str:
        return f"dump {revision.nth} cannot be evaluated: {self.evaluated[revision.nth]}"

    def _examined(self, good: Revision, passes: list[Revision]) -> Culprit | None:
        """The culprit among passes whose outputs differ; None for rounding, or if left out."""
        unjudged = f"{named([each.title for each in passes])} could not be judged"
        ends = good.nth, passes[-1].nth
        before, after = (self._dumps[at] for at in ends)
        if change := _meant_change(before, after, {each.title for each in passes}):
            self.left_out.append(f"{unjudged}, as it {change}")
            return None
        notes = [*self.left_out, *map(self._why_not, passes[:-1])]
        runs = [self._built.get(e) or Evaluation(self._dumps[e], self._inputs).run() for e in ends]
        limit = self._limit if self._built.keys() & ends else None
        found = examined(self._dumps, self.revisions, good, passes, runs, limit, notes)
        if isinstance(found, str):
            self.left_out.append(f"{unjudged}: {found}")
            return None
        return found

    def _agree(self, a: Revision, b: Revision) -> bool:
        if log.is_repeat(self._dumps[a.nth], self._dumps[b.nth]):
            return True
        return self._can_evaluate(a) and self._can_evaluate(b) and not self._differ(a, b)

    def _differ(self, a: Revision, b: Revision) -> bool:
        ours, theirs = self._outcome(a), self._outcome(b)
        if self._built.keys().isdisjoint((a.nth, b.nth)):
            return ours.differs_from(theirs)
        error = output_error(ours.outputs, theirs.outputs)
        return error is None or error > self._limit

    @cached_property
    def _limit(self) -> float:
        """What counts as rounding in a build, whose kernels the judge cannot compute again."""
        dtypes = {node.dtype for each in self.revisions for node in self._dumps[each.nth].find()}
        floats = [numpy_dtype(each) for each in dtypes if each and "float" in each]
        return half_of_the_digits(floats) if floats else 0

    def _outcome(self, revision: Revision) -> Outcome:
        outcome = self.evaluated[revision.nth]
        assert not isinstance(outcome, str)
        return outcome

    def _can_evaluate(self, revision: Revision) -> bool:
        """Whether a dump has an outcome. The first time that it is asked, this evaluates it."""
        if revision.nth not in self.evaluated:
            self.evaluated[revision.nth] = outcome_of(self._dumps[revision.nth], self._inputs)
        return not isinstance(self.evaluated[revision.nth], str)

    def _can_run(self, revision: Revision) -> bool:
        """Whether a dump has an outcome, for which this builds it if need be."""
        if self._build and not (self._can_evaluate(revision) or revision.nth in self._built):
            self._built[revision.nth] = None
            try:
                run = self._build(self._dumps[revision.nth], self._inputs)
                self.evaluated[revision.nth] = Outcome(run.outputs, {})
                self._built[revision.nth] = run
            except RelayIdxError as error:
                self.evaluated[revision.nth] = str(error).partition("\n")[0]
        return self._can_evaluate(revision)


def _revisions_to_judge(dumps: Sequence[Module], start: int) -> list[Revision]:
    """The revisions from ``start`` to where the kernels are lowered to TIR."""
    own = [each for each in log.all_revisions(dumps, start) if each.nth >= start]
    lowered = (each.nth for each in log.distinct(dumps, own) if _is_lowered(dumps[each.nth]))
    if (end := next(lowered, len(dumps))) == start:
        raise RelayIdxError(f"dump {start} is already lowered, so it cannot be evaluated")

    def titled(revision: Revision) -> Revision:
        dump = dumps[revision.nth]
        is_outside = log.is_handed_over(dump) and not log.heading_of(dump).within
        return Revision(revision.nth, OUTSIDE) if is_outside else revision

    return [titled(revision) for revision in own if revision.nth < end]


def _meant_change(before: Module, after: Module, titles: set[str | None]) -> str | None:
    """What some passes do on purpose, by which the same inputs give other outputs."""
    if titles & {"LiftTransformParams", "PartitionTransformParams"}:
        return "makes main take other weights"
    trains = any(call.attrs.get("training") for call in before.calls_to("nn.batch_norm"))
    if "MutateOpsForTraining" in titles or (trains and "DecomposeOps" in titles):
        return "chooses between training and inference"
    remaining = {param.name for param in after.main.params}
    bound = [param for param in before.main.params if param.uses and param.name not in remaining]
    return f"binds {comma_list(bound)}; give the same values with --params" if bound else None


def _is_ever_lowered(dumps: Sequence[Module], start: int) -> bool:
    """Whether the log goes on past the last dump that may show the values of its program."""
    own = (dumps[each.nth] for each in reversed(log.all_revisions(dumps, start)))
    return any(_is_lowered(dump) or hides_makers(dump) for dump in own)


def _is_lowered(dump: Module) -> bool:
    """Whether its kernels are TIR, which is where the Relay passes end."""
    return any(call.target is None for call in dump.calls_to("call_lowered"))


def _known_passes(dumps: Sequence[Module], titles: Iterable[str]) -> set[str]:
    """The titles as a set. It is an error if the log has no such pass."""
    known, wanted = dict.fromkeys(dump.title for dump in dumps if dump.title), set(titles)
    if unknown := wanted - {*known, OUTSIDE}:
        title, listed = shortened(min(unknown)), comma_list(known, 600)
        raise RelayIdxError(f"the log has no pass `{title}`; its passes are {listed}")
    return wanted

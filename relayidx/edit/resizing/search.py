"""The search for the readings under which a resized model is well typed.

It types the nodes in order, and keeps every combination of readings that fits so far. Two that give
the same types to all values still needed have the same future, so they are merged, and the node
at which they parted is in doubt.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import NamedTuple, TypeGuard

from relayidx.edit.resizing.readings import kind_of
from relayidx.edit.resizing.reshapes import dealt
from relayidx.edit.resizing.sites import STAYS, Reading, Site, new_call
from relayidx.edit.resizing.sizes import (
    Seen,
    Size,
    are_resized,
    dims_in,
    has_batch,
    has_size,
    with_symbols,
)
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.interpret.type_algebra import contradict, either, tuple_of, with_dims
from relayidx.ir.types import Dim, TensorType, TupleType, Type, flattened, short_text
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, UnknownError, facts_of, record_of
from relayidx.ops.registry import MISFITS

# Of 34 imported models, none kept more than 9. Past this, the oldest open choice is in doubt.
_MOST_CANDIDATES = 256
_READINGS_SHOWN = 8  # Of a node that has more readings than that.
_STAND_IN = 1009  # A prime that is no dim of a weight.
Doubts = dict[Node, list[Reading]]


class Choice(NamedTuple):
    """The reading that was taken for a node of the original, whose operands had these types."""

    node: Node
    reading: Reading
    operands: list[Type | None]


@dataclass(frozen=True)
class Candidate:
    """One combination of readings, with the ``types`` of the values that are still needed.

    The ``path`` and the ``doubts`` go by the nodes of the original.
    """

    types: dict[Node, Type | None]
    seen: Seen
    path: tuple[Choice, ...] = ()
    doubts: Doubts = field(default_factory=dict)

    @property
    def future(self) -> Hashable:
        """All that decides which readings of the later nodes fit."""
        sizes = (dim for dim in dims_in(self.types.values()) if isinstance(dim, Size))
        return (*self.types.values(), *(each.factors for each in sizes))

    def merged(self, other: Candidate) -> Candidate:
        """This one, which is preferred, with the doubt at the node where the other has parted.

        The other's later doubts are left out, as their numbers follow from its own choice.
        """
        doubts = self.doubts
        for (node, ours, _), (_, theirs, _) in zip(self.path, other.path, strict=False):
            if node in other.doubts:
                doubts = joined(doubts, {node: other.doubts[node]})
            if ours is not theirs:
                is_alike = ours.sense is not None and ours.sense == theirs.sense
                if not (is_alike and self.types == other.types):
                    doubts = joined(doubts, {node: [ours, theirs]})
                break
        return replace(self, doubts=doubts)

    def against(self, staying: Candidate) -> Candidate:
        """This one, with each reshape in doubt that differs where all of them stay."""
        theirs = {node: reading for node, reading, _ in staying.path if node.op == "reshape"}
        pairs = {node: [theirs[node], ours] for node, ours, _ in self.path if node in theirs}
        doubts = {node: pair for node, pair in pairs.items() if pair[0].change != pair[1].change}
        return replace(self, doubts=joined(self.doubts, doubts))

    @property
    def fits_by_chance(self) -> bool:
        """Whether an image has kept its area, or a `-1` has turned a size into more samples."""
        grown = (dim for dim in dims_in(self.types.values()) if has_size(dim) and dim.old == 1)
        return any(grown) or any(old == new for old, new in self.seen.counts)


def joined(some: Doubts, others: Doubts) -> Doubts:
    return some | {n: [*dict.fromkeys([*some.get(n, ()), *each])] for n, each in others.items()}


class MisfitError(Exception):
    """No reading fits a ``node`` of the edited model, whose operands have these ``types``."""

    def __init__(self, node: Node, types: list[Type | None], why: str) -> None:
        super().__init__(why)
        self.node, self.types = node, types


class Search:
    """The search in an edited module, whose nodes have their ``formers`` in the typed original.

    The user has ``settled`` some of those, which therefore have only the reading as written.
    """

    def __init__(self, module: Module, formers: Mapping[Node, Node], settled: set[Node]) -> None:
        self.formers, self._settled = formers, settled
        self._result = result = flow.result_of(module.main, "it cannot be resized")
        self._inputs = module.main.params
        constant: set[Node] = set()
        for node in postorder([result], sources):
            if node not in self._inputs and constant.issuperset(sources(node)):
                constant.add(node)
        # A constant comes just before its first use, when the sizes that it may mean are known.
        starts = [*self._inputs, result]
        self._order = [*postorder(starts, lambda n: sorted(sources(n), key=constant.__contains__))]
        self._last_user = {each: node for node in self._order for each in sources(node)}
        self._olds = {node: former.type for node, former in formers.items()}
        for node, former in formers.items():  # A new call stands for the node that it replaces.
            for new, old in zip(node.operands, former.operands, strict=False):
                self._olds.setdefault(new, old.type)

    def best(self, inputs: Mapping[Node, Type], *, reshapes_stay: bool = False) -> Candidate:
        """The first combination that fits these types of the original's inputs."""
        candidates, dropped = [Candidate({}, Seen())], Doubts()
        for node in self._order:
            following: dict[Hashable, Candidate] = {}
            misfits: list[MisfitError] = []
            for candidate in candidates:
                for each in self._steps(node, candidate, inputs, reshapes_stay, misfits):
                    key = each.future
                    following[key] = following[key].merged(each) if key in following else each
            if not following:
                if dropped:  # One of those might have fitted.
                    return replace(candidates[0], doubts=joined(candidates[0].doubts, dropped))
                raise misfits[0]
            candidates = _thinned([*following.values()], dropped)
        found = reduce(Candidate.merged, candidates)
        return replace(found, doubts=joined(found.doubts, dropped))

    def _steps(
        self,
        node: Node,
        candidate: Candidate,
        inputs: Mapping[Node, Type],
        reshapes_stay: bool,
        misfits: list[MisfitError],
    ) -> Iterator[Candidate]:
        """The candidate with one more node, for each reading of it that fits."""
        known, former = [candidate.types.get(e) for e in sources(node)], self.formers.get(node)
        site = Site(node, former or node, known, candidate.seen, reshapes_stay)
        try:
            readings = _readings(site) if former and former not in self._settled else []
        except ValueError as error:
            misfits.append(MisfitError(node, known, str(error)))
            return
        for reading in readings or [Reading("", None)]:
            try:
                type_ = inputs.get(site.former) or self._typed(site, reading)
            except MISFITS as error:
                why = error if isinstance(error, ValueError) else "its attributes do not fit"
                misfits.append(MisfitError(node, known, str(why)))
                continue
            types = {n: t for n, t in candidate.types.items() if self._is_needed(n, node)}
            if node is self._result or node in self._last_user:
                types[node] = type_
            path, doubts = candidate.path, candidate.doubts
            if readings:
                path += (Choice(site.former, reading, known),)
            if reading.is_unsure:
                doubts = joined(doubts, {site.former: [reading]})
            seen = candidate.seen.adding(type_)
            if Fact.TOTAL in facts_of(node.op) and len(known) == 1:
                seen = seen.summing(known[0], type_)
            yield Candidate(types, seen, path, doubts)

    def _is_needed(self, value: Node, after: Node) -> bool:
        return value is self._result or self._last_user[value] is not after

    def _typed(self, site: Site, reading: Reading) -> Type | None:
        node, known = site.node, site.operands
        if not node.op or node.target:
            type_ = reading.type or _passed_on(node, known)
            return with_symbols(type_, self._olds.get(node), known, site.seen)
        type_ = reading.type or self._by_rule(site, reading)
        type_ = with_symbols(type_, self._olds.get(node), known, site.seen)
        if all(self._is_as_written(each) for each in (node, *_tensors_read(node))):
            _require_no_chance_fit(site, reading)
            _require_samples_apart(site, type_)
        return type_

    def _is_as_written(self, node: Node) -> bool:
        return node in self.formers and self.formers[node] not in self._settled

    def _by_rule(self, site: Site, reading: Reading) -> Type | None:
        """Without a rule, a call keeps its type for as long as its operands keep theirs."""
        with suppress(UnknownError):
            if type_ := site.typed(reading.change if isinstance(reading.change, dict) else {}):
                if Fact.RESHAPES in facts_of(site.node.op) and isinstance(type_, TensorType):
                    shape = next((e for e in dealt(site, set()) if e == type_.shape), type_.shape)
                    return TensorType(shape, type_.dtype)
                return type_
        is_changed = are_resized(site.operands)
        before = [each.type for each in site.former.operands]
        return site.former.type if before == site.operands and not is_changed else None


def _readings(site: Site) -> list[Reading]:
    """The readings of a node; none if it has no number that may be a size."""
    kind = kind_of(site.former)
    try:
        found = [*islice(kind.readings(site), _MOST_CANDIDATES + 1)] if kind else []
    except (UnknownError, *MISFITS) as error:
        if not are_resized(site.operands) and not site.is_blind:
            return []
        why = "the text does not give all its attributes; print the module with its metadata"
        raise error if isinstance(error, ValueError) else ValueError(why) from None
    if len(found) > _MOST_CANDIDATES:
        return [replace(each, is_unsure=True) for each in found[:_READINGS_SHOWN]]
    # Those that follow a size come first, so that the flags for later nodes fit them.
    stays = next((each for each in found if each.meaning == STAYS), None)
    if stays and stays.sense is not None:
        return sorted(found, key=lambda each: each.sense == stays.sense)
    return sorted(found, key=lambda each: each is stays)


def sources(node: Node) -> list[Node]:
    """The nodes from whose types that of a node follows, through calls of functions."""
    if target := node.target:
        arguments = flow.arguments_of(node) or []
        return [*arguments, *target.params, *filter(None, [target.result])]
    if node.op or node.kind in ("tuple", "getitem"):
        return node.operands
    if node.scopes:
        return [*node.operands, *filter(None, (scope.result for scope in node.scopes))]
    return [argument] if (argument := flow.first_argument(node)) else node.dependencies


def _tensors_read(call: Node) -> list[Node]:
    return [
        e for each in call.operands for e in (each.operands if each.kind == "tuple" else [each])
    ]


def _passed_on(node: Node, known: list[Type | None]) -> Type | None:
    """The type of anything but an operator's call, from those of its sources."""
    if node.target:
        count = len(node.target.params)
        for given, wanted in zip(known[:count], known[count:], strict=False):
            if wanted and contradict(given, wanted):
                raise ValueError(f"its function takes {short_text(wanted)} at another call")
        return known[-1] if known else None
    match node.kind:
        case "tuple":
            return tuple_of(known)
        case "getitem":
            return known[0].fields[node.field or 0] if isinstance(known[0], TupleType) else None
        case "if":  # The branch that calls its own function has no type yet.
            branches: list[Type | None] = [*filter(None, known[1:])]
            if branches[1:] and contradict(*branches):
                raise ValueError("its branches differ")
            return reduce(either, branches) if branches else None
        case "var" | "constant":
            return known[0] if known else node.type
    return None


def _require_no_chance_fit(site: Site, reading: Reading) -> None:
    """Refuse a changed dim that fits a fixed one only by its value, such as a new size of 1."""

    def is_disguised(dim: Dim) -> TypeGuard[Size]:
        return isinstance(dim, Size) and (dim in (1, dim.old) or dim.has("batch"))

    def undisguised(dim: Dim) -> Dim:
        return dim * _STAND_IN if is_disguised(dim) else dim

    rule, tensors = record_of(site.node.op).type_rule, [*map(flattened, site.operands)]
    if rule and sum(map(len, tensors)) > 1 and any(map(is_disguised, dims_in(site.operands))):
        attributes = reading.change if isinstance(reading.change, dict) else {}
        try:
            rule(
                new_call(site.node, [with_dims(e, undisguised) for e in site.operands], attributes)
            )
        except UnknownError:
            return
        except MISFITS:
            raise ValueError("a dim that changes meets one that does not") from None


def _require_samples_apart(site: Site, type_: Type | None) -> None:
    """Refuse a result that has lost the batch of its first operand, or that has it twice."""
    counts = [
        sum(f.role == "batch" for dim in dims_in([each]) for f in getattr(dim, "factors", ()))
        for each in flattened(type_)
    ]
    is_known = type_ is not None and all(isinstance(dim, int) for dim in dims_in([type_]))
    had_it = any(map(has_batch, dims_in(site.operands[:1])))
    is_lost = had_it and is_known and not any(counts)
    if max(counts, default=0) > 1 or (is_lost and Fact.READS_SHAPE not in facts_of(site.node.op)):
        raise ValueError("it would mix the samples of the batch")


def _thinned(candidates: list[Candidate], dropped: Doubts) -> list[Candidate]:
    """Few enough candidates. The oldest choices are decided, and added to ``dropped``."""
    while len(candidates) > _MOST_CANDIDATES:
        steps = zip(*(each.path for each in candidates), strict=False)
        step = next(each for each in steps if len({choice.reading for choice in each}) > 1)
        dropped[step[0].node] = [*dict.fromkeys(choice.reading for choice in step)]
        pairs = zip(candidates, step, strict=True)
        candidates = [each for each, choice in pairs if choice.reading is step[0].reading]
    return candidates

"""What runs, profiles and diffs add to a picture."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.module import Module, main_of, mentioned
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef
from relayidx.ir.numbering import Key
from relayidx.matching.diff.changes import changes_between, move_text, place_of
from relayidx.view.labels import shape_of
from relayidx.view.wiring import value_of
from relayidx.words import Progress, counted, label, shortened

if TYPE_CHECKING:  # A plain picture needs no numpy.
    from relayidx.debug.result import Result
    from relayidx.debug.verdicts.faults import Fault
    from relayidx.matching.structure.vertices import Vertex
    from relayidx.ops.arrays import Array
    from relayidx.runs.run import Run

_MOST_MAPPED = 100  # A tensor's maps take up to 25 kB, and a page should stay at a few megabytes.
_SLOW_SHARE = 0.05  # At most twenty kernels stand out.
_ERROR = "relative error"
NEW = "new:"  # It starts a name of the other file in a diff.
_NUMBERED = re.compile(r"%\d+\b|meta\[relay\.Constant\]\[\d+\]")  # Names that shift in an edit.
_IN_A_REASON = re.compile(rf"{NEW}({_NUMBERED.pattern})(?: \(was [^)]*\))?")
# These lists have the gravest first, and the others go in the order of execution.
RANKED = ("Faults", "Suspects", "Time", "NaN or infinity")


class Mark(Enum):
    """What an overlay says of a node, the gravest first. A call shows the gravest in its body.

    Each mark has a sign, so that none rests on its colour.
    """

    WORST = "▲", "adds the most error", "#ffb3a8"
    FIRST = "▶", "where it starts", "#ffb3a8"
    FAULTY = "✗", "wrong by itself", "#ffb3a8"
    EARLIEST = "▷", "first to differ", "#ffd199"
    SUSPECT = "!", "suspect", "#ffd199"
    DIFFERS = "≠", "differs", "#ffe0db"
    NOT_FINITE = "∞", "NaN or infinity", "#ffe0db"
    REMOVED = "\N{MINUS SIGN}", "removed", "#ffe0db"
    ADDED = "+", "added", "#cdf2d4"
    CHANGED = "~", "changed", "#ffeaa7"
    MOVED = "»", "moved", "#e9defa"
    RETYPED = "↻", "has another type", "#e9defa"
    SLOW = "★", "slow", "#ffd199"
    SKIPPED = "?", "skipped", "#ffffff"
    AGREES = "✓", "agrees", "#e2f5e6"
    UNRECORDED = "○", "not recorded", "#ffffff"

    def __init__(self, sign: str, meaning: str, fill: str) -> None:
        self.sign, self.meaning, self.fill = sign, meaning, fill

    @property
    def css(self) -> str:
        return self.name.lower()

    @property
    def rank(self) -> int:
        """Its place among the marks, which is 0 for the gravest."""
        return list(Mark).index(self)

    def or_graver(self, other: Mark | None) -> Mark:
        return min(self, other or self, key=lambda mark: mark.rank)

    @property
    def from_outside(self) -> Mark:
        """The mark for the call around such a node, which is changed if the node is new or gone."""
        return Mark.CHANGED if self in (Mark.ADDED, Mark.REMOVED, Mark.MOVED) else self

    @property
    def is_quiet(self) -> bool:
        """Whether there is nothing to look at."""
        return self in (Mark.SKIPPED, Mark.AGREES, Mark.UNRECORDED)


class ListItem(NamedTuple):
    """A line of a list. It has no node if it is about something that is not drawn."""

    node: Node | None
    text: str


class Plot(NamedTuple):
    """A number for each node, which the page shows as a row of bars."""

    title: str
    values: dict[Node, float]


class Evidence(NamedTuple):
    """How one tensor is wrong. ``covers`` are the other nodes that may hold the cause."""

    fault: Fault
    covers: list[Node]
    maps: list[dict[str, Any]]


class Overlay:
    """The marks and remarks that are laid over a picture.

    In a diff, ``paired`` leads from the nodes of ``other`` to ours, and ``added`` have none.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.marks: dict[Node, Mark] = {}
        self.remarks: dict[Node, list[str]] = defaultdict(list)
        self.evidence: dict[Node, list[Evidence]] = defaultdict(list)
        self._maps: dict[tuple[Key, int | None], list[dict[str, Any]]] = {}
        self.headlines: list[str] = []
        self.notes: list[str] = []  # These are not drawn.
        self.lists: dict[str, list[ListItem]] = {}
        self.plots: list[Plot] = []
        self.other: Module | None = None
        self.paired: dict[Node, Node] = {}
        self.added: set[Node] = set()
        self.changed: set[Node] = set()

    def in_our_names(self, text: str) -> str:
        """A text of the other file, in which no number can pass for one of this file."""
        return _NUMBERED.sub(lambda found: str(self._ours(found[0]) or NEW + found[0]), text)

    def _ours(self, name: str) -> Node | None:
        """Our node for a name of the other file, if that is in a pair."""
        assert self.other
        return self.paired.get(self.other[name]) if name in self.other else None

    def _mark(self, node: Node, mark: Mark, *remarks: str) -> Node:
        node = value_of(node)
        self.marks[node] = mark.or_graver(self.marks.get(node))
        self.remarks[node] += remarks
        return node

    def _at(self, key: Key) -> Node:
        return value_of(mentioned(self.module, key))

    def _mark_unrecorded(self, recorded: Iterable[Node]) -> None:
        """Mark the calls that have no value. A function's result counts for its call."""
        seen = {node.source for node in recorded}
        seen.update([flow.shown_operands(each)[0] for each in seen if each.kind == "getitem"])
        for node in self.module.find():
            if node.kind == "call" and node.source not in seen:
                self._mark(node, Mark.UNRECORDED)

    def _keep_maps(self, node: Node, field: int | None, expected: Array, actual: Array) -> None:
        """Keep the maps of a wrong tensor, while a check or a comparison has its values."""
        from relayidx.view.maps import maps_of

        self._maps[node.key, field] = maps_of(TensorRef(node, field), expected, actual)

    def _show_evidence(self, faults: list[Fault]) -> None:
        """Attach each fault to its node. They come with the gravest first, and those get maps."""
        for position, fault in enumerate(faults):
            covers = [*map(self._at, fault.covers)] if fault.covers[1:] else []
            maps = self._maps.get((fault.node, fault.field), []) if position < _MOST_MAPPED else []
            self.evidence[self._at(fault.node)].append(Evidence(fault, covers, maps))
        if len(faults) > _MOST_MAPPED:
            self.headlines.append(f"only {_MOST_MAPPED} of {len(faults):,} wrong tensors have maps")

    def show_values(self, run: Run, progress: Progress) -> None:
        """Remark on each tensor of a run, and mark those with a NaN or an infinity."""
        from relayidx.runs import statistics

        found = list(statistics.summaries(run, progress))
        first_nan, recorded, bad = statistics.first_nan(found), [], []
        start = first_nan and value_of(first_nan)
        self.notes += run.notes
        for each in found:
            if node := each.tensor.node:
                text = each.text(with_shape=False, with_time=False)
                recorded.append(node := value_of(node))
                self.remarks[node].append(text)
                if each.nan or each.inf:
                    mark = Mark.FIRST if node is start else Mark.NOT_FINITE
                    bad.append(ListItem(self._mark(node, mark), text))
        self._mark_unrecorded(recorded)
        self.lists["NaN or infinity"] = sorted(bad, key=lambda each: each.node is not start)
        count = counted(len({*filter(flow.has_line, recorded)}), "recorded node")
        self.headlines.append(
            f"the first NaN is in {first_nan}" if first_nan else f"no NaN in {count}"
        )

    def show_check(self, run: Run, inputs: Mapping[str, Any] | None, **settings: Any) -> None:
        """Mark the nodes of a run that are wrong by themselves."""
        from relayidx.debug.check import check, tally_line
        from relayidx.debug.verdicts.metrics import size_of

        found = check(run, inputs, watch=self._keep_maps, **settings)
        self.notes += found.notes
        for key in found.checked:
            self._mark(self._at(key), Mark.AGREES)
        faults = sorted(found.errors, key=size_of, reverse=True)
        self.lists["Faults"] = [
            ListItem(self._mark(self._at(each.node), Mark.FAULTY, str(each)), _gist(each))
            for each in faults
        ]
        self.lists["Skipped"] = [
            ListItem(self._mark(self._at(key), Mark.SKIPPED, why), why)
            for key, why in found.skipped.items()
        ]
        self._mark_unrecorded(map(self._at, (*found.checked, *found.skipped)))
        errors = {self._at(key): 0.0 for key in found.checked}
        errors.update((self._at(each.node), size_of(each)) for each in found.errors)
        self.plots.append(Plot(_ERROR, errors))
        self.headlines += [*_no_verdict(found), tally_line(found)]
        self._show_evidence(faults)

    def show_comparison(self, a: Run, b: Run, **settings: Any) -> None:
        """Mark where two runs differ, and the nodes that add the most error."""
        from relayidx.debug.compare import compare
        from relayidx.debug.comparison import SUSPECTS_SHOWN, coverage, differing_inputs, gap
        from relayidx.debug.verdicts.metrics import percent, size_of

        found = compare(a, b, watch=self._keep_maps, **settings)
        self.notes += found.notes
        differing, errors = [], dict[Node, float]()
        worst = next(iter(found.suspects), None)
        first = found.first if found.first in found.suspects else None
        starts = dict.fromkeys(found.inputs, Mark.FIRST)  # Unless a node is to blame.
        if first is not None:
            starts = {first: Mark.FIRST if worst == first else Mark.EARLIEST}
        for pair in found.pairs:
            node = self._at(pair.node)
            errors[node] = max(errors.get(node, 0), size_of(pair))
            if pair.differing:
                mark = starts.get(pair.node, Mark.DIFFERS)
                differing.append(ListItem(self._mark(node, mark, str(pair)), str(pair)))
            elif flow.has_line(node):
                self._mark(node, Mark.AGREES)
        added = {pair.node: percent(pair.added_error) for pair in found.pairs}
        self.lists["Suspects"] = [ListItem(self._at(k), f"adds {added[k]}") for k in found.suspects]
        for rank, key in enumerate(found.suspects[:SUSPECTS_SHOWN], 1):
            is_worst = key == worst != first
            node = self._mark(self._at(key), Mark.WORST if is_worst else Mark.SUSPECT)
            self.remarks[node].insert(0, f"suspect {rank}: adds {added[key]}")
        self.lists["Differ"] = differing
        for key, why in found.skipped.items():
            self._mark(self._at(key), Mark.UNRECORDED, why)
        self._mark_unrecorded(errors)
        computed = {node: error for node, error in errors.items() if flow.has_line(node)}
        self.plots.append(Plot(_ERROR, computed))
        self.headlines += differing_inputs(found)
        if worst is not None and worst != first:
            self.headlines.append(f"{label(worst)} adds the most error: {added[worst]}")
        start = [] if first is None else [f"first to differ: {label(first)}"]
        self.headlines += [*_no_verdict(found), *start, *gap(found), *coverage(found)]
        ranks = {key: rank for rank, key in enumerate(found.suspects)}
        wrong = (each for each in found.errors if each.node in found.diverging)
        self._show_evidence(sorted(wrong, key=lambda each: ranks.get(each.node, len(ranks))))

    def show_times(self, profile: PathLike, fused: Module | None, run: Run | None) -> None:
        """Remark on the time of each kernel, and mark the slow ones."""
        from relayidx.debug.profiles.times import kernel_times, time_remarks

        times, notes = kernel_times(self.module, profile, fused, run)
        totals: dict[Node, float] = defaultdict(float)
        self.lists["Time"] = []
        for timed in sorted(times, key=lambda each: -each.time.microseconds):
            leader = value_of(timed.nodes[0]) if timed.nodes else None
            self.lists["Time"].append(ListItem(leader, str(timed)))
            if leader:
                totals[leader] += timed.time.microseconds
            # A composite must not look slow for a call that another one's kernel has taken in.
            for node in timed.nodes:
                is_own = node.parent in (timed.nodes[0].parent, self.module.main)
                if is_own and timed.time.share >= _SLOW_SHARE:
                    self._mark(node, Mark.SLOW)
        for node, text in time_remarks(times):
            self.remarks[value_of(node)].append(text)
        self.plots.append(Plot("microseconds", totals))
        total = sum(each.time.microseconds for each in times)
        self.headlines += [f"{counted(len(times), 'kernel')} take {total:,.1f} us", *notes]

    def show_changes(self, other: Module) -> None:
        """Mark what another module changes, and keep the nodes that it adds."""
        changes = changes_between(self.module, other)
        self.other, paired = other, changes.paired
        pairs = ((x.node, paired[x].node) for x in changes.matched)
        self.paired = {y: x for x, y in pairs if x and y}
        if (ours := main_of(self.module)) and (theirs := main_of(other)):
            self.paired[theirs] = ours
        self.added = {node for node in other.walk() if node not in self.paired}

        def entry(vertex: Vertex, mark: Mark, *remarks: str) -> ListItem:
            node = vertex.node and self.paired.get(value_of(vertex.node), value_of(vertex.node))
            if node and (flow.has_line(node) or node.name is not None):
                self.changed.add(self._mark(node, mark, *remarks))
                return ListItem(node, "; ".join(remarks))
            return ListItem(None, " ".join([label(vertex.key), *remarks]))

        def our_name(found: re.Match[str]) -> str:
            return str(self._ours(found[1]) or found[0])

        def move(x: Vertex) -> str:
            old, new = x.node, paired[x].node
            assert old and new
            return move_text(place_of(old), place_of(new))

        self.lists["Changed"] = [
            entry(x, Mark.CHANGED, *(_IN_A_REASON.sub(our_name, each.text) for each in reasons))
            for x, reasons in changes.reasons.items()
        ]
        self.lists["Retyped"] = [
            entry(x, Mark.RETYPED, f"now {shape_of(new)}")
            for x in changes.matched
            if (old := x.node) and (new := paired[x].node) and not isinstance(old, Function)
            if old.type and new.type and shape_of(old) != shape_of(new)
            if not any(each.gist == "type" for each in changes.reasons.get(x, ()))
        ]
        self.lists["Removed"] = [entry(x, Mark.REMOVED) for x in changes.removed]
        self.lists["Moved"] = [entry(x, Mark.MOVED, move(x)) for x in changes.moved]
        self.lists["Added"] = [entry(y, Mark.ADDED) for y in changes.added]
        name = shortened(os.path.basename(other.name), 100)
        own = "%N" if other.language == "Relay" else "NAME"
        self.headlines += [f"in {name}: {changes.tally()}", f"its own nodes are called {NEW}{own}"]
        self.headlines += [f"could not compare {each}" for each in changes.uncompared()]


def _no_verdict(found: Result) -> list[str]:
    return [f"no verdict: {found.advice}"] if found.status == "unknown" else []


def _gist(fault: Fault) -> str:
    return str(fault.symptoms[0] if fault.symptoms else fault)

"""What runs, profiles and diffs add to a picture."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.module import Module, main_of, mentioned, share_nodes
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef, tensors_in
from relayidx.ir.numbering import Key
from relayidx.matching.diff.changes import changes_between, move_text, place_of
from relayidx.view.labels import shape_of
from relayidx.view.wiring import value_of
from relayidx.words import Progress, counted, label, with_both_ends

if TYPE_CHECKING:  # A plain picture needs no numpy.
    from relayidx.debug.comparison import Comparison
    from relayidx.debug.result import Result
    from relayidx.debug.verdicts.faults import Fault
    from relayidx.matching.structure.vertices import Vertex
    from relayidx.ops.arrays import Array
    from relayidx.runs.run import Run

_MOST_MAPPED = 100  # A tensor's maps take up to 25 kB, and a page should stay at a few megabytes.
_SLOW_SHARE = 0.05  # At most twenty kernels stand out.
_ERROR = "relative error"
NEW = "new:"  # It starts a name of the other file in a diff.
_MOST_NAMED = 6  # More names would not fit on a headline's line.
Words = Sequence[str | Node]  # A remark in pieces. The picture names its nodes, of either file.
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
    words: Words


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
    Where two runs are of different programs, ``twins`` says what each node was compared with.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.marks: dict[Node, Mark] = {}
        self.remarks: dict[Node, list[Words]] = defaultdict(list)
        self.twins: dict[Node, list[str]] = defaultdict(list)
        self.evidence: dict[Node, list[Evidence]] = defaultdict(list)
        self._maps: dict[tuple[Key, int | None], list[dict[str, Any]]] = {}
        self.headlines: list[Words] = []
        self.notes: list[str] = []  # These are not drawn.
        self.lists: dict[str, list[ListItem]] = {}
        self.plots: list[Plot] = []
        self.other: Module | None = None
        self.paired: dict[Node, Node] = {}
        self.added: set[Node] = set()
        self.changed: set[Node] = set()

    def _say(self, *headlines: str) -> None:
        self.headlines += [[each] for each in headlines]

    def _list(self, title: str, items: Iterable[ListItem]) -> None:
        """Keep a list with one line for each node, as the headlines count nodes and not tensors."""
        by_node: dict[Node | None, list[Words]] = defaultdict(list)
        for node, words in items:
            by_node[node].append(words)
        self.lists[title] = [ListItem(node, _joined(each)) for node, each in by_node.items()]

    def _mark(self, node: Node, mark: Mark, *remarks: Words) -> Node:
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

    def _mark_makers(self, wrong: Iterable[TensorRef], weaker: Mark) -> None:
        """Hand a call's mark in to the nodes that give its value, such as the last composite.

        Where calls before such a node were not recorded, it gets a mark that does not blame it.
        """
        agreeing = [node for node, mark in self.marks.items() if mark is Mark.AGREES]
        for ref in (*(each for node in agreeing for each in tensors_in(node)), *wrong):
            mark = self.marks[ref.node]
            for inner in _makers(ref):
                if self.marks.get(inner, Mark.UNRECORDED) is not Mark.UNRECORDED:
                    continue
                beside = {*inner.parent.calls} - {inner} if inner.parent else ()
                if not mark.is_quiet and Mark.UNRECORDED in map(self.marks.get, beside):
                    mark = weaker
                self._mark(inner, mark, ["it gives the value of ", ref.node])

    def _refs(self, faults: Iterable[Fault]) -> list[TensorRef]:
        return [TensorRef(self._at(each.node), each.field) for each in faults]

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
            self._say(f"only {_MOST_MAPPED} of {len(faults):,} wrong tensors have maps")

    def show_values(self, run: Run, progress: Progress) -> None:
        """Remark on each tensor of a run, and mark those with a NaN or an infinity."""
        from relayidx.runs import statistics

        found = list(statistics.summaries(run, progress))
        first_nan, recorded, bad, wrong = statistics.first_nan(found), [], [], []
        start = first_nan and value_of(first_nan)
        self.notes += run.notes
        for each in found:
            if node := each.tensor.node:
                text = each.text(with_shape=False, with_time=False)
                recorded.append(node := value_of(node))
                self.remarks[node].append([text])
                if each.nan or each.inf:
                    mark = Mark.FIRST if node is start else Mark.NOT_FINITE
                    bad.append(ListItem(self._mark(node, mark), [text]))
                    wrong.append(TensorRef(node, each.tensor.field))
        self._mark_unrecorded(recorded)
        self._mark_makers(wrong, Mark.NOT_FINITE)
        self._list("NaN or infinity", sorted(bad, key=lambda each: each.node is not start))
        count = counted(len({*filter(flow.has_line, recorded)}), "recorded node")
        self.headlines.append(
            ["the first NaN is in ", first_nan] if first_nan else [f"no NaN in {count}"]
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
        for each in faults:
            self._mark(self._at(each.node), Mark.FAULTY, [str(each)])
        self._list("Faults", (ListItem(self._at(each.node), [_gist(each)]) for each in faults))
        self.lists["Skipped"] = [
            ListItem(self._mark(self._at(key), Mark.SKIPPED, [why]), [why])
            for key, why in found.skipped.items()
        ]
        self._mark_unrecorded(map(self._at, (*found.checked, *found.skipped)))
        self._mark_makers(self._refs(faults), Mark.DIFFERS)
        errors = {self._at(key): 0.0 for key in found.checked}
        errors.update((self._at(each.node), size_of(each)) for each in found.errors)
        self.plots.append(Plot(_ERROR, errors))
        self._say(*_no_verdict(found), tally_line(found))
        self._show_evidence(faults)

    def show_comparison(self, a: Run, b: Run, **settings: Any) -> None:
        """Mark where two runs differ, and the nodes that add the most error."""
        from relayidx.debug.compare import compare
        from relayidx.debug.comparison import SUSPECTS_SHOWN, coverage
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
                differing.append(ListItem(self._mark(node, mark, [str(pair)]), [str(pair)]))
            elif flow.has_line(node):
                self._mark(node, Mark.AGREES)
        added = {pair.node: percent(pair.added_error) for pair in found.pairs}
        self.lists["Suspects"] = [
            ListItem(self._at(key), [f"adds {added[key]}"]) for key in found.suspects
        ]
        for rank, key in enumerate(found.suspects[:SUSPECTS_SHOWN], 1):
            is_worst = key == worst != first
            node = self._mark(self._at(key), Mark.WORST if is_worst else Mark.SUSPECT)
            self.remarks[node].insert(0, [f"suspect {rank}: adds {added[key]}"])
        self._list("Differ", differing)
        for key, why in found.skipped.items():
            self._mark(self._at(key), Mark.UNRECORDED, [why])
        self._mark_unrecorded(errors)
        self._mark_makers(self._refs(found.errors), Mark.DIFFERS)
        computed = {node: error for node, error in errors.items() if flow.has_line(node)}
        self.plots.append(Plot(_ERROR, computed))
        self._say_where(found, added)
        self._say(*coverage(found))
        self._name_runs(a, b, found)
        ranks = {key: rank for rank, key in enumerate(found.suspects)}
        wrong = (each for each in found.errors if each.node in found.diverging)
        self._show_evidence(sorted(wrong, key=lambda each: ranks.get(each.node, len(ranks))))

    def _say_where(self, found: Comparison, added: dict[Key, str]) -> None:
        """The headlines on where two runs part."""
        from relayidx.debug.comparison import differing_inputs, gap, gap_in_the_other

        if inputs := _listed([*map(self._at, found.inputs)]):
            ending = "), and so does all that follows from them"
            self.headlines.append(["the inputs differ (", *inputs, ending])
        else:
            self._say(*differing_inputs(found))
        if found.suspects and (worst := found.suspects[0]) != found.first:
            self.headlines.append([self._at(worst), f" adds the most error: {added[worst]}"])
        self._say(*_no_verdict(found))
        if found.first is None or found.first not in found.suspects:
            return
        self.headlines.append(["first to differ: ", first := self._at(found.first)])
        if gap(found):
            after = _listed([*map(self._at, found.last_agreeing)]) or ["the inputs"]
            unseen = f", with {counted(len(found.unseen), 'call')} not compared"
            self.headlines.append(["the fault lies between ", *after, " and ", first, unseen])
        self._say(*gap_in_the_other(found))

    def _name_runs(self, a: Run, b: Run, found: Comparison) -> None:
        """Say which run is expected and, if the other is of another program, its file and nodes."""
        expected, actual = _file_names(a.name, b.name)
        expected, actual = expected or "the first run", actual or "the second run"
        if not share_nodes(a.module, b.module):
            _, program = _file_names(a.module.name, b.module.name)
            actual += f", of {program}"
            for pair in found.pairs:
                twin = f"{label(pair.other)} in {program}, tied by {', '.join(pair.evidence)}"
                self.twins[self._at(pair.node)].append(twin)
        self._say(f"expected: {expected}; actual: {actual}")

    def show_times(self, profile: PathLike, fused: Module | None, run: Run | None) -> None:
        """Remark on the time of each kernel, and mark the slow ones."""
        from relayidx.debug.profiles.times import kernel_times, time_remarks

        times, notes = kernel_times(self.module, profile, fused, run)
        totals: dict[Node, float] = defaultdict(float)
        self.lists["Time"] = []
        for timed in sorted(times, key=lambda each: -each.time.microseconds):
            said, others = timed.remark
            leader = value_of(timed.nodes[0]) if timed.nodes else None
            self.lists["Time"].append(ListItem(leader, [said, *_listed(others)]))
            if leader:
                totals[leader] += timed.time.microseconds
            # A composite must not look slow for a call that another one's kernel has taken in.
            for node in timed.nodes:
                is_own = node.parent in (timed.nodes[0].parent, self.module.main)
                if is_own and timed.time.share >= _SLOW_SHARE:
                    self._mark(node, Mark.SLOW)
        for node, said, others in time_remarks(times):
            self.remarks[value_of(node)].append([said, *_listed(others)])
        self.plots.append(Plot("microseconds", totals))
        total = sum(each.time.microseconds for each in times)
        self._say(f"{counted(len(times), 'kernel')} take {total:,.1f} us", *notes)

    def show_changes(self, other: Module) -> None:
        """Mark what another module changes, and keep the nodes that it adds."""
        changes = changes_between(self.module, other)
        self.other, paired = other, changes.paired
        pairs = ((x.node, paired[x].node) for x in changes.matched)
        self.paired = {y: x for x, y in pairs if x and y}
        if (ours := main_of(self.module)) and (theirs := main_of(other)):
            self.paired[theirs] = ours
        self.added = {node for node in other.walk() if node not in self.paired}

        def entry(vertex: Vertex, mark: Mark, *remarks: Words) -> ListItem:
            node = vertex.node and self.paired.get(value_of(vertex.node), value_of(vertex.node))
            if node and (flow.has_line(node) or node.name is not None):
                self.changed.add(self._mark(node, mark, *remarks))
                return ListItem(node, _joined(remarks))
            return ListItem(None, _joined([[node or label(vertex.key)], *remarks], " "))

        def move(x: Vertex) -> str:
            old, new = x.node, paired[x].node
            assert old and new
            return move_text(place_of(old), place_of(new))

        self.lists["Changed"] = [
            entry(x, Mark.CHANGED, *(each.words or [each.text] for each in reasons))
            for x, reasons in changes.reasons.items()
        ]
        self.lists["Retyped"] = [
            entry(x, Mark.RETYPED, [f"now {shape_of(new)}"])
            for x in changes.matched
            if (old := x.node) and (new := paired[x].node) and not isinstance(old, Function)
            if old.type and new.type and shape_of(old) != shape_of(new)
            if not any(each.gist == "type" for each in changes.reasons.get(x, ()))
        ]
        self.lists["Removed"] = [entry(x, Mark.REMOVED) for x in changes.removed]
        self.lists["Moved"] = [entry(x, Mark.MOVED, [move(x)]) for x in changes.moved]
        self.lists["Added"] = [entry(y, Mark.ADDED) for y in changes.added]
        _, name = _file_names(self.module.name, other.name)
        own = "%N" if other.language == "Relay" else "NAME"
        self._say(f"in {name}: {changes.tally()}", f"its own nodes are called {NEW}{own}")
        self._say(*(f"could not compare {each}" for each in changes.uncompared()))


def _makers(ref: TensorRef) -> list[Node]:
    """The nodes inside a call that hold its tensor, from the outside in."""
    source = ref.source
    found, node = list[Node](), source.node
    while node.parent and node.parent is not ref.node.parent and node not in found:
        if flow.has_line(node) and TensorRef(node, source.field).source == source:
            found.insert(0, node)
        if not (call := flow.only_call(node.parent)):
            break
        node = call
    return found


def _joined(remarks: Iterable[Words], separator: str = "; ") -> Words:
    return [each for words in remarks for each in (separator, *words)][1:]


def _listed(nodes: list[Node]) -> Words:
    more = [[f"and {len(nodes) - _MOST_NAMED:,} more"]] if nodes[_MOST_NAMED:] else []
    return _joined([*([node] for node in nodes[:_MOST_NAMED]), *more], ", ")


def _file_names(*paths: str) -> list[str]:
    """The last part of each path, or all of it if those are alike."""
    names = [os.path.basename(each.rstrip("/")) for each in paths]
    return [with_both_ends(each, 100) for each in (names if len({*names}) > 1 else paths)]


def _no_verdict(found: Result) -> list[str]:
    return [f"no verdict: {found.advice}"] if found.status == "unknown" else []


def _gist(fault: Fault) -> str:
    return str(fault.symptoms[0] if fault.symptoms else fault)

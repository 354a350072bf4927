"""A Diff and its report, which has every line or sums up what repeats."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.records import plain
from relayidx.ir.numbering import Key
from relayidx.matching.diff.changes import (
    Changes,
    changes_between,
    enclosing_functions,
    in_the_later,
    move_text,
    place_of,
    totals,
)
from relayidx.matching.structure.rewrites import Replacement, operators, rewrites
from relayidx.matching.structure.vertices import Vertex
from relayidx.pretty import WIDTH, statements
from relayidx.words import counted, shortened, table

_WIDTH = 200  # Where a list of nodes or a data type's text is cut: at about two lines.
_PLACES_SHOWN = 5  # As many as fit at the end of a line.
_NOUNS = {"var": "variable", "getitem": "projection"}
_MOST_SPELT_OUT = 4  # Repeats are summed up if they would take more lines than this.


@dataclass(frozen=True, kw_only=True)
class Diff:
    """What changed between two graphs. It is true if they differ, and ``str`` gives its report.

    A pair is a node's key in the first graph and in the second. ``matched`` has all pairs. Among
    those, the ``changed`` have ``reasons``, the ``retyped`` only got another type from an operand,
    and the ``moved`` are now in another function. ``evidence`` says why two nodes were paired.
    It and ``reasons`` go by the node in the first graph.
    """

    added: list[Key]
    removed: list[Key]
    changed: list[tuple[Key, Key]]
    matched: list[tuple[Key, Key]]
    retyped: list[tuple[Key, Key]]
    moved: list[tuple[Key, Key]]
    reasons: dict[Key, list[str]]
    evidence: dict[Key, str] = field(repr=False)
    _changes: Changes = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        return self.report()

    def report(self, *, full: bool = False, width: int = WIDTH) -> str:
        """The changes as text. What repeats is summed up; ``full`` lists every change."""
        return _report(self._changes, full, width)

    def stat(self) -> str:
        """A table of the ``totals``."""
        rows = [[*map(str, counts.values()), op] for op, counts in self.totals.items()]
        return "\n".join(table([["added", "removed", "changed", "moved", ""], *rows], right=4))

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx diff --json`` prints."""
        return {
            **plain(self),
            "reasons": [self.reasons[old] for old, _ in self.changed],
            "evidence": [self.evidence[old] for old, _ in self.matched],
            "totals": self.totals,
            "uncompared": self.uncompared,
        }

    @property
    def uncompared(self) -> list[str]:
        """What could not be compared since a text lacks it, such as the values of constants."""
        return self._changes.uncompared()

    @property
    def totals(self) -> dict[str, dict[str, int]]:
        """How many nodes of each operator were added, removed, changed and moved."""
        return totals(self._changes)


def diff(a: Module, b: Module) -> Diff:
    """Find what changed between two graphs, whatever their numbers and generated names.

    Args:
        a: The earlier graph.
        b: The later one.

    Returns:
        A Diff, which is true if they differ.

    >>> relayidx.diff(relayidx.parse("exp(%x)"), relayidx.parse("%7 = abs(%x); exp(%7)")).added
    [7]
    """
    if not (isinstance(a, Module) and isinstance(b, Module)):
        raise RelayIdxError("diff takes two Modules; get them from relayidx.load or parse")
    changes = changes_between(a, b)

    def keys(vertices: Iterable[Vertex]) -> list[tuple[Key, Key]]:
        return [(vertex.key, changes.paired[vertex].key) for vertex in vertices]

    return Diff(
        added=[vertex.key for vertex in changes.added],
        removed=[vertex.key for vertex in changes.removed],
        changed=keys(changes.reasons),
        matched=keys(changes.matched),
        retyped=keys(changes.retyped),
        reasons={x.key: [each.text for each in found] for x, found in changes.reasons.items()},
        _changes=changes,
        evidence={vertex.key: changes.evidence[vertex] for vertex in changes.matched},
        moved=keys(changes.moved),
    )


def _report(changes: Changes, full: bool, width: int) -> str:
    """The text of a diff. What repeats is summed up, unless it is ``full``."""
    uncompared = " or ".join(changes.uncompared())
    but = f", but could not compare {uncompared}" if uncompared else ""
    if not changes:
        return f"no differences{but}"
    summary = _Summary(changes, full)
    lines = [*summary.lines]
    gone = [("- ", x) for x in changes.removed if x not in summary.told]
    new = [("+ ", y) for y in changes.added if y not in summary.told]
    lines += _quoted([*gone, *new], width, with_users=True)
    for x, reasons in changes.reasons.items():
        if x not in summary.told:
            y = changes.paired[x]
            lines.append(f"~ {_both_names(x, y)}: {'; '.join(each.text for each in reasons)}")
            if changes.a.relax and not x.node:
                from relayidx.text.relax.canonical import changed_lines

                texts = changes.a.text_of(x), changes.b.text_of(y)
                lines += [f"    {line}" for line in changed_lines(*texts)]
            elif not x.is_variable:
                lines += _quoted([("    - ", x), ("    + ", y)], width)
    if changes.retyped:
        count, first = counted(len(changes.retyped), "node"), changes.retyped[0]
        lines.append(f"the new type flows on to {count}, from {first}")
    return "\n".join([*lines, changes.tally() + but])


class _Summary:
    """The part of a diff that repeats, summed up.

    ``lines`` say all that there is to say of the vertices that are ``told``.
    """

    def __init__(self, changes: Changes, full: bool) -> None:
        self._changes = changes
        self.lines: list[str] = []
        self.told: set[Vertex] = set()
        if full:
            pairs = ((x, changes.paired[x]) for x in changes.moved)
            self.lines = [f"> {_both_names(x, y)} {self._move(x)}" for x, y in pairs]
        else:
            self._tell_moves()
            self._tell_rewrites()
            self._tell_changes()

    def _move(self, x: Vertex, depth: int | None = None) -> str:
        """The words for a move, which name at most ``depth`` of the functions that it entered."""
        before, after = map(place_of, self._changes.moved[x])
        entered = [name for name in after if name not in before]
        return move_text(before, (*entered[:depth], *before) if entered else after)

    def _tell_moves(self) -> None:
        changes, functions = self._changes, defaultdict(list)
        for x, (old, new) in changes.moved.items():
            functions[old.parent, new.parent].append(x)
        alike: dict[tuple[str, str], list[list[Vertex]]] = defaultdict(list)
        for moved in functions.values():
            alike[", ".join(operators(moved)) or moved[0].op, self._move(moved[0], 1)].append(moved)
        for (ops, move), groups in alike.items():
            if len(groups) == 1:
                self.lines.append(f"> {_ranges(groups[0])} {self._move(groups[0][0])}")
            else:
                self.lines.append(f"> {shortened(ops, 100)} {move}, {_times(map(_ranges, groups))}")
        homes = {f for pair in changes.moved.values() for n in pair for f in enclosing_functions(n)}
        for mark, side in (("-", changes.removed), ("+", changes.added)):
            if plumbing := [v for v in side if v.node and _is_plumbing(v.node, homes)]:
                kinds = Counter(_NOUNS.get(str(each.kind), str(each.kind)) for each in plumbing)
                listed = ", ".join(counted(count, kind) for kind, count in kinds.items())
                self.lines.append(f"{mark} {listed} around the calls that moved")
                self.told.update(plumbing)

    def _tell_rewrites(self) -> None:
        changes = self._changes
        kept = {x: y for x, y in changes.paired.items() if x.op == y.op}
        alike: dict[Hashable, list[Replacement]] = defaultdict(list)
        for each in rewrites(changes.a, changes.b, kept | {v: v for v in self.told}):
            is_a_change = len(each.old) == len(each.new) == 1 and each.old[0] in changes.paired
            if not is_a_change:
                alike[str(each), _sorted_ops(each.old), _sorted_ops(each.new)].append(each)
        for group in alike.values():
            members = [vertex for each in group for vertex in (*each.old, *each.new)]
            if len(group) > 1 and len(members) > _MOST_SPELT_OUT:
                mark = "~" if group[0].old and group[0].new else "-" if group[0].old else "+"
                firsts = (_first(each.old or each.new) for each in group)
                places = [v if group[0].old or not v.node else in_the_later(v.node) for v in firsts]
                self.lines.append(f"{mark} {group[0]}, {_times(places)}")
                self.told.update(members)

    def _tell_changes(self) -> None:
        alike, paired = defaultdict(list), self._changes.paired
        for x, reasons in self._changes.reasons.items():
            replaced = {each for each in (*x.inputs, *paired[x].inputs) if each not in paired}
            if all(each.follows for each in reasons) and replaced <= self.told:
                self.told.add(x)
            elif x not in self.told and (x.node or not self._changes.a.relax):  # TIR is quoted.
                alike[x.op, "; ".join(each.gist for each in reasons)].append(x)
        for (op, gist), group in alike.items():
            if 2 * len(group) > _MOST_SPELT_OUT:
                self.lines.append(f"~ {op}: {gist}, {_times(group)}")
                self.told.update(group)


def _is_plumbing(node: Node, functions: Container[Node | None]) -> bool:
    """Whether it is one of these functions, or only carries values into or out of them."""
    if node.kind == "getitem":
        node = flow.shown_operands(node)[0]
    elif node.kind == "var":
        return node.owner in functions or flow.let_value(node) in functions
    elif node.kind == "tuple":
        return node.parent in functions and bool(node.parent and node.parent.result is node)
    return node in functions or node.target in functions


def _sorted_ops(vertices: list[Vertex]) -> tuple[str, ...]:
    return tuple(sorted(vertex.op for vertex in vertices))


def _times(places: Iterable[object]) -> str:
    listed = list(places)
    return f"{len(listed)} times: {_first_few(listed)}"


def _first_few(names: Sequence[object]) -> str:
    shown = [*names[:_PLACES_SHOWN], "..."] if len(names) > _PLACES_SHOWN else names
    return ", ".join(map(str, shown))


def _first(vertices: list[Vertex]) -> Vertex:
    return next((each for each in vertices if each.kind == "call"), vertices[0])


def _ranges(vertices: list[Vertex]) -> str:
    """Their names, with each run of indices as its ends, such as ``%0 to %2 and %7``."""

    def run_of(pair: tuple[int, Vertex]) -> Hashable:
        position, vertex = pair
        index = vertex.node.index if vertex.node else None
        return vertex if index is None else index - position

    ranges = []
    for _, run in groupby(enumerate(vertices), run_of):
        first, *others = (vertex for _, vertex in run)
        ranges.append(f"{first} to {others[-1]}" if others else str(first))
    return shortened(" and ".join(ranges), _WIDTH)


def _both_names(x: Vertex, y: Vertex) -> str:
    return str(x) if x.key == y.key else f"{x} (now {y})"


def _brief(definition: Vertex) -> str:
    """A definition that is only text. The names in a TIR function of Relax's are ours."""
    if definition.attrs.startswith("@T.prim_func"):
        return f"def {str(definition)[1:]}(...): ...  # TIR"
    return shortened(definition.attrs, _WIDTH)


def _quoted(marked: list[tuple[str, Vertex]], width: int, *, with_users: bool = False) -> list[str]:
    """The statement of each vertex, with its mark before every line. Marks are equally long."""
    remarks = {}
    for _, vertex in marked:
        if with_users and vertex.node and vertex.users:
            users = dict.fromkeys(str(user) for user, _ in vertex.users)
            remarks[vertex.node] = [f"feeds {_first_few([*users])}"]
    nodes = [vertex.node for _, vertex in marked if vertex.node]
    blocks = iter(statements(nodes, width - len(marked[0][0]), remarks) if nodes else ())
    return [
        mark + line
        for mark, vertex in marked
        for line in (next(blocks) if vertex.node else [_brief(vertex)])
    ]

"""What one pass did to each node. Only pairs that need no judgement count as the same node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.matching.diff.attributes import attribute_changes, type_change
from relayidx.matching.diff.changes import (
    enclosing_functions,
    move_text,
    operand_change,
    place_of,
    role_of,
)
from relayidx.matching.structure.dataflow import Inlined
from relayidx.matching.structure.pairs import Pairs
from relayidx.matching.structure.rewrites import Replacement, operand_pairs, operators, rewrites
from relayidx.matching.structure.vertices import Literal, Slot, Vertex

_LARGEST_REWRITE = 32  # Past so many operators, to be among them says nothing of a node.


@dataclass(frozen=True, eq=False)
class Fate:
    """What one pass made of some nodes.

    ``old`` became ``new``. ``summary`` is empty if nothing but their numbers changed.
    """

    old: list[Node]
    new: list[Node]
    summary: str
    is_lost: bool = False


class Succession:
    """What one pass did to each node. Call it with a node of either program for its Fate."""

    def __init__(self, before: Module, after: Module) -> None:
        self._a, self._b = Inlined(before, digests=False), Inlined(after, digests=False)
        self._paired = _without_coincidences(Pairs(self._a, self._b, judge=False).paired)
        self._record_rewrites()
        for fate in _lowered(before, after):
            self._record(fate)

    def _record_rewrites(self) -> None:
        self._kept_histories = {x.history for x in self._a.all if x in self._paired and x.inputs}
        self._fates: dict[Node, Fate] = {}
        for rewrite in rewrites(self._a, self._b, self._paired):
            self._record(self._rewritten(rewrite))
        self._record_merges()

    def __call__(self, node: Node) -> Fate:
        if fate := self._fates.get(node):
            return fate
        vertex = self._a.of.get(node) or self._b.of.get(node)
        if vertex is None:
            return Fate([], [], f"lost {node}, which does not lead to the result", is_lost=True)
        if vertex not in self._paired:
            originals = [x for x in self._a.all if x.history == vertex.history]
            return Fate(_nodes(originals), [node], f"{vertex.op} was copied")
        x = vertex if node in self._a.of else self._paired[vertex]
        y = self._paired[x]
        changes = "; ".join(self._changes(x, y))
        return Fate(_nodes([x]), _nodes([y]), changes and f"{x.op}: {changes}")

    def places(self, nodes: list[Node]) -> list[Node]:
        """What to ask about, for some nodes of either program."""
        return nodes

    def upstream(self, node: Node) -> list[Node]:
        return flow.upstream(node)

    def operands(self, node: Node) -> list[Node]:
        """The operands of a node that are the results of calls."""
        return [each.source for each in flow.shown_operands(node) if each.source.kind == "call"]

    def _record(self, fate: Fate) -> None:
        self._fates.update(dict.fromkeys([*fate.old, *fate.new], fate))

    def _rewritten(self, rewrite: Replacement) -> Fate:
        # A pass may copy an operand on its way, and that copy is not what the node became.
        made = [each for each in rewrite.new if each.history not in self._kept_histories]
        if rewrite.old and made:
            rewrite = replace(rewrite, new=made)
        old, new, count = _nodes(rewrite.old), _nodes(rewrite.new), len(operators(rewrite.old))
        if count > _LARGEST_REWRITE and new:
            why = f"lost it among {count} operators that were rewritten together"
            return Fate(old, new, why, is_lost=True)
        return Fate(old, new, str(rewrite))

    def _record_merges(self) -> None:
        """Record the nodes whose users now read another one that is computed alike."""
        paired, merged_into = self._paired, dict[Vertex, Vertex]()
        for x in reversed(self._a.all):
            y = paired.get(x) or merged_into.get(x)
            for p, q in operand_pairs(x, y) if y else ():
                if isinstance(p, Literal) or isinstance(q, Literal) or p in paired:
                    continue
                if q in paired and paired[q].history == p.history and not p.is_variable:
                    merged_into[p] = q
        merged = defaultdict(list)
        for x, y in merged_into.items():
            merged[y].append(x)
        for y, xs in merged.items():
            summary = f"{y.op} was merged with an equal node"
            self._record(Fate(_nodes([paired[y], *xs]), _nodes([y]), summary))

    def _changes(self, x: Vertex, y: Vertex) -> Iterator[str]:
        assert x.node and y.node
        if x.op != y.op:
            yield f"became {y.op}"
        yield from attribute_changes(x, y)
        for position, (p, q) in enumerate(operand_pairs(x, y)):
            ours, theirs = x.parts[position], y.parts[position]
            if self._is_rewired(p, q):
                was = self._paired.get(q) if isinstance(q, Vertex) else None
                yield f"{role_of(x, position)} {operand_change(p, ours, q, theirs, was)}"
            elif flow.are_other_weights(ours, theirs):
                yield f"{role_of(x, position)} has other values"
        if change := type_change(self._a.type_text(x.node), self._b.type_text(y.node)):
            yield change
        if (before := place_of(x.node)) != (after := place_of(y.node)):
            yield move_text(before, after)

    def _is_rewired(self, p: Slot, q: Slot) -> bool:
        """Whether a user reads another value. An operand that was rewritten or folded is none."""
        if isinstance(p, Vertex) and p not in self._paired:
            return False
        if isinstance(q, Vertex):
            is_other = isinstance(p, Literal) or self._paired[p] is not q
            return q in self._paired and is_other
        return p != q and not q.is_weight


def _without_coincidences(paired: dict[Vertex, Vertex]) -> dict[Vertex, Vertex]:
    """The pairs, without calls that share no neighbour and so were paired by order alone."""

    def is_coincidence(x: Vertex, y: Vertex) -> bool:
        inputs = [*x.inputs, *y.inputs]
        if x.kind != "call" or not (x.inputs and y.inputs) or not paired.keys() >= {*inputs}:
            return False
        users = {paired.get(user) for user, _ in x.users}
        has_a_user = not users.isdisjoint(user for user, _ in y.users)
        return not has_a_user and {*map(paired.get, x.inputs)}.isdisjoint(y.inputs)

    return {x: y for x, y in paired.items() if not is_coincidence(x, y)}


def _lowered(before: Module, after: Module) -> Iterator[Fate]:
    """The fates of the fused functions that became TIR. Only their hashes remain, in calls."""
    kernels = [call for call in before.main.calls if call.target and "hash" in call.target.attrs]
    lowered = (call for call in after.main.calls if call.op == "call_lowered" and not call.target)
    calls = [*filter(flow.kernel_hash, lowered)]
    hashes = {flow.kernel_hash(call) for call in calls}
    kernels = [call for call in kernels if flow.kernel_hash(call) in hashes]
    if not calls or [*map(flow.kernel_hash, kernels)] != [*map(flow.kernel_hash, calls)]:
        return
    inside = defaultdict(list)
    for node in before.find():
        for function in enclosing_functions(node):
            inside[function].append(node)
    for kernel, call in zip(kernels, calls, strict=True):
        assert kernel.target
        yield Fate(inside[kernel.target], [call], f"lowered to {call.symbol}")


def _nodes(vertices: list[Vertex]) -> list[Node]:
    return [vertex.node for vertex in vertices if vertex.node]

"""What differs between paired vertices. It finds nothing only if the pairing is an isomorphism."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from relayidx.errors import shortened
from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.names import label
from relayidx.graph.node import Function, Node
from relayidx.ir.names import stem
from relayidx.matching.pairing import Pairing
from relayidx.matching.vertices import Literal, Vertex, Vertices
from relayidx.text.parser import parse_attributes
from relayidx.text.values import MetaRef

_LONGEST_DETOUR = 200


def changes_between(a: Module, b: Module) -> Changes:
    digests = all(graph_of(each).listing.has_digests for each in (a, b))
    old, new = Vertices(a, digests), Vertices(b, digests)
    by_structure = Changes(old, new, Pairing(old, new, trust_spans=False))
    if not (len(by_structure) and old.by_span and new.by_span):
        return by_structure
    # Spans survive a pass, but an importer's (`aten::relu_3`) shift when a layer is inserted.
    by_span = Changes(old, new, Pairing(old, new, trust_spans=True))
    return by_span if len(by_span) <= len(by_structure) else by_structure


class Changes:
    """``reasons`` says what changed in each vertex of ``a``; ``retyped`` merely follow suit."""

    def __init__(self, a: Vertices, b: Vertices, pairing: Pairing) -> None:
        self.a, self.b, self.evidence = a, b, pairing.evidence
        self.partner = partner = pairing.partner
        self.added = _in_text_order(y for y in b.all if y not in partner)
        self.removed = _in_text_order(x for x in a.all if x not in partner)
        self.matched = _in_text_order(x for x in a.all if x in partner)
        self.reasons: dict[Vertex, list[str]] = {}
        self.retyped: list[Vertex] = []
        self._weights = self._usual_weights()
        found = {x: reasons for x in self.matched if (reasons := list(self._differences(x)))}
        types = {x: change for x in self.matched if (change := self._type_change(x))}
        for x in self.matched:
            if x in types and (x in found or not self._follows(x, found, types)):
                self.reasons[x] = [*found.get(x, ()), types[x]]
            elif x in found:
                self.reasons[x] = found[x]
            elif x in types:
                self.retyped.append(x)

    def __len__(self) -> int:
        return len(self.added) + len(self.removed) + len(self.reasons)

    def tally(self) -> str:
        return f"{len(self.added)} added, {len(self.removed)} removed, {len(self.reasons)} changed"

    def _differences(self, x: Vertex) -> Iterator[str]:
        y = self.partner[x]
        if x.node is None or y.node is None:
            yield from ["text"] if x.attrs != y.attrs else []
            return
        if x.op != y.op:
            yield f"operator {x.op} -> {y.op}"
        if x.attrs != y.attrs:
            yield from _attribute_changes(x.attrs, y.attrs)
        yield from self._operand_changes(x, y)
        if x.node.scopes:
            yield from self._scope_changes(x, y, x.node, y.node)
        elif x.node in self.a.input_set and stem(str(x.key)) != stem(str(y.key)):
            yield f"name {x.key} -> {y.key}"
        if (x.node in self.a.let_bound) != (y.node in self.b.let_bound):
            yield "now bound by a let" if y.node in self.b.let_bound else "no longer bound by a let"

    def _operand_changes(self, x: Vertex, y: Vertex) -> Iterator[str]:
        xs, ys = x.slots, y.slots
        if len(xs) != len(ys):  # Operands that came or went with their nodes are reported there.
            xs, ys = (
                [s for s in side if isinstance(s, Literal) or s in self.partner]
                for side in (xs, ys)
            )
            if len(xs) != len(ys):
                yield f"{len(x.slots)} operands -> {len(y.slots)}"
                return
        for position, (p, q) in enumerate(zip(xs, ys, strict=True)):
            if isinstance(p, Literal) or isinstance(q, Literal):
                if p != q:
                    yield f"{_role(x, position)} {_named(p)} -> {_named(q)}"
            elif self.partner.get(p) is not q and not (self._detour(p, q) or self._detour(q, p)):
                yield f"{_role(x, position)} {_named(p)} -> {_named(q)}"
        for position, old, new in self._weight_pairs(x):
            before, after = self.a.type_text(old), self.b.type_text(new)
            if before and after and before != after:
                yield f"{_role(x, position)} constant {before} -> {after}"
            elif self._weights.get(old) is not new:
                yield f"{_role(x, position)} is a constant that is shared differently"

    def _detour(self, start: Vertex, other: Vertex) -> bool:
        """Whether ``start`` leads to the partner of ``other`` through unpaired vertices alone."""
        goal, passed = self.partner.get(other), [start]
        for vertex in islice(passed, _LONGEST_DETOUR):
            if vertex is goal:
                return True
            if vertex not in self.partner:
                passed += vertex.inputs[:_LONGEST_DETOUR]
        return False

    def _weight_pairs(self, x: Vertex) -> Iterator[tuple[int, Node, Node]]:
        y = self.partner[x]
        for position, (p, q) in enumerate(zip(x.slots, y.slots, strict=False)):
            if isinstance(p, Literal) and p.is_weight and p == q:
                yield position, x.parts[position], y.parts[position]

    def _usual_weights(self) -> dict[Node, Node]:
        """Which weight became which, one to one, by the most uses."""
        uses = Counter((old, new) for x in self.matched for _, old, new in self._weight_pairs(x))
        usual: dict[Node, Node] = {}
        taken: set[Node] = set()
        for (old, new), _ in uses.most_common():
            if old not in usual and new not in taken:
                usual[old] = new
                taken.add(new)
        return usual

    def _scope_changes(self, x: Vertex, y: Vertex, old: Node, new: Node) -> Iterator[str]:
        for first, second in zip(old.scopes, new.scopes, strict=False):
            if self._order_differs(dict(first.lets), dict(second.lets)):
                yield "order or place of lets"
        if isinstance(old, Function) and isinstance(new, Function):
            is_main = x is self.a.main and y is self.b.main
            has_signatures = self.a.has_signature and self.b.has_signature
            if is_main and has_signatures and self._order_differs(old.params, new.params):
                yield "order of parameters"
            is_bare = self.a.is_bare or self.b.is_bare
            if x.key != y.key and x.key in self.a.definitions and not is_bare:
                yield f"name {x.key} -> {y.key}"

    def _order_differs(self, before: Iterable[Node], after: Iterable[Node]) -> bool:
        """Whether the variables that have partners were reordered, or moved to another scope."""
        xs = [self.partner[x] for each in before if (x := self.a.of[each]) in self.partner]
        ys = [y for each in after if (y := self.b.of[each]) in self.partner]
        shared = set(xs) & set(ys)
        return xs != [y for y in ys if y in shared]

    def _type_change(self, x: Vertex) -> str | None:
        y = self.partner[x]
        if x.node is None or y.node is None:
            return None
        before, after = self.a.type_text(x.node), self.b.type_text(y.node)
        return f"type {before} -> {after}" if before and after and before != after else None

    def _follows(self, x: Vertex, found: dict[Vertex, list[str]], types: dict[Vertex, str]) -> bool:
        """Whether something that feeds ``x`` explains its new type."""
        y = self.partner[x]
        if any(source not in self.partner for source in self.b.sources(y)):
            return True
        return any(s not in self.partner or s in found or s in types for s in self.a.sources(x))


def _in_text_order(vertices: Iterable[Vertex]) -> list[Vertex]:
    return sorted(vertices, key=lambda vertex: flow.position(vertex.node) if vertex.node else -1)


def _named(slot: Vertex | Literal) -> str:
    return str(slot) if isinstance(slot, Literal) else label(slot.key)


def _role(vertex: Vertex, position: int) -> str:
    node = vertex.node
    if node and node.kind == "call" and not node.op:
        return f"operand {position - 1}" if position else "callee"
    return f"operand {position}" if node and position < len(flow.shown_operands(node)) else "value"


def _attribute_changes(before: str, after: str) -> Iterator[str]:
    old, new = parse_attributes(before), parse_attributes(after)
    for key in {**old, **new}:
        if key not in old or key not in new or not _same(old[key], new[key]):
            values = (
                shortened(repr(side[key]), 80) if key in side else "default" for side in (old, new)
            )
            yield f"attribute {key} {' -> '.join(values)}"


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    if any(isinstance(side, MetaRef) and side.is_number for side in (old, new)):
        return True  # Without the metadata, it could be any number.
    return bool(old == new) or repr(old) == repr(new)  # NaN is not equal to itself.

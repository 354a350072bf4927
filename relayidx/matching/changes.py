"""What differs between paired vertices. It finds nothing only if the pairing is an isomorphism."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from relayidx.dump import label
from relayidx.errors import shortened
from relayidx.ir.nodes import Call, Constant, Expr, Function, Var
from relayidx.matching.graph import Graph, Vertex
from relayidx.matching.snapshot_form import stem
from relayidx.text.parser import parse_attributes
from relayidx.text.values import MetaRef

_LONGEST_DETOUR = 200


class Changes:
    def __init__(self, a: Graph, b: Graph, partner: dict[Vertex, Vertex]) -> None:
        self.a, self.b, self.partner = a, b, partner
        self.added = _in_text_order(y for y in b.vertices if y not in partner)
        self.removed = _in_text_order(x for x in a.vertices if x not in partner)
        self.matched = _in_text_order(x for x in a.vertices if x in partner)
        self.reasons: dict[Vertex, list[str]] = {}
        self.retyped: list[Vertex] = []
        self._constants = self._usual_constants()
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
        if x.expr is None or y.expr is None:
            yield from ["text"] if x.attrs != y.attrs else []
            return
        if x.op != y.op:
            yield f"operator {x.op} -> {y.op}"
        if x.attrs != y.attrs:
            yield from _attribute_changes(x.attrs, y.attrs)
        yield from self._operand_changes(x, y)
        if x.expr.scopes:
            yield from self._scope_changes(x, y, x.expr, y.expr)
        elif x.expr in self.a.input_set and stem(str(x.key)) != stem(str(y.key)):
            yield f"name {x.key} -> {y.key}"
        if (x.expr in self.a.let_bound) != (y.expr in self.b.let_bound):
            yield "now bound by a let" if y.expr in self.b.let_bound else "no longer bound by a let"

    def _operand_changes(self, x: Vertex, y: Vertex) -> Iterator[str]:
        xs, ys = x.slots, y.slots
        if len(xs) != len(ys):  # Operands that came or went with their nodes are reported there.
            xs, ys = (
                [s for s in side if isinstance(s, str) or s in self.partner] for side in (xs, ys)
            )
            if len(xs) != len(ys):
                yield f"{len(x.slots)} operands -> {len(y.slots)}"
                return
        for position, (p, q) in enumerate(zip(xs, ys, strict=True)):
            if isinstance(p, str) or isinstance(q, str):
                if p != q:
                    yield f"{_role(x, position)} {_named(p)} -> {_named(q)}"
            elif self.partner.get(p) is not q and not (self._detour(p, q) or self._detour(q, p)):
                yield f"{_role(x, position)} {_named(p)} -> {_named(q)}"
        for position, old, new in self._constant_pairs(x):
            before, after = self.a.dump.type_text(old), self.b.dump.type_text(new)
            if before and after and self.a.steady(before) != self.b.steady(after):
                yield f"{_role(x, position)} constant {before} -> {after}"
            elif self._constants.get(old.text) != new.text:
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

    def _constant_pairs(self, x: Vertex) -> Iterator[tuple[int, Constant, Constant]]:
        y = self.partner[x]
        for position, (p, q) in enumerate(zip(x.slots, y.slots, strict=False)):
            if isinstance(p, str) and p == q and p.startswith("constant") and x.expr and y.expr:
                old, new = x.parts[position], y.parts[position]
                if isinstance(old, Constant) and isinstance(new, Constant):
                    yield position, old, new

    def _usual_constants(self) -> dict[str, str]:
        """Which ``meta[…]`` label became which, one to one, by the most uses."""
        uses = Counter(
            (old.text, new.text) for x in self.matched for _, old, new in self._constant_pairs(x)
        )
        usual: dict[str, str] = {}
        taken: set[str] = set()
        for (old, new), _ in uses.most_common():
            if old not in usual and new not in taken:
                usual[old] = new
                taken.add(new)
        return usual

    def _scope_changes(self, x: Vertex, y: Vertex, old: Expr, new: Expr) -> Iterator[str]:
        def order_differs(before: Iterable[Var], after: Iterable[Var]) -> bool:
            xs = [self.partner[v] for var in before if (v := self.a.of[var]) in self.partner]
            ys = [v for var in after if (v := self.b.of[var]) in self.partner]
            kept = set(xs) & set(ys)
            return [v for v in xs if v in kept] != [v for v in ys if v in kept] or len(xs) != len(
                kept
            )

        for first, second in zip(old.scopes, new.scopes, strict=False):
            if order_differs((let.var for let in first.lets), (let.var for let in second.lets)):
                yield "order or place of lets"
        if isinstance(old, Function) and isinstance(new, Function):
            is_main = x is self.a.main and y is self.b.main
            if (
                is_main
                and self.a.has_signature
                and self.b.has_signature
                and order_differs(old.params, new.params)
            ):
                yield "order of parameters"
            bare = self.a.dump.program.body or self.b.dump.program.body
            if x.key != y.key and x.key in self.a.definitions and not bare:
                yield f"name {x.key} -> {y.key}"

    def _type_change(self, x: Vertex) -> str | None:
        y = self.partner[x]
        if x.expr is None or y.expr is None:
            return None
        before, after = self.a.type_text(x.expr), self.b.type_text(y.expr)
        return f"type {before} -> {after}" if before and after and before != after else None

    def _follows(self, x: Vertex, found: dict[Vertex, list[str]], types: dict[Vertex, str]) -> bool:
        """Whether something that feeds ``x`` explains its new type."""
        y = self.partner[x]
        if any(source not in self.partner for source in self.b.sources(y)):
            return True
        return any(s not in self.partner or s in found or s in types for s in self.a.sources(x))


def _in_text_order(vertices: Iterable[Vertex]) -> list[Vertex]:
    return sorted(vertices, key=lambda vertex: vertex.expr.pos if vertex.expr else -1)


def _named(slot: Vertex | str) -> str:
    return slot if isinstance(slot, str) else label(slot.key)


def _role(vertex: Vertex, position: int) -> str:
    node = vertex.expr
    if isinstance(node, Call) and not node.op:
        return f"operand {position - 1}" if position else "callee"
    return f"operand {position}" if node and position < len(node.operands) else "value"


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
    # Without the metadata, a boxed number could be any number.
    if any(
        isinstance(side, MetaRef) and side.startswith("meta[runtime.Box") for side in (old, new)
    ):
        return True
    return bool(old == new) or repr(old) == repr(new)  # NaN is not equal to itself.

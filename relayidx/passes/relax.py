"""What one pass did to each binding of Relax. Names are no evidence, as the printer shifts them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any

from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of, hides_makers
from relayidx.graph.node import Node, unwrap
from relayidx.matching.diff.changes import move_text
from relayidx.matching.structure.rewrites import Replacement, operand_pairs, operators
from relayidx.matching.structure.vertices import Slot, Vertex
from relayidx.passes.sites import Site, Unrolled, kernel_of
from relayidx.passes.successors import Fate, Succession

# The kernels that legalization does not name after their operators.
_OPERATORS = {"transpose": "permute_dims", "cast": "astype", "concatenate": "concat"}
_FEW = 3  # With more on both sides, most of the new operators have nothing to do with an old one.
_ENDS = "the trace ends here, since statements now write into buffers that no binding is tied to"


def sites(module: Module, nodes: list[Node]) -> list[Node]:
    """Where some nodes are computed."""
    for graph, expr in map(unwrap, nodes):
        graph.require_makers(expr)
    return flow.in_text_order({s for each in map(Unrolled(module).sites_of, nodes) for s in each})


class RelaxSuccession(Succession):
    """A Succession that is called with Sites."""

    def __init__(self, before: Module, after: Module) -> None:
        self._modules = before, after
        self._has_ended = any(map(hides_makers, self._modules))
        if self._has_ended:
            return
        called = {name for e in self._modules for name, f in e.functions.items() if f.callers}
        self._b: Any = Unrolled(after, called=called)
        kernels = {kernel_of(each) for each in self._b.of} - {None}
        self._a: Any = Unrolled(before, closed=kernels, called=called)
        self._paired = _pairs(self._a, self._b)
        self._fixed: set[Node] = set()  # What no input leads to.
        for site, vertex in self._a.of.items():
            if not vertex.is_variable and all(each.node in self._fixed for each in vertex.inputs):
                self._fixed.add(site)
        self._record_rewrites()

    def __call__(self, node: Node) -> Fate:
        assert isinstance(node, Site)
        if self._has_ended:
            return Fate([], [], _ENDS, is_lost=True)
        # What is in a function that became a kernel has the fate of its call.
        fate = super().__call__(next((e for e in node.outer if e in self._a.of), node))
        if not any(each.target for each in fate.old):
            return fate
        steps = Unrolled(self._modules[0]).of
        inside = [e for e in steps if isinstance(e, Site) and {*e.outer} & {*fate.old}]
        return replace(fate, old=[*inside, *filter(steps.__contains__, fate.old)])

    def places(self, nodes: list[Node]) -> list[Node]:
        sides = () if self._has_ended else (self._a, self._b)
        found = (site for side in sides for node in nodes for site in side.sites_of(node))
        return [each for each in found if each in self._a.of or each in self._b.of]

    def upstream(self, node: Node) -> list[Node]:
        vertex = self._a.of.get(node) or self._b.of.get(node)
        return [each.node for each in vertex.inputs] if vertex else []

    def operands(self, node: Node) -> list[Node]:
        return [each for each in self.upstream(node) if each.kind == "call"]

    def _rewritten(self, rewrite: Replacement) -> Fate:
        fate = super()._rewritten(rewrite)
        counts = [len(operators(each)) for each in (rewrite.old, rewrite.new)]
        if min(counts) > _FEW:
            why = f"lost it among {counts[0]} operators that were rewritten together"
            return replace(fate, summary=why, is_lost=True)
        return fate

    def _record(self, fate: Fate) -> None:
        """Work on constants alone may have been folded, and so be in none of the new nodes."""
        super()._record(fate)
        if fate.new and not all(map(self._fixed.__contains__, fate.old)):
            lost = Fate([], [], "lost it, as it may have become a constant", is_lost=True)
            self._fates.update((each, lost) for each in fate.old if each in self._fixed)

    def _is_rewired(self, p: Slot, q: Slot) -> bool:
        """An input that is no longer read has no vertex, and so no partner."""
        is_dropped = isinstance(p, Vertex) and p.is_variable and p not in self._paired
        return q in self._paired if is_dropped else super()._is_rewired(p, q)

    def _changes(self, x: Vertex, y: Vertex) -> Iterator[str]:
        assert isinstance(x.node, Site) and isinstance(y.node, Site)
        was, kernel = kernel_of(x.node), kernel_of(y.node)
        if x.op != y.op or was != kernel:
            name = "a kernel" if kernel == x.op else f"the kernel {kernel}"
            yield f"became {name if kernel else y.op}"
        elif x.attrs != y.attrs:
            ours, theirs = x.node.attrs, y.node.attrs
            names = [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]
            yield f"changed {', '.join(names) or 'a scalar or a shape'}"
        elif kernel and len({_body(each, kernel) for each in self._modules}) > 1:
            yield "its TIR function was changed"
        for at, (p, q) in enumerate(operand_pairs(x, y) if len(x.slots) == len(y.slots) else ()):
            if self._is_rewired(p, q):
                yield f"now reads {y.parts[at]}"
            elif flow.are_other_weights(x.parts[at], y.parts[at]):
                yield "a constant has other values"
        if x.node.type and y.node.type and x.node.type != y.node.type:
            yield f"its type is now {y.node.type}"
        before, after = (_place(each) for each in (x.node, y.node))
        if before != after:
            call = f", as called by {y.node.path[0]}" if y.node.path else ""
            yield move_text(before, after) + call


def succession(before: Module, after: Module) -> Succession:
    """What one pass did to each node, in either language."""
    return (RelaxSuccession if before.language == "Relax" else Succession)(before, after)


def _place(site: Site) -> tuple[str, ...]:
    functions = (call.target for call in reversed(site.path) if call.target)
    return tuple(f.composite or (f"@{f.symbol}" if f.symbol else str(f)) for f in functions)


def _body(module: Module, kernel: str) -> Hashable:
    definitions = graph_of(module).listing.program.definitions
    return next((each.value for each in definitions if each.name == f"@{kernel}"), None)


def _family(vertex: Vertex) -> str:
    """What an operator and its kernel have in common, as ``tanh`` and ``tir_tanh1`` do."""
    if vertex.kind != "call":
        return vertex.op + vertex.attrs
    name = re.sub(r"^.*\.|^tir_|\d+$", "", vertex.op)
    return _OPERATORS.get(name, name)


def _look(vertex: Vertex) -> Hashable:
    return vertex.op, vertex.attrs, vertex.node and vertex.node.type


def _outlines(a: Unrolled, b: Unrolled) -> dict[Vertex, Hashable]:
    """The history of each vertex, told only in the families that are as many as they were."""
    ours, theirs = (Counter(map(_family, side.all)) for side in (a, b))
    outlines: dict[Vertex, Hashable] = {}
    shown: dict[Vertex, tuple[int, ...]] = {}  # What its users see of it.
    for vertex in (*a.all, *b.all):
        family = _family(vertex)
        past = tuple(dict.fromkeys(each for source in vertex.inputs for each in shown[source]))
        outlines[vertex] = outline = hash((family, past))
        shown[vertex] = (outline,) if ours[family] == theirs[family] else past
    return outlines


def _pairs(a: Unrolled, b: Unrolled) -> dict[Vertex, Vertex]:
    """The vertices with one past, if no other has it or if they are the same operand of a pair."""
    paired: dict[Vertex, Vertex] = {}

    def pair(x: Vertex, y: Vertex) -> None:
        if x not in paired and y not in paired:
            paired[x], paired[y] = y, x

    def walk_back(past: Callable[[Vertex], Hashable]) -> None:
        for x in filter(paired.__contains__, reversed(a.all)):
            for p, q in operand_pairs(x, paired[x]):
                if isinstance(p, Vertex) and isinstance(q, Vertex) and past(p) == past(q):
                    pair(p, q)

    for name in a.roots.keys() & b.roots.keys():
        pair(a.roots[name], b.roots[name])
    for past in (attrgetter("history"), _outlines(a, b).__getitem__):
        walk_back(past)
        groups = defaultdict(list)
        for vertex in (*a.all, *b.all):
            groups[past(vertex)].append(vertex)
        for x, *others in groups.values():
            if len(others) == 1 and x.node in a.of and others[0].node in b.of:
                pair(x, others[0])
        walk_back(past)
    # A call that reads another operand changes the past of all behind it, but not their future.
    for x in filter(paired.__contains__, reversed(a.all)):
        operands = [*zip(x.inputs, paired[x].inputs, strict=False)]
        if all(paired.get(p, q) is q and paired.get(q, p) is p for p, q in operands):
            for p, q in operands:
                if _look(p) == _look(q):
                    pair(p, q)
    return paired

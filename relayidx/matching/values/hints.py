"""What structure and spans say about which tensor of one program is which of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef, tensors_in, tensors_made_in
from relayidx.ir.walk import postorder
from relayidx.matching.structure.dataflow import (
    Computation,
    are_one_family,
    is_carrier,
    lossy_steps,
)
from relayidx.matching.structure.pairs import Pairs
from relayidx.matching.structure.spans import by_span
from relayidx.matching.structure.vertices import Vertex, Vertices
from relayidx.matching.values.conversions import does_the_work_of
from relayidx.ops import Fact, facts_of, record_of
from relayidx.words import as_identifier

_MOST_SOURCES = 16  # It keeps the search for crossed edges linear where nothing is paired for long.

Sources = dict[Vertex, frozenset[Vertex]]


class Hint(NamedTuple):
    """A suggestion of which tensor of a is the same as one of b.

    ``refs`` are tensors of a, the likeliest first. A hint that is not sure needs values.
    """

    refs: list[TensorRef]
    evidence: tuple[str, ...]
    is_sure: bool


class Hints:
    """Suggests which tensor of a is the same as one of b, from structure and spans.

    ``inputs`` has the parameter of a for each one of b. ``twins`` has the carrier of a that stands
    in the place of one of b, even if a call was added or removed before it.
    """

    def __init__(self, a: Module, b: Module) -> None:
        self._a, self._b = Computation(a, _bound_in(b, a)), Computation(b, _bound_in(a, b))
        self._pairing = Pairs(self._a, self._b)
        self._paired = self._pairing.paired
        self._look = attrgetter("fingerprint") if a.language == b.language else _job
        self.inputs = {
            y.node: x.node
            for y in map(self._b.of.__getitem__, self._b.inputs)
            if (x := self._paired.get(y)) and y.node and x.node in self._a.input_set
        }
        self._carriers: dict[TensorRef, list[TensorRef]] = defaultdict(list)
        for ref in tensors_made_in(a.main):
            self._carriers[self._a.base(ref)].append(ref)
        self._rescaled = _rescaled([*self._a.all, *self._b.all], self._paired)
        self._crossed = _crossed(self._a, self._b, self._paired)
        places = defaultdict(set)
        for x in self._pairing.evidence.keys() - self._crossed:
            for ours, theirs in self._carriers_before(x, self._paired[x]):
                places[TensorRef(theirs)].add(TensorRef(ours))
        self.twins = {ref: found.pop() for ref, found in places.items() if len(found) == 1}
        self._hints = self._agreed(
            {y: x for y, x in by_span(a, b).items() if (self._a.base(x), self._b.base(y)) == (x, y)}
        )

    def __call__(self, ref: TensorRef) -> Hint | None:
        """The hint for a tensor of b. A change of layout or precision goes with what it carries."""
        base = self._b.base(ref)
        if base in self._hints:
            (original,), evidence, is_sure = self._hints[base]
        elif base.node in self.inputs:
            original, evidence, is_sure = TensorRef(self.inputs[base.node]), ("structure",), True
        else:
            return None
        if activation := self._absorbed(ref, original):
            return Hint([activation], evidence, is_sure)
        carriers, steps = self._carriers.get(original, []), lossy_steps(ref.node)
        alike = [each for each in carriers if lossy_steps(each.node) == steps]
        if not alike and original.node in self._a.input_set:
            return Hint([original], evidence, is_sure)
        if not alike:
            alike = [original] if original in carriers else []
            vertex = self._a.of.get(original.node)
            is_sure = is_sure and bool(vertex and not self._is_before_a_rewrite(vertex))
        alike.sort(
            key=lambda each: (each.node.operator != ref.node.operator, each.type != ref.type)
        )
        return Hint(alike, evidence, is_sure) if alike else None

    def _carriers_before(self, x: Vertex, y: Vertex) -> Iterator[tuple[Node, Node]]:
        """The alike carriers through which two paired vertices read their operands."""
        if not (x.node and y.node):
            return
        for ours, theirs in zip(_operands(x.node), _operands(y.node), strict=False):
            start = self._a.of.get(self._a.behind(ours))
            other = self._b.of.get(self._b.behind(theirs))
            if not (start and other):
                continue
            if other in self._paired and self._paired.get(start, other) is not other:
                continue  # They read different values, or the same in another order.
            while _are_alike_carriers(ours, theirs):
                yield ours, theirs
                ours, theirs = _operands(ours)[0], _operands(theirs)[0]

    def _absorbed(self, ref: TensorRef, original: TensorRef) -> TensorRef | None:
        """The relu or clip after ``original``, if a quantization's range does its work in b."""
        vertex = self._a.of.get(original.node)
        users = [user.node for user, _ in vertex.users] if vertex else []
        if len(users) != 1 or not users[0] or Fact.CLIPS not in facts_of(users[0].operator):
            return None
        is_real = "float" in (users[0].dtype or "")
        return TensorRef(users[0]) if is_real and does_the_work_of(ref, users[0]) else None

    def is_rescaled(self, ref: TensorRef) -> bool:
        """Whether a tensor of a may differ from b's by a factor that a pass has moved."""
        return self._a.of.get(self._a.base(ref).node) in self._rescaled

    def _agreed(self, spanned: dict[TensorRef, TensorRef]) -> dict[TensorRef, Hint]:
        """The hints of structure and of spans together, without those on which they disagree."""
        hints = dict(self._by_structure())
        claimed = {hint.refs[0]: ref for ref, hint in hints.items()}
        disputed = {
            ref
            for y, x in spanned.items()
            if claimed.get(x, y) != y or (y in hints and hints[y].refs != [x])
            for ref in (y, claimed.get(x))
        }
        for y, x in spanned.items():
            is_sure = are_one_family(x.node, y.node) and not self.is_rescaled(x)
            if y in hints:
                hints[y] = Hint([x], ("structure", "span"), is_sure or hints[y].is_sure)
            else:
                hints[y] = Hint([x], ("span",), is_sure)
        return {ref: hint for ref, hint in hints.items() if ref not in disputed}

    def _by_structure(self) -> Iterator[tuple[TensorRef, Hint]]:
        for x in self._pairing.evidence:
            y = self._paired[x]
            if x.node and y.node and {x.kind, y.kind}.isdisjoint(("var", "tuple", "function")):
                # Inside a rewrite, such as `a / sqrt(b)` to `a * rsqrt(b)`, only the last is kept.
                is_inside = self._is_rewritten(x) and self._is_before_a_rewrite(x)
                is_guess = x in self._crossed or self._may_be_merged(x)
                is_sure = not (is_inside or is_guess or x in self._rescaled)
                for ours, theirs in zip(tensors_in(x.node), tensors_in(y.node), strict=False):
                    yield theirs.source, Hint([ours.source], ("structure",), is_sure)

    def _is_rewritten(self, x: Vertex) -> bool:
        y = self._paired.get(x)
        inputs = [self._paired.get(each) for each in x.inputs]
        return not y or self._look(x) != self._look(y) or inputs != y.inputs

    def _is_before_a_rewrite(self, x: Vertex) -> bool:
        return any(self._is_rewritten(user) for user, _ in x.users)

    def _may_be_merged(self, x: Vertex) -> bool:
        """Whether its user may have been merged into it, as in `(a + 1) + 2` to `a + 3`.

        The vertex looks the same after that if the constants are not shown.
        """
        alike = (user for user, _ in x.users if user.op == x.op and user.inputs == [x])
        return any(map(self._is_rewritten, alike))


def _job(vertex: Vertex) -> object:
    """What a call does, in whichever language. Each has its own attributes and products."""
    return facts_of(vertex.operator) & (Fact.MULTIPLIES | Fact.RESHAPES) or vertex.op


def _operands(node: Node) -> list[Node]:
    """The values that a node reads, or the one that a function returns."""
    operands = [node.result] if isinstance(node, Function) else flow.shown_operands(node)
    return [each.source for each in operands if each]


def _are_alike_carriers(x: Node, y: Node) -> bool:
    return is_carrier(x) and is_carrier(y) and (x.operator, x.type) == (y.operator, y.type)


def _bound_in(built: Module, module: Module) -> set[Node]:
    """The parameters of ``module`` that were bound to their weights when it was ``built``."""
    names = {as_identifier(param.name) for param in built.main.params}
    lacking = {param for param in module.main.params if as_identifier(param.name) not in names}
    return lacking if len(module.main.params) - len(lacking) == len(names) else set()


# Pairs that the edges around them contradict


def _crossed(a: Vertices, b: Vertices, paired: Mapping[Vertex, Vertex]) -> set[Vertex]:
    """The vertices of the pairs that read other operands, and what only feeds those.

    Among parallel branches, such as the queries, keys and values of an attention block, one may be
    paired with another. Then the edges cross where the branches meet again.
    """
    ours = _sources(a, paired)
    theirs = _sources(b, {y: y for y in b.all if y in paired})
    doubted = []
    for x in filter(paired.__contains__, a.all):
        y = paired[x]
        is_ordered = len(x.inputs) == len(y.inputs) and Fact.COMMUTES not in facts_of(x.operator)
        mine, other = _read_by(x, ours, is_ordered), _read_by(y, theirs, is_ordered)
        if {*mine} != {*other}:
            doubted += [x, y]
        elif mine != other:  # It reads the same in another order, so only those may be mistaken.
            swapped = (at for at in range(len(mine)) if mine[at] != other[at])
            doubted += [side.inputs[at] for at in swapped for side in (x, y)]
    found = set(postorder(doubted, lambda v: (each for each in v.inputs if len(each.users) == 1)))
    return found | {paired[vertex] for vertex in found if vertex in paired}


def _sources(side: Vertices, in_b: Mapping[Vertex, Vertex]) -> Sources:
    """For each vertex, the nearest paired ones at or before it, by their vertices ``in_b``."""
    sources: Sources = {}
    for vertex in side.all:
        if vertex in in_b:
            sources[vertex] = frozenset([in_b[vertex]])
        else:
            (found,) = _read_by(vertex, sources, is_ordered=False)
            sources[vertex] = found if len(found) <= _MOST_SOURCES else frozenset([vertex])
    return sources


def _read_by(vertex: Vertex, sources: Sources, is_ordered: bool) -> list[frozenset[Vertex]]:
    each = [sources.get(source, frozenset()) for source in vertex.inputs]
    return each if is_ordered else [frozenset().union(*each)]


# Factors that a pass folds into weights, as FoldScaleAxis does


def _rescaled(vertices: Iterable[Vertex], paired: Mapping[Vertex, Vertex]) -> set[Vertex]:
    """The vertices of both programs across which a factor may have moved.

    Those lie between a scale and the convolutions before it, or else after it. Nothing has moved if
    both programs have as many scales there.
    """

    @cache
    def scales_after(start: Vertex) -> int:
        return sum(map(_is_scale, _onwards(start)))

    def is_kept(end: Vertex) -> bool:
        return end in paired and scales_after(end) == scales_after(paired[end])

    found: set[Vertex] = set()
    for scale in filter(_is_scale, vertices):
        before = [*postorder(scale.inputs, lambda v: v.inputs if _passes_a_factor(v) else ())]
        ends = [each for each in before if not _passes_a_factor(each)]
        if all(map(is_kept, ends)):
            continue
        has_weights = all("weight" in record_of(end.operator).positions for end in ends)
        goes_back = has_weights and all(len(each.users) == 1 for each in before)
        found.update(before if goes_back else _onwards(scale))
    return found | {paired[vertex] for vertex in found if vertex in paired}


def _onwards(start: Vertex) -> Iterator[Vertex]:
    return postorder([start], lambda v: (user for user, _ in v.users if _passes_a_factor(user)))


def _is_scale(vertex: Vertex) -> bool:
    """Whether it multiplies by weights alone."""
    return Fact.SCALES in facts_of(vertex.operator) and len(vertex.inputs) == 1


def _passes_a_factor(vertex: Vertex) -> bool:
    return Fact.PASSES_A_FACTOR in facts_of(vertex.operator) or _is_scale(vertex)

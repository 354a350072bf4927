"""The pairs of vertices of two graphs, surest evidence first. Every step is one linear pass.

What lies upstream of every edit has the same history on both sides. What lies downstream is
reached by walking back from the results in step. Only at an edit is there anything to weigh.
A pair is never undone, which is why the order of the passes matters.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import islice, pairwise

from relayidx.ir.names import stem
from relayidx.matching.structure.vertices import Literal, Vertex, Vertices
from relayidx.ops import Fact, facts_of, family_of
from relayidx.words import as_identifier

_LOOK_BACK = 3  # Likeness looks so far back: past an activation and a bias, to the layer.
_LOOK_AROUND = 6  # So many vertices near an edit are tried.
_LOOK_ACROSS = 2  # It looks at so many operands, or wide tuples would make it take a power of that.
_OTHER_ATTRIBUTES = 0.8  # The likeness of two calls of one operator whose attributes differ.
_OWN_SHARE = 0.4  # Less than half, so that the same inputs outweigh the same operator.
_LEAST_LIKENESS = 0.3  # The same operator gives 0.32 by itself, and the same inputs give 0.6.
_HEIRS = 2  # The candidates that a removed vertex hands to its inputs; all would pile up.
_COST_OF_SKIPPING = 0.02  # It only breaks ties, for the nearest vertex.

KeyOf = Callable[[Vertex], Hashable]
Sureness = Callable[[int, int], bool]  # Whether so many look-alikes on each side pair up in order.


def _history(vertex: Vertex) -> int | None:
    return None if vertex.is_variable else vertex.history  # All parameters look alike.


def _input_name(vertex: Vertex) -> str:
    """What an input is called in either language."""
    return as_identifier(vertex.node.name if vertex.node else None)


def _family(vertex: Vertex) -> str:
    """What a vertex has in common with the variants that a pass may put in its place."""
    if vertex.kind == "call":
        return family_of(vertex.operator)
    return vertex.op + vertex.attrs if vertex.kind == "getitem" else vertex.op


def _call_family(vertex: Vertex) -> str | None:
    """The family of a call's operator, or the symbol of the lowered kernel that it runs."""
    if not vertex.node or vertex.kind != "call":
        return None
    return (not vertex.node.target and vertex.node.symbol) or family_of(vertex.operator)


def _unique(left: int, right: int) -> bool:
    return left == right == 1


def _as_many(left: int, right: int) -> bool:
    return left == right


def _anyhow(left: int, right: int) -> bool:
    return True


class Pairs:
    """Which vertex of one graph is which of another.

    ``paired`` leads from each paired vertex to the other side's.

    ``evidence`` has the reason for each pair, by its vertex in ``a``: ``name``, ``span``,
    ``position``, ``structure``, or ``order`` if nothing else tells look-alikes apart.

    ``known`` are pairs to start from. Without ``judge``, a pair always has one operator, or two of
    one family.
    """

    def __init__(
        self,
        a: Vertices,
        b: Vertices,
        *,
        trust_spans: bool = False,
        judge: bool = True,
        known: Iterable[tuple[Vertex, Vertex]] = (),
    ) -> None:
        self.paired: dict[Vertex, Vertex] = {}
        self.evidence: dict[Vertex, str] = {}
        self._a, self._b = a, b
        self._left, self._right = a.all, b.all
        # Names: these are what the user would call the same, whatever else has changed.
        self._pair_definitions()
        self._pair_inputs()
        if trust_spans:
            self._pair_spans()
        for x, y in known:
            self._pair(x, y)

        # Proof: only one vertex on each side has that history or those weights. From them and from
        # the results, equal fingerprints lead back to all that no edit has touched.
        self._pair_by(_history)
        self._pair_by(self._by_weights)
        if a.is_in_execution_order:
            self._pair_in_order()
        self._walk_back(weigh=False)
        self._pair_unused(lambda v: v.history, _as_many)
        self._pair_unused(lambda v: v.fingerprint, _as_many)

        if not judge:
            self._pair_families()
            return

        # Strong hints, which may no longer overrule any of that.
        if not trust_spans:
            self._pair_spans()
        self._walk_forward(lambda v: v.fingerprint, only_unique=True)

        # Judgement, at the edits. Each round accepts less alike vertices than the one before, and
        # ends with a walk back, since every new pair places its inputs.
        self._walk_back(weigh=True)
        self._walk_forward(lambda v: v.fingerprint)
        self._pair_unused(lambda v: v.history, _anyhow)
        self._pair_unused(lambda v: v.op, _anyhow)
        self._walk_back(weigh=True)
        self._pair_by(_history, _anyhow)
        self._walk_forward(lambda v: v.kind)
        self._walk_back(weigh=True)

    def _pair(self, x: Vertex, y: Vertex, evidence: str = "structure") -> None:
        if x not in self.paired and y not in self.paired:
            self.paired[x], self.paired[y] = y, x
            self.evidence[x] = evidence

    def _unpaired(self) -> tuple[list[Vertex], list[Vertex]]:
        self._left = [x for x in self._left if x not in self.paired]
        self._right = [y for y in self._right if y not in self.paired]
        return self._left, self._right

    def _in_b(self, vertex: Vertex) -> Vertex:
        """The vertex of ``b`` that stands for one of either side, so that keys can be compared."""
        is_in_b = vertex.node and self._b.of.get(vertex.node) is vertex
        return vertex if is_in_b else self.paired.get(vertex, vertex)

    def _pair_by(self, key: KeyOf, sure: Sureness = _unique) -> None:
        self._pair_groups(*self._unpaired(), key, sure)

    def _pair_groups(
        self,
        left: list[Vertex],
        right: list[Vertex],
        key: KeyOf,
        sure: Sureness = _unique,
        evidence: str = "structure",
    ) -> None:
        """Pair the vertices that have one key in their order, if ``sure`` accepts their numbers."""
        others = _grouped(right, key)
        for found, xs in _grouped(left, key).items():
            ys = others.get(found, [])
            if sure(len(xs), len(ys)):
                for x, y in zip(xs, ys, strict=False):
                    self._pair(x, y, evidence if _unique(len(xs), len(ys)) else "order")

    # Anchors

    def _pair_definitions(self) -> None:
        a, b = self._a.definitions, self._b.definitions
        for name in a.keys() & b.keys():
            if (a[name].node is None) == (b[name].node is None):
                self._pair(a[name], b[name], "name")
        if self._a.main and self._b.main:
            self._pair(self._a.main, self._b.main, "name")

    def _pair_inputs(self) -> None:
        """Pair the inputs by name, unless only the counters in their names have changed."""
        xs, ys = ([graph.of[var] for var in graph.inputs] for graph in (self._a, self._b))
        same_stems = [stem(str(x.key)) for x in xs] == [stem(str(y.key)) for y in ys]
        if not same_stems or {x.key for x in xs} == {y.key for y in ys}:
            self._pair_groups(xs, ys, lambda v: v.key, evidence="name")
            self._pair_groups(xs, ys, _input_name, evidence="name")
        if len(xs) == len(ys):
            for x, y in zip(xs, ys, strict=True):
                self._pair(x, y, "position")

    def _pair_spans(self) -> None:
        """Pair by span. If a pass rewrote a node into several with it, the last has its value."""
        for span in self._a.by_span.keys() & self._b.by_span.keys():
            xs, ys = self._a.by_span[span], self._b.by_span[span]
            self._pair_groups(xs, ys, lambda v: v.op, evidence="span")
            if len(xs) == 1 or len(ys) == 1:
                self._pair(xs[-1], ys[-1], "span")

    def _pair_in_order(self) -> None:
        """Pair the calls of each operator that occurs as often as before, in their order.

        A pass keeps the order of execution, so the first is still the first, provided that the
        operator still alternates with the others in the same way. This tells identical blocks
        apart, however much has changed around them.
        """
        place = {v: at for side in (self._a, self._b) for at, v in enumerate(side.all)}
        ours, theirs = (_grouped(side.all, _call_family) for side in (self._a, self._b))
        accepted: list[tuple[int, int]] = []
        # Sums go first, since it is plain arithmetic that passes move about.
        for name in sorted(ours, key=lambda n: (Fact.SUMS not in facts_of(str(n)), -len(ours[n]))):
            if len(ours[name]) != len(theirs.get(name, ())):
                continue
            pairs = list(zip(ours[name], theirs[name], strict=True))
            merged = sorted([*accepted, *((place[x], place[y]) for x, y in pairs)])
            agrees = all((self.paired.get(x, y), self.paired.get(y, x)) == (y, x) for x, y in pairs)
            if agrees and all(one[1] < other[1] for one, other in pairwise(merged)):
                accepted = merged
                for x, y in pairs:
                    self._pair(x, y)

    def _pair_families(self) -> None:
        """Spread the pairs in both directions, as long as the operators stay alike."""
        for x in reversed(self._unpaired()[0]):
            alike = {y for y in self._in_place_of(x) if _family(y) == _family(x)}
            if len(alike) == 1 and not x.is_variable:
                self._pair(x, alike.pop())
        self._walk_forward(lambda v: v.fingerprint, only_unique=True)
        self._walk_forward(_family, only_unique=True)

    def _by_weights(self, vertex: Vertex) -> Hashable:
        """A key made of a layer's weights, which differ however alike two layers are otherwise."""
        named = [self._in_b(v) for v in vertex.inputs if v.is_variable and v in self.paired]
        digested = any(isinstance(s, Literal) and s.digest for s in vertex.slots)
        has_weights = (named or digested) and vertex.kind != "function"
        return (vertex.fingerprint, *named) if has_weights else None

    def _pair_unused(self, likeness: KeyOf, sure: Sureness) -> None:
        """Pair effects and dead code by their scope, since no user leads to them."""

        def key(vertex: Vertex) -> Hashable:
            owner = None if vertex.users else vertex.owner
            return (likeness(vertex), self._in_b(owner)) if owner else None

        while True:  # Once for each depth at which unused code holds unused code.
            before = len(self.paired)
            self._pair_by(key, sure)
            if len(self.paired) == before:
                return
            self._walk_back(weigh=False)

    # Propagation

    def _walk_forward(self, key: KeyOf, *, only_unique: bool = False) -> None:
        """Pair vertices that are alike and whose inputs are paired."""
        left, right = self._unpaired()
        waiting = _grouped(reversed(right), lambda y: (key(y), *y.inputs) if y.inputs else None)
        crowded = {found for found, ys in waiting.items() if len(ys) > 1}
        for x in left:
            ys = waiting.get(found := (key(x), *map(self.paired.get, x.inputs)))
            if ys and (len(ys) == 1 or not only_unique):
                is_guess = found in crowded or "order" in map(self.evidence.get, x.inputs)
                self._pair(x, ys.pop(), "order" if is_guess else "structure")

    def _walk_back(self, *, weigh: bool) -> None:
        """Pair vertices that are the same operand of a pair. Users are decided first."""
        inherited: dict[Vertex, list[Vertex]] = defaultdict(list)
        for x in reversed(self._unpaired()[0]):
            places = Counter(self._in_place_of(x))
            places.update(y for y in inherited.pop(x, ()) if y not in self.paired)
            candidates = [y for y, _ in places.most_common(_LOOK_AROUND)]
            alike = [y for y in candidates if y.fingerprint == x.fingerprint]
            if len(alike) == len(candidates) == 1:
                self._pair(x, alike[0])
            elif not weigh:
                if alike:
                    self._pair(x, max(alike, key=lambda y: self._likeness(x, y)))
            elif candidates and (best := self._best_for(x, candidates)):
                self._pair(x, best)
            else:  # It is gone, so its inputs may have taken its place.
                for source in x.inputs:
                    inherited[source] += candidates[:_HEIRS]

    def _in_place_of(self, x: Vertex) -> Iterable[Vertex]:
        """The unpaired vertices that the pairs of its users read where those read ``x``."""
        for user, position in x.users:
            other = self.paired.get(user)
            if other and position < len(other.slots):
                y = other.slots[position]
                if isinstance(y, Vertex) and y not in self.paired:
                    yield y

    def _best_for(self, x: Vertex, candidates: list[Vertex]) -> Vertex | None:
        """The vertex most like ``x`` among ``candidates`` and their inputs; None if none is."""
        scored = [
            (self._likeness(x, y) - _COST_OF_SKIPPING * distance, y)
            for distance, y in enumerate(self._nearby(candidates))
        ]
        score, best = max(scored, key=lambda pair: pair[0])
        rivals = (self._likeness(other, best) for other in self._nearby([x])[1:])
        if score < _LEAST_LIKENESS or any(rival - _COST_OF_SKIPPING > score for rival in rivals):
            return None
        return best

    def _nearby(self, starts: list[Vertex]) -> list[Vertex]:
        found = list(starts)
        for vertex in islice(found, _LOOK_AROUND):  # Grows as it goes: breadth first.
            inputs = vertex.inputs[:_LOOK_BACK]
            found += [each for each in inputs if each not in self.paired and each not in found]
        return found[:_LOOK_AROUND]

    def _likeness(self, x: Vertex, y: Vertex, depth: int = _LOOK_BACK) -> float:
        """How alike two vertices are, from 0 to 1, by their fingerprints and by their inputs."""
        if x in self.paired or y in self.paired:
            return float(self.paired.get(x) is y)
        if x.is_variable != y.is_variable:
            return 0.0
        own = 1.0 if x.fingerprint == y.fingerprint else _OTHER_ATTRIBUTES if x.op == y.op else 0.0
        ours, theirs = x.slots[:_LOOK_ACROSS], y.slots[:_LOOK_ACROSS]
        pairs = list(zip(ours, theirs, strict=False))
        if not depth or not pairs:
            return own
        behind = sum(
            self._likeness(p, q, depth - 1)
            if isinstance(p, Vertex) and isinstance(q, Vertex)
            else p == q
            for p, q in pairs
        )
        return _OWN_SHARE * own + (1 - _OWN_SHARE) * behind / max(len(ours), len(theirs))


def _grouped(vertices: Iterable[Vertex], key: KeyOf) -> dict[Hashable, list[Vertex]]:
    """The vertices by their key, without those whose key is false."""
    groups: dict[Hashable, list[Vertex]] = defaultdict(list)
    for vertex in vertices:
        if found := key(vertex):
            groups[found].append(vertex)
    return groups

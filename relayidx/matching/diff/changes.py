"""What differs between paired vertices. It finds nothing only if the two graphs are isomorphic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Function, Node, unwrap
from relayidx.ir.names import stem
from relayidx.matching.diff.attributes import (
    are_rounded_alike,
    attribute_changes,
    has_uncompared_attributes,
    type_change,
)
from relayidx.matching.structure.dataflow import Inlined
from relayidx.matching.structure.pairs import Pairs
from relayidx.matching.structure.vertices import Literal, Slot, Vertex, Vertices, has_label
from relayidx.ops import record_of
from relayidx.text.values import scalar
from relayidx.words import comma_list, counted

_LONGEST_DETOUR = 200  # It keeps a diff linear where thousands of nodes were added.


class Reason(NamedTuple):
    """One thing that changed in a node.

    ``gist`` leaves out what is particular to one node, so that repeats can be counted. The reason
    ``follows`` if it is only that an operand was added, removed or replaced. If the text names
    nodes, ``words`` has it in pieces, with those nodes of either program.
    """

    text: str
    gist: str
    follows: bool = False
    words: tuple[str | Node, ...] = ()


def _plain(text: str) -> Reason:
    return Reason(text, text)


def vertices_of(kind: type[Vertices], module: Module, digests: bool) -> Vertices:
    return kind(module, digests)


def changes_between(a: Module, b: Module, view: Callable[..., Vertices] = vertices_of) -> Changes:
    """The smallest of the diffs that three ways to pair the vertices give.

    A caller that compares a module more than once may give a cached ``vertices_of`` as ``view``.
    """
    first, second = graph_of(a).listing, graph_of(b).listing
    if first.language != second.language:
        languages = f"{a.name} is {first.language} and {b.name} is {second.language}"
        raise RelayIdxError(f"{languages}; only texts in one language can be compared")
    digests = first.has_digests and second.has_digests
    old, new = view(Vertices, a, digests), view(Vertices, b, digests)
    best = Changes(old, new, Pairs(old, new))
    if best and old.relax:
        from relayidx.matching.structure.relax_spelling import symbols_as_in

        if symbols := symbols_as_in(first, second):
            other = Vertices(b, digests, symbols)
            best = min(best, Changes(old, other, Pairs(old, other)), key=Changes.cost)
            new = best.b
    attempts = []
    if best and old.by_span and new.by_span:
        # Spans survive a pass, but an importer's (`aten::relu_3`) shift when a layer is inserted.
        attempts.append(Pairs(old, new, trust_spans=True))
    if best.added or best.removed:
        flat = view(Inlined, a, digests), view(Inlined, b, digests)
        attempts.append(Pairs(old, new, known=_through_functions(old, new, *flat)))
    for pairs in attempts:
        best = min(Changes(old, new, pairs), best, key=Changes.cost)
    return best


def _through_functions(
    old: Vertices, new: Vertices, flat_old: Vertices, flat_new: Vertices
) -> Iterator[tuple[Vertex, Vertex]]:
    """The sure pairs of two graphs once their functions are inlined, which hold across fusion."""
    paired = Pairs(flat_old, flat_new, judge=False).paired
    for x in flat_old.all:
        if (y := paired.get(x)) and x.node and y.node:
            yield old.of[x.node], new.of[y.node]


class Changes:
    """The differences between two paired graphs. It is true if there are any.

    ``reasons`` says what changed in each vertex of ``a``. The ``retyped`` only got another type
    from an operand, and ``weights`` has the weight that each one of ``a`` became. ``nodes`` has
    the old and the new node of each matched vertex that is more than text.
    """

    def __init__(self, a: Vertices, b: Vertices, pairs: Pairs) -> None:
        self.a, self.b, self.evidence = a, b, pairs.evidence
        self.paired = paired = pairs.paired
        self.added = _in_text_order(y for y in b.all if y not in paired)
        self.removed = _in_text_order(x for x in a.all if x not in paired)
        self.matched = _in_text_order(x for x in a.all if x in paired)
        self.reasons: dict[Vertex, list[Reason]] = {}
        self.retyped: list[Vertex] = []
        self.weights = self._usual_weights()
        nodes = ((x, x.node, paired[x].node) for x in self.matched)
        self.nodes = {x: (old, new) for x, old, new in nodes if old and new}
        found = {x: reasons for x in self.matched if (reasons := list(self._differences(x)))}
        types = {
            x: change
            for x, (old, new) in self.nodes.items()
            if (change := self._type_change(old, new))
        }
        touched = {*self.added, *self.removed, *found, *types}
        for x in self.matched:
            if x in types and (x in found or not self._follows(x, touched)):
                self.reasons[x] = [*found.get(x, ()), Reason(types[x], "type")]
            elif x in found:
                self.reasons[x] = found[x]
            elif x in types:
                self.retyped.append(x)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.reasons)

    def cost(self) -> int:
        return len(self.added) + len(self.removed) + len(self.reasons)

    def tally(self) -> str:
        added, removed, changed = map(len, (self.added, self.removed, self.reasons))
        moved = f", {len(self.moved)} moved" if self.moved else ""
        return f"{added} added, {removed} removed, {changed} changed{moved}"

    def uncompared(self) -> list[str]:
        """What may differ all the same, since a text does not hold it."""
        pairs = [(x, self.paired[x]) for x in self.matched]
        weights = {
            weight
            for x in self.matched
            for position, weight, _ in self._weight_pairs(x)
            if x.slots[position] == Literal("constant", is_weight=True, digest=None)
        }
        calls = [x for x, y in pairs if has_uncompared_attributes(x, y)]
        found = []
        if weights:
            found.append(f"the values of {counted(len(weights), 'constant')}")
        if calls:
            stored = "attributes in the metadata" if self.a.relax else "meta[...] attributes"
            found.append(f"the {stored} of {comma_list(calls)}")
        if cut := [x for x, y in pairs if self.a.relax and " ...\n" in f"{x.attrs}\n{y.attrs}\n"]:
            found.append(f"the body of {comma_list(cut)}")
        operands = ((p, q, x, y) for x, y in pairs for p, q in zip(x.slots, y.slots, strict=False))
        if any(_are_one_scalar(*each) for each in operands):
            found.append("the digits past the sixth")
        return found

    @cached_property
    def moved(self) -> dict[Vertex, tuple[Node, Node]]:
        """The vertices that are now in another function, each with its old and its new node."""

        def has_moved(old: Node, new: Node) -> bool:
            ours, theirs = self.a.of.get(old.parent or old), self.b.of.get(new.parent or new)
            is_at_home = ours is not None and self.paired.get(ours) is theirs
            return not is_at_home and place_of(old) != place_of(new)

        if not self:  # A move adds, removes or rewires something too.
            return {}
        calls = (x for x in self.nodes if x.kind not in ("var", "function"))
        return {x: self.nodes[x] for x in calls if has_moved(*self.nodes[x])}

    def _differences(self, x: Vertex) -> Iterator[Reason]:
        y = self.paired[x]
        if x.node is None or y.node is None:
            if x.attrs != y.attrs and not self._is_folded(x, y):
                yield _plain("text")
            return
        if x.op != y.op:
            yield _plain(f"operator {x.op} -> {y.op}")
        yield from map(_plain, attribute_changes(x, y))
        yield from self._operand_changes(x, y)
        yield from map(_plain, self._binding_changes(x, y, x.node, y.node))

    def _type_change(self, old: Node, new: Node) -> str | None:
        """A variable that a type of Relax names is the same one if it is paired."""
        before, after = self.a.type_text(old), self.b.type_text(new)
        if not (self.a.relax and self.b.relax):
            return type_change(before, after)
        from relayidx.text.relax.symbols import renamed

        (graph, ours), (other, theirs) = unwrap(old), unwrap(new)
        later = self.b.relax.listing.mentions.get(theirs, {})
        names = {self.b.of.get(other.node(each)): name for name, each in later.items()}
        renaming = {}
        for name, each in self.a.relax.listing.mentions.get(ours, {}).items():
            x = self.a.of.get(graph.node(each))
            renaming[name] = names.get(x and self.paired.get(x), f"old:{name}")
        return type_change(renamed(before, renaming), after)

    def _is_folded(self, x: Vertex, y: Vertex) -> bool:
        """Whether they are TIR functions, and dots stand for the body of either."""
        is_text = self.a.relax and not x.node
        return bool(is_text and any(each.attrs.endswith("):\n    ...") for each in (x, y)))

    def _statement_changes(self, old: Node, new: Node) -> Iterator[str]:
        """What changed in Relax's keywords, order and blocks, which the graph lacks."""
        if not (self.a.relax and self.b.relax):
            return
        (graph, ours), (other, theirs) = unwrap(old), unwrap(new)
        sides = (self.a.relax.listing.keywords.get(ours), self.b.relax.listing.keywords.get(theirs))
        was, now = (", ".join(key for key in side or () if key != "args") for side in sides)
        if was != now:
            yield f"operands by keyword ({was}) -> ({now})"
        for first, second in zip(ours.scopes, theirs.scopes, strict=False):
            before = map(self.a.of.get, graph.nodes(self.a.relax.listing.bound_in(first)))
            xs = [x and self.paired.get(x) for x in before]
            ys = [*map(self.b.of.get, other.nodes(self.b.relax.listing.bound_in(second)))]
            shared = set(xs) & set(ys)
            if [x for x in xs if x in shared] != [y for y in ys if y in shared]:
                yield "order of bindings"
            elif xs == ys and self.a.relax.blocks(first) != self.b.relax.blocks(second):
                yield "dataflow blocks or their outputs"

    def _binding_changes(self, x: Vertex, y: Vertex, old: Node, new: Node) -> Iterator[str]:
        """What changed in the lets, the parameters and the name of a node."""
        yield from self._statement_changes(old, new)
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
        elif old in self.a.input_set and stem(str(x.key)) != stem(str(y.key)):
            yield f"name {x.key} -> {y.key}"
        if (old in self.a.let_bound) != (new in self.b.let_bound):
            yield "now bound by a let" if new in self.b.let_bound else "no longer bound by a let"

    def _operand_changes(self, x: Vertex, y: Vertex) -> Iterator[Reason]:
        xs, ys = [*enumerate(x.slots)], [*enumerate(y.slots)]
        if len(xs) != len(ys):  # Operands that came or went with their nodes are reported there.
            xs, ys = ([(at, s) for at, s in side if not self._is_unpaired(s)] for side in (xs, ys))
            if len(xs) != len(ys):
                yield _plain(f"{len(x.slots)} operands -> {len(y.slots)}")
                return
        for (position, p), (new_position, q) in zip(xs, ys, strict=True):
            if self._is_same_operand(p, q) or _are_one_scalar(p, q, x, y):
                continue
            role, old, new = role_of(x, position), x.parts[position], y.parts[new_position]
            if isinstance(q, Vertex) and q not in self.paired:
                q, new = self.b.source_of(q), flow.source_of(new)
            if all(isinstance(each, Literal) and each.is_weight for each in (p, q)):
                said = (f"{role} ", old, " has other values")
                yield Reason("".join(map(str, said)), f"{role} has other values", words=said)
            else:
                was = self.paired.get(q) if isinstance(q, Vertex) else None
                text = f"{role} {operand_change(p, old, q, new, was)}"
                gist = f"{role} {self._gist(p)} -> {self._gist(was or q)}"
                words = (f"{role} ", _word_for(p, old), " -> ", _word_for(q, new))
                yield Reason(text, gist, self._is_unpaired(p, q), words)
        for position, old, new in self._weight_pairs(x):
            before, after = self.a.type_text(old), self.b.type_text(new)
            role = role_of(x, position)
            if before and after and before != after:
                yield Reason(f"{role} constant {before} -> {after}", f"type of {role}")
            elif self.weights.get(old) is not new:
                yield _plain(f"{role} is a constant that is shared differently")

    def _gist(self, slot: Slot) -> str:
        if isinstance(slot, Literal):
            return slot.text
        return str(slot) if slot in self.paired else slot.op

    def _is_same_operand(self, p: Slot, q: Slot) -> bool:
        if self._leads_to(p, q):
            return True
        # It may come through a parameter or a call that is reported as added or removed.
        return self._is_unpaired(p, q) and self._leads_to(self.a.source_of(p), self.b.source_of(q))

    def _is_unpaired(self, *slots: Slot) -> bool:
        return any(isinstance(slot, Vertex) and slot not in self.paired for slot in slots)

    def _leads_to(self, p: Slot, q: Slot) -> bool:
        """Whether two operands are a pair, but for what was added or removed in between."""
        if isinstance(p, Literal) or isinstance(q, Literal):
            return p == q
        return self.paired.get(p) is q or self._detour(p, q) or self._detour(q, p)

    def _detour(self, start: Vertex, other: Vertex) -> bool:
        """Whether only added or removed vertices lie between ``start`` and ``other``'s pair."""
        goal, passed = self.paired.get(other), [start]
        for vertex in islice(passed, _LONGEST_DETOUR):
            if vertex is goal:
                return True
            if vertex not in self.paired:
                passed += vertex.inputs[:_LONGEST_DETOUR]
        return False

    def _weight_pairs(self, x: Vertex) -> Iterator[tuple[int, Node, Node]]:
        """The position of each weight that a vertex has kept, and its node in both programs."""
        y = self.paired[x]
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

    def _order_differs(self, before: Iterable[Node], after: Iterable[Node]) -> bool:
        """Whether the same parameters or lets stand in another order, or in another scope."""
        xs = [self.paired[x] for each in before if (x := self.a.of[each]) in self.paired]
        ys = [y for each in after if (y := self.b.of[each]) in self.paired]
        shared = set(xs) & set(ys)
        return xs != [y for y in ys if y in shared]

    def _follows(self, x: Vertex, touched: set[Vertex]) -> bool:
        """Whether something that feeds ``x`` was ``touched``, which explains its new type."""
        return not touched.isdisjoint([*self.a.sources(x), *self.b.sources(self.paired[x])])


def totals(changes: Changes) -> dict[str, dict[str, int]]:
    """The number of changes of each sort, by operator. Any other node counts under its kind."""
    columns = {
        "added": changes.added,
        "removed": changes.removed,
        "changed": [*changes.reasons],
        "moved": [*changes.moved],
    }
    counts = {name: Counter(map(_operator, vertices)) for name, vertices in columns.items()}
    ops = sorted({op for each in counts.values() for op in each})
    return {op: {name: counts[name][op] for name in columns} for op in ops}


def _operator(vertex: Vertex) -> str:
    is_operator = vertex.node and vertex.node.op and not vertex.node.target
    return vertex.op if is_operator else vertex.kind or "definition"


def in_the_later(node: Node) -> str:
    """The name of a node of the second program, marked if it could pass for one of the first."""
    return f"new:{node}" if has_label(node) or flow.is_stored(node) else str(node)


def operand_change(p: Slot, old: Node, q: Slot, new: Node, was: Vertex | None) -> str:
    """How the operand ``p`` became ``q``, as in ``%2 -> new:%2 (was %1)``.

    A weight has no vertex, and goes by its node, ``old`` or ``new``.
    """
    before = old if isinstance(p, Literal) and p.is_weight else p
    if isinstance(q, Literal):
        return f"{before} -> {in_the_later(new) if q.is_weight else q}"
    change = f"{before} -> {in_the_later(q.node or new)}"
    return f"{change} (was {was})" if was and was.key != q.key else change


def _word_for(slot: Slot, node: Node) -> str | Node:
    """The node of an operand, or the text of a scalar or of an operator's name."""
    if isinstance(slot, Vertex):
        return slot.node or str(slot)
    return node if slot.is_weight or node.kind == "missing" else slot.text


def _in_text_order(vertices: Iterable[Vertex]) -> list[Vertex]:
    return sorted(vertices, key=lambda vertex: flow.position(vertex.node) if vertex.node else -1)


def role_of(vertex: Vertex, position: int) -> str:
    """What to call one of its operands, such as ``weight``."""
    node = vertex.node
    if node and node.kind == "call" and not node.op:
        return f"operand {position - 1}" if position else "callee"
    if not (node and position < len(flow.shown_operands(node))):
        return "value"
    names = record_of(node.operator).arguments
    return names[position].rpartition("|")[2] if position < len(names) else f"operand {position}"


def _are_one_scalar(p: Slot, q: Slot, x: Vertex, y: Vertex) -> bool:
    """Whether these operands of ``x`` and ``y`` are one number, once with only six digits."""
    if not (isinstance(p, Literal) and isinstance(q, Literal)) or p == q:
        return False
    old, new = scalar(p.text), scalar(q.text)
    return bool(old and new and old[1] == new[1] and are_rounded_alike(old[0], new[0], x, y))


# Moves into a function, out of one, or from one to another


def enclosing_functions(node: Node) -> list[Function]:
    """The functions around a node that are called once, from the inside out."""
    around: list[Function] = []
    while (function := node.parent) and function not in around:
        if not (call := flow.only_call(function)):
            break
        around.append(function)
        node = call
    return around


def place_of(node: Node) -> tuple[str, ...]:
    """The names of the functions around a node, such as ``("npu.conv", "@npu_0")``."""
    return tuple(map(_name, enclosing_functions(node)))


def move_text(before: tuple[str, ...], after: tuple[str, ...]) -> str:
    """The words for a move from one ``place_of`` to another."""
    if entered := [name for name in after if name not in before]:
        return f"moved into {' in '.join(entered)}"
    left = [name for name in before if name not in after]
    return f"moved out of {' in '.join(left)}" if left else "moved to another function"


def _name(function: Function) -> str:
    unnamed = "a fused function" if "Primitive" in function.attrs else "a function"
    return function.composite or (f"@{function.symbol}" if function.symbol else unnamed)

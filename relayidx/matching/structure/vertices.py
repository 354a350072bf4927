"""A module as vertices whose descriptions hold no labels: no ``%N``, position or made-up name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of, main_of
from relayidx.graph.node import Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.attributes import Era
from relayidx.ir.names import stem
from relayidx.ir.numbering import Key
from relayidx.text.normalise import Normaliser
from relayidx.words import label

if TYPE_CHECKING:
    from relayidx.matching.structure.relax_spelling import RelaxSpelling, Renaming


def has_label(node: Node) -> bool:
    """Whether the printer binds a node under a label of its own making, such as a number."""
    graph, expr = unwrap(node)
    return expr in graph.listing.labels


class Literal(NamedTuple):
    """An operand that has no vertex: a scalar, a weight, a global or a missing binding."""

    text: str
    is_weight: bool = False
    digest: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(eq=False, repr=False, slots=True)
class Vertex:
    """A node, described without its number or generated name.

    ``slots`` are its ``parts`` (callee, operands, results, variables) as vertices or literals.

    ``node`` is None for a definition that is only text, such as a data type.
    """

    node: Node | None
    kind: ir.Kind | None
    key: Key
    op: str
    attrs: str
    parts: list[Node] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    users: list[tuple[Vertex, int]] = field(default_factory=list)
    owner: Vertex | None = None  # What declares it, or keeps it though it is unused.
    fingerprint: int = 0  # A hash of the vertex alone,
    history: int = 0  # and of all that it is computed from.

    def __str__(self) -> str:
        return label(self.key)

    @property
    def operator(self) -> str:
        """The name of the record for its ``op``, which is another one in Relax."""
        return (self.node.operator or "") if self.node and self.node.op == self.op else self.op

    @property
    def inputs(self) -> list[Vertex]:
        return [slot for slot in self.slots if isinstance(slot, Vertex)]

    @property
    def is_variable(self) -> bool:
        return self.kind == "var"


Slot = Vertex | Literal  # An operand.


class Vertices:
    """A module as a graph of vertices, which is one side of a diff.

    With ``digests``, weights differ by value. ``of`` has the vertex of each node that has one.
    For Relax, ``relax`` settles the spellings, with the names of the other side's ``symbols``.
    """

    is_in_execution_order = False

    def __init__(self, module: Module, digests: bool, symbols: Renaming | None = None) -> None:
        self._listing = graph_of(module).listing
        self.relax: RelaxSpelling | None = None
        if self._listing.language == "Relax":
            from relayidx.matching.structure import relax_spelling

            self.relax = relax_spelling.RelaxSpelling(self._listing, digests, symbols or {})
        self._normalised = Normaliser(self._listing.metadata)
        self._digests = digests
        self._main = main_of(module)
        program = self._listing.program
        self.is_bare = program.body is not None
        self.has_signature = not program.body or isinstance(program.body.result, ir.FunctionExpr)
        functions = {"@main": module.main} if self.is_bare else module.functions
        self._names: dict[Node, str] = {function: name for name, function in functions.items()}
        self._globals: set[Node] = set(module.functions.values())
        self.inputs = self._main.params if self._main else []
        self.input_set = set(self.inputs)
        self.of: dict[Node, Vertex] = {}
        self.all: list[Vertex] = []  # Inputs before their users.
        self.by_span: dict[str, list[Vertex]] = defaultdict(list)
        self.let_bound: set[Node] = set()  # The values that have a let's name and no number.
        for node in self._nodes(module):
            self._add(node)
        for vertex in self.all:
            self._link(vertex)
        self.main = self._main and self.of[self._main]
        self.definitions = {name: self.of[f] for name, f in functions.items() if f in self.of}
        for each in program.definitions:
            if isinstance(each.value, str):
                plain = self._normalised if digests else Normaliser(None)
                text = self.relax.definition(each.value) if self.relax else plain(each.value)
                self.definitions[each.name] = Vertex(None, None, each.name, "text", text)
                self.all.append(self.definitions[each.name])

    def type_text(self, node: Node) -> str:
        """The written type, or for a function that of its result; empty if there is none."""
        expr = unwrap(node)[1]
        text = expr.returns if isinstance(expr, ir.FunctionExpr) else self._listing.type_text(expr)
        return self.relax.within(expr, text) if self.relax else self._normalised(text)

    def text_of(self, definition: Vertex) -> str:
        """A definition that is only text, as it is written."""
        definitions = self._listing.program.definitions
        return next(str(each.value) for each in definitions if each.name == definition.key)

    def sources(self, vertex: Vertex) -> list[Vertex]:
        """What decides a vertex's type: its inputs, the function it calls, or its callers."""
        if vertex.is_variable and not vertex.slots:
            return self._arguments.get(vertex, [])
        target = vertex.node and vertex.node.target
        return [*vertex.inputs, *([self.of[target]] if target else [])]

    def source_of(self, slot: Slot) -> Slot:
        """What really makes an operand's value, behind parameters, calls and tuples."""
        node = slot.node if isinstance(slot, Vertex) else None
        return self._slot(flow.source_of(node)) if node else slot

    @cached_property
    def _arguments(self) -> dict[Vertex, list[Vertex]]:
        """What is passed for each parameter. A constant has no vertex, so its call stands in."""
        arguments = defaultdict(list)
        for node, vertex in self.of.items():
            for param, passed in flow.passed_by(node):
                arguments[self.of[param]].append(self.of.get(passed) or vertex)
        return arguments

    def _nodes(self, module: Module) -> Iterable[Node]:
        return module.walk()

    def _add(self, node: Node) -> None:
        if node.name is not None:
            # A let's variable and a value that has no other name are one thing to the user.
            value = flow.let_value(node)
            if value and flow.has_line(value) and not (has_label(value) or value in self._globals):
                self.let_bound.add(value)
                if value in self.of:
                    self.of[node] = self.of[value]
                    return
        elif not flow.has_line(node):
            return
        key = self._names.get(node) or node.key
        self.of[node] = Vertex(node, node.kind, key, *self._description(node))
        self.all.append(self.of[node])
        if node.name is None and (span := node.span):
            self.by_span[span].append(self.of[node])

    def _description(self, node: Node) -> tuple[str, str]:
        """The operator of a node, or what stands for one, and its attributes."""
        match expr := unwrap(node)[1]:
            case ir.Call(attrs="") if expr.op == "nn.batch_matmul" and self._listing.era is Era.OLD:
                return expr.op, "transpose_b=True"  # As it always was then.
            case ir.Call():
                return expr.op or "call", self._attributes(expr)
            case ir.FunctionExpr():
                return f"fn{expr.type_params}", self._attributes(expr)
            case ir.GetItem():
                return "getitem", f"field={expr.field}"
            case ir.Var():
                return "var", self._normalised(expr.device)
            case ir.MatchExpr():
                cases = (
                    "".join(part if isinstance(part, str) else "%" for part in pattern)
                    for pattern in expr.patterns
                )
                return f"match{'' if expr.complete else '?'} {' | '.join(cases)}", ""
        return expr.kind, ""

    def _attributes(self, expr: ir.Call | ir.FunctionExpr) -> str:
        return self.relax.attributes(expr) if self.relax else self._normalised(expr.attrs or "")

    def _parts(self, node: Node) -> list[Node]:
        if node.name is not None:
            return node.dependencies
        callee, scopes = None if node.op else flow.callee_of(node), node.scopes
        parts = [*filter(None, [callee]), *flow.shown_operands(node)]
        parts += [scope.result for scope in scopes if scope.result]
        if node is not self._main:  # The model's inputs go by name.
            parts += [param for scope in scopes for param in scope.params]
        return parts

    def _link(self, vertex: Vertex) -> None:
        node = vertex.node
        assert node is not None
        vertex.parts = self._parts(node)
        vertex.slots = [self._slot(part) for part in vertex.parts]
        past = [hash(stem(str(node)))] if node in self.input_set else []
        for position, slot in enumerate(vertex.slots):
            if isinstance(slot, Vertex):
                slot.users.append((vertex, position))
                past.append(slot.history)
        literals = (slot if isinstance(slot, Literal) else None for slot in vertex.slots)
        vertex.fingerprint = hash((vertex.op, vertex.attrs, *literals))
        vertex.history = hash((vertex.fingerprint, *past))
        for scope in node.scopes:
            for held in (*scope.unused, *(variable for variable, _ in scope.lets)):
                if held in self.of:
                    self.of[held].owner = vertex

    def _slot(self, part: Node) -> Slot:
        if part in self.of and part not in self._globals:  # A global goes by its name.
            return self.of[part]
        expr = unwrap(part)[1]
        if isinstance(expr, ir.Constant) and expr.is_stored:
            digest = self._listing.digest_of(expr) if self._digests else None
            return Literal("constant", is_weight=True, digest=digest)
        if self.relax and isinstance(expr, ir.Constant):
            return Literal(self.relax.within(expr, expr.text))
        return Literal("a binding that is not shown" if isinstance(expr, ir.Missing) else str(part))

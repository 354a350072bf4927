"""A dump as vertices whose descriptions hold no labels: no ``%N``, position or made-up name."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from relayidx.dump import Dump, Key
from relayidx.ir.nodes import Call, Constant, Expr, Function, GetItem, Leaf, Match, Missing, Var
from relayidx.ir.walk import children, declared_by, inputs_of, postorder
from relayidx.matching.snapshot_form import Normaliser, stem


class Vertex:
    """``slots`` are its ``parts`` (callee, operands, results, variables) as vertices or text."""

    __slots__ = (
        "attrs",
        "expr",
        "history",
        "key",
        "label",
        "op",
        "owner",
        "parts",
        "slots",
        "users",
    )

    def __init__(self, expr: Expr | None, key: Key, op: str, attrs: str = "") -> None:
        self.expr = expr
        self.key = key
        self.op = op
        self.attrs = attrs
        self.parts: list[Expr] = []
        self.slots: list[Vertex | str] = []
        self.users: list[tuple[Vertex, int]] = []
        self.owner: Vertex | None = None  # What declares it, or keeps it though it is unused.
        self.label = 0  # A hash of the vertex alone,
        self.history = 0  # and of all that it is computed from.

    @property
    def inputs(self) -> list[Vertex]:
        return [slot for slot in self.slots if isinstance(slot, Vertex)]


class Graph:
    def __init__(self, dump: Dump, digests: bool) -> None:
        self.dump = dump
        self.steady = Normaliser(dump)
        self.of: dict[Expr, Vertex] = {}
        self.vertices: list[Vertex] = []  # Inputs before their users.
        self.by_span: dict[str, list[Vertex]] = defaultdict(list)
        self._digests = digests
        functions = {"@main": dump.main} if dump.program.body else dump.program.functions
        self._names = {function: name for name, function in functions.items()}
        self.inputs = [var.first for var in dump.main.params] if dump.has_main else []
        self.input_set = set(self.inputs)
        self.let_bound = {value for value in dump.let_values.values() if dump.is_in_place(value)}
        body = dump.program.body
        self.has_signature = not body or isinstance(body.result, Function)
        self._main = dump.main if dump.has_main else None
        wholes: list[Expr] = [*functions.values()]
        for node in postorder(wholes, self._needs):
            self._add(node)
        self.main = self._main and self.of[self._main]
        self.definitions = {name: self.of[function] for name, function in functions.items()}
        for each in dump.program.definitions:
            if isinstance(each.value, str):
                self.definitions[each.name] = Vertex(
                    None, each.name, "text", self.steady(each.value)
                )
                self.vertices.append(self.definitions[each.name])
        self._link()

    def type_text(self, node: Expr) -> str:
        return self.steady(
            node.returns if isinstance(node, Function) else self.dump.type_text(node)
        )

    def sources(self, vertex: Vertex) -> list[Vertex]:
        """What decides a vertex's type: its inputs, the function it calls, or its callers."""
        if vertex.op == "var" and not vertex.slots:
            return self._arguments.get(vertex, [])
        function = self.dump.function_of(vertex.expr) if vertex.expr else None
        return [*vertex.inputs, *([self.of[function]] if function in self.of else [])]

    @cached_property
    def _arguments(self) -> dict[Vertex, list[Vertex]]:
        """What is passed for each parameter. A constant has no vertex, so its call stands in."""
        arguments = defaultdict(list)
        for function, calls in self.dump.callers.items():
            for call in calls:
                for param, arg in zip(function.params, call.args, strict=False):
                    arguments[self.of[param]].append(self.of.get(arg) or self.of[call])
        return arguments

    def _needs(self, node: Expr) -> tuple[Expr, ...]:
        if isinstance(node, Leaf):
            original = node.original if isinstance(node, Var) else None
            return (original,) if original else self.dump.dependencies(node)
        return (*declared_by(node), *children(node)) if node.scopes else inputs_of(node)

    def _add(self, node: Expr) -> None:
        if isinstance(node, Var):
            # A let's variable and a value that has no other name are one thing to the user.
            value = self.dump.let_values.get(node)
            same = node.original or (value if value and self.dump.is_in_place(value) else None)
            if same in self.of:
                self.of[node] = self.of[same]
                return
        elif isinstance(node, Leaf):
            return
        key = (
            self._names[node]
            if isinstance(node, Function) and node in self._names
            else self.dump.key(node)
        )
        vertex = self.of[node] = Vertex(node, key, *self._description(node))
        self.vertices.append(vertex)
        if node.comment and not isinstance(node, Var) and (span := self.dump.span_of(node)):
            self.by_span[span].append(vertex)

    def _description(self, node: Expr) -> tuple[str, str]:
        match node:
            case Call():
                return node.op or "call", self.steady(node.attrs or "")
            case Function():
                return f"fn{node.type_params}", self.steady(node.attrs)
            case GetItem():
                return "getitem", f"field={node.field}"
            case Var():
                return "var", self.steady(node.device[2:-1])
            case Match():
                cases = (
                    "".join(p if isinstance(p, str) else "%" for p in case)
                    for case in node.patterns
                )
                return f"match{'' if node.complete else '?'} {' | '.join(cases)}", ""
        return node.kind, ""

    def _parts(self, node: Expr) -> list[Expr]:
        if isinstance(node, Var):
            return list(self.dump.dependencies(node))
        if not node.scopes:
            return list(node.args if isinstance(node, Call) and node.op else inputs_of(node))
        results = [scope.result for scope in node.scopes if scope.result]
        lets = {let.var for scope in node.scopes for let in scope.lets}
        variables = [var for var in declared_by(node) if var not in lets]
        if node is self._main:
            variables = []  # The model's inputs go by name.
        return [*node.operands, *results, *variables]

    def _link(self) -> None:
        for vertex in self.vertices:
            node = vertex.expr
            if node is None:
                continue
            vertex.parts = self._parts(node)
            vertex.slots = [self.of.get(part) or self._leaf(part) for part in vertex.parts]
            own: list[object] = [vertex.op, vertex.attrs]
            past: list[int] = []
            for position, slot in enumerate(vertex.slots):
                if isinstance(slot, Vertex):
                    slot.users.append((vertex, position))
                    past.append(slot.history)
                own.append(slot if isinstance(slot, str) else None)
            if isinstance(node, Var) and node in self.input_set:
                past.append(hash(stem(node.text)))
            vertex.label = hash(tuple(own))
            vertex.history = hash((vertex.label, *past))
            for scope in node.scopes:
                for kept in (*scope.unused, *(let.var for let in scope.lets)):
                    self.of[kept].owner = vertex

    def _leaf(self, leaf: Expr) -> str:
        assert isinstance(leaf, Leaf)
        if isinstance(leaf, Constant) and leaf.text.startswith("meta"):
            digest = self.dump.digest_of(leaf) if self._digests else None
            return f"constant {digest}" if digest else "constant"
        return "a binding that is not shown" if isinstance(leaf, Missing) else leaf.text

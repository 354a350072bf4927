"""Which boxes, arrows and groups stand for a dump."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from relayidx.dump import Dump
from relayidx.errors import RelayIdxError
from relayidx.graph.ports import named_shape, shape_text
from relayidx.ir.nodes import Call, Constant, Expr, Function, GetItem, Leaf, Missing, Var
from relayidx.ir.types import TensorType, TupleType, Type
from relayidx.ir.walk import inputs_of, postorder
from relayidx.view.overlays import Overlay


@dataclass(eq=False, slots=True)
class Box:
    node: Expr
    dump: Dump
    group: Function | None
    sources: list[Expr] = field(default_factory=list)
    folded: list[str] = field(default_factory=list)  # Its weights and constants.

    @property
    def operator(self) -> str:
        node = self.node
        if isinstance(node, Call):
            return node.op or f"call {self.dump.describe(node.callee)}"
        if isinstance(node, GetItem):
            return f"field {node.field}"
        return (
            "not shown"
            if isinstance(node, Missing)
            else ""
            if isinstance(node, Leaf)
            else node.kind
        )

    @property
    def shape(self) -> str:
        return self._brief(self.dump.type_of(self.node))

    def _brief(self, kind: Type | None) -> str:
        if isinstance(kind, TensorType):
            return f"{shape_text(named_shape(self.dump, kind))} {kind.dtype}"
        return f"tuple of {len(kind.fields)}" if isinstance(kind, TupleType) else ""


class Picture:
    """A function that is called once is drawn around its call, so that the flow stays one line."""

    def __init__(self, dump: Dump, overlay: Overlay) -> None:
        self.dump, self.overlay = dump, overlay
        self.boxes: dict[Expr, Box] = {}
        self.outer: dict[Function, Function | None] = {}  # Each group, and the one around it.
        self.is_partial = False
        self._main = dump.main if dump.has_main else None
        self._only_calls = self._called_once()
        self._meanings: dict[Expr, Expr] = dump.let_values | {
            param: argument
            for function, call in self._only_calls.items()
            for param, argument in zip(function.params, call.args, strict=True)
        }
        self._groups = self._function_around()
        self._weights = self._likely_weights()
        for node in dump.nodes:
            if self._is_drawn(node):
                self._draw(node)
        self._draw_additions()

    def keep_near(self, centre: Expr, depth: int) -> None:
        if depth < 0:
            raise RelayIdxError("the depth cannot be negative")
        neighbours: dict[Expr, list[Expr]] = defaultdict(list)
        for node, box in self.boxes.items():
            for source in box.sources:
                neighbours[node].append(source)
                neighbours[source].append(node)
        centre = (
            self._only_calls.get(centre, centre)
            if isinstance(centre, Function)
            else self._source(centre)
        )
        kept = frontier = {centre} if centre in self.boxes else set(self.dump.consumers(centre))
        while frontier and depth:
            frontier = {other for node in frontier for other in neighbours[node]} - kept
            kept, depth = kept | frontier, depth - 1
        self.boxes = {node: box for node, box in self.boxes.items() if node in kept}
        for box in self.boxes.values():
            box.sources = [source for source in box.sources if source in self.boxes]
        self.is_partial = True

    def groups(self) -> list[Function]:
        """Those that hold a box, each after the one around it."""
        starts = (box.group for box in self.boxes.values() if box.group)
        return list(postorder(starts, lambda group: filter(None, [self.outer[group]])))

    def _called_once(self) -> dict[Function, Call]:
        dump = self.dump
        return {
            function: call
            for function, (call, *others) in dump.callers.items()
            if not others
            and function is not self._main
            and len(function.params) == len(call.args)
            and (call.op or dump.users.get(function) == [call])
        }

    def _function_around(self) -> dict[Expr, Function | None]:
        dump = self.dump
        owners = {scope: node for node in dump.nodes for scope in node.scopes}
        around: dict[Expr, Function | None] = {}
        for node, (scope, _) in dump.homes.items():  # Outer nodes come before inner ones.
            owner = owners.get(scope)
            is_main = self._main is not None and scope is self._main.body
            if is_main or owner is None or owner is node:
                around[node] = None
            else:
                around[node] = owner if isinstance(owner, Function) else around.get(owner)
            if isinstance(node, Function):
                self.outer[node] = around[node]
        return around

    def _likely_weights(self) -> set[Expr]:
        """Text does not say; an input that is only ever a later operand is taken for one."""
        leading: set[Expr] = set(self.overlay.marks)
        later: set[Expr] = set()
        for node in self.dump.nodes:
            if isinstance(node, Call) and self.dump.function_of(node) not in self._only_calls:
                leading.update(map(self._source, (node.callee, *node.args[:1])))
                later.update(map(self._source, node.args[1:]))
            elif not isinstance(node, Call):
                leading.update(map(self._source, node.operands))
        inputs = self._main.params[1:] if self._main else ()
        return (later - leading).intersection(inputs)

    def _is_drawn(self, node: Expr) -> bool:
        if isinstance(node, Var):
            return self._source(node) is node and node not in self._weights
        if isinstance(node, Function):
            is_main = self._main is not None and node.body is self._main.body
            return not is_main and node not in self._only_calls
        return isinstance(node, Missing) or not isinstance(node, Leaf)

    def _source(self, node: Expr) -> Expr:
        """What a variable stands for."""
        passed = set()
        while isinstance(node, Var) and node not in passed:
            passed.add(node)
            node = self._meanings.get(node, node)
        self._meanings.update(dict.fromkeys(passed, node))  # Keeps long chains of lets linear.
        return node

    def _draw(self, node: Expr) -> None:
        function = self.dump.function_of(node)
        group = node if isinstance(node, Function) else self._groups.get(node)
        used = [*inputs_of(node), *(scope.result for scope in node.scopes if scope.result)]
        if function and self._only_calls.get(function) is node:
            group, used = function, [*filter(None, [function.body.result])]
        elif function and function not in used:
            used.append(function)
        box = self.boxes[node] = Box(node, self.dump, group)
        for source in dict.fromkeys(map(self._source, used)):
            if self._is_drawn(source):
                box.sources.append(source)
            elif isinstance(source, Var | Constant):
                box.folded.append(source.text.replace("meta[relay.Constant]", "const"))

    def _draw_additions(self) -> None:
        additions = self.overlay.additions
        self.boxes.update((each.node, Box(each.node, each.dump, None)) for each in additions)
        for each in additions:
            box = self.boxes[each.node]
            box.sources += [
                s
                for s in map(self._source, each.sources)
                if s in self.boxes and s not in box.sources
            ]
            for user in filter(None, map(self.boxes.get, each.users)):
                box.group = box.group or user.group
                user.sources += [] if each.node in user.sources else [each.node]

"""Which boxes, arrows and groups stand for a module."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, main_of
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import named_shape
from relayidx.ir.types import TensorType, TupleType, shape_text
from relayidx.ir.walk import postorder
from relayidx.view.overlays import Overlay


@dataclass(eq=False, slots=True)
class Box:
    node: Node
    group: Function | None
    is_added: bool = False  # Then the node is of the other text.
    sources: list[Node] = field(default_factory=list)
    folded: list[Node] = field(default_factory=list)  # Its weights and constants.

    @property
    def operator(self) -> str:
        node = self.node
        if node.kind == "call":
            return node.op or f"call {flow.callee_of(node)}"
        if node.kind == "getitem":
            return f"field {node.field}"
        if node.kind == "missing":
            return "not shown"
        return node.kind if flow.has_line(node) else ""

    @property
    def shape(self) -> str:
        type_ = self.node.type
        if isinstance(type_, TensorType):
            return f"{shape_text(named_shape(self.node, type_))} {type_.dtype}"
        return f"tuple of {len(type_.fields)}" if isinstance(type_, TupleType) else ""


class Picture:
    """A function that is called once is drawn around its call, so that the flow stays one line."""

    def __init__(self, module: Module, overlay: Overlay) -> None:
        self.module, self.overlay = module, overlay
        self.boxes: dict[Node, Box] = {}
        self.is_partial = False
        self.main = main_of(module)
        functions = (node for node in module.walk() if isinstance(node, Function))
        self._only_calls = {f: call for f in functions if (call := flow.only_call(f))}
        self._arguments = {
            param: argument
            for function, call in self._only_calls.items()
            for param, argument in zip(function.params, flow.arguments_of(call) or (), strict=True)
        }
        self._weights = self._likely_weights()
        for node in module.walk():
            if self._is_drawn(node):
                self._draw(node)
        self._draw_additions()

    def keep_near(self, centre: Node, depth: int) -> None:
        if depth < 0:
            raise RelayIdxError("the depth cannot be negative")
        neighbours: dict[Node, list[Node]] = defaultdict(list)
        for node, box in self.boxes.items():
            for source in box.sources:
                neighbours[node].append(source)
                neighbours[source].append(node)
        if isinstance(centre, Function):
            centre = self._only_calls.get(centre, centre)
        centre = self._meaning(centre)
        kept = frontier = {centre} if centre in self.boxes else set(flow.consumers(centre))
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
        return list(postorder(starts, lambda group: filter(None, [self.group_of(group)])))

    def group_of(self, node: Node) -> Function | None:
        return None if node.parent is self.main else node.parent

    def _likely_weights(self) -> set[Node]:
        """Text does not say; an input that is only ever a later operand is taken for one."""
        leading: set[Node] = set(self.overlay.marks)
        later: set[Node] = set()
        for node in self.module.walk():
            operands = [*map(self._meaning, flow.shown_operands(node))]
            if node.kind != "call":
                leading.update(operands)
            elif node.target not in self._only_calls:
                leading.update(operands[:1], filter(None, [flow.callee_of(node)]))
                later.update(operands[1:])
        return (later - leading).intersection(self.main.params[1:] if self.main else ())

    def _is_drawn(self, node: Node) -> bool:
        if node.name is not None:
            return self._meaning(node) is node and node not in self._weights
        if isinstance(node, Function):
            return node is not self.main and node not in self._only_calls
        return flow.has_line(node) or node.index is not None

    def _meaning(self, node: Node) -> Node:
        """What a variable stands for."""
        passed = set()
        while node.name is not None and node not in passed:
            passed.add(node)
            node = self._arguments.get(node) or flow.let_value(node) or node
        self._arguments.update(dict.fromkeys(passed, node))  # Keeps long chains linear.
        return node

    def _draw(self, node: Node) -> None:
        target, callee = node.target, flow.callee_of(node)
        group = node if isinstance(node, Function) else self.group_of(node)
        used = [
            callee,
            *flow.shown_operands(node),
            *(scope.result for scope in node.scopes),
            target,
        ]
        if target and self._only_calls.get(target) is node:
            group, used = target, [target.result]
        box = self.boxes[node] = Box(node, group)
        for source in dict.fromkeys(map(self._meaning, filter(None, used))):
            if self._is_drawn(source):
                box.sources.append(source)
            elif source.kind in ("var", "constant"):
                box.folded.append(source)

    def _draw_additions(self) -> None:
        additions = self.overlay.additions
        self.boxes.update((each.node, Box(each.node, None, is_added=True)) for each in additions)
        for each in additions:
            box = self.boxes[each.node]
            sources = dict.fromkeys(map(self._meaning, each.sources))
            box.sources += [source for source in sources if source in self.boxes]
            for user in filter(None, map(self.boxes.get, each.users)):
                box.group = box.group or user.group
                user.sources += [] if each.node in user.sources else [each.node]

"""Which boxes and arrows stand for a module. Each function's body is a drawing of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.node import Function, Node
from relayidx.ir.types import TensorType
from relayidx.ir.walk import postorder
from relayidx.view.overlays import NEW, Mark, Overlay, Words
from relayidx.view.wiring import Link, Wiring, returned_by, value_of

Frame = Node | None  # A function, or None for the main one.


class Arrow(NamedTuple):
    """An edge as it is drawn in one frame, for a link from ``source`` to ``user``.

    Its ``head`` is the user's box or, where a function reads an outer value, that function's.
    """

    source: Node
    head: Node
    user: Node
    change: str | None


@dataclass
class Diagram:
    """The boxes and arrows of one frame.

    ``visitors`` are the boxes of nodes that belong to another frame.
    """

    boxes: list[Node] = field(default_factory=list)
    visitors: dict[Node, None] = field(default_factory=dict)
    arrows: list[Arrow] = field(default_factory=list)


class Picture:
    """What is drawn of a module, frame by frame.

    ``hosts`` has the box that shows each node: its own, its user's, or a function's call.
    """

    def __init__(self, overlay: Overlay) -> None:
        self.module, self.overlay, self.wiring = overlay.module, overlay, Wiring(overlay.module)
        if overlay.other:
            self.wiring.merge(Wiring(overlay.other), overlay.paired.get)
        self.arguments, self.users = self.wiring.arguments, self.wiring.users()
        self.nodes = [n for n in self.arguments if n.kind != "constant" or n not in overlay.added]
        self.order = {node: n for n, node in enumerate(self.nodes)}  # That of execution.
        self.ids = {node: f"n{n}" for node, n in self.order.items()}  # Never the user's text.
        self.centre: Node | None = None
        weights = self._likely_weights()
        self.hosts = {node: self._host(node, weights) for node in self.nodes}

    @cached_property
    def findings_inside(self) -> dict[Node, list[Node]]:
        """For each box that holds or opens them, the nodes worth a look, the gravest first."""
        holders: dict[Frame, list[Node]] = defaultdict(list)
        for box in (node for node in self.nodes if self.hosts[node] is node):
            if body := self.body_of(box):
                holders[body].append(box)

        def around(node: Node) -> list[Node]:
            host = self.hosts.get(node)
            if host is not node:
                return holders.get(node) or ([host] if host else [])
            return holders.get(self.wiring.frames[node], [])

        inside, marks = defaultdict(list), self.overlay.marks
        marked = (node for node in self.order if node in marks and not marks[node].is_quiet)
        for node in sorted(marked, key=lambda each: marks[each].rank):
            for box in (each for each in postorder([node], around) if each is not node):
                inside[box].append(node)
        return dict(inside)

    @cached_property
    def marks(self) -> dict[Node, Mark]:
        """The marks of the overlay, and those that each call takes from its function's body."""
        own = self.overlay.marks
        marks = dict(own)
        for box, nodes in self.findings_inside.items():
            for node in nodes:
                marks[box] = own[node].from_outside.or_graver(marks.get(box))
        return marks

    def frame_id(self, frame: Frame) -> str:
        return self.ids[frame] if frame else "main"

    def arrow_id(self, arrow: Arrow) -> str:
        ends = dict.fromkeys([arrow.source, arrow.user, arrow.head])
        return "-".join(self.ids[node] for node in ends)

    def name_of(self, node: Node) -> str:
        """A node's name, in which no part of a diff's other file can pass for one of this file.

        A node that the diff adds is such as ``new:%5``, or ``new:result of new:%5``.
        """
        node = self.overlay.paired.get(node, node)
        if node not in self.overlay.added:
            return str(node)
        place, _, rest = str(node).partition(" of ")
        users = (use.user for use in node.uses if rest and str(use.user) == rest)
        holder = next(users, None)
        return f"{NEW}{place} of {self.name_of(holder)}" if holder else f"{NEW}{node}"

    def text_of(self, words: Words) -> str:
        return "".join(each if isinstance(each, str) else self.name_of(each) for each in words)

    def body_of(self, node: Node) -> Node | None:
        """The frame that a node's box opens, if it is a function or calls one."""
        own = flow.function_of(node)
        function = own and self.overlay.paired.get(own, own)
        return None if function is self.wiring.main else function

    def _likely_weights(self) -> set[Node]:
        """The inputs that are drawn as weights: vectors, and those never a first operand."""
        main = self.wiring.main
        if main and isinstance(count := main.attrs.get("num_input"), int):  # Relax says which.
            return set(main.params[count:])
        leading, later = set[Node](), set[Node]()
        for node in self.nodes:
            operands = [link.node.source for link in self.arguments[node]]
            if node.name is None and not node.target:
                first = 1 if node.kind == "call" else len(operands)
                leading.update(operands[:first])
                later.update(operands[first:])
        inputs = main.params[1:] if main else []
        vectors = (n for n in inputs if isinstance(n.type, TensorType) and len(n.type.shape) == 1)
        return (later - leading).union(vectors).intersection(inputs)

    def _host(self, node: Node, weights: set[Node]) -> Node | None:
        """The box that shows a node. A function is in its call's, and a weight in its user's."""
        users = [link.node for link in self.users.get(node, ())]
        if isinstance(node, Function):
            if node is self.wiring.main:
                return None
            is_a_value = any(link.node is node for u in users for link in self.arguments[u])
            return node if is_a_value or not users else users[0]
        is_weight = node.source in weights or node.source.kind == "constant"
        is_foldable = is_weight and not flow.has_line(node) and node not in self.overlay.changed
        readers = [user for user in users if node.kind == "constant" or self._is_beside(user, node)]
        return readers[0] if is_foldable and readers else node

    def _is_beside(self, one: Node, other: Node) -> bool:
        return self.wiring.frames[one] is self.wiring.frames[other]

    def folded_into(self, box: Node) -> list[Link]:
        """The links to the weights and constants that a box shows as its own."""
        links = (link for link in self.arguments[box] if link.node.kind in ("var", "constant"))
        return [link for link in links if self.hosts.get(link.node) is not link.node]

    def boxes_around(self, node: Node) -> Iterator[Node]:
        """A node's box, then the call that opens that box's frame, and so on outwards."""
        passed, box = set(), self.hosts.get(node)
        while box and box not in passed:
            yield box
            passed.add(box)
            frame = self.wiring.frames[box]
            box = frame and self.hosts.get(frame)

    def drawings(self) -> dict[Frame, Diagram]:
        """The boxes and arrows of each frame."""
        frames, drawings = self.wiring.frames, defaultdict[Frame, Diagram](Diagram)
        drawings[None] = Diagram()
        for box in (node for node in self.nodes if self.hosts[node] is node):
            drawings[frames[box]].boxes.append(box)
            links = {link.node: link for link in self.arguments[box] if box.name is None}
            for source, link in links.items():
                if self.hosts.get(source) is source:
                    self._connect(drawings, source, box, link.change)
        return dict(drawings)

    def _connect(
        self, drawings: dict[Frame, Diagram], source: Node, user: Node, change: str | None
    ) -> None:
        frames = self.wiring.frames
        drawings[frames[user]].arrows.append(Arrow(source, user, user, change))
        if not self._is_beside(source, user):
            drawings[frames[user]].visitors[source] = None
            outer = (box for box in self.boxes_around(user) if self._is_beside(box, source))
            if (head := next(outer, source)) is not source:
                drawings[frames[source]].arrows.append(Arrow(source, head, user, change))

    def keep_near(self, centre: Node, depth: int) -> None:
        """Keep only the boxes within ``depth`` arrows of a node or of the calls around it."""
        if depth < 0:
            raise RelayIdxError("the depth cannot be negative")
        neighbours: dict[Node, list[Node]] = defaultdict(list)
        drawings = self.drawings()
        for arrow in (arrow for drawing in drawings.values() for arrow in drawing.arrows):
            neighbours[arrow.source].append(arrow.head)
            neighbours[arrow.head].append(arrow.source)
        centre = value_of(centre)
        if centre is self.wiring.main:
            centre = returned_by(self.module.main) or centre
        self.centre, kept = centre, set(self.boxes_around(centre))
        if not kept:
            raise RelayIdxError(f"{centre} has no box to draw around")
        frontier, cut = set(kept), {self.wiring.frames[box] for box in kept}
        while frontier and depth:
            frontier = {other for node in frontier for other in neighbours[node]} - kept
            kept, depth = kept | frontier, depth - 1

        def inside(box: Node) -> list[Node]:
            body = self.body_of(box)
            return drawings[body].boxes if body in drawings and body not in cut else []

        kept = set(postorder(kept, inside))
        for node in self.nodes:
            if self.hosts[node] not in (node, None):  # Any of its users can show it.
                users = (link.node for link in self.users[node] if link.node in kept)
                self.hosts[node] = next(users, None)
        self.nodes = [node for node in self.nodes if self.hosts[node] in kept]
        self.hosts = {node: self.hosts[node] for node in self.nodes}

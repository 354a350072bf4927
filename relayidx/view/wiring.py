"""The one graph behind the arrows, the details and the keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from relayidx.graph import flow
from relayidx.graph.module import Module, main_of
from relayidx.graph.node import Function, Node
from relayidx.ir.walk import postorder


class Link(NamedTuple):
    """An edge from a node to its user. ``change`` is "old" or "new" in a diff."""

    node: Node
    change: str | None = None


class Wiring:
    """The edges of a module, as a picture shows them.

    ``arguments`` has the nodes in the order of execution. A let's name stands for its value.

    Each node lies in a frame: the function whose body is drawn with it, or None for the main one. A
    parameter's arguments are what its callers pass, and a result's users are those callers.
    """

    def __init__(self, module: Module) -> None:
        self.module, self.main = module, main_of(module)
        self.arguments: dict[Node, list[Link]] = {}
        self.frames: dict[Node, Node | None] = {}
        self._passed: dict[Node, list[Node]] = defaultdict(list)
        for call in module.walk():
            for param, argument in flow.passed_by(call):
                self._passed[param].append(argument)
        for match in (node for node in module.walk() if node.kind == "match"):
            for variable in (each for scope in match.scopes for each in scope.params):
                self._passed[variable] += flow.shown_operands(match)
        starts = [*filter(None, [self.main]), *map(value_of, module.walk())]
        for node in filter(is_shown, postorder(starts, self._runs_after)):
            self.arguments[node] = [Link(value_of(each)) for each in self._read_by(node)]
            self.frames[node] = None if node.parent is self.main else node.parent

    def users(self) -> dict[Node, list[Link]]:
        """The links from each node to its users. A call uses its arguments; parameters do not."""
        users: dict[Node, dict[Node, Link]] = defaultdict(dict)
        for node, links in self.arguments.items():
            used = [(link.node, link.change) for link in links if node.name is None]
            if node.target:
                used += [(each, None) for each in (node.target, returned_by(node.target)) if each]
            for source, change in used:
                users[source].setdefault(node, Link(node, change))
        return {node: list(links.values()) for node, links in users.items()}

    def _read_by(self, node: Node) -> Iterator[Node]:
        callee = None if node.op else flow.callee_of(node)
        if callee and value_of(callee) is not node.target:  # A call's box is that of its target.
            yield callee
        yield from _spread([*flow.shown_operands(node), *self._passed.get(node, ())])
        if not isinstance(node, Function):
            yield from (scope.result for scope in node.scopes if scope.result)

    def _runs_after(self, node: Node) -> Iterator[Node]:
        """The nodes that come before one. A body with several callers waits for none of them."""
        is_shared = len(self._passed.get(node, ())) > 1
        yield from map(value_of, () if is_shared else self._read_by(node))
        yield from filter(None, [node.target])
        if isinstance(node, Function):
            (scope,) = node.scopes
            lets = (value for _, value in scope.lets)
            yield from map(value_of, filter(None, (*lets, scope.result)))

    def merge(self, other: Wiring, paired: Callable[[Node], Node | None]) -> None:
        """Add what only ``other`` has. ``paired`` leads from its nodes to ours."""

        def ours(link: Link, is_new: bool) -> Link:
            """The link to our node. A value that now passes a new function is the same one."""
            node = paired(link.node) or (None if is_new else paired(link.node.source))
            return link._replace(node=value_of(node)) if node else link

        for node, links in other.arguments.items():
            own = paired(node)
            links = [ours(link, own is None) for link in links]
            if own is None:
                frame = other.frames[node]
                self.frames[node] = frame and (paired(frame) or frame)
                self.arguments[node] = _changed(links, (), "new")
            elif own in self.arguments:
                old = self.arguments[own]
                added = [each for each in _changed(links, old, "new") if each.change]
                self.arguments[own] = _changed(old, links, "old") + added
        kept = {paired(node) for node in other.arguments} | other.arguments.keys()
        for node in self.arguments.keys() - kept:
            self.arguments[node] = _changed(self.arguments[node], (), "old")


def _spread(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes, with its fields for each tuple that is only brackets in its user's line."""
    for node in nodes:
        yield from _spread(flow.shown_operands(node)) if _is_brackets(node) else [node]


def _is_brackets(node: Node) -> bool:
    return node.kind == "tuple" and flow.is_nested(node)


def _changed(links: list[Link], others: Iterable[Link], change: str) -> list[Link]:
    """The links, with ``change`` on those that ``others`` lack. Constants are never paired."""
    same = {each.node for each in others}
    return [
        each if each.node in same or each.node.kind == "constant" else each._replace(change=change)
        for each in links
    ]


def value_of(node: Node) -> Node:
    """What a let's name stands for, through any other names."""
    passed = {node}
    while (value := flow.let_value(node)) and value not in passed:
        passed.add(node := value)
    return node


def returned_by(function: Function) -> Node | None:
    return function.result and value_of(function.result)


def is_shown(node: Node) -> bool:
    """Whether a picture has the node. Scalars and operators are only words of their users."""
    if node.kind == "constant":
        return flow.is_bound(node) or flow.is_stored(node)
    has_box = node.kind == "var" or flow.has_line(node) or flow.is_bound(node)
    return has_box and not _is_brackets(node)

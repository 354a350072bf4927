"""The part of a module that an excerpt shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference
from relayidx.graph.node import Node
from relayidx.ir.walk import postorder


def selected(
    module: Module, around: Reference | None, depth: int, function: str | None, span: str | None
) -> set[Node] | None:
    """The nodes that meet every given condition, with the blocks that hold them; None for all."""
    if depth < 0:
        raise RelayIdxError("the depth must not be negative")
    if around is None and function is None and span is None:
        return None
    nodes = set(module.find(function=function, span=span))
    if around is not None:
        centre = flow.let_value(module[around]) or module[around]
        near = {*_within(centre, depth, _arguments), *_within(centre, depth, flow.consumers)}
        blocks = {each for each in near if each.scopes}
        nodes &= {*near, *(each for each in nodes if not blocks.isdisjoint(flow.enclosing(each)))}
    if not nodes:
        raise RelayIdxError(f"no node of {module.name} is in that part")
    return set(postorder(nodes, lambda node: [node.owner] if node.owner else []))


def _arguments(node: Node) -> list[Node]:
    callee = None if node.op else flow.callee_of(node)
    used = filter(None, [callee, *flow.shown_operands(node)])
    return [flow.let_value(each) or each for each in used]


def _within(centre: Node, depth: int, step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, edge = {centre}, {centre}
    for _ in range(depth):
        if not (edge := {each for node in edge for each in step(node)} - found):
            break
        found |= edge
    return found

"""The values of Relax that a call may overwrite, and that so are not one value."""

from __future__ import annotations

import re

from relayidx.graph import flow
from relayidx.graph.node import Function, Node, unwrap
from relayidx.interpret.values import Stopped
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, facts_of

_WRITES = re.compile(r".*inplace.*|call_(?:packed|py_func|builtin_with_ctx)|invoke_closure|vm\..*")


def overwritten(main: Function) -> dict[Node, Stopped]:
    """Each node whose buffer some call may write into, with the reason.

    A run may have recorded it before or after that, so not even an earlier reader can be judged.
    """
    if not flow.is_relax(main):
        return {}
    graph = unwrap(main)[0]
    nodes, found = graph.nodes(graph.links.nodes), dict[Node, Stopped]()
    for call in nodes:
        if operands := _written_by(call):
            buffers = postorder(operands, _shared)
            found |= dict.fromkeys(buffers, Stopped(call, "it may write into its operands"))
    for node in postorder(nodes if found else (), _shared):
        if causes := [found[each] for each in _shared(node) if each in found]:
            found.setdefault(node, causes[0])
    for node in graph.nodes(graph.listing.hides_makers):
        found[node] = Stopped(node.parent or main, "its statements write into buffers")
    return {node: why for node, why in found.items() if node.kind not in ("function", "name")}


def _written_by(call: Node) -> list[Node]:
    is_unseen = call.kind == "call" and not call.target and (call.op or "@").startswith("@")
    if not (is_unseen or _WRITES.fullmatch(call.op or "")):
        return []
    operands, places = flow.shown_operands(call), call.attrs.get("inplace_indices")
    if isinstance(places, list):
        return [each for at, each in enumerate(operands[1:]) if at in places]
    return operands


def _shared(node: Node) -> list[Node]:
    """The nodes whose buffer it may have. The VM makes a view of a reshape, even of one in TIR."""
    if node.kind != "call":
        results = [scope.result for scope in node.scopes if scope.result]
        return results or [*node.dependencies, *flow.passed_for(node)]
    if node.target or _written_by(node):
        return [node.target] if node.target else []
    operands = flow.shown_operands(node)
    if flow.calls_tir(node):
        return [each for each in operands[1:2] if not operands[2:] and each.shape != node.shape]
    is_view = facts_of(node.operator) & (Fact.RESHAPES | Fact.CARRIES) and node.op != "astype"
    return operands if is_view or (node.operator or "").startswith("relax.") else []

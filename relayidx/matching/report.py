"""A diff as text."""

from __future__ import annotations

from relayidx.dump import label
from relayidx.errors import counted, shortened
from relayidx.ir.nodes import Var
from relayidx.matching.changes import Changes
from relayidx.matching.graph import Graph, Vertex

_WIDTH = 200
_USERS_SHOWN = 5


def report(changes: Changes) -> str:
    if not len(changes):
        return "no differences"
    lines = [f"- {_with_users(changes.a, x)}" for x in changes.removed]
    lines += [f"+ {_with_users(changes.b, y)}" for y in changes.added]
    for x, reasons in changes.reasons.items():
        y = changes.partner[x]
        now = "" if x.key == y.key else f" (now {label(y.key)})"
        lines.append(f"~ {label(x.key)}{now}: {'; '.join(reasons)}")
        if not isinstance(x.expr, Var):
            lines += [f"    - {_statement(changes.a, x)}", f"    + {_statement(changes.b, y)}"]
    if changes.retyped:
        first = label(changes.retyped[0].key)
        lines.append(
            f"the new type flows on to {counted(len(changes.retyped), 'node')}, from {first}"
        )
    lines.append(changes.tally())
    return "\n".join(lines)


def _statement(graph: Graph, vertex: Vertex) -> str:
    node = vertex.expr
    if node is None:
        return shortened(vertex.attrs, _WIDTH)
    if isinstance(node, Var):
        return f"{node.text}: {node.annotation}" if node.annotation else node.text
    return shortened(graph.dump.statement(node) or label(vertex.key), _WIDTH)


def _with_users(graph: Graph, vertex: Vertex) -> str:
    users = list(dict.fromkeys(label(user.key) for user, _ in vertex.users))
    more = ", ..." if len(users) > _USERS_SHOWN else ""
    context = f"  // feeds {', '.join(users[:_USERS_SHOWN])}{more}" if users else ""
    return _statement(graph, vertex) + context

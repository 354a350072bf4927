"""A diff as text."""

from __future__ import annotations

from relayidx.errors import counted, shortened
from relayidx.graph.names import label
from relayidx.matching.changes import Changes
from relayidx.matching.vertices import Vertex

_WIDTH = 200
_USERS_SHOWN = 5


def report(changes: Changes) -> str:
    if not len(changes):
        return "no differences"
    lines = [f"- {_with_users(x)}" for x in changes.removed]
    lines += [f"+ {_with_users(y)}" for y in changes.added]
    for x, reasons in changes.reasons.items():
        y = changes.partner[x]
        now = "" if x.key == y.key else f" (now {label(y.key)})"
        lines.append(f"~ {label(x.key)}{now}: {'; '.join(reasons)}")
        if not x.is_variable:
            lines += [f"    - {_statement(x)}", f"    + {_statement(y)}"]
    if changes.retyped:
        first = label(changes.retyped[0].key)
        lines.append(
            f"the new type flows on to {counted(len(changes.retyped), 'node')}, from {first}"
        )
    lines.append(changes.tally())
    return "\n".join(lines)


def _statement(vertex: Vertex) -> str:
    node = vertex.node
    if node and node.name is not None and node.type:
        return f"{node}: {node.type}"
    return shortened(node.text if node else vertex.attrs, _WIDTH)


def _with_users(vertex: Vertex) -> str:
    users = list(dict.fromkeys(label(user.key) for user, _ in vertex.users))
    more = ", ..." if len(users) > _USERS_SHOWN else ""
    context = f"  // feeds {', '.join(users[:_USERS_SHOWN])}{more}" if users else ""
    return _statement(vertex) + context

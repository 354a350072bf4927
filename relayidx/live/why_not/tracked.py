"""A live module whose nodes can still be told apart after ``MergeComposite`` has rebuilt them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from relayidx import Function, Node
from relayidx.graph import flow
from relayidx.live.objects import functions_of, postorder, relay

_PARTS = {
    "Call": "op args",
    "Tuple": "fields",
    "TupleGetItem": "tuple_value",
    "Function": "body",
    "Let": "value body",
    "If": "cond true_branch false_branch",
    "Match": "data clauses",
    "Clause": "rhs",
    "RefCreate": "value",
    "RefRead": "ref",
    "RefWrite": "ref value",
}


class Tracked:
    """A live module ``mod``, and the user's node for each of its expressions that has one.

    Nothing is written into the module, so a predicate sees what it would see without us.
    """

    def __init__(self, mod: Any, nodes: Mapping[Any, Node]) -> None:
        self.mod, self._nodes, self.exprs = mod, nodes, postorder(mod)

    def node(self, expr: Any) -> Node | None:
        """The user's node for an expression. The call of a composite stands for its last call."""
        return self._nodes.get(expr)

    def rebuilt(self, mod: Any) -> Tracked:
        """The same program as a pass returned it, with types or with more composites."""
        ours, nodes, seen, arguments = functions_of(self.mod), {}, set(), dict[Any, Any]()
        pending = [(ours[name], new) for name, new in functions_of(mod).items() if name in ours]
        while pending:
            old, new = pending.pop()
            if (new := arguments.get(new, new)) in seen:
                continue
            seen.add(new)
            if node := self.node(old):
                nodes[new] = node
            if _depth(new) > _depth(old):
                arguments.update(zip(new.op.params, new.args, strict=True))
                pending.append((old, new.op.body))
            else:
                pending += zip(_parts(old), _parts(new), strict=True)
        return Tracked(mod, nodes)

    def composites(self) -> dict[Node, str | None]:
        """The composite that has each call of an operator, or None; partitions are left out."""
        functions = (e for e in self.exprs if isinstance(e, relay.Function) and _composite(e))
        names = {inner: _composite(each) for each in functions for inner in postorder(each)}
        calls = [e for e in self.exprs if isinstance(e, relay.Call) and not composite_of(e)]
        # TVM may copy a call into a composite and leave it outside as well, where it counts.
        found = {self.node(e): names.get(e) for e in sorted(calls, key=lambda e: e not in names)}
        own = (node for node in found if node and node.op and not (node.target or node.symbol))
        return {node: found[node] for node in flow.in_text_order(own) if not _is_offloaded(node)}


def _parts(expr: Any) -> Iterator[Any]:
    for name in _PARTS.get(type(expr).__name__, "").split():
        part = getattr(expr, name)
        yield from part if name in ("args", "fields", "clauses") else [part]


def _depth(expr: Any) -> int:
    """How many composites are wrapped around the call that makes a value."""
    return 1 + _depth(expr.op.body) if composite_of(expr) else 0


def composite_of(expr: Any) -> str | None:
    """The name of the composite that an expression calls, if it calls one."""
    is_inline = isinstance(expr, relay.Call) and isinstance(expr.op, relay.Function)
    return _composite(expr.op) if is_inline else None


def _composite(function: Any) -> str | None:
    attrs = function.attrs
    return str(attrs["Composite"]) if attrs is not None and "Composite" in attrs else None


def _is_offloaded(node: Node) -> bool:
    return any(isinstance(each, Function) and each.compiler for each in flow.enclosing(node))

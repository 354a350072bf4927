"""What a box says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.graph.ports import named_shape
from relayidx.ir.types import TensorType, TupleType, shape_text
from relayidx.ir.walk import postorder


def operator_of(node: Node, name_of: Callable[[Node], str] = str) -> str:
    """What a node does, in a word. A function and its calls go by its composite or symbol."""
    if function := flow.function_of(node):
        plain = "fused" if "Primitive" in function.attrs else "fn"
        return function.composite or (function.symbol and f"@{function.symbol}") or plain
    if flow.calls_tir(node):
        return f"{node.op} {node.symbol}"
    if node.kind == "call":
        callee = flow.callee_of(node)
        return node.op or (f"call {name_of(callee)}" if callee else "call")
    if node.kind == "getitem":
        return f"field {node.field}"
    if node.kind == "missing":
        return "not shown"
    if node.kind == "var" and flow.is_named(node):
        return "alias"
    if node.kind == "var" and node.owner and node.owner.kind == "match":
        return "pattern variable"
    return node.kind if flow.has_line(node) else ""


def operators_in(node: Node, name_of: Callable[[Node], str]) -> list[str]:
    """The operators that a function or its call runs, in order of first use, with counts."""

    def calls(each: Node) -> list[Node]:
        function = flow.function_of(each)
        is_entered = function and (each is node or flow.only_call(function))
        return function.calls if function and is_entered else []

    leaves = (each for each in postorder([node], calls) if each is not node and not calls(each))
    counts = Counter(operator_of(each, name_of) for each in leaves)
    return [op if count == 1 else f"{op} x{count}" for op, count in counts.items()]


def shape_of(node: Node) -> str:
    """A node's type in short, such as ``(1, 4) float32``; empty if it is unknown."""
    type_ = node.type
    if isinstance(type_, TensorType):
        return f"{shape_text(named_shape(node, type_))} {type_.dtype}"
    return f"tuple of {len(type_.fields)}" if isinstance(type_, TupleType) else ""

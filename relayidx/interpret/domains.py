"""The ranges from which made-up values are drawn, as the calls that use them imply."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from relayidx.graph import flow
from relayidx.graph.attributes import all_attributes
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, facts_of, record_of
from relayidx.ops.hazards import DIVISIONS, SHIFTS


class Domain(NamedTuple):
    """The least and the greatest value of a tensor."""

    low: float
    high: float

    def within(self, other: Domain) -> Domain:
        """What both allow; this one if that is nothing."""
        both = Domain(max(self.low, other.low), min(self.high, other.high))
        return both if both.low <= both.high else self


_POSITIVE, _UNIT, _ABOVE_ONE = Domain(0.1, 3), Domain(0.05, 0.95), Domain(1.1, 3)
WIDE = Domain(-30, 30)  # Past the bounds of the usual clips, and short of where `exp` overflows.
_HUGE = 1000  # Only a mask is multiplied by so much.
_FLAG, _COUNT = Domain(0, 1), Domain(1, 9)
_ARITHMETIC = Domain(-99, 99)  # Both signs, and products of four still fit in 32 bits.
_OF_FUNCTIONS = {
    **dict.fromkeys(["log", "log2", "log10", "sqrt", "rsqrt"], _POSITIVE),
    **dict.fromkeys(["asin", "acos", "atanh"], _UNIT),
    "acosh": _ABOVE_ONE,
}
_TAKING_INTEGERS = {"add", "subtract", "multiply", "maximum", "minimum", "abs", *DIVISIONS, *SHIFTS}


def alternatives(leaf: Node) -> list[Domain]:
    """The domains to try in turn for an input whose first draw was of no use."""
    if leaf.dtype == "bool":
        return [Domain(1, 1), Domain(0, 0)]
    if "int" in (leaf.dtype or ""):
        return [_COUNT, _FLAG, Domain(1, 1), Domain(0, 0), Domain(-9, -1), Domain(10, 99)]
    return [_UNIT, _ABOVE_ONE, Domain(0.001, 0.01), Domain(-3, -0.1), WIDE]


def implied_domains(module: Module) -> dict[Node, Domain]:
    """The domain of each input or weight whose users imply one. The module must be typed."""
    domains: dict[Node, Domain] = {}
    counted: dict[Node, Domain] = {}
    for call in (node for node in module.find() if node.kind == "call" and not flow.is_cut(node)):
        for operand, domain in _demands(call):
            for leaf in _leaves([operand]):
                domains[leaf] = domains.get(leaf, domain).within(domain)
        if call.op in _TAKING_INTEGERS or (call.op == "cast" and "float" in (call.dtype or "")):
            wide = [each for each in call.operands if each.dtype in ("int16", "int32", "int64")]
            counted.update(dict.fromkeys(_leaves(wide), _ARITHMETIC))
    return counted | domains


def _leaves(nodes: list[Node]) -> Iterator[Node]:
    return (each for each in postorder(nodes, _same_values) if not flow.has_line(each))


def _demands(call: Node) -> Iterator[tuple[Node, Domain]]:
    op, operands = call.op or "", call.operands
    if op in _OF_FUNCTIONS:
        yield operands[0], _OF_FUNCTIONS[op]
    if op in DIVISIONS and "int" in (call.dtype or ""):
        yield operands[1], _COUNT
    if op in SHIFTS:
        yield operands[1], Domain(0, 6)
    if _takes_a_mask(call):
        uncast = postorder(operands, lambda n: n.operands if n.op == "cast" else _same_values(n))
        yield from ((each, _FLAG) for each in uncast if each.dtype in ("int32", "int64"))
    position = record_of(op).positions.get("indices")
    if position is not None and position < len(operands) and (rows := _rows(call)):
        yield operands[position], Domain(0, rows - 1)


def _takes_a_mask(call: Node) -> bool:
    """Whether it is such as ``1 - x``, ``x == 0``, ``x * -10000`` or a cast to bool."""
    scalars = [each.value for each in call.operands if each.shape == () and each.value is not None]
    if call.op == "multiply":
        return any(abs(float(each)) >= _HUGE for each in scalars) and "float" in (call.dtype or "")
    if call.op in ("subtract", "equal", "not_equal"):
        return any(each in (0, 1) for each in scalars)
    return call.op == "cast" and call.dtype == "bool"


def _rows(call: Node) -> int | None:
    """How many places the indices of a call may point to."""
    given = all_attributes(call)
    shape, axis = call.operands[0].shape or (), given.get("axis")
    sizes = [dim for dim in shape if isinstance(dim, int)]
    if call.op == "one_hot":
        return depth if isinstance(depth := given.get("depth"), int) else None
    if isinstance(axis, int) and -len(shape) <= axis < len(shape):
        return dim if isinstance(dim := shape[axis], int) else None
    if call.op == "take":
        return math.prod(sizes)
    count = (call.operands[1].shape or (1,))[0]  # The leading axes that each index spans.
    return min(sizes[: count if isinstance(count, int) else None], default=None)


def _same_values(node: Node) -> list[Node]:
    """The earlier nodes whose elements this one only passes on."""
    operands, facts = flow.shown_operands(node), facts_of(node.op)
    if node.source is not node:
        return [node.source]
    if node.kind in ("tuple", "getitem"):
        return operands
    if node.op == "where":
        return operands[1:]
    keeps_kind = operands and ("int" in (node.dtype or "")) == ("int" in (operands[0].dtype or ""))
    return operands[:1] if Fact.COPIES in facts or (node.op == "cast" and keeps_kind) else []

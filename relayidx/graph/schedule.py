"""The order in which a function's calls run, and how long each result must be kept."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from relayidx.errors import RelayIdxError
from relayidx.graph.flow import error_at, through_tuples
from relayidx.graph.node import Function, Node
from relayidx.ir.types import byte_size
from relayidx.ir.walk import postorder


@dataclass(frozen=True, slots=True)
class Step:
    """One call of the main function. A size is None if a type or a dim is not known.

    ``nbytes`` is the size of its result. ``last_use`` is the position of the last step that reads
    that; None for an output. ``live_bytes`` is the size of all results that exist while it runs,
    its own included; inputs and constants do not count.
    """

    node: Node
    nbytes: int | None
    last_use: int | None
    live_bytes: int | None


def schedule(function: Function) -> list[Step]:
    calls = function.calls
    last_uses = _last_uses(function, {call: position for position, call in enumerate(calls)})
    steps = []
    freed: dict[int, list[int | None]] = defaultdict(list)
    known = unknown = 0  # The bytes of the live results, and how many have no size.
    for position, call in enumerate(calls):
        nbytes, last_use = byte_size(call.type), max(last_uses.get(call, 0), position)
        known, unknown = known + (nbytes or 0), unknown + (nbytes is None)
        is_output = last_use == len(calls)
        steps.append(
            Step(call, nbytes, None if is_output else last_use, None if unknown else known)
        )
        freed[last_use].append(nbytes)
        for size in freed.pop(position, ()):
            known, unknown = known - (size or 0), unknown - (size is None)
    return steps


def _last_uses(function: Function, positions: dict[Node, int]) -> dict[Node, int]:
    """Each step's position goes back to all that it reads. The result is read after the last."""
    if function.result is None:
        raise RelayIdxError("the text stops before its result, so lifetimes are not known")
    last_uses = {function.result: len(positions)}
    for node in reversed(list(postorder(function.dependencies, _held_by))):
        _require_fixed_order(function, node)
        position = positions.get(node, last_uses.get(node, 0))
        for held in _held_by(node):
            last_uses[held] = max(last_uses.get(held, 0), position)
    return last_uses


def _held_by(node: Node) -> list[Node]:
    """The values that a node reads or passes on. A closure holds all that its body reads."""
    if node.kind == "call":
        return [*node.operands, *node.dependencies[len(node.operands) :]]  # Raises if it is cut.
    source = through_tuples(node)
    return node.dependencies if source is node else [source]


def _require_fixed_order(function: Function, node: Node) -> None:
    if node.kind in ("if", "match", "ref") and node.parent is function:
        why = "its order of execution and its lifetimes depend on the values"
        raise error_at(node, f"{function} has no schedule: with this {node.kind}, {why}")

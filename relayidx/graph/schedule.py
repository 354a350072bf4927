"""The order in which a function's calls run, and how long each tensor must be kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from relayidx.graph.flow import error_at, is_dots, is_global, result_of, through_tuples
from relayidx.graph.node import Function, Node, unwrap
from relayidx.graph.ports import TensorRef, tensors_in
from relayidx.ir.nodes import Elided
from relayidx.ir.types import TensorType, TupleType, byte_size, flattened
from relayidx.ir.walk import postorder
from relayidx.words import NO_RESULT

if TYPE_CHECKING:
    from relayidx.files import PathLike
    from relayidx.runs.device import Device

    DeviceLike = Device | PathLike | None

Storage = Callable[[TensorRef], TensorType | None]  # The type in which each tensor is held.
Part = tuple[Node, int | None]  # A whole value, or one field of the tuple that a call gives.


@dataclass(frozen=True, slots=True)
class Step:
    """One call of a function. A size is None if a type or a dim is not known.

    ``nbytes`` is the size of its result. ``last_use`` is the position of the last step that reads
    any of that; None for an output. ``live_bytes`` is the size of all tensors that exist while it
    runs, its own included; inputs and constants do not count.
    """

    node: Node
    nbytes: int | None
    last_use: int | None
    live_bytes: int | None


class Lifetime(NamedTuple):
    """The steps from the one that makes a tensor to the last that reads it.

    An output is read after the last step.
    """

    node: Node
    field: int | None
    nbytes: int | None
    first: int
    last: int


def storage_of(device: DeviceLike) -> Storage:
    """How a device holds tensors. Without one, they are as the model has them."""
    if device is None:
        return lambda ref: ref.type
    from relayidx.runs.device import as_device, stored_type

    return partial(stored_type, as_device(device).convention(None, None, None, None))


def stored_bytes(node: Node, storage: Storage) -> int | None:
    """The size of all the tensors of a node's value; None if one is not known."""
    if node.nbytes is None:
        return None
    return sum(byte_size(storage(ref)) or 0 for ref in tensors_in(node))


def schedule(function: Function, storage: Storage) -> list[Step]:
    """A Step for each call of a typed function, in the order of execution."""
    count = len(function.calls)
    made: dict[int, list[Lifetime]] = defaultdict(list)
    freed: dict[int, list[Lifetime]] = defaultdict(list)
    for each in lifetimes(function, storage):
        made[each.first].append(each)
        freed[each.last].append(each)
    steps = []
    known = unknown = 0  # The bytes of the live tensors, and how many have no size.
    for position, call in enumerate(function.calls):
        for each in made[position]:
            known, unknown = known + (each.nbytes or 0), unknown + (each.nbytes is None)
        last = max((each.last for each in made[position]), default=position)
        live = None if unknown else known
        steps.append(Step(call, stored_bytes(call, storage), None if last == count else last, live))
        for each in freed[position]:
            known, unknown = known - (each.nbytes or 0), unknown - (each.nbytes is None)
    return steps


def lifetimes(function: Function, storage: Storage) -> list[Lifetime]:
    """A Lifetime for each tensor that a function's calls make, in the order of execution."""
    positions = {call: position for position, call in enumerate(function.calls)}
    last_uses, found = _last_uses(function, positions), []
    for call, first in positions.items():
        last = max(last_uses.get((call, None), 0), first)
        if not isinstance(call.type, TupleType):
            found.append(Lifetime(call, None, byte_size(storage(TensorRef(call))), first, last))
            continue
        places = (at for at, field in enumerate(call.type.fields) for _ in flattened(field))
        for field, at in enumerate(places):
            own = max(last_uses.get((call, at), 0), last)
            nbytes = byte_size(storage(TensorRef(call, field)))
            found.append(Lifetime(call, field, nbytes, first, own))
    return found


def gaps_in(function: Function) -> Iterator[tuple[Node, str]]:
    """What the text leaves out of a function, in words, each with the nearest node."""
    listing = unwrap(function)[0].listing
    for node in [*postorder(function.dependencies, _needed_by), function]:
        if node.kind == "missing":
            what = "a list of operands is cut short" if is_dots(node) else f"{node} is not shown"
            yield node, what
        for scope in unwrap(node)[1].scopes if node is function or node.parent else ():
            if scope.result is None:
                yield node, NO_RESULT
            for dots in (e for e in listing.numbering.statements[scope] if isinstance(e, Elided)):
                yield node, f"lines are left out at line {listing.line_of(dots)}"


def _last_uses(function: Function, positions: dict[Node, int]) -> dict[Part, int]:
    """The position of the last step that reads each value. The result is read after them all."""
    result = result_of(function, "lifetimes are not known")
    if gap := next(gaps_in(function), None):
        raise error_at(gap[0], f"{function} has no schedule: {gap[1]}")
    last_uses: dict[Part, int] = {(result, None): len(positions)}
    for node in postorder(function.dependencies, _needed_by):
        _require_fixed_order(function, node)
    # Every call runs and reads its operands, even one that feeds only a field that nothing takes.
    for node in reversed(list(postorder([result, *function.calls], _held_by))):
        position = positions.get(node, last_uses.get((node, None), 0))
        for part in _parts_read_by(node):
            last_uses[part] = max(last_uses.get(part, 0), position)
    return last_uses


def _parts_read_by(node: Node) -> list[Part]:
    if node.kind == "getitem" and through_tuples(node) is node:
        whole = through_tuples(node.operands[0])
        if whole.kind == "call" and isinstance(whole.type, TupleType):
            return [(whole, node.field)]
    return [(each, None) for each in _held_by(node)]


def _held_by(node: Node) -> list[Node]:
    """The values that a node reads or passes on. A closure holds all that its body reads."""
    if isinstance(node, Function):
        return [*node.dependencies, *node.calls] if node.parent else []
    if node.kind == "call":
        return [*node.operands, *node.dependencies[len(node.operands) :]]  # Raises if it is cut.
    source = through_tuples(node)
    return node.dependencies if source is node else [source]


def _needed_by(node: Node) -> list[Node]:
    """A node's dependencies. A global function needs nothing from its caller."""
    return [] if is_global(node) else node.dependencies


def _require_fixed_order(function: Function, node: Node) -> None:
    if node.kind in ("if", "match", "ref") and node.parent is function:
        why = "its order of execution and its lifetimes depend on the values"
        raise error_at(node, f"{function} has no schedule: with this {node.kind}, {why}")
    if node.op in ("call_tir_inplace", "call_inplace_packed"):
        why = "writes into an operand, so the bindings do not show the lifetimes"
        raise error_at(node, f"{function} has no schedule: {node} {why}")

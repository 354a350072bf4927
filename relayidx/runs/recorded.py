"""A saved tensor, tied to the node that made it."""

from __future__ import annotations

from dataclasses import dataclass

from relayidx.dump import Dump
from relayidx.errors import RelayIdxError, shortened
from relayidx.graph.ports import flattened
from relayidx.ir.nodes import Call, Expr, Tuple
from relayidx.ir.types import TensorType, TupleType
from relayidx.runs.files import Saved

Place = tuple[Expr, int | None]  # A node, and a field if it is a tuple.


@dataclass(frozen=True, slots=True)
class Recorded:
    """``field`` counts the tensors of a tuple. ``node`` is None if the tensor cannot be tied."""

    saved: Saved
    node: Expr | None
    field: int | None = None
    microseconds: float | None = None


def maker(dump: Dump, node: Expr, field: int | None) -> Expr | None:
    """The operator call whose value this is: a kernel's output is its function's result."""
    passed = set()
    while (function := dump.function_of(node)) and function.body.result and function not in passed:
        passed.add(function)
        node = dump.value_of(function.body.result)
    if field is None:
        return node
    flat = isinstance(node, Tuple) and not any(
        isinstance(dump.type_of(a), TupleType) for a in node.args
    )
    return maker(dump, node.operands[field], None) if flat and field < len(node.operands) else None


def operator_of(node: Expr | None) -> str | None:
    return node.op if isinstance(node, Call) else node.kind if node else None


def require_fit(dump: Dump, tensor: Recorded, path: str) -> None:
    """Refuse a run whose tensors are not those that the text describes."""
    if tensor.node is None or (kind := dump.type_of(tensor.node)) is None:
        return
    fields = flattened(kind)
    position = tensor.field or 0
    if isinstance(kind, TupleType) == (tensor.field is not None) and position < len(fields):
        expected, saved = fields[position], tensor.saved
        if not isinstance(expected, TensorType) or fits(saved, expected):
            return
    found = TensorType(tensor.saved.shape, tensor.saved.dtype)
    raise mismatch(
        dump,
        path,
        f"`{shortened(tensor.saved.key, 100)}` is {found}, "
        f"but {dump.describe(tensor.node)} is {shortened(str(kind), 200)}",
    )


def mismatch(dump: Dump, path: str, why: str) -> RelayIdxError:
    return RelayIdxError(f"{path} is not a run of {dump.source.name}: {why}")


def fits(saved: Saved, kind: TensorType) -> bool:
    # numpy has no bfloat16, so people save it as another type.
    if len(saved.shape) != len(kind.shape) or kind.dtype not in (saved.dtype, "bfloat16"):
        return False
    return all(
        a == b or not isinstance(b, int) for a, b in zip(saved.shape, kind.shape, strict=True)
    )

"""The table of operators, and running one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from relayidx.errors import shortened
from relayidx.ir.attributes import Attributes
from relayidx.ir.types import TensorType, TupleType, Type
from relayidx.ops.arrays import Value, require_moderate, type_of, widened
from relayidx.ops.calls import OpCall
from relayidx.tensors import numpy_dtype

Rule = Callable[[OpCall], Type | None]
Function = Callable[..., Any]  # It takes the call, and then each operand's value.
F = TypeVar("F", bound=Function)

# What a built-in rule or function raises for attributes or values that make no sense.
MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, StopIteration)


@dataclass(frozen=True, slots=True)
class Operator:
    """``pads_with_garbage`` if TVM leaves the unused end of its result unwritten."""

    arguments: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    type_rule: Rule | None = None
    function: Function | None = None
    pads_with_garbage: bool = False

    @property
    def positions(self) -> dict[str, int]:
        return {name: at for at, names in enumerate(self.arguments) for name in names.split("|")}


OPERATORS: dict[str, Operator] = {}


def operator(
    names: str,
    arguments: str,
    rule: Rule | None,
    /,
    *,
    pads_with_garbage: bool = False,
    **defaults: Any,
) -> Callable[[F], F]:
    """Define the operators in ``names`` with the decorated function for their values."""

    def define(function: F) -> F:
        record = Operator(tuple(arguments.split()), defaults, rule, function, pads_with_garbage)
        OPERATORS.update(dict.fromkeys(names.split(), record))
        return function

    return define


def op_call(
    op: str, types: list[Type | None], attrs: Attributes, value: Callable[[int], Any]
) -> OpCall:
    return OpCall(op, types, attrs, OPERATORS[op].defaults, value)


def misfit_text(op: str, operands: list[Type | None], error: Exception) -> str:
    why = error if isinstance(error, ValueError) else "its attributes do not fit its operands"
    return f"{op}({shortened(', '.join(str(each or '?') for each in operands), 300)}): {why}"


def run_op(op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Any:
    """The value of a call. Its type rule checks the operands and the size of the result first.

    Functions compute in float32 what is stored in fewer bits, and the result is rounded once.
    """
    record = OPERATORS[op]
    assert record.function, "the caller has checked"
    given = attrs if isinstance(attrs, Attributes) else Attributes(attrs)
    call = op_call(op, [*map(type_of, operands)], given, operands.__getitem__)
    call.is_running = True
    call.type = record.type_rule(call) if record.type_rule else None
    require_moderate(call.type)
    with np.errstate(all="ignore"):
        return _as_type(record.function(call, *map(widened, operands)), call.type)


def _as_type(value: Any, type_: Type | None) -> Value:
    if isinstance(type_, TupleType):
        return tuple(_as_type(*pair) for pair in zip(value, type_.fields, strict=True))
    if not isinstance(type_, TensorType):
        return (
            tuple(_as_type(v, None) for v in value)
            if isinstance(value, tuple)
            else np.asarray(value)
        )
    array = np.asarray(value).astype(numpy_dtype(type_.dtype), copy=False)
    if all(isinstance(dim, int) for dim in type_.shape) and array.shape != type_.shape:
        raise ValueError(f"its value has the shape {array.shape}, but its type is {type_}")
    return array


OPERATORS["call_lowered"] = Operator(("func", "call_args"))

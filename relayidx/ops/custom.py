"""Operators that users teach relayidx."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from relayidx.errors import UserCodeError
from relayidx.ir.types import Type
from relayidx.ops.calls import OpCall, UnknownError
from relayidx.ops.dims import has_unknown_width
from relayidx.ops.registry import OPERATORS, Operator

UserRule = Callable[[list[Type], dict[str, Any]], Type | None]
UserFunction = Callable[[list[Any], dict[str, Any]], Any]


def register_op(
    op: str,
    *,
    type: UserRule | None = None,
    evaluate: UserFunction | None = None,
    arguments: Sequence[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> None:
    """Teach relayidx an operator, or replace parts of one that it knows.

    ``type(operand_types, attrs)`` gives the type of a call, or None if it cannot tell, and raises
    ValueError for operands that do not fit. ``evaluate(operand_arrays, attrs)`` gives its array, or
    a tuple of them. ``arguments`` names the operands, and ``defaults`` fills in ``attrs``.
    """

    def rule(call: OpCall) -> Type | None:
        if call.attrs.is_partial or any(map(has_unknown_width, call.args)):
            return None
        types = [call.known(position) for position in range(len(call.args))]
        return _called(type, "type rule", call, types, ValueError)  # type: ignore[no-any-return]

    def function(call: OpCall, *_: Any) -> Any:
        if call.attrs.is_partial:
            raise UnknownError("attributes")
        if unknown := [key for key in call.attrs if not call.attrs.is_known(key)]:
            raise UnknownError(unknown[0])
        return _called(evaluate, "function", call, [*map(call.value, range(len(call.args)))])

    old = OPERATORS.get(op, Operator())
    OPERATORS[op] = replace(
        old,
        arguments=old.arguments if arguments is None else tuple(arguments),
        defaults=old.defaults if defaults is None else dict(defaults),
        type_rule=rule if type else old.type_rule,
        function=function if evaluate else old.function,
    )


def register_rule(op: str, rule: UserRule) -> None:
    """As ``register_op(op, type=rule)``."""
    register_op(op, type=rule)


def _called(
    theirs: Any, role: str, call: OpCall, operands: list[Any], *expected: type[Exception]
) -> Any:
    try:
        return theirs(operands, {**call.defaults, **call.attrs})
    except expected:
        raise
    except Exception as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # Theirs alone.
        raise UserCodeError(f"your {role} for {call.op} raised {error!r}") from error

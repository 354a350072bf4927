"""What one of TVM's dataflow patterns asks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tvm

from relayidx.ir.walk import postorder
from relayidx.live.objects import dp, relay

_KINDS = {
    "ConstantPattern": "a constant",
    "TuplePattern": "a tuple",
    "FunctionPattern": "a function",
    "IfPattern": "an if",
    "LetPattern": "a let",
}


def operators_in(pattern: Any) -> set[str]:
    """The operators that a pattern names, and ``*`` if it has a call of any operator."""
    calls = (each for each in postorder([pattern], _parts) if isinstance(each, dp.CallPattern))
    return {op for call in calls for op in _operators(call.op) or ["*"]}


def _parts(pattern: Any) -> Iterator[Any]:
    """The patterns that one is made of."""
    for name in ("left", "right", "pattern", "tuple", "child", "parent", "path"):
        if (part := getattr(pattern, name, None)) is not None:
            yield part
    for name in ("args", "fields"):
        yield from getattr(pattern, name, None) or ()


def matches_leaf(pattern: Any, expr: Any) -> bool:
    """Whether a pattern matches. A constant is spared TVM's matcher, which indexes the graph."""
    if isinstance(pattern, dp.ConstantPattern):
        return isinstance(expr, relay.Constant)
    return bool(pattern.match(expr))


def is_callee(pattern: Any, callee: Any) -> bool:
    """Whether the callee of a pattern matches that of a call."""
    if isinstance(pattern, dp.ExprPattern):
        return bool(pattern.expr.same_as(callee))
    return bool(pattern.match(callee))


def sole_operator(pattern: Any) -> str | None:
    """The operator of a call pattern that names one outright. TVM reorders only such calls."""
    is_plain = isinstance(pattern.op, dp.ExprPattern)
    return next(iter(_operators(pattern.op)), None) if is_plain else None


def _operators(pattern: Any) -> list[str]:
    """The operators that the callee of a pattern names; none if it may be any."""
    if isinstance(pattern, dp.AltPattern):
        sides = [_operators(pattern.left), _operators(pattern.right)]
        return sides[0] + sides[1] if all(sides) else []
    if isinstance(pattern, dp.AttrPattern):
        return _operators(pattern.pattern)
    is_operator = isinstance(pattern, dp.ExprPattern) and isinstance(pattern.expr, tvm.ir.Op)
    return [str(pattern.expr.name)] if is_operator else []


def wanted_by(pattern: Any) -> str:
    """What a pattern asks for in words, such as ``nn.relu or clip`` or ``a constant``."""
    if isinstance(pattern, dp.CallPattern):
        return wanted_by(pattern.op) if _is_particular(pattern.op) else "a call"
    if isinstance(pattern, dp.AltPattern):
        return " or ".join(dict.fromkeys(map(wanted_by, (pattern.left, pattern.right))))
    if isinstance(pattern, dp.ExprPattern):
        is_whole = isinstance(pattern.expr, tvm.ir.Op | relay.Var) or _is_scalar(pattern.expr)
        return described(pattern.expr) + ("" if is_whole else " equal to its own")
    if isinstance(pattern, dp.TupleGetItemPattern):
        return f"field {pattern.index} of a tuple" if pattern.index >= 0 else "a field of a tuple"
    if isinstance(pattern, dp.VarPattern):
        return f"the variable %{pattern.name}" if pattern.name else "a variable"
    if isinstance(pattern, dp.AttrPattern) and not isinstance(pattern.pattern, dp.CallPattern):
        inner = wanted_by(pattern.pattern) if _is_particular(pattern.pattern) else "a call"
        return f"{inner} with {', '.join(f'{k}={v}' for k, v in pattern.attrs.items())}"
    part = next(_parts(pattern), None)
    return _KINDS.get(type(pattern).__name__) or ("any" if part is None else wanted_by(part))


def _is_particular(pattern: Any) -> bool:
    return not isinstance(pattern, dp.WildcardPattern)


def _is_scalar(expr: Any) -> bool:
    return isinstance(expr, relay.Constant) and not expr.data.shape


def described(expr: Any) -> str:
    """What an expression is, in the words of ``wanted_by``."""
    if isinstance(expr, tvm.ir.Op):
        return str(expr.name)
    if isinstance(expr, relay.Call):
        return described(expr.op) if isinstance(expr.op, tvm.ir.Op) else "a call of a function"
    if isinstance(expr, relay.Var):
        return f"the variable %{expr.name_hint}"
    if isinstance(expr, relay.TupleGetItem):
        return f"field {expr.index} of a tuple"
    if _is_scalar(expr):
        return f"the {expr.data.dtype} {expr.data.numpy().item():g}"
    return "an if" if isinstance(expr, relay.If) else f"a {type(expr).__name__.lower()}"

"""Operators that work on each element, after broadcasting."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, Type
from relayidx.ops.arrays import Array, erf, is_integer, quotient, rounded
from relayidx.ops.calls import Function, OnnxBuilder, OpCall, Rule, Tensor, like_first
from relayidx.ops.dims import broadcast, same_dtype
from relayidx.ops.domains import ABOVE_ONE, COUNT, POSITIVE, UNIT, Domain, operand_in
from relayidx.ops.hazards import Hazard, hazard_where
from relayidx.ops.registry import Fact, converts, operator, same_as
from relayidx.ops.schema import Float

_HUGE = 1000  # Only a mask is multiplied by so much.


def _define(
    names: str,
    function: Function,
    onnx: str | Function,
    facts: Fact = Fact.NONE,
    *,
    arguments: str = "data",
    rule: Rule = like_first,
    wide: bool = True,
    **more: Any,
) -> None:
    """Define operators by a function of their arrays, and a converter or an ONNX operator."""
    operator(names, arguments, rule, facts, **more)(lambda _, *operands: function(*operands))
    converts(names, wide=wide)(same_as(onnx) if isinstance(onnx, str) else onnx)


# Of one operand


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


_SMOOTH = Fact.APPROXIMATES | Fact.NEAR_ONE


def _smooth(name: str, function: Function, onnx: Function | None = None, **more: Any) -> None:
    """Define a function that libraries approximate. Without ``onnx``, ONNX has it by its name."""
    _define(name, function, onnx or name.title(), _SMOOTH, **more)


_POSITIVE, _UNIT = operand_in(0, POSITIVE), operand_in(0, UNIT)

_define("sqrt", np.sqrt, "Sqrt", domains=_POSITIVE)
_define(
    "rsqrt",
    lambda x: 1 / np.sqrt(x),
    lambda g, _, x: g.Reciprocal(g.Sqrt(x)),
    Fact.APPROXIMATES,
    domains=_POSITIVE,
)
_define("exp", np.exp, "Exp", Fact.APPROXIMATES)
_smooth("log", np.log, domains=_POSITIVE)
_smooth("log2", np.log2, lambda g, _, x: g.Div(g.Log(x), math.log(2)), domains=_POSITIVE)
_smooth("log10", np.log10, lambda g, _, x: g.Div(g.Log(x), math.log(10)), domains=_POSITIVE)
_smooth("sin", np.sin)
_smooth("cos", np.cos)
_smooth("tan", np.tan)
_smooth("sinh", np.sinh)
_smooth("cosh", np.cosh)
_smooth("tanh", np.tanh)
_smooth("asin", np.arcsin, domains=_UNIT)
_smooth("acos", np.arccos, domains=_UNIT)
_smooth("atan", np.arctan)
_smooth("asinh", np.arcsinh)
_smooth("acosh", np.arccosh, domains=operand_in(0, ABOVE_ONE))
_smooth("atanh", np.arctanh, domains=_UNIT)
_smooth("erf", erf)
_define("sigmoid", sigmoid, "Sigmoid", _SMOOTH | Fact.KEEPS_ORDER)


def _rounding(name: str, function: Function, onnx: str, facts: Fact = Fact.EXACT) -> None:
    """Define a way to round floats, which the builder calls ``onnx``. Integers are kept."""
    _define(
        name,
        lambda x: x if is_integer(x) else function(x),
        lambda g, _, x: getattr(g, onnx)(x) if g.is_float(x) else x,
        facts,
    )


_rounding("ceil", np.ceil, "Ceil")
_rounding("floor", np.floor, "Floor")
_rounding("trunc", np.trunc, "truncated")
_rounding("round", rounded, "rounded", Fact.EXACT | Fact.AFFINE)

_define("abs", np.abs, "Abs", Fact.EXACT | Fact.ARITHMETIC)
_define("sign", np.sign, "Sign", Fact.EXACT)
_define(
    "negative",
    np.negative,
    lambda g, _, x: g.Sub(0, x) if g.dtype(x) == "uint64" else g.Neg(x),
    Fact.EXACT,
)
_define("logical_not", np.logical_not, "Not", Fact.EXACT, wide=False)
_define(
    "bitwise_not",
    np.invert,
    lambda g, _, x: g.Not(x) if g.dtype(x) == "bool" else g.BitwiseNot(x),
    Fact.EXACT,
    wide=False,
)

_test = partial(_define, facts=Fact.EXACT, rule=lambda call: TensorType(call.shape(), "bool"))
_test("isnan", np.isnan, "IsNaN")
_test("isinf", np.isinf, "IsInf")
_test("isfinite", np.isfinite, lambda g, _, x: g.Less(g.Abs(g.floats(x)), math.inf))

_CLIPS = Fact.EXACT | Fact.KEEPS_SCALE | Fact.CLIPS
_define(
    "nn.relu",
    lambda x: np.maximum(x, x.dtype.type(0)),
    lambda g, _, x: g.Relu(x) if g.is_float(x) else g.Max(x, 0),
    _CLIPS | Fact.PASSES_A_FACTOR,
)


def _clip_bounds(call: OpCall) -> list[Any]:
    """The least and the greatest value of a clip, as its data type can hold them."""
    bounds, dtype = [call["a_min"], call["a_max"]], call.tensor().dtype
    if "float" in dtype:
        return bounds
    return [int(min(max(each, np.iinfo(dtype).min), np.iinfo(dtype).max)) for each in bounds]


@operator("clip", "data", like_first, _CLIPS, a_min=Float(), a_max=Float())
def _clip(call: OpCall, data: Array) -> Any:
    low, high = map(data.dtype.type, _clip_bounds(call))
    return np.maximum(np.minimum(data, high), low)


@converts("clip")
def _clip_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    low, high = _clip_bounds(call)
    x = x if g.dtype(x) in ("int8", "uint8") else g.wide(x)
    # If the bounds cross, TVM gives the lower and ONNX the upper.
    return g.Clip(x, low, max(low, high))


@operator("nn.leaky_relu", "data", like_first, Fact.PASSES_A_FACTOR, alpha=0.25)
def _leaky_relu(call: OpCall, data: Array) -> Any:
    return np.where(data > 0, data, data * call["alpha"])


@converts("nn.leaky_relu", wide=True)
def _leaky_relu_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.LeakyRelu(x, alpha=float(call["alpha"]))


# The activations that only Relax has

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _gelu_tanh(x: Array) -> Any:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


def _selu(x: Array) -> Any:
    return _SELU_SCALE * np.where(x > 0, x, _SELU_ALPHA * np.expm1(x))


_smooth("R.nn.gelu", lambda x: x / 2 * (1 + erf(x * math.sqrt(0.5))), lambda g, _, x: g.Gelu(x))
_smooth("R.nn.gelu_tanh", _gelu_tanh, lambda g, _, x: g.Gelu(x, approximate="tanh"))
_smooth("R.nn.silu", lambda x: x * sigmoid(x), lambda g, _, x: g.Mul(x, g.Sigmoid(x)))
_smooth("R.nn.selu", _selu, lambda g, _, x: g.Selu(x))


_define("R.square", np.square, lambda g, _, x: g.Mul(x, x), Fact.ARITHMETIC, arguments="x")


@operator("R.nn.softplus", "data", like_first, _SMOOTH, beta=1.0, threshold=20.0)
def _softplus(call: OpCall, x: Array) -> Any:
    scaled = x * call["beta"]
    return np.where(scaled > call["threshold"], x, np.logaddexp(0, scaled) / call["beta"])


@converts("R.nn.softplus", wide=True)
def _softplus_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    scaled = g.Mul(x, call["beta"])
    return g.Where(g.Greater(scaled, call["threshold"]), x, g.Div(g.Softplus(scaled), call["beta"]))


# Of two operands, or three


def binary_type(call: OpCall) -> TensorType:
    left, right = call.tensor(0), call.tensor(1)
    return TensorType(broadcast(left.shape, right.shape), same_dtype(left, right))


def _scalars(call: OpCall) -> list[Any]:
    """The values of a call's operands that are scalar constants."""
    places = (at for at, e in enumerate(call.args) if isinstance(e, TensorType) and not e.shape)
    return [value for value in map(call.value, places) if value is not None]


def _has_zero_or_one(call: OpCall) -> bool:
    """Whether it is such as ``1 - x`` or ``x == 0``, which is done to masks."""
    return any(each in (0, 1) for each in _scalars(call))


def _has_huge_factor(call: OpCall) -> bool:
    """Whether it is such as ``x * -10000``, with which attention applies a mask."""
    return "float" in call.result.dtype and any(abs(float(e)) >= _HUGE for e in _scalars(call))


_binary = partial(_define, arguments="lhs rhs", rule=binary_type)
_AFFINE, _SYMMETRIC = Fact.AFFINE | Fact.ARITHMETIC, Fact.EXACT | Fact.COMMUTES

_binary("add", np.add, "Add", _AFFINE | Fact.COMMUTES | Fact.PASSES_A_FACTOR)
_binary("subtract", np.subtract, "Sub", _AFFINE | Fact.PASSES_A_FACTOR, takes_mask=_has_zero_or_one)
_binary(
    "multiply",
    np.multiply,
    "Mul",
    _AFFINE | Fact.COMMUTES | Fact.SCALES,
    takes_mask=_has_huge_factor,
)
_binary("power", np.power, lambda g, _, a, b: g.Pow(g.floats(a), b), Fact.APPROXIMATES)
_binary("maximum", np.maximum, "Max", _SYMMETRIC | Fact.ARITHMETIC)
_binary("minimum", np.minimum, "Min", _SYMMETRIC | Fact.ARITHMETIC)
_binary("bitwise_and", np.bitwise_and, "BitwiseAnd", _SYMMETRIC)
_binary("bitwise_or", np.bitwise_or, "BitwiseOr", _SYMMETRIC)
_binary("bitwise_xor", np.bitwise_xor, "BitwiseXor", _SYMMETRIC)
_binary("logical_and", np.logical_and, "And", _SYMMETRIC, wide=False)
_binary("logical_or", np.logical_or, "Or", _SYMMETRIC, wide=False)
_binary("logical_xor", np.logical_xor, "Xor", _SYMMETRIC, wide=False)

_comparison = partial(_binary, rule=lambda call: TensorType(binary_type(call).shape, "bool"))
_equality = partial(_comparison, facts=Fact.EXACT, takes_mask=_has_zero_or_one)
_equality("equal", np.equal, "Equal")
_equality("not_equal", np.not_equal, lambda g, _, a, b: g.Not(g.Equal(a, b)))
_comparison("greater", np.greater, "Greater", Fact.EXACT | Fact.COMPARES)
_comparison("greater_equal", np.greater_equal, "GreaterOrEqual", Fact.EXACT | Fact.COMPARES)
_comparison("less", np.less, "Less", Fact.EXACT | Fact.COMPARES)
_comparison("less_equal", np.less_equal, "LessOrEqual", Fact.EXACT | Fact.COMPARES)


def _zero_divisor(call: OpCall, result: Array) -> Hazard | None:
    is_whole = result.dtype.kind in "iu"
    return hazard_where(call.value(1) == 0, "divides by zero", 1) if is_whole else None


_DIVIDES: dict[str, Any] = {
    "domains": lambda call: {1: COUNT} if "int" in call.result.dtype else {},
    "hazard": _zero_divisor,
}


@operator("divide", "lhs rhs", binary_type, _AFFINE, **_DIVIDES)
def divide(call: OpCall, lhs: Array, rhs: Array) -> Any:
    """A quotient as TVM has it, which multiplies by the reciprocal of a scalar float constant."""
    is_inlined = not call.shape(1) and call.tensor(1).dtype in ("float32", "float64")
    if is_inlined and rhs != 0 and call.is_constant(1):
        return lhs * rhs.dtype.type(1 / float(rhs))
    return quotient(lhs, rhs)


converts("divide", wide=True)(same_as("Div"))


def _mod_onnx(g: OnnxBuilder, _: OpCall, a: Tensor, b: Tensor) -> Tensor:
    # ONNX Runtime's fmod of integers goes through a float64.
    return g.Mod(a, b, fmod=1) if g.is_float(a) else g.Sub(a, g.Mul(g.Div(a, b), b))


def _floor_divide_onnx(g: OnnxBuilder, _: OpCall, a: Tensor, b: Tensor) -> Tensor:
    quotient = g.Div(a, b)
    if g.is_float(a):
        return g.Floor(quotient)
    was_rounded_up = g.Not(g.Equal(g.Mod(a, b), g.Sub(a, g.Mul(quotient, b))))
    return g.Sub(quotient, g.cast(was_rounded_up, g.dtype(a)))


def _floor_mod_onnx(g: OnnxBuilder, _: OpCall, a: Tensor, b: Tensor) -> Tensor:
    if not g.is_float(a):
        return g.Mod(a, b)
    rest = g.Mod(a, b, fmod=1)
    return g.Where(g.Less(g.Mul(g.Sign(rest), g.Sign(b)), 0), g.Add(rest, b), rest)


_division = partial(_binary, facts=Fact.APPROXIMATES | Fact.ARITHMETIC, **_DIVIDES)
_division("mod trunc_mod", np.fmod, _mod_onnx)
_division("floor_mod", np.mod, _floor_mod_onnx)
_division(
    "floor_divide", lambda a, b: a // b if is_integer(a) else np.floor(a / b), _floor_divide_onnx
)
_division(
    "trunc_divide",
    lambda a, b: quotient(a, b) if is_integer(a) else np.trunc(a / b),
    lambda g, _, a, b: g.truncated(g.Div(a, b)) if g.is_float(a) else g.Div(a, b),
)


def _long_shift(call: OpCall, result: Array) -> Hazard | None:
    by = call.value(1)
    return hazard_where((by < 0) | (by >= 8 * result.itemsize), "shifts too far", 1)


_shift = partial(
    _binary, facts=_AFFINE | Fact.EXACT, domains=operand_in(1, Domain(0, 6)), hazard=_long_shift
)
_shift("left_shift", np.left_shift, lambda g, _, a, by: g.shifted(a, by, "LEFT"))
_shift("right_shift", np.right_shift, lambda g, _, a, by: g.shifted(a, by, "RIGHT"))


def _where_type(call: OpCall) -> Type:
    condition, left, right = map(call.tensor, range(3))
    return TensorType(broadcast(condition.shape, left.shape, right.shape), same_dtype(left, right))


@operator("where", "condition x y", _where_type, Fact.EXACT | Fact.SELECTS)
def _where(_: OpCall, condition: Array, x: Array, y: Array) -> Any:
    return np.where(condition, x, y)


@converts("where")
def _where_onnx(g: OnnxBuilder, _: OpCall, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g.Where(g.cast(condition, "bool"), g.wide(x), g.wide(y))

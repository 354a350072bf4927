"""Operators that work on each element, after broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, Type
from relayidx.ops.arrays import Array, erf, is_integer, quotient, rounded
from relayidx.ops.calls import OpCall, like_first
from relayidx.ops.dims import broadcast, same_dtype
from relayidx.ops.registry import Rule, operator
from relayidx.tensors import numpy_dtype


def _define(arguments: str, rule: Rule, table: Mapping[str, Callable[..., Any]]) -> None:
    for names, function in table.items():
        operator(names, arguments, rule)(lambda _, *operands, f=function: f(*operands))


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _whole(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda x: x if is_integer(x) else function(x)


_define(
    "data",
    like_first,
    {
        **{name: getattr(np, name) for name in ("abs", "cos", "cosh", "log", "log10", "log2")},
        **{name: getattr(np, name) for name in ("sign", "sin", "sinh", "sqrt", "tan", "negative")},
        **{
            f"a{name}": getattr(np, f"arc{name}")
            for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")
        },
        **{name: _whole(getattr(np, name)) for name in ("ceil", "floor", "trunc")},
        "round": _whole(rounded),
        "exp fast_exp": np.exp,
        "erf fast_erf": erf,
        "tanh fast_tanh": np.tanh,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "sigmoid": sigmoid,
        "nn.relu": lambda x: np.maximum(x, x.dtype.type(0)),
        "bitwise_not": np.invert,
        "logical_not": np.logical_not,
        "ones_like": np.ones_like,
        "zeros_like": np.zeros_like,
        "copy": lambda x: x,
    },
)
_define(
    "data|body",
    lambda call: call.known(0),
    {
        """annotation.cast_hint annotation.compiler_begin annotation.compiler_end
        annotation.stop_fusion device_copy on_device""": lambda x: x
    },
)
_define(
    "data",
    lambda call: TensorType(call.shape(), "bool"),
    {"isfinite": np.isfinite, "isinf": np.isinf, "isnan": np.isnan},
)


def binary_type(call: OpCall) -> TensorType:
    left, right = call.tensor(0), call.tensor(1)
    return TensorType(broadcast(left.shape, right.shape), same_dtype(left, right))


_define(
    "lhs rhs",
    binary_type,
    {
        **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "power")},
        **{name: getattr(np, name) for name in ("maximum", "minimum", "left_shift", "right_shift")},
        **{f"bitwise_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor")},
        **{f"logical_{name}": getattr(np, f"logical_{name}") for name in ("and", "or", "xor")},
        "divide": quotient,
        "trunc_divide": lambda a, b: quotient(a, b) if is_integer(a) else np.trunc(a / b),
        "floor_divide": lambda a, b: a // b if is_integer(a) else np.floor(a / b),
        "mod trunc_mod": np.fmod,
        "floor_mod": np.mod,
    },
)
_define(
    "lhs rhs",
    lambda call: TensorType(binary_type(call).shape, "bool"),
    {
        name: getattr(np, name)
        for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
    },
)


def _where_type(call: OpCall) -> Type:
    condition, left, right = map(call.tensor, range(3))
    return TensorType(broadcast(condition.shape, left.shape, right.shape), same_dtype(left, right))


_define("condition x y", _where_type, {"where": np.where})


@operator("clip", "data", like_first)
def _clip(call: OpCall, data: Array) -> Any:
    low, high = call["a_min"], call["a_max"]
    if is_integer(data):
        bounds = np.iinfo(data.dtype)
        low, high = (int(min(max(each, bounds.min), bounds.max)) for each in (low, high))
    return np.maximum(np.minimum(data, data.dtype.type(high)), data.dtype.type(low))


@operator("nn.leaky_relu", "data", like_first, alpha=0.25)
def _leaky_relu(call: OpCall, data: Array) -> Any:
    return np.where(data > 0, data, data * call["alpha"])


@operator("full_like", "data fill_value", like_first)
def _full_like(_: OpCall, data: Array, value: Array) -> Any:
    return np.full_like(data, value.item())


def _cast_type(call: OpCall) -> Type:
    return TensorType(call.shape(), call["dtype"])


@operator("cast", "data", _cast_type)
@operator(
    "cast_like", "data dtype_like", lambda call: TensorType(call.shape(), call.tensor(1).dtype)
)
def _cast(_: OpCall, data: Array, *like: Array) -> Any:
    return data  # Every result is converted to its type.


@operator("reinterpret", "data", _cast_type)
def _reinterpret(call: OpCall, _: Array) -> Any:
    return call.value(0).view(numpy_dtype(call["dtype"]))

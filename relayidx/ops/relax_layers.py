"""The activations and norms of Relax that Relay lacks. Their records' names start with ``R.``."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relayidx.ir.types import Type
from relayidx.ops.arrays import Array, erf
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, like_first
from relayidx.ops.dims import agreed, axis_in, product
from relayidx.ops.elementwise import SMOOTH, sigmoid, smooth
from relayidx.ops.registry import Fact, converts, operator
from relayidx.ops.schema import Ints

# Activations

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _gelu_tanh(x: Array) -> Any:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


def _selu(x: Array) -> Any:
    return _SELU_SCALE * np.where(x > 0, x, _SELU_ALPHA * np.expm1(x))


smooth("R.nn.gelu", lambda x: x / 2 * (1 + erf(x * math.sqrt(0.5))), lambda g, _, x: g.Gelu(x))
smooth("R.nn.gelu_tanh", _gelu_tanh, lambda g, _, x: g.Gelu(x, approximate="tanh"))
smooth("R.nn.silu", lambda x: x * sigmoid(x), lambda g, _, x: g.Mul(x, g.Sigmoid(x)))
smooth("R.nn.selu", _selu, lambda g, _, x: g.Selu(x))


@operator("R.nn.softplus", "data", like_first, SMOOTH, beta=1.0, threshold=20.0)
def _softplus(call: OpCall, x: Array) -> Any:
    scaled = x * call["beta"]
    return np.where(scaled > call["threshold"], x, np.logaddexp(0, scaled) / call["beta"])


@converts("R.nn.softplus", wide=True)
def _softplus_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    scaled = g.Mul(x, call["beta"])
    return g.Where(g.Greater(scaled, call["threshold"]), x, g.Div(g.Softplus(scaled), call["beta"]))


# Norms


def _axes(call: OpCall) -> list[int]:
    return sorted(axis_in(each, call.rank()) for each in call["axes"])


def _other_axes(call: OpCall) -> list[int]:
    return [axis for axis in range(call.rank()) if axis not in _axes(call)]


def _norm_type(call: OpCall) -> Type:
    """The second operand has the sizes of the ``axes``."""
    for axis, size in zip(_axes(call), call.shape(1, rank=len(call["axes"])), strict=True):
        agreed(call.shape()[axis], size, "the sizes of the data and its weight")
    return call.tensor()


@operator(
    "R.nn.rms_norm",
    "data weight",
    _norm_type,
    Fact.NORMALISES,
    addends=lambda call: product(call.shape()[axis] for axis in _axes(call)),
    axes=Ints(),
    epsilon=1e-5,
)
def _rms_norm(call: OpCall, data: Array, weight: Array) -> Any:
    squares = np.square(data).mean(tuple(_axes(call)), keepdims=True)
    return data / np.sqrt(squares + call["epsilon"]) * np.expand_dims(weight, _other_axes(call))


@converts("R.nn.rms_norm")
def _rms_norm_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, weight: Tensor) -> Tensor:
    x, weight = g.single(x), g.single(weight)
    spread = g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), _axes(call)), call["epsilon"]))
    others = _other_axes(call)
    return g.Mul(g.Div(x, spread), g.Unsqueeze(weight, others) if others else weight)

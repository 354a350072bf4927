"""The activations, norms and roundings that Relay lacks. Their names start with ``R.``."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, Type
from relayidx.ops import layers, reductions, resampling
from relayidx.ops.arrays import Array, along, erf, is_integer, rounded
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError, like_first
from relayidx.ops.dims import agreed, axis_in, product
from relayidx.ops.elementwise import SMOOTH, sigmoid, smooth
from relayidx.ops.encoding import Encoding, saturated
from relayidx.ops.registry import Fact, alike, converts, delegated, operator, variant
from relayidx.ops.schema import Int, Ints, one_of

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


@operator("R.square", "x", like_first, Fact.ARITHMETIC)
def _square(_: OpCall, x: Array) -> Any:
    return x * x


converts("R.square", wide=True)(lambda g, _, x: g.Mul(x, x))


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


def _weight_axes(call: OpCall) -> list[int]:
    """The axes along which a norm's gain and offset run."""
    return _axes(call) if call.get("axis") is None else [axis_in(call["axis"], call.rank())]


def _other_axes(call: OpCall) -> list[int]:
    return [axis for axis in range(call.rank()) if axis not in _weight_axes(call)]


def _norm_type(call: OpCall) -> Type:
    axes = _weight_axes(call)
    for axis, size in zip(axes, call.shape(1, rank=len(axes)), strict=True):
        agreed(call.shape()[axis], size, "the sizes of the data and its weight")
    return call.tensor()


@alike("R.nn.instance_norm", "R.nn.layer_norm", family="nn.instance_norm", axis=Int())
@alike(
    "R.nn.layer_norm",
    "R.nn.rms_norm",
    arguments="data gamma beta",
    facts=Fact.NORMALISES | Fact.STANDARDISES,
    family="nn.layer_norm",
)
@operator(
    "R.nn.rms_norm",
    "data weight",
    _norm_type,
    Fact.NORMALISES,
    addends=lambda call: product(call.shape()[axis] for axis in _axes(call)),
    axes=Ints(),
    epsilon=1e-5,
)
def _norm(call: OpCall, data: Array, *weights: Array) -> Any:
    """Of these, only rms_norm has no offset, and it does not centre its data."""
    axes = tuple(_axes(call))
    gain, *offset = (np.expand_dims(each, _other_axes(call)) for each in weights)
    x = data - data.mean(axes, keepdims=True) if offset else data
    scaled = x / np.sqrt(np.square(x).mean(axes, keepdims=True) + call["epsilon"]) * gain
    return scaled + offset[0] if offset else scaled


@converts("R.nn.rms_norm R.nn.layer_norm R.nn.instance_norm")
def _norm_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, *weights: Tensor) -> Tensor:
    x, axes, others = g.single(x), _axes(call), _other_axes(call)
    gain, *offset = (g.single(g.Unsqueeze(e, others) if others else e) for e in weights)
    x = g.Sub(x, g.ReduceMean(x, axes)) if offset else x
    scaled = g.Mul(g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), axes), call["epsilon"]))), gain)
    return g.Add(scaled, offset[0]) if offset else scaled


@variant(
    "R.nn.batch_norm",
    "nn.batch_norm",
    facts=Fact.NORMALISES | Fact.VALUE_FIRST,
    addends=lambda call: product(call.shape()[axis] for axis in _other_axes(call)),
    momentum=0.1,
)
def _training_batch_norm(call: OpCall, data: Array, gamma: Array, beta: Array, *old: Array) -> Any:
    """It goes by the statistics of the batch, and moves the ``old`` ones towards those."""
    axes, share = tuple(_other_axes(call)), call["momentum"]
    new = data.mean(axes), data.var(axes)
    value = delegated(call, "nn.batch_norm", [data, gamma, beta, *new], call.attrs)[0]
    return value, *((1 - share) * a + share * b for a, b in zip(old, new, strict=True))


@converts("R.nn.batch_norm")
def _training_batch_norm_onnx(g: OnnxBuilder, call: OpCall, *operands: Tensor) -> Tensor:
    x, gamma, beta, *old = map(g.single, operands)
    axes, share = _other_axes(call), call["momentum"]
    centred = g.Sub(x, mean := g.ReduceMean(x, axes))
    new = g.Reshape(mean, [-1]), g.ReduceMean(g.Mul(centred, centred), axes, keepdims=0)
    value = layers.norm_onnx(g, replace(call, op="nn.batch_norm"), x, gamma, beta, *new)[0]
    pairs = zip(old, new, strict=True)
    return value, *(g.Add(g.Mul(a, 1.0 - share), g.Mul(b, float(share))) for a, b in pairs)


def _require_floats(call: OpCall) -> None:
    """TVM's kernels for a spread of integers do not give the type that the call has."""
    if "float" not in call.tensor().dtype:
        raise UnknownError("meaning for integers")


@alike("R.std", "R.variance", family="", facts=Fact.NORMALISES | Fact.CHANGES_AXES)
@variant("R.variance", "variance", arguments="x")
def _variance(call: OpCall, data: Array) -> Any:
    _require_floats(call)
    mean = delegated(call, "mean", [data], call.attrs.changed({"keepdims": True}))
    variance = delegated(call, "variance", [data, mean], call.attrs)
    return np.sqrt(variance) if call.op == "R.std" else variance


@converts("R.variance R.std")
def _variance_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    _require_floats(call)
    mean = g.ReduceMean(g.single(x), [*reductions.reduced_axes(call)])
    variance = reductions.variance_onnx(g, call, x, mean)
    return g.Sqrt(variance) if call.op == "R.std" else variance


# Roundings. TVM 0.19 takes a half away from zero, and the newest to an even number.

_HALVES = one_of("", "even", "away")
_WHICH_WAY = "way to round a half"


def _steps(call: OpCall, data: Array, scale: Array | None = None, *_: Array) -> Any:
    return data if scale is None else data / along(scale, call["axis"], data.ndim)


def _whole(call: OpCall, x: Array) -> Any:
    return rounded(x) if call.get("halves") == "away" else np.rint(x)


def _rounded_type(call: OpCall) -> Type:
    """There is no value if it depends on a version of TVM that the text does not show."""
    if call.is_running and not call.get("halves"):
        with np.errstate(all="ignore"):
            steps = _steps(call, *call.operands)
            if (np.abs(np.rint(steps) - rounded(steps)) == 1).any():
                raise UnknownError(_WHICH_WAY)
    return TensorType(call.shape(), call.out_dtype())


@variant("R.round", "round", type_rule=_rounded_type, halves=_HALVES)
def _round(call: OpCall, data: Array) -> Any:
    return data if is_integer(data) else _whole(call, data)


@converts("R.round", wide=True)
def _round_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    if not g.is_float(x):
        return x
    if not (halves := call.get("halves")):
        raise UnknownError(_WHICH_WAY)
    return g.rounded(x) if halves == "away" else g.Round(x)


@variant("R.quantize", "qnn.quantize", type_rule=_rounded_type, halves=_HALVES)
def _quantize(call: OpCall, data: Array, scale: Array, zero_point: Array) -> Any:
    steps, zero = _steps(call, data, scale), along(zero_point, call["axis"], data.ndim)
    return saturated(
        call, (_whole(call, steps) if call.rounds else steps) + zero, call["out_dtype"]
    )


@converts("R.quantize")
def _quantize_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    encoding = Encoding(scale, zero, call["axis"], call.rank())
    return encoding.encoded_onnx(g, x, call.result.dtype, call.get("halves", ""))


variant("R.image.resize2d", "image.resize2d", halves=_HALVES)(resampling.resize)


_HALF_MAX = 65504.0  # TVM saturates a dequantized float16 here.


def _dequantized_type(call: OpCall) -> Type:
    if any("int" not in call.tensor(at).dtype for at in (0, 2)):  # Relax also has floats of 8 bits.
        raise UnknownError("meaning for floats")
    return TensorType(call.shape(), call["out_dtype"])


@variant("R.dequantize", "qnn.dequantize", type_rule=_dequantized_type)
def _dequantize(call: OpCall, *operands: Array) -> Any:
    value = delegated(call, "qnn.dequantize", operands, call.attrs)
    return value.clip(-_HALF_MAX, _HALF_MAX) if call["out_dtype"] == "float16" else value


@converts("R.dequantize")
def _dequantize_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, *given: Tensor) -> Tensor:
    _dequantized_type(call)  # It refuses floats.
    value = Encoding(given[0], given[1], call["axis"], call.rank()).decoded_onnx(g, q)
    return g.Clip(value, -_HALF_MAX, _HALF_MAX) if call["out_dtype"] == "float16" else value

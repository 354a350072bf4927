"""Biases, norms, softmax and dropout."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.ops.arrays import Array, along, padded
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, like_first, like_first_with_axis
from relayidx.ops.dims import agreed, axis_in, divided, product, with_dim
from relayidx.ops.fast_math import fast_exp
from relayidx.ops.registry import Fact, alike, converts, delegated, operator, variant
from relayidx.ops.schema import Float, Int, Ints

_NORM: dict[str, Any] = {"epsilon": 1e-5, "center": True, "scale": True}


def _axis_size(call: OpCall) -> Dim:
    return call.shape()[int(call["axis"])]


def _image_size(call: OpCall) -> Dim:
    return product(with_dim(call.shape(), call["axis"], 1)[1:])


def _group_size(call: OpCall) -> Dim:
    return divided(product(call.shape()[call["axis"] :]), call["num_groups"])


def _axes_size(call: OpCall) -> Dim:
    return product(call.shape()[axis] for axis in call["axis"])


def _per_channel_type(call: OpCall) -> TensorType:
    """The second operand runs along ``axis``."""
    shape = call.shape()
    for given in call.shape_if_known(1) or ():
        agreed(shape[axis_in(call["axis"], len(shape))], given, "the channels of the two operands")
    return call.tensor()


@operator("nn.bias_add", "data bias", _per_channel_type, Fact.KEEPS_SCALE, family="add", axis=1)
def _bias_add(call: OpCall, data: Array, bias: Array) -> Any:
    return data + along(bias, call["axis"], data.ndim)


@converts("nn.bias_add", wide=True)
def _bias_add_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, bias: Tensor) -> Tensor:
    return g.Add(x, g.along(bias, call["axis"], call.rank()))


@operator("nn.prelu", "data alpha", _per_channel_type, axis=1)
def _prelu(call: OpCall, data: Array, alpha: Array) -> Any:
    return np.where(data > 0, data, data * along(alpha, call["axis"], data.ndim))


@converts("nn.prelu", wide=True)
def _prelu_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, alpha: Tensor) -> Tensor:
    return g.PRelu(x, g.along(alpha, call["axis"], call.rank()))


def _affine(call: OpCall, normalised: Array, gamma: Array, beta: Array) -> Any:
    gamma, beta = (along(each, call["axis"], normalised.ndim) for each in (gamma, beta))
    scaled = normalised * gamma if call["scale"] else normalised
    return scaled + beta if call["center"] else scaled


def _gain_and_offset(g: OnnxBuilder, call: OpCall, gamma: Tensor, beta: Tensor) -> list[Tensor]:
    return [
        gamma if call["scale"] else g.filled(1, g.dtype(gamma), g.Shape(gamma)),
        beta if call["center"] else g.filled(0, g.dtype(beta), g.Shape(beta)),
    ]


def _standardised(call: OpCall, data: Array, axes: tuple[int, ...]) -> Any:
    centred = data - data.mean(axes, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(axes, keepdims=True) + call["epsilon"])


def _batch_norm_type(call: OpCall) -> Type:
    data = _per_channel_type(call)
    statistic = call.reshaped([data.shape[call["axis"]]])
    return TupleType((data, statistic, statistic))


@operator(
    "nn.batch_norm",
    "data gamma beta moving_mean moving_var",
    _batch_norm_type,
    Fact.APPROXIMATES | Fact.VALUE_FIRST | Fact.SCALES,
    axis=1,
    **_NORM,
)
def _batch_norm(
    call: OpCall, data: Array, gamma: Array, beta: Array, mean: Array, variance: Array
) -> Any:
    deviation = np.sqrt(variance + call["epsilon"])
    centre, spread = (along(each, call["axis"], data.ndim) for each in (mean, deviation))
    return _affine(call, (data - centre) / spread, gamma, beta), mean, variance


@operator(
    "nn.layer_norm",
    "data gamma beta",
    _per_channel_type,
    Fact.NORMALISES | Fact.STANDARDISES,
    addends=_axis_size,
    axis=-1,
    **_NORM,
)
def _layer_norm(call: OpCall, data: Array, gamma: Array, beta: Array) -> Any:
    return _affine(call, _standardised(call, data, (call["axis"],)), gamma, beta)


@alike("nn.instance_norm", "nn.layer_norm", addends=_image_size, axis=1)
def _instance_norm(call: OpCall, data: Array, gamma: Array, beta: Array) -> Any:
    axes = tuple({*range(1, data.ndim)} - {axis_in(call["axis"], data.ndim)})
    return _affine(call, _standardised(call, data, axes), gamma, beta)


@converts("nn.batch_norm nn.layer_norm nn.instance_norm", wide=True)
def _relay_norm_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, *given: Tensor) -> Tensor:
    """ONNX's norm of the same kind, with the channels at the place where that wants them."""
    norm, place = {
        "nn.batch_norm": (g.BatchNormalization, 1),
        "nn.layer_norm": (g.LayerNormalization, -1),
        "nn.instance_norm": (g.InstanceNormalization, 1),
    }[call.op]
    axis, statistics = call["axis"], given[2:]
    # With the channels first, TVM's instance_norm has no batch.
    if call.op == "nn.instance_norm" and axis_in(axis, call.rank()) == 0:
        gain, offset = _gain_and_offset(g, call, *given)
        return g.Squeeze(
            norm(g.Unsqueeze(x, [0]), gain, offset, epsilon=float(call["epsilon"])), [0]
        )
    operands = g.moved(x, axis, place, call.rank()), *_gain_and_offset(g, call, *given[:2])
    y = norm(*operands, *statistics, epsilon=float(call["epsilon"]))
    y = g.moved(y, place, axis, call.rank())
    return (y, *statistics) if statistics else y


@alike("nn.group_norm", "nn.layer_norm", addends=_group_size, axis=1, num_groups=Int())
def _group_norm(call: OpCall, data: Array, gamma: Array, beta: Array) -> Any:
    """TVM treats every axis before the channels as a batch."""
    groups = data.reshape(*data.shape[: call["axis"]], call["num_groups"], -1)
    return _affine(call, _standardised(call, groups, (-1,)).reshape(data.shape), gamma, beta)


@converts("nn.group_norm", wide=True)
def _group_norm_onnx(
    g: OnnxBuilder, call: OpCall, x: Tensor, gamma: Tensor, beta: Tensor
) -> Tensor:
    axis = axis_in(call["axis"], call.rank())
    groups = g.Reshape(x, [0] * axis + [call["num_groups"], -1])
    ones = g.filled(1, g.dtype(x), g.Shape(groups, start=-1))
    y = g.Reshape(g.LayerNormalization(groups, ones, epsilon=float(call["epsilon"])), g.Shape(x))
    gamma, beta = (g.along(e, axis, call.rank()) for e in _gain_and_offset(g, call, gamma, beta))
    return g.Add(g.Mul(y, gamma), beta)


@operator(
    "nn.l2_normalize",
    "data",
    like_first,
    Fact.NORMALISES,
    addends=_axes_size,
    eps=Float(),
    axis=Ints(),
)
def _l2_normalize(call: OpCall, data: Array) -> Any:
    squares = np.square(data).sum(tuple(call["axis"]), keepdims=True)
    return data / np.sqrt(np.maximum(squares, call["eps"]))


@converts("nn.l2_normalize")
def _l2_normalize_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    x = g.single(g.floats(x))
    return g.Div(x, g.Sqrt(g.Max(g.ReduceSumSquare(x, list(call["axis"])), call["eps"])))


@operator(
    "nn.lrn",
    "data",
    like_first,
    Fact.NORMALISES,
    addends=lambda call: call["size"],
    size=5,
    axis=1,
    bias=2.0,
    alpha=1e-4,
    beta=0.75,
)
def _local_response_norm(call: OpCall, data: Array) -> Any:
    size, axis = call["size"], axis_in(call["axis"], data.ndim)
    widths = [(size // 2 * (each == axis),) * 2 for each in range(data.ndim)]
    windows = np.lib.stride_tricks.sliding_window_view(padded(np.square(data), widths), size, axis)
    return data / (call["bias"] + call["alpha"] * windows.sum(-1) / size) ** call["beta"]


@converts("nn.lrn", wide=True)
def _local_response_norm_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    if call["size"] % 2 == 0:
        raise ValueError("its size must be odd")
    attrs = {key: float(call[key]) for key in ("alpha", "beta", "bias")}
    y = g.LRN(g.moved(x, call["axis"], 1, call.rank()), size=call["size"], **attrs)
    return g.moved(y, 1, call["axis"], call.rank())


@variant("nn.fast_softmax", "nn.softmax", type_rule=like_first)
@operator(
    "nn.softmax nn.log_softmax",
    "data",
    like_first_with_axis,
    Fact.NORMALISES | Fact.KEEPS_ORDER,
    addends=_axis_size,
    axis=-1,
)
def _softmax(call: OpCall, data: Array) -> Any:
    shifted = data - data.max(call["axis"], keepdims=True)
    powers = fast_exp(call, shifted) if call.op == "nn.fast_softmax" else np.exp(shifted)
    total = powers.sum(call["axis"], keepdims=True)
    return shifted - np.log(total) if call.op == "nn.log_softmax" else powers / total


@converts("nn.softmax nn.fast_softmax nn.log_softmax", wide=True)
def _softmax_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return (g.LogSoftmax if call.op == "nn.log_softmax" else g.Softmax)(x, axis=call["axis"])


@operator(
    "nn.dropout",
    "data",
    lambda call: TupleType((call.tensor(),) * 2),
    Fact.EXACT | Fact.VALUE_FIRST | Fact.CARRIES,
    rate=0.5,
)
def _dropout(_: OpCall, data: Array) -> Any:
    """As in inference: nothing is dropped."""
    return data, np.ones_like(data)


@converts("nn.dropout", ignores="rate")
def _dropout_onnx(g: OnnxBuilder, _: OpCall, x: Tensor) -> Tensor:
    return x, g.filled(1, g.dtype(x), g.Shape(x))


# The norms of Relax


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
    value = _relay_norm_onnx(g, replace(call, op="nn.batch_norm"), x, gamma, beta, *new)[0]
    pairs = zip(old, new, strict=True)
    return value, *(g.Add(g.Mul(a, 1.0 - share), g.Mul(b, float(share))) for a, b in pairs)

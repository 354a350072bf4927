"""Fixed-point arithmetic and the qnn operators, to the bit as TVM lowers them by default."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from relayidx.ir.types import TensorType, Type
from relayidx.ops import convolution, layers, pooling
from relayidx.ops.arrays import Array, along, erf, matmul, quotient, relaid, rounded
from relayidx.ops.calls import OpCall, like_first
from relayidx.ops.elementwise import binary_type, sigmoid
from relayidx.ops.registry import operator
from relayidx.ops.reshaping import concatenate_type

_REQUANTIZED = "data input_scale input_zero_point output_scale output_zero_point"
_RESCALED = "data scale|input_scale zero_point|input_zero_point output_scale output_zero_point"
_BINARY = "lhs rhs lhs_scale lhs_zero_point rhs_scale rhs_zero_point output_scale output_zero_point"
# TVM registers the scales first, but this is the order in which its calls have them.
_WEIGHTED = """data weight input_zero_point weight_zero_point|kernel_zero_point
    input_scale weight_scale|kernel_scale"""


class Encoding(NamedTuple):
    """An integer q stands for ``scale * (q - zero_point)``, for each channel along ``axis``."""

    scale: Array
    zero_point: Array
    axis: int = -1

    def centred(self, q: Array) -> Array:
        return np.asarray(q.astype("int64") - along(self.zero_point, self.axis, q.ndim))

    def decoded(self, q: Array) -> Array:
        return np.asarray(self.centred(q).astype("float32") * along(self.scale, self.axis, q.ndim))

    def encoded(self, x: Array, dtype: Any) -> Array:
        scale, zero_point = (along(each, self.axis, x.ndim) for each in self[:2])
        return _saturated(rounded(np.asarray(x / scale)) + zero_point.astype("float32"), dtype)


def _saturated(x: Any, dtype: Any) -> Array:
    bounds = np.iinfo(dtype)
    x = np.asarray(x)
    wide = x.astype("float64" if x.dtype.kind == "f" else "int64")
    return np.asarray(np.clip(wide, bounds.min, bounds.max)).astype(dtype)


def _fixed_point(real: Any) -> tuple[Array, Array]:
    """A 31-bit fraction, and a power of two."""
    fraction, shift = np.frexp(np.asarray(real, "float64"))
    multiplier = rounded(np.asarray(fraction * 2**31)).astype("int64")
    overflows = multiplier == 2**31
    return np.where(overflows, 2**30, multiplier), np.asarray(shift + overflows, "int64")


def _multiplied(x: Any, multiplier: Any, shift: Any, rounding: str = "UPWARD") -> Array:
    shift = np.asarray(shift, "int64")
    product = (np.asarray(x, "int64") << np.maximum(shift, 0)) * multiplier
    down = 31 + np.maximum(-shift, 0)
    half = (np.int64(1) << (down - 1)) - (product < 0) * (rounding == "TONEAREST")
    return np.asarray((product + half) >> down).astype("int32")


def _requantized(
    q: Array, old: Encoding, new: Encoding, rounding: str = "UPWARD", compute: str = "int64"
) -> Array:
    ratio = along(old.scale.astype("float64") / new.scale.astype("float64"), old.axis, q.ndim)
    if compute == "int64":
        return np.asarray(
            _multiplied(old.centred(q), *_fixed_point(ratio), rounding) + new.zero_point
        )
    real = np.asarray(
        old.centred(q).astype(compute) * ratio.astype(compute) + new.zero_point.astype(compute)
    )
    return (
        rounded(real)
        if rounding == "TONEAREST"
        else np.asarray(np.floor(real + real.dtype.type(0.5)))
    )


@operator("fixed_point_multiply", "data", like_first)
def _fixed_point_multiply(call: OpCall, data: Array) -> Any:
    return _multiplied(data, call["multiplier"], call["shift"])


@operator(
    "fixed_point_multiply_per_axis",
    "data fp_multiplier left_shift right_shift",
    like_first,
    is_lshift_required=False,
    is_rshift_required=False,
)
def _per_axis_multiply(
    call: OpCall, data: Array, multiplier: Array, left: Array, right: Array
) -> Any:
    axes = [axis % data.ndim for axis in call["axes"]]
    shape = [dim if axis in axes else 1 for axis, dim in enumerate(data.shape)]
    multiplier, left, right = (
        each.astype("int64").reshape(shape) for each in (multiplier, left, right)
    )
    return _multiplied(
        data.astype("int64") << left * call["is_lshift_required"], multiplier, -right
    )


def _converted_type(call: OpCall) -> Type:
    return TensorType(call.shape(), call["out_dtype"])


@operator("qnn.quantize", "data output_scale output_zero_point", _converted_type, axis=-1)
def _quantize(call: OpCall, data: Array, scale: Array, zero_point: Array) -> Any:
    return Encoding(scale, zero_point, call["axis"]).encoded(data, call["out_dtype"])


@operator(
    "qnn.dequantize",
    "data input_scale input_zero_point",
    lambda call: TensorType(call.shape(), call.get("out_dtype", "float32")),
    axis=-1,
)
def _dequantize(call: OpCall, data: Array, scale: Array, zero_point: Array) -> Any:
    return Encoding(scale, zero_point, call["axis"]).decoded(data)


@operator(
    "qnn.requantize", _REQUANTIZED, _converted_type, axis=-1, rounding="None", compute_dtype="None"
)
def _requantize(call: OpCall, data: Array, *given: Array) -> Any:
    old, new = Encoding(given[0], given[1], call["axis"]), Encoding(given[2], given[3])
    compute = "int64" if call["compute_dtype"] == "None" else call["compute_dtype"]
    return _saturated(_requantized(data, old, new, call["rounding"], compute), call["out_dtype"])


def _encodings(call: OpCall, given: tuple[Array, ...]) -> tuple[Encoding, Encoding, Encoding]:
    left, right = (
        Encoding(given[0], given[1], call["lhs_axis"]),
        Encoding(given[2], given[3], call["rhs_axis"]),
    )
    return left, right, Encoding(given[4], given[5])


@operator("qnn.add qnn.subtract", _BINARY, binary_type, lhs_axis=-1, rhs_axis=-1)
def _add(call: OpCall, lhs: Array, rhs: Array, *given: Array) -> Any:
    left, right, out = _encodings(call, given)
    second = _requantized(rhs, right, out).astype("int64") - out.zero_point
    return _saturated(
        _requantized(lhs, left, out) + (second if call.op == "qnn.add" else -second), lhs.dtype
    )


@operator("qnn.mul", _BINARY, binary_type, lhs_axis=-1, rhs_axis=-1)
def _multiply(call: OpCall, lhs: Array, rhs: Array, *given: Array) -> Any:
    left, right, out = _encodings(call, given)
    both = Encoding(np.asarray(left.scale * right.scale), np.zeros((), "int32"), left.axis)
    return _saturated(
        _requantized(np.asarray(left.centred(lhs) * right.centred(rhs)), both, out), lhs.dtype
    )


@operator(
    "qnn.concatenate",
    "data input_scales input_zero_points output_scale output_zero_point",
    concatenate_type,
    axis=0,
)
def _concatenate(
    call: OpCall, parts: Any, scales: Any, zero_points: Any, scale: Array, zero_point: Array
) -> Any:
    olds, new = map(Encoding, scales, zero_points), Encoding(scale, zero_point)
    rescaled = [_requantized(part, old, new) for part, old in zip(parts, olds, strict=True)]
    return _saturated(np.concatenate(rescaled, call["axis"]), parts[0].dtype)


def _centred(q: Array, zero_point: Array, axis: int = 0) -> Array:
    return np.asarray(q.astype("int32") - along(zero_point, axis, q.ndim))


@operator(
    "qnn.conv2d", _WEIGHTED, convolution.convolution_type, **convolution.convolution_defaults(2)
)
def _convolution(
    call: OpCall, data: Array, weight: Array, zero: Array, weight_zero: Array, *_: Array
) -> Any:
    plain = convolution.plain_weight(call, weight)
    per_channel = np.repeat(weight_zero, len(plain) // weight_zero.size)
    centred = _centred(data, zero, call["data_layout"].index("C"))
    return convolution.convolved(call, centred, _centred(plain, per_channel))


@operator(
    "qnn.conv2d_transpose",
    _WEIGHTED,
    convolution.transposed_type,
    **convolution.transposed_defaults(2),
)
def _transposed(
    call: OpCall, data: Array, weight: Array, zero: Array, weight_zero: Array, *_: Array
) -> Any:
    data = _centred(data, zero, call["data_layout"].index("C"))
    weight = _centred(weight, weight_zero, call["kernel_layout"].index("O"))
    return convolution.transposed_convolution(call, data, weight)


@operator("qnn.dense", _WEIGHTED, layers.dense_type)
@operator("qnn.contrib_dense_pack", _WEIGHTED, layers.packed_dense_type, weight_layout="NC")
def _dense(
    call: OpCall, data: Array, weight: Array, zero: Array, weight_zero: Array, *_: Array
) -> Any:
    plain = relaid(weight, call.get("weight_layout", "NC"), "NC")
    return matmul(_centred(data, zero), _centred(plain, weight_zero).T)


@operator(
    "qnn.batch_matmul",
    "x y x_zero_point y_zero_point x_scale y_scale",
    layers.batch_matmul_type,
    transpose_a=False,
    transpose_b=False,
)
def _batch_matmul(call: OpCall, x: Array, y: Array, x_zero: Array, y_zero: Array, *_: Array) -> Any:
    return layers.transposed_matmul(call, _centred(x, x_zero), _centred(y, y_zero))


@operator(
    "qnn.avg_pool2d",
    _REQUANTIZED,
    pooling.pooling_type,
    **pooling.pooling_defaults(2),
    count_include_pad=False,
)
def _average_pool(call: OpCall, data: Array, *given: Array) -> Any:
    rescaled = _requantized(data, Encoding(given[0], given[1]), Encoding(given[2], given[3]))
    return _saturated(pooling.average_pool(call, rescaled), data.dtype)


@operator("qnn.leaky_relu", _REQUANTIZED, like_first, alpha=0.25)
def _leaky_relu(call: OpCall, data: Array, *given: Array) -> Any:
    old, new = Encoding(given[0], given[1]), Encoding(given[2], given[3])
    rescaled, alpha = _requantized(data, old, new), call["alpha"]
    leaked = _multiplied(rescaled, *_fixed_point(alpha)) + _multiplied(
        new.zero_point, *_fixed_point(1 - alpha)
    )
    return _saturated(np.where(data < old.zero_point, leaked, rescaled), data.dtype)


@operator("qnn.softmax", _RESCALED, like_first, axis=-1)
def _softmax(call: OpCall, data: Array, scale: Array, _: Array, *out: Array) -> Any:
    """I-ViT's Shiftmax: each power of e is a power of two times a line."""
    axis, one = call["axis"], np.int32(rounded(np.asarray(1 / scale)))
    x = data.astype("int32") - data.max(axis, keepdims=True)
    binary = x + (x >> 1) - (x >> 4)  # Times log2(e).
    whole = np.clip(quotient(binary, -one), 0, 20)
    powers = (((binary + whole * one) >> 1) + one) << (whole.max(axis, keepdims=True) - whole)
    shares = (quotient(np.int32(1 << 30), powers.sum(axis, "int32", keepdims=True)) * powers) >> 23
    sevenths = Encoding(np.array(2**-7, "float32"), np.zeros((), "int32"))
    return _saturated(_requantized(shares, sevenths, Encoding(out[0], out[1])), "int8")


_LOOKED_UP: dict[str, Callable[[Array], Any]] = {
    **{f"qnn.{name}": getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "tanh")},
    "qnn.erf": erf,
    "qnn.sigmoid": sigmoid,
    "qnn.rsqrt": lambda x: 1 / np.sqrt(x),
    "qnn.hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


@operator(" ".join(_LOOKED_UP), _RESCALED, like_first)
def _looked_up(call: OpCall, data: Array, *given: Array) -> Any:
    real = np.asarray(_LOOKED_UP[call.op](Encoding(given[0], given[1]).decoded(data)))
    return Encoding(given[2], given[3]).encoded(real, data.dtype)


_SIMULATED = {1: "int8", 2: "uint8", 3: "int32"}  # Any other code leaves the data as it is.


@operator(
    "qnn.simulated_quantize", "data out_dtype output_scale output_zero_point", like_first, axis=-1
)
def _simulated_quantize(
    call: OpCall, data: Array, code: Array, scale: Array, zero_point: Array
) -> Any:
    dtype = _SIMULATED.get(code.item())
    return Encoding(scale, zero_point, call["axis"]).encoded(data, dtype) if dtype else data


@operator(
    "qnn.simulated_dequantize", "data in_dtype input_scale input_zero_point", like_first, axis=-1
)
def _simulated_dequantize(call: OpCall, data: Array, code: Array, *given: Array) -> Any:
    scale, zero_point = (along(each, call["axis"], data.ndim) for each in given)
    return (data - zero_point.astype("float32")) * scale if code.item() in _SIMULATED else data


@operator("relay.op.annotation.simulated_quantize", "data dom_scale clip_min clip_max", like_first)
def _annotated_quantize(call: OpCall, data: Array, scale: Array, low: Array, high: Array) -> Any:
    """That of ``relay.quantize``. Kind 0 is the identity."""
    return rounded(np.asarray(np.clip(data / scale, low, high))) * scale if call["kind"] else data

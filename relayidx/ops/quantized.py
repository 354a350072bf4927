"""The qnn operators, to the bit as TVM lowers them by default, and the roundings of Relax."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, Type
from relayidx.ops import convolution, matrices, pooling
from relayidx.ops.arrays import Array, along, erf, is_integer, matmul, quotient, relaid, rounded
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError, like_first
from relayidx.ops.elementwise import binary_type, divide, sigmoid
from relayidx.ops.encoding import (
    Encoding,
    requantized,
    requantized_onnx,
    saturated,
    saturated_onnx,
    wrapped,
)
from relayidx.ops.fixed_point import fixed_point, multiplied
from relayidx.ops.registry import (
    Fact,
    alike,
    converts,
    delegated,
    operator,
    record_of,
    run_op,
    variant,
)
from relayidx.ops.reshaping import concatenate_type
from relayidx.ops.schema import HALVES, DType, Int, one_of

_REQUANTIZED = "data input_scale input_zero_point output_scale output_zero_point"
_RESCALED = "data scale|input_scale zero_point|input_zero_point output_scale output_zero_point"
_BINARY = "lhs rhs lhs_scale lhs_zero_point rhs_scale rhs_zero_point output_scale output_zero_point"
# TVM registers the scales first, but this is the order in which its calls have them.
_WEIGHTED = """data weight input_zero_point weight_zero_point|kernel_zero_point
    input_scale weight_scale|kernel_scale"""
_AXES: dict[str, Any] = {"lhs_axis": -1, "rhs_axis": -1}


def _converted_type(call: OpCall) -> Type:
    return TensorType(call.shape(), call["out_dtype"])


@operator(
    "qnn.quantize",
    "data output_scale output_zero_point",
    _converted_type,
    Fact.ROUNDS | Fact.CARRIES,
    axis=-1,
    out_dtype=DType(),
)
def _quantize(call: OpCall, data: Array, scale: Array, zero_point: Array) -> Any:
    encoding = Encoding(scale, zero_point, call["axis"])
    return encoding.encoded(call, data, call["out_dtype"], partial(divide, call))


@converts("qnn.quantize")
def _quantize_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, *given: Tensor) -> Tensor:
    encoding = Encoding(given[0], given[1], call["axis"], call.rank())
    return encoding.encoded_onnx(g, x, call.result.dtype, call.get("halves", ""))


@operator(
    "qnn.dequantize",
    "data input_scale input_zero_point",
    lambda call: TensorType(call.shape(), call.get("out_dtype", "float32")),
    Fact.CARRIES,
    axis=-1,
    out_dtype=DType(),
)
def _dequantize(call: OpCall, data: Array, scale: Array, zero_point: Array) -> Any:
    return Encoding(scale, zero_point, call["axis"]).decoded(data)


@converts("qnn.dequantize")
def _dequantize_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, *given: Tensor) -> Tensor:
    return Encoding(given[0], given[1], call["axis"], call.rank()).decoded_onnx(g, q)


def _drops_high_bits(call: OpCall) -> bool:
    """Whether it requantizes int64 in fixed point, where TVM starts from the lowest 32 bits."""
    return call.get("compute_dtype") in ("None", "int64") and call.tensor().dtype == "int64"


@operator(
    "qnn.requantize",
    _REQUANTIZED,
    _converted_type,
    Fact.ROUNDS | Fact.CARRIES,
    axis=-1,
    rounding=one_of("None", "UPWARD", "TONEAREST"),
    compute_dtype=one_of("None", "int64", "float32", "float64"),
    out_dtype=DType(""),
)
def _requantize(call: OpCall, data: Array, *given: Array) -> Any:
    old, new = Encoding(given[0], given[1], call["axis"]), Encoding(given[2], given[3])
    data = data.astype("int32") if _drops_high_bits(call) else data
    return saturated(call, requantized(call, data, old, new), call["out_dtype"])


@converts("qnn.requantize")
def _requantize_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, *given: Tensor) -> Tensor:
    old, new = Encoding(given[0], given[1], call["axis"], call.rank()), Encoding(*given[2:])
    return saturated_onnx(g, requantized_onnx(g, call, q, old, new), call.result.dtype)


def _encodings(call: OpCall, given: tuple[Any, ...]) -> tuple[Encoding, Encoding, Encoding]:
    """The encodings of a binary operator's two operands and of its result."""
    left = Encoding(given[0], given[1], call["lhs_axis"], call.rank(0))
    right = Encoding(given[2], given[3], call["rhs_axis"], call.rank(1))
    return left, right, Encoding(given[4], given[5])


# TVM rounds each operand by itself, and other devices round only the sum.
@operator("qnn.add", _BINARY, binary_type, Fact.ROUNDS, family="add", slack=1, **_AXES)
@operator("qnn.subtract", _BINARY, binary_type, Fact.ROUNDS, family="subtract", slack=1, **_AXES)
def _add(call: OpCall, lhs: Array, rhs: Array, *given: Array) -> Any:
    left, right, out = _encodings(call, given)
    second = requantized(call, rhs, right, out) - out.zero_point.astype("int64")
    total = requantized(call, lhs, left, out) + (second if call.op == "qnn.add" else -second)
    return saturated(call, wrapped(call, total), lhs.dtype)


@operator("qnn.mul", _BINARY, binary_type, Fact.ROUNDS, family="multiply", **_AXES)
def _multiply(call: OpCall, lhs: Array, rhs: Array, *given: Array) -> Any:
    left, right, out = _encodings(call, given)
    both = Encoding(np.asarray(left.scale * right.scale), np.zeros((), "int32"), left.axis)
    product = np.asarray(left.centred(lhs) * right.centred(rhs))
    return saturated(call, requantized(call, product, both, out), lhs.dtype)


@converts("qnn.add qnn.subtract qnn.mul")
def _binary_onnx(g: OnnxBuilder, call: OpCall, a: Tensor, b: Tensor, *given: Tensor) -> Tensor:
    left, right, new = _encodings(call, given)
    if call.op == "qnn.mul":
        product = g.Mul(left.centred_onnx(g, a, "int32"), right.centred_onnx(g, b, "int32"))
        scale, rank = g.Mul(left.scale, right.scale), len(call.result.shape)
        total = requantized_onnx(
            g, call, product, Encoding(scale, g.value(0), left.axis, rank), new
        )
    else:
        second = g.Sub(requantized_onnx(g, call, b, right, new), g.scalar(new.zero_point))
        combine = g.Add if call.op == "qnn.add" else g.Sub
        total = combine(requantized_onnx(g, call, a, left, new), second)
    return saturated_onnx(g, total, g.dtype(a))


@operator(
    "qnn.concatenate",
    "data input_scales input_zero_points output_scale output_zero_point",
    concatenate_type,
    Fact.ROUNDS,
    family="concatenate",
    axis=0,
)
def _concatenate(
    call: OpCall, parts: Any, scales: Any, zero_points: Any, scale: Array, zero_point: Array
) -> Any:
    olds, new = map(Encoding, scales, zero_points), Encoding(scale, zero_point)
    rescaled = [requantized(call, part, old, new) for part, old in zip(parts, olds, strict=True)]
    return saturated(call, np.concatenate(rescaled, call["axis"]), parts[0].dtype)


@converts("qnn.concatenate")
def _concatenate_onnx(
    g: OnnxBuilder, call: OpCall, parts: Any, scales: Any, zeros: Any, *given: Tensor
) -> Tensor:
    new, pairs = Encoding(*given), zip(parts, map(Encoding, scales, zeros), strict=True)
    rescaled = (requantized_onnx(g, call, part, old, new) for part, old in pairs)
    return saturated_onnx(g, g.Concat(*rescaled, axis=call["axis"]), g.dtype(parts[0]))


def _centred(q: Array, zero_point: Array, axis: int = 0) -> Array:
    return np.asarray(q.astype("int32") - along(zero_point, axis, q.ndim))


@variant("qnn.conv2d", "nn.conv2d", arguments=_WEIGHTED)
def _convolution(
    call: OpCall, data: Array, weight: Array, zero: Array, weight_zero: Array, *_: Array
) -> Any:
    plain = convolution.plain_weight(call, weight)
    per_channel = np.repeat(weight_zero, len(plain) // weight_zero.size)
    centred = _centred(data, zero, call["data_layout"].index("C"))
    return convolution.convolved(call, centred, _centred(plain, per_channel))


@variant("qnn.conv2d_transpose", "nn.conv2d_transpose", arguments=_WEIGHTED)
def _transposed(
    call: OpCall, data: Array, weight: Array, zero: Array, weight_zero: Array, *_: Array
) -> Any:
    data = _centred(data, zero, call["data_layout"].index("C"))
    weight = _centred(weight, weight_zero, call["kernel_layout"].index("O"))
    return convolution.transposed_convolution(call, data, weight)


@variant("qnn.dense", "nn.dense", arguments=_WEIGHTED)
@variant("qnn.contrib_dense_pack", "nn.contrib_dense_pack", arguments=_WEIGHTED, facts=Fact.PRODUCT)
def _dense(
    call: OpCall, data: Array, weight: Array, zero: Array, weight_zero: Array, *_: Array
) -> Any:
    plain = relaid(weight, call.get("weight_layout", "NC"), "NC")
    return matmul(_centred(data, zero), _centred(plain, weight_zero).T)


@variant(
    "qnn.batch_matmul", "nn.batch_matmul", arguments="x y x_zero_point y_zero_point x_scale y_scale"
)
def _batch_matmul(call: OpCall, x: Array, y: Array, x_zero: Array, y_zero: Array, *_: Array) -> Any:
    return matrices.transposed_matmul(call, _centred(x, x_zero), _centred(y, y_zero))


@variant(
    "qnn.avg_pool2d",
    "nn.avg_pool2d",
    arguments=_REQUANTIZED,
    facts=Fact.SUMS | Fact.ROUNDS,
    slack=1,
)
def _average_pool(call: OpCall, data: Array, *given: Array) -> Any:
    rescaled = requantized(call, data, Encoding(given[0], given[1]), Encoding(given[2], given[3]))
    return saturated(call, pooling.average_pool(call, rescaled), data.dtype)


@converts("qnn.avg_pool2d")
def _average_pool_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, *given: Tensor) -> Tensor:
    old, new, limits = Encoding(*given[:2]), Encoding(*given[2:]), np.iinfo(g.dtype(q))
    rescaled = requantized_onnx(g, call, q, old, new)
    pooled = pooling.average_pool_onnx(g, call, rescaled)
    return g.Clip(pooled, int(limits.min), int(limits.max))


@operator(
    "qnn.leaky_relu",
    _REQUANTIZED,
    like_first,
    Fact.ROUNDS,
    family="nn.leaky_relu",
    slack=1,
    alpha=0.25,
)
def _leaky_relu(call: OpCall, data: Array, *given: Array) -> Any:
    old, new = Encoding(given[0], given[1]), Encoding(given[2], given[3])
    rescaled, alpha = requantized(call, data, old, new), call["alpha"]
    leaked = multiplied(call, rescaled, *fixed_point(alpha))
    leaked = leaked + multiplied(call, new.zero_point, *fixed_point(1 - alpha))
    return saturated(call, np.where(data < old.zero_point, leaked, rescaled), data.dtype)


@operator("qnn.softmax", _RESCALED, like_first, Fact.ROUNDS, family="nn.softmax", axis=-1)
def _softmax(call: OpCall, data: Array, scale: Array, _: Array, *out: Array) -> Any:
    """I-ViT's Shiftmax: each power of e is a power of two times a line."""
    if not call.rounds:
        shares = run_op("nn.softmax", [data * scale], {"axis": call["axis"]})
        return Encoding(out[0], out[1]).encoded(call, shares, "int8")
    axis, one = call["axis"], np.int32(rounded(np.asarray(1 / scale)))
    x = data.astype("int32") - data.max(axis, keepdims=True)
    binary = x + (x >> 1) - (x >> 4)  # Times log2(e).
    whole = np.clip(quotient(binary, -one), 0, 20)
    powers = (((binary + whole * one) >> 1) + one) << (whole.max(axis, keepdims=True) - whole)
    shares = (quotient(np.int32(1 << 30), powers.sum(axis, "int32", keepdims=True)) * powers) >> 23
    sevenths = Encoding(np.array(2**-7, "float32"), np.zeros((), "int32"))
    return saturated(call, requantized(call, shares, sevenths, Encoding(out[0], out[1])), "int8")


@converts("qnn.softmax")
def _softmax_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, scale: Tensor, *given: Tensor) -> Tensor:
    """The same steps, since a real softmax can be dozens of steps from them."""
    axes, right = [call["axis"]], partial(g.shifted, direction="RIGHT")
    one = g.cast(g.rounded(g.Reciprocal(g.scalar(scale))), "int32")
    x = g.Sub(x := g.cast(q, "int32"), g.ReduceMax(x, axes))
    binary = g.Sub(g.Add(x, right(x, 1)), right(x, 4))
    whole = g.Clip(g.Div(binary, g.Neg(one)), 0, 20)
    line = g.Add(right(g.Add(binary, g.Mul(whole, one)), 1), one)
    powers = g.shifted(line, g.Sub(g.ReduceMax(whole, axes), whole), "LEFT")
    total = g.cast(g.total(powers, axes), "int32")
    shares = right(g.Mul(g.Div(1 << 30, total), powers), 23)
    sevenths, new = Encoding(g.value(np.float32(2**-7)), g.value(0)), Encoding(*given[1:])
    return saturated_onnx(g, requantized_onnx(g, call, shares, sevenths, new), "int8")


_LOOKED_UP: dict[str, Callable[[Array], Any]] = {
    **{f"qnn.{name}": getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "tanh")},
    "qnn.erf": erf,
    "qnn.sigmoid": sigmoid,
    "qnn.rsqrt": lambda x: 1 / np.sqrt(x),
    "qnn.hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


def _looked_up(call: OpCall, data: Array, *given: Array) -> Any:
    real = np.asarray(_LOOKED_UP[call.op](Encoding(given[0], given[1]).decoded(data)))
    return Encoding(given[2], given[3]).encoded(call, real, data.dtype)


for _name in _LOOKED_UP:
    _plain = _name.removeprefix("qnn.")
    operator(_name, _RESCALED, like_first, Fact.ROUNDS, family=_plain)(_looked_up)


@converts(" ".join([*_LOOKED_UP, "qnn.leaky_relu"]))
def _of_reals_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, *given: Tensor) -> Tensor:
    """The float operator, between a dequantization and a quantization."""
    x, plain = Encoding(*given[:2]).decoded_onnx(g, q), record_of(record_of(call.op).family).onnx
    y = plain(g, call, x) if plain else g.HardSwish(x)
    return Encoding(*given[2:]).encoded_onnx(g, y, g.dtype(q))


_SIMULATES = Fact.ROUNDS | Fact.APPROXIMATES | Fact.CARRIES
_SIMULATED = {1: "int8", 2: "uint8", 3: "int32"}  # Any other code leaves the data as it is.


@operator(
    "qnn.simulated_quantize",
    "data out_dtype output_scale output_zero_point",
    like_first,
    _SIMULATES,
    axis=-1,
)
def _simulated_quantize(
    call: OpCall, data: Array, code: Array, scale: Array, zero_point: Array
) -> Any:
    dtype = _SIMULATED.get(code.item())
    return Encoding(scale, zero_point, call["axis"]).encoded(call, data, dtype) if dtype else data


@alike(
    "qnn.simulated_dequantize",
    "qnn.dequantize",
    arguments="data in_dtype input_scale input_zero_point",
    type_rule=like_first,
)
def _simulated_dequantize(call: OpCall, data: Array, code: Array, *given: Array) -> Any:
    scale, zero_point = (along(each, call["axis"], data.ndim) for each in given)
    return (data - zero_point.astype("float32")) * scale if code.item() in _SIMULATED else data


@operator(
    "relay.op.annotation.simulated_quantize",
    "data dom_scale clip_min clip_max",
    like_first,
    _SIMULATES | Fact.NEEDS_METADATA,
    kind=Int(),
    sign=True,
    rounding="round",
)
def _annotated_quantize(call: OpCall, data: Array, scale: Array, low: Array, high: Array) -> Any:
    """That of ``relay.quantize``. Kind 0 is the identity."""
    return rounded(np.asarray(np.clip(data / scale, low, high))) * scale if call["kind"] else data


# The roundings of Relax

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


@variant("R.round", "round", type_rule=_rounded_type, halves=HALVES)
def _round(call: OpCall, data: Array) -> Any:
    return data if is_integer(data) else _whole(call, data)


@converts("R.round", wide=True)
def _round_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    if not g.is_float(x):
        return x
    if not (halves := call.get("halves")):
        raise UnknownError(_WHICH_WAY)
    return g.rounded(x) if halves == "away" else g.Round(x)


@variant("R.quantize", "qnn.quantize", type_rule=_rounded_type, halves=HALVES)
def _relax_quantize(call: OpCall, data: Array, scale: Array, zero_point: Array) -> Any:
    steps, zero = _steps(call, data, scale), along(zero_point, call["axis"], data.ndim)
    return saturated(
        call, (_whole(call, steps) if call.rounds else steps) + zero, call["out_dtype"]
    )


_HALF_MAX = 65504.0  # TVM saturates a dequantized float16 here.


def _dequantized_type(call: OpCall) -> Type:
    if any("int" not in call.tensor(at).dtype for at in (0, 2)):  # Relax also has floats of 8 bits.
        raise UnknownError("meaning for floats")
    return TensorType(call.shape(), call["out_dtype"])


@variant("R.dequantize", "qnn.dequantize", type_rule=_dequantized_type)
def _relax_dequantize(call: OpCall, *operands: Array) -> Any:
    value = delegated(call, "qnn.dequantize", operands, call.attrs)
    return value.clip(-_HALF_MAX, _HALF_MAX) if call["out_dtype"] == "float16" else value


@converts("R.dequantize")
def _relax_dequantize_onnx(g: OnnxBuilder, call: OpCall, q: Tensor, *given: Tensor) -> Tensor:
    _dequantized_type(call)  # It refuses floats.
    value = _dequantize_onnx(g, call, q, *given)
    return g.Clip(value, -_HALF_MAX, _HALF_MAX) if call["out_dtype"] == "float16" else value

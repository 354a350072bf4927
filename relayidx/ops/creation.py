"""Operators that make a tensor from a few numbers or from a shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, Type
from relayidx.ops.arrays import Array
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError, like_first
from relayidx.ops.dims import fixed
from relayidx.ops.domains import below
from relayidx.ops.registry import Fact, alike, converts, operator, same_as
from relayidx.ops.reshaping import inserted
from relayidx.ops.schema import DType, Ints, Opaque
from relayidx.tensors import tvm_dtype


def _filled_type(call: OpCall) -> Type:
    return TensorType(tuple(call["shape"]), call.get("dtype") or call.tensor().dtype)


@alike("full", "zeros", arguments="fill_value")
@operator("ones zeros", "", _filled_type, Fact.EXACT | Fact.FILLS, shape=Ints(), dtype=DType(""))
def _filled(call: OpCall, value: Array | None = None) -> Any:
    return np.broadcast_to(call.op == "ones" if value is None else value, call.out_shape)


@converts("full ones zeros", ignores="shape")
def _filled_onnx(g: OnnxBuilder, call: OpCall, *operands: Tensor) -> Tensor:
    value = g.scalar(operands[0]) if call.op.endswith("full") else int(call.op.endswith("ones"))
    shape = g.cast(operands[-1], "int64") if "dyn" in call.op else fixed(call.result.shape)
    return g.filled(value, call.result.dtype, shape)


@operator("full_like", "data fill_value", like_first, Fact.EXACT)
@operator("ones_like zeros_like", "data", like_first, Fact.EXACT)
def _filled_like(call: OpCall, data: Array, value: Array | None = None) -> Any:
    return np.full_like(data, call.op == "ones_like" if value is None else value.item())


@converts("full_like ones_like zeros_like")
def _filled_like_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, given: Tensor = None) -> Tensor:
    value = int(call.op == "ones_like") if given is None else g.scalar(given)
    return g.filled(value, g.dtype(x), g.Shape(x))


def _arange_type(call: OpCall) -> Type:
    bounds = [call.value(position) for position in range(3)]
    if any(each is None for each in bounds):
        return TensorType((None,), call["dtype"])
    start, stop, step = (each.item() for each in bounds)
    # A printed float has six digits, which may be too few to count the steps.
    if not call.is_running and any(each != int(each) for each in (start, stop, step)):
        raise UnknownError
    return TensorType((max(math.ceil((stop - start) / step), 0),), call["dtype"])


@operator(
    "arange",
    "start end|stop step",
    _arange_type,
    Fact.APPROXIMATES | Fact.HOLDS_OPERANDS,
    start=Opaque(),
    stop=Opaque(),
    step=Opaque(),
    dtype=DType(),
)
def _arange(call: OpCall, start: Array, _: Array, step: Array) -> Any:
    return start.reshape(()) + step.reshape(()) * np.arange(*call.out_shape).astype(step.dtype)


@converts("arange", wide=True, ignores="start stop step")
def _arange_onnx(g: OnnxBuilder, call: OpCall, *bounds: Tensor) -> Tensor:
    """A runtime's Range adds its steps up, and a float's error with them."""
    start, stop, step = map(g.scalar, bounds)
    if not isinstance(count := call.result.shape[0], int):
        first, last, each = (g.cast(bound, "float64") for bound in (start, stop, step))
        count = g.cast(g.Ceil(g.Div(g.Sub(last, first), each)), "int64")
    steps = g.Range(np.int64(0), g.value(count), np.int64(1))
    return g.Add(g.cast(start, g.dtype(step)), g.Mul(step, g.cast(steps, g.dtype(step))))


def one_hot_type(call: OpCall, depth: int | None) -> Type:
    on = call.value(1)  # In Relax, this number has the data type.
    dtype = call["dtype"] if on is None else call.get("dtype", tvm_dtype(on.dtype))
    return TensorType(inserted(call.shape(), call["axis"], depth), dtype)


@operator(
    "one_hot",
    "indices on_value off_value",
    lambda call: one_hot_type(call, call["depth"]),
    Fact.EXACT | Fact.CHANGES_AXES,
    depth=1,
    axis=-1,
    dtype=DType(""),
    domains=lambda call: below(call["depth"], position=0),
)
def _one_hot(call: OpCall, indices: Array, on: Array, off: Array) -> Any:
    is_hot = indices[..., None] == np.arange(call["depth"])
    return np.moveaxis(np.where(is_hot, on, off), -1, call["axis"])


@converts("one_hot", wide=True, ignores="depth")
def _one_hot_onnx(
    g: OnnxBuilder, call: OpCall, indices: Tensor, on: Tensor, off: Tensor, depth: Tensor = None
) -> Tensor:
    """ONNX's OneHot would count a negative index from the back."""
    count = g.value(call["depth"]) if depth is None else g.cast(g.scalar(depth), "int64")
    places = g.along(g.Range(0, count, 1), call["axis"], call.rank() + 1)
    indices = g.Unsqueeze(
        g.cast(indices, "float64" if g.is_float(indices) else "int64"), [call["axis"]]
    )
    return g.Where(g.Equal(indices, g.cast(places, g.dtype(indices))), on, off)


@operator(
    "shape_of",
    "data",
    lambda call: TensorType((call.rank(),), call["dtype"]),
    Fact.EXACT | Fact.READS_SHAPE | Fact.CHANGES_AXES,
    dtype=DType(""),
)
def _shape_of(_: OpCall, data: Array) -> Any:
    return data.shape


@alike("ndarray_size", "shape_of", type_rule=lambda call: TensorType((), call["dtype"]))
def _size(_: OpCall, data: Array) -> Any:
    return data.size


converts("shape_of")(same_as("Shape"))
converts("ndarray_size")(same_as("Size"))

"""Operators that reduce, scan or sort along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, TupleType, Type
from relayidx.ops.arrays import Array, quotient
from relayidx.ops.calls import OpCall, like_first
from relayidx.ops.dims import axis_in, product, with_dim
from relayidx.ops.registry import operator
from relayidx.tensors import numpy_dtype

_REDUCING: dict[str, Any] = {"keepdims": False, "exclude": False}


def _axes(call: OpCall) -> tuple[int, ...]:
    rank, listed = len(call.shape()), call.get("axis")
    if listed is None:
        return tuple(range(rank))
    chosen = {axis_in(axis, rank) for axis in (listed if isinstance(listed, list) else [listed])}
    return tuple(axis for axis in range(rank) if (axis in chosen) != bool(call["exclude"]))


def _reduced_type(call: OpCall) -> TensorType:
    axes, dims = _axes(call), enumerate(call.shape())
    if call["keepdims"]:
        return call.reshaped(1 if axis in axes else dim for axis, dim in dims)
    return call.reshaped(dim for axis, dim in dims if axis not in axes)


def _count(call: OpCall, data: Array) -> int:
    return math.prod(data.shape[axis] for axis in _axes(call))


@operator("all any max min prod sum", "data", _reduced_type, **_REDUCING)
def _reduce(call: OpCall, data: Array) -> Any:
    return getattr(np, call.op)(data, _axes(call)).reshape(call.out_shape)


@operator("mean", "data", _reduced_type, **_REDUCING)
def _mean(call: OpCall, data: Array) -> Any:
    return quotient(data.sum(_axes(call)), _count(call, data)).reshape(call.out_shape)


@operator("variance", "data mean", _reduced_type, **_REDUCING, unbiased=False)
def _variance(call: OpCall, data: Array, mean: Array) -> Any:
    squares = np.square(data - mean).sum(_axes(call))
    return quotient(squares, _count(call, data) - call["unbiased"]).reshape(call.out_shape)


def _index_type(call: OpCall) -> Type:
    return TensorType(_reduced_type(call).shape, "int32")


@operator("argmax argmin", "data", _index_type, **_REDUCING, select_last_index=False)
def _arg_extreme(call: OpCall, data: Array) -> Any:
    """Over several axes, the index counts through all of them."""
    axes, count = _axes(call), _count(call, data)
    rows = np.moveaxis(data, axes, range(-len(axes), 0)).reshape(*call.out_shape, count)
    find = getattr(np, call.op)
    return count - 1 - find(rows[..., ::-1], -1) if call["select_last_index"] else find(rows, -1)


@operator("collapse_sum_like", "data collapse_type", lambda call: call.tensor(1))
def _collapse_sum_like(_: OpCall, data: Array, like: Array) -> Any:
    kept = (1,) * (data.ndim - like.ndim) + like.shape
    return data.sum(tuple(axis for axis, dim in enumerate(kept) if dim == 1)).reshape(like.shape)


def _scan_type(call: OpCall) -> Type:
    data = call.tensor()
    shape = (product(data.shape),) if call.get("axis") is None else data.shape
    return TensorType(shape, call.get("dtype", data.dtype))


@operator("cumprod cumsum", "data", _scan_type, exclusive=False)
def _scan(call: OpCall, data: Array) -> Any:
    axis = call.get("axis", 0)
    data = data.reshape(call.out_shape).astype(numpy_dtype(call.get("dtype", data.dtype.name)))
    if call["exclusive"]:
        data = np.roll(data, 1, axis)
        np.moveaxis(data, axis, 0)[:1] = call.op == "cumprod"
    return getattr(np, call.op)(data, axis)


def sorting_order(data: Array, axis: int, *, ascending: bool) -> Array:
    """Equal elements keep their order either way."""
    if ascending:
        return np.argsort(data, axis, kind="stable")
    backwards = np.argsort(np.flip(data, axis), axis, kind="stable")
    return np.asarray(data.shape[axis] - 1 - np.flip(backwards, axis))


@operator(
    "argsort", "data", lambda call: TensorType(call.shape(), call["dtype"]), axis=-1, is_ascend=True
)
def _argsort(call: OpCall, data: Array) -> Array:
    return sorting_order(data, call["axis"], ascending=call["is_ascend"])


@operator("sort", "data", like_first, axis=-1, is_ascend=True)
def _sort(call: OpCall, data: Array) -> Any:
    return np.take_along_axis(data, _argsort(call, data), call["axis"])


def topk_type(call: OpCall, k: int | None) -> Type:
    shape = call.shape() if k is not None and k < 1 else with_dim(call.shape(), call["axis"], k)
    values, indices = call.reshaped(shape), TensorType(shape, call["dtype"])
    choices: dict[str, Type] = {
        "both": TupleType((values, indices)),
        "values": values,
        "indices": indices,
    }
    return choices[call["ret_type"]]


@operator(
    "topk",
    "data",
    lambda call: topk_type(call, call["k"]),
    axis=-1,
    ret_type="both",
    is_ascend=False,
)
def _topk(call: OpCall, data: Array) -> Any:
    axis, k = call["axis"], call["k"]
    indices = np.take(_argsort(call, data), range(k if k > 0 else data.shape[axis]), axis)
    values = np.take_along_axis(data, indices, axis)
    return {"both": (values, indices), "values": values, "indices": indices}[call["ret_type"]]

"""Operators that slice and gather."""

from __future__ import annotations

from relayidx.ir.types import TensorType, Type
from relayidx.ops.rules import OpCall, axis_in, broadcast, rule, with_dim


@rule("strided_slice")
def _strided_slice(call: OpCall) -> Type:
    shape = list(call.tensor().shape)
    begins, ends, strides = call.need("begin"), call.need("end"), call.get("strides", [])
    for position, listed in enumerate(call.get("axes") or range(len(shape))):
        axis = axis_in(listed, len(shape))
        begin, end, stride = (
            v[position] if position < len(v) else None for v in (begins, ends, strides)
        )
        if call.get("slice_mode") == "size":
            end, stride = None if end is None or end < 0 else (begin or 0) + end, 1
        size = shape[axis]
        shape[axis] = len(range(size)[begin:end:stride]) if isinstance(size, int) else None
    return call.reshaped(shape)


@rule("slice_like")
def _slice_like(call: OpCall) -> Type:
    shape, like = list(call.tensor().shape), call.tensor(1).shape
    for listed in call.get("axes") or range(min(len(shape), len(like))):
        axis = axis_in(listed, len(shape))
        shape[axis] = like[axis]
    return call.reshaped(shape)


@rule("take")
def _take(call: OpCall) -> Type:
    indices, axis, batch = call.tensor(1).shape, call.get("axis"), call.get("batch_dims", 0)
    if axis is None:
        return call.reshaped(indices)
    return call.reshaped(with_dim(call.tensor().shape, axis, *indices[batch:]))


@rule("gather")
def _gather(call: OpCall) -> Type:
    return call.reshaped(call.tensor(1).shape)


@rule("gather_nd")
def _gather_nd(call: OpCall) -> Type | None:
    indexed, *picks = call.shape(1, least=1)
    if not isinstance(indexed, int):
        return None
    return call.reshaped([*picks, *call.tensor().shape[indexed + call.get("batch_dims", 0) :]])


@rule("adv_index")
def _advanced_index(call: OpCall) -> Type:
    data, *indices = call.tensors()
    picks = broadcast(*(index.shape for index in indices))
    return TensorType((*picks, *data.shape[len(indices) :]), data.dtype)


@rule("argwhere")
def _argwhere(call: OpCall) -> Type:
    return TensorType((None, len(call.tensor().shape)), "int32")

"""Operators that slice and gather."""

from __future__ import annotations

from relayidx.ir.types import TensorType, Type
from relayidx.shapes.rules import Site, axis_in, broadcast, rule, with_dim


@rule("strided_slice")
def _strided_slice(site: Site) -> Type:
    shape = list(site.tensor().shape)
    begins, ends, strides = site.need("begin"), site.need("end"), site.get("strides", [])
    for position, listed in enumerate(site.get("axes") or range(len(shape))):
        axis = axis_in(listed, len(shape))
        begin, end, stride = (
            v[position] if position < len(v) else None for v in (begins, ends, strides)
        )
        if site.get("slice_mode") == "size":
            end, stride = None if end is None or end < 0 else (begin or 0) + end, 1
        size = shape[axis]
        shape[axis] = len(range(size)[begin:end:stride]) if isinstance(size, int) else None
    return site.reshaped(shape)


@rule("slice_like")
def _slice_like(site: Site) -> Type:
    shape, like = list(site.tensor().shape), site.tensor(1).shape
    for listed in site.get("axes") or range(min(len(shape), len(like))):
        axis = axis_in(listed, len(shape))
        shape[axis] = like[axis]
    return site.reshaped(shape)


@rule("take")
def _take(site: Site) -> Type:
    indices, axis, batch = site.tensor(1).shape, site.get("axis"), site.get("batch_dims", 0)
    if axis is None:
        return site.reshaped(indices)
    return site.reshaped(with_dim(site.tensor().shape, axis, *indices[batch:]))


@rule("gather")
def _gather(site: Site) -> Type:
    return site.reshaped(site.tensor(1).shape)


@rule("gather_nd")
def _gather_nd(site: Site) -> Type | None:
    indexed, *picks = site.tensor(1).shape
    if not isinstance(indexed, int):
        return None
    return site.reshaped([*picks, *site.tensor().shape[indexed + site.get("batch_dims", 0) :]])


@rule("adv_index")
def _advanced_index(site: Site) -> Type:
    data, *indices = site.tensors()
    picks = broadcast(*(index.shape for index in indices))
    return TensorType((*picks, *data.shape[len(indices) :]), data.dtype)


@rule("argwhere")
def _argwhere(site: Site) -> Type:
    return TensorType((None, len(site.tensor().shape)), "int32")

"""Operators that gather and scatter by indices."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from relayidx.ir.types import TensorType, TupleType, Type
from relayidx.ops.arrays import Array, quotient
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, like_first
from relayidx.ops.dims import agreed, axis_in, broadcast, with_dim
from relayidx.ops.domains import Domain, below, index_domains
from relayidx.ops.hazards import OUT_OF_RANGE, Hazard
from relayidx.ops.registry import Fact, alike, converts, delegated, family_of, operator, variant
from relayidx.ops.schema import Int, Ints, one_of


def _take_type(call: OpCall) -> Type:
    indices, axis = call.shape(1), call.get("axis")
    if axis is None:
        return call.reshaped(indices)
    return call.reshaped(with_dim(call.shape(), axis, *indices[call["batch_dims"] :]))


def _take_domains(call: OpCall) -> dict[int, Domain]:
    if call.get("axis") is not None and call.shape_if_known(0):
        return index_domains(call)
    return below(math.prod(dim for dim in call.shape_if_known(0) or () if isinstance(dim, int)))


def _negative_index(call: OpCall, _: Array) -> Hazard | None:
    """The hazard of an index that TVM does not check, where NumPy counts from the end."""
    is_unchecked = call.get("mode", "fast") == "fast"
    return OUT_OF_RANGE if is_unchecked and (call.value(1) < 0).any() else None


@operator(
    "take",
    "data indices",
    _take_type,
    Fact.REARRANGES,
    batch_dims=0,
    mode=one_of("clip", "wrap", "fast"),
    axis=Int(None),
    domains=_take_domains,
    hazard=_negative_index,
)
def _take(call: OpCall, data: Array, indices: Array) -> Any:
    axis, batch = call.get("axis"), data.shape[: call["batch_dims"]]
    size = data.size if axis is None else data.shape[axis]
    indices = indices.astype("int64")
    if call["mode"] != "fast":
        indices = indices % size if call["mode"] == "wrap" else np.clip(indices, 0, size - 1)
    if axis is None or not batch:
        return np.take(data, indices, axis)
    inner = axis_in(axis, data.ndim) - len(batch)
    taken = [np.take(data[at], indices[at], inner) for at in np.ndindex(batch)]
    return np.reshape(taken, call.out_shape)


@converts("take")
def _take_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, indices: Tensor) -> Tensor:
    axis, mode, batch = call.get("axis"), call["mode"], call["batch_dims"]
    if axis is None:
        x, axis = g.Reshape(x, [-1]), 0
    size, known = g.dim(x, axis), g.known.get(indices)
    is_inside = (
        known is not None and size in g.known and ((known >= 0) & (known < g.known[size])).all()
    )
    at = g.cast(indices, "int64")
    if mode != "fast" and not is_inside:
        at = g.Mod(at, size) if mode == "wrap" else g.Clip(at, 0, g.Sub(size, 1))
    if not batch:
        return g.Gather(x, at, axis=axis)
    # GatherND picks along the axis after the batches, so those between go behind it and back.
    axis, picks = axis_in(axis, call.rank()), call.rank(1) - batch
    y = g.GatherND(g.moved(x, axis, batch, call.rank()), g.Unsqueeze(at, [-1]), batch_dims=batch)
    order = [*range(len(call.result.shape))]
    order[batch : axis + picks] = order[batch + picks : axis + picks] + order[batch : batch + picks]
    return g.permuted(y, order)


_UNCHECKED: dict[str, Any] = {"domains": index_domains, "hazard": _negative_index}


def _coordinates(indices: Array, axis: int) -> tuple[Array, ...]:
    """Each element's own place, but with ``indices`` along ``axis``."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices.astype("int64")
    return tuple(places)


def _gather_type(call: OpCall) -> Type:
    indices = call.shape(1, rank=call.rank())
    others = (with_dim(each, call["axis"]) for each in (call.shape(), indices))
    for ours, theirs in zip(*others, strict=True):
        agreed(ours, theirs, "the other dims of data and indices")
    return call.reshaped(indices)


@operator("gather", "data indices", _gather_type, Fact.MOVES, axis=Int(), **_UNCHECKED)
def _gather(call: OpCall, data: Array, indices: Array) -> Any:
    return data[_coordinates(indices, call["axis"])]


@converts("gather")
def _gather_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, indices: Tensor) -> Tensor:
    return g.GatherElements(x, g.cast(indices, "int64"), axis=call["axis"])


def _gather_nd_type(call: OpCall) -> Type | None:
    indexed, *picks = call.shape(1, least=1)
    if not isinstance(indexed, int):
        return None
    return call.reshaped([*picks, *call.shape()[indexed + call["batch_dims"] :]])


@operator(
    "gather_nd",
    "data indices",
    _gather_nd_type,
    Fact.REARRANGES,
    batch_dims=0,
    index_rank=Int(None),
    **_UNCHECKED,
)
def _gather_nd(call: OpCall, data: Array, indices: Array) -> Any:
    batch = np.indices(indices.shape[1:], sparse=True)[: call["batch_dims"]]
    return data[(*batch, *indices.astype("int64"))]


def _places_last(g: OnnxBuilder, call: OpCall, indices: Tensor) -> Tensor:
    """Indices with their coordinates along the last axis. Relay has them along the first."""
    indices = g.cast(indices, "int64")
    return indices if call.op.startswith("R.") else g.moved(indices, 0, -1, call.rank(1))


@converts("gather_nd", ignores="index_rank")
def _gather_nd_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, indices: Tensor) -> Tensor:
    return g.GatherND(x, _places_last(g, call, indices), batch_dims=call["batch_dims"])


def _advanced_index_type(call: OpCall) -> Type:
    data, *indices = call.tensors()
    picks = broadcast(*(index.shape for index in indices))
    return TensorType((*picks, *data.shape[len(indices) :]), data.dtype)


@operator("adv_index", "inputs", _advanced_index_type, Fact.REARRANGES)
def _advanced_index(_: OpCall, inputs: tuple[Array, ...]) -> Any:
    return inputs[0][inputs[1:]]


@converts("adv_index")
def _advanced_index_onnx(g: OnnxBuilder, _: OpCall, inputs: tuple[Tensor, ...]) -> Tensor:
    x, *indices = inputs
    indices = [g.cast(each, "int64") for each in indices]
    if len(indices) == 1:
        return g.Gather(x, indices[0])
    shape = g.Shape(reduce(g.Add, indices))
    columns = (g.Unsqueeze(g.Expand(each, shape), [-1]) for each in indices)
    return g.GatherND(x, g.Concat(*columns, axis=-1))


@operator(
    "argwhere",
    "condition",
    lambda call: TensorType((None, call.rank()), "int32"),
    Fact.PICKS | Fact.CHANGES_AXES,
)
def _argwhere(_: OpCall, condition: Array) -> Any:
    return np.argwhere(condition)


@converts("argwhere")
def _argwhere_onnx(g: OnnxBuilder, _: OpCall, x: Tensor) -> Tensor:
    return g.Transpose(g.NonZero(g.cast(x, "bool")), perm=[1, 0])


def _scattered(data: Array, places: tuple[Array, ...], updates: Array, how: str) -> Array:
    """Of several updates to one place, the last counts."""
    result = data.copy()
    if how == "update":
        result[places] = updates
    elif how == "mean":  # As TVM has it: of the value so far and the next update.
        arrays = np.broadcast_arrays(*places, updates)
        for *place, update in zip(*(each.flat for each in arrays), strict=True):
            result[tuple(place)] = quotient(result[tuple(place)] + update, 2)
    else:
        combine = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}[how]
        combine.at(result, places, updates)
    return result


@alike("scatter", "scatter_elements", reduction="update", attrs_class="")
@alike("scatter_add", "scatter_elements", reduction="add", attrs_class="")
@operator(
    "scatter_elements",
    "data indices updates",
    like_first,
    Fact.APPROXIMATES,
    axis=0,
    reduction=one_of("update", "add", "mul", "mean", "min", "max"),
    attrs_class="ScatterElementsAttrs",
    domains=index_domains,
)
def _scatter_elements(call: OpCall, data: Array, indices: Array, updates: Array) -> Any:
    return _scattered(data, _coordinates(indices, call["axis"]), updates, call["reduction"])


def _onnx_reduction(how: str) -> str:
    if how == "mean":
        raise ValueError("ONNX has no reduction `mean`")
    return "none" if how == "update" else how


@converts("scatter_elements scatter scatter_add")
def _scatter_elements_onnx(
    g: OnnxBuilder, call: OpCall, x: Tensor, at: Tensor, updates: Tensor
) -> Tensor:
    how = _onnx_reduction(call["reduction"])
    return g.ScatterElements(x, g.cast(at, "int64"), updates, axis=call["axis"], reduction=how)


@operator(
    "scatter_nd",
    "data indices updates",
    like_first,
    Fact.APPROXIMATES,
    mode=one_of("update", "add", "mul", "min", "max"),
    attrs_class="ScatterNDAttrs",
    domains=index_domains,
)
def _scatter_nd(call: OpCall, data: Array, indices: Array, updates: Array) -> Any:
    return _scattered(data, tuple(indices.astype("int64")), updates, call["mode"])


@converts("scatter_nd")
def _scatter_nd_onnx(
    g: OnnxBuilder, call: OpCall, x: Tensor, indices: Tensor, updates: Tensor
) -> Tensor:
    places = _places_last(g, call, indices)
    return g.ScatterND(x, places, updates, reduction=_onnx_reduction(call["mode"]))


def _sparse_to_dense_type(call: OpCall) -> Type:
    return TensorType(tuple(call["output_shape"]), call.tensor(1).dtype)


@operator(
    "sparse_to_dense",
    "sparse_indices sparse_values default_value",
    _sparse_to_dense_type,
    Fact.EXACT | Fact.CHANGES_AXES,
    output_shape=Ints(),
)
def _sparse_to_dense(call: OpCall, indices: Array, values: Array, default: Array) -> Any:
    places = tuple(indices.reshape(-1, len(call.out_shape)).T)
    return _scattered(np.full(call.out_shape, default), places, values, "update")


# Of Relax


def _index_tensor_type(call: OpCall) -> Type:
    """Relay has the data and the indices in one tuple."""
    indices = replace(call, args=call.args[1:]).tensors()
    return _advanced_index_type(replace(call, args=[TupleType((call.tensor(), *indices))]))


@variant(
    "R.index_tensor",
    "adv_index",
    arguments="data indices",
    type_rule=_index_tensor_type,
    hazard=lambda call, _: OUT_OF_RANGE if any((e < 0).any() for e in call.value(1)) else None,
)
def _index_tensor(_: OpCall, data: Array, indices: tuple[Array, ...]) -> Any:
    return data[indices]


@converts("R.index_tensor")
def _index_tensor_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, at: tuple[Tensor, ...]) -> Tensor:
    return _advanced_index_onnx(g, call, (x, *at))


def _coordinates_first(call: OpCall) -> OpCall:
    """The call with its indices as Relay has them. Relax has the coordinates last."""
    *picks, count = call.shape(1, least=1)
    return replace(call, args=[call.args[0], TensorType((count, *picks), "int64")])


def _coordinate_domains(call: OpCall) -> dict[int, Domain]:
    return index_domains(_coordinates_first(call))


@variant("R.scatter_nd", "scatter_nd", domains=_coordinate_domains)
@variant(
    "R.gather_nd",
    "gather_nd",
    type_rule=lambda call: _gather_nd_type(_coordinates_first(call)),
    domains=_coordinate_domains,
)
def _by_coordinates(call: OpCall, data: Array, indices: Array, *updates: Array) -> Any:
    operands = [data, np.moveaxis(indices, -1, 0), *updates]
    return delegated(call, family_of(call.op), operands, call.attrs)

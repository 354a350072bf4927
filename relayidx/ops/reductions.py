"""Operators that reduce, scan or sort along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from relayidx.ir.attributes import Attributes, Era
from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.ops.arrays import Array, quotient
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError, like_first_with_axis
from relayidx.ops.dims import applied, axis_in, product, shapes_of, with_dim
from relayidx.ops.registry import Fact, alike, converts, delegated, operator, variant
from relayidx.ops.schema import DType, Int, Ints, one_of
from relayidx.tensors import numpy_dtype

_REDUCING: dict[str, Any] = {"axis": Ints(None), "keepdims": False, "exclude": False}


def reduced_axes(call: OpCall) -> tuple[int, ...]:
    rank, listed = call.rank(), call.get("axis")
    if listed in (None, []):
        return tuple(range(rank))
    chosen = {axis_in(axis, rank) for axis in (listed if isinstance(listed, list) else [listed])}
    return tuple(axis for axis in range(rank) if (axis in chosen) != bool(call["exclude"]))


def _reduced_type(call: OpCall) -> TensorType:
    axes, dims = reduced_axes(call), enumerate(call.shape())
    if call["keepdims"]:
        return call.reshaped(1 if axis in axes else dim for axis, dim in dims)
    return call.reshaped(dim for axis, dim in dims if axis not in axes)


def _count(call: OpCall) -> Any:
    return product(call.shape()[axis] for axis in reduced_axes(call))


def _old_empty_axes(
    attrs: Attributes, operands: list[Type | None], result: Type | None, era: Era
) -> Attributes:
    """The attributes of a reduction over no axis, which an empty list meant to TVM 0.8."""
    if attrs.get("axis") == [] and result and operands[:1] == [result]:
        return attrs.changed({"axis": [*range(len(shapes_of(operands)[0]))], "exclude": True})
    return attrs


_PLAIN = _REDUCING | {"implied": _old_empty_axes}


@operator("all any max min", "data", _reduced_type, Fact.REARRANGES, **_PLAIN)
@operator("prod", "data", _reduced_type, Fact.SUMS | Fact.CHANGES_AXES, addends=_count, **_PLAIN)
@operator("sum", "data", _reduced_type, Fact.TOTAL | Fact.CHANGES_AXES, addends=_count, **_PLAIN)
def _reduce(call: OpCall, data: Array) -> Any:
    return getattr(np, call.op)(data, reduced_axes(call)).reshape(call.out_shape)


def _reduced_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, how: str) -> Tensor:
    axes, keeps = list(reduced_axes(call)), int(call["keepdims"])
    reduced = g.total if how == "Sum" else getattr(g, f"Reduce{how}")
    return reduced(x, axes, keepdims=keeps) if axes else x


@converts("all any max min prod sum", wide=True, ignores="exclude")
def _reduce_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    how = {"all": "Min", "any": "Max"}.get(call.op, call.op.title())
    return _reduced_onnx(g, call, x, how)


@alike("mean", "sum", facts=Fact.AVERAGES | Fact.CHANGES_AXES)
def _mean(call: OpCall, data: Array) -> Any:
    data = call.summable(data)
    total = data.sum(reduced_axes(call), data.dtype)
    return call.average(total, _count(call)).reshape(call.out_shape)


def _count_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.cast(g.ReduceProd(g.Gather(g.Shape(x), [*reduced_axes(call)]), keepdims=0), g.dtype(x))


@converts("mean", wide=True, ignores="exclude")
def _mean_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    if g.is_float(x):
        return _reduced_onnx(g, call, x, "Mean")
    wrapped = g.cast(_reduced_onnx(g, call, x, "Sum"), call.result.dtype)
    return g.Div(g.wide(wrapped), _count_onnx(g, call, x))


@operator(
    "variance",
    "data mean",
    _reduced_type,
    Fact.NORMALISES | Fact.MEAN | Fact.CHANGES_AXES,
    addends=_count,
    **_REDUCING,
    unbiased=False,
)
def _variance(call: OpCall, data: Array, mean: Array) -> Any:
    squares = np.square(data - mean).sum(reduced_axes(call))
    return quotient(squares, _count(call) - call["unbiased"]).reshape(call.out_shape)


@converts("variance", wide=True, ignores="exclude")
def _variance_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, mean: Tensor) -> Tensor:
    x, mean = g.single(g.floats(x)), g.single(mean)
    centred = g.Sub(x, mean)
    squares = _reduced_onnx(g, call, g.Mul(centred, centred), "Sum")
    return g.Div(squares, g.Sub(_count_onnx(g, call, x), int(call["unbiased"])))


def _require_floats(call: OpCall) -> None:
    """TVM's kernels for a spread of integers do not give the type that the call has."""
    if "float" not in call.tensor().dtype:
        raise UnknownError("meaning for integers")


@alike("R.std", "R.variance", family="", facts=Fact.NORMALISES | Fact.CHANGES_AXES)
@variant("R.variance", "variance", arguments="x")
def _spread(call: OpCall, data: Array) -> Any:
    _require_floats(call)
    mean = delegated(call, "mean", [data], call.attrs.changed({"keepdims": True}))
    variance = delegated(call, "variance", [data, mean], call.attrs)
    return np.sqrt(variance) if call.op == "R.std" else variance


@converts("R.variance R.std")
def _spread_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    _require_floats(call)
    mean = g.ReduceMean(g.single(x), [*reduced_axes(call)])
    variance = _variance_onnx(g, call, x, mean)
    return g.Sqrt(variance) if call.op == "R.std" else variance


def _index_type(call: OpCall) -> Type:
    return TensorType(_reduced_type(call).shape, call.get("index_dtype", "int32"))  # Of Relax.


@operator(
    "argmax argmin",
    "data",
    _index_type,
    Fact.PICKS | Fact.RANKS | Fact.CHANGES_AXES,
    **_REDUCING,
    select_last_index=False,
)
def _arg_extreme(call: OpCall, data: Array) -> Any:
    """Over several axes, the index counts through all of them."""
    axes, count = reduced_axes(call), _count(call)
    rows = np.moveaxis(data, axes, range(-len(axes), 0)).reshape(*call.out_shape, count)
    find = getattr(np, call.op)
    return count - 1 - find(rows[..., ::-1], -1) if call["select_last_index"] else find(rows, -1)


@converts("argmax argmin", wide=True, ignores="exclude index_dtype")
def _arg_extreme_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    axes, find = list(reduced_axes(call)), g.ArgMax if call.op == "argmax" else g.ArgMin
    last, keeps = int(call["select_last_index"]), int(call["keepdims"])
    if len(axes) == 1:
        return find(x, axis=axes[0], keepdims=keeps, select_last_index=last)
    kept = [axis for axis in range(call.rank()) if axis not in axes]
    rows = g.Reshape(g.permuted(x, kept + axes), [0] * len(kept) + [-1])
    found = find(rows, axis=-1, keepdims=0, select_last_index=last)
    return g.Unsqueeze(found, axes) if keeps and axes else found


def _collapsed(call: OpCall) -> Dim:
    sizes = (product(call.shape(position)) for position in range(2))
    return applied(lambda before, after: before // max(after, 1), *sizes)


@operator(
    "collapse_sum_like",
    "data collapse_type",
    lambda call: call.tensor(1),
    Fact.SUMS | Fact.CHANGES_AXES,
    addends=_collapsed,
)
def _collapse_sum_like(_: OpCall, data: Array, like: Array) -> Any:
    kept = (1,) * (data.ndim - like.ndim) + like.shape
    return data.sum(tuple(axis for axis, dim in enumerate(kept) if dim == 1)).reshape(like.shape)


def _scan_type(call: OpCall) -> Type:
    data = call.tensor()
    shape = (product(data.shape),) if call.get("axis") is None else data.shape
    return TensorType(shape, call.get("dtype", data.dtype))


def _scanned(call: OpCall) -> Dim:
    return product(call.shape()) if call.get("axis") is None else call.shape()[call["axis"]]


@alike("cumprod", "cumsum", facts=Fact.SUMS)
@operator(
    "cumsum",
    "data",
    _scan_type,
    Fact.TOTAL,
    addends=_scanned,
    axis=Int(None),
    dtype=DType(""),
    exclusive=False,
    attrs_class="ScanopAttrs",
)
def _scan(call: OpCall, data: Array) -> Any:
    axis = call.get("axis", 0)
    data = data.reshape(call.out_shape).astype(numpy_dtype(call.get("dtype", data.dtype.name)))
    if call["exclusive"]:
        data = np.roll(data, 1, axis)
        np.moveaxis(data, axis, 0)[:1] = call.op == "cumprod"
    return getattr(np, call.op)(data, axis)


@converts("cumsum")
def _cumsum_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    x = g.wide(g.cast(x if call.get("axis") is not None else g.Reshape(x, [-1]), call.result.dtype))
    return g.CumSum(x, np.int64(call.get("axis", 0)), exclusive=int(call["exclusive"]))


def sorting_order(data: Array, axis: int, *, ascending: bool) -> Array:
    """The places of the sorted elements. Equal ones keep their order either way."""
    if ascending:
        return np.argsort(data, axis, kind="stable")
    backwards = np.argsort(np.flip(data, axis), axis, kind="stable")
    return np.asarray(data.shape[axis] - 1 - np.flip(backwards, axis))


@operator(
    "argsort",
    "data",
    lambda call: TensorType(call.shape(), call["dtype"]),
    Fact.PICKS | Fact.RANKS | Fact.ORDERS,
    axis=-1,
    is_ascend=True,
    dtype=DType(""),
)
def _argsort(call: OpCall, data: Array) -> Array:
    return sorting_order(data, call["axis"], ascending=call["is_ascend"])


@alike("sort", "argsort", type_rule=like_first_with_axis, facts=Fact.MOVES)
def _sort(call: OpCall, data: Array) -> Any:
    return np.take_along_axis(data, _argsort(call, data), call["axis"])


def _returned(call: OpCall, values: Any, indices: Any) -> Any:
    """Which of the sorted values and their places a call gives."""
    wanted = {"sort": "values", "argsort": "indices"}.get(call.op) or call["ret_type"]
    return {"both": (values, indices), "values": values, "indices": indices}[wanted]


def topk_type(call: OpCall, k: int | None) -> Type:
    shape = call.shape() if k is not None and k < 1 else with_dim(call.shape(), call["axis"], k)
    result = _returned(call, call.reshaped(shape), TensorType(shape, call["dtype"]))
    return result if isinstance(result, TensorType) else TupleType(result)


@operator(
    "topk",
    "data",
    lambda call: topk_type(call, call["k"]),
    Fact.PICKS | Fact.RANKS | Fact.ORDERS,
    axis=-1,
    ret_type=one_of("both", "values", "indices"),
    is_ascend=False,
    k=Int(),
    dtype=DType(""),
)
def _topk(call: OpCall, data: Array) -> Any:
    axis, k = call["axis"], call["k"]
    indices = np.take(_argsort(call, data), range(k if k > 0 else data.shape[axis]), axis)
    return _returned(call, np.take_along_axis(data, indices, axis), indices)


@converts("topk sort argsort", wide=True, ignores="k")
def _topk_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, given: Tensor = None) -> Tensor:
    """The sorted values or their places. A k of 0 means all, and dyn.topk is ``given`` its k."""
    axis, size = call["axis"], g.dim(x, call["axis"])
    if given is not None:
        given = g.cast(g.scalar(given), "int64")
        size = g.Where(g.Greater(given, 0), given, size)
    k = [call["k"]] if call.get("k", 0) > 0 and given is None else g.vector(size)
    return _returned(call, *g.TopK(x, k, axis=axis, largest=int(not call["is_ascend"]), outputs=2))


def _unique_type(call: OpCall) -> Type:
    """The values, their first places, each element's value, their number, and their counts."""
    places = TensorType(call.shape(rank=1), "int32")
    fields = (call.tensor(), places, places, TensorType((1,), "int32"), places)
    return TupleType(fields if call["return_counts"] else fields[:-1])


@operator(
    "unique",
    "data",
    _unique_type,
    Fact.PICKS | Fact.LEAVES_GARBAGE,
    sorted=True,
    return_counts=False,
    attrs_class="UniqueAttrs",
)
def _unique(call: OpCall, data: Array) -> Any:
    values, firsts, inverse, counts = np.unique(data, True, True, True)
    order = np.arange(len(values)) if call["sorted"] else np.argsort(firsts)
    values, firsts, counts = (
        np.pad(each[order], (0, len(data) - len(order))) for each in (values, firsts, counts)
    )
    fields = (values, firsts, np.argsort(order)[inverse], [len(order)], counts)
    return fields if call["return_counts"] else fields[:-1]


@operator(
    "searchsorted",
    "sorted_sequence values",
    lambda call: TensorType(call.shape(1), call["dtype"]),
    Fact.PICKS,
    right=False,
    dtype=DType("int32"),
)
def _searchsorted(call: OpCall, sequences: Array, values: Array) -> Any:
    places = np.empty(values.shape, "int64")
    for at in np.ndindex(sequences.shape[:-1]):
        places[at] = sequences[at].searchsorted(values[at], "right" if call["right"] else "left")
    return places

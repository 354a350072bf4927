"""Operators that slice, reverse or mask a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from relayidx.ir.types import Type
from relayidx.ops.arrays import Array, along
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, like_first, like_first_with_axis
from relayidx.ops.dims import END, applied, axis_in
from relayidx.ops.registry import Fact, converts, delegated, operator, variant
from relayidx.ops.schema import Int, Ints, one_of

_AXES = Ints(None, written=True)


def _sliced_axes(call: OpCall) -> list[int]:
    return [axis_in(axis, call.rank()) for axis in call.get("axes") or range(call.rank())]


def _slices(call: OpCall) -> list[slice]:
    slices = [slice(None)] * call.rank()
    columns = call["begin"], call["end"], call.get("strides", [])
    for position, axis in enumerate(_sliced_axes(call)):
        begin, end, stride = (v[position] if position < len(v) else None for v in columns)
        if call["slice_mode"] == "size":
            end, stride = None if end is None or end < 0 else (begin or 0) + end, 1
        elif end is None and stride and stride < 0:
            end = 0  # TVM stops before the first element, where Python would take it.
        slices[axis] = slice(begin, end, stride)
    return slices


def _strided_slice_type(call: OpCall) -> Type:
    sliced = _sliced_axes(call)
    return call.reshaped(
        len(range(dim)[part]) if isinstance(dim, int) else None if axis in sliced else dim
        for axis, (dim, part) in enumerate(zip(call.shape(), _slices(call), strict=True))
    )


@operator(
    "strided_slice",
    "data",
    _strided_slice_type,
    Fact.MOVES,
    slice_mode=one_of("end", "size"),
    begin=Ints(),
    end=Ints(),
    strides=Ints(),
    axes=_AXES,
)
def _strided_slice(call: OpCall, data: Array) -> Any:
    return data[tuple(_slices(call))]


@converts("strided_slice", ignores="slice_mode")
def _strided_slice_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    rows = []
    for axis, (dim, part) in enumerate(zip(call.shape(), _slices(call), strict=True)):
        step = part.step or 1
        if isinstance(dim, int) and (places := range(dim)[part]) != range(dim):
            stop = places.stop if places.stop >= 0 else -END
            rows.append((places.start, stop, axis, step) if places else (0, 0, axis, 1))
        elif not isinstance(dim, int) and part != slice(None):
            start = part.start if part.start is not None else 0 if step > 0 else -1
            rows.append((start, END if part.stop is None else part.stop, axis, step))
    return g.Slice(x, *map(list, zip(*rows, strict=True))) if rows else x


def _axes_like(call: OpCall) -> list[int]:
    """The axes that a slice_like cuts."""
    listed = call.get("axes") or range(min(call.rank(0), call.rank(1)))
    return [axis_in(axis, call.rank()) for axis in listed]


def _slice_like_type(call: OpCall) -> Type:
    axes, like = _axes_like(call), call.shape(1)
    return call.reshaped(like[at] if at in axes else dim for at, dim in enumerate(call.shape()))


@operator("slice_like", "data shape_like", _slice_like_type, Fact.MOVES, axes=_AXES)
def _slice_like(call: OpCall, data: Array, _: Array) -> Any:
    return data[tuple(map(slice, call.out_shape))]


@converts("slice_like")
def _slice_like_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, like: Tensor) -> Tensor:
    axes = _axes_like(call)
    return g.Slice(x, [0] * len(axes), g.Gather(g.Shape(like), axes), axes)


@operator("reverse", "data", like_first_with_axis, Fact.MOVES, axis=Int())
def _reverse(call: OpCall, data: Array) -> Any:
    return np.flip(data, call["axis"])


@converts("reverse")
def _reverse_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.Slice(x, [-1], [-END], [call["axis"]], [-1])


@operator("reverse_sequence", "data seq_lengths", like_first, Fact.MOVES, seq_axis=1, batch_axis=0)
def _reverse_sequence(call: OpCall, data: Array, lengths: Array) -> Any:
    result = data.copy()
    sequences = np.moveaxis(result, (call["batch_axis"], call["seq_axis"]), (0, 1))
    for sequence, length in zip(sequences, np.maximum(lengths, 0), strict=True):
        sequence[:length] = sequence[:length][::-1]
    return result


@converts("reverse_sequence")
def _reverse_sequence_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, lengths: Tensor) -> Tensor:
    first = [axis_in(call[key], call.rank()) for key in ("batch_axis", "seq_axis")]
    order = [*first, *(axis for axis in range(call.rank()) if axis not in first)]
    lengths = g.Clip(g.cast(lengths, "int64"), 0, g.dim(x, first[1]))
    turned = g.ReverseSequence(g.permuted(x, order), lengths, batch_axis=0, time_axis=1)
    return g.permuted(turned, np.argsort(order).tolist())


@operator("trilu", "data k", like_first, Fact.MOVES, upper=True, attrs_class="TriluAttrs")
def _trilu(call: OpCall, data: Array, k: Array) -> Any:
    return (np.triu if call["upper"] else np.tril)(data, k.item())


@converts("trilu")
def _trilu_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, k: Tensor) -> Tensor:
    return g.Trilu(g.wide(x), g.cast(g.scalar(k), "int64"), upper=int(call["upper"]))


def _dilate_type(call: OpCall) -> Type:
    pairs = zip(call.shape(), call["strides"], strict=True)
    return call.reshaped(applied(lambda n, step: (n - 1) * step + 1, *pair) for pair in pairs)


@operator(
    "nn.dilate",
    "x",
    _dilate_type,
    Fact.MOVES,
    strides=Ints([1, 1]),
    dilation_value=0.0,
    attrs_class="DilateAttrs",
)
def _dilate(call: OpCall, data: Array) -> Any:
    result = np.full(call.out_shape, call["dilation_value"], data.dtype)
    result[tuple(slice(None, None, step) for step in call["strides"])] = data
    return result


@operator("sequence_mask", "data valid_length", like_first, Fact.MOVES, mask_value=0.0, axis=0)
def _sequence_mask(call: OpCall, data: Array, lengths: Array) -> Any:
    """The first two axes are time and batch, with time at ``axis``."""
    axis = call["axis"]
    steps = along(np.arange(data.shape[axis]), axis, data.ndim)
    is_valid = steps < along(lengths, 1 - axis, data.ndim)
    return np.where(is_valid, data, np.asarray(call["mask_value"]).astype(data.dtype))


@operator(
    "matrix_set_diag",
    "input diagonal",
    like_first,
    Fact.MOVES,
    k1=0,
    k2=0,
    super_diag_right_align=True,
    sub_diag_right_align=False,
)
def _matrix_set_diag(call: OpCall, data: Array, diagonals: Array) -> Any:
    """The diagonals run from ``k2`` down to ``k1``, each padded to the length of the longest."""
    result, offsets = data.copy(), range(call["k2"], call["k1"] - 1, -1)
    rows = np.moveaxis(diagonals, -2, 0) if len(offsets) > 1 else diagonals[None]
    for offset, row in zip(offsets, rows, strict=True):
        down, across = np.nonzero(np.eye(data.shape[-2], data.shape[-1], offset))
        is_right = call["super_diag_right_align" if offset >= 0 else "sub_diag_right_align"]
        start = row.shape[-1] - len(down) if is_right and len(offsets) > 1 else 0
        result[..., down, across] = row[..., start : start + len(down)]
    return result


def _open_slice_type(call: OpCall) -> Type:
    axes = [axis_in(each, call.rank()) for each in call["axes"]]
    return call.reshaped(None if at in axes else dim for at, dim in enumerate(call.shape()))


@variant("R.strided_slice", "strided_slice", arguments="x begin end", type_rule=_open_slice_type)
def _open_slice(call: OpCall, data: Array, begin: Array, end: Array) -> Any:
    """A slice whose bounds have symbols."""
    bounds = {"begin": begin.tolist(), "end": end.tolist()}
    return delegated(call, "strided_slice", [data], call.attrs.changed(bounds))


@converts("R.strided_slice")
def _open_slice_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, begin: Tensor, end: Tensor) -> Tensor:
    return g.Slice(x, begin, end, [*call["axes"]], [*call.get("strides", [])] or None)

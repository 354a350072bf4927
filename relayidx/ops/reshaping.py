"""Operators that rearrange, join or split tensors."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from relayidx.ir.attributes import Attributes, Era
from relayidx.ir.types import Dim, TensorType, TupleType, Type, flattened
from relayidx.ops.arrays import Array, relaid
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError
from relayidx.ops.dims import (
    END,
    Shape,
    agreed,
    applied,
    axis_in,
    broadcast,
    by_letter,
    divided,
    fixed,
    in_layout,
    product,
    same_dtype,
    shapes_of,
    with_dim,
)
from relayidx.ops.registry import Fact, converts, operator, same_as, variant
from relayidx.ops.schema import DType, Int, IntOrInts, Ints, Layout, one_of

MOST_AXES = 64
_MOST_SECTIONS = 100_000


def _reshape_type(call: OpCall) -> Type:
    """0 copies a dim, -1 takes what is left, -2 copies the rest, -3 joins two, -4 splits one."""
    old, codes = call.shape(), iter(call["newshape"])
    new: list[Dim] = []
    spent: set[int] = set()  # Input axes that have been carried over whole,
    made: list[Dim] = []  # and output dims that have not come from them.
    at, open_axis = 0, None
    for code in codes:
        taken = {-2: len(old) - at, -3: 2}.get(code, 1)
        if code > 0 or (code == 0 and call.get("allowzero")):
            new.append(code)
            made.append(code)
        elif code == -1:
            open_axis = len(new)
            new.append(None)
        else:
            spent.update(range(at, at + taken))
            if code == -4:
                first, second = next(codes), next(codes)
                new += [divided(old[at], second) if first == -1 else first]
                new += [divided(old[at], first) if second == -1 else second]
            else:
                new += old[at:] if code == -2 else [product([old[at], *old[at + 1 : at + taken]])]
        at += taken
    left, given = product(dim for axis, dim in enumerate(old) if axis not in spent), product(made)
    if open_axis is None:
        agreed(product(old), product(new), "the sizes before and after")
    elif isinstance(given, int):
        new[open_axis] = divided(left, given)
    return call.reshaped(new)


def _reshape_like_type(call: OpCall) -> Type:
    old, like = call.shape(), call.shape(1)
    middle = like[call["rhs_begin"] : call.get("rhs_end")]
    new = [*old[: call["lhs_begin"]], *middle, *old[call.get("lhs_end", len(old)) :]]
    agreed(product(old), product(new), "the sizes before and after")
    return call.reshaped(new)


def _squeeze_type(call: OpCall) -> Type:
    shape, listed = call.shape(), call.get("axis")
    if listed is None:
        if not all(isinstance(dim, int) for dim in shape):
            raise UnknownError
        return call.reshaped(dim for dim in shape if dim != 1)
    axes = {axis_in(axis, len(shape)) for axis in listed}
    for axis in axes:
        agreed(shape[axis], 1, "a squeezed dim and its required size")
    return call.reshaped(dim for axis, dim in enumerate(shape) if axis not in axes)


def inserted(shape: Shape, axis: int, *dims: Dim) -> Shape:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], *dims, *shape[axis:])


def _expand_dims_type(call: OpCall) -> Type:
    count = min(call["num_newaxis"], MOST_AXES)
    return call.reshaped(inserted(call.shape(), call["axis"], *[1] * count))


def _expanded_type(call: OpCall) -> Type:
    """Relax lists the places of the new axes in the result."""
    shape, rank = [*call.shape()], call.rank() + len(call["axis"])
    for axis in sorted(axis_in(each, rank) for each in call["axis"]):
        shape.insert(axis, 1)
    return call.reshaped(shape)


def _batch_flatten_type(call: OpCall) -> Type:
    batch, *rest = call.shape(least=1)
    return call.reshaped([batch, product(rest)])


_RESHAPES = Fact.REARRANGES | Fact.RESHAPES


@variant("R.expand_dims", "expand_dims", type_rule=_expanded_type, attributes={"axis": Ints()})
@operator("reshape", "data", _reshape_type, _RESHAPES, allowzero=False, newshape=Ints())
@operator(
    "reshape_like",
    "data shape_like",
    _reshape_like_type,
    _RESHAPES,
    lhs_begin=0,
    rhs_begin=0,
    lhs_end=Int(None),
    rhs_end=Int(None),
)
@operator("squeeze", "data", _squeeze_type, _RESHAPES, axis=Ints(None))
@operator("expand_dims", "data", _expand_dims_type, _RESHAPES, num_newaxis=1, axis=Int())
@operator("nn.batch_flatten", "data", _batch_flatten_type, _RESHAPES)
def _reshape(call: OpCall, data: Array, *like: Array) -> Any:
    return data.reshape(call.out_shape)


@converts("reshape")
def _reshape_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    """ONNX has TVM's codes 0 and -1, but not the others."""
    codes, shape = list(call["newshape"]), call.result.shape
    is_literal = call["allowzero"] or all(isinstance(dim, int) for dim in shape)
    return g.reshaped(x, shape) if is_literal or min(codes) < -1 else g.Reshape(x, codes)


@converts("reshape_like")
def _reshape_like_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, like: Tensor) -> Tensor:
    front = g.Shape(x, end=call["lhs_begin"])
    middle = g.Shape(like, start=call["rhs_begin"], end=call.get("rhs_end", call.rank(1)))
    back = g.Shape(x, start=call.get("lhs_end", call.rank()))
    return g.Reshape(x, g.Concat(front, middle, back, axis=0), allowzero=1)


@converts("squeeze")
def _squeeze_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    axes = call.get("axis", [axis for axis, dim in enumerate(call.shape()) if dim == 1])
    return g.Squeeze(x, list(axes)) if axes else x


@converts("expand_dims")
def _expand_dims_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    first, count = axis_in(call["axis"], call.rank() + 1), call["num_newaxis"]
    return g.Unsqueeze(x, [*range(first, first + count)]) if count else x


@converts("R.expand_dims")
def _expanded_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.Unsqueeze(x, [*call["axis"]]) if call["axis"] else x


converts("nn.batch_flatten")(same_as("Flatten"))


def _broadcast_to_like_type(call: OpCall) -> Type:
    return call.reshaped(broadcast(call.shape(), call.shape(1)))


def _broadcast_to_type(call: OpCall) -> Type:
    shape = tuple(call["shape"])
    broadcast(call.shape(), shape)
    return call.reshaped(shape)


@operator(
    "broadcast_to",
    "data",
    _broadcast_to_type,
    Fact.REARRANGES | Fact.FILLS,
    shape=Ints(),
    dtype=DType(""),
)
@operator("broadcast_to_like", "data broadcast_type", _broadcast_to_like_type, Fact.REARRANGES)
def _broadcast_to(call: OpCall, data: Array, *like: Array) -> Any:
    return np.broadcast_to(data, call.out_shape)


converts("broadcast_to")(lambda g, call, x: g.Expand(x, fixed(call["shape"])))
converts("broadcast_to_like")(lambda g, _, x, like: g.Expand(x, g.Shape(like)))


def _order(call: OpCall) -> list[int]:
    """The operand's axes, in the order in which a transpose gives them."""
    rank = call.rank()
    axes = [axis_in(axis, rank) for axis in call.get("axes", range(rank)[::-1])]
    if sorted(axes) != list(range(rank)):
        raise ValueError(f"{axes} is not an order of {rank} axes")
    return axes


def _transpose_type(call: OpCall) -> Type:
    return call.reshaped(call.shape()[axis] for axis in _order(call))


@operator("transpose", "data", _transpose_type, Fact.REARRANGES, axes=Ints(None, written=True))
def _transpose(call: OpCall, data: Array) -> Any:
    return data.transpose(call.get("axes"))


@converts("transpose")
def _transpose_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.permuted(x, _order(call))


def _layout_transform_type(call: OpCall) -> Type:
    return call.reshaped(in_layout(by_letter(call.shape(), call["src_layout"]), call["dst_layout"]))


@operator(
    "layout_transform",
    "data",
    _layout_transform_type,
    Fact.REARRANGES | Fact.CARRIES,
    src_layout=Layout(),
    dst_layout=Layout(),
)
def _layout_transform(call: OpCall, data: Array) -> Any:
    return relaid(data, call["src_layout"], call["dst_layout"])


@converts("layout_transform")
def _layout_transform_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.relaid(x, call["src_layout"], call["dst_layout"], call.shape())


def _common(shapes: list[Shape]) -> Shape:
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError("the tensors differ in rank")
    columns = zip(*shapes, strict=True)
    return tuple(
        reduce(lambda a, b: agreed(a, b, "dims that must agree"), dims) for dims in columns
    )


def concatenate_type(call: OpCall) -> Type:
    parts, axis = call.tensors(), call["axis"]
    others = _common([with_dim(part.shape, axis, None) for part in parts])
    total = applied(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
    if total is not None:  # TVM lets one operand settle another's open dim only if the sum is open.
        columns = zip(others, *(part.shape for part in parts), strict=True)
        others = tuple(None if None in dims else dim for dim, *dims in columns)
    return TensorType(with_dim(others, axis, total), same_dtype(*parts))


@operator("concatenate", "data", concatenate_type, Fact.MOVES, axis=0)
def _concatenate(call: OpCall, parts: tuple[Array, ...]) -> Any:
    return np.concatenate(parts, call["axis"])


@converts("concatenate")
def _concatenate_onnx(g: OnnxBuilder, call: OpCall, parts: tuple[Tensor, ...]) -> Tensor:
    return g.Concat(*parts, axis=call["axis"])


def _stack_type(call: OpCall) -> Type:
    parts = call.tensors()
    _common([part.shape for part in parts])
    shape = inserted(parts[0].shape, call["axis"], len(parts))
    return TensorType(shape, same_dtype(*parts))


@operator("stack", "data", _stack_type, Fact.REARRANGES, axis=0)
def _stack(call: OpCall, parts: tuple[Array, ...]) -> Any:
    return np.stack(parts, call["axis"])


@converts("stack")
def _stack_onnx(g: OnnxBuilder, call: OpCall, parts: tuple[Tensor, ...]) -> Tensor:
    return g.Concat(*(g.Unsqueeze(e, [call["axis"]]) for e in parts), axis=call["axis"])


def _split_type(call: OpCall) -> Type:
    shape, how = call.shape(), call["indices_or_sections"]
    axis = axis_in(call["axis"], len(shape))
    if isinstance(how, list):
        sizes = [applied(lambda a, b: b - a, *ends) for ends in pairwise([0, *how, shape[axis]])]
    elif how > _MOST_SECTIONS:
        raise UnknownError
    else:
        sizes = [divided(shape[axis], how)] * how
    return TupleType(tuple(call.reshaped(with_dim(shape, axis, size)) for size in sizes))


def _sections_by_type(
    attrs: Attributes, operands: list[Type | None], result: Type | None, era: Era
) -> Attributes:
    """The attributes of a split, with the places that its type shows and its text does not."""
    if attrs.is_known("indices_or_sections") or not attrs.is_known("axis"):
        return attrs
    axis, fields = attrs.get("axis", 0), result.fields if isinstance(result, TupleType) else ()
    sizes = [shape[axis] for shape in shapes_of(fields) if -len(shape) <= axis < len(shape)]
    known = [size for size in sizes if isinstance(size, int)]
    if not fields or len(known) < len(fields):
        return attrs
    how = len(known) if len(set(known)) == 1 else [*accumulate(known[:-1])]
    return attrs.changed({"indices_or_sections": how})


@operator(
    "split",
    "data",
    _split_type,
    Fact.MOVES,
    axis=0,
    indices_or_sections=IntOrInts(),
    implied=_sections_by_type,
)
def _split(call: OpCall, data: Array) -> Any:
    return np.split(data, call["indices_or_sections"], call["axis"])


@converts("split")
def _split_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    how, axis = call["indices_or_sections"], call["axis"]
    sizes = [each.shape[axis] for each in flattened(call.type) if isinstance(each, TensorType)]
    if not isinstance(how, list):
        return g.Split(x, axis=axis, num_outputs=how, outputs=how)
    if isinstance(sizes[-1], int):
        return g.Split(x, sizes, axis=axis, outputs=len(sizes))
    return tuple(g.Slice(x, [a], [b], [axis]) for a, b in pairwise([0, *how, END]))


def _tile_type(call: OpCall) -> Type:
    pairs = zip_longest(reversed(call.shape()), reversed(call["reps"]), fillvalue=1)
    return call.reshaped([*map(product, pairs)][::-1])


@operator("tile", "data", _tile_type, Fact.MOVES, reps=Ints())
def _tile(call: OpCall, data: Array) -> Any:
    return np.tile(data, call["reps"])


@converts("tile", ignores="reps")
def _tile_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, given: Tensor = None) -> Tensor:
    counts = g.value(list(call["reps"])) if given is None else g.cast(given, "int64")
    lacking = fixed(counts.shape)[0] - call.rank()
    if lacking > 0:
        x = g.Unsqueeze(x, [*range(lacking)])
    return g.Tile(x, g.Concat([1] * -lacking, counts, axis=0) if lacking < 0 else counts)


def _repeat_type(call: OpCall) -> Type:
    shape = call.shape()
    axis = axis_in(call["axis"], len(shape))
    return call.reshaped(with_dim(shape, axis, product([shape[axis], call["repeats"]])))


@operator("repeat", "data", _repeat_type, Fact.MOVES, repeats=Int(), axis=Int())
def _repeat(call: OpCall, data: Array) -> Any:
    return np.repeat(data, call["repeats"], call["axis"])


@converts("repeat")
def _repeat_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    axis, count = call["axis"], call["repeats"]
    places = g.Range(0, g.Mul(g.dim(x, axis), count), 1)
    return g.Gather(x, g.Div(places, count), axis=axis)


def _meshgrid_type(call: OpCall) -> Type:
    parts = call.tensors()
    shape = [product(part.shape) for part in parts]
    if call["indexing"] == "xy":
        shape[:2] = shape[:2][::-1]
    return TupleType((TensorType(tuple(shape), same_dtype(*parts)),) * len(parts))


@operator("meshgrid", "data", _meshgrid_type, Fact.REARRANGES, indexing=one_of("ij", "xy"))
def _meshgrid(call: OpCall, parts: tuple[Array, ...]) -> Any:
    return np.meshgrid(*parts, indexing=call["indexing"], copy=False)


@converts("meshgrid")
def _meshgrid_onnx(g: OnnxBuilder, call: OpCall, parts: tuple[Tensor, ...]) -> Tensor:
    axes = list(range(len(parts)))
    if call["indexing"] == "xy":
        axes[:2] = axes[:2][::-1]
    shape = g.vector(*(g.Size(parts[axis]) for axis in axes))
    pairs = zip(parts, axes, strict=True)
    return tuple(g.Expand(g.along(part, axis, len(parts)), shape) for part, axis in pairs)

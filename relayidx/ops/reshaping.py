"""Operators that rearrange, join, split or make tensors."""

from __future__ import annotations

import math
from functools import reduce
from itertools import pairwise

from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.ops.rules import (
    OpCall,
    Shape,
    UnknownError,
    agreed,
    applied,
    axis_in,
    broadcast,
    divided,
    product,
    rule,
    same_dtype,
    with_dim,
)

_MOST_SECTIONS = 100_000


@rule("reshape")
def _reshape(call: OpCall) -> Type:
    """0 copies a dim, -1 takes what is left, -2 copies the rest, -3 joins two, -4 splits one."""
    old, codes = call.tensor().shape, iter(call.need("newshape"))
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


@rule("reshape_like")
def _reshape_like(call: OpCall) -> Type:
    old, like = call.tensor().shape, call.tensor(1).shape
    middle = like[call.get("rhs_begin", 0) : call.get("rhs_end")]
    return call.reshaped(
        [*old[: call.get("lhs_begin", 0)], *middle, *old[call.get("lhs_end", len(old)) :]]
    )


@rule("broadcast_to_like")
def _broadcast_to_like(call: OpCall) -> Type:
    return call.reshaped(broadcast(call.tensor().shape, call.tensor(1).shape))


@rule("collapse_sum_like")
def _collapse_sum_like(call: OpCall) -> Type:
    return call.tensor(1)


@rule("broadcast_to")
def _broadcast_to(call: OpCall) -> Type:
    shape = tuple(call.need("shape"))
    broadcast(call.tensor().shape, shape)
    return call.reshaped(shape)


@rule("dyn.broadcast_to dyn.reshape")
def _shaped_at_run_time(call: OpCall) -> Type:
    (rank,) = call.shape(1, rank=1)
    if not isinstance(rank, int) or rank > _MOST_SECTIONS:
        raise UnknownError
    return call.reshaped([None] * rank)


@rule("transpose")
def _transpose(call: OpCall) -> Type:
    shape = call.tensor().shape
    axes = [axis_in(axis, len(shape)) for axis in call.get("axes", range(len(shape))[::-1])]
    if sorted(axes) != list(range(len(shape))):
        raise ValueError(f"{axes} is not an order of {len(shape)} axes")
    return call.reshaped(shape[axis] for axis in axes)


@rule("squeeze")
def _squeeze(call: OpCall) -> Type:
    shape, listed = call.tensor().shape, call.get("axis")
    if listed is None:
        if not all(isinstance(dim, int) for dim in shape):
            raise UnknownError
        return call.reshaped(dim for dim in shape if dim != 1)
    axes = {axis_in(axis, len(shape)) for axis in listed}
    for axis in axes:
        agreed(shape[axis], 1, "a squeezed dim and its required size")
    return call.reshaped(dim for axis, dim in enumerate(shape) if axis not in axes)


def _inserted(shape: Shape, axis: int, *dims: Dim) -> Shape:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], *dims, *shape[axis:])


@rule("expand_dims")
def _expand_dims(call: OpCall) -> Type:
    count = min(call.get("num_newaxis", 1), _MOST_SECTIONS)
    return call.reshaped(_inserted(call.tensor().shape, call.need("axis"), *[1] * count))


def _common(shapes: list[Shape]) -> Shape:
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError("the tensors differ in rank")
    columns = zip(*shapes, strict=True)
    return tuple(
        reduce(lambda a, b: agreed(a, b, "dims that must agree"), dims) for dims in columns
    )


@rule("concatenate qnn.concatenate")
def _concatenate(call: OpCall) -> Type:
    parts, axis = call.tensors(), call.get("axis", 0)
    others = _common([with_dim(part.shape, axis, None) for part in parts])
    total = applied(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
    if total is not None:  # TVM lets one operand settle another's open dim only if the sum is open.
        columns = zip(others, *(part.shape for part in parts), strict=True)
        others = tuple(None if None in dims else dim for dim, *dims in columns)
    return TensorType(with_dim(others, axis, total), same_dtype(*parts))


@rule("stack")
def _stack(call: OpCall) -> Type:
    parts = call.tensors()
    _common([part.shape for part in parts])
    shape = _inserted(parts[0].shape, call.get("axis", 0), len(parts))
    return TensorType(shape, same_dtype(*parts))


@rule("split")
def _split(call: OpCall) -> Type:
    shape, how = call.tensor().shape, call.need("indices_or_sections")
    axis = axis_in(call.get("axis", 0), len(shape))
    if isinstance(how, list):
        sizes = [applied(lambda a, b: b - a, *ends) for ends in pairwise([0, *how, shape[axis]])]
    elif how > _MOST_SECTIONS:
        raise UnknownError
    else:
        sizes = [divided(shape[axis], how)] * how
    return TupleType(tuple(call.reshaped(with_dim(shape, axis, size)) for size in sizes))


@rule("tile")
def _tile(call: OpCall) -> Type:
    shape, counts = call.tensor().shape, call.need("reps")
    rank = max(len(shape), len(counts))
    pairs = zip(
        [1] * (rank - len(shape)) + [*shape], [1] * (rank - len(counts)) + counts, strict=True
    )
    return call.reshaped(map(product, pairs))


@rule("repeat")
def _repeat(call: OpCall) -> Type:
    shape = call.tensor().shape
    axis = axis_in(call.need("axis"), len(shape))
    return call.reshaped(with_dim(shape, axis, product([shape[axis], call.need("repeats")])))


@rule("full ones zeros")
def _filled(call: OpCall) -> Type:
    dtype = call.get("dtype", "void")
    return TensorType(tuple(call.need("shape")), call.tensor().dtype if dtype == "void" else dtype)


@rule("arange")
def _arange(call: OpCall) -> Type:
    start, stop, step = (None if (v := call.value(at)) is None else v.item() for at in range(3))
    # A printed float has six digits, which may be too few to count the steps.
    if start is None or stop is None or not step or any(v != int(v) for v in (start, stop, step)):
        raise UnknownError
    return TensorType((math.ceil((stop - start) / step),), call.need("dtype"))


@rule("one_hot")
def _one_hot(call: OpCall) -> Type:
    shape = _inserted(call.tensor().shape, call.get("axis", -1), call.get("depth", 1))
    return TensorType(shape, call.need("dtype"))


@rule("shape_of")
def _shape_of(call: OpCall) -> Type:
    return TensorType((len(call.tensor().shape),), call.need("dtype"))


@rule("ndarray_size")
def _size(call: OpCall) -> Type:
    return TensorType((), call.need("dtype"))

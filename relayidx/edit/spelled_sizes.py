"""The attributes that spell a tensor's size, and what they become when that size changes.

Each function gives the attributes to set. It raises ValueError where those are not determined.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from relayidx.graph.node import Node
from relayidx.ops.dims import layout_axes

Shape = tuple[int, ...]


class Factor(NamedTuple):
    """A size before and after, or one factor of it, such as the batch in `batch * heads`."""

    old: int
    new: int


class Sizes:
    """The new attributes of each call in turn. It remembers the dims that reshapes have merged."""

    def __init__(self) -> None:
        self._merged: dict[Factor, list[Factor]] = {}

    def followed(self, call: Node, new: Shape) -> dict[str, Any]:
        """For a typed call of the original, whose first operand now has this shape."""
        axes = [*map(Factor, call.operands[0].shape or (), new)]  # type: ignore[arg-type]
        if call.op == "reshape":
            return self._reshape(call, axes)
        return _RULES[call.op](call, axes) if call.op in _RULES else {}

    def _reshape(self, call: Node, axes: list[Factor]) -> dict[str, Any]:
        spelled, shape = list(call.attr("newshape")), [*map(int, call.shape or ())]  # type: ignore[arg-type]
        open_ = [size in (0, -1) for size in spelled] if len(spelled) == len(shape) else []
        factors = [each for axis in axes for each in self._merged.get(axis, [axis])]
        parts = _dealt(factors, shape, open_ or [False] * len(shape))
        sizes = [math.prod(each.new for each in part) for part in parts]
        for old, new, part in zip(shape, sizes, parts, strict=True):
            if part[1:] and old != new:
                self._merged[Factor(old, new)] = part
        if not open_ or min(spelled, default=0) < -1:
            return {"newshape": sizes}
        copies = [at < len(axes) and axes[at].new == size for at, size in enumerate(sizes)]
        pairs = zip(spelled, sizes, copies, strict=True)
        return {
            "newshape": [
                old if old == -1 or (not old and is_copy) else new for old, new, is_copy in pairs
            ]
        }


def _dealt(factors: list[Factor], shape: list[int], is_open: list[bool]) -> list[list[Factor]]:
    """The factors of a reshape's operand, in their order, for each axis of its result."""
    left, parts = factors[::-1], list[list[Factor]]()
    for at, size in enumerate(shape):
        parts.append(part := [])
        if size == 1 and left and left[-1].old == 1:
            part.append(left.pop())
        while (lacking := size // math.prod(each.old for each in part)) > 1:
            factor = left.pop()
            if lacking % factor.old:
                factor, rest = _parted(factor, lacking, is_open[at], any(is_open[at + 1 :]))
                left.append(rest)
            part.append(factor)
        # A batch of one that has no axis of its own joins the open one, or else the one before.
        is_followed = shape[at + 1 : at + 2] == [1] or (
            is_open[at + 1 : at + 2] == [True] and not is_open[at]
        )
        while left and left[-1].old == 1 and not is_followed:
            part.append(left.pop())
    if any(each.old != each.new for each in left):
        raise ValueError("it has no axis for the new size")
    return parts


def _parted(
    factor: Factor, outer: int, is_open: bool, has_open_rest: bool
) -> tuple[Factor, Factor]:
    """A factor that a reshape deals to two axes, of which the first still lacks ``outer``."""
    outer = math.gcd(outer, factor.old)
    inner = factor.old // outer
    if (
        outer > 1
        and (factor.old == factor.new or (has_open_rest and not is_open))
        and not factor.new % outer
    ):
        return Factor(outer, outer), Factor(inner, factor.new // outer)
    if outer > 1 and is_open and not has_open_rest and not factor.new % inner:
        return Factor(outer, factor.new // inner), Factor(inner, inner)
    raise ValueError(
        f"it splits an axis of {factor.old}, and nothing tells how to split {factor.new}"
    )


def _slice(call: Node, axes: list[Factor]) -> dict[str, Any]:
    """A slice follows if it runs to the end, counts from the back, or takes a first element."""
    begins, ends = list(call.attr("begin")), list(call.attr("end"))
    sliced = call.attrs.get("axes") or range(len(begins))
    for at, (begin, end, axis) in enumerate(zip(begins, ends, sliced, strict=False)):
        old, new = axes[axis]
        is_open_ended = end >= old or (call.attr("slice_mode") == "size" and end == -1)
        if (
            old == new
            or (begin <= 1 and begin < old - 1 and end in (-1, begin + 1))
            or begin < 0 > end
        ):
            continue
        # With more left out at the front, it may as well count from the back.
        if not is_open_ended or (begin > 0 and 2 * begin >= old):
            raise ValueError(
                f"it takes {begin} to {end} of {old}, which may mean other parts of {new}"
            )
        ends[at] = new if end == old else end if end < 0 else max(end, new)
    return {"end": ends}


def _broadcast(call: Node, axes: list[Factor]) -> dict[str, Any]:
    shape = list(call.shape or ())
    for at in range(-len(axes), 0):
        shape[at] = axes[at].new if axes[at].old == shape[at] else shape[at]
    return {"shape": shape}


def _squeeze(call: Node, axes: list[Factor]) -> dict[str, Any]:
    """Without axes it drops every dim of 1, and those must be the same ones as before."""
    is_same = all((old == 1) == (new == 1) for old, new in axes)
    if is_same or call.attrs.get("axis") is not None:
        return {}
    return {"axis": [at for at, axis in enumerate(axes) if axis == (1, 1)]}


def _spatial(call: Node, axes: list[Factor]) -> list[Factor]:
    letters = layout_axes(call.attr("layout"))
    return [axis for (letter, _), axis in zip(letters, axes, strict=True) if letter in "DHW"]


def _resize(call: Node, axes: list[Factor]) -> dict[str, Any]:
    """It scales by a whole factor, as the same layer does for any size."""
    sizes, spatial = list(call.attr("size")), _spatial(call, axes)
    for at, (old, new) in enumerate(spatial):
        if old != new and ((sizes[at] % old and old % sizes[at]) or sizes[at] * new % old):
            raise ValueError(f"it resizes {old} to {sizes[at]}, which may be a size or a factor")
        sizes[at] = sizes[at] * new // old
    return {"size": sizes}


def _pool(call: Node, axes: list[Factor]) -> dict[str, Any]:
    """TensorFlow writes a global pooling as a window of the whole input."""
    spatial = _spatial(call, axes)
    is_global = [*call.attr("pool_size")] == [each.old for each in spatial] and not any(
        call.attr("padding")
    )
    return (
        {"pool_size": [each.new for each in spatial]}
        if is_global and "avg" in (call.op or "")
        else {}
    )


_RULES: dict[str | None, Callable[[Node, list[Factor]], dict[str, Any]]] = {
    "strided_slice": _slice,
    "broadcast_to": _broadcast,
    "squeeze": _squeeze,
    **dict.fromkeys(["image.resize1d", "image.resize2d", "image.resize3d"], _resize),
    **dict.fromkeys(["nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d", "qnn.avg_pool2d"], _pool),
}

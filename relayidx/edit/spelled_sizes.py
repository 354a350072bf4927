"""The attributes that spell a tensor's size, and what they become when that size changes.

Each function gives the attributes to set. It raises ValueError where those are not determined.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from relayidx.graph import flow
from relayidx.graph.attributes import all_attributes
from relayidx.graph.node import Node
from relayidx.ops.dims import layout_axes

Shape = tuple[int, ...]

FIXED_PLACES = "it has fixed places in an axis of {}, which may be others in {}"
_RESIZES = ("image.resize1d", "image.resize2d", "image.resize3d")
# Pooling layers have windows of 2 or 3, which may cover a small image by chance.
_USUAL_WINDOW = 3


class Factor(NamedTuple):
    """A size before and after, or one factor of it, such as the batch in `batch * heads`."""

    old: int
    new: int


class Sizes:
    """The new attributes of each call in turn.

    It remembers the dims that reshapes have merged, and what has become of each size of image.
    """

    def __init__(self, batches: Iterable[Factor]) -> None:
        self._batches = set(batches)
        self._merged: dict[Factor, list[Factor]] = {}
        self._images: dict[Shape, set[Shape]] = defaultdict(set)

    def followed(self, call: Node, new: Shape) -> dict[str, Any]:
        """For a typed call of the original, whose first operand now has this shape."""
        axes = [*map(Factor, call.operands[0].shape or (), new)]  # type: ignore[arg-type]
        for image in (axes[2:], axes[1:-1]):  # With the channels first, or last.
            if any(old != new for old, new in image):
                self._images[tuple(e.old for e in image)].add(tuple(e.new for e in image))
        if call.op in _RESIZES:
            return self._resize(call, axes)
        if all(old == new for old, new in axes):
            return {}
        if call.op == "reshape":
            return self._reshape(call, axes)
        if call.op == "strided_slice":
            return _slice(call, axes, self._batches)
        return _RULES[call.op](call, axes) if call.op in _RULES else {}

    def _resize(self, call: Node, axes: list[Factor]) -> dict[str, Any]:
        """Importers turn a factor into a size. A decoder's is that of some earlier image."""
        size, spatial = tuple(call.attr("size")), _spatial(call, axes)
        meant, before = self._images.get(size, set()), tuple(each.old for each in spatial)
        if len(meant) == 1 and size != before:
            return {"size": [*next(iter(meant))]}
        if meant or any(old != new for old, new in spatial):
            raise ValueError(
                f"it resizes {[*before]} to {[*size]}, which may be a size or a factor; "
                "for a factor, replace it with nn.upsampling"
            )
        return {}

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


def _slice(call: Node, axes: list[Factor], batches: set[Factor]) -> dict[str, Any]:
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
        is_first_or_all = end == old == 1 and axes[axis] not in batches
        # With more left out at the front, it may as well count from the back.
        if not is_open_ended or (begin > 0 and 2 * begin >= old) or is_first_or_all:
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


def _pool(call: Node, axes: list[Factor]) -> dict[str, Any]:
    """Frameworks write a global pooling as a window of the whole input."""
    window, spatial = [*call.attr("pool_size")], _spatial(call, axes)
    covered = [size == old != new for size, (old, new) in zip(window, spatial, strict=True)]
    if not any(covered) or any(call.attr("padding")):
        return {}
    if window != [each.old for each in spatial] or max(window) <= _USUAL_WINDOW:
        raise ValueError(f"its window of {window} may be fixed, or mean the whole input")
    return {"pool_size": [each.new for each in spatial]}


def _split(call: Node, axes: list[Factor]) -> dict[str, Any]:
    how, (old, new) = call.attr("indices_or_sections"), axes[call.attr("axis")]
    if old != new and (isinstance(how, list) or how == old):
        raise ValueError(f"it splits an axis of {old}, and nothing tells how to split {new}")
    return {}


def _picking(call: Node, axes: list[Factor]) -> dict[str, Any]:
    """Constant indices stay only if they mean the first element, or count from the back."""
    indices = flow.through_lets(call.operands[1])
    if call.op in ("gather_nd", "scatter_nd"):
        picked = axes[: call.attrs.get("batch_dims", 0) + int((indices.shape or (0,))[0] or 0)]
    else:
        axis = all_attributes(call).get("axis")
        picked = axes if axis is None else [axes[axis]]
    old, new = next((each for each in picked if each.old != each.new), (0, 0))
    if old == new or not flow.is_constant(indices):
        return {}
    places = indices.value if call.op == "take" else None
    if places is None or old == 1 or (places > 0).any():
        raise ValueError(FIXED_PLACES.format(old, new))
    return {}


_RULES: dict[str | None, Callable[[Node, list[Factor]], dict[str, Any]]] = {
    "broadcast_to": _broadcast,
    "squeeze": _squeeze,
    "split": _split,
    "qnn.avg_pool2d": _pool,
    **{f"nn.{kind}_pool{rank}d": _pool for kind in ("avg", "max") for rank in (1, 2, 3)},
    **dict.fromkeys(["take", "gather", "gather_nd", "scatter_elements", "scatter_nd"], _picking),
}

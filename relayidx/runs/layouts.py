"""Undoing the layouts that passes choose, where the text says how."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

from relayidx.dump import Dump
from relayidx.graph.ports import flattened
from relayidx.ir.nodes import Expr, GetItem
from relayidx.ir.types import TensorType
from relayidx.ops.rules import by_letter, in_layout, layout_axes
from relayidx.runs.files import Saved
from relayidx.runs.recorded import Place, fits, maker, operator_of

if TYPE_CHECKING:
    from relayidx.tensors import Array

_LAYOUT_KEYS = ("dst_layout", "out_layout", "data_layout", "layout")
_NCHW_BY_DEFAULT = re.compile(r"(?:q?nn|image)\.\w*(?:conv2d|pool2d|resize2d|upsampling$)")
_MOVES_AXES = re.compile(r"transpose|reshape|einsum")
_LAYOUT_REACH = 50


def _layout(dump: Dump, node: Expr, field: int | None) -> str | None:
    """The layout that the text gives a value, or the operand from which it keeps its axes."""
    for _ in range(_LAYOUT_REACH):
        if isinstance(node, GetItem):
            field = node.field
            node = dump.value_of(node.args[0])
        made = maker(dump, node, field) or maker(dump, node, None)
        for carrier in filter(None, (made, dump.function_of(node))):
            attrs = dump.attrs_of(carrier)
            if layout := next(filter(None, map(attrs.get, _LAYOUT_KEYS)), None):
                return str(layout)
        op = operator_of(made) or ""
        if _NCHW_BY_DEFAULT.match(op):
            return "NCHW"
        if _MOVES_AXES.search(op) or not node.operands:
            return None
        node, field = dump.value_of(node.operands[0]), None
    return None


def in_layout_of(
    target: Dump, place: Place, source: Dump, there: Place, saved: Saved
) -> Saved | None:
    """``saved`` as ``place`` would hold it; None if it cannot be that value."""
    kind = flattened(target.type_of(place[0]))[place[1] or 0 :][:1]
    expected = kind[0] if kind and isinstance(kind[0], TensorType) else None
    before, after = _layout(source, *there), _layout(target, *place)
    if before and before != after and len(layout_axes(before)) == len(saved.shape):
        after = after or "".join(letter for letter, factor in layout_axes(before) if not factor)
        saved = _relaid(saved, before, after) or saved
    return saved if expected is None or fits(saved, expected) else None


def _relaid(saved: Saved, before: str, after: str) -> Saved | None:
    old, new = layout_axes(before), layout_axes(after)
    sizes = by_letter(saved.shape, before)
    if sizes.keys() != {letter.upper() for letter, _ in new}:
        return None
    shape = tuple(dim for dim in in_layout(sizes, after) if isinstance(dim, int))
    if math.prod(shape) != math.prod(saved.shape):  # One side is padded.
        return None

    def unpacking(axes: list[tuple[str, int]]) -> list[int]:
        """An order in which each axis is followed by its inner part."""
        return sorted(range(len(axes)), key=lambda i: (axes[i][0].upper(), axes[i][0].islower()))

    def load() -> Array:
        order = unpacking(new)
        split = saved.load().transpose(unpacking(old)).reshape([shape[i] for i in order])
        return split.transpose([order.index(i) for i in range(len(order))])

    return Saved(saved.key, shape, saved.dtype, load)

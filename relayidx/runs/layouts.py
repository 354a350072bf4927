"""Undoing the layouts that passes choose, where the text says how."""

from __future__ import annotations

import math
import re

from relayidx.graph import flow
from relayidx.graph.ports import TensorRef
from relayidx.ir.types import TensorType, flattened
from relayidx.ops.arrays import relaid
from relayidx.ops.dims import by_letter, in_layout, layout_axes
from relayidx.runs.files import Saved
from relayidx.runs.recorded import fits, maker

_LAYOUT_KEYS = ("dst_layout", "out_layout", "data_layout", "layout")
_NCHW_BY_DEFAULT = re.compile(r"(?:q?nn|image)\.\w*(?:conv2d|pool2d|resize2d|upsampling$)")
_MOVES_AXES = re.compile(r"transpose|reshape|einsum")
_LAYOUT_REACH = 50


def _layout(ref: TensorRef) -> str | None:
    """The layout that the text gives a value, or the operand from which it keeps its axes."""
    node, field = ref
    for _ in range(_LAYOUT_REACH):
        if node.kind == "getitem":
            node, field = flow.through_lets(node.operands[0]), node.field
        made = maker(node, field) or maker(node, None)
        for carrier in filter(None, (made, node.target)):
            if layout := next(filter(None, map(carrier.attrs.get, _LAYOUT_KEYS)), None):
                return str(layout)
        op, operands = (made and made.op) or "", flow.shown_operands(node)
        if _NCHW_BY_DEFAULT.match(op):
            return "NCHW"
        if _MOVES_AXES.search(op) or not operands:
            return None
        node, field = flow.through_lets(operands[0]), None
    return None


def in_layout_of(wanted: TensorRef, held: TensorRef, saved: Saved) -> Saved | None:
    """``saved``, the value of ``held``, as ``wanted`` would hold it; None if it cannot be that."""
    types = flattened(wanted.node.type)[wanted.field or 0 :]
    expected = types[0] if types and isinstance(types[0], TensorType) else None
    before, after = _layout(held), _layout(wanted)
    if before and before != after and len(layout_axes(before)) == len(saved.shape):
        after = after or "".join(letter for letter, factor in layout_axes(before) if not factor)
        saved = _relaid(saved, before, after) or saved
    return saved if expected is None or fits(saved, expected) else None


def _relaid(saved: Saved, before: str, after: str) -> Saved | None:
    new = layout_axes(after)
    sizes = by_letter(saved.shape, before)
    if sizes.keys() != {letter.upper() for letter, _ in new}:
        return None
    shape = tuple(dim for dim in in_layout(sizes, after) if isinstance(dim, int))
    if math.prod(shape) != math.prod(saved.shape):  # One side is padded.
        return None

    return Saved(saved.key, shape, saved.dtype, lambda: relaid(saved.load(), before, after))

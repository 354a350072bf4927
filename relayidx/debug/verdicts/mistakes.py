"""The usual mistakes of a kernel's author, each as a small change to one call of a stretch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relayidx.debug.verdicts.tape import TapedCall, Traced, taped
from relayidx.graph import flow
from relayidx.graph.attributes import all_attributes
from relayidx.graph.layouts import BLOCKS
from relayidx.graph.node import Node
from relayidx.ops import Fact, UnknownError, family_of, record_of
from relayidx.ops.arrays import Array, along, relaid
from relayidx.ops.convolution import kernel_of
from relayidx.ops.dims import layout_axes
from relayidx.ops.registry import ready_call
from relayidx.ops.relax import ROWS
from relayidx.ops.windows import Window, spatial_axes, windows_of
from relayidx.tensors import is_float

# The operators that one kernel computes, by a flag or by the table that it loads.
_KIN = [
    names.split()
    for names in (
        "nn.relu sigmoid tanh",
        "R.nn.gelu R.nn.gelu_tanh R.nn.silu nn.relu",
        "tanh erf",
        "exp log",
        "abs negative",
        "sqrt rsqrt",
        "sin cos",
        "round floor ceil trunc",
        "add subtract multiply divide maximum minimum",
        "qnn.add qnn.subtract qnn.mul",
        "qnn.sigmoid qnn.tanh qnn.erf qnn.exp qnn.hardswish",
        "sum mean max min",
        "R.variance R.std",
        "argmax argmin",
        "nn.softmax nn.log_softmax",
        "nn.max_pool2d nn.avg_pool2d",
        "nn.global_max_pool2d nn.global_avg_pool2d",
        "nn.adaptive_max_pool2d nn.adaptive_avg_pool2d",
    )
]
# The attributes on whose meaning frameworks differ, with the values that a kernel may have assumed.
_ATTRIBUTES: dict[str, list[Any]] = {
    "coordinate_transformation_mode": ["half_pixel", "align_corners", "asymmetric"],
    "method": ["nearest_neighbor", "linear"],
    "rounding_method": ["round", "floor"],
    "epsilon": [1e-12, 1e-6, 1e-5, 1e-3],
    "axis": [-1, 0, 1, -2],
    "causal_mask": ["TopLeft", "BottomRight"],
}

# The other recorded tensors that would fit in an array's buffer, the latest first.
Neighbours = Callable[[Array], Iterator[tuple[Node, Array]]]


class Mistake(NamedTuple):
    """A way to get one call wrong. ``made`` computes its value then, as a Traced array.

    ``how`` completes "these are the right values". Two calls have the same mistake if they have
    the same operator, ``kind`` and ``gist``.
    """

    kind: str
    how: str
    gist: str
    made: Callable[[], Any]
    value: float | str | None = None


def mistakes_at(entry: TapedCall, neighbours: Neighbours) -> Iterator[Mistake]:
    """The mistakes that a kernel may have made at this call. Listing them computes nothing."""
    if flow.calls_tir(entry.node):  # Its other steps only index, and are not in its text.
        if any(entry.call.op in kin for kin in _KIN) and is_float(entry.value.dtype):
            yield from (*_skipped(entry), *_operator(entry))
    elif isinstance(entry.value, np.ndarray) and entry.operands:
        families = (_skipped, _operator, _swapped, _kernel, _padding)
        for family in (*families, _channel_scale, _zero_point, _lanes, _tail, _attribute):
            with suppress(UnknownError):  # It asks for an attribute that the text does not give.
                yield from family(entry)
        yield from _operand(entry, neighbours)


def _skipped(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of leaving the call out."""
    node, op = entry.node, entry.name
    if Fact.MULTIPLIES not in entry.facts:
        for kept, operand in enumerate(entry.operands[: 2 if Fact.COMMUTES in entry.facts else 1]):
            if _is_like(operand, entry.value):
                how, gist = f"without the {op} of {node}", _what_is_lost(entry, kept)
                yield Mistake("skipped", how, gist, partial(_same, operand), node.key)


def _what_is_lost(entry: TapedCall, kept: int) -> str:
    """The parts that a call's operands play, which tell a bias from a skip input or a mask."""
    data = entry.operands[: record_of(entry.call.op).first_scale]
    parts = []
    for position, (operand, node) in enumerate(zip(data, entry.written, strict=False)):
        if position == kept:
            parts.append(f"what {node.source.op} gave" if len(data) > 1 else "its operand")
        elif not isinstance(operand, np.ndarray) or operand.size == 1:
            parts.append("a scalar")
        elif _is_like(operand, entry.value) and not flow.is_constant(node):
            parts.append("a tensor")
        else:
            parts.append("a vector" if operand.size in operand.shape else "a table")
    return ", ".join(parts)


def _operator(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of running a related operator instead."""
    op = entry.call.op
    for other in (each for kin in _KIN if op in kin for each in kin):
        if other != op and (name := _spelled(other, entry.node)):
            how = f"if {entry.node} ran {name} instead of {entry.name}"
            yield Mistake("operator", how, other, partial(_again, entry, op=other), name)


def _spelled(record: str, beside: Node) -> str | None:
    """What the language of a node calls an operator; None if it has no such one."""
    if flow.is_relax(beside):
        return next((name for name, row in ROWS.items() if row.record == record), None)
    return None if record.startswith("R.") else record


def _swapped(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of exchanging the operands."""
    first, *others = entry.operands
    how = f"if {entry.node} took its operands the other way round"
    if isinstance(first, tuple):
        yield Mistake("swapped", how, "", partial(_again, entry, {0: first[::-1]}))
    elif len(others) == 1 and Fact.COMMUTES not in entry.facts and _is_like(others[0], first):
        yield Mistake("swapped", how, "", partial(_again, entry, {0: others[0], 1: first}))


def _operand(entry: TapedCall, neighbours: Neighbours) -> Iterator[Mistake]:
    """The mistake of letting another tensor overwrite an operand's buffer."""
    operands = zip(entry.operands, entry.written, strict=False)
    for position, (operand, node) in enumerate(operands):
        is_recorded = isinstance(operand, np.ndarray) and not isinstance(operand, Traced)
        for other, array in neighbours(operand) if is_recorded and node.value is None else ():
            how = f"if operand {position} of {entry.node} were {other}, which overwrote it"
            made = partial(_again, entry, {position: array.reshape(operand.shape)})
            yield Mistake("operand", how, f"{entry.node} {other}", made, other.key)


def _kernel(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of reading the weight flipped, transposed or in another layout."""
    if not _has_plain_weight(entry):
        return
    weight = np.asarray(entry.operands[1])
    views = {}
    if layout := entry.call.get("kernel_layout"):
        rows, columns = (layout.find(letter) for letter in "HW")
        if rows >= 0 and weight.shape[rows] * weight.shape[columns] > 1:
            views["flipped"] = np.flip(weight, (rows, columns))
        for axes, pair in {"rows and columns": "HW", "input and output channels": "IO"}.items():
            a, b = map(layout.find, pair)
            if min(a, b) >= 0 and weight.shape[a] == weight.shape[b] > 1:
                views[f"read with its {axes} swapped"] = weight.swapaxes(a, b)
        for other in {"OIHW", "OHWI", "HWIO"} - {layout} if sorted(layout) == [*"HIOW"] else ():
            views[f"read as {other}"] = _read_as(weight, layout, other)
    else:
        orders = ("HW", "WH") if weight.ndim == 2 else ("NHW", "NWH")
        views["read transposed"] = _read_as(weight, *orders)
    for what in sorted(views):
        how = f"if the weight of {entry.node} were {what}"
        yield Mistake("kernel", how, what, partial(_again, entry, {1: views[what]}))


def _padding(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of padding other sides, or with other values."""
    windows, node = _windows(entry), entry.node
    if not any(each.before or each.after for each in windows):
        return
    before, after = [each.before for each in windows], [each.after for each in windows]
    total, none = [*map(sum, zip(before, after, strict=True))], [0] * len(windows)
    sides = {"on the other side": after + before, "only after": none + total}
    for where, padding in (sides | {"only before": total + none}).items():
        if padding != before + after:
            made = partial(_again, entry, attrs={"padding": padding})
            yield Mistake("padding", f"if {node} were padded {where}", where, made)
    ways = {"zeros": "constant", "copies of its edge": "edge", "its mirror image": "reflect"}
    for what, mode in ways.items():
        made = partial(_padded_first, entry, windows, mode)
        yield Mistake("padding", f"if {node} were padded with {what}", what, made)


def _channel_scale(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of using one channel's scale for all."""
    for name, position in _positions(entry, "scale").items():
        if (scales := np.asarray(entry.operands[position])).size > 1:
            channels = {int(scales.argmax()): "largest", scales.size - 1: "last", 0: "first"}
            for channel, which in sorted(channels.items()):
                how = f"if {entry.node} used the {name} of channel {channel} for all"
                shared = np.full_like(scales, scales.flat[channel])
                made = partial(_again, entry, {position: shared})
                yield Mistake("channel_scale", how, f"{which} {name}", made, channel)


def _zero_point(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of ignoring a zero point."""
    for name, position in _positions(entry, "zero_point").items():
        # Without that of the result, every value is off alike, and `offset` says by how much.
        if (zero := np.asarray(entry.operands[position])).any() and "output" not in name:
            made = partial(_again, entry, {position: np.zeros_like(zero)})
            yield Mistake("zero_point", f"if {entry.node} ignored its {name}", name, made)


def _lanes(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of a softmax that also sums the zeros that fill up its last block."""
    if entry.call.op in ("nn.softmax", "nn.log_softmax"):
        size = entry.value.shape[axis := entry.call["axis"] % entry.value.ndim]
        for extra in sorted({-size % block for block in BLOCKS} - {0}):
            how = f"if {entry.node} also summed the {extra} zeros that pad its {size} lanes"
            yield Mistake("lanes", how, "", partial(_with_lanes, entry, axis, extra), extra)


def _tail(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of a sum that leaves out its last channels."""
    if _has_plain_weight(entry):
        call, weight = entry.call, entry.operands[1]
        is_last = family_of(call.op) in ("nn.dense", "R.linear") or call.get("transpose_b")
        layout = call.get("kernel_layout")
        axis = layout.find("I") if layout else -1 if is_last else -2
        size = weight.shape[axis]
        for count in sorted({1, *(size % block or block for block in BLOCKS)}):
            how = f"if the sums of {entry.node} left out the last {count} of their {size} channels"
            if count < size:
                gist = "one" if count == 1 else "a block"
                yield Mistake("tail", how, gist, partial(_without_tail, entry, axis, count), count)


def _attribute(entry: TapedCall) -> Iterator[Mistake]:
    """The mistake of giving an attribute the value that another framework assumes."""
    call = entry.call
    for key, values in _ATTRIBUTES.items() if record_of(call.op).first_scale is None else ():
        for value in values if isinstance(call.get(key), type(values[0])) else ():
            if value != call[key] and (setting := _setting(entry.node, key, value)):
                how = f"if {entry.node} had {setting}"
                made = partial(_again, entry, attrs={key: value})
                yield Mistake("attribute", how, f"{key} {value}", made, value)


def _setting(node: Node, key: str, value: Any) -> str | None:
    """An attribute of a call's record as the call would have it; None if it has no such one."""
    if not flow.is_relax(node) or key in (own := all_attributes(node)):
        return f"{key}={value}"
    return (
        f"axes=[{value}]" if key == "axis" and "axes" in own and "channel_axis" not in own else None
    )


def _same(value: Any) -> Any:
    return value


def _again(
    entry: TapedCall,
    operands: Mapping[int, Any] = {},
    attrs: Mapping[str, Any] = {},
    op: str | None = None,
) -> Any:
    """The value of the call with some other operands or attributes, or another operator."""
    given = [operands.get(position, each) for position, each in enumerate(entry.operands)]
    return _called(entry, op or entry.call.op, given, entry.call.attrs.changed(attrs))


def _called(entry: TapedCall, op: str, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    return taped(entry.node, ready_call(op, operands, attrs))


def _read_as(weight: Array, layout: str, other: str) -> Array:
    """What a kernel sees that expects this memory to hold the other layout."""
    shape = [weight.shape[layout.index(letter)] for letter in other]
    return relaid(weight.reshape(shape), other, layout)


def _padded_first(entry: TapedCall, windows: list[Window], mode: str) -> Any:
    call, by_letter = entry.call, {each.letter: [each.before, each.after] for each in windows}
    letters = layout_axes(call.get("data_layout") or call["layout"])
    widths = [by_letter.get(letter, [0, 0]) for letter, _ in letters]
    data = _called(entry, "nn.pad", entry.operands[:1], {"pad_width": widths, "pad_mode": mode})
    return _again(entry, {0: data}, {"padding": [0] * 2 * len(windows)})


def _with_lanes(entry: TapedCall, axis: int, extra: int) -> Any:
    widths = [[0, extra if at == axis else 0] for at in range(entry.value.ndim)]
    data = _called(entry, "nn.pad", entry.operands[:1], {"pad_width": widths})
    places = np.arange(entry.value.shape[axis])
    return _called(entry, "take", [_again(entry, {0: data}), places], {"axis": axis})


def _without_tail(entry: TapedCall, axis: int, count: int) -> Any:
    weight = entry.operands[1]
    is_kept = np.arange(weight.shape[axis]) < weight.shape[axis] - count
    zero_at = record_of(entry.call.op).positions.get("weight_zero_point")
    zero = np.asarray(np.ravel(entry.operands[zero_at])[0] if zero_at else 0, weight.dtype)
    kept = _called(entry, "where", [along(is_kept, axis, weight.ndim), weight, zero], {})
    return _again(entry, {1: kept})


def _is_like(operand: Any, array: Array) -> bool:
    is_array = isinstance(operand, np.ndarray)
    return is_array and (operand.shape, operand.dtype) == (array.shape, array.dtype)


def _has_plain_weight(entry: TapedCall) -> bool:
    """Whether its second operand is a matrix, a stack of them, or a convolution's weight."""
    call, facts = entry.call, entry.facts
    if Fact.MULTIPLIES not in facts or Fact.PREPACKED in facts or len(entry.operands) < 2:
        return False
    layout, rank = call.get("kernel_layout"), np.ndim(entry.operands[1])
    return bool(layout.isalpha()) if layout else rank in (2, 3) and "pack" not in call.op


def _windows(entry: TapedCall) -> list[Window]:
    """The windows of a convolution or a pool; none for another call."""
    call = entry.call
    if call.get("pool_size"):
        return windows_of(call, call.per_axis("pool_size", len(spatial_axes(call))))
    is_plain = family_of(call.op) in ("nn.conv1d", "nn.conv2d", "nn.conv3d")
    return kernel_of(call)[0] if is_plain else []


def _positions(entry: TapedCall, ending: str) -> dict[str, int]:
    """The operands of a quantized call whose names end so, each by its first name."""
    names = (each.partition("|")[0] for each in record_of(entry.call.op).arguments)
    named = zip(names, range(len(entry.operands)), strict=False)
    return {name: position for name, position in named if name.endswith(ending)}

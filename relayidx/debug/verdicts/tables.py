"""Whether a device reads a smooth function from a table, or from a short polynomial."""

from __future__ import annotations

from typing import Any

import numpy as np

from relayidx.debug.verdicts.bounds import sampled_places
from relayidx.debug.verdicts.tape import Stretch, TapedCall, value_of
from relayidx.ops import Fact, OpCall, facts_of, record_of
from relayidx.ops.arrays import Array, wide
from relayidx.tensors import is_float

_FEWEST = 32  # With fewer points, noise may look like a curve.
_ELEMENTS = 1 << 15  # Several for each entry of the largest usual table.
_PUSH = 0.02  # Of the function's range: well above any rounding, and small enough to be linear.
_FAINT = 0.25  # An element that responds less than this share of the usual says too little.
_MOST_ERROR = 0.1  # Of the function's range. Whatever is further off is another function.
# The errors of neighbouring operands differ by this share of the errors' size. For noise it is 1.4.
_SMOOTH = 0.5
_OWN_SHARE = 0.2  # With less of the error left beside a gain and an offset, the rest is rounding.


def table_error(stretch: Stretch, entry: TapedCall, actual: Array) -> float | None:
    """The largest error of a call, if the device's error is a function of that call's operand.

    The calls behind it must work element by element, so that their result tells the call's own.
    """
    if not (_is_smooth(entry) and entry.value.shape == actual.shape):
        return None
    places = sampled_places(actual.size, _ELEMENTS)
    x, values, expected, theirs = (
        wide(each).flat[places]
        for each in (entry.operands[0], entry.value, stretch.expected, actual)
    )
    extent = float(np.ptp(values[np.isfinite(values)])) if np.isfinite(values).any() else 0
    slopes = np.ones_like(x)
    if entry is not stretch.entries[-1]:
        push = _PUSH * extent
        slopes = (wide(_pushed(stretch, entry, push)).flat[places] - expected) / push
    errors = (theirs - expected) / slopes
    tells = np.isfinite(errors) & (np.abs(slopes) >= _FAINT * np.nanmedian(np.abs(slopes)))
    order = np.flatnonzero(tells)[np.argsort(x[tells], kind="stable")]
    if np.unique(x[order]).size < _FEWEST:
        return None
    errors, largest = errors[order].astype("float64"), float(np.abs(errors[order]).max())
    # A gain and an offset are functions of the operand too, but are no table's doing.
    line = np.stack([values[order], np.ones(order.size)], 1)
    rest = errors - line @ np.linalg.lstsq(line, errors, rcond=None)[0]
    is_curve = np.sqrt(np.mean(np.diff(rest) ** 2)) < _SMOOTH * rest.std()
    is_own = rest.std() > _OWN_SHARE * np.sqrt(np.mean(errors**2))
    return largest if is_curve and is_own and largest <= _MOST_ERROR * extent else None


def _is_smooth(entry: TapedCall) -> bool:
    """Whether it is a function of one operand that no device computes exactly."""
    record = record_of(entry.call.op)
    if not isinstance(entry.value, np.ndarray) or len(entry.operands[: record.first_scale]) != 1:
        return False
    family = facts_of(entry.call.op.removeprefix("qnn."))
    is_alike = getattr(entry.operands[0], "shape", None) == entry.value.shape
    return is_alike and Fact.APPROXIMATES in family and Fact.SUMS not in family


def _pushed(stretch: Stretch, pushed: TapedCall, by: float) -> Array:
    def redo(entry: TapedCall, call: OpCall) -> Any:
        value = value_of(entry, call)
        step = by if entry is not pushed or is_float(value.dtype) else round(by)
        return (wide(value) + step).astype(value.dtype) if entry is pushed else value

    return stretch.redone(redo)

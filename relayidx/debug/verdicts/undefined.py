"""The elements on which correct devices disagree, since their operands are not finite."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from relayidx.debug.verdicts.metrics import differs
from relayidx.debug.verdicts.tape import Stretch, TapedCall, value_of
from relayidx.interpret.values import leaves
from relayidx.ops import OpCall
from relayidx.ops.arrays import Array, mapped
from relayidx.ops.registry import computed
from relayidx.tensors import float_info, is_float

_STAND_INS = (0.5, -0.25, 0)  # Shares of the largest float: both signs, and several sizes.
_HUGE = 2**13  # A device may saturate instead of overflowing, and float16 does at 65,504.


def undefined(stretch: Stretch, actual: Array) -> Array:
    """The elements that depend on a NaN, or on how large an infinity is.

    They are found by putting finite numbers in those places. An element that is huge whichever
    number that is, as a masked score is, is left out only if it is huge in ``actual`` too.
    """
    expected = stretch.expected
    found, must_be_huge = np.zeros(expected.shape, bool), np.isinf(expected)
    for stand_in in _STAND_INS:
        result = stretch.redone(partial(_with_finite_operands, stand_in))
        if np.may_share_memory(result, expected):  # Nothing was replaced.
            return found
        if result.shape != found.shape:
            return ~found
        found |= differs(result, expected)
        must_be_huge &= result * np.sign(expected) >= _HUGE
    return np.asarray(found & ~(must_be_huge & (actual * np.sign(expected) < _HUGE)))


def _with_finite_operands(stand_in: float, entry: TapedCall, call: OpCall) -> Any:
    def finite(array: Array) -> Array:
        if not is_float(array.dtype) or np.isfinite(array).all():
            return array
        largest = float(float_info(array.dtype).max)
        infinity = largest * abs(stand_in or 1)
        wide = np.nan_to_num(array.astype("float64"), True, largest * stand_in, infinity, -infinity)
        return np.asarray(wide, array.dtype)

    operands = tuple(call.operands)
    replaced = mapped(finite, operands)
    is_same = all(a is b for a, b in zip(leaves(operands), leaves(replaced), strict=True))
    return value_of(entry, call) if is_same else computed(call.with_operands(replaced))

"""Operands for which an operator has no useful result, so that a test with them proves little."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from relayidx.ops.arrays import Array, wide
from relayidx.ops.calls import OpCall
from relayidx.tensors import is_float

DIVISIONS = {"divide", "floor_divide", "trunc_divide", "mod", "floor_mod", "trunc_mod"}
SHIFTS = {"left_shift", "right_shift"}


class Hazard(NamedTuple):
    """``what`` a call does with a ``share`` of its elements.

    If it ``is_fatal``, a compiled kernel may crash there or give anything. ``operand`` is the
    position of the one that is to blame, if only one is.
    """

    what: str
    share: float = 1
    is_fatal: bool = True
    operand: int | None = None


NAN = "gives NaN"
OUT_OF_RANGE = Hazard("has an index that is out of range", operand=1)


def hazard_of(call: OpCall, result: Any) -> Hazard | None:
    """What is undefined about one call, unless its operands already were so."""
    if not isinstance(result, np.ndarray) or not result.size:
        return None
    operands = [each for each in call.operands if isinstance(each, np.ndarray)]
    is_unchecked = call.op in ("gather", "gather_nd") or (
        call.op == "take" and call["mode"] == "fast"
    )
    if is_unchecked and (operands[1] < 0).any():  # NumPy counts those from the end, and TVM not.
        return OUT_OF_RANGE
    if is_float(result.dtype):
        return _not_finite(operands, result) if len(operands) == len(call.operands) else None
    if result.dtype.kind not in "iu":
        return None
    if call.op in DIVISIONS:
        return _where(operands[1] == 0, "divides by zero", 1)
    if call.op in SHIFTS:
        return _where((operands[1] < 0) | (operands[1] >= 8 * result.itemsize), "shifts too far", 1)
    if call.op in ("cast", "cast_like") and is_float(operands[0].dtype):
        ends, whole = np.iinfo(result.dtype), np.trunc(wide(operands[0]))
        fits = (float(ends.min) <= whole) & (whole <= float(ends.max))
        return _where(~fits, f"casts values that {result.dtype} cannot hold", 0)
    return None


def sides_met(call: OpCall, result: Any) -> list[bool]:
    """For a clip or a relu of floats, whether any element is cut at each bound, and any passes."""
    if call.op not in ("clip", "nn.relu") or not is_float(result.dtype):
        return []
    data = call.value(0)
    has_top = call.op == "clip" and call["a_max"] < float(np.finfo("float16").max)
    return [
        (result == data).any(),
        (result > data).any(),
        *([(result < data).any()] if has_top else []),
    ]


def _not_finite(operands: list[Array], result: Array) -> Hazard | None:
    if np.isfinite(result).all():
        return None
    floats = [each for each in operands if is_float(each.dtype)]
    if np.isnan(result).any() and not any(np.isnan(each).any() for each in floats):
        return Hazard(NAN, float(np.isnan(result).mean()), is_fatal=False)
    if floats and all(np.isfinite(each).all() for each in floats):
        return Hazard("gives infinity", float(np.isinf(result).mean()), is_fatal=False)
    return None


def _where(is_undefined: Array, what: str, operand: int) -> Hazard | None:
    return Hazard(what, float(is_undefined.mean()), True, operand) if is_undefined.any() else None

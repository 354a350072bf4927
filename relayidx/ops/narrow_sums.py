"""Sums that NumPy gets right in float32, and that a device would lose in a narrower float."""

from __future__ import annotations

from typing import Any

import numpy as np

from relayidx.ops.calls import OpCall
from relayidx.ops.facts import Fact
from relayidx.ops.registry import computed, record_of
from relayidx.tensors import float_info, is_narrow_float

# The share of its terms' sizes that a sum keeps if they have mostly one sign, so that it grows.
_ONE_SIGN = 0.5


def lost_sum(call: OpCall, result: Any) -> str | None:
    """How a device that sums in the result's own type would fail on these operands, if it would."""
    record = record_of(call.op)
    if not (record.addends and isinstance(result, np.ndarray) and is_narrow_float(result.dtype)):
        return None
    count, info = int(record.addends(call) or 0), float_info(result.dtype)
    sizes = np.abs(result.astype("float32"))
    total = 0.0
    if Fact.MEAN in record.facts:
        total = count * float(sizes.max(initial=0))
    elif Fact.STANDARDISES in record.facts and result.size:
        total = count * float(call.value(0).astype("float32").var())
    if float(info.max) < total < np.inf:
        return f"reaches {total:.3g}, which overflows on a device that sums in {result.dtype}"
    if count * float(info.eps) >= 1 and _has_one_sign(call, sizes):
        return f"has {count:,} terms, and stalls on a device that sums in {result.dtype}"
    return None


def _has_one_sign(call: OpCall, sizes: Any) -> bool:
    facts, operands = record_of(call.op).facts, call.operands
    if Fact.LINEAR not in facts or isinstance(operands[0], tuple):
        return Fact.APPROXIMATES in facts  # The norms and softmax sum squares and powers.
    magnitudes = [np.abs(each) for each in operands]
    most = computed(call.with_operands(magnitudes)).astype("float32")
    return bool(sizes.sum() > _ONE_SIGN * most.sum())

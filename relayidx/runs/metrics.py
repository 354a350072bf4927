"""How far one tensor is from another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph.names import Key
from relayidx.ops.arrays import Array

_BLOCK = 1 << 20  # Elements at a time, since they are widened to float64.


@dataclass(frozen=True, slots=True)
class Divergence:
    """How one tensor differs from the reference. ``differing`` elements are out of tolerance.

    The largest errors are among those elements, or among all if there are none. They are None if
    the shapes differ, or only NaNs and infinities do. ``cosine`` and ``relative_error`` (L2) are
    None if either does; ``sqnr`` is in decibels, and None also for equal tensors.
    """

    node: Key
    field: int | None
    differing: int
    size: int
    max_abs_error: float | None
    max_rel_error: float | None
    cosine: float | None = None
    relative_error: float | None = None
    sqnr: float | None = None

    def __str__(self) -> str:
        share = f"{self.differing} of {self.size} differ"
        if self.max_abs_error is None:
            return f"{share}, in shape or by NaN or infinity"
        relative = "" if self.max_rel_error is None else f" (relative {self.max_rel_error:.3g})"
        return f"{share}, by up to {self.max_abs_error:.4g}{relative}"


def require_tolerances(rtol: float, atol: float) -> None:
    if not (rtol >= 0 and atol >= 0):
        raise RelayIdxError("rtol and atol must be numbers, and not negative")


def divergence(
    key: Key, field: int | None, reference: Array, other: Array, atol: Any, rtol: float = 0
) -> Divergence:
    """Elements agree if ``|a - b| <= atol + rtol * |a|``; ``atol`` may be one for each."""
    if reference.shape != other.shape:
        return Divergence(key, field, max(reference.size, 1), reference.size, None, None)
    flat = [each.reshape(-1) for each in (reference, other, np.broadcast_to(atol, other.shape))]
    differing, is_finite, sums = 0, True, np.zeros(4)
    outside, overall = np.full(2, np.nan), np.zeros(2)  # The largest absolute and relative errors.
    with np.errstate(all="ignore"):
        for at in range(0, reference.size, _BLOCK):
            a, b, allowed = (each[at : at + _BLOCK] for each in flat)
            x, y = a.astype("float64"), b.astype("float64")
            gaps, finite = _gaps(a, b, x, y), np.isfinite(x) & np.isfinite(y)
            is_alike = (x == y) | (np.isnan(x) & np.isnan(y))
            apart = np.where(finite, gaps > allowed + rtol * np.abs(x), ~is_alike)
            differing += int(apart.sum())
            if not finite.all():
                is_finite = is_finite and bool(is_alike[~finite].all())
                x, y, gaps, apart = x[finite], y[finite], gaps[finite], apart[finite]
            sums += x @ x, y @ y, x @ y, gaps @ gaps
            outside = np.fmax(outside, _largest(gaps[apart], x[apart]))
            overall = np.fmax(overall, _largest(gaps, x))
        largest = [
            None if np.isnan(each) else float(each) for each in (outside if differing else overall)
        ]
        return Divergence(
            key,
            field,
            differing,
            reference.size,
            largest[0],
            largest[1],
            *(_similarity(*sums) if is_finite else ()),
        )


def _gaps(a: Array, b: Array, x: Array, y: Array) -> Array:
    if a.dtype == b.dtype and a.dtype.name in ("int64", "uint64"):  # A float64 has too few bits.
        return np.asarray((np.maximum(a, b) - np.minimum(a, b)).view("uint64"), "float64")
    return np.asarray(np.abs(x - y))


def _largest(gaps: Array, reference: Array) -> list[float]:
    finite = (each[np.isfinite(each)] for each in (gaps, gaps / np.abs(reference)))
    return [float(each.max()) if each.size else math.nan for each in finite]


def _similarity(
    signal: float, other: float, product: float, noise: float
) -> tuple[float | None, ...]:
    if not math.isfinite(signal + other + noise):
        return None, None, None
    if not noise:
        return 1.0, 0.0, None
    if not (signal and other):
        return 0.0, 1.0, 0.0
    cosine = product / math.sqrt(signal) / math.sqrt(other)
    return float(cosine), math.sqrt(noise / signal), 10 * (math.log10(signal) - math.log10(noise))

"""The figures that a report gives on how one tensor differs from another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from relayidx.ir.numbering import Key
from relayidx.metrics import as_real, differs, dot, gaps
from relayidx.ops.arrays import Array
from relayidx.words import counted


@dataclass(frozen=True, slots=True)
class Divergence:
    """How one tensor differs from the reference. ``differing`` elements are out of tolerance.

    The largest errors are among those elements, or among all if there are none. They are None if
    the shapes differ, or only NaNs and infinities do. ``cosine`` and ``relative_error`` (L2) are
    None if either does. ``sqnr`` is in decibels, and None also for equal tensors. Reports give
    ``relative_error``, the norm of the error over the norm of the reference.
    """

    node: Key
    field: int | None
    differing: int
    size: int
    max_abs_error: float | None
    max_rel_error: float | None
    cosine: float | None
    relative_error: float | None
    sqnr: float | None

    def __str__(self) -> str:
        verb = "differs" if self.differing == 1 else "differ"
        share = f"{self.differing:,} of {counted(self.size, 'element')} {verb}"
        if self.relative_error is None:
            return f"{share}, in shape or by NaN or infinity"
        return f"{share}, with a relative error of {percent(self.relative_error)}"


def percent(error: float | None) -> str:
    """A relative error, for people."""
    if error is None or math.isinf(error):
        return "NaN or infinity"
    rounded = float(f"{error * 100:.3g}")
    return f"{rounded:,g}%"  # This has no exponent below a million.


def size_of(error: Divergence) -> float:
    """The relative error, for ranking. It is infinite for a NaN, an infinity or another shape.

    Nothing is large or small beside a reference of zeros, so there it is the absolute error.
    """
    if error.relative_error is None:
        return math.inf
    is_of_zeros = error.cosine == 0 and not error.max_rel_error
    return min(error.max_abs_error or 0, 1) if is_of_zeros else error.relative_error


def divergence(
    key: Key, field: int | None, reference: Array, other: Array, apart: Array | None, zero: Any = 0
) -> Divergence:
    """The metrics of two tensors whose ``apart`` elements differ. Sizes count from ``zero``."""
    if apart is None:
        return Divergence(key, field, max(reference.size, 1), reference.size, *[None] * 5)
    differing = int(np.count_nonzero(apart))
    with np.errstate(all="ignore"):
        x, y = as_real(reference), as_real(other)
        x, y = ((each - zero if np.any(zero) else each).ravel() for each in (x, y))
        errors, apart, is_alike = gaps(reference, other).ravel(), apart.ravel(), True
        if not (is_finite := np.isfinite(errors)).all():
            is_alike = not differs(x[~is_finite], y[~is_finite]).any()
            x, y, errors, apart = x[is_finite], y[is_finite], errors[is_finite], apart[is_finite]
        similarity = _similarity(x, y, errors) if is_alike else (None, None, None)
        if differing:
            errors = errors * apart
        largest = _largest(errors, differing), _largest(errors / np.abs(x), differing)
    return Divergence(key, field, differing, reference.size, *largest, *similarity)


def _largest(errors: Array, differing: int) -> float | None:
    """The largest finite error; None if elements differ, but none by a finite amount."""
    largest = np.fmax.reduce(errors, initial=0)
    if largest == np.inf:  # An element of the reference is 0.
        largest = np.fmax.reduce(np.where(errors < np.inf, errors, 0), initial=0)
    return float(largest) if largest or not differing else None


def _similarity(x: Array, y: Array, errors: Array) -> tuple[float | None, ...]:
    """The cosine, the relative error and the signal-to-noise ratio."""
    signal, other, noise = dot(x, x), dot(y, y), dot(errors, errors)
    if not math.isfinite(signal + other + noise):
        return None, None, None
    if not noise:
        return 1.0, 0.0, None
    if not (signal and other):
        return 0.0, 1.0, 0.0
    cosine = dot(x, y) / math.sqrt(signal) / math.sqrt(other)
    return cosine, math.sqrt(noise / signal), 10 * (math.log10(signal) - math.log10(noise))

"""The verdict on one tensor: each element is held to what rounding can do to it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

import numpy as np

from relayidx.debug.verdicts.bounds import Bounds, typical_size
from relayidx.debug.verdicts.metrics import differs
from relayidx.debug.verdicts.rounding import Roundings, undefined
from relayidx.debug.verdicts.tape import Stretch, TapedCall
from relayidx.ops.arrays import Array
from relayidx.tensors import DType, float_info, is_float, is_narrow_float

# Sampling stops when every element is explained, or else after so many pairs. The widest of them
# is then about two standard deviations of the samples, and six or more of a real device.
_MOST_PAIRS = 24
# Integer samples are only twice as noisy as the worst device, whose tail needs this much more room.
_TAIL = 2
# A float32 that is this close is not sampled at all: a sum of 200 terms may already be so far off.
_SURELY_ROUNDING = 1e-4
# Rounding twice leaves a mean error of up to a quarter of a step, and truncation a half.
_MOST_DRIFT, _MARGIN = 0.25, 0.05
_STANDARD_ERRORS = 3
# If rounding can move the values by this share of their spread, so can a real fault.
_TOO_WIDE = 0.5
_RTOL, _ATOL = 1e-3, 1e-6  # For the one that is not given, if the other is.


class Verdict(Enum):
    EXACT = auto()
    ROUNDING = auto()
    FAULT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Judgement:
    """A fault has its ``wrong`` elements and their ``bounds``, unless the shapes differ.

    If there is no telling, ``why`` says so. ``unjudged`` elements have non-finite operands.
    """

    verdict: Verdict
    wrong: Array | None = None
    bounds: Bounds | None = None
    why: str = ""
    unjudged: int = 0


@dataclass(frozen=True)
class Judge:
    """The rule by which a tensor is right or wrong.

    With ``rtol`` or ``atol``, it holds tensors to those instead of to rounding.

    ``precision`` is the float type of the device, if that is narrower than the text's.
    """

    rtol: float | None = None
    atol: float | None = None
    precision: DType | None = None

    def __call__(self, stretch: Stretch, actual: Array) -> Judgement:
        expected = stretch.expected
        if expected.shape != actual.shape:
            return Judgement(Verdict.FAULT)
        if not differs(expected, actual).any():
            return Judgement(Verdict.EXACT)
        with np.errstate(all="ignore"):
            if self.rtol is None and self.atol is None:
                return self._by_rounding(stretch, actual)
            bounds = self._tolerance(stretch)
            outside = bounds.outside(actual)
            return _judgement(outside, bounds, undefined(stretch) if outside.any() else outside)

    def _tolerance(self, stretch: Stretch) -> Bounds:
        """A sum that cancels has the error of its terms, so a typical element's size counts too."""
        values = (each.value for each in stretch.entries if isinstance(each.value, np.ndarray))
        dtypes = {self.precision, *(each.dtype for each in values)}
        narrow = [float(float_info(each).eps) for each in dtypes if each and is_narrow_float(each)]
        rtol = max(_RTOL, 10 * max(narrow, default=0)) if self.rtol is None else self.rtol
        atol = _ATOL if self.atol is None else self.atol
        return Bounds.around(stretch.expected, atol + rtol * typical_size(stretch.expected), rtol)

    def _by_rounding(self, stretch: Stretch, actual: Array) -> Judgement:
        expected, roundings = stretch.expected, Roundings(stretch, self.precision)
        if roundings.entries and expected.dtype == np.float32 and _is_very_close(expected, actual):
            return Judgement(Verdict.ROUNDING)
        unjudged = undefined(stretch)
        bounds = self._sampled(roundings, expected, actual, unjudged)
        wrong = bounds.outside(actual) & ~unjudged
        if roundings.open_picks and not (wrong & ~bounds.is_open).any():
            return _near_tie(roundings)
        if not wrong.any() and _drifts(bounds, actual, unjudged, len(roundings.entries) > 1):
            wrong = differs(expected, actual)
        if not wrong.any() and roundings.mixed and _is_too_wide(bounds):
            return _too_far_apart(roundings.mixed)
        return _judgement(wrong, bounds, unjudged)

    def _sampled(
        self, roundings: Roundings, expected: Array, actual: Array, unjudged: Array
    ) -> Bounds:
        """Bounds that grow with each pair of samples, until they hold all that they can."""
        last_bit = float(float_info(self.precision).eps) if self.precision else 0
        bounds = sampled = Bounds.around(expected, 0, last_bit if is_float(expected.dtype) else 0)
        pairs = islice(roundings.pairs(), 1 if roundings.is_single else _MOST_PAIRS)
        for nth, (down, up) in enumerate(pairs):
            if down.shape == up.shape == expected.shape:  # A pick may change a dynamic shape.
                sampled = sampled.including(down, up)
                bounds = sampled.widened() if roundings.mixed else sampled
            # The first pair alone says too little of how wide the bounds are.
            if nth and not (bounds.outside(actual) & ~unjudged).any():
                return bounds
        return (
            sampled.widened(_TAIL) if roundings.mixed and not is_float(expected.dtype) else bounds
        )


def _judgement(wrong: Array, bounds: Bounds, unjudged: Array) -> Judgement:
    wrong, left_out = wrong & ~unjudged, int(unjudged.sum())
    if wrong.any():
        return Judgement(Verdict.FAULT, wrong, bounds, unjudged=left_out)
    if left_out == unjudged.size:
        return Judgement(Verdict.UNKNOWN, why="its operands are not finite")
    return Judgement(Verdict.ROUNDING, unjudged=left_out)


def _is_very_close(expected: Array, actual: Array) -> bool:
    allowed = np.abs(expected)
    allowed += typical_size(expected, 0.25)  # The median may be that of an attention mask.
    allowed *= _SURELY_ROUNDING
    gaps = np.asarray(actual - expected)
    return bool((np.abs(gaps, out=gaps) <= allowed).all() and np.isfinite(allowed.max(initial=0)))


def _drifts(bounds: Bounds, actual: Array, unjudged: Array, has_many: bool) -> bool:
    """Whether integers that are each within bounds lean one way, as after a truncation.

    If a stretch ``has_many`` roundings, the last may lean with the others or against them. If it
    has one, the upper and the lower half are tried too: truncation towards zero leans both ways.
    """
    free = bounds.is_unclipped & ~unjudged
    if is_float(actual.dtype) or bounds.lean is None or not free.any():
        return False
    expected = bounds.expected[free].astype("float64")
    errors, down, up = (each[free] - expected for each in (actual, *bounds.lean))
    is_upper = expected > np.median(expected)
    whole = np.ones_like(is_upper)
    for part in [whole] if has_many else [whole, is_upper, ~is_upper]:
        # Equal values, as in a plain background, may all have been rounded alike.
        if distinct := len(np.unique(expected[part])):
            chance = _STANDARD_ERRORS * max(errors[part].std(), 0.5) / math.sqrt(distinct)
            leans = [down[part].mean(), up[part].mean(), -_MOST_DRIFT, _MOST_DRIFT]
            if has_many:
                leans = [sign * (abs(lean) + _MOST_DRIFT) for lean in leans for sign in (-1, 1)]
            margin = max(_MARGIN, chance - _MOST_DRIFT)
            if not min(leans) - margin <= errors[part].mean() <= max(leans) + margin:
                return True
    return False


def _is_too_wide(bounds: Bounds) -> bool:
    finite = np.isfinite(bounds.expected)
    values = bounds.expected[finite].astype("float64")
    reach = (bounds.high[finite].astype("float64") - bounds.low[finite]) / 2
    spread = np.sqrt(np.mean(values**2)) if is_float(bounds.expected.dtype) else values.std()
    step = 0 if is_float(bounds.expected.dtype) else 1  # Any rounding has one, and `widened` one.
    return not np.sqrt(np.mean(reach**2)) <= max(_TOO_WIDE * spread, step) + step


def _too_far_apart(mixed: list[TapedCall]) -> Judgement:
    """The rounding in the middle is the best to record, since it halves the stretch."""
    on_data = [entry for entry in mixed if any(entry.sources)] or mixed
    middle = on_data[len(on_data) // 2].node
    why = f"the recorded values are too far apart to tell a fault from rounding; record {middle}"
    return Judgement(Verdict.UNKNOWN, why=why)


def _near_tie(roundings: Roundings) -> Judgement:
    pick = min(roundings.open_picks, key=lambda entry: entry.node.line)
    scores = next(pick.sources, pick).node
    why = f"rounding can change what {pick.node} picks; record {scores}"
    return Judgement(Verdict.UNKNOWN, why=why)

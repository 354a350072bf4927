"""The verdict on one tensor: each element is held to what rounding can do to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice

import numpy as np

from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.metrics import differs
from relayidx.debug.verdicts.rounding import Roundings
from relayidx.debug.verdicts.tape import Stretch, TapedCall
from relayidx.debug.verdicts.tolerance import Limit, Tolerance
from relayidx.debug.verdicts.undefined import undefined
from relayidx.ops.arrays import Array
from relayidx.tensors import DType, float_info, is_float

# Sampling stops when every element is explained, or else after so many pairs. The widest of them
# is then about two standard deviations of the samples, and six or more of a real device.
_MOST_PAIRS = 24
# Integer samples are only twice as noisy as the worst device, whose tail needs this much more room.
_TAIL = 2
# Rounding twice leaves a mean error of up to a quarter of a step, and truncation a half.
_MOST_DRIFT, _MARGIN = 0.25, 0.05
_STANDARD_ERRORS = 3  # Chance gives such a mean in about one tensor of 400.
# If rounding can move the values by this share of their spread, so can a real fault.
_TOO_WIDE = 0.5


class Verdict(Enum):
    EXACT = auto()
    ROUNDING = auto()
    FAULT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Judgement:
    """A verdict with its grounds.

    A fault has its ``wrong`` elements and their ``bounds``, unless the shapes differ. If there is
    no telling, ``why`` says so. ``unjudged`` elements have non-finite operands.
    """

    verdict: Verdict
    wrong: Array | None = None
    bounds: Bounds | None = None
    why: str = ""
    unjudged: int = 0


@dataclass(frozen=True)
class Judge:
    """The one rule by which a tensor is right or wrong.

    With a ``tolerance``, it holds tensors to that instead of to what rounding can do.
    ``precision`` is the float type of the device, if that is narrower than the text's.
    """

    tolerance: Tolerance = field(default_factory=Tolerance)
    precision: DType | None = None

    def __call__(self, stretch: Stretch, actual: Array) -> Judgement:
        """The verdict on a tensor, given the calls that compute it from recorded values."""
        expected = stretch.expected
        if expected.shape != actual.shape:
            return Judgement(Verdict.FAULT)
        if not differs(expected, actual).any():
            return Judgement(Verdict.EXACT)
        with np.errstate(all="ignore"):
            if not self.tolerance:
                return self._by_rounding(stretch, actual)
            limit = self.limit(expected, stretch.dtypes)
            outside = limit.exceeded(expected, actual)
            unjudged = undefined(stretch, actual) if outside.any() else outside
            return _judgement(outside, limit.bounds(expected), unjudged)

    def limit(self, expected: Array, dtypes: Iterable[DType] = ()) -> Limit:
        """How far off is right, whatever calls made a tensor. Further off may be right too."""
        return self.tolerance.limit(expected, [self.precision, *dtypes])

    def apart(self, expected: Array, actual: Array) -> Array | None:
        """The elements that are past that limit; None if the shapes differ."""
        is_alike = expected.shape == actual.shape
        return self.limit(expected).exceeded(expected, actual) if is_alike else None

    def bounds(self, stretch: Stretch) -> Bounds:
        """The least and the most that a correct device may give for each element."""
        expected, roundings = stretch.expected, Roundings(stretch, self.precision)
        close = self.limit(expected, stretch.dtypes).bounds(expected)
        if self.tolerance:
            return close
        with np.errstate(all="ignore"):
            bounds = self._sampled(roundings, expected, lambda _: False)
        if _has_shortcut(roundings, expected):
            return bounds.including(close.low, close.high)
        return bounds

    def _by_rounding(self, stretch: Stretch, actual: Array) -> Judgement:
        expected, roundings = stretch.expected, Roundings(stretch, self.precision)
        if _has_shortcut(roundings, expected) and not _far_apart(expected, actual).any():
            return Judgement(Verdict.ROUNDING)
        unjudged = undefined(stretch, actual)

        def outside(bounds: Bounds) -> Array:
            return bounds.outside(actual) & ~unjudged

        bounds = self._sampled(roundings, expected, lambda each: not outside(each).any())
        wrong = outside(bounds)
        if roundings.open_picks and not (wrong & ~bounds.is_open).any():
            return _near_tie(roundings)
        if not wrong.any() and _drifts(bounds, actual, unjudged, len(roundings.entries) > 1):
            wrong = differs(expected, actual)
        if not wrong.any() and roundings.mixed and _is_too_wide(bounds):
            return _too_far_apart(roundings.mixed)
        return _judgement(wrong, bounds, unjudged)

    def _sampled(
        self, roundings: Roundings, expected: Array, are_enough: Callable[[Bounds], bool]
    ) -> Bounds:
        """Bounds that grow with each pair of samples, until they ``are_enough`` or stop growing."""
        last_bit = float(float_info(self.precision).eps) if self.precision else 0
        bounds = sampled = Bounds.around(expected, 0, last_bit if is_float(expected.dtype) else 0)
        pairs = islice(roundings.pairs(), 1 if roundings.is_single else _MOST_PAIRS)
        for nth, (down, up) in enumerate(pairs):
            if down.shape == up.shape == expected.shape:  # A pick may change a dynamic shape.
                sampled = sampled.including(down, up)
                bounds = sampled.widened() if roundings.mixed else sampled
            # The first pair alone says too little of how wide the bounds are.
            if nth and are_enough(bounds):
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


def _has_shortcut(roundings: Roundings, expected: Array) -> bool:
    """Whether a tensor that is very close needs no sampling. Not so if nothing rounds it."""
    return bool(roundings.entries) and expected.dtype == np.float32


def _far_apart(expected: Array, actual: Array) -> Array:
    return Tolerance().limit(expected, ()).exceeded(expected, actual)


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
    """Whether the bounds are so wide, against how much the values vary, that a fault could hide."""
    finite = np.isfinite(bounds.expected)
    values = bounds.expected[finite].astype("float64")
    reach = (bounds.high[finite].astype("float64") - bounds.low[finite]) / 2
    spread = np.sqrt(np.mean(values**2)) if is_float(bounds.expected.dtype) else values.std()
    step = 0 if is_float(bounds.expected.dtype) else 1  # Any rounding has one, and `widened` one.
    return not np.sqrt(np.mean(reach**2)) <= max(_TOO_WIDE * spread, step) + step


def _too_far_apart(mixed: list[TapedCall]) -> Judgement:
    """No verdict, with the advice to record the node that halves the stretch."""
    on_data = [entry for entry in mixed if any(entry.sources)] or mixed
    middle = on_data[len(on_data) // 2].node
    why = f"the recorded values are too far apart to tell a fault from rounding; record {middle}"
    return Judgement(Verdict.UNKNOWN, why=why)


def _near_tie(roundings: Roundings) -> Judgement:
    """No verdict, since rounding can change a choice; recording its scores would settle that."""
    pick = min(roundings.open_picks, key=lambda entry: entry.node.line)
    scores = next(pick.sources, pick).node
    why = f"rounding can change what {pick.node} picks; record {scores}"
    return Judgement(Verdict.UNKNOWN, why=why)

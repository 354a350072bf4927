"""Errors that lean one way. Rounding does not, so these show through the widest bounds."""

from __future__ import annotations

import math
from itertools import islice

import numpy as np

from relayidx.debug.verdicts.bounds import Bounds, sampled_places
from relayidx.debug.verdicts.rounding import MOST_PAIRS, Roundings
from relayidx.debug.verdicts.tolerance import SURELY_ROUNDING
from relayidx.ops.arrays import Array, wide

# Rounding twice leaves a mean error of up to a quarter of a step, and truncation a half.
_MOST_DRIFT, _MARGIN = 0.25, 0.05
_STANDARD_ERRORS = 3  # Chance gives such a mean in about one tensor of 400.
_FLOAT_STANDARD_ERRORS = 6  # Floats have no margin besides, and their errors have long tails.
_ELEMENTS = 1 << 14  # With so many, a gain of a twentieth of the noise stands out.
_FEWEST = 8  # A line through fewer points may fit noise.
_LEAST_NOISE = 0.25  # A narrow accumulator leaves more of its squared error beside any line.


def has_gain_or_offset(roundings: Roundings, expected: Array, actual: Array, judged: Array) -> bool:
    """Whether floats are too large, too small, too high or too low as a whole.

    The lean must be more than chance, and more than truncating or any sample of rounding gives.
    """
    places = sampled_places(expected.size, _ELEMENTS)
    x, y = (each.flat[places].astype("float64") for each in (expected, actual))
    is_kept = judged.flat[places] & np.isfinite(x) & np.isfinite(y)
    # Equal values, as in a plain background, may all have been rounded alike.
    x, first = np.unique(x[is_kept], return_index=True)
    places = places[is_kept][first]
    if not x.size:
        return False
    # What a gain of the whole, an offset, or a gain of the last sum would add to each element.
    made = [e.value for e in roundings.sums[-1:] if getattr(e.value, "shape", ()) == expected.shape]
    shapes = [x, np.full(x.shape, np.abs(x).mean()), *(wide(e).flat[places] for e in made)]
    axes = np.stack([*map(_measure_of, shapes)])

    def parts(values: Array) -> Array:
        return np.asarray(axes * np.nan_to_num(values.flat[places].astype("float64") - x))

    own = parts(actual)
    slack = max(roundings.last_bit, SURELY_ROUNDING)
    excess = np.abs(own.sum(1)) - slack
    excess[np.abs(own.sum(1)) <= _FLOAT_STANDARD_ERRORS * np.sqrt((own**2).sum(1))] = 0
    samples = (each for pair in islice(roundings.pairs(leaning=True), MOST_PAIRS) for each in pair)
    while (excess > 0).any() and (sample := next(samples, None)) is not None:
        if sample.shape == expected.shape:
            excess[np.abs(parts(sample).sum(1)) >= excess] = 0
    return bool((excess > 0).any())


def is_mostly_lean(expected: Array, actual: Array) -> bool:
    """Whether a gain and an offset make nearly all of a tensor's error."""
    places = sampled_places(expected.size, _ELEMENTS)
    x, y = (each.flat[places].astype("float64") for each in (expected, actual))
    is_kept = np.isfinite(x) & np.isfinite(y) & (x != 0)
    line, errors = np.stack([x, np.ones_like(x)], 1)[is_kept], (y - x)[is_kept]
    rest = errors - line @ np.linalg.lstsq(line, errors, rcond=None)[0]
    return errors.size >= _FEWEST and bool(rest @ rest < _LEAST_NOISE * (errors @ errors))


def _measure_of(shape: Array) -> Array:
    """The weights whose product with an error tells how much of this shape it has.

    Large elements count no more than usual ones, or a transformer's few outliers would decide.
    """
    weights = shape / (shape**2 + np.median(np.abs(shape)) ** 2)
    return np.asarray(np.nan_to_num(weights / np.nansum(weights * shape)))


def drifts(bounds: Bounds, actual: Array, unjudged: Array, has_many: bool) -> bool:
    """Whether integers that are each within bounds lean one way, as after a truncation.

    If a stretch ``has_many`` roundings, the last may lean with the others or against them. If it
    has one, the upper and the lower half are tried too: truncation towards zero leans both ways.
    """
    free = bounds.is_unclipped & ~unjudged
    if bounds.lean is None or not free.any():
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

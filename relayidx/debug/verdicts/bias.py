"""Errors that lean one way. Rounding does not, so these show through the widest bounds."""

from __future__ import annotations

import math
from itertools import islice

import numpy as np

from relayidx.debug.verdicts.bounds import Bounds, sampled_places
from relayidx.debug.verdicts.rounding import MOST_PAIRS, Roundings
from relayidx.debug.verdicts.tolerance import SURELY_ROUNDING
from relayidx.ops.arrays import Array

# Rounding twice leaves a mean error of up to a quarter of a step, and truncation a half.
_MOST_DRIFT, _MARGIN = 0.25, 0.05
_STANDARD_ERRORS = 3  # Chance gives such a mean in about one tensor of 400.
_FLOAT_STANDARD_ERRORS = 6  # Floats have no margin besides, and their errors have long tails.
_ELEMENTS = 1 << 14  # With so many, a gain of a twentieth of the noise stands out.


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
    size = math.sqrt(x @ x) or 1
    # An error's share along the first is its gain, and along the second its offset.
    axes = np.stack([x / size, np.full(x.shape, max(x.size, 1) ** -0.5)]) / size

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

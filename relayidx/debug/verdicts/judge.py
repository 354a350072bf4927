"""The verdict on one tensor: each element is held to what rounding can do to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from relayidx.debug.verdicts.arithmetic import Arithmetic, Arithmetics
from relayidx.debug.verdicts.bias import drifts, has_gain_or_offset, is_mostly_lean, offset_channels
from relayidx.debug.verdicts.bounds import Bounds, sampled_places
from relayidx.debug.verdicts.rounding import MOST_PAIRS, Roundings
from relayidx.debug.verdicts.sorts import misplaced
from relayidx.debug.verdicts.tape import Stretch, TapedCall, value_of
from relayidx.debug.verdicts.tolerance import Limit, Tolerance
from relayidx.graph.node import Node
from relayidx.interpret.values import leaves
from relayidx.metrics import differs
from relayidx.ops import OpCall
from relayidx.ops.arrays import Array, mapped, widened
from relayidx.ops.registry import computed
from relayidx.tensors import float_info, is_float

# Integer samples are only twice as noisy as the worst device, whose tail needs this much more room.
_TAIL = 2
# If rounding can move the values by this share of their spread, so can a real fault.
_TOO_WIDE = 0.5
# After so many pairs, the rest do not make the bounds so many times as wide.
_FIRST_PAIRS, _HOPELESS = 4, 5
# The largest element of noise is less than so many times its mean. Winograd's reaches 35.
_PEAK_OF_NOISE = 50
_STAND_INS = (0.5, -0.25, 0)  # Shares of the largest float: both signs, and several sizes.
_HUGE = 2**13  # A device may saturate instead of overflowing, and float16 does at 65,504.


class Verdict(Enum):
    """Whether a tensor is right, and if so whether it is equal to the expected one."""

    EXACT = auto()
    ROUNDING = auto()
    FAULT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Judgement:
    """A verdict with its grounds.

    A fault has its ``wrong`` elements and their ``bounds``, unless the shapes differ. If there is
    no telling, ``why`` says so. ``unjudged`` elements have non-finite operands. Behind several
    sums, ``leeway`` is a relative error that would have passed too.
    """

    verdict: Verdict
    wrong: Array | None = None
    bounds: Bounds | None = None
    why: str = ""
    unjudged: int = 0
    leeway: float = 0

    @property
    def passes(self) -> bool:
        return self.verdict in (Verdict.EXACT, Verdict.ROUNDING)


@dataclass(frozen=True)
class Judge:
    """The one rule by which the tensors of a run are right or wrong.

    With a ``tolerance``, it holds all of them to that instead of to what rounding can do.
    """

    tolerance: Tolerance = field(default_factory=Tolerance)
    arithmetics: Arithmetics = field(default_factory=Arithmetics)

    def __call__(self, stretch: Stretch, actual: Array) -> Judgement:
        """The verdict on a tensor, given the calls that compute it from recorded values."""
        expected = stretch.expected
        if expected.shape != actual.shape:
            return Judgement(Verdict.FAULT)
        if not differs(expected, actual).any():
            self.arithmetics.learn(Arithmetic(self.arithmetics.precision), actual)
            return Judgement(Verdict.EXACT)
        arithmetic = self.arithmetics.of(stretch, actual)
        found = self.by(arithmetic, stretch, actual)
        if found.verdict is Verdict.FAULT and not self.tolerance:
            # Their bounds could hide a fault, but a device that needs them is off all over.
            others = (self.by(each, stretch, actual) for each in self._looser(arithmetic, stretch))
            found = next((each for each in others if is_noise(each, actual)), found)
        if found.passes:
            self.arithmetics.learn(arithmetic, actual)
        return found

    def by(self, arithmetic: Arithmetic, stretch: Stretch, actual: Array) -> Judgement:
        """The verdict on a tensor of the right shape, if the device has just this arithmetic."""
        with np.errstate(all="ignore"):
            if not self.tolerance:
                return _by_rounding(arithmetic, stretch, actual)
            return _by_tolerance(self.tolerance, arithmetic, stretch, actual)

    def limit(self, expected: Array, node: Node | None = None) -> Limit:
        """How far off is right, whatever calls made a tensor. Further off may be right too."""
        own = self.arithmetics.tolerances.get(node.source) if node else None
        tolerance = self.tolerance or own or Tolerance()
        return tolerance.limit(expected, [self.arithmetics.precision])

    def are_close(self, expected: Array, actual: Array) -> bool:
        """Whether two tensors have one shape, and no element is past that limit."""
        is_alike = expected.shape == actual.shape
        return is_alike and not self.limit(expected).exceeded(expected, actual).any()

    def bounds(self, stretch: Stretch) -> Bounds:
        """The least and the most that a correct device may give for each element."""
        expected, arithmetic = stretch.expected, self.arithmetics.of(stretch)
        limit = self.tolerance.limit(expected, [arithmetic.precision, *stretch.dtypes])
        close, roundings = limit.bounds(expected), Roundings(stretch, arithmetic)
        if self.tolerance:
            return close
        with np.errstate(all="ignore"):
            bounds = _sampled(roundings, lambda *_: False)
        return bounds.including(close.low, close.high) if _has_shortcut(roundings) else bounds

    def _looser(self, arithmetic: Arithmetic, stretch: Stretch) -> Iterable[Arithmetic]:
        """The looser arithmetics that make a difference to this stretch."""
        for other in self.arithmetics.looser(arithmetic):
            roundings = Roundings(stretch, other)
            if roundings.has_winograd if other.winograd else roundings.has_narrow_sums:
                yield other


def is_noise(found: Judgement, actual: Array) -> bool:
    """Whether a tensor passes, with errors that are spread over all of it and do not lean."""
    if not (found.passes and (bounds := found.bounds)):
        return False
    with np.errstate(all="ignore"):
        if is_mostly_lean(bounds.expected, actual):
            return False
        shares = np.abs(widened(actual).astype("float64") - bounds.expected) / bounds.reach
    shares = shares[np.isfinite(shares) & (bounds.is_unclipped | (shares > 0))]
    return bool(shares.size and shares.max() <= _PEAK_OF_NOISE * shares.mean())


def _by_tolerance(
    tolerance: Tolerance, arithmetic: Arithmetic, stretch: Stretch, actual: Array
) -> Judgement:
    """The verdict by a user's tolerance. A value that is too large may have saturated."""
    expected = stretch.expected
    limit = tolerance.limit(expected, [arithmetic.precision, *stretch.dtypes])
    outside, bounds = limit.exceeded(expected, actual), limit.bounds(expected)
    if (is_huge := arithmetic.overflows(expected)).any():
        least = arithmetic.largest(expected.dtype) * (1 - limit.relative)
        is_saturated = is_huge & (widened(actual) * np.sign(bounds.expected) >= least)
        outside, bounds = outside & ~is_saturated, bounds.settled(is_saturated, actual)
    return _judgement(outside, bounds, _undefined(stretch, actual) if outside.any() else outside)


def _by_rounding(arithmetic: Arithmetic, stretch: Stretch, actual: Array) -> Judgement:
    """The verdict by what rounding can do: to each element, to the whole, and to each channel."""
    expected, roundings = stretch.expected, Roundings(stretch, arithmetic)
    if _has_shortcut(roundings) and Judge().are_close(expected, actual):
        return Judgement(Verdict.ROUNDING)
    unjudged = _undefined(stretch, actual)
    if not roundings.tolerated and (wrong := misplaced(stretch, actual)) is not None:
        return _judgement(wrong, Bounds.around(expected, 0, 0), unjudged)

    def are_enough(bounds: Bounds, pairs: int) -> bool:
        outside = bounds.outside(actual) & ~unjudged
        is_late = pairs >= _FIRST_PAIRS and not roundings.open_picks
        return not outside.any() or (is_late and _is_hopeless(bounds, actual, outside))

    bounds = _sampled(roundings, are_enough)
    wrong = bounds.outside(actual) & ~unjudged
    if roundings.open_picks and not (wrong & ~bounds.is_open).any():
        return _near_tie(roundings)
    # The gap between a huge value and the device's largest would swamp every other error.
    bounds = bounds.settled(arithmetic.overflows(expected) & ~wrong, actual)
    if not wrong.any():
        wrong = differs(bounds.expected, actual)
        if not _leans(roundings, bounds, actual, unjudged):
            wrong &= offset_channels(roundings, bounds, actual, ~unjudged)
    if not wrong.any() and roundings.mixed and _is_too_wide(bounds):
        return _too_far_apart(roundings.mixed)
    found = _judgement(wrong, bounds, unjudged)
    return replace(found, leeway=_leeway(bounds)) if found.passes and roundings.sums[1:] else found


def _sampled(roundings: Roundings, are_enough: Callable[[Bounds, int], bool]) -> Bounds:
    """Bounds that grow with each pair of samples, until they ``are_enough`` or stop growing."""
    expected, precision = roundings.stretch.expected, roundings.arithmetic.precision
    last_bit = float(float_info(precision).eps) if precision and is_float(expected.dtype) else 0
    bounds = sampled = Bounds.around(expected, 0, last_bit)
    # A pool or a relu behind a sum turns the samples' noise into a lean.
    is_noisy = is_float(expected.dtype) and roundings.sums and not roundings.is_single
    is_skewed = roundings.mixed or is_noisy
    pairs = islice(roundings.pairs(), 1 if roundings.is_single else MOST_PAIRS)
    for count, (down, up) in enumerate(pairs, 1):
        if down.shape == up.shape == expected.shape:  # A pick may change a dynamic shape.
            sampled = sampled.including(down, up)
            bounds = sampled.widened() if is_skewed else sampled
        # The first pair alone says too little of how wide the bounds are.
        if count > 1 and are_enough(bounds, count):
            return bounds
    return sampled.widened(_TAIL) if roundings.mixed and not is_float(expected.dtype) else bounds


def _is_hopeless(bounds: Bounds, actual: Array, outside: Array) -> bool:
    """Whether most of the elements that are ``outside`` will stay so, whatever samples follow."""
    places = np.flatnonzero(outside)
    some, every = places[sampled_places(places.size)], sampled_places(outside.size)
    own, others = bounds.mapped(lambda e: e.flat[some]), bounds.mapped(lambda e: e.flat[every])
    gaps = np.abs(widened(actual.flat[some]).astype("float64") - own.expected)
    # An element that no sample has moved, as behind a clip, may yet move as the others do.
    usual = others.reach[others.is_open].mean() if others.is_open.any() else np.inf
    return bool(np.mean(~(gaps <= _HOPELESS * np.fmax(own.reach, usual))) > 0.5)


def _leans(roundings: Roundings, bounds: Bounds, actual: Array, unjudged: Array) -> bool:
    """Whether elements that are each within bounds are too far off as a whole."""
    if not is_float(actual.dtype):
        return drifts(bounds, actual, unjudged, len(roundings.entries) > 1)
    if not roundings.sums:  # Then the bounds of single elements are as tight as that test.
        return False
    return has_gain_or_offset(roundings, bounds.expected, actual, ~unjudged)


def _leeway(bounds: Bounds) -> float:
    """The relative error that the bounds would let pass."""
    is_finite = np.isfinite(bounds.expected) & np.isfinite(reach := bounds.reach)
    values = bounds.expected[is_finite].astype("float64")
    size = np.linalg.norm(values if is_float(bounds.expected.dtype) else values - values.mean())
    return float(np.linalg.norm(reach[is_finite]) / size) if size else 0


def _judgement(wrong: Array, bounds: Bounds, unjudged: Array) -> Judgement:
    """The verdict, once it is known which elements are wrong and which are left out."""
    wrong, left_out = wrong & ~unjudged, int(np.count_nonzero(unjudged))
    if wrong.any():
        return Judgement(Verdict.FAULT, wrong, bounds, unjudged=left_out)
    if left_out == unjudged.size:
        return Judgement(Verdict.UNKNOWN, why="its operands are not finite")
    return Judgement(Verdict.ROUNDING, bounds=bounds, unjudged=left_out)


def _has_shortcut(roundings: Roundings) -> bool:
    """Whether a tensor that is very close needs no sampling. Not so if nothing rounds it."""
    is_float32 = roundings.stretch.expected.dtype == np.float32
    return bool(roundings.entries) and is_float32 and not roundings.tolerated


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


def _undefined(stretch: Stretch, actual: Array) -> Array:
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
        # Equal stand-ins would tie, so that a choice among NaNs would seem not to depend on them.
        unequal = wide * np.random.default_rng(0).uniform(0.5, 1, array.shape)
        return np.asarray(np.where(np.isnan(array), unequal, wide), array.dtype)

    operands = tuple(call.operands)
    replaced = mapped(finite, operands)
    is_same = all(a is b for a, b in zip(leaves(operands), leaves(replaced), strict=True))
    return value_of(entry, call) if is_same else computed(call.with_operands(replaced))

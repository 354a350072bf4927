"""The results that a correct device could give: a stretch of calls, rounded in other ways.

Every rounding is pushed as far as it may go, up or down. docs/verdicts.md explains the sizes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from relayidx.debug.verdicts import sorts
from relayidx.debug.verdicts.arithmetic import FLOAT16, FLOAT32, Arithmetic, coarsest
from relayidx.debug.verdicts.tape import Stretch, TapedCall, Traced, unrounded, value_of
from relayidx.graph import flow
from relayidx.graph.digits import attribute_doubts, is_rounded
from relayidx.interpret.values import leaves
from relayidx.ops import Fact, OpCall, family_of, record_of
from relayidx.ops.arrays import Array, mapped, wide
from relayidx.ops.convolution import kernel_of
from relayidx.ops.dims import layout_axes
from relayidx.ops.registry import ONE_ROUNDING
from relayidx.tensors import DType, float_info, is_float

# Sampling stops when every element is explained, or else after so many pairs. The widest of them
# is then about two standard deviations of the samples, and six or more of a real device.
MOST_PAIRS = 24
# No float is held to more than 17 bits. TVM prints six digits, and builds reorder and approximate.
FINEST = 2.0**-17
# A narrow float may be off by two of its last bits, as library functions and fused forms are.
_LAST_BITS = 2
_TRUNCATION = 0.5  # A device that truncates loses this share of a last bit, on average.
# Integers that a sum goes on to mix are moved by this many steps, three times a real rounding's
# typical error. Then a few samples reach as far as the worst of a million real elements.
_MIXED_STEPS = 1.0
_NARROW = ("float16", "bfloat16")
# Winograd's F(4, 3) makes a tile of four outputs from six inputs, so the error of each follows the
# largest value within three places. TVM's float16 kernel, on the layers of a trained ResNet-50,
# is off by 2 to 7 last bits of that value, and by up to 90 at its worst element.
_TILE_REACH, _WINOGRAD_BITS = 3, 200
_FAINT = 0.05  # Its scaled weights underflow, so a fainter place has the error of one this strong.
# An accumulator rounds terms alike that are this near: its last bit after 16,000 in float16.
_ALIKE = 1 / 8


class Directions:
    """Which way each rounding goes: all up or down, or each by the toss of a seeded ``coin``.

    If they are ``leaning``, all go away from zero or towards it, and only as far as they would on
    average.
    """

    def __init__(self, sign: int, seed: int | None, *, leaning: bool = False) -> None:
        self._sign, self.is_leaning = sign, leaning
        self.coin = None if seed is None else np.random.default_rng(seed)
        self.is_random = seed is not None

    def leaning(self) -> Directions:
        """These directions if they are random, and else the leaning ones of the same sign."""
        return self if self.is_random else Directions(self._sign, None, leaning=True)

    def signs(self, like: Array) -> Any:
        """For each element, 1 if it is rounded up and -1 if down."""
        if self.coin is None:
            return self._sign * np.sign(like) if self.is_leaning else self._sign
        bits = np.unpackbits(np.frombuffer(self.coin.bytes(like.size // 8 + 1), "uint8"))
        return (bits[: like.size].view("int8") * 2 - 1).reshape(like.shape) * np.int8(self._sign)


class Roundings:
    """The ``entries`` of a stretch at which a device with this arithmetic may round otherwise.

    Those whose errors a sum goes on to add up are ``mixed``.
    """

    def __init__(self, stretch: Stretch, arithmetic: Arithmetic) -> None:
        self.stretch, self.arithmetic = stretch, arithmetic
        tolerated = {e for e in stretch.entries if e.node in arithmetic.tolerances}
        # Of the steps of a TIR function, only the last gives the call's value.
        steps = (e for e in tolerated if flow.calls_tir(e.node))
        self.tolerated = tolerated - {s for e in steps for s in e.sources if s.node is e.node}
        self._shaken = {entry: self._shaken_operands(entry) for entry in stretch.entries}
        self._doubts = {entry: _doubts(entry) for entry in stretch.entries}
        self._tied = {*filter(sorts.has_ties, stretch.entries)}
        self.entries = [*filter(self._rounds, stretch.entries)]
        self._rounding = set(self.entries)
        self._before_a_sum = _before_sums(stretch)
        self.mixed = [entry for entry in self.entries if entry in self._before_a_sum]
        self.sums = [e for e in stretch.entries if Fact.SUMS in e.facts]
        self._losses: dict[tuple[TapedCall, bool], Array] = {}
        self._shortfalls: dict[TapedCall, Array] = {}
        self.open_picks: set[TapedCall] = set()  # Those whose choice some sample has changed.

    @property
    def is_single(self) -> bool:
        """Whether the first pair of samples already has the extremes."""
        if len(self.entries) != 1 or self.mixed:
            return not self.entries
        if any(Fact.PICKS in each.facts for each in self.stretch.entries):
            return False  # Scores that all go one way keep their order.
        (entry,) = self.entries
        is_plain = not (self._shaken[entry] or self._doubts[entry] or self._tied)
        rounds_once = record_of(entry.call.op).slack == ONE_ROUNDING
        return entry in self.tolerated or (is_plain and rounds_once)

    @property
    def last_bit(self) -> float:
        """The relative size of a last bit, in the coarsest float of the stretch."""
        dtypes = [*filter(is_float, self.stretch.dtypes), self.arithmetic.precision]
        return _last_bit(coarsest(dtypes))

    @property
    def has_narrow_sums(self) -> bool:
        """Whether its arithmetic lets some sum lose more than one in float32 would."""
        return any(self._unit(entry) > FINEST for entry in self.sums if _is_real(entry))

    @property
    def has_winograd(self) -> bool:
        return any(map(self._is_winograd, self.sums))

    def shared(self) -> Roundings:
        """These roundings, less a narrow accumulator if each element loses something else in it."""
        if len(self.sums) != 1 or _has_shared_terms(last := self.sums[0]):
            return self
        if _first(last.value).size < self.stretch.expected.size:  # It is broadcast.
            return self
        precise = replace(self.arithmetic, accumulator=FLOAT32, winograd=False)
        return Roundings(self.stretch, precise)

    def pairs(self, *, leaning: bool = False) -> Iterator[tuple[Array, Array]]:
        """Results with opposite roundings: first all down and all up, and then at random.

        The first pair is how far a device may lean as a whole, so it has only one rounding's slack.
        """
        for seed in count():
            leans = leaning and not seed
            ways = (Directions(sign, seed or None, leaning=leans) for sign in (-1, 1))
            down, up = (self.stretch.redone(partial(self._redo, each)) for each in ways)
            yield down, up

    def _rounds(self, entry: TapedCall) -> bool:
        """Whether a correct device may give another value for this call."""
        is_special = entry in self._tied or entry in self.tolerated
        if is_special or self._shaken[entry] or self._doubts[entry]:
            return True
        if not _is_real(entry):
            return _rounds_to_integers(entry)
        if Fact.CARRIES in entry.facts and np.array_equal(entry.call.value(0), _first(entry.value)):
            return False  # A cast that loses nothing.
        return not entry.facts & (Fact.EXACT | Fact.PICKS)

    def _shaken_operands(self, entry: TapedCall) -> set[int]:
        """The positions of the operands that a correct device may have slightly otherwise."""
        record, is_real = record_of(entry.call.op), _is_real(entry)
        if Fact.APPROXIMATES in record.facts and is_real:
            return {*range(len(entry.operands))}  # A formula of several steps rounds on the way.
        shaken, written = set(), entry.written[: len(entry.operands)]
        if is_real or record.first_scale is None:  # A scale's digits are in the integers' slack.
            shaken = {at for at, node in enumerate(written) if is_rounded(node.source)}
        if self.arithmetic.precision is not None:
            given = enumerate(entry.operands[: record.first_scale])
            shaken |= {at for at, operand in given if _has_given_floats(operand)}
        elif Fact.EXACT not in record.facts:
            # A device may record a narrow float, and yet hand the next call all of its bits.
            for at, node in enumerate(written):
                is_narrow = node.dtype in _NARROW and flow.has_line(node.source)
                if is_narrow and _has_given_floats(entry.operands[at]):
                    shaken.add(at)
        return shaken

    def _redo(self, directions: Directions, entry: TapedCall, call: OpCall) -> Any:
        """The value of a call if its roundings go in these directions."""
        if entry not in self._rounding:
            value = value_of(entry, call)
        elif entry in self.tolerated:
            value = mapped(partial(self._tolerable, directions, entry), value_of(entry, call))
        elif entry in self._tied:
            value = sorts.in_another_order(call, directions.coin)
        elif Fact.MOVES in entry.facts:  # Its result may be far smaller than its operand.
            ways = directions.leaning() if entry in self._before_a_sum else directions
            value = mapped(partial(self._nudged, ways), value_of(entry, call))
        else:
            if self._shaken[entry]:
                # Weights that all went up would add up, which those of no device do.
                is_summed = Fact.SUMS in entry.facts or entry in self._before_a_sum
                ways, operands = directions.leaning() if is_summed else directions, call.operands
                for at in self._shaken[entry]:
                    operands[at] = mapped(partial(self._nudged, ways), operands[at])
                call = call.with_operands(operands)
            if self._doubts[entry]:
                call = _with_other_digits(call, self._doubts[entry], directions)
            value = self._rounded(directions, entry, call)
        if Fact.PICKS in entry.facts and _has_other_integers(value, entry.value):
            self.open_picks.add(entry)
        return value

    def _rounded(self, directions: Directions, entry: TapedCall, call: OpCall) -> Any:
        if _rounds_to_integers(entry):
            return self._stepped(directions, entry, call)
        value = value_of(entry, call)
        if entry.facts & (Fact.EXACT | Fact.PICKS):
            return value
        if call.op == "multiply" and np.shape(value) == entry.value.shape:
            # A NaN allows anything, so 0 times a mask that overflows must stay 0.
            value = np.where(np.isnan(value) & (entry.value == 0), entry.value, value)
        floor = partial(self._floor, directions, entry)
        return mapped(lambda each: self._nudged(directions, each, floor(each)), value)

    def _tolerable(self, directions: Directions, entry: TapedCall, value: Array) -> Array:
        """A value that is moved as far as the user's tolerance for its call allows."""
        tolerance = self.arithmetic.tolerances[entry.node]
        bounds = tolerance.limit(value, [self.arithmetic.precision]).bounds(value)
        moved = np.where(directions.signs(bounds.expected) > 0, bounds.high, bounds.low)
        if value.dtype.kind in "iu":
            ends = np.iinfo(value.dtype)
            moved = np.clip(value + np.trunc(moved - value), ends.min, ends.max)
        return np.asarray(moved).astype(value.dtype)

    # Integers

    def _stepped(self, directions: Directions, entry: TapedCall, call: OpCall) -> Array:
        """The integers of a call if it rounds them as far in these directions as a device may."""
        real, bounds = unrounded(call), np.iinfo(entry.value.dtype)
        signs = directions.signs(real)
        if directions.is_random and entry in self._before_a_sum:
            whole = np.rint(real + signs * _MIXED_STEPS * (real != np.rint(real)))
            if real.size:  # A narrower cast may follow, which must not wrap.
                whole = np.clip(whole, np.floor(real.min()), np.ceil(real.max()))
        else:
            slack = record_of(call.op).slack if directions.is_random else ONE_ROUNDING
            digits = 2 * FINEST * np.abs(real)  # Of both its scales.
            whole = signs * np.floor(signs * real + slack + digits)
        if entry not in self._shortfalls:  # TVM truncates an average, and that is right too.
            reference = real if call is entry.call else unrounded(entry.call)
            self._shortfalls[entry] = entry.value - np.clip(reference, bounds.min, bounds.max)
        as_tvm = np.rint(real + self._shortfalls[entry])
        whole = signs * np.maximum(signs * whole, signs * as_tvm)
        return np.asarray(np.clip(whole, bounds.min, bounds.max)).astype(entry.value.dtype)

    # Floats

    def _nudged(self, directions: Directions, value: Array, floor: Any = 0) -> Array:
        """``value`` moved by its last bits and by ``floor``.

        A device may flush a tiny one to 0. One that is too large for it overflows, or saturates.
        """
        if not is_float(value.dtype):
            return value
        info, real = float_info(self.arithmetic.held_as(value.dtype)), wide(value)
        bits = _TRUNCATION if directions.is_leaning else _LAST_BITS
        size = np.abs(real)
        error = np.asarray(size * max(bits * float(info.eps), FINEST))
        error += floor
        error += size * (size < float(info.tiny))
        error *= (signs := directions.signs(real))
        moved = np.asarray(real + error)
        if not size.max(initial=0) < (largest := float(info.max)) / 2:
            moved = np.where(np.isfinite(real), moved, real)
            end = np.sign(moved) * np.where(signs == np.sign(moved), np.inf, largest)
            moved = np.where(np.abs(moved) > largest, end, moved)
        return moved.astype(value.dtype, copy=False)

    def _floor(self, directions: Directions, entry: TapedCall, value: Array) -> Any:
        """The error that does not shrink with the result: that of the terms which made it."""
        if not is_float(value.dtype):
            return 0
        if Fact.SUMS in entry.facts and isinstance(entry.value, tuple):  # Each field by itself.
            field = replace(entry, value=value)
            return self._unit(entry) * _loss(field, _term_sizes(field))
        if Fact.SUMS in entry.facts:
            if (key := (entry, directions.is_leaning)) not in self._losses:
                lost = _winograd_loss if self._is_winograd(entry) else _loss
                lost = _steady_loss if directions.is_leaning else lost
                self._losses[key] = self._unit(entry) * lost(entry, _term_sizes(entry))
            return self._losses[key]
        if family_of(entry.call.op) == "add":  # A device may start its sum from the bias.
            longest = max(map(_addends, entry.sources), default=0)
            bias = np.abs(wide(value) - wide(entry.call.value(0))) if longest else 0
            return self._unit(entry) * math.sqrt(longest) * bias
        is_near_one = Fact.NEAR_ONE in entry.facts
        return _last_bit(self.arithmetic.held_as(value.dtype)) if is_near_one else 0

    def _unit(self, entry: TapedCall) -> float:
        """The last bit of the accumulator in which a call sums."""
        own = self.arithmetic.held_as(_first(entry.value).dtype)
        return _last_bit(self.arithmetic.accumulator or own)

    def _is_winograd(self, entry: TapedCall) -> bool:
        """Whether a sum gets the allowance for Winograd's algorithm, which is only for float16.

        With fewer bits the algorithm gives noise, and with more it needs no allowance.
        """
        is_float16 = _is_real(entry) and self._unit(entry) == _last_bit(FLOAT16)
        return self.arithmetic.winograd and is_float16 and _may_be_winograd(entry)


def _last_bit(dtype: DType) -> float:
    return max(float(float_info(dtype).eps), FINEST)


def _doubts(entry: TapedCall) -> dict[str, float]:
    """The attributes of a call that lack digits, each with how far it may be off."""
    return {k: doubt for k, doubt in attribute_doubts(entry.node).items() if k in entry.call.attrs}


def _is_real(entry: TapedCall) -> bool:
    return is_float(_first(entry.value).dtype)


def _has_given_floats(operand: Any) -> bool:
    """Whether it has floats that no call of the stretch made, and so none has rounded."""
    return any(is_float(e.dtype) and not isinstance(e, Traced) for e in leaves(operand))


def _with_other_digits(call: OpCall, doubts: dict[str, float], directions: Directions) -> OpCall:
    """The call with attributes that would have been printed alike."""
    signs = np.broadcast_to(directions.signs(np.ones(len(doubts))), len(doubts))
    moved = {key: call.attrs[key] + float(signs[at]) * doubts[key] for at, key in enumerate(doubts)}
    return replace(call, attrs=call.attrs.changed(moved))


def _rounds_to_integers(entry: TapedCall) -> bool:
    is_whole = isinstance(entry.value, np.ndarray) and entry.value.dtype.kind in "iu"
    return is_whole and Fact.ROUNDS in entry.facts


def _before_sums(stretch: Stretch) -> set[TapedCall]:
    """The calls whose values reach a sum."""
    found: set[TapedCall] = set()
    for entry in reversed(stretch.entries):
        if entry in found or Fact.SUMS in entry.facts:
            found.update(entry.sources)
    return found


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, tuple) else value


def _has_other_integers(new: Any, old: Any) -> bool:
    pairs = zip(leaves(new), leaves(old), strict=True)
    return any(not (is_float(a.dtype) or np.array_equal(a, b)) for a, b in pairs)


# How much a sum of floats may lose, in last bits of its accumulator


def _addends(entry: TapedCall) -> int:
    """How many terms each element of a call's result has; 0 if it is no sum."""
    count = record_of(entry.call.op).addends
    return int(count(entry.call) or 0) if count else 0


def _term_sizes(entry: TapedCall) -> Any:
    """The root of the sum of the squares of each element's terms; its partial sums are as large."""
    if terms := record_of(entry.call.op).terms:
        return terms(entry.call)
    if Fact.LINEAR not in entry.facts:  # The terms cannot be seen, so take a typical result.
        finite = wide(entry.value)[np.isfinite(entry.value)]
        return float(np.sqrt(np.mean(np.square(finite, dtype="float64")))) if finite.size else 0
    squares = mapped(lambda each: np.square(wide(each)), tuple(entry.call.operands))
    total = unrounded(entry.call.with_operands(squares), "float32")
    return np.sqrt(total / max(_addends(entry), 1) if Fact.MEAN in entry.facts else total)


def _loss(entry: TapedCall, terms: Any) -> Array:
    """The most that each element may lose, whichever way."""
    return np.asarray(math.sqrt(_addends(entry)) * (np.abs(wide(entry.value)) + terms))


def _steady_loss(entry: TapedCall, terms: Any) -> Array:
    """The part of that loss which may go the same way in all elements.

    Terms of one sign stall a narrow accumulator. The result is then large beside its terms.
    """
    most, size = _loss(entry, terms), np.abs(wide(entry.value))
    if Fact.LINEAR not in entry.facts:
        return most
    # A mean's terms were scaled as it was, which hides how many of them add up.
    count = _addends(entry) if Fact.MEAN in entry.facts else 1
    return np.asarray(np.fmin(most, size * count * np.nan_to_num(size / terms) ** 2))


def _has_shared_terms(entry: TapedCall) -> bool:
    """Whether most of a sum's data is alike all along some axis, as in a plain background."""
    data = wide(entry.call.value(0))
    far = (np.roll(data, size // 2, axis) for axis, size in enumerate(data.shape) if size > 1)
    alike = (np.count_nonzero(np.abs(each - data) < _ALIKE * np.abs(data)) for each in far)
    return any(2 * count > np.count_nonzero(data) for count in alike)


def _may_be_winograd(entry: TapedCall) -> bool:
    """Whether it is a plain convolution with a small window that moves by one place."""
    if family_of(entry.call.op) != "nn.conv2d" or entry.call["groups"] > 1:
        return False
    windows = kernel_of(entry.call)[0]
    return all(each.stride == each.dilation == 1 and each.size > 1 for each in windows)


def _winograd_loss(entry: TapedCall, terms: Any) -> Array:
    """The most that each element may lose in Winograd's algorithm."""
    peaks = np.maximum(np.abs(wide(entry.value)), terms)
    layout = entry.call.get("out_layout", entry.call["data_layout"])
    for axis, (letter, _) in enumerate(layout_axes(layout)):
        if letter in "HW":
            padding = [(_TILE_REACH,) * 2 if at == axis else (0, 0) for at in range(peaks.ndim)]
            windows = np.lib.stride_tricks.sliding_window_view
            peaks = windows(np.pad(peaks, padding), 2 * _TILE_REACH + 1, axis).max(-1)
    return np.asarray(_WINOGRAD_BITS * np.maximum(peaks, _FAINT * peaks.mean()))

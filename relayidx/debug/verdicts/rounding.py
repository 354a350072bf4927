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

from relayidx.debug.verdicts.tape import Stretch, TapedCall, Traced, unrounded, value_of
from relayidx.graph.digits import attribute_doubts, is_rounded
from relayidx.ir.attributes import Attributes
from relayidx.ops import Fact, OpCall, facts_of, family_of, record_of
from relayidx.ops.arrays import Array, mapped
from relayidx.ops.registry import ONE_ROUNDING
from relayidx.tensors import DType, float_info, is_float

# No float is held to more than 17 bits. TVM prints six digits, and builds reorder and approximate.
FINEST = 2.0**-17
# A narrow float may be off by two of its last bits, as library functions and fused forms are.
_LAST_BITS = 2
# Integers that a sum goes on to mix are moved by this many steps, three times a real rounding's
# typical error. Then a few samples reach as far as the worst of a million real elements.
_MIXED_STEPS = 1.0


class Directions:
    """Which way each rounding goes: all one way, or each by the toss of a seeded coin."""

    def __init__(self, sign: int, seed: int | None) -> None:
        self._sign = sign
        self._coin = None if seed is None else np.random.default_rng(seed)
        self.is_random = seed is not None

    def signs(self, like: Array) -> Any:
        if self._coin is None:
            return self._sign
        bits = np.unpackbits(np.frombuffer(self._coin.bytes(like.size // 8 + 1), "uint8"))
        return (bits[: like.size].view("int8") * 2 - 1).reshape(like.shape) * np.int8(self._sign)


class Roundings:
    """The places in a stretch where a correct device may round otherwise.

    ``precision`` is the float type in which the device really held its values, if that is narrower
    than the text's.
    """

    def __init__(self, stretch: Stretch, precision: DType | None) -> None:
        self._stretch, self._precision = stretch, precision
        self._shaken = {entry: self._shaken_operands(entry) for entry in stretch.entries}
        self._doubts = {entry: attribute_doubts(entry.node) for entry in stretch.entries}
        self.entries = [entry for entry in stretch.entries if self._rounds(entry)]
        self._rounding = set(self.entries)
        self._before_a_sum = _before_sums(stretch)
        self.mixed = [entry for entry in self.entries if entry in self._before_a_sum]
        self._sum_errors: dict[TapedCall, Array] = {}
        self._shortfalls: dict[TapedCall, Array] = {}
        self.open_picks: set[TapedCall] = set()  # Those whose choice some sample has changed.

    @property
    def is_single(self) -> bool:
        """Whether the first pair of samples already has the extremes."""
        if len(self.entries) != 1 or self.mixed:
            return not self.entries
        (entry,) = self.entries
        is_plain = not (self._shaken[entry] or self._doubts[entry])
        return is_plain and record_of(entry.call.op).slack == ONE_ROUNDING

    def pairs(self) -> Iterator[tuple[Array, Array]]:
        """Results with opposite roundings: first all down and all up, and then at random.

        The first pair is how far a device may lean as a whole, so it has only one rounding's slack.
        """
        for seed in count():
            down, up = (
                self._stretch.redone(partial(self._redo, Directions(sign, seed or None)))
                for sign in (-1, 1)
            )
            yield down, up

    def _rounds(self, entry: TapedCall) -> bool:
        facts, operands = facts_of(entry.call.op), entry.call.operands
        if self._shaken[entry] or self._doubts[entry]:
            return True
        first = _first(entry.value)
        if not is_float(first.dtype):
            return _rounds_to_integers(entry)
        if Fact.CARRIES in facts and np.array_equal(operands[0], first):
            return False  # A cast that loses nothing.
        return not facts & (Fact.EXACT | Fact.PICKS)

    def _shaken_operands(self, entry: TapedCall) -> set[int]:
        """The positions of the operands that a correct device may have slightly otherwise."""
        record, is_real = record_of(entry.call.op), is_float(_first(entry.value).dtype)
        if Fact.APPROXIMATES in record.facts and is_real:
            return {*range(len(entry.operands))}  # A formula of several steps rounds on the way.
        shaken = set()
        if is_real or record.first_scale is None:  # A scale's digits are in the integers' slack.
            shaken = {at for at, node in enumerate(entry.node.operands) if is_rounded(node.source)}
        if self._precision is not None:
            given = enumerate(entry.operands[: record.first_scale])
            shaken |= {at for at, operand in given if not isinstance(operand, Traced)}
        return shaken

    def _redo(self, directions: Directions, entry: TapedCall, call: OpCall) -> Any:
        if entry not in self._rounding:
            value = value_of(entry, call)
        else:
            if self._shaken[entry]:
                operands = call.operands
                for at in self._shaken[entry]:
                    operands[at] = mapped(partial(self._nudged, directions), operands[at])
                call = call.with_operands(operands)
            if self._doubts[entry]:
                call = _with_other_digits(call, self._doubts[entry], directions)
            value = self._rounded(directions, entry, call)
        if Fact.PICKS in facts_of(call.op) and _has_other_integers(value, entry.value):
            self.open_picks.add(entry)
        return value

    def _rounded(self, directions: Directions, entry: TapedCall, call: OpCall) -> Any:
        facts = facts_of(call.op)
        if _rounds_to_integers(entry):
            return self._stepped(directions, entry, call)
        value = value_of(entry, call)
        if facts & (Fact.EXACT | Fact.PICKS):
            return value
        return mapped(lambda each: self._nudged(directions, each, self._floor(entry, each)), value)

    # Integers

    def _stepped(self, directions: Directions, entry: TapedCall, call: OpCall) -> Array:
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

    def _info(self, dtype: DType) -> Any:
        is_narrower = self._precision is not None and self._precision.itemsize < dtype.itemsize
        return float_info(self._precision if is_narrower and self._precision else dtype)

    def _nudged(self, directions: Directions, value: Array, floor: Any = 0) -> Array:
        """``value`` moved by its last bits and by ``floor``. A device may flush a tiny one to 0."""
        if not is_float(value.dtype):
            return value
        info, wide = self._info(value.dtype), _wide(value)
        size = np.abs(wide)
        error = size * max(_LAST_BITS * float(info.eps), FINEST) + floor
        error = np.where(size < float(info.tiny), error + size, error)
        moved = np.where(np.isfinite(wide), wide + directions.signs(value) * error, wide)
        if self._precision is not None:
            moved = np.where(np.abs(moved) > float(info.max), moved * np.inf, moved)
        return np.asarray(moved).astype(value.dtype, copy=False)

    def _floor(self, entry: TapedCall, value: Array) -> Any:
        """The error that does not shrink with the result: that of the terms which made it."""
        if not is_float(value.dtype):
            return 0
        facts, unit = facts_of(entry.call.op), max(float(self._info(value.dtype).eps), FINEST)
        if Fact.SUMS in facts and not isinstance(entry.value, tuple):
            if entry not in self._sum_errors:
                growth = math.sqrt(_addends(entry))
                self._sum_errors[entry] = (
                    unit * growth * (np.abs(_wide(entry.value)) + _terms(entry))
                )
            return self._sum_errors[entry]
        if family_of(entry.call.op) == "add":  # A device may start its sum from the bias.
            longest = max(map(_addends, entry.sources), default=0)
            return unit * math.sqrt(longest) * np.abs(_wide(value) - _wide(entry.call.value(0)))
        return unit if Fact.NEAR_ONE in facts else 0


def _with_other_digits(call: OpCall, doubts: dict[str, float], directions: Directions) -> OpCall:
    """The call with attributes that would have been printed alike."""
    signs = np.broadcast_to(directions.signs(np.empty(len(doubts))), len(doubts))
    moved = {
        key: call.attrs[key] + float(sign) * doubts[key]
        for key, sign in zip(doubts, signs, strict=True)
    }
    return replace(call, attrs=Attributes(call.attrs | moved))


def _rounds_to_integers(entry: TapedCall) -> bool:
    is_whole = isinstance(entry.value, np.ndarray) and entry.value.dtype.kind in "iu"
    return is_whole and Fact.ROUNDS in facts_of(entry.call.op)


def _before_sums(stretch: Stretch) -> set[TapedCall]:
    found: set[TapedCall] = set()
    for entry in reversed(stretch.entries):
        if entry in found or Fact.SUMS in facts_of(entry.call.op):
            found.update(entry.sources)
    return found


def _addends(entry: TapedCall) -> int:
    count = record_of(entry.call.op).addends
    return int(count(entry.call) or 0) if count else 0


def _terms(entry: TapedCall) -> Any:
    """The root of the sum of the squares of each element's terms; its partial sums are as large."""
    facts = facts_of(entry.call.op)
    if Fact.LINEAR not in facts:  # The terms cannot be seen, so take a typical result.
        finite = _wide(entry.value)[np.isfinite(entry.value)]
        return float(np.sqrt(np.mean(np.square(finite, dtype="float64")))) if finite.size else 0
    squares = mapped(lambda each: np.square(_wide(each)), tuple(entry.call.operands))
    total = unrounded(entry.call.with_operands(squares))
    return np.sqrt(total / max(_addends(entry), 1) if Fact.MEAN in facts else total).astype("f4")


def _wide(array: Array) -> Array:
    return np.asarray(array, np.float64 if array.dtype == np.float64 else np.float32)


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, tuple) else value


def _has_other_integers(new: Any, old: Any) -> bool:
    pairs = zip(new, old, strict=True) if isinstance(old, tuple) else [(new, old)]
    return any(not (is_float(a.dtype) or np.array_equal(a, b)) for a, b in pairs)

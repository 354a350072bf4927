"""The search for the mistake behind a fault. One is claimed only if the judge then passes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from relayidx.debug.verdicts.arithmetic import BFLOAT16, FLOAT16, FLOAT32
from relayidx.debug.verdicts.bounds import sampled_places
from relayidx.debug.verdicts.judge import Judge, is_noise
from relayidx.debug.verdicts.mistakes import Mistake, mistakes_at
from relayidx.debug.verdicts.symptoms import Symptom
from relayidx.debug.verdicts.tape import Stretch, TapedCall, Traced, value_of
from relayidx.debug.verdicts.tolerance import Tolerance
from relayidx.errors import RelayIdxError
from relayidx.graph.node import Node
from relayidx.metrics import differs, relative_error
from relayidx.ops import Fact, OpCall, UnknownError, facts_of, record_of
from relayidx.ops.arrays import Array, mapped, wide
from relayidx.ops.registry import MISFITS, computed
from relayidx.runs.storage.recorded import Recorded, loaded
from relayidx.tensors import DType, is_float
from relayidx.words import counted

_MOST_CALLS = 100  # A transformer's block. Each try computes the rest of the stretch again.
_MOST_FAILURES = 3  # After so many faults of one operator that nothing explains, more are alike.
_MOST_NEIGHBOURS = 8  # An allocator hands out the buffers that were freed last.
_NEARER = 0.5  # Only a mistake that removes this share of the error is worth a verdict.
_FEWEST = 16  # With fewer different values, noise may resemble their roundings by chance.
_ROOM = (1.1, 2)  # A table's error is measured with the rounding of the calls behind it.
# These symptoms say all that there is to say.
_SETTLING = {"nan", "constant", "layout", "shift"}

# For a smooth function that a device reads from a table, or from a short polynomial:
_FEWEST_POINTS = 32  # With fewer points, noise may look like a curve.
_MOST_POINTS = 1 << 15  # Several for each entry of the largest usual table.
_PUSH = 0.02  # Of the function's range: well above any rounding, and small enough to be linear.
_FAINT = 0.25  # An element that responds less than this share of the usual says too little.
_MOST_ERROR = 0.1  # Of the function's range. Whatever is further off is another function.
# The errors of neighbouring operands differ by this share of the errors' size. For noise it is 1.4.
_SMOOTH = 0.5
_OWN_SHARE = 0.2  # With less of the error left beside a gain and an offset, the rest is rounding.


class Diagnosis:
    """The search for mistakes in one run, whose tensors it is shown in the order of execution."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._earlier: dict[tuple[int, str], list[Recorded]] = {}
        self._found: set[tuple[str, str]] = set()  # The kinds and gists of the mistakes so far.
        self._failures = Counter[tuple[str, ...]]()
        self._untried = 0
        self._right: set[tuple[str, ...]] = set()  # The operators of the stretches that passed.
        self._faulty: dict[Node, tuple[str, ...]] = {}

    def remember(self, tensors: Iterable[Recorded]) -> None:
        """Take note of tensors that were written, and so may have overwritten another."""
        for tensor in tensors:
            key = math.prod(tensor.saved.shape), tensor.saved.dtype
            self._earlier.setdefault(key, []).append(tensor)

    def passed(self, stretch: Stretch) -> None:
        """Take note of a stretch that is right."""
        self._right.add(_operators(stretch))

    def upheld(self, node: Node, symptoms: list[Symptom]) -> list[Symptom]:
        """The symptoms of a node, once the whole run is known.

        A narrow float is not the device's precision if the same calls are right elsewhere.
        """
        is_refuted = self._faulty.get(node) in self._right
        return [each for each in symptoms if not (is_refuted and each.kind == "precision")]

    def notes(self) -> list[str]:
        """A note on the faults for which the search was cut short, if there were any."""
        if not self._untried:
            return []
        why = "too few values are recorded there, or others of their operator had no explanation"
        return [f"not every mistake was tried on {counted(self._untried, 'fault')}, as {why}"]

    def __call__(
        self, node: Node, stretch: Stretch, actual: Array, wrong: Array, symptoms: list[Symptom]
    ) -> list[Symptom]:
        """The ``symptoms`` of a faulty tensor, led by the mistake that gives it if one does."""
        if _SETTLING & (kinds := {each.kind for each in symptoms}):
            return symptoms
        ops = self._faulty[node] = _operators(stretch)
        is_hopeful = self._failures[ops] < _MOST_FAILURES
        is_thorough = is_hopeful and len(ops) <= _MOST_CALLS
        tries = [self._mistakes(stretch, actual, wrong, is_thorough)]
        if is_hopeful and not self._judge.tolerance:
            # Within the bounds of a narrow float, a table may pass for a gain or an offset.
            if kinds <= {"scale", "offset"}:
                tries.append(self._tables(stretch, actual))
            if not kinds:
                tries.append(self._precisions(stretch, actual))
        with np.errstate(all="ignore"):
            found = next(chain(*tries), None)
        if found and found.mistake:
            self._found.add(found.mistake)
        else:
            self._failures[ops] += 1
            if not is_thorough:
                self._untried += 1
        return [found, *symptoms] if found else symptoms

    def _mistakes(
        self, stretch: Stretch, actual: Array, wrong: Array, is_thorough: bool
    ) -> Iterator[Symptom]:
        """The mistakes that give the device's values. Unless thorough, it tries only known ones."""
        if not (is_thorough or (self._found and len(stretch.entries) <= _MOST_CALLS)):
            return
        places = np.flatnonzero(wrong)
        samples = places[sampled_places(places.size)], sampled_places(actual.size)
        own = _distances(stretch, actual, samples)
        for entry, mistake in self._candidates(stretch, is_thorough):
            if not (changed := _changed(stretch, entry, mistake)):
                continue
            # Wide bounds pass much, so it must mend the wrong elements and spoil no others.
            at_wrong, overall = _distances(changed, actual, samples)
            is_nearer = at_wrong < _NEARER * own[0] and overall <= own[1]
            if is_nearer and self._judge(changed, actual).passes:
                yield _symptom(entry, mistake)

    def _candidates(
        self, stretch: Stretch, is_thorough: bool
    ) -> Iterator[tuple[TapedCall, Mistake]]:
        """Each mistake at each call, those that other layers have made first."""
        neighbours = self._neighbours if is_thorough else lambda _: iter(())
        listed = [(e, each) for e in stretch.entries[::-1] for each in mistakes_at(e, neighbours)]
        yield from (each for each in listed if _symptom(*each).mistake in self._found)
        if is_thorough:
            yield from (each for each in listed if _symptom(*each).mistake not in self._found)

    def _neighbours(self, array: Array) -> Iterator[tuple[Node, Array]]:
        """The latest other tensors that would fit in an array's buffer."""
        alike = self._earlier.get((array.size, array.dtype.name), []) if array.size > 1 else []
        for tensor in islice(reversed(alike), _MOST_NEIGHBOURS):
            if tensor.node and not np.array_equal((other := loaded(tensor)).ravel(), array.ravel()):
                yield tensor.node, other

    def _tables(self, stretch: Stretch, actual: Array) -> Iterator[Symptom]:
        """The functions that the device approximates, each with a tolerance that allows it."""
        own = self._judge.arithmetics.of(stretch, actual)
        for entry in stretch.entries[:_MOST_CALLS]:
            if error := _table_error(stretch, entry, actual):
                for atol in (float(f"{error * room:.2g}") for room in _ROOM):
                    tolerances = {**own.tolerances, entry.node: Tolerance(0, atol)}
                    if self._judge.by(replace(own, tolerances=tolerances), stretch, actual).passes:
                        yield _approximation(entry, error, atol)

    def _precisions(self, stretch: Stretch, actual: Array) -> Iterator[Symptom]:
        """The narrow floats in which a device may compute, though it stores float32."""
        arithmetics = self._judge.arithmetics
        rounds = any(Fact.EXACT not in entry.facts for entry in stretch.entries)
        if not (arithmetics.is_open and actual.dtype == FLOAT32 and rounds):
            return
        if np.unique(stretch.expected.flat[sampled_places(actual.size)]).size < _FEWEST:
            return
        error = relative_error(stretch.expected, actual)
        for dtype in (FLOAT16, BFLOAT16):
            narrow = replace(arithmetics.of(stretch), precision=dtype, accumulator=FLOAT32)
            # Any small noise is within its bounds, so its roundings must give this very error.
            rests = (relative_error(each, actual) for each in _narrowed(stretch, dtype))
            is_near = any(rest < _NEARER * error for rest in rests)
            if is_near and is_noise(self._judge.by(narrow, stretch, actual), actual):
                how = f"if the device computes in {dtype}; if it does, give --precision {dtype}"
                text = f"these are the right values {how}"
                yield Symptom("precision", text, value=str(dtype), _gist=str(dtype))


def _operators(stretch: Stretch) -> tuple[str, ...]:
    return tuple(entry.call.op for entry in stretch.entries)


def _narrowed(stretch: Stretch, dtype: DType) -> Iterator[Array]:
    """The results if a narrow float holds all operands, those of products, or those from memory."""

    def held(array: Array) -> Array:
        return array.astype(dtype).astype(FLOAT32) if array.dtype == FLOAT32 else array

    def redo(is_narrow: Callable[[TapedCall, Any], bool], entry: TapedCall, call: OpCall) -> Any:
        pairs = zip(entry.operands, call.operands, strict=True)
        operands = [mapped(held, now) if is_narrow(entry, taped) else now for taped, now in pairs]
        return computed(call.with_operands(operands))

    yield stretch.redone(partial(redo, lambda *_: True))
    yield stretch.redone(partial(redo, lambda entry, _: Fact.MULTIPLIES in entry.facts))
    yield stretch.redone(partial(redo, lambda _, operand: not isinstance(operand, Traced)))


def _distances(stretch: Stretch, actual: Array, samples: Iterable[Array]) -> list[float]:
    """The mean error at each of these sets of places."""
    pairs = ((stretch.expected.flat[places], actual.flat[places]) for places in samples)
    gaps = (np.where(differs(x, y), np.abs(wide(x) - wide(y)), 0) for x, y in pairs)
    return [float(np.nan_to_num(each, nan=np.inf, posinf=np.inf).mean()) for each in gaps]


def _changed(stretch: Stretch, entry: TapedCall, mistake: Mistake) -> Stretch | None:
    """The stretch with a mistake in it; None if the call cannot be made so."""
    with suppress(*MISFITS, UnknownError, RelayIdxError):
        value = mistake.made()
        if (value.shape, value.dtype) == (entry.value.shape, entry.value.dtype):
            changed = stretch.with_value(entry, value)
            return changed if changed.expected.shape == stretch.expected.shape else None
    return None


def _symptom(entry: TapedCall, mistake: Mistake) -> Symptom:
    text, gist = f"these are the right values {mistake.how}", f"{entry.call.op}: {mistake.gist}"
    return Symptom(mistake.kind, text, value=mistake.value, _gist=gist)


def _approximation(entry: TapedCall, error: float, atol: float) -> Symptom:
    op, name = entry.name, entry.node.symbol or entry.name
    text = (
        f"these are the right values if {entry.node} reads {op} from a table that is off by up to "
        f'{error:.2g}; a device\'s tolerance "{name}" = {{ atol = {atol:g} }} allows that'
    )
    return Symptom("approximation", text, value=error, _gist=op)


def _table_error(stretch: Stretch, entry: TapedCall, actual: Array) -> float | None:
    """The largest error of a call, if the device's error is a function of that call's operand.

    The calls behind it must work element by element, so that their result tells the call's own.
    """
    if not (_is_smooth(entry) and entry.value.shape == actual.shape):
        return None
    places = sampled_places(actual.size, _MOST_POINTS)
    x, values, expected, theirs = (
        wide(each).flat[places]
        for each in (entry.operands[0], entry.value, stretch.expected, actual)
    )
    extent = float(np.ptp(values[np.isfinite(values)])) if np.isfinite(values).any() else 0
    slopes = np.ones_like(x)
    if entry is not stretch.entries[-1]:
        push = _PUSH * extent
        slopes = (wide(_pushed(stretch, entry, push)).flat[places] - expected) / push
    errors = (theirs - expected) / slopes
    tells = np.isfinite(errors) & (np.abs(slopes) >= _FAINT * np.nanmedian(np.abs(slopes)))
    order = np.flatnonzero(tells)[np.argsort(x[tells], kind="stable")]
    if np.unique(x[order]).size < _FEWEST_POINTS:
        return None
    errors, largest = errors[order].astype("float64"), float(np.abs(errors[order]).max())
    # A gain and an offset are functions of the operand too, but are no table's doing.
    line = np.stack([values[order], np.ones(order.size)], 1)
    rest = errors - line @ np.linalg.lstsq(line, errors, rcond=None)[0]
    is_curve = np.sqrt(np.mean(np.diff(rest) ** 2)) < _SMOOTH * rest.std()
    is_own = rest.std() > _OWN_SHARE * np.sqrt(np.mean(errors**2))
    return largest if is_curve and is_own and largest <= _MOST_ERROR * extent else None


def _is_smooth(entry: TapedCall) -> bool:
    """Whether it is a function of one operand that no device computes exactly."""
    record = record_of(entry.call.op)
    if not isinstance(entry.value, np.ndarray) or len(entry.operands[: record.first_scale]) != 1:
        return False
    family = facts_of(entry.call.op.removeprefix("qnn."))
    is_alike = getattr(entry.operands[0], "shape", None) == entry.value.shape
    return is_alike and Fact.APPROXIMATES in family and Fact.SUMS not in family


def _pushed(stretch: Stretch, pushed: TapedCall, by: float) -> Array:
    """The stretch's result if one call's value is so much higher."""

    def redo(entry: TapedCall, call: OpCall) -> Any:
        value = value_of(entry, call)
        if entry is not pushed:
            return value
        return (wide(value) + (by if is_float(value.dtype) else round(by))).astype(value.dtype)

    return stretch.redone(redo)

"""Explanations of a wrong tensor. One is claimed only if it accounts for every wrong element."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, groupby, permutations
from typing import Any

import numpy as np

from relayidx.debug.verdicts.bounds import Bounds, sampled_places
from relayidx.graph.layouts import BLOCKS
from relayidx.metrics import differs
from relayidx.ops.arrays import Array, along, relaid
from relayidx.ops.dims import layout_axes
from relayidx.tensors import is_float
from relayidx.words import comma_list, counted

_FEWEST = 3  # Any two wrong elements fit some story.
_FITS = 0.4  # A constant must remove this share of the squared error; truncation's removes half.
_GLANCE = 1000  # So many elements rule out most stories, without a pass over a large tensor.
_TELLING = 100  # A glance with fewer wrong elements may miss what they have in common.
_MOST_AXES = 4  # Every order of the axes is tried, and five axes have 120.
_NEARLY = 0.25  # An offset of integers is a whole step or half of one, whichever it is this near.
_ESTIMATE = 1e-3  # The relative error of an offset or a factor that was fitted to rounded values.
_CONFINED = 0.25  # The usual relative error outside a region is less than this share of its own.
_DENSE = 0.25  # Fewer wrong elements than this share of a region are scattered, and not its own.
_NOUNS = {"N": "image", "C": "channel", "D": "slice", "H": "row", "W": "column"}
_DEEPEST_RIM = 3  # The padding of a 7 by 7 window.

Axes = dict[int, list[int]]  # For each axis that confines a region, the positions along it.


@dataclass(frozen=True)
class Symptom:
    """One explanation of a fault. ``text``, which ``str`` gives too, says it in a sentence.

    docs/verdicts.md lists each ``kind``, and which of ``axes``, ``value`` and ``layout`` it has.
    """

    kind: str
    text: str
    axes: dict[int, list[int]] = field(default_factory=dict)
    value: float | str | None = None
    layout: str | None = None
    _gist: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.text

    @property
    def mistake(self) -> tuple[str, str] | None:
        """What is equal for the layers that make the same mistake; None if it is no mistake."""
        return None if self._gist is None else (self.kind, self._gist)


@dataclass(frozen=True)
class Case:
    """A wrong tensor. ``zero`` is what stands for 0, and ``layout`` has a letter for each axis."""

    actual: Array
    wrong: Array
    bounds: Bounds
    zero: Array
    layout: str | None

    @property
    def expected(self) -> Array:
        return self.bounds.expected

    @property
    def is_whole(self) -> bool:
        return not is_float(self.expected.dtype)

    def glance(self) -> Case:
        """A sample of a large tensor, with its least and greatest values."""
        if self.actual.size <= 4 * _GLANCE:
            return self
        ends = [pick(e) for pick in (np.argmin, np.argmax) for e in (self.actual, self.expected)]
        places = np.r_[sampled_places(self.actual.size, _GLANCE), ends]
        return self.at(np.unravel_index(places, self.actual.shape))

    def at(self, where: Any) -> Case:
        """Only some of its elements, as a flat tensor."""
        zero = np.broadcast_to(self.zero, self.actual.shape)[where]
        return Case(self.actual[where], self.wrong[where], self.bounds.at(where), zero, None)


def symptoms_of(case: Case) -> list[Symptom]:
    """The symptoms that explain a wrong tensor, the most specific first."""
    with np.errstate(all="ignore"):
        found = [*_not_finite(case)]
        if case.wrong.sum() < _FEWEST:
            return found
        if (value := _only_value(case.actual)) is not None:
            return [*found, Symptom("constant", f"every element is {value:g}", value=value)]
        if found:
            return [*found, *_places(case)]
        glance = case.glance()
        if not any(each.bounds.outside(each.actual).any() for each in (glance, case)):
            # It is wrong only as a whole, or in whole channels, and such bounds fit any story.
            is_all = np.array_equal(case.wrong, differs(case.expected, case.actual))
            return [*_fitted(case)] if is_all else []
        found += [*_layout(case), *_shift(case)]
        for explain in (_clipping, _wrapping, _fitted):
            # What explains every element explains some of them, and those take no time.
            if glance is case or glance.wrong.sum() < _TELLING or any(explain(glance)):
                found += explain(case)
        return [*found, *_places(case)]


def _not_finite(case: Case) -> Iterator[Symptom]:
    if not (case.wrong & np.isfinite(case.actual)).any():
        values = case.actual[case.wrong]
        is_nan = np.isnan(values)
        what = "NaN" if is_nan.all() else "NaN or infinite" if is_nan.any() else "infinite"
        verb = "is" if values.size == 1 else "are"
        yield Symptom("nan", f"{counted(values.size, 'element')} {verb} {what}")


def _only_value(array: Array) -> float | None:
    return float(array.flat[0]) if (array == array.flat[0]).all() else None


# The right values in the wrong places


def _layout(case: Case) -> Iterator[Symptom]:
    low, high = case.bounds.low, case.bounds.high
    for end in (np.min, np.max):
        if end(case.actual) < end(low) or end(case.actual) > end(high):
            return  # These are other values, in whatever order.
    for name, arrange in _arrangements(case):
        if all(_is_arranged(case, arrange, count) for count in (_GLANCE, case.actual.size)):
            yield Symptom("layout", f"these are the right values in {name}", layout=name)
            return


def _is_arranged(case: Case, arrange: Callable[[Array], Array], count: int) -> bool:
    """Whether the first ``count`` elements in memory are those of the arranged tensor."""
    bounds = case.bounds.mapped(lambda array: arrange(array).flat[:count])
    return not bounds.outside(case.actual.flat[:count]).any()


def _arrangements(case: Case) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    """The other layouts and orders of axes, each with the function that gives it."""
    own, shape = case.layout, case.expected.shape
    if own and "C" in own:
        space = "".join(letter for letter in own if letter in "DHW")
        channels = shape[own.index("C")]
        blocked = (f"NC{space}{block}c" for block in (2, *BLOCKS) if channels % block == 0)
        for other in (f"NC{space}", f"N{space}C", *blocked):
            if other != own and {*own.upper()} - {*"0123456789"} == {*f"NC{space}"}:
                yield other, partial(relaid, source=own, target=other)
    for order in list(permutations(range(len(shape))))[1:] if len(shape) <= _MOST_AXES else ():
        yield f"the order of axes {order}", partial(np.transpose, axes=order)


def _shift(case: Case) -> Iterator[Symptom]:
    """The right values, one place further along an axis. What comes in at the edge is free."""
    shape = case.expected.shape
    glance = np.unravel_index(sampled_places(case.actual.size, _TELLING), shape) if shape else ()
    for axis, size in enumerate(shape):
        for step in (1, -1) if size > _FEWEST else ():
            later, earlier = ((slice(None),) * axis + (e,) for e in (slice(1, None), slice(-1)))
            here, there = (later, earlier) if step == 1 else (earlier, later)
            actual, bounds = case.actual[here], case.bounds.at(there)
            few = tuple(map(np.minimum, glance, np.subtract(actual.shape, 1)))
            if bounds.at(few).outside(actual[few]).any() or bounds.outside(actual).any():
                continue
            if case.wrong[here].sum() >= _FEWEST:
                noun = _noun(case.layout, axis) or f"place along axis {axis}"
                way = f"one {noun} {'late' if step == 1 else 'early'}"
                yield Symptom("shift", f"the right values come {way}", {axis: []}, step)
                return


# The wrong values


def _clipping(case: Case) -> Iterator[Symptom]:
    """Values that are clipped and should not be, or should be and are not."""
    least, most = case.actual.min(), case.actual.max()
    if not case.bounds.mapped(lambda array: np.clip(array, least, most)).outside(case.actual).any():
        is_top = (case.actual[case.wrong] == most).any()
        ends = [f"{end:g}" for end in (least, most) if (case.actual[case.wrong] == end).any()]
        text = f"the values saturate at {' and '.join(ends)}"
        yield Symptom("saturated", text, value=float(most if is_top else least))
    elif (end := _only_value(case.expected[case.wrong])) is not None:
        values = case.actual[case.wrong]
        is_below = end == case.expected.min() and (values < end).all()
        if is_below or (end == case.expected.max() and (values > end).all()):
            text = f"the values {'below' if is_below else 'above'} {end:g} are not clipped"
            yield Symptom("unclipped", text, value=end)


def _wrapping(case: Case) -> Iterator[Symptom]:
    """Integers that overflow."""
    if case.expected.dtype.kind not in "iu":
        return
    expected, actual = case.expected[case.wrong], case.actual[case.wrong]
    info, gaps = np.iinfo(expected.dtype), actual.astype("int64") - expected.astype("int64")
    if bits := next((n for n in (32, 24, 16, 8) if not (gaps % 2**n).any()), None):
        yield Symptom("wrapped", f"the values wrap at {bits} bits", value=bits)
    # A value just past one end comes back near the other, more than half the range away.
    elif np.isin(expected, (info.min, info.max)).all() and np.median(abs(gaps)) > 2**info.bits / 2:
        yield Symptom("wrapped", "the values wrap instead of saturating", value=info.bits)


def _fitted(case: Case) -> Iterator[Symptom]:
    """An offset, a factor or a truncation, whichever leaves the least."""
    inside = (case.actual.min() < case.actual) & (case.actual < case.actual.max())
    free = case.bounds.is_unclipped & inside
    if free.sum() < _FEWEST:
        free = np.isfinite(case.expected) & np.isfinite(case.actual)
    if not (free & case.wrong).any():  # A fit to right elements says nothing of the wrong ones.
        return
    real = (case.bounds.centre - case.zero)[free]
    errors = case.actual[free] - case.bounds.centre[free]
    offset, gain = float(errors.mean()), float(real @ errors / (real @ real))
    fits = [
        (errors - offset, _offset(case, offset)),
        (errors - gain * real, _scale(case, 1 + gain)),
    ]
    if case.is_whole:
        origins = (case.zero, np.zeros(()))
        towards = (np.sign(case.bounds.centre - origin)[free] / 2 for origin in origins)
        fits += [(errors + each, _truncation(case)) for each in towards]
    rest, symptoms = min(fits, key=lambda fit: np.nan_to_num(fit[0] @ fit[0], nan=np.inf))
    if rest @ rest <= (1 - _FITS) * (errors @ errors):
        yield from symptoms


def _offset(case: Case, offset: float) -> Iterator[Symptom]:
    if case.is_whole and abs(offset - round(offset)) < _NEARLY:
        offset = round(offset)
    if not _is_fit(case, lambda array: array + offset):
        return
    if case.is_whole and abs(abs(offset) - 0.5) <= _NEARLY:
        text = f"the values are rounded {'up' if offset > 0 else 'down'}, not to the nearest"
    else:
        text = f"{abs(offset):.3g} too {'high' if offset > 0 else 'low'} everywhere"
    yield Symptom("offset", text, value=offset)


def _scale(case: Case, factor: float) -> Iterator[Symptom]:
    if _is_fit(case, lambda array: case.zero + (array - case.zero) * factor):
        yield Symptom("scale", f"{factor:.4g} times the right values", value=factor)


def _truncation(case: Case) -> Iterator[Symptom]:
    if (np.abs(case.actual - case.bounds.centre) <= 1).all():
        yield Symptom("truncation", "the values are rounded towards zero, not to the nearest")


def _is_fit(case: Case, change: Callable[[Array], Any]) -> bool:
    """Whether a change explains every element, though a rounding or a clip may follow it."""
    low, high = (change(each.astype("float64")) for each in (case.bounds.low, case.bounds.high))
    low, high = np.minimum(low, high), np.maximum(low, high)
    if case.is_whole:
        low, high = np.floor(low), np.ceil(high)
    else:  # The constant was estimated, and the result was rounded once more.
        reach = np.maximum(high - low, _ESTIMATE * np.abs(change(case.expected) - case.expected))
        low, high = low - reach, high + reach
    # What should be clipped may or may not have been pulled off the clip.
    is_clipped = ~case.bounds.is_unclipped
    low = np.where(is_clipped, np.minimum(low, case.bounds.low), low)
    high = np.where(is_clipped, np.maximum(high, case.bounds.high), high)
    low, high = np.minimum(low, case.actual.max()), np.maximum(high, case.actual.min())
    return bool(((low <= case.actual) & (case.actual <= high)).all())


# The places of the wrong values


def _places(case: Case) -> list[Symptom]:
    region = [*_region(case)]
    is_unwritten = any(each.value is not None for each in region)  # That leaves nothing to explain.
    return region if is_unwritten else [*region, *_border(case)]


def _region(case: Case) -> Iterator[Symptom]:
    """Wrong elements that lie only in some rows, columns or channels."""
    for axes, where in _regions(case.wrong):
        named, value = _named(axes, case.layout), _only_value(case.actual[where])
        is_plural = len(axes) > 1 or any(len(each) > 1 for each in axes.values())
        subject = f"{named} {'are' if is_plural else 'is'}"
        if value is not None and np.isfinite(value):
            yield Symptom("region", f"{subject} not written: all {value:g}", axes, value)
            return
        if _is_confined(case, where):
            how = next((f": {each}" for each in _fitted(case.at(where))), "")
            yield Symptom("region", f"only {subject} wrong{how.removesuffix(' everywhere')}", axes)
            return


def _border(case: Case) -> Iterator[Symptom]:
    """Wrong elements that lie only at the edge of an image."""
    letters = [letter for letter, _ in layout_axes(case.layout or "")]
    spatial = [axis for axis, letter in enumerate(letters) if letter in "DHW"]
    if rim := _rim(case.wrong, spatial):
        width, where = rim
        depth, value = f"{counted(width, 'pixel')} deep", _only_value(case.actual[where])
        if value is not None:
            text = f"the border is not written, {depth}: all {value:g}"
            yield Symptom("border", text, value=width)
        elif _is_confined(case, where):
            text = f"only the border is wrong, {depth}, as from bad padding"
            yield Symptom("border", text, value=width)


def _is_confined(case: Case, where: Array) -> bool:
    """Whether a region has many wrong elements, and the others are really right.

    Elements that a clip has saved do not count. The floats elsewhere must be much nearer, and not
    merely too small to be called wrong.
    """
    shown = (case.actual != case.expected)[where] | case.bounds.is_unclipped[where]
    if case.wrong.sum() < _DENSE * shown.sum():
        return False
    if case.is_whole:
        return True
    errors = np.abs((case.actual - case.expected) / case.expected)
    inside, outside = (errors[each & np.isfinite(errors)] for each in (case.wrong, ~where))
    if not (inside.size and outside.size):
        return True
    return bool(np.median(outside) <= _CONFINED * np.median(inside))


def _regions(wrong: Array) -> Iterator[tuple[Axes, Array]]:
    """The boxes that hold every wrong element, each with its mask; those with fewer axes first."""
    confining: Axes = {}
    for axis, size in enumerate(wrong.shape):
        others = tuple(each for each in range(wrong.ndim) if each != axis)
        positions = np.flatnonzero(wrong.any(others)).tolist()
        if 2 * len(positions) <= size:
            confining[axis] = positions
    for count in range(1, len(confining) + 1):
        for chosen in combinations(confining, count):
            axes = {axis: confining[axis] for axis in chosen}
            # A description that is as long as the list of the elements explains nothing. In a
            # vector, chance alone gives ranges of two elements, so many ranges must be longer.
            ranges = sum(len(_runs(each)) for each in axes.values())
            if wrong.sum() > max(2 * ranges, 4 * (ranges - 1)):
                where = np.ones(wrong.shape, bool)
                for axis, positions in axes.items():
                    is_inside = np.isin(np.arange(wrong.shape[axis]), positions)
                    where &= along(is_inside, axis, wrong.ndim)
                yield axes, where


def _rim(wrong: Array, spatial: list[int]) -> tuple[int, Array] | None:
    """The depth and the mask of the thinnest rim that holds every wrong element.

    It has only the sides that are needed, since padding is often on two of the four. One side
    alone is no rim, but a row or a column, as a loop that stops early leaves.
    """
    shortest = min((wrong.shape[axis] for axis in spatial), default=0)
    for depth in range(1, min(_DEEPEST_RIM, shortest // 3) + 1):
        sides = []
        for axis in spatial:
            is_first = np.arange(wrong.shape[axis]) < depth
            sides += [along(each, axis, wrong.ndim) for each in (is_first, is_first[::-1])]
        counts = sum(side.astype("int8") for side in sides)
        if not (wrong & (counts == 0)).any():
            needed = [side for side in sides if (wrong & side & (counts == 1)).any()]
            where = np.zeros(wrong.shape, bool)
            for side in needed:
                where |= side
            return (depth, where) if len(needed) > 1 and not (wrong & ~where).any() else None
    return None


def _named(axes: Axes, layout: str | None) -> str:
    """Such as ``rows 30 to 31, columns 30 to 31``."""
    parts = []
    for axis, positions in axes.items():
        listed = comma_list(_runs(positions), 40)
        word, plural = _noun(layout, axis), "s" if len(positions) > 1 else ""
        parts.append(
            f"{word}{plural} {listed}" if word else f"position{plural} {listed} of axis {axis}"
        )
    return ", ".join(parts)


def _noun(layout: str | None, axis: int) -> str | None:
    """The layout's word for an axis; None if it has none, or splits it in two as NCHW4c does."""
    letters = [letter for letter, _ in layout_axes(layout or "")]
    is_split = bool(letters) and letters[axis].lower() in letters
    return None if is_split or not letters else _NOUNS.get(letters[axis])


def _runs(positions: list[int]) -> list[str]:
    """Sorted positions as ranges, such as ``0 to 3`` and ``7``."""
    groups = groupby(enumerate(positions), lambda pair: pair[1] - pair[0])
    runs = ([at for _, at in group] for _, group in groups)
    return [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]

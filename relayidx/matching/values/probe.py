"""Two programs, evaluated on one input: which tensors of one are close to which of the other.

Only a sample of each tensor is kept, so this needs no more memory than one evaluation does.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from relayidx import limits
from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.digits import is_rounded
from relayidx.graph.layouts import Relayout, Shape, layout_of, likely_relayouts
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import Quantization, quantization_of
from relayidx.interpret.feed import Feed, conformed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import Stopped, leaves
from relayidx.matching.values.conversions import Conversion
from relayidx.ops.arrays import Array, relaid
from relayidx.tensors import is_narrow_float

_SAMPLE = 512  # So many elements tell a distance to within a few percent of itself.
_MOST_NEIGHBOURS = 200  # It bounds the memory for a program with thousands of alike tensors.
_UNRELATED = 0.5  # The distance of two tensors that have nothing to do with each other is 0.7.
_PLAIN_VALUES = 3  # A sign, a mask or a saturated activation has no more, whatever its input.
_FEW_ELEMENTS = 8  # A smaller tensor, such as a score, may have that few by its size alone.
_ROUND_STEP = 2**-8  # Constants such as 0.5 and 6 are multiples of it, and computed reals are not.

Given = Callable[[Node], Any]
Values = Iterable[tuple[TensorRef, Array]]


class Held(NamedTuple):
    """What is at hand of two programs.

    ``given`` loads inputs and constants. ``evaluated`` has all the tensors of both, if they were
    already computed here from one input, and then neither is evaluated again.
    """

    given: Mapping[Node, Callable[[], Array]]
    evaluated: tuple[Mapping[TensorRef, Array], Mapping[TensorRef, Array]] | None = None


class Neighbour(NamedTuple):
    """A tensor of a that is close to one of b. ``order`` is its place in a's execution."""

    distance: float
    order: int
    ref: TensorRef
    conversion: Conversion


class _Row(NamedTuple):
    """The sample of a tensor of a, in the units of ``quantization`` if it has one."""

    order: int
    ref: TensorRef
    quantization: Quantization | None
    sample: Array


class Probe:
    """The distances between the tensors of two programs on one input.

    ``near`` has the neighbours of each tensor of b, the nearest first.

    ``nearest`` has the distance from each tensor of a to the nearest one of b. A tensor is in
    neither if it was not computed, or if its value could be a coincidence. ``extremes`` has the
    least and the greatest element of each of the latter.
    """

    def __init__(self, a: Module, b: Module, inputs: dict[Node, Node], held: Held) -> None:
        self.given = _one_input(a, inputs, held)
        self._evaluated = dict(zip((a, b), held.evaluated or (), strict=False))
        self.extremes: dict[TensorRef, Array] = {}
        self.near: dict[TensorRef, list[Neighbour]] = {}
        self.nearest: dict[TensorRef, float] = {}
        self.stopped: dict[Module, Stopped] = {}  # Where each program first lacks a value.
        self._rows: dict[Shape, list[_Row]] = defaultdict(list)
        self._integers: dict[TensorRef, list[tuple[Shape, Conversion, Array]]] = defaultdict(list)
        self.has_narrow_floats = False
        for order, (ref, array) in enumerate(self._telling(a, set(a.main.params))):
            self.nearest[ref] = math.inf
            for units in _units(ref):
                sample = _sample(array, sampled_places(array.size), units)
                self._rows[array.shape].append(_Row(order, ref, units, sample))
        self._samples = {s: np.stack([r.sample for r in rows]) for s, rows in self._rows.items()}
        if self._rows:
            for ref, array in self._telling(b, set()):
                self._look(ref, array)

    def values(self, module: Module) -> Values:
        """The tensors of either program on the one input, in the order of execution."""
        held = self._evaluated.get(module)
        return self._computed(module) if held is None else held.items()

    def _computed(self, module: Module) -> Values:
        try:
            for each in interpret(module.main, self.given):
                for field, leaf in enumerate(leaves(each.value)):
                    if isinstance(leaf, Stopped) and flow.has_line(each.node):
                        self.stopped.setdefault(module, leaf)
                    elif isinstance(leaf, np.ndarray):
                        at = field if isinstance(each.value, tuple) else None
                        yield TensorRef(each.node, at), leaf
        except LimitError as error:  # What came before still counts.
            self.stopped.setdefault(module, Stopped(module.main, str(error)))

    def _telling(self, module: Module, inputs: set[Node]) -> Values:
        """The values that can be told from others. Only the extremes of the rest are kept."""
        values = self.values(module)
        made = (each for each in values if flow.has_line(each[0].node) or each[0].node in inputs)
        for ref, array in islice(made, limits.PROBED_VALUES):
            if ref.source != ref or not array.size:
                continue
            if _is_telling(array):
                self.has_narrow_floats |= is_narrow_float(array.dtype)
                yield ref, array
            else:
                self.extremes[ref] = np.array([array.min(), array.max()], "float64")

    def constant(self, node: Node) -> Array | None:
        """The value of a constant of either program, even if only a run holds it."""
        if node.source.kind != "constant":
            return None
        given: Array | None = self.given(node.source)
        return node.source.value if given is None else given

    def knows(self, ref: TensorRef) -> bool:
        """Whether a tensor of either program could be computed."""
        return ref in self.near or ref in self.nearest or ref in self.extremes

    def distance(self, ref: TensorRef, original: TensorRef) -> float:
        """How far a tensor of b is from one of a; infinite if they are unrelated."""
        near = (each.distance for each in self.near.get(ref, ()) if each.ref == original)
        if ref in self.extremes and original in self.extremes:
            are_alike = np.allclose(self.extremes[ref], self.extremes[original], equal_nan=True)
            return 0 if are_alike else math.inf
        return min(near, default=math.inf)

    def look_again(self, ref: TensorRef, units: Quantization) -> None:
        """Add the neighbours of an integer tensor of b, now that its one scale is known."""
        (scale,), (zero_point,) = units.scale, units.zero_point
        for shape, how, sample in self._integers.pop(ref, ()):
            self._add(ref, shape, replace(how, of_b=units), (sample - zero_point) * scale)

    def _look(self, ref: TensorRef, array: Array) -> None:
        """Find the neighbours of a tensor of b, in each layout and in each of its units."""
        self.near[ref], all_units = [], _units(ref)
        layout = layout_of(ref)
        for shape in (each for each in self._rows if math.prod(each) == array.size):
            relayouts: list[Relayout | None] = [*likely_relayouts(layout, array.shape, shape)]
            is_packed = layout is not None and not layout.isalpha()
            if shape == array.shape or not is_packed:  # Nothing reshapes a packed tensor.
                relayouts.insert(0, None)
            for relayout in relayouts:
                if relayout:
                    how, places = Conversion(relayout), _relaid_places(array.shape, relayout)
                else:
                    how = Conversion(shape=None if shape == array.shape else shape)
                    places = sampled_places(array.size)
                for units in all_units:
                    self._add(ref, shape, replace(how, of_b=units), _sample(array, places, units))
                if array.dtype.kind in "iu" and all_units == [None]:
                    self._integers[ref].append((shape, how, _sample(array, places)))

    def _add(self, ref: TensorRef, shape: Shape, how: Conversion, sample: Array) -> None:
        distances, near = _distances(self._samples[shape], sample), self.near[ref]
        for at in np.flatnonzero(distances < _UNRELATED):
            order, other, of_a, _ = self._rows[shape][at]
            if how.relayout and _is_a_mere_guess(ref, other, how.relayout):
                continue
            if not of_a or of_a != how.of_b:  # In equal units, the integers are compared.
                near.append(Neighbour(distances[at], order, other, replace(how, of_a=of_a)))
                self.nearest[other] = min(self.nearest[other], distances[at])
        self.near[ref] = sorted(near, key=lambda each: each[:2])[:_MOST_NEIGHBOURS]


def _is_a_mere_guess(ref: TensorRef, original: TensorRef, relayout: Relayout) -> bool:
    """Whether neither shapes nor operators show two layouts. A wrong transpose looks the same."""
    if not (ref.type and original.type and ref.type.shape == original.type.shape):
        return False
    stated = layout_of(ref), layout_of(original)
    # Beside one that is stated, a tensor without a layout is taken to have its channels first.
    ends = zip(stated, relayout, strict=True)
    return not all(own == end if own else end.startswith("NC") for own, end in ends)


def _one_input(a: Module, inputs: dict[Node, Node], held: Held) -> Given:
    """What both programs are evaluated on: the inputs of a run if at hand, or else random ones."""
    random = Feed(a.main, {}, seed=0)
    pairs = {each: (x, y) for y, x in inputs.items() for each in (x, y)}
    first_input, in_full = a.main.params[:1], _scalars_in_full(a)

    def given(node: Node) -> Any:
        if node.kind == "constant" and flow.is_held(node):
            # The text is the program; a device may have been given other weights.
            return in_full.get(node.text) if is_rounded(node) else None
        x, y = pairs.get(node, (node, node))
        array = load() if (load := held.given.get(x) or held.given.get(y)) else None
        # Zeros, as from a warm-up run, would make most tensors alike.
        is_blank = array is not None and x in first_input and not array.any()
        with suppress(RelayIdxError):  # It does not fit this program.
            array = random(x) if node in pairs and (array is None or is_blank) else array
            return None if array is None else conformed(array, node.type, node)
        return None

    return given


def _scalars_in_full(a: Module) -> dict[str, Any]:
    """The float scalars of a, by the six digits that b's text may have of them.

    The other digits can flip a rounding, after which no quantized value would be equal.
    """
    found = defaultdict(set)
    for node in a.walk():
        if node.kind == "constant" and node.dtype == "float32" and not flow.is_stored(node):
            value = float(node.value or 0)
            found[f"{value:g}f"].add(value)
    return {text: np.array(min(same), "float32") for text, same in found.items() if len(same) == 1}


def _is_telling(array: Array) -> bool:
    """Whether an equal tensor is more than chance, as it is not for zeros, masks and overflows."""
    distinct = np.unique(_sample(array, sampled_places(array.size)))
    if not np.isfinite(distinct).all():
        return False
    has_odd_digits = bool((distinct % _ROUND_STEP).any())
    return len(distinct) > _PLAIN_VALUES or (array.size < _FEW_ELEMENTS and has_odd_digits)


def _units(ref: TensorRef) -> list[Quantization | None]:
    """The units in which to try a tensor: as it is and, if it is quantized, as real numbers."""
    quantization = quantization_of(ref)
    return [None, quantization] if quantization else [None]


def _sample(array: Array, places: Array, units: Quantization | None = None) -> Array:
    sample = np.asarray(array.flat[places], "float64")
    if units is None:
        return sample
    scale, zero_point = (np.broadcast_to(p, array.shape).flat[places] for p in units.against(array))
    return np.asarray((sample - zero_point) * scale)


@lru_cache(maxsize=256)
def _relaid_places(shape: Shape, relayout: Relayout) -> Array:
    """Where the sampled elements of the other layout lie in this one."""
    size = math.prod(shape)
    return np.asarray(relaid(np.arange(size).reshape(shape), *relayout).flat[sampled_places(size)])


@lru_cache(maxsize=256)
def sampled_places(size: int) -> Array:
    """The elements by which two tensors of this size are compared."""
    return np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False)


def _distances(rows: Array, sample: Array) -> Array:
    """The typical relative error of an element, from 0 to about 1.

    Each element counts alike, so that a huge attention mask hides nothing, and is measured from
    the median, so that a zero point does not make all tensors look close.
    """
    centre = np.sort(sample)[len(sample) // 2]
    sizes = np.abs(sample - centre)
    distinct = np.unique(sizes)
    # Beside a large median, rounding alone would look like a large error.
    typical = max(distinct[len(distinct) // 2], abs(centre) / 10, 1e-300)
    errors, scales = rows - sample, rows - centre
    np.maximum(np.abs(scales, out=scales), sizes, out=scales)
    errors /= np.add(scales, typical, out=scales)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", errors, errors) / len(sample)))

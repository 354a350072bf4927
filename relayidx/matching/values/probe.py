"""Two programs, evaluated on one input: which tensors of one are close to which of the other.

Only a sample of each tensor is kept, so this needs no more memory than one evaluation does.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from relayidx import limits
from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.interpret.feed import Feed, conformed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import Stopped, leaves
from relayidx.matching.values.conversions import Conversion
from relayidx.matching.values.layouts import Shape, likely_relayouts
from relayidx.matching.values.quantization import Quantization, quantization_of
from relayidx.ops.arrays import Array, relaid

Given = Callable[[Node], Any]
Held = Mapping[Node, Callable[[], Array]]  # What loads an input or a constant of either program.

_SAMPLE = 512
_MOST_NEIGHBOURS = 200
_UNRELATED = 0.5  # The distance of two tensors that have nothing to do with each other is 0.7.


class Neighbour(NamedTuple):
    """A tensor of a. ``order`` is its place in a's execution."""

    distance: float
    order: int
    ref: TensorRef
    conversion: Conversion


class _Row(NamedTuple):
    order: int
    ref: TensorRef
    quantization: Quantization | None
    sample: Array


class Probe:
    """The distances between the tensors of two programs on one input.

    ``near`` has the neighbours of each tensor of b, the nearest first.

    ``nearest`` has the distance from each tensor of a to the nearest one of b. A tensor is in
    neither if it was not computed, or if its value could be a coincidence.
    """

    def __init__(self, a: Module, b: Module, inputs: dict[Node, Node], held: Held) -> None:
        given = _one_input(a, inputs, held)
        self.near: dict[TensorRef, list[Neighbour]] = {}
        self.nearest: dict[TensorRef, float] = {}
        self.stopped: dict[Module, Stopped] = {}  # Where each program first lacks a value.
        self._rows: dict[Shape, list[_Row]] = defaultdict(list)
        self._shapes: dict[int, list[Shape]] = defaultdict(list)
        for order, (ref, array) in enumerate(self._telling_tensors(a, given, with_inputs=True)):
            self.nearest[ref] = math.inf
            for quantization, view in _views(ref, array):
                self._rows[array.shape].append(_Row(order, ref, quantization, _sample(view)))
        self._samples = {s: np.stack([r.sample for r in rows]) for s, rows in self._rows.items()}
        for shape in self._rows:
            self._shapes[math.prod(shape)].append(shape)
        for ref, array in self._telling_tensors(b, given) if self._rows else ():
            found = sorted(self._neighbours(ref, array), key=lambda each: each[:2])
            self.near[ref] = found[:_MOST_NEIGHBOURS]
            for each in found:
                self.nearest[each.ref] = min(self.nearest[each.ref], each.distance)

    def _telling_tensors(
        self, module: Module, given: Given, with_inputs: bool = False
    ) -> Iterator[tuple[TensorRef, Array]]:
        inputs = set(module.main.params) if with_inputs else set()
        values = interpret(module.main, given)
        computed = (each for each in values if flow.has_line(each.node) or each.node in inputs)
        try:
            for each in islice(computed, limits.PROBED_VALUES):
                for field, leaf in enumerate(leaves(each.value)):
                    ref = TensorRef(each.node, field if isinstance(each.value, tuple) else None)
                    if isinstance(leaf, Stopped):
                        self.stopped.setdefault(module, leaf)
                    elif isinstance(leaf, np.ndarray) and ref.source == ref and _is_telling(leaf):
                        yield ref, leaf
        except LimitError as error:  # What came before still counts.
            self.stopped.setdefault(module, Stopped(module.main, str(error)))

    def _neighbours(self, ref: TensorRef, array: Array) -> Iterator[Neighbour]:
        for of_b, view in _views(ref, array):
            for shape in self._shapes.get(array.size, ()):
                as_it_is = [None] if shape == array.shape else []
                for relayout in (*as_it_is, *likely_relayouts(ref, array.shape, shape)):
                    sample = _sample(relaid(view, *relayout) if relayout else view)
                    distances = _distances(self._samples[shape], sample)
                    for at in np.flatnonzero(distances < _UNRELATED):
                        order, other, of_a, _ = self._rows[shape][at]
                        if not of_a or of_a != of_b:  # In equal units, the integers are compared.
                            conversion = Conversion(relayout, of_a, of_b)
                            yield Neighbour(distances[at], order, other, conversion)


def _one_input(a: Module, inputs: dict[Node, Node], held: Held) -> Given:
    """The inputs that both programs have are those of a run if they are at hand, or else random."""
    random = Feed(a.main, {}, seed=0)
    pairs = {each: (x, y) for y, x in inputs.items() for each in (x, y)}
    first_input = a.main.params[:1]

    def given(node: Node) -> Any:
        if node.kind == "constant" and flow.is_held(node):
            return None  # The text is the program; a device may have been given other weights.
        x, y = pairs.get(node, (node, node))
        array = load() if (load := held.get(x) or held.get(y)) else None
        is_blank = array is not None and x in first_input and not array.any()
        with suppress(RelayIdxError):  # It does not fit this program.
            array = random(x) if node in pairs and (array is None or is_blank) else array
            return None if array is None else conformed(array, node.type, node)
        return None

    return given


def _is_telling(array: Array) -> bool:
    """Whether an equal tensor is more than chance, as it is not for zeros, masks and overflows."""
    distinct = np.unique(_sample(array))
    if not np.isfinite(distinct).all():
        return False
    return len(distinct) > 3 or (array.size < 8 and bool((distinct * 256 % 1).any()))


def _views(ref: TensorRef, array: Array) -> Iterator[tuple[Quantization | None, Array]]:
    yield None, array
    if quantization := quantization_of(ref):
        yield quantization, quantization.real(array)


def _sample(array: Array) -> Array:
    return np.asarray(array.flat[_places(array.size)], "float64")


@lru_cache(maxsize=256)
def _places(size: int) -> Array:
    return np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False)


def _distances(rows: Array, sample: Array) -> Array:
    """The typical relative error of an element, from 0 to about 1.

    Each element counts alike, so that a huge attention mask hides nothing, and is measured from
    the median, so that a zero point does not make all tensors look close.
    """
    centre = np.median(sample)
    rows, sample = rows - centre, sample - centre
    typical = max(np.median(np.unique(np.abs(sample))), abs(centre) / 10, 1e-300)
    errors = (rows - sample) / (np.maximum(np.abs(rows), np.abs(sample)) + typical)
    return np.asarray(np.sqrt(np.mean(errors**2, axis=1)))

"""The arithmetic to which a device is held: what its user says, and what its values show."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from relayidx.debug.verdicts.tape import Stretch, Traced
from relayidx.debug.verdicts.tolerance import Tolerance
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.metrics import differs
from relayidx.ops import OPERATORS, family_of
from relayidx.ops.arrays import Array, widened
from relayidx.runs.device import UNDESCRIBED, Device
from relayidx.tensors import DType, float_info, is_float, numpy_dtype
from relayidx.words import counted, index_in, shortened, unprefixed

FLOAT32, FLOAT16, BFLOAT16 = map(numpy_dtype, ("float32", "float16", "bfloat16"))
_GLANCE = 64  # So many elements nearly always show that a tensor needs all of float32.


@dataclass(frozen=True)
class Arithmetic:
    """How a device computes one stretch.

    ``precision`` is the float in which it holds values, where that is coarser than the text's, and
    ``accumulator`` the one in which it sums, if that is another. The calls in ``tolerances`` are
    held to those. With ``winograd``, small convolutions may use that algorithm.
    """

    precision: DType | None = None
    accumulator: DType | None = None
    tolerances: Mapping[Node, Tolerance] = field(default_factory=dict)
    winograd: bool = False

    def held_as(self, dtype: DType) -> DType:
        """The type that a value of this type really has."""
        return coarsest([dtype, self.precision])

    def overflows(self, values: Array) -> Array:
        """The elements that are too large for the type in which they are held."""
        if not is_float(values.dtype):
            return np.zeros(values.shape, bool)
        return np.asarray(np.abs(widened(values)) > self.largest(values.dtype))

    def largest(self, dtype: DType) -> float:
        """The value at which a float of this type saturates, if it does not become infinite."""
        return float(float_info(self.held_as(dtype)).max)


def coarsest(dtypes: Iterable[DType | None]) -> DType:
    """The float with the fewest digits among these; float32 if there is none."""
    floats = (each for each in dtypes if each is not None)
    return max(floats, key=lambda each: float(float_info(each).eps), default=FLOAT32)


class Arithmetics:
    """The arithmetic for each stretch of one run. It learns the device's precision as it goes.

    A device that stores float16 or bfloat16 gives only values of that type, even if its SDK widens
    them. That counts once a tensor passes with it. ``saved_as`` are the types that files state.
    """

    def __init__(
        self,
        device: Device = UNDESCRIBED,
        module: Module | None = None,
        saved_as: Iterable[DType] = (),
    ) -> None:
        self._stated = numpy_dtype(device.precision) if device.precision else None
        self._accumulator = numpy_dtype(device.accumulator) if device.accumulator else None
        self._known, self._counts = set(saved_as), Counter[DType | None]()
        self.tolerances, self._idle = tolerances_by_node(device, module) if module else ({}, [])

    @property
    def precision(self) -> DType | None:
        """The coarsest float that the device is known to use instead of float32."""
        found = self._stated or coarsest(self._known)
        return None if found == FLOAT32 else found

    @property
    def is_open(self) -> bool:
        """Whether nothing is known of its precision."""
        return not (self._stated or self._known)

    def of(self, stretch: Stretch, actual: Array | None = None) -> Arithmetic:
        """The arithmetic that a stretch is held to, given what the device made of it."""
        precision = (
            self.precision if self._stated or actual is None else self._shown(stretch, actual)
        )
        # No device is built to sum in bfloat16, whose eight bits stall after some hundred terms.
        usual = FLOAT32 if precision == BFLOAT16 else None
        return Arithmetic(precision, self._accumulator or usual, self.tolerances)

    def looser(self, arithmetic: Arithmetic) -> Iterator[Arithmetic]:
        """The other ways in which a correct device may compute, unless its user rules them out."""
        if self._accumulator != FLOAT32:
            if not self._accumulator and arithmetic.accumulator:
                yield replace(arithmetic, accumulator=None)
            yield replace(arithmetic, winograd=True)

    def learn(self, arithmetic: Arithmetic, actual: Array) -> None:
        """Take note that a tensor is right by this arithmetic."""
        if actual.dtype == FLOAT32 and not self._stated:
            precision = arithmetic.precision
            stored = precision if precision and _fits(actual, precision) else None
            self._counts[stored] += 1
            if stored:
                self._known.add(stored)

    def notes(self) -> list[str]:
        """The notes on tolerances that were not used, and on narrow floats that were found."""
        notes = [f"the tolerance for {shortened(key)} applies to no call" for key in self._idle]
        for dtype in sorted(self._known - {self._stated}, key=str):
            count = counted(self._counts[dtype], "value") if self._counts[dtype] else "values"
            notes.append(f"the run has {count} in {dtype}, and so is held to {dtype} there")
        return notes

    def _shown(self, stretch: Stretch, actual: Array) -> DType | None:
        """The narrow type of the result, or else of the operands, or else of most of the run."""
        for dtype in (*self._known, BFLOAT16, FLOAT16):
            # Whole numbers fit every type, and then the right values do too.
            if _fits(actual, dtype) and (
                dtype in self._known or not _fits(stretch.expected, dtype)
            ):
                return dtype
        data = [entry.operands[0] for entry in stretch.entries if entry.operands]
        recorded = [e for e in data if isinstance(e, np.ndarray) and not isinstance(e, Traced)]
        for dtype in self._known:
            is_usual = 2 * self._counts[dtype] > self._counts.total()
            if is_usual or any(_fits(each, dtype) for each in recorded):
                return dtype
        return None


def narrowest_float(array: Array) -> DType:
    """The coarsest float that holds all the values of a float array."""
    return next((each for each in (BFLOAT16, FLOAT16) if _fits(array, each)), array.dtype)


def _fits(array: Array, dtype: DType) -> bool:
    """Whether a float32 array has only values of a narrower type."""
    if array.dtype != FLOAT32:
        return False
    with np.errstate(all="ignore"):
        parts = (array.flat[:: array.size // _GLANCE + 1], array)
        return not any(differs(each, each.astype(dtype).astype(FLOAT32)).any() for each in parts)


def names_a_node(key: int | str, module: Module | None = None) -> bool:
    """Whether the key of a tolerance is that of a node, and not an operator or a composite."""
    name = str(key)
    if module is not None and module.language == "Relax" and name in module:
        return True
    is_spelled_as_one = unprefixed(name) != name or index_in(name) is not None
    return is_spelled_as_one or bool(re.fullmatch(r"result|(result|branch \d+) of .+", name))


def tolerances_by_node(device: Device, module: Module) -> tuple[dict[Node, Tolerance], list[str]]:
    """The tolerance of each call that has one, and the names that mean nothing here.

    A node goes before a composite or a TIR function, and that before an operator.
    """
    calls = [node for node in module.find() if node.kind == "call"] if device.tolerances else []
    by_kind: list[dict[Node, Tolerance]] = [{}, {}, {}]
    idle = []
    for key, given in device.tolerances.items():
        name = str(key)
        is_node = names_a_node(key, module)
        if is_node and name not in module:
            raise RelayIdxError(f"there is a tolerance for {name}, which {module.name} lacks")
        named = (
            [call for call in calls if name in _operator_names(call)],
            [node for call in calls for node in _ends_of(call, name)],
            [module[name]] if is_node else [],
        )
        if is_node and {*named[0], *named[1]} - {module[name]}:
            how = f'write "main:{name}" for the binding, or else "R.{name}" or "@{name}"'
            raise RelayIdxError(f"the tolerance for {name} may mean a binding or calls; {how}")
        for table, nodes in zip(by_kind, named, strict=True):
            table.update({node.source: Tolerance(**given) for node in nodes})
        if not any(named) and name not in OPERATORS:
            idle.append(name)
    return by_kind[0] | by_kind[1] | by_kind[2], idle


def _operator_names(call: Node) -> tuple[str, ...]:
    return (call.op, f"R.{call.op}", family_of(call.operator or "")) if call.op else ()


def _ends_of(call: Node, name: str) -> list[Node]:
    """The nodes that give a call's value, if it runs the composite or TIR function of this name."""
    if call.target and call.target.composite == name:  # Several calls may share it.
        return [call, call.target.result or call]
    return [call] if flow.calls_tir(call) and call.symbol == name.removeprefix("@") else []

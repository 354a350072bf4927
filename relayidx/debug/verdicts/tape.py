"""A record of the calls that made a value, so that they can be computed again in another way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from relayidx.graph import flow
from relayidx.graph.attributes import for_record
from relayidx.graph.node import Node
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, OpCall, facts_of
from relayidx.ops.arrays import Array, mapped
from relayidx.ops.registry import computed
from relayidx.tensors import DType


@dataclass(eq=False, slots=True)
class TapedCall:
    """One call of an operator. Those of its ``operands`` that other calls made are Traced."""

    node: Node
    call: OpCall
    operands: tuple[Any, ...]
    value: Any

    @property
    def facts(self) -> Fact:
        return facts_of(self.call.op)

    @property
    def written(self) -> list[Node]:
        """The node of each operand; none if it is one step of a TIR function."""
        return [] if flow.calls_tir(self.node) else for_record(self.node, self.node.operands)

    @property
    def name(self) -> str:
        """Its operator, as the text spells it."""
        is_own = self.call.op == self.node.operator
        return (is_own and self.node.op) or self.call.op

    @property
    def sources(self) -> Iterator[TapedCall]:
        for operand in self.operands:
            parts = operand if isinstance(operand, tuple) else (operand,)
            yield from (part.entry for part in parts if isinstance(part, Traced))


class Traced(np.ndarray[Any, Any]):
    """An array that knows the call that made it, and which field of that call's result it is."""

    entry: TapedCall
    field: int | None


def taped(node: Node, call: OpCall) -> Any:
    """The value of a call, as Traced arrays. The tape lives as long as they do."""
    operands = tuple(call.operands)
    plain = call.with_operands(mapped(np.asarray, operands))
    entry = TapedCall(node, plain, operands, computed(plain))

    def traced(array: Array, field: int | None) -> Traced:
        view = array.view(Traced)
        view.entry, view.field = entry, field
        return view

    if isinstance(entry.value, tuple):
        return tuple(traced(array, field) for field, array in enumerate(entry.value))
    return traced(entry.value, None)


# Given an entry, and its call if an operand has changed, this returns the new value.
Redo = Callable[[TapedCall, OpCall], Any]


class Stretch:
    """The calls between some recorded values and one more, in the order of execution."""

    def __init__(self, result: Array) -> None:
        self._result = result
        ends = [result.entry] if isinstance(result, Traced) else []
        self.entries = list(postorder(ends, lambda entry: entry.sources))
        self.expected = np.asarray(result)

    @property
    def dtypes(self) -> set[DType]:
        """The data types of the calls' results."""
        return {each.value.dtype for each in self.entries if isinstance(each.value, np.ndarray)}

    def with_value(self, changed: TapedCall, value: Any) -> Stretch:
        """The stretch in which one call has another Traced ``value``, and the later ones follow."""
        values = {changed: value}
        for entry in self.entries:
            if any(source in values for source in entry.sources):
                operands = _current(entry.operands, values)
                values[entry] = taped(entry.node, entry.call.with_operands(operands))
        return Stretch(_current(self._result, values))

    def redone(self, redo: Redo) -> Array:
        """The result if ``redo`` gives the value of each call.

        It gets the entry's own call, and not a copy, as long as no operand has changed.
        """
        changed: dict[TapedCall, Any] = {}
        for entry in self.entries:
            call = entry.call
            if any(source in changed for source in entry.sources):
                call = call.with_operands(mapped(np.asarray, _current(entry.operands, changed)))
            if (value := redo(entry, call)) is not entry.value:
                changed[entry] = value
        return np.asarray(_current(self._result, changed))


def _current(value: Any, changed: dict[TapedCall, Any]) -> Any:
    """An array or tuples of them, with the new values of the calls that have ``changed``."""
    if isinstance(value, tuple):
        return tuple(_current(each, changed) for each in value)
    if not (isinstance(value, Traced) and value.entry in changed):
        return value
    return changed[value.entry] if value.field is None else changed[value.entry][value.field]


def value_of(entry: TapedCall, call: OpCall) -> Any:
    """The value of the entry's call or of a copy, computed only if it is not at hand."""
    return entry.value if call is entry.call else computed(call)


def unrounded(call: OpCall, dtype: str = "float64") -> Array:
    """The real numbers that a call rounds to its integers."""
    return np.asarray(computed(replace(call, rounds=False)), dtype)

"""What a model is made of: its operators, their work and their weights."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from relayidx.errors import counted, shortened
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node
from relayidx.interpret.attributes import attributes_of
from relayidx.interpret.inference import typed
from relayidx.ir.types import TensorType, byte_size, flattened
from relayidx.ir.walk import postorder
from relayidx.ops import OPERATORS, Fact, UnknownError, op_call, record_of
from relayidx.ops.dims import product
from relayidx.ops.registry import MISFITS

# TVM's names for the operands that training sets. An input that is only these is a weight.
_LEARNED = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "alpha")


@dataclass(frozen=True, slots=True)
class OperatorCount:
    """The calls of one operator with the same ``dtypes``, which are its operands' and its result's.

    ``macs`` are their multiply-accumulates, and ``offloaded`` counts the calls in partitions.
    A weight's bytes count once, for the first operator that reads it.
    """

    op: str
    dtypes: tuple[str, ...]
    count: int
    macs: int
    weight_bytes: int
    offloaded: int


@dataclass(frozen=True)
class Summary:
    """A model's ``operators``, those with the most work first, and their totals.

    ``offloaded_calls`` and ``offloaded_macs`` are shares from 0 to 1. The ``notes`` say what could
    not be counted, and so is not in the totals.
    """

    operators: list[OperatorCount]
    calls: int
    macs: int
    weight_bytes: int
    offloaded_calls: float
    offloaded_macs: float
    notes: list[str]


class _Runs(NamedTuple):
    """How often a function runs, and how many of those times inside a partition."""

    total: int = 0
    offloaded: int = 0


def summary(module: Module) -> Summary:
    """Which operators a model runs, how often, and their multiply-accumulates and weights.

    A function counts once for each time that it is called.
    """
    return _Counter(typed(module)).summary()


def macs_by_call(module: Module) -> dict[Node, int] | None:
    """For each call in the main function, with all that it calls; None unless all are counted."""
    counter = _Counter(module)
    if counter.summary().notes:
        return None

    def inner(call: Node) -> list[Node]:
        return call.target.calls if call.target else []

    macs: dict[Node, int] = {}
    for call in postorder(module.main.calls, inner):
        macs[call] = counter.macs.get(call, 0) + sum(macs[each] for each in inner(call))
    return {call: macs[call] for call in module.main.calls}


class _Counter:
    def __init__(self, module: Module) -> None:
        self._main = module.main
        self._rows: dict[tuple[str, tuple[str, ...]], Counter[str]] = defaultdict(Counter)
        self._doubts: dict[str, list[Node]] = defaultdict(list)
        self._weights: set[Node] = set()
        self._offloaded_macs = 0
        self.macs: dict[Node, int] = {}
        for function, runs in self._functions():
            for call in function.calls:
                if not (call.target or flow.is_constructor(call)):
                    self._count(call, runs)

    def _functions(self) -> Iterator[tuple[Function, _Runs]]:
        """Those that run, each after all that call it."""

        def called(function: Function) -> list[Function]:
            return [call.target for call in function.calls if call.target]

        runs: dict[Function, _Runs] = defaultdict(_Runs, {self._main: _Runs(1)})
        done = set()
        for function in reversed([*postorder([self._main], called)]):
            total, offloaded = runs[function]
            offloaded = total if function.compiler else offloaded
            done.add(function)
            for callee in called(function):
                if callee in done:
                    self._doubts["counted one turn of the loop in"].append(callee)
                runs[callee] = _Runs(runs[callee].total + total, runs[callee].offloaded + offloaded)
            yield function, _Runs(total, offloaded)

    def _count(self, call: Node, runs: _Runs) -> None:
        if call.op is None or call.symbol:
            self._doubts["could not see what runs in"].append(call)
            return
        if call.owner and call.owner.kind in ("if", "match"):
            self._doubts["counted every branch of"].append(call.owner)
        record, operands = record_of(call.op), flow.shown_operands(call)
        data = operands[: record.first_scale]
        row = self._rows[call.op, (*_dtypes(data), (_dtypes([call]) or ["?"])[0])]
        macs = self.macs[call] = self._macs(call)
        row.update(count=runs.total, macs=macs * runs.total, offloaded=runs.offloaded)
        row.update(weight_bytes=self._new_weight_bytes(operands))
        self._offloaded_macs += macs * runs.offloaded

    def _macs(self, call: Node) -> int:
        op, record = call.op or "", record_of(call.op)
        if op not in OPERATORS:
            self._doubts[f"do not know the work of {shortened(op)}, in"].append(call)
        if Fact.MULTIPLIES not in record.facts or not record.addends:
            return 0
        types = [each.type for each in flow.shown_operands(call)]
        try:
            addends = record.addends(op_call(op, types, attributes_of(call, types), lambda _: None))
        except (UnknownError, *MISFITS):
            addends = None
        macs = None if call.shape is None else product([addends, *call.shape])
        if not isinstance(macs, int):
            self._doubts["the shapes are too open to count the multiply-accumulates of"].append(
                call
            )
        return macs if isinstance(macs, int) else 0

    def _new_weight_bytes(self, operands: list[Node]) -> int:
        total = 0
        for node in postorder(operands, _passed_for):
            if node not in self._weights and self._is_weight(node):
                self._weights.add(node)
                total += (size := byte_size(node.type)) or 0
                if size is None:
                    self._doubts["do not know the size of"].append(node)
        return total

    def _is_weight(self, node: Node) -> bool:
        if node.name is None or node.owner is not self._main or flow.let_value(node):
            return flow.is_stored(node)
        uses = [use for each in postorder([node], _receivers) for use in each.uses]
        roles = [(record_of(user.op).positions, at) for user, at in uses if not user.target]
        return bool(roles) and all(at is not None and at in map(n.get, _LEARNED) for n, at in roles)

    def summary(self) -> Summary:
        rows = [
            OperatorCount(
                *key, *(row[name] for name in ("count", "macs", "weight_bytes", "offloaded"))
            )
            for key, row in self._rows.items()
        ]
        rows.sort(key=lambda row: (-row.macs, -row.weight_bytes, -row.count, row.op))
        calls, macs = sum(row.count for row in rows), sum(row.macs for row in rows)
        return Summary(
            rows,
            calls,
            macs,
            sum(row.weight_bytes for row in rows),
            sum(row.offloaded for row in rows) / max(calls, 1),
            self._offloaded_macs / max(macs, 1),
            [f"{doubt} {_listed(nodes)}" for doubt, nodes in self._doubts.items()],
        )


def _passed_for(node: Node) -> list[Node]:
    """What stands behind an operand: a tuple's fields, a let's value, a parameter's arguments."""
    owner = node.owner if node.name is not None else None
    if isinstance(owner, Function) and node in (params := owner.params):
        passed = (flow.arguments_of(call) or [] for call in owner.callers)
        return [each[params.index(node)] for each in passed if len(each) == len(params)]
    return node.dependencies if node.kind in ("tuple", "var") else []


def _receivers(node: Node) -> Iterator[Node]:
    """The parameters for which it is passed."""
    for user, position in node.uses:
        if user.target and position is not None and position < len(user.target.params):
            yield user.target.params[position]


def _dtypes(nodes: Iterable[Node]) -> list[str]:
    types = (each for node in nodes for each in flattened(node.type))
    return list(
        dict.fromkeys(each.dtype if isinstance(each, TensorType) else "?" for each in types)
    )


def _listed(nodes: list[Node]) -> str:
    names = list(dict.fromkeys(map(str, nodes)))
    return shortened(", ".join(names)) + (f" ({counted(len(names), 'node')})" if names[3:] else "")

"""What a model is made of: its operators, their work and their weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from relayidx.graph import flow
from relayidx.graph.attributes import for_record, typed_call
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node, Use
from relayidx.graph.ports import tuple_fields
from relayidx.graph.records import plain
from relayidx.graph.schedule import gaps_in
from relayidx.interpret.inference import type_conflicts, typed
from relayidx.ir.types import TensorType, byte_size, flattened, short_text
from relayidx.ir.walk import postorder
from relayidx.ops import OPERATORS, Fact, UnknownError, facts_of, record_of
from relayidx.ops.dims import product
from relayidx.ops.registry import MISFITS
from relayidx.words import comma_list, counted, share_text, shortened, table

# TVM's names for the operands that training sets. An input that is only these is a weight.
_LEARNED = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "alpha")


@dataclass(frozen=True, slots=True)
class OperatorCount:
    """The calls of one operator with the same ``dtypes``, which are its operands' and its result's.

    ``macs`` are their multiply-accumulates, and ``offloaded`` counts the calls in partitions.
    A weight's bytes count once, for the first operator that reads it. A figure that cannot be
    counted for every call is None.
    """

    op: str
    dtypes: tuple[str, ...]
    count: int
    macs: int | None
    weight_bytes: int | None
    offloaded: int


@dataclass(frozen=True)
class Summary:
    """A model's ``operators``, those with the most work first, and their totals.

    ``offloaded_calls`` and ``offloaded_macs`` are shares from 0 to 1. A total is None if a part of
    it cannot be counted, or depends on the values, and the ``notes`` say which.
    """

    operators: list[OperatorCount]
    calls: int | None
    macs: int | None
    weight_bytes: int | None
    offloaded_calls: float | None
    offloaded_macs: float | None
    notes: list[str]

    def report(self) -> str:
        """The text that ``relayidx summary`` prints."""
        rows = [["calls", "MACs", "weights", "offloaded", "operator", "data types"]]
        rows += map(_cells, self.operators)
        macs = _in_words(self.macs, "MACs")
        weights = _in_words(self.weight_bytes, "bytes of weights")
        calls = _in_words(None, "calls") if self.calls is None else counted(self.calls, "call")
        line = f"{calls}, {macs}, {weights}"
        if self.offloaded_calls:
            line += f"; offloaded are {share_text(self.offloaded_calls)} of the calls"
            if self.offloaded_macs is not None:
                line += f" and {share_text(self.offloaded_macs)} of the MACs"
        if not any(row.offloaded for row in self.operators):
            rows = [[*row[:3], *row[4:]] for row in rows]
        if self.notes:
            line += "; see the notes for what is left out"
        return "\n".join([*table(rows, right=len(rows[0]) - 2), line])

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx summary --json`` prints."""
        return dict(plain(self))


def _cells(row: OperatorCount) -> list[str]:
    *operands, result = (short_text(TensorType((), dtype)) for dtype in row.dtypes)
    dtypes = result if operands in ([], [result]) else f"{', '.join(operands)} -> {result}"
    figures = _amount(row.macs, ""), _amount(row.weight_bytes, "B"), f"{row.offloaded or '-'}"
    return [f"{row.count:,}", *figures, shortened(row.op), dtypes]


def _in_words(number: int | None, unit: str) -> str:
    return f"an unknown number of {unit}" if number is None else f"{number:,} {unit}"


def _amount(number: float | None, unit: str) -> str:
    """A figure in three digits, such as ``4.09 G`` or ``102 MB``."""
    if not number:
        return "?" if number is None else "-"
    prefixes = ["", "k", "M", "G", "T"]
    while round(number) >= 1000 and prefixes[1:]:
        number, prefixes = number / 1000, prefixes[1:]
    return f"{number:.3g} {prefixes[0]}{unit}".rstrip()


class _Runs(NamedTuple):
    """How often a function runs, and how many of those times inside a partition."""

    total: int = 0
    offloaded: int = 0


def summary(module: Module) -> Summary:
    """Count the calls, the multiply-accumulates and the weights of each operator of a model.

    Args:
        module: The model. A function in it counts once for each time that it is called.

    Returns:
        A Summary.

    >>> relayidx.summary(relayidx.load("samples/cnn/model.relay")).operators[0].op
    'nn.conv2d'
    """
    return _Counter(typed(module)).summary()


def macs_by_call(module: Module) -> dict[Node, int] | None:
    """The multiply-accumulates of each call in the main function; None unless all are known."""
    with_types = typed(module)
    counter = _Counter(with_types)
    if counter.summary().macs is None:
        return None
    macs: dict[Node, int] = {}
    for call in with_types.main.all_calls:
        inner = call.target.calls if call.target else []
        macs[call] = (counter.macs.get(call) or 0) + sum(macs.get(each, 0) for each in inner)
    return {call: macs[with_types[call]] for call in module.main.calls}


class _Counter:
    """The calls of a typed module by operator, with the reasons to doubt their totals."""

    def __init__(self, module: Module) -> None:
        self._main, self._conflicts = module.main, type_conflicts(module)
        self._rows: dict[tuple[str, tuple[str, ...]], OperatorCount] = {}
        self._offloaded_macs = 0
        self._doubts: dict[str, list[Node]] = defaultdict(list)
        self._weights: set[Node] = set()
        self._declared = dict(zip(self._main.params, module.inputs, strict=True))
        self._returned = dict(tuple_fields(filter(None, [self._main.result])))
        self._has_control_flow = self._has_unseen_code = self._has_unseen_calls = False
        self.macs: dict[Node, int | None] = {}
        for function, runs in self._functions():
            if gap := next(gaps_in(function), None):
                self._doubts[f"{gap[1]}, so there are no totals for"].append(function)
                self._has_unseen_code = self._has_unseen_calls = True
            for call in function.calls:
                if not (call.target or flow.is_constructor(call)):
                    self._count(call, runs)
        # Some weights are in no row, such as one that is only returned.
        nodes = postorder(self._main.dependencies, flow.dependencies)
        self._other_bytes = self._new_weight_bytes([*nodes, *self._main.params])
        # The first input is the data. Where others are weights, any of the rest may be one too.
        params = [param for param, port in self._declared.items() if port.is_weight is None]
        if not self._weights.isdisjoint(params):
            for param in params[1:]:
                if param.uses and param not in self._weights:
                    self._doubts["counted as inputs, not as weights:"].append(param)

    def _functions(self) -> Iterator[tuple[Function, _Runs]]:
        """The functions that run and how often, each after all that call it."""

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
                    self._doubts["the rows have one turn of the loop in"].append(callee)
                    self._has_control_flow = True
                runs[callee] = _Runs(runs[callee].total + total, runs[callee].offloaded + offloaded)
            for owner in (each for call in function.calls for each in flow.enclosing(call)):
                if owner.kind in ("if", "match"):
                    self._doubts["the rows have every branch of"].append(owner)
                    self._has_control_flow = True
            yield function, _Runs(total, offloaded)

    def _count(self, call: Node, runs: _Runs) -> None:
        operands = for_record(call, flow.shown_operands(call))
        if call.op is None or call.symbol:
            self._doubts["could not see what runs in"].append(call)
            self._has_unseen_code = True
            if call.op is None:  # Unlike a kernel, a function may make any number of calls.
                self._has_unseen_calls = True
                return
            data, macs, weight_bytes = [e for e in operands if e.kind != "name"], None, None
        else:
            data = operands[: record_of(call.operator).first_scale]
            macs, weight_bytes = self._macs(call), self._new_weight_bytes(operands)
        self.macs[call] = macs
        self._offloaded_macs += (macs or 0) * runs.offloaded
        key = call.symbol or call.op, (*_dtypes(data), (_dtypes([call]) or ["?"])[0])
        row = self._rows.get(key) or OperatorCount(*key, 0, 0, 0, 0)
        self._rows[key] = OperatorCount(
            *key,
            count=row.count + runs.total,
            macs=_total([row.macs, macs and macs * runs.total]),
            weight_bytes=_total([row.weight_bytes, weight_bytes]),
            offloaded=row.offloaded + runs.offloaded,
        )

    def _macs(self, call: Node) -> int | None:
        op, record = call.operator or "", record_of(call.operator)
        if op not in OPERATORS:
            self._doubts[f"do not know the work of {shortened(call.op or op)}, in"].append(call)
            return None
        count = record.macs or (record.addends if Fact.MULTIPLIES in record.facts else None)
        if not count:
            return 0
        types = [each.type for each in for_record(call, flow.shown_operands(call))]
        try:
            macs = count(typed_call(call, types))
        except (UnknownError, *MISFITS):
            macs = None
        if not record.macs:
            macs = None if call.shape is None else product([macs, *call.shape])
        if isinstance(macs, int):
            return macs
        why = "with open dims"
        if call.shape is None:
            why = "without a type"
        elif None in types:
            why = "without the type of an operand"
        self._doubts[f"{why}, cannot count the multiply-accumulates of"].append(call)
        return None

    def _new_weight_bytes(self, operands: list[Node]) -> int | None:
        """The size of the weights behind these operands that were not counted before."""
        sizes = []
        for node in postorder(operands, _passed_for):
            if node not in self._weights and self._is_weight(node):
                self._weights.add(node)
                sizes.append(byte_size(node.type or self._returned.get(node)))
                if sizes[-1] is None:
                    self._doubts["do not know the size of"].append(node)
        return _total(sizes)

    def _is_weight(self, node: Node) -> bool:
        """Whether it is a stored constant, or an input declared or only used as a weight."""
        if (port := self._declared.get(node)) and port.is_weight is not None:
            return port.is_weight
        if node.name is None or node.owner is not self._main or flow.let_value(node):
            return flow.is_stored(node)
        uses = (use for each in postorder([node], _receivers) for use in each.uses)
        ends = [use for use in uses if not (use.user.target or _passes_on(use))]
        return bool(ends) and all(map(_is_learned, ends))

    def summary(self) -> Summary:
        rows = list(self._rows.values())
        rows.sort(key=lambda row: (-(row.macs or 0), -(row.weight_bytes or 0), -row.count, row.op))
        calls, macs = sum(row.count for row in rows), _total(row.macs for row in rows)
        if self._has_unseen_code or (macs and self._has_control_flow):
            macs = None
        weight_bytes = _total([self._other_bytes, *(row.weight_bytes for row in rows)])
        doubts = (f"{doubt} {_listed(nodes)}" for doubt, nodes in self._doubts.items())
        return Summary(
            rows,
            None if self._has_unseen_calls else calls,
            macs,
            None if self._has_unseen_code else weight_bytes,
            None if self._has_unseen_calls else sum(e.offloaded for e in rows) / max(calls, 1),
            None if macs is None else self._offloaded_macs / max(macs, 1),
            [*map(str, self._conflicts), *doubts],
        )


def _total(figures: Iterable[int | None]) -> int | None:
    """Their sum, unless one is unknown."""
    listed = list(figures)
    return None if None in listed else sum(filter(None, listed))


def _passes_on(use: Use) -> bool:
    """Whether the user is the same values in another shape, order or precision."""
    facts = facts_of(use.user.operator)
    is_same = Fact.CARRIES in facts or Fact.MOVES in facts or use.user.op == "qnn.dequantize"
    return use.position == 0 and is_same and not _is_table(use)


def _is_learned(use: Use) -> bool:
    positions = record_of(use.user.operator).positions
    learned = [positions[name] for name in _LEARNED if name in positions]
    return _is_table(use) or use.position in learned


def _is_table(use: Use) -> bool:
    """Whether it is an embedding: a matrix whose rows are looked up by indices that vary."""
    operands = flow.shown_operands(use.user)
    if use.user.op != "take" or use.position != 0 or len(operands) != 2:
        return False
    table, indices = operands
    is_matrix = len(table.shape or ()) == 2 and use.user.attrs.get("axis") == 0
    return is_matrix and bool(indices.shape)


def _passed_for(node: Node) -> list[Node]:
    """What stands behind an operand: a tuple's fields, a let's value, a parameter's arguments."""
    return flow.passed_for(node) or (node.dependencies if node.kind in ("tuple", "var") else [])


def _receivers(node: Node) -> Iterator[Node]:
    """The nodes that have its values: the parameters that it is passed for, and its other forms."""
    for use in node.uses:
        if use.user.target and use.position is not None:
            yield from use.user.target.params[use.position : use.position + 1]
        elif _passes_on(use):
            yield use.user


def _dtypes(nodes: Iterable[Node]) -> list[str]:
    types = (each for node in nodes for each in flattened(node.type))
    dtypes = (each.dtype if isinstance(each, TensorType) else "?" for each in types)
    return list(dict.fromkeys(dtypes))


def _listed(nodes: list[Node]) -> str:
    names = list(dict.fromkeys(map(str, flow.in_index_order(nodes))))
    return comma_list(names) + (f" ({counted(len(names), 'node')})" if names[3:] else "")

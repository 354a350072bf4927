"""Where two runs part."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain

import numpy as np

from relayidx.debug.blame import Blame
from relayidx.debug.comparison import SUSPECTS_SHOWN, Comparison, Pair
from relayidx.debug.tied_runs import TiedRuns, TiedTensors, ties_of
from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.faults import Fault, Watch, described, workers_first
from relayidx.debug.verdicts.metrics import (
    Divergence,
    beyond,
    divergence,
    relative_error,
    require_tolerances,
    size_of,
)
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, used_tensors
from relayidx.graph.quantization import zero_of
from relayidx.ir.walk import postorder
from relayidx.matching.values.ties import Ties
from relayidx.ops.arrays import Array
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress

# What another order of float32 sums does to one layer whose values are near 1.
_RTOL, _ATOL = 1e-4, 1e-5
# The right values in the wrong places are off by about their own size; a quantized run is not.
_UNRELATED = 0.5


def compare(a: Run, b: Run, *, rtol: float | None = None, atol: float | None = None) -> Comparison:
    """Where a run ``b`` parts from the reference ``a``, and which nodes add the error.

    By default, values agree if rounding explains their difference. With ``rtol`` or ``atol``, they
    agree if ``|a - b| <= atol + rtol * |a|``. The runs may be of different programs, in other
    layouts and precisions.
    """
    return Comparer(rtol, atol).compared(a, b, ties_of(a, b))


def _refuse_misread(a: Run, b: Run, ties: Ties | None, errors: list[float]) -> None:
    """Two runs that have little in common may only be a device's files that need other flags."""
    unrelated = sum(error > _UNRELATED for error in errors)
    if 2 * unrelated < len(errors):
        return
    readings = chain(
        (("second", flags, (a, other)) for flags, other in b.rereadings()),
        (("first", flags, (other, b)) for flags, other in a.rereadings()),
    )
    for which, flags, runs in readings:
        tied_tensors = TiedRuns(*runs, ties).tied_tensors
        left = sum(relative_error(*each.arrays(), 0) > _UNRELATED for each in tied_tensors)
        if len(tied_tensors) >= len(errors) and 2 * left < unrelated:
            why = f"do not fit as they were read, but they do with {flags}"
            raise RelayIdxError(f"the files of the {which} run {why}")


class Comparer:
    """The rule by which two runs agree, and what follows from it."""

    def __init__(
        self,
        rtol: float | None,
        atol: float | None,
        progress: Progress = iter,
        watch: Watch | None = None,
    ) -> None:
        require_tolerances(rtol or 0, atol or 0)
        self._is_default = rtol is None and atol is None
        self.rtol, self._atol = _RTOL if rtol is None else rtol, _ATOL if atol is None else atol
        self._progress, self._watch = progress, watch

    def compared(self, a: Run, b: Run, ties: Ties | None) -> Comparison:
        pairs = TiedRuns(a, b, ties)
        if not pairs.tied_tensors:
            raise RelayIdxError(
                "the two runs have no node in common, so there is nothing to compare"
            )
        tied_tensors, errors = self._worst(pairs.tied_tensors)
        _refuse_misread(a, b, ties, [*map(size_of, errors.values())])
        blame = Blame(a, tied_tensors.values(), pairs.theirs)
        rounding = self._forgiven(blame, tied_tensors, errors) if self._is_default else set()
        differing = list(dict.fromkeys(ref.node for ref in errors if errors[ref].differing))
        computed = list(filter(flow.has_line, differing))
        earliest, added = flow.earliest(set(computed)), blame.added_errors(errors)
        suspects = [*earliest, *(node for node in computed if added[node] > self.rtol)]
        suspects.sort(key=lambda node: -added[node])
        stretches, explained = _Stretches(tied_tensors), {*earliest[:1], *suspects[:SUSPECTS_SHOWN]}
        unseen, last_agreeing = stretches.before(earliest[0]) if earliest else ([], [])
        return Comparison(
            first=earliest[0].key if earliest else None,
            diverging=_keys(computed),
            weights=_keys(n for n in differing if n.kind == "constant" and n.index is None),
            inputs=_keys(node for node in differing if node.name is not None),
            errors=[
                self._fault(tied_tensors[ref], error, stretches, ref.node in explained)
                for ref, error in errors.items()
                if error.differing
            ],
            compared=_keys(ref.node for ref in errors),
            suspects=_keys(suspects),
            pairs=[
                Pair(
                    **asdict(errors[ref]),
                    other=other.ref.node.key,
                    evidence=other.evidence,
                    added_error=added.get(ref.node),
                )
                for ref, _, other in tied_tensors.values()
            ],
            skipped={node.key: why for node, why in pairs.skipped.items()},
            untied=pairs.untied,
            outputs_compared=bool(pairs.outputs) and None not in pairs.outputs,
            unseen=_keys(unseen),
            last_agreeing=_keys(last_agreeing),
            notes=list(dict.fromkeys([*a.notes, *b.notes, *(ties.notes if ties else ())])),
            rounding=_keys(flow.in_index_order(rounding)),
            outputs=self._differing_outputs(pairs, errors),
        ).about(a.module)

    def _worst(
        self, tied_tensors: list[TiedTensors]
    ) -> tuple[dict[TensorRef, TiedTensors], dict[TensorRef, Divergence]]:
        """For each tensor, in the order of the indices, the tied_tensor that differs most."""
        nodes = flow.in_index_order({each.ref.node for each in tied_tensors})
        places = {node: place for place, node in enumerate(nodes)}
        tied_tensors = sorted(
            tied_tensors, key=lambda each: (places[each.ref.node], each.ref.field or 0)
        )
        worst, errors = {}, dict[TensorRef, Divergence]()
        for tied_tensor in self._progress(tied_tensors):
            error = self._measured(tied_tensor)
            if tied_tensor.ref not in errors or _gravity(error) > _gravity(errors[tied_tensor.ref]):
                worst[tied_tensor.ref], errors[tied_tensor.ref] = tied_tensor, error
        return worst, errors

    def _measured(self, tied_tensor: TiedTensors, is_forgiven: bool = False) -> Divergence:
        x, y = tied_tensor.arrays()
        apart = np.zeros(x.shape, bool) if is_forgiven else beyond(x, y, *self.tolerances(x))
        node, field = tied_tensor.ref
        return divergence(node.key, field, x, y, apart, zero_of(tied_tensor.ref, x))

    def tolerances(self, reference: Array) -> tuple[float, float]:
        """By default, integers have none, and a tensor of small values has a smaller ``atol``."""
        if not self._is_default:
            return self._atol, self.rtol
        if reference.dtype.kind in "iub":
            return 0, 0
        largest = max(float(reference.max(initial=0)), -float(reference.min(initial=0)))
        return self._atol * (largest if 0 < largest < 1 else 1), self.rtol

    def _forgiven(
        self,
        blame: Blame,
        tied_tensors: dict[TensorRef, TiedTensors],
        errors: dict[TensorRef, Divergence],
    ) -> set[Node]:
        """The nodes whose difference rounding explains. Their ``errors`` are made to agree."""
        nodes = blame.explained_by_rounding({ref.node for ref in errors if errors[ref].differing})
        for ref in (ref for ref in errors if ref.node in nodes):
            errors[ref] = self._measured(tied_tensors[ref], is_forgiven=True)
        return nodes

    def _fault(
        self, tied_tensor: TiedTensors, error: Divergence, stretches: _Stretches, is_explained: bool
    ) -> Fault:
        node = tied_tensor.ref.node
        covers = workers_first([*stretches.before(node)[0], node])
        if self._watch and flow.has_line(node):
            self._watch(tied_tensor.ref, *tied_tensor.arrays())
        if is_explained:
            x, y = tied_tensor.arrays()
            if (apart := beyond(x, y, *self.tolerances(x))) is not None:
                bounds = Bounds.around(x, *self.tolerances(x))
                return described(error, tied_tensor.ref, y, apart, bounds, covers)
        return Fault(**asdict(error), covers=covers)

    def _differing_outputs(self, pairs: TiedRuns, errors: dict[TensorRef, Divergence]) -> list[int]:
        coupled = set(map(id, pairs.tied_tensors))

        def differs(tied_tensor: TiedTensors) -> bool:
            is_cleared = id(tied_tensor) in coupled and not errors[tied_tensor.ref].differing
            return not is_cleared and bool(self._measured(tied_tensor).differing)

        return [
            at
            for at, tied_tensor in enumerate(pairs.outputs)
            if tied_tensor and differs(tied_tensor)
        ]


def _gravity(error: Divergence) -> tuple[bool, float]:
    return bool(error.differing), size_of(error)


class _Stretches:
    """The calls between the compared nodes. A node counts only if all that is read of it does."""

    def __init__(self, compared: Iterable[TensorRef]) -> None:
        nodes = {ref.node for ref in compared}
        values = {ref.source for ref in compared}
        self._ends = {
            node
            for node in (*nodes, *(value.node for value in values))
            if all(ref.source in values for ref in used_tensors(node))
        }

    def before(self, last: Node) -> tuple[list[Node], list[Node]]:
        """The calls that lead to ``last`` and were not compared, and the compared nodes before."""
        own = last.source

        def is_end(node: Node) -> bool:
            return node in self._ends and node.source is not own

        nodes = [*postorder([last], lambda node: () if is_end(node) else flow.upstream(node))]
        calls = (node for node in nodes if node.kind == "call" and not is_end(node))
        unseen = [node for node in calls if node.parent is last.parent and node.source is not own]
        agreeing = (node for node in nodes if is_end(node) and node.kind != "constant")
        return flow.in_index_order(unseen), flow.in_index_order(agreeing)


def _keys(nodes: Iterable[Node]) -> list[Key]:
    return list(dict.fromkeys(node.key for node in nodes))

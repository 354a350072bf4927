"""The tensors of two runs that should be equal, and those that are left over."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import product

from relayidx.graph import flow
from relayidx.graph.module import are_twins, mentioned
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.matching.values.conversions import Conversion
from relayidx.matching.values.joining import Join
from relayidx.runs.files import Saved
from relayidx.runs.moving import given_as_params
from relayidx.runs.recorded import loaders
from relayidx.runs.run import Run

ONLY_FIRST, ONLY_SECOND = "it is only in the first run", "it is only in the second run"
NO_TWIN = "no value of the other program is known to be the same"


@dataclass(frozen=True, slots=True)
class Counterpart:
    """A tensor of the second run, with the way to the first one's layout and units."""

    ref: TensorRef
    saved: Saved
    conversion: Conversion
    evidence: tuple[str, ...]


class Pairs:
    """The tensors of two runs that should be equal.

    ``of`` has the pairs of each tensor of the first run: several if a build computes it twice.

    ``skipped`` are the other nodes of the first program, and ``untied`` those of the second.
    """

    def __init__(self, a: Run, b: Run) -> None:
        self.of: dict[TensorRef, list[tuple[Saved, Counterpart]]] = defaultdict(list)
        self.skipped: dict[Node, str] = {}
        self.untied: list[Key] = []
        self.notes: list[str] = []
        self._ours: dict[TensorRef, list[tuple[TensorRef, Saved]]] = defaultdict(list)
        self._theirs: dict[TensorRef, list[Counterpart]] = defaultdict(list)
        if are_twins(a.module, b.module):
            self._by_index(a, b)
        else:
            self._by_ties(a, b)
        for value, theirs in self._theirs.items():
            ours = sorted(self._ours[value], key=lambda each: flow.position(each[0].node))
            theirs.sort(key=lambda each: flow.position(each.ref.node))
            pairs = (
                zip(ours, theirs, strict=True)
                if len(ours) == len(theirs)
                else product(ours, theirs)
            )
            for (ref, saved), other in pairs:
                self.of[ref].append((saved, other))
        compared = {ref.node for ref in self.of}
        nodes = (node for node in self.skipped if node not in compared and flow.has_line(node))
        self.skipped = {node: self.skipped[node] for node in flow.in_index_order(nodes)}

    def _by_index(self, a: Run, b: Run) -> None:
        for tensor in a.tensors:
            if ref := tensor.ref:
                self._ours[ref].append((ref, tensor.saved))
                self.skipped[ref.node] = ONLY_FIRST
        for tensor in b.tensors:
            if tensor.node:
                ref = TensorRef(mentioned(a.module, tensor.node), tensor.field)
                self._theirs[ref].append(Counterpart(ref, tensor.saved, Conversion(), ("index",)))
                self.skipped.setdefault(ref.node, ONLY_SECOND)

    def _by_ties(self, a: Run, b: Run) -> None:
        weights = (each for run in (a, b) for each in given_as_params(run.module, run.params))
        join = Join(a.module, b.module, loaders([*a.tensors, *b.tensors, *weights]))
        self.notes = join.notes
        with_twin = {twin for tie in join.ties.values() for twin in tie.twins}
        for tensor in a.tensors:
            if ref := tensor.ref:
                self._ours[ref.source].append((ref, tensor.saved))
                self.skipped[ref.node] = ONLY_FIRST if ref.source in with_twin else NO_TWIN
        for tensor in b.tensors:
            if not (ref := tensor.ref):
                continue
            tie = join.ties.get(ref.source)
            twins = (
                [t for t, c in tie.twins.items() if _can_convert(c, tensor.saved)] if tie else []
            )
            if tie and (twin := next(filter(self._ours.get, twins), None)):
                self._theirs[twin].append(
                    Counterpart(ref, tensor.saved, tie.twins[twin], tie.evidence)
                )
            elif twins:
                self.skipped.setdefault(join.named(twins[0]).node, ONLY_SECOND)
            elif flow.has_line(ref.node):
                self.untied.append(ref.node.key)
        self.untied = list(dict.fromkeys(self.untied))


def _can_convert(conversion: Conversion, saved: Saved) -> bool:
    return conversion.shape_from_b(saved.shape) is not None

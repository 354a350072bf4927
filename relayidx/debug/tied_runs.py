"""The tensors of two runs that should be equal, and those that are left over."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from relayidx.graph import flow
from relayidx.graph.module import Module, main_of, mentioned, share_nodes
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.matching.values.conversions import Conversion, stated_conversion
from relayidx.matching.values.ties import Ties
from relayidx.ops import Fact, facts_of
from relayidx.ops.arrays import Array
from relayidx.runs.run import Run
from relayidx.runs.storage.files import Saved
from relayidx.runs.storage.recorded import loaders
from relayidx.runs.transfer import given_as_params

ONLY_FIRST, ONLY_SECOND = "it is only in the first run", "it is only in the second run"
NOT_TIED = "no value of the other program is known to be the same"


@dataclass(frozen=True, slots=True)
class OtherTensor:
    """A tensor of the second run, with the way to the first one's layout and units."""

    ref: TensorRef
    saved: Saved
    conversion: Conversion
    evidence: tuple[str, ...]


class TiedTensors(NamedTuple):
    """A tensor of the first run, and what it is held against."""

    ref: TensorRef
    saved: Saved
    other: OtherTensor

    def arrays(self) -> tuple[Array, Array]:
        """Both, in one layout and in the same units."""
        conversion = self.other.conversion
        return conversion.from_a(self.saved.load()), conversion.from_b(self.other.saved.load())


def ties_of(a: Run, b: Run) -> Ties | None:
    """The ties between the programs of two runs; None if they are one Module."""
    if share_nodes(a.module, b.module):
        return None
    weights = (each for run in (a, b) for each in given_as_params(run.module, run.params))
    held = loaders([*a.tensors, *b.tensors, *weights])
    if a.is_evaluated and b.is_evaluated and _have_one_input(a, b):
        ours, theirs = (((t.ref, t.saved.load()) for t in run.tensors if t.ref) for run in (a, b))
        held = held._replace(evaluated=(ours, theirs))
    return Ties(a.module, b.module, held)


def _have_one_input(a: Run, b: Run) -> bool:
    """Whether both runs had the same inputs, none all zeros, so that their values can be tied."""
    ours, theirs = (
        {p.name: run[p] for p in run.module.main.params if p.key in run} for run in (a, b)
    )
    return ours.keys() == theirs.keys() and all(
        isinstance(value, np.ndarray) and value.any() and np.array_equal(value, theirs[name])
        for name, value in ours.items()
    )


class TiedRuns:
    """The tensors of two runs that should be equal.

    ``tied`` may have a tensor of the first run several times, if a build computes it twice.
    ``outputs`` has the tied tensors at each position, where both runs have it.
    ``skipped`` are the other nodes of the first program, and ``untied`` those of the second.
    """

    def __init__(self, a: Run, b: Run, ties: Ties | None) -> None:
        self.tied: list[TiedTensors] = []
        self.outputs: list[TiedTensors | None] = []
        self.skipped: dict[Node, str] = {}
        self.untied: list[Key] = []
        self._ours: dict[TensorRef, list[tuple[TensorRef, Saved]]] = defaultdict(list)
        self.theirs: dict[TensorRef, list[OtherTensor]] = defaultdict(list)
        if ties:
            self._by_ties(a, b, ties)
        else:
            self._by_index(a, b)
        self._tie()
        self._tie_outputs(a.module, b)
        compared = {found.ref.node for found in self.tied}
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
                self.theirs[ref].append(OtherTensor(ref, tensor.saved, Conversion(), ("index",)))
                self.skipped.setdefault(ref.node, ONLY_SECOND)

    def _by_ties(self, a: Run, b: Run, ties: Ties) -> None:
        with_tie = {original for tie in ties.by_tensor.values() for original in tie.originals}
        for tensor in a.tensors:
            if ref := tensor.ref:
                self._ours[ref.source].append((ref, tensor.saved))
                self.skipped[ref.node] = ONLY_FIRST if ref.source in with_tie else NOT_TIED
        for tensor in b.tensors:
            if not (ref := tensor.ref):
                continue
            tie = ties.by_tensor.get(ref.source)
            ways = tie.originals.items() if tie else ()
            originals = [
                original
                for original, how in ways
                if how.shape_from_b(tensor.saved.shape) is not None
            ]
            if tie and originals:
                original = next(filter(self._ours.get, originals), originals[0])
                self.theirs[original].append(
                    OtherTensor(ref, tensor.saved, tie.originals[original], tie.evidence)
                )
                self.skipped.setdefault(ties.named(original).node, ONLY_SECOND)
            elif flow.has_line(ref.node):
                self.untied.append(ref.node.key)
        self.untied = list(dict.fromkeys(self.untied))

    def _tie(self) -> None:
        reshaped = {_before_reshapes(value): ours for value, ours in self._ours.items()}
        for value, theirs in self.theirs.items():
            theirs.sort(key=lambda each: flow.position(each.ref.node))
            if ours := self._ours.get(value):
                ours.sort(key=lambda each: flow.position(each[0].node))
                same = zip(ours, theirs, strict=True) if len(ours) == len(theirs) else None
                self.tied += [
                    TiedTensors(*mine, other) for mine, other in same or product(ours, theirs)
                ]
                continue
            for (ref, saved), other in product(reshaped.get(_before_reshapes(value), ()), theirs):
                how = replace(other.conversion, shape=saved.shape)
                is_per_channel = how.of_a and how.of_a.channels > 1
                if how.shape_from_b(other.saved.shape) is not None and not is_per_channel:
                    self.tied.append(TiedTensors(ref, saved, replace(other, conversion=how)))
                    self.skipped.pop(value.node, None)

    def _tie_outputs(self, module: Module, b: Run) -> None:
        """Output k is held against output k, whatever else either of them is equal to."""
        ours, theirs = _outputs(module), _outputs(b.module)
        recorded = {tensor.ref.source: tensor for tensor in b.tensors if tensor.ref}
        mine = {value.source: each for value, each in self._ours.items()}
        by_ends = {(each.ref.source, each.other.ref.source): each for each in self.tied}
        outputs_tied = {y for x, y in by_ends if x in ours}
        for x, y in zip(ours, theirs, strict=False):
            found = by_ends.get((x, y))
            if found is None and x in mine and y in recorded:
                saved, how = recorded[y].saved, stated_conversion(x, y) or Conversion()
                how = how if how.shape_from_b(saved.shape) is not None else Conversion()
                other = OtherTensor(recorded[y].ref or y, saved, how, ("position",))
                found = TiedTensors(*min(mine[x], key=lambda each: _remoteness(each[0])), other)
                if y not in outputs_tied:  # Else only their order is another, and no node is wrong.
                    # An output that happens to be close to an input is no copy of that.
                    self.tied = [
                        each
                        for each in self.tied
                        if flow.has_line(each.ref.node) or each.other.ref != other.ref
                    ]
                    self.tied.append(found)
                    self.untied = [key for key in self.untied if key != other.ref.node.key]
            self.outputs.append(found)
        self.outputs += [None] * abs(len(ours) - len(theirs))


def _outputs(module: Module) -> list[TensorRef]:
    main = main_of(module)
    return [ref.source for ref, _ in (main and output_tensors(main)) or ()]


def _remoteness(ref: TensorRef) -> tuple[bool, bool, int]:
    """A key that sorts one tensor's names: a node of the main function is the best known."""
    is_inside = bool(ref.node.parent and ref.node.parent.callers)
    return ref.field is not None, is_inside, flow.position(ref.node)


def _before_reshapes(ref: TensorRef) -> TensorRef:
    while Fact.RESHAPES in facts_of(ref.node.op) and flow.shown_operands(ref.node):
        ref = TensorRef(flow.shown_operands(ref.node)[0]).source
    return ref

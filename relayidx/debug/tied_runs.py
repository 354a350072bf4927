"""The tensors of two runs that should be equal, and those that are left over."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from relayidx.debug.coverage import output_sources
from relayidx.graph import flow
from relayidx.graph.module import Module, mentioned, share_nodes
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, traced_back
from relayidx.ir.numbering import Key
from relayidx.matching.values.conversions import Conversion, stated_conversion
from relayidx.matching.values.ties import Ties
from relayidx.ops import Fact, facts_of
from relayidx.ops.arrays import Array
from relayidx.runs.run import Run
from relayidx.runs.storage.files import Saved
from relayidx.runs.storage.recorded import Recorded, loaders
from relayidx.runs.transfer import given_as_params
from relayidx.words import as_identifier

ONLY_FIRST, ONLY_SECOND = "it is only in the first run", "it is only in the second run"
NOT_TIED = "no value of the other program is known to be the same"
_QUANTIZED = {"int4", "uint4", "int8", "uint8", "int16", "uint16"}
_NARROW = {"float16", "bfloat16"}


@dataclass(frozen=True, slots=True)
class OtherTensor:
    """A tensor of the second run, with the way to the first one's layout and units."""

    ref: TensorRef
    saved: Saved
    conversion: Conversion
    evidence: tuple[str, ...]
    is_computed: bool = True


class TiedTensors(NamedTuple):
    """A tensor of the first run, and what it is held against."""

    ref: TensorRef
    saved: Saved
    other: OtherTensor

    @property
    def is_given(self) -> bool:
        """Whether both are inputs or weights, and neither a copy that a call has made of one."""
        return not (flow.has_line(self.ref.node) or self.other.is_computed)

    def turned(self) -> TiedTensors:
        """The same two tensors, as the second run sees them."""
        ref, saved, other = self
        how = other.conversion.inverse(other.saved.shape)
        mine = OtherTensor(ref, saved, how, other.evidence, flow.has_line(ref.node))
        return TiedTensors(other.ref, other.saved, mine)

    def arrays(self) -> tuple[Array, Array]:
        """Both, in one layout and in the same units."""
        conversion = self.other.conversion
        return conversion.from_a(self.saved.load()), conversion.from_b(self.other.saved.load())


def coarseness(module: Module) -> tuple[int, int]:
    """How many of its calls give quantized integers, and how many give narrow floats."""
    dtypes = [node.dtype or "" for node in module.walk() if node.op and not node.target]
    return sum(map(_QUANTIZED.__contains__, dtypes)), sum(map(_NARROW.__contains__, dtypes))


def ties_between(a: Run, b: Run) -> Ties | None:
    """The same ties whichever run comes first. The more precise program is their original.

    Of two that are as precise, it is the one that no pass seems to have fused or simplified.
    """

    def rank(run: Run) -> tuple[object, ...]:
        nodes = run.module.find()
        functions = sum(node.kind == "function" for node in nodes)
        calls = [(node.op or "", *flow.written_attributes(node)) for node in nodes if node.op]
        scalars = [str(node) for node in run.module.walk() if node.kind == "constant"]
        return coarseness(run.module), functions, -len(calls), calls, scalars

    return None if share_nodes(a.module, b.module) else ties_of(*sorted((a, b), key=rank))


def ties_of(a: Run, b: Run) -> Ties | None:
    """The ties from a program to one that was made of it; None if they are one Module."""
    if share_nodes(a.module, b.module):
        return None
    weights = (each for run in (a, b) for each in given_as_params(run.module, run.params))
    held = loaders([*a.tensors, *b.tensors, *weights])
    if a.is_evaluated and b.is_evaluated and _have_one_input(a, b):
        ours, theirs = ({t.ref: t.saved.load() for t in run.tensors if t.ref} for run in (a, b))
        held = held._replace(evaluated=(ours, theirs))
    return Ties(a.module, b.module, held)


def _have_one_input(a: Run, b: Run) -> bool:
    """Whether both runs had the same inputs, none all zeros, so that their values can be tied."""
    ours, theirs = (
        {as_identifier(p.name): run[p] for p in run.module.main.params if p.key in run}
        for run in (a, b)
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
    The ``ties`` may have either program as their original.
    """

    def __init__(self, a: Run, b: Run, ties: Ties | None) -> None:
        self.tied: list[TiedTensors] = []
        self.outputs: list[TiedTensors | None] = []
        self.skipped: dict[Node, str] = {}
        self.untied: list[Key] = []
        self._ours: dict[TensorRef, list[tuple[TensorRef, Saved]]] = defaultdict(list)
        self.theirs: dict[TensorRef, list[OtherTensor]] = defaultdict(list)
        is_turned = bool(ties and not share_nodes(ties.original, a.module))
        original, built = (b, a) if is_turned else (a, b)
        if ties:
            self._by_ties(original, built, ties)
        else:
            self._by_index(a, b)
        self._tie()
        self._tie_outputs(original.module, built)
        if is_turned:
            self._turn(a)
        compared = {found.ref.node for found in self.tied}
        nodes = (node for node in self.skipped if node not in compared and flow.has_line(node))
        self.skipped = {node: self.skipped[node] for node in flow.in_index_order(nodes)}

    def _turn(self, a: Run) -> None:
        """Say all of it from the side of the built program, whose run ``a`` came first."""
        turned = {id(each): each.turned() for each in (*self.tied, *filter(None, self.outputs))}
        compared = {each.ref.node for each in self.tied}
        left = [(node, why) for node, why in self.skipped.items() if node not in compared]
        with_tie = {other.ref.node for others in self.theirs.values() for other in others}
        self.skipped = {
            tensor.node: ONLY_FIRST if tensor.node in with_tie else NOT_TIED
            for tensor in a.tensors
            if tensor.node
        }
        self.untied = [node.key for node, why in left if why == NOT_TIED and flow.has_line(node)]
        self.tied = [turned[id(each)] for each in self.tied]
        self.outputs = [each and turned[id(each)] for each in self.outputs]
        self.theirs = defaultdict(list)
        for each in self.tied:
            self.theirs[each.ref].append(each.other)

    def _by_index(self, a: Run, b: Run) -> None:
        """File the tensors of two runs of one program under their nodes."""
        for tensor in a.tensors:
            if ref := tensor.ref:
                self._ours[ref].append((ref, tensor.saved))
                self.skipped[ref.node] = ONLY_FIRST
        for tensor in b.tensors:
            if tensor.node:
                ref = TensorRef(mentioned(a.module, tensor.node), tensor.field)
                self.theirs[ref].append(_other(ref, tensor, Conversion(), ("index",)))
                self.skipped.setdefault(ref.node, ONLY_SECOND)

    def _by_ties(self, a: Run, b: Run, ties: Ties) -> None:
        """File the tensors of two programs' runs under the values of the original."""
        with_tie = {original for tie in ties.by_tensor.values() for original in tie.originals}
        for tensor in a.tensors:
            if ref := tensor.ref:
                self._ours[ref.source].append((ref, tensor.saved))
                self.skipped[ref.node] = ONLY_FIRST if ref.source in with_tie else NOT_TIED
        for tensor in b.tensors:
            if not (ref := tensor.ref):
                continue
            tie = ties.by_tensor.get(ref.source)
            ways = tie.originals if tie else {}
            originals = [e for e in ways if ways[e].shape_from_b(tensor.saved.shape) is not None]
            if tie and originals:
                original = next(filter(self._ours.get, originals), originals[0])
                self.theirs[original].append(_other(ref, tensor, ways[original], tie.evidence))
                self.skipped.setdefault(ties.named(original).node, ONLY_SECOND)
            elif flow.has_line(ref.node):
                self.untied.append(ref.node.key)
        self.untied = list(dict.fromkeys(self.untied))

    def _tie(self) -> None:
        """Pair the tensors that hold one value, or else one value but for reshapes."""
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
        """Pair output k with output k, whatever else either of them is equal to."""
        ours, theirs = output_sources(module), output_sources(b.module)
        by_ref = {tensor.ref: tensor for tensor in b.tensors if tensor.ref}
        recorded = {r.source: by_ref[r] for r in sorted(by_ref, key=_remoteness, reverse=True)}
        mine = {value.source: each for value, each in self._ours.items()}
        by_ends = {(each.ref.source, each.other.ref.source): each for each in self.tied}
        outputs_tied = {y for x, y in by_ends if x in ours}
        for x, y in zip(ours, theirs, strict=False):
            found = by_ends.get((x, y))
            if found is None and x in mine and y in recorded:
                saved, how = recorded[y].saved, stated_conversion(x, y) or Conversion()
                how = how if how.shape_from_b(saved.shape) is not None else Conversion()
                other = _other(recorded[y].ref or y, recorded[y], how, ("position",))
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


def _other(
    ref: TensorRef, tensor: Recorded, conversion: Conversion, evidence: tuple[str, ...]
) -> OtherTensor:
    is_computed = tensor.is_computed or flow.has_line(ref.node)
    return OtherTensor(ref, tensor.saved, conversion, evidence, is_computed)


def _remoteness(ref: TensorRef) -> tuple[bool, bool, int]:
    """A key that sorts one tensor's names: a node of the main function is the best known."""
    is_inside = bool(ref.node.parent and ref.node.parent.callers)
    return ref.field is not None, is_inside, flow.position(ref.node)


def _before_reshapes(ref: TensorRef) -> TensorRef:
    return traced_back(ref, lambda node: Fact.RESHAPES in facts_of(node.operator))

"""Which tensors of two programs are the same value, each with its evidence.

Both programs are evaluated on one input, and tensors that agree are tied. The runs that are to be
compared play no part, so the ties hold when a device is wrong. Structure and spans choose among
equal values, and stand in where values cannot speak: where a program cannot be evaluated,
overflows, or really computes something else.
"""

from __future__ import annotations

from dataclasses import dataclass

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors, tensors_made_in
from relayidx.ir.walk import postorder
from relayidx.matching.diff.changes import changes_between
from relayidx.matching.structure.dataflow import is_carrier
from relayidx.matching.values.conversions import Conversion, stated_conversion
from relayidx.matching.values.hints import Hints
from relayidx.matching.values.probe import Held, Neighbour, Probe
from relayidx.ops import family_of

# Distances, as probe.py measures them.
_ROUNDING = 1e-6
_EQUAL = 1e-4  # What another order of float32 sums can cause.
_CLOSE = 0.15  # What quantization can cause. An error of 25% is 0.11.
_MARGIN = 2  # How much nearer one candidate must be than another to be the only one.


@dataclass(frozen=True, slots=True)
class Tie:
    """The finding that a tensor of b is also computed by a.

    ``twins`` are the tensors of a that hold the value, the likeliest first.
    """

    twins: dict[TensorRef, Conversion]
    evidence: tuple[str, ...]


Ties = dict[TensorRef, Tie]  # By the tensor of b. All tensors are their own ``source``.


def ties_between(a: Module, b: Module, held: Held) -> tuple[Ties, list[str]]:
    """The ties, and notes on what could not be evaluated."""
    if ties := _of_one_program(a, b):
        return ties, []
    matcher = _Matcher(a, b, held)
    return matcher.ties, matcher.notes


def _of_one_program(a: Module, b: Module) -> Ties:
    """For two texts that differ only in numbers and names."""
    if len(a.find()) != len(b.find()) or (changes := changes_between(a, b)):
        return {}
    nodes = [(x.node, changes.partner[x].node) for x in changes.matched]
    twins = {y: x for x, y in nodes if x and y}
    return {
        ref: Tie({TensorRef(twins[ref.node], ref.field): Conversion()}, ("structure",))
        for ref in (*tensors_made_in(b.main), *map(TensorRef, b.main.params))
        if ref.node in twins
    }


class _Matcher:
    def __init__(self, a: Module, b: Module, held: Held) -> None:
        self._hints = Hints(a, b)
        self._probe = Probe(a, b, self._hints.inputs, held)
        self._outputs = [[ref.source for ref, _ in output_tensors(m.main) or ()] for m in (a, b)]
        self.ties: Ties = {}
        self.notes = [
            f"{module.name} cannot be evaluated at {stopped.node} ({stopped.reason}), "
            "so what follows it is tied only by structure and spans"
            for module, stopped in self._probe.stopped.items()
        ]
        for y, x in self._hints.inputs.items():
            self._tie_as_stated(TensorRef(y), [TensorRef(x)], ("name",))
        for ref in self._probe.near:
            self._tie_by_value(ref, _EQUAL)
        self._proved = {twin for tie in self.ties.values() for twin in [*tie.twins][:1]}
        made = tensors_made_in(b.main)
        unsettled = self._unsettled(self._outputs[1] or made)
        for ref in made:
            if ref not in self.ties and ref.node in unsettled:
                self._tie_by_value(ref, _CLOSE)
            if ref not in self.ties and (ref.node in unsettled or ref not in self._probe.near):
                self._tie_by_hint(ref)
        self._tie_outputs()

    def _unsettled(self, outputs: list[TensorRef]) -> set[Node]:
        """The nodes of b that reach an output without passing a value that a computes too.

        Any other node that has no equal is the inside of a correct rewrite.
        """
        equal = {ref.node for ref in self.ties}
        starts = (ref.node for ref in outputs if ref not in self.ties)
        return set(postorder(starts, lambda n: (e for e in flow.upstream(n) if e not in equal)))

    def _tie_by_value(self, ref: TensorRef, bound: float) -> None:
        near = self._probe.near.get(ref)
        if not near or near[0].distance > bound:
            return
        best, hint = near[0].distance, self._hints(ref)
        rivals, equals = (
            [each for each in near if each.distance <= factor * best + _ROUNDING]
            for factor in (_MARGIN, 1.001)
        )
        hinted = [
            each for twin in (hint.refs if hint else ()) for each in rivals if each.ref == twin
        ]
        is_plausible = hinted and hinted[0].distance <= 1.25 * best + _ROUNDING
        if hint and hinted and (hint.is_sure or (is_plausible and self._is_mutual(hinted[0]))):
            chosen, evidence = hinted, ("value", *hint.evidence)
            if hinted[0] in equals:
                chosen = sorted(hinted + equals, key=lambda x: (x not in equals, _is_cast(x, ref)))
        elif self._is_mutual(near[0]) and (bound == _EQUAL or len(equals) == len(rivals)):
            chosen, evidence = sorted(equals, key=lambda each: _unlikeness(each, ref)), ("value",)
        else:
            return
        if bound == _EQUAL or not self._hints.is_rescaled(chosen[0].ref):
            twins: dict[TensorRef, Conversion] = {}
            for each in chosen:
                twins.setdefault(each.ref, each.conversion)
            self.ties[ref] = Tie(twins, evidence)

    def _is_mutual(self, neighbour: Neighbour) -> bool:
        """Whether no other tensor of b is much nearer to it."""
        return neighbour.distance <= _MARGIN * self._probe.nearest[neighbour.ref] + _ROUNDING

    def _tie_by_hint(self, ref: TensorRef) -> None:
        hint = self._hints(ref)
        if not (hint and hint.is_sure) or self._values_contradict(ref, hint.refs):
            return
        if is_carrier(ref.node) or hint.refs[0] not in self._proved:
            self._tie_as_stated(ref, hint.refs, hint.evidence)

    def _values_contradict(self, ref: TensorRef, twins: list[TensorRef]) -> bool:
        """Whether it is close to some tensor of a, and has nothing to do with these."""
        near = self._probe.near.get(ref)
        is_close = near and near[0].distance <= _CLOSE / _MARGIN
        is_probed = twins[0] in self._probe.nearest
        return bool(is_close and is_probed) and all(each.ref not in twins for each in near or ())

    def _tie_outputs(self) -> None:
        """By position, unless anything says that the order is another."""
        ours, theirs = self._outputs
        if len(ours) != len(theirs):
            return
        pairs = list(zip(ours, theirs, strict=True))
        twins = [(x, self.ties[y].twins) for x, y in pairs if y in self.ties]
        if any(x not in found and not found.keys().isdisjoint(ours) for x, found in twins):
            return
        for x, y in pairs:
            if tie := self.ties.get(y):  # Among equal values, an output is the output.
                first = {x: tie.twins[x]} if x in tie.twins else {}
                self.ties[y] = Tie({**first, **tie.twins}, tie.evidence)
            elif x not in self._proved:
                self._tie_as_stated(y, [x], ("position",))

    def _tie_as_stated(
        self, ref: TensorRef, twins: list[TensorRef], evidence: tuple[str, ...]
    ) -> None:
        stated = {twin: how for twin in twins if (how := stated_conversion(twin, ref))}
        if stated:
            self.ties[ref] = Tie(stated, evidence)


def _is_cast(neighbour: Neighbour, ref: TensorRef) -> bool:
    ours, theirs = neighbour.ref.type, ref.type
    return bool(ours and theirs and ours.dtype != theirs.dtype)


def _unlikeness(neighbour: Neighbour, ref: TensorRef) -> tuple[bool, bool, bool, int]:
    """Among equal values: the first of those with the same data type, layout and operator."""
    is_other = family_of(neighbour.ref.node.op or "") != family_of(ref.node.op or "")
    is_relaid = neighbour.conversion.relayout is not None
    return _is_cast(neighbour, ref), is_relaid, is_other, neighbour.order

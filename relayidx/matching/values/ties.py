"""Which tensors of two programs are the same value, each with its evidence.

Both programs are evaluated on one input, and tensors that agree are tied. The runs that are to be
compared play no part, so the ties hold when a device is wrong. Structure and spans choose among
equal values, and stand in where a program cannot be evaluated. Where the programs really compute
something else, they suggest ties, which must then pass the test in splices.py.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import (
    TensorRef,
    output_tensors,
    tensors_in,
    tensors_made_in,
    traced_back,
    used_tensors,
)
from relayidx.graph.quantization import Quantization
from relayidx.interpret.values import Stopped
from relayidx.ir.walk import postorder
from relayidx.matching.diff.changes import changes_between
from relayidx.matching.structure.dataflow import are_one_family, is_carrier
from relayidx.matching.values.conversions import (
    Conversion,
    carried,
    implied_units,
    stated_conversion,
)
from relayidx.matching.values.hints import Hint, Hints
from relayidx.matching.values.probe import Held, Neighbour, Probe
from relayidx.matching.values.splices import Splice, refuted

# Distances, as probe.py measures them.
_ROUNDING = 1e-6  # One float32 rounding, below which no tensor is nearer than another.
_EQUAL = 1e-4  # What another order of float32 sums can cause.
_NARROW = 0.02  # What the same can cause in float16.
_CLOSE = 0.15  # What quantization can cause. An error of 25% is 0.11.
_MARGIN = 2  # How much nearer one candidate must be than another to be the only one.
_AS_NEAR = 1.001  # Equal tensors differ in distance by rounding alone.


@dataclass(frozen=True, slots=True)
class Tie:
    """The finding that a tensor of b is also computed by a.

    ``originals`` are the tensors of a that hold the value, the likeliest first.
    """

    originals: dict[TensorRef, Conversion]
    evidence: tuple[str, ...]

    @property
    def likeliest(self) -> TensorRef:
        return next(iter(self.originals))


ByTensor = dict[TensorRef, Tie]  # By the tensor of b. All tensors are their own ``source``.


class Ties:
    """Which tensor of the ``original`` program has the value of each tensor of the ``built`` one.

    ``held`` loads the inputs and weights of either that are at hand, so that both can be evaluated.
    The ``notes`` say what could not be.
    """

    def __init__(self, original: Module, built: Module, held: Held) -> None:
        self.original, self.built = original, built
        self.by_tensor, self.notes = _of_one_program(original, built), list[str]()
        if not self.by_tensor:
            matcher = _Matcher(original, built, held)
            self.by_tensor, self.notes = matcher.ties, matcher.notes

    def original_of(self, ref: TensorRef) -> TensorRef | None:
        """The tensor of the original that has this value, as a user knows it."""
        tie = self.by_tensor.get(ref.source)
        return self.named(tie.likeliest) if tie else None

    def named(self, source: TensorRef) -> TensorRef:
        """The projection or the call in the main function that stands for a tensor, if any does."""
        if source.field is None and source.node.parent is self.original.main:
            return source
        return self._names.get(source, source)

    @cached_property
    def _names(self) -> dict[TensorRef, TensorRef]:
        nodes = (node for node in self.original.find() if node.parent is self.original.main)
        refs = [ref for node in nodes if node.kind != "tuple" for ref in tensors_in(node)]
        refs.sort(key=lambda ref: (ref.field is not None, flow.position(ref.node)), reverse=True)
        return {ref.source: ref for ref in refs}


def _of_one_program(a: Module, b: Module) -> ByTensor:
    """The ties of two texts that differ only in numbers and names; none for any others."""
    is_unlike = a.language != b.language or len(a.find()) != len(b.find())
    if is_unlike or (changes := changes_between(a, b)):
        return {}
    originals = {y: x for x, y in (*changes.nodes.values(), *changes.weights.items())}
    given = [*b.main.params, *changes.weights.values()]
    return {
        ref: Tie({TensorRef(originals[ref.node], ref.field): Conversion()}, ("structure",))
        for ref in (*tensors_made_in(b.main), *map(TensorRef, given))
        if ref.node in originals
    }


def _note_on(module: Module, stopped: Stopped) -> str:
    """Why values could not tie all of a program. A fused text has no weights, but its dump does."""
    if not flow.is_held(stopped.node):
        return (
            f"{os.path.basename(module.name)} lacks its weights, so only structure and spans tie "
            "it; give a debug executor's dump as the run, or print it with its metadata"
        )
    why = f"{module.name} cannot be evaluated at {stopped.node} ({stopped.reason})"
    return f"{why}, so what follows it is tied only by structure and spans"


class _Matcher:
    """The search for the ``ties`` of two programs that differ, surest evidence first."""

    def __init__(self, a: Module, b: Module, held: Held) -> None:
        self._hints = Hints(a, b)
        self._probe = Probe(a, b, self._hints.inputs, held)
        self._outputs = [[ref.source for ref, _ in output_tensors(m.main) or ()] for m in (a, b)]
        self.ties: ByTensor = {}
        self.notes = [_note_on(*each) for each in self._probe.stopped.items()]
        for y, x in self._hints.inputs.items():
            self._tie_as_stated(TensorRef(y), [TensorRef(x)], ("name",))
        for ref in self._probe.near:
            self._tie_by_value(ref, _EQUAL, self._hints(ref))
        self._proved = {tie.likeliest for tie in self.ties.values()}
        made = tensors_made_in(b.main)
        stale = {ref: self.ties.pop(ref) for ref in [*filter(self._is_out_of_step, self.ties)]}
        unsettled = self._unsettled(self._outputs[1] or made)
        # If the programs agree again later, the change was a correct rewrite.
        self.ties.update((ref, tie) for ref, tie in stale.items() if ref.node not in unsettled)
        self._rescaled: ByTensor = {}  # The floats on the way from a tied value to its integers.
        inexact = [ref for ref in made if ref not in self.ties]
        for ref in inexact:
            self._tie_loosely(ref, is_settled=ref.node not in unsettled)
        self._tie_outputs()
        doubtful = {ref for ref in inexact if ref.node in unsettled} - {*self._outputs[1]}
        for ref in refuted(a, b, self._probe, [*self._splices(doubtful)]):
            del self.ties[ref]

    def _hint(self, ref: TensorRef) -> Hint | None:
        """The hint for a tensor that equals none of a's: its twin, if values can test that."""
        hint, twin = self._hints(ref), self._hints.twins.get(ref)
        if not twin or twin in self._proved or not all(map(self._probe.knows, (ref, twin))):
            return hint
        is_agreed = hint and hint.is_sure and hint.refs[0] == twin
        return hint if is_agreed else Hint([twin], ("structure",), True)

    def _is_out_of_step(self, ref: TensorRef) -> bool:
        """Whether a tensor equals not the same call of a, but a step before or after that call.

        A reshape equals its operand, and so it also equals what the other program has before a
        call that only that one makes. And equal dims have so few orders that a wrong transpose
        often gives what its neighbour should give.
        """
        hint, tie = self._hint(ref), self.ties[ref]
        if not hint or not _is_the_same_call(own := hint.refs[0], ref):
            return False
        if own in tie.originals or not self._probe.knows(own):
            return False
        if _before_transposes(own) == _before_transposes(tie.likeliest):
            return True
        earlier = postorder(flow.upstream(own.node), flow.upstream)
        return own not in self._proved and tie.likeliest.node in earlier

    def _splices(self, doubtful: set[TensorRef]) -> Iterator[Splice]:
        """Each tie, with what its test needs to know. Only the ``doubtful`` can fail it."""
        for ref, tie in self.ties.items():
            original, conversion = next(iter(tie.originals.items()))
            distance = self._probe.distance(ref, original)
            has_values = self._probe.knows(ref) and self._probe.knows(original)
            is_copy = original.node.name is not None and is_carrier(ref.node)  # So the text says.
            differs = ref in doubtful and has_values and distance > _EQUAL
            is_in_doubt, is_close = differs and not is_copy, "value" in tie.evidence
            hint = self._hint(ref) if differs else None
            is_sure = not hint or hint.is_sure
            yield Splice(original, ref, conversion, distance, is_in_doubt, is_close, is_sure)

    def _unsettled(self, outputs: list[TensorRef]) -> set[Node]:
        """The nodes of b that reach an output without passing a value that a computes too.

        Any other node that has no equal is the inside of a correct rewrite. A field that nothing
        reads, such as the mean of a batch_norm, vouches for nothing.
        """
        tied = {ref.node for ref in self.ties}
        equal = {node for node in tied if all(ref in self.ties for ref in used_tensors(node))}
        starts = (ref.node for ref in outputs if ref not in self.ties)

        def needs(node: Node) -> list[Node]:
            earlier = (each for each in flow.upstream(node) if each not in equal)
            return [each for each in earlier if TensorRef(each).source not in self.ties]

        return set(postorder(starts, needs))

    def _tie_loosely(self, ref: TensorRef, is_settled: bool) -> None:
        """Tie a tensor that equals none of a's, by the first way that gives a tie."""
        tie, hint = self._operand_tie(ref), self._hints(ref) if is_settled else self._hint(ref)
        hinted = hint.refs[0].node if hint else None
        # If a has this very call, a change to its constant must show.
        if tie and not (hint and hint.is_sure and are_one_family(hint.refs[0].node, ref.node)):
            self._tie_as_rescaled(ref, tie, is_settled)
        if ref in self.ties:
            return
        units = tie.originals[tie.likeliest].of_b if tie else None
        if units := units and implied_units(ref.node, units, hinted, self._probe.constant):
            self._probe.look_again(ref, units)
        if not is_settled or self._probe.has_narrow_floats:
            self._tie_by_value(ref, _NARROW if is_settled else _CLOSE, hint)
        if hint and ref not in self.ties and self._holds(hint, ref, is_settled):
            self._tie_as_stated(ref, hint.refs, hint.evidence, units)

    def _operand_tie(self, ref: TensorRef) -> Tie | None:
        operands = flow.shown_operands(ref.node)
        source = TensorRef(operands[0]).source if operands and ref.field is None else None
        return self.ties.get(source) or self._rescaled.get(source) if source else None

    def _tie_as_rescaled(self, ref: TensorRef, tie: Tie, is_settled: bool) -> None:
        """Give a tensor the originals in its operand's ``tie``, if it only changes their units."""
        originals = {}
        for original, before in tie.originals.items():
            may_lose = not is_settled and "float" in (original.node.dtype or "")
            if how := carried(ref.node, before, original, may_lose, self._probe.constant):
                originals[original] = how
        if originals:
            ties = self.ties if "int" in (ref.node.dtype or "") else self._rescaled
            ties[ref] = Tie(originals, tie.evidence)

    def _tie_by_value(self, ref: TensorRef, bound: float, hint: Hint | None) -> None:
        """Tie a tensor to the nearest ones within ``bound``, if it is clear which they are."""
        near = self._probe.near.get(ref)
        if not near or near[0].distance > bound:
            return
        is_exact = bound == _EQUAL
        chosen, evidence = choose(ref, near, self._probe.nearest, hint, is_exact)
        is_only_near = not is_exact and evidence == ("value",)
        if is_only_near and self._probe.stopped and chosen[0].ref in self._proved:
            return  # A residual sum is near its operand, and its own original may have no value.
        if chosen and (is_exact or not self._hints.is_rescaled(chosen[0].ref)):
            originals: dict[TensorRef, Conversion] = {}
            for each in chosen:
                originals.setdefault(each.ref, each.conversion)
            self.ties[ref] = Tie(originals, evidence)

    def _holds(self, hint: Hint, ref: TensorRef, is_settled: bool) -> bool:
        """Whether to tie as a hint says. Where values can test it, it need not be sure."""
        if not (self._probe.knows(ref) and self._probe.knows(hint.refs[0])):
            return hint.is_sure and not (is_settled and self._probe.knows(ref))
        if is_settled:  # In a correct rewrite, the same tensor would have the same value.
            return hint.is_sure and self._probe.distance(ref, hint.refs[0]) == 0
        return hint.is_sure or _is_the_same_call(hint.refs[0], ref)

    def _tie_outputs(self) -> None:
        """Tie the outputs by position, unless anything says that their order is another."""
        ours, theirs = self._outputs
        if len(ours) != len(theirs):
            return
        pairs = list(zip(ours, theirs, strict=True))
        originals = [(x, self.ties[y].originals) for x, y in pairs if y in self.ties]
        if any(x not in found and not found.keys().isdisjoint(ours) for x, found in originals):
            return
        for x, y in pairs:
            if tie := self.ties.get(y):  # Among equal values, an output is the output.
                first = {x: tie.originals[x]} if x in tie.originals else {}
                self.ties[y] = Tie({**first, **tie.originals}, tie.evidence)
            elif x not in self._proved:
                self._tie_as_stated(y, [x], ("position",))

    def _tie_as_stated(
        self,
        ref: TensorRef,
        originals: list[TensorRef],
        evidence: tuple[str, ...],
        units: Quantization | None = None,
    ) -> None:
        """Tie a tensor to those ``originals`` that its type and the texts' conversions allow."""
        stated = {x: how for x in originals if (how := stated_conversion(x, ref, units))}
        if stated:
            self.ties[ref] = Tie(stated, evidence)


def choose(
    ref: TensorRef,
    near: list[Neighbour],
    nearest: Mapping[TensorRef, float],
    hint: Hint | None,
    is_exact: bool,
) -> tuple[list[Neighbour], tuple[str, ...]]:
    """The neighbours of a tensor that are its originals, and the evidence; none if it is unclear.

    ``near`` and ``nearest`` are as in a Probe. It ``is_exact`` if the first neighbour is equal.
    """

    def is_mutual(neighbour: Neighbour) -> bool:
        """Whether no other tensor of b is much nearer to it."""
        return neighbour.distance <= _MARGIN * nearest[neighbour.ref] + _ROUNDING

    rivals, equals = (
        [each for each in near if each.distance <= factor * near[0].distance + _ROUNDING]
        for factor in (_MARGIN, _AS_NEAR)
    )
    if hint:
        hinted = [each for original in hint.refs for each in rivals if each.ref == original]
        if hinted and hinted[0] in equals and (hint.is_sure or is_mutual(hinted[0])):
            chosen = sorted(hinted + equals, key=lambda x: (x not in equals, _is_cast(x, ref)))
            return chosen, ("value", *hint.evidence)
        if hinted and hint.is_sure:
            return hinted, ("value", *hint.evidence)
        if not is_exact and hint.is_sure and _is_the_same_call(hint.refs[0], ref):
            return [], ()  # Behind a real difference, the next layer may be nearer than its own.
    if is_mutual(near[0]) and (is_exact or len(equals) == len(rivals)):
        return sorted(equals, key=lambda each: _unlikeness(each, ref)), ("value",)
    return [], ()


def _is_the_same_call(original: TensorRef, ref: TensorRef) -> bool:
    return are_one_family(original.node, ref.node) and original.type == ref.type


def _before_transposes(ref: TensorRef) -> TensorRef:
    return traced_back(ref, lambda node: node.operator == "transpose")


def _is_cast(neighbour: Neighbour, ref: TensorRef) -> bool:
    ours, theirs = neighbour.ref.type, ref.type
    return bool(ours and theirs and ours.dtype != theirs.dtype)


def _unlikeness(neighbour: Neighbour, ref: TensorRef) -> tuple[bool, bool, bool, bool, int]:
    """A key that sorts equal values: the same shape, data type, layout and operator go first."""
    is_other = not are_one_family(neighbour.ref.node, ref.node)
    is_relaid = neighbour.conversion.relayout is not None
    is_reshaped = neighbour.conversion.shape is not None
    return is_reshaped, _is_cast(neighbour, ref), is_relaid, is_other, neighbour.order

"""A run, replayed and judged one tensor at a time, for ``check``, ``compare`` and ``verify``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from relayidx.debug.verdicts.diagnosis import Diagnosis
from relayidx.debug.verdicts.faults import Fault, described, workers_first
from relayidx.debug.verdicts.judge import Judge, Judgement, Verdict
from relayidx.debug.verdicts.metrics import divergence
from relayidx.debug.verdicts.tape import Stretch, taped
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import zero_of
from relayidx.interpret.interpreter import out_of_memory
from relayidx.interpret.values import Stopped
from relayidx.ops import Fact, facts_of
from relayidx.ops.arrays import Array
from relayidx.runs.replay import Replay
from relayidx.runs.run import Run
from relayidx.runs.storage.recorded import by_node, loaded


@dataclass(frozen=True, eq=False)
class Replayed:
    """A recorded tensor, and the ``value`` that the recorded tensors before it give instead."""

    ref: TensorRef
    actual: Array
    value: Any

    @cached_property
    def stretch(self) -> Stretch:
        """The calls that computed the value."""
        return Stretch(self.value)

    @property
    def obstacle(self) -> str | None:
        """Why the value is nothing to hold a device against; None if it is."""
        if isinstance(self.value, Stopped):
            return self.value.explained(self.ref.node)
        if not isinstance(self.value, np.ndarray):
            return "its value is not such a tensor"
        if Fact.LEAVES_GARBAGE in facts_of(op := TensorRef(self.ref.node).source.node.operator):
            return f"{op} leaves a part of its result unwritten"
        return None


class Examination:
    """One pass over a run. Iterating gives each of its ``nodes`` that runs, with its tensors.

    The caller chooses which tensors to have judged, and which faults to have described.
    """

    def __init__(self, run: Run, inputs: Mapping[str, Any], judge: Judge) -> None:
        self._replay, self._recorded = Replay(run, inputs, taped), by_node(run.tensors)
        self.judge, self.diagnosis = judge, Diagnosis(judge)
        self.nodes = list(self._replay.computed)

    def __iter__(self) -> Iterator[tuple[Node, list[Replayed]]]:
        for node, pairs in self._replay:
            yield node, [Replayed(TensorRef(node, t.field), loaded(t), value) for t, value in pairs]
            self.diagnosis.remember(self._recorded[node].values())

    def judged(self, tensor: Replayed) -> Judgement:
        """The verdict on a tensor."""
        if tensor.obstacle:
            return Judgement(Verdict.UNKNOWN, why=tensor.obstacle)
        try:
            judgement = self.judge(tensor.stretch, tensor.actual)
        except MemoryError:
            raise out_of_memory(tensor.ref.node) from None
        if judgement.passes:
            self.diagnosis.passed(tensor.stretch)
        return judgement

    def fault(self, tensor: Replayed, judgement: Judgement) -> Fault:
        """A faulty tensor, described. If the judgement has bounds, symptoms are looked for."""
        ref, stretch, actual, wrong = tensor.ref, tensor.stretch, tensor.actual, judgement.wrong
        covers = workers_first([*(entry.node for entry in stretch.entries), ref.node])
        zero = zero_of(ref, stretch.expected)
        error = divergence(ref.node.key, ref.field, stretch.expected, actual, wrong, zero)
        if wrong is None or judgement.bounds is None:
            return Fault(**asdict(error), covers=covers)
        fault = described(error, ref, actual, wrong, judgement.bounds, covers)
        symptoms = self.diagnosis(ref.node, stretch, actual, wrong, fault.symptoms)
        return replace(fault, symptoms=symptoms)

"""Which nodes of one run are wrong by themselves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.scales import scale_notes
from relayidx.interpret.values import Stopped
from relayidx.ops import Fact, facts_of
from relayidx.runs import tolerance
from relayidx.runs.evaluation import why_not_run
from relayidx.runs.metrics import Divergence, divergence, require_tolerances
from relayidx.runs.recorded import Recorded
from relayidx.runs.replay import Replay, loaded
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress


@dataclass(frozen=True)
class Check:
    """True if a node is faulty. The lists are in the order of execution.

    ``errors`` has each faulty tensor's difference from the value that it should have. ``skipped``
    has the reason for each recorded node that is not among the ``checked`` ones.
    """

    faulty: list[Key] = field(default_factory=list)
    checked: list[Key] = field(default_factory=list)
    skipped: dict[Key, str] = field(default_factory=dict)
    errors: list[Divergence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.faulty)


def check(
    run: Run,
    inputs: Mapping[str, Any] | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> Check:
    """Compute each recorded node again from the nearest recorded values before it.

    ``inputs`` has the inputs and weights that neither the run nor the text holds. By default the
    tolerance follows the data types and roundings on the way; docs/values.md has the rule.
    """
    return Checker(run, inputs or {}, rtol, atol).checked(iter)


class Checker:
    def __init__(
        self, run: Run, inputs: Mapping[str, Any], rtol: float | None, atol: float | None
    ) -> None:
        require_tolerances(rtol or 0, atol or 0)
        self._rtol, self._atol = rtol, atol
        self._replay = Replay(run, inputs)
        self._check = Check(notes=[*run.notes, *scale_notes(run.module)])

    def checked(self, progress: Progress) -> Check:
        found = self._check
        left = dict.fromkeys(filter(flow.has_line, self._replay.recorded))
        for _, (node, pairs) in zip(progress(list(left)), self._replay, strict=False):
            self._judge(node, pairs)
            del left[node]
        found.skipped.update({node.key: why_not_run(node) for node in left})
        if not found.checked:
            why = next(
                (f"{key}: {why}" for key, why in found.skipped.items()), "the run has only inputs"
            )
            raise RelayIdxError(f"no node can be checked ({'%' * why[0].isdigit()}{why})")
        return found

    def _judge(self, node: Node, pairs: list[tuple[Recorded, Any]]) -> None:
        path = tolerance.path_to(node, self._replay.recorded.__contains__)
        verdicts = [self._verdict(node, *pair, path) for pair in pairs]
        errors = [each for each in verdicts if isinstance(each, Divergence)]
        if not errors and (doubts := [each for each in verdicts if isinstance(each, str)]):
            self._check.skipped[node.key] = doubts[0]
            return
        self._check.checked.append(node.key)
        self._check.faulty.extend([node.key] if errors else [])
        self._check.errors.extend(errors)

    def _verdict(
        self, node: Node, tensor: Recorded, expected: Any, path: tolerance.Path
    ) -> Divergence | str | None:
        """The fault, or why there is no telling, or None if the tensor is right."""
        if isinstance(expected, Stopped):
            return expected.explained(node)
        if not isinstance(expected, np.ndarray):
            return "its value is not such a tensor"
        made = node.source
        if Fact.LEAVES_GARBAGE in facts_of(made.op):
            return f"{made.op} leaves a part of its result unwritten"
        allowed = tolerance.allowed_error(expected, path, self._rtol, self._atol)
        found = divergence(node.key, tensor.field, expected, loaded(tensor), allowed)
        if not found.differing:
            return None
        if self._rtol is not None or self._atol is not None or found.relative_error is None:
            return found
        is_one_step = expected.dtype.kind in "iu" and found.max_abs_error == 1
        if tolerance.is_explained(
            path, found.differing, found.size, found.relative_error, is_one_step
        ):
            return None
        if is_one_step and path.has_rounded_scales:
            return "it is one step off, which a scale of six digits can cause where values tie"
        return found

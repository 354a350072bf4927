"""Which nodes of one run are wrong by themselves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from relayidx.debug.result import Findings, skipped_lines, tensor_name
from relayidx.debug.verdicts.faults import Fault, Watch, described, details, leader, workers_first
from relayidx.debug.verdicts.judge import Judge, Judgement, Verdict
from relayidx.debug.verdicts.metrics import divergence, require_tolerances
from relayidx.debug.verdicts.tape import Stretch, taped
from relayidx.errors import RelayIdxError
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import zero_of
from relayidx.interpret.interpreter import out_of_memory
from relayidx.interpret.values import Stopped
from relayidx.ops import Fact, facts_of
from relayidx.pretty import WIDTH
from relayidx.runs.evaluate import why_not_run
from relayidx.runs.replay import Replay
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress
from relayidx.runs.storage.recorded import Recorded, loaded, narrowest
from relayidx.words import counted, label, shortened

# In a wrong layout, elementwise calls still pass, and those are up to three in four.
_MANY_FAULTS = 0.25


@dataclass(frozen=True)
class Check(Findings):
    """The verdicts on one run. It is true if a node is faulty, and ``str`` gives the report.

    The ``checked`` nodes are exact, differ only by ``rounding``, or are ``faulty``; each list is in
    the order of execution. A node that several kernels hold, as in two layouts, is checked in each,
    and so is repeated in ``checked``.

    ``errors`` describes each faulty tensor. ``skipped`` has the reason for
    every other recorded node, and ``untied`` the keys of the run's tensors that belong to no node.

    If a device's files are right when they are read with other flags, ``misread`` has those flags,
    and no node is judged.
    """

    faulty: list[Key] = field(default_factory=list)
    checked: list[Key] = field(default_factory=list)
    skipped: dict[Key, str] = field(default_factory=dict)
    errors: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rounding: list[Key] = field(default_factory=list)
    untied: list[str] = field(default_factory=list)
    misread: str | None = None

    def __bool__(self) -> bool:
        return bool(self.faulty or self.misread)

    def __str__(self) -> str:
        return self.report()

    @property
    def ok(self) -> bool:
        """Whether something was checked, and nothing is faulty."""
        return bool(self.checked) and not self.faulty

    def report(self, *, width: int = WIDTH) -> str:
        """Each fault with its symptoms, what was skipped, and a last line that sums up."""
        if self.misread:
            return f"the files do not fit as they were read, but they do with {self.misread}"
        lines = []
        for error in self.errors:
            lines.append(f"{tensor_name(error.node, error.field)} is wrong: {error}")
            lines += [*details(error), *self._quoted(leader(error), width)]
        return "\n".join(filter(None, [*lines, *skipped_lines(self.skipped), verdict(self)]))


def verdict(found: Check) -> str:
    """The report's last line."""
    total = counted(len(found.checked) + len(found.skipped) + len(found.untied), "recorded value")
    if found.untied:
        total += f" ({len(found.untied):,} could not be tied to a node)"
    if not found.checked:
        return f"checked none of {total}"
    rounding, faulty = set(found.rounding), set(found.faulty)
    counts = {
        "exact": sum(key not in rounding and key not in faulty for key in found.checked),
        "within rounding": sum(key in rounding for key in found.checked),
    }
    parts = [f"{count:,} {name}" for name, count in counts.items() if count]
    parts.append(counted(len(found.faulty), "fault") if found else "no fault")
    return f"checked {len(found.checked):,} of {total}: {', '.join(parts)}"


def check(
    run: Run,
    inputs: Mapping[str, Any] | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> Check:
    """Compute each recorded node again from the nearest recorded values before it.

    ``inputs`` has the inputs and weights that neither the run nor the text holds. By default each
    element is held to what rounding can do to it; docs/verdicts.md has the rule.
    """
    return checked(run, inputs or {}, rtol, atol, iter)


def checked(
    run: Run,
    inputs: Mapping[str, Any],
    rtol: float | None,
    atol: float | None,
    progress: Progress,
    watch: Watch | None = None,
) -> Check:
    """As ``check``. Where faults abound, the run's files may only have been misread."""
    found = Checker(run, inputs, rtol, atol, watch).checked(progress)
    if len(found.faulty) < _MANY_FAULTS * len(found.checked) or not found:
        return found
    # A reading that does not cure one of the first two faults is not worth a whole check.
    early = found.faulty[:2]
    count = found.checked.index(early[-1]) + 1 + len(found.skipped)
    for flags, other in run.rereadings():
        try:
            first = Checker(other, inputs, rtol, atol).checked(lambda nodes: nodes[:count])
            if len(first.faulty) >= len(early):
                continue
            whole = Checker(other, inputs, rtol, atol).checked(progress)
        except RelayIdxError:
            continue
        # The device may have a true fault too.
        if 2 * len(whole.faulty) < len(found.faulty) and len(whole.checked) >= len(found.checked):
            skipped = dict.fromkeys([*found.checked, *found.skipped], f"it needs {flags}")
            return Check(skipped=skipped, notes=found.notes, untied=found.untied, misread=flags)
    return found


class Checker:
    def __init__(
        self,
        run: Run,
        inputs: Mapping[str, Any],
        rtol: float | None,
        atol: float | None,
        watch: Watch | None = None,
    ) -> None:
        require_tolerances(rtol or 0, atol or 0)
        precision = narrowest(run.tensors)
        self._judge = Judge(rtol, atol, precision)
        self._replay = Replay(run, inputs, taped)
        notes = list(run.notes)
        if precision:
            notes.append(f"the run holds some values as {precision}, so it is held to {precision}")
        self._check = Check(notes=notes, untied=run.untied).about(run.module)
        self._unjudged: dict[Key, int] = {}
        self._has_judged, self._watch = False, watch

    def checked(self, progress: Progress) -> Check:
        found = self._check
        left = dict.fromkeys(self._replay.computed)
        for _, (node, pairs) in zip(progress(list(left)), self._replay, strict=False):
            copies = max(Counter(tensor.field for tensor, _ in pairs).values())
            self._add(node, [self._judgement(node, *pair) for pair in pairs], copies)
            del left[node]
            del pairs  # With them goes the tape, before the next stretch is computed.
        found.skipped.update({node.key: why_not_run(node) for node in left})
        if not self._has_judged:
            reasons = (f"{label(key)}: {why}" for key, why in found.skipped.items())
            why = next(reasons, "the run has only inputs")
            raise RelayIdxError(f"no node can be checked ({why})")
        if self._unjudged:
            count = counted(sum(self._unjudged.values()), "element")
            nodes = shortened(", ".join(map(label, self._unjudged)))
            found.notes.append(f"left out {count} of {nodes} whose operands are not finite")
        return found

    def _add(self, node: Node, judgements: list[Judgement], copies: int) -> None:
        found, verdicts = self._check, [each.verdict for each in judgements]
        if unjudged := sum(each.unjudged for each in judgements):
            self._unjudged[node.key] = unjudged
        if Verdict.FAULT in verdicts:
            found.faulty.append(node.key)
        elif Verdict.UNKNOWN in verdicts:
            found.skipped[node.key] = judgements[verdicts.index(Verdict.UNKNOWN)].why
            return
        elif Verdict.ROUNDING in verdicts:
            found.rounding.append(node.key)
        found.checked.extend([node.key] * copies)

    def _judgement(self, node: Node, tensor: Recorded, expected: Any) -> Judgement:
        if why := _why_not_judged(node, expected):
            return Judgement(Verdict.UNKNOWN, why=why)
        stretch, actual = Stretch(expected), loaded(tensor)
        try:
            judgement, self._has_judged = self._judge(stretch, actual), True
        except MemoryError:
            raise out_of_memory(node) from None
        if judgement.verdict is Verdict.FAULT:
            ref = TensorRef(node, tensor.field)
            self._check.errors.append(_fault(ref, stretch, actual, judgement))
            if self._watch:
                self._watch(ref, stretch.expected, actual)
        return judgement


def _why_not_judged(node: Node, expected: Any) -> str | None:
    if isinstance(expected, Stopped):
        return expected.explained(node)
    if not isinstance(expected, np.ndarray):
        return "its value is not such a tensor"
    if Fact.LEAVES_GARBAGE in facts_of(op := TensorRef(node).source.node.op):
        return f"{op} leaves a part of its result unwritten"
    return None


def _fault(ref: TensorRef, stretch: Stretch, actual: Any, judgement: Judgement) -> Fault:
    covers = workers_first([*(entry.node for entry in stretch.entries), ref.node])
    zero = zero_of(ref, stretch.expected)
    error = divergence(ref.node.key, ref.field, stretch.expected, actual, judgement.wrong, zero)
    if judgement.wrong is None or judgement.bounds is None:
        return Fault(**asdict(error), covers=covers)
    return described(error, ref, actual, judgement.wrong, judgement.bounds, covers)

"""Which nodes of one run are wrong by themselves."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from textwrap import wrap
from typing import Any

from relayidx.debug.coverage import advice_on_untied, is_most, output_sources, reaches
from relayidx.debug.misreading import GLANCE, Tally, advice_on, misread, note_on
from relayidx.debug.result import NodeResult, require_runs, tensor_name
from relayidx.debug.verdicts.arithmetic import Arithmetics
from relayidx.debug.verdicts.examination import Examination, Replayed
from relayidx.debug.verdicts.faults import Fault, Watch, details, leader
from relayidx.debug.verdicts.judge import Judge, Judgement, Verdict
from relayidx.debug.verdicts.metrics import percent
from relayidx.debug.verdicts.tolerance import Tolerance
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.interpret.values import Stopped
from relayidx.ir.numbering import Key
from relayidx.ops import record_of
from relayidx.runs.evaluate import may_repeat, why_not_run
from relayidx.runs.run import Run
from relayidx.runs.storage.recorded import narrow_types
from relayidx.words import Progress, comma_list, counted, label, shortened, skipped_lines

_LEAST_LEEWAY = 0.01  # A smaller error is not what anyone is looking for in a sparse run.


@dataclass(frozen=True, kw_only=True)
class Check(NodeResult):
    """The verdicts on the nodes of one run.

    The ``checked`` nodes are exact, differ only by ``rounding``, or are ``faulty``; each list is in
    the order of execution. A node that several kernels hold, as in two layouts, is checked in each,
    and so is repeated in ``checked``. ``errors`` describes each faulty tensor, and ``untied`` has
    the keys of the run's tensors that belong to no node. Where few values were recorded, ``leeway``
    has a relative error that would have passed unseen at a node.
    """

    checked: list[Key] = field(default_factory=list)
    rounding: list[Key] = field(default_factory=list)
    faulty: list[Key] = field(default_factory=list)
    errors: list[Fault] = field(default_factory=list)
    untied: list[str] = field(default_factory=list)
    leeway: dict[Key, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx check --json`` prints."""
        leeway = [{"node": key, "relative_error": error} for key, error in self.leeway.items()]
        return {**super().to_dict(), "leeway": leeway}

    def _has_fault(self) -> bool:
        return bool(self.faulty)

    def _lines(self, width: int) -> Iterator[str]:
        if self.misread:
            return
        for error, *alike in _by_mistake(self.errors):
            yield f"{tensor_name(error.node, error.field)} is wrong: {error}"
            yield from details(error)
            yield from self._quoted(leader(error), width)
            if alike:
                names = ", ".join(tensor_name(each.node, each.field) for each in alike)
                yield from wrap(
                    f"the same mistake makes {names} wrong", width, subsequent_indent="  "
                )
        yield from skipped_lines(self.skipped)
        if self.leeway:
            key = max(self.leeway, key=self.leeway.__getitem__)
            unseen = f"an error of {percent(self.leeway[key])} could have passed unseen"
            yield f"{unseen} at {label(key)}; record more of the nodes before it"
        yield tally_line(self)


def _by_mistake(errors: list[Fault]) -> Iterable[list[Fault]]:
    """The faults in groups of those with the same mistake. Any other fault stands alone."""
    groups: dict[object, list[Fault]] = {}
    for position, error in enumerate(errors):
        mistake = error.symptoms[0].mistake if error.symptoms else None
        groups.setdefault(mistake or position, []).append(error)
    return groups.values()


def tally_line(found: Check) -> str:
    """The line of a report that counts the verdicts."""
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
    parts.append(counted(len(found.faulty), "fault") if found.faulty else "no fault")
    return f"checked {len(found.checked):,} of {total}: {', '.join(parts)}"


def check(
    run: Run,
    inputs: Mapping[str, Any] | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = iter,
    watch: Watch | None = None,
) -> Check:
    """Name the nodes of one run that are wrong by themselves.

    Each recorded node is computed again from the nearest recorded values before it, and each of
    its elements is held to what rounding can do. docs/verdicts.md has the rule.

    Args:
        run: The device's values, from ``load_run``.
        inputs: The inputs and weights that neither the run nor the text holds, by name.
        rtol, atol: A tolerance of your own, instead of what rounding can do.
        progress: A function such as ``tqdm.tqdm``.
        watch: It is called as ``watch(node, field, expected, actual)`` for each wrong tensor.

    Returns:
        A Check, whose ``status`` is ok, fault or unknown.

    >>> run = debug.load_run(relayidx.load("samples/cnn/model.relay"), "samples/cnn/bad.npz")
    >>> found = debug.check(run, debug.load_inputs("samples/cnn/inputs.npz"))
    >>> found.status, found.faulty
    ('fault', [12])
    """
    require_runs(run)
    checker = partial(_Checker, inputs=inputs or {}, tolerance=Tolerance(rtol, atol))
    rivals, chosen = list(run.open_readings()), None
    own = checker(run, progress=progress, watch=watch, explains=not rivals)
    if rivals and own.advance(faults=1).faulty:  # Nothing is accused until all have been tried.
        best = own.tally(len(run.tensors))
        for name, rival in rivals:
            found = checker(rival, explains=False).tally(best.troubled)
            if found.troubled < best.troubled and found.right > best.right:
                best, chosen, run = found, name, rival
        own = checker(run, progress=progress, watch=watch)
    early, glance = len(own.advance(faults=GLANCE).faulty), own.steps

    def tally_of(reading: Run) -> Tally | None:
        other = checker(reading, explains=False)
        if early and len(other.advance(faults=early, steps=glance).faulty) >= early:
            return None
        return other.tally(len(run.tensors) // 2)  # With more trouble, it cannot have half as much.

    # Without a fault, the user must say whether the device is meant to hold its tensors that way.
    if flags := misread(run, tally_of, own.tally) or (None if early else chosen):
        return Check(
            skipped={node.key: f"it needs {flags}" for node in own.nodes},
            untied=run.untied,
            notes=run.notes,
            misread=flags,
            advice=advice_on(flags),
        )
    result = own.finished()
    result.notes.extend([note_on(chosen)] if chosen else [])
    return replace(result, advice=own.advice())


class _Checker:
    """One pass over the recorded ``nodes`` of a run, which fills a Check and can be resumed."""

    def __init__(
        self,
        run: Run,
        inputs: Mapping[str, Any],
        tolerance: Tolerance,
        progress: Progress = iter,
        watch: Watch | None = None,
        explains: bool = True,
    ) -> None:
        arithmetics = Arithmetics(run.device, run.module, narrow_types(run.tensors))
        self._exam = Examination(run, inputs, Judge(tolerance, arithmetics))
        self._module, self._watch, self._explains = run.module, watch, explains
        self._check = Check(notes=list(run.notes), untied=run.untied, _module=run.module)
        self._unjudged: dict[Key, int] = {}
        self._judged: set[TensorRef] = set()
        self._remedies: dict[Key, str] = {}  # For the skipped nodes that the user can have judged.
        self.nodes, self._left = self._exam.nodes, dict.fromkeys(self._exam.nodes)
        self._steps = zip(progress(self.nodes), self._exam, strict=False)

    @property
    def steps(self) -> int:
        """How many nodes it has seen."""
        return len(self.nodes) - len(self._left)

    def advance(self, faults: float = math.inf, steps: float = math.inf) -> Check:
        """Go on until there are so many faults or steps in all."""
        while len(self._check.faulty) < faults and self.steps < steps:
            if (step := next(self._steps, None)) is None:
                break
            self._add(*step[1])
        return self._check

    def tally(self, most: int) -> Tally:
        """The tally, once it has more trouble than ``most``. Nodes still to come count as right."""
        found = self.advance(faults=most + 1 - len(self._check.untied))
        right = len(self.nodes) - len(found.faulty) - len(found.skipped)
        return Tally(right, len(found.faulty) + len(found.untied))

    def finished(self) -> Check:
        """The Check of the whole run, with the notes that only the whole can give."""
        found, diagnosis = self.advance(), self._exam.diagnosis
        found.skipped.update({node.key: why_not_run(node) for node in self._left})
        found.notes.extend([*self._exam.judge.arithmetics.notes(), *diagnosis.notes()])
        found.errors[:] = [
            replace(each, symptoms=diagnosis.upheld(self._module[each.node], each.symptoms))
            for each in found.errors
        ]
        if self._unjudged:
            count = counted(sum(self._unjudged.values()), "element")
            nodes = comma_list(self._unjudged)
            found.notes.append(f"left out {count} of {nodes} whose operands are not finite")
        return found

    def advice(self) -> str | None:
        """What to do if the finished check cannot say that the run is right."""
        found, outputs = self._check, output_sources(self._module)
        total = len(found.checked) + len(found.skipped) + len(found.untied)
        is_left_over = found.untied and not reaches(self._judged, outputs)
        if is_left_over or is_most(len(found.untied), total):
            return advice_on_untied(found.untied, self._module)
        astray = (node.key for node in self._left if not may_repeat(node))
        if (key := next(iter([*self._remedies, *astray]), None)) is not None:
            remedy = self._remedies.get(key, "record what chooses the branch")
            why = f"{label(key)} could not be judged: {found.skipped[key]}"
            return f"{why}; {remedy}" if remedy else why
        if not total:
            return "the run has only inputs; record some of the nodes"
        if is_most(total - len(found.checked), total):
            key, why = next(iter(found.skipped.items()))
            return f"most of the run could not be judged, such as {label(key)}: {why}"
        return None

    def _add(self, node: Node, tensors: list[Replayed]) -> None:
        """Judge a node's tensors, and enter the worst verdict."""
        del self._left[node]
        judgements = [*map(self._judgement, tensors)]
        found, verdicts = self._check, [each.verdict for each in judgements]
        by_tensor = {a.ref: b.unjudged for a, b in zip(tensors, judgements, strict=True)}
        if unjudged := sum(by_tensor.values()):  # A run may have one under two keys.
            self._unjudged[node.key] = unjudged
        if Verdict.FAULT in verdicts:
            found.faulty.append(node.key)
        elif Verdict.UNKNOWN in verdicts:
            found.skipped[node.key] = judgements[verdicts.index(Verdict.UNKNOWN)].why
            if (remedy := _remedy(tensors)) is not None:
                self._remedies[node.key] = remedy
            return
        elif Verdict.ROUNDING in verdicts:
            found.rounding.append(node.key)
            if (leeway := max(each.leeway for each in judgements)) >= _LEAST_LEEWAY:
                found.leeway[node.key] = leeway
        copies = max(Counter(each.ref for each in tensors).values())
        found.checked.extend([node.key] * copies)
        self._judged.update(each.ref.source for each in tensors)

    def _judgement(self, tensor: Replayed) -> Judgement:
        judgement = self._exam.judged(tensor)
        if judgement.verdict is Verdict.FAULT and self._explains:
            self._check.errors.append(self._exam.fault(tensor, judgement))
            if self._watch:
                self._watch(*tensor.ref, tensor.stretch.expected, tensor.actual)
        return judgement


def _remedy(tensors: list[Replayed]) -> str | None:
    """What the user can do to have a skipped node judged; None if nothing would help."""
    cause = next((each.value.node for each in tensors if isinstance(each.value, Stopped)), None)
    if cause is None:
        is_beyond_us = any(each.obstacle for each in tensors)
        return None if is_beyond_us else ""  # The judge's reason has its own remedy.
    if cause.kind == "var":
        return "give the inputs with --inputs, and the weights with --params"
    if cause.kind == "call" and flow.is_relax(cause):
        if cause is not tensors[0].ref.node:
            return f"record {cause} too, and the check goes on from there"
        return "only `compare` with a reference run can judge it"
    if cause.op and not record_of(cause.operator).function:
        return f"register {shortened(cause.op)} with --plugin"
    return "print the whole module with relayidx.live.exact_text(mod)"

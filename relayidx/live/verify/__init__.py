"""From a model to the stage of TVM that gets it wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from relayidx import Module, Node, RelayIdxError
from relayidx.debug.result import Result
from relayidx.files import PathLike
from relayidx.interpret.draws import Draw, Draws, unexercised
from relayidx.live.verify.bug_report import write_report
from relayidx.live.verify.build import Recipe
from relayidx.live.verify.findings import Finding, Inputs, Record, Stage, in_model
from relayidx.live.verify.isolation import TIMEOUT, Crash, Isolation
from relayidx.live.verify.reference import UsersReference
from relayidx.live.verify.reproduction import (
    OnnxReproduction,
    RelaxReproduction,
    RelayReproduction,
    Reproduction,
    importer_crash,
)
from relayidx.live.verify.stages import Trial
from relayidx.live.verify.subjects import Subject, subjects_of
from relayidx.pretty import listed
from relayidx.runs.device import Device, as_device
from relayidx.tensors import to_numpy
from relayidx.words import Progress


@dataclass(frozen=True, kw_only=True)
class Verification(Result):
    """The verdict on one build of a model. ``stage`` is the one that is wrong, if any is.

    ``title`` is the pass that changed the values or crashed, and ``nodes`` are those of the model
    where the fault lies. ``covered`` has a line for each stage that held, and ``left_out`` for
    whatever could not be judged.
    """

    stage: Stage | None
    title: str | None
    nodes: list[Node]
    covered: list[str]
    left_out: list[str]
    _finding: Finding | None = field(repr=False)
    _reproduction: Reproduction | None = field(repr=False)
    _has_own_data: bool = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx verify --json`` prints."""
        return {**super().to_dict(), "report": self.report()}

    def _has_fault(self) -> bool:
        return self.stage is not None

    def _lines(self, width: int) -> list[str]:
        if found := self._finding:
            return [found.headline, *listed("in the model:", self.nodes, width), *found.details]
        if self.advice:
            return self.covered
        but = f", but not all was judged: {'; '.join(self.left_out)}" if self.left_out else ""
        return [*self.covered, f"no stage is wrong{but}"]

    def save(self, folder: PathLike, *, real_data: bool = False) -> list[str]:
        """Write a new folder for a bug report, with a reduced model unless that is Relax.

        Args:
            folder: A folder that is new or empty.
            real_data: Whether it holds your own weights and inputs, instead of made-up ones.

        Returns:
            Notes on what the folder lacks.
        """
        if not self._reproduction:
            raise RelayIdxError("no stage is wrong, so there is nothing to save")
        disguise = self._has_own_data and not real_data
        return write_report(folder, self._reproduction, self.report(), disguise=disguise)


def concluded(
    record: Record,
    finding: Finding | None = None,
    reproduction: Reproduction | None = None,
    *,
    has_own_data: bool = False,
) -> Verification:
    """The Verification of a finding whose nodes have the numbers that the user sees."""
    # The folders of the files that they name are gone by now.
    notes = list(dict.fromkeys(re.sub(r"\S*/relayidx-\w+/", "", note) for note in record.notes))
    left_out = list(dict.fromkeys(record.left_out))
    return Verification(
        stage=finding.stage if finding else None,
        title=finding.title if finding else None,
        nodes=finding.nodes if finding else [],
        covered=list(dict.fromkeys(record.covered)),
        left_out=left_out,
        notes=notes,
        advice="; ".join(left_out) if record.lacks_a_stage else None,
        _finding=finding,
        _reproduction=reproduction,
        _has_own_data=has_own_data,
    )


def verify(
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    target: Any = "llvm",
    opt_level: int = 3,
    build: Callable[[Any], Any] | None = None,
    params: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
    device: Device | PathLike | None = None,
    dims: Mapping[str, int] | None = None,
    reference: PathLike | Mapping[Any, Any] | None = None,
    timeout: float = TIMEOUT,
    progress: Progress = iter,
) -> Verification:
    """Build and run a model with your TVM, and say which stage is wrong, if one is.

    Args:
        model: A module of TVM or relayidx, or the path of a Relay, Relax or ONNX file.
        inputs: Arrays by name. Those that are not given are made up.
        target, opt_level: As for TVM's build.
        build: Your own build. It takes TVM's module, and returns another or a built library.
        params: The weights that are to become constants, by name.
        allow: The titles of the passes that are meant to change the values.
        device: A Device, or its TOML file, to whose arithmetic the kernels are held.
        dims: Sizes for open dims, as for ``infer_types``. The model is then tried only at those.
        reference: The source framework's run on the ``inputs``, as ``load_run`` takes it.
        timeout: The seconds after which an import, or a build with its run, is stopped.
        progress: A function such as ``tqdm.tqdm``. Its items say what is being done.

    Returns:
        A Verification, whose ``status`` is ok, fault or unknown.

    >>> live.verify(mod).status
    'ok'
    """
    allowed = [allow] if isinstance(allow, str) else [*allow]
    recipe, isolated = Recipe(target, opt_level, build), Isolation(timeout, progress)
    recipe.require_target()
    trial, record = Trial(recipe, allowed, as_device(device), isolated), Record()
    golden = None if reference is None else UsersReference(reference)
    tries = []
    inputs = {name: to_numpy(value) for name, value in (inputs or {}).items()}
    params = {name: to_numpy(value) for name, value in (params or {}).items()}
    for subject, module in subjects_of(model, inputs, params, dims or {}, isolated, record):
        own = Record()
        tries.append((subject, _fault_of(subject, module, golden, trial, own), own))
        record.add(own, subject.how)
    if not (failed := [(subject, fault) for subject, fault, _ in tries if fault]):
        return concluded(record)
    subject, fault = failed[0]
    nodes = fault.suspects()
    record.notes += fault.notes
    if subject.shown and fault.model:
        nodes = in_model(subject.shown, fault.model, nodes)
    outcomes = [_outcome(each, found, own) for each, found, own in tries if each.how]
    finding = replace(fault.finding, nodes=nodes, details=[*fault.finding.details, *outcomes])
    # Relax also has numbers in its kernels, and arrays in the attributes of its functions.
    has_weights = not fault.model or fault.model.language == "Relax"
    has_weights |= bool(fault.model and any(e.kind == "constant" for e in fault.model.walk()))
    has_own_data = bool(inputs or params or golden or subject.onnx or has_weights)
    # The display of progress ends with the last reference to it.
    fault.trial = replace(fault.trial, isolated=isolated.quiet())
    return concluded(record, finding, fault, has_own_data=has_own_data)


def _fault_of(
    subject: Subject,
    module: Module | Crash,
    reference: UsersReference | None,
    trial: Trial,
    record: Record,
) -> Reproduction | None:
    """The fault at the first stage that is wrong for a subject, if one is."""
    if isinstance(module, Crash):
        assert subject.onnx
        crash = importer_crash(subject.onnx, module, trial.isolated)
        return OnnxReproduction(subject.onnx, None, crash, trial)
    shown = subject.shown or module
    trial = trial.for_model(shown, module)
    trial.isolated.announce("trying the inputs")
    given = reference.with_its_inputs(module, subject.inputs) if reference else subject.inputs
    drawing = Draws(module, given, shapes=subject.shapes)
    draws = drawing.covering()
    record.notes += drawing.notes(draws[0])
    record.leave_unjudged(*unexercised(draws))
    values: list[Inputs] = [draw.inputs() for draw in draws]
    if onnx := subject.onnx:
        # What made the first draw useless may have been the importer's own doing.
        rejected = [] if drawing.first in draws else [(drawing.first, Record())]
        for draw, own in [*((each, record) for each in draws), *rejected]:
            found = onnx.judged(module, draw.inputs(), trial.isolated, own)
            if found and not _is_undefined(found, draw):
                return OnnxReproduction(onnx, module, found, trial)
    finding = reference.judged(shown, module, values[0], record) if reference else None
    finding = finding or trial(module, subject.live, values, record)
    if not finding or _is_undefined(finding, draws[0]):
        return None
    if module.language == "Relax":
        return RelaxReproduction(module, finding, trial, live=subject.live)
    return RelayReproduction(module, finding, trial)


def _is_undefined(finding: Finding, draw: Draw) -> bool:
    """Whether the inputs may be to blame, as one that divides by zero is."""
    if finding.stage in ("import", "kernel"):
        return not draw.fatal.keys().isdisjoint(finding.nodes)
    return finding.is_at_run_time and bool(draw.fatal)


def _outcome(subject: Subject, fault: Reproduction | None, record: Record) -> str:
    """The report's line on one subject, for a model with open dims."""
    if fault:
        return f"{subject.how}: {fault.finding.headline.partition(':')[0]}"
    return f"{subject.how}: {'no fault was found' if record.lacks_a_stage else 'no stage is wrong'}"

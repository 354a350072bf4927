"""The verdict on each stage of the way from a model to its outputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from relayidx import Key, Module, Node, RelayIdxError, Run, debug, load, load_all
from relayidx.debug import Device
from relayidx.debug.check import tally_line
from relayidx.debug.result import tensor_name
from relayidx.debug.verdicts.arithmetic import names_a_node, tolerances_by_node
from relayidx.debug.verdicts.faults import evidence
from relayidx.graph import flow
from relayidx.live.verify import build, importers
from relayidx.live.verify.isolation import isolated
from relayidx.passes import log
from relayidx.passes.bisect import Search
from relayidx.passes.culprit import OUTSIDE
from relayidx.passes.fates import Succession
from relayidx.passes.trace import follow
from relayidx.words import label, skipped_lines

Stage = Literal["import", "pass", "kernel", "crash"]


@dataclass(frozen=True)
class Finding:
    """What is wrong at one stage. ``details`` are the last lines of its report.

    ``kind`` tells one crash from another. ``golden`` is ONNX Runtime's value for a wrong import.
    """

    stage: Stage
    headline: str
    title: str | None = None
    nodes: list[Node] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    kind: str = ""
    golden: Any = None


@dataclass
class Record:
    """What the stages have to say besides a finding. ``covered`` has a line for each that held.

    It ``lacks_a_stage`` if a line of ``left_out`` is on a whole stage, or on most of one.
    """

    covered: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lacks_a_stage: bool = False

    def leave_unjudged(self, *reasons: str) -> None:
        self.left_out += reasons
        self.lacks_a_stage |= bool(reasons)


def judge_import(
    onnx: str, model: Module, inputs: Mapping[str, Any], folder: Path, record: Record
) -> Finding | None:
    """Each of ONNX Runtime's tensors is held against what the Relay makes of those before it."""
    if crash := isolated(lambda: importers.run_onnx(onnx, model, inputs, folder), record.notes):
        record.leave_unjudged(f"the import, since ONNX Runtime failed: {crash.message}")
        return None
    golden = debug.load_run(model, folder / importers.GOLDEN, names_from=onnx)
    if (found := _faults(golden, {}, "the import", record)) is None:
        return None
    error = found.errors[0]
    return Finding(
        "import",
        f"the importer is wrong: ONNX Runtime has other values at {label(error.node)}",
        nodes=flow.in_text_order(golden.module[key] for key in error.covers),
        details=[f"ONNX Runtime against the Relay: {error}", *evidence(error)],
        golden=golden[error.node],
    )


@dataclass(frozen=True)
class Trial:
    """A way to build models and to judge the builds."""

    recipe: build.Recipe
    allow: Collection[str]
    device: Device

    def for_model(self, shown: Module, model: Module) -> Trial:
        """The same for a copy of the ``shown`` model, which may have other indices."""
        tolerances_by_node(self.device, shown)  # It refuses an index that the model lacks.
        device = _renumbered(self.device, shown, lambda node: Succession(shown, model)(node).new)
        return replace(self, device=device)

    def __call__(
        self, model: Module, live: Callable[[], Any], inputs: Mapping[str, Any], record: Record
    ) -> Finding | None:
        """Build and run ``model``, which ``live`` gives as TVM's module, and judge each stage."""
        with TemporaryDirectory(prefix="relayidx-") as name:
            folder, path = Path(name), Path(name, build.LOG)
            values = list(inputs.values())
            crash = isolated(
                lambda: build.build_and_run(live(), values, self.recipe, folder), record.notes
            )
            dumps = load_all(path) if path.exists() and path.stat().st_size else []
            if crash:
                is_built = (folder / build.BUILT).exists()
                title = log.unfinished_pass(dumps) if dumps and not is_built else None
                place = "while the model ran" if is_built else f"in {title or 'the build'}"
                headline = f"TVM crashed {place}: {crash.message}"
                return Finding("crash", headline, title, kind=f"{place}: {crash.kind}")
            return self._judged(model, dumps, inputs, folder, record)

    def _judged(
        self,
        model: Module,
        dumps: list[Module],
        inputs: Mapping[str, Any],
        folder: Path,
        record: Record,
    ) -> Finding | None:
        ran = {OUTSIDE, *(dump.title for dump in dumps)}
        search = Search(dumps, {}, inputs, [title for title in self.allow if title in ran])
        if culprit := search.culprit(every=True):
            record.notes += culprit.notes
            nodes = in_model(model, dumps[0], culprit.origins)
            # The details are written now, as they quote dumps whose weights go with the folder.
            return Finding("pass", culprit.verdict(), culprit.title, nodes, culprit.details())
        record.leave_unjudged(*search.left_out)
        steps = f"{len(search.evaluated)} distinct programs in {len(dumps)} dumps"
        record.covered.append(f"the passes: evaluated {steps}")
        # Against the last program, so that no kernel is blamed for what a pass was allowed to do.
        last = search.stages[-1].nth

        def in_last_dump(node: Node) -> list[Node]:
            first = Succession(model, dumps[0])(node).new
            return follow(dumps, search.stages, first, 0, back=False).nodes

        device = _renumbered(self.device, model, in_last_dump)
        if (folder / build.FUSED).exists():
            fused = load(folder / build.FUSED)
            run = debug.load_run(dumps[last], folder / build.DUMP, fused, device=device)
        elif (folder / build.OUTPUTS).exists():
            run = debug.load_run(dumps[last], folder / build.OUTPUTS, device=device)
            record.notes.append("the model ran in the VM, which gives only its outputs")
        else:
            record.leave_unjudged("the kernels were not run")
            return None
        if (found := _faults(run, search.inputs, "the kernels", record)) is None:
            return None
        error = found.errors[0]
        covered = [node for key in error.covers if flow.has_line(node := dumps[last][key])]
        origins = follow(dumps, search.stages, covered, last, back=True).nodes
        name = f"{tensor_name(error.node, error.field)} of the built program"
        return Finding(
            "kernel",
            f"{len(found.faulty)} kernels are wrong" if found.faulty[1:] else "a kernel is wrong",
            nodes=in_model(model, dumps[0], origins),
            details=[f"first to be wrong: {name}, where {error}", *evidence(error)],
        )


def _renumbered(device: Device, model: Module, successors: Callable[[Node], list[Node]]) -> Device:
    """The device's arithmetic, with each tolerance for a node at the last call that it became."""
    tolerances: dict[Key, Mapping[str, float]] = {}
    for key, tolerance in device.tolerances.items():
        if not names_a_node(key):
            tolerances[key] = tolerance
        elif key in model:  # A reduction drops nodes.
            tolerances.update({node.key: tolerance for node in successors(model[key].source)[-1:]})
    return Device(precision=device.precision, accumulator=device.accumulator, tolerances=tolerances)


def _faults(run: Run, inputs: Mapping[str, Any], stage: str, record: Record) -> debug.Check | None:
    """The check of a stage's run if it found a fault. Otherwise only the ``record`` tells."""
    try:
        found = debug.check(run, inputs)
    except RelayIdxError as error:
        record.leave_unjudged(f"{stage}: {error}")
        return None
    record.notes += found.notes
    if found.status == "unknown":
        record.leave_unjudged(f"{stage}: {found.advice}")
    else:
        record.left_out += (f"{stage}: {line}" for line in skipped_lines(found.skipped))
    if found.ok:
        record.covered.append(f"{stage}: {tally_line(found)}")
    return found if found.faulty else None


def in_model(model: Module, copy: Module, nodes: list[Node]) -> list[Node]:
    """The same nodes in ``model``, of which TVM has a ``copy`` that it may number otherwise."""
    fate_of = Succession(model, copy)
    return flow.in_text_order({old for node in nodes for old in fate_of(node).old})

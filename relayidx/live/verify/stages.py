"""A trial of a model: it is built and run apart, and either TVM crashes or the build is judged."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from relayidx import Key, Module, Node, RelayIdxError, Run, debug, load, load_all
from relayidx.debug import Device
from relayidx.debug.result import tensor_name
from relayidx.debug.verdicts.arithmetic import names_a_node, tolerances_by_node
from relayidx.debug.verdicts.faults import evidence
from relayidx.graph import flow
from relayidx.graph.module import hides_makers
from relayidx.graph.ports import tensors_made_in
from relayidx.interpret.values import leaves
from relayidx.live.run import run as live_run
from relayidx.live.verify import build, kernels
from relayidx.live.verify.findings import Finding, Inputs, Record, in_copy, in_model
from relayidx.live.verify.isolation import Crash, Isolation
from relayidx.live.verify.script import script_of
from relayidx.passes import log
from relayidx.passes.bisect import Search
from relayidx.passes.culprit import Culprit
from relayidx.passes.log import OUTSIDE, named
from relayidx.passes.sites import kernel_of
from relayidx.passes.trace import follow
from relayidx.runs.evaluate import Evaluation
from relayidx.words import comma_list


@dataclass(frozen=True)
class Trial:
    """A way to build models and to judge the builds."""

    recipe: build.Recipe
    allow: Collection[str]
    device: Device
    isolated: Isolation

    def for_model(self, shown: Module, model: Module) -> Trial:
        """This trial for a copy of the ``shown`` model, which may have other indices."""
        tolerances_by_node(self.device, shown)  # It refuses an index that the model lacks.
        device = _renumbered(self.device, shown, lambda node: in_copy(shown, model)(node))
        return replace(self, device=device)

    def __call__(
        self, model: Module, live: Callable[[], Any], draws: list[Inputs], record: Record
    ) -> Finding | None:
        """Build ``model``, which ``live`` gives as TVM's module, and judge it on each draw."""
        with TemporaryDirectory(prefix="relayidx-") as name:
            folder, path = Path(name), Path(name, build.LOG)
            failure = self.isolated(
                "building", lambda: build.build_and_run(live(), draws, self.recipe, folder)
            )
            dumps = load_all(path) if path.exists() and path.stat().st_size else []
            if isinstance(failure, Crash) and not (folder / build.BUILT).exists():
                finding = self._in_the_build(failure, dumps, record, model.language)
                return finding and replace(finding, inputs=draws[0])
            for position, inputs in enumerate(draws):
                own = record if position == len(draws) - 1 else replace(record, covered=[])
                values = None if failure else build.values_in(folder, position)
                self.isolated.announce("judging the passes")
                judge = _BuiltRelax if model.language == "Relax" and values else _Built
                finding = judge(self, model, dumps, inputs, values, own).finding()
                record.lacks_a_stage |= own.lacks_a_stage
                if finding:
                    return replace(finding, inputs=inputs)
            ran = sum(build.values_in(folder, at).is_file() for at in range(len(draws) - 1))
        return _at_run_time(failure, draws[ran], record) if failure else None

    def _in_the_build(
        self, crash: Crash, dumps: list[Module], record: Record, language: str = "Relay"
    ) -> Finding | None:
        """The finding for a build that failed, unless the user's own code is to blame."""
        title = log.unfinished_pass(dumps) if dumps else None
        if self.recipe.build and not title:
            if crash.is_hang:
                record.leave_unjudged(f"your build hung outside any pass: {crash.message}")
                return None
            if crash.users_line:
                raise RelayIdxError(f"your build failed at {crash.users_line}: {crash.message}")
            other = self.isolated("building", partial(self.recipe.build_a_trifle, language))
            if isinstance(other, Crash) and other.kind == crash.kind:
                raise RelayIdxError(f"your build fails on any model: {crash.message}")
        place = f"in {title or 'the build'}"
        if title and title != log.INFER_TYPE and log.ends_in_inference(dumps):
            place = f"in InferType, on the work of {named([title])}"
        return replace(_crashed(crash, place), title=title)


def _at_run_time(failure: Crash | str, inputs: Inputs, record: Record) -> Finding | None:
    if isinstance(failure, Crash) and failure.signal != "SIGILL":
        return replace(_crashed(failure, "while the model ran"), inputs=inputs, is_at_run_time=True)
    lacking = "the kernels have instructions that this processor lacks"
    record.notes.append(lacking if isinstance(failure, Crash) else failure)
    record.leave_unjudged("the kernels were not run")
    return None


def _crashed(crash: Crash, place: str) -> Finding:
    headline = f"TVM {'hung' if crash.is_hang else 'crashed'} {place}: {crash.message}"
    return Finding("crash", headline, kind=f"{place}: {crash.kind}", is_hang=crash.is_hang)


@dataclass
class _Built:
    """The log of a model's build, which is judged on one draw of inputs.

    ``values`` is where the run on those left its values, if there was a run.
    """

    trial: Trial
    model: Module
    dumps: list[Module]
    inputs: Inputs
    values: Path | None
    record: Record

    def finding(self) -> Finding | None:
        if culprit := self._search.culprit():
            return self._wrong_pass(culprit)
        self._cover_the_passes()
        if not self.values:
            return None
        if not (fused := self.values.with_name(build.FUSED)).exists():
            self.record.notes.append("the model ran in the VM, which gives only its outputs")
        # Against the last program, so that no kernel is blamed for what a pass was allowed to do.
        text = load(fused) if fused.exists() else None
        return self._wrong_kernel(self._search.revisions[-1].nth, self.values, text, self.record)

    @cached_property
    def _search(self) -> Search:
        return Search(self.dumps, self.inputs, self._allowed())

    def _allowed(self) -> list[str]:
        """The allowed passes that ran. In a reduced model, some may have had nothing to do."""
        ran = {OUTSIDE, *(dump.title for dump in self.dumps)}
        return [title for title in self.trial.allow if title in ran]

    def _wrong_pass(self, culprit: Culprit) -> Finding:
        self.record.notes += culprit.notes
        nodes = in_model(self.model, self.dumps[0], culprit.origins)
        # The details are written now, as they quote dumps whose weights go with the folder.
        return Finding("pass", culprit.verdict(), culprit.title, nodes, culprit.details())

    def _cover_the_passes(self) -> None:
        self.record.leave_unjudged(*self._search.left_out)
        steps = f"{len(self._search.evaluated)} distinct programs in {len(self.dumps)} dumps"
        self.record.covered.append(f"the passes: evaluated {steps}")

    def _wrong_kernel(
        self, last: int, values: Any, fused: Module | None, record: Record
    ) -> Finding | None:
        """The first of the ``values`` that the dump at ``last`` does not make of those before."""
        self.trial.isolated.announce("judging the kernels")
        dumps, revisions = self.dumps, [each for each in self._search.revisions if each.nth <= last]
        if not any(tensors_made_in(text.main) for text in (dumps[last], fused) if text):
            record.covered.append("the kernels: the model needs none")
            return None

        def in_last_dump(node: Node) -> list[Node]:
            first = in_copy(self.model, dumps[0])(node)
            return follow(dumps, revisions, first, 0, back=False).nodes

        device = _renumbered(self.trial.device, self.model, in_last_dump)
        run = debug.load_run(dumps[last], values, fused, device=device)
        if (found := record.faults_of(run, self.inputs, "the kernels")) is None:
            return None
        error = found.errors[0]
        covered = [node for key in error.covers if flow.has_line(node := dumps[last][key])]
        origins = follow(dumps, revisions, covered, last, back=True).nodes
        name = f"{tensor_name(error.node, error.field)} of the built program"
        return Finding(
            "kernel",
            f"{len(found.faulty)} kernels are wrong" if found.faulty[1:] else "a kernel is wrong",
            nodes=in_model(self.model, dumps[0], origins),
            details=[f"first to be wrong: {name}, where {error}", *evidence(error)],
        )


class _Kernels(NamedTuple):
    """The verdict on the kernels of a build of Relax."""

    finding: Finding | None
    record: Record
    are_all_right: bool


@dataclass
class _BuiltRelax(_Built):
    """A build of Relax, whose passes go on after its operators have become kernels.

    The kernels of the real build are held against the last dump that has the operators. Dumps
    that NumPy cannot evaluate are built only if that leaves a doubt, or to find the pass.
    """

    _built: list[Module] = field(default_factory=list)

    def finding(self) -> Finding | None:
        culprit = self._search.culprit()
        if culprit and (culprit.last_good < self._lowering[0] or not self._built):
            return self._wrong_pass(culprit)
        self._cover_the_passes()
        kernel = self._kernels.finding
        self.record.add(self._kernels.record, "")
        if not culprit:
            return kernel
        if self.dumps[culprit.last_good] not in self._built:
            if not kernel:  # The judge knows better than a plain comparison what a kernel may do.
                why = "no kernel is provably wrong, as where an operand is NaN"
                self.record.leave_unjudged(f"the outputs of the build are not NumPy's, but {why}")
                return None
            # Whether the TIR is wrong or the code that is made of it, no dump can tell.
            line = f"it is wrong as soon as {named(culprit.passes)} has made it"
            return replace(kernel, details=[*kernel.details, line])
        wrong = self._wrong_pass(culprit)
        return replace(wrong, nodes=kernel.nodes) if kernel and kernel.nodes else wrong

    @cached_property
    def _search(self) -> Search:
        return Search(self.dumps, self.inputs, self._allowed(), build=self._run)

    def _wrong_pass(self, culprit: Culprit) -> Finding:
        """Unlike NumPy, a build may give anything for inputs that make a call undefined."""
        was_run = self.dumps[culprit.nth] in self._built
        return replace(super()._wrong_pass(culprit), is_at_run_time=was_run)

    @cached_property
    def _kernels(self) -> _Kernels:
        dumps, own = [self.dumps[nth] for nth in self._lowering], Record()
        ties = kernels.tied(dumps)
        keys = {call.key: node.key for call, node in ties.items()}
        values = {}
        for key, array in self._saved.items():
            name, dot, position = key.partition(".")
            if name in keys or name == build.OUTPUTS:
                tied = f"{keys[name]}{dot}{position}" if name in keys else f"output_{position}"
                values[tied] = array
        calls = (each for each in dumps[-1].find() if each.kind == "call" and kernel_of(each))
        untied = [kernel_of(each) for each in calls if each not in ties]
        if untied:
            names = comma_list(dict.fromkeys(untied), 200)
            own.notes.append(f"judged the kernels {names} only by the values after them")
        found = self._wrong_kernel(self._lowering[0], values, None, own)
        # The judge leaves out what depends on a NaN.
        has_nan = any(np.isnan(e).any() for e in leaves((*values.values(), *self.inputs.values())))
        is_in_doubt = found or untied or own.left_out or has_nan or not ties
        return _Kernels(found, own, not is_in_doubt)

    @cached_property
    def _lowering(self) -> list[int]:
        """The dumps from the last with operators, or of an allowed pass, to the last kernels."""
        dumps, nths = self.dumps, list[int]()
        for nth, title in self._search.revisions:
            if hides_makers(dumps[nth]):
                break
            is_allowed = {title, *log.heading_of(dumps[nth]).within} & {*self.trial.allow}
            nths = [nth] if is_allowed else [*nths, nth]
        ends = (a for a, b in pairwise(nths) if kernels.is_lowering(dumps[a], dumps[b]))
        return nths[nths.index(next(ends, nths[-1])) :]

    @cached_property
    def _saved(self) -> dict[str, Any]:
        assert self.values
        return debug.load_inputs(self.values)

    def _run(self, dump: Module, inputs: Inputs) -> Run:
        """TVM's values for a dump. Those for the last are the outputs of the real build."""
        self._built.append(dump)
        with_operators = self.dumps[self._lowering[0]]
        if self.dumps.index(dump) > self._lowering[0] and self._kernels.are_all_right:
            # Its kernels are right, so only their roundings can set it apart from that dump.
            return Evaluation(with_operators, inputs).run()
        if log.is_repeat(dump, self.dumps[-1]):
            outputs = (e for key, e in self._saved.items() if key.startswith(build.OUTPUTS))
            by_position = {f"output_{at}": each for at, each in enumerate(outputs)}
            return debug.load_run(with_operators, by_position)  # It shows how they are nested.
        script, target = script_of(dump), self.trial.recipe.target
        values = self.trial.isolated(
            "building a dump", lambda: dict(live_run(script.live(), inputs, target=target))
        )
        if isinstance(values, Crash):
            raise RelayIdxError(f"TVM cannot build it: {values.message}")
        return debug.load_run(dump, values)


def _renumbered(device: Device, model: Module, successors: Callable[[Node], list[Node]]) -> Device:
    """The device's arithmetic, with each tolerance for a node at the last call that it became."""
    tolerances: dict[Key, Mapping[str, float]] = {}
    for key, tolerance in device.tolerances.items():
        if not names_a_node(key, model):
            tolerances[key] = tolerance
        elif key in model:  # A reduction drops nodes.
            tolerances.update({node.key: tolerance for node in successors(model[key].source)[-1:]})
    return Device(precision=device.precision, accumulator=device.accumulator, tolerances=tolerances)

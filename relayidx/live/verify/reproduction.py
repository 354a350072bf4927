"""The smallest model with the same fault, and a folder that shows it with TVM alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from relayidx import Module, Node, RelayIdxError
from relayidx.debug.reduce import Candidate, Reduction
from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.judge import Judge
from relayidx.debug.verdicts.tape import Stretch, taped
from relayidx.debug.verdicts.tolerance import Tolerance, half_of_the_digits
from relayidx.edit.shrinking import only, whole
from relayidx.files import PathLike, creating_folder
from relayidx.interpret.feed import Feed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import leaves
from relayidx.live.objects import from_text
from relayidx.live.verify.stages import Finding, Record, Trial
from relayidx.runs.storage.files import as_npz

_SCRIPT = Path(__file__).with_name("reproduce.py.in")


@dataclass(frozen=True)
class Reproduction:
    """A fault with all that is needed to show it again."""

    model: Module
    inputs: Mapping[str, Any]
    finding: Finding
    trial: Trial

    @cached_property
    def reduced(self) -> Candidate:
        """The smallest model with the fault. It raises if the model's text does not show that."""
        original = Candidate(self.model, self.inputs)
        if self.finding.stage == "import":  # Nothing else can go, as it would change the value.
            return original.after(only(original.typed, self.finding.nodes))
        *_, smallest = Reduction(self.model, self.inputs, self._shows_it, self.finding.nodes)
        return smallest

    def suspects(self) -> list[Node]:
        """The nodes where the fault lies. For a crash, only a reduction can tell."""
        if self.finding.stage != "crash":
            return self.finding.nodes
        return _own_nodes(self.model, self.reduced.module.main.calls)

    def _shows_it(self, candidate: Candidate) -> bool:
        """Whether a candidate fails in the same way. A looser test would drift to another fault."""
        live, wanted = partial(from_text, candidate.module.astext()), self.finding
        try:
            found = self.trial(candidate.module, live, candidate.inputs or {}, Record())
        except RelayIdxError:
            return False
        if not found or _signature(found) != _signature(wanted):
            return False
        ours = {node.key for node in wanted.nodes}
        return not ours or any(node.key in ours for node in _own_nodes(self.model, found.nodes))

    def save(self, folder: PathLike, report: str) -> list[str]:
        """Write the folder, and return notes on what it lacks."""
        notes = []
        with creating_folder(folder) as draft:
            try:
                small = self.reduced
            except RelayIdxError as error:
                notes.append(f"reduced.relay is the whole model: {error}")
                original = Candidate(self.model, self.inputs)
                small = original.after(whole(original.typed))
            inputs = {key.removeprefix("%"): value for key, value in (small.inputs or {}).items()}
            bounds = self._bounds(small)
            expected = [bound.expected for bound in bounds]
            draft.write("reduced.relay", small.module.astext())
            draft.write("inputs.npz", as_npz(inputs.items()))
            draft.write("expected.npz", as_npz((str(at), e) for at, e in enumerate(expected)))
            draft.write("bounds.npz", as_npz(_low_and_high(bounds)))
            draft.write("report.txt", "\n".join([report, *notes, ""]))
            draft.write("reproduce.py", self._script(small.module))
        return notes

    def _bounds(self, small: Candidate) -> list[Bounds]:
        """What the judge lets each output of the reduced model be; none if those are unknown."""
        if self.finding.golden is not None:
            return [Judge().limit(each).bounds(each) for each in leaves(self.finding.golden)]
        main = small.typed.main
        steps = interpret(main, Feed(main, small.inputs or {}), taped)
        outputs = [*leaves(next(step.value for step in steps if step.node is main.result))]
        if not all(isinstance(each, np.ndarray) for each in outputs):
            return []
        stretches = [*map(Stretch, outputs)]
        if self.finding.stage != "pass":
            return [*map(Judge().bounds, stretches)]
        # A pass is also wrong if each program is right by its own roundings, but digits cancel.
        coarse = (Judge(Tolerance(half_of_the_digits(each.dtypes), 0)) for each in stretches)
        return [
            Judge().bounds(each).within(judge.bounds(each))
            for judge, each in zip(coarse, stretches, strict=True)
        ]

    def _script(self, module: Module) -> str:
        recipe = self.trial.recipe
        is_static = not any(
            node.kind in ("if", "match") or node.scopes[0].lets
            for node in module.walk()
            if node.scopes
        )
        is_static &= all(isinstance(dim, int) for node in module.walk() for dim in node.shape or ())
        return Template(_SCRIPT.read_text("utf-8")).substitute(
            target=repr(str(recipe.target)),
            opt_level=int(recipe.opt_level),
            executor='"graph"' if is_static else '"vm"',
            build=_source_of(recipe.build),
        )


def _low_and_high(bounds: list[Bounds]) -> Iterator[tuple[str, Any]]:
    for position, each in enumerate(bounds):
        yield from ((f"low{position}", each.low), (f"high{position}", each.high))


def _own_nodes(model: Module, nodes: list[Node]) -> list[Node]:
    """The nodes of ``model`` for a candidate's. A reduction may have numbered the result."""
    return [model[node.key if node.key in model else "result"] for node in nodes]


def _signature(finding: Finding) -> tuple[str, str | None, str]:
    return finding.stage, finding.title, finding.kind


def _source_of(build: Callable[[Any], Any] | None) -> str:
    if build is None:
        return "def build(mod):\n    return mod  # The executor below runs TVM's own passes."
    module, name = (getattr(build, key, "") for key in ("__module__", "__qualname__"))
    if module != "__main__" and all(map(str.isidentifier, [*module.split("."), name])):
        return f"from {module} import {name} as build  # Put it beside this file."
    return 'def build(mod):\n    raise SystemExit("put your build function into this script")'

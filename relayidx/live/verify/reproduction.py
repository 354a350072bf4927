"""The smallest model with the same fault, and a folder that shows it with TVM alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from string import Template
from typing import Any

from relayidx import Module, Node, RelayIdxError, evaluate
from relayidx.debug.reduce import Candidate, Reduction
from relayidx.edit.shrinking import only, whole
from relayidx.files import PathLike, creating_folder
from relayidx.interpret.values import leaves
from relayidx.live.objects import from_text
from relayidx.live.verify.stages import Finding, Record, Trial
from relayidx.runs.storage.files import as_npz
from relayidx.tensors import float_info, is_float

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
        """It is an error if the fault does not show in the model's text."""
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
        """A looser test would drift to another fault."""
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
            expected = self._expected(small)
            draft.write("reduced.relay", small.module.astext())
            draft.write("inputs.npz", as_npz(inputs.items()))
            draft.write("expected.npz", as_npz((str(at), e) for at, e in enumerate(expected)))
            draft.write("report.txt", "\n".join([report, *notes, ""]))
            draft.write("reproduce.py", self._script(small.module, expected))
        return notes

    def _expected(self, small: Candidate) -> list[Any]:
        if self.finding.golden is not None:
            return list(leaves(self.finding.golden))
        run = evaluate(small.module, small.inputs, keep=["result"])
        return [] if run.skipped else run.outputs

    def _script(self, module: Module, expected: list[Any]) -> str:
        recipe = self.trial.recipe
        is_static = not any(
            node.kind in ("if", "match") or node.scopes[0].lets
            for node in module.walk()
            if node.scopes
        )
        is_static &= all(isinstance(dim, int) for node in module.walk() for dim in node.shape or ())
        # Ten last bits of a narrow float, and for float32 what another order of sums can cause.
        last_bits = (float(float_info(e.dtype).eps) for e in expected if is_float(e.dtype))
        return Template(_SCRIPT.read_text("utf-8")).substitute(
            target=repr(str(recipe.target)),
            opt_level=int(recipe.opt_level),
            tolerance=f"{max([1e-4, *(10 * each for each in last_bits)]):.1g}",
            executor='"graph"' if is_static else '"vm"',
            build=_source_of(recipe.build),
        )


def _own_nodes(model: Module, nodes: list[Node]) -> list[Node]:
    """The same in ``model``. A reduction keeps the numbers, but may give the result one."""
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

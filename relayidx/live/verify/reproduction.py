"""The smallest model with the same fault, with its inputs and the bounds of its right outputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from relayidx import Module, Node, RelayIdxError
from relayidx.debug.reduce import Candidate, Reduction
from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.judge import Judge
from relayidx.debug.verdicts.tape import Stretch, taped
from relayidx.debug.verdicts.tolerance import Tolerance, half_of_the_digits
from relayidx.edit.shrinking import only, whole
from relayidx.edit.weights import with_weights
from relayidx.graph import flow
from relayidx.interpret.draws import Draws
from relayidx.interpret.feed import Feed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import leaves
from relayidx.live.objects import from_text
from relayidx.live.verify import onnx_pieces
from relayidx.live.verify.crashes import Crash
from relayidx.live.verify.disguise import Disguise
from relayidx.live.verify.findings import Finding, Inputs, Record
from relayidx.live.verify.onnx_import import OnnxImport
from relayidx.live.verify.sources import Source
from relayidx.live.verify.stages import Trial


class Exhibit(NamedTuple):
    """A model that shows a fault for these ``inputs``: as Relay, as ONNX, or as both."""

    module: Module | None
    inputs: Inputs
    bounds: list[Bounds]
    onnx: OnnxImport | None = None


@dataclass
class RelayReproduction:
    """A fault of a Relay ``model``, with all that is needed to show it again."""

    model: Module
    finding: Finding
    trial: Trial
    notes: list[str] = field(default_factory=list)

    def suspects(self) -> list[Node]:
        """The nodes where the fault lies. For a crash, only a reduction can tell."""
        if self.finding.stage != "crash" or self.finding.is_hang:
            return self.finding.nodes
        small = self._reduced
        if self.notes:
            return []
        lines = (node for node in small.module.walk() if node.parent is small.module.main)
        working = [
            n for n in lines if flow.has_line(n) and n.kind not in ("tuple", "getitem", "let")
        ]
        return _own_nodes(self.model, working)

    def real(self) -> Exhibit:
        return self._exhibit(self._reduced)

    def disguised(self, disguise: Disguise) -> Exhibit | None:
        """The same with other weights and inputs, if those show the fault too."""
        if self.finding.stage == "import":  # The reference has only run the real ones.
            return None
        real = self._reduced
        inputs = disguise.inputs(real.inputs or {})
        small = Candidate(with_weights(real.module, disguise.weight), inputs)
        is_defined = not Draws(small.typed, inputs).best().fatal
        return self._exhibit(small) if is_defined and self._shows_it(small) else None

    @cached_property
    def _reduced(self) -> Candidate:
        original = Candidate(self.model, self.finding.inputs)
        try:
            if self.finding.stage == "import":  # Nothing else can go, as it would change the value.
                return original.after(only(original.typed, self.finding.stretch))
            if not self.finding.is_hang:
                nodes = self.finding.nodes
                *_, smallest = Reduction(self.model, original.inputs, self._shows_it, nodes)
                return smallest
            why = "each try would take as long as the timeout"
        except RelayIdxError as error:
            why = str(error)
        self.notes.append(f"the model was not reduced: {why}")
        return original.after(whole(original.typed))

    def _shows_it(self, candidate: Candidate) -> bool:
        live = partial(from_text, candidate.module.astext())
        try:
            found = self.trial(candidate.module, live, [candidate.inputs or {}], Record())
        except RelayIdxError:
            return False
        if not (found and self.finding.is_like(found)):
            return False
        ours = {node.key for node in self.finding.nodes}
        return not ours or any(node.key in ours for node in _own_nodes(self.model, found.nodes))

    def _exhibit(self, small: Candidate) -> Exhibit:
        inputs = {key.removeprefix("%"): value for key, value in (small.inputs or {}).items()}
        return Exhibit(small.module, inputs, self._bounds(small))

    def _bounds(self, small: Candidate) -> list[Bounds]:
        """What the judge lets each output of the reduced model be; none if those are unknown."""
        if self.finding.golden is not None:
            return _around(self.finding.golden)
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


@dataclass
class OnnxReproduction:
    """A fault of ONNX's importer. It has no ``model`` if that raised."""

    onnx: OnnxImport
    model: Module | None
    finding: Finding
    trial: Trial
    notes: list[str] = field(default_factory=list)

    def suspects(self) -> list[Node]:
        return self.finding.nodes

    def real(self) -> Exhibit:
        return self._reduced

    def disguised(self, disguise: Disguise) -> Exhibit | None:
        real = self._reduced
        inputs = disguise.inputs(real.inputs)
        assert real.onnx
        return self._shown_by(onnx_pieces.with_weights(real.onnx, disguise.weight), inputs)

    @cached_property
    def _reduced(self) -> Exhibit:
        given = self.onnx.by_its_names(self.model, self.finding.inputs) if self.model else {}
        values = self._values(self.onnx, given)
        pieces = onnx_pieces.pieces(self.onnx, self.finding.tensor, values)
        shown = (self._shown_by(piece, values) for piece in pieces)
        if found := next(filter(None, shown), None):
            return found
        self.notes.append("the model was not reduced, as no piece of it shows the fault")
        return self._exhibit(self.onnx, self.model, values)

    def _shown_by(self, piece: OnnxImport, values: Inputs) -> Exhibit | None:
        values = self._values(
            piece, {name: values[name] for name in piece.shapes if name in values}
        )
        module = Source(piece.imported, {}, onnx=piece).imported(self.trial.isolated)
        if isinstance(module, Crash):
            return self._exhibit(piece, None, values) if not self.model else None
        inputs = Draws(module, {n: values[n] for n in piece.shapes if n in values}).best().inputs()
        found = self.model and piece.judged(module, inputs, self.trial.isolated, Record())
        return self._exhibit(piece, module, values) if found else None

    def _values(self, onnx: OnnxImport, inputs: Inputs) -> Inputs:
        values = self.trial.isolated("running ONNX Runtime", partial(onnx.values, inputs))
        return inputs if isinstance(values, Crash) else values

    def _exhibit(self, onnx: OnnxImport, module: Module | None, values: Inputs) -> Exhibit:
        inputs = {name: values[name] for name in onnx.shapes if name in values}
        names = [port.name for port in onnx.model.graph.output]
        outputs = tuple(values[name] for name in names) if values.keys() >= {*names} else ()
        return Exhibit(module, inputs, _around(outputs), onnx)


Reproduction = RelayReproduction | OnnxReproduction


def _around(golden: Any) -> list[Bounds]:
    return [Judge().limit(each).bounds(each) for each in leaves(golden)]


def _own_nodes(model: Module, nodes: list[Node]) -> list[Node]:
    """The nodes of ``model`` for a candidate's. A reduction may have numbered the result."""
    return [*dict.fromkeys(model[node.key if node.key in model else "result"] for node in nodes)]

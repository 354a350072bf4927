"""The smallest model with the same fault, with its inputs and the bounds of its right outputs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from relayidx.edit.weights import MOST_SETTINGS, with_weights
from relayidx.graph import flow
from relayidx.interpret.draws import Draws
from relayidx.interpret.feed import Feed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import leaves
from relayidx.live.objects import from_text, relax
from relayidx.live.relax_vm import type_of
from relayidx.live.verify.disguise import Disguise
from relayidx.live.verify.findings import Finding, Inputs, Record
from relayidx.live.verify.isolation import Crash, Isolation
from relayidx.live.verify.onnx_copy import Copier, read_by
from relayidx.live.verify.onnx_import import OnnxImport, inputs_of, package, port_for
from relayidx.live.verify.script import script_of
from relayidx.live.verify.stages import Trial
from relayidx.live.verify.subjects import Subject
from relayidx.tensors import is_float
from relayidx.words import shortened, unprefixed


class Exhibit(NamedTuple):
    """A model that shows a fault for these ``inputs``: as TVM's text, as ONNX, or as both.

    ``finding`` is what was found in this very model, if it was tried by itself.
    """

    module: Module | None
    inputs: Inputs
    bounds: list[Bounds]
    onnx: OnnxImport | None = None
    finding: Finding | None = None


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
        working = (node for node in lines if node.kind not in ("tuple", "getitem", "let"))
        return _own_nodes(self.model, [*filter(flow.has_line, working)])

    def real(self) -> Exhibit:
        return self._exhibit(self._reduced)

    def disguised(self, disguise: Disguise) -> Exhibit | None:
        """The reduced model with other weights and inputs, if those show the fault too."""
        if self.finding.stage == "import":  # The reference has only run the real ones.
            return None
        real = self._reduced
        inputs = disguise.inputs(real.inputs or {})
        small = Candidate(self._with_weights(real.module, disguise), inputs)
        is_defined = not Draws(small.typed, inputs).best().fatal
        found = self._found_in(small) if is_defined else None
        return self._exhibit(small)._replace(finding=found) if found else None

    def outline(self) -> Exhibit:
        """The model alone, with other weights, whether or not it then shows the fault."""
        return Exhibit(self._with_weights(self._reduced.module, Disguise()), {}, [])

    def _with_weights(self, module: Module, disguise: Disguise) -> Module:
        return with_weights(module, disguise)

    def _maker(self, module: Module) -> Callable[[], Any]:
        return partial(from_text, module.astext())

    @cached_property
    def _reduced(self) -> Candidate:
        original = Candidate(self.model, self.finding.inputs)
        try:
            if self.finding.stage == "import":  # Nothing else can go, as it would change the value.
                return original.after(only(original.typed, self.finding.stretch))
            if not self.finding.is_hang:
                nodes = self.finding.nodes
                *_, smallest = Reduction(self.model, original.inputs, self._found_in, nodes)
                return smallest
            why = "each try would take as long as the timeout"
        except RelayIdxError as error:
            why = str(error)
        self.notes.append(f"the model was not reduced: {why}")
        return original.after(whole(original.typed))

    def _found_in(self, candidate: Candidate) -> Finding | None:
        """The candidate's fault, if it is the same one."""
        live = self._maker(candidate.module)
        try:
            found = self.trial(candidate.module, live, [candidate.inputs or {}], Record())
        except RelayIdxError:
            return None
        if not (found and self.finding.is_like(found)):
            return None
        ours = {node.key for node in self.finding.nodes}
        theirs = (node.key for node in _own_nodes(self.model, found.nodes)) if ours else ()
        return found if not ours or ours.intersection(theirs) else None

    def _exhibit(self, small: Candidate) -> Exhibit:
        inputs = {unprefixed(key): value for key, value in (small.inputs or {}).items()}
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
class RelaxReproduction(RelayReproduction):
    """A fault of a Relax model. That cannot be edited, so it stays whole."""

    live: Callable[[], Any] = field(kw_only=True)

    def suspects(self) -> list[Node]:
        """For a crash, it is the first binding up to which the main function has it."""
        if self.finding.stage != "crash" or self.finding.is_hang:
            return self.finding.nodes
        lines = [node for node in self.model if node.owner is self.model.main]
        lines.sort(key=lambda node: node.line or 0)

        def crashes(count: int) -> bool:
            piece = partial(_first_bindings, self.live, count)
            with suppress(RelayIdxError):
                module = Subject(piece, {}).module(self.trial.isolated)
                found = self.trial(module, piece, [self.finding.inputs], Record())
                return self.finding.is_like(found)
            return False

        count = bisect_left(range(len(lines) + 1), True, key=crashes)
        return lines[count - 1 : count] if count else []

    @cached_property
    def _reduced(self) -> Candidate:
        return Candidate(self.model, self.finding.inputs)

    def _with_weights(self, module: Module, disguise: Disguise) -> Module:
        return Subject(script_of(module).changed(disguise).live, {}).module(self.trial.isolated)

    def _maker(self, module: Module) -> Callable[[], Any]:
        return script_of(module).live

    def _bounds(self, small: Candidate) -> list[Bounds]:
        """A reference's wrong tensor is no output of the whole model."""
        return [] if self.finding.stage == "import" else super()._bounds(small)


def _first_bindings(live: Callable[[], Any], count: int) -> Any:
    """The module that ``live`` makes, with a main function that ends after so many bindings."""
    main, blocks = (mod := live())["main"], []
    last = main.params[0]
    for block in main.body.blocks:
        if kept := [*block.bindings][:count]:
            count, last = count - len(kept), kept[-1].var
            if not count:  # Only such a variable leaves a dataflow block.
                last = relax.Var("end", type_of(last))
                kept.append(relax.VarBinding(last, kept[-1].var))
            blocks.append(type(block)(kept))
    body = relax.SeqExpr(blocks, last)
    mod["main"] = relax.Function(main.params, body, type_of(last), main.is_pure, main.attrs)
    for var in {*mod.get_global_vars()} - {*relax.analysis.all_global_vars(mod["main"])}:
        if not isinstance(mod[var], relax.Function):  # Even an idle kernel is compiled.
            del mod[var]
    return relax.transform.Normalize()(mod)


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
        inputs = disguise.inputs(self._reduced.inputs)
        shown, real = self._shown_by(self._with_weights(disguise), inputs), self._reduced.finding
        if shown and shown.finding and not self.model:
            # Made-up data can make a model invalid, and the importer is right to refuse that.
            return shown if shown.finding.kind == (real or self.finding).kind else None
        return shown

    def outline(self) -> Exhibit:
        return Exhibit(None, {}, [], self._with_weights(Disguise()))

    def _with_weights(self, disguise: Disguise) -> OnnxImport:
        real = self._reduced.onnx
        assert real
        return replace(real, model=Copier(real.model, disguise).whole())

    @cached_property
    def _reduced(self) -> Exhibit:
        given = self.onnx.by_its_names(self.model, self.finding.inputs) if self.model else {}
        values = self._values(self.onnx, given)
        tries = pieces(self.onnx, self.finding.tensor, values)
        shown = (self._shown_by(piece, values) for piece in tries)
        if found := next(filter(None, shown), None):
            return found
        self.notes.append("the model was not reduced, as no piece of it shows the fault")
        whole = replace(self.onnx, model=Copier(self.onnx.model).whole())
        return self._exhibit(whole, self.model, values)

    def _shown_by(self, piece: OnnxImport, values: Inputs) -> Exhibit | None:
        """The exhibit of a piece of the model, if its import is wrong too."""
        values = self._values(piece, piece.inputs_among(values))
        module = Subject(piece.imported, {}, onnx=piece).imported(self.trial.isolated)
        if isinstance(module, Crash):
            crash = Finding("import", f"the importer failed: {module.message}", kind=module.kind)
            return None if self.model else self._exhibit(piece, None, values, crash)
        inputs = Draws(module, piece.for_import(module, piece.inputs_among(values))).best().inputs()
        found = self.model and piece.judged(module, inputs, self.trial.isolated, Record())
        return self._exhibit(piece, module, values, found) if found else None

    def _values(self, onnx: OnnxImport, inputs: Inputs) -> Inputs:
        values = self.trial.isolated("running ONNX Runtime", partial(onnx.values, inputs))
        return inputs if isinstance(values, Crash) else values

    def _exhibit(
        self, onnx: OnnxImport, module: Module | None, values: Inputs, found: Finding | None = None
    ) -> Exhibit:
        names = [port.name for port in onnx.model.graph.output]
        outputs = tuple(values[name] for name in names) if values.keys() >= {*names} else ()
        return Exhibit(module, onnx.inputs_among(values), _around(outputs), onnx, found)


Reproduction = RelayReproduction | OnnxReproduction


def _around(golden: Any) -> list[Bounds]:
    """The bounds within which each tensor passes for the source framework's."""
    return [Judge().limit(each).bounds(each) for each in leaves(golden)]


def _own_nodes(model: Module, nodes: list[Node]) -> list[Node]:
    """The nodes of ``model`` for a candidate's. A reduction may have numbered the result."""
    return [*dict.fromkeys(model[node.key if node.key in model else "result"] for node in nodes)]


def importer_crash(onnx: OnnxImport, crash: Crash, isolated: Isolation) -> Finding:
    """The finding for an importer that failed, at the first node with which it does."""
    nodes = list(onnx.model.graph.node)

    def fails(last: int) -> bool:
        piece = _piece(onnx, nodes[: last + 1], {})
        return isinstance(isolated("looking for the node", lambda: bool(piece.imported())), Crash)

    at = len(nodes) if crash.is_hang else bisect_left(range(len(nodes)), True, key=fails)
    if at == len(nodes):
        headline = f"the importer failed: {crash.message}"
        return Finding("import", headline, kind=crash.kind, is_hang=crash.is_hang)
    name, op = shortened(nodes[at].name), nodes[at].op_type
    headline = f"the importer failed at the node {name} ({op}): {crash.message}"
    return Finding("import", headline, kind=crash.kind, tensor=nodes[at].output[0])


def pieces(onnx: OnnxImport, tensor: str | None, values: Inputs) -> Iterator[OnnxImport]:
    """Ever larger pieces that end with the maker of a ``tensor``, cut at known ``values``."""
    nodes = list(onnx.model.graph.node)
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    kept, depth = {makers[tensor]} if tensor in makers else set(), 0
    while kept:
        cut = {name for at in kept for name in read_by(nodes[at]) if name in makers}
        earlier = {makers[name] for name in cut} - kept
        # Each try costs an import, so the depth doubles from one to the next.
        is_due = not depth & (depth - 1) and all(n in values or makers[n] in kept for n in cut)
        if is_due or not earlier:
            yield _piece(onnx, [nodes[at] for at in sorted(kept)], values)
        if not earlier:
            return
        kept, depth = kept | earlier, depth + 1


def _piece(onnx: OnnxImport, nodes: list[Any], values: Inputs) -> OnnxImport:
    """A model of these nodes. What they read from others becomes an input or a setting."""
    package_, graph, copier = package("onnx"), onnx.model.graph, Copier(onnx.model)
    read = dict.fromkeys(name for node in nodes for name in read_by(node))
    made = [name for node in nodes for name in node.output if name]
    ports = [port for port in inputs_of(onnx.model) if port.name in read]
    weights = [each for each in graph.initializer if each.name in read]
    shapes = {port.name: onnx.shapes[port.name] for port in ports}
    settings = copier.settings(nodes)
    for name in sorted(read.keys() & values.keys() - {*made, *shapes}):
        array = values[name]
        is_folded = name in settings or array.size == 1 or not is_float(array.dtype)
        if is_folded and array.size <= MOST_SETTINGS:  # Importers want these as constants.
            weights.append(package_.numpy_helper.from_array(array, name))
        else:
            ports.append(port_for(name, array))
            shapes[name] = array.shape
    outputs = [
        port_for(name, values[name]) if name in values else package_.ValueInfoProto(name=name)
        for name in made
        if name not in read
    ]
    return replace(onnx, model=copier.model_of(nodes, ports, outputs, weights), shapes=shapes)

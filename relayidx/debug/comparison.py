"""What a comparison of two runs found, as records and as a report."""

from __future__ import annotations

from dataclasses import dataclass, field

from relayidx.debug.result import NodeResult, tensor_name
from relayidx.debug.verdicts.faults import Fault, details, leader
from relayidx.debug.verdicts.metrics import Divergence, percent
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.ir.numbering import Key
from relayidx.pretty import WIDTH
from relayidx.words import comma_list, counted, label, shortened, skipped_lines, table

SUSPECTS_SHOWN = 5  # Their symptoms take a pass over each tensor, and nobody reads further.


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair(Divergence):
    """One tensor of both runs. ``other`` is its node in the second, and ``evidence`` says why.

    ``added_error`` is the part of the relative error that the node did not get from its inputs.
    """

    other: Key
    evidence: tuple[str, ...]
    added_error: float | None


@dataclass(frozen=True, kw_only=True)
class Comparison(NodeResult):
    """Where two runs part, by the nodes of the first run's module.

    ``first`` differs though no computed value before it does. If ``unseen`` nodes lead to it that
    were not compared, the fault may lie in those: after the ones in ``last_agreeing``. It may
    also lie in the ``other_unseen``, which are such calls of the second run's own program.
    ``suspects`` are the nodes that add error, the worst first; to read an input that differs adds
    none, and an input is one if the second program converts it with a loss. ``weights``
    (constants) and ``inputs`` (parameters) that differ are listed apart.

    ``pairs`` has the metrics of all that was ``compared``, and ``errors`` of what differs;
    those of ``first`` and the five worst suspects have their symptoms and worst elements.
    ``untied`` are nodes of the second run's module that
    are tied to none of the first. ``rounding`` are the nodes that agree only up to rounding, and
    ``outputs`` the positions at which the outputs differ. The figures are over ``samples`` inputs.
    """

    first: Key | None = None
    unseen: list[Key] = field(default_factory=list)
    other_unseen: list[Key] = field(default_factory=list)
    last_agreeing: list[Key] = field(default_factory=list)
    suspects: list[Key] = field(default_factory=list)
    diverging: list[Key] = field(default_factory=list)
    weights: list[Key] = field(default_factory=list)
    inputs: list[Key] = field(default_factory=list)
    rounding: list[Key] = field(default_factory=list)
    compared: list[Key] = field(default_factory=list)
    untied: list[Key] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    errors: list[Fault] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    outputs_compared: bool = False
    samples: int = 1
    # Whether every difference starts where the judge cannot tell a fault from rounding.
    _is_undecided: bool = field(default=False, repr=False)

    def report(self, *, full: bool = False, width: int = WIDTH) -> str:
        """The first difference, the suspects and the tally. ``full`` lists every pair too."""
        return self._joined(self._lines(width, full))

    def _has_fault(self) -> bool:
        return bool(self.errors or self.outputs) and not self._is_undecided

    def _lines(self, width: int, full: bool = False) -> list[str]:
        if self.misread:
            return []
        lines, first = differing_inputs(self), self.first if self.first in self.suspects else None
        if error := next((each for each in self.errors if each.node == first), None):
            lines += [f"first to differ: {label(error.node)}, where {error}"]
            lines += [*details(error), *self._quoted(leader(error), width)]
        lines += [*gap(self), *gap_in_the_other(self), *self._suspects()]
        if full:
            lines += self._table("weights that differ", self.weights)
            lines += self._table("inputs that differ", self.inputs)
            lines += self._table("values", [*{*self.compared} - {*self.weights, *self.inputs}])
        elif self.weights:
            lines.append(f"weights that differ: {comma_list(self.weights, 80)}")
        return [*lines, *skipped_lines(self.skipped), *coverage(self)]

    def _suspects(self) -> list[str]:
        added, rows = {pair.node: pair.added_error for pair in self.pairs}, []
        covers = {error.node: error.covers for error in self.errors}
        for key in self.suspects[:SUSPECTS_SHOWN]:
            named = _named(self._module[key]) if self._module and key in self._module else ("", "")
            others = comma_list(each for each in covers[key] if each != key)
            rows.append((label(key), percent(added[key]), *named, others and f"or in {others}"))
        more = f" ({len(rows)} of {len(self.suspects)})" if len(rows) < len(self.suspects) else ""
        heading = f"suspects, by the relative error that each adds{more}:"
        return [heading, *table(rows, "    ", right=2)] if rows else []

    def _table(self, title: str, keys: list[Key]) -> list[str]:
        listed, is_tied = set(keys), any(pair.evidence != ("index",) for pair in self.pairs)
        rows = [("", "relative error", "elements that differ", "tied to")]
        rows += [
            (
                tensor_name(pair.node, pair.field),
                percent(pair.relative_error),
                f"{pair.differing:,} of {pair.size:,}",
                f"{label(pair.other)} by {', '.join(pair.evidence)}",
            )
            for pair in self.pairs
            if pair.node in listed
        ]
        shown = [row if is_tied else row[:-1] for row in rows]
        return [f"{title}:", *table(shown, "    ", right=3)] if len(rows) > 1 else []


def _named(node: Node) -> tuple[str, str]:
    """What makes a value, and its layer. The end of a composite stands for all of that."""
    made = node.source
    function = made.parent
    if function and function.composite and function.result and function.result.source is made:
        composite, layer = flow.composite_and_layer(function.callers[0])
        return shortened(composite or ""), shortened(layer or "", 100)
    if flow.calls_tir(made):
        return made.op or "", shortened(made.symbol or "", 100)
    return made.op or ("input" if made.name else made.kind), shortened(made.span or "", 100)


def differing_inputs(found: Comparison) -> list[str]:
    """The line that must come first if the two runs had other inputs, or may have had."""
    if names := comma_list(found.inputs, 100):
        return [f"the inputs differ ({names}), and so does all that follows from them"]
    is_open = found.first is not None and not found.last_agreeing
    return ["the inputs are not in both runs, so they may differ"] if is_open else []


def gap(found: Comparison) -> list[str]:
    """The line that says between which nodes the fault lies, if calls there were not compared."""
    if found.first not in found.suspects or not found.unseen:
        return []
    after = comma_list(found.last_agreeing) or "the inputs"
    unseen = counted(len(found.unseen), "call")
    return [f"the fault lies between {after} and {label(found.first)}, with {unseen} not compared"]


def gap_in_the_other(found: Comparison) -> list[str]:
    """The line that keeps one node from all the blame, if the second program does more there."""
    if found.first not in found.suspects or found.unseen or not found.other_unseen:
        return []
    calls = comma_list(found.other_unseen)
    return [f"the fault may lie in what the second program does before it, at its {calls}"]


def coverage(found: Comparison) -> list[str]:
    """The report's last lines: how much was compared, and how much of that differs."""
    total, differing = len(found.compared) + len(found.skipped), {e.node for e in found.errors}
    lines = [f"compared {len(found.compared):,} of {counted(total, 'node')}"]
    if left_out := len(found.skipped):
        lines[0] += f"; {left_out:,} {'is' if left_out == 1 else 'are'} in only one run"
    if found.untied:
        lines.append(
            f"{counted(len(found.untied), 'node')} of the second program could not be tied"
        )
    tally = f"{len(differing):,} of {counted(len(found.compared), 'node')} in both runs differ"
    if found.rounding:
        tally += f", and {len(found.rounding):,} more only by rounding"
    if found.samples > 1:
        tally += f" on {found.samples:,} samples"
    return [*lines, f"{tally}; {_outputs(found)}"]


def _outputs(found: Comparison) -> str:
    if not found.outputs:
        return (
            "the outputs agree" if found.outputs_compared else "the outputs were not all compared"
        )
    positions = comma_list(map(str, found.outputs))
    said = f"outputs {positions} differ" if found.outputs[1:] else f"output {positions} differs"
    return said if found.errors else f"{said}, since the second program has them in another order"

"""Whether a pass changed the values by more than rounding, and at which nodes that starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, zip_longest
from typing import Any, NamedTuple

import numpy as np

from relayidx.debug.compare import Comparer
from relayidx.debug.comparison import Comparison
from relayidx.debug.result import tensor_name
from relayidx.debug.tied_runs import ties_of
from relayidx.debug.verdicts.faults import Fault, evidence
from relayidx.debug.verdicts.judge import Judge
from relayidx.debug.verdicts.metrics import percent
from relayidx.debug.verdicts.tolerance import SURELY_ROUNDING, Tolerance, half_of_the_digits
from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.digits import may_lack_digits
from relayidx.graph.module import Module, hides_makers
from relayidx.graph.node import Node
from relayidx.graph.ports import first_operands, output_tensors
from relayidx.ir.walk import postorder
from relayidx.metrics import relative_error
from relayidx.ops import Fact, facts_of
from relayidx.ops.arrays import Array
from relayidx.passes.log import Revision, lack_of_weights, named
from relayidx.passes.relax import succession
from relayidx.passes.sites import plain_nodes
from relayidx.passes.successors import Fate, Succession
from relayidx.passes.trace import follow
from relayidx.pretty import WIDTH, listed
from relayidx.runs.evaluate import Evaluation
from relayidx.runs.run import Run
from relayidx.tensors import numpy_dtype
from relayidx.words import shortened

# The position of an output and, if it is a comparison, its threshold and data type.
Pick = tuple[int, str]
# The nodes at which two runs part, those before them that have no value, and the symptom.
Parting = tuple[list[Node], list[Node], Fault | None]
# Rounding that grows from layer to layer, or flips a whole number, passes a limit only narrowly.
_CLEARLY = 10


@dataclass(frozen=True)
class Culprit:
    """The first pass whose outputs differ by more than rounding. ``str`` gives the report.

    The pass ``title`` made the dump at ``nth`` from that at ``last_good``. If dumps between those
    cannot be evaluated, ``title`` is None and the culprit is one of the ``passes``.

    Where the difference starts, the pass made ``nodes`` out of the nodes ``before``. Those come
    from the ``origins`` in the first dump. ``error`` describes the first tensor that differs, by
    its index in the last good dump, and ``output_error`` is the outputs' largest relative error.
    """

    title: str | None
    nth: int
    last_good: int
    passes: list[str | None]
    nodes: list[Node]
    before: list[Node]
    origins: list[Node]
    summary: str
    error: Fault | None
    output_error: float | None
    notes: list[str]

    def __str__(self) -> str:
        return self.report()

    def report(self, *, width: int = WIDTH) -> str:
        """The pass, the nodes that it changed, and the symptom."""
        origins = listed("in the model:", self.origins, width)
        return "\n".join([self.verdict(), *origins, *self.details(width)])

    def details(self, width: int = WIDTH) -> list[str]:
        """The lines of the report that are about the two dumps."""
        lines = [f"the pass did this: {shortened(self.summary, 400)}"] if self.summary else []
        lines += listed(f"before, in dump {self.last_good}:", self.before, width)
        lines += listed(f"after, in dump {self.nth}:", self.nodes, width)
        if error := self.error:
            name = f"{tensor_name(error.node, error.field)} of dump {self.last_good}"
            lines += [f"first to differ: {name}, where {error}", *evidence(error)]
        return lines

    def verdict(self) -> str:
        """The first line of the report."""
        who = named(self.passes)
        if self.output_error is None:
            return f"{who} changed the number, shapes or types of the outputs"
        if not self.output_error:
            return f"{who} changed the scores from which the outputs are picked"
        return f"{who} changed the values: the outputs are off by {percent(self.output_error)}"


def _judged_start(before: Module, a: Run, b: Run) -> Parting | str | None:
    """Where the judge finds that two runs part."""
    ties = ties_of(a, b)
    found = Comparer(a, b, ties, Tolerance()).compared()
    if found.errors and found.status == "unknown":
        return found.advice
    limit = half_of_the_digits({numpy_dtype(t.saved.dtype) for t in (*a.tensors, *b.tensors)})
    scored = _changed_scores(found, a, b, limit)
    if _is_rounding(found, a, b) and not scored:
        if not (_differing(a, b) and _cancels(found, a, b, limit)):
            return None
        found = Comparer(a, b, ties, Tolerance(limit)).compared()
    elif not scored and _rounds_elsewhere(a, b):
        return None
    first = before[found.first] if found.first is not None else None
    starts = [first] if first else [before[each.key] for each in scored or _differing(a, b)]
    error = next((each for each in found.errors if each.node == found.first), None)
    return starts, [before[key] for key in found.unseen], error


def _built_start(after: Module, a: Run, b: Run, limit: float) -> Parting | str:
    """Where two runs part if kernels are opaque: at the first of b's values that a has nowhere."""

    @cache
    def error_at(node: Node) -> float:
        value: Any = b.get(node.key)
        alike = (e.saved.load() for e in a.tensors if e.saved.shape == getattr(value, "shape", -1))
        return min((relative_error(each, value) for each in alike), default=np.inf)

    def unsettled(node: Node) -> list[Node]:
        operands = map(flow.through_tuples, flow.shown_operands(node))  # Only main has values.
        return [each for each in operands if flow.has_line(each) and error_at(each) > limit]

    result = None if hides_makers(after) else after.main.result
    calls = (e for e in postorder([result] if result else [], unsettled) if e.kind == "call")
    starts = [e for e in flow.earliest({*filterfalse(flow.is_constant, calls)}) if e.key in b]
    error = output_error(a.outputs, b.outputs)
    if error and max(map(error_at, starts), default=error) < _CLEARLY * limit:
        return f"the outputs are off by {percent(error)}, which may have grown from rounding"
    return starts, [], None


def examined(
    dumps: Sequence[Module],
    revisions: list[Revision],
    good: Revision,
    passes: list[Revision],
    runs: list[Run],
    limit: float | None,
    notes: list[str],
) -> Culprit | str | None:
    """What the last of ``passes``, whose outputs are not those of ``good``, did to the values.

    It gives None if rounding explains the difference, and a reason if there is no telling. A
    ``limit`` takes the judge's place if one of the two ``runs`` is of a build.
    """
    before, after, (a, b) = dumps[good.nth], dumps[passes[-1].nth], runs
    found = _judged_start(before, a, b) if limit is None else _built_start(after, a, b, limit)
    if not isinstance(found, tuple):
        return found
    fate_of, (starts, unseen, error) = succession(before, after), found
    starts, unseen = fate_of.places(starts), fate_of.places(unseen)
    if limit is not None:  # Those are nodes of the later dump.
        starts = [old for each in starts for old in _old_nodes(fate_of, fate_of(each))]
    fates = _nearest_changes(fate_of, starts, unseen)
    old = flow.in_text_order({e for fate in fates for e in _old_nodes(fate_of, fate)} or starts)

    def origins_of(nodes: list[Node]) -> list[Node]:
        computed = [node for node in nodes if flow.has_line(node)]
        return follow(dumps, revisions, computed, good.nth, back=True).nodes

    return Culprit(
        title=None if passes[1:] else passes[0].title,
        nth=passes[-1].nth,
        last_good=good.nth,
        passes=[revision.title for revision in passes],
        nodes=plain_nodes(flow.in_text_order({node for fate in fates for node in fate.new})),
        before=plain_nodes(old),
        origins=origins_of(old) or origins_of(starts),  # An earlier pass may have added the first.
        summary="; ".join(dict.fromkeys(fate.summary for fate in fates)),
        error=error,
        output_error=output_error(a.outputs, b.outputs),
        notes=notes,
    )


def _differing(a: Run, b: Run) -> list[Node]:
    """The nodes that make those outputs of ``a`` which ``b`` has otherwise."""
    makers = [ref.source.node for ref, _ in output_tensors(a.module.main) or ()]
    return [makers[at] for at in differing_outputs(a.outputs, b.outputs) if at < len(makers)]


def _changed_scores(found: Comparison, a: Run, b: Run, limit: float) -> list[Node]:
    """The nodes of ``a`` from which an output is picked, if ``b`` really has other values there."""
    compared = {pair.node for pair in found.pairs}
    errors = score_errors(scores_of(a), scores_of(b))
    return [
        node
        for position, node in scorers(a.module).items()
        if position in errors
        if (node.key in found.diverging if node.key in compared else errors[position] > limit)
    ]


def _is_rounding(found: Comparison, a: Run, b: Run) -> bool:
    """Whether rounding explains every output that differs, and none has another shape or type."""
    forgiven = {a.module[key].source for key in found.rounding}
    is_alike = output_error(a.outputs, b.outputs) is not None
    return is_alike and not found.outputs and forgiven.issuperset(_differing(a, b))


def _rounds_elsewhere(a: Run, b: Run) -> bool:
    """Whether a quantized program still gives what its new integer operators may round to.

    `qnn.add` rounds each operand, and so may be a step from the float sum that it replaces.
    """
    types = [{t.saved.dtype for t in run.tensors if "float" in t.saved.dtype} for run in (a, b)]
    if not (a.module.calls_to("qnn.quantize") and types[1] <= types[0]):
        return False
    return _is_rounding(Comparer(b, a, ties_of(b, a), Tolerance()).compared(), b, a)


def _cancels(found: Comparison, a: Run, b: Run, limit: float) -> bool:
    """Whether one node adds that much error, as when `x + 2e6 - 2e6` becomes `x`.

    Each program is then right by its own roundings, but a user sees other results. It does not
    count after an integer that is a step off, since any layer may amplify that. Nor does it after
    a number whose digits the log has lost.
    """
    for pair in found.pairs:
        is_whole = "float" not in (a.module[pair.node].dtype or "")
        if is_whole and pair.relative_error:
            return False
        if (pair.added_error or 0) > limit:
            ends = [a.module[pair.node], b.module[pair.other]]
            return not any(map(may_lack_digits, postorder(ends, flow.upstream)))
    return False


def _nearest_changes(fate_of: Succession, starts: list[Node], unseen: list[Node]) -> list[Fate]:
    """What the pass did where the difference starts, or else to the nearest nodes before."""

    def is_changed(node: Node) -> bool:
        return node.kind == "call" and bool(fate_of(node).summary)

    def nearest(nodes: list[Node]) -> list[Node]:
        return [*postorder(nodes, lambda node: () if is_changed(node) else fate_of.upstream(node))]

    successors = [new for node in starts for new in fate_of(node).new]
    # What a pass has inserted shows only in the later program.
    inserted = [e for new in successors for e in fate_of.operands(new) if not fate_of(e).old]
    for nodes in ([*unseen, *starts, *inserted], nearest(starts), nearest(successors)):
        if fates := [fate_of(node) for node in nodes if is_changed(node)]:
            return list(dict.fromkeys(fates))
    return []


def _old_nodes(fate_of: Succession, fate: Fate) -> list[Node]:
    """The nodes that a pass replaced or, if it only added some, the old nodes that those read."""
    taken = (each for node in fate.new for each in fate_of.operands(node) if each not in fate.new)
    return fate.old or [old for node in taken for old in fate_of(node).old]


def output_error(ours: list[Array], theirs: list[Array]) -> float | None:
    """The largest relative error of an output; None if their number, shapes or types differ."""
    if [(x.shape, x.dtype) for x in ours] != [(y.shape, y.dtype) for y in theirs]:
        return None
    return max((relative_error(x, y) for x, y in zip(ours, theirs, strict=True)), default=0)


# What a dump makes of an input: its outputs, and the scores from which those are picked


class Outcome(NamedTuple):
    """A dump's ``outputs``, and the ``scores`` behind each that is an index or a comparison.

    Such an output stays the same under most errors, so it alone would clear a wrong pass.
    """

    outputs: list[Array]
    scores: dict[Pick, Array]

    def differs_from(self, other: Outcome) -> bool:
        outputs = differing_outputs(self.outputs, other.outputs)
        return bool(outputs or score_errors(self.scores, other.scores))


def outcome_of(dump: Module, inputs: Mapping[str, Any]) -> Outcome | str:
    """The outcome of a dump, or the reason why it has none."""
    if not all(flow.is_held(node) for node in dump.walk() if node.kind == "constant"):
        return lack_of_weights(dump) or "it lacks some of its weights"
    if hides_makers(dump):
        return "its statements write into buffers"
    try:
        result = dump.main.result or dump["result"]  # A binding of Relax may have that name.
        run = Evaluation(dump, inputs, keep=[result, *scorers(dump).values()]).run()
        why_not = run.skipped.get(flow.through_lets(result).key)
        return why_not or Outcome(run.outputs, scores_of(run))
    except LimitError:
        raise
    except RelayIdxError as error:
        return str(error).partition("\n")[0]


def differing_outputs(ours: list[Array], theirs: list[Array]) -> list[int]:
    """The positions of the outputs that are not so close that rounding surely explains it."""

    def differ(a: Array | None, b: Array | None) -> bool:
        return a is None or b is None or a.dtype != b.dtype or not Judge().are_close(a, b)

    return [at for at, pair in enumerate(zip_longest(ours, theirs)) if differ(*pair)]


def scorers(module: Module) -> dict[Pick, Node]:
    """The node whose values each output is picked by, for the outputs that are picked."""

    def passes_on(node: Node) -> bool:
        # A pass may well drop a call that keeps the order.
        return bool(facts_of(node.operator) & (Fact.COPIES | Fact.CARRIES | Fact.KEEPS_ORDER))

    found = {}
    for position, (ref, _) in enumerate(output_tensors(module.main) or ()):
        makers = (node for node in first_operands(ref) if not passes_on(node))
        pick, scorer = next(makers, None), next(makers, None)
        if not (pick and scorer and flow.has_line(scorer)):
            continue
        facts = facts_of(pick.operator)
        if Fact.RANKS in facts:
            found[position, ""] = scorer
        elif Fact.COMPARES in facts and (threshold := pick.operands[-1].source).shape == ():
            found[position, f"{threshold.value} {scorer.dtype}"] = scorer
    return found


def scores_of(run: Run) -> dict[Pick, Array]:
    """The scores in a form that no right pass changes: sorted and, for an index, standardised."""
    found = {}
    for pick, node in scorers(run.module).items():
        if isinstance(value := run.get(node.key), np.ndarray) and np.isfinite(value).any():
            scores = np.sort(value[np.isfinite(value)].astype("float64"))
            found[pick] = scores if pick[1] else (scores - scores.mean()) / (scores.std() or 1)
    return found


def score_errors(ours: Mapping[Pick, Array], theirs: Mapping[Pick, Array]) -> dict[Pick, float]:
    """The largest relative error of each output's scores, where that may be more than rounding."""
    alike = (at for at in ours if at in theirs and ours[at].shape == theirs[at].shape)
    errors = {
        at: float(np.abs(ours[at] - theirs[at]).max() / (np.abs(ours[at]).mean() or 1))
        for at in alike
    }
    return {at: error for at, error in errors.items() if error > SURELY_ROUNDING}

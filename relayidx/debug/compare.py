"""Where two runs part."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from functools import cached_property, partial

import numpy as np

from relayidx.debug.blame import Blame, Explanation
from relayidx.debug.comparison import SUSPECTS_SHOWN, Comparison, Pair
from relayidx.debug.coverage import (
    advice_on_untied,
    computed_among,
    is_most,
    output_sources,
    reaches,
)
from relayidx.debug.misreading import GLANCE, Tally, advice_on, misread, note_on
from relayidx.debug.result import require_runs
from relayidx.debug.tied_runs import TiedRuns, TiedTensors, coarseness, ties_between
from relayidx.debug.verdicts.arithmetic import Arithmetics
from relayidx.debug.verdicts.faults import Fault, Watch, described, workers_first
from relayidx.debug.verdicts.judge import Judge
from relayidx.debug.verdicts.metrics import Divergence, divergence, size_of
from relayidx.debug.verdicts.tolerance import SURELY_ROUNDING, Limit, Tolerance
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import share_nodes
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, used_tensors
from relayidx.graph.quantization import zero_of
from relayidx.ir.numbering import Key
from relayidx.matching.values.ties import Ties
from relayidx.metrics import relative_error
from relayidx.ops.arrays import Array, widened
from relayidx.runs.device import UNDESCRIBED, Device
from relayidx.runs.run import Run
from relayidx.runs.storage.recorded import narrow_types
from relayidx.words import Progress, label

# The right values in the wrong places are off by about their own size; a quantized run is not.
_UNRELATED = 0.5


def compare(
    a: Run,
    b: Run,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = iter,
    watch: Watch | None = None,
) -> Comparison:
    """Find where one run parts from a reference, and which nodes add the error.

    Values agree if rounding explains their difference, by the rule of ``check``. The runs may be of
    different programs, in other layouts and precisions. The same tensors are then compared and
    blamed whichever comes first.

    Args:
        a: The reference.
        b: The run that is held against it.
        rtol, atol, progress, watch: As for ``check``.

    Returns:
        A Comparison by the nodes of ``a``, whose ``status`` is ok, fault or unknown.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> good, bad = (debug.load_run(m, f"samples/cnn/{name}.npz") for name in ("good", "bad"))
    >>> debug.compare(good, bad).suspects[0]
    12
    """
    require_runs(a, b)
    device = a.device if b.device == UNDESCRIBED else b.device
    tolerance = Tolerance(rtol, atol)

    def comparer(a: Run, b: Run) -> Comparer:
        return Comparer(a, b, ties_between(a, b), tolerance, device)

    def trouble(a: Run, b: Run) -> int:
        own = comparer(a, b).trouble()
        return own and own + comparer(b, a).trouble()  # Each way replays only the second run.

    chosen = None
    if (rivals := _open_readings(a, b)) and (least := trouble(a, b)):
        for name, pair in rivals.items():
            if (theirs := trouble(*pair)) < least:
                least, chosen, (a, b) = theirs, name, pair
    found = comparer(a, b).compared(progress, watch)
    if not chosen or found.misread:
        return found
    if found.status == "fault":
        return replace(found, notes=[*found.notes, note_on(*chosen)])
    return Comparison(notes=found.notes, misread=chosen[0], advice=advice_on(*chosen))


def _open_readings(a: Run, b: Run) -> dict[tuple[str, str], tuple[Run, Run]]:
    """The pairs in which one run or both are read another way, by the flags and whose they are."""
    ours, theirs = dict(a.open_readings()), dict(b.open_readings())
    return {
        **{(flags, "the files of the second run"): (a, run) for flags, run in theirs.items()},
        **{(flags, "the files of the first run"): (run, b) for flags, run in ours.items()},
        **{(f, "the files of both runs"): (ours[f], theirs[f]) for f in ours if f in theirs},
    }


class Comparer:
    """One comparison of two runs, whose programs have these ``ties`` unless they are the same."""

    def __init__(
        self, a: Run, b: Run, ties: Ties | None, tolerance: Tolerance, device: Device = UNDESCRIBED
    ) -> None:
        self._a, self._b, self._ties, self._runs = a, b, ties, TiedRuns(a, b, ties)
        if not self._runs.tied:
            raise RelayIdxError("the two runs have no node in common to compare")
        arithmetics = Arithmetics(device, a.module, narrow_types([*a.tensors, *b.tensors]))
        self._judge, self._explanation = Judge(tolerance, arithmetics), Explanation()
        # For each tensor of the reference, the one that differs most among those tied to it.
        self._worst: dict[TensorRef, TiedTensors] = {}
        self._errors: dict[TensorRef, Divergence] = {}
        self._other_inputs: dict[Node, None] = {}
        # A coarser program would round the errors away, so the other is the judge of those.
        is_turned = ties is not None and not share_nodes(ties.original, a.module)
        is_coarser = is_turned and coarseness(b.module) < coarseness(a.module)
        self._is_mirrored = is_coarser and b.device == UNDESCRIBED

    def compared(self, progress: Progress = iter, watch: Watch | None = None) -> Comparison:
        """Measure all tied tensors, and find which nodes are to blame for their differences."""
        a, b, runs, errors = self._a, self._b, self._runs, self._errors
        notes = list(dict.fromkeys([*a.notes, *b.notes, *(self._ties.notes if self._ties else ())]))
        self._measure_all(progress)
        if found := self._misread():
            return Comparison(notes=notes, misread=found[0], advice=advice_on(*found))
        added, suspects = self._blamed_in_a_mirror() if self._is_mirrored else self._blamed()
        differing, wrong = self._differing(), [ref for ref in errors if errors[ref].differing]
        computed = list(filter(flow.has_line, differing))
        earliest = flow.earliest(set(computed))
        explained = {*earliest[:1], *suspects[:SUSPECTS_SHOWN]}
        unseen, last_agreeing = _before(earliest[0], self._compared) if earliest else ([], [])
        doubts = [self._explanation.undecided.get(node) for node in earliest]
        is_undecided = bool(doubts) and all(doubts) and computed == differing
        return Comparison(
            first=earliest[0].key if earliest else None,
            diverging=_keys(computed),
            weights=_keys(n for n in differing if n.kind == "constant" and not flow.has_line(n)),
            inputs=_keys(self._other_inputs),
            errors=[self._fault(ref, ref.node in explained, watch) for ref in wrong],
            compared=_keys(ref.node for ref in errors),
            suspects=_keys(suspects),
            pairs=[
                Pair(
                    **asdict(errors[ref]),
                    other=other.ref.node.key,
                    evidence=other.evidence,
                    added_error=added.get(ref.node),
                )
                for ref, _, other in self._worst.values()
            ],
            skipped={node.key: why for node, why in runs.skipped.items()},
            untied=runs.untied,
            outputs_compared=bool(runs.outputs) and None not in runs.outputs,
            unseen=_keys(unseen),
            other_unseen=_keys(self._before_the_other(earliest[0])) if earliest else [],
            last_agreeing=_keys(last_agreeing),
            notes=[*notes, *self._judge.arithmetics.notes()],
            rounding=_keys(flow.in_index_order(self._explanation.forgiven)),
            outputs=self._differing_outputs(),
            advice=f"at {earliest[0]}, {doubts[0]}" if is_undecided else self._advice(),
            _is_undecided=is_undecided,
            _module=a.module,
        )

    def trouble(self) -> int:
        """The nodes that differ plus those that add error, since all differ behind a fault."""
        self._measure_all(iter)
        _, suspects = self._blamed_in_a_mirror() if self._is_mirrored else self._blamed()
        return len(self._differing()) + len(suspects)

    def _measure_all(self, progress: Progress) -> None:
        nodes = flow.in_index_order({each.ref.node for each in self._runs.tied})
        places = {node: place for place, node in enumerate(nodes)}
        in_order = sorted(self._runs.tied, key=lambda e: (places[e.ref.node], e.ref.field or 0))
        for tied in progress(in_order):
            error, known = self._measured(tied), self._errors.get(tied.ref)
            if error.differing and tied.is_given and tied.ref.node.name is not None:
                self._other_inputs[tied.ref.node] = None
            if known is None or _gravity(error) > _gravity(known):
                self._worst[tied.ref], self._errors[tied.ref] = tied, error

    def _limit(self, node: Node, expected: Array) -> Limit:
        """How far apart a node's elements may be. Being close does not excuse a proven fault."""
        if node in self._explanation.faulty:
            return Limit(0, 0)
        return self._judge.limit(widened(expected) if self._is_mirrored else expected, node)

    def _measured(self, tied: TiedTensors) -> Divergence:
        (x, y), (node, field) = tied.arrays(), tied.ref
        apart = None
        if node in self._explanation.forgiven:
            apart = np.zeros(x.shape, bool)
        elif x.shape == y.shape:
            apart = self._limit(node, x).exceeded(x, y)
        return divergence(node.key, field, x, y, apart, zero_of(tied.ref, x))

    def _differing(self) -> list[Node]:
        return list(dict.fromkeys(ref.node for ref, each in self._errors.items() if each.differing))

    def _blamed(self) -> tuple[dict[Node, float], list[Node]]:
        """Forgive what rounding explains. Give the error that each node adds, and the suspects."""
        blame = Blame(self._a, self._worst.values(), self._runs.theirs, self._errors)
        if not self._judge.tolerance:
            far = {ref.node for ref, error in self._errors.items() if error.differing}
            # Another program may round where this one does not, so being close settles it there.
            inexact = (ref.node for ref, error in self._errors.items() if error.max_abs_error)
            close = set() if self._ties else {*filter(flow.has_line, inexact)} - far
            self._explain(blame.explained(self._judge, far, close))
        added = blame.added_errors()
        for ref, tied in self._worst.items():  # The second run's own copy of an input, as in int8.
            if ref.node.name is not None and tied.other.is_computed:
                added.setdefault(ref.node, size_of(self._errors[ref]))
        added = {node: error for node, error in added.items() if node not in self._other_inputs}
        differing, least = self._differing(), self._judge.tolerance.rtol or SURELY_ROUNDING
        # What only hands on the difference of an input is not to blame for it.
        starts = flow.earliest({n for n in differing if flow.has_line(n) or n.name is not None})
        suspects = [n for n in differing if n in added and (n in starts or added[n] > least)]
        return added, sorted(suspects, key=lambda node: (-added[node], node not in starts))

    def _blamed_in_a_mirror(self) -> tuple[dict[Node, float], list[Node]]:
        """As ``_blamed``, but judged by the second run's program, which is the more precise."""
        mirror = Comparer(self._b, self._a, self._ties, self._judge.tolerance, self._a.device)
        mirror._measure_all(iter)
        (theirs, suspects), found = mirror._blamed(), mirror._explanation
        others = {ref.node: tied.other.ref.node for ref, tied in self._worst.items()}
        forgiven = {node for node, other in others.items() if other in found.forgiven}
        doubts = {n: found.undecided[o] for n, o in others.items() if o in found.undecided}
        self._explain(Explanation(forgiven, undecided=doubts))
        ours = {ref.node: tied.other.ref.node for ref, tied in mirror._worst.items()}
        added = dict.fromkeys(filter(flow.has_line, others), 0.0)
        for node, error in theirs.items():
            added[ours[node]] = max(added.get(ours[node], 0), error)
        differing = set(self._differing())
        return added, [ours[node] for node in suspects if ours[node] in differing]

    def _explain(self, found: Explanation) -> None:
        """Measure those nodes again of which the judge has said that they round, or are wrong."""
        self._explanation = found
        for ref, tied in self._worst.items():
            if ref.node in found.forgiven or ref.node in found.faulty:
                self._errors[ref] = self._measured(tied)

    def _misread(self) -> tuple[str, str] | None:
        """The flags that one of the runs needs, and what to call its files."""
        a, b = self._a, self._b
        unrelated = [ref for ref, error in self._errors.items() if size_of(error) > _UNRELATED]

        def is_unrelated(tied: TiedTensors) -> bool:
            return relative_error(*tied.arrays()) > _UNRELATED

        def own_tally(run: Run, _: int) -> Tally:
            return Tally(len(self._errors) - len(unrelated), len(unrelated) + len(run.untied))

        def tally_of(run: Run, other: Run) -> Tally | None:
            tied = TiedRuns(*((a, other) if run is b else (other, b)), self._ties).tied
            early = [each for each in tied if each.ref in unrelated[:GLANCE]]
            if early and all(map(is_unrelated, early)):
                return None
            wrong = sum(map(is_unrelated, tied))
            return Tally(len(tied) - wrong, wrong + len(other.untied))

        for which, run in (("second", b), ("first", a)):
            if flags := misread(run, partial(tally_of, run), partial(own_tally, run)):
                return flags, f"the files of the {which} run"
        return None

    def _advice(self) -> str | None:
        """What to do if too little was compared for the runs to be called the same."""
        a, b, runs = self._a, self._b, self._runs
        compared = len({ref for ref in self._errors if flow.has_line(ref.node)})
        sizes = [(len(_values_in(run)) + len(run.untied), run) for run in (a, b)]
        least, untied = min(size for size, _ in sizes), b.untied or a.untied
        is_understood = not any(is_most(len(run.untied), size) for size, run in sizes)
        if not compared or not is_understood or is_most(least - compared, least):
            if untied:
                return advice_on_untied(untied, (b if b.untied else a).module)
            if self._ties:
                has_tir = any(map(flow.calls_tir, (*a.module.find(), *b.module.find())))
                how = "keep the weights in both texts" + (
                    ", from before LegalizeOps" if has_tir else ""
                )
                return f"few nodes of the two programs could be tied; {how}"
            return "the runs have few computed nodes in common; record the same ones in both"
        sides = (
            (a, {each.ref.source for each in runs.tied}),
            (b, {each.other.ref.source for each in runs.tied}),
        )
        has_more = untied or any(not seen.issuperset(_values_in(run)) for run, seen in sides)
        stopped = a.skipped or b.skipped
        if not (has_more or stopped) or self._reaches_the_outputs(sides[0][1], sides[1][1]):
            return None
        if untied:
            return advice_on_untied(untied, (b if b.untied else a).module)
        if stopped:
            key, why = next(iter(stopped.items()))
            return f"the outputs were not compared, since {label(key)} has no value: {why}"
        more = "one run has more than the other, and what was compared does not reach the outputs"
        return f"{more}; record the outputs in both"

    def _reaches_the_outputs(self, ours: set[TensorRef], theirs: set[TensorRef]) -> bool:
        """Whether all outputs were compared, but for taps, which only make a tied value known."""
        a, b = output_sources(self._a.module), output_sources(self._b.module)
        shared, tied = min(len(a), len(b)), {*ours, *theirs}
        for ref, tie in self._ties.by_tensor.items() if self._ties else ():
            tied.update([ref, *tie.originals])
        are_compared = reaches(ours, a[:shared]) and reaches(theirs, b[:shared])
        return are_compared and tied.issuperset(computed_among([*a[shared:], *b[shared:]]))

    @cached_property
    def _compared(self) -> set[Node]:
        return _wholly_among(self._worst)

    def _before_the_other(self, last: Node) -> list[Node]:
        """The second program's calls that lead to its twin of ``last`` and were not compared."""
        if not self._ties:
            return []
        twin = next(tied.other.ref.node for ref, tied in self._worst.items() if ref.node is last)
        return _before(twin, _wholly_among([each.other.ref for each in self._runs.tied]))[0]

    def _fault(self, ref: TensorRef, is_explained: bool, watch: Watch | None) -> Fault:
        """A tensor that differs. Symptoms are slow, so only one that ``is_explained`` has them."""
        unseen, _ = _before(ref.node, self._compared)
        error, covers = self._errors[ref], workers_first([*unseen, ref.node])
        if watch and flow.has_line(ref.node):
            watch(*ref, *self._worst[ref].arrays())
        if is_explained:
            x, y = self._worst[ref].arrays()
            if x.shape == y.shape:
                limit = self._limit(ref.node, x)
                fault = described(error, ref, y, limit.exceeded(x, y), limit.bounds(x), covers)
                mistakes = self._explanation.mistakes.get(ref, [])
                if self._b.is_evaluated:  # NumPy reads no function from a table.
                    mistakes = [each for each in mistakes if each.kind != "approximation"]
                return replace(fault, symptoms=[*mistakes, *fault.symptoms])
        return Fault(**asdict(error), covers=covers)

    def _differing_outputs(self) -> list[int]:
        """The positions at which the outputs of the two runs differ."""
        measured = set(map(id, self._runs.tied))

        def differs(tied: TiedTensors) -> bool:
            if id(tied) in measured:
                return bool(self._errors[tied.ref].differing and self._measured(tied).differing)
            return not self._judge.are_close(*tied.arrays())

        return [at for at, tied in enumerate(self._runs.outputs) if tied and differs(tied)]


def _wholly_among(refs: Collection[TensorRef]) -> set[Node]:
    """The nodes of these tensors. A tuple is one only if each field in use is among them."""
    values = {ref.source for ref in refs}
    nodes = {ref.node for ref in (*refs, *values)}
    return {node for node in nodes if all(ref.source in values for ref in used_tensors(node))}


def _before(last: Node, compared: set[Node]) -> tuple[list[Node], list[Node]]:
    """The calls that lead to ``last`` and were not compared, and the compared nodes before."""
    own = last.source
    inside, ends = flow.between([last], lambda node: node in compared and node.source is not own)
    calls = (node for node in inside if node.kind == "call")
    is_inner = bool(last.parent and last.parent.callers)  # The cause may then lie outside.
    near = (e for e in calls if e.parent is last.parent or (is_inner and e.source is e))
    unseen = [node for node in near if node.source is not own]
    agreeing = (node for node in ends if node.kind != "constant")
    return flow.in_index_order(unseen), flow.in_index_order(agreeing)


def _values_in(run: Run) -> list[TensorRef]:
    """Each tensor that the run has computed, once."""
    return computed_among({tensor.ref.source for tensor in run.tensors if tensor.ref})


def _gravity(error: Divergence) -> tuple[bool, float]:
    return bool(error.differing), size_of(error)


def _keys(nodes: Iterable[Node]) -> list[Key]:
    return list(dict.fromkeys(node.key for node in nodes))

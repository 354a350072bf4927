"""Where two runs part."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import main_of
from relayidx.graph.names import Key
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.ir.walk import postorder
from relayidx.matching.values.quantization import zero_of
from relayidx.ops.arrays import Array
from relayidx.runs.blame import added_errors
from relayidx.runs.differences import Comparison, Pair
from relayidx.runs.files import Saved
from relayidx.runs.metrics import Divergence, beyond, divergence, require_tolerances, size_of
from relayidx.runs.pairs import Counterpart, Pairs
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress
from relayidx.runs.verdicts.bounds import Bounds
from relayidx.runs.verdicts.faults import Fault, described, workers_first

RTOL, ATOL = 1e-4, 1e-5


def compare(a: Run, b: Run, *, rtol: float = RTOL, atol: float = ATOL) -> Comparison:
    """Values agree if ``|a - b| <= atol + rtol * |a|``. ``a`` is the reference.

    The runs may be of different programs, in other layouts and precisions.
    """
    return comparison(a, b, rtol, atol, iter)


def comparison(a: Run, b: Run, rtol: float, atol: float, progress: Progress) -> Comparison:
    require_tolerances(rtol, atol)
    pairs = Pairs(a, b)
    if not pairs.of:
        raise RelayIdxError("the two runs have no node in common, so there is nothing to compare")
    compared = flow.in_index_order({ref.node for ref in pairs.of})
    places = {node: place for place, node in enumerate(compared)}
    refs = sorted(pairs.of, key=lambda ref: (places[ref.node], ref.field or 0))
    found = {ref: _worst(ref, pairs.of[ref], rtol, atol) for ref in progress(refs)}
    errors = {ref: error for ref, (_, error) in found.items() if error.differing}
    differing = list(dict.fromkeys(ref.node for ref in errors))
    computed = list(filter(flow.has_line, differing))
    earliest, added = flow.earliest(set(computed)), added_errors(a, found)
    suspects = [*earliest, *(node for node in computed if added[node] > rtol)]
    unseen, last_agreeing = _before(earliest[0], set(compared)) if earliest else ([], [])
    faults = {ref: Fault(**asdict(error)) for ref, error in errors.items()}
    if first := next((ref for ref in errors if ref.node in earliest[:1]), None):
        ours, other = next(pair for pair in pairs.of[first] if pair[1] is found[first][0])
        x, y = _arrays(ours, other)
        if (apart := beyond(x, y, atol, rtol)) is not None:
            covers = workers_first([*unseen, first.node])
            faults[first] = described(
                errors[first], first, y, apart, Bounds.around(x, atol, rtol), covers
            )
    return Comparison(
        first=earliest[0].key if earliest else None,
        diverging=_keys(computed),
        weights=_keys(n for n in differing if n.kind == "constant" and n.index is None),
        inputs=_keys(node for node in differing if node.name is not None),
        errors=list(faults.values()),
        compared=_keys(compared),
        suspects=_keys(sorted(suspects, key=lambda node: -added[node])),
        pairs=[
            Pair(
                **asdict(error),
                other=other.ref.node.key,
                evidence=other.evidence,
                added_error=added.get(ref.node),
            )
            for ref, (other, error) in found.items()
        ],
        skipped={node.key: why for node, why in pairs.skipped.items()},
        untied=pairs.untied,
        outputs_compared=_has_outputs(main_of(a.module), refs),
        unseen=_keys(unseen),
        last_agreeing=_keys(last_agreeing),
        notes=list(dict.fromkeys([*a.notes, *b.notes, *pairs.notes])),
    ).about(a.module)


def _arrays(ours: Saved, other: Counterpart) -> tuple[Array, Array]:
    return other.conversion.from_a(ours.load()), other.conversion.from_b(other.saved.load())


def _worst(
    ref: TensorRef, pairs: list[tuple[Saved, Counterpart]], rtol: float, atol: float
) -> tuple[Counterpart, Divergence]:
    def measured(ours: Saved, other: Counterpart) -> tuple[Counterpart, Divergence]:
        x, y = _arrays(ours, other)
        return other, divergence(
            ref.node.key, ref.field, x, y, beyond(x, y, atol, rtol), zero_of(ref, x)
        )

    found = (measured(*pair) for pair in pairs)
    return max(found, key=lambda each: (bool(each[1].differing), size_of(each[1])))


def _before(first: Node, compared: set[Node]) -> tuple[list[Node], list[Node]]:
    """The calls between it and the nearest compared nodes, and those nodes."""
    seen = {node.source for node in compared} - {first.source}
    ends = {node for node in compared if node.source is not first.source} | seen
    nodes = [*postorder([first], lambda node: () if node in ends else flow.upstream(node))]
    calls = (node for node in nodes if node.kind == "call" and node not in ends)
    unseen = [n for n in calls if n.parent is first.parent and n.source is not first.source]
    agreeing = (node for node in nodes if node in ends and node.kind != "constant")
    return flow.in_index_order(unseen), flow.in_index_order(agreeing)


def _has_outputs(main: Function | None, refs: list[TensorRef]) -> bool:
    outputs = main and output_tensors(main)
    return bool(outputs) and {ref.source for ref in refs} >= {r.source for r, _ in outputs or ()}


def _keys(nodes: Iterable[Node]) -> list[Key]:
    return list(dict.fromkeys(node.key for node in nodes))

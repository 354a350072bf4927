"""Where two runs part."""

from __future__ import annotations

from dataclasses import dataclass

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import are_twins, mentioned
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.runs.joining import joined
from relayidx.runs.metrics import Divergence, divergence, require_tolerances
from relayidx.runs.recorded import Recorded
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress


@dataclass(frozen=True)
class Comparison:
    """True if the runs differ. Nodes are those of the first run's module.

    ``first`` differs though no computed value before it does. ``weights`` (constants) and
    ``inputs`` (parameters) that differ are listed apart. ``compared`` were found in both runs.
    """

    first: Key | None
    diverging: list[Key]
    weights: list[Key]
    inputs: list[Key]
    errors: list[Divergence]
    compared: list[Key]

    def __bool__(self) -> bool:
        return bool(self.errors)


def compare(a: Run, b: Run, *, rtol: float = 1e-4, atol: float = 1e-5) -> Comparison:
    """Values agree if ``|a - b| <= atol + rtol * |a|``. The runs may be of different programs."""
    return comparison(a, b, rtol, atol, iter)


def comparison(a: Run, b: Run, rtol: float, atol: float, progress: Progress) -> Comparison:
    require_tolerances(rtol, atol)
    if are_twins(a.module, b.module):
        theirs = {TensorRef(mentioned(a.module, t.node), t.field): t for t in b.tensors if t.node}
    else:
        theirs = {t.ref: t for t in joined(a.module, b.module, b.tensors) if t.ref}
    ours: dict[Node, dict[int | None, Recorded]] = {}
    for tensor in a.tensors:
        if tensor.node and tensor.ref in theirs:
            ours.setdefault(tensor.node, {})[tensor.field] = tensor
    if not ours:
        raise RelayIdxError("the two runs have no node in common, so there is nothing to compare")
    errors: dict[Node, list[Divergence]] = {}
    for node in progress(flow.in_index_order(ours)):
        for field, tensor in ours[node].items():
            other = theirs[TensorRef(node, field)].saved
            found = divergence(node.key, field, tensor.saved.load(), other.load(), atol, rtol)
            if found.differing:
                errors.setdefault(node, []).append(found)
    computed = [node for node in errors if flow.has_line(node)]
    first = flow.earliest(set(computed))
    return Comparison(
        first=first[0].key if first else None,
        diverging=[node.key for node in computed],
        weights=[node.key for node in errors if node.kind == "constant" and node.index is None],
        inputs=[node.key for node in errors if node.name is not None],
        errors=[each for found in errors.values() for each in found],
        compared=list(dict.fromkeys(node.key for node in ours)),
    )

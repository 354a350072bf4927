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
from relayidx.runs.recorded import Recorded
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress

_BLOCK = 1 << 20  # Elements at a time, since they are widened to float64.


@dataclass(frozen=True, slots=True)
class Divergence:
    """How one tensor differs. The errors are None if the shapes do, or only NaNs and infinities."""

    node: Key
    field: int | None
    differing: int
    size: int
    max_abs_error: float | None
    max_rel_error: float | None

    def __str__(self) -> str:
        share = f"{self.differing} of {self.size} differ"
        if self.max_abs_error is None:
            return f"{share}, in shape or by NaN or infinity"
        relative = "" if self.max_rel_error is None else f" (relative {self.max_rel_error:.3g})"
        return f"{share}, by up to {self.max_abs_error:.4g}{relative}"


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
    if not (rtol >= 0 and atol >= 0):
        raise RelayIdxError("rtol and atol must be numbers, and not negative")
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
            if found := _divergence(node.key, tensor, theirs[TensorRef(node, field)], rtol, atol):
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


def _divergence(key: Key, a: Recorded, b: Recorded, rtol: float, atol: float) -> Divergence | None:
    import numpy as np

    ours = a.saved.load().reshape(-1)
    if a.saved.shape != b.saved.shape:
        return Divergence(key, a.field, ours.size, ours.size, None, None)
    theirs = b.saved.load().reshape(-1)
    differing = 0
    absolute: list[float] = []
    relative: list[float] = []
    with np.errstate(all="ignore"):
        for at in range(0, ours.size, _BLOCK):
            x, y = (values[at : at + _BLOCK].astype("float64") for values in (ours, theirs))
            apart = ~np.isclose(y, x, rtol=rtol, atol=atol, equal_nan=True)
            differing += int(apart.sum())
            gaps = np.abs(x - y)[apart]
            for worst, errors in ((absolute, gaps), (relative, gaps / np.abs(x[apart]))):
                if (finite := errors[np.isfinite(errors)]).size:
                    worst.append(float(finite.max()))
    if not differing:
        return None
    return Divergence(
        key, a.field, differing, ours.size, max(absolute, default=None), max(relative, default=None)
    )

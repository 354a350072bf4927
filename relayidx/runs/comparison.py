"""Where two runs part."""

from __future__ import annotations

from dataclasses import dataclass

from relayidx.dump import Key
from relayidx.errors import RelayIdxError
from relayidx.ir.nodes import Constant, Expr, Var
from relayidx.runs.joining import joined
from relayidx.runs.recorded import Recorded
from relayidx.runs.run import Run
from relayidx.runs.statistics import Progress, beginnings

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
    dump, other = a._module._dump, b._module._dump
    theirs = b._tensors if other is dump else joined(a._typed, b._typed, b._tensors)
    by_place = {(each.node, each.field): each for each in theirs}
    ours = {(t.node, t.field): t for t in a._tensors if t.node and (t.node, t.field) in by_place}
    if not ours:
        raise RelayIdxError("the two runs have no node in common, so there is nothing to compare")
    errors: dict[Expr, list[Divergence]] = {}
    for node, field in progress(sorted(ours, key=lambda place: dump.order(place[0]))):
        pair = (ours[node, field], by_place[node, field])
        if found := _divergence(dump.key(node), *pair, rtol, atol):
            errors.setdefault(node, []).append(found)
    computed = [node for node in errors if not isinstance(node, Var | Constant)]
    starts = beginnings(dump, set(computed))
    return Comparison(
        first=dump.key(starts[0]) if starts else None,
        diverging=[dump.key(node) for node in computed],
        weights=[node.text for node in errors if isinstance(node, Constant)],
        inputs=[node.text for node in errors if isinstance(node, Var)],
        errors=[each for found in errors.values() for each in found],
        compared=list(dict.fromkeys(dump.key(node) for node, _ in ours)),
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

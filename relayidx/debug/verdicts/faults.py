"""A wrong tensor, described: how far off it is, in what way, and where the cause may lie."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.metrics import Divergence
from relayidx.debug.verdicts.symptoms import Case, Symptom, symptoms_of
from relayidx.graph import flow
from relayidx.graph.layouts import layout_of
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import zero_of
from relayidx.ir.numbering import Key
from relayidx.ops import Fact, facts_of
from relayidx.ops.arrays import Array, widened
from relayidx.ops.dims import layout_axes
from relayidx.words import comma_list, label

_WORST_KEPT, _WORST_SHOWN = 5, 3  # Three fit on one line of a report.
# It is shown each wrong tensor: its node and field, its expected values, and its actual ones.
Watch = Callable[[Node, int | None, Array, Array], None]


class Element(NamedTuple):
    """One wrong element of a tensor."""

    position: tuple[int, ...]
    expected: float
    actual: float

    def __str__(self) -> str:
        expected, actual = (f"{n:.6g}" if isinstance(n, float) else n for n in self[1:])
        if expected == actual:  # A tight tolerance may be missed by less than six digits show.
            expected, actual = map(str, self[1:])
        return f"{list(self.position)} is {actual}, not {expected}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault(Divergence):
    """A tensor that is wrong. The cause lies in a node that it ``covers``, the likeliest first.

    ``symptoms`` explain the error, the best first. ``worst`` has the elements furthest off.
    Over several samples, those are of the one that is named in ``sample``.
    """

    covers: list[Key] = field(hash=False)
    symptoms: list[Symptom] = field(default_factory=list, hash=False)
    worst: list[Element] = field(default_factory=list, hash=False)
    sample: str | None = None


def described(
    error: Divergence,
    ref: TensorRef,
    actual: Array,
    wrong: Array,
    bounds: Bounds,
    covers: list[Key],
) -> Fault:
    """A Divergence as a Fault, with the symptoms and the worst of its ``wrong`` elements."""
    actual, layout = widened(actual), layout_of(ref)
    layout = layout if len(layout_axes(layout or "")) == actual.ndim else None
    case = Case(actual, wrong, bounds, zero_of(ref, bounds.expected), layout)
    return Fault(**asdict(error), covers=covers, symptoms=symptoms_of(case), worst=_worst(case))


def _worst(case: Case) -> list[Element]:
    """The wrong elements that are furthest off, the worst first."""
    expected, actual = case.expected.ravel(), case.actual.ravel()
    with np.errstate(all="ignore"):
        gaps = np.subtract(actual, expected, dtype=np.result_type(actual, np.float32))
        np.abs(gaps, out=gaps)
    gaps[np.isnan(gaps)] = np.inf
    np.copyto(gaps, -1, where=~case.wrong.ravel())
    worst: list[Element] = []
    while len(worst) < _WORST_KEPT and gaps.size and gaps[at := gaps.argmax()] >= 0:
        position = tuple(map(int, np.unravel_index(at, case.wrong.shape)))
        worst.append(Element(position, expected[at].item(), actual[at].item()))
        gaps[at] = -1
    return worst


def workers_first(nodes: Iterable[Node]) -> list[Key]:
    """The nodes' keys, sorted so that a convolution comes before its bias and its activation.

    The last product leads, or else the last sum, or else the last arithmetic on two operands. The
    others keep their order.
    """

    def work(node: Node) -> tuple[bool, ...]:
        facts = facts_of(node.operator)
        has_weights = len(flow.shown_operands(node)) > 1
        computes = node.kind == "call" and not (node.target or facts & (Fact.EXACT | Fact.CARRIES))
        return Fact.MULTIPLIES in facts, Fact.SUMS in facts, computes, computes and has_weights

    listed = list(dict.fromkeys(nodes))
    first = max(reversed(listed), key=work)
    return list(dict.fromkeys(node.key for node in (first, *listed)))


def leader(fault: Fault) -> Key:
    """The node that most likely holds the cause."""
    return next(iter(fault.covers), fault.node)


def evidence(fault: Fault) -> list[str]:
    """The lines with a fault's symptoms and worst elements."""
    lines = [f"  {symptom}" for symptom in fault.symptoms]
    if fault.worst:
        where = f" in {fault.sample}" if fault.sample else ""
        lines.append(f"  worst{where}: {'; '.join(map(str, fault.worst[:_WORST_SHOWN]))}")
    elif fault.sample:
        lines.append(f"  it is worst in {fault.sample}")
    return lines


def details(fault: Fault) -> list[str]:
    """The lines under a fault's heading."""
    lines = evidence(fault)
    if len(fault.covers) > 1:
        first, *others = fault.covers
        lines.append(f"  the fault lies in {label(first)}, or else in {comma_list(others, 80)}")
    return lines

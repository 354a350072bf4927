"""What runs and diffs add to a picture."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from relayidx.dump import Dump, label
from relayidx.ir.nodes import Expr

if TYPE_CHECKING:
    from relayidx.debug import Comparison
    from relayidx.matching.changes import Changes
    from relayidx.runs.statistics import Summary

MEANINGS = {
    "first": "where it starts",
    "bad": "affected",
    "changed": "changed",
    "removed": "removed",
    "added": "added",
}


@dataclass(frozen=True, slots=True)
class Addition:
    """A node that only the other text has."""

    node: Expr
    dump: Dump
    sources: list[Expr]
    users: list[Expr]


class Overlay:
    def __init__(self) -> None:
        self.remarks: dict[Expr, list[str]] = defaultdict(list)
        self.marks: dict[Expr, str] = {}  # One of MEANINGS.
        self.additions: list[Addition] = []
        self.headlines: list[str] = []

    def show_values(self, dump: Dump, found: list[Summary], first_nan: Expr | None) -> None:
        for each in found:
            if node := each.tensor.node:
                self.remarks[node].append(each.text(with_shape=False))
                if each.nan or each.inf:
                    self.marks[node] = "bad"
        if first_nan:
            self.marks[first_nan] = "first"
        self.headlines.append(
            f"the first NaN is in {dump.describe(first_nan)}" if first_nan else "no NaN"
        )

    def show_divergence(self, dump: Dump, found: Comparison) -> None:
        for error in found.errors:
            if error.node not in found.weights:
                node = dump.find(error.node)
                self.remarks[node].append(str(error))
                self.marks[node] = "first" if error.node == found.first else "bad"
        agree = "the computed values agree"
        self.headlines.append(
            agree if found.first is None else f"the runs part at {label(found.first)}"
        )
        if changed := [*found.weights, *found.inputs]:
            self.headlines.append(f"these differ beforehand: {', '.join(map(label, changed))}")

    def show_changes(self, changes: Changes) -> None:
        self.marks.update((x.expr, "removed") for x in changes.removed if x.expr)
        for x, reasons in changes.reasons.items():
            if x.expr:
                self.marks[x.expr] = "changed"
                self.remarks[x.expr] += reasons
        for y in changes.added:
            sides = (y.inputs, [user for user, _ in y.users])
            near = [[e for v in side if (e := changes.partner.get(v, v).expr)] for side in sides]
            if y.expr:
                self.marks[y.expr] = "added"
                self.additions.append(Addition(y.expr, changes.b.dump, *near))
        self.headlines.append(changes.tally())

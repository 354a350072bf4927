"""What runs and diffs add to a picture."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from relayidx.graph.module import Module, mentioned
from relayidx.graph.names import label
from relayidx.graph.node import Node

if TYPE_CHECKING:
    from relayidx.matching.changes import Changes
    from relayidx.runs.comparison import Comparison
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

    node: Node
    sources: list[Node]
    users: list[Node]


class Overlay:
    def __init__(self) -> None:
        self.remarks: dict[Node, list[str]] = defaultdict(list)
        self.marks: dict[Node, str] = {}  # One of MEANINGS.
        self.additions: list[Addition] = []
        self.headlines: list[str] = []

    def show_values(self, found: list[Summary], first_nan: Node | None) -> None:
        for each in found:
            if node := each.tensor.node:
                self.remarks[node].append(each.text(with_shape=False))
                if each.nan or each.inf:
                    self.marks[node] = "bad"
        if first_nan:
            self.marks[first_nan] = "first"
        self.headlines.append(f"the first NaN is in {first_nan}" if first_nan else "no NaN")

    def show_divergence(self, module: Module, found: Comparison) -> None:
        for error in found.errors:
            if error.node not in found.weights:
                node = mentioned(module, error.node)
                self.remarks[node].append(str(error))
                self.marks[node] = "first" if error.node == found.first else "bad"
        agree = "the computed values agree"
        self.headlines.append(
            agree if found.first is None else f"the runs part at {label(found.first)}"
        )
        if changed := [*found.weights, *found.inputs]:
            self.headlines.append(f"these differ beforehand: {', '.join(map(label, changed))}")

    def show_changes(self, changes: Changes) -> None:
        self.marks.update((x.node, "removed") for x in changes.removed if x.node)
        for x, reasons in changes.reasons.items():
            if x.node:
                self.marks[x.node] = "changed"
                self.remarks[x.node] += [each.text for each in reasons]
        for y in changes.added:
            sides = (y.inputs, [user for user, _ in y.users])
            near = [[e for v in side if (e := changes.partner.get(v, v).node)] for side in sides]
            if y.node:
                self.marks[y.node] = "added"
                self.additions.append(Addition(y.node, *near))
        self.headlines.append(changes.tally())

"""What changed between two graphs, whatever their numbers."""

from __future__ import annotations

from dataclasses import dataclass, field

from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module
from relayidx.graph.names import Key
from relayidx.matching.diff.changes import Changes, changes_between
from relayidx.matching.diff.report import report, totals
from relayidx.matching.structure.vertices import Vertex
from relayidx.pretty import WIDTH


@dataclass(frozen=True)
class Diff:
    """What changed between two graphs.

    True if the graphs differ; ``str`` gives the report. Pairs are (in a, in b).

    ``matched`` has every pair of corresponding nodes, the changed ones too. ``reasons`` says what
    changed, by the node in a. ``retyped`` are the pairs whose type merely follows from a change.
    ``evidence`` says why two nodes were paired, by the node in a. ``moved`` are the pairs that are
    now in another function.
    """

    added: list[Key]
    removed: list[Key]
    changed: list[tuple[Key, Key]]
    matched: list[tuple[Key, Key]]
    retyped: list[tuple[Key, Key]]
    reasons: dict[Key, list[str]]
    _changes: Changes = field(repr=False, compare=False)
    evidence: dict[Key, str] = field(default_factory=dict, repr=False, compare=False)
    moved: list[tuple[Key, Key]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        return self.report()

    def report(self, *, full: bool = False, width: int = WIDTH) -> str:
        """The changes as text. What repeats is summed up; ``full`` lists every change."""
        return report(self._changes, full=full, width=width)

    @property
    def uncompared(self) -> list[str]:
        """What could not be compared since a text lacks it, such as the values of constants."""
        return self._changes.uncompared()

    @property
    def totals(self) -> dict[str, dict[str, int]]:
        """How many nodes of each operator were added, removed, changed and moved."""
        return totals(self._changes)


def diff(a: Module, b: Module) -> Diff:
    """What changed from ``a`` to ``b``, whatever their numbers and generated names."""
    if not (isinstance(a, Module) and isinstance(b, Module)):
        raise RelayIdxError("diff takes two Modules; get them from relayidx.load or parse")
    changes = changes_between(a, b)

    def keys(vertices: list[Vertex]) -> list[tuple[Key, Key]]:
        return [(vertex.key, changes.paired[vertex].key) for vertex in vertices]

    return Diff(
        added=[vertex.key for vertex in changes.added],
        removed=[vertex.key for vertex in changes.removed],
        changed=keys(list(changes.reasons)),
        matched=keys(changes.matched),
        retyped=keys(changes.retyped),
        reasons={x.key: [each.text for each in found] for x, found in changes.reasons.items()},
        _changes=changes,
        evidence={vertex.key: changes.evidence[vertex] for vertex in changes.matched},
        moved=keys(changes.moved),
    )

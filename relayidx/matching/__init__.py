"""What changed between two graphs, whatever their numbers."""

from __future__ import annotations

from dataclasses import dataclass, field

from relayidx.dump import Dump, Key
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module
from relayidx.matching.changes import Changes
from relayidx.matching.graph import Graph, Vertex
from relayidx.matching.pairing import Matching
from relayidx.matching.report import report


@dataclass(frozen=True)
class Diff:
    """True if the graphs differ; ``str`` gives the report. Pairs are (in a, in b).

    ``matched`` has every pair of corresponding nodes, the changed ones too. ``reasons`` says what
    changed, by the node in a. ``retyped`` are the pairs whose type merely follows from a change.
    """

    added: list[Key]
    removed: list[Key]
    changed: list[tuple[Key, Key]]
    matched: list[tuple[Key, Key]]
    retyped: list[tuple[Key, Key]]
    reasons: dict[Key, list[str]]
    _changes: Changes = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        return report(self._changes)


def diff(a: Module, b: Module) -> Diff:
    if not (isinstance(a, Module) and isinstance(b, Module)):
        raise RelayIdxError("diff takes two Modules; get them from relayidx.load or parse")
    changes = compared(a._dump, b._dump)

    def keys(vertices: list[Vertex]) -> list[tuple[Key, Key]]:
        return [(vertex.key, changes.partner[vertex].key) for vertex in vertices]

    return Diff(
        added=[vertex.key for vertex in changes.added],
        removed=[vertex.key for vertex in changes.removed],
        changed=keys(list(changes.reasons)),
        matched=keys(changes.matched),
        retyped=keys(changes.retyped),
        reasons={vertex.key: reasons for vertex, reasons in changes.reasons.items()},
        _changes=changes,
    )


def compared(a: Dump, b: Dump) -> Changes:
    digests = a.has_digests and b.has_digests
    old, new = Graph(a, digests), Graph(b, digests)
    by_structure = Changes(old, new, Matching(old, new, trust_spans=False).partner)
    if not (len(by_structure) and old.by_span and new.by_span):
        return by_structure
    # Spans survive a pass, but an importer's (`aten::relu_3`) shift when a layer is inserted.
    by_span = Changes(old, new, Matching(old, new, trust_spans=True).partner)
    return by_span if len(by_span) <= len(by_structure) else by_structure

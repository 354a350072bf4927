"""Each dump as text of its own, with the notes that concern it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from relayidx.errors import Note, RelayIdxError, counted
from relayidx.text.metadata import Metadata
from relayidx.text.repairs.dumps import Dump
from relayidx.text.source import Edit, Source
from relayidx.text.weights import Weights


class Repaired(NamedTuple):
    at: int
    message: str
    is_routine: bool = False  # Then one note covers every line that it was done to.


@dataclass
class Found:
    dumps: list[Dump] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    notes: list[Repaired] = field(default_factory=list)


@dataclass
class Piece:
    """One dump, not yet parsed."""

    source: Source
    title: str
    metadata: Metadata | None
    fault: RelayIdxError | None
    notes: list[Note] = field(default_factory=list)


def pieces_of(source: Source, found: Found, done: list[Repaired], weights: Weights) -> list[Piece]:
    """``done`` has offsets in the user's file, and ``found`` has them in ``source``."""
    pieces = [_piece(source, found.edits, dump, weights) for dump in found.dumps]
    ends = [source.origin(dump.end) for dump in found.dumps]
    done = done + [each._replace(at=source.origin(each.at)) for each in found.notes]
    lines: dict[tuple[int, str, int], set[int]] = defaultdict(set)
    for at, message, is_routine in done if pieces else ():
        owner = min(bisect_left(ends, at), len(pieces) - 1)
        line = source.original.line(at)
        lines[owner, message, 0 if is_routine else line].add(line)
    for (owner, message, _), where in lines.items():
        extent = f" ({counted(len(where), 'line')})" if len(where) > 1 else ""
        pieces[owner].notes.append(Note(min(where), message + extent))
    return pieces


def _piece(source: Source, edits: list[Edit], dump: Dump, weights: Weights) -> Piece:
    first = bisect_left(edits, dump.start, key=lambda edit: edit.start)
    stop = bisect_right(edits, dump.end, key=lambda edit: edit.start)
    own = [edit for edit in edits[first:stop] if dump.start < edit.end <= dump.end]
    return Piece(
        source.edited(own, dump.start, dump.end),
        dump.title,
        Metadata(dump.metadata, weights) if dump.metadata else None,
        source.error(*dump.fault) if dump.fault else None,
    )

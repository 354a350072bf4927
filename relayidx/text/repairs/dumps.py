"""Dividing a log's statements into dumps, and its notes among them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from relayidx.errors import Note, RelayIdxError, counted
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.repairs.statements import Found, Item, Kind
from relayidx.text.source import Source

# What can come next in the same dump.
_MAY_FOLLOW = {
    Kind.HEADER: {Kind.TYPE, Kind.DEFINITION, Kind.BINDING, Kind.RESULT},
    Kind.TYPE: {Kind.TYPE, Kind.DEFINITION},
    Kind.DEFINITION: {Kind.DEFINITION},
    Kind.BINDING: {Kind.BINDING, Kind.RESULT},
}
_ENDINGS = (Kind.TRAILER, Kind.METADATA)


class Repaired(NamedTuple):
    origin: int  # An offset in the user's file.
    message: str


@dataclass
class Piece:
    """One dump, not yet parsed."""

    source: Source
    title: str = ""
    metadata: Metadata | None = None
    fault: RelayIdxError | None = None
    notes: list[Note] = field(default_factory=list)


def divide(source: Source, found: Found, done: list[Repaired]) -> list[Piece]:
    groups = _grouped(found.items)
    pieces = [_piece(source, found, items) for items in groups]
    if not pieces:
        return []
    ends = [source.origin(items[-1].end) for items in groups]
    done = done + [Repaired(source.origin(at), message) for at, message in found.notes]
    lines: dict[tuple[int, str, int], set[int]] = defaultdict(set)
    for origin, message in done:
        owner = min(bisect_left(ends, origin), len(pieces) - 1)
        line = source.original.line(origin)
        stands_alone = message.startswith(("skipped", "the "))
        lines[owner, message, line if stands_alone else 0].add(line)
    for (owner, message, _), where in lines.items():
        extent = f" ({counted(len(where), 'line')})" if len(where) > 1 else ""
        pieces[owner].notes.append(Note(min(where), message + extent))
    return pieces


def _grouped(items: list[Item]) -> list[list[Item]]:
    groups: list[list[Item]] = []
    names: set[str] = set()
    for item, ahead in zip(items, _names_ahead(items), strict=True):
        last = groups[-1][-1].kind if groups else None
        if item.kind in _ENDINGS:
            if last not in (None, Kind.HEADER, *_ENDINGS):
                groups[-1].append(item)
            continue
        if last and item.kind in _MAY_FOLLOW.get(last, ()) and names.isdisjoint(ahead):
            groups[-1].append(item)
        else:
            groups.append([item])
            names = set()
        names |= item.names
    return [group for group in groups if group[-1].kind is not Kind.HEADER]


def _names_ahead(items: list[Item]) -> list[set[str]]:
    """For each item, the names that start a new dump if they are taken already.

    A repeated definition always does. A repeated number does only after other text; within one
    listing it is an error.
    """
    ahead = [{name for name in item.names if name[0] != "%"} for item in items]
    run: set[str] = set()
    for position in reversed(range(len(items))):
        item = items[position]
        run |= item.names
        if item.title is not None:
            ahead[position] = run
        if item.title is not None or item.kind in (Kind.HEADER, *_ENDINGS):
            run = set()
        elif item.kind is Kind.RESULT:
            run = set(item.names)
    return ahead


def _piece(source: Source, found: Found, items: list[Item]) -> Piece:
    metadata = None
    if items[-1].kind is Kind.METADATA:
        *items, last = items
        section = source.text[last.start + len(MARKER) : last.end]
        metadata = Metadata(lambda: section)
    start, end = items[0].start, items[-1].end
    first = bisect_left(found.edits, start, key=lambda edit: edit.start)
    stop = bisect_right(found.edits, end, key=lambda edit: edit.start)
    edits = [edit for edit in found.edits[first:stop] if start < edit.end <= end]
    fault = next((source.error(*item.fault) for item in items if item.fault), None)
    return Piece(source.edited(edits, start, end), items[0].title or "", metadata, fault)

"""Dividing a log's statements into dumps, and its notes among them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from relayidx.errors import Note, RelayIdxError, counted
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.repairs.statements import Found, Item, Repaired, Role
from relayidx.text.source import Source

# What can come next in the same dump.
_MAY_FOLLOW = {
    Role.HEADER: {Role.TYPE, Role.DEFINITION, Role.BINDING, Role.RESULT},
    Role.TYPE: {Role.TYPE, Role.DEFINITION},
    Role.DEFINITION: {Role.DEFINITION},
    Role.BINDING: {Role.BINDING, Role.RESULT},
}
_ENDINGS = (Role.TRAILER, Role.METADATA)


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
    done = done + [each._replace(at=source.origin(each.at)) for each in found.notes]
    lines: dict[tuple[int, str, int], set[int]] = defaultdict(set)
    for origin, message, is_routine in done:
        owner = min(bisect_left(ends, origin), len(pieces) - 1)
        line = source.original.line(origin)
        lines[owner, message, 0 if is_routine else line].add(line)
    for (owner, message, _), where in lines.items():
        extent = f" ({counted(len(where), 'line')})" if len(where) > 1 else ""
        pieces[owner].notes.append(Note(min(where), message + extent))
    return pieces


def _grouped(items: list[Item]) -> list[list[Item]]:
    groups: list[list[Item]] = []
    names: set[str] = set()
    for item, ahead in zip(items, _names_ahead(items), strict=True):
        last = groups[-1][-1].role if groups else None
        if item.role in _ENDINGS:
            if last not in (None, Role.HEADER, *_ENDINGS):
                groups[-1].append(item)
            continue
        if last and item.role in _MAY_FOLLOW.get(last, ()) and names.isdisjoint(ahead):
            groups[-1].append(item)
        else:
            groups.append([item])
            names = set()
        names |= item.names
    return [group for group in groups if group[-1].role is not Role.HEADER]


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
        if item.title is not None or item.role in (Role.HEADER, *_ENDINGS):
            run = set()
        elif item.role is Role.RESULT:
            run = set(item.names)
    return ahead


def _piece(source: Source, found: Found, items: list[Item]) -> Piece:
    metadata = None
    if items[-1].role is Role.METADATA:
        *items, last = items
        section = source.text[last.start + len(MARKER) : last.end]
        metadata = Metadata(lambda: section)
    start, end = items[0].start, items[-1].end
    first = bisect_left(found.edits, start, key=lambda edit: edit.start)
    stop = bisect_right(found.edits, end, key=lambda edit: edit.start)
    edits = [edit for edit in found.edits[first:stop] if start < edit.end <= end]
    fault = next((source.error(*item.fault) for item in items if item.fault), None)
    return Piece(source.edited(edits, start, end), items[0].title or "", metadata, fault)

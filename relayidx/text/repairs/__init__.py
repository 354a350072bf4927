"""Repairs for text that the grammar rejects. Clean text never comes here.

Each repair is a function from text to edits, so positions can be traced back to the user's file.
There are four steps:

1. ``unwrapping`` takes the text out of whatever holds it.
2. ``prefixes`` removes line prefixes, and so parts the lines of different writers.
3. ``mending`` respells each writer's text.
4. ``statements`` finds the code among the prose, and divides it into dumps.

A repair never assumes the best. What may be cut becomes dots, which mean unknown; what may be two
programs is parted or refused.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from relayidx.errors import Note, RelayIdxError
from relayidx.text.headings import Heading
from relayidx.text.metadata import Metadata
from relayidx.text.repairs import intact, prefixes
from relayidx.text.repairs.anchors import ANCHOR
from relayidx.text.repairs.dumps import DumpText
from relayidx.text.repairs.mending import MENDING, dropped_at_signs
from relayidx.text.repairs.statements import Repaired, StatementScanner
from relayidx.text.repairs.unwrapping import UNWRAPPING, Repair, inline_code
from relayidx.text.source import Edit, Source
from relayidx.text.weights import Weights

# The lines of a module as TVM prints it, with the comment that may stand for its metadata.
_MODULE = re.compile(
    r"^(?:#\[version.*\n)?(?:def @|type ).*(?:\n+(?:[ }]|def @|type |/\* For ).*)*", re.MULTILINE
)
_STAND_IN = "def @main() {\n  ()\n}"


@dataclass
class RepairedDump:
    """One dump as text for the grammar, with its notes or the fault that bars it."""

    source: Source
    heading: Heading
    metadata: Metadata | None
    fault: RelayIdxError | None
    notes: list[Note] = field(default_factory=list)


def repair(source: Source, weights: Weights) -> list[RepairedDump]:
    """The dumps in a text.

    Most passes change nothing, so most dumps of a log repeat an earlier one. The repairs see only a
    short stand-in for those, unless the one that they repeat turns out to need repair.
    """
    firsts: dict[str, int] = {}
    repeats: dict[int, tuple[int, int]] = {}  # By its start: its end, and the start of the first.
    for found in _MODULE.finditer(source.text):
        if (first := firsts.setdefault(found[0], found.start())) != found.start():
            repeats[found.start()] = found.end(), first
    if not repeats:
        return _repair_all(source, weights)
    shortened = source.edited(Edit(at, end, _STAND_IN) for at, (end, _) in repeats.items())
    dumps = _repair_all(shortened, weights)
    by_start = {dump.source.origin(0): dump for dump in dumps if not dump.fault}

    def is_untouched(start: int, text: str) -> bool:
        return start in by_start and by_start[start].source.text.rstrip() == text.rstrip()

    for start, (end, first) in repeats.items():
        if not (is_untouched(start, _STAND_IN) and is_untouched(first, source.text[start:end])):
            return _repair_all(source, weights)
        by_start[start].source = source.edited([], start, start + len(by_start[first].source.text))
    return dumps


def _repair_all(source: Source, weights: Weights) -> list[RepairedDump]:
    whole = Draft(source, []).repaired(UNWRAPPING)
    drafts = (draft.repaired(MENDING) for draft in writers_of(whole, ANCHOR))
    dumps = [dump for draft in drafts for dump in draft.dumps(weights)]
    return sorted(dumps, key=lambda dump: dump.source.origin(0))


def writers_of(whole: Draft, anchor: re.Pattern[str]) -> Iterator[Draft]:
    """Each writer's text, without the prefixes that the lines with an ``anchor`` show."""
    view = whole.view(with_prefixes=False)
    writers = prefixes.by_writer(view.text, anchor)
    message = "removed line prefixes"
    if len(writers) > 1:
        message = f"parted the lines of {len(writers)} writers by their prefixes"
    return (whole.edited(view, edits, message) for edits in writers)


class Draft(NamedTuple):
    """A text, with what has been done to it."""

    source: Source
    done: list[Repaired]

    def view(self, *, with_prefixes: bool = True) -> Source:
        """The part of the text that a repair needs to see."""
        return intact.abridged(self.source, with_prefixes=with_prefixes)

    def repaired(self, repairs: Sequence[Repair]) -> Draft:
        draft, view = self, self.view()
        for find, message in repairs:
            if edits := list(find(view.text)):
                draft = draft.edited(view, edits, message)
                view = draft.view()
        return draft

    def edited(self, view: Source, edits: list[Edit], message: str) -> Draft:
        if not edits:
            return self
        if view is not self.source:
            edits = [
                Edit(view.in_parent(start), view.in_parent(end), new) for start, end, new in edits
            ]
        repaired = Repaired(self.source, edits, message)
        return Draft(self.source.edited(edits), [*self.done, repaired])

    def dumps(self, weights: Weights) -> list[RepairedDump]:
        # An intact line can call a global too, so this repair alone sees all of the text.
        at_signs = list(dropped_at_signs(self.source.text))
        source, done = self.edited(self.source, at_signs, "restored the @ of global functions")
        scanner = StatementScanner(source)
        if not (found := scanner.scan()):
            # Only now can code that a sentence or a comment quotes be the dump.
            source = source.edited(inline_code(source.text))
            scanner = StatementScanner(source, comments_are_prose=True)
            found = scanner.scan()
        if not found:
            return []
        if len(found) == 1:  # In a log, a comment above a dump is its heading.
            found[0].start = _start_of_comments(source.text, found[0].start)
        dumps = [_cut_out(source, scanner.edits, each, weights) for each in found]
        add_notes(dumps, [source.origin(each.end) for each in found[:-1]], done + scanner.done)
        return dumps


def _start_of_comments(text: str, start: int) -> int:
    """The start of the `//` lines that stand right above ``start``, such as a licence."""
    lines = text[:start].rstrip().split("\n")
    while lines and lines[-1].lstrip().startswith("//"):
        lines.pop()
        start = sum(map(len, lines)) + len(lines)
    return start


def add_notes(dumps: list[RepairedDump], ends: list[int], done: list[Repaired]) -> None:
    """Give each dump a note on each repair that touched it. ``ends`` are in the user's file."""

    def owner_of(source: Source, edit: Edit) -> int:
        return bisect_left(ends, source.origin(edit.start))

    for source, edits, message in done:
        start = 0
        while start < len(edits):
            owner = owner_of(source, first := edits[start])
            start = bisect_right(edits, owner, start, key=partial(owner_of, source))
            last = edits[start - 1]
            top, bottom = source.line(first.start), source.line(max(last.start, last.end - 1))
            reach = f" (to line {bottom})" if bottom > top else ""
            dumps[owner].notes.append(Note(top, message + reach))


def _cut_out(source: Source, edits: list[Edit], dump: DumpText, weights: Weights) -> RepairedDump:
    first = bisect_left(edits, dump.start, key=lambda edit: edit.start)
    stop = bisect_right(edits, dump.end, key=lambda edit: edit.start)
    own = [edit for edit in edits[first:stop] if dump.start < edit.end <= dump.end]
    return RepairedDump(
        source.edited(own, dump.start, dump.end),
        dump.heading,
        Metadata(dump.metadata, weights) if dump.metadata else None,
        source.error(*dump.fault) if dump.fault else None,
    )

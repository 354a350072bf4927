"""Text that remembers where it came from, so that errors point into the user's own file."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from relayidx.errors import Note, ParseError, RelayIdxError
from relayidx.words import shortened

_EXCERPT_REACH = 60
_Run = tuple[int, int, int]  # Where a piece starts, and its first and last offset in the parent.


class Edit(NamedTuple):
    """A replacement of the text between two offsets."""

    start: int
    end: int
    replacement: str = ""


@dataclass(eq=False, repr=False)
class Source:
    """A named text. An edited one has a ``parent``, and ``runs`` that lead back to its places."""

    text: str
    name: str = "<text>"
    parent: Source | None = None
    runs: Sequence[_Run] = ()

    def __post_init__(self) -> None:
        self.original: Source = self.parent.original if self.parent else self

    def edited(self, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> Source:
        """The text from ``start`` to ``end`` after ``edits``, which ascend and do not overlap."""
        end = len(self.text) if end is None else end
        pieces: list[str] = []
        runs: list[_Run] = []
        size = 0
        for edit in (*edits, Edit(end, end)):
            # A replacement of the same length keeps its places; any other stands at its start.
            is_in_place = len(edit.replacement) == edit.end - edit.start
            for piece, first, last in (
                (self.text[start : edit.start], start, edit.start),
                (edit.replacement, edit.start, edit.end if is_in_place else edit.start),
            ):
                if piece or not pieces:
                    runs.append((size, first, last))
                    pieces.append(piece)
                    size += len(piece)
            start = edit.end
        return Source("".join(pieces), self.name, self, runs)

    def in_parent(self, offset: int) -> int:
        after = bisect_right(self.runs, offset, key=itemgetter(0))
        start, first, last = self.runs[max(after - 1, 0)]
        return min(first + offset - start, last)

    def origin(self, offset: int) -> int:
        """The offset in the user's file."""
        return offset if self.parent is None else self.parent.origin(self.in_parent(offset))

    def line(self, offset: int) -> int:
        return bisect_right(self.original.line_starts, self.origin(offset))

    def column(self, offset: int) -> int:
        return self.origin(offset) - self.original.line_starts[self.line(offset) - 1] + 1

    def note(self, offset: int, message: str) -> Note:
        return Note(self.line(offset), message)

    def error(
        self,
        offset: int,
        message: str,
        error_class: type[RelayIdxError] = ParseError,
        also: tuple[int, str] | None = None,
    ) -> RelayIdxError:
        """An error that shows the place, and ``also`` a second one."""
        places = [(offset, message), also] if also else [(offset, message)]
        text = "\n".join(self._pointed(*place) for place in places)
        return error_class(text, self.line(offset), self.column(offset))

    def _pointed(self, offset: int, message: str) -> str:
        line, column = self.line(offset), self.column(offset)
        text, at = self.original.text, self.origin(offset)
        before = text[max(at - column + 1, at - _EXCERPT_REACH) : at]
        if len(before) < column - 1:
            before = "..." + before
        after = text[at : at + _EXCERPT_REACH].partition("\n")[0]
        excerpt = shortened(before + after, len(before) + _EXCERPT_REACH - 1)
        caret = " " * len(before) + "^"
        return f"{self.name}:{line}:{column}: {message}\n    {excerpt}\n    {caret}"

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

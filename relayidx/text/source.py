"""Text that remembers where it came from, so that errors point into the user's own file."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from relayidx.errors import Note, ParseError, RelayIdxError, shortened

_EXCERPT_REACH = 60


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str = ""


class Source:
    def __init__(self, text: str, name: str = "<text>") -> None:
        self.text = text
        self.name = name
        self._parent: Source | None = None
        # Each run of this text starts at `_starts[i]` and came from the parent's `_origins[i]`.
        self._starts: list[int] = []
        self._origins: list[tuple[int, int]] = []

    def edited(self, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> Source:
        """The text from ``start`` to ``end`` after ``edits``, which ascend and do not overlap."""
        end = len(self.text) if end is None else end
        child = Source("", self.name)
        child._parent = self
        pieces: list[str] = []
        size = 0
        for edit in (*edits, Edit(end, end)):
            kept = (self.text[start : edit.start], (start, edit.start))
            for piece, origin in (kept, (edit.replacement, (edit.start, edit.start))):
                if piece or not pieces:
                    child._starts.append(size)
                    child._origins.append(origin)
                    pieces.append(piece)
                    size += len(piece)
            start = edit.end
        child.text = "".join(pieces)
        return child

    def origin(self, offset: int) -> int:
        """The offset in the user's file."""
        if self._parent is None:
            return offset
        run = max(bisect_right(self._starts, offset) - 1, 0)
        first, last = self._origins[run]
        return self._parent.origin(min(first + offset - self._starts[run], last))

    @property
    def original(self) -> Source:
        return self._parent.original if self._parent else self

    def line(self, offset: int) -> int:
        return bisect_right(self.original._line_starts, self.origin(offset))

    def column(self, offset: int) -> int:
        return self.origin(offset) - self.original._line_starts[self.line(offset) - 1] + 1

    def note(self, offset: int, message: str) -> Note:
        return Note(self.line(offset), message)

    def error(
        self,
        offset: int,
        message: str,
        kind: type[RelayIdxError] = ParseError,
        also: tuple[int, str] | None = None,
    ) -> RelayIdxError:
        """An error that shows the place, and ``also`` a second one."""
        places = [(offset, message), *([also] if also else [])]
        text = "\n".join(self._pointed(*place) for place in places)
        return kind(text, self.line(offset), self.column(offset))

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
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

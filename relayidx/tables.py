"""Rows of text in aligned columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence


def table(rows: Sequence[Sequence[str]], indent: str = "", *, right: int = 0) -> Iterator[str]:
    """One line for each row. The first ``right`` columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (*map(str.rjust, row[:right], widths), *map(str.ljust, row[right:], widths[right:]))
        yield indent + "  ".join(cells).rstrip()

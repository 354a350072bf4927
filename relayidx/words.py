"""The small pieces of messages and reports: counts, shares, nodes' names and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence


def label(key: int | str) -> str:
    """A node's key as the text writes it: ``%13`` for 13, and any other key as it is."""
    return f"%{key}" if isinstance(key, int) else key


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share_text(share: float) -> str:
    """A share from 0 to 1 as a percentage, which is 0% or 100% only for none or all."""
    text = f"{share:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text) if 0 < share < 1 else text


def shortened(text: str, width: int = 60) -> str:
    """A user's text, fit to be quoted in one line of a terminal."""
    shown = text if len(text) <= width else text[: width - 3] + "..."
    return "".join(char if char.isprintable() else " " for char in shown)


def table(rows: Sequence[Sequence[str]], indent: str = "", *, right: int = 0) -> Iterator[str]:
    """One line for each row. The first ``right`` columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (*map(str.rjust, row[:right], widths), *map(str.ljust, row[right:], widths[right:]))
        yield indent + "  ".join(cells).rstrip()

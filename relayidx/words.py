"""The small pieces of messages and reports: counts, shares, names, tables and progress."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from relayidx.limits import INDEX_DIGITS

NO_RESULT = "the text stops before its result"
_REASONS_SHOWN = 10  # More would push a report's verdict off the screen.
# Wraps the steps of a long job to show how far it is, as ``tqdm.tqdm`` does.
Progress = Callable[[Any], Iterable[Any]]


def label(key: int | str) -> str:
    """A node's key as the text writes it: ``%13`` for 13, and any other key as it is."""
    return f"%{key}" if isinstance(key, int) else key


def unprefixed(name: object) -> str:
    """A node's name without Relay's ``%``, as files, flags and other formats have it."""
    return str(name).removeprefix("%")


def as_identifier(name: str | None) -> str:
    """An input's name as Relax prints it, with ``_`` for all that Python does not allow."""
    return re.sub(r"\W", "_", name or "")


def index_in(name: str) -> int | None:
    """The index that ``13`` or ``%13`` spells; None for any other name."""
    digits = unprefixed(name)
    return int(digits) if digits.isdecimal() and len(digits) <= INDEX_DIGITS else None


def comma_list(items: Iterable[object], width: int = 60) -> str:
    """Nodes, keys or names as one line of a message. An integer is taken for an index."""
    return shortened(", ".join(label(e) if isinstance(e, int) else str(e) for e in items), width)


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


def with_both_ends(name: str, width: int = 60) -> str:
    """A name that is shortened in its middle, since kernels and functions differ at their ends."""
    half = (width - 3) // 2
    return shortened(name if len(name) <= width else f"{name[:half]}...{name[-half:]}", width)


def table(rows: Sequence[Sequence[str]], indent: str = "", *, right: int = 0) -> Iterator[str]:
    """One line for each row. The first ``right`` columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (*map(str.rjust, row[:right], widths), *map(str.ljust, row[right:], widths[right:]))
        yield indent + "  ".join(cells).rstrip()


def skipped_lines(skipped: Mapping[Any, str]) -> Iterator[str]:
    """One line for each reason for which nodes were skipped, with those nodes."""
    by_reason: dict[str, list[str]] = {}
    for key, reason in skipped.items():
        by_reason.setdefault(reason, []).append(label(key))
    for reason, labels in list(by_reason.items())[:_REASONS_SHOWN]:
        yield f"skipped {comma_list(labels)}: {reason}"
    if (more := len(by_reason) - _REASONS_SHOWN) > 0:
        yield f"--json lists {counted(more, 'more reason')} for skipping"


def skipped_records(skipped: Mapping[Any, str]) -> list[dict[str, Any]]:
    """A record of each skipped node and its reason, for JSON, whose keys cannot be indices."""
    return [{"node": key, "reason": reason} for key, reason in skipped.items()]

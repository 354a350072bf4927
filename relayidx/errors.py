"""The exceptions, and the notes that stand in for them when reading can go on."""

from __future__ import annotations

from dataclasses import dataclass


class RelayIdxError(Exception):
    """Bad input, or a question that the input cannot answer.

    ``line`` and ``column`` count from 1 in the user's own file; None if no one place is at fault.
    """

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class ParseError(RelayIdxError):
    """Text that cannot be read."""


class LimitError(RelayIdxError):
    """Input past one of the limits in :mod:`relayidx.limits`."""


class UserCodeError(RelayIdxError):
    """A registered rule or function, or a plugin, raised the exception in its ``__cause__``."""


@dataclass(frozen=True, slots=True)
class Note:
    """Something that was repaired, skipped, missing or assumed."""

    line: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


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

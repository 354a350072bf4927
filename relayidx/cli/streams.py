"""Standard streams on which a write either happens in full or raises."""

from __future__ import annotations

import io
import os
import sys


def prepare() -> None:
    # Python sets a stream that is closed to None, and `print` then drops text or misdirects it.
    if sys.stderr is None:
        sys.stderr = _null(os.O_WRONLY, "w")
    if sys.stdin is None:
        sys.stdin = _null(os.O_WRONLY, "r")  # The wrong way round, so that using it fails.
    if sys.stdout is None:
        sys.stdout = _null(os.O_RDONLY, "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):  # Unbuffered, it ignores a short write.
            sys.stdout = open(sys.stdout.fileno(), "w", closefd=False)  # noqa: SIM115
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def abandon_output() -> None:
    """Python would try to flush it again on the way out, and complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _null(flags: int, mode: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open(os.open(os.devnull, flags), f"{mode}b"))

"""Signs that a stretch of text is Relay, shared by the repairs."""

from __future__ import annotations

import re
from collections.abc import Iterator

BINDING = r"%\d+\s*=(?![=>])"
DEFINITION = r"\bdef\s+@[^\s(]|\bdef [\w.]+(?:\[[\w, ]*\])?\(%[A-Za-z]"
FUNCTION = r"\bfn ?(?:\[[\w, ]*\])?\((?:\s*%[A-Za-z]|\)\s*(?:\{|->\s*[^\s/][^\n/=]{0,2000}\{))"
HEADER = r'#\[version\s*=\s*"[\d.]+"\]|\bv0\.0\.[1-5][ \t]*(?=\n|def |fn |$)'
DTYPE = r"(?:(?:u?int|b?float)\d+|bool)\b"

ANCHOR = re.compile(
    r"(?=[%#dflv])"  # Their first letters, which makes a search several times faster.
    rf"(?:{BINDING}|{DEFINITION}|{FUNCTION}|{HEADER}|#\[version|\b(?:let|free_var) %)"
)


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its offset."""
    offset = 0
    for line in text.split("\n"):
        yield offset, line
        offset += len(line) + 1

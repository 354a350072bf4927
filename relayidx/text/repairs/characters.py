"""Characters that terminals, word processors and web pages put in."""

from __future__ import annotations

import re
from collections.abc import Iterator

from relayidx.text.source import Edit

# Logs often keep a colour code but lose or spell out its escape character.
_COLOUR = re.compile(
    r"(?:\x1b|\^\[|\u241b|\\{1,4}(?:x1[bB]|u001[bB]|033|e))\[[\d;?]*[A-Za-z]|\x1b\(B|\[[\d;]{1,20}m"
)
_PLAIN = {
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", ""),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u2010\u2011\u2013\u2212", "-"),
    **dict.fromkeys("\u2026\u22ee\u22ef", "..."),
    **dict.fromkeys("\x85\u2028\u2029", "\n"),
    **{f"\\{mark}": mark for mark in "_*[]#"},
    **dict.fromkeys(("<br>", "<br/>", "<br />"), "\n"),
    "\u2192": "->",
    "\u21d2": "=>",
    "&gt;": ">",
    "&lt;": "<",
    "&quot;": '"',
    "&#39;": "'",
    "&#x27;": "'",
    "&nbsp;": " ",
    "&amp;": "&",
}
_FANCY = re.compile("|".join(map(re.escape, _PLAIN)))
# A line of code in Markdown's italics or bold. A forum shows the first star as a bullet.
_EMPHASIS = re.compile(
    r"(?m)^[ \t]*(\*{1,2}|_{1,2}|\u2022)(?=[^\n]*(?:%|\}|#\[version))"
    r"[^\n]*[;{})\]/\d] ?(\*{1,2}|_{1,2})[ \t]*$"
)


def colour_codes(text: str) -> Iterator[Edit]:
    return (Edit(*found.span()) for found in _COLOUR.finditer(text))


def typography(text: str) -> Iterator[Edit]:
    """Curly quotes, odd spaces and dashes, HTML entities and Markdown's backslashes."""
    return (Edit(*found.span(), _PLAIN[found[0]]) for found in _FANCY.finditer(text))


def emphasis(text: str) -> Iterator[Edit]:
    return (Edit(*found.span(mark)) for found in _EMPHASIS.finditer(text) for mark in (1, 2))

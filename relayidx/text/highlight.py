"""Classes of tokens for colouring, shared by the terminal, the viewer and Pygments.

This never fails and never decides an answer; any text is coloured somehow.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"(?P<comment>/\*(?:(?!/\*)[\s\S])*?\*/|//.*|\#.*)"
    r'|(?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*")'
    r"|(?P<index>%\d+)"
    r"|(?P<variable>%\w+(?:(?:[./-]|::?)\w+)*)"
    r"|(?P<global>@[\w.]+)"
    r"|(?P<keyword>(?:def|fn|let|if|else|match|type|free_var|ref|ref_read|ref_write)\b(?![.=]))"
    r"|(?P<type>(?:Tensor|(?:u?int|b?float)\d+|bool)\b)"
    r"|(?P<number>meta\[[\w.]+\]\[\d+\]|\d[\w.]*|(?:True|False|None)\b)"
    r"|(?P<operator>[^\W\d][\w.]*(?=\())"
    r"|(?P<plain>[\w.]+|\s+|.)"
)
_ANSI = {
    "comment": "2",
    "string": "32",
    "index": "1;33",
    "variable": "36",
    "global": "1;34",
    "keyword": "35",
    "operator": "1",
    "number": "32",
}


def tokens(text: str) -> Iterator[tuple[int, str, str]]:
    """Offset, class and text; together they are all of ``text``."""
    return (
        (found.start(), found.lastgroup or "plain", found[0]) for found in _TOKEN.finditer(text)
    )


def with_ansi_colours(text: str) -> str:
    code, marker, metadata = text.partition("\n#[metadata]")
    pieces = (
        f"\x1b[{_ANSI[kind]}m{word}\x1b[0m" if kind in _ANSI else word
        for _, kind, word in tokens(code)
    )
    return "".join(pieces) + marker + metadata

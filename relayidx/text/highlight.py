"""Classes of tokens for colouring, shared by the viewer and Pygments.

This never fails and never decides an answer; any text is coloured somehow.
"""

from __future__ import annotations

import re
from collections.abc import Iterator


def _pattern(line_comment: str) -> re.Pattern[str]:
    return re.compile(
        r"(?P<metadata>\#\[metadata\]\n[\s\S]*)"
        rf"|(?P<comment>/\*(?:(?!/\*)[\s\S])*?\*/|{line_comment})"
        r'|(?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*")'
        r"|(?P<index>%\d+)"
        r"|(?P<variable>%\w+(?:(?:[./-]|::?)\w+)*)"
        r"|(?P<global>@[\w.]+)"
        r"|(?P<keyword>(?:class|with|return|"
        r"def|fn|let|if|else|match|type|free_var|ref|ref_read|ref_write)\b(?![.=]))"
        r"|(?P<type>(?:Tensor|(?:u?int|b?float)\d+|bool)\b)"
        r"|(?P<number>meta\[[\w.]+\]\[\d+\]|\d[\w.]*|(?:True|False|None)\b)"
        r"|(?P<operator>[^\W\d][\w.]*(?=\())"
        r"|(?P<plain>[\w.]+|\s+|.)"
    )


_RELAY, _PYTHON = _pattern("//.*|#.*"), _pattern("#.*")


def tokens(text: str, *, is_python: bool = False) -> Iterator[tuple[int, str, str]]:
    """Offset, class and text; together they are all of ``text``. In Relax and TIR, // divides."""
    found = (_PYTHON if is_python else _RELAY).finditer(text)
    return ((each.start(), each.lastgroup or "plain", each[0]) for each in found)

"""Lines that were broken at a fixed column or inside a name. Breaks at spaces need no repair."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from relayidx.text.repairs.anchors import ANCHOR, BINDING, lines_of
from relayidx.text.source import Edit

_NARROWEST = 40
# The characters on either side of a break where TVM prints no space.
_SPLIT_TOKEN = re.compile(
    r"""[\w.%@(\["'\\-]\n[\w.(\[\]),;:/"'\\]|[/:]\n[\w*:]|\*\n/|[-=]\n>|\w\n=\S|=\n["\[\d]"""
)
_SPACE_WAS_HERE = re.compile(
    r"\b(?:let|def|fn|if|match|type|free_var|else)\n|[* ]/\n\w|[^*]\n/(?!\w)|\n(?:span=|ty=|/\*)"
)

# A binding that stops in its callee or after a dot. What follows is its rest if that has a
# semicolon; a result has none, and may follow a line that was clipped.
_BROKEN_BINDING = re.compile(
    rf"{BINDING}(?: *[@%]?[\w.]*\w|[^\n;]{{0,2000}}\w\.)([ \t]*\n[ \t]*)"
    rf"(?=(?!let |free_var )[\w(.](?:(?!{BINDING})[^;{{}}]){{0,2000}};)"
)
# A lone word between a binding and the result.
_BROKEN_RESULT = re.compile(r"(?<=[;{])\s*\n[ \t]*([a-z@][\w.]*)([ \t]*\n[ \t]*)(?=[\w.]*\().*")
_NAMESPACE = re.compile(r"(?:(?:annotation|dyn|image|memory|nn|qnn|random|vision|vm)\.)+")


def broken_names(text: str) -> Iterator[Edit]:
    """Browsers and mail programs break a line after a dot, or anywhere in a long name."""
    return (Edit(*found.span(1)) for found in _BROKEN_BINDING.finditer(text))


def broken_results(text: str) -> Iterator[Edit]:
    """The word may be the start of the result's operator, or someone's remark."""
    for found in _BROKEN_RESULT.finditer(text):
        if _NAMESPACE.fullmatch(found[1]):
            yield Edit(*found.span(2))
        elif found[1] not in ("fn", "if", "match", "else"):
            yield Edit(found.start(1), found.end(), "...")


def terminal_wraps(text: str) -> Iterator[Edit]:
    lines = list(lines_of(text))
    code = (line for _, line in lines if " ty=" in line or ANCHOR.search(line))
    width = max(map(len, code), default=0)
    full = [(at, line, after) for (at, line), (_, after) in pairwise(lines) if len(line) == width]
    if width >= _NARROWEST and any(_splits_token(line, after) for _, line, after in full):
        for at, line, after in full:
            if len(after) <= width and not (
                _ends_naturally(line, after) or _at_a_space(line, after)
            ):
                yield Edit(at + width, at + width + 1)


def _splits_token(line: str, after: str) -> bool:
    if not re.search(r"%|\[\(|\*/", line + after) or len(after) > len(line):
        return False
    if _opening(line) == _opening(after):  # Both have a prefix or an opening quote.
        return False
    return bool(_SPLIT_TOKEN.match(f"{line[-1]}\n{after[:2]}")) and not _at_a_space(line, after)


def _at_a_space(line: str, after: str) -> bool:
    return bool(_SPACE_WAS_HERE.search(f"{line[-9:]}\n{after[:5]}"))


def _opening(line: str) -> str:
    return re.sub(r"\d", "0", line.lstrip()[:1])


def _ends_naturally(line: str, after: str) -> bool:
    """A line can be exactly as wide as the terminal without having been wrapped."""
    if line.endswith((" {", "*/;", ");")):
        return not after.startswith(("\\n", "virtual_device", '"', "'"))
    return not after or bool(re.match(r"[^%\w]*%\d+ = ", after))

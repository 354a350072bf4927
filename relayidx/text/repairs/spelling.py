"""Relay that is spelled otherwise than TVM 0.19 spells it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from relayidx.text.source import Edit

_OLD_TYPE = re.compile(r"(?:#|//) ty=|(?<=\]) // ?(?=[,)])")
_TYPE_PART = re.compile(r"[(\[]|[)\]]|->|fn |[\w?]+|[, ]")

_OPENER = r"/[*_]?\s*"
_NOT_AN_OPENER = rf"(?!{_OPENER}(?:ty|span)=|/\*|\*/|%\d+ =)"
_COMMENT = re.compile(
    rf"{_OPENER}(ty=[^*/%;=]*?[^\s*/%;=])\s*[*_]?/"
    rf"|{_OPENER}((?:ty=[^*/%;=]*\s)?span=(?:{_NOT_AN_OPENER}[\s\S])*?:\d+:\d+)\s+[*_]?/"
    rf"|(?<=[)/] )/[*_]? ([^\s%;*]+) [*_]?/(?=[;,)]| /| *$)",
    re.MULTILINE,
)


# To its `return`; if it is cut, to the first line that is Relay or a fence.
_TORCH_GRAPH = re.compile(
    r"(?m)^[ \t]*(?:with \S+ = )?graph\((?:%|\):).*"
    r"(?:\n(?![ \t]*(?:return \(|def @|fn \(|free_var %|%\d+ = [\w.@%]*\()|```).*)*"
    r"(?:\n[ \t]*return \(.*)?"
)


def torch_graphs(text: str) -> Iterator[Edit]:
    """A conversion log often has the TorchScript graph before the Relay."""
    if "graph(" in text:
        yield from (Edit(*found.span()) for found in _TORCH_GRAPH.finditer(text))


def old_type_comments(text: str) -> Iterator[Edit]:
    """``# ty=T`` and ``// ty=T``, which TVM 0.6 also wrote in the middle of an argument list."""
    end = 0
    for found in _OLD_TYPE.finditer(text):
        if found.start() < end:
            continue
        end = _end_of_type(text, found.end()) if found[0].endswith("=") else found.end()
        spelled = text[found.end() : end].strip()
        yield Edit(found.start(), end, f"/* ty={spelled} */ " if spelled else "")


def _end_of_type(text: str, at: int) -> int:
    depth = 0
    expects_more = True
    while part := _TYPE_PART.match(text, at):
        if depth == 0 and part[0] in ")],":
            break
        if depth == 0 and not expects_more and part[0] not in (" ", "[", "->"):
            break  # A type checker's message.
        depth += (part[0] in "([") - (part[0] in ")]")
        if part[0] != " ":
            expects_more = part[0] in ("->", "fn ", "ref")
        at = part.end()
    return at


def comment_stars(text: str) -> Iterator[Edit]:
    """Markdown takes the stars of ``/* … */`` for emphasis; mail wraps inside them."""
    for found in _COMMENT.finditer(text):
        content = found[found.lastindex or 0]
        mended = "/* " + " ".join(line.strip() for line in content.split("\n")) + " */"
        if mended != found[0]:
            yield Edit(*found.span(), mended)


def dropped_at_signs(text: str) -> Iterator[Edit]:
    """Forums take ``@main`` for a mention. Only a ``def`` proves that a name was a global."""
    names = set(
        re.findall(
            r"def (?<!\wdef )(\w+)(?:\[[\w, ]*\])?\((?:%[A-Za-z]|\) (?:\{|->.{0,2000}\{))", text
        )
    )
    if names:
        for found in re.finditer(r"(?<![\w@%.\"'/:=-])\w+(?=[(\[,])", text):
            if found[0] in names:
                yield Edit(found.start(), found.start(), "@")

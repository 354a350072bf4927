"""What mail, comments, pytest, editors and loggers put at the start of each line.

A prefix is learned from lines that are surely Relay, and then removed from their neighbours. So a
wrapped line that happens to start with a number or a star keeps it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from relayidx.text.repairs.anchors import ANCHOR, lines_of
from relayidx.text.source import Edit

Shape = tuple[str, ...]  # A pattern for each word of a prefix.

_NUMBER = r"\d{1,9}(?!\S)"
_QUOTES = r">(?:[ \t]*>)*"
_OFFLOAD = r"[\w.-]+[ \t]*<-"
_COMMENTS = (r"\#+(?!\[)", r"//+!?")
_MARKS = (
    _OFFLOAD,
    _QUOTES,
    _NUMBER,
    *_COMMENTS,
    r"\d{1,9}[:|.]",
    r"E(?!\S)",
    r"/?\*+(?!/)",
    r"[|`]",
)
_TIME = r"\d+[:.]\d\S*"
_WORD = re.compile(f"{_TIME}|" + "|".join(f"({mark})" for mark in _MARKS) + r"|\S+")
_LONGEST = 200


def line_prefixes(text: str) -> Iterator[Edit]:
    lines = list(lines_of(text))
    shapes = _learn([line for _, line in lines])
    upcoming = iter(shapes.values())
    before: Shape = ()
    after = next(upcoming, ())
    gutter = -1
    for number, (offset, line) in enumerate(lines):
        if number in shapes:
            before, after = after, next(upcoming, ())
            end, gutter = _strip(line, before, gutter, sure=True)
        else:
            end, gutter = max(_strip(line, shape, gutter, sure=False) for shape in (before, after))
        if end:
            yield Edit(offset, offset + end)


def _learn(lines: list[str]) -> dict[int, Shape]:
    """The prefix of each line that starts a statement."""
    seen: dict[int, Shape] = {}
    for number, line in enumerate(lines):
        anchor = ANCHOR.search(line, 0, _LONGEST + 100)
        if anchor and not re.search(r"[%{};]|\*/|ty=", prefix := line[: anchor.start()]):
            seen[number] = tuple(map(_pattern, _WORD.finditer(prefix)))
    counts = Counter(seen.values())
    if (r"\+",) in counts and (r"\-",) in counts:  # A diff: two programs, not one with a prefix.
        counts.clear()
    trusted = {
        n: shape if counts[shape] > 1 else _leading_marks(shape) for n, shape in seen.items()
    }
    live = [n for n, shape in trusted.items() if shape == seen[n] and not {*shape} & {*_COMMENTS}]
    if live:  # Beside live code, a comment is a comment.
        return {n: _before_comment(shape) for n, shape in trusted.items()}
    return trusted


def _pattern(word: re.Match[str]) -> str:
    if word.lastindex:
        return _MARKS[word.lastindex - 1]
    return r"\d+".join(map(re.escape, re.split(r"\d+", word[0])))


def _leading_marks(shape: Shape) -> Shape:
    return shape[: next((i for i, word in enumerate(shape) if word not in _MARKS), None)]


def _before_comment(shape: Shape) -> Shape:
    return shape[: next((i for i, word in enumerate(shape) if word in _COMMENTS), None)]


@lru_cache(maxsize=256)
def _compiled(word: str) -> re.Pattern[str]:
    return re.compile(rf"[ \t]*({word}) ?")


def _strip(line: str, shape: Shape, gutter: int, *, sure: bool) -> tuple[int, int]:
    """Where the prefix ends, and the latest line number."""
    end = 0
    for word in shape:
        found = _compiled(word).match(line, end)
        if not found:
            break
        if word == _NUMBER:
            set_off = int(found[1]) > gutter and line.startswith((" ", "\t"), found.end())
            if not (sure or set_off or int(found[1]) == gutter + 1):
                break
            gutter = int(found[1])
        end = found.end()
    return end, gutter

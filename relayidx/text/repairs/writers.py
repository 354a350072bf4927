"""Parting the lines that ranks, threads or workers have written into one log.

A line's writer is what its prefix says besides times, log levels and line numbers. A line whose
prefix says nothing belongs with the one before it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from relayidx.text.source import Edit

Writer = tuple[str, ...]

_SAYS_NOTHING = re.compile(
    r"\d{2,4}[-/]\d\d[-/]\d{2,4}T?|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?Z?|\d+\.\d+|\b\d+ ?[mun]?s\b"
    r"|\b(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL|[DIWEF]\d{4}|E)\b"
    r"|(?<=[a-z]):\d+"  # The line of transform.cc:655.
    r"|[\w.-]+[ \t]*<-"  # The target in the report of tvmc --dump-offloads.
)
DIGITS_AS_ZEROS = str.maketrans("123456789", "000000000")
_BOUND = re.compile(r"%(\d{1,9}) *=")


class Line(NamedTuple):
    offset: int
    text: str
    prefix_end: int
    starts_statement: bool


def parted(lines: list[Line]) -> list[list[Edit]]:
    """For each writer, the edits that remove its prefixes and all of the others' lines."""
    writers = _writers(lines)
    code = [
        (writer, line) for writer, line in zip(writers, lines, strict=True) if line.starts_statement
    ]
    known = dict.fromkeys(writer for writer, _ in code if writer)
    if len(known) < 2 or _is_one_listing(code):
        return [
            [Edit(each.offset, each.offset + each.prefix_end) for each in lines if each.prefix_end]
        ]
    edits: dict[Writer, list[Edit]] = defaultdict(list)
    kept_to: dict[Writer, int] = defaultdict(int)
    current: Writer = ()
    for writer, line in zip(writers, lines, strict=True):
        current = writer or current
        if kept_to[current] < line.offset + line.prefix_end:
            edits[current].append(Edit(kept_to[current], line.offset + line.prefix_end))
        kept_to[current] = line.offset + len(line.text) + 1
    end = lines[-1].offset + len(lines[-1].text)
    speakers = dict.fromkeys(writer for writer, _ in code)
    return [edits[writer] + [Edit(min(kept_to[writer], end), end)] for writer in speakers]


def _writers(lines: list[Line]) -> list[Writer]:
    writers = [_words(line.text[: line.prefix_end]) if line.prefix_end else () for line in lines]
    if not any(word.isdecimal() for each in set(writers) for word in each):
        return writers
    columns: dict[int, list[int]] = defaultdict(list)
    for writer in writers:
        for column, word in enumerate(writer):
            if word.isdecimal() and len(word) < 20:
                columns[column].append(int(word))
    counters = {column for column, numbers in columns.items() if _only_counts(numbers)}
    return [
        tuple(word for at, word in enumerate(writer) if not (at in counters and word.isdecimal()))
        for writer in writers
    ]


def _words(prefix: str) -> Writer:
    usual = _words_in(prefix.translate(DIGITS_AS_ZEROS))  # The time differs on every line.
    return _words_in(prefix) if "0" in "".join(usual) else usual


@lru_cache(maxsize=256)
def _words_in(prefix: str) -> Writer:
    return tuple(re.findall(r"\w+", _SAYS_NOTHING.sub(" ", prefix)))


def _only_counts(numbers: list[int]) -> bool:
    """Whether these are a clock or line numbers. Ranks and thread ids stay and come back."""
    steps = [b - a for a, b in pairwise(numbers)]
    restarts = sum(step < 0 for step in steps)
    return not restarts or (0 not in steps and len(set(numbers)) > restarts + 1)


def _is_one_listing(code: list[tuple[Writer, Line]]) -> bool:
    """Whether the prefixes merely label the parts of one dump, as layers' names would: none of
    them comes back, and the numbers run on without a gap or a repeat."""
    turns = [writer for writer, _ in groupby(writer for writer, _ in code if writer)]
    bound = (_BOUND.search(line.text, line.prefix_end) for _, line in code)
    numbers = sorted(int(found[1]) for found in bound if found)
    return len(turns) == len(set(turns)) and all(a + 1 == b for a, b in pairwise(numbers))

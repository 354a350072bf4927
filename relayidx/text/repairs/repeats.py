"""The dumps of a log that repeat an earlier one. Most passes change nothing, so most dumps do."""

from __future__ import annotations

import re
from collections.abc import Callable

from relayidx.text.repairs.pieces import Piece
from relayidx.text.source import Edit, Source

# The lines of a module as TVM prints it, with the comment that may stand for its metadata.
_MODULE = re.compile(
    r"^(?:#\[version.*\n)?(?:def @|type ).*(?:\n+(?:[ }]|def @|type |/\* For ).*)*", re.MULTILINE
)
_STAND_IN = "def @main() {\n  ()\n}"


def repaired_once(source: Source, repair: Callable[[Source], list[Piece]]) -> list[Piece]:
    """What ``repair`` gives, though it sees only a short stand-in for each repeat."""
    firsts: dict[str, int] = {}
    repeats: dict[int, tuple[int, int]] = {}  # By its start: its end, and the start of the first.
    for found in _MODULE.finditer(source.text):
        if (first := firsts.setdefault(found[0], found.start())) != found.start():
            repeats[found.start()] = found.end(), first
    if not repeats:
        return repair(source)
    pieces = repair(source.edited(Edit(at, end, _STAND_IN) for at, (end, _) in repeats.items()))
    by_start = {piece.source.origin(0): piece for piece in pieces if not piece.fault}

    def is_untouched(start: int, text: str) -> bool:
        return start in by_start and by_start[start].source.text.rstrip() == text.rstrip()

    for start, (end, first) in repeats.items():
        if not (is_untouched(start, _STAND_IN) and is_untouched(first, source.text[start:end])):
            return repair(source)
        by_start[start].source = source.edited([], start, start + len(by_start[first].source.text))
    return pieces

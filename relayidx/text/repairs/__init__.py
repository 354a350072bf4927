"""Repairs for text that the grammar rejects. Clean text never comes here.

Each repair is a function from text to edits, so positions can be traced back to the user's file.
They run in the order of ``PIPELINE``; ``statements`` then finds the IR among the prose, and
``dumps`` divides it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from relayidx.text.repairs import characters, prefixes, quoting, spelling, wraps
from relayidx.text.repairs.dumps import Piece, divide
from relayidx.text.repairs.statements import Repaired, Statements
from relayidx.text.source import Edit, Source

Repair = Callable[[str], Iterable[Edit]]

PIPELINE: tuple[tuple[Repair, str], ...] = (
    (characters.colour_codes, "removed colour codes"),
    (quoting.notebook, "took the text out of a notebook"),
    (characters.typography, "replaced typographic or escaped characters"),
    (wraps.terminal_wraps, "joined wrapped lines"),
    (quoting.quoted_lines, "took the text out of string quotes"),
    (quoting.escaped_line_ends, "took the text out of string quotes"),
    # What was quoted can itself be escaped, prefixed and wrapped.
    (characters.typography, "replaced typographic or escaped characters"),
    (prefixes.line_prefixes, "removed line prefixes"),
    (wraps.terminal_wraps, "joined wrapped lines"),
    (spelling.old_type_comments, "rewrote the type comments of an old TVM"),
    (spelling.comment_stars, "mended comments"),
    (spelling.dropped_at_signs, "restored the @ of global functions"),
)


def repair(source: Source) -> list[Piece]:
    """The dumps in ``source``, each as text for the grammar with the notes that concern it."""
    done: list[Repaired] = []
    for find, message in PIPELINE:
        if edits := list(find(source.text)):
            done += [Repaired(source.origin(edit.start), message, True) for edit in edits]
            source = source.edited(edits)
    found = Statements(source.text).scan()
    if not found.items:  # Only now can code that a sentence quotes be the dump itself.
        source = source.edited(quoting.inline_code(source.text))
        found = Statements(source.text).scan()
    return divide(source, found, done)

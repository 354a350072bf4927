"""From input to parsed dumps: the grammar alone if it can, else the repairs first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from relayidx.errors import Note, ParseError, RelayIdxError, counted, shortened
from relayidx.text.decoding import Input
from relayidx.text.listing import Listing
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.parser import parse_dump
from relayidx.text.source import Source

if TYPE_CHECKING:
    from relayidx.text.repairs.pieces import Piece

_DUMPS_LISTED = 20
_LOG_AFTER_MODULE = re.compile(r"\n(?:\}| \*/)\n\s*(?!type |extern )[\w\[][^%@{}]*\Z")
_COMMENT_LINE = re.compile(r"\n[ \t]*(?:#(?!\[)|//|/\*(?! For ))")


class TorchScriptError(ParseError):
    """The text holds a TorchScript graph, and no Relay."""


def read_all(given: Input, *, strict: bool) -> list[Listing]:
    return _read(given, strict, nth=None, only_one=False)


def read_one(given: Input, *, strict: bool, nth: int | None) -> Listing:
    return _read(given, strict, nth, only_one=True)[0]


def _read(given: Input, strict: bool, nth: int | None, only_one: bool) -> list[Listing]:
    source, clean = given.source, None
    if _may_be_clean(source.text):
        with suppress(ParseError):
            clean = read_clean(source, given.metadata, given.notes)
    # To the grammar, headings between excerpts are comments.
    is_sure = clean and not (clean.program.body and _COMMENT_LINE.search(source.text))
    pieces = [] if is_sure else _repaired(given)
    if clean and len(pieces) <= 1:
        _check_choice(source, 1, nth)
        return [_vetted(clean, strict)]
    if not pieces and re.search(r"(?m)^[ \t]*graph\((?:%|\):)", source.text):
        raise TorchScriptError(f"{source.name} is TorchScript, which only io, args and users read")
    if not pieces:
        why = "found no Relay in it" if source.text.strip() else "it is empty"
        raise ParseError(f"{source.name}: {why}; expected text such as `%1 = nn.relu(%0);`")
    pieces[-1].metadata = given.metadata or pieces[-1].metadata
    _check_choice(source, len(pieces), nth)
    if nth is not None:
        pieces = [pieces[nth]]
    elif only_one and len(pieces) > 1:
        raise _several(source, [(piece.source.line(0), piece.title) for piece in pieces])
    dumps = []
    for piece in pieces:
        if piece.fault:
            raise piece.fault
        dumps.append(
            _vetted(read_clean(piece.source, piece.metadata, given.notes + piece.notes), strict)
        )
    return dumps


def _may_be_clean(text: str) -> bool:
    if "\x1b" in text:  # A colour code could pass as part of a name or a comment.
        return False
    # The grammar would find these only at the very end, after all of its work.
    return f"\n{MARKER}\n" not in text and not _LOG_AFTER_MODULE.search(text[-2000:])


def _repaired(given: Input) -> list[Piece]:
    from relayidx.text.repairs import repair

    return repair(given.source, given.weights)


def read_clean(
    source: Source, metadata: Metadata | None = None, notes: Sequence[Note] = ()
) -> Listing:
    """By the grammar alone, with no repairs."""
    program, numbering, found = parse_dump(source)
    return Listing(
        program, numbering, source, metadata, sorted([*notes, *found], key=lambda n: n.line or 0)
    )


def _vetted(listing: Listing, strict: bool) -> Listing:
    if strict and listing.notes:
        first, *others = listing.notes
        more = f", and {counted(len(others), 'more note')}" if others else ""
        message = (
            f"{listing.source.name}:{first.line}: refused in strict mode: {first.message}{more}"
        )
        raise ParseError(message, first.line, 1)
    return listing


def _check_choice(source: Source, count: int, nth: int | None) -> None:
    if nth is not None and not -count <= nth < count:
        raise RelayIdxError(
            f"{source.name} has {counted(count, 'dump')}, counted from 0; there is no dump {nth}"
        )


def _several(source: Source, dumps: list[tuple[int, str]]) -> RelayIdxError:
    rows = [
        f"  {i}: line {line}  {shortened(title, 70)}".rstrip()
        for i, (line, title) in enumerate(dumps)
    ]
    if len(rows) > _DUMPS_LISTED:
        rows[_DUMPS_LISTED - 2 : -1] = ["  ..."]
    heading = f"{source.name} holds {len(dumps)} dumps; choose one with --nth (nth= in Python):"
    return RelayIdxError("\n".join([heading, *rows]), dumps[1][0], 1)

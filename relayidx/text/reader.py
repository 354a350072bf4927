"""From input to parsed dumps: the grammar alone if it can, else the repairs first."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from relayidx.errors import Note, ParseError, RelayIdxError, counted, shortened
from relayidx.text.decoding import Input
from relayidx.text.listing import Listing
from relayidx.text.metadata import Metadata
from relayidx.text.parser import parse_dump
from relayidx.text.source import Source

_DUMPS_LISTED = 20


def read_all(given: Input, *, strict: bool) -> list[Listing]:
    return _read(given, strict, nth=None, only_one=False)


def read_one(given: Input, *, strict: bool, nth: int | None) -> Listing:
    return _read(given, strict, nth, only_one=True)[0]


def _read(given: Input, strict: bool, nth: int | None, only_one: bool) -> list[Listing]:
    source = given.source
    if "\x1b" not in source.text:  # A colour code could pass as part of a name or a comment.
        clean = None
        with suppress(ParseError):
            clean = read_clean(source, given.metadata, given.notes)
        if clean:
            _check_choice(source, 1, nth)
            return [_vetted(clean, strict)]

    if given.is_torch_graph:
        raise ParseError(f"{source.name} is TorchScript, which only io, args and users read")

    from relayidx.text.repairs import repair

    pieces = repair(source)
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

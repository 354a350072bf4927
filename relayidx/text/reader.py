"""From input to parsed dumps: the grammar alone if it can, else the repairs first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from relayidx.errors import Note, ParseError, RelayIdxError
from relayidx.text.decoding import Input
from relayidx.text.headings import NO_HEADING, Heading
from relayidx.text.listing import Listing
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.parser import parse_dump
from relayidx.text.source import Source
from relayidx.text.store import Store, missing_from
from relayidx.words import counted, shortened

if TYPE_CHECKING:
    from relayidx.text.repairs.foreign import ForeignText
    from relayidx.text.repairs.pieces import Piece

Nth = int | str | None  # Which dump of a log: its position or its title.

_DUMPS_LISTED = 20
_LOG_AFTER_MODULE = re.compile(r"\n(?:\}| \*/)\n\s*(?!type |extern )[\w\[][^%@{}]*\Z")
_GRAPH_JSON = re.compile(r'\s*\{\s*"(?:nodes|arg_nodes|heads|attrs|node_row_ptr)"')
_COMMENT_LINE = re.compile(r"\n[ \t]*(?:#(?!\[)|//|/\*(?! For ))")


class ForeignTextError(ParseError):
    """The text holds graph JSON or TorchScript, and no Relay."""

    text: ForeignText


def read_all(given: Input, *, strict: bool) -> list[Listing]:
    return _read(given, strict, nth=None, only_one=False)


def read_one(given: Input, *, strict: bool, nth: Nth) -> Listing:
    return _read(given, strict, nth, only_one=True)[0]


def _read(given: Input, strict: bool, nth: Nth, only_one: bool) -> list[Listing]:
    source, clean = given.source, None
    if given.modules:
        return _read_modules(given, strict, nth, only_one)
    if _GRAPH_JSON.match(source.text):
        raise _no_relay(source)
    if _may_be_clean(source.text):
        with suppress(ParseError):
            clean = read_clean(source, given.metadata, given.notes)
    # To the grammar, headings between excerpts are comments.
    is_sure = clean and not (clean.program.body and _COMMENT_LINE.search(source.text))
    pieces = [] if is_sure else _repaired(given)
    if clean and len(pieces) <= 1:
        chosen(source, [(1, NO_HEADING)], nth)
        return _finished([clean], strict)
    if not pieces:
        raise _no_relay(source)
    pieces[-1].metadata = given.metadata or pieces[-1].metadata
    headings = [(piece.source.line(0), piece.heading) for piece in pieces]
    if nth is not None:
        pieces = [pieces[chosen(source, headings, nth)]]
    elif only_one and len(pieces) > 1:
        raise _choices(f"{source.name} holds {len(pieces)} dumps", [*enumerate(headings)])
    parsed: dict[str, Listing] = {}
    return _finished([_listing_of(piece, given, parsed) for piece in pieces], strict)


def _read_modules(given: Input, strict: bool, nth: Nth, only_one: bool) -> list[Listing]:
    """The modules of an archive are chosen as the dumps of a log are."""
    titles = list(given.modules)
    headings = [(1, Heading(title)) for title in titles]
    if nth is not None:
        titles = [titles[chosen(given.source, headings, nth)]]
    elif only_one and len(titles) > 1:
        raise _choices(f"{given.source.name} holds {len(titles)} modules", [*enumerate(headings)])
    listings = (read_one(given.modules[title], strict=strict, nth=None) for title in titles)
    return [replace(each, heading=Heading(t)) for each, t in zip(listings, titles, strict=True)]


def _no_relay(source: Source) -> ParseError:
    from relayidx.text.repairs.foreign import foreign_text

    if text := foreign_text(source):
        error = ForeignTextError(
            f"{source.name} is {text.format}, not Relay; io, args and users read it"
        )
        error.text = text
        return error
    why = "found no Relay in it" if source.text.strip() else "it is empty"
    return ParseError(f"{source.name}: {why}; expected text such as `%1 = nn.relu(%0);`")


def _listing_of(piece: Piece, given: Input, parsed: dict[str, Listing]) -> Listing:
    """Dumps with one text share its program, which is kept in ``parsed``."""
    if piece.fault:
        raise piece.fault
    listing = parsed.get(piece.source.text)
    if listing is None or listing.notes:  # A note has its own dump's line.
        listing = parsed[piece.source.text] = read_clean(piece.source)
    notes = sorted([*given.notes, *piece.notes, *listing.notes], key=lambda note: note.line or 0)
    return replace(
        listing, source=piece.source, metadata=piece.metadata, notes=notes, heading=piece.heading
    )


def _may_be_clean(text: str) -> bool:
    if "\x1b" in text:  # A colour code could pass as part of a name or a comment.
        return False
    # The grammar would find these only at the very end, after all of its work.
    return f"\n{MARKER}\n" not in text and not _LOG_AFTER_MODULE.search(text[-2000:])


def _repaired(given: Input) -> list[Piece]:
    from relayidx.text.repairs import repair
    from relayidx.text.repairs.repeats import repaired_once

    return repaired_once(given.source, lambda source: repair(source, given.weights))


def read_clean(
    source: Source, metadata: Metadata | None = None, notes: Sequence[Note] = ()
) -> Listing:
    """By the grammar alone, with no repairs."""
    program, numbering, found = parse_dump(source)
    return Listing(
        program, numbering, source, metadata, sorted([*notes, *found], key=lambda n: n.line or 0)
    )


def _finished(listings: list[Listing], strict: bool) -> list[Listing]:
    """The dumps of one file, with the weights that were recorded beside it."""
    store = Store(listings[0].source.name)
    for listing in listings:
        if listing.metadata and (digest := listing.metadata.stored_as):
            listing.metadata, listing.stored_as = store.metadata(digest), digest
            if not listing.metadata:
                listing.notes.append(listing.source.note(0, missing_from(listing.source.name)))
    return [_vetted(listing, strict) for listing in listings]


def _vetted(listing: Listing, strict: bool) -> Listing:
    if strict and listing.notes:
        first, *others = listing.notes
        more = f", and {counted(len(others), 'more note')}" if others else ""
        message = (
            f"{listing.source.name}:{first.line}: refused in strict mode: {first.message}{more}"
        )
        raise ParseError(message, first.line, 1)
    return listing


def chosen(source: Source, dumps: list[tuple[int, Heading]], nth: Nth) -> int:
    """The position of the dump. Each has its line and its heading."""
    if isinstance(nth, str):
        titled = [(at, dump) for at, dump in enumerate(dumps) if dump[1].title == nth]
        if len(titled) > 1:
            raise _choices(f"{len(titled)} dumps of {source.name} have the title {nth}", titled)
        if not titled:
            titles = ", ".join(dict.fromkeys(each.title for _, each in dumps if each.title))
            known = f"its titles are {shortened(titles, 600)}" if titles else "it has no titles"
            raise RelayIdxError(f"{source.name} has no dump `{shortened(nth)}`; {known}")
        return titled[0][0]
    if nth is not None and not -len(dumps) <= nth < len(dumps):
        count = counted(len(dumps), "dump")
        raise RelayIdxError(f"{source.name} has {count}, counted from 0; there is no dump {nth}")
    return nth or 0


def _choices(why: str, dumps: list[tuple[int, tuple[int, Heading]]]) -> RelayIdxError:
    rows = [
        f"  {at}: line {line}  {shortened(each.label, 70)}".rstrip() for at, (line, each) in dumps
    ]
    if len(rows) > _DUMPS_LISTED:
        rows[_DUMPS_LISTED - 2 : -1] = ["  ..."]
    message = "\n".join([f"{why}; choose one with --nth (nth= in Python):", *rows])
    return RelayIdxError(message, dumps[1][1][0], 1)

"""From input to parsed dumps: the grammar alone if it can, else the repairs first."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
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
from relayidx.words import comma_list, counted, shortened

if TYPE_CHECKING:
    from relayidx.text.repairs import RepairedDump
    from relayidx.text.repairs.foreign import ForeignText

Nth = int | str | None  # Which dump of a log: its position or its title.
_Grammar = Callable[[Source], Listing]

_DUMPS_LISTED = 20
_LOG_AFTER_MODULE = re.compile(r"\n(?:\}| \*/)\n\s*(?!type |extern )[\w\[][^%@{}]*\Z")
_GRAPH_JSON = re.compile(r'\s*\{\s*"(?:nodes|arg_nodes|heads|attrs|node_row_ptr)"')
# Each starts with one fixed letter, which makes a search fast. A colour may follow the R.
_RELAX = re.compile(r"R(?:(?<!\wR)\.(?:function|[\w.]{1,99}\()|(?<=@R)[<\\^\[]|\x1b|</span>)")
_RELAY = re.compile(r"%(?:\d+ = |[\w.]{1,200}: Tensor\[|(?<=free_var %)|(?<=fn \(%))")
_COMMENT_LINE = re.compile(r"\n[ \t]*(?:#(?!\[)|//|/\*(?! For ))")


class ForeignTextError(ParseError):
    """The text holds graph JSON or TorchScript, and no Relay."""

    text: ForeignText


def read_dumps(given: Input, *, strict: bool, nth: Nth, only_one: bool) -> list[Listing]:
    """The ``nth`` dump of a text, or else all, of which there may have to be ``only_one``.

    With ``strict``, a note is an error.
    """
    source, clean = given.source, None
    if given.modules:
        return _read_modules(given, strict, nth, only_one)
    if _GRAPH_JSON.match(source.text):
        raise _no_relay(source)
    relax = _RELAX.search(source.text) or "@I.ir_module" in source.text
    is_relay = not relax or "def @" in source.text or _RELAY.search(source.text)
    if not is_relay and (listings := _read_relax(given, strict, nth, only_one)):
        return listings
    if _may_be_clean(source.text):
        with suppress(ParseError):
            clean = read_clean(source, given.metadata, given.notes)
    # To the grammar, headings between excerpts are comments.
    is_sure = clean and not (clean.program.body and _COMMENT_LINE.search(source.text))
    dumps: list[RepairedDump] = []
    if not is_sure:
        from relayidx.text.repairs import repair

        dumps = repair(source, given.weights)
    if clean and len(dumps) <= 1:
        chosen(source, [(1, NO_HEADING)], nth)
        return _finished([clean], strict)
    if not dumps:
        if relax and is_relay and (listings := _read_relax(given, strict, nth, only_one)):
            return listings
        raise _no_relay(source)
    if (at := source.text.find("@R.function") if relax else -1) >= 0:
        dumps[-1].notes.append(source.note(at, "skipped Relax, and read the Relay"))
    dumps[-1].metadata = given.metadata or dumps[-1].metadata
    return _finished(_listings(dumps, given, nth, only_one, read_clean), strict)


def _read_relax(given: Input, strict: bool, nth: Nth, only_one: bool) -> list[Listing]:
    """As ``read_dumps``; empty if the text has no Relax."""
    from relayidx.text.relax.builder import read_relax
    from relayidx.text.relax.dumps import find_dumps

    dumps = find_dumps(given)
    return _finished(_listings(dumps, given, nth, only_one, read_relax), strict) if dumps else []


def _listings(
    dumps: list[RepairedDump], given: Input, nth: Nth, only_one: bool, read: _Grammar
) -> list[Listing]:
    headings = [(dump.source.line(0), dump.heading) for dump in dumps]
    positions = wanted(given.source, headings, nth, only_one, "dumps")
    parsed: dict[str, Listing] = {}
    return [_listing_of(dumps[at], given, parsed, read) for at in positions]


def _read_modules(given: Input, strict: bool, nth: Nth, only_one: bool) -> list[Listing]:
    """The modules of an archive, which are chosen as the dumps of a log are."""
    titles = list(given.modules)
    headings = [(1, Heading(title)) for title in titles]
    titles = [titles[at] for at in wanted(given.source, headings, nth, only_one, "modules")]
    return [
        replace(listing, heading=Heading(title))
        for title in titles
        for listing in read_dumps(given.modules[title], strict=strict, nth=None, only_one=True)
    ]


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


def _listing_of(
    dump: RepairedDump, given: Input, parsed: dict[str, Listing], read: _Grammar
) -> Listing:
    """Parse a dump. Those with one text share its program, which is kept in ``parsed``."""
    if dump.fault:
        raise dump.fault
    listing = parsed.get(dump.source.text)
    if listing is None or listing.notes:  # A note has its own dump's line.
        listing = parsed[dump.source.text] = read(dump.source)
    notes = _by_line([*given.notes, *dump.notes, *listing.notes])
    return replace(
        listing, source=dump.source, metadata=dump.metadata, notes=notes, heading=dump.heading
    )


def _may_be_clean(text: str) -> bool:
    if "\x1b" in text:  # A colour code could pass as part of a name or a comment.
        return False
    # The grammar would find these only at the very end, after all of its work.
    return f"\n{MARKER}\n" not in text and not _LOG_AFTER_MODULE.search(text[-2000:])


def read_clean(
    source: Source, metadata: Metadata | None = None, notes: Sequence[Note] = ()
) -> Listing:
    """Read one dump by the grammar alone, with no repairs."""
    program, numbering, found = parse_dump(source)
    return Listing(program, numbering, source, metadata, _by_line([*notes, *found]))


def _by_line(notes: list[Note]) -> list[Note]:
    return sorted(notes, key=lambda note: note.line or 0)


def _finished(listings: list[Listing], strict: bool) -> list[Listing]:
    """The dumps of one file, with the weights that were recorded beside it."""
    store = Store(listings[0].source.name)
    for listing in listings:
        if listing.metadata and (digest := listing.metadata.stored_as):
            listing.metadata = store.metadata(digest, type(listing.metadata))
            listing.stored_as = digest
            if not listing.metadata:
                listing.notes.append(listing.source.note(0, missing_from(listing.source.name)))
        if strict and listing.notes:
            first, *others = listing.notes
            place = f"{listing.source.name}:{first.line}"
            more = f", and {counted(len(others), 'more note')}" if others else ""
            message = f"{place}: refused in strict mode: {first.message}{more}"
            raise ParseError(message, first.line, 1)
    return listings


def wanted(
    source: Source, dumps: list[tuple[int, Heading]], nth: Nth, only_one: bool, noun: str
) -> Sequence[int]:
    """The positions of the dumps to read."""
    if nth is not None:
        return [chosen(source, dumps, nth)]
    if only_one and len(dumps) > 1:
        raise _choices(f"{source.name} holds {len(dumps)} {noun}", [*enumerate(dumps)])
    return range(len(dumps))


def chosen(source: Source, dumps: list[tuple[int, Heading]], nth: Nth) -> int:
    """The position of the ``nth`` of some dumps, of which each has its line and its heading."""
    if isinstance(nth, str):
        titled = [(at, dump) for at, dump in enumerate(dumps) if dump[1].title == nth]
        if len(titled) > 1:
            raise _choices(f"{len(titled)} dumps of {source.name} have the title {nth}", titled)
        if not titled:
            titles = dict.fromkeys(each.title for _, each in dumps if each.title)
            known = f"its titles are {comma_list(titles, 600)}" if titles else "it has no titles"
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

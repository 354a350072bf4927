"""From text or a file to Modules."""

from __future__ import annotations

import os

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Graph
from relayidx.text import decoding
from relayidx.text.reader import Nth, chosen, read_all, read_one


def parse(text: str, *, strict: bool = False, nth: Nth = None) -> Module:
    """Read one dump. ``nth`` is a position in a log or a title; ``strict`` refuses any note."""
    return read(_from_text(text), strict=strict, nth=nth)


def load(path: PathLike, *, strict: bool = False, nth: Nth = None) -> Module:
    """As :func:`parse`, for a file in any common encoding."""
    return read(decoding.from_file(path), strict=strict, nth=nth)


def parse_all(text: str, *, strict: bool = False) -> list[Module]:
    """Every dump in a log."""
    return read_log(_from_text(text), strict=strict)


def load_all(path: PathLike, *, strict: bool = False) -> list[Module]:
    """Every dump in a log file."""
    return read_log(decoding.from_file(path), strict=strict)


def read(given: decoding.Input, *, strict: bool, nth: Nth) -> Module:
    return Module(Graph(read_one(given, strict=strict, nth=nth)))


def read_log(given: decoding.Input, *, strict: bool) -> list[Module]:
    return [Module(Graph(each)) for each in read_all(given, strict=strict)]


def position(dumps: list[Module], nth: Nth) -> int:
    listings = [graph_of(dump).listing for dump in dumps]
    headings = [(each.source.line(0), each.heading) for each in listings]
    return chosen(listings[0].source, headings, nth) % len(dumps)


def _from_text(text: object) -> decoding.Input:
    if isinstance(text, bytes):
        return decoding.from_bytes(text, "<text>")
    if not isinstance(text, str):
        raise RelayIdxError(
            f"expected Relay text, not {type(text).__name__}; "
            "use relayidx.load(path) for a file, or mod.astext() for a TVM module"
        )
    return decoding.from_text(text)


def module_or_file(given: Module | PathLike) -> Module:
    return load(given) if isinstance(given, str | os.PathLike) else given

"""From text or a file to Modules."""

from __future__ import annotations

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.graph.module import Module
from relayidx.graph.node import Graph
from relayidx.text import decoding
from relayidx.text.reader import read_all, read_one


def parse(text: str, *, strict: bool = False, nth: int | None = None) -> Module:
    """Read one dump. ``nth`` picks ``parse_all(text)[nth]``; ``strict`` makes any note an error."""
    return read(_from_text(text), strict=strict, nth=nth)


def load(path: PathLike, *, strict: bool = False, nth: int | None = None) -> Module:
    """As :func:`parse`, for a file in any common encoding."""
    return read(decoding.from_file(path), strict=strict, nth=nth)


def parse_all(text: str, *, strict: bool = False) -> list[Module]:
    """Every dump in a log."""
    return [Module(Graph(each)) for each in read_all(_from_text(text), strict=strict)]


def load_all(path: PathLike, *, strict: bool = False) -> list[Module]:
    """Every dump in a log file."""
    return [Module(Graph(each)) for each in read_all(decoding.from_file(path), strict=strict)]


def read(given: decoding.Input, *, strict: bool, nth: int | None) -> Module:
    return Module(Graph(read_one(given, strict=strict, nth=nth)))


def _from_text(text: object) -> decoding.Input:
    if isinstance(text, bytes):
        return decoding.from_bytes(text, "<text>")
    if not isinstance(text, str):
        raise RelayIdxError(
            f"expected Relay text, not {type(text).__name__}; "
            "use relayidx.load(path) for a file, or mod.astext() for a TVM module"
        )
    return decoding.from_text(text)

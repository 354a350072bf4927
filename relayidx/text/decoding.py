"""From a file or a string to a Source, with its weights and closing metadata set aside."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import charset_normalizer

from relayidx import archives, limits, magic
from relayidx.errors import Note, ParseError, RelayIdxError
from relayidx.files import File, open_binary, opened
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.source import Source
from relayidx.text.weights import SIGNS, Span, Weights, read_span, set_aside, too_large

# Latin-1 has the five bytes that Windows-1252 lacks, so one of these reads any file.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "latin_1"),
]
_CHUNK = 1 << 16
_READ_WHOLE_UP_TO = 4 << 20


class NotTextError(ParseError):
    """The file has NUL bytes, so it is in some binary format."""


@dataclass
class Input:
    """A user's file as text.

    For an archive, ``modules`` has the text of each module, and ``source`` is empty.
    """

    source: Source
    weights: Weights
    metadata: Metadata | None = None
    notes: list[Note] = field(default_factory=list)
    modules: dict[str, Input] = field(default_factory=dict)


def from_file(file: File) -> Input:
    with opened(file) as (stream, name):
        return from_stream(stream, name)


def from_stream(stream: IO[bytes], name: str) -> Input:
    is_on_disk = isinstance(stream, io.BufferedReader) and os.path.isfile(name)
    if is_on_disk and stream.name == name and not stream.tell():  # Its weights can wait there.
        status = os.fstat(stream.fileno())
        if status.st_size > _READ_WHOLE_UP_TO:
            return _read(stream, name, partial(_read_again, os.path.abspath(name), status))
    held = io.BytesIO()
    has_weights, previous = False, b""
    while chunk := stream.read(_CHUNK):
        has_weights = has_weights or any(sign.encode() in previous + chunk for sign in SIGNS)
        previous = chunk
        held.write(chunk)
        if held.tell() > limits.TEXT_BYTES and not has_weights:  # A pipe may never end.
            raise too_large(name)
    return from_bytes(held.getvalue(), name)


def from_bytes(data: bytes, name: str) -> Input:
    return _read(io.BytesIO(data), name, partial(_slice, data))


def _read(stream: IO[bytes], name: str, read_later: Callable[[Span], bytearray]) -> Input:
    head = stream.read(magic.SNIFFED)
    stream.seek(0)
    if archives.TAR.match(head):
        return _from_archive(stream, name)
    if what := magic.not_text(head):
        raise ParseError(f"{name} is {what}")
    kept, spans = set_aside(stream, name)
    return _decoded(kept, name, Weights(spans, read_later) if spans else None)


def _from_archive(stream: IO[bytes], name: str) -> Input:
    with archives.open_tar(stream, name) as archive:
        modules = {
            title: _from_member(archive.read(member), archive.name_of(member))
            for title, member in archive.relay_members().items()
        }
    if not modules:
        raise RelayIdxError(
            f"{name} is an archive without Relay text; a Model Library Format archive has it, "
            "and `tvmc compile --dump-code relay` writes it beside its archive"
        )
    return Input(Source("", name), Weights(), modules=modules)


def _from_member(data: bytes, name: str) -> Input:
    kept, spans = set_aside(io.BytesIO(data), name)
    return _decoded(kept, name, Weights(spans, partial(_slice, data)) if spans else None)


def from_text(text: str, name: str = "<text>", weights: Weights | None = None) -> Input:
    """The input for a string. It comes with ``weights`` if they are set aside already."""
    if weights is None and any(sign in text for sign in SIGNS):
        data = text.encode(errors="surrogatepass")
        kept, spans = set_aside(io.BytesIO(data), name)
        text, weights = kept.decode(errors="surrogatepass"), Weights(spans, partial(_slice, data))
    if len(text) > limits.TEXT_BYTES:
        raise too_large(name)
    text, weights = _with_plain_line_ends(text).removeprefix("\ufeff"), weights or Weights()
    head, _, section = text.partition(f"\n{MARKER}\n")
    # TVM indents all of the JSON but its last brace, so a second such brace means more follows.
    end = section.find("\n}")
    if not section.startswith("{") or end < 0 or section[end + 2 :].strip():
        return Input(Source(text, name), weights)
    return Input(Source(head, name), weights, Metadata(section, weights))


def _decoded(data: bytes, name: str, weights: Weights | None) -> Input:
    # No threshold: Relay's punctuation and a log's colour codes look like noise beside prose.
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Valid UTF-8 is no accident, though one odd character may look likelier as Windows-1252.
    is_narrow = b"\0" not in data.rstrip(b"\0")
    reading = max(readings, key=lambda each: is_narrow and each.encoding == "utf_8")
    text = str(reading).rstrip("\0\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = f"{name} is not text, or not all of it: line {line} has a NUL byte"
        raise NotTextError(message, line)
    found = from_text(text, name, weights)
    if not reading.encoding.startswith("utf") and (odd := re.search(r"[^\0-\x7f]", text)):
        line = text.count("\n", 0, odd.start()) + 1
        found.notes = [Note(line, f"the file is not valid Unicode; read it as {reading.encoding}")]
    return found


def _slice(data: bytes, span: Span) -> bytearray:
    return bytearray(memoryview(data)[span[0] : sum(span)])


def _read_again(name: str, expected: os.stat_result, span: Span) -> bytearray:
    with open_binary(name) as stream:
        now = os.fstat(stream.fileno())
        if (now.st_size, now.st_mtime_ns) != (expected.st_size, expected.st_mtime_ns):
            raise RelayIdxError(f"{name} has changed since it was loaded; load it again")
        return read_span(stream, span)


def _with_plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")

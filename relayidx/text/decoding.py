"""From a file or a string to a Source, with a closing metadata section set aside unread."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, field
from typing import BinaryIO

import charset_normalizer

from relayidx import limits
from relayidx.errors import LimitError, Note, ParseError, RelayIdxError
from relayidx.files import PathLike, open_binary
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.source import Source

# Latin-1 has the five bytes that Windows-1252 lacks, so one of these reads any file.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "latin_1"),
]
_CHUNK = 1 << 16
_READ_WHOLE_UP_TO = 4 << 20


class NotTextError(ParseError):
    pass


@dataclass
class Input:
    source: Source
    metadata: Metadata | None = None
    notes: list[Note] = field(default_factory=list)

    @property
    def is_torch_graph(self) -> bool:
        text = self.source.text
        return "graph(" in text and bool(re.search(r"(?m)^[ \t]*graph\((?:%|\):)", text))


def from_text(text: str, name: str = "<text>") -> Input:
    text = _with_plain_line_ends(text).removeprefix("\ufeff")
    head, _, section = text.partition(f"\n{MARKER}\n")
    # TVM indents all of the JSON but its last brace, so a second such brace means more follows.
    end = section.find("\n}")
    if not section.startswith("{") or end < 0 or section[end + 2 :].strip():
        head, section = text, ""
    if len(head) > limits.TEXT_BYTES:
        raise _too_large(name)
    return Input(Source(head, name), Metadata(lambda: section) if section else None)


def from_bytes(data: bytes, name: str) -> Input:
    # No threshold: Relay's punctuation and a log's colour codes look like noise beside prose.
    reading = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    ).best()
    assert reading is not None
    text = str(reading)
    if "\0" in text.rstrip("\0"):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise NotTextError(
            f"{name} is a binary file, or damaged UTF-16: line {line} has a NUL byte", line
        )
    found = from_text(text.rstrip("\0\x1a"), name)
    if not reading.encoding.startswith("utf") and (odd := re.search(r"[^\0-\x7f]", text)):
        line = text.count("\n", 0, odd.start()) + 1
        found.notes = [Note(line, f"the file is not valid Unicode; read it as {reading.encoding}")]
    return found


def from_file(path: PathLike) -> Input:
    with open_binary(path) as stream:
        return from_stream(stream, os.fspath(path))


def from_stream(stream: BinaryIO, name: str) -> Input:
    if getattr(stream, "name", None) == name and os.path.isfile(name):
        status = os.fstat(stream.fileno())
        offsets = status.st_size > _READ_WHOLE_UP_TO and _closing_section(stream)
        stream.seek(0)
        if offsets:
            found, place = from_bytes(stream.read(offsets[0]), name), os.path.abspath(name)
            found.metadata = Metadata(lambda: _read_from(place, offsets[1], status))
            return found
    chunks: list[bytes] = []
    size, has_metadata = 0, False
    while chunk := stream.read(_CHUNK):
        has_metadata = has_metadata or MARKER.encode() in b"".join([*chunks[-1:], chunk])
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.TEXT_BYTES and not has_metadata:
            raise _too_large(name)
    return from_bytes(b"".join(chunks), name)


def _closing_section(stream: BinaryIO) -> tuple[int, int] | None:
    """Where the IR ends and its JSON starts, if that JSON ends the file."""
    marker = f"\n{MARKER}".encode()
    at = _find(stream, marker, 0, limits.TEXT_BYTES)
    if at is None:
        return None
    start = at + len(marker)
    end = _find(stream, b"\n}", start, os.fstat(stream.fileno()).st_size)
    if end is None:
        return None
    stream.seek(end + 2)
    rest = stream.read(_CHUNK)
    return None if rest.strip() or len(rest) == _CHUNK else (at, start)


def _find(stream: BinaryIO, wanted: bytes, start: int, stop: int) -> int | None:
    """In chunks: the pages of a memory map would count towards the process's memory."""
    for offset in range(start, stop, _CHUNK):
        stream.seek(offset)
        chunk = stream.read(_CHUNK + len(wanted))
        if not chunk:
            break
        if wanted[-1:] in chunk and (at := chunk.find(wanted)) >= 0:
            return offset + at
    return None


def _read_from(name: str, offset: int, expected: os.stat_result) -> str:
    with open_binary(name) as stream:
        now = os.fstat(stream.fileno())
        if (now.st_size, now.st_mtime_ns) != (expected.st_size, expected.st_mtime_ns):
            raise RelayIdxError(f"{name} has changed since it was loaded; load it again")
        stream.seek(offset)
        return _with_plain_line_ends(stream.read().decode(errors="replace"))


def _with_plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name} is past the limit of {limits.TEXT_BYTES >> 20} MiB of IR text")

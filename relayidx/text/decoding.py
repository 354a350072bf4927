"""From a file or a string to a Source, with a closing metadata section set aside unread."""

from __future__ import annotations

import codecs
import os
import re
from dataclasses import dataclass, field
from typing import BinaryIO

from relayidx import limits
from relayidx.errors import LimitError, Note, ParseError, RelayIdxError
from relayidx.files import PathLike, open_binary
from relayidx.text.metadata import MARKER, Metadata
from relayidx.text.source import Source

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BY_ZERO_BYTES = {
    "x0x0": "utf-16-le",
    "0x0x": "utf-16-be",
    "x000": "utf-32-le",
    "000x": "utf-32-be",
}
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
    encoding = _encoding_of(data)
    try:
        text, notes = data.decode(encoding), []
    except UnicodeDecodeError as error:
        text, how = _best_effort(data, encoding)
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        notes = [Note(line, f"the file is not valid {encoding.upper()}; {how}")]
    if "\0" in text.rstrip("\0"):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise NotTextError(
            f"{name} is a binary file, not Relay text: line {line} has a NUL byte", line
        )
    found = from_text(text.rstrip("\0\x1a"), name)
    found.notes = notes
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


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    zeros = "".join("0" if byte == 0 else "x" for byte in data[:4])
    return _BY_ZERO_BYTES.get(zeros, "utf-8")


def _best_effort(data: bytes, encoding: str) -> tuple[str, str]:
    text = data.decode(encoding, "replace")
    if encoding != "utf-8" or not text.replace("\ufffd", "").isascii():
        return text, "replaced the bad bytes"
    # Latin-1 fills the five holes of Windows-1252, so that different names stay different.
    table = {
        byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 160)
    }
    return data.decode("latin-1").translate(table), "read it as Windows-1252"


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name} is past the limit of {limits.TEXT_BYTES >> 20} MiB of IR text")

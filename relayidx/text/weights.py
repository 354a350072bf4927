"""Leaving the weights of a metadata section where they are, until one of them is asked for.

They can be thousands of times the size of the program. Each is replaced by a short placeholder
before the text is decoded, so nothing that reads or repairs text ever sees one.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from io import BufferedIOBase
from typing import IO, cast

from relayidx import limits
from relayidx.errors import LimitError

LIST_KEY = "b64ndarrays"
_TENSOR_START = '\\"P6G0lvBAXt0'  # The magic number in base64, in the escaped JSON of Relax.
SIGNS = (LIST_KEY, _TENSOR_START)  # A text with neither has no weights to set aside.
_SHORTEST = 256
_CHUNK = 1 << 14
_LONG_CHUNK = 1 << 18
_BEFORE_LIST = re.compile(LIST_KEY.encode())
# After a `%` or a `"""` comes the program, where a long string is an attribute and must stay.
_IN_LIST = re.compile(rb'(")[A-Za-z0-9+/]{%d}|%%|"""' % _SHORTEST)
_ESCAPED = re.compile(rb'(\\")%b[A-Za-z0-9+/\\]{%d}' % (_TENSOR_START[2:].encode(), _SHORTEST - 12))
_PLACEHOLDER = re.compile(r"~weight (\d{1,9})~")

Span = tuple[int, int]  # An offset and a size, in bytes.


def digest_of(content: bytes | bytearray | memoryview) -> str:
    """The first sixteen hex digits of its SHA-256."""
    import hashlib

    return hashlib.sha256(content).hexdigest()[:16]


class Weights:
    """The tensors of a metadata section, by the entries that stand for them in its JSON."""

    def __init__(self, spans: Sequence[Span] = (), read: Callable[[Span], bytearray] | None = None):
        self._spans = spans
        self._read = read

    def restored(self, text: str) -> str:
        """The text with each weight in place of its placeholder."""
        return _PLACEHOLDER.sub(
            lambda found: self._encoded(found[0]).decode(errors="replace"), text
        )

    def comparable(self, text: str) -> str:
        """A form of the text that is the same only if its weights are."""
        return self.restored(text)

    def decoded(self, entry: str, most: int | None = None) -> bytearray:
        """The tensor of one entry in TVM's encoding, or at least its first ``most`` bytes."""
        import pybase64  # It is many times as fast as base64, and decoding is most of a run.

        size = most and 4 * math.ceil(most / 3)
        encoded = self._encoded(entry, size)
        if b"\\" in encoded:  # The newer JSON of Relax has three characters for a slash.
            if not size:
                _blank_backslashes(encoded)
                return pybase64.b64decode_as_bytearray(encoded)
            encoded = self._encoded(entry, 3 * size).replace(rb"\\/", b"/")[:size]
        # Only a post that was wrapped has blanks to skip, and looking for others is slow.
        return pybase64.b64decode_as_bytearray(encoded, validate=b" " not in encoded)

    def digest(self, entry: str) -> str:
        return digest_of(self.decoded(entry))

    def _encoded(self, entry: str, most: int | None = None) -> bytearray:
        """The base64 of one entry, or at ``most`` so many characters of one that was set aside."""
        found = _PLACEHOLDER.fullmatch(entry)
        if found is None:  # A post may have wrapped it, so that only its start was set aside.
            return bytearray(self.restored(entry).encode())
        if self._read is None or int(found[1]) >= len(self._spans):
            return bytearray(entry.encode())
        offset, size = self._spans[int(found[1])]
        return self._read((offset, min(size, most or size)))


def _blank_backslashes(encoded: bytearray) -> None:
    """Put blanks in their place. To skip those is many times as fast as to remove either."""
    import numpy as np

    codes = np.frombuffer(encoded, "uint8")
    for start in range(0, len(codes), _LONG_CHUNK):
        chunk = codes[start : start + _LONG_CHUNK]
        chunk -= (chunk == ord("\\")).view("uint8") * np.uint8(ord("\\") - ord(" "))


def set_aside(stream: IO[bytes], name: str) -> tuple[bytes, list[Span]]:
    """The stream's bytes with placeholders, and where each weight is.

    It reads in chunks: the pages of a memory map would count towards the process's memory.
    """
    kept, spans = bytearray(), list[Span]()
    wanted, at = _BEFORE_LIST, 0
    while chunk := read_span(stream, (at, _CHUNK + _SHORTEST)):
        found = _ESCAPED.search(chunk) or wanted.search(chunk)
        size = min(len(chunk), _CHUNK) if found is None else found.end(found.lastindex or 0)
        kept += chunk[:size]
        at += size
        if found and found.lastindex:
            end = _end_of_string(stream, at)
            kept += b"~weight %d~" % len(spans)
            spans.append((at, end - at))
            at = end
        elif found:
            wanted = _IN_LIST if wanted is _BEFORE_LIST else _BEFORE_LIST
        if len(kept) > limits.TEXT_BYTES:
            raise too_large(name)
    return bytes(kept), spans


def read_span(stream: IO[bytes], span: Span) -> bytearray:
    """Some bytes of a stream. They can be changed in place, which saves a copy of a weight."""
    stream.seek(span[0])
    content = bytearray(span[1])
    del content[cast(BufferedIOBase, stream).readinto(content) :]
    return content


def _end_of_string(stream: IO[bytes], start: int) -> int:
    """Where a string ends: at its closing quote, which may be escaped, or where it is cut."""
    at, size = start, _CHUNK
    while chunk := read_span(stream, (at, size)):
        if ends := [end for end in map(chunk.find, b'"\n') if end >= 0]:
            at += min(ends)
            break
        at, size = at + len(chunk), _LONG_CHUNK
    tail = read_span(stream, (at - 8, 8))
    return at - (len(tail) - len(tail.rstrip(b"\\\r")))


def too_large(name: str) -> LimitError:
    return LimitError(f"{name} is past the limit of {limits.TEXT_BYTES >> 20} MiB of IR text")

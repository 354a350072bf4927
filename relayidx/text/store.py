"""The file beside a recorded log that holds its weights, each once. See docs/formats.md."""

from __future__ import annotations

import os
import re
import struct
from functools import cached_property

from relayidx.errors import RelayIdxError
from relayidx.files import open_binary, write_atomically, writing_to
from relayidx.text.metadata import Metadata
from relayidx.text.weights import Span, Weights, digest_of, read_span

_FIRST_LINE = "relayidx weights, format 1\n"
_RECORD = struct.Struct("<16sQ")  # A digest, and the size of the content that follows.
_ENTRY = re.compile(r"sha256=([0-9a-f]{16})")


def path_beside(log: str) -> str:
    return f"{log}.weights"


def missing_from(log: str) -> str:
    return f"its weights are not in {path_beside(log)}; keep that file beside the log"


class StoreWriter:
    """A new file of weights, which grows as its log does."""

    def __init__(self, log: str) -> None:
        self._path, self._digests = path_beside(log), set[str]()
        write_atomically(self._path, _FIRST_LINE)

    def add(self, content: bytes | memoryview) -> str:
        """Store a tensor or a metadata section, and give the entry that stands for it."""
        if (digest := digest_of(content)) not in self._digests:
            self._digests.add(digest)
            with writing_to(self._path), open(self._path, "ab") as store:
                store.write(_RECORD.pack(digest.encode(), len(content)))
                store.write(content)
        return f"sha256={digest}"

    def reference(self, section: str) -> str:
        """Store a metadata section, and give the JSON that stands for it."""
        return f'{{\n  "stored": "{self.add(section.encode())}"\n}}'


class Store(Weights):
    """The weights of one log. Each is held to its digest the first time that it is read."""

    def __init__(self, log: str) -> None:
        super().__init__()
        self.name, self._path = path_beside(log), os.path.abspath(path_beside(log))
        self._sections: dict[str, Metadata] = {}
        self._sound: set[str] = set()

    def metadata(self, digest: str, kind: type[Metadata] = Metadata) -> Metadata | None:
        """The section with this digest; None if the file is not there, or is another log's."""
        if digest not in self._sections and digest in self._records:
            self._sections[digest] = kind(self._content(digest).decode(), self)
        return self._sections.get(digest)

    def restored(self, text: str) -> str:
        import pybase64

        return _ENTRY.sub(lambda found: pybase64.b64encode_as_string(self.decoded(found[0])), text)

    def comparable(self, text: str) -> str:
        return text

    def decoded(self, entry: str, most: int | None = None) -> bytearray:
        found = _ENTRY.fullmatch(entry)
        return self._content(found[1], most) if found else super().decoded(entry, most)

    def digest(self, entry: str) -> str:
        return found[1] if (found := _ENTRY.fullmatch(entry)) else super().digest(entry)

    def _content(self, digest: str, most: int | None = None) -> bytearray:
        if digest not in self._records:
            raise RelayIdxError(f"{self.name} lacks a weight of its log; record the log again")
        offset, size = self._records[digest]
        with open_binary(self._path) as stream:
            content = read_span(stream, (offset, min(size, most or size)))
        if most is None and digest not in self._sound:
            if digest_of(content) != digest:
                raise RelayIdxError(f"{self.name} is damaged near byte {offset:,}, or has changed")
            self._sound.add(digest)
        return content

    @cached_property
    def _records(self) -> dict[str, Span]:
        """Where each whole record is. A process that died may have left a part of one more."""
        if not os.path.isfile(self._path):
            return {}
        records, end = {}, os.path.getsize(self._path)
        with open_binary(self._path) as stream:
            if stream.read(len(_FIRST_LINE)) != _FIRST_LINE.encode():
                raise RelayIdxError(f"{self.name} does not start with `{_FIRST_LINE.strip()}`")
            while len(head := stream.read(_RECORD.size)) == _RECORD.size:
                digest, size = _RECORD.unpack(head)
                if size > end - stream.tell():
                    break
                records[digest.decode("latin-1")] = stream.tell(), size
                stream.seek(size, os.SEEK_CUR)
        return records

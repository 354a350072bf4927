"""Attributes and types without what varies from run to run: addresses, hashes and positions."""

from __future__ import annotations

import re

from relayidx.text.metadata import REFERENCE, Metadata

_HASH = r'(?:"hash"(?:=|: )|(?<![\w.])hash=)"[0-9a-f]+"'
_VOLATILE = re.compile(
    rf"(?P<hash>, {_HASH}|{_HASH}(?:, )?)|(?P<address>(?<=Target\()id=[0-9a-fx]+, )"
    rf'|(?P<meta>{REFERENCE})|"(?:[^"\\]|\\.)*"'
)


class Normaliser:
    """A rewriter of text that drops what varies from run to run.

    Call it with the text of attributes or of a type. One serves a whole dump.
    """

    def __init__(
        self, metadata: Metadata | None, *, hashes: bool = False, addresses: bool = False
    ) -> None:
        self._metadata = metadata
        self._keeps_hashes = hashes
        self._keeps_addresses = addresses
        self._done: dict[str, str] = {}
        self._symbols: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = _VOLATILE.sub(self._replacement, text)
        return self._done[text]

    def _replacement(self, found: re.Match[str]) -> str:
        if found["meta"]:
            return self._meta(found["meta"])
        dropped = (found["hash"] and not self._keeps_hashes) or (
            found["address"] and not self._keeps_addresses
        )
        return "" if dropped else found[0]

    def _meta(self, reference: str) -> str:
        type_key = reference[len("meta[") : reference.index("]")]
        if self._metadata and self._metadata.holds(reference):
            value = str(self._metadata.value(reference))
            if re.fullmatch(r"[-\w.+]+", value) and "Attrs" not in type_key:
                return value
            return f"meta[{type_key}:{self._metadata.digest(reference)}][0]"
        if type_key.startswith("tir."):  # Which dims are the same symbol is part of the program.
            return self._symbols.setdefault(reference, f"meta[{type_key}][{len(self._symbols)}]")
        return f"meta[{type_key}][0]"

"""Snapshots of Relay for syrupy. The ``relay_snapshot`` fixture uses :func:`extension`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from relayidx import Module, RelayIdxError, diff, parse
from relayidx.matching.diff.snapshot_form import FORMAT_1, FORMAT_2, SnapshotOptions, snapshot_text

__all__ = ["extension"]


def extension(
    *,
    types: bool = True,
    digests: bool = True,
    spans: bool = False,
    names: bool = False,
    hashes: bool = False,
    addresses: bool = False,
    unused: bool = True,
) -> type[SingleFileSnapshotExtension]:
    """A syrupy extension class whose snapshots keep what is true here."""
    return _keeping(SnapshotOptions(types, digests, spans, names, hashes, addresses, unused))


@cache
def _keeping(keeps: SnapshotOptions) -> type[SingleFileSnapshotExtension]:
    return type("RelayExtension", (_RelayExtension,), {"keeps": keeps})


class _RelayExtension(SingleFileSnapshotExtension):
    file_extension = "relay"
    _write_mode = WriteMode.TEXT
    keeps: SnapshotOptions
    _live: Any = None  # The module of TVM's that is being compared, if it is one.
    _is_updating = False

    def read_snapshot(self, *, test_location: Any, **where: Any) -> Any:
        self._is_updating = test_location.item.config.getoption("update_snapshots")
        return super().read_snapshot(test_location=test_location, **where)

    def serialize(self, data: Any, **_: Any) -> str:
        self._live = data if hasattr(data, "astext") and not isinstance(data, Module) else None
        if self._live is None:
            return snapshot_text(data if isinstance(data, Module) else parse(data), self.keeps)
        from relayidx.live import exact_text

        return snapshot_text(parse(exact_text(data)), self.keeps, FORMAT_2)

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        """A snapshot of the other format holds, except in an update, which is to rewrite it."""
        if not self._is_updating:
            serialized_data = self._in_format_of(snapshot_data, serialized_data)
        return bool(serialized_data == snapshot_data)

    def diff_lines(self, serialized_data: Any, snapshot_data: Any) -> Iterator[str]:
        changes, serialized_data = None, self._in_format_of(snapshot_data, serialized_data)
        with suppress(RelayIdxError):  # There is no snapshot yet, or someone has edited it.
            changes = diff(parse(snapshot_data), parse(serialized_data))
        if changes:
            yield from str(changes).split("\n")
        else:  # A span or a name, which the structure does not include.
            yield from super().diff_lines(serialized_data, snapshot_data)

    def _in_format_of(self, stored: str, serialized: str) -> str:
        if stored.startswith(FORMAT_2):
            return serialized.replace(FORMAT_1, FORMAT_2, 1)
        if self._live is None:
            return serialized
        return snapshot_text(parse(self._live.astext(show_meta_data=True)), self.keeps)

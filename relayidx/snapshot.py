"""Snapshots of Relay for syrupy. The ``relay_snapshot`` fixture uses :func:`extension`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from relayidx import Module, RelayIdxError, diff, parse
from relayidx.matching.diff.snapshot_form import SnapshotOptions, snapshot_text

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

    def serialize(self, data: Any, **_: Any) -> str:
        if not isinstance(data, Module):
            data = parse(data.astext(show_meta_data=True) if hasattr(data, "astext") else data)
        return snapshot_text(data, self.keeps)

    def diff_lines(self, serialized_data: Any, snapshot_data: Any) -> Iterator[str]:
        changes = None
        with suppress(RelayIdxError):  # There is no snapshot yet, or someone has edited it.
            changes = diff(parse(snapshot_data), parse(serialized_data))
        if changes:
            yield from str(changes).split("\n")
        else:  # A span or a name, which the structure does not include.
            yield from super().diff_lines(serialized_data, snapshot_data)

"""Snapshots of Relay and Relax for syrupy. The ``relay_snapshot`` fixture has :func:`extension`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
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
    """Make a syrupy extension for snapshots. Each argument says whether a part is kept.

    Args:
        types: The types of the nodes. Those of the inputs are always kept.
        digests: A digest of each weight's values.
        spans: The names of the layers.
        names: The names that passes gave to variables.
        hashes, addresses: The hashes and the memory addresses in attributes.
        unused: The functions and lets that the main function does not need.

    Returns:
        A class for ``snapshot.use_extension``.

    >>> relayidx.snapshot.extension(types=False).file_extension
    'relay'
    """
    return _keeping(SnapshotOptions(types, digests, spans, names, hashes, addresses, unused))


@cache
def _keeping(keeps: SnapshotOptions) -> type[SingleFileSnapshotExtension]:
    return type("RelayExtension", (_RelayExtension,), {"keeps": keeps})


class _RelayExtension(SingleFileSnapshotExtension):
    file_extension = "relay"
    _write_mode = WriteMode.TEXT
    keeps: SnapshotOptions
    _live: Any = None  # The live Relay that is being compared, if it is that.
    _is_updating = False

    def read_snapshot(self, *, test_location: Any, **where: Any) -> Any:
        self._is_updating = test_location.item.config.getoption("update_snapshots")
        return super().read_snapshot(test_location=test_location, **where)

    def serialize(self, data: Any, **_: Any) -> str:
        self._live = None
        if isinstance(data, Module) or not hasattr(data, "astext"):
            return self._text_of(data.script(show_meta=True) if hasattr(data, "script") else data)
        from relayidx.live import exact_text, objects

        self._live = None if objects.is_relax(data) else data
        return self._text_of(exact_text(data)).replace(FORMAT_1, FORMAT_2, 1)

    def _text_of(self, data: Module | str) -> str:
        module = data if isinstance(data, Module) else parse(data)
        return snapshot_text(module, **asdict(self.keeps))

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        """Whether the snapshot holds. One of the other format does, unless it is being updated."""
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
        return self._text_of(self._live.astext(show_meta_data=True))

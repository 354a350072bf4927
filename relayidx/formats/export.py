"""The index table as a file for a code generator."""

from __future__ import annotations

from relayidx.errors import RelayIdxError
from relayidx.formats.c_header import as_c_header
from relayidx.formats.index_table import as_json
from relayidx.graph.module import Module


def export(module: Module, format: str = "json", *, prefix: str = "relayidx") -> str:
    """Write the table of a module's nodes, with their arguments and inferred types.

    Args:
        module: The model.
        format: ``"json"``, or ``"c"`` for a header. docs/formats.md defines both.
        prefix: That of the names in the header.

    Returns:
        The text of the file.

    >>> '"format": "relayidx-table"' in relayidx.export(relayidx.parse("abs(%x)"))
    True
    """
    if format not in ("json", "c"):
        raise RelayIdxError(f"unknown format {format!r}; use json or c")
    return as_c_header(module.typed(), prefix) if format == "c" else as_json(module.typed())

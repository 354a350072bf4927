"""Read TVM Relay text without TVM, and query it by the printer's own ``%N`` indices.

The names in ``__all__`` are public, as are those of ``debug``, ``live`` and ``snapshot``. They load
on first use, because pytest imports this package in every run for the sake of its plugin.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Diff",
    "Module",
    "Node",
    "Note",
    "ParseError",
    "Port",
    "RelayIdxError",
    "Signature",
    "TensorType",
    "TupleType",
    "diff",
    "infer_types",
    "load",
    "load_all",
    "parse",
    "parse_all",
    "register_rule",
    "signature",
]

_HOMES = {
    "matching": ("Diff", "diff"),
    "errors": ("Note", "ParseError", "RelayIdxError"),
    "ir.types": ("TensorType", "TupleType"),
    "graph.module": ("Module", "Node", "load", "load_all", "parse", "parse_all"),
    "graph.ports": ("Port",),
    "interpret": ("infer_types", "register_rule"),
    "formats.signature": ("Signature", "signature"),
}

if TYPE_CHECKING:
    from relayidx import debug as debug
    from relayidx import live as live
    from relayidx.errors import Note, ParseError, RelayIdxError
    from relayidx.formats.signature import Signature, signature
    from relayidx.graph.module import Module, Node, load, load_all, parse, parse_all
    from relayidx.graph.ports import Port
    from relayidx.interpret import infer_types, register_rule
    from relayidx.ir.types import TensorType, TupleType
    from relayidx.matching import Diff, diff
else:

    def __getattr__(name: str) -> object:
        if name in ("debug", "live", "snapshot"):
            return import_module(f"{__name__}.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

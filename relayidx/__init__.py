"""Read TVM Relay text without TVM, and query it by the printer's own ``%N`` indices.

The names in ``__all__`` are public, as are those of ``debug``, ``live`` and ``snapshot``. They load
on first use, because pytest imports this package in every run for the sake of its plugin.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Change",
    "Diff",
    "FuncType",
    "Function",
    "Key",
    "LimitError",
    "Match",
    "Module",
    "Node",
    "Note",
    "OperatorCount",
    "ParseError",
    "Port",
    "Reference",
    "RelayIdxError",
    "Run",
    "Scope",
    "Signature",
    "Step",
    "Summary",
    "TensorType",
    "TupleType",
    "Use",
    "UserCodeError",
    "diff",
    "evaluate",
    "infer_types",
    "load",
    "load_all",
    "parse",
    "parse_all",
    "register_op",
    "register_rule",
    "signature",
    "summary",
    "trace",
]

_HOMES = {
    "errors": ("LimitError", "Note", "ParseError", "RelayIdxError", "UserCodeError"),
    "formats.signature": ("Signature", "signature"),
    "graph.module": ("Module", "Reference"),
    "graph.names": ("Key",),
    "graph.node": ("Function", "Node", "Scope", "Use"),
    "graph.patterns": ("Match",),
    "graph.ports": ("Port",),
    "graph.reading": ("load", "load_all", "parse", "parse_all"),
    "graph.schedule": ("Step",),
    "interpret.inference": ("infer_types",),
    "interpret.summary": ("OperatorCount", "Summary", "summary"),
    "ir.types": ("FuncType", "TensorType", "TupleType"),
    "matching.diff.result": ("Diff", "diff"),
    "passes.trace": ("Change", "trace"),
    "ops": ("register_op", "register_rule"),
    "runs.run": ("Run",),
    "runs.evaluate": ("evaluate",),
}

if TYPE_CHECKING:
    from relayidx import debug as debug
    from relayidx import live as live
    from relayidx.errors import LimitError, Note, ParseError, RelayIdxError, UserCodeError
    from relayidx.formats.signature import Signature, signature
    from relayidx.graph.module import Module, Reference
    from relayidx.graph.names import Key
    from relayidx.graph.node import Function, Node, Scope, Use
    from relayidx.graph.patterns import Match
    from relayidx.graph.ports import Port
    from relayidx.graph.reading import load, load_all, parse, parse_all
    from relayidx.graph.schedule import Step
    from relayidx.interpret.inference import infer_types
    from relayidx.interpret.summary import OperatorCount, Summary, summary
    from relayidx.ir.types import FuncType, TensorType, TupleType
    from relayidx.matching.diff.result import Diff, diff
    from relayidx.ops import register_op, register_rule
    from relayidx.passes.trace import Change, trace
    from relayidx.runs.evaluate import evaluate
    from relayidx.runs.run import Run
else:

    def __getattr__(name: str) -> object:
        homes = [home for home, names in _HOMES.items() if name in names]
        if not homes and name not in ("debug", "live", "snapshot"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_module(f"{__name__}.notebook")  # It teaches Module to draw itself.
        module = import_module(f"{__name__}.{homes[0] if homes else name}")
        globals()[name] = getattr(module, name) if homes else module
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

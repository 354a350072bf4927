"""What every format's reader returns."""

from __future__ import annotations

from dataclasses import dataclass, field

from relayidx.errors import Note
from relayidx.graph.ports import Port


@dataclass(frozen=True)
class Signature:
    """``outputs`` are in the runtime's order, and None if the text stops before its result.

    ``format`` is relay, graph-json, tvmc, torchscript or onnx.
    """

    format: str
    inputs: list[Port]
    outputs: list[Port] | None
    notes: list[Note] = field(default_factory=list)

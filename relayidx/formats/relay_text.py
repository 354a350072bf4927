"""Relay text, with types inferred where it has none."""

from __future__ import annotations

from collections.abc import Mapping

from relayidx.errors import Note
from relayidx.formats.result import Signature
from relayidx.graph import reading
from relayidx.text.decoding import Input
from relayidx.text.reader import Nth


def read(given: Input, dims: Mapping[str, int], strict: bool, nth: Nth) -> Signature:
    module = reading.read(given, strict=strict, nth=nth)
    if dims or any(port.dtype is None for port in module.outputs or ()):
        from relayidx.interpret.inference import infer_types

        module = infer_types(module, dims=dims)
    outputs, notes = module.outputs, module.notes
    if any(port.dtype is None for port in outputs or ()):
        notes.append(Note(None, "an output whose type is unknown is counted as one tensor"))
    return Signature("relay", module.inputs, outputs, notes)

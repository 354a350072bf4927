"""Relay text, with types inferred where it has none."""

from __future__ import annotations

from collections.abc import Mapping

from relayidx.dump import Dump
from relayidx.errors import Note
from relayidx.formats.result import Signature
from relayidx.graph.ports import inputs_of, outputs_of
from relayidx.text.decoding import Input
from relayidx.text.reader import read_one


def read(given: Input, dims: Mapping[str, int], strict: bool, nth: int | None) -> Signature:
    dump = Dump.of(read_one(given, strict=strict, nth=nth))
    if dims or any(port.dtype is None for port in outputs_of(dump) or ()):
        from relayidx.interpret.inference import with_types

        dump = with_types(dump, dims)
    outputs, notes = outputs_of(dump), list(dump.notes)
    if any(port.dtype is None for port in outputs or ()):
        notes.append(Note(None, "an output whose type is unknown is counted as one tensor"))
    return Signature("relay", inputs_of(dump), outputs, notes)

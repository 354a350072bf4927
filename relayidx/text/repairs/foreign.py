"""Finding graph JSON or TorchScript in a pasted text, with the first repairs that Relay gets."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import NamedTuple

from relayidx.errors import Note, RelayIdxError
from relayidx.text.repairs import Draft, writers_of
from relayidx.text.repairs.anchors import GRAPH_JSON_KEY, TORCH_LINE
from relayidx.text.repairs.unwrapping import UNWRAPPING
from relayidx.text.source import Source

GRAPH_JSON, TORCHSCRIPT = "graph JSON", "TorchScript"
# What tells the format, and what marks the lines from which a prefix is learned.
_SIGNS = {
    TORCHSCRIPT: (TORCH_LINE, TORCH_LINE),
    GRAPH_JSON: (rf'{GRAPH_JSON_KEY}|"op":\s*"tvm_op"', r'"\w+":'),
}


class ForeignText(NamedTuple):
    """A text in another format than Relay, unwrapped and without prefixes."""

    format: str
    source: Source
    notes: list[Note]


def foreign_text(source: Source) -> ForeignText | None:
    """The graph JSON or TorchScript of a text that has no Relay; None if it has neither."""
    with suppress(ValueError, TypeError, RecursionError):  # Whole JSON needs no repair.
        if {"nodes", "heads"} <= set(json.loads(source.text)):
            return ForeignText(GRAPH_JSON, source, [])
    draft = Draft(source, []).repaired(UNWRAPPING)
    for name, (sign, anchor) in _SIGNS.items():
        if re.search(sign, draft.source.text):
            (source, done), *others = writers_of(draft, re.compile(anchor))
            if others:
                raise RelayIdxError(f"{source.name} has {name} from several writers; give one")
            notes = [each.source.note(each.edits[0].start, each.message) for each in done]
            return ForeignText(name, source, notes)
    return None

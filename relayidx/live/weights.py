"""A module's metadata section, made without writing out its weights again for every dump."""

from __future__ import annotations

import json
import re
import zlib
from typing import Any

import numpy as np
import tvm
from tvm import relay

from relayidx.live.objects import postorder
from relayidx.live.text import exact_text
from relayidx.text.metadata import MARKER, REFERENCE
from relayidx.text.store import StoreWriter
from relayidx.text.weights import LIST_KEY

_OMITTED = "/* For debugging purposes"
_PARAMS_HEADER = 40  # The bytes before the tensor in a params file with one, whose name is empty.


class Storer:
    """A printer of modules whose constants go to the file beside a log."""

    def __init__(self, log: str) -> None:
        self._store = StoreWriter(log)
        self._checksums: dict[Any, int] = {}  # Of each live array in the last text.
        self._entries: dict[tuple[Any, int], str] = {}  # By a live array and its checksum.

    def is_outdated(self) -> bool:
        """Whether a constant of the last text has been overwritten in place."""
        return any(_checksum(array) != known for array, known in self._checksums.items())

    def text(self, mod: Any) -> str:
        """The exact text, which ends with a reference to its stored metadata."""
        arrays = (each.data for each in postorder(mod) if isinstance(each, relay.Constant))
        self._checksums = {array: _checksum(array) for array in arrays}
        text = exact_text(mod, show_meta_data=False).partition(_OMITTED)[0].rstrip()
        if "meta[" not in text:
            return text
        constants, calls = _in_printed_order(mod)
        # Without operands and with tiny constants, TVM numbers the same objects in the same way.
        stand_ins = [relay.const(np.zeros(1, "int8")) for _ in constants]
        bare_calls = [relay.Call(call.op, [], call.attrs) for call in calls]
        for fields in ([*stand_ins, *bare_calls], stand_ins):
            outline, _, section = relay.Tuple(fields).astext().partition(f"\n{MARKER}\n")
            if not (section and _is_numbered_alike(outline, text)):
                continue
            document = json.loads(section)
            if len(document[LIST_KEY]) == len(constants):  # Else an attribute holds a tensor.
                document[LIST_KEY] = [self._entry(constant.data) for constant in constants]
                return f"{text}\n\n{self._store.ending(json.dumps(document, indent=1))}"
        return text

    def _entry(self, array: Any) -> str:
        if (key := (array, self._checksums[array])) not in self._entries:
            encoded = memoryview(relay.save_param_dict({"": array}))
            self._entries[key] = self._store.add(encoded[_PARAMS_HEADER:])
        return self._entries[key]


def _checksum(array: Any) -> int:
    return zlib.crc32(array.numpy().ravel().view("uint8"))


def _in_printed_order(mod: Any) -> tuple[list[Any], list[Any]]:
    """The constants that are printed as references, and the calls of operators with attributes."""
    owners: list[Any] = []

    def mark(expr: Any) -> str:
        owners.append(expr)
        return f"<{len(owners) - 1}>"

    marked = mod.astext(show_meta_data=False, annotate=mark)
    marks = dict(re.findall(r"meta\[relay\.Constant\]\[(\d+)\]<(\d+)>", marked))
    calls = (each for each in owners if isinstance(each, relay.Call) and _has_attributes(each))
    return [owners[int(marks[position])] for position in sorted(marks, key=int)], list(calls)


def _has_attributes(call: Any) -> bool:
    """A lowered call does not count, since TVM cannot print one without its operands."""
    is_operator = isinstance(call.op, tvm.ir.Op) and call.op.name != "call_lowered"
    return is_operator and call.attrs is not None


def _is_numbered_alike(outline: str, text: str) -> bool:
    """It is not if the text has other objects of the same kinds, as in a function's attributes."""
    ours = set(re.findall(REFERENCE, outline))
    kinds = {kind for kind, _ in ours}
    return ours == {found for found in re.findall(REFERENCE, text) if found[0] in kinds}

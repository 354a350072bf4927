"""A module's metadata section, made without writing out its weights again for every dump."""

from __future__ import annotations

import json
import re
import zlib
from base64 import b64decode, b64encode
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
        document = self._from_outline(mod, text) or self._from_whole_text(mod)
        return f"{text}\n\n{self._store.ending(json.dumps(document, indent=1))}"

    def _from_outline(self, mod: Any, text: str) -> Any:
        """The metadata of a tiny program that has the same objects in the same order, if any has.

        Its calls have no operands, and its constants only tell which of the module's they are.
        """
        fields, weights = [], {}
        for position, each in enumerate(_in_printed_order(mod)):
            if isinstance(each, relay.Call):
                fields.append(relay.Call(each.op, [], each.attrs))
            else:
                fields.append(relay.const(np.frombuffer(b"stand-in %d" % position, "int8")))
                weights[b64encode(_encoded(fields[-1].data)).decode()] = each.data
        for kept in (fields, [each for each in fields if isinstance(each, relay.Constant)]):
            outline, _, section = relay.Tuple(kept).astext().partition(f"\n{MARKER}\n")
            if section and _is_numbered_alike(outline, text):
                document = json.loads(section)
                document[LIST_KEY] = [
                    self._entry(weights[each]) if each in weights else each
                    for each in document[LIST_KEY]
                ]
                return document
        return None

    def _from_whole_text(self, mod: Any) -> Any:
        """The module's own metadata. It is slow, as TVM writes out every weight."""
        document = json.loads(mod.astext().partition(f"\n{MARKER}\n")[2])
        document[LIST_KEY] = [self._store.add(b64decode(each)) for each in document[LIST_KEY]]
        return document

    def _entry(self, array: Any) -> str:
        if (key := (array, self._checksums[array])) not in self._entries:
            self._entries[key] = self._store.add(_encoded(array))
        return self._entries[key]


def _encoded(array: Any) -> memoryview:
    return memoryview(relay.save_param_dict({"": array}))[_PARAMS_HEADER:]


def _checksum(array: Any) -> int:
    return zlib.crc32(array.numpy().ravel().view("uint8"))


def _in_printed_order(mod: Any) -> list[Any]:
    """The constants that are printed as references, and the calls of operators with attributes."""
    owners: list[Any] = []

    def mark(expr: Any) -> str:
        owners.append(expr)
        return f"<{len(owners) - 1}>"

    marked = mod.astext(show_meta_data=False, annotate=mark)
    stored = {*map(int, re.findall(r"meta\[relay\.Constant\]\[\d+\]<(\d+)>", marked))}
    listed = (each for at, each in enumerate(owners) if at in stored or _has_attributes(each))
    return list(dict.fromkeys(listed))


def _has_attributes(expr: Any) -> bool:
    """Whether it is a call with attributes. TVM cannot print a lowered one without operands."""
    is_operator = isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op)
    return is_operator and expr.op.name != "call_lowered" and expr.attrs is not None


def _is_numbered_alike(outline: str, text: str) -> bool:
    """Whether both have the same references, of the kinds that the outline has."""
    ours = set(re.findall(REFERENCE, outline))
    kinds = {kind for kind, _ in ours}
    return ours == {found for found in re.findall(REFERENCE, text) if found[0] in kinds}

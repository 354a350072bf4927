"""A module's metadata section, made without writing out its weights again for every dump."""

from __future__ import annotations

import json
import re
import zlib
from base64 import b64decode, b64encode
from typing import Any

import numpy as np
import tvm

from relayidx.live.objects import TvmError, annotated, functions_of, postorder, relax, relay
from relayidx.live.relax_vm import type_of
from relayidx.live.text import exact_text
from relayidx.text.metadata import MARKER, REFERENCE
from relayidx.text.store import StoreWriter
from relayidx.text.weights import LIST_KEY

_OMITTED = "/* For debugging purposes"
_OMITTED_IN_RELAX = "\n# Metadata omitted"
_RELAX_CONSTANT = re.compile(r'\bR\.const\(|\bmetadata\["([\w.]+)"\]\[(\d+)\]')
_TENSOR = re.compile(r'P6G0lvBAXt0[^"]*(?=\\")')  # In base64, from its magic number on.
_COLUMNS = 1021  # A prime, so that no usual change of layout keeps the elements in their columns.
_PARAMS_HEADER = 40  # The bytes before the tensor in a params file with one, whose name is empty.


class Storer:
    """A printer of modules whose constants go to the file beside a log."""

    def __init__(self, log: str) -> None:
        self._store = StoreWriter(log)
        self._checksums: dict[Any, int] = {}  # Of each live array in the last text.
        self._entries: dict[tuple[Any, int], str] = {}  # By a live array and its checksum.
        self._last: tuple[Any, str, str] | None = None  # A module, its plain text, and ours.

    def is_outdated(self) -> bool:
        """Whether a constant of the last text has been overwritten in place."""
        return any(_checksum(array) != known for array, known in self._checksums.items())

    def text(self, mod: Any) -> str:
        """The exact text, which ends with a reference to its stored metadata."""
        arrays = dict.fromkeys(e.data for e in postorder(mod) if isinstance(e, relay.Constant))
        old, self._checksums = self._checksums, {each: _checksum(each) for each in arrays}
        plain = mod.astext(show_meta_data=False)
        # Most passes only make the same program anew, and finding that out is far quicker.
        is_alike = self._last and self._last[1] == plain and old == self._checksums
        if not (self._last and is_alike and tvm.ir.structural_equal(self._last[0], mod)):
            self._last = mod, plain, self._new_text(mod)
        return self._last[2]

    def relax_text(self, mod: Any) -> str:
        """The text of a module of Relax, which starts with a reference to its stored metadata."""
        text = str(mod.script()).partition(_OMITTED_IN_RELAX)[0]
        constants = _relax_constants(mod, text)
        self._checksums = {each: _checksum(each) for each in set(map(_data_of, constants))}
        if 'metadata["' not in text:
            return text
        try:
            statement = self._from_stand_ins(text, constants) or self._from_whole_script(mod)
        except TvmError:  # It holds what TVM cannot save, such as a code generator's library.
            return text
        return f"{_loading(self._store.reference(statement))}\n{text}"

    def _from_stand_ins(self, text: str, constants: list[Any]) -> str | None:
        """The metadata, if the text has nothing in it but these constants, in this order."""
        written = _RELAX_CONSTANT.findall(text)
        kinds = {kind for kind, _ in written if kind}
        if len(written) != len(constants) or len(kinds) != 1:
            return None
        slots = {(int(at), each) for (_, at), each in zip(written, constants, strict=True) if at}
        table = dict(slots)
        if not len(slots) == len(set(table.values())) == len(table) == max(table) + 1:
            return None
        tiny = (_data_of(relax.const(np.int64(at), "int64")) for at in range(len(table)))
        stand_ins = [type(table[at])(each, type_of(table[at])) for at, each in enumerate(tiny)]
        saved = tvm.ir.save_json(tvm.runtime.convert({kinds.pop(): stand_ins}))

        def entry(found: re.Match[str]) -> str:
            at = int.from_bytes(b64decode(found[0])[-8:], "little")
            return self._entry(_data_of(table[at]))

        return _TENSOR.sub(entry, _loading(re.sub(r'[\\"]', r"\\\g<0>", saved)))

    def _from_whole_script(self, mod: Any) -> str:
        statement = "".join(mod.script(show_meta=True).partition('""")')[:2])
        return _TENSOR.sub(lambda found: self._store.add(b64decode(found[0])), statement)

    def _new_text(self, mod: Any) -> str:
        text = exact_text(mod, show_meta_data=False).partition(_OMITTED)[0].rstrip()
        if "meta[" not in text:
            return text
        document = self._from_outline(mod, text) or self._from_whole_text(mod)
        return f"{text}\n\n{MARKER}\n{self._store.reference(json.dumps(document, indent=1))}"

    def _from_outline(self, mod: Any, text: str) -> Any:
        """The metadata of a tiny program that has the same objects in the same order, if any has.

        Its calls have no operands, and its constants only tell which of the module's they are.
        """
        _, owners, slots = _printed(mod)
        stored, by_slot = set(slots.values()), (slots[slot] for slot in sorted(slots))
        fields, originals = [], {}
        for position, each in enumerate(e for e in owners if e in stored or _has_attributes(e)):
            if isinstance(each, relay.Call):
                fields.append(relay.Call(each.op, [], each.attrs))
            else:
                fields.append(relay.const(np.frombuffer(b"stand-in %d" % position, "int8")))
                originals[fields[-1]] = next(by_slot)
        weights = {b64encode(_encoded(k.data)).decode(): v.data for k, v in originals.items()}
        for kept in (fields, [*originals]):
            outline, _, its_slots = _printed(relay.Tuple(kept))
            is_alike = {slot: originals.get(e, e) for slot, e in its_slots.items()} == slots
            if is_alike and "meta[" in outline and _is_numbered_alike(outline, text):
                document = json.loads(relay.Tuple(kept).astext().partition(f"\n{MARKER}\n")[2])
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


def _loading(document: str) -> str:
    return f'metadata = tvm.ir.load_json("""{document.rstrip()}""")'


def _relax_constants(mod: Any, text: str) -> list[Any]:
    """Each use of a constant, in the order of the module's text."""
    functions, found = functions_of(mod, relax), list[Any]()
    for name in filter(functions.__contains__, re.findall(r"\n    def ([^\s(\[]+)", text)):
        relax.analysis.post_order_visit(functions[name], found.append)
    return [each for each in found if hasattr(_data_of(each), "numpy")]


def _data_of(expr: Any) -> Any:
    field = {"Constant": "data", "GenericConst": "value"}.get(type(expr).__name__)
    return getattr(expr, field) if field else None


def _encoded(array: Any) -> memoryview:
    return memoryview(tvm.runtime.save_param_dict({"": array}))[_PARAMS_HEADER:]


def _checksum(array: Any) -> int:
    """A checksum of an array. Summing its words by columns first makes it ten times as fast."""
    data = array.numpy().ravel().view("uint8")
    whole = data.size - data.size % (8 * _COLUMNS)
    sums = data[:whole].view("uint64").reshape(-1, _COLUMNS).sum(0) if whole else b""
    return zlib.crc32(data[whole:], zlib.crc32(sums))


def _printed(mod: Any) -> tuple[str, list[Any], dict[int, Any]]:
    """A text, its expressions in the printer's order, and the weight in each slot of its table.

    The slots have another order, as the printer numbers a weight before it comes to write it.
    """
    text, owners = annotated(mod)
    written = re.findall(r"meta\[relay\.Constant\]\[(\d+)\]<(\d+)>", text)
    return text, [*dict.fromkeys(owners)], {int(slot): owners[int(at)] for slot, at in written}


def _has_attributes(expr: Any) -> bool:
    """Whether it is a call with attributes. TVM cannot print a lowered one without operands."""
    is_operator = isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op)
    return is_operator and expr.op.name != "call_lowered" and expr.attrs is not None


def _is_numbered_alike(outline: str, text: str) -> bool:
    """Whether both have the same references, of the kinds that the outline has."""
    ours = set(re.findall(REFERENCE, outline))
    kinds = {kind for kind, _ in ours}
    return ours == {found for found in re.findall(REFERENCE, text) if found[0] in kinds}

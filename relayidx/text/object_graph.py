"""The graph of TVM's objects in a metadata section, and a new one for some of its entries.

An object is a record in a list, and refers to another by its position there. The JSON writes
that as it writes a plain number, so only the kind of an object tells which is which.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, count
from typing import Any

from relayidx.ir.walk import postorder

CONSTANT = "relay.Constant"
# The attributes that TVM prints as a reference, with those of their fields that are objects.
REFERRING_FIELDS = {
    f"relay.attrs.{name}Attrs": fields.split()
    for name, fields in {
        "AllClassNonMaximumSuppression": "",
        "BatchMatmul": "",
        "Compiler": "",
        "DensePack": "units weight_layout",
        "Dilate": "strides",
        "DynExpandDims": "",
        "GetValidCounts": "score_threshold",
        "NonMaximumSuppression": "max_output_size iou_threshold",
        "ROIAlign": "pooled_size",
        "ROIPool": "pooled_size",
        "RegularNonMaximumSuppression": "",
        "Scanop": "axis exclusive",
        "Scatter": "axis",
        "ScatterAdd": "axis",
        "ScatterElements": "axis reduction",
        "ScatterND": "mode",
        "Trilu": "",
        "Unique": "",
    }.items()
}
# In the objects of the IR itself, every number is a reference but these.
_IR = re.compile(r"(relay|tir)\.\w+|\w+Type|DictAttrs|Target|Executor|Runtime")
_PLAIN_FIELDS = {
    CONSTANT: ["data"],
    "FloatImm": ["value"],
    "GlobalTypeVar": ["kind"],
    "IncompleteType": ["kind"],
    "IntImm": ["value"],
    "Span": ["line", "column", "end_line", "end_column"],
    "TargetKind": ["default_device_type", "device_type"],
    "TypeVar": ["kind"],
    "VirtualDevice": ["device_type_int", "virtual_device_id"],
    "relay.Constructor": ["tag"],
    "relay.Match": ["complete"],
    "relay.TupleGetItem": ["index"],
}
# What two objects may share. None of these leads to a tensor or to a layer.
_SHARED = re.compile(
    r"|Array|Map|\w+Imm|runtime\.(String|Box\w+)|tir\.\w+|[\w.]+Type|Target\w*|VirtualDevice"
)
_NULL = {"type_key": ""}  # The object at position 0.


class ObjectGraph:
    """The ``document`` of a metadata section. Its ``table`` has the entries' positions, by kind."""

    def __init__(self, document: Mapping[str, Any], table: Mapping[str, Sequence[int]]) -> None:
        self._document, self._objects, self._table = document, document["nodes"], table
        self._lists = dict(zip(table, self._items(document["root"]), strict=True))

    def document_for(self, wanted: Collection[tuple[str, int]]) -> dict[str, Any]:
        """A new document with what the ``wanted`` entries reach. Those before them are null."""
        root, lists = self._document["root"], self._lists
        table: dict[str, list[int]] = {}
        for kind, at in sorted(wanted):
            entries = table.setdefault(kind, [])
            entries += [*[0] * (at - len(entries)), self._table[kind][at]]
        kinds = [kind for kind in lists if kind in table]
        entries = [entry for kind in kinds for entry in table[kind]]
        objects = {at: self._objects[at] for at in postorder(entries, self._parts) if at}
        objects |= {lists[kind]: {"type_key": "Array", "data": table[kind]} for kind in kinds}
        objects[root] = {"type_key": "Map", "keys": kinds, "data": [lists[k] for k in kinds]}

        places, slots = self._places(objects), dict[int, int]()
        written = [_NULL] * (max(places.values()) + 1)
        for at, old in sorted(objects.items()):
            written[places[at]] = self._moved(at, old, places, slots)
        version = self._document.get("attrs", {}).get("tvm_version")
        return {
            "root": places[root],
            "nodes": written,
            "b64ndarrays": [self._document["b64ndarrays"][slot] for slot in slots],
            "attrs": {"tvm_version": version} if version else {},
        }

    def _places(self, kept: Collection[int]) -> dict[int, int]:
        """The new positions. A number that may be plain must not change, so its object stays."""
        guessed = [at for at in kept if not _is_known(self._objects[at])]
        fixed = {0, *guessed, *(part for at in guessed for part in self._fields(at).values())}
        free = (place for place in count() if place not in fixed)
        return {at: at if at in fixed else next(free) for at in sorted({0, *kept})}

    def _moved(
        self, at: int, old: Mapping[str, Any], places: Mapping[int, int], slots: dict[int, int]
    ) -> dict[str, Any]:
        new = {key: old[key] for key in ("type_key", "repr_str", "repr_b64", "keys") if key in old}
        if "data" in old:
            new["data"] = [places[part] for part in old["data"]]
        if "attrs" in old:
            fields = {key: str(places[part]) for key, part in self._fields(at).items()}
            new["attrs"] = {**old["attrs"], **fields}
        if old["type_key"] == CONSTANT:
            new["attrs"]["data"] = str(slots.setdefault(int(old["attrs"]["data"]), len(slots)))
        return new

    def _parts(self, at: int) -> list[int]:
        return [*self._items(at), *self._fields(at).values()]

    def _items(self, at: int) -> list[int]:
        return list(self._objects[at].get("data", []))

    def _fields(self, at: int) -> dict[str, int]:
        """The fields that refer to objects. Only a constant keeps its span, which the text has."""
        kind, attrs = self._objects[at]["type_key"], self._objects[at].get("attrs", {})
        numbers = {key: int(text) for key, text in attrs.items() if text.isdecimal()}
        if kind in REFERRING_FIELDS:
            return {key: numbers[key] for key in REFERRING_FIELDS[kind] if key in numbers}
        if "span" in numbers and kind != CONSTANT:
            numbers["span"] = 0
        if _is_known(self._objects[at]):
            return {k: n for k, n in numbers.items() if k not in _PLAIN_FIELDS.get(kind, ())}
        return {key: number for key, number in numbers.items() if self._may_refer(at, number)}

    def _may_refer(self, at: int, number: int) -> bool:
        """Whether a vendor's field may be a reference. An axis of 3 must not bring in a weight."""
        if number >= len(self._objects):
            return False
        # TVM writes an object's own parts after it, and before the next entry.
        starts = chain(self._lists.values(), *self._table.values())
        if at < number and not any(at < start <= number for start in starts):
            return True
        if number in (self._document["root"], *self._lists.values()):
            return False
        reached = postorder([number], self._items)
        return all(_SHARED.fullmatch(self._objects[each]["type_key"]) for each in reached)


def _is_known(record: Mapping[str, Any]) -> bool:
    """Whether it is known which of its numbers are references."""
    kind = record["type_key"]
    is_listed = kind in _PLAIN_FIELDS or kind in REFERRING_FIELDS
    return "attrs" not in record or is_listed or bool(_IR.fullmatch(kind))

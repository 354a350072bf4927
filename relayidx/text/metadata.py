"""The ``#[metadata]`` section: TVM's JSON for constants and boxed values, read only on demand."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from relayidx.errors import RelayIdxError
from relayidx.text.object_graph import CONSTANT, REFERRING_FIELDS, ObjectGraph
from relayidx.text.weights import Weights, digest_of
from relayidx.words import shortened

if TYPE_CHECKING:
    from relayidx.tensors import Array

MARKER = "#[metadata]"
REFERENCE = r"meta\[([\w.:]+)\]\[(\d{1,9})\]"
EMPTY = (
    '{"root": 1, "nodes": [{"type_key": ""}, {"type_key": "Map"}], "b64ndarrays": [], '
    '"attrs": {"tvm_version": "0.19.0"}}'
)
_PLAIN_NUMBERS = ("value", "device_type_int", "virtual_device_id", "default_device_type", "index")
# The JSON has 0 or 1 for these attributes, and does not say that they are bools.
_FLAGS = (
    *("force_suppress", "invalid_to_bottom", "return_indices", "return_counts", "sorted"),
    *("transpose_a", "transpose_b", "upper"),
)
_HEADER_BYTES = 384  # Enough for a tensor's type at any rank.


class Metadata:
    """The ``#[metadata]`` section of a dump.

    ``section`` is its JSON, with placeholders for the ``weights`` that were set aside.
    """

    _name, _reference = f"{MARKER} section", REFERENCE

    def __init__(self, section: str, weights: Weights | None = None) -> None:
        self._section = section.strip()
        self._weights = weights or Weights()
        self._types: dict[str, tuple[tuple[int, ...], str]] = {}  # Each costs a read of the file.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text,)  # With the weights themselves, since the file may change.

    @property
    def text(self) -> str:
        return self._weights.restored(self._section)

    @property
    def stored_as(self) -> str | None:
        """The digest of the real section, if this one only refers to a log's file of weights."""
        found = re.match(r'[^{]*\{\s*"stored": "sha256=(\w{16})"\s*\}', self._section)
        return found and found[1]

    @cached_property
    def version(self) -> str:
        """That of the TVM that wrote it, such as ``0.19``; empty if it does not say."""
        found = re.search(r'tvm_version[\\": ]+(\d+\.\d+)', self._section)
        return found[1] if found else ""

    def is_same(self, other: Metadata) -> bool:
        """Whether it is written alike, weights included."""
        ours = self._weights.comparable(self._section)
        return ours == other._weights.comparable(other._section)

    def holds(self, reference: str) -> bool:
        return self._entry(reference) is not None

    def holds_constant(self, reference: str) -> bool:
        return (self._entry(reference) or {}).get("type_key") == CONSTANT

    def constant(self, reference: str) -> Array:
        from relayidx.tensors import decoded_tensor

        return decoded_tensor(self._tensor_bytes(reference), reference)

    def constant_type(self, reference: str) -> tuple[tuple[int, ...], str]:
        from relayidx.tensors import TensorStream

        if reference not in self._types:
            start = self._tensor_bytes(reference, _HEADER_BYTES)
            stored = TensorStream(io.BytesIO(start), reference).header()
            self._types[reference] = stored.shape, stored.dtype
        return self._types[reference]

    def digest(self, reference: str) -> str:
        """Sixteen hex digits for an entry; of a constant, its dtype, shape and values."""
        with self._checked():
            if self.holds_constant(reference):
                return self._weights.digest(self._written(self._constant(reference)))
            return digest_of(repr(self._unfolded(self._position(reference) or 0, {})).encode())

    def _unfolded(self, position: int, seen: dict[int, int]) -> object:
        """A node with what it refers to, and without the positions that shift between dumps."""
        if position in seen:
            return seen[position]
        node = self._nodes[position]
        if "data" in node or "attrs" in node:
            seen[position] = len(seen)
        if node["type_key"] == CONSTANT:
            return self._weights.restored(self._written(node))
        # The JSON does not say which numbers are references. A node's own parts follow it.
        start, stop = 0, len(self._nodes)
        if "attrs" in node["type_key"].lower():
            entries = (entry for listed in self._table.values() for entry in listed)
            start, stop = position + 1, min((e for e in entries if e > position), default=stop)
        fields = {
            key: self._unfolded(int(text), seen)
            if text.isdigit() and key not in _PLAIN_NUMBERS and start <= int(text) < stop
            else text
            for key, text in node.get("attrs", {}).items()
            if key != "span"
        }
        items = [self._unfolded(item, seen) for item in node.get("data", [])]
        keyed = (
            sorted(zip(node["keys"], map(repr, items), strict=True)) if "keys" in node else items
        )
        text = node.get("repr_str") and self._weights.restored(node["repr_str"])
        return node["type_key"], text, node.get("repr_b64"), fields, keyed

    def value(self, reference: str) -> Any:
        """A boxed number, a symbolic dim's name or some attributes; or else the reference."""
        node = self._entry(reference)
        return reference if node is None else self._meaning(node, reference)

    def _meaning(self, node: dict[str, Any], otherwise: str | None) -> Any:
        with self._checked():
            type_key = node["type_key"]
            if type_key in ("runtime.BoxInt", "runtime.BoxBool", "runtime.BoxFloat"):
                number = node["repr_str"]
                if type_key == "runtime.BoxBool":
                    return number in ("true", "1")
                if type_key == "runtime.BoxInt":
                    return int(number)
                return float.fromhex(number) if "x" in number else float(number)
            if type_key == "IntImm":
                whole = int(node["attrs"]["value"])
                return bool(whole) if node["attrs"].get("dtype") in ("bool", "uint1") else whole
            if type_key == "Array" and otherwise is None:
                return [self._meaning(self._nodes[item], None) for item in node.get("data", [])]
            if type_key == "runtime.String":
                return str(node.get("repr_str", ""))
            if type_key in REFERRING_FIELDS:
                return {
                    key: self._meaning(self._nodes[int(text)], None)
                    if key in REFERRING_FIELDS[type_key]
                    else _plain_value(key, text)
                    for key, text in node["attrs"].items()
                }
            if type_key in ("tir.Var", "tir.SizeVar"):
                name = node["attrs"]["name"]  # Before 0.7 it is the name itself, not a node.
                return str(self._nodes[int(name)].get("repr_str", "") if name.isdigit() else name)
        return otherwise

    def keeping(self, references: Iterable[str]) -> Metadata:
        """A new section with only what these entries need. Each keeps its reference."""
        wanted = set(filter(None, map(self._place, filter(self.holds, references))))
        with self._checked():
            document = ObjectGraph(self._document, self._table).document_for(wanted)
        return self if document == self._document else self._with(document)

    def with_constants(self, arrays: Mapping[str, Array]) -> Metadata:
        """The same table with these constants, which may be new. The others are not read."""
        if not arrays:
            return self
        nodes, tensors = list(self._nodes), list(self._document["b64ndarrays"])
        readers = Counter(n["attrs"]["data"] for n in nodes if n.get("type_key") == CONSTANT)
        table = {kind: list(entries) for kind, entries in self._table.items()}
        for reference, array in arrays.items():
            if not self.holds(reference) and (place := self._place(reference)):
                entries = table.setdefault(place[0], [])
                entries += [0] * (place[1] + 1 - len(entries))
                entries[place[1]] = len(nodes)
                unset = dict.fromkeys(("_checked_type_", "span", "virtual_device_"), "0")
                nodes.append({"type_key": CONSTANT, "attrs": {**unset, "data": str(len(tensors))}})
                tensors.append(_base64_of(array))
                continue
            old = self._constant(reference)
            if readers[slot := old["attrs"]["data"]] > 1:  # Two constants may share a tensor.
                slot = str(len(tensors))
            tensors[int(slot) : int(slot) + 1] = [_base64_of(array)]
            attrs = {**old["attrs"], "data": slot, "_checked_type_": "0"}
            nodes[self._position(reference) or 0] = {**old, "attrs": attrs}
        if table != self._table:
            lists = [*range(len(nodes), len(nodes) + len(table))]
            nodes[self._document["root"]] = {"type_key": "Map", "keys": [*table], "data": lists}
            nodes += [{"type_key": "Array", "data": entries} for entries in table.values()]
        return self._with({**self._document, "nodes": nodes, "b64ndarrays": tensors})

    def with_tensors(self, change: Callable[[Array], Array], kept: Iterable[str]) -> Metadata:
        """The same table with its tensors changed, but for those of the ``kept`` entries."""
        from relayidx.tensors import decoded_tensor

        def changed(written: str) -> str:
            return _base64_of(change(decoded_tensor(self._weights.decoded(written), "a weight")))

        with self._checked():
            same = {self._written(self._constant(e)) for e in kept if self.holds_constant(e)}
            tensors = [e if e in same else changed(e) for e in self._document["b64ndarrays"]]
            nodes = [  # An array in a function's attributes is written in place.
                {**node, "repr_str": changed(node["repr_str"])}
                if node["type_key"] == "runtime.NDArray"
                else node
                for node in self._nodes
            ]
        return self._with({**self._document, "nodes": nodes, "b64ndarrays": tensors})

    def _with(self, document: dict[str, Any]) -> Metadata:
        import json

        return Metadata(json.dumps(document, indent=1), self._weights)

    def _tensor_bytes(self, reference: str, most: int | None = None) -> bytearray:
        with self._checked():
            return self._weights.decoded(self._written(self._constant(reference)), most)

    def _constant(self, reference: str) -> dict[str, Any]:
        node = self._entry(reference)
        if node is None or node.get("type_key") != CONSTANT:
            raise RelayIdxError(f"the metadata has no constant {shortened(reference)}")
        return node

    def _written(self, constant: dict[str, Any]) -> str:
        """A constant's base64, or the placeholder for that."""
        return str(self._document["b64ndarrays"][int(constant["attrs"]["data"])])

    def _place(self, reference: str) -> tuple[str, int] | None:
        """The kind of entry that a reference names, and which one of that kind."""
        found = re.fullmatch(self._reference, reference)
        return (found[1], int(found[2])) if found else None

    def _position(self, reference: str) -> int | None:
        """Where an entry stands among the section's objects."""
        place = self._place(reference)
        if place is None or place[1] >= len(self._table.get(place[0], [])):
            return None
        position = self._table[place[0]][place[1]]
        return position or None  # A piece of a model has 0 for the entries that it lacks.

    def _entry(self, reference: str) -> dict[str, Any] | None:
        position = self._position(reference)
        with self._checked():
            return None if position is None else dict(self._nodes[position])

    @cached_property
    def _document(self) -> Any:
        import json

        with self._checked():
            return json.loads(self._section)

    @property
    def _nodes(self) -> Any:
        return self._document["nodes"]

    @cached_property
    def _table(self) -> dict[str, list[int]]:
        with self._checked():
            root = self._nodes[self._document["root"]]
            arrays = [list(self._nodes[i].get("data", [])) for i in root.get("data", [])]
            return dict(zip(root.get("keys", []), arrays, strict=True))

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
            why = shortened(f"{type(error).__name__}: {error}", 120)
            raise RelayIdxError(f"the {self._name} is damaged or cut short ({why})") from None


def _base64_of(array: Array) -> str:
    from base64 import b64encode

    from relayidx.tensors import encoded_tensor

    return b64encode(encoded_tensor(array)).decode()


def _plain_value(key: str, text: str) -> int | float | str:
    if key in _FLAGS:
        return bool(int(text))
    if re.fullmatch(r"-?\d{1,19}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d+\.?\d*(?:e[-+]\d+)?", text) else text

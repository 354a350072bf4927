"""The statement ``metadata = tvm.ir.load_json(…)``, which holds the weights of Relax."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from relayidx.text.metadata import Metadata
from relayidx.text.object_graph import CONSTANT
from relayidx.text.weights import digest_of

_TENSORS = ("ffi.Tensor", "ffi.NDArray", "runtime.NDArray")
_TYPE_CODE = slice(28, 30)  # Of a tensor's header: the code of its type, and its bits.
# Later versions number bool and the float8s as DLPack does. Its 7 is a type that 0.19 lacks.
_CODES_OF_0_19 = {
    b"\x06\x08": b"\x01\x01", b"\x0a\x08": b"\x06\x08",
    b"\x0c\x08": b"\x07\x08", b"\x07\x08": b"\xff\x08",
}  # fmt: skip


class RelaxMetadata(Metadata):
    """The metadata of a dump of Relax. Its ``section`` is the whole statement.

    Every version's JSON is read as that of Relay, so a weight has one digest in all of them.
    """

    _name, _reference = "metadata", r"""metadata\[["']([\w.:]+)["']\]\[(\d{1,9})\]"""

    def digest(self, reference: str) -> str:
        if self.holds_constant(reference):
            return digest_of(self._tensor_bytes(reference))
        return super().digest(reference)

    def _tensor_bytes(self, reference: str, most: int | None = None) -> bytearray:
        data = super()._tensor_bytes(reference, most)
        if self._nodes[self._document["root"]]["type_key"] != "Map":  # As 0.19 and 0.20 call it.
            code = bytes(data[_TYPE_CODE])
            data[_TYPE_CODE] = _CODES_OF_0_19.get(code, code)
        return data

    @cached_property
    def _document(self) -> Any:
        import json

        with self._checked():
            _, written, _ = self._section.split('"""')
            document = json.loads("".join(re.split(r'\\([\\"x0-7])', written)))
            if "root_index" in document:
                document = _in_old_format(document)
            tensors = document["b64ndarrays"]
            for node in document["nodes"]:
                if node["type_key"] in _TENSORS:  # Such as a parameter in a function's attributes.
                    node.update(type_key=CONSTANT, attrs={"data": len(tensors)})
                    tensors.append(node.pop("repr_str"))
                elif node["type_key"] == "relax.expr.Constant":
                    node["type_key"] = CONSTANT
            return document


def _in_old_format(document: dict[str, Any]) -> dict[str, Any]:
    """The JSON of 0.22 and later as 0.19 arranges it, with each node in its place."""
    written, nodes = document["nodes"], []
    for each in written:
        kind, data = each["type"], each.get("data")
        if kind in ("relax.expr.Constant", "ir.GenericConst"):
            held = written[data["value" if "value" in data else "data"]]
            kind, data = (held["type"], held["data"]) if held["type"] in _TENSORS else (kind, data)
        if isinstance(data, list) and kind != "ffi.Shape":
            nodes.append({"type_key": kind, "data": data})
        elif isinstance(data, dict):
            # Since an expression has a `ty`, its `value` is no plain number but another node.
            names = {"value": "held"} if "ty" in data else {}
            attrs = {names.get(key, key): str(value) for key, value in data.items()}
            nodes.append({"type_key": kind, "attrs": attrs})
        else:
            nodes.append({"type_key": kind, "repr_str": str(data)})
    root = nodes[document["root_index"]]
    root.update(keys=[written[key]["data"] for key in root["data"][::2]], data=root["data"][1::2])
    return {"root": document["root_index"], "nodes": nodes, "b64ndarrays": []}

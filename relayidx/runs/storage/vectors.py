"""The test vectors of partitions: their inputs, weights and outputs, with a manifest."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.files import Folder, PathLike, creating_folder
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, tensors_in, tensors_of
from relayidx.graph.scales import scale_keys
from relayidx.ir.walk import postorder
from relayidx.runs.storage.convention import Convention, Packing
from relayidx.runs.storage.recorded import Recorded
from relayidx.runs.storage.save import file_name, write_tensor

MANIFEST_VERSION = 1


class Vectors:
    """The inputs, weights and expected outputs of every partition."""

    def __init__(self, module: Module) -> None:
        self._roles = {call: _roles(call) for call in module.partitions()}
        if not self._roles:
            raise RelayIdxError(f"{module.name} has no partitions")

    @property
    def nodes(self) -> list[Node]:
        """Those whose values are needed."""
        return [r.node for roles in self._roles.values() for refs in roles.values() for r in refs]

    def write(
        self, tensors: Iterable[Recorded], folder: PathLike, format: str, convention: Convention
    ) -> None:
        """A folder for each partition, and a manifest."""
        by_ref = {tensor.ref: tensor for tensor in tensors if tensor.ref}
        with creating_folder(folder) as draft:
            records = [*self._written(by_ref, draft, format, convention)]
            manifest = {"version": MANIFEST_VERSION, "partitions": records}
            draft.write("manifest.json", json.dumps(manifest, indent=2))

    def _written(
        self,
        tensors: Mapping[TensorRef, Recorded],
        draft: Folder,
        format: str,
        convention: Convention,
    ) -> Iterator[dict[str, Any]]:
        for position, (call, roles) in enumerate(self._roles.items()):
            name = file_name(f"{position}_{call.symbol}")
            record: dict[str, Any] = {"node": call.key, "symbol": call.symbol}
            for role, refs in roles.items():
                record[f"{role}s"] = []
                for at, ref in enumerate(refs):
                    if (tensor := tensors.get(ref)) is None:
                        raise RelayIdxError(f"{ref.node} has no value, so {call} has no vectors")
                    shape = tensor.saved.shape
                    packing = Packing(shape) if role == "weight" else convention.packing(ref, shape)
                    file = write_tensor(draft, f"{name}/{role}_{at}", format, tensor, packing)
                    record[f"{role}s"].append(
                        {
                            "file": file,
                            "node": ref.node.key,
                            "field": ref.field,
                            "dtype": tensor.saved.dtype,
                            "shape": shape,
                            "layout": packing.device or None,
                            "stored_shape": packing.stored_shape,
                            **scale_keys(ref),
                        }
                    )
            yield record


def _inside(call: Node) -> Iterator[Node]:
    return postorder([call.target] if call.target else [], lambda node: node.dependencies)


def _roles(call: Node) -> dict[str, list[TensorRef]]:
    return {
        "input": [ref for ref, _ in tensors_of(call.operands)],
        "weight": [TensorRef(node) for node in _inside(call) if flow.is_stored(node)],
        "output": tensors_in(call),
    }

"""The tensors of one run, by index."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from relayidx.edit.tap import tappable
from relayidx.errors import RelayIdxError, counted
from relayidx.files import PathLike, open_binary, require_regular
from relayidx.graph.module import Module, Reference, mentioned
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.interpret.inference import typed
from relayidx.runs import executor
from relayidx.runs.files import Saved, read_npz, read_params
from relayidx.runs.joining import joined
from relayidx.runs.recorded import Recorded, mismatch, require_fit
from relayidx.tensors import PARAMS_MAGIC


class _NotInRunError(RelayIdxError, KeyError):
    pass


class Run(Mapping[Key, Any]):
    """``run[12]`` reads the array of %12 from disk; a tuple gives a tuple of arrays.

    ``module`` is the text that the run belongs to, with the types that could be inferred.
    """

    def __init__(self, module: Module, tensors: list[Recorded]) -> None:
        self.module = module
        self.tensors = tensors
        self._by_node: dict[Node, dict[int | None, Recorded]] = defaultdict(dict)
        for tensor in tensors:
            if tensor.node:
                self._by_node[tensor.node].setdefault(tensor.field, tensor)
        self._by_key = {node.key: node for node in self._by_node}

    def __getitem__(self, reference: Reference) -> Any:
        fields = self._fields(reference)
        if None in fields:
            return fields[None].saved.load()
        if not fields:
            raise _NotInRunError(f"the run has no value for {reference}")
        count = max(field or 0 for field in fields) + 1
        return tuple(fields[i].saved.load() if i in fields else None for i in range(count))

    def __contains__(self, reference: Any) -> bool:
        return bool(self._fields(reference))

    def __iter__(self) -> Iterator[Key]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    def _fields(self, reference: Reference) -> dict[int | None, Recorded]:
        if isinstance(reference, int | str) and reference in self._by_key:
            return self._by_node[self._by_key[reference]]
        return self._by_node.get(self.module[reference], {}) if reference in self.module else {}


def load_run(module: Module, path: PathLike, *, fused: Module | None = None) -> Run:
    """Read a debug executor's folder, an ``.npz`` keyed by index, or a tapped model's outputs.

    ``module`` is the text that was run. If that was another text, such as the fused one, give it
    as ``fused``: the tensors are then tied to ``module`` by span, and unpacked.
    """
    name, module = os.fspath(path), typed(module)
    if fused is not None:
        run = load_run(fused, name)
        return Run(module, joined(module, run.module, run.tensors))
    require_regular(name, "a run is read one tensor at a time")
    if os.path.isdir(name) or os.path.basename(name) == executor.TENSORS:
        tensors = executor.read_dump(module, name)
    else:
        with open_binary(name) as stream:
            is_params = stream.read(len(PARAMS_MAGIC)) == PARAMS_MAGIC
        tensors = _keyed(module, (read_params if is_params else read_npz)(name), name)
    for tensor in tensors:
        require_fit(module, tensor, name)
    if not any(tensor.node for tensor in tensors):
        raise mismatch(module, name, "none of its keys is an index, an input's name or output_N")
    return Run(module, tensors)


def _keyed(module: Module, saved: list[Saved], path: str) -> list[Recorded]:
    outputs = [each for each in saved if re.fullmatch(r"output_\d{1,9}", each.key)]
    refs = _outputs(module, len(outputs), path) if outputs else {}
    return [Recorded(each, *refs.get(each.key) or _named(module, each.key, path)) for each in saved]


def _outputs(module: Module, count: int, path: str) -> dict[str, TensorRef]:
    refs = [ref for ref, _ in output_tensors(module.main) or ()]
    if count != len(refs):
        own = len(refs)
        refs += [TensorRef(node) for node in tappable(module)]  # As `tap --all` does.
        if count != len(refs):
            why = f"it has {counted(count, 'output')} and the text has {own}"
            raise mismatch(module, path, f"{why}; after a tap, give the tapped text")
    return {f"output_{position}": ref for position, ref in enumerate(refs)}


def _named(module: Module, key: str, path: str) -> tuple[Node | None, int | None]:
    numbered = re.fullmatch(r"%?(\d+|result)(?:\.(\d{1,9}))?", key)
    try:
        node = mentioned(module, numbered[1] if numbered else key)
    except RelayIdxError as error:
        if numbered:
            raise mismatch(module, path, str(error)) from None
        return None, None
    return node, int(numbered[2]) if numbered and numbered[2] else None

"""The tensors of one run, by index."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from relayidx.edit.tap import tappable
from relayidx.errors import RelayIdxError, counted
from relayidx.files import PathLike
from relayidx.graph.module import Module, Reference, mentioned
from relayidx.graph.names import Key, label
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.interpret.inference import typed
from relayidx.interpret.values import leaves
from relayidx.ir.types import TupleType
from relayidx.runs import executor
from relayidx.runs.files import Saved, in_memory, read_arrays
from relayidx.runs.joining import joined
from relayidx.runs.recorded import Recorded, by_node, mismatch, require_fit, with_true_dtype
from relayidx.tensors import as_array


class _NotInRunError(RelayIdxError, KeyError):
    __str__ = Exception.__str__  # A KeyError would quote it.


class Run(Mapping[Key, Any]):
    """``run[12]`` is the array of %12; a tuple gives a tuple of arrays. A file is read on demand.

    ``module`` is the text that the run belongs to, with the types that could be inferred.
    ``skipped`` says why a node has no value, and ``notes`` what else there is to know.
    """

    def __init__(
        self,
        module: Module,
        tensors: list[Recorded],
        skipped: Mapping[Key, str] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.module = module
        self.tensors = tensors
        self.skipped = dict(skipped or {})
        self.notes = list(notes)
        self._by_node = by_node(tensors)
        # Two functions may each have a let of one name.
        named = Counter(node.key for node in self._by_node if node.kind != "constant")
        self._by_key = {node.key: node for node in self._by_node if named[node.key] < 2}

    def __getitem__(self, reference: Reference) -> Any:
        fields = self._fields(reference)
        if None in fields:
            return fields[None].saved.load()
        if not fields:
            key = self.module[reference].key if reference in self.module else str(reference)
            why = f": {self.skipped[key]}" if key in self.skipped else ""
            raise _NotInRunError(f"the run has no value for {label(key)}{why}")
        count = max(field or 0 for field in fields) + 1
        return tuple(fields[i].saved.load() if i in fields else None for i in range(count))

    def __contains__(self, reference: Any) -> bool:
        return bool(self._fields(reference))

    def __iter__(self) -> Iterator[Key]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    @property
    def outputs(self) -> list[Any]:
        """The arrays of the result, in the runtime's order. It is an error if one is absent."""
        result = self.module["result"]
        if self._fields(result) and result.key not in self.skipped:
            value = self[result]
            arrays = list(value) if isinstance(value, tuple) else [value]
        else:
            refs = (ref for ref, _ in output_tensors(self.module.main) or ())
            arrays = [self[node] if at is None else self[node][at] for node, at in refs]
        if any(each is None for each in arrays):
            raise _NotInRunError("the run has only some of the outputs")
        return arrays

    def _fields(self, reference: Reference) -> dict[int | None, Recorded]:
        if isinstance(reference, int | str) and reference in self._by_key:
            return self._by_node[self._by_key[reference]]
        if reference not in self.module:
            return {}
        node = self.module[reference]
        return self._by_node.get(node) or self._by_source.get(node.source, {})

    @cached_property
    def _by_source(self) -> dict[Node, dict[int | None, Recorded]]:
        """A parameter, a let or a field has the very value of the node that makes it."""
        return {node.source: fields for node, fields in self._by_node.items()}


def load_run(
    module: Module, path: PathLike | Mapping[Any, Any], *, fused: Module | None = None
) -> Run:
    """Read a debug executor's folder, or arrays keyed by index or as a tapped model's outputs.

    The arrays may be an ``.npz``, a params file or a mapping. ``module`` is the text that was run.
    If that was another text, such as the fused one, give it as ``fused``: the tensors are then tied
    to ``module`` by span, and unpacked.
    """
    module = typed(module)
    if fused is not None:
        run = load_run(fused, path)
        return Run(module, joined(module, run.module, run.tensors))
    name = "the mapping" if isinstance(path, Mapping) else os.fspath(path)
    if isinstance(path, Mapping):
        tensors = _keyed(module, [*_listed(path)], name)
    elif os.path.isdir(name) or os.path.basename(name) == executor.TENSORS:
        tensors = executor.read_dump(module, name)
    else:
        tensors = _keyed(module, read_arrays(name), name)
    tensors = [*map(with_true_dtype, tensors)]
    for tensor in tensors:
        require_fit(module, tensor, name)
    if not any(tensor.node for tensor in tensors):
        raise mismatch(module, name, "none of its keys is an index, an input's name or output_N")
    return Run(module, tensors)


def _listed(arrays: Mapping[Any, Any]) -> Iterator[Saved]:
    for key, value in arrays.items():
        if isinstance(value, tuple):
            fields = (pair for pair in enumerate(leaves(value)) if pair[1] is not None)
            yield from _listed({f"{key}.{at}": array for at, array in fields})
        else:
            yield in_memory(str(key), as_array(value, f"`{key}`"))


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
        name, _, field = key.rpartition(".")
        is_field = re.fullmatch(r"\d{1,9}", field) and name in module
        if is_field and isinstance(module[name].type, TupleType):
            return module[name], int(field)
        return None, None
    return node, int(numbered[2]) if numbered and numbered[2] else None

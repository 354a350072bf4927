"""The tensors of one run, by index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.graph.module import Module, Reference
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import output_tensors
from relayidx.matching.values.ties import Ties
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.recorded import Recorded, by_node
from relayidx.runs.storage.save import write_folder
from relayidx.words import counted, label


class _NotInRunError(RelayIdxError, KeyError):
    __str__ = Exception.__str__  # A KeyError would quote it.


class Run(Mapping[Key, Any]):
    """The values of one execution, by node.

    ``run[12]`` is the array of %12; a tuple gives a tuple of arrays. A file is read on demand.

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
        self.params: Mapping[str, Any] = {}  # The weights that were given beside it.
        self.ties: Ties | None = None  # What leads here from the text that was really run.
        self.is_evaluated = False  # Whether relayidx computed all of it, so that it is right.
        self.untied: list[str] = []  # The keys of the computed tensors that belong to no node.
        # Gives other flags that fit the sizes of its files, each with the run that they make.
        self.rereadings: Callable[[], Iterable[tuple[str, Run]]] = tuple
        self._by_node = by_node(tensors)
        # Two functions may each have a let of one name.
        named = Counter(node.key for node in self._by_node if node.kind != "constant")
        self._by_key = {node.key: node for node in self._by_node if named[node.key] < 2}

    def __repr__(self) -> str:
        skipped = f", {len(self.skipped):,} skipped" if self.skipped else ""
        return f"<relayidx.Run of {self.module.name}: {counted(len(self), 'value')}{skipped}>"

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

    def save(
        self,
        folder: PathLike,
        *,
        format: str = "npy",
        layout: str | None = None,
        align: int | None = None,
        keys: str | None = None,
        model_layout: str | None = None,
    ) -> None:
        """Write a new folder with an ``npy`` or a raw ``bin`` file for each tensor.

        The other arguments are those with which ``load_run`` reads it back. With ``keys``, only
        the inputs and the tensors that the pattern can name are written.
        """
        convention = Convention(layout, align, keys, model_layout)
        write_folder(self.module, self.tensors, folder, format, convention)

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

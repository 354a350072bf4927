"""The tensors of one run, by node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Final

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference
from relayidx.graph.node import Node
from relayidx.graph.ports import output_tensors, tensors_in
from relayidx.ir.numbering import Key
from relayidx.matching.values.ties import Ties
from relayidx.runs.device import UNDESCRIBED, Device, as_device, in_precision
from relayidx.runs.storage.folder import write_folder
from relayidx.runs.storage.recorded import Recorded, by_node
from relayidx.words import counted, label


class _NotInRunError(RelayIdxError, KeyError):
    __str__ = Exception.__str__  # A KeyError would quote it.


class Run(Mapping[Key, Any]):
    """The values of one execution, by node.

    ``run[12]`` is the array of %12, and ``run["lv3"]`` that of a binding of Relax. A tuple gives a
    tuple of arrays. A file is read on demand.

    ``module`` is the text that the run belongs to, with the types that could be inferred.
    ``skipped`` says why a node has no value, and ``notes`` what else there is to know.
    ``device`` is what the user said of the device that made it.
    Get one from ``evaluate`` or ``debug.load_run``.
    """

    def __init__(
        self,
        module: Module,
        tensors: list[Recorded],
        *,
        name: str = "",
        skipped: Mapping[Key, str] | None = None,
        notes: Iterable[str] = (),
        untied: Iterable[str] = (),
        params: Mapping[str, Any] | None = None,
        device: Device = UNDESCRIBED,
        ties: Ties | None = None,
        is_evaluated: bool = False,
        other_readings: Callable[[], Iterable[tuple[str, Run]]] = tuple,
        open_readings: Callable[[], Iterable[tuple[str, Run]]] = tuple,
    ) -> None:
        self.module: Final = module
        self.tensors: Final = tensors
        self.name: Final = name  # The path that it was read from, if any.
        self.skipped: Final = dict(skipped or {})
        self.notes: Final = list(notes)
        self.untied: Final = list(untied)  # The keys of computed tensors that belong to no node.
        self.params: Final = dict(params or {})  # The weights that were given beside it.
        self.device: Final = device
        self.ties: Final = ties  # What leads here from the text that was really run.
        self.is_evaluated: Final = is_evaluated  # Whether we computed all of it, so it is right.
        # It gives the other flags that fit the run's files, each with the run that they make.
        self.other_readings: Final = other_readings
        # The same for what the given flags leave open: the tensors that may or may not be images.
        self.open_readings: Final = open_readings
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
        declared = (len(tensors_in(each.node)) for each in fields.values() if each.node)
        count = max(next(declared), *((field or 0) + 1 for field in fields))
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
        result = flow.result_of(self.module.main, "its outputs are not known")
        if self._fields(result) and result.key not in self.skipped:
            value = self[result]
            arrays = list(value) if isinstance(value, tuple) else [value]
        elif (tensors := output_tensors(self.module.main)) is None:
            raise _NotInRunError("the text does not show all the outputs")
        else:
            arrays = [self[node] if at is None else self[node][at] for (node, at), _ in tensors]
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
        device: Device | PathLike | None = None,
    ) -> None:
        """Write a new folder with a file for each tensor, as a device would.

        Args:
            folder: A folder that is new or empty.
            format: ``"npy"``, or ``"bin"`` for raw bytes.
            layout, align, keys, model_layout, device: As for ``debug.load_run``, which reads the
                folder back. With ``keys``, only the inputs and what it can name are written.

        >>> run = relayidx.evaluate(relayidx.load("samples/cnn/model.relay"), random=0, keep=[12])
        >>> run.save("golden", format="bin", layout="NHWC")
        >>> os.listdir("golden")
        ['12.bin']
        """
        convention = as_device(device).convention(layout, align, keys, model_layout)
        tensors = (in_precision(convention, each) for each in self.tensors)
        write_folder(self.module, tensors, folder, format, convention)

    def _fields(self, reference: Reference) -> dict[int | None, Recorded]:
        if isinstance(reference, int | str) and reference in self._by_key:
            return self._by_node[self._by_key[reference]]
        if reference not in self.module:
            return {}
        node = self.module[reference]
        return self._by_node.get(node) or self._by_source.get(node.source, {})

    @cached_property
    def _by_source(self) -> dict[Node, dict[int | None, Recorded]]:
        """The tensors by the node that makes them, so that a parameter or a let finds its own."""
        return {node.source: fields for node, fields in self._by_node.items()}

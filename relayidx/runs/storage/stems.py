"""The name of a tensor's file, without its ending."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from string import Formatter

from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, tensors_in
from relayidx.runs.storage import keys
from relayidx.words import shortened

_NUMBERS, _NAMES = ("index", "partition", "step"), ("symbol", "span")
Names = Mapping[str, list[TensorRef]]


class Stems:
    """Which tensors a stem may mean, and the stem for a tensor.

    ``pattern`` is such as ``layer{partition}``. ``names`` are those of another model's tensors.
    """

    def __init__(self, module: Module, pattern: str | None, names: Names | None = None) -> None:
        self._module, self._pattern, self._names = module, pattern, names
        self._regex = _compiled(pattern) if pattern else None
        self._fields = list(self._regex.groupindex) if self._regex else []

    def meant_by(self, stem: str) -> list[TensorRef]:
        """A tuple's tensors have their positions behind a dot. Inputs always go by their names."""
        if self._names is not None:
            return self._names.get(stem) or self._loose_names.get(_loose(stem), [])
        if whole := self._named(stem):
            return whole
        name, _, field = stem.rpartition(".")
        return [r for r in self._named(name) if r.field is not None and str(r.field) == field]

    def of(self, ref: TensorRef) -> str | None:
        """None if the pattern has no name for it."""
        if self._pattern is None or ref.node in self._module.main.params:
            stem = str(ref.node).removeprefix("%")
        elif all(ref in self._values[field] for field in self._fields):
            stem = self._pattern.format(**{f: self._values[f][ref] for f in self._fields})
        else:
            return None
        return file_name(stem) + ("" if ref.field is None else f".{ref.field}")

    def _named(self, stem: str) -> list[TensorRef]:
        if self._regex is None:
            if ref := keys.named(self._module, stem):
                return [ref]
        elif found := self._regex.fullmatch(stem):
            wanted = (int(v) if f in _NUMBERS else _loose(v) for f, v in found.groupdict().items())
            return self._by_pattern.get(tuple(wanted), [])
        return self._loose_names.get(_loose(stem), [])

    @cached_property
    def _loose_names(self) -> Names:
        found = defaultdict(list)
        for name, ref in self._known_names():
            found[_loose(name)].append(ref)
        return found

    def _known_names(self) -> Iterator[tuple[str, TensorRef]]:
        if self._names is not None:
            yield from ((name, ref) for name, refs in self._names.items() for ref in refs)
            return
        yield from ((str(p), ref) for p in self._module.main.params for ref in tensors_in(p))
        for field in () if self._pattern else _NAMES:
            yield from ((str(name), ref) for ref, name in self._values[field].items())

    @cached_property
    def _by_pattern(self) -> dict[tuple[int | str, ...], list[TensorRef]]:
        found, tables = defaultdict(list), [self._values[field] for field in self._fields]
        for ref in (ref for ref in tables[0] if all(ref in table for table in tables)):
            values = (table[ref] for table in tables)
            found[tuple(_loose(v) if isinstance(v, str) else v for v in values)].append(ref)
        return found

    @cached_property
    def _values(self) -> dict[str, dict[TensorRef, int | str]]:
        """For each field of a pattern, the tensors that have one."""
        module = self._module
        partitions = module.partitions()
        of_nodes: dict[str, Mapping[Node, int | str | None]] = {
            "index": {node: node.index for node in module.find()},
            "partition": {call: at for at, call in enumerate(partitions)},
            "step": {call: at for at, call in enumerate(module.main.calls)},
            "symbol": {call: call.symbol for call in module.find() if call.kind == "call"},
        }
        values = {
            field: {
                ref: v for node, v in table.items() if v is not None for ref in tensors_in(node)
            }
            for field, table in of_nodes.items()
        }
        layers = keys.layers(module)
        return {**values, "span": {ref: name for name in layers for ref in layers[name]}}


def file_name(name: str) -> str:
    """With `_` for what some file system forbids, and for a dot that would hide the file."""
    return re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", name)


def _loose(name: str) -> str:
    """Every SDK replaces other characters of a layer's name, so only its words count."""
    return " ".join(re.findall(r"[^\W_]+", name))


def _compiled(pattern: str) -> re.Pattern[str]:
    fields, regex = [], ""
    try:
        for text, field, _, _ in Formatter().parse(pattern):
            regex += re.escape(text)
            if field is not None:
                fields.append(field)
                regex += f"(?P<{field}>{'[0-9]{1,9}' if field in _NUMBERS else '.+'})"
        if fields and set(fields) <= {*_NUMBERS, *_NAMES}:
            pattern.format(**{field: 0 if field in _NUMBERS else "" for field in fields})
            return re.compile(regex)
    except (ValueError, LookupError, re.error):
        pass
    known = ", ".join(f"{{{field}}}" for field in (*_NUMBERS, *_NAMES))
    raise RelayIdxError(f"`{shortened(pattern)}` is no pattern of a stem, with any of {known}")

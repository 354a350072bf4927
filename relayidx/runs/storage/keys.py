"""The one rule for what the key of an array, or the stem of a file, names."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from string import Formatter
from typing import TypeVar

from relayidx.edit.tap import tappable
from relayidx.errors import RelayIdxError
from relayidx.formats.onnx_model import Layer, Layers
from relayidx.graph import flow
from relayidx.graph.module import Module, main_of, mentioned
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors, tensors_in
from relayidx.interpret.feed import Feed
from relayidx.ir.types import TupleType, Type
from relayidx.runs.storage.recorded import MisfitError
from relayidx.words import comma_list, counted, index_in, shortened, unprefixed

_NUMBER_FIELDS, _NAME_FIELDS = ("index", "partition", "step"), ("symbol", "span", "name")
_MADE_UP_NAME = re.compile(r"(.*[:-])?[lg]v\d*(_\d+)*")  # What TVM calls a binding of Relax.

K = TypeVar("K")
V = TypeVar("V")
Named = Mapping[str, list[TensorRef]]


class Keys:
    """The tensors of a module that a key may mean, and the key for a tensor.

    A key is what the module calls a node, ``output_0``, a partition's symbol or a layer's name;
    ``.1`` after it picks a tuple's field. With a ``pattern`` such as ``layer{partition}``,
    computed tensors go by that. With an ``onnx`` model, every key is a name in that model.
    """

    def __init__(self, module: Module, pattern: str | None = None, onnx: Layers | None = None):
        self._module, self._pattern, self._onnx = module, pattern, onnx
        self._regex = _compiled(pattern) if pattern else None
        self._fields = list(self._regex.groupindex) if self._regex else []
        self._params = main.params if (main := main_of(module)) else []
        self._has_indices = module.language == "Relay"
        if "index" in self._fields and not self._has_indices:
            raise RelayIdxError(f"{module.name} has no indices; use {{name}} in the keys")

    def resolved(
        self, keys: list[str], fits: Callable[[str, TensorRef], bool]
    ) -> dict[str, TensorRef]:
        """The tensor for each of a run's keys that has one.

        A name may stand for several tensors, and then means the only one that its array ``fits``.
        """
        found = {} if self._onnx else self._outputs(keys) | self._named_outputs(keys)
        found |= {} if self._onnx or self._pattern else self._nested_fields(keys)
        for key in keys:
            if ref := found.get(key) or self._exact(key):
                found[key] = ref
            elif len(refs := [each for each in self.named(key) if fits(key, each)]) == 1:
                found[key] = refs[0]
            elif self._is_of_another_text(key) and not self._onnx:
                raise MisfitError(
                    f"`{shortened(key)}` is the whole key of no binding; "
                    "if the run is of another text, give that with --fused"
                )
            elif _is_number(key) and not self._onnx:
                raise MisfitError(
                    f"`{key}` is the number of no tensor; "
                    "if the keys are names of ONNX tensors, give the model with --names-from"
                )
        if not self._onnx:
            _require_one_number_each(found)
        return found

    def named(self, key: str) -> list[TensorRef]:
        """The tensors whose name, or whose place in the pattern, is the key."""
        if whole := self._by_whole_name(key):
            return whole
        name, field = _with_field(key)
        return [ref for ref in self._by_whole_name(name) if ref.field == field]

    def of(self, ref: TensorRef) -> str | None:
        """The key under which a tensor is saved; None if the pattern has none for it."""
        if self._pattern is None or ref.node in self._params:
            key = unprefixed(ref.node)
        elif all(ref in self._values[field] for field in self._fields):
            key = self._pattern.format(**{f: self._values[f][ref] for f in self._fields})
        elif ref.node.key == "result" and "index" in self._fields:  # It has no index.
            key = "result"
        else:
            return None
        return key if ref.field is None else f"{key}.{ref.field}"

    def stem_for(self, key: str) -> str:
        """The stem of a key's file. No name of Relax has a hyphen, so that stands for a colon."""
        return file_name(key if self._has_indices else key.replace(":", "-"))

    def likely_patterns(self, keys: Iterable[str]) -> Iterator[str]:
        """The patterns that would read the most of these keys, such as ``layer_{index}``."""
        foreign = (key for key in keys if not self._is_of_another_text(key))
        parts = (re.fullmatch(r"([^\d{}]*)\d+([^\d{}]*?)(?:\.\d+)?", key) for key in foreign)
        for (before, after), _ in Counter(each.groups() for each in parts if each).most_common(1):
            yield from (f"{before}{{{field}}}{after}" for field in _NUMBER_FIELDS)

    def _is_of_another_text(self, key: str) -> bool:
        """Whether a key that fits no node is yet the name of a binding of Relax.

        Every pass hands out the same names anew, so the run's other keys would be misplaced.
        """
        name, _ = _with_field(key)
        is_a_name = name in self._bare_names or bool(_MADE_UP_NAME.fullmatch(name))
        return is_a_name and not self._has_indices

    @cached_property
    def _bindings(self) -> dict[str, Node]:
        """The nodes of Relax by their whole keys and their stems; none of Relay."""
        nodes = () if self._has_indices else self._module.walk()
        named = {
            str(e): e
            for e in nodes
            if e.kind != "constant" or flow.has_line(e) or flow.is_stored(e)
        }
        return named | {self.stem_for(key): node for key, node in named.items()}

    @cached_property
    def _bare_names(self) -> set[str]:
        """Their names without functions and lines."""
        return {re.sub(r":\d+$", "", key).rpartition(":")[2] for key in self._bindings}

    def _outputs(self, keys: list[str]) -> dict[str, TensorRef]:
        """The tensors for tvmc's keys ``output_N``, unless nodes have those names."""
        numbered = {key for key in keys if re.fullmatch(r"output_\d{1,9}", key)}
        if not (numbered := numbered - {param.name for param in self._params} - {*self._bindings}):
            return {}
        refs = [ref for ref, _ in output_tensors(self._module.main) or ()]
        if len(numbered) != (own := len(refs)) and self._has_indices:
            refs += [TensorRef(node) for node in tappable(self._module)]  # As `tap --all` does.
        if len(numbered) != len(refs):
            why = f"it has {counted(len(numbered), 'output')} and the text has {own}"
            raise MisfitError(
                f"{why}; after a tap, give the tapped text" if self._has_indices else why
            )
        return {key: ref for at, ref in enumerate(refs) if (key := f"output_{at}") in numbered}

    def _named_outputs(self, keys: list[str]) -> dict[str, TensorRef]:
        """The tensors for the keys that are among the text's ``output_tensor_names``.

        Such a name may be a number. That is an index instead, if other keys are indices.
        """
        main = main_of(self._module)
        if not (main and "output_tensor_names" in main.attrs):
            return {}
        pairs = zip(self._module.outputs or (), output_tensors(main) or (), strict=True)
        named = {port.name: ref for port, (ref, _) in pairs if port.name}
        has_indices = any(key.isdecimal() and key not in named for key in keys)
        return {
            key: named[key]
            for key in keys
            if key in named and not (has_indices and key.isdecimal())
        }

    def _nested_fields(self, keys: list[str]) -> dict[str, TensorRef]:
        """The tensors of the tuples that a run spells by paths, such as ``lv.0.1``.

        ``lv.1`` is then the second field too, and not the second tensor.
        """
        paths = filter(None, (re.fullmatch(r"(.+?)(?:\.\d{1,9}){2,}", key) for key in keys))
        refs = {
            name + path: TensorRef(node, at)
            for name in {each[1] for each in paths}
            if (node := self._node(name))
            for at, path in enumerate(_paths_in(node.type))
            if path
        }
        return {key: refs[key] for key in keys if key in refs}

    def _exact(self, key: str) -> TensorRef | None:
        """The tensor of a key that cannot mean another, since the module calls a node so."""
        if self._onnx:
            return self._ports.get(key)
        name, field = (key, None) if self._node(key) else _with_field(key)
        if not (node := self._node(name)):
            return None
        if self._pattern and node not in self._params and key != "result":
            return None
        # A layer may be called `x.1`, so only a number is trusted to have a field.
        exists = field is None or isinstance(node.type, TupleType) or _is_number(key)
        return TensorRef(node, field) if exists else None

    def _node(self, name: str) -> Node | None:
        if not self._has_indices and name != "result":
            return self._bindings.get(name)
        try:
            return mentioned(self._module, name)
        except RelayIdxError:
            return None

    def _by_whole_name(self, key: str) -> list[TensorRef]:
        if self._regex and (found := self._regex.fullmatch(key)):
            parts = found.groupdict().items()
            wanted = tuple(int(v) if f in _NUMBER_FIELDS else _words(v) for f, v in parts)
            if refs := self._by_pattern.get(wanted):
                return refs
        return self._names.get(key) or self._loose_names.get(_words(key), [])

    @cached_property
    def _ports(self) -> dict[str, TensorRef]:
        """The inputs and outputs of the text, by their names in the ONNX model."""
        if not (model := self._onnx):
            return {}
        feed = Feed(self._module.main, dict.fromkeys(model.inputs))
        refs = {key: TensorRef(param) for param in self._params if (key := feed.key_of(param))}
        results = [ref for ref, _ in output_tensors(self._module.main) or ()]
        if len(results) == len(model.outputs):
            refs.update(zip(model.outputs, results, strict=True))
        return refs

    @cached_property
    def _names(self) -> Named:
        """The tensors of each input, symbol and layer, or of each name in the ONNX model."""
        if self._onnx:
            ports = {name: [ref] for name, ref in self._ports.items()}
            return _onnx_tensors(self._module, self._onnx) | ports
        pairs = [(str(param), ref) for param in self._params for ref in tensors_in(param)]
        for field in () if self._pattern else _NAME_FIELDS:
            pairs += ((str(name), ref) for ref, name in self._values[field].items())
        return _grouped(pairs)

    @cached_property
    def _loose_names(self) -> Named:
        """The same by their words, but for plain bindings, since `lv:1` is not `lv_1`."""
        plain = {key for key, node in self._bindings.items() if flow.has_line(node)}
        names = (name for name in self._names if ":" in name or name not in plain)
        return _grouped((_words(name), ref) for name in names for ref in self._names[name])

    @cached_property
    def _by_pattern(self) -> dict[tuple[int | str, ...], list[TensorRef]]:
        tables = [self._values[field] for field in self._fields]
        refs = (ref for ref in tables[0] if all(ref in table for table in tables))
        return _grouped((tuple(_words(table[ref]) for table in tables), ref) for ref in refs)

    @cached_property
    def _values(self) -> dict[str, dict[TensorRef, int | str]]:
        """For each field of a pattern, its value for the tensors that have one."""
        module, main = self._module, main_of(self._module)
        of_nodes: dict[str, Mapping[Node, int | str | None]] = {
            "index": {node: node.index for node in module.find()},
            "name": {node: str(node) for node in module.find() if flow.is_named(node)},
            "partition": {call: at for at, call in enumerate(module.partitions())},
            "step": {call: at for at, call in enumerate(main.calls if main else ())},
            "symbol": {call: call.symbol for call in module.find() if call.kind == "call"},
        }
        values = {
            field: {r: v for node, v in table.items() if v is not None for r in tensors_in(node)}
            for field, table in of_nodes.items()
        }
        layers = _tensors_by_layer(module)
        return {**values, "span": {ref: name for name in layers for ref in layers[name]}}


def file_name(name: str) -> str:
    """A name with `_` for what some file system forbids, and for a dot that would hide it."""
    return re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", name)


def _with_field(key: str) -> tuple[str, int | None]:
    """The name and the field of a key such as ``4.1``; the key and None for one without."""
    found = re.fullmatch(r"(.+)\.(\d{1,9})", key)
    return (found[1], int(found[2])) if found else (key, None)


def _paths_in(type_: Type | None) -> list[str]:
    """The fields that lead to each tensor of a type, such as ``.0.1``."""
    if not isinstance(type_, TupleType):
        return [""]
    return [f".{at}{rest}" for at, field in enumerate(type_.fields) for rest in _paths_in(field)]


def _is_number(key: str) -> bool:
    """Whether it is an index or ``result``, which unlike a name must mean one tensor."""
    name, _ = _with_field(key)
    return name == "result" or index_in(name) is not None


def _require_one_number_each(found: Mapping[str, TensorRef]) -> None:
    """Refuse two numbers for one tensor. A name may well repeat a number's tensor."""
    numbers: dict[TensorRef, str] = {}
    for key in filter(_is_number, found):
        if (first := numbers.setdefault(found[key], key)) != key:
            raise RelayIdxError(f"`{first}` and `{key}` both mean {found[key].node}")


def _grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, ref in pairs:
        groups[key].append(ref)
    return dict(groups)


def _words(name: K) -> K | str:
    """The words of a layer's name, since every SDK replaces its other characters."""
    return " ".join(re.findall(r"[^\W_]+", name)) if isinstance(name, str) else name


def _compiled(pattern: str) -> re.Pattern[str]:
    """A regular expression for the keys of a pattern, with a group for each of its fields."""
    fields, regex = [], ""
    try:
        for text, field, _, _ in Formatter().parse(pattern):
            regex += re.escape(text)
            if field is not None:
                fields.append(field)
                regex += f"(?P<{field}>{'[0-9]{1,9}' if field in _NUMBER_FIELDS else '.+'})"
        if fields and set(fields) <= {*_NUMBER_FIELDS, *_NAME_FIELDS}:
            pattern.format(**{field: 0 if field in _NUMBER_FIELDS else "" for field in fields})
            return re.compile(regex)
    except (ValueError, LookupError, re.error):
        pass
    known = comma_list(f"{{{field}}}" for field in (*_NUMBER_FIELDS, *_NAME_FIELDS))
    raise RelayIdxError(f"`{shortened(pattern)}` is no pattern of a stem, with any of {known}")


def _tensors_by_layer(module: Module) -> dict[str, list[TensorRef]]:
    """The tensors that leave each layer, by the name that the spans give it."""
    main = main_of(module)
    own = (node for node in module.find() if node.parent is main and node.kind != "tuple")
    layers = _grouped((node.span, node) for node in own if node.span)
    return {layer: _leaving(layer, nodes) for layer, nodes in layers.items()}


def _leaving(layer: str, nodes: list[Node]) -> list[TensorRef]:
    """The tensors of a layer's nodes that other layers read. Importers give them all its name.

    There are none if a node without a span reads the layer, since that may be a part of it.
    """
    refs: list[TensorRef] = []
    for node in nodes:
        outside = _reading_layers(node) - {layer}
        if None in outside:
            return []
        if outside or node.is_output:
            fields = [each for each in flow.consumers(node) if each.field is not None]
            refs += map(TensorRef, fields) if fields else tensors_in(node)
    return list(dict.fromkeys(refs))


def _reading_layers(node: Node) -> set[str | None]:
    """The spans of the calls that read a node, directly or through a tuple or a projection."""
    spans, pending = set(), flow.consumers(node)
    while pending:
        user = pending.pop()
        if user.kind == "tuple" or (user.kind == "getitem" and not user.span):
            pending += flow.consumers(user)
        else:
            spans.add(user.span)
    return spans


def _onnx_tensors(module: Module, model: Layers) -> dict[str, list[TensorRef]]:
    """The tensors of a text that may be each of those that the ONNX model's layers make."""
    leaving, readers = _tensors_by_layer(module), defaultdict[str, set[str]](set)
    namesakes = Counter(layer.name for layer in model.layers)
    for layer in model.layers:
        for name in layer.inputs:
            readers[name].add(layer.name)
    return {
        name: _one_output(leaving.get(layer.name, []), layer, name, readers)
        for layer in model.layers
        for name in layer.outputs
        if namesakes[layer.name] == 1
    }


def _one_output(
    refs: list[TensorRef], layer: Layer, output: str, readers: dict[str, set[str]]
) -> list[TensorRef]:
    """A layer's outputs are told apart as the fields of one tuple, or by who reads them."""
    if len(layer.outputs) == 1:
        return refs
    makers = {ref.source.node for ref in refs}
    if len(makers) == 1 and len(tensors_in(*makers)) == len(layer.outputs):
        return [ref for ref in refs if ref.source.field == layer.outputs.index(output)]
    own = readers[output].difference(*(readers[name] for name in layer.outputs if name != output))
    return [ref for ref in refs if own & _reading_layers(ref.node)]

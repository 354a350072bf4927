"""Which node each array of a file belongs to, by its key."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from relayidx.edit.tap import tappable
from relayidx.errors import RelayIdxError
from relayidx.formats.onnx_model import Layer, Layers
from relayidx.graph import flow
from relayidx.graph.module import Module, main_of, mentioned
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors, tensors_in
from relayidx.interpret.feed import Feed
from relayidx.ir.types import TupleType
from relayidx.runs.storage.files import Saved
from relayidx.runs.storage.recorded import Recorded, fits, mismatch
from relayidx.words import counted

_NUMBERED = re.compile(r"%?(\d+|result)(?:\.(\d{1,9}))?")


def by_key(module: Module, saved: list[Saved], path: str) -> list[Recorded]:
    """A key is an index, an input's name, ``output_N``, or the name of a layer."""
    refs, spans = outputs(module, [each.key for each in saved], path), _Spans(module)
    return [
        _recorded(each, refs.get(each.key) or _shown(module, each.key, path) or spans.value(each))
        for each in saved
    ]


def by_onnx_name(module: Module, saved: list[Saved], model: Layers) -> list[Recorded]:
    """A key is the name of a tensor in the model from which ``module`` was imported."""
    ports, inner = _onnx_ports(module, model), _OnnxLayers(module, model)
    return [
        _recorded(each, ports.get(each.key) or _only_fit(inner.candidates(each.key), each))
        for each in saved
    ]


def onnx_names(module: Module, model: Layers) -> dict[str, list[TensorRef]]:
    """The tensors that each name in that model may mean."""
    inner = _OnnxLayers(module, model)
    names = {name: inner.candidates(name) for layer in model.layers for name in layer.outputs}
    return names | {name: [ref] for name, ref in _onnx_ports(module, model).items() if name}


def layers(module: Module) -> dict[str, list[TensorRef]]:
    """The tensors that leave each layer."""
    spans = _Spans(module)
    return {name: spans.leaving(name) for name in {n.span: 0 for n in module.find()} if name}


def _onnx_ports(module: Module, model: Layers) -> dict[str | None, TensorRef]:
    feed = Feed(module.main, dict.fromkeys(model.inputs))
    refs = {feed.key_of(param): TensorRef(param) for param in module.main.params}
    results = [ref for ref, _ in output_tensors(module.main) or ()]
    if len(results) == len(model.outputs):
        refs.update(zip(model.outputs, results, strict=True))
    return refs


def _recorded(saved: Saved, ref: TensorRef | None) -> Recorded:
    return Recorded(saved, *ref) if ref else Recorded(saved, None)


def outputs(module: Module, keys: list[str], path: str) -> dict[str, TensorRef]:
    """The tensors for those of the keys that are ``output_N``."""
    if not (count := sum(bool(re.fullmatch(r"output_\d{1,9}", key)) for key in keys)):
        return {}
    refs = [ref for ref, _ in output_tensors(module.main) or ()]
    if count != len(refs):
        own = len(refs)
        refs += [TensorRef(node) for node in tappable(module)]  # As `tap --all` does.
        if count != len(refs):
            why = f"it has {counted(count, 'output')} and the text has {own}"
            raise mismatch(module, path, f"{why}; after a tap, give the tapped text")
    return {f"output_{position}": ref for position, ref in enumerate(refs)}


def _shown(module: Module, key: str, path: str) -> TensorRef | None:
    """As ``named``, but a number that the text lacks is an error."""
    if numbered := _NUMBERED.fullmatch(key):
        try:
            mentioned(module, numbered[1])
        except RelayIdxError as error:
            advice = "if the keys are names of ONNX tensors, give the model with --names-from"
            raise mismatch(module, path, f"{error}; {advice}") from None
    return named(module, key)


def named(module: Module, key: str) -> TensorRef | None:
    """For an index, ``result`` or a variable, with a field's position behind a dot."""
    numbered = _NUMBERED.fullmatch(key)
    try:
        node = mentioned(module, numbered[1] if numbered else key)
    except RelayIdxError:
        name, _, field = key.rpartition(".")
        is_field = re.fullmatch(r"\d{1,9}", field) and name in module
        if is_field and isinstance(module[name].type, TupleType):
            return TensorRef(module[name], int(field))
        return None
    return TensorRef(node, int(numbered[2]) if numbered and numbered[2] else None)


class _Spans:
    """The tensors of a module, by the names of its layers.

    An importer gives a layer's name to all its nodes. Its values are those that leave it.
    """

    def __init__(self, module: Module) -> None:
        self._module = module

    @cached_property
    def _nodes(self) -> dict[str | None, list[Node]]:
        nodes, main = defaultdict(list), main_of(self._module)
        for node in self._module.find():
            if node.parent is main and node.kind != "tuple":
                nodes[node.span].append(node)
        return nodes

    def value(self, saved: Saved) -> TensorRef | None:
        return _only_fit(self.leaving(saved.key), saved)

    def leaving(self, layer: str) -> list[TensorRef]:
        """Nothing if a node without a span reads the layer, since it may be a part of it."""
        refs: list[TensorRef] = []
        for node in self._nodes.get(layer, ()):
            outside = self.readers(node) - {layer}
            if None in outside:
                return []
            if outside or node.is_output:
                fields = [each for each in flow.consumers(node) if each.field is not None]
                refs += map(TensorRef, fields) if fields else tensors_in(node)
        return list(dict.fromkeys(refs))

    @staticmethod
    def readers(node: Node) -> set[str | None]:
        """The spans of the calls that read it, directly or through a tuple or a projection."""
        spans, pending = set(), flow.consumers(node)
        while pending:
            user = pending.pop()
            if user.kind == "tuple" or (user.kind == "getitem" and not user.span):
                pending += flow.consumers(user)
            else:
                spans.add(user.span)
        return spans


class _OnnxLayers:
    def __init__(self, module: Module, model: Layers) -> None:
        self._spans = _Spans(module)
        self._makers = {name: layer for layer in model.layers for name in layer.outputs}
        self._readers: dict[str, set[str]] = defaultdict(set)
        self._namesakes: dict[str, list[Layer]] = defaultdict(list)
        for layer in model.layers:
            self._namesakes[layer.name].append(layer)
            for name in layer.inputs:
                self._readers[name].add(layer.name)

    def candidates(self, name: str) -> list[TensorRef]:
        layer = self._makers.get(name)
        if layer is None or len(self._namesakes[layer.name]) > 1:
            return []
        refs = self._spans.leaving(layer.name)
        return refs if len(layer.outputs) == 1 else self._one_of(refs, layer, name)

    def _one_of(self, refs: list[TensorRef], layer: Layer, output: str) -> list[TensorRef]:
        """Several outputs are told apart as the fields of one tuple, or by who reads them."""
        makers = {ref.source.node for ref in refs}
        if len(makers) == 1 and len(tensors_in(*makers)) == len(layer.outputs):
            return [ref for ref in refs if ref.source.field == layer.outputs.index(output)]
        others = (self._readers[name] for name in layer.outputs if name != output)
        own = self._readers[output].difference(*others)
        return [ref for ref in refs if own & self._spans.readers(ref.node)]


def _only_fit(refs: list[TensorRef], saved: Saved) -> TensorRef | None:
    fitting = [ref for ref in refs if ref.type is None or fits(saved, ref.type)]
    return fitting[0] if len(fitting) == 1 else None

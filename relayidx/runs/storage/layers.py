"""The tensors that leave each layer of the model from which a text was imported."""

from __future__ import annotations

from collections import Counter, defaultdict

from relayidx.formats.onnx_model import Layer, Layers
from relayidx.graph import flow
from relayidx.graph.module import Module, main_of
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors, tensors_in
from relayidx.interpret.feed import Feed


def tensors_by_layer(module: Module) -> dict[str, list[TensorRef]]:
    """The tensors that leave each layer, by the name that the spans give it."""
    nodes, main = defaultdict(list), main_of(module)
    for node in module.find():
        if node.parent is main and node.kind != "tuple" and node.span:
            nodes[node.span].append(node)
    return {layer: _leaving(layer, own) for layer, own in nodes.items()}


def _leaving(layer: str, nodes: list[Node]) -> list[TensorRef]:
    """An importer gives a layer's name to all its nodes, and its values are those that others read.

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


def onnx_ports(module: Module, model: Layers) -> dict[str, TensorRef]:
    """The inputs and outputs of a text, by their names in the ONNX model."""
    feed = Feed(module.main, dict.fromkeys(model.inputs))
    refs = {key: TensorRef(param) for param in module.main.params if (key := feed.key_of(param))}
    results = [ref for ref, _ in output_tensors(module.main) or ()]
    if len(results) == len(model.outputs):
        refs.update(zip(model.outputs, results, strict=True))
    return refs


def onnx_tensors(module: Module, model: Layers) -> dict[str, list[TensorRef]]:
    """The tensors of a text that may be each of those that the ONNX model's layers make."""
    leaving, readers = tensors_by_layer(module), defaultdict[str, set[str]](set)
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

"""Pieces of an ONNX model, with which a fault of the importer is located and reduced."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from relayidx.live.verify.crashes import Crash
from relayidx.live.verify.disguise import is_setting
from relayidx.live.verify.findings import Finding, Inputs
from relayidx.live.verify.isolation import Isolation
from relayidx.live.verify.onnx_import import OnnxImport, inputs_of, package, port_for
from relayidx.words import shortened


def importer_crash(onnx: OnnxImport, crash: Crash, isolated: Isolation) -> Finding:
    """The finding for an importer that failed, at the first node with which it does."""
    nodes = list(onnx.model.graph.node)

    def fails(last: int) -> bool:
        piece = _piece(onnx, nodes[: last + 1], {})
        return isinstance(isolated("looking for the node", lambda: bool(piece.imported())), Crash)

    at = len(nodes) if crash.is_hang else bisect_left(range(len(nodes)), True, key=fails)
    if at == len(nodes):
        return Finding("import", f"the importer failed: {crash.message}", is_hang=crash.is_hang)
    name, op = shortened(nodes[at].name), nodes[at].op_type
    headline = f"the importer failed at the node {name} ({op}): {crash.message}"
    return Finding("import", headline, kind=crash.kind, tensor=nodes[at].output[0])


def pieces(onnx: OnnxImport, tensor: str | None, values: Inputs) -> Iterator[OnnxImport]:
    """Ever larger pieces that end with the maker of a ``tensor``, cut at known ``values``."""
    nodes = list(onnx.model.graph.node)
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    kept, depth = {makers[tensor]} if tensor in makers else set(), 0
    while kept:
        cut = {name for at in kept for name in _read_by(nodes[at]) if name in makers}
        earlier = {makers[name] for name in cut} - kept
        # Each try costs an import, so the depth doubles from one to the next.
        is_due = not depth & (depth - 1) and all(n in values or makers[n] in kept for n in cut)
        if is_due or not earlier:
            yield _piece(onnx, [nodes[at] for at in sorted(kept)], values)
        if not earlier:
            return
        kept, depth = kept | earlier, depth + 1


def with_weights(onnx: OnnxImport, change: Callable[[Any], Any]) -> OnnxImport:
    """A copy in which every stored tensor has had the ``change``."""
    package_ = package("onnx")
    model = package_.ModelProto()
    model.CopyFrom(onnx.model)
    for tensor in _stored_in(model.graph):
        array = change(package_.numpy_helper.to_array(tensor))
        tensor.CopyFrom(package_.numpy_helper.from_array(np.asarray(array), tensor.name))
    return replace(onnx, model=model)


def _piece(onnx: OnnxImport, nodes: list[Any], values: Inputs) -> OnnxImport:
    """A model of these nodes. What they read from others becomes an input or a setting."""
    package_, graph = package("onnx"), onnx.model.graph
    read = dict.fromkeys(name for node in nodes for name in _read_by(node))
    made = [name for node in nodes for name in node.output if name]
    ports = [port for port in inputs_of(onnx.model) if port.name in read]
    weights = [each for each in graph.initializer if each.name in read]
    shapes = {port.name: onnx.shapes[port.name] for port in ports}
    for name in read.keys() & values.keys() - {*made, *shapes}:
        if is_setting(values[name]):  # Importers fold shapes and axes.
            weights.append(package_.numpy_helper.from_array(values[name], name))
        else:
            ports.append(port_for(name, values[name]))
            shapes[name] = values[name].shape
    outputs = [
        port_for(name, values[name]) if name in values else package_.ValueInfoProto(name=name)
        for name in made
        if name not in read
    ]
    model = package_.helper.make_model(
        package_.helper.make_graph(nodes, "reduced", ports, outputs, weights),
        opset_imports=onnx.model.opset_import,
        ir_version=max(onnx.model.ir_version, 4),  # Before that, initializers had to be inputs.
        functions=onnx.model.functions,
    )
    return replace(onnx, model=model, shapes=shapes)


def _graphs_in(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _read_by(node: Any) -> list[str]:
    """The tensors that a node reads, also from inside its branches or its body."""
    inner = (each for graph in _graphs_in(node) for each in graph.node)
    return [*filter(None, node.input), *(name for each in inner for name in _read_by(each))]


def _stored_in(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        yield from (tensor for inner in _graphs_in(node) for tensor in _stored_in(inner))

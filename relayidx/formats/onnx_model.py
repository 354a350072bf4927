"""ONNX models, with output shapes inferred by onnx-shape-inference."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from relayidx.errors import Note, RelayIdxError, shortened
from relayidx.formats.result import Signature
from relayidx.graph.ports import Port
from relayidx.ir.dims import bound_shapes
from relayidx.ir.types import Dim

_ALIAS = re.compile(r"\brelayidx_\d+\b")


@dataclass(frozen=True, slots=True)
class Layer:
    """A node of the graph, under the name that TVM's importer writes into spans."""

    name: str
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True, slots=True)
class Layers:
    """A model's wiring, by the names of its tensors."""

    inputs: list[str]
    layers: list[Layer]
    outputs: list[str]


def layers_of(stream: BinaryIO, name: str) -> Layers:
    graph, unnamed = _proto(stream, name).graph, Counter[str]()
    layers = []
    for node in graph.node:
        layers.append(
            Layer(
                node.name or f"{node.op_type}_{unnamed[node.op_type]}",
                [*node.input],
                [*node.output],
            )
        )
        unnamed[node.op_type] += not node.name
    return Layers([e.name for e in graph.input], layers, [e.name for e in graph.output])


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise RelayIdxError(
            f"reading ONNX needs the onnx extra ({error}); "
            'in a clone of relayidx: pip install ".[onnx]"'
        ) from None
    except Exception as error:  # These libraries raise all manner of exceptions for a bad model.
        raise RelayIdxError(
            f"{name} is a damaged ONNX model: {shortened(str(error), 200)}"
        ) from None


def _proto(stream: BinaryIO, name: str) -> Any:
    with _reading(name):
        import onnx

        proto = onnx.load_model_from_string(stream.read())  # So no external data is opened.
        if not proto.graph.output or not proto.opset_import:
            raise ValueError("it has no outputs or no opset")
    return proto


def read(stream: BinaryIO, name: str, dims: Mapping[str, int]) -> Signature:
    proto = _proto(stream, name)
    with _reading(name):
        import onnx_ir
        from onnx_shape_inference import infer_symbolic_shapes

        model = onnx_ir.from_proto(proto)
    graph = model.graph
    declared = [_port(value, {}) for value in graph.outputs]
    inputs = [replace(_port(v, {}), is_weight=v.name in graph.initializers) for v in graph.inputs]
    shapes = bound_shapes({p.name or "": p.shape for p in inputs if p.shape is not None}, dims)
    inputs = [replace(port, shape=shapes.get(port.name or "")) for port in inputs]
    aliases = _prepare(graph, shapes, onnx_ir)
    try:
        infer_symbolic_shapes(model, warn_on_missing=False)
    except Exception as error:
        raise RelayIdxError(
            f"{name}: its shapes do not fit: {shortened(str(error), 400)}"
        ) from None

    outputs, notes = [], []
    for value, written in zip(graph.outputs, declared, strict=True):
        port = _port(value, aliases, only_aliases=True)
        if port.shape is None and written.shape is not None:
            shape = tuple(
                dims.get(dim, dim) if isinstance(dim, str) else dim for dim in written.shape
            )
            port = replace(written, shape=shape, hint="declared")
            notes.append(
                Note(None, f"the shape of {shortened(port.name or '')} is declared, not inferred")
            )
        outputs.append(port)
    return Signature("onnx", inputs, outputs, notes)


def _prepare(graph: Any, shapes: Mapping[str, tuple[Dim, ...]], ir: Any) -> dict[str, str]:
    """Clear shapes that may be stale, and give dims names that inference can do algebra with."""
    for node in graph.all_nodes():
        for value in node.outputs:
            value.shape = None
    for value in graph.initializers.values():
        if isinstance(value.const_value, ir.ExternalTensor):
            value.shape, value.dtype = value.const_value.shape, value.const_value.dtype
            value.const_value = None
    symbols = dict.fromkeys(
        dim for shape in shapes.values() for dim in shape if isinstance(dim, str)
    )
    alias: dict[Dim, Dim] = {symbol: f"relayidx_{n}" for n, symbol in enumerate(symbols)}
    for value in graph.inputs:
        if value.name in shapes:
            value.shape = ir.Shape([alias.get(dim, dim) for dim in shapes[value.name]])
    return {str(new): str(old) for old, new in alias.items()}


def _port(value: Any, aliases: Mapping[str, str], *, only_aliases: bool = False) -> Port:
    if value.type is not None and type(value.type).__name__ != "TensorType":
        return Port(value.name, hint=str(value.type))
    known = value.dtype is not None and value.dtype.name not in ("UNDEFINED", "STRING")
    dtype = value.dtype.numpy().name if known else "string" if value.dtype else None
    if value.shape is None:
        return Port(value.name, dtype)
    return Port(value.name, dtype, tuple(_dim(dim, aliases, only_aliases) for dim in value.shape))


def _dim(dim: Any, aliases: Mapping[str, str], only_aliases: bool) -> Dim:
    if isinstance(dim, int):
        return dim if dim >= 0 else None
    text = dim.value
    if not text or text in ("?", "-1", "None"):
        return None
    if text.isdecimal() and len(text) < 20:
        return int(text)
    if not only_aliases:
        return str(text)
    if re.search(r"\b[^\W\d]\w*\b(?!\()", _ALIAS.sub("", text)):  # A name that inference made up.
        return None
    if text in aliases:
        return aliases[text]

    def named(found: re.Match[str]) -> str:
        symbol = aliases[found[0]]
        return symbol if symbol.isidentifier() else f"({symbol})"

    return _ALIAS.sub(named, text)

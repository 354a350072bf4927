"""A model as ONNX, whose tensors have the printer's numbers as their names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, BinaryIO

from relayidx.edit.tap import Tapped
from relayidx.errors import RelayIdxError
from relayidx.files import Content, PathLike, require_ending, write_together
from relayidx.graph.module import Module

_LARGEST_FILE = 2**31 - 1  # Protobuf's limit.
_INLINE_BYTES = 1024  # Shapes and scales stay in the model, where shape inference can read them.
_ALIGNMENT = 4096  # ONNX asks for whole pages, so that a runtime can map the weights.


def to_onnx(model: Module | Tapped, params: Mapping[str, Any] | None = None) -> Any:
    """Convert a model to ONNX, without TVM. The tensor of %13 is called "%13".

    Whatever cannot be converted is listed in one error. It needs the onnx extra.

    Args:
        model: A Module, or what ``debug.extract`` or ``debug.tap`` gives.
        params: Arrays by name, for inputs that are weights. They become constants.

    Returns:
        An ``onnx.ModelProto``. Its ``doc_string`` has a line for each note.

    >>> model = relayidx.to_onnx(relayidx.load("samples/cnn/model.relay"))
    >>> [node.op_type for node in model.graph.node if "%12" in node.output]
    ['Conv']
    """
    try:
        from relayidx.formats.onnx_graph import converted
    except ImportError as error:
        raise RelayIdxError(
            f"writing ONNX needs the onnx extra ({error}); "
            'in a clone of relayidx: pip install ".[onnx]"'
        ) from None
    return converted(model, params or {})


def save_onnx(model: Any, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write an ONNX model whole or not at all. Past 2 GB, its weights go to ``path`` + ".data".

    Args:
        model: An ``onnx.ModelProto``, which stays as it is.
        path: The file to write.
        inputs: Files that must not be replaced.

    >>> model = relayidx.to_onnx(relayidx.load("samples/cnn/model.relay"))
    >>> relayidx.save_onnx(model, "model.onnx")
    """
    require_ending(name := os.fspath(path), "ONNX")
    weights, files = model.graph.initializer, dict[str, Content]()
    # The rest of a model takes little, and this leaves it room.
    if sum(len(each.raw_data) for each in weights) > _LARGEST_FILE * 0.95:
        model, places = _without_weights(model, f"{os.path.basename(name)}.data")
        files[f"{name}.data"] = partial(_write_weights, places)
    write_together({name: model.SerializeToString(), **files}, inputs=inputs)


def _without_weights(model: Any, location: str) -> tuple[Any, list[tuple[int, Any]]]:
    """A copy that refers to another file, and the offset of each weight there."""
    graph = _copy(model.graph, without="initializer")
    places, offset = [], 0
    for weight in model.graph.initializer:
        if (length := len(weight.raw_data)) <= _INLINE_BYTES:
            graph.initializer.append(weight)
            continue
        reference = _copy(weight, without="raw_data")
        reference.data_location = reference.EXTERNAL
        for key, value in {"location": location, "offset": offset, "length": length}.items():
            reference.external_data.add(key=key, value=str(value))
        graph.initializer.append(reference)
        places.append((offset, weight))
        offset += length + -length % _ALIGNMENT
    return _copy(model, without="graph", graph=graph), places


def _copy(message: Any, without: str, **others: Any) -> Any:
    kept = {field.name: value for field, value in message.ListFields() if field.name != without}
    return type(message)(**kept, **others)


def _write_weights(places: list[tuple[int, Any]], stream: BinaryIO) -> None:
    for offset, weight in places:
        stream.seek(offset)
        stream.write(weight.raw_data)

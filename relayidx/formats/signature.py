"""A model's inputs and outputs, whatever its format, without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

from relayidx.errors import Note, RelayIdxError, counted, shortened
from relayidx.files import PathLike, open_binary, seekable
from relayidx.formats import graph_json, relay_text
from relayidx.formats.result import Signature
from relayidx.graph.ports import Port
from relayidx.ir.types import shape_text
from relayidx.tensors import PARAMS_MAGIC, TensorStream
from relayidx.text import decoding
from relayidx.text.reader import Nth, TorchScriptError

__all__ = ["Signature", "signature"]

_SNIFFED = 1 << 16
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh9")
_KNOWN = "Relay text, TVM graph JSON, a tvmc archive, TorchScript or ONNX"


def signature(
    path: PathLike,
    *,
    params: PathLike | None = None,
    names_from: PathLike | Sequence[str] | None = None,
    dims: Mapping[str, int] | None = None,
    strict: bool = False,
    nth: Nth = None,
) -> Signature:
    """The inputs and outputs of a model file; its format is told by its content.

    ``params`` is the file that says which inputs are weights. ``names_from`` names the outputs: an
    ONNX model, Relay text, or the names themselves. ``dims`` gives sizes to the inputs' open dims.
    """
    with open_binary(path) as stream:
        return of_stream(stream, os.fspath(path), params, names_from, dims or {}, strict, nth)


def of_stream(
    stream: BinaryIO,
    name: str,
    params: PathLike | None,
    names_from: PathLike | Sequence[str] | None,
    dims: Mapping[str, int],
    strict: bool,
    nth: Nth,
) -> Signature:
    found = _read(seekable(stream), name, dims, strict, nth)
    if params is not None:
        with open_binary(params) as weights:
            found = graph_json.with_weights(
                found, TensorStream(seekable(weights), os.fspath(params)).params()
            )
    if names_from is not None:
        found = _with_names(found, names_from)
    if strict and found.notes:
        raise RelayIdxError(f"{name}: refused in strict mode: {found.notes[0]}")
    return found


def _read(
    stream: BinaryIO, name: str, dims: Mapping[str, int], strict: bool, nth: Nth
) -> Signature:
    head = stream.read(_SNIFFED)
    stream.seek(0)
    if re.match(
        rb"\x08[\x01-\x40][\x12\x1a\x22\x28\x32\x3a\x42]", head
    ):  # ir_version, then a field.
        from relayidx.formats import onnx_model

        return onnx_model.read(stream, name, dims)
    if name.lower().endswith(".sentis"):
        raise RelayIdxError(f"{name} is in Unity's own format; pass the ONNX file it was made from")
    if head.startswith(PARAMS_MAGIC):
        raise RelayIdxError(f"{name} holds only weights; pass the graph, and this file as --params")
    if head.startswith(b"PK\x03\x04"):
        from relayidx.formats import torch_archive

        return _fixed(torch_archive.read(stream, name), dims)
    if head[257:262] == b"ustar" or head.startswith(_COMPRESSED):
        return _fixed(graph_json.read_archive(stream, name), dims)
    try:
        given = decoding.from_stream(stream, name)
    except decoding.NotTextError:
        raise RelayIdxError(f"{name} is damaged, or is not {_KNOWN}") from None
    text = given.source.text
    if re.match(r'\s*\{\s*"(?:nodes|arg_nodes|heads|attrs|node_row_ptr)"', text):
        return _fixed(graph_json.read(text, name), dims)
    try:
        return relay_text.read(given, dims, strict, nth)
    except TorchScriptError:
        from relayidx.formats.torch_graph import TorchGraph

        return _fixed(TorchGraph(given.source).signature(), dims)


def _fixed(found: Signature, dims: Mapping[str, int]) -> Signature:
    if dims:
        raise RelayIdxError(f"sizes for dims apply to Relay text and ONNX, not to {found.format}")
    return found


def _with_names(found: Signature, source: PathLike | Sequence[str]) -> Signature:
    named, where = _named_outputs(source)
    outputs = found.outputs
    if outputs is None or named is None:
        raise RelayIdxError("cannot name the outputs: the text stops before its result")
    if len(named) != len(outputs):
        raise RelayIdxError(
            f"{where} has {counted(len(named), 'output')}, but the model has {len(outputs)}"
        )
    for position, (ours, theirs) in enumerate(zip(outputs, named, strict=True)):
        if not _may_be_equal(ours, theirs):
            raise RelayIdxError(
                f"output {position} is {shape_text(ours.shape)} in the model, "
                f"but {shape_text(theirs.shape)} in {where}"
            )
    merged = [
        replace(ours, name=theirs.name or ours.name, hint=ours.hint or theirs.hint)
        for ours, theirs in zip(outputs, named, strict=True)
    ]
    if found.format in ("graph-json", "tvmc"):  # A compiled graph has no indices of its own.
        merged = [
            replace(port, index=theirs.index, field=theirs.field)
            for port, theirs in zip(merged, named, strict=True)
        ]
    nameless = [] if any(port.name for port in named) else [Note(None, f"{where} names no outputs")]
    return replace(found, outputs=merged, notes=found.notes + nameless)


def _named_outputs(source: PathLike | Sequence[str]) -> tuple[list[Port] | None, str]:
    if isinstance(source, str) and not os.path.exists(source):
        is_a_file = re.search(r"\.(?:onnx|relay|txt|json|pt|tar)$", source) and "," not in source
        source = source if is_a_file else source.split(",")
    if isinstance(source, str | os.PathLike):
        return signature(source).outputs, os.fspath(source)
    return [Port(name.strip()) for name in source], f"the list `{shortened(','.join(source))}`"


def _may_be_equal(a: Port, b: Port) -> bool:
    if a.shape is None or b.shape is None:
        return True
    sizes = (
        pair
        for pair in zip(a.shape, b.shape, strict=False)
        if all(isinstance(d, int) for d in pair)
    )
    return len(a.shape) == len(b.shape) and all(x == y for x, y in sizes)

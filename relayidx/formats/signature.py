"""A model's inputs and outputs, whatever its format, without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike, open_binary, seekable
from relayidx.formats import detection
from relayidx.formats.merging import with_names, with_weights
from relayidx.formats.model_file import ModelFile, Signature
from relayidx.graph.ports import Port
from relayidx.tensors import TensorStream
from relayidx.text.reader import Nth
from relayidx.words import shortened

__all__ = ["Signature", "signature"]

Names = PathLike | Sequence[str]


def signature(
    path: PathLike,
    *,
    params: PathLike | None = None,
    names_from: Names | None = None,
    dims: Mapping[str, int] | None = None,
    strict: bool = False,
    nth: Nth = None,
) -> Signature:
    """The inputs and outputs of a model file; its format is told by its content.

    ``params`` is the file that says which inputs are weights. ``names_from`` names the outputs: an
    ONNX model, Relay text, or the names themselves. ``dims`` gives sizes to the inputs' open dims.
    """
    with open_binary(path) as stream:
        file = ModelFile(seekable(stream), os.fspath(path), dims or {}, strict, nth)
        return signature_of(file, params, names_from)


def signature_of(file: ModelFile, params: PathLike | None, names_from: Names | None) -> Signature:
    found = detection.read(file)
    if params is not None:
        with open_binary(params) as weights:
            found = with_weights(found, TensorStream(seekable(weights), os.fspath(params)).params())
    if names_from is not None:
        found = _named(found, names_from)
    if file.strict and found.notes:
        raise RelayIdxError(f"{file.name}: refused in strict mode: {found.notes[0]}")
    return found


def _named(found: Signature, source: Names) -> Signature:
    if isinstance(source, str) and not os.path.exists(source):
        is_a_file = re.search(r"\.(?:onnx|relay|txt|json|pt|tar)$", source) and "," not in source
        source = source if is_a_file else source.split(",")
    if not isinstance(source, str | os.PathLike):
        ports = [Port(name.strip()) for name in source]
        return with_names(found, ports, f"the list `{shortened(','.join(source))}`")
    with open_binary(source) as stream:
        file = ModelFile(seekable(stream), os.fspath(source))
        theirs = detection.read(file)
        if found.format == "sentis" and any(port.dtype is None for port in found.outputs or ()):
            from relayidx.formats import sentis

            file.stream.seek(0)
            sized = replace(file, dims=sentis.sizes_for(theirs, found, file.name))
            return sentis.completed(found, detection.read(sized), file.name)
    return with_names(found, theirs.outputs, file.name)

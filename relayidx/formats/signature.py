"""A model's inputs and outputs, whatever its format, without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module

from relayidx import archives, magic
from relayidx.errors import RelayIdxError
from relayidx.files import File, PathLike, open_binary, opened, seekable
from relayidx.formats.model_file import ModelFile, Signature, with_names, with_weights
from relayidx.graph.ports import Port
from relayidx.tensors import TensorStream
from relayidx.text.reader import Nth
from relayidx.words import shortened

__all__ = ["Signature", "signature"]

Names = PathLike | Sequence[str]
# The module that reads each format. It is imported only when it is needed. The rest is text.
_READERS = {
    "onnx_model": magic.ONNX,
    "torch_archive": archives.ZIP.pattern,
    "tvm_archive": archives.TAR.pattern,
    "library": magic.LIBRARY,
    # The size of the description, and where its root table starts, just past a short vtable.
    "sentis": rb"(?s).{3}[\0-\x0f][\x08\x0c\x10\x14\x18\x1c\x20]\0\0\0(?:\0\0){0,8}[\x06\x08]\0",
}


def signature(
    path: File,
    *,
    params: PathLike | None = None,
    names_from: Names | None = None,
    dims: Mapping[str, int] | None = None,
    strict: bool = False,
    nth: Nth = None,
    function: str | None = None,
) -> Signature:
    """Read the inputs and outputs of a model, without running it.

    Args:
        path: A model of TVM, PyTorch, ONNX or Sentis. Its content tells the format.
        params: The params file, which tells the inputs that are weights.
        names_from: What names the outputs: an ONNX model, TVM's text, or the names themselves.
        dims: Sizes for the inputs' open dims, as for ``infer_types``.
        strict, nth: As for ``parse``.
        function: For Relay or Relax, the global function to read instead of main.

    Returns:
        A Signature.

    >>> relayidx.signature("samples/cnn/model.relay").inputs[0].shape
    (1, 3, 8, 8)
    """
    with opened(path) as (stream, name):
        found = _read(ModelFile(seekable(stream), name, dims or {}, strict, nth, function))
    if function is not None and found.format not in ("relay", "relax"):
        raise RelayIdxError(f"{name} is no text of Relay or Relax, so it has no function to choose")
    if params is not None:
        with open_binary(params) as weights:
            found = with_weights(found, TensorStream(seekable(weights), os.fspath(params)).params())
    if names_from is not None:
        found = _named(found, names_from)
    if strict and found.notes:
        raise RelayIdxError(f"{name}: refused in strict mode: {found.notes[0]}")
    return found


def _read(file: ModelFile) -> Signature:
    """The signature of a model in any format, which its first bytes tell."""
    head = file.stream.read(magic.SNIFFED)
    file.stream.seek(0)
    if what := magic.never_read(head):
        raise RelayIdxError(f"{file.name} is {what}")
    reader = next((name for name, start in _READERS.items() if re.match(start, head)), None)
    # Its first bytes can vary, since real files have no identifier.
    reader = reader or ("sentis" if file.name.lower().endswith(".sentis") else "texts")
    found: Signature = import_module(f"relayidx.formats.{reader}").read(file)
    return found


def _named(found: Signature, source: Names) -> Signature:
    """The signature with its outputs named after a model's file, or after a list of names."""
    if isinstance(source, str) and not os.path.exists(source):
        is_a_file = re.search(r"\.(?:onnx|relay|py|txt|json|pt|tar)$", source) and "," not in source
        source = source if is_a_file else source.split(",")
    if not isinstance(source, str | os.PathLike):
        ports = [Port(name.strip()) for name in source]
        return with_names(found, ports, f"the list `{shortened(','.join(source))}`")
    with open_binary(source) as stream:
        file = ModelFile(seekable(stream), os.fspath(source))
        theirs = _read(file)
        if found.format == "sentis" and any(port.dtype is None for port in found.outputs or ()):
            from relayidx.formats import sentis

            file.stream.seek(0)
            sized = replace(file, dims=sentis.sizes_for(theirs, found, file.name))
            return sentis.completed(found, _read(sized), file.name)
    return with_names(found, theirs.outputs, file.name)

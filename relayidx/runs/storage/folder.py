"""A device's folder, with a file for each tensor.

Sizes are checked at once, and the data is read when it is asked for.
"""

from __future__ import annotations

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.layouts import Shape
from relayidx.graph.module import Module
from relayidx.graph.ports import TensorRef
from relayidx.ir.types import TensorType
from relayidx.ops.arrays import Array
from relayidx.runs.storage.convention import Convention, Packing
from relayidx.runs.storage.files import Saved, read_npy, read_raw
from relayidx.runs.storage.keys import Keys
from relayidx.runs.storage.recorded import MisfitError, Recorded
from relayidx.tensors import from_bits, holds_bits, is_float, numpy_dtype, without_lanes
from relayidx.words import counted, shortened

ENDINGS = (".npy", ".bin", ".raw")


def is_tensor_file(path: str) -> bool:
    """Whether a name is that of a tensor's file, and not of the hidden `._` file of macOS."""
    return path.lower().endswith(ENDINGS) and not os.path.basename(path).startswith(".")


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise RelayIdxError(f"cannot read {folder}: {error.strerror}") from None


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def tensor_files(folder: str) -> list[str]:
    """The names of a folder's .npy and raw files."""
    return [name for name in names_in(folder) if is_tensor_file(name)]


def read_folder(
    folder: str, keys: Keys, convention: Convention
) -> tuple[list[Recorded], list[str]]:
    """The tensors of a device's folder, and notes on how it was read."""
    files: dict[str, Saved] = {}
    for name in (names := tensor_files(folder)):
        file = read_file(os.path.join(folder, name))
        if files.setdefault(stem_of(name), file) is not file:
            raise RelayIdxError(f"{folder} has both {files[stem_of(name)].key} and {name}")

    def may_be(stem: str, ref: TensorRef) -> bool:
        """A file that can be only one tensor must fit it, or else it needs other flags."""
        return len(keys.named(stem)) == 1 or _fits(files[stem], ref, convention)

    refs = keys.resolved(list(files), may_be)
    tensors = [
        Recorded(as_tensor(file, refs[stem], convention), *refs[stem])
        if stem in refs
        else Recorded(file, None)
        for stem, file in files.items()
    ]
    _require_whole_inputs(tensors)
    notes = []
    if others := sorted({*names_in(folder)} - {*names}):
        notes.append(f"left out the other files of {folder}: {shortened(', '.join(others))}")
    if halves := [t.saved.key for t in tensors if t.saved.held_as and not _is_npy(t.saved.key)]:
        count = counted(len(halves), "raw file")
        notes.append(f"read {count} of half the size as float16: {shortened(', '.join(halves))}")
    return tensors, notes


def _require_whole_inputs(tensors: list[Recorded]) -> None:
    """An input of half the size is more likely cut than float16, unless the layers are so too."""
    halves = [t for t in tensors if t.node and t.saved.held_as and not _is_npy(t.saved.key)]
    if halves and not any(t.node and flow.has_line(t.node) for t in halves):
        raise RelayIdxError(
            f"{halves[0].saved.key} has half the bytes that {halves[0].node} needs; "
            "if it is float16 and not cut short, save it as .npy"
        )


def read_file(path: str) -> Saved:
    """The array in one file, with the file's name as its key. A raw file is a row of bytes."""
    return replace((read_npy if _is_npy(path) else read_raw)(path), key=os.path.basename(path))


def _is_npy(path: str) -> bool:
    return path.lower().endswith(".npy")


def _fits(file: Saved, ref: TensorRef, convention: Convention) -> bool:
    try:
        as_tensor(file, ref, convention)
    except MisfitError:
        return False
    return True


def as_tensor(file: Saved, ref: TensorRef, convention: Convention) -> Saved:
    """A file's content in the shape, the layout and the data type of its node."""
    type_ = ref.type
    dims, dtype = without_lanes(type_.shape, type_.dtype) if type_ else ((None,), "")
    shape = tuple(dim for dim in dims if isinstance(dim, int))
    if shape != dims:
        if not _is_npy(file.key) or ((convention.layout or convention.align) and file.shape[2:]):
            why = "save it as .npy in the model's layout, or give a text with whole shapes"
            raise MisfitError(f"{file.key} is for {ref.node}, whose shape is not known; {why}")
        return file
    packing = convention.packing(ref, shape)
    if len(shape) == 2 and convention.align:
        # Devices differ in whether they pad the units of a dense layer; the size tells.
        padded = Packing(shape, "NC", "NC", convention.align)
        packing = padded if _stored_dtype(file, padded.stored_shape, dtype) else packing
    stored = _stored_dtype(file, packing.stored_shape, dtype)
    if stored is None:
        raise MisfitError(_misfit(file, ref, packing.stored_shape, dtype))

    def load() -> Array:
        array = file.load() if _is_npy(file.key) else file.load().view(numpy_dtype(stored))
        array = from_bits(packing.unpacked(array), dtype)
        with np.errstate(over="ignore"):
            return array.astype(_numpy(dtype), copy=False)

    is_narrower = _numpy(stored).itemsize < _numpy(dtype).itemsize
    return Saved(file.key, shape, dtype, load, stored if is_narrower else None)


def _stored_dtype(file: Saved, shape: Shape, dtype: str) -> str | None:
    """The data type of a file's elements, if it can hold such a tensor."""
    count = math.prod(shape)
    if not _is_npy(file.key):
        kinds = [dtype, "float16"] if dtype == "float32" else [dtype]
        return next((k for k in kinds if file.shape == (count * _numpy(k).itemsize,)), None)
    are_floats = is_float(_numpy(file.dtype)) and is_float(_numpy(dtype))
    has_type = are_floats or file.dtype == dtype or holds_bits(file.dtype, dtype)
    has_shape = _squeezed(file.shape) in (_squeezed(shape), (count,))
    return file.dtype if has_type and has_shape else None


def _squeezed(shape: Shape) -> Shape:
    return tuple(dim for dim in shape if dim != 1)


def _misfit(file: Saved, ref: TensorRef, shape: Shape, dtype: str) -> str:
    wanted = TensorType(shape, dtype)
    if _is_npy(file.key):
        return f"{file.key} is {TensorType(file.shape, file.dtype)}, but {ref.node} needs {wanted}"
    size = math.prod(shape) * _numpy(dtype).itemsize
    return f"{file.key} has {file.shape[0]:,} bytes, but {ref.node} needs {size:,} for {wanted}"


def _numpy(dtype: str) -> Any:
    try:
        return numpy_dtype(dtype)
    except TypeError:
        raise RelayIdxError(f"numpy cannot hold a tensor of {shortened(dtype)}") from None


def read_input(module: Module, path: str) -> dict[str, Array]:
    """The one input that a file holds, as the model has it, by its name."""
    params = module.main.params
    named = [ref.node for ref in Keys(module).named(stem_of(path)) if ref.node in params]
    if len(named or params) != 1:
        why = f"the model has {counted(len(params), 'input')}; name each file after its input"
        raise RelayIdxError(f"cannot tell which input {path} is: {why}")
    (param,) = named or params
    saved = as_tensor(read_file(path), TensorRef(param), Convention())
    _require_whole_inputs([Recorded(saved, param)])
    return {str(param): saved.load()}

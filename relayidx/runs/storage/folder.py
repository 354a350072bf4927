"""Reading a device's folder. Sizes are checked at once; the data is read when it is asked for."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.layouts import Shape
from relayidx.graph.module import Module
from relayidx.graph.ports import TensorRef
from relayidx.ir.types import TensorType
from relayidx.ops.arrays import Array
from relayidx.runs.storage import keys
from relayidx.runs.storage.convention import Convention, Packing
from relayidx.runs.storage.files import Saved, read_npy, read_raw
from relayidx.runs.storage.recorded import Recorded, mismatch
from relayidx.runs.storage.stems import Names, Stems
from relayidx.tensors import from_bits, holds_bits, is_float, numpy_dtype, without_lanes
from relayidx.words import counted, shortened

ENDINGS = (".npy", ".bin", ".raw")
_SUGGESTIONS = 3  # Sizes cannot tell layouts apart; `check` goes on from any of them by value.


class _MisfitError(RelayIdxError):
    """A file that is whole, but is not its node's tensor."""


def is_tensor_file(path: str) -> bool:
    """Hidden files are not: macOS leaves a `._` file beside each one on a foreign disk."""
    return path.lower().endswith(ENDINGS) and not os.path.basename(path).startswith(".")


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise RelayIdxError(f"cannot read {folder}: {error.strerror}") from None


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def read_folder(
    module: Module, folder: str, convention: Convention, names: Names | None = None
) -> tuple[list[Recorded], list[str]]:
    """Its tensors, and notes."""
    files = _files(folder)
    try:
        tensors = _tied(module, folder, files, convention, names)
    except _MisfitError as error:
        advice = _advice(convention, alternatives(module, folder, convention, names))
        raise mismatch(module, folder, f"{error}{advice}") from None
    _require_whole_inputs(tensors)
    notes = []
    if others := [name for name in names_in(folder) if name not in files]:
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
    """Its key is its name. A raw file is a row of bytes."""
    return replace((read_npy if _is_npy(path) else read_raw)(path), key=os.path.basename(path))


def _is_npy(path: str) -> bool:
    return path.lower().endswith(".npy")


def _tied(
    module: Module,
    folder: str,
    files: dict[str, Saved],
    convention: Convention,
    names: Names | None = None,
) -> list[Recorded]:
    stems = Stems(module, convention.keys, names)
    outputs = keys.outputs(module, [*map(stem_of, files)], folder)
    tensors: dict[TensorRef | str, Recorded] = {}
    for name, file in files.items():
        stem = stem_of(name)
        refs = [outputs[stem]] if stem in outputs else stems.meant_by(stem)
        if not refs and stem.isdecimal() and names is None:
            raise _MisfitError(f"{name} is the number of no tensor")
        if len(refs) > 1:
            refs = [ref for ref in refs if _fits(file, ref, convention)]
        if len(refs) != 1:
            tensors[name] = Recorded(file, None)
        elif (ref := refs[0]) in tensors and stem_of(tensors[ref].saved.key) == stem:
            raise RelayIdxError(f"{folder} has both {tensors[ref].saved.key} and {name}")
        else:
            tensors[name if ref in tensors else ref] = Recorded(
                as_tensor(file, ref, convention), *ref
            )
    return list(tensors.values())


def alternatives(
    module: Module, folder: str, convention: Convention, names: Names | None = None
) -> Iterator[Convention]:
    """The other conventions under which every file has the right size."""
    files = _files(folder)

    def fits(other: Convention) -> bool:
        try:
            return any(each.node for each in _tied(module, folder, files, other, names))
        except RelayIdxError:
            return False

    for paddings in convention.others():
        if (other := next(filter(fits, paddings), convention)) != convention:
            yield other


def _advice(convention: Convention, others: Iterator[Convention]) -> str:
    likeliest = list(islice(others, _SUGGESTIONS))
    if renumbered := [other for other in likeliest if other.keys != convention.keys]:
        return f"; the numbers fit as positions, with {' or '.join(map(str, renumbered))}"
    return f"; every file would fit with {' or '.join(map(str, likeliest))}" if likeliest else ""


def _files(folder: str) -> dict[str, Saved]:
    names = filter(is_tensor_file, names_in(folder))
    return {name: read_file(os.path.join(folder, name)) for name in names}


def _fits(file: Saved, ref: TensorRef, convention: Convention) -> bool:
    try:
        as_tensor(file, ref, convention)
    except _MisfitError:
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
            raise _MisfitError(f"{file.key} is for {ref.node}, whose shape is not known; {why}")
        return file
    packing = convention.packing(ref, shape)
    if len(shape) == 2 and convention.align:
        # Devices differ in whether they pad the units of a dense layer; the size tells.
        padded = Packing(shape, "NC", "NC", convention.align)
        packing = padded if _stored_dtype(file, padded.stored_shape, dtype) else packing
    stored = _stored_dtype(file, packing.stored_shape, dtype)
    if stored is None:
        raise _MisfitError(_misfit(file, ref, packing.stored_shape, dtype))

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


def read_inputs(
    module: Module, path: str, convention: Convention
) -> tuple[dict[str, Array], list[str]]:
    """The inputs in a folder, or in one file as the model has it; and notes."""
    params = module.main.params
    if os.path.isdir(path):
        tensors, notes = read_folder(module, path, convention)
        inputs = {str(t.node): t.saved.load() for t in tensors if t.node in params}
        if not inputs:
            names = shortened(", ".join(map(str, params)))
            raise RelayIdxError(f"no file in {path} has the name of an input ({names})")
        return inputs, notes
    named = [ref.node for ref in Stems(module, None).meant_by(stem_of(path)) if ref.node in params]
    if len(named or params) != 1:
        why = f"the model has {counted(len(params), 'input')}; name each file after its input"
        raise RelayIdxError(f"cannot tell which input {path} is: {why}")
    (param,) = named or params
    saved = as_tensor(read_file(path), TensorRef(param), Convention())
    _require_whole_inputs([Recorded(saved, param)])
    return {str(param): saved.load()}, []

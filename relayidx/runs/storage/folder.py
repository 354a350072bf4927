"""Reading and writing a device's folder, which has a file for each tensor.

Sizes are checked at once, and the data is read when it is asked for.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.files import Folder, PathLike, creating_folder
from relayidx.graph import flow
from relayidx.graph.layouts import Shape
from relayidx.graph.module import Module
from relayidx.graph.ports import TensorRef
from relayidx.ir.types import TensorType
from relayidx.ops.arrays import Array
from relayidx.runs.storage.convention import Convention, Packing
from relayidx.runs.storage.files import (
    Arrays,
    Saved,
    is_raw,
    is_tensor_file,
    read_npy,
    read_raw,
    read_zip,
    write_npy,
)
from relayidx.runs.storage.keys import Keys
from relayidx.runs.storage.recorded import MisfitError, Recorded, loaded
from relayidx.tensors import (
    from_bits,
    holds_bits,
    is_float,
    is_narrow_float,
    numpy_dtype,
    to_bits,
    without_lanes,
)
from relayidx.words import counted, shortened

# On most file systems. TensorFlow Lite names a fused layer after all its parts.
_LONGEST_NAME = 255


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise RelayIdxError(f"cannot read {folder}: {error.strerror}") from None


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def files_in(path: str) -> Arrays:
    """The .npy and raw files of a folder or of a zip of one, and the names of its other files."""
    if not os.path.isdir(path):
        return read_zip(path)
    names = names_in(path)
    saved = [_read_file(os.path.join(path, name)) for name in filter(is_tensor_file, names)]
    return Arrays(saved, [name for name in names if not is_tensor_file(name)])


def read_folder(
    folder: str, saved: list[Saved], keys: Keys, convention: Convention
) -> list[Recorded]:
    """The files of a device's folder, as the tensors of their nodes."""
    files: dict[str, Saved] = {}
    for file in saved:
        if files.setdefault(stem_of(file.key), file) is not file:
            raise RelayIdxError(f"{folder} has both {files[stem_of(file.key)].key} and {file.key}")

    def may_be(stem: str, ref: TensorRef) -> bool:
        try:
            _as_tensor(files[stem], ref, convention)
        except MisfitError:
            # A file that can be only one tensor must fit it, or else it needs other flags.
            return len(keys.named(stem)) == 1
        return True

    refs = keys.resolved(list(files), may_be)
    return [
        Recorded(_as_tensor(file, refs[stem], convention), *refs[stem])
        if stem in refs
        else Recorded(file, None)
        for stem, file in files.items()
    ]


def is_half(tensor: Recorded) -> bool:
    """Whether it is from a raw file of half the size, which does not tell its own type."""
    return bool(tensor.node and tensor.saved.held_as) and is_raw(tensor.saved.key)


def _read_file(path: str) -> Saved:
    """The array in one file, with the file's name as its key. A raw file is a row of bytes."""
    return read_raw(path) if is_raw(path) else read_npy(path)


def _as_tensor(file: Saved, ref: TensorRef, convention: Convention) -> Saved:
    """A file's content in the shape, the layout and the data type of its node."""
    type_ = ref.type
    dims, dtype = without_lanes(type_.shape, type_.dtype) if type_ else ((None,), "")
    shape = tuple(dim for dim in dims if isinstance(dim, int))
    if shape != dims:
        if is_raw(file.key) or ((convention.layout or convention.align) and file.shape[2:]):
            why = "save it as .npy in the model's layout, or give a text with whole shapes"
            raise MisfitError(f"{file.key} is for {ref.node}, whose shape is not known; {why}")
        return file
    packings = [convention.packing(ref, shape)]
    if len(shape) == 2 and convention.align:
        # Devices differ in whether they pad the units of a dense layer; the size tells.
        packings.insert(0, Packing(shape, "NC", "NC", convention.align))
    ways = product(_stored_dtypes(file, dtype, convention.precision), packings)
    fitting = (way for way in ways if _holds(file, way[1].stored_shape, way[0]))
    stored, packing = next(fitting, ("", packings[-1]))
    if not stored:
        raise MisfitError(_misfit(file, ref, packing.stored_shape, dtype))

    def load() -> Array:
        is_bits = is_raw(file.key) or stored != file.dtype
        array = file.load().view(numpy_dtype(stored)) if is_bits else file.load()
        array = from_bits(packing.unpacked(array), dtype)
        with np.errstate(over="ignore"):
            return array.astype(_numpy(dtype), copy=False)

    is_cast = stored != dtype and not holds_bits(stored, dtype)
    return Saved(file.key, shape, dtype, load, stored if is_cast else None)


def _stored_dtypes(file: Saved, dtype: str, precision: str | None) -> list[str]:
    """The types that a file's elements may have for a tensor of ``dtype``, the likeliest first."""
    if not is_raw(file.key):
        are_floats = is_float(_numpy(file.dtype)) and is_float(_numpy(dtype))
        if (file.dtype, dtype, precision) == ("uint16", "float32", "bfloat16"):
            return ["bfloat16"]
        has_type = are_floats or file.dtype == dtype or holds_bits(file.dtype, dtype)
        return [file.dtype] if has_type else []
    if dtype == "float32":
        return [precision, dtype] if precision else [dtype, "float16"]
    return [dtype, "float32"] if is_narrow_float(_numpy(dtype)) else [dtype]


def _holds(file: Saved, shape: Shape, dtype: str) -> bool:
    """Whether a file has the bytes of such a tensor, or else its shape or one flat row of it."""
    if is_raw(file.key):
        return file.shape == (math.prod(shape) * _numpy(dtype).itemsize,)
    return _squeezed(file.shape) in (_squeezed(shape), (math.prod(shape),))


def _squeezed(shape: Shape) -> Shape:
    return tuple(dim for dim in shape if dim != 1)


def _misfit(file: Saved, ref: TensorRef, shape: Shape, dtype: str) -> str:
    wanted = TensorType(shape, dtype)
    if not is_raw(file.key):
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
    saved = _as_tensor(_read_file(path), TensorRef(param), Convention())
    if is_half(Recorded(saved, param)):  # With no layer beside it, nothing tells its type.
        why = "if it is float16 and not cut short, save it as .npy"
        raise RelayIdxError(f"{saved.key} has half the bytes that {param} needs; {why}")
    return {str(param): saved.load()}


def write_folder(
    module: Module,
    tensors: Iterable[Recorded],
    folder: PathLike,
    format: str,
    convention: Convention,
) -> list[TensorRef]:
    """Write a file for each tensor that the convention has a name for, and return those."""
    keys, written = Keys(module, convention.keys), dict[TensorRef, str]()
    with creating_folder(folder) as draft:
        for tensor in tensors:
            if (ref := tensor.ref) and ref not in written and (key := keys.of(ref)):
                packing = convention.packing(ref, tensor.saved.shape)
                written[ref] = write_tensor(draft, keys.stem_for(key), format, tensor, packing)
        if not written:
            raise RelayIdxError(f"there is no value to write with {convention}")
    return list(written)


def write_tensor(folder: Folder, stem: str, format: str, tensor: Recorded, packing: Packing) -> str:
    """Write one tensor as an ``npy`` or a raw ``bin`` file, and return the file's name."""
    if format not in ("bin", "npy"):
        raise RelayIdxError(f"the format is bin or npy, not {format}")
    # A device that reads an .npy seldom looks at its `fortran_order`.
    array = np.asarray(packing.packed(loaded(tensor)), order="C")
    name, is_named = f"{stem}.{format}", tensor.node and flow.is_named(tensor.node)
    if len(os.path.basename(name).encode()) > _LONGEST_NAME:
        how = "write an .npz" if is_named else "use {index}"
        raise RelayIdxError(f"the name for {tensor.node} is too long for a file; {how}")
    if name in folder:  # Some file systems take `a` and `A` for one name.
        how = "add {step} to the keys, or write an .npz" if is_named else "add {index} to the keys"
        raise RelayIdxError(f"two tensors would be called {name}; {how}")
    folder.write(name, partial(write_npy, array) if format == "npy" else to_bits(array).tobytes())
    return name

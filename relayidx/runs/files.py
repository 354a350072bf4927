"""The files of a run. Headers are read at once; a tensor's data only when it is asked for."""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from relayidx.errors import RelayIdxError, shortened
from relayidx.files import open_binary, replacing, require_regular
from relayidx.tensors import PARAMS_MAGIC, StoredTensor, TensorStream, to_bits, tvm_dtype

if TYPE_CHECKING:
    from relayidx.tensors import Array

_BEST_DEFLATE_RATIO = 1032


@dataclass(frozen=True, slots=True)
class Saved:
    key: str
    shape: tuple[int, ...]
    dtype: str
    load: Callable[[], Array]


def in_memory(key: str, array: Array) -> Saved:
    return Saved(key, array.shape, tvm_dtype(array.dtype), lambda: array)


def read_arrays(path: str) -> list[Saved]:
    """An .npz, or TVM's params file."""
    require_regular(path, "tensors are read one at a time")
    with open_binary(path) as stream:
        is_params = stream.read(len(PARAMS_MAGIC)) == PARAMS_MAGIC
    return read_params(path) if is_params else read_npz(path)


def write_npz(path: str, arrays: Iterable[tuple[str, Array]], inputs: Iterable[str] = ()) -> None:
    """One array at a time, which ``np.savez`` cannot do."""
    import numpy as np

    with replacing(path, inputs) as stream, zipfile.ZipFile(stream, "w") as archive:
        for key, array in arrays:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, to_bits(array), allow_pickle=False)


def read_params(path: str) -> list[Saved]:
    def load(stored: StoredTensor) -> Array:
        with open_binary(path) as stream:
            array = TensorStream(stream, path).array(stored)
        return array.astype("float32") if stored.dtype == "bfloat16" else array

    with open_binary(path) as stream:
        table = TensorStream(stream, path).params()
    return [Saved(key, t.shape, t.dtype, partial(load, t)) for key, t in table.items()]


def read_npz(path: str) -> list[Saved]:
    import numpy as np

    def load(member: zipfile.ZipInfo) -> Array:
        # Opened by its entry, not by name: reading the directory for each tensor is quadratic.
        with _checked(path), archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    open_binary(path).close()
    saved = []
    with _checked(path):
        archive = zipfile.ZipFile(path)  # Closes when the last tensor that needs it is dropped.
        for member in archive.infolist():
            with archive.open(member) as stream:
                shape, dtype = _header(stream)
                size = stream.tell() + math.prod(shape) * dtype.itemsize
            name = member.filename.removesuffix(".npy")
            if dtype.kind not in "biuf":
                raise ValueError(f"`{name}` holds {dtype}, not numbers")
            most = min(member.compress_size, os.path.getsize(path)) * _BEST_DEFLATE_RATIO
            if min(shape, default=0) < 0 or size != member.file_size or size > most:
                raise ValueError(f"`{name}` claims the shape {shape}, which its data does not fill")
            saved.append(Saved(name, shape, dtype.name, partial(load, member)))
    return saved


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], Any]:
    from numpy.lib import format as npy

    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


@contextmanager
def _checked(path: str) -> Iterator[None]:
    from tokenize import TokenError

    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
        TokenError,
    ) as error:
        why = shortened(str(error), 200)
        raise RelayIdxError(
            f"{path} is truncated, damaged or not an .npz of tensors: {why}"
        ) from None


def read_json(path: str) -> Any:
    with open_binary(path) as stream:
        try:
            return json.loads(stream.read())
        except (ValueError, RecursionError) as error:
            raise RelayIdxError(f"{path} is truncated or is not JSON: {error}") from None

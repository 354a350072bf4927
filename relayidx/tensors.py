"""TVM's binary tensor and params encodings. Sizes are checked before anything is allocated."""

from __future__ import annotations

import io
import math
import struct
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

from relayidx.errors import RelayIdxError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

PARAMS_MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_TENSOR_MAGIC = 0xDD5E40F096B4A13F
_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_MAX_RANK = 32


@dataclass(frozen=True, slots=True)
class StoredTensor:
    """Where a tensor's data lies in a stream, and what it holds."""

    shape: tuple[int, ...]
    dtype: str
    offset: int
    size: int


class TensorStream:
    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream = stream
        self._name = name
        self._end = stream.seek(0, io.SEEK_END)
        stream.seek(0)

    def params(self) -> dict[str, StoredTensor]:
        """The table of a ``save_param_dict`` file; no tensor's data is read."""
        if self._take(16)[:8] != PARAMS_MAGIC:
            raise RelayIdxError(f"{self._name} is not a TVM params file")
        names = [self._take(self._count()).decode(errors="replace") for _ in range(self._count())]
        if self._count() != len(names):
            raise self._damaged("its names and tensors differ in number")
        return {name: self.next_tensor() for name in names}

    def next_tensor(self) -> StoredTensor:
        tensor = self.header()
        self._stream.seek(self._require(tensor.size) + tensor.size)
        return tensor

    def header(self) -> StoredTensor:
        magic, _, _, _, rank, code, bits, lanes = self._unpack("<QQiiiBBH")
        if magic != _TENSOR_MAGIC or not 0 <= rank <= _MAX_RANK:
            raise self._damaged("no tensor starts here")
        *shape, size = self._unpack(f"<{rank + 1}q")
        if min(shape, default=0) < 0 or size != math.prod(shape) * ((bits * lanes + 7) // 8):
            raise self._damaged(f"a tensor of shape {tuple(shape)} claims {size} bytes")
        dtype = "bool" if (code, bits) == (1, 1) else f"{_TYPE_CODES.get(code, 'custom')}{bits}"
        offset = self._stream.tell()
        return StoredTensor(tuple(shape), dtype + (f"x{lanes}" if lanes > 1 else ""), offset, size)

    def array(self, tensor: StoredTensor) -> Array:
        import numpy as np

        self._stream.seek(tensor.offset)
        data = bytearray(self._take(tensor.size))
        if tensor.dtype == "bfloat16":  # numpy has none; it is the top half of a float32.
            widened = np.frombuffer(data, "<u2").astype("<u4") << 16
            return np.asarray(widened.view("<f4")).reshape(tensor.shape)
        try:
            dtype = np.dtype(tensor.dtype).newbyteorder("<")
            return np.frombuffer(data, dtype).reshape(tensor.shape)
        except (TypeError, ValueError):
            raise RelayIdxError(
                f"{self._name}: numpy cannot hold a {tensor.dtype} tensor"
            ) from None

    def _count(self) -> int:
        (count,) = self._unpack("<Q")
        self._require(count)
        return count

    def _unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _take(self, size: int) -> bytes:
        self._require(size)
        return self._stream.read(size)

    def _require(self, size: int) -> int:
        offset = self._stream.tell()
        if size > self._end - offset:
            raise RelayIdxError(
                f"{self._name} is truncated: {size:,} bytes are needed at byte {offset:,}, "
                f"but it ends at byte {self._end:,}"
            )
        return offset

    def _damaged(self, why: str) -> RelayIdxError:
        return RelayIdxError(f"{self._name} is damaged near byte {self._stream.tell():,}: {why}")

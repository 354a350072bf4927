"""TVM's tar archives: those of ``tvmc`` and ``export_library``, and the Model Library Format."""

from __future__ import annotations

import io
import re
from dataclasses import replace
from typing import IO

from relayidx.archives import open_tar
from relayidx.errors import RelayIdxError
from relayidx.formats import graph_json, library, model_library
from relayidx.formats.model_file import ModelFile, Signature
from relayidx.magic import VM_EXECUTABLE

_NOT_READ = {
    "model.json": "a model from TVMCModel.save; pass TVMCModel(model_path=...).mod.astext()",
    "lib.so": VM_EXECUTABLE,
    "lib.tar": VM_EXECUTABLE,
}


def read(file: ModelFile) -> Signature:
    with open_tar(file.stream, file.name) as archive:
        if "metadata.json" in archive.members:
            return model_library.read(archive, file)
        if "mod.json" in archive.members:
            file.require_no_sizes("a tvmc archive")
            return replace(graph_json.of_archive(archive, "mod.json", "mod.params"), format="tvmc")
        if "devc.o" in archive.members:
            return library.read(replace(file, stream=archive.open("devc.o")))
        if "devc.c" in archive.members:  # The same bytes, from a target without LLVM.
            return library.read(replace(file, stream=_array_in(archive.open("devc.c"))))
        known = (what for member, what in _NOT_READ.items() if member in archive.members)
        what = next(known, "an archive without mod.json or metadata.json, so not a model of TVM's")
        raise RelayIdxError(f"{file.name} is {what}")


def _array_in(source: IO[bytes]) -> IO[bytes]:
    """The bytes that a C file spells as ``0x47,0x72,``."""
    data = io.BytesIO()
    while lines := source.readlines(1 << 20):
        rows = re.findall(rb"(?m)^\s*((?:0x[0-9a-f]{2},? ?)+)", b"".join(lines))
        data.write(bytes.fromhex(b"".join(rows).replace(b"0x", b"").replace(b",", b"").decode()))
    return data

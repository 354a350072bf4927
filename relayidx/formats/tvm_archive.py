"""TVM's tar archives: those of ``tvmc`` and ``export_library``, and the Model Library Format."""

from __future__ import annotations

from dataclasses import replace

from relayidx.archives import open_tar
from relayidx.errors import RelayIdxError
from relayidx.formats import graph_json, library, model_library
from relayidx.formats.detection import VM_EXECUTABLE
from relayidx.formats.model_file import ModelFile, Signature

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
        known = (what for member, what in _NOT_READ.items() if member in archive.members)
        what = next(known, "an archive without mod.json or metadata.json, so not a model of TVM's")
        raise RelayIdxError(f"{file.name} is {what}")

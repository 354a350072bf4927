"""TVM's tar archives: those of ``tvmc`` and ``export_library``, and the Model Library Format."""

from __future__ import annotations

from dataclasses import replace

from relayidx.archives import Archive, open_tar
from relayidx.errors import RelayIdxError
from relayidx.formats import graph_json, library, model_library
from relayidx.formats.detection import VM_EXECUTABLE
from relayidx.formats.merging import with_weights
from relayidx.formats.model_file import ModelFile, Signature
from relayidx.tensors import TensorStream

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
            return _of_tvmc(archive)
        if "devc.o" in archive.members:
            return library.read(replace(file, stream=archive.open("devc.o")))
        known = (what for member, what in _NOT_READ.items() if member in archive.members)
        what = next(known, "an archive without mod.json or metadata.json, so not a model of TVM's")
        raise RelayIdxError(f"{file.name} is {what}")


def _of_tvmc(archive: Archive) -> Signature:
    found = graph_json.of_bytes(archive.read("mod.json"), archive.name_of("mod.json"))
    if "mod.params" in archive.members:
        weights = TensorStream(archive.open("mod.params"), archive.name_of("mod.params"))
        found = with_weights(found, weights.params())
    return replace(found, format="tvmc")

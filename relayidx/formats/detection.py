"""Which format a file has, by its first bytes."""

from __future__ import annotations

import os
import re
from importlib import import_module

from relayidx import archives
from relayidx.errors import RelayIdxError
from relayidx.files import open_binary
from relayidx.formats.model_file import ModelFile, Signature
from relayidx.tensors import PARAMS_MAGIC

_SNIFFED = 512
VM_EXECUTABLE = (
    "a Relay VM executable, which stores no shapes; pass the Relay text that was compiled"
)

# The module that reads each format. It is imported only when it is needed. The rest is text.
_READERS = {
    "onnx_model": rb"\x08[\x01-\x40][\x12\x1a\x22\x28\x32\x3a\x42]",  # ir_version, then a field.
    "torch_archive": archives.ZIP.pattern,
    "tvm_archive": archives.TAR.pattern,
    "library": rb"\x7fELF|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ\x90\0",  # Linux, macOS, Windows.
    # The size of the description, and where its root table starts, just past a short vtable.
    "sentis": rb"(?s).{3}[\0-\x0f][\x08\x0c\x10\x14\x18\x1c\x20]\0\0\0(?:\0\0){0,8}[\x06\x08]\0",
}
_NOT_READ = {
    re.escape(PARAMS_MAGIC): "a file of weights alone; pass the graph, and this file as --params",
    rb"(?s).{4}TFL3": "a TFLite model; pass the Relay text that relay.frontend.from_tflite gives",
    rb"(?s).{4}ET\d\d": "an ExecuTorch program; pass the .pt2 file that torch.export.save writes",
    re.escape(b"\x1d\x15\x14B/\xde%\xd2"): VM_EXECUTABLE,
    rb'\s*\{\s*"root":\s*\d': "JSON from tvm.ir.save_json; pass tvm.ir.load_json(text).astext()",
}


def is_onnx(path: str) -> bool:
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    with open_binary(path) as stream:
        return bool(re.match(_READERS["onnx_model"], stream.read(_SNIFFED)))


def read(file: ModelFile) -> Signature:
    head = file.stream.read(_SNIFFED)
    file.stream.seek(0)
    for start, what in _NOT_READ.items():
        if re.match(start, head):
            raise RelayIdxError(f"{file.name} is {what}")
    reader = next((name for name, start in _READERS.items() if re.match(start, head)), None)
    # Its first bytes can vary, since real files have no identifier.
    reader = reader or ("sentis" if file.name.lower().endswith(".sentis") else "texts")
    found: Signature = import_module(f"relayidx.formats.{reader}").read(file)
    return found

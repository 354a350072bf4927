"""TorchScript ``.pt`` archives. Pickles are only disassembled, and source is only parsed."""

from __future__ import annotations

import ast
import pickletools
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from relayidx.errors import RelayIdxError, shortened
from relayidx.formats.result import Signature
from relayidx.formats.torch_graph import DTYPES
from relayidx.graph.ports import Port

_LARGEST_MEMBER = 64 << 20
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    ValueError,
    SyntaxError,
    MemoryError,
)


def read(stream: BinaryIO, name: str) -> Signature:
    try:
        with zipfile.ZipFile(stream) as zipped:
            return _Archive(zipped, name).signature()
    except _DAMAGE as error:
        why = shortened(str(error), 120)
        raise RelayIdxError(f"{name} is damaged, or is not a TorchScript archive ({why})") from None


class _Archive:
    def __init__(self, zipped: zipfile.ZipFile, name: str) -> None:
        self._zipped = zipped
        self._members = {each.filename.partition("/")[2]: each for each in zipped.infolist()}
        if not any(member.startswith("code/") for member in self._members):
            raise RelayIdxError(
                f"{name} holds no TorchScript code; if it is a checkpoint from torch.save, "
                "script or trace the model and use torch.jit.save"
            )

    def signature(self) -> Signature:
        opcodes = pickletools.genops(self._read("data.pkl"))
        root = next((str(arg) for op, arg, _ in opcodes if op.name == "GLOBAL"), "")
        head = re.search(r"(?ms)^  (def forward\(.*?:)$", self._class(root.replace(" ", ".")))
        if not head:
            raise ValueError("its module has no forward method")
        forward = ast.parse(f"{head[1]} pass").body[0]
        assert isinstance(forward, ast.FunctionDef)
        arguments = [*forward.args.args[1:], *forward.args.kwonlyargs]
        inputs = [_port(argument.arg, argument.annotation) for argument in arguments]
        traced = list(self._traced_inputs())
        if len(traced) == len(inputs) and not any(port.hint for port in inputs):
            inputs = [
                replace(example, name=port.name)
                for port, example in zip(inputs, traced, strict=True)
            ]
        return Signature("torchscript", inputs, self._outputs(forward.returns))

    def _outputs(self, annotation: ast.expr | None) -> list[Port]:
        if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) == "Tuple":
            fields = (
                annotation.slice.elts
                if isinstance(annotation.slice, ast.Tuple)
                else [annotation.slice]
            )
            return [_port(None, field) for field in fields]
        if isinstance(annotation, ast.Attribute) and ast.unparse(annotation).startswith(
            "__torch__."
        ):
            source = self._class(ast.unparse(annotation))
            if re.match(r"class \w+\(NamedTuple\)", source):
                lines = (
                    line for line in ast.walk(ast.parse(source)) if isinstance(line, ast.AnnAssign)
                )
                return [_port(ast.unparse(line.target), line.annotation) for line in lines]
        return [_port(None, annotation)]

    def _class(self, qualified: str) -> str:
        module, _, name = qualified.rpartition(".")
        source = self._read(f"code/{module.replace('.', '/')}.py").decode()
        found = re.search(rf"(?m)^class {re.escape(name)}\b.*(?:\n(?!class |def ).*)*", source)
        if not found:
            raise ValueError(f"it does not define {qualified}")
        return found[0]

    def _traced_inputs(self) -> Iterator[Port]:
        """A tensor is pickled as its storage, then its offset, then the tuple of its sizes."""
        if "traced_inputs.pkl" not in self._members:
            return
        memo: dict[object, str] = {}
        latest, dtype = "", None
        numbers: list[int] | None = None
        for op, arg, _ in pickletools.genops(self._read("traced_inputs.pkl")):
            if op.name.endswith("BINPUT"):
                memo[arg] = latest
                continue
            latest = memo.get(arg, "") if op.name.endswith("BINGET") else str(arg)
            if storage := re.fullmatch(r"torch (\w+)Storage", latest):
                dtype = DTYPES.get(storage[1])
            elif op.name == "BINPERSID":
                numbers = []
            elif numbers is not None and op.name.startswith(("BININT", "LONG1")):
                numbers.append(int(latest))
            elif numbers is not None and "TUPLE" in op.name:
                yield Port(None, dtype, tuple(numbers[1:]), hint="as traced")
                numbers = None

    def _read(self, member: str) -> bytes:
        if member not in self._members:
            raise ValueError(f"it has no {member}")
        if self._members[member].file_size > _LARGEST_MEMBER:
            raise ValueError(f"{member} is past the limit of {_LARGEST_MEMBER >> 20} MiB")
        return self._zipped.read(self._members[member])


def _port(name: str | None, annotation: ast.expr | None) -> Port:
    text = ast.unparse(annotation) if annotation else "Tensor"
    return Port(name, hint=None if text == "Tensor" else text)

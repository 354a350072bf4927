"""io."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from relayidx.cli import console
from relayidx.cli.arguments import JSON, Option, command
from relayidx.errors import RelayIdxError
from relayidx.files import seekable
from relayidx.formats.model_file import ModelFile
from relayidx.formats.signature import signature_of
from relayidx.graph.ports import Port
from relayidx.ir.types import shape_text
from relayidx.words import counted, label, shortened


@command(
    "the inputs and outputs of a model of TVM, PyTorch, ONNX or Sentis",
    "module.tar --names-from model.onnx",
    JSON,
    Option("--params", metavar="F", help="the params file, which tells the weights"),
    Option("--names-from", metavar="F", help="an ONNX model, Relay text, or names: a,b,c"),
    Option(
        "--dim",
        metavar="N=2",
        action="append",
        default=[],
        help="a size for a symbol, for INPUT:AXIS, or for every ?",
    ),
)
def io(options: Namespace) -> None:
    dims = dict(map(_sized, options.dim))
    params, names = (
        each and console.as_path(each) for each in (options.params, options.names_from)
    )
    with console.opened(options.file) as (stream, name):
        file = ModelFile(seekable(stream), name, dims, options.strict, options.nth)
        found = signature_of(file, params, names)
    console.report(options, found.notes)
    if options.json:
        console.print_json(asdict(found))
        return
    weights = sum(bool(port.is_weight) for port in found.inputs)
    print(
        counted(len(found.inputs), "input")
        + (f", of which {counted(weights, 'weight')}" if weights else "")
    )
    _print_ports(found.inputs)
    if found.outputs is None:
        print("outputs unknown: the text stops before its result")
    else:
        print(counted(len(found.outputs), "output"))
        _print_ports(found.outputs)


def _sized(setting: str) -> tuple[str, int]:
    name, _, size = setting.rpartition("=")
    if not name or not size.isdecimal() or len(size) > 18:
        raise RelayIdxError(
            f"--dim takes a name and a size, such as N=2, not `{shortened(setting)}`"
        )
    return name.removeprefix("%"), int(size)


def _print_ports(ports: list[Port]) -> None:
    def row(position: int, port: Port) -> list[str]:
        field = "" if port.field is None else f".{port.field}"
        source = "" if port.index is None else label(port.index) + field
        role = "weight" if port.is_weight else source
        cells = (port.name or "", role, port.dtype or "?", shape_text(port.shape), port.hint or "")
        return [str(position), *(shortened(cell, 200) for cell in cells)]

    rows = [row(*each) for each in enumerate(ports)]
    used = [column for column in zip(*rows, strict=True) if any(column)]
    console.print_table(list(zip(*used, strict=True)), "  ")

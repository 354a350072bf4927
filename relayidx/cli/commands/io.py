"""``relayidx io``."""

from __future__ import annotations

from argparse import Namespace

import relayidx
from relayidx import RelayIdxError
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    READING,
    Option,
    command,
)
from relayidx.words import shortened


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
    found = relayidx.signature(
        inputs.file(options.file),
        params=options.params and inputs.as_path(options.params),
        names_from=options.names_from and inputs.as_path(options.names_from),
        dims=dict(map(_sized, options.dim)),
        **READING.keywords(options),
    )
    console.report(options, found.notes)
    if options.json:
        console.print_json(found.to_dict())
    else:
        print(found.report())


def _sized(setting: str) -> tuple[str, int]:
    name, _, size = setting.rpartition("=")
    if not name or not size.isdecimal() or len(size) > 18:
        raise RelayIdxError(
            f"--dim takes a name and a size, such as N=2, not `{shortened(setting)}`"
        )
    return name.removeprefix("%"), int(size)

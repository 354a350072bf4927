"""``relayidx pretty``."""

from __future__ import annotations

from argparse import Namespace

from relayidx.cli import console, inputs
from relayidx.cli.options import (
    OUTPUT,
    Option,
    command,
    switch,
)


@command(
    "the program, laid out for people",
    "model.relay --around %13",
    OUTPUT,
    Option("--width", type=int, help="default: the terminal's, or 100"),
    Option("--around", metavar="NODE", help="keep only what is near this node"),
    Option("--depth", type=int, default=2, help="how near; default: 2"),
    Option("--function", metavar="GLOB", help="keep only these global functions"),
    Option("--span", metavar="GLOB", help="keep only these layers"),
    switch("--fold", "write each partition or fused function as one line"),
    switch("--metadata", "append the weights, so that TVM can read it"),
)
def pretty(options: Namespace) -> None:
    text = inputs.typed(options, inputs.load(options)).pretty(
        width=console.width(options.output) if options.width is None else options.width,
        metadata=options.metadata,
        around=options.around,
        depth=options.depth,
        function=options.function,
        span=options.span,
        fold=options.fold,
    )
    console.deliver(options, text)

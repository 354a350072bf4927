"""``relayidx trace``."""

from __future__ import annotations

from argparse import Namespace

import relayidx
from relayidx import RelayIdxError
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    NODE_HELP,
    Option,
    command,
    switch,
)


@command(
    "what each pass of a log does to one node",
    "passes.log %13",
    JSON,
    Option("node", metavar="NODE", nargs="?", help=f"{NODE_HELP}, in the first dump or in --nth"),
    Option("--span", metavar="GLOB", help="follow the nodes of this layer instead"),
    switch("--back", "go from the last dump, or from --nth, to the first"),
)
def trace(options: Namespace) -> None:
    if (options.node is None) == (options.span is None):
        raise RelayIdxError("give a node, or else --span")
    found = relayidx.trace(
        inputs.load_log(options),
        options.node,
        start=options.nth,
        back=options.back,
        span=options.span,
        progress=console.progress("pass"),
    )
    console.tell(*found.notes)
    if options.json:
        console.print_json(found.to_dict())
    else:
        console.print_report(found.report(width=console.width()))

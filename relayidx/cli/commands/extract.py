"""``relayidx extract``."""

from __future__ import annotations

from argparse import Namespace

from relayidx import debug
from relayidx.cli import inputs
from relayidx.cli.commands.tap import deliver
from relayidx.cli.options import (
    JSON,
    NODE_HELP,
    OUTPUT,
    PARAMS,
    Option,
    command,
    node_list,
)


@command(
    "the part that computes some nodes, as text for TVM or as ONNX",
    "model.relay %12 --from %8",
    JSON,
    OUTPUT,
    PARAMS,
    Option("nodes", metavar="NODE", nargs="+", help=NODE_HELP),
    node_list("--from", "nodes that become inputs", dest="start", default=[]),
)
def extract(options: Namespace) -> None:
    deliver(options, debug.extract(inputs.load(options), options.nodes, start=options.start))

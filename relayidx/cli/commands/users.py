"""``relayidx users``."""

from __future__ import annotations

from argparse import Namespace

from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    NODE,
    command,
)


@command("the indices of a node's users", "model.relay %4", JSON, NODE)
def users(options: Namespace) -> None:
    console.print_list(options, inputs.load_graph(options).users_of(options.node))

"""``relayidx args``."""

from __future__ import annotations

from argparse import Namespace

from relayidx import Module
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    NODE,
    command,
    switch,
)


@command(
    "the indices of a node's arguments",
    "model.relay %13",
    JSON,
    NODE,
    switch("--flatten", "look through tuples"),
)
def args(options: Namespace) -> None:
    graph = inputs.load_graph(options)
    settings = {"flatten": options.flatten} if isinstance(graph, Module) else {}
    console.print_list(options, graph.args_of(options.node, **settings))

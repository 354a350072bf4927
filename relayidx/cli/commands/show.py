"""``relayidx show``."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import relayidx
from relayidx import Module, RelayIdxError
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    NODE,
    PRETTY,
    command,
)


@command("a node with its arguments and users", "model.relay %13", JSON, NODE, PRETTY)
def show(options: Namespace) -> None:
    graph, width = inputs.load_graph(options), console.pretty_width(options)
    if not isinstance(graph, Module):
        _show_executor_node(options, graph)
    elif options.json:
        console.print_json(relayidx.node_record(inputs.typed(options, graph)[options.node]))
    else:  # The pretty form states types. TVM's own line only quotes the text.
        module = inputs.typed(options, graph) if width else graph
        console.print_relay(f"{relayidx.show(module[options.node], width=width)}\n")


def _show_executor_node(options: Namespace, graph: Any) -> None:
    if not hasattr(graph, "show"):
        raise RelayIdxError(f"{options.file} is TorchScript, not Relay; io, args and users read it")
    if options.json:
        console.print_json(graph.node_record(options.node))
    else:
        print(graph.show(options.node))

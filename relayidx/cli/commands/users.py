"""``relayidx users``."""

from __future__ import annotations

from argparse import Namespace

from relayidx import Module
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    NODE,
    command,
)


@command("the indices of a node's users", "model.relay %4", JSON, NODE)
def users(options: Namespace) -> None:
    graph = inputs.load_graph(options)
    console.print_list(options, graph.users_of(options.node))
    if isinstance(graph, Module) and options.node in graph:
        node = graph[options.node]
        others = [
            each.user for each in node.uses if each.position is not None and each.user.index is None
        ]
        if node.is_output:
            console.tell(f"{node} is an output")
        elif node.parent and node.parent.result is node:
            calls = ", ".join(map(str, node.parent.callers)) or "nothing"
            console.tell(f"it is the result of {node.parent}, which {calls} calls")
        for user in dict.fromkeys(others):
            console.tell(f"{node} {'also ' if node.users else ''}feeds {user}, which has no index")

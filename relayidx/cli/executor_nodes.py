"""show, for graph JSON."""

from __future__ import annotations

from argparse import Namespace

from relayidx.cli import console
from relayidx.errors import RelayIdxError
from relayidx.formats.graph_json import ExecutorGraph, NodeEntry
from relayidx.ir.types import shape_text


def show_node(options: Namespace, graph: object) -> None:
    if not isinstance(graph, ExecutorGraph):
        raise RelayIdxError(f"{options.file} is TorchScript, not Relay; io, args and users read it")
    number, users = graph.number_of(options.node), graph.users_of(options.node)
    node = graph.nodes[number]
    if options.json:
        console.print_json(
            {
                "index": number,
                "name": node.name,
                "args": [entry.node for entry in node.inputs],
                "fields": [entry.field for entry in node.inputs],
                "users": users,
                "outputs": [{"dtype": port.dtype, "shape": port.shape} for port in node.outputs],
            }
        )
        return
    rows = [_row(graph, "arg", entry) for entry in node.inputs]
    rows += [_row(graph, ">", NodeEntry(number, field)) for field in range(len(node.outputs))]
    for user in users:
        read = (_name(graph, entry) for entry in graph.nodes[user].inputs if entry.node == number)
        rows.append(("user", str(user), graph.nodes[user].name, f"reads {', '.join(read)}"))
    console.print_table(rows, right=2)


def _row(graph: ExecutorGraph, role: str, entry: NodeEntry) -> tuple[str, ...]:
    node = graph.nodes[entry.node]
    port = node.outputs[entry.field]
    return role, _name(graph, entry), node.name, f"{port.dtype or '?'} {shape_text(port.shape)}"


def _name(graph: ExecutorGraph, entry: NodeEntry) -> str:
    return (
        f"{entry.node}.{entry.field}"
        if len(graph.nodes[entry.node].outputs) > 1
        else str(entry.node)
    )

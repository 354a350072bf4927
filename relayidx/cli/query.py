"""args, users, show and find."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from relayidx.cli import console
from relayidx.cli.arguments import JSON, NODE, PRETTY, Option, command, switch
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.text.comments import line_comment
from relayidx.text.reader import ForeignTextError

if TYPE_CHECKING:
    from relayidx.formats.graph_json import ExecutorGraph
    from relayidx.formats.torch_graph import TorchGraph


@command(
    "the indices of a node's arguments",
    "model.relay %13",
    JSON,
    NODE,
    switch("--flatten", "look through tuples"),
)
def args(options: Namespace) -> None:
    graph = _any_graph(options)
    if isinstance(graph, Module):
        _print_list(options, graph.args_of(options.node, flatten=options.flatten))
    else:
        _print_list(options, graph.args_of(options.node))


@command("the indices of a node's users", "model.relay %4", JSON, NODE)
def users(options: Namespace) -> None:
    _print_list(options, _any_graph(options).users_of(options.node))


def _any_graph(options: Namespace) -> Module | ExecutorGraph | TorchGraph:
    try:
        return console.load(options)
    except ForeignTextError as found:
        from relayidx.formats.foreign import foreign_graph

        graph = foreign_graph(found.text)
    if options.strict and graph.notes:
        raise RelayIdxError(f"{options.file}: refused in strict mode: {graph.notes[0]}")
    console.report(options, graph.notes)
    return graph


@command("a node with its arguments and users", "model.relay %13", JSON, NODE, PRETTY)
def show(options: Namespace) -> None:
    from relayidx.formats.export import node_record
    from relayidx.graph import flow

    module = _any_graph(options)
    if not isinstance(module, Module):
        from relayidx.cli.executor_nodes import show_node

        show_node(options, module)
        return
    node = _with_types(options, module)[options.node]
    if options.json:
        console.print_json(node_record(node))
        return
    used = filter(None, [None if node.op else flow.callee_of(node), *flow.shown_operands(node)])
    values = dict.fromkeys(flow.let_value(each) or each for each in used)
    rows = [("arg", each) for each in values if flow.has_line(each) or each.index is not None]
    rows += [(">", node), *(("user", each) for each in flow.in_text_order(flow.consumers(node)))]
    _print_lines(options, rows, {})


@command(
    "the nodes that match globs or a pattern",
    "model.relay --op 'nn.conv*'",
    JSON,
    Option("--op", metavar="GLOB", help="the operator, global or symbol that is called"),
    Option("--span", metavar="GLOB", help="the layer's name in its framework"),
    Option("--function", metavar="GLOB", help="the global function around the node"),
    Option("--pattern", metavar="RELAY", help="such as 'nn.relu(add(%%a, %%b))'"),
    PRETTY,
)
def find(options: Namespace) -> None:
    from relayidx.formats.export import node_record

    module = _with_types(options, console.load(options))
    nodes = module.find(op=options.op, span=options.span, function=options.function)
    matches = {}
    if options.pattern is not None:
        matches = {match.root: match for match in module.match(options.pattern)}
        nodes = [node for node in nodes if node in matches]
    if options.json:
        records = [node_record(node) for node in nodes]
        for record, match in zip(records, map(matches.get, nodes), strict=True):
            record.update({"variables": {k: v.key for k, v in match.items()}} if match else {})
        console.print_json(records)
    elif nodes:
        bound = {n: ", ".join(f"%{k} is {v}" for k, v in m.items()) for n, m in matches.items()}
        _print_lines(options, [("", node) for node in nodes], bound)
    else:
        console.tell("no node matches")


def _with_types(options: Namespace, module: Module) -> Module:
    """JSON and the pretty form state types. TVM's own line only quotes the text."""
    return console.typed(options, module) if options.json or console.is_pretty(options) else module


def _print_list(options: Namespace, items: Sequence[int | str]) -> None:
    if options.json:
        console.print_json(items)
    else:
        print(*items)


def _print_lines(
    options: Namespace, rows: list[tuple[str, Node]], remarks: Mapping[Node, str]
) -> None:
    """Each node's statement, after its role and its line number in the user's file."""
    role_width = max(len(role) for role, _ in rows)
    line_width = max(len(str(node.line)) for _, node in rows)
    leads = [
        f"{role:>{role_width}} {node.line:>{line_width}}"[not role_width :] for role, node in rows
    ]
    notes = {n: [*filter(None, [n.offload and f"on {n.offload}", remarks.get(n)])] for _, n in rows}
    nodes = [node for _, node in rows]
    if console.is_pretty(options):
        from relayidx.pretty import statements

        blocks = statements(nodes, console.width() - len(f"{leads[0]} | "), notes)
    else:
        blocks = [[node.text + "".join(map(line_comment, notes[node]))] for node in nodes]
    lines = []
    for lead, node, block in zip(leads, nodes, blocks, strict=True):
        block = [f"{node} is not shown"] if node.kind == "missing" else block
        first = next(at for at, line in enumerate(block) if not line.startswith("//"))
        lines += [
            f"{lead if at == first else '':{len(lead)}} | {line}\n" for at, line in enumerate(block)
        ]
    console.print_relay("".join(lines))

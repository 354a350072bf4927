"""args, users, show and find."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from relayidx.cli import console
from relayidx.graph.module import Module
from relayidx.ir.nodes import Expr, Missing
from relayidx.ir.walk import inputs_of

if TYPE_CHECKING:
    from relayidx.formats.torch_graph import TorchGraph


def args(options: Namespace) -> None:
    graph = _relay_or_torch(options)
    if isinstance(graph, Module):
        _print_list(options, graph.args_of(options.node, flatten=options.flatten))
    else:
        _print_list(options, graph.args_of(options.node))


def users(options: Namespace) -> None:
    _print_list(options, _relay_or_torch(options).users_of(options.node))


def _relay_or_torch(options: Namespace) -> Module | TorchGraph:
    given = console.read_input(options.file)
    if not given.is_torch_graph:
        return console.load(options, given)
    from relayidx.formats.torch_graph import TorchGraph

    return TorchGraph(given.source)


def show(options: Namespace) -> None:
    from relayidx.formats.export import node_record

    module = console.load(options)
    node = module[options.node]
    if options.json:
        console.print_json(node_record(node))
        return
    dump = module._dump
    used = (dump.let_values.get(each, each) for each in inputs_of(node._expr))
    sources = [
        each for each in dict.fromkeys(used) if isinstance(each, Missing) or dump.statement(each)
    ]
    rows = [("arg", each) for each in sources] + [(">", node._expr)]
    rows += [("user", each) for each in sorted(dump.consumers(node._expr), key=lambda n: n.pos)]
    _print_lines(module, rows)


def find(options: Namespace) -> None:
    from relayidx.formats.export import node_record

    module = console.load(options)
    nodes = module.find(op=options.op, span=options.span, function=options.function)
    if options.json:
        console.print_json([node_record(node) for node in nodes])
    elif nodes:
        _print_lines(module, [("", node._expr) for node in nodes])
    else:
        console.tell("no node matches")


def _print_list(options: Namespace, items: Sequence[int | str]) -> None:
    if options.json:
        console.print_json(items)
    else:
        print(*items)


def _print_lines(module: Module, rows: list[tuple[str, Expr]]) -> None:
    """Each node's first line, after its role and its line number in the user's file."""
    dump = module._dump
    role_width = max(len(role) for role, _ in rows)
    line_width = max(len(str(dump.line_of(node))) for _, node in rows)
    lines = []
    for role, node in rows:
        text = dump.statement(node) or dump.describe(node)
        if isinstance(node, Missing):
            text += " is not shown"
        lead = f"{role:>{role_width}} " if role else ""
        lines.append(f"{lead}{dump.line_of(node):>{line_width}} | {text}\n")
    console.print_relay("".join(lines))

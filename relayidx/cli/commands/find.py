"""``relayidx find``."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import relayidx
from relayidx import Match, Node
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    PRETTY,
    Option,
    command,
)


@command(
    "the nodes that match globs or a pattern",
    "model.relay --op 'nn.conv*'",
    JSON,
    Option("--op", metavar="GLOB", help="the operator, composite, global or symbol that is called"),
    Option("--span", metavar="GLOB", help="the layer's name in its framework"),
    Option("--function", metavar="GLOB", help="the global function around the node"),
    Option("--host", action="store_true", help="only the calls outside every partition"),
    Option("--pattern", metavar="RELAY", help="such as 'nn.relu(add(%%a, %%b))'"),
    PRETTY,
)
def find(options: Namespace) -> None:
    module, width = inputs.load(options), console.pretty_width(options)
    if options.json or width:  # These state types. TVM's own line only quotes the text.
        module = inputs.typed(options, module)
    nodes = module.find(
        op=options.op, span=options.span, function=options.function, host=options.host
    )
    found: list[Node | Match] = [*nodes]
    if options.pattern is not None:
        matches = {match.root: match for match in module.match(options.pattern)}
        found = [matches[node] for node in nodes if node in matches]
    if options.json:
        console.print_json([*map(_record, found)])
    elif found:
        console.print_relay(f"{relayidx.show_all(found, width=width)}\n")
    else:
        console.tell("no node matches")


def _record(found: Node | Match) -> dict[str, Any]:
    if isinstance(found, Node):
        return relayidx.node_record(found)
    variables = {name: node.key for name, node in found.items()}
    return {**relayidx.node_record(found.root), "variables": variables}

"""tap and extract."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from relayidx import RelayIdxError, debug
from relayidx.cli import console
from relayidx.cli.arguments import JSON, NODE, NODE_HELP, OUTPUT, Option, command, switch
from relayidx.graph.names import label


@command(
    "text for TVM with more outputs",
    "model.relay %4 %12 -o tapped.relay",
    JSON,
    OUTPUT,
    Option("nodes", metavar="NODE", nargs="*", help=NODE_HELP),
    switch("--all", "tap every top-level tensor"),
)
def tap(options: Namespace) -> None:
    if bool(options.nodes) == options.all:
        raise RelayIdxError("give the indices to tap, or else --all")
    _deliver(options, debug.tap(console.load(options), options.nodes or None))


@command(
    "text for TVM that computes one node",
    "model.relay %12 --from %8",
    JSON,
    OUTPUT,
    NODE,
    Option(
        "--from",
        dest="start",
        metavar="NODE",
        nargs="+",
        action="extend",
        default=[],
        help="nodes that become inputs",
    ),
)
def extract(options: Namespace) -> None:
    _deliver(options, debug.extract(console.load(options), options.node, start=options.start))


def _deliver(options: Namespace, made: debug.Tapped) -> None:
    if options.json:
        if options.output:
            console.deliver(options, made.text)
        console.print_json(asdict(made))
        return
    console.deliver(options, made.text)
    console.tell(
        ", ".join(f"output {slot} is {label(key)}" for key, slot in made.slots.items())
        or "nothing to tap"
    )
    changes = [f"%{old} is now %{new}" for old, new in made.renamed.items()]
    changes += [f"{label(key)} is now %{name}" for key, name in made.new_inputs.items()]
    for message in (*([f"inputs: {', '.join(changes)}"] if changes else []), *made.notes):
        console.tell(message)

"""``relayidx tap``."""

from __future__ import annotations

from argparse import Namespace

from relayidx import RelayIdxError, debug
from relayidx.cli import console, inputs
from relayidx.cli.commands.export import deliver_onnx, wants_onnx
from relayidx.cli.options import (
    JSON,
    NODE_HELP,
    OUTPUT,
    PARAMS,
    Option,
    command,
    switch,
)
from relayidx.words import label


@command(
    "a model with more outputs, as text for TVM or as ONNX",
    "model.relay %4 %12 -o tapped.relay",
    JSON,
    OUTPUT,
    PARAMS,
    Option("nodes", metavar="NODE", nargs="*", help=NODE_HELP),
    switch("--all", "tap every top-level tensor"),
)
def tap(options: Namespace) -> None:
    if bool(options.nodes) == options.all:
        raise RelayIdxError("give the indices to tap, or else --all")
    deliver(options, debug.tap(inputs.load(options), options.nodes or None))


def deliver(options: Namespace, made: debug.Tapped) -> None:
    """Write a model with new inputs or outputs, and tell which those are."""
    if wants_onnx(options) and not options.json:
        deliver_onnx(options, made)
        return
    if options.params:
        raise RelayIdxError("--params is for ONNX; give -o model.onnx")
    if options.json:
        if options.output:
            console.deliver(options, made.text)
        console.print_json(made.to_dict())
        return
    console.deliver(options, made.text)
    console.tell(
        ", ".join(f"output {slot} is {label(key)}" for key, slot in made.slots.items())
        or "nothing to tap"
    )
    changes = [f"%{old} is now %{new}" for old, new in made.renamed.items()]
    changes += [f"{label(key)} is now %{name}" for key, name in made.new_inputs.items()]
    if changes:
        console.tell(f"inputs: {', '.join(changes)}")
    console.tell(*made.notes)

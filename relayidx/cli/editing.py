"""tap, extract and split."""

from __future__ import annotations

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict

from relayidx import Module, RelayIdxError, debug
from relayidx.cli import console
from relayidx.cli.arguments import JSON, NODE_HELP, OUTPUT, Option, command, switch
from relayidx.files import replacing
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
    "text for TVM that computes only some nodes",
    "model.relay %12 --from %8",
    JSON,
    OUTPUT,
    Option("nodes", metavar="NODE", nargs="+", help=NODE_HELP),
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
    _deliver(options, debug.extract(console.load(options), options.nodes, start=options.start))


@command(
    "stages for TVM that run one after another, or the places to cut",
    "model.relay --at %12 -o stage",
    JSON,
    Option("--at", metavar="NODE", nargs="+", action="extend", help="the nodes that end a stage"),
    Option("-o", "--output", metavar="PREFIX", help="write PREFIX0.relay, PREFIX1.relay and so on"),
)
def split(options: Namespace) -> None:
    if bool(options.at) != bool(options.output):
        raise RelayIdxError("give both --at and -o, or neither to list the places to cut")
    module = console.load(options)
    if not options.at:
        _list_cuts(options, module)
        return
    made = debug.split(module, *options.at)
    stages = {f"{options.output}{position}.relay": each for position, each in enumerate(made)}
    with ExitStack() as drafts:  # No file is replaced before all are written.
        for path, stage in stages.items():
            drafts.enter_context(replacing(path, [options.file])).write(stage.text.encode())
    if options.json:
        records = [{"file": path, **asdict(stage)} for path, stage in stages.items()]
        for record in records:
            del record["text"]
        console.print_json({"stages": records})
        return
    for path, stage in stages.items():
        print(path)
        for key, name in stage.new_inputs.items():
            print(f"  input %{name} is {label(key)}: {stage.module[f'%{name}'].type}")
        for key, slot in stage.slots.items():
            print(f"  output {slot} is {label(key)}")
        for message in (*(f"%{a} is now %{b}" for a, b in stage.renamed.items()), *stage.notes):
            console.tell(f"{path}: {message}")


def _list_cuts(options: Namespace, module: Module) -> None:
    cuts = debug.cuts(module)
    if options.json:
        console.print_json({"cuts": [*map(asdict, cuts)]})
        return
    rows = [("node", "bytes", "work before", "call")]
    for cut in cuts:
        size = "?" if cut.bytes is None else f"{cut.bytes:,}"
        share = "?" if cut.share is None else f"{cut.share:.1%}"
        rows.append((label(cut.node), size, share, module[cut.node].op or ""))
    if cuts:
        console.print_table(rows, right=3)
    else:
        print("more than one tensor crosses at every call; --at splits at any of them")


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

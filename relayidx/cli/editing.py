"""tap, extract and split."""

from __future__ import annotations

import glob
import os
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from relayidx import Module, RelayIdxError, debug
from relayidx.cli import console
from relayidx.cli.arguments import JSON, NODE_HELP, OUTPUT, Option, command, switch
from relayidx.files import write_together
from relayidx.words import label, share_text, shortened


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
    if not options.at:
        _list_cuts(options, console.load_typed(options))
        return
    made = debug.split(console.load(options), *options.at)
    stages = {f"{options.output}{position}.relay": each for position, each in enumerate(made)}
    _require_no_other_stages(options.output, {*stages, options.file})
    write_together({path: stage.text for path, stage in stages.items()}, inputs=[options.file])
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


def _require_no_other_stages(prefix: str, ours: set[str]) -> None:
    """An earlier split into more stages would leave its last ones among the new."""
    known = {*map(os.path.realpath, ours)}
    others = [
        path
        for path in sorted(glob.glob(f"{glob.escape(prefix)}*.relay"))
        if Path(path).stem.removeprefix(os.path.basename(prefix)).isdecimal()
        and os.path.realpath(path) not in known
    ]
    if others:
        raise RelayIdxError(
            f"{shortened(', '.join(others), 200)} would pass for a part of this split; "
            "remove the stages of the earlier one, or choose another prefix"
        )


def _list_cuts(options: Namespace, module: Module) -> None:
    cuts = debug.cuts(module)
    if options.json:
        console.print_json({"cuts": [*map(asdict, cuts)]})
        return
    rows = [("node", "bytes", "work before", "call")]
    for cut in cuts:
        size = "?" if cut.bytes is None else f"{cut.bytes:,}"
        share = "?" if cut.share is None else share_text(cut.share)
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

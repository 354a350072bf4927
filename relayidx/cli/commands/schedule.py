"""``relayidx schedule``."""

from __future__ import annotations

from argparse import Namespace

import relayidx
from relayidx import Module, Node, Step
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    command,
)
from relayidx.words import counted, shortened


@command("the order of the calls, with their sizes and lifetimes", "fused.relay", JSON)
def schedule(options: Namespace) -> None:
    steps = _sized(options, inputs.typed(options, inputs.load(options)))
    sizes = [step.live_bytes for step in steps if step.live_bytes is not None]
    peak = max(sizes, default=0) if len(sizes) == len(steps) else None
    peak_step = sizes.index(peak) if peak else None
    if options.json:
        records = [
            {"node": step.node.key, "op": step.node.op, "symbol": step.node.symbol}
            | {key: getattr(step, key) for key in ("nbytes", "last_use", "live_bytes")}
            for step in steps
        ]
        console.print_json({"steps": records, "peak_bytes": peak, "peak_step": peak_step})
        return
    rows = [("step", "node", "bytes", "last use", "live bytes", "call")]
    for position, step in enumerate(steps):
        last_use = "output" if step.last_use is None else str(step.last_use)
        nbytes, live = ("?" if n is None else f"{n:,}" for n in (step.nbytes, step.live_bytes))
        rows.append((str(position), str(step.node), nbytes, last_use, live, _called(step.node)))
    console.print_table(rows, right=5)
    if peak is None:
        unsized = [step.node for step in steps if step.nbytes is None]
        print(f"peak unknown: no size for {counted(len(unsized), 'result')}, from {unsized[0]}")
    elif peak_step is not None:
        where = f"step {peak_step} ({steps[peak_step].node})"
        print(f"peak {peak:,} bytes at {where}, without the inputs and constants")


def _sized(options: Namespace, module: Module) -> list[Step]:
    steps = module.schedule()
    if all(step.nbytes is not None for step in steps):
        return steps
    inferred = relayidx.infer_types(module)  # It says why a type is unknown.
    console.report(options, [note for note in inferred.notes if note not in module.notes])
    return steps


def _called(call: Node) -> str:
    target = call.target
    inner = [each.op for each in target.all_calls if each.op] if target else []
    name = (target and target.composite) or call.symbol or call.op or " + ".join(inner)
    return shortened(name, 80)

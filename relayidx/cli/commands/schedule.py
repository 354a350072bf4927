"""``relayidx schedule``."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict

import relayidx
from relayidx import Function, Module, Node, RelayIdxError, Step
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    ALIGN,
    JSON,
    Option,
    command,
)
from relayidx.words import counted, shortened


@command(
    "the order of a function's calls, with their sizes, lifetimes and offsets",
    "partitioned.relay --function '*npu_main_0'",
    JSON,
    Option("--function", metavar="F", help="a function, a call of it or a glob; default: main"),
    ALIGN,
)
def schedule(options: Namespace) -> None:
    module = inputs.typed(options, inputs.load(options))
    function = _function(module, options.function) if options.function else module.main
    steps = _sized(options, module, function)
    plan = function.plan(align=options.align) if all(s.nbytes is not None for s in steps) else None
    offsets: dict[Node, list[int]] = defaultdict(list)
    for buffer in plan.buffers if plan else ():
        offsets[buffer.node].append(buffer.offset)
    sizes = [step.live_bytes for step in steps if step.live_bytes is not None]
    peak = max(sizes, default=0) if len(sizes) == len(steps) else None
    peak_step = sizes.index(peak) if peak else None
    if options.json:
        records = [
            {"node": step.node.key, "op": step.node.op, "symbol": step.node.symbol}
            | {key: getattr(step, key) for key in ("nbytes", "last_use", "live_bytes")}
            | {"offsets": offsets[step.node] if plan else None}
            for step in steps
        ]
        totals = {"peak_bytes": peak, "peak_step": peak_step, "arena_bytes": plan and plan.size}
        console.print_json({"steps": records, **totals})
        return
    rows = [("step", "node", "bytes", "last use", "live bytes", "offset", "call")]
    for position, step in enumerate(steps):
        last_use = "output" if step.last_use is None else str(step.last_use)
        nbytes, live = ("?" if n is None else f"{n:,}" for n in (step.nbytes, step.live_bytes))
        at = shortened(" ".join(f"{each:,}" for each in offsets[step.node]), 40) if plan else "?"
        rows.append((str(position), str(step.node), nbytes, last_use, live, at, _called(step.node)))
    console.print_table(rows, right=6)
    if peak is None:
        unsized = [step.node for step in steps if step.nbytes is None]
        print(f"peak unknown: no size for {counted(len(unsized), 'result')}, from {unsized[0]}")
    elif peak_step is not None:
        where = f"step {peak_step} ({steps[peak_step].node})"
        print(f"peak {peak:,} bytes at {where}, without the inputs and constants")
    if plan and plan.buffers:
        print(f"the offsets are multiples of {options.align}, in an arena of {plan.size:,} bytes")


def _function(module: Module, name: str) -> Function:
    nodes = [module[name]] if name in module else module.find(op=name)
    named = dict.fromkeys(node.target or node for node in nodes)
    functions = [each for each in named if isinstance(each, Function)]
    if len(functions) != 1:
        listed = f" ({shortened(', '.join(map(str, functions)), 200)})" if functions else ""
        raise RelayIdxError(
            f"`{shortened(name)}` names {counted(len(functions), 'function')}{listed}"
        )
    return functions[0]


def _sized(options: Namespace, module: Module, function: Function) -> list[Step]:
    steps = function.schedule()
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

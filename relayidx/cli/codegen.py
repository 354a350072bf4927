"""partitions, schedule and export: what a code generator asks."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from typing import Any

from relayidx import Function, Module, Node, Step
from relayidx.cli import console
from relayidx.cli.arguments import JSON, OUTPUT, Option, command
from relayidx.ir.walk import postorder
from relayidx.words import counted, label, shortened


@command("the calls that are offloaded, and what is in them", "partitioned.relay", JSON)
def partitions(options: Namespace) -> None:
    records = [_partition(call) for call in console.load(options).partitions()]
    if options.json:
        console.print_json(records)
        return
    for record in records:
        operands = ", ".join(map(label, record["operands"]))
        name = record["symbol"] or record["function"]
        print(f"{label(record['node'])} = {name}({operands}) on {record['compiler']}")
        rows = [(key, _tally(record[key])) for key in ("composites", "operators", "layers")]
        console.print_table([row for row in rows if row[1]], "    ")
    if not records:
        console.tell("no call runs a function that has a Compiler attribute")


def _partition(call: Node) -> dict[str, Any]:
    assert call.target, "a partition has a function"
    inner = _calls_within(call.target)
    return {
        "node": call.key,
        "index": call.index,
        "function": call.target.key,
        "symbol": call.symbol,
        "compiler": call.target.compiler,
        "args": call.args,
        "operands": [operand.key for operand in call.operands],
        "composites": [name for each in inner if each.target and (name := each.target.composite)],
        "operators": [each.op for each in inner if each.op and not each.target],
        "layers": list(dict.fromkeys(each.span for each in inner if each.span)),
    }


def _calls_within(function: Function) -> list[Node]:
    """Its calls, and before each of them those of the function that it runs."""
    return list(postorder(function.calls, lambda call: call.target.calls if call.target else ()))


def _tally(names: list[str]) -> str:
    counts = Counter(shortened(name, 200) for name in names)
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())


@command("the order of the calls, with their sizes and lifetimes", "fused.relay", JSON)
def schedule(options: Namespace) -> None:
    steps = _sized(options, console.load_typed(options))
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
    from relayidx import infer_types  # It says why a type is unknown.

    inferred = infer_types(module)
    console.report(options, [note for note in inferred.notes if note not in module.notes])
    return steps


def _called(call: Node) -> str:
    target = call.target
    inner = [each.op for each in _calls_within(target) if each.op] if target else []
    name = (target and target.composite) or call.symbol or call.op or " + ".join(inner)
    return shortened(name, 80)


@command(
    "the index table for a code generator",
    "model.relay --format c -o table.h",
    OUTPUT,
    Option("--format", choices=("json", "c"), help="default: c for -o *.h, else json"),
    Option("--json", action="store_const", const="json", dest="format", help="as --format json"),
    Option("--prefix", default="relayidx", help="of the names in the C header"),
)
def export(options: Namespace) -> None:
    from relayidx.formats.c_header import as_c_header
    from relayidx.formats.export import as_json

    module = console.load_typed(options)
    to_header = (options.output or "").endswith((".h", ".hpp"))
    as_c = options.format == "c" or (options.format is None and to_header)
    text = as_c_header(module, options.prefix) if as_c else as_json(module)
    console.deliver(options, text, form="C" if as_c else "JSON")

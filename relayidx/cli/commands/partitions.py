"""``relayidx partitions``."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from typing import Any

from relayidx import Node
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    command,
)
from relayidx.words import label, shortened


@command("the calls that are offloaded, and what is in them", "partitioned.relay", JSON)
def partitions(options: Namespace) -> None:
    records = [_partition(call) for call in inputs.load(options).partitions()]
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
    inner = call.target.all_calls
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


def _tally(names: list[str]) -> str:
    counts = Counter(shortened(name, 200) for name in names)
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())

"""summary."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

import relayidx
from relayidx.cli import console
from relayidx.cli.arguments import JSON, command
from relayidx.errors import counted, shortened
from relayidx.ir.types import TensorType, short_text


@command("the operators, their work and their weights", "model.relay", JSON)
def summary(options: Namespace) -> None:
    found = relayidx.summary(console.load(options))
    for note in found.notes:
        console.tell(note)
    if options.json:
        console.print_json(asdict(found))
        return
    rows = [("calls", "MACs", "weights", "offloaded", "operator", "data types")]
    for each in found.operators:
        *operands, result = (short_text(TensorType((), dtype)) for dtype in each.dtypes)
        dtypes = result if operands in ([], [result]) else f"{', '.join(operands)} -> {result}"
        figures = (
            _amount(each.macs, ""),
            _amount(each.weight_bytes, "B"),
            f"{each.offloaded or '-'}",
        )
        rows.append((f"{each.count:,}", *figures, shortened(each.op), dtypes))
    if found.offloaded_calls:
        console.print_table(rows, right=4)
    else:
        console.print_table([(*row[:3], *row[4:]) for row in rows], right=3)
    line = f"{counted(found.calls, 'call')}, {found.macs:,} MACs"
    line += f", {found.weight_bytes:,} bytes of weights"
    if found.offloaded_calls:
        line += f"; offloaded are {found.offloaded_calls:.1%} of the calls"
        line += f" and {found.offloaded_macs:.1%} of the MACs"
    print(f"{line}; see the notes for what is left out" if found.notes else line)


def _amount(number: float, unit: str) -> str:
    """Such as ``4.09 G`` or ``102 MB``."""
    if not number:
        return "-"
    prefixes = ["", "k", "M", "G", "T"]
    while number >= 999.5 and prefixes[1:]:
        number, prefixes = number / 1000, prefixes[1:]
    return f"{number:.3g} {prefixes[0]}{unit}".rstrip()

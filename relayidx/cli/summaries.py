"""summary."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

import relayidx
from relayidx.cli import console
from relayidx.cli.arguments import JSON, command
from relayidx.ir.types import TensorType, short_text
from relayidx.words import counted, share_text, shortened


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
    macs, weights = _total(found.macs, "MACs"), _total(found.weight_bytes, "bytes of weights")
    line = f"{counted(found.calls, 'call')}, {macs}, {weights}"
    if found.offloaded_calls:
        line += f"; offloaded are {share_text(found.offloaded_calls)} of the calls"
        if found.offloaded_macs is not None:
            line += f" and {share_text(found.offloaded_macs)} of the MACs"
    print(f"{line}; see the notes for what is left out" if found.notes else line)


def _total(number: int | None, unit: str) -> str:
    return f"an unknown number of {unit}" if number is None else f"{number:,} {unit}"


def _amount(number: float | None, unit: str) -> str:
    """Such as ``4.09 G`` or ``102 MB``."""
    if not number:
        return "?" if number is None else "-"
    prefixes = ["", "k", "M", "G", "T"]
    while number >= 999.5 and prefixes[1:]:
        number, prefixes = number / 1000, prefixes[1:]
    return f"{number:.3g} {prefixes[0]}{unit}".rstrip()

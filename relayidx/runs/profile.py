"""The report of TVM's profiler, tied to the calls of the fused text by their kernels' hashes."""

from __future__ import annotations

import csv
import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from relayidx.errors import RelayIdxError, shortened
from relayidx.files import PathLike
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.runs.executor import kernel_calls, require_fused
from relayidx.text import decoding


@dataclass(frozen=True, slots=True)
class Row:
    kernel: str
    microseconds: float
    hash: str


def read_profile(fused: Module, path: PathLike) -> list[tuple[Row, Node | None]]:
    """Each row with its call, or with None if that cannot be told."""
    name = os.fspath(path)
    rows = _rows(name)
    require_fused(fused, "a profile")
    calls = [(c, c.target.attrs.get("hash")) for c in kernel_calls(fused) if c.target]
    ours, theirs = Counter(each for _, each in calls), Counter(row.hash for row in rows if row.hash)
    strangers = [row for row in rows if row.hash and row.hash not in ours]
    if strangers or not theirs:
        why = (
            f"the text lacks {shortened(strangers[0].kernel, 100)}" if theirs else "it has no Hash"
        )
        raise RelayIdxError(f"{name} is not a profile of {fused.name}: {why}")
    listed = [(call, each) for call, each in calls if each in theirs]
    if [each for _, each in listed] == [row.hash for row in rows if row.hash]:
        in_order = (call for call, _ in listed)
        return [(row, next(in_order) if row.hash else None) for row in rows]
    # The rows were sorted or summed, and identical layers share a kernel.
    unique = {each: call for call, each in listed if ours[each] == 1}
    return [(row, unique.get(row.hash)) for row in rows]


def _rows(path: str) -> list[Row]:
    text = decoding.from_file(path).source.text
    try:
        rows = [
            Row(str(each["Name"]), float(each["Duration (us)"]), str(each.get("Hash") or ""))
            for each in _records(text)
        ]
        if rows and all(0 <= row.microseconds < math.inf for row in rows):
            return rows
        why = "a duration is not a time" if rows else "it has no calls"
    except KeyError as error:
        why = f"it has no column {error}"
    except (ValueError, TypeError, AttributeError, StopIteration, RecursionError, csv.Error) as e:
        why = f"it is cut short or damaged ({shortened(str(e), 100)})"
    raise RelayIdxError(f"{path} is not what report.csv() or report.json() gives: {why}")


def _records(text: str) -> Iterator[dict[str, Any]]:
    """In JSON, each value is wrapped in its unit, as in ``{"microseconds": 7.0}``."""
    if not text.lstrip().startswith("{"):
        lines = [line for line in text.splitlines() if line.strip(",; \t")]
        dialect = csv.Sniffer().sniff(lines[0], ",;\t") if lines else csv.excel
        return csv.DictReader(lines, dialect=dialect)
    calls = json.loads(text)["calls"]
    return ({key: next(iter(unit.values())) for key, unit in call.items()} for call in calls)

"""The rows of a profile: what TVM's profiler gives, or the table that its debug executor prints."""

from __future__ import annotations

import csv
import json
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from relayidx.errors import RelayIdxError, shortened
from relayidx.text import decoding

_TOTALS = ("sum", "total", "total_time")
_DURATION = re.compile(r"(?i)duration \(us\)|time ?\(us\)")
_NUMBER = r"\d[\d.,]*(?:e[-+]?\d+)?"
# Posts lose the columns' widths, so a printed row is read by its words.
_PROFILER_ROW = re.compile(rf"(\S+) ({_NUMBER}) {_NUMBER}\b(?: [a-z]+\d+)?(?: (\d+)\b)?(.*)")
_EXECUTOR_ROW = re.compile(rf"(\S+) (\S+) ({_NUMBER}) {_NUMBER} \(([\d, ]*)\)")


@dataclass(frozen=True, slots=True)
class Row:
    """The time of ``count`` calls of one kernel. The debug executor gives a shape and no hash."""

    kernel: str
    microseconds: float
    hash: str = ""
    count: int = 1
    shape: tuple[int, ...] | None = None


# A row as it is written: the kernel, the duration, the hash, the count and the shape.
Cells = tuple[str, str, str, str, tuple[int, ...] | None]


def read_rows(path: str) -> list[Row]:
    text = unicodedata.normalize("NFKC", decoding.from_file(path).source.text)
    try:
        found = [
            cells for cells in _cells(text) if cells[0].strip("-").lower() not in ("", *_TOTALS)
        ]
        for kernel, duration, *_ in found:
            if not re.fullmatch(_NUMBER, duration := duration.strip(), re.IGNORECASE):
                raise ValueError(f"`{shortened(duration, 20)}`, for {kernel}, is not a time")
        times = _numbers([duration for _, duration, *_ in found])
        rows = [
            Row(kernel, time, hash_, int(float(count.replace(",", ".") or 1)), shape)
            for (kernel, _, hash_, count, shape), time in zip(found, times, strict=True)
        ]
        if rows and all(0 <= row.microseconds < math.inf for row in rows):
            return rows
        why = "a duration is not a time" if rows else "it has no calls"
    except KeyError as error:
        why = f"it has no column {error}"
    except (
        ArithmeticError,
        ValueError,
        TypeError,
        AttributeError,
        StopIteration,
        RecursionError,
        csv.Error,
    ) as e:
        why = shortened(str(e), 100)
    raise RelayIdxError(f"{path} cannot be read as a profile of TVM's: {why}")


def _cells(text: str) -> Iterator[Cells]:
    if text.lstrip().startswith("{"):  # Each value is wrapped in its unit: {"microseconds": 7.0}.
        calls = json.loads(text)["calls"]
        return (_named({k: next(iter(v.values())) for k, v in call.items()}) for call in calls)
    lines = [line for line in text.splitlines() if line.strip(",; \t") and "```" not in line]
    starts = [at for at, line in enumerate(lines) if _is_header(line)]
    if not starts:
        raise ValueError("no line has the columns Name and Duration (us), or Time(us)")
    if starts[1:]:
        raise ValueError(f"it has {len(starts)} tables; keep one")
    header, *rest = lines[starts[0] :]
    if "node name" in " ".join(header.lower().split()):
        return _of_the_executor([*map(_words, rest)])
    if (delimiter := max(",;\t", key=header.count)) not in header:
        return _of_the_profiler([*map(_words, rest)], has_counts="count" in header.lower())
    return map(_named, csv.DictReader([header, *rest], delimiter=delimiter, skipinitialspace=True))


def _is_header(line: str) -> bool:
    return "name" in line.lower() and bool(_DURATION.search(line))


def _words(line: str) -> str:
    """With single spaces, and without the bars of a Markdown table."""
    return " ".join(line.replace("|", " ").split())


def _named(record: dict[str, object]) -> Cells:
    cells = {str(key).strip().lower(): value for key, value in record.items()}
    if cells["name"] is None or cells["duration (us)"] is None:
        raise ValueError("a row is cut short")
    optional = (str(cells.get(key) or "").strip() for key in ("hash", "count"))
    return (
        str(cells["name"]).strip(),
        str(cells["duration (us)"]),
        next(optional),
        next(optional),
        None,
    )


def _of_the_profiler(lines: list[str], has_counts: bool) -> Iterator[Cells]:
    for found in filter(None, map(_PROFILER_ROW.match, lines)):
        hashes = re.findall(r"(?<!\S)[0-9a-f]{16}(?!\S)", found[4])
        yield found[1], found[2], "".join(hashes[:1]), found[3] if has_counts else "", None


def _of_the_executor(lines: list[str]) -> Iterator[Cells]:
    """A kernel with several outputs has its time on a row for each."""
    rows: dict[str, re.Match[str]] = {}
    for found in filter(None, map(_EXECUTOR_ROW.match, lines)):
        rows.setdefault(found[1], found)
    for found in rows.values():
        yield found[2], found[3], "", "", tuple(map(int, re.findall(r"\d+", found[4])))


def _numbers(texts: list[str]) -> list[float]:
    """Commas are decimal if there is no point, or if any is not followed by a group of three."""
    has_point = any("." in text for text in texts)
    if not has_point or any(re.search(r",(?!\d{3}(?!\d))", text) for text in texts):
        return [float(text.replace(".", "").replace(",", ".")) for text in texts]
    return [float(text.replace(",", "")) for text in texts]

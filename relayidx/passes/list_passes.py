"""Every dump of a log, with what its pass changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, zip_longest

from relayidx.graph.module import Module, graph_of
from relayidx.graph.reading import position
from relayidx.matching.diff.changes import changes_between, totals, vertices_of
from relayidx.passes import log
from relayidx.words import Progress, shortened, table

_OPERATORS_SHOWN = 4  # As many as fit on the line of a dump.
_MARKS = {"removed": "-", "added": "+", "changed": "~"}


@dataclass(frozen=True)
class Dump:
    """One dump of a log: its position ``nth``, its ``line``, and its number of ``bindings``.

    It follows the pass ``title``, or ``is_before`` it, ``within`` the passes that ran that one.
    If it differs from the dump before, ``changed_by`` is the pass that did it, and ``totals`` are
    as those of a Diff. They are empty if only the values of some unknown constant changed.
    """

    nth: int
    title: str | None
    is_before: bool
    within: tuple[str, ...]
    line: int
    bindings: int
    changed_by: str | None
    totals: dict[str, dict[str, int]]


@dataclass(frozen=True)
class Passes:
    """The ``dumps`` of a log, and ``notes`` on what it does not show. ``str`` gives a table."""

    dumps: list[Dump]
    notes: list[str]

    def __str__(self) -> str:
        rows = [["nth", "line", "bindings", "pass", "changes"], *map(_cells, self.dumps)]
        return "\n".join(table(rows, right=3))


def list_passes(
    dumps: Sequence[Module],
    *,
    start: int | str = 0,
    changed: bool = False,
    progress: Progress = iter,
) -> Passes:
    """List the dumps of a log, with what each pass changed.

    Args:
        dumps: The log, from ``load_all``.
        start: The position or the title of a dump of the program to follow.
        changed: Whether to list only the dumps that differ from the one before.
        progress: A function such as ``tqdm.tqdm``.

    Returns:
        The Passes.

    >>> found = relayidx.list_passes(relayidx.load_all("samples/passes.log"), changed=True)
    >>> [dump.changed_by for dump in found.dumps]
    ['SimplifyInference', 'FoldConstant', 'FuseOps']
    """
    log.require_passes(dumps)
    listed = [_unchanged(nth, dump) for nth, dump in enumerate(dumps)]
    revisions = log.distinct(dumps, log.main_revisions(dumps, position(dumps, start)))
    view = lru_cache(maxsize=4)(vertices_of)  # Two views of each of two dumps.
    for earlier, later in progress([*pairwise(revisions)]):
        before, after = dumps[earlier.nth], dumps[later.nth]
        changes = changes_between(before, after, view)
        counts = totals(changes) or _beside_the_graph(before, after)
        if changes or counts or log.hide_a_change(before, after):
            maker = later.title or ""
            listed[later.nth] = replace(listed[later.nth], changed_by=maker, totals=counts)
    kept = [each for each in listed if each.changed_by is not None or not changed]
    return Passes(kept, log.notes_on(dumps, revisions))


def _beside_the_graph(before: Module, after: Module) -> dict[str, dict[str, int]]:
    """The lines that differ in Relax, whose names and order are the work of passes too."""
    if before.language != "Relax":
        return {}
    ours, theirs = (graph_of(each).listing.source.text.split("\n") for each in (before, after))
    count = sum(a != b for a, b in zip_longest(ours, theirs))
    return {"line": {"added": 0, "removed": 0, "changed": count, "moved": 0}} if count else {}


def _unchanged(nth: int, dump: Module) -> Dump:
    listing = graph_of(dump).listing
    heading, line, bindings = listing.heading, listing.source.line(0), len(listing.labels)
    return Dump(nth, dump.title, heading.is_before, heading.within, line, bindings, None, {})


def _cells(dump: Dump) -> list[str]:
    title = "  " * len(dump.within) + ("before " if dump.is_before else "") + (dump.title or "")
    maker = "" if dump.changed_by in (None, "", dump.title) else f"by {dump.changed_by}: "
    gist = "" if dump.changed_by is None else _gist(dump.totals) or "some constant"
    return [*map(str, (dump.nth, dump.line, dump.bindings)), shortened(title, 50), maker + gist]


def _gist(by_op: dict[str, dict[str, int]]) -> str:
    """The largest counts, such as ``+6 add, -2 nn.batch_norm``, with operators before the rest."""
    counts = [(each[key], mark, op) for key, mark in _MARKS.items() for op, each in by_op.items()]
    counts.sort(key=lambda each: (each[2] in ("var", "getitem", "tuple", "call"), -each[0]))
    parts = [f"{mark}{count} {op}" for count, mark, op in counts if count]
    if parts[_OPERATORS_SHOWN:]:
        parts[_OPERATORS_SHOWN:] = ["..."]
    moved = sum(each["moved"] for each in by_op.values())
    return ", ".join([f"{moved} moved", *parts] if moved else parts)

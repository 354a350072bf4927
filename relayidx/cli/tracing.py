"""passes and trace."""

from __future__ import annotations

from argparse import Namespace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

from relayidx import Module, Node, RelayIdxError
from relayidx.cli import console
from relayidx.cli.arguments import JSON, NODE_HELP, Option, command, switch
from relayidx.graph import reading
from relayidx.matching.diff.changes import changes_between, vertices_of
from relayidx.matching.diff.report import totals
from relayidx.passes import log
from relayidx.passes.detours import main_stages
from relayidx.passes.trace import follow
from relayidx.pretty import listed
from relayidx.words import shortened

_OPERATORS_SHOWN = 4


@command(
    "every dump of a log, with what its pass changed",
    "passes.log --changed",
    JSON,
    switch("--changed", "hide the passes that changed nothing"),
)
def passes(options: Namespace) -> None:
    dumps, start = read_log(options, 0)
    rows = [_row(nth, dump) for nth, dump in enumerate(dumps)]
    stages = log.distinct(dumps, main_stages(dumps, start))
    view = lru_cache(maxsize=4)(vertices_of)  # Two views of each of two dumps.
    for earlier, later in console.progress([*pairwise(stages)], "pass"):
        if changes := changes_between(dumps[earlier.nth], dumps[later.nth], view):
            rows[later.nth].update(changed_by=later.title or "", totals=totals(changes))
        elif log.hide_a_change(dumps[earlier.nth], dumps[later.nth]):
            rows[later.nth].update(changed_by=later.title or "")
    rows = [row for row in rows if row["changed_by"] is not None or not options.changed]
    _tell_of_missing_weights(dumps, stages)
    if options.json:
        console.print_json(rows)
    else:
        heading = ("nth", "line", "bindings", "pass", "changes")
        console.print_table([heading, *map(_cells, rows)], right=3)


def _tell_of_missing_weights(dumps: list[Module], stages: list[log.Stage]) -> None:
    if lack := next(filter(None, (log.lack_of_weights(dumps[each.nth]) for each in stages)), None):
        console.tell(f"did not compare the log's constants, as {lack}")


def _row(nth: int, dump: Module) -> dict[str, Any]:
    heading = log.heading_of(dump)
    return {
        "nth": nth,
        "title": dump.title,
        "is_before": heading.is_before,
        "within": heading.within,
        "line": log.line_of(dump),
        "bindings": len(dump.indices),
        "changed_by": None,
        "totals": {},
    }


def _cells(row: dict[str, Any]) -> list[str]:
    title = (
        "  " * len(row["within"]) + ("before " if row["is_before"] else "") + (row["title"] or "")
    )
    maker = f"by {row['changed_by']}: " if row["changed_by"] not in (None, "", row["title"]) else ""
    numbers = (str(row[key]) for key in ("nth", "line", "bindings"))
    gist = "" if row["changed_by"] is None else _gist(row["totals"]) or "some constant"
    return [*numbers, shortened(title, 50), maker + gist]


def _gist(by_op: dict[str, dict[str, int]]) -> str:
    marks = {"removed": "-", "added": "+", "changed": "~"}
    counts = [(each[key], mark, op) for key, mark in marks.items() for op, each in by_op.items()]
    counts.sort(key=lambda each: (each[2] in ("var", "getitem", "tuple", "call"), -each[0]))
    parts = [f"{mark}{count} {op}" for count, mark, op in counts if count]
    moved = sum(each["moved"] for each in by_op.values())
    more = ["..."] if len(parts) > _OPERATORS_SHOWN else []
    return ", ".join(([f"{moved} moved"] if moved else []) + parts[:_OPERATORS_SHOWN] + more)


@command(
    "what each pass of a log does to one node",
    "passes.log %13",
    JSON,
    Option("node", metavar="NODE", nargs="?", help=f"{NODE_HELP}, in the first dump or in --nth"),
    Option("--span", metavar="GLOB", help="follow the nodes of this layer instead"),
    switch("--back", "go from the last dump, or from --nth, to the first"),
)
def trace(options: Namespace) -> None:
    if (options.node is None) == (options.span is None):
        raise RelayIdxError("give a node, or else --span")
    dumps, start = read_log(options, -1 if options.back else 0)
    if options.nth is None and log.is_helper(dumps[start]):
        start = main_stages(dumps, 0)[-1].nth
    first = dumps[start]
    nodes = [first[options.node]] if options.node else first.find(span=options.span)
    if not nodes:
        raise RelayIdxError(f"no node of dump {start} has the span {options.span}")
    trail = follow(dumps, nodes, start, options.back, partial(console.progress, unit="pass"))
    _tell_of_missing_weights(dumps, log.stages(dumps, start))
    if options.json:
        changes = [{**vars(each), "nodes": keys_of(each.nodes)} for each in trail.changes]
        console.print_json({"changes": changes, "nth": trail.nth, "nodes": keys_of(trail.nodes)})
        return
    _print_entry(f"in dump {start}:", nodes)
    for each in trail.changes:
        summary = f"{each.title or 'a pass'} (dump {each.nth}): {shortened(each.summary, 400)}"
        _print_entry(summary, each.nodes)
    if trail.nodes:
        which = "first" if options.back else "last"
        names = shortened(", ".join(map(str, trail.nodes)), 400)
        print(f"in dump {trail.nth}, the {which} of this program, it is {names}")


def read_log(options: Namespace, default: int) -> tuple[list[Module], int]:
    """The dumps, and the position of the chosen one. The text between them needs no note."""
    dumps = reading.read_log(console.read_input(options.file), strict=options.strict)
    if title := log.unfinished_pass(dumps):
        console.tell(f"the log ends inside {title}, which did not finish; `--nth -1` is its input")
    elif len(dumps) < 2:
        raise RelayIdxError(
            f"{dumps[0].name} holds one dump; relayidx.live.record writes a log of every pass"
        )
    if options.notes:
        console.report(options, [note for dump in dumps for note in dump.notes])
    return dumps, reading.position(dumps, default if options.nth is None else options.nth)


def _print_entry(title: str, nodes: list[Node]) -> None:
    _, *lines = listed(title, nodes, console.width()) or [title]
    print(title)
    if lines:
        console.print_relay("".join(f"{line}\n" for line in lines))


def keys_of(nodes: list[Node]) -> list[int | str]:
    return [node.key for node in nodes]

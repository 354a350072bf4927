"""bisect and verify."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from relayidx import Node, RelayIdxError, debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command
from relayidx.cli.evaluating import INPUTS
from relayidx.cli.tracing import read_log
from relayidx.runs.culprits.bisection import Bisection
from relayidx.runs.folders.convention import Convention

ALLOW = Option(
    "--allow",
    metavar="PASS",
    action="append",
    default=[],
    help="go on past this pass, which is meant to change the values",
)


@command(
    "the first pass of a log that changes the outputs",
    "passes.log --allow ToMixedPrecision",
    JSON,
    INPUTS,
    debugging.PARAMS,
    ALLOW,
)
def bisect(options: Namespace) -> int:
    dumps, start = read_log(options, 0)
    inputs = debugging.inputs(dumps[start], options.inputs, Convention())
    search = Bisection(dumps, inputs, debugging.arrays(options.params), options.allow, start)
    culprit = search.culprit()
    debugging.report(culprit.notes if culprit else search.notes)
    if not culprit and search.left_out:
        raise RelayIdxError(search.verdict())
    if options.json:
        console.print_json(_record(culprit) if culprit else {"ok": True, "title": None})
    else:
        report = culprit.report(width=console.width()) if culprit else search.verdict()
        console.print_relay(f"{report}\n", has_prose=True)
    return int(bool(culprit))


def _record(culprit: debug.Culprit) -> dict[str, Any]:
    nodes = {name: _keys(getattr(culprit, name)) for name in ("nodes", "before", "origins")}
    error = culprit.error and debugging.fault_record(culprit.error)
    return {"ok": False, **vars(culprit), **nodes, "error": error}


def _keys(nodes: list[Node]) -> list[int | str]:
    return [node.key for node in nodes]

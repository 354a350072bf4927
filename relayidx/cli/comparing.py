"""compare."""

from __future__ import annotations

from argparse import Namespace

from relayidx import debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command, switch
from relayidx.runs.comparison import ATOL, RTOL, comparison

COMPARING = (
    Option("--other", metavar="TEXT", help="the second run's text, if it is another"),
    Option("--rtol", type=float, help="default: 1e-4"),
    Option("--atol", type=float, help="default: 1e-5"),
)


@command(
    "where two runs part, and which layers add the error",
    "model.relay good.npz bad.npz",
    JSON,
    Option("run_a", metavar="RUN_A", help=f"the reference: {debugging.RUN_HELP}"),
    Option("run_b", metavar="RUN_B", help="the run to check against it"),
    switch("--all", "list the values that agree too"),
    *debugging.RUNS,
    *COMPARING,
)
def compare(options: Namespace) -> int:
    module = console.load(options)
    runs = debugging.load_runs(options, module, [options.run_a, options.run_b])
    found = compare_runs(options, *runs)
    debugging.print_findings(options, found, found.report(full=options.all))
    return int(bool(found))


def compare_runs(options: Namespace, a: debug.Run, b: debug.Run) -> debug.Comparison:
    rtol = RTOL if options.rtol is None else options.rtol
    atol = ATOL if options.atol is None else options.atol
    found = comparison(a, b, rtol, atol, debugging.progress)
    debugging.report(found.notes)
    return found

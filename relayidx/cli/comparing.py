"""compare."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from relayidx import Module, debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command, switch
from relayidx.errors import shortened
from relayidx.graph.names import Key, label
from relayidx.runs import wording
from relayidx.runs.comparison import ATOL, RTOL, comparison

COMPARING = (
    Option("--other", metavar="TEXT", help="the second run's text, if it is another"),
    Option("--rtol", type=float, help="default: 1e-4"),
    Option("--atol", type=float, help="default: 1e-5"),
)
_SUSPECTS_SHOWN = 5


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
    if options.json:
        console.print_json({**asdict(found), "skipped": debugging.skipped_records(found.skipped)})
        return int(bool(found))
    if found.first is not None:
        console.print_relay(
            f"first to differ: {label(found.first)}\n    {module[found.first].text}\n"
        )
    for line in wording.gap(found):
        print(line)
    _print_suspects(module, found)
    _print_pairs("weights that differ", found, found.weights)
    _print_pairs("inputs that differ", found, found.inputs)
    if options.all:
        _print_pairs("values", found, [*{*found.compared} - {*found.weights, *found.inputs}])
    else:
        _print_pairs("values that differ", found, found.diverging)
    debugging.tell_skipped(found.skipped)
    print(*wording.coverage(found), sep="\n")
    return int(bool(found))


def compare_runs(options: Namespace, a: debug.Run, b: debug.Run) -> debug.Comparison:
    rtol = RTOL if options.rtol is None else options.rtol
    atol = ATOL if options.atol is None else options.atol
    found = comparison(a, b, rtol, atol, debugging.progress)
    debugging.report(found.notes)
    return found


def _print_suspects(module: Module, found: debug.Comparison) -> None:
    added = {pair.node: pair.added_error for pair in found.pairs}
    rows = [
        (label(key), wording.share(added[key]), *_described(module, key))
        for key in found.suspects[:_SUSPECTS_SHOWN]
    ]
    if rows:
        more = f" ({len(rows)} of {len(found.suspects)})" * (len(rows) < len(found.suspects))
        print(f"suspects, by the error that each adds{more}:")
        console.print_table(rows, "    ", right=2)


def _described(module: Module, key: Key) -> tuple[str, str]:
    made = module[key].source if key in module else None
    return (made.op or made.kind, shortened(made.span or "", 100)) if made else ("", "")


def _print_pairs(title: str, found: debug.Comparison, keys: list[Key]) -> None:
    listed, is_tied = set(keys), any(pair.evidence != ("index",) for pair in found.pairs)
    rows = [
        (
            debugging.tensor_name(pair.node, pair.field),
            "-" if pair.cosine is None else f"{pair.cosine:.6f}",
            "-" if pair.sqnr is None else f"{pair.sqnr:.1f} dB",
            "-" if pair.max_abs_error is None else f"{pair.max_abs_error:.4g}",
            f"{pair.differing} of {pair.size}" if pair.max_abs_error is not None else str(pair),
            *([f"{label(pair.other or 0)} by {', '.join(pair.evidence)}"] * is_tied),
        )
        for pair in found.pairs
        if pair.node in listed
    ]
    if rows:
        print(f"{title}:")
        heading = ("", "cosine", "SQNR", "max error", "elements that differ", "tied to")[
            : len(rows[0])
        ]
        console.print_table([heading, *rows], "    ", right=4)

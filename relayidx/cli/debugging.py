"""annotate and compare."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from relayidx import Module, Node, debug
from relayidx.cli import console
from relayidx.cli.arguments import JSON, Option, command
from relayidx.errors import counted
from relayidx.graph import flow
from relayidx.graph.names import label
from relayidx.runs.comparison import comparison
from relayidx.runs.joining import origin
from relayidx.runs.statistics import Summary, first_nan, summaries
from relayidx.text.comments import line_comment

RUN_HELP = "a debug executor's folder, an .npz keyed by index, or the outputs of a tapped model"
FUSED = Option("--fused", metavar="TEXT", help="the text that was run, if FILE is not")
COMPARING = (
    Option("--other", metavar="TEXT", help="the second run's text, if it is another"),
    Option("--rtol", type=float, default=1e-4, help="default: 1e-4"),
    Option("--atol", type=float, default=1e-5, help="default: 1e-5"),
)


@command(
    "the IR with each value's statistics",
    "model.relay --run values.npz",
    JSON,
    Option("--run", required=True, help=RUN_HELP),
    FUSED,
)
def annotate(options: Namespace) -> None:
    (run,) = load_runs(options, console.load(options), [options.run])
    found = summarise(run)
    culprit = first_nan(found)
    if untied := sum(each.tensor.node is None for each in found):
        console.tell(f"{counted(untied, 'tensor')} could not be tied to a node; --json lists them")
    if options.json:
        tensors = [_record(each, bool(options.fused)) for each in found]
        console.print_json({"tensors": tensors, "first_nan": culprit and culprit.key})
        return
    remarks: dict[Node, list[str]] = defaultdict(list)
    for each in found:
        if node := each.tensor.node:
            source = origin(node, each.tensor.field)
            remarks[node].append(
                each.text() + ("" if source is None else f" (was {label(source)})")
            )
    if culprit:
        remarks[culprit].append("<-- the first NaN")
        console.tell(f"the first NaN is in {culprit}, on line {culprit.line}")
    heading = "".join(
        line_comment(f"{node}: {' '.join(texts)}").lstrip() + "\n"
        for node, texts in remarks.items()
        if not flow.has_line(node)
    )
    text = run.module.astext(
        types=False, metadata=False, annotate=lambda node: "  ".join(remarks.get(node, ()))
    )
    console.print_relay(heading + text)


def _record(summary: Summary, is_original: bool) -> dict[str, Any]:
    tensor, node = summary.tensor, summary.tensor.node
    key = node and node.key
    return {
        "key": tensor.saved.key,
        "node": key,
        "field": tensor.field,
        "origin": key if is_original else node and origin(node, tensor.field),
        "shape": tensor.saved.shape,
        "dtype": tensor.saved.dtype,
        **{name: getattr(summary, name) for name in ("min", "max", "mean", "nan", "inf")},
        "microseconds": tensor.microseconds,
    }


@command(
    "where two runs part",
    "model.relay good.npz bad.npz",
    JSON,
    Option("run_a", metavar="RUN_A", help=RUN_HELP),
    Option("run_b", metavar="RUN_B", help="the run to check against it"),
    FUSED,
    *COMPARING,
)
def compare(options: Namespace) -> int:
    module = console.load(options)
    found = compare_runs(options, *load_runs(options, module, [options.run_a, options.run_b]))
    if options.json:
        console.print_json(asdict(found))
        return int(bool(found))
    if found.first is not None:
        statement = module[found.first].text
        console.print_relay(f"first to differ: {label(found.first)}\n    {statement}\n")
    for title, keys in (
        ("weights", found.weights),
        ("inputs", found.inputs),
        ("values", found.diverging),
    ):
        listed = set(keys)
        rows = [
            (label(each.node) + ("" if each.field is None else f".{each.field}"), str(each))
            for each in found.errors
            if each.node in listed
        ]
        if rows:
            print(f"{title} that differ:")
            console.print_table(rows, "    ")
    differing = len({each.node for each in found.errors})
    print(f"{differing} of {counted(len(found.compared), 'node')} in both runs differ")
    return int(bool(found))


def load_runs(options: Namespace, module: Module, paths: list[str]) -> list[debug.Run]:
    """The second run is of ``--other``, if that is given."""
    fused, paths = _optional(options, options.fused), [*map(console.as_path, paths)]
    runs = [debug.load_run(module, path, fused=fused) for path in paths[:1]]
    for path in paths[1:]:
        other = _optional(options, options.other)
        runs.append(debug.load_run(other or module, path, fused=None if other else fused))
    return runs


def compare_runs(options: Namespace, a: debug.Run, b: debug.Run) -> debug.Comparison:
    return comparison(a, b, options.rtol, options.atol, progress)


def summarise(run: debug.Run) -> list[Summary]:
    return list(summaries(run, progress))


def _optional(options: Namespace, path: str | None) -> Module | None:
    return console.load_other(options, path) if path else None


def progress(tensors: list[Any]) -> Iterable[Any]:
    return console.progress(tensors, "tensor")

"""view."""

from __future__ import annotations

import os
from argparse import Namespace

from relayidx.cli import comparing, console, debugging
from relayidx.cli.arguments import OUTPUT, Option, command
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module
from relayidx.interpret.inference import typed
from relayidx.matching.changes import changes_between
from relayidx.runs.statistics import first_nan, summaries
from relayidx.view import render
from relayidx.view.overlays import Overlay

_FORMS = {".html": "html", ".htm": "html", ".svg": "svg", ".dot": "dot", ".gv": "dot"}


@command(
    "a picture of the graph, by index",
    "model.relay -o model.html",
    OUTPUT,
    Option("--format", choices=("html", "svg", "dot"), help="default: as OUT ends, or dot"),
    Option("--around", metavar="NODE", help="draw only what is near this node"),
    Option("--depth", type=int, default=3, help="how near; default: 3"),
    Option(
        "--run",
        nargs="+",
        action="extend",
        default=[],
        help="one run shows its values; two show where they part",
    ),
    Option("--diff", metavar="OTHER", help="mark what OTHER changes"),
    *debugging.RUNS,
    *comparing.COMPARING,
)
def view(options: Namespace) -> None:
    ending = ".dot" if options.output in (None, "-") else os.path.splitext(options.output)[1]
    form = options.format or _FORMS.get(ending.lower())
    if form is None:
        raise RelayIdxError(f"{options.output} must end in .html, .svg or .dot; or give --format")
    if len(options.run) > 2:
        raise RelayIdxError("give one run, or two to compare")
    module = console.load(options)
    module, overlay = _overlaid(options, module)
    text = render(module, form, around=options.around, depth=options.depth, overlay=overlay)
    others = (
        *options.run,
        options.diff,
        options.fused,
        options.other,
        options.params,
        options.names_from,
    )
    console.deliver(options, text, relay=False, inputs=filter(None, others))


def _overlaid(options: Namespace, module: Module) -> tuple[Module, Overlay | None]:
    """The overlay, and the typed module whose nodes it marks."""
    if not (options.run or options.diff):
        return module, None
    overlay, runs = Overlay(), debugging.load_runs(options, module, options.run)
    module = runs[0].module if runs else typed(module)
    if len(runs) == 1:
        found = list(summaries(runs[0], debugging.progress))
        debugging.report(runs[0].notes)
        overlay.show_values(found, first_nan(found))
    elif runs:
        overlay.show_divergence(module, comparing.compare_runs(options, *runs))
    if options.diff:
        other = typed(console.load_other(options, options.diff))
        overlay.show_changes(changes_between(module, other))
    return module, overlay

"""view."""

from __future__ import annotations

import os
from argparse import Namespace

from relayidx import Module, RelayIdxError, debug
from relayidx.cli import comparing, console, debugging, evaluating
from relayidx.cli.arguments import OUTPUT, Option, command, switch
from relayidx.debug.profiles.times import kernel_times
from relayidx.interpret.inference import typed
from relayidx.matching.diff.changes import changes_between
from relayidx.matching.values.ties import Ties
from relayidx.runs.statistics import first_nan, summaries
from relayidx.runs.storage.recorded import loaders
from relayidx.view import render
from relayidx.view.overlays import Overlay

_FORMS = {".html": "html", ".htm": "html", ".svg": "svg", ".dot": "dot", ".gv": "dot"}
_READ = ("diff", "fused", "other", "params", "names_from", "inputs", "profile")


@command(
    "a picture of the graph, by index",
    "model.relay -o model.html",
    OUTPUT,
    Option("--format", choices=("html", "svg", "dot"), help="default: as OUT ends, or dot"),
    Option("--around", metavar="NODE", help="draw only what is near this node"),
    Option("--depth", type=int, default=3, help="how near; default: 3"),
    switch("--open", "in SVG and DOT, draw the body of every function too"),
    Option(
        "--run",
        nargs="+",
        action="extend",
        default=[],
        help="one run shows its values; two show where they part",
    ),
    switch("--check", "mark the nodes of one run that are wrong by themselves"),
    evaluating.INPUTS,
    debugging.PROFILE,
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
    if options.check and len(options.run) != 1:
        raise RelayIdxError("--check takes one --run")
    module = console.load(options) if options.run else console.load_typed(options)
    overlay = _overlay(options, module) if options.run or options.diff or options.profile else None
    text = render(
        overlay.module if overlay else module,
        form,
        around=options.around,
        depth=options.depth,
        overlay=overlay,
        opened=options.open,
    )
    read = (*options.run, *(getattr(options, name) for name in _READ))
    console.deliver(options, text, form=form.upper(), inputs=filter(None, read))


def _overlay(options: Namespace, module: Module) -> Overlay:
    runs = debugging.load_runs(options, module, options.run) if options.run else []
    overlay = Overlay(runs[0].module if runs else typed(module))
    if options.check:
        overlay.show_check(evaluating.check_run(options, runs[0], overlay.watch))
    elif len(runs) == 1:
        found = list(summaries(runs[0], debugging.progress))
        debugging.report(runs[0].notes)
        overlay.show_values(found, first_nan(found))
    elif runs:
        overlay.show_comparison(comparing.compare_runs(options, runs, overlay.watch))
    if options.profile:
        ties = _ties(options, overlay.module, runs)
        overlay.show_times(*kernel_times(overlay.module, options.profile, ties))
    if options.diff:
        other = typed(console.load_other(options, options.diff))
        overlay.show_changes(changes_between(overlay.module, other), other)
    return overlay


def _ties(options: Namespace, module: Module, runs: list[debug.Run]) -> Ties | None:
    if runs and runs[0].ties:
        return runs[0].ties
    fused = debugging.optional(options, options.fused)
    return Ties(module, typed(fused), loaders(runs[0].tensors if runs else ())) if fused else None

"""view."""

from __future__ import annotations

import os
from argparse import Namespace

from relayidx.cli import console, debugging
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module
from relayidx.interpret.inference import typed
from relayidx.matching import compared
from relayidx.runs.statistics import first_nan
from relayidx.view import render
from relayidx.view.overlays import Overlay

_FORMS = {".html": "html", ".htm": "html", ".svg": "svg", ".dot": "dot", ".gv": "dot"}


def view(options: Namespace) -> None:
    ending = ".dot" if options.output in (None, "-") else os.path.splitext(options.output)[1]
    form = options.format or _FORMS.get(ending.lower())
    if form is None:
        raise RelayIdxError(f"{options.output} must end in .html, .svg or .dot; or give --format")
    if len(options.run) > 2:
        raise RelayIdxError("give one run, or two to compare")
    module = console.load(options)
    text = render(
        module, form, around=options.around, depth=options.depth, overlay=_overlay(options, module)
    )
    others = (*options.run, options.diff, options.fused, options.other)
    console.deliver(options, text, relay=False, inputs=filter(None, others))


def _overlay(options: Namespace, module: Module) -> Overlay:
    overlay, dump = Overlay(), module._dump
    if len(options.run) == 1:
        found = debugging.summarise_run(options, module, options.run[0])
        overlay.show_values(dump, found, first_nan(dump, found))
    elif options.run:
        overlay.show_divergence(dump, debugging.compare_runs(options, module, *options.run))
    if options.diff:
        overlay.show_changes(compared(dump, typed(console.load_other(options, options.diff)._dump)))
    return overlay

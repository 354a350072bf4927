"""``relayidx fmt``."""

from __future__ import annotations

from argparse import Namespace
from itertools import zip_longest

import relayidx
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    OUTPUT,
    READING,
    Option,
    command,
    switch,
)


@command(
    "clean text, as TVM prints it",
    "pasted.txt --renumber",
    OUTPUT,
    switch("--renumber", "number the graph afresh"),
    Option("--order", choices=("tvm", "tvm-0.8", "postorder"), help="renumber in this order"),
    switch("--infer", "fill in the types that are missing"),
    switch("--retype", "work every type out again from those of the inputs, as after an edit"),
    *(switch(f"--no-{part}", f"leave out the {part}") for part in ("types", "spans", "metadata")),
    switch("--check", "print nothing; exit 1 if FILE differs"),
)
def fmt(options: Namespace) -> int:
    held = inputs.held(options.file) if options.check else None
    module = relayidx.load(held or inputs.file(options.file), **READING.keywords(options))
    if options.infer or options.retype:
        module = relayidx.infer_types(module, afresh=options.retype)
    if options.renumber or options.order:
        module = module.renumber(options.order or "tvm")
    console.report(options, module.notes)
    text = module.astext(
        types=not options.no_types, spans=not options.no_spans, metadata=not options.no_metadata
    )
    if held is None:
        console.deliver(options, text)
        return 0
    new, old = (each.rstrip(b"\n") for each in (text.encode(errors="replace"), held.getvalue()))
    if new == old:
        return 0
    lines = enumerate(zip_longest(new.split(b"\n"), old.split(b"\n")), 1)
    first = next(number for number, (ours, theirs) in lines if ours != theirs)
    console.tell(f"{held.name} would change, from line {first}")
    return 1

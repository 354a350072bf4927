"""pretty and fmt."""

from __future__ import annotations

from argparse import Namespace

from relayidx.cli import console
from relayidx.cli.arguments import OUTPUT, Option, command, switch
from relayidx.text import decoding


@command(
    "the program, laid out for people",
    "model.relay --around %13",
    OUTPUT,
    Option("--width", type=int, help="default: the terminal's, or 100"),
    Option("--around", metavar="NODE", help="keep only what is near this node"),
    Option("--depth", type=int, default=2, help="how near; default: 2"),
    Option("--function", metavar="GLOB", help="keep only these global functions"),
    Option("--span", metavar="GLOB", help="keep only these layers"),
    switch("--fold", "write each partition or fused function as one line"),
    switch("--metadata", "append the weights, so that TVM can read it"),
)
def pretty(options: Namespace) -> None:
    text = console.load_typed(options).pretty(
        width=console.width(options.output) if options.width is None else options.width,
        metadata=options.metadata,
        around=options.around,
        depth=options.depth,
        function=options.function,
        span=options.span,
        fold=options.fold,
    )
    console.deliver(options, text)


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
    if options.check:
        with console.opened(options.file) as (stream, name):
            written = stream.read()
    given = (
        decoding.from_bytes(written, name) if options.check else console.read_input(options.file)
    )
    module = console.parse_input(options, given, options.nth)
    if options.infer or options.retype:
        from relayidx import infer_types

        module = infer_types(module, afresh=options.retype)
    if options.renumber or options.order:
        module = module.renumber(options.order or "tvm")
    console.report(options, module.notes)
    text = module.astext(
        types=not options.no_types, spans=not options.no_spans, metadata=not options.no_metadata
    )
    if not options.check:
        console.deliver(options, text)
        return 0
    formatted = text.encode(errors="replace").rstrip(b"\n")
    if formatted == written.rstrip(b"\n"):
        return 0
    pairs = zip([*formatted.split(b"\n"), None], [*written.split(b"\n"), None], strict=False)
    line = next(number for number, (new, old) in enumerate(pairs, 1) if new != old)
    console.tell(f"{given.source.name} would change, from line {line}")
    return 1

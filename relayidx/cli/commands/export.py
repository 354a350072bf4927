"""``relayidx export``."""

from __future__ import annotations

from argparse import Namespace

import relayidx
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    ALIGN,
    OUTPUT,
    Option,
    command,
)


@command(
    "the index table for a code generator",
    "model.relay --format c -o table.h",
    OUTPUT,
    Option("--format", choices=("json", "c"), help="default: c for -o *.h, else json"),
    Option("--json", action="store_const", const="json", dest="format", help="as --format json"),
    Option("--prefix", default="relayidx", help="of the names in the C header"),
    ALIGN,
)
def export(options: Namespace) -> None:
    module = inputs.typed(options, inputs.load(options))
    form = options.format or ("c" if (options.output or "").endswith((".h", ".hpp")) else "json")
    console.deliver(
        options,
        relayidx.export(module, form, prefix=options.prefix, align=options.align),
        form=form.upper(),
    )

"""``relayidx passes``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

import relayidx
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    command,
    switch,
)


@command(
    "every dump of a log, with what its pass changed",
    "passes.log --changed",
    JSON,
    switch("--changed", "hide the passes that changed nothing"),
)
def passes(options: Namespace) -> None:
    found = relayidx.list_passes(
        inputs.load_log(options),
        start=options.nth or 0,
        changed=options.changed,
        progress=console.progress("pass"),
    )
    console.tell(*found.notes)
    if options.json:
        console.print_json([*map(asdict, found.dumps)])
    else:
        print(found)

"""``relayidx summary``."""

from __future__ import annotations

from argparse import Namespace

import relayidx
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    JSON,
    command,
)


@command("the operators, their work and their weights", "model.relay", JSON)
def summary(options: Namespace) -> None:
    found = relayidx.summary(inputs.load(options))
    console.tell(*found.notes)
    if options.json:
        console.print_json(found.to_dict())
    else:
        print(found.report())

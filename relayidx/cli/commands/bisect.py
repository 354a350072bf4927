"""``relayidx bisect``."""

from __future__ import annotations

from argparse import Namespace

from relayidx import debug
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    ALLOW,
    INPUTS,
    JSON,
    PARAMS,
    command,
)


@command(
    "the first pass of a log that changes the outputs",
    "passes.log --allow ToMixedPrecision",
    JSON,
    INPUTS,
    PARAMS,
    ALLOW,
)
def bisect(options: Namespace) -> int:
    dumps = inputs.load_log(options)
    found = debug.check_passes(
        dumps,
        inputs.arrays(options.inputs, dumps[0]),
        params=inputs.arrays(options.params),
        allow=options.allow,
        start=options.nth or 0,
    )
    return console.conclude(options, found)

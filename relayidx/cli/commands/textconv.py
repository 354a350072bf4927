"""``relayidx textconv``."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import suppress

import relayidx
from relayidx import RelayIdxError
from relayidx.cli import inputs
from relayidx.cli.options import (
    READING,
    command,
)


@command("steady text for git diff; passes other text through", "model.relay")
def textconv(options: Namespace) -> None:
    held = inputs.held(options.file)
    data = held.getvalue()
    with suppress(RelayIdxError):  # git must get some text for every revision.
        module = relayidx.load(held, **READING.keywords(options))
        if not module.notes:  # A repair may skip lines, and git would then hide changes to them.
            data = relayidx.snapshot_text(module).encode()
    sys.stdout.buffer.write(data)

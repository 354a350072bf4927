"""diff and textconv."""

from __future__ import annotations

import sys
from argparse import Namespace

import relayidx
from relayidx.cli import console
from relayidx.cli.arguments import JSON, Option, command, nth, switch
from relayidx.errors import RelayIdxError
from relayidx.matching.diff.snapshot_form import snapshot_text
from relayidx.text import decoding


@command(
    "what changed, whatever the numbers",
    "before.relay after.relay",
    JSON,
    Option("other", metavar="OTHER", help="the later text"),
    Option("--nth-other", type=nth, metavar="N", help="which dump of OTHER"),
    switch("--stat", "give only the totals by operator"),
    switch("--full", "give every line, and sum nothing up"),
)
def diff(options: Namespace) -> int:
    given = console.read_input(options.file)
    before = console.load(options, given)
    if options.other == options.file:  # Two dumps of one log, which may be standard input.
        after = console.parse_input(options, given, options.nth_other)
    else:
        after = console.load_other(options, options.other, options.nth_other)
    found = relayidx.diff(before, after)
    if options.json:
        keys = ("added", "removed", "changed", "matched", "retyped", "moved", "totals")
        reasons = [found.reasons[old] for old, _ in found.changed]
        evidence = [found.evidence[old] for old, _ in found.matched]
        listed = {key: getattr(found, key) for key in keys}
        console.print_json(
            {**listed, "reasons": reasons, "evidence": evidence, "uncompared": found.uncompared}
        )
    elif options.stat and found:
        rows = [(*map(str, counts.values()), op) for op, counts in found.totals.items()]
        console.print_table([("added", "removed", "changed", "moved", ""), *rows], right=4)
    else:
        console.print_relay(
            f"{found.report(full=options.full, width=console.width())}\n", has_prose=True
        )
    return int(bool(found))


@command("steady text for git diff; passes other text through", "model.relay")
def textconv(options: Namespace) -> None:
    """git must get some text for every revision, so whatever cannot be read goes through as is."""
    with console.opened(options.file) as (stream, name):
        data = stream.read()
    try:
        module = console.parse_input(options, decoding.from_bytes(data, name), options.nth)
        # A repair may skip lines, and git would then hide changes to them.
        if not module.notes:
            data = snapshot_text(module).encode()
    except RelayIdxError:
        pass
    sys.stdout.buffer.write(data)

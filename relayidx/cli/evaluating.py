"""run and check."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from relayidx import RelayIdxError, debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command
from relayidx.errors import counted
from relayidx.graph.names import Key, label
from relayidx.interpret.inference import typed
from relayidx.runs.checking import Checker
from relayidx.runs.evaluation import Evaluation
from relayidx.runs.files import write_npz
from relayidx.runs.recorded import file_key
from relayidx.runs.reports import skipped_lines

INPUTS = Option("--inputs", metavar="X", help="an .npz with the inputs by name")


@command(
    "every value, computed with NumPy",
    "model.relay --inputs inputs.npz -o values.npz",
    JSON,
    Option("-o", "--output", metavar="OUT", required=True, help="the .npz to write"),
    INPUTS,
    debugging.PARAMS,
    Option(
        "--random",
        type=int,
        metavar="SEED",
        help="make up the inputs and weights that are not given",
    ),
    Option("--keep", metavar="NODE", nargs="+", action="extend", help="write only these values"),
)
def run(options: Namespace) -> None:
    module, params = console.load(options), debugging.arrays(options.params)
    evaluation = Evaluation(
        typed(module), {**params, **debugging.arrays(options.inputs)}, options.random, options.keep
    )
    written: dict[Key, None] = {}

    def arrays() -> Iterator[tuple[str, Any]]:
        for tensor in console.progress(evaluation, "tensor", len(evaluation.wanted)):
            assert tensor.node
            if options.keep or evaluation.feed.key_of(tensor.node) not in params:
                written[tensor.node.key] = None
                yield file_key(tensor), tensor.saved.load()
        if options.keep and not written:
            key, why = next(iter(evaluation.skipped.items()))
            raise RelayIdxError(f"{label(key)} has no value: {why}")

    write_npz(
        options.output, arrays(), filter(None, (options.file, options.inputs, options.params))
    )
    debugging.report(evaluation.notes)
    if options.json:
        console.print_json(
            {"values": list(written), "skipped": debugging.skipped_records(evaluation.skipped)}
        )
    else:
        debugging.report([*skipped_lines(evaluation.skipped)])
        console.tell(f"wrote {counted(len(written), 'value')} to {options.output}")


@command(
    "the nodes of one run that are wrong by themselves",
    "model.relay values.npz",
    JSON,
    Option("run", metavar="RUN", help=debugging.RUN_HELP),
    INPUTS,
    *debugging.RUNS,
    Option("--rtol", type=float, help="a tolerance, instead of what rounding can do"),
    Option("--atol", type=float, help="the same, absolute"),
)
def check(options: Namespace) -> int:
    (recorded,) = debugging.load_runs(options, console.load(options), [options.run])
    found = check_run(options, recorded)
    debugging.print_findings(options, found, found.report(width=console.width()))
    if not found.checked:
        raise RelayIdxError("no node could be judged; record more of them")
    return int(bool(found))


def check_run(options: Namespace, run: debug.Run) -> debug.Check:
    checker = Checker(run, debugging.arrays(options.inputs), options.rtol, options.atol)
    found = checker.checked(debugging.progress)
    debugging.report(found.notes)
    return found

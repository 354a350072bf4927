"""run and check."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from relayidx import RelayIdxError, debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command, switch
from relayidx.debug.check import checked
from relayidx.debug.result import skipped_lines
from relayidx.debug.verdicts.faults import Watch
from relayidx.files import require_ending, write_atomically
from relayidx.graph.names import Key
from relayidx.interpret.inference import typed
from relayidx.runs.evaluate import Evaluation
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.files import as_npz
from relayidx.runs.storage.recorded import Recorded, file_key
from relayidx.runs.storage.save import Vectors, write_folder
from relayidx.words import counted, label

INPUTS = Option(
    "--inputs", metavar="X", help="the inputs: an .npz, a folder, or the only one's file"
)


@command(
    "every value, computed with NumPy",
    "model.relay --inputs inputs.npz -o values.npz",
    JSON,
    Option("-o", "--output", metavar="OUT", required=True, help="the .npz or folder to write"),
    Option(
        "--format", choices=("npz", "npy", "bin"), default="npz", help="npy and bin are folders"
    ),
    switch("--vectors", "write the inputs, weights and outputs of every partition"),
    *debugging.FOLDERS,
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
    flags, is_npz = debugging.convention(options), options.format == "npz"
    if options.vectors and (is_npz or options.keep or options.keys):
        raise RelayIdxError("--vectors needs --format bin or npy, and takes no --keep or --keys")
    if is_npz and flags != Convention() and not os.path.isdir(options.inputs or ""):
        raise RelayIdxError(f"{flags} is for a folder; add --format bin or npy")
    if is_npz:
        require_ending(options.output, "NPZ")
    module, params = typed(console.load(options), "operands"), debugging.arrays(options.params)
    vectors = Vectors(module) if options.vectors else None
    keep = vectors.nodes if vectors else options.keep
    inputs = debugging.inputs(module, options.inputs, flags)
    evaluation = Evaluation(module, {**params, **inputs}, options.random, keep)
    written: dict[Key, None] = {}

    def tensors() -> Iterator[Recorded]:
        for tensor in console.progress(evaluation, "tensor", len(evaluation.wanted)):
            assert tensor.node
            if keep or evaluation.feed.key_of(tensor.node) not in params:
                written[tensor.node.key] = None
                yield tensor
        if keep and evaluation.skipped and (vectors or not written):
            key, why = next(iter(evaluation.skipped.items()))
            raise RelayIdxError(f"{label(key)} has no value: {why}")

    if vectors:
        vectors.write(tensors(), options.output, options.format, flags)
    elif is_npz:
        arrays = ((file_key(tensor), tensor.saved.load()) for tensor in tensors())
        read = filter(None, (options.file, options.inputs, options.params))
        write_atomically(options.output, as_npz(arrays), inputs=read)
    else:
        refs = write_folder(module, tensors(), options.output, options.format, flags)
        written = dict.fromkeys(ref.node.key for ref in refs)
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
    if not (found.checked or found.misread):
        raise RelayIdxError("no node could be judged; record more of them")
    return int(bool(found))


def check_run(options: Namespace, run: debug.Run, watch: Watch | None = None) -> debug.Check:
    inputs = debugging.inputs(run.module, options.inputs, debugging.convention(options))
    found = checked(run, inputs, options.rtol, options.atol, debugging.progress, watch)
    debugging.report(found.notes)
    return found

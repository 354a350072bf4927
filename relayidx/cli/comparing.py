"""compare."""

from __future__ import annotations

import os
from argparse import Namespace

from relayidx import Module, RelayIdxError, debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command, switch
from relayidx.debug.compare import Comparer
from relayidx.debug.tied_runs import ties_of
from relayidx.debug.verdicts.faults import Watch
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.folder import is_tensor_file

COMPARING = (
    Option("--other", metavar="TEXT", help="the second run's text, if it is another"),
    Option("--rtol", type=float, help="a tolerance, instead of what rounding explains"),
    Option("--atol", type=float, help="the same, absolute"),
)


@command(
    "where two runs part, and which layers add the error",
    "model.relay good.npz bad.npz",
    JSON,
    Option("run_a", metavar="RUN_A", nargs="?", help=f"the reference: {debugging.RUN_HELP}"),
    Option("run_b", metavar="RUN_B", nargs="?", help="the run to check against it"),
    Option(
        "--inputs",
        metavar="FOLDER",
        help="instead of two runs: evaluate FILE and --other on each file in this folder",
    ),
    switch("--all", "list the values that agree too"),
    *debugging.RUNS,
    *COMPARING,
)
def compare(options: Namespace) -> int:
    paths = [path for path in (options.run_a, options.run_b) if path]
    if len(paths) != (0 if options.inputs else 2) or (options.inputs and not options.other):
        raise RelayIdxError("give two runs, or else --other and --inputs")
    module = console.load(options)
    if options.inputs:
        found = _over_samples(options, module)
    else:
        found = compare_runs(options, debugging.load_runs(options, module, paths))
    debugging.print_findings(options, found, found.report(full=options.all, width=console.width()))
    return int(bool(found))


def compare_runs(
    options: Namespace, runs: list[debug.Run], watch: Watch | None = None
) -> debug.Comparison:
    a, b = runs
    comparer = Comparer(options.rtol, options.atol, debugging.progress, watch)
    found = comparer.compared(a, b, ties_of(a, b))
    debugging.report(found.notes)
    return found


def _over_samples(options: Namespace, module: Module) -> debug.Comparison:
    paths = [options.inputs]
    if os.path.isdir(options.inputs):
        names = sorted(name for name in os.listdir(options.inputs) if not name.startswith("."))
        samples = (name for name in names if name.endswith(".npz") or is_tensor_file(name))
        paths = [os.path.join(options.inputs, name) for name in samples]
        if not paths:
            raise RelayIdxError(f"{options.inputs} has no .npz; save each sample's inputs as one")
        if len(paths) < len(names):
            console.tell(
                f"left out the {len(names) - len(paths)} files that are not .npz, .npy or raw"
            )
    found = debug.compare_models(
        module,
        console.load_other(options, options.other),
        (
            debugging.inputs(module, path, Convention())
            for path in console.progress(paths, "sample")
        ),
        params=debugging.arrays(options.params),
        rtol=options.rtol,
        atol=options.atol,
    )
    debugging.report(found.notes)
    return found

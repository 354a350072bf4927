"""The commands that find the faulty layer."""

from __future__ import annotations

import os
from argparse import Namespace

import relayidx
from relayidx import RelayIdxError
from relayidx.cli import console, inputs
from relayidx.cli.options import (
    FOLDER,
    INPUTS,
    JSON,
    OTHER,
    PARAMS,
    PRECISION,
    PRETTY,
    PROFILE,
    RUNS,
    TOLERANCE,
    Option,
    command,
    input_option,
    node_list,
    switch,
)
from relayidx.files import require_ending, require_no_input
from relayidx.words import counted

_RUN_HELP = "a debug executor's or a device's folder, an .npz by node, or a tapped model's outputs"


@command(
    "the IR with each value's statistics and each kernel's time",
    "model.relay --run values.npz",
    JSON,
    input_option("--run", help=_RUN_HELP),
    PROFILE,
    PRETTY,
    *RUNS,
)
def annotate(options: Namespace) -> None:
    module, fused = inputs.load(options), inputs.load_optional(options, options.fused)
    found = relayidx.debug.annotate(
        module,
        inputs.load_runs(options, module, [options.run], fused)[0] if options.run else None,
        profile=options.profile,
        fused=fused,
        width=console.pretty_width(options),
        progress=console.progress("tensor"),
    )
    console.tell(*found.notes)
    console.answer(options, found, lambda: console.print_relay(found.text))


@command(
    "the nodes of one run that are wrong by themselves",
    "model.relay values.npz",
    JSON,
    input_option("run", metavar="RUN", help=_RUN_HELP),
    INPUTS,
    *RUNS,
    *TOLERANCE,
)
def check(options: Namespace) -> int:
    (run,) = inputs.load_runs(options, inputs.load(options), [options.run])
    given = inputs.arrays(options.inputs, run.module, **inputs.device_flags(options))
    found = relayidx.debug.check(
        run, given, progress=console.progress("tensor"), **TOLERANCE.keywords(options)
    )
    return console.conclude(options, found)


@command(
    "where two runs part, and which layers add the error",
    "model.relay good.npz bad.npz",
    JSON,
    input_option("run_a", metavar="RUN_A", nargs="?", help=f"the reference: {_RUN_HELP}"),
    input_option("run_b", metavar="RUN_B", nargs="?", help="the run to check against it"),
    input_option(
        "--inputs",
        metavar="FOLDER",
        help="instead of two runs: evaluate FILE and --other on each file in this folder",
    ),
    switch("--all", "list every pair of tensors"),
    *RUNS,
    OTHER,
    *TOLERANCE,
)
def compare(options: Namespace) -> int:
    paths = [path for path in (options.run_a, options.run_b) if path]
    if len(paths) != (0 if options.inputs else 2) or (options.inputs and not options.other):
        raise RelayIdxError("give two runs, or else --other and --inputs")
    module, tolerance = inputs.load(options), TOLERANCE.keywords(options)
    if options.inputs:
        samples = _samples(options.inputs)
        found = relayidx.debug.compare_models(
            module,
            inputs.load_other(options, options.other),
            (inputs.arrays(path, module) for path in console.progress("sample")(samples)),
            names=map(os.path.basename, samples),
            device=inputs.device_flags(options)["device"],
            params=inputs.arrays(options.params),
            **tolerance,
        )
    else:
        a, b = inputs.load_runs(options, module, paths)
        found = relayidx.debug.compare(a, b, progress=console.progress("tensor"), **tolerance)
    return console.conclude(options, found, full=options.all)


def _samples(path: str) -> list[str]:
    """The files of a folder that each hold the inputs of one sample; or the one file."""
    if not os.path.isdir(path):
        return [path]
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    samples = [name for name in names if name.lower().endswith((".npz", ".npy", ".bin", ".raw"))]
    if not samples:
        raise RelayIdxError(f"{path} has no .npz; save each sample's inputs as one")
    if left_out := len(names) - len(samples):
        console.tell(f"left out the {left_out} files that are not .npz, .npy or raw")
    return [os.path.join(path, name) for name in samples]


@command(
    "every value, computed with NumPy",
    "model.relay --inputs inputs.npz -o values.npz",
    JSON,
    Option("-o", "--output", metavar="OUT", required=True, help="the .npz or folder to write"),
    Option(
        "--format", choices=("npz", "npy", "bin"), default="npz", help="npy and bin are folders"
    ),
    switch("--vectors", "write the inputs, weights and outputs of every partition"),
    *FOLDER,
    PRECISION,
    INPUTS,
    PARAMS,
    Option(
        "--random",
        type=int,
        metavar="SEED",
        help="make up the inputs and weights that are not given",
    ),
    node_list("--keep", "write only these values"),
)
def run(options: Namespace) -> None:
    flags, is_npz = inputs.device_flags(options), options.format == "npz"
    if options.vectors and (is_npz or options.keep or options.keys):
        raise RelayIdxError("--vectors needs --format bin or npy, and takes no --keep or --keys")
    if is_npz:
        _require_an_archive(options)
    module = inputs.load(options)
    given = inputs.arrays(options.inputs, module, **flags)
    settings = {
        "params": inputs.arrays(options.params),
        "random": options.random,
        "format": options.format,
        "progress": console.progress("tensor"),
        **{name: value for name, value in flags.items() if value is not None},
    }
    if options.vectors:
        written = relayidx.debug.write_vectors(module, options.output, given, **settings)
    else:
        written = relayidx.debug.write_run(
            module, options.output, given, keep=options.keep, **settings
        )
    console.tell(*written.notes)
    count = counted(len(written.values), "value")
    console.answer(options, written, lambda: console.tell(f"wrote {count} to {options.output}"))


def _require_an_archive(options: Namespace) -> None:
    """Refuse what does not go with an .npz. The flags of a folder may be for ``--inputs``."""
    given = [name for name, value in FOLDER.keywords(options).items() if value is not None]
    given = [name for name in given if name != "device"]  # It describes more than files.
    if given and not os.path.isdir(options.inputs or ""):
        flag = given[0].replace("_", "-")
        raise RelayIdxError(f"--{flag} is for a folder; add --format bin or npy")
    require_ending(options.output, "NPZ")
    require_no_input(options.output)

"""annotate, and the options and helpers of every command that reads a run."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from relayidx import Module, RelayIdxError, debug
from relayidx.cli import console
from relayidx.cli.arguments import JSON, PRETTY, Option, command
from relayidx.debug.annotate import annotation
from relayidx.graph.names import Key
from relayidx.interpret.inference import typed
from relayidx.runs.load_run import is_device_folder, named_after, texts_of
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.files import read_arrays
from relayidx.runs.storage.folder import is_tensor_file, read_inputs

RUN_HELP = "a debug executor's or a device's folder, an .npz by index, or a tapped model's outputs"
PARAMS = Option("--params", metavar="P", help="the weights: an .npz, or TVM's params file")
PROFILE = Option("--profile", help="the table, CSV or JSON of TVM's profiler or debug executor")
FOLDERS = (
    Option("--layout", help="that of a device's files, such as NHWC or NCHW16c"),
    Option("--align", type=int, metavar="N", help="their channels are padded to a multiple of N"),
    Option("--keys", metavar="PATTERN", help="their stems, such as 'layer{partition}'"),
    Option("--model-layout", metavar="LAYOUT", help="the model's, where no operator tells"),
)
RUNS = (
    Option("--fused", metavar="TEXT", help="the text that was run, if FILE is not"),
    Option("--names-from", metavar="ONNX", help="the model whose tensors' names key a run"),
    PARAMS,
    *FOLDERS,
)


@command(
    "the IR with each value's statistics and each kernel's time",
    "model.relay --run values.npz",
    JSON,
    Option("--run", help=RUN_HELP),
    PROFILE,
    PRETTY,
    *RUNS,
)
def annotate(options: Namespace) -> None:
    module = console.load(options)
    run = load_runs(options, module, [options.run])[0] if options.run else None
    fused = None if run and run.ties else optional(options, options.fused)
    width = console.width() if console.is_pretty(options) else None
    found = annotation(module, run, options.profile, fused, progress, width)
    report(found.notes)
    if options.json:
        console.print_json({key: value for key, value in asdict(found).items() if key != "text"})
    else:
        console.print_relay(found.text)


def load_runs(options: Namespace, module: Module, paths: list[str]) -> list[debug.Run]:
    """The second run is of ``--other``, if that is given. A run of ONNX Runtime is of FILE."""
    paths, params = [*map(console.as_path, paths)], arrays(options.params)
    flags, folders = convention(options), [*filter(is_device_folder, paths)]
    if flags != Convention() and not folders and all(map(os.path.exists, paths)):
        raise RelayIdxError(f"{flags} is for a folder of .npy, .bin or .raw files")
    onnx = named_after(options.names_from, paths) if options.names_from else []
    fused, runs = optional(options, options.fused), []
    texts, notes = texts_of(module, fused, paths, flags) if fused and not onnx else ([], [])
    report(notes)
    for position, path in enumerate(paths):
        other = optional(options, options.other) if position else None
        names_from = options.names_from if path in onnx else None
        built = None if other or names_from or module in texts[position : position + 1] else fused
        own = asdict(flags) if path in folders else {}
        runs.append(debug.load_run(other or module, path, built, names_from, params=params, **own))
    return runs


def convention(options: Namespace) -> Convention:
    return Convention(options.layout, options.align, options.keys, options.model_layout)


def inputs(module: Module, path: str | None, flags: Convention) -> Mapping[str, Any]:
    """From an .npz, a device's folder, or the one file of one input."""
    if not (path and (os.path.isdir(path) or is_tensor_file(path))):
        return arrays(path)
    found, notes = read_inputs(typed(module), path, flags)
    report(notes)
    return found


def optional(options: Namespace, path: str | None) -> Module | None:
    return console.load_other(options, path) if path else None


def arrays(path: str | None) -> Mapping[str, Any]:
    return {each.key: each.load() for each in read_arrays(path).saved} if path else {}


def progress(tensors: list[Any]) -> Iterable[Any]:
    return console.progress(tensors, "tensor")


def report(notes: list[str]) -> None:
    for note in notes:
        console.tell(note)


def skipped_records(skipped: Mapping[Key, str]) -> list[dict[str, Key]]:
    return [{"node": key, "reason": reason} for key, reason in skipped.items()]


def print_findings(options: Namespace, found: debug.Check | debug.Comparison, report: str) -> None:
    if not options.json:
        console.print_relay(f"{report}\n", has_prose=True)
        return
    record = {**asdict(found), "skipped": skipped_records(found.skipped), "ok": found.ok}
    console.print_json({**record, "errors": [*map(fault_record, found.errors)]})


def fault_record(fault: debug.Fault) -> dict[str, Any]:
    return {**asdict(fault), "worst": [element._asdict() for element in fault.worst]}

"""bisect and verify."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from relayidx import RelayIdxError, debug
from relayidx.cli import console, debugging
from relayidx.cli.arguments import JSON, Option, command
from relayidx.cli.evaluating import INPUTS
from relayidx.cli.plugins import run_plugin
from relayidx.cli.tracing import keys_of, read_log
from relayidx.files import require_new_folder
from relayidx.formats.detection import is_onnx
from relayidx.passes.bisect import Bisection
from relayidx.runs.storage.convention import Convention

ALLOW = Option(
    "--allow",
    metavar="PASS",
    action="append",
    default=[],
    help="go on past this pass, which is meant to change the values",
)


@command(
    "build and run a model with your TVM, and name the stage that is wrong",
    "model.onnx --target llvm -o report",
    JSON,
    Option("--target", default="llvm", help="TVM's target; default: llvm"),
    Option("--opt-level", type=int, default=3, metavar="N", help="default: 3"),
    Option("--build", metavar="PY", help="a file of yours that defines build(mod)"),
    Option("--inputs", metavar="X", help="an .npz; inputs that it lacks are made up"),
    debugging.PARAMS,
    ALLOW,
    Option("-o", "--output", metavar="FOLDER", help="write a small reproduction of a fault here"),
)
def verify(options: Namespace) -> int:
    from relayidx import live

    if options.output:
        require_new_folder(options.output)
    found = live.verify(
        options.file if is_onnx(options.file) else console.load(options),
        debugging.arrays(options.inputs),
        target=options.target,
        opt_level=options.opt_level,
        build=_build_function(options.build) if options.build else None,
        params=debugging.arrays(options.params),
        allow=options.allow,
    )
    debugging.report(found.notes)
    if options.json:
        fields = ("ok", "stage", "title", "covered", "left_out", "notes")
        record = {name: getattr(found, name) for name in fields}
        console.print_json({**record, "nodes": keys_of(found.nodes), "report": found.report()})
    else:
        console.print_relay(f"{found.report(width=console.width())}\n", has_prose=True)
    if options.output and found:
        sys.stdout.flush()  # The reduction takes a build for each try.
        debugging.report([*found.save(options.output), f"wrote {options.output}"])
    return int(bool(found))


def _build_function(path: str) -> Callable[[Any], Any]:
    build = run_plugin(path).get("build")
    if not callable(build):
        raise RelayIdxError(f"{path} must define a function build(mod)")
    return build  # type: ignore[no-any-return]


@command(
    "the first pass of a log that changes the outputs",
    "passes.log --allow ToMixedPrecision",
    JSON,
    INPUTS,
    debugging.PARAMS,
    ALLOW,
)
def bisect(options: Namespace) -> int:
    dumps, start = read_log(options, 0)
    inputs = debugging.inputs(dumps[start], options.inputs, Convention())
    search = Bisection(dumps, inputs, debugging.arrays(options.params), options.allow, start)
    culprit = search.culprit()
    debugging.report(culprit.notes if culprit else search.notes)
    if not culprit and search.left_out:
        raise RelayIdxError(search.verdict())
    if options.json:
        console.print_json(_record(culprit) if culprit else {"ok": True, "title": None})
    else:
        report = culprit.report(width=console.width()) if culprit else search.verdict()
        console.print_relay(f"{report}\n", has_prose=True)
    return int(bool(culprit))


def _record(culprit: debug.Culprit) -> dict[str, Any]:
    nodes = {name: keys_of(getattr(culprit, name)) for name in ("nodes", "before", "origins")}
    error = culprit.error and debugging.fault_record(culprit.error)
    return {"ok": False, **vars(culprit), **nodes, "error": error}

"""A folder that shows a fault with TVM alone, and that can be sent to a public tracker."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

from relayidx import Module
from relayidx.edit.tvm_script import parsable
from relayidx.files import Content, PathLike, creating_folder, write_together
from relayidx.interpret.values import leaves
from relayidx.live.objects import relay
from relayidx.live.verify.build import Recipe
from relayidx.live.verify.disguise import disguises
from relayidx.live.verify.findings import Finding
from relayidx.live.verify.isolation import Crash
from relayidx.live.verify.reproduction import Exhibit, RelaxReproduction, Reproduction
from relayidx.pretty import WIDTH, listed
from relayidx.runs.storage.files import as_npz
from relayidx.words import shortened

_TEMPLATE = Path(__file__).with_name("reproduce.py.in")
_SCRIPT, _BUILD = "reproduce.py", "own_build.py"
_MODELS = {"Relay": "reduced.relay", "Relax": "model.py"}
# The script's imports and how it gets its module: from the text, and then from ONNX.
_WAYS = {
    "Relay": (
        "from tvm import relay\nfrom tvm.contrib import graph_executor",
        'parser.fromtext((here / "reduced.relay").read_text("utf-8"))',
        "\nimport onnx",
        "relay.frontend.from_onnx({}, {!r}, freeze_params=True)[0]",
    ),
    "Relax": (
        "from tvm import relax",
        'tvm.script.from_source((here / "model.py").read_text("utf-8"))',
        "\nimport onnx\nfrom tvm.relax.frontend.onnx import from_onnx",
        "from_onnx({}, {!r})",
    ),
}
_NO_SCRIPT = "the folder has no script, as only your own call of the importer can show this fault"
_WHOLE = "the model was not reduced, as that is only for Relay"
_NO_DATA = (
    "only your own weights or inputs show the fault, so the folder has neither, and its script "
    "cannot run; --real-data adds them"
)


def write_report(
    folder: PathLike, fault: Reproduction, report: str, *, disguise: bool
) -> list[str]:
    """Write the folder, and return notes on what it lacks.

    With ``disguise``, all of it comes from a model with made-up data. The ``report`` on the real
    one is then left out, as its lines, its symptoms and TVM's messages quote the user's values.
    """
    with creating_folder(folder) as draft:
        tries = map(fault.disguised, disguises()) if disguise else [fault.real()]
        shown = next(filter(None, tries), None)
        exhibit, recipe = shown or fault.outline(), fault.trial.recipe
        if exhibit.onnx:  # The user's build has no part in it.
            recipe = replace(recipe, build=None)
        files, lacks, doubts = dict(_models(exhibit, has_weights=bool(shown))), [], []
        if shown:
            files |= _data(exhibit)
        if exhibit.onnx or fault.finding.stage != "import":
            files |= {_SCRIPT: _script(exhibit, recipe), **_build_file(recipe.build)}
            if shown:
                doubts = _doubts(files, fault, recipe)
            else:
                lacks = [_NO_DATA]
        else:
            lacks = [_NO_SCRIPT, *([] if shown else ["--real-data adds your weights and inputs"])]
        if isinstance(fault, RelaxReproduction):
            lacks.append(_WHOLE)
        notes = [*fault.notes, *lacks, *doubts]
        lines = [*_public(fault.finding, exhibit.finding), *lacks] if disguise else [report, *notes]
        for name, content in (files | {"report.txt": "\n".join([*lines, ""])}).items():
            draft.write(name, content)
    return notes


def _public(real: Finding, made_up: Finding | None) -> list[str]:
    """The report on the model with ``made_up`` data, or else only where the real fault lies."""
    if not made_up:
        place = f", in {real.title}" if real.title else ""
        return [f"a fault at the stage `{real.stage}`{place}"]
    # The script prints the elements that are wrong.
    details = (line for line in made_up.details if not line.startswith("  worst"))
    return [made_up.headline, *listed("in the model:", made_up.nodes, WIDTH), *details]


def _models(exhibit: Exhibit, *, has_weights: bool) -> Iterator[tuple[str, Content]]:
    if exhibit.module:
        text = exhibit.module.astext(metadata=has_weights)
        yield _MODELS[exhibit.module.language], parsable(text)
    if exhibit.onnx:
        yield "reduced.onnx", exhibit.onnx.model.SerializeToString()


def _data(exhibit: Exhibit) -> Iterator[tuple[str, Content]]:
    bounds = dict(enumerate(exhibit.bounds))
    inputs = [
        (f"{name}.{at}" if isinstance(value, tuple) else name, each)
        for name, value in exhibit.inputs.items()
        for at, each in enumerate(leaves(value))
    ]
    yield "inputs.npz", as_npz(inputs)
    yield "expected.npz", as_npz([(str(at), each.expected) for at, each in bounds.items()])
    lows = [(f"low{at}", each.low) for at, each in bounds.items()]
    yield "bounds.npz", as_npz([*lows, *((f"high{at}", e.high) for at, e in bounds.items())])


def _doubts(files: dict[str, Content], fault: Reproduction, recipe: Recipe) -> list[str]:
    """Run the script as its reader will, and say if it does not fail for this fault."""
    if recipe.build and _BUILD not in files:
        return [f"{_SCRIPT} needs your build function, which is in no file that could be copied"]
    with TemporaryDirectory(prefix="relayidx-") as name:
        write_together({Path(name, key): content for key, content in files.items()})

        def run() -> tuple[int, str]:
            command = [sys.executable, _SCRIPT]
            done = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
            return done.returncode, done.stderr

        if isinstance(outcome := fault.trial.isolated("running the script", run), Crash):
            return [] if fault.finding.is_hang else [f"{_SCRIPT} did not end: {outcome.message}"]
    status, errors = outcome
    last = shortened(errors.strip().rpartition("\n")[2], 200)
    is_crash = fault.finding.stage == "crash" or not fault.model
    if not status:
        return [f"{_SCRIPT} does not show the fault, which does not reach the outputs"]
    is_other = last.startswith(("ImportError", "ModuleNotFoundError", "FileNotFoundError"))
    if is_other or not (is_crash or "AssertionError" in errors):
        return [f"{_SCRIPT} fails here for another reason: {last}"]
    return []


def _script(exhibit: Exhibit, recipe: Recipe) -> str:
    language = exhibit.module.language if exhibit.module else "Relay" if relay else "Relax"
    imports, load, importers_imports, importer = _WAYS[language]
    if exhibit.onnx:
        imports += importers_imports
        load = importer.format('onnx.load(here / "reduced.onnx")', exhibit.onnx.importers_shapes)
    steps = _TEMPLATE.with_name(f"run_{language.lower()}.py.in").read_text("utf-8")
    return Template(_TEMPLATE.read_text("utf-8").replace("$run", steps)).substitute(
        imports=imports,
        target=repr(str(recipe.target)),
        opt_level=int(recipe.opt_level),
        load=load,
        executor='"graph"' if exhibit.module and _is_static(exhibit.module) else '"vm"',
        build=_build_source(recipe.build),
    )


def _is_static(module: Module) -> bool:
    """Whether the graph executor can run it."""
    nodes = list(module.typed().walk())
    has_flow = any(n.kind in ("if", "match") or n.scopes[0].lets for n in nodes if n.scopes)
    return not has_flow and all(isinstance(dim, int) for node in nodes for dim in node.shape or ())


def _build_file(build: Callable[[Any], Any] | None) -> dict[str, Content]:
    """The file that defines the build, unless that is the program which is running."""
    code, name = getattr(build, "__code__", None), getattr(build, "__qualname__", "")
    if not (code and name.isidentifier() and Path(code.co_filename).is_file()):
        return {}
    return {} if build.__module__ == "__main__" else {_BUILD: Path(code.co_filename).read_bytes()}


def _build_source(build: Callable[[Any], Any] | None) -> str:
    if build is None:
        return "def build(mod):\n    return mod  # The executor below runs TVM's own passes."
    if _build_file(build):
        return f"from {Path(_BUILD).stem} import {build.__qualname__} as build"
    return 'def build(mod):\n    raise SystemExit("put your build function into this script")'

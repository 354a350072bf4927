"""From a model to the stage of TVM that gets it wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from relayidx import RelayIdxError, parse
from relayidx.files import PathLike
from relayidx.interpret.feed import completed
from relayidx.interpret.inference import typed
from relayidx.live.verify import importers
from relayidx.live.verify.build import Recipe
from relayidx.live.verify.importers import source_of
from relayidx.live.verify.isolation import isolated
from relayidx.live.verify.report import Verification, concluded
from relayidx.live.verify.reproduction import Reproduction
from relayidx.live.verify.stages import Finding, Record, Trial, judge_import
from relayidx.runs.device import Device, as_device


def verify(
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    target: Any = "llvm",
    opt_level: int = 3,
    build: Callable[[Any], Any] | None = None,
    params: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
    device: Device | PathLike | None = None,
) -> Verification:
    """Build and run a model with your TVM, and say which stage is wrong, if one is.

    Args:
        model: A module of TVM or relayidx, or the path of a Relay or ONNX file.
        inputs: Arrays by name. Those that are not given are made up.
        target, opt_level: As for ``relay.build``.
        build: Your own build. It takes TVM's module, and returns another or a built library.
        params: The weights that are to become constants, by name.
        allow: The titles of the passes that are meant to change the values.
        device: A Device, or its TOML file, to whose arithmetic the kernels are held.

    Returns:
        A Verification, whose ``status`` is ok, fault or unknown.

    >>> live.verify(mod).status
    'ok'
    """
    allowed = [allow] if isinstance(allow, str) else [*allow]
    trial = Trial(Recipe(target, opt_level, build), allowed, as_device(device))
    trial.recipe.require_target()
    with TemporaryDirectory(prefix="relayidx-") as name:
        folder, record = Path(name), Record()
        source = source_of(model, inputs or {}, params or {}, folder)
        if crash := isolated(source.job, record.notes):
            if not source.onnx:
                raise RelayIdxError(f"TVM cannot read this model: {crash.message}")
            return concluded(Finding("import", f"the importer failed: {crash.message}"), record)
        module = typed(parse((folder / importers.TEXT).read_text("utf-8")))
        trial = trial.for_model(source.shown or module, module)
        values, notes = completed(module.main, source.inputs, {})
        record.notes += notes
        finding = source.onnx and judge_import(source.onnx, module, values, folder, record)
        finding = finding or trial(module, partial(importers.imported, folder), values, record)
    if not finding:
        return concluded(None, record)
    return concluded(finding, record, Reproduction(module, values, finding, trial), source.shown)

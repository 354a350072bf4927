"""What the commands read: the files that their options name, with the notes on those told."""

from __future__ import annotations

import io
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import relayidx
from relayidx import Module, RelayIdxError, UserCodeError
from relayidx.cli import console
from relayidx.cli.options import FOLDER, READING
from relayidx.files import File, open_binary, opened
from relayidx.words import shortened, unprefixed


def file(path: str) -> File:
    """The path itself, or standard input for ``-``."""
    return sys.stdin.buffer if path == "-" else path


def as_path(path: str) -> str:
    """The path itself, or that of standard input for ``-``, for what is opened by name."""
    return "/dev/stdin" if path == "-" else path


def declared(options: Namespace) -> Iterator[str]:
    """The paths in the arguments that are declared as inputs, with their companion files."""
    from relayidx.runs.companions import companions

    for name, paths_in in options.declared_inputs.items():
        for word in _words(getattr(options, name)):
            for path in map(as_path, paths_in(word)):
                yield from (path, *companions(path))


def _words(value: Any) -> list[str]:
    if isinstance(value, list):
        return [word for each in value for word in _words(each)]
    return [value] if value else []


def held(path: str) -> io.BytesIO:
    """A whole file in memory, for a command that needs it twice. A pipe can be read only once."""
    with opened(file(path)) as (stream, name):
        copy = io.BytesIO(stream.read())
    copy.name = name
    return copy


def load(options: Namespace, given: File | None = None) -> Module:
    """The command's FILE."""
    module = relayidx.load(given or file(options.file), **READING.keywords(options))
    console.report(options, module.notes)
    return module


def require_relay(module: Module, job: str) -> None:
    if module.language != "Relay":
        raise RelayIdxError(f"{module.name} is {module.language}, and {job} is only for Relay")


def load_relay(options: Namespace, job: str) -> Module:
    """The command's FILE, for a job that is only for Relay."""
    module = relayidx.load(file(options.file), **READING.keywords(options))
    require_relay(module, job)
    console.report(options, module.notes)
    return module


def load_graph(options: Namespace) -> Any:
    """The command's FILE, which may be graph JSON or TorchScript too."""
    graph = relayidx.load_graph(file(options.file), **READING.keywords(options))
    console.report(options, graph.notes)
    return graph


def load_other(options: Namespace, path: str, nth: int | str | None = None) -> Module:
    """A text besides FILE. Its notes start with its path."""
    module = relayidx.load(file(path), strict=options.strict, nth=nth)
    console.report(options, module.notes, f"{path}: ")
    return module


def load_optional(options: Namespace, path: str | None) -> Module | None:
    return load_other(options, path) if path else None


def load_log(options: Namespace) -> list[Module]:
    """The dumps of FILE. The text between them is skipped, which takes ``--notes`` to be told."""
    dumps = relayidx.load_all(file(options.file), strict=options.strict)
    if options.notes:
        console.report(options, [note for dump in dumps for note in dump.notes])
    return dumps


def typed(options: Namespace, module: Module) -> Module:
    """The module with its types, for a command that uses them. Their conflicts are told."""
    with_types, told = module.typed(), set(module.notes)
    console.report(options, [note for note in with_types.notes if note not in told])
    return with_types


def load_runs(
    options: Namespace, module: Module, paths: list[str], fused: Module | None = None
) -> list[relayidx.Run]:
    """The runs at these paths, by the options in ``RUNS``, and ``--other`` if there are two."""
    fused, other = fused or load_optional(options, options.fused), None
    if paths[1:] and options.other:
        is_fused = fused and os.path.realpath(options.other) == os.path.realpath(options.fused)
        other = fused if is_fused else load_other(options, options.other)
    return relayidx.debug.load_runs(
        module,
        [*map(as_path, paths)],
        fused,
        options.names_from,
        other=other,
        has_profile=bool(getattr(options, "profile", None)),
        params=arrays(options.params),
        **device_flags(options),
    )


def device_flags(options: Namespace) -> dict[str, Any]:
    """The options in ``FOLDER``, with ``--precision`` written into the device."""
    return FOLDER.keywords(options) | {"device": device(options)}


def device(options: Namespace) -> relayidx.debug.Device | None:
    """The device that ``--device`` and ``--precision`` describe, if either is given."""
    described = relayidx.debug.Device.load(options.device) if options.device else None
    if options.precision:
        return replace(described or relayidx.debug.Device(), precision=options.precision)
    return described


def arrays(path: str | None, module: Module | None = None, **flags: Any) -> dict[str, Any]:
    """The arrays of ``--inputs`` or ``--params``; none if the option is not given."""
    return relayidx.debug.load_inputs(path, module, **flags) if path else {}


def run_plugin(path: str) -> dict[str, Any]:
    """Run a file as Python runs a script, with its folder first on the path, and give its names."""
    import runpy
    from pathlib import Path

    open_binary(path).close()
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        return runpy.run_path(path, run_name=Path(path).stem)
    except Exception as error:
        while error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename != path:
            error.__traceback__ = error.__traceback__.tb_next
        raise UserCodeError(f"your plugin {path} raised {error!r}") from error


def is_size(word: str) -> bool:
    """Whether a word is a number that TVM's int64 is sure to hold."""
    return word.isdecimal() and len(word) <= 18


def sizes(settings: list[str]) -> dict[str, int]:
    """The sizes of ``--dim``, by their names."""
    found = {}
    for setting in settings:
        name, _, size = setting.rpartition("=")
        if not name or not is_size(size):
            wanted = "--dim takes a name and a size, such as N=2"
            raise RelayIdxError(f"{wanted}, not `{shortened(setting)}`")
        found[unprefixed(name)] = int(size)
    return found

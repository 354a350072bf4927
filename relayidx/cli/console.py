"""What the commands share: reading an input, and writing results and notes."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from relayidx.errors import Note
from relayidx.files import open_binary, require_ending, write_atomically
from relayidx.graph import reading
from relayidx.graph.module import Module
from relayidx.text import decoding
from relayidx.text.reader import Nth
from relayidx.words import counted, table

if TYPE_CHECKING:
    from relayidx.interpret.inference import Trust

T = TypeVar("T")
_QUIET_SECONDS = 0.5
_PROSE_COLOURS = {"index": "*cyan*", "comment": "brightblack"}
_COLOURS = {**_PROSE_COLOURS, "keyword": "magenta", "global": "green", "string": "yellow"}


@contextmanager
def opened(path: str) -> Iterator[tuple[BinaryIO, str]]:
    """A file or, for ``-``, standard input; and what to call it in messages."""
    if path == "-":
        yield sys.stdin.buffer, "<stdin>"
    else:
        with open_binary(path) as stream:
            yield stream, path


def as_path(path: str) -> str:
    """For an argument that the library opens by name."""
    return "/dev/stdin" if path == "-" else path


def read_input(path: str) -> decoding.Input:
    with opened(path) as (stream, name):
        return decoding.from_stream(stream, name)


def parse_input(options: Namespace, given: decoding.Input, nth: Nth) -> Module:
    return reading.read(given, strict=options.strict, nth=nth)


def load(options: Namespace, given: decoding.Input | None = None) -> Module:
    """The command's FILE, with its notes reported."""
    module = parse_input(options, given or read_input(options.file), options.nth)
    report(options, module.notes)
    return module


def load_typed(options: Namespace) -> Module:
    return typed(options, load(options))


def typed(options: Namespace, module: Module, trust: Trust = "neither") -> Module:
    """The module with its types, for a command that uses them. Their conflicts are reported."""
    from relayidx.interpret import inference

    module = inference.typed(module, trust)
    report(options, inference.type_conflicts(module))
    return module


def load_other(options: Namespace, path: str, nth: Nth = None) -> Module:
    module = parse_input(options, read_input(path), nth)
    report(options, module.notes, f"{path}: ")
    return module


def report(options: Namespace, notes: Sequence[Note], about: str = "") -> None:
    shown = notes if options.notes or len(notes) <= 2 else notes[:1]
    for note in shown:
        tell(f"{about}{note}")
    if len(shown) < len(notes):
        tell(f"{counted(len(notes) - len(shown), 'more note')}; --notes lists them")


def tell(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def print_json(value: Any) -> None:
    from relayidx.formats.export import to_json

    print(to_json(value))


def width(output: str | None = None) -> int:
    """The columns that Relay may take: the terminal's, or 100 for a pipe or a file."""
    import shutil

    is_shown = output in (None, "-") and sys.stdout.isatty()
    return max(shutil.get_terminal_size((100, 0)).columns, 40) if is_shown else 100


def is_pretty(options: Namespace) -> bool:
    return bool(options.pretty or sys.stdout.isatty())


def print_relay(text: str, *, has_prose: bool = False) -> None:
    """Exactly ``text`` into a pipe or a file; coloured and with a last newline on a terminal."""
    if sys.stdout.isatty():
        text = text if text.endswith("\n") else text + "\n"
        if not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
            text = _coloured(text, _PROSE_COLOURS if has_prose else _COLOURS)
    sys.stdout.write(text)


def _coloured(text: str, colours: dict[str, str]) -> str:
    from pygments.console import ansiformat

    from relayidx.text.highlight import tokens

    words = ((colours.get(kind), word) for _, kind, word in tokens(text))
    return "".join(ansiformat(colour, word) if colour else word for colour, word in words)


def progress(items: Iterable[T], unit: str, total: int | None = None) -> Iterable[T]:
    """A progress bar on a terminal, once the work proves to be slow."""
    from tqdm import tqdm

    return tqdm(items, unit=unit, total=total, delay=_QUIET_SECONDS, leave=False, disable=None)


def deliver(
    options: Namespace, text: str, *, form: str = "Relay", inputs: Iterable[str] = ()
) -> None:
    if options.output and options.output != "-":
        require_ending(options.output, form)
        write_atomically(options.output, text, inputs=[options.file, *inputs])
    elif form == "Relay":
        print_relay(text)
    else:
        sys.stdout.write(text)


def print_table(rows: Sequence[Sequence[str]], indent: str = "", *, right: int = 0) -> None:
    for line in table(rows, indent, right=right):
        print(line)

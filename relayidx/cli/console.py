"""What the commands write: results, notes and progress."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import length_hint
from typing import Any

import relayidx
from relayidx.files import require_ending, write_atomically
from relayidx.words import Progress, counted, table

_QUIET_SECONDS = 0.5  # A shorter job needs no progress bar.
_NOTES_SHOWN = 2  # More are summed up, or they would bury a one-line answer.
_PLAIN_WIDTH, _LEAST_WIDTH = 100, 40
_EXIT_STATUS = {"ok": 0, "fault": 1, "unknown": 2}
_PROSE_COLOURS = {"index": "*cyan*", "comment": "brightblack"}
_COLOURS = {**_PROSE_COLOURS, "keyword": "magenta", "global": "green", "string": "yellow"}


def tell(*messages: str) -> None:
    for message in messages:
        print(f"note: {message}", file=sys.stderr)


def report(options: Namespace, notes: Sequence[relayidx.Note], about: str = "") -> None:
    """Tell the notes on a text: all of them with ``--notes``, or else the first of many."""
    shown = notes if options.notes or len(notes) <= _NOTES_SHOWN else notes[:1]
    tell(*(f"{about}{note}" for note in shown))
    if len(shown) < len(notes):
        tell(f"{counted(len(notes) - len(shown), 'more note')}; --notes lists them")


def answer(options: Namespace, found: Any, print_text: Callable[[], None]) -> None:
    """Print what was found: its ``to_dict()`` with ``--json``, and otherwise its text."""
    if options.json:
        print_json(found.to_dict())
    else:
        print_text()


def conclude(options: Namespace, found: relayidx.debug.Result, **settings: Any) -> int:
    """Print a result with its notes, and give the exit status. ``report`` gets the settings."""
    tell(*found.notes)
    answer(options, found, lambda: print_report(found.report(width=width(), **settings)))
    return _EXIT_STATUS[found.status]


def print_json(value: Any) -> None:
    import json

    print(json.dumps(value, allow_nan=False))


def print_list(options: Namespace, items: Sequence[int | str]) -> None:
    if options.json:
        print_json(items)
    else:
        print(*items)


def print_table(rows: Sequence[Sequence[str]], indent: str = "", *, right: int = 0) -> None:
    for line in table(rows, indent, right=right):
        print(line)


def print_report(text: str) -> None:
    """Print prose that quotes Relay. On a terminal, its indices stand out."""
    print_relay(f"{text}\n", _PROSE_COLOURS)


def print_relay(text: str, colours: dict[str, str] = _COLOURS, is_python: bool = False) -> None:
    """Exactly ``text`` into a pipe or a file; coloured and with a last newline on a terminal."""
    if sys.stdout.isatty():
        text = text if text.endswith("\n") else text + "\n"
        if not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
            text = _coloured(text, colours, is_python)
    sys.stdout.write(text)


def _coloured(text: str, colours: dict[str, str], is_python: bool) -> str:
    from pygments.console import ansiformat

    from relayidx.text.highlight import tokens

    words = ((colours.get(kind), word) for _, kind, word in tokens(text, is_python=is_python))
    return "".join(ansiformat(colour, word) if colour else word for colour, word in words)


def deliver(options: Namespace, text: str, *, form: str = "Relay") -> None:
    """Write a text to ``--output``, or print it."""
    if options.output and options.output != "-":
        require_ending(options.output, form)
        write_atomically(options.output, text)
    elif form in ("Relay", "Relax"):
        print_relay(text, is_python=form == "Relax")
    else:
        sys.stdout.write(text)


def width(output: str | None = None) -> int:
    """The columns that Relay may take: the terminal's, or 100 for a pipe or a file."""
    import shutil

    if output in (None, "-") and sys.stdout.isatty():
        return max(shutil.get_terminal_size((_PLAIN_WIDTH, 0)).columns, _LEAST_WIDTH)
    return _PLAIN_WIDTH


def pretty_width(options: Namespace) -> int | None:
    """The width of the pretty form, on a terminal or with ``--pretty``. Else None, for TVM's."""
    return width() if options.pretty or sys.stdout.isatty() else None


def progress(unit: str) -> Progress:
    """A progress bar on a terminal, once the work proves to be slow."""

    def bar(items: Iterable[Any]) -> Iterable[Any]:
        from tqdm import tqdm

        total = length_hint(items) or None
        return tqdm(items, unit=unit, total=total, delay=_QUIET_SECONDS, leave=False, disable=None)

    return bar


def activity(doings: Iterable[str]) -> Iterator[str]:
    """A line on a terminal with what is being done, and for how long the work has run."""
    from tqdm import tqdm

    shape = "{elapsed} {desc}"
    with tqdm(
        bar_format=shape, delay=_QUIET_SECONDS, leave=False, disable=None, miniters=0
    ) as line:
        for doing in doings:
            line.set_description_str(doing, refresh=False)
            line.update()
            yield doing

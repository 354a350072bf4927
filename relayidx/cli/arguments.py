"""How a command declares its options, and the parser that is made of those."""

from __future__ import annotations

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

Handler = Callable[[Namespace], int | None]

# Start-up is most of a query's time, so only the module of the chosen command is loaded.
_COMMANDS: dict[str, dict[str, tuple[str, ...]]] = {
    "look up indices": {
        "query": ("args", "users", "show", "find"),
        "printing": ("pretty", "fmt"),
        "viewing": ("view",),
    },
    "write a code generator": {"codegen": ("partitions", "schedule", "export")},
    "find the faulty layer": {
        "evaluating": ("check", "run"),
        "comparing": ("compare",),
        "debugging": ("annotate",),
        "editing": ("tap", "extract", "split"),
    },
    "find the faulty pass": {
        "culprits": ("verify", "bisect"),
        "diffing": ("diff", "textconv"),
        "tracing": ("passes", "trace"),
        "reducing": ("reduce",),
    },
    "learn what a model is": {"signatures": ("io",), "summaries": ("summary",)},
}
_EXIT_STATUS = "Exit status: 0; 1 if a difference or a fault was found; 2 for bad input or usage."


class Option:
    """The arguments of one ``add_argument`` call."""

    def __init__(self, *flags: str, **settings: Any) -> None:
        self.flags, self.settings = flags, settings


def switch(flag: str, help: str) -> Option:
    return Option(flag, action="store_true", help=help)


def nth(word: str) -> int | str:
    try:
        return int(word)
    except ValueError:
        return word


NODE_HELP = "13, %%13, a variable such as %%x_3, or `result`"
NODE = Option("node", metavar="NODE", help=NODE_HELP)
JSON = switch("--json", "answer in JSON")
PRETTY = switch("--pretty", "lay the Relay out as on a terminal")
OUTPUT = Option("-o", "--output", metavar="OUT", help="write to this file")


class Command(NamedTuple):
    """One subcommand with its help and options.

    It reads FILE. Its name is that of its ``handler``, which returns the exit status or None.
    """

    handler: Handler
    summary: str
    example: str
    options: tuple[Option, ...]


def command(summary: str, example: str, *options: Option) -> Callable[[Handler], Command]:
    return lambda handler: Command(handler, summary, example, options)


class _Version(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"relayidx {version('relayidx')}")
        parser.exit()


def build_parser(chosen: str | None = None) -> ArgumentParser:
    """With every command, or with only the ``chosen`` one if there is one of that name."""
    parser = ArgumentParser(
        prog="relayidx",
        description="Read TVM Relay text without TVM, and query it by the printer's %N indices.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parsers = parser.add_subparsers(metavar="COMMAND", required=True, help="one of those below")
    homes = [
        (task, module, name)
        for task, modules in _COMMANDS.items()
        for module, names in modules.items()
        for name in names
    ]
    listed: dict[str, str] = {}
    for task, module, name in [home for home in homes if home[2] == chosen] or homes:
        found: Command = getattr(import_module(f"relayidx.cli.{module}"), name)
        _declare(found, parsers.add_parser(name), name)
        listed[task] = listed.get(task, f"{task}:\n") + f"  {name:12}{found.summary}\n"
    parser.epilog = "\n".join([*listed.values(), _EXIT_STATUS])
    return parser


def _declare(found: Command, parser: ArgumentParser, name: str) -> None:
    parser.description = f"{found.summary[0].upper()}{found.summary[1:]}."
    parser.epilog = f"example:\n  relayidx {name} {found.example}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(handler=found.handler)
    parser.add_argument("file", metavar="FILE", help="the input, or - for standard input")
    for option in found.options:
        parser.add_argument(*option.flags, **option.settings)
    reading = parser.add_argument_group("reading")
    reading.add_argument("--nth", type=nth, metavar="N", help="which dump of a log: 0, -1, FuseOps")
    reading.add_argument("--strict", action="store_true", help="make every note an error")
    reading.add_argument("--notes", action="store_true", help="list every note")
    reading.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="PY",
        help="run this file of yours first, to register operators",
    )

"""Every command's options and help."""

from __future__ import annotations

import argparse
from argparse import ArgumentParser
from typing import Any

_NODE = "13, %%13, a variable such as %%x_3, or `result`"
_RUN = "a debug executor's folder, an .npz keyed by index, or the outputs of a tapped model"


class _Version(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"relayidx {version('relayidx')}")
        parser.exit()


class _Commands:
    def __init__(self, parser: ArgumentParser) -> None:
        self._commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        self, target: str, summary: str, example: str, *, json: bool = False, output: bool = False
    ) -> ArgumentParser:
        """A command that reads FILE and runs the function ``target``, as ``module:name``."""
        name = target.partition(":")[2]
        command = self._commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  relayidx {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(command=target)
        command.add_argument("file", metavar="FILE", help="the input, or - for standard input")
        if json:
            command.add_argument("--json", action="store_true", help="answer in JSON")
        if output:
            command.add_argument("-o", "--output", metavar="OUT", help="write to this file")
        reading = command.add_argument_group("reading")
        reading.add_argument("--nth", type=int, metavar="N", help="which dump of a log: 0, 1, -1")
        reading.add_argument("--strict", action="store_true", help="make every note an error")
        reading.add_argument("--notes", action="store_true", help="list every note")
        return command


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="relayidx",
        description="Read TVM Relay text without TVM, and query it by the printer's %N indices.",
        epilog="Exit status: 0; 1 if a difference was found; 2 for bad input or usage.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = _Commands(parser)
    for add in (_add_queries, _add_printing, _add_comparing, _add_debugging, _add_io, _add_view):
        add(commands)
    return parser


def _add_queries(commands: _Commands) -> None:
    args = commands.add(
        "query:args", "the indices of a node's arguments", "model.relay %13", json=True
    )
    args.add_argument("node", metavar="NODE", help=_NODE)
    args.add_argument("--flatten", action="store_true", help="look through tuples")

    users = commands.add(
        "query:users", "the indices of a node's users", "model.relay %4", json=True
    )
    users.add_argument("node", metavar="NODE", help=_NODE)

    show = commands.add(
        "query:show", "a node with its arguments and users", "model.relay %13", json=True
    )
    show.add_argument("node", metavar="NODE", help=_NODE)

    find = commands.add(
        "query:find", "the nodes that match glob patterns", "model.relay --op 'nn.conv*'", json=True
    )
    find.add_argument("--op", metavar="GLOB", help="the operator or global that is called")
    find.add_argument("--span", metavar="GLOB", help="the layer's name in its framework")
    find.add_argument("--function", metavar="GLOB", help="the global function around the node")


def _add_printing(commands: _Commands) -> None:
    fmt = commands.add(
        "printing:fmt", "clean text, as TVM prints it", "pasted.txt --renumber", output=True
    )
    fmt.add_argument("--renumber", action="store_true", help="number the graph afresh")
    fmt.add_argument("--order", choices=("tvm", "postorder"), help="renumber in this order")
    fmt.add_argument("--infer", action="store_true", help="fill in the types that are missing")
    for part in ("types", "spans", "metadata"):
        fmt.add_argument(f"--no-{part}", action="store_true", help=f"leave out the {part}")
    fmt.add_argument("--check", action="store_true", help="print nothing; exit 1 if FILE differs")

    export = commands.add(
        "printing:export",
        "the index table for a code generator",
        "model.relay --format c -o table.h",
        output=True,
    )
    export.add_argument("--format", choices=("json", "c"), help="default: c for -o *.h, else json")
    export.add_argument(
        "--json", action="store_const", const="json", dest="format", help="as --format json"
    )
    export.add_argument("--prefix", default="relayidx", help="of the names in the C header")


def _add_comparing(commands: _Commands) -> None:
    diff = commands.add(
        "comparing:diff",
        "what changed, whatever the numbers",
        "before.relay after.relay",
        json=True,
    )
    diff.add_argument("other", metavar="OTHER", help="the later text")
    diff.add_argument("--nth-other", type=int, metavar="N", help="which dump of OTHER")

    commands.add(
        "comparing:textconv", "steady text for git diff; passes other text through", "model.relay"
    )


def _add_debugging(commands: _Commands) -> None:
    tap = commands.add(
        "debugging:tap",
        "text for TVM with more outputs",
        "model.relay %4 %12 -o tapped.relay",
        json=True,
        output=True,
    )
    tap.add_argument("nodes", metavar="NODE", nargs="*", help=_NODE)
    tap.add_argument("--all", action="store_true", help="tap every top-level tensor")

    extract = commands.add(
        "debugging:extract",
        "text for TVM that computes one node",
        "model.relay %12 --from %8",
        json=True,
        output=True,
    )
    extract.add_argument("node", metavar="NODE", help=_NODE)
    extract.add_argument(
        "--from",
        dest="start",
        metavar="NODE",
        nargs="+",
        action="extend",
        default=[],
        help="nodes that become inputs",
    )

    annotate = commands.add(
        "debugging:annotate",
        "the IR with each value's statistics",
        "model.relay --run values.npz",
        json=True,
    )
    annotate.add_argument("--run", required=True, help=_RUN)
    _add_fused(annotate)

    compare = commands.add(
        "debugging:compare", "where two runs part", "model.relay good.npz bad.npz", json=True
    )
    compare.add_argument("run_a", metavar="RUN_A", help=_RUN)
    compare.add_argument("run_b", metavar="RUN_B", help="the run to check against it")
    _add_fused(compare)
    _add_tolerances(compare)


def _add_fused(command: ArgumentParser) -> None:
    command.add_argument("--fused", metavar="TEXT", help="the text that was run, if FILE is not")


def _add_tolerances(command: ArgumentParser) -> None:
    command.add_argument("--other", metavar="TEXT", help="the second run's text, if it is another")
    command.add_argument("--rtol", type=float, default=1e-4, help="default: 1e-4")
    command.add_argument("--atol", type=float, default=1e-5, help="default: 1e-5")


def _add_io(commands: _Commands) -> None:
    io = commands.add(
        "signatures:io",
        "a model's inputs and outputs: Relay, graph JSON, tvmc, TorchScript or ONNX",
        "module.tar --names-from model.onnx",
        json=True,
    )
    io.add_argument("--params", metavar="F", help="the params file, which tells the weights")
    io.add_argument("--names-from", metavar="F", help="an ONNX model, Relay text, or names: a,b,c")
    io.add_argument(
        "--dim",
        metavar="N=2",
        action="append",
        default=[],
        help="a size for a symbol, for INPUT:AXIS, or for every ?",
    )


def _add_view(commands: _Commands) -> None:
    view = commands.add(
        "viewing:view", "a picture of the graph, by index", "model.relay -o model.html", output=True
    )
    view.add_argument(
        "--format", choices=("html", "svg", "dot"), help="default: as OUT ends, or dot"
    )
    view.add_argument("--around", metavar="NODE", help="draw only what is near this node")
    view.add_argument("--depth", type=int, default=3, help="how near; default: 3")
    view.add_argument(
        "--run",
        nargs="+",
        action="extend",
        default=[],
        help="one run shows its values; two show where they part",
    )
    view.add_argument("--diff", metavar="OTHER", help="mark what OTHER changes")
    _add_fused(view)
    _add_tolerances(view)

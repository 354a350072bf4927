"""What is promised to users, and which way imports point."""

import ast
import graphlib
import inspect
import re

from support import ROOT, public_outline

import relayidx
import relayidx.snapshot
from relayidx.cli.parser import build_parser

# Each may import only from those before it.
LAYERS = """limits words errors files archives tensors metrics magic ir text ops graph interpret pretty excerpts edit matching formats
runs.storage runs debug.verdicts debug.profiles debug passes debug.__init__ view live snapshot pytest_plugin cli __main__""".split()  # noqa: SIM905
# The one exception: some members of Module and Node only forward to features that are built on them.
FORWARDED = {
    "graph.module": "interpret.inference pretty view",
    "graph.node": "interpret.inference graph.attributes graph.plan graph.ports graph.quantization graph.schedule",
    "graph.schedule": "runs.device",  # For their `device=`.
}
# What a command may import besides the public API: ways to read and write, but no answers.
PLUMBING = {"errors", "files", "words", "text.highlight", "runs.companions", "runs.storage.files"}
THIN = {"snapshot", "live", "pytest_plugin", "cli"}


def test_public_names(snapshot):
    """A line that changes or goes here needs its upgrade step in the changelog."""
    assert public_outline(relayidx, relayidx.debug, relayidx.snapshot) == snapshot


def test_flags(snapshot):
    """So does a flag that goes."""
    commands = build_parser()._subparsers._group_actions[0].choices
    flags = {
        name: sorted(flag for a in parser._actions for flag in a.option_strings or [a.metavar])
        for name, parser in commands.items()
    }
    assert "\n".join(f"{name}: {' '.join(listed)}" for name, listed in flags.items()) == snapshot


def imports():
    """The package's own modules that each module imports, anywhere in its code."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "relayidx").rglob("*.py")
    }
    found = {}
    for name, path in paths.items():
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        pairs = [
            (n.module, a.name) for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names
        ]
        found[name] = {
            (f"{m}.{a}" if f"{m}.{a}" in paths else m, a) for m, a in pairs if m in paths
        }
    return found


def test_imports_point_one_way():
    def layer(name):
        parts = [*name.split(".")[1:], "__init__"]
        return LAYERS.index(
            next(each for each in (".".join(parts[:2]), parts[0]) if each in LAYERS)
        )

    # The package itself only forwards the public names, for users and for the thin callers.
    inner = {name: {m for m, _ in used} for name, used in imports().items() if "." in name}
    users_of_the_package = {name.split(".")[1] for name in inner if "relayidx" in inner[name]}
    assert users_of_the_package <= THIN
    edges = {name: used - {"relayidx"} for name, used in inner.items()}
    for name, features in FORWARDED.items():
        for feature in features.split():
            edges[f"relayidx.{name}"].remove(f"relayidx.{feature}")
    assert [(a, b) for a in edges for b in edges[a] if layer(b) > layer(a)] == []
    graphlib.TopologicalSorter(edges).prepare()  # Raises for a cycle.


def test_the_thin_callers_never_reach_behind_a_module():
    thin = {name: used for name, used in imports().items() if {*name.split(".")[1:2]} & THIN}
    assert "relayidx.cli.commands.lookup" in thin
    for name, used in thin.items():
        assert {"graph_of", "unwrap"}.isdisjoint(each for _, each in used), name
        assert "relayidx.ir.nodes" not in {module for module, _ in used}, name


def test_the_command_calls_the_public_api():
    used = {m for name, found in imports().items() if ".cli" in name for m, _ in found}
    inner = {m.removeprefix("relayidx.") for m in used if "." in m and ".cli" not in m}
    assert inner - {"debug", "live"} == PLUMBING


def test_no_module_is_imported_by_a_string_but_in_the_lazy_tables():
    lazy = {
        path.relative_to(ROOT / "relayidx").as_posix()
        for path in (ROOT / "relayidx").rglob("*.py")
        if re.search(r"import_module\(f?.(relayidx|\{__name__)", path.read_text(encoding="utf-8"))
    }
    assert lazy == {"__init__.py", "cli/parser.py", "formats/signature.py"}


def test_every_public_name_has_a_docstring():
    named = [
        getattr(m, name)
        for m in (relayidx, relayidx.debug, relayidx.snapshot)
        for name in m.__all__
    ]
    members = [
        member
        for owner in named
        if inspect.isclass(owner)
        for name, member in vars(owner).items()
        if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property))
    ]
    # A dataclass without a docstring is given its signature as one.
    assert [
        e
        for e in named + members
        if not e.__doc__ or e.__doc__.startswith(f"{getattr(e, '__name__', '')}(")
    ] == []

"""What is promised to users, and which way imports point."""

import ast

from support import ROOT, public_outline

import relayidx
from relayidx.cli.arguments import build_parser

# Each may import only from those before it.
LAYERS = """limits errors files tensors ir text dump ops graph interpret edit matching runs formats
debug view snapshot live pytest_plugin cli __init__ __main__""".split()  # noqa: SIM905
# Jupyter looks for the picture on the Module itself.
UPWARD = {("graph", "view")}


def test_public_names(snapshot):
    """Lines may be added to this snapshot; none may change or go."""
    assert public_outline(relayidx, relayidx.debug, relayidx.snapshot) == snapshot


def test_flags(snapshot):
    """Flags may be added to this snapshot; none may change or go."""
    commands = build_parser()._subparsers._group_actions[0].choices
    flags = {
        name: [flag for a in parser._actions for flag in a.option_strings or [a.metavar]]
        for name, parser in commands.items()
    }
    assert "\n".join(f"{name}: {' '.join(listed)}" for name, listed in flags.items()) == snapshot


def test_imports_point_one_way():
    upward = set()
    for path in (ROOT / "relayidx").rglob("*.py"):
        layer = path.relative_to(ROOT / "relayidx").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("relayidx"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward |= {(layer, t) for t in targets if LAYERS.index(t) > LAYERS.index(layer)}
    assert upward == UPWARD

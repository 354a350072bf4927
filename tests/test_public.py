"""What is promised to users, and which way imports point."""

import ast
import dataclasses
import inspect

from support import ROOT

import relayidx
from relayidx.cli.arguments import build_parser

# Each may import only from those before it.
LAYERS = """limits errors files tensors ir dims numbering text dump ports module canonical diffing
shapes signatures debug export view snapshot live pytest_plugin cli __init__ __main__""".split()  # noqa: SIM905
# Jupyter looks for the picture on the Module itself.
UPWARD = {("module", "view")}


def outline(name, thing):
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        return [f"{name}{inspect.Signature(bare)}"]
    if not inspect.isclass(thing):
        return [name]
    members = (
        {field.name: None for field in dataclasses.fields(thing)}
        if dataclasses.is_dataclass(thing)
        else {}
    )
    members.update(vars(thing))
    return [
        name,
        *(
            line
            for key in members
            if key[0] != "_"
            for line in outline(f"{name}.{key}", members[key])
        ),
    ]


def test_public_names(snapshot):
    """Lines may be added to this snapshot; none may change or go."""
    modules = (relayidx, relayidx.debug, relayidx.snapshot)
    lines = [
        line
        for m in modules
        for name in m.__all__
        for line in outline(f"{m.__name__}.{name}", getattr(m, name))
    ]
    assert "\n".join(lines) == snapshot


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

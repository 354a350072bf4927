"""Relax as a text that TVM's parser may be given. That runs Python, so it gets only TVMScript."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module, graph_of
from relayidx.ops.arrays import Array
from relayidx.text.relax.syntax import Syntax, dotted
from relayidx.words import shortened

Vocabulary = Callable[[str, list[str]], bool]  # Whether ``R`` and ``["nn", "relu"]`` may be used.
_NUMBERS = {"inf": "1e999", "-inf": "-1e999", "nan": "1e999 - 1e999"}
_OF_PYTHON = frozenset(dir(builtins)) - {"range"}
_OF_A_BUFFER = ("data", "shape", "strides", "elem_offset")
_PLAIN = (
    *(ast.Module, ast.Expression, ast.arguments, ast.Return, ast.Assign, ast.AnnAssign, ast.Expr),
    *(ast.For, ast.While, ast.If, ast.With, ast.withitem, ast.Assert, ast.Pass, ast.AugAssign),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.Slice, ast.keyword),
    *(ast.Tuple, ast.List, ast.Dict, ast.Constant, ast.ClassDef, ast.FunctionDef),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
    getattr(ast, "TypeVar", ast.Pass),
)


def confined(module: Module, is_defined: Vocabulary) -> tuple[str, dict[tuple[str, int], Array]]:
    """A text, and the array for each reference to metadata. Any other Python is an error."""
    listing = graph_of(module).listing
    syntax = Syntax(listing.source)
    tree = ast.Module([e for e in syntax.statements if not isinstance(e, ast.ImportFrom)], [])
    for each in (e for e in tree.body if isinstance(e, ast.ClassDef)):
        each.decorator_list = [ast.parse("I.ir_module", mode="eval").body]  # It has many spellings.
    for stray in _strays(tree, is_defined):
        why = f"`{shortened(ast.unparse(stray))}` is not plain TVMScript, and TVM would run it"
        raise listing.source.error(syntax.start(stray), f"{why}; give live.verify TVM's module")
    text, weights = parsable(ast.unparse(tree)), {}
    for kind, position in re.findall(r"\bmetadata\['([\w.]+)'\]\[(\d+)\]", text):
        reference = f'metadata["{kind}"][{position}]'
        if not (listing.metadata and listing.metadata.holds_constant(reference)):
            advice = "print the module with script(show_meta=True), or give live.verify the module"
            raise RelayIdxError(f"{module.name} has no array for {reference}; {advice}")
        weights[kind, int(position)] = listing.metadata.constant(reference)
    return text, weights


def parsable(text: str) -> str:
    """A text with numbers for the infinities and NaNs, which TVM prints but does not read."""
    return re.sub(r"""(?<=R\.const\()["'](-?inf|nan)["']""", lambda each: _NUMBERS[each[1]], text)


def _strays(tree: Any, is_defined: Vocabulary) -> Iterator[Any]:
    """The parts of a syntax tree that are none of TVMScript's own."""
    classes = {e.name for e in ast.iter_child_nodes(tree) if isinstance(e, ast.ClassDef)}
    is_own = partial(_is_own, modules={"cls", *classes}, is_defined=is_defined)
    pending = [(tree, False)]
    while pending:
        node, is_argument = pending.pop()
        match node:
            case ast.Assign([ast.Name("cls")], ast.Name(name)) if name in classes:
                continue
            case ast.Subscript(ast.Name("metadata"), ast.Constant()):
                continue
            case ast.Call(ast.Name(name)) if name in _OF_PYTHON:
                yield node
                continue
            case ast.Attribute() | ast.Name() | ast.arg() if is_own(node):
                parts = [getattr(node, "annotation", None)]
            case ast.Call(ast.Name() | ast.Attribute()):
                parts = [*ast.iter_child_nodes(node)]
            case ast.Lambda() if is_argument:  # As T.index_map and T.comm_reducer take.
                parts = [*ast.iter_child_nodes(node)]
            case ast.Constant(str(text)):
                # TVM evaluates a dim that is a string, so none may be put together either.
                if not (is_argument and _is_harmless(text, is_defined)):
                    yield node
                continue
            case _ if isinstance(node, _PLAIN):
                parts = [*ast.iter_child_nodes(node)]
            case _:
                yield node
                continue
        is_argument &= isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.keyword)
        pending += [(e, is_argument or isinstance(node, ast.Call | ast.Assert)) for e in parts if e]


def _is_own(node: Any, modules: set[str], is_defined: Vocabulary) -> bool:
    """Whether a name is a variable, a function of the module, or one that TVMScript defines."""
    root, *path = (node.arg if isinstance(node, ast.arg) else dotted(node)).split(".")
    if not root or any(each.startswith("__") for each in (root, *path)):
        return False
    if root in ("I", "R", "T"):  # Even if a class has that name too.
        return is_defined(root, path)
    if root in modules:
        return len(path) == 1 and isinstance(node.ctx, ast.Load)
    return not path or (len(path) == 1 and path[0] in _OF_A_BUFFER)


def _is_harmless(text: str, is_defined: Vocabulary) -> bool:
    """Whether a string would call nothing but TVMScript if it were evaluated."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError):
        return True
    return not (re.search(r"[(\[{]", text) and any(_strays(tree, is_defined)))

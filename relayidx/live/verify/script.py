"""A text of Relax as TVM's module. TVM's parser runs Python, so it gets nothing but TVMScript."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import tvm

from relayidx import Module, RelayIdxError
from relayidx.graph.module import graph_of
from relayidx.live.objects import as_module, relax
from relayidx.ops.arrays import Array
from relayidx.text.relax.syntax import Syntax, dotted
from relayidx.words import shortened

_NAMESPACES = {"I": "ir", "R": "relax", "T": "tir"}
_DEFINERS = re.compile(r"tvm\.(?:script\.(?!parser\.core)|relax\.|s_tir\.|tirx?\.|ir\.(?!base))")
_RUN_PYTHON = re.compile(r"meta_|macro|inline|py_?func|jit|rewriter")
_NUMBERS = {"inf": "1e999", "-inf": "-1e999", "nan": "1e999 - 1e999"}
_OF_A_BUFFER = ("data", "shape", "strides", "elem_offset")
_PLAIN = (
    *(ast.Module, ast.Expression, ast.arguments, ast.Return, ast.Assign, ast.AnnAssign, ast.Expr),
    *(ast.For, ast.While, ast.If, ast.With, ast.withitem, ast.Assert, ast.Pass, ast.AugAssign),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.Slice, ast.keyword),
    *(ast.Tuple, ast.List, ast.Dict, ast.Constant, ast.ClassDef, ast.FunctionDef),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
    getattr(ast, "TypeVar", ast.Pass),
)


@dataclass(frozen=True)
class Script:
    """A ``text`` that is only TVMScript, and the array for each of its references to metadata."""

    text: str
    weights: dict[tuple[str, int], Array]

    def live(self) -> Any:
        """TVM's module. Python's own functions are hidden from the text."""
        metadata: dict[str, dict[int, Any]] = {}
        for (kind, position), array in self.weights.items():
            made = relax.const(tensor_of(array)) if "Const" in kind else tensor_of(array)
            metadata.setdefault(kind, {})[position] = made
        names: dict[str, Any] = dict.fromkeys(set(dir(builtins)) - {"range"}) | {"__builtins__": {}}
        names |= {name: _namespace(name) for name in _NAMESPACES}
        names |= {"TypeVar": TypeVar, "metadata": metadata}
        return as_module(tvm.script.from_source(self.text, names))

    def changed(self, change: Callable[[Array], Array]) -> Script:
        """A copy in which the weights and the written constants have had a ``change``."""
        tree = ast.parse(self.text)
        for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call) and each.args):
            if re.fullmatch(r"R\.const|T\.(?:b?float\d+|allocate_const)", dotted(call.func)):
                for number in (e for e in ast.walk(call.args[0]) if isinstance(e, ast.Constant)):
                    if isinstance(number.value, int | float):
                        number.value = change(np.array(number.value)).item()
        return Script(ast.unparse(tree), {key: change(e) for key, e in self.weights.items()})


def script_of(module: Module) -> Script:
    """The Script of a module of Relax. It is an error if its text has any other Python."""
    listing = graph_of(module).listing
    syntax = Syntax(listing.source)
    tree = ast.Module([e for e in syntax.statements if not isinstance(e, ast.ImportFrom)], [])
    for each in (e for e in tree.body if isinstance(e, ast.ClassDef)):
        each.decorator_list = [ast.parse("I.ir_module", mode="eval").body]  # It has many spellings.
    for stray in _strays(tree):
        why = f"`{shortened(ast.unparse(stray))}` is not plain TVMScript, and TVM would run it"
        raise listing.source.error(syntax.start(stray), f"{why}; give live.verify TVM's module")
    text, weights = parsable(ast.unparse(tree)), {}
    for kind, position in re.findall(r"\bmetadata\['([\w.]+)'\]\[(\d+)\]", text):
        reference = f'metadata["{kind}"][{position}]'
        if not (listing.metadata and listing.metadata.holds_constant(reference)):
            advice = "print the module with script(show_meta=True), or give live.verify the module"
            raise RelayIdxError(f"{module.name} has no array for {reference}; {advice}")
        weights[kind, int(position)] = listing.metadata.constant(reference)
    return Script(text, weights)


def parsable(text: str) -> str:
    """A text with numbers for the infinities and NaNs, which TVM prints but does not read."""
    return re.sub(r"""(?<=R\.const\()["'](-?inf|nan)["']""", lambda each: _NUMBERS[each[1]], text)


def tensor_of(array: Array, device: Any = None) -> Any:
    make = tvm.nd.array if hasattr(tvm, "nd") else tvm.runtime.tensor
    return make(np.asarray(array, order="C"), device or tvm.cpu())


def _namespace(letter: str) -> Any:
    is_renamed = letter == "T" and hasattr(tvm, "tirx")
    return import_module(f"tvm.script.parser.{_NAMESPACES[letter]}{'x' if is_renamed else ''}")


def _strays(tree: Any) -> Iterator[Any]:
    """The parts of a syntax tree that are none of TVMScript's own."""
    classes = {each.name for each in ast.walk(tree) if isinstance(each, ast.ClassDef)}
    is_own = partial(_is_own, modules={"cls", *classes})
    pending = [(tree, False)]
    while pending:
        node, is_argument = pending.pop()
        match node:
            case ast.Assign([ast.Name("cls")], ast.Name(name)) if name in classes:
                continue
            case ast.Subscript(ast.Name("metadata"), ast.Constant()):
                continue
            case ast.Attribute() | ast.Name() | ast.arg() if is_own(node):
                parts = [getattr(node, "annotation", None)]
            case ast.Call(ast.Name() | ast.Attribute()):
                parts = [*ast.iter_child_nodes(node)]
            case ast.Constant(str(text)):
                # TVM evaluates a dim that is a string, so none may be put together either.
                if not (is_argument and _is_harmless(text)):
                    yield node
                continue
            case _ if isinstance(node, _PLAIN):
                parts = [*ast.iter_child_nodes(node)]
            case _:
                yield node
                continue
        is_argument &= isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.keyword)
        pending += [(e, is_argument or isinstance(node, ast.Call | ast.Assert)) for e in parts if e]


def _is_own(node: Any, modules: set[str]) -> bool:
    """Whether a name is a variable, a function of the module, or one that TVMScript defines."""
    root, *path = (node.arg if isinstance(node, ast.arg) else dotted(node)).split(".")
    if not root or any(each.startswith("__") for each in (root, *path)):
        return False
    if root in modules:
        return len(path) == 1 and isinstance(node.ctx, ast.Load)
    if root not in _NAMESPACES:
        return not path or (len(path) == 1 and path[0] in _OF_A_BUFFER)
    found = _namespace(root)
    for name in path:
        if name.startswith("_") or _RUN_PYTHON.search(name) or not hasattr(found, name):
            # What this TVM lacks is harmless, and its parser says so.
            return not hasattr(found, name)
        found = getattr(found, name)
        if isinstance(found, ModuleType) and not found.__name__.startswith("tvm.relax.op."):
            return False
    return bool(_DEFINERS.match(str(getattr(found, "__module__", ""))))


def _is_harmless(text: str) -> bool:
    """Whether a string would call nothing but TVMScript if it were evaluated."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError):
        return True
    return not (re.search(r"[(\[{]", text) and any(_strays(tree)))

"""A text of Relax as TVM's module, made without running the user's file."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import tvm

from relayidx import Module
from relayidx.edit.tvm_script import confined
from relayidx.live.objects import as_module, relax, tensor_of
from relayidx.ops.arrays import Array
from relayidx.text.relax.syntax import dotted

_NAMESPACES = {"I": "ir", "R": "relax", "T": "tir"}
_CONSTANT = re.compile(r"R\.const|T\.(?:\w*float\w*|allocate_const)")
_FIRST_SETTING = {"R.arange": 0, "R.tensor_to_shape": 0, "R.dynamic_strided_slice": 1}
_DEFINERS = re.compile(r"tvm\.(?:script\.(?!parser\.core)|relax\.|s_tir\.|tirx?\.|ir\.(?!base))")
# These run Python or a compiler while the text is read, and TVM prints none but call_py_func.
_RUN_CODE = re.compile(r"meta_|macro|inline|py_?func|jit|rewriter|emit_te|call_kernel|^register")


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
        """A copy in which the weights and the written constants have had a ``change``.

        Those that decide a shape stay, or the written types would no longer fit.
        """
        settings = {*_settings(tree := ast.parse(self.text))}
        for number in dict.fromkeys(e for e in _written_constants(tree) if e not in settings):
            if isinstance(number, ast.Constant) and isinstance(number.value, int | float):
                number.value = change(np.array(number.value)).item()
        kept = {*map(ast.unparse, settings)}
        weights = {
            (kind, at): array if f"metadata[{kind!r}][{at}]" in kept else change(array)
            for (kind, at), array in self.weights.items()
        }
        return Script(ast.unparse(tree), weights)


def _settings(tree: ast.AST) -> Iterator[ast.AST]:
    """The parts of the operands that decide a shape."""
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call)):
        for operand in call.args[_FIRST_SETTING.get(dotted(call.func), len(call.args)) :]:
            yield from ast.walk(operand)


def _written_constants(tree: ast.AST) -> Iterator[ast.AST]:
    """The parts of a text that may be the user's data, which kernels have too once it is scalar."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(callee, [first, *_]) if _CONSTANT.fullmatch(dotted(callee)):
                yield from ast.walk(first)
            case ast.Assign([ast.Subscript()], value):  # A kernel's integers have no such call.
                yield from _stored(value)


def _stored(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of what a kernel stores, without its indices and the conditions on those."""
    is_of_indices = isinstance(node, ast.Compare) and "[" not in ast.unparse(node)
    if not (is_of_indices or isinstance(node, ast.Subscript)):
        yield node
        for part in ast.iter_child_nodes(node):
            yield from _stored(part)


def script_of(module: Module) -> Script:
    """The Script of a module of Relax. It is an error if its text has any other Python."""
    return Script(*confined(module, _is_of_tvmscript))


def _namespace(letter: str) -> Any:
    is_renamed = letter == "T" and hasattr(tvm, "tirx")
    return import_module(f"tvm.script.parser.{_NAMESPACES[letter]}{'x' if is_renamed else ''}")


def _is_of_tvmscript(root: str, path: list[str]) -> bool:
    """Whether a name such as ``R.nn.relu`` is TVMScript's own, and not one that it imports."""
    found = _namespace(root)
    for name in path:
        if name.startswith("_") or _RUN_CODE.search(name) or not hasattr(found, name):
            # What this TVM lacks is harmless, and its parser says so.
            return not hasattr(found, name)
        found = getattr(found, name)
        if isinstance(found, ModuleType) and not found.__name__.startswith("tvm.relax.op."):
            return False
    return bool(_DEFINERS.match(str(getattr(found, "__module__", ""))))

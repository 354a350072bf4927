"""A text of Relax as TVM's module, made without running the user's file."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import tvm

from relayidx import Module
from relayidx.edit.tvm_script import confined
from relayidx.live.objects import as_module, relax
from relayidx.ops.arrays import Array
from relayidx.text.relax.syntax import dotted

_NAMESPACES = {"I": "ir", "R": "relax", "T": "tir"}
_DEFINERS = re.compile(r"tvm\.(?:script\.(?!parser\.core)|relax\.|s_tir\.|tirx?\.|ir\.(?!base))")
_RUN_PYTHON = re.compile(r"meta_|macro|inline|py_?func|jit|rewriter")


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
    return Script(*confined(module, _is_of_tvmscript))


def tensor_of(array: Array, device: Any = None) -> Any:
    make = tvm.nd.array if hasattr(tvm, "nd") else tvm.runtime.tensor
    return make(np.asarray(array, order="C"), device or tvm.cpu())


def _namespace(letter: str) -> Any:
    is_renamed = letter == "T" and hasattr(tvm, "tirx")
    return import_module(f"tvm.script.parser.{_NAMESPACES[letter]}{'x' if is_renamed else ''}")


def _is_of_tvmscript(root: str, path: list[str]) -> bool:
    """Whether a name such as ``R.nn.relu`` is TVMScript's own, and not one that it imports."""
    found = _namespace(root)
    for name in path:
        if name.startswith("_") or _RUN_PYTHON.search(name) or not hasattr(found, name):
            # What this TVM lacks is harmless, and its parser says so.
            return not hasattr(found, name)
        found = getattr(found, name)
        if isinstance(found, ModuleType) and not found.__name__.startswith("tvm.relax.op."):
            return False
    return bool(_DEFINERS.match(str(getattr(found, "__module__", ""))))

"""TVM's modules and expressions, in ways that work on every version."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import tvm

from relayidx import Module, Node, RelayIdxError


class _Lacking:
    """What stands for a language that this TVM does not have. It is false, and any use fails."""

    def __init__(self, language: str) -> None:
        self._language = language

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools such as doctest look for these in any object.
            raise AttributeError(name)
        raise RelayIdxError(f"this needs {self._language}, which TVM {tvm.__version__} lacks")


def _imported(language: str, part: str = "") -> Any:
    name = f"tvm.{language.lower()}"
    return importlib.import_module(name + part) if find_spec(name) else _Lacking(language)


relay, relax = _imported("Relay"), _imported("Relax")
dp = _imported("Relay", ".dataflow_pattern")
TvmError: type[Exception] = getattr(tvm, "TVMError", RuntimeError)


def require_live(mod: Any) -> None:
    """Refuse what is not a module or an expression of TVM."""
    if isinstance(mod, Module | Node):
        raise RelayIdxError(
            f"expected a TVM module or expression, not relayidx's {type(mod).__name__}; "
            "`live.to_tvm(module)` makes one"
        )
    if not (isinstance(mod, tvm.runtime.Object) and (hasattr(mod, "astext") or is_relax(mod))):
        raise RelayIdxError(f"expected a TVM module or expression, not {type(mod).__name__}")


def is_relax(mod: Any) -> bool:
    """Whether a live module or expression is Relax. A module with both languages is an error."""
    if not (relax and isinstance(mod, tvm.IRModule | relax.Expr)):
        return False
    if not (relay and isinstance(mod, tvm.IRModule)):
        return not relay or type(mod).__module__.startswith("tvm.relax")
    ours, others = functions_of(mod, relax), functions_of(mod)
    if ours and others:
        raise RelayIdxError(
            f"the module has both Relax ({min(ours)}) and Relay ({min(others)}); "
            "give a module or a function of one language"
        )
    return bool(ours)


def require_relay(mod: Any, job: str) -> None:
    if is_relax(mod):
        raise RelayIdxError(f"this is Relax, and {job} is only for Relay")


def as_module(mod: Any) -> Any:
    """A module as it is, or one whose main function is, or computes, an expression."""
    require_live(mod)
    if isinstance(mod, tvm.IRModule):
        return mod
    if is_relax(mod):
        return tvm.IRModule({"main": mod})
    is_function = isinstance(mod, relay.Function)
    return tvm.IRModule(
        {"main": mod if is_function else relay.Function(relay.analysis.free_vars(mod), mod)}
    )


def from_text(text: str) -> Any:
    return relay.fromtext(text) if hasattr(relay, "fromtext") else tvm.parser.fromtext(text)


def functions_of(mod: Any, language: Any = relay) -> dict[str, Any]:
    functions = mod.functions.items() if language else ()
    return {var.name_hint: f for var, f in functions if isinstance(f, language.Function)}


def postorder(mod: Any) -> list[Any]:
    """The expressions of a module or an expression, each after its operands."""
    found: list[Any] = []
    for root in functions_of(mod).values() if isinstance(mod, tvm.IRModule) else [mod]:
        relay.analysis.post_order_visit(root, found.append)
    return found


def lets_and_result(function: Any) -> tuple[list[Any], Any]:
    lets, body = [], function.body
    while isinstance(body, relay.Let):
        lets.append(body)
        body = body.body
    return lets, body


def with_functions(mod: Any, functions: Mapping[str, Any]) -> Any:
    """A copy of a module in which these functions replace those of the same names."""
    # On older TVMs, Python cannot give a module attributes.
    attrs = [mod.attrs] if "attrs" in inspect.signature(tvm.IRModule.__init__).parameters else []
    copy = tvm.IRModule(dict(mod.functions), mod.type_definitions, *attrs)
    for name, function in functions.items():
        copy.update_func(copy.get_global_var(name), function)
    return copy


def annotated(mod: Any, kinds: Any = object, mark: str = "<{}>") -> tuple[str, list[Any]]:
    """TVM's text with a ``mark`` after each expression of these ``kinds``, and those expressions.

    A mark holds its expression's position in that list.
    """
    exprs: list[Any] = []

    def annotate(expr: Any) -> str:
        if not isinstance(expr, kinds):
            return ""
        exprs.append(expr)
        return mark.format(len(exprs) - 1)

    return mod.astext(show_meta_data=False, annotate=annotate), exprs


def needs_the_vm(typed: Any) -> bool:
    """Whether a module has control flow or dynamic shapes, which the graph executor lacks."""
    exprs = postorder(typed)
    if any(isinstance(each, relay.If | relay.Let | relay.Match) for each in exprs):
        return True
    calls = (each for each in exprs if isinstance(each, relay.Call))
    return any(relay.ty.is_dynamic(each.checked_type) for each in (typed["main"], *calls))


def tensor_of(array: Any, device: Any = None) -> Any:
    make = tvm.nd.array if hasattr(tvm, "nd") else tvm.runtime.tensor
    return make(np.asarray(array, order="C"), device or tvm.cpu())


def device_of(target: Any) -> Any:
    target = tvm.target.Target(target)
    if hasattr(target, "get_target_device_type"):
        return tvm.device(target.get_target_device_type())
    return tvm.device(target.kind.device_type)  # As older TVMs have it.

"""The number that TVM prints for each live object, or in Relax its name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import tvm

from relayidx import Key, Module, RelayIdxError, parse
from relayidx.live.names import named
from relayidx.live.objects import (
    annotated,
    as_module,
    functions_of,
    is_relax,
    lets_and_result,
    postorder,
    relay,
    require_live,
    require_relay,
    with_functions,
)
from relayidx.live.text import exact_text
from relayidx.words import comma_list

_NUMBERED = "Call Tuple TupleGetItem Function If Let Match RefCreate RefRead RefWrite"


class Numbers:
    """The numbers that TVM prints for one module. A pass makes new nodes, which have none."""

    def __init__(self, mod: Any) -> None:
        self._mod = mod
        self._marked, self._exprs = marked(mod)
        self._indices = {expr: key for key, expr in self._exprs.items() if isinstance(key, int)}

    @cached_property
    def module(self) -> Module:
        """The printed module, for every other query."""
        return parse(exact_text(self._mod))

    def index_of(self, expr: Any) -> Key | None:
        """The index of a live object; None if it is printed without one, or is a copy."""
        return self._indices.get(expr)

    def expr(self, index: int | str) -> Any:
        """The live object that is printed as ``%index``."""
        node = self._marked[index]
        if node.index is None:
            raise RelayIdxError(f"{index} has no index")
        return self._exprs[node.index]

    def args_of(self, call: Any) -> list[Key]:
        """As ``Module.args_of``, for a live call of this module, numbered or not."""
        if (index := self.index_of(call)) is not None:
            return [*self._marked.args_of(index)]
        if is_relax(self._mod) or not isinstance(call, relay.Call) or call not in self._calls:
            raise RelayIdxError(
                "this is not a call in the numbered module; a pass or a code generator gets "
                "copies, so look the call up by its global_symbol"
            )
        return [index for index in map(self.index_of, call.args) if index is not None]

    @cached_property
    def _calls(self) -> set[Any]:
        return {expr for expr in postorder(self._mod) if isinstance(expr, relay.Call)}


class _Names(Numbers):
    """The Numbers of Relax. A binding's name is that of its variable, and of the value it binds."""

    def __init__(self, mod: Any) -> None:
        self._mod, self._exprs, self._keys = mod, {}, dict[Any, list[Key]]()
        self._marked, found = named(mod)
        self.module, variables = self._marked, {each.var for each in found}
        for node, var, value in found:
            self._exprs[node.key] = value if var is None else var
            for each in (var, None if value in variables else value):
                self._keys.setdefault(each, []).append(node.key)

    def index_of(self, expr: Any) -> Key | None:
        keys = [] if expr is None else self._keys.get(expr, [])
        if len(keys) > 1:
            raise RelayIdxError(f"this one object is printed as each of {comma_list(keys)}")
        return keys[0] if keys else None

    def expr(self, index: int | str) -> Any:
        if (key := self._marked[index].key) not in self._exprs:
            raise RelayIdxError(f"{index} is no binding and no parameter")
        return self._exprs[key]


def marked(mod: Any) -> tuple[Module, dict[Key, Any]]:
    """The printed module, and the live object of each node that has a line, by its key.

    TVM's own printer tells which object is which, so this holds on any fork.
    """
    require_live(mod)
    kinds = tuple(getattr(relay, name) for name in _NUMBERED.split())
    text, objects = annotated(mod, kinds, " /* span={}:0:0 */")
    printed = parse(text)
    return printed, {node.key: objects[int(node.span)] for node in printed.find() if node.span}


def number(mod: Any) -> Numbers:
    """Find the numbers that ``print(mod)`` shows, for the objects of a live module.

    Args:
        mod: A module or an expression of TVM. In Relax, the printed names stand for the numbers.

    Returns:
        Its Numbers.

    >>> live.number(mod).args_of(mod["main"].body)
    [0]
    """
    return _Names(mod) if is_relax(mod) else Numbers(mod)


def register(mod: Any) -> Numbers:
    """Register the packed functions ``relayidx.index_of`` and ``relayidx.args_of_symbol``.

    Args:
        mod: The module whose numbers they give, as to a code generator in C++.

    Returns:
        Its Numbers.

    >>> numbers = live.register(mod)
    >>> int(tvm.get_global_func("relayidx.index_of")(numbers.expr(0)))
    0
    """
    require_relay(mod, "register")
    numbers, (printed, _) = Numbers(mod), marked(mod)

    def index_of(expr: Any) -> Key:
        index = numbers.index_of(expr)
        return -1 if index is None else index

    def args_of_symbol(symbol: str) -> Any:
        calls = [call for call in printed.calls_to(str(symbol)) if call.symbol == symbol]
        if len(calls) != 1:
            raise RelayIdxError(f"{symbol} is called {len(calls)} times, not once")
        return tvm.runtime.ShapeTuple(calls[0].args)

    tvm.register_func("relayidx.index_of", index_of, override=True)
    tvm.register_func("relayidx.args_of_symbol", args_of_symbol, override=True)
    return numbers


def stamp(mod: Any) -> Any:
    """Write each node's index into its span, where it outlives fusion.

    Args:
        mod: A module or an expression of TVM.

    Returns:
        A copy whose spans are such as ``idx12`` and ``idxresult``.

    >>> live.stamp(mod)["main"].body.args[0].span.source_name.name
    'idx0'
    """
    require_relay(mod, "stamp")
    whole = as_module(mod)
    names = {expr: f"idx{key}" for key, expr in marked(mod)[1].items() if isinstance(key, int)}
    if "main" in functions_of(whole):
        names.setdefault(lets_and_result(whole["main"])[1], "idxresult")
    return with_spans(whole, names)


def with_spans(
    mod: Any, names: Mapping[Any, str], variables: Iterable[tuple[Any, Any]] = ()
) -> Any:
    """A copy of a module in which these expressions have these names as their spans.

    ``variables`` has pairs of an old variable and the one that takes its place.
    """

    class Stamper(relay.ExprMutator):  # type: ignore[misc, name-defined]
        def visit(self, expr: Any) -> Any:
            if expr not in self.memo_map:
                rebuilt = super().visit(expr)
                self.memo_map[expr] = _with_span(rebuilt, names[expr]) if expr in names else rebuilt
            return self.memo_map[expr]

    stamper = Stamper()
    stamper.memo_map.update(variables)
    for expr in postorder(mod):  # Leaves first, or a deep model overflows Python's stack.
        stamper.visit(expr)
    return with_functions(mod, {name: stamper.visit(f) for name, f in functions_of(mod).items()})


def _with_span(expr: Any, name: str) -> Any:
    span = tvm.ir.Span(tvm.ir.SourceName(name), 0, 0, 0, 0)
    if isinstance(expr, relay.Call):
        return relay.Call(expr.op, expr.args, expr.attrs, expr.type_args, span)
    if isinstance(expr, relay.Tuple):
        return relay.Tuple(expr.fields, span)
    with suppress(TypeError):  # On some forks these take no span.
        if isinstance(expr, relay.TupleGetItem):
            return relay.TupleGetItem(expr.tuple_value, expr.index, span)
        if isinstance(expr, relay.If):
            return relay.If(expr.cond, expr.true_branch, expr.false_branch, span)
    return expr

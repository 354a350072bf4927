"""The name that TVM prints for each live object of Relax, which is not always its ``name_hint``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import tvm

from relayidx import Function, Module, Node, RelayIdxError, parse
from relayidx.live.objects import functions_of, relax
from relayidx.live.text import exact_text


class Named(NamedTuple):
    """A printed node, its live variable, and what is bound to that. Either may be None."""

    node: Node
    var: Any
    value: Any = None


def named(mod: Any) -> tuple[Module, list[Named]]:
    """The printed module, with all its parameters and bindings. They are paired by their order."""
    if not isinstance(mod, tvm.IRModule | relax.Function):
        raise RelayIdxError(f"expected a module or a function of Relax, not {type(mod).__name__}")
    printed, found = parse(exact_text(mod)), list[Named]()
    if isinstance(mod, tvm.IRModule):
        functions = [(printed.functions[f"@{k}"], f) for k, f in functions_of(mod, relax).items()]
    else:
        functions = [(printed.main, mod)]
    lines = sorted(printed, key=lambda node: node.line or 0)
    for function, live in functions:
        nodes = [node for node in lines if node.function == function.function]
        if len(nodes) != len(statements := [*_statements(live.body)]):
            raise RelayIdxError(f"cannot tell which line of {function} is which of its bindings")
        own = [Named(node, *each) for node, each in zip(nodes, statements, strict=True)]
        for node, _, value in (Named(function, None, live), *own):
            if isinstance(node, Function):
                found += map(Named, node.params, value.params)
        found += own
    return printed, found


def _statements(body: Any, is_branch: bool = False) -> Iterator[tuple[Any, Any]]:
    """Each variable with its value, as they are printed. A branch ends by binding its result."""
    for binding in bindings_of(body):
        yield binding.var, (value := binding.value)
        if isinstance(value, relax.If):
            yield from _statements(value.true_branch, True)
            yield from _statements(value.false_branch, True)
        elif isinstance(value, relax.Function):
            yield from _statements(value.body)
    if is_branch:
        yield None, body.body


def bindings_of(body: Any) -> list[Any]:
    return [binding for block in body.blocks for binding in block.bindings]

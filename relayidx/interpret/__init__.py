"""Type inference: a table of operator rules, by family, and a walk that applies it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from relayidx.graph.module import Module
from relayidx.interpret.inference import with_types
from relayidx.ir.types import Type
from relayidx.ops.rules import RULES, OpCall


def infer_types(module: Module, *, dims: Mapping[str, int] | None = None) -> Module:
    """The same module with the types that the text lacks. What cannot be known stays None.

    ``dims`` gives sizes to the inputs' dims: by symbol, by ``"input:axis"``, or every ``"?"``.
    """
    return Module(with_types(module._dump, dims or {}))


def register_rule(op: str, rule: Callable[[list[Type], dict[str, Any]], Type | None]) -> None:
    """Teach inference an operator. ``rule(operand_types, attrs)`` gives the type of a call, or None
    if it cannot tell, and raises ValueError for operands that do not fit.
    """

    def apply(call: OpCall) -> Type | None:
        if call.has_hidden_attrs:
            return None
        return rule([call.known(position) for position in range(len(call.args))], call.attrs)

    RULES[op] = apply

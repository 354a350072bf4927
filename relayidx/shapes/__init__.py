"""Type inference: a table of operator rules, by family, and a walk that applies it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from relayidx.ir.types import Type
from relayidx.module import Module
from relayidx.shapes import elementwise, indexing, layers, reshaping, windows  # noqa: F401
from relayidx.shapes.inference import with_types
from relayidx.shapes.rules import RULES, Site


def infer_types(module: Module, *, dims: Mapping[str, int] | None = None) -> Module:
    """The same module with the types that the text lacks. What cannot be known stays None.

    ``dims`` gives sizes to the inputs' dims: by symbol, by ``"input:axis"``, or every ``"?"``.
    """
    return Module(with_types(module._dump, dims or {}))


def register_rule(op: str, rule: Callable[[list[Type], dict[str, Any]], Type | None]) -> None:
    """Teach inference an operator. ``rule(operand_types, attrs)`` gives the type of a call, or None
    if it cannot tell, and raises ValueError for operands that do not fit.
    """

    def apply(site: Site) -> Type | None:
        if site.has_hidden_attrs:
            return None
        return rule([site.known(position) for position in range(len(site.args))], site.attrs)

    RULES[op] = apply

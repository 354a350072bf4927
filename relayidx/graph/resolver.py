"""Following a chain of lets, fields or calls to its end."""

from __future__ import annotations

from collections.abc import Callable

from relayidx.ir.nodes import Expr, GetItem, Tuple
from relayidx.ir.walk import Steps, run


class Resolver:
    """Steps ``behind`` a node until it cannot, and remembers the way, so long chains stay linear.

    Given ``operands``, a projection of what turns out to be a tuple leads on to that field.
    """

    def __init__(
        self,
        behind: Callable[[Expr], Expr | None],
        operands: Callable[[Expr], list[Expr]] | None = None,
    ) -> None:
        self._behind = behind
        self._operands = operands
        self._ends: dict[Expr, Expr] = {}
        self._fields: dict[Expr, list[Expr]] = {}

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self._ends:
            run(self._follow(expr))
        return self._ends[expr]

    def _follow(self, expr: Expr) -> Steps:
        if expr in self._ends:
            return
        self._ends[expr] = expr  # For now, so that a recursive function's chain ends.
        behind = self._behind(expr)
        if self._operands and isinstance(expr, Tuple) and not expr.is_cut:
            self._fields[expr] = self._operands(expr)
        elif self._operands and isinstance(expr, GetItem):
            (whole,) = self._operands(expr)
            yield self._follow(whole)
            fields = self._fields.get(self._ends[whole], [])
            behind = fields[expr.field] if expr.field < len(fields) else None
        if behind:
            yield self._follow(behind)
            self._ends[expr] = self._ends[behind]

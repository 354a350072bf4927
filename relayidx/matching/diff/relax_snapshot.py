"""A dump of Relax without its names and its version's spelling: format 3 of docs/formats.md."""

from __future__ import annotations

import re
from itertools import count
from typing import Any

from relayidx.graph.node import Graph
from relayidx.ir import nodes as ir
from relayidx.ir.edges import children
from relayidx.ir.names import UniqueNames
from relayidx.ir.walk import postorder
from relayidx.matching.structure.relax_spelling import settled_attributes, with_digests
from relayidx.pretty.relax import RelaxWriter
from relayidx.text.relax.canonical import canonical
from relayidx.text.relax.symbols import Symbols, renamed


class SnapshotWriter(RelaxWriter):
    """A writer of the pretty form with fresh names, whole TIR, and the digests of the weights."""

    def __init__(
        self, graph: Graph, *, types: bool, digests: bool, names: bool, unused: bool, **_: bool
    ) -> None:
        super().__init__(graph)
        self._keeps_types, self._keeps_digests, self._keeps_unused = types, digests, unused
        main = graph.links.main
        self._inputs = {*main.params, *graph.links.free_variables} if main else set()
        self._positions: dict[str, int] = {}
        self._names: dict[ir.Expr, str] = {}
        self._symbols: dict[ir.Expr, dict[str, str]] = {}
        if not names:
            functions = self._listing.program.top_functions
            for function, scopes in zip(functions, self._listing.symbols.values(), strict=True):
                self._rename(function, UniqueNames(self._rename_symbols(scopes)))

    def _rename_symbols(self, scopes: list[Symbols]) -> set[str]:
        """Name the symbols of one global function, and give the names that it must keep."""
        exprs = (expr for each in scopes for expr in each.exprs)
        taken = {self._name(e) for e in exprs if e in self._inputs or e.kind == "missing"}
        taken.update(*(each.fixed for each in scopes))
        for each in scopes:
            fresh = (name for k in count() if (name := f"n{k}") not in taken)
            renaming = dict(zip(each.names, fresh, strict=False))
            self._symbols.update(dict.fromkeys(each.exprs, renaming))
        return taken

    def text(self) -> str:
        return "".join(f"\n{e.line}\n" if e.is_set_apart else f"{e.line}\n" for e in self.module())

    def _rename(self, outer: ir.Expr, unique: UniqueNames) -> None:
        for param in outer.params if isinstance(outer, ir.FunctionExpr) else ():
            if param not in self._inputs:
                self._names[param] = unique.fresh("p")
        for scope in outer.scopes:
            for expr in self._listing.bound_in(scope):
                if isinstance(outer, ir.If) and expr is scope.result:
                    self._names[expr] = self._name(outer)
                elif self._name(expr):
                    self._names[expr] = unique.fresh("f" if expr.kind == "function" else "lv")
                self._rename(expr, unique)
            self._names.update({let.var: self._name(let.value) for let in scope.lets})

    def _definitions(self) -> list[ir.Definition]:
        definitions = super()._definitions()
        named = {each.name: each for each in definitions}

        def mentioned(definition: ir.Definition) -> list[ir.Definition]:
            texts = [definition.value] if isinstance(definition.value, str) else []
            if not isinstance(definition.value, str):
                function: ir.Expr = definition.value
                exprs = postorder([function], children)
                texts = [each.text for each in exprs if isinstance(each, ir.Name | ir.Constant)]
            words = re.findall(r'[^\s@."(),]+', " ".join(texts))
            return [named[f"@{word}"] for word in words if f"@{word}" in named]

        if not self._keeps_unused and "@main" in named:
            roots = [each for each in definitions if each.is_data_type or each.name == "@main"]
            definitions = [*postorder(roots, mentioned)]
        return sorted(definitions, key=lambda each: (not each.is_data_type, each.name))

    def _text(self, name: str, text: str, indent: int) -> None:
        text = with_digests(canonical(text), self._listing, self._keeps_digests)
        for line in filter(None, text.split("\n")):
            self._write(indent, line)

    def _name(self, expr: ir.Expr) -> str:
        return self._names.get(expr) or super()._name(expr)

    def _type(self, expr: ir.Expr) -> str:
        op = expr.op if isinstance(expr, ir.Call) else None
        is_told = re.match(r"(dist\.)?call_|match_cast", op or "")
        if not (self._keeps_types or is_told or expr in self._inputs or expr.kind == "constant"):
            return ""
        names = {k: self._name(e) for k, e in self._listing.mentions.get(expr, {}).items()}
        return renamed(super()._type(expr), self._symbols.get(expr, {}) | names)

    def _attributes(self, expr: ir.Call | ir.FunctionExpr) -> dict[str, Any]:
        return settled_attributes(expr, self._listing, self._keeps_digests)

    def _literal(self, constant: ir.Constant) -> str:
        return renamed(super()._literal(constant), self._symbols.get(constant))

    def _weight(self, constant: ir.Constant) -> str:
        position = self._positions.setdefault(constant.text, len(self._positions))
        digest = self._keeps_digests and self._listing.digest_of(constant)
        parts = [str(position), self._type(constant), digest and f'sha256="{digest}"']
        return f"weight({', '.join(each for each in parts if each)})"

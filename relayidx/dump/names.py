"""What users call a node, and which node they mean."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from relayidx import limits
from relayidx.dump.structure import Structure
from relayidx.errors import RelayIdxError, shortened
from relayidx.ir.nodes import Expr, Leaf, Missing, Var
from relayidx.ir.walk import declared_by

Key = int | str  # How a node is named to users: 13, "result", "%x" or a constant's text.


class Named(Structure):
    def key(self, node: Expr) -> Key:
        index = self.numbering.number_of(node)
        if index is not None:
            return index
        if isinstance(node, Leaf):
            return node.text
        is_result = self.has_main and node is self.main.body.result
        return "result" if is_result else self._place_names[node]

    def order(self, node: Expr) -> tuple[bool, int]:
        """For sorting: by index, and then the unnumbered by place."""
        index = self.numbering.number_of(node)
        return (True, node.pos) if index is None else (False, index)

    def describe(self, node: Expr) -> str:
        return label(self.key(node))

    @cached_property
    def _place_names(self) -> dict[Expr, str]:
        """Names for the nodes that are printed in place."""
        names: dict[Expr, str] = {f: name for name, f in self.program.functions.items()}
        names.update(
            (value, var.text) for var, value in self.let_values.items() if isinstance(var, Var)
        )
        if self.program.body and self.program.body.result:
            names[self.program.body.result] = "fn"
        if self.has_main and self.main.body.result:
            names[self.main.body.result] = "result"
        for node in reversed(self.nodes):
            for position, scope in enumerate(node.scopes):
                if scope.result and scope.result not in names:
                    index = self.numbering.index.get(node)
                    owner = names[node] if index is None else f"%{index}"
                    branch = f"branch {position}" if len(node.scopes) > 1 else "result"
                    names[scope.result] = f"{branch} of {owner}"
        return names

    def find(self, reference: Key) -> Expr:
        """The node that a user means, which may be a Missing one."""
        if isinstance(reference, str):
            reference = reference.strip()
            digits = reference.removeprefix("%")
            if not digits.isdecimal() or len(digits) > limits.INDEX_DIGITS:
                return self._find_named(reference)
            reference = int(digits)
        node = self.by_index.get(reference) or self.missing.get(reference)
        if node is None:
            raise RelayIdxError(f"there is no %{reference}; {self._range()}")
        return node

    def _range(self) -> str:
        if not self.by_index:
            return "the text has no numbered bindings"
        low, high = min(self.by_index), max(self.by_index)
        gaps = ", with gaps" if high - low >= len(self.by_index) else ""
        return (
            f"the only index is %{low}"
            if low == high
            else f"indices run from %{low} to %{high}{gaps}"
        )

    def _find_named(self, name: str) -> Expr:
        if name == "result":
            if self.main.body.result is None:
                raise RelayIdxError("the text stops before its result")
            return self.main.body.result
        found = self._named.get(name) or self._named.get(f"%{name}")
        if not found:
            raise RelayIdxError(f"there is no `{shortened(name)}`; {self._range()}")
        if len(found) > 1:
            lines = ", ".join(str(self.line_of(node)) for node in found[:10])
            raise RelayIdxError(f"{name} is declared more than once (lines {lines})")
        return self.let_values.get(found[0], found[0])

    @cached_property
    def _named(self) -> dict[str, list[Expr]]:
        named: dict[str, list[Expr]] = defaultdict(list)
        declared = (var for node in self.nodes for var in declared_by(node))
        for var in dict.fromkeys([*self.nodes, *declared, *self.let_values]):
            if isinstance(var, Var) and not var.original:
                named[var.text].append(var)
        for node, name in self._place_names.items():
            named.setdefault(name, [node])
        return dict(named)

    def shown(self, node: Expr) -> Expr:
        if isinstance(node, Missing):
            message = f"{node.text} is mentioned here, but the text does not show its binding"
            raise self.error(node, message)
        return node

    def line_of(self, node: Expr) -> int:
        return self.source.line(node.pos)

    def error(self, node: Expr, message: str) -> RelayIdxError:
        return self.source.error(node.pos, message, RelayIdxError)


def label(key: Key) -> str:
    return f"%{key}" if isinstance(key, int) else key

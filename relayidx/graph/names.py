"""What users call a node, and which node they mean."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from relayidx import limits
from relayidx.errors import RelayIdxError
from relayidx.graph.links import Links
from relayidx.ir.nodes import Constant, Expr, FunctionExpr, Leaf, Missing, Var
from relayidx.ir.numbering import Key
from relayidx.text.listing import Listing
from relayidx.words import NO_RESULT, comma_list, index_in, label, shortened


class Names:
    """The key of every node, and the node for every key, from a listing's labels."""

    def __init__(self, links: Links, listing: Listing) -> None:
        self._links = links
        self._listing, self._source = listing, listing.source

    def key(self, expr: Expr) -> Key:
        if expr in self._listing.keys:
            return self._listing.keys[expr]
        if isinstance(expr, Leaf):
            return expr.key if isinstance(expr, Missing) else expr.text
        main = self._links.main
        return self._result if main and expr is main.body.result else self._of_unnumbered[expr]

    @property
    def _result(self) -> str:
        """The key of an unnamed result. In Relax, a binding may have taken the usual one."""
        return "result of @main" if "result" in self._by_key else "result"

    @cached_property
    def _of_unnumbered(self) -> dict[Expr, str]:
        """Keys for what is written in place, such as ``result`` or ``branch 0 of %3``."""
        links, labels = self._links, self._listing.labels
        names: dict[Expr, str] = {function: name for name, function in links.globals.items()}
        for scope in links.numbering.statements:
            names.update((let.value, let.var.first.text) for let in scope.lets)
        if links.main and links.program.body:
            names[links.main] = "fn"
        if links.main and links.main.body.result:
            names[links.main.body.result] = self._result
        for owner in reversed(links.exprs):  # Outer ones first.
            places = [(f"operand {at}", each) for at, each in enumerate(owner.operands)]
            for at, scope in enumerate(owner.scopes):
                if scope.result:
                    places.append((f"branch {at}" if owner.scopes[1:] else "result", scope.result))
            for place, expr in places:
                if not (expr in names or expr in labels or isinstance(expr, Leaf)):
                    key = labels[owner] if owner in labels else names[owner]
                    names[expr] = f"{place} of {label(key)}"
        return names

    @cached_property
    def by_index(self) -> dict[int, Expr]:
        return {index: expr for expr, index in self._links.numbering.index.items()}

    @cached_property
    def missing(self) -> dict[Key, Missing]:
        return {expr.key: expr for expr in self._links.exprs if isinstance(expr, Missing)}

    def find(self, reference: Key) -> Expr:
        """The node that a user means, which may be a Missing one."""
        if isinstance(reference, str):
            if (index := index_in(reference.strip())) is None:
                return self._find_named(reference.strip())
            reference = index
        expr = self.by_index.get(reference) or self.missing.get(reference)
        if expr is None:
            asked = label(reference) if self._listing.language == "Relay" else f"`{reference}`"
            raise RelayIdxError(f"there is no {asked}; {self._range()}")
        return expr

    def main(self) -> FunctionExpr:
        if self._links.main is None:
            listed = comma_list(self._links.globals, 200) or "no function"
            raise RelayIdxError(f"{self._source.name} has no @main; it defines {listed}")
        return self._links.main

    def _range(self) -> str:
        if not self.by_index and (names := self._listing.labels.values()):
            return f"{self._listing.language} has no numbers; its names are {comma_list(names)}"
        if not self.by_index:
            return "the text has no numbered bindings"
        low, high = min(self.by_index), max(self.by_index)
        if low == high:
            return f"the only index is {label(low)}"
        gaps = ", with gaps" if high - low >= len(self.by_index) else ""
        return f"indices run from {label(low)} to {label(high)}{gaps}"

    def _find_named(self, name: str) -> Expr:
        if name == "result" and name not in self._by_key:
            if (result := self.main().body.result) is None:
                raise RelayIdxError(NO_RESULT)
            return result
        if name[:1] == ":" and name[1:].isdecimal() and len(name) <= limits.INDEX_DIGITS:
            return self._on_line(int(name[1:]))
        if expr := self._by_key.get(name) or self.missing.get(name):
            return expr
        found = self._by_name.get(name) or self._by_name.get(f"%{name}")
        if not found:
            raise RelayIdxError(f"there is no `{shortened(name)}`; {self._range()}")
        if len(found) > 1:
            lines = comma_list(str(self._source.line(expr.pos)) for expr in found)
            raise RelayIdxError(f"{name} is declared more than once (lines {lines})")
        value = self._links.behind_let(found[0]) if isinstance(found[0], Var) else None
        return value or found[0]

    def _on_line(self, line: int) -> Expr:
        written = (expr for expr in self._links.exprs if not isinstance(expr, Leaf))
        found = [expr for expr in written if self._source.line(expr.pos) == line]
        if not found:
            raise RelayIdxError(f"no node starts on line {line} of {self._source.name}")
        found = [expr for expr in found if not self._listing.is_in_place(expr)] or found
        if found[1:]:
            names = comma_list(map(self.key, found), 200)
            raise RelayIdxError(f"several nodes start on line {line}: {names}")
        return found[0]

    @cached_property
    def _by_key(self) -> dict[Key, Expr]:
        return {key: expr for expr, key in self._listing.keys.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[Expr]]:
        named: dict[str, list[Expr]] = defaultdict(list)
        for expr in self._links.nodes:
            if isinstance(key := self._listing.keys.get(expr), str):
                # In Relax, a name is also found without its function or its line.
                plain = re.sub(r":\d+$", "", key)
                for each in {plain, plain.rpartition(":")[2], f"main:{key}"}:
                    named[each].append(expr)
            elif isinstance(expr, Var) or (isinstance(expr, Constant) and expr.is_stored):
                named[expr.text].append(expr)
        for expr, name in self._of_unnumbered.items():
            named.setdefault(name, [expr])
        return dict(named)

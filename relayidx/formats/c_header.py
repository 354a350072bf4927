"""The index table as a header for C99 and C++11."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from importlib.resources import files
from string import Template

from relayidx.errors import RelayIdxError
from relayidx.formats.index_table import TABLE_VERSION, scalar_of, table_of
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node
from relayidx.words import shortened

# C has no empty arrays, so each ends in one of these.
_NO_NODE = "  {-1, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, -1, -1, -1, 0, NULL, 0, 0}"
_NO_FUNCTION = "  {-1, NULL, NULL, NULL, -1, 0, NULL, 0, NULL}"
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}


def as_c_header(module: Module, prefix: str = "relayidx") -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", prefix, re.ASCII):
        raise RelayIdxError(f"the prefix `{shortened(prefix)}` is not a C identifier")
    return _Header(module, prefix).text()


class _Header:
    def __init__(self, module: Module, prefix: str) -> None:
        self._prefix = prefix
        self._table = table = table_of(module)
        for node in table.nodes:
            module.args_of(node)  # Raises if they are cut; programs trust these counts.
        listed = dict.fromkeys([*table.nodes, *flow.in_text_order(module.walk())])
        self._ids: dict[Node | None, int] = {node: i for i, node in enumerate(listed)}
        self._targets: dict[Node | None, int] = {f: i for i, f in enumerate(table.functions)}
        self._others = list(listed)[len(table.nodes) :]
        self._links: list[int] = []
        self._needs_math = False

    def text(self) -> str:
        table = self._table
        rows = {
            "nodes": [*map(self._node, table.nodes), _NO_NODE],
            "others": [*map(self._node, self._others), _NO_NODE],
            "functions": [*map(self._function, table.functions), _NO_FUNCTION],
        }
        links = self._links
        lines = [", ".join(map(str, links[at : at + 20])) + "," for at in range(0, len(links), 20)]
        template = files("relayidx.formats").joinpath("table.h.in").read_text(encoding="utf-8")
        return Template(template).substitute(
            {name: "\n".join(listed) for name, listed in rows.items()},
            p=self._prefix,
            P=self._prefix.upper(),
            includes="#include <math.h>\n" if self._needs_math else "",
            version=TABLE_VERSION,
            node_count=len(table.nodes),
            other_count=len(self._others),
            function_count=len(table.functions),
            links="\n  ".join(["", *lines, "-1"]) + "\n",
        )

    def _node(self, node: Node) -> str:
        is_known = not flow.is_cut(node) and node.kind != "missing"
        symbol, type_ = node.symbol if node.kind == "call" else None, node.type
        return _row(
            -1 if node.index is None else node.index,
            *map(_string, (node.kind, node.op, symbol, None if type_ is None else str(type_))),
            self._list(node.args) if is_known else "-1, NULL",
            self._list(node.users),
            _string(str(node)),
            -1 if node.field is None else node.field,
            self._targets.get(node.target, -1),
            self._ids[node.source],
            self._list(map(self._ids.__getitem__, node.operands)) if is_known else "-1, NULL",
            self._value(scalar_of(node)),
        )

    def _function(self, function: Function) -> str:
        return _row(
            self._ids[function],
            *map(_string, (function.symbol, function.compiler, function.composite)),
            self._ids.get(function.result, -1),
            self._list(map(self._ids.__getitem__, function.params)),
            self._list(map(self._ids.__getitem__, function.calls)),
        )

    def _list(self, numbers: Iterable[int]) -> str:
        """A count and a pointer."""
        start = len(self._links)
        self._links += numbers
        return f"{len(self._links) - start}, {self._prefix}_links + {start}"

    def _value(self, value: float | None) -> str:
        if value is not None and not math.isfinite(value):
            self._needs_math = True
            return f"1, {_NOT_FINITE[str(value)]}"
        return "0, 0" if value is None or float(value) != value else f"1, {float(value)!r}"


def _row(*cells: object) -> str:
    return f"  {{{', '.join(map(str, cells))}}},"


def _string(text: str | None) -> str:
    """Octal escapes, which cannot run on; ``?`` too, since two of them may start a trigraph."""
    if text is None:
        return "NULL"
    data = text.encode(errors="replace")
    chars = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(chars)}"'

"""The index table for code generators, as JSON or as a C header. docs/formats.md defines both."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from relayidx.errors import RelayIdxError, shortened
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.ir.types import TensorType

TABLE_VERSION = 1

_HEADER = """\
/* The index table of a Relay module, written by relayidx. */
#ifndef {P}_TABLE_H
#define {P}_TABLE_H

#include <stddef.h>
#include <string.h>

#define {P}_TABLE_VERSION {version}
#define {P}_NODE_COUNT {count}

typedef struct {{
  int index; /* -1 for a call of a global that is printed without a number */
  const char *kind;
  const char *op;     /* NULL unless an operator, global or constructor is called */
  const char *symbol; /* NULL unless the callee is a global or has a global_symbol */
  const char *type;   /* NULL if the text gives none */
  int arg_count;
  const int *args;
  int user_count;
  const int *users;
}} {p}_node;

static const int {p}_links[] = {{{links}}};

static const {p}_node {p}_nodes[{P}_NODE_COUNT + 1] = {{
{rows}
}};

/* The node %index, or NULL. */
static inline const {p}_node *{p}_by_index(int index) {{
  for (int i = 0; index >= 0 && i < {P}_NODE_COUNT; ++i)
    if ({p}_nodes[i].index == index) return &{p}_nodes[i];
  return NULL;
}}

/* The next call of `symbol` after `previous` (NULL for the first), or NULL. */
static inline const {p}_node *{p}_next_call(const char *symbol, const {p}_node *previous) {{
  const {p}_node *node = previous ? previous + 1 : {p}_nodes;
  for (; node < {p}_nodes + {P}_NODE_COUNT; ++node)
    if (node->symbol && strcmp(node->symbol, symbol) == 0) return node;
  return NULL;
}}

/* The call of `symbol`; NULL unless it is called exactly once. */
static inline const {p}_node *{p}_by_symbol(const char *symbol) {{
  const {p}_node *first = {p}_next_call(symbol, NULL);
  return first && !{p}_next_call(symbol, first) ? first : NULL;
}}

#endif
"""


def node_record(node: Node) -> dict[str, Any]:
    type_, is_cut = node.type, flow.is_cut(node)
    tensor = type_ if isinstance(type_, TensorType) else None
    return {
        "node": node.key,
        "index": node.index,
        "kind": node.kind,
        "op": node.op,
        "symbol": node.symbol if node.kind == "call" else None,
        "callee": node.callee,
        "args": None if is_cut else node.args,
        "operands": None if is_cut else [operand.key for operand in node.operands],
        "users": node.users,
        "is_output": node.is_output,
        "type": type_ and str(type_),
        "dtype": tensor and tensor.dtype,
        "shape": tensor and list(tensor.shape),
        "attrs": node.attrs,
        "span": node.span,
        "function": node.function,
        "line": node.line,
    }


def table(module: Module) -> list[dict[str, Any]]:
    """The numbered nodes, then the calls of globals that have no number, such as a result."""
    unnumbered = [n for n in module.find() if n.index is None and n.kind == "call" and n.symbol]
    return [node_record(node) for node in (*module, *unnumbered)]


def as_json(module: Module) -> str:
    document = {"format": "relayidx-table", "version": TABLE_VERSION, "nodes": table(module)}
    return to_json(document, indent=1) + "\n"


def as_c_header(module: Module, prefix: str = "relayidx") -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", prefix, re.ASCII):
        raise RelayIdxError(f"the prefix `{shortened(prefix)}` is not a C identifier")
    links: list[int] = []
    rows = []
    for record in table(module):
        if record["args"] is None:
            module.args_of(record["node"])  # Raises: a C table has no way to say "unknown".
        cells = [str(-1 if record["index"] is None else record["index"])]
        cells += [_c_string(record[key]) for key in ("kind", "op", "symbol", "type")]
        for numbers in (record["args"], record["users"]):
            cells += [str(len(numbers)), f"{prefix}_links + {len(links)}"]
            links += numbers
        rows.append(f"  {{{', '.join(cells)}}},")
    lines = [", ".join(map(str, links[at : at + 20])) + "," for at in range(0, len(links), 20)]
    return _HEADER.format(
        p=prefix,
        P=prefix.upper(),
        version=TABLE_VERSION,
        count=len(rows),
        links="\n  ".join(["", *lines, "-1"]) + "\n",  # C has no empty arrays.
        rows="\n".join([*rows, "  {-1, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL}"]),
    )


def _c_string(text: str | None) -> str:
    """Octal escapes, which cannot run on; ``?`` too, since two of them may start a trigraph."""
    if text is None:
        return "NULL"
    data = text.encode(errors="replace")
    chars = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(chars)}"'


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: infinities and NaN, which it lacks, become strings."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {str(key): finite(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [finite(each) for each in item]
        return str(item) if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=indent)

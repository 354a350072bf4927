"""The index table for code generators. docs/formats.md defines it."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from relayidx.graph import flow
from relayidx.graph.attributes import all_attributes
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node
from relayidx.graph.plan import plan_of
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import SCALE_KEYS, scale_keys
from relayidx.graph.records import plain
from relayidx.graph.schedule import Storage, stored_bytes

TABLE_VERSION = 1


class Table(NamedTuple):
    """The index table that ``export`` writes.

    ``nodes`` are the bindings, then the calls of globals that are written in place. The other lists
    have all the rest, and ``functions`` has the bound functions again.
    """

    nodes: list[Node]
    unnumbered: list[Node]
    variables: list[Node]
    constants: list[Node]
    functions: list[Function]


def table_of(module: Module) -> Table:
    in_place = [n for n in module.find() if not (flow.is_bound(n) or isinstance(n, Function))]
    leaves = flow.in_text_order(node for node in module.walk() if not flow.is_bound(node))
    return Table(
        [*module, *(node for node in in_place if node.symbol)],
        [node for node in in_place if not node.symbol],
        [node for node in leaves if node.kind == "var"],
        [node for node in leaves if node.kind == "constant"],
        sorted((node for node in module.walk() if isinstance(node, Function)), key=flow.position),
    )


def as_json(module: Module, align: int, storage: Storage) -> str:
    table = table_of(module)
    document = {
        "format": "relayidx-table",
        "version": TABLE_VERSION,
        "nodes": [node_record(each) | _stored_keys(each, storage) for each in table.nodes],
        "unnumbered": [node_record(e) | _stored_keys(e, storage) for e in table.unnumbered],
        "functions": [_function_record(each, align, storage) for each in table.functions],
        "variables": [_variable_record(e) | _stored_keys(e, storage) for e in table.variables],
        "constants": _constant_records(table.constants, storage),
    }
    return json.dumps(plain(document), indent=1) + "\n"


def node_record(node: Node) -> dict[str, Any]:
    """Describe a node as the index table does.

    Args:
        node: Any node. Its type is there if its Module has it; see ``Module.typed``.

    Returns:
        The data that ``relayidx show --json`` prints.

    >>> relayidx.node_record(relayidx.parse("%0 = abs(%x); exp(%0)")[0])["operands"]
    ['%x']
    """
    is_cut = flow.is_cut(node)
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
        **_type_keys(node),
        "attrs": plain(node.attrs),
        "all_attrs": plain(all_attributes(node)),
        "span": node.span,
        "function": node.function,
        "line": node.line,
        "field": node.field,
        "offload": node.offload,
        "target": plain(node.target),
        "parent": plain(node.parent),
    }


def _function_record(function: Function, align: int, storage: Storage) -> dict[str, Any]:
    return {
        "node": function.key,
        "symbol": function.symbol,
        "compiler": function.compiler,
        "composite": function.composite,
        "attrs": function.attrs,
        "parent": function.parent,
        "params": function.params,
        "result": function.result,
        "calls": function.calls,
        "callers": function.callers,
        "plan": plan_of(function, align, storage),
    }


def _variable_record(variable: Node) -> dict[str, Any]:
    return {
        "node": variable.key,
        **_type_keys(variable),
        "parent": variable.parent,
        "source": variable.source.key,
    }


def _constant_records(constants: list[Node], storage: Storage) -> list[dict[str, Any]]:
    """The constants' records. Scalars that are written alike have one key, and so share one."""
    records: dict[object, dict[str, Any]] = {}
    for constant in constants:
        new = {
            "node": constant.key,
            **_type_keys(constant),
            **_stored_keys(constant, storage),
            "value": scalar_of(constant),
            "uses": [],
        }
        record = records.setdefault((constant.key, constant.type), new)
        record["uses"] += [[use.user.key, use.position] for use in constant.uses]
    return list(records.values())


def scalar_of(node: Node) -> bool | int | float | None:
    """A scalar constant's value as a Python number; None for any other node."""
    value = node.value if node.shape == () else None
    return None if value is None else value.item()


def _type_keys(node: Node) -> dict[str, Any]:
    return {
        "type": node.type and str(node.type),
        "dtype": node.dtype,
        "shape": None if node.shape is None else list(node.shape),
        "nbytes": node.nbytes,
        **(scale_keys(TensorRef(node)) if node.dtype else dict.fromkeys(SCALE_KEYS)),
    }


def _stored_keys(node: Node, storage: Storage) -> dict[str, Any]:
    """A value's size on the device, and the type of a tensor that is held in another one."""
    keys: dict[str, Any] = {"nbytes": stored_bytes(node, storage)}
    if node.dtype and (held := storage(TensorRef(node))) and held != node.type:
        keys |= {"stored_dtype": held.dtype, "stored_shape": held.shape}
    return keys

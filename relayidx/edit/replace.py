"""A model with some of its nodes replaced, by index or wherever a pattern fits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from relayidx.edit.attribute_text import spelled, with_attributes
from relayidx.edit.draft import Draft
from relayidx.edit.expressions import Expression, Vocabulary, named
from relayidx.edit.retyping import require_sound, retyped
from relayidx.edit.scopes import require_in_scope
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference
from relayidx.graph.node import Function, Node
from relayidx.ir import nodes as ir
from relayidx.tensors import as_array, is_float, numpy_dtype, tvm_dtype
from relayidx.text.comments import Info, split_comment
from relayidx.words import shortened

_SUFFIXES = {"float32": "", "float16": "16", "float64": "64", "int32": "", "int64": "i64"}


def replace(module: Module, changes: Mapping[Reference, Any]) -> Module:
    """Give the users of some nodes other values. That replaces, inserts or removes calls.

    A node keeps its number if its expression uses it. Otherwise the expression's call takes that.

    Args:
        module: The model, which stays as it is.
        changes: For each node, an expression of Relay over the model's own numbers; an array, for
            a constant; or a dict of attributes to set, for a call.

    Returns:
        The new Module, with its types inferred again.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> relayidx.replace(m, {12: "clip(%12, a_min=0f, a_max=6f)"}).users_of(12)
    [27]
    """
    editor, nodes = _Editor(module), [module[reference] for reference in changes]
    if len(set(nodes)) < len(nodes):
        raise RelayIdxError(f"{next(e for e in nodes if nodes.count(e) > 1)} is changed twice")
    for node, change in zip(nodes, changes.values(), strict=True):
        if isinstance(change, str):
            editor.put(node, Expression(change), {})
        elif isinstance(change, Mapping):
            editor.set(node, change)
        else:
            editor.fill(node, as_array(change, f"the new value of {node}"))
    new = editor.finished()
    for node, change in zip(nodes, changes.values(), strict=True):
        if isinstance(change, Mapping) and node.index is not None and node.index not in new:
            raise flow.error_at(node, f"{node} gets attributes, but another change drops it")
    return new


def rewrite(module: Module, pattern: str, replacement: str) -> Module:
    """Replace every match of a pattern. It is an error if there is none.

    Args:
        module: The model, which stays as it is.
        pattern: As for ``Module.match``.
        replacement: An expression over the pattern's variables, and the model's own numbers.

    Returns:
        The new Module, with its types inferred again.

    >>> m = relayidx.parse("%0 = nn.relu(%y); exp(%0)")
    >>> relayidx.rewrite(m, "nn.relu(%x)", "maximum(%x, 0f)")[0].op
    'maximum'
    """
    editor, expression = _Editor(module), Expression(replacement)
    if not (matches := module.typed().match(pattern)):
        raise RelayIdxError(f"nothing in {module.name} matches `{shortened(pattern)}`")
    for match in matches:
        variables = {f"%{name}": _as_written(match.root, node) for name, node in match.items()}
        editor.put(module[match.root], expression, variables)
    return editor.finished()


def _as_written(root: Node, node: Node) -> Node:
    """A pattern looks through lets, but their values must still be reached by their variables."""
    names = (use.user for use in node.uses if flow.let_value(use.user) is node)
    return node if node is root else next(names, node)


class _Editor:
    """The changes to one module, each of which is tested as it is made."""

    def __init__(self, module: Module) -> None:
        require_sound(module)
        self._module, self._draft = module, Draft(module)
        self._vocabulary = Vocabulary(module)
        self._put: dict[Node, ir.Expr] = {}

    def put(self, node: Node, expression: Expression, variables: Mapping[str, Node]) -> None:
        if isinstance(node, Function) and not node.parent:
            raise flow.error_at(node, f"{node} is a global function; replace a node in it")
        for call in expression.calls:
            self._vocabulary.require(call, node)

        def meaning(name: str) -> ir.Expr:
            meant = (
                self._module[variables[name]]
                if name in variables
                else named(self._module, name, node)
            )
            return self._draft.former(node) if meant is node else self._draft.written(meant)

        root = expression.at(node, meaning)
        if self._draft.is_new(root) and node.span:
            old = split_comment(self._draft.written(node).comment)
            root.comment = str(Info(span=old.span))
        self._draft.put(node, root)
        self._put[node] = root

    def set(self, call: Node, values: Mapping[str, Any]) -> None:
        if not call.op or call.target:
            raise flow.error_at(call, f"{call} calls no operator, so it has no attributes to set")
        self._vocabulary.require_attributes(call.op, values, call)
        self._draft.set_attributes(call, with_attributes(call, values))

    def fill(self, constant: Node, array: Any) -> None:
        constant = constant.source if constant.source.kind == "constant" else constant
        if constant.kind != "constant":
            raise flow.error_at(constant, f"{constant} is no constant, so it cannot be an array")
        array = _like(constant, array)
        if flow.is_held(constant) and flow.is_stored(constant):
            self._draft.set_weight(constant, array)
        elif flow.is_stored(constant) or array.ndim or array.dtype.name not in _SUFFIXES:
            lack = "the text has no metadata" if flow.is_stored(constant) else "it is a scalar"
            raise flow.error_at(constant, f"{constant} cannot hold this array, as {lack}")
        else:
            text = spelled(array.item()) + _SUFFIXES[array.dtype.name]
            self.put(constant, Expression(text), {})

    def finished(self) -> Module:
        require_in_scope(self._draft, self._put)
        return retyped(self._module, self._draft)


def _like(constant: Node, array: Any) -> Any:
    """The array in the constant's data type, if it only has other floats or wider integers."""
    if constant.dtype is None or tvm_dtype(array.dtype) == constant.dtype:
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(dtype := numpy_dtype(constant.dtype))
    is_in_range = np.array_equal(np.isfinite(cast), np.isfinite(array))
    if is_in_range if is_float(dtype) else np.array_equal(cast, array):
        return cast
    raise flow.error_at(constant, f"{constant} is {constant.dtype}, which cannot hold these values")

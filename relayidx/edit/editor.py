"""The changes that a user asks for, as they are checked and made to a draft."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from relayidx.edit.attribute_text import SUFFIXES, spelled_scalar, with_attributes
from relayidx.edit.carrying import Carried
from relayidx.edit.draft import Draft
from relayidx.edit.expressions import (
    BOUNDS,
    Expression,
    Spelling,
    Vocabulary,
    add_usual_operands,
    named,
)
from relayidx.edit.retyping import Retyping, require_sound, untyped
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference
from relayidx.graph.node import Node
from relayidx.interpret.inference import typed, with_types_of
from relayidx.ir import nodes as ir
from relayidx.ir.edges import all_exprs, children, inputs_of, params_of
from relayidx.ir.types import TensorType, flattened
from relayidx.ir.walk import find_cycle, postorder
from relayidx.tensors import as_array, is_float, numpy_dtype, tvm_dtype
from relayidx.text.comments import Info, split_comment
from relayidx.text.parser import split_attributes
from relayidx.words import shortened


class Editor:
    """The changes to one module, each of which is tested as it is made."""

    def __init__(self, module: Module) -> None:
        require_sound(module)
        self._module, self.draft = module, Draft(module)
        self._typed, self._vocabulary = typed(module), Vocabulary(module)
        self._put: dict[Node, ir.Expr] = {}
        self._set: list[Node] = []
        self._filled: set[Node] = set()

    def apply(self, changes: Mapping[Reference, Any]) -> None:
        """Make the changes that ``replace`` takes."""
        nodes = [self._module[reference] for reference in changes]
        if twice := [node for node, count in Counter(nodes).items() if count > 1]:
            raise RelayIdxError(f"{twice[0]} is changed twice")
        for node, change in zip(nodes, changes.values(), strict=True):
            if isinstance(change, str):
                self.put(node, Expression(change))
            elif isinstance(change, Mapping):
                self.set(node, change)
            else:
                self.fill(node, as_array(change, f"the new value of {node}"))

    def put(self, node: Node, expression: Expression, carried: Carried | None = None) -> None:
        """Put an expression in a node's place. In a rewrite, it has what is ``carried`` too."""
        if expression.with_dots and not carried:
            text = shortened(expression.text)
            raise RelayIdxError(f"`{text}` has dots, which stand for nothing here")
        spelling = Spelling(node)

        def operand(meant: Node) -> ir.Expr:
            is_itself = node in (meant, flow.let_value(meant))
            expr = self.draft.former(node) if is_itself else self.draft.written(meant)
            spelling.dtypes[expr] = self._dtype(meant)
            return expr

        def meaning(name: str) -> ir.Expr:
            meant = carried and carried.operand(name)
            if isinstance(meant, str):
                return ir.Constant(flow.position(node), meant)
            return operand(self._module[meant] if meant else named(self._module, name, node))

        def finish(old: ir.Expr, new: ir.Expr) -> None:
            if isinstance(old, ir.Call) and isinstance(new, ir.Call) and new.op:
                if carried:
                    rest, new.attrs = carried.over_to(old)
                    given = (each for each in new.args if not isinstance(each, ir.Elided))
                    new.args = (*given, *(operand(self._module[each]) for each in rest))
                add_usual_operands(new)
                self._vocabulary.require(new, node)
            spelling.respell(new)

        self._substitute(
            node, spelling.literal(expression.at(node, meaning, finish), self._dtype(node))
        )

    def _substitute(self, node: Node, root: ir.Expr) -> None:
        if flow.is_global(node):
            raise flow.error_at(node, f"{node} is a global function; replace a node in it")
        if self.draft.is_new(root) and node.span and not isinstance(root, ir.Leaf):
            old = split_comment(self.draft.written(node).comment)
            root.comment = str(Info(span=old.span))
        self.draft.put(node, root)
        self._put[node] = root

    def _dtype(self, node: Node) -> str | None:
        first = next(iter(flattened(self._typed[node].type)), None)
        return first.dtype if isinstance(first, TensorType) else None

    def set(self, call: Node, values: Mapping[str, Any]) -> None:
        if not call.op or call.target:
            raise flow.error_at(call, f"{call} calls no operator, so it has no attributes to set")
        self._vocabulary.require_attributes(call.op, values, call)
        self.draft.set_attributes(call, with_attributes(call, values))
        self._set.append(call)

    def fill(self, node: Node, array: Any) -> None:
        """Give a constant other values, or put a constant in the place of another node."""
        node = node.source if node.kind == "var" and node.source.kind == "constant" else node
        if self.draft.is_input(node):
            raise flow.error_at(node, f"{node} is an input, so it cannot be an array")
        array = _like(self._typed[node], array)
        if flow.is_stored(node):
            self.draft.set_weight(node, array)
            self._filled.add(node)
        elif array.ndim or array.dtype.name not in SUFFIXES:
            self._substitute(node, self.draft.new_weight(array, flow.position(node)))
        else:
            text = spelled_scalar(array.item(), array.dtype.name)
            self._substitute(node, ir.Constant(flow.position(node), text))

    def untyped(self) -> tuple[Module, dict[Node, Node]]:
        """The changed module without its derived types, and the typed original of each node."""
        _require_in_scope(self.draft, self._put)
        for expr in all_exprs(self.draft.linked()):
            if isinstance(expr, ir.Call) and expr.op == "arange":
                self._copy_bounds(expr)
        return untyped(self._module, self.draft)

    def _copy_bounds(self, call: ir.Call) -> None:
        """TVM takes an arange's length from copies of its operands, which are in the metadata."""
        old = self.draft.origin(call)
        if old and not any(each in self._put or each in self._filled for each in old.operands):
            return
        items = [each.text for each in split_attributes(call.attrs or "") if each.key not in BOUNDS]
        # A section with only these would hide that the weights are missing.
        arrays = [None] * 3 if self.draft.lacks_metadata else map(self.draft.array_of, call.args)
        copies = ["None" if e is None else self.draft.new_weight(e, call.pos).text for e in arrays]
        call.attrs = ", ".join([*map("{}={}".format, BOUNDS, copies), *items])

    def finished(self) -> Module:
        """The changed module. A conflict among its types is an error that names its node."""
        module, formers = self.untyped()
        new = with_types_of(module, Retyping(module, formers))
        for call in self._set:
            if call.index is not None and call.index not in new:
                raise flow.error_at(call, f"{call} gets attributes, but another change drops it")
        for call in (each for each in new.walk() if each.op == "arange"):
            wanted = TensorType((), call.attrs.get("dtype", ""))
            if odd := [each.type for each in call.operands if each.type not in (None, wanted)]:
                raise flow.error_at(call, f"the bounds of {call} must be {wanted}, not {odd[0]}")
        return new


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


# Whether the new expressions use only what exists at their places


def _require_in_scope(draft: Draft, put: Mapping[Node, ir.Expr]) -> None:
    """Refuse a value that depends on itself, and a variable that is used where it is not bound."""
    program = draft.linked()
    if edge := find_cycle(program.top_functions, children):
        raise _cycle_error(draft, put, edge[0])
    free = _Free(program)
    tops = (each for each in program.top_functions if isinstance(each, ir.FunctionExpr))
    unbound = reduce(or_, (free.in_scope(each.body, each.params) for each in tops), 0)
    for node, root in put.items() if unbound else ():
        for variable in free.listed(free.of.get(draft.resolved(root), 0) & unbound):
            if not ((own := draft.origin(variable)) and draft.is_input(own)):
                raise flow.error_at(node, f"{own or variable.text} is out of scope at {node}")


def _cycle_error(draft: Draft, put: Mapping[Node, ir.Expr], member: ir.Expr) -> RelayIdxError:
    """It names a replaced node on the cycle of ``member``, and what that must not use."""
    before, users = list(postorder([member], children)), defaultdict(list)
    for expr in before:
        for child in children(expr):
            users[child].append(expr)
    cycle = set(postorder([member], users.__getitem__))
    node = next(each for each, root in put.items() if draft.resolved(root) in cycle)
    parts = postorder(
        [draft.resolved(put[node])], lambda e: inputs_of(e) if draft.is_new(e) else ()
    )
    later = next((old for each in parts if each in cycle and (old := draft.origin(each))), node)
    return flow.error_at(node, f"{node} cannot use {later}, which is computed from {node}")


class _Free:
    """The variables that each expression uses without binding them, as an integer's bits."""

    def __init__(self, program: ir.Program) -> None:
        self.of: dict[ir.Expr, int] = {}
        self._variables: list[ir.Var] = []
        for expr in all_exprs(program):
            if isinstance(expr, ir.Var) and not expr.original:
                self.of[expr] = 1 << len(self._variables)
                self._variables.append(expr)
            elif isinstance(expr, ir.Var):
                self.of[expr] = self.of[expr.first]
            else:
                inner = map(self.in_scope, expr.scopes, params_of(expr))
                self.of[expr] = reduce(or_, [*map(self.of.__getitem__, inputs_of(expr)), *inner], 0)

    def in_scope(self, scope: ir.Body, params: tuple[ir.Var, ...]) -> int:
        used = reduce(or_, (self.of[each] for each in (scope.result, *scope.unused) if each), 0)
        for let in reversed(scope.lets):
            bound, own = self.of[let.var], self.of[let.value]
            used = used & ~bound | (own & ~bound if isinstance(let.value, ir.FunctionExpr) else own)
        return used & ~reduce(or_, map(self.of.__getitem__, params), 0)

    def listed(self, bits: int) -> list[ir.Var]:
        return [each for at, each in enumerate(self._variables) if bits >> at & 1] if bits else []

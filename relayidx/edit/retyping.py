"""The types of an edited program, worked out again from its inputs and constants."""

from __future__ import annotations

from relayidx.edit.draft import Draft
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node, unwrap
from relayidx.interpret.inference import Inference, type_conflicts, typed
from relayidx.interpret.type_algebra import contradict, either
from relayidx.ir import nodes as ir
from relayidx.ir.types import TensorType, Type, flattened
from relayidx.ir.walk import postorder
from relayidx.text.comments import split_comment

_BOOLEAN = TensorType((), "bool")


def require_sound(module: Module) -> None:
    """Refuse a text that is cut or contradicts itself, so that no edit is blamed for that."""
    if conflicts := type_conflicts(typed(module)):
        raise RelayIdxError(f"{module.name} cannot be edited: {conflicts[0]}")
    if module.main.result is None or any(node.kind == "missing" for node in module.walk()):
        raise RelayIdxError(f"{module.name} cannot be edited, as a part of it is not shown")


def untyped(original: Module, draft: Draft) -> tuple[Module, dict[Node, Node]]:
    """The finished draft without the types that can be derived, and each node's typed original."""
    before = typed(original)
    _forget_types(before, draft)
    module, nodes = draft.finished()
    origins = ((new, draft.origin(expr)) for expr, new in nodes.items())
    return module, {new: before[old] for new, old in origins if old}


class Retyping(Inference):
    """The types of an edited module, whose nodes have their ``formers`` in the typed original.

    A call for which no rule tells keeps its type for as long as its operands keep theirs.
    """

    def __init__(self, module: Module, formers: dict[Node, Node]) -> None:
        self.formers = formers
        self._misfits: dict[Node, str] = {}
        self._changed: set[Node] = set()  # So an unknown type need not be what it was.
        super().__init__(module)
        for node, why in self._misfits.items():
            self._conflict(node, why)

    def _computed(self, node: Node) -> Type | None:
        """Inference makes do with what a text has, but TVM refuses these, so an edit must."""
        if node.kind == "if" and contradict(given := self.types.get(node.operands[0]), _BOOLEAN):
            self._misfits[node] = f"its condition is {given}, not one bool"
        if node.target and node.target in flow.enclosing(node):
            for param, argument in flow.passed_by(node):
                wanted, given = self.types.get(param), self.types.get(argument)
                if contradict(wanted, given) and not either(wanted, given):
                    self._misfits[node] = f"{param} is {wanted}, but it gets {given}"
        return super()._computed(node)

    def _without_a_rule(self, call: Node, known: list[Type | None]) -> Type | None:
        former = self.formers.get(call)
        if not (former and call.attrs == former.attrs):
            return None
        pairs = zip(call.operands, former.operands, known, strict=True)
        is_same = all(
            type_ == old.type and (type_ or new not in self._changed) for new, old, type_ in pairs
        )
        return former.type if is_same else None

    def _reconciled(self, node: Node, written: Type | None, computed: Type | None) -> Type | None:
        type_ = super()._reconciled(node, written, computed)
        former = self.formers.get(node)
        is_new = not former or type_ != former.type or node.attrs != former.attrs
        if is_new or (type_ is None and not self._changed.isdisjoint(self._decided_by(node))):
            self._changed.add(node)
        return type_


def _forget_types(module: Module, draft: Draft) -> None:
    """Erase the written types, but for inputs, generic functions and parameters with open dims."""

    def needs(node: Node) -> list[Node]:
        if not isinstance(node, Function):
            return node.dependencies
        return [] if node.type_params else [*node.params, *node.dependencies]

    starts: list[Node] = [module.main]
    for node in postorder(starts, needs):
        if not draft.has(unwrap(node)[1]):  # The function that stands for a bare expression.
            continue
        expr = draft.written(node)
        is_generic = isinstance(node, Function) and node.type_params
        if isinstance(expr, ir.Constant) or is_generic or draft.is_input(node):
            continue
        expr.comment = str(split_comment(expr.comment)._replace(type=""))
        if isinstance(expr, ir.FunctionExpr):
            expr.returns = ""
        elif isinstance(expr, ir.Var) and _follows_from_its_value(node):
            expr.annotation = ""


def _follows_from_its_value(variable: Node) -> bool:
    """Whether its type can be inferred again. That of a loop's parameter with open dims cannot."""
    tensors = flattened(variable.type)
    is_fixed = all(isinstance(each, TensorType) and None not in each.shape for each in tensors)
    return bool(flow.let_value(variable) or (flow.passed_for(variable) and is_fixed))

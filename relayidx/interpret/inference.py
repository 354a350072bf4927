"""Applying the rules to a graph. A written type is kept; only its open dims can change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from relayidx import limits
from relayidx.dump import Dump
from relayidx.errors import Note, RelayIdxError, counted, shortened
from relayidx.graph.dims import bound_shapes
from relayidx.graph.ports import named_shape
from relayidx.ir.nodes import (
    Alias,
    Call,
    Constant,
    Elided,
    Expr,
    Function,
    GetItem,
    Ref,
    RefRead,
    RefWrite,
    Tuple,
    Var,
)
from relayidx.ir.rewrite import Rewrite
from relayidx.ir.types import Dim, FuncType, RefType, TensorType, TupleType, Type
from relayidx.ir.walk import declared_by, postorder
from relayidx.ops.rules import RULES, OpCall, UnknownError
from relayidx.text.comments import split_comment
from relayidx.text.parser import parse_type
from relayidx.text.values import scalar

_MOST_PARTS = 10_000  # Tuples of tuples can grow exponentially; past this a type is left unknown.


def typed(dump: Dump) -> Dump:
    """The same nodes, with inferred types on the side, for jobs that can do without them."""
    try:
        return replace(dump, inferred=Inference(dump).types)
    except RelayIdxError:
        return dump


def with_types(dump: Dump, sizes: Mapping[str, int]) -> Dump:
    inference = Inference(dump, sizes)
    types, definitions = inference.types, set(dump.program.functions.values())

    def edit(old: Expr, new: Expr) -> Expr:
        """Write each type where TVM would."""
        if isinstance(new, Function) and isinstance(old, Function) and old.body.result:
            new.returns = str(types.get(old.body.result, new.returns))
        if old in types and not (isinstance(old, Var) and old.original):
            if isinstance(new, Var):
                new.annotation = str(types[old])
            if (
                isinstance(new, Call | Tuple | GetItem | Constant | Var | Function)
                and old not in definitions
            ):
                new.comment = str(split_comment(old.comment)._replace(type=str(types[old])))
        return new

    rewrite = Rewrite(dump.program, edit)
    return replace(
        dump,
        program=rewrite.program,
        numbering=rewrite.numbering(dump.numbering),
        notes=dump.notes + inference.notes(),
        inferred={
            rewrite.nodes[node]: kind for node, kind in types.items() if node in rewrite.nodes
        },
    )


class Inference:
    def __init__(self, dump: Dump, sizes: Mapping[str, int] | None = None) -> None:
        self.types: dict[Expr, Type] = {}
        self._dump = dump
        self._stuck: dict[str, list[Expr]] = defaultdict(list)
        self._bulk: dict[int, tuple[Type, int, int]] = {}
        self._passed = _first_arguments(dump)
        self._bound = self._bound_inputs(sizes) if sizes else {}
        for node in postorder([*dump.let_values, *dump.nodes], self._needs):
            kind = _refined(self._bound.get(node) or dump.type_of(node), self._computed(node))
            if kind and self._is_moderate(kind):
                self.types[node] = kind

    def notes(self) -> list[Note]:
        return [
            Note(self._dump.line_of(nodes[0]), f"{why}; {counted(len(nodes), 'call')} left untyped")
            for why, nodes in self._stuck.items()
        ]

    def _bound_inputs(self, sizes: Mapping[str, int]) -> dict[Expr, Type]:
        dump = self._dump
        inputs = {var.first: dump.type_of(var) for var in dump.main.params}
        tensors = {var: kind for var, kind in inputs.items() if isinstance(kind, TensorType)}
        shapes = {var.name: named_shape(dump, kind) for var, kind in tensors.items()}
        bound = bound_shapes(shapes, sizes)
        return {var: _filled(kind, bound[var.name]) for var, kind in tensors.items()}

    def _needs(self, node: Expr) -> list[Expr]:
        if isinstance(node, Var) and node.original:
            return [node.original]
        if node in self._passed:
            return [self._passed[node][0]]
        function = self._dump.function_of(node)
        declared = declared_by(node) if node.scopes else []
        return [*self._dump.dependencies(node), *declared, *([function] if function else [])]

    def _computed(self, node: Expr) -> Type | None:
        known = [self.types.get(operand) for operand in node.operands]
        match node:
            case Var():
                return self._of_variable(node)
            case Call():
                return self._of_call(node, known)
            case Tuple():
                fields = tuple(kind for kind in known if kind)
                return TupleType(fields) if len(fields) == len(known) else None
            case GetItem():
                return self._of_field(node, known[0])
            case Alias():
                return known[0]
            case Ref():
                return known[0] and RefType(known[0])
            case RefRead():
                return known[0].value if isinstance(known[0], RefType) else None
            case RefWrite():
                return TupleType(())
            case Function():
                params = tuple(kind for var in node.params if (kind := self.types.get(var)))
                result = self._of_result(node)
                whole = result and len(params) == len(node.params)
                return FuncType(params, result, node.type_params) if result and whole else None
        results = [self.types.get(s.result) if s.result else None for s in node.scopes]
        merged = results[0] if results else None
        for other in results[1:]:
            merged = _either(merged, other)
        return merged

    def _of_variable(self, var: Var) -> Type | None:
        if var in self._passed:
            argument, only_call = self._passed[var]
            return self.types.get(argument) if only_call or not var.annotation else None
        source = var.original or self._dump.let_values.get(var)
        return self.types.get(source) if source else None

    def _of_result(self, function: Function) -> Type | None:
        computed = self.types.get(function.body.result) if function.body.result else None
        return _refined(parse_type(function.returns), computed)

    def _of_field(self, node: GetItem, whole: Type | None) -> Type | None:
        if isinstance(whole, TensorType) or (
            isinstance(whole, TupleType) and node.field >= len(whole.fields)
        ):
            name = self._dump.describe(node)
            raise self._dump.error(
                node,
                f"type conflict at {name}: {shortened(str(whole), 200)} has no field {node.field}",
            )
        if isinstance(whole, TupleType):
            return whole.fields[node.field]
        source = self._dump.value_of(node.args[0])  # One unknown field need not hide the others.
        in_tuple = isinstance(source, Tuple) and node.field < len(source.args)
        return self.types.get(source.operands[node.field]) if in_tuple else None

    def _of_call(self, call: Call, known: list[Type | None]) -> Type | None:
        if function := self._dump.function_of(call):
            generic = function.type_params or call.op == "vm.invoke_tvm_op"
            return None if generic else self._of_result(function)
        if call.op is None:
            callee = self.types.get(call.callee)
            return (
                callee.returns if isinstance(callee, FuncType) and not callee.type_params else None
            )
        written = self._dump.type_of(call)
        if written and not self._bound:
            return None
        why = f"no type rule for {shortened(call.op)}"
        if call.op in RULES:
            if kind := self._applied(call, call.op, known):
                return kind
            why = f"the text does not say enough about {call.op}"
        inherited = any(self.types.get(a) is None and not isinstance(a, Elided) for a in call.args)
        if not written and not (inherited and call.op in RULES):
            self._stuck[why].append(call)
        return None

    def _applied(self, call: Call, op: str, known: list[Type | None]) -> Type | None:
        if call.is_cut:
            return None
        attrs = self._dump.attrs_of(call)
        hidden = (
            "meta" in attrs or "..." in (call.attrs or "").split(", ") or "..." in attrs.values()
        )
        values = map(self._dump.value_of, call.args)
        literals = [isinstance(value, Constant) and scalar(value.text) for value in values]
        op_call = OpCall(
            op, known, [literal[0] if literal else None for literal in literals], attrs, hidden
        )
        try:
            return RULES[op](op_call)
        except UnknownError:
            return None
        except ValueError as error:
            why = "an operand has the wrong rank" if "to unpack" in str(error) else str(error)
        except (TypeError, LookupError, ArithmeticError, AttributeError, StopIteration):
            why = "its attributes do not fit its operands"
        operands = shortened(", ".join(str(kind or "?") for kind in known), 300)
        message = f"type conflict at {self._dump.describe(call)}: {op}({operands}): {why}"
        raise self._dump.error(call, message)

    def _is_moderate(self, kind: Type) -> bool:
        count, depth = self._measure(kind)
        return count <= _MOST_PARTS and depth <= limits.TYPE_DEPTH

    def _measure(self, kind: Type) -> tuple[int, int]:
        """Its parts were measured when they were made, so this recurses no deeper than the text."""
        if isinstance(kind, TensorType):
            return 1, 0
        if id(kind) not in self._bulk:
            parts = [self._measure(part) for part in _parts(kind)]
            depth = 1 + max((deep for _, deep in parts), default=0)
            self._bulk[id(kind)] = (kind, 1 + sum(count for count, _ in parts), depth)
        return self._bulk[id(kind)][1:]


def _first_arguments(dump: Dump) -> dict[Expr, tuple[Expr, bool]]:
    """What each parameter is first given, and whether that is its function's only call.

    Without type parameters every call of a function has the same types, so one will do.
    """
    return {
        param: (argument, not others)
        for function, (first, *others) in dump.callers.items()
        if not function.type_params
        for param, argument in zip(function.params, first.args, strict=False)
    }


def _parts(kind: Type) -> tuple[Type, ...]:
    match kind:
        case TupleType():
            return kind.fields
        case FuncType():
            return (*kind.params, kind.returns)
        case RefType():
            return (kind.value,)
    return ()


def _filled(kind: TensorType, shape: tuple[Dim, ...]) -> TensorType:
    """``kind`` with the sizes that ``shape`` has for its open dims."""
    pairs = zip(kind.shape, shape, strict=True)
    return TensorType(
        tuple(
            new if isinstance(new, int) and not isinstance(old, int) else old for old, new in pairs
        ),
        kind.dtype,
    )


def _refined(written: Type | None, computed: Type | None) -> Type | None:
    match written, computed:
        case TensorType(), TensorType() if len(written.shape) == len(computed.shape):
            return _filled(written, computed.shape)
        case TupleType(), TupleType() if len(written.fields) == len(computed.fields):
            pairs = zip(written.fields, computed.fields, strict=True)
            return TupleType(tuple(_refined(old, new) or old for old, new in pairs))
    return written or computed


def _either(a: Type | None, b: Type | None) -> Type | None:
    """The type of a value that one of two branches gives."""
    match a, b:
        case TensorType(), TensorType() if (len(a.shape), a.dtype) == (len(b.shape), b.dtype):
            return TensorType(
                tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)), a.dtype
            )
    return a if a == b else None

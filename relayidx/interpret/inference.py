"""Applying the type rules to a graph. A written type is kept; only its open dims can change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from relayidx import limits
from relayidx.errors import Note, RelayIdxError, counted, shortened
from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.graph.ports import named_shape
from relayidx.ir.dims import bound_shapes
from relayidx.ir.nodes import Expr
from relayidx.ir.types import Dim, FuncType, RefType, TensorType, TupleType, Type
from relayidx.ir.walk import postorder
from relayidx.ops import RULES, OpCall, UnknownError
from relayidx.ops.history import implied_attrs
from relayidx.ops.rules import SOME_INT, has_unknown_width
from relayidx.text.retyping import with_written_types

_MOST_PARTS = 10_000  # Tuples of tuples can grow exponentially; past this a type is left unknown.


def infer_types(module: Module, *, dims: Mapping[str, int] | None = None) -> Module:
    """The same module with the types that the text lacks. What cannot be known stays None.

    ``dims`` gives sizes to the inputs' dims: by symbol, by ``"input:axis"``, or every ``"?"``.
    """
    inference = Inference(module, dims)
    listing = replace(
        graph_of(module).listing,
        inferred=inference.by_expr(),
        notes=module.notes + inference.notes(),
    )
    return Module(Graph(with_written_types(listing)))


def typed(module: Module) -> Module:
    """For jobs that can do without types: the module's twin, which has those that can be inferred.

    Its text is the same, and each of the two accepts the other's Nodes as references.
    """
    graph = graph_of(module)
    try:
        inferred = Inference(module).by_expr()
    except RelayIdxError:
        return module
    return Module(graph.with_listing(replace(graph.listing, inferred=inferred)))


class Inference:
    def __init__(self, module: Module, sizes: Mapping[str, int] | None = None) -> None:
        self.types: dict[Node, Type] = {}
        self._untyped_calls: dict[str, list[Node]] = defaultdict(list)  # By the reason.
        self._measures: dict[int, tuple[Type, int, int]] = {}
        self._arguments = _first_arguments(module)
        self._bound = _bound_inputs(module.main, sizes) if sizes else {}
        for node in postorder(module.walk(), self._decided_by):
            type_ = _refined(self._bound.get(node) or node.type, self._computed(node))
            if type_ and self._is_moderate(type_):
                self.types[node] = type_
        self.types = {n: type_ for n, type_ in self.types.items() if not has_unknown_width(type_)}

    def by_expr(self) -> dict[Expr, Type]:
        return {unwrap(node)[1]: type_ for node, type_ in self.types.items()}

    def notes(self) -> list[Note]:
        return [
            Note(calls[0].line, f"{why}; {counted(len(calls), 'call')} left untyped")
            for why, calls in self._untyped_calls.items()
        ]

    def _decided_by(self, node: Node) -> list[Node]:
        if node in self._arguments:
            return [self._arguments[node]]
        return (
            [*node.params, *node.dependencies] if isinstance(node, Function) else node.dependencies
        )

    def _computed(self, node: Node) -> Type | None:
        known = [self.types.get(operand) for operand in flow.shown_operands(node)]
        if isinstance(node, Function):
            params = tuple(type_ for param in node.params if (type_ := self.types.get(param)))
            result = self._of_result(node)
            is_whole = len(params) == len(node.params)
            if not (result and is_whole) or any(map(has_unknown_width, (*params, result))):
                return None
            return FuncType(params, result, node.type_params)
        match node.kind:
            case "call":
                return self._of_call(node, known)
            case "constant" if not known:
                graph, expr = unwrap(node)
                return (
                    TensorType((), SOME_INT)
                    if graph.listing.is_int_of_unknown_width(expr)
                    else None
                )
            case "var" | "constant":
                return known[0] if known else self._of_variable(node)
            case "tuple":
                fields = tuple(type_ for type_ in known if type_)
                return TupleType(fields) if len(fields) == len(known) else None
            case "getitem":
                return self._of_field(node, known[0])
            case "ref":
                return None if has_unknown_width(known[0]) else known[0] and RefType(known[0])
            case "ref_read":
                return known[0].value if isinstance(known[0], RefType) else None
            case "ref_write":
                return TupleType(())
        results = [self.types.get(scope.result) if scope.result else None for scope in node.scopes]
        return reduce(_either, results) if results else None

    def _of_variable(self, variable: Node) -> Type | None:
        source = self._arguments.get(variable) or flow.let_value(variable)
        return self.types.get(source) if source else None

    def _of_result(self, function: Function) -> Type | None:
        """In a recursive call the result is not done yet, but its type may be written."""
        result = function.result
        return self.types.get(result) or result.type if result else None

    def _of_field(self, node: Node, whole: Type | None) -> Type | None:
        field = node.field or 0
        if isinstance(whole, TupleType) and field < len(whole.fields):
            return whole.fields[field]
        if isinstance(whole, TensorType | TupleType):
            why = f"{shortened(str(whole), 200)} has no field {field}"
            raise flow.error_at(node, f"type conflict at {node}: {why}")
        return self.types.get(
            flow.through_tuples(node)
        )  # One unknown field need not hide the rest.

    def _of_call(self, call: Node, known: list[Type | None]) -> Type | None:
        if target := call.target:
            is_opaque = target.type_params or call.op == "vm.invoke_tvm_op"
            return None if is_opaque else self._of_result(target)
        if call.op is None:
            callee = flow.callee_of(call)
            type_ = callee and self.types.get(callee)
            return type_.returns if isinstance(type_, FuncType) and not type_.type_params else None
        if call.type and not self._bound:
            return None
        why = f"no type rule for {shortened(call.op)}"
        if call.op in RULES:
            if type_ := self._applied(call, call.op, known):
                return type_
            why = f"the text does not say enough about {call.op}"
        is_inherited = call.op in RULES and None in known and not flow.is_cut(call)
        if not call.type and not is_inherited:
            self._untyped_calls[why].append(call)
        return None

    def _applied(self, call: Node, op: str, known: list[Type | None]) -> Type | None:
        if flow.is_cut(call):
            return None
        try:
            return RULES[op](op_call(call, known))
        except UnknownError:
            return None
        except ValueError as error:
            why = str(error)
        except (TypeError, LookupError, ArithmeticError, AttributeError, StopIteration):
            why = "its attributes do not fit its operands"
        operands = shortened(", ".join(str(type_ or "?") for type_ in known), 300)
        raise flow.error_at(call, f"type conflict at {call}: {op}({operands}): {why}")

    def _is_moderate(self, type_: Type) -> bool:
        count, depth = self._measure(type_)
        return count <= _MOST_PARTS and depth <= limits.TYPE_DEPTH

    def _measure(self, type_: Type) -> tuple[int, int]:
        """Its parts were measured when they were made, so this recurses no deeper than the text."""
        if isinstance(type_, TensorType):
            return 1, 0
        if id(type_) not in self._measures:
            parts = [self._measure(part) for part in _parts(type_)]
            depth = 1 + max((deep for _, deep in parts), default=0)
            self._measures[id(type_)] = (type_, 1 + sum(count for count, _ in parts), depth)
        return self._measures[id(type_)][1:]


def op_call(call: Node, types: list[Type | None]) -> OpCall:
    """A call of an operator as its rule sees it, with the attributes that an old TVM implied."""
    op, attrs = call.op or "", call.attrs
    attrs.update(implied_attrs(op, attrs, types, unwrap(call)[0].listing.era))
    return OpCall(op, types, attrs, lambda at: flow.through_lets(call.operands[at]).value)


def _first_arguments(module: Module) -> dict[Node, Node]:
    """The argument from which each parameter takes its type.

    Without type parameters every call of a function has the same types, so the first will do. But
    a written type with open dims allows many sizes, so only a single call may fill those in.
    """
    return {
        param: argument
        for function in module.walk()
        if isinstance(function, Function) and function.callers and not function.type_params
        for param, argument in zip(
            function.params, flow.arguments_of(function.callers[0]) or (), strict=False
        )
        if len(function.callers) == 1 or not param.type
    }


def _bound_inputs(main: Function, sizes: Mapping[str, int]) -> dict[Node, Type]:
    tensors = {param: param.type for param in main.params if isinstance(param.type, TensorType)}
    shapes = {param.name or "": named_shape(param, tensor) for param, tensor in tensors.items()}
    bound = bound_shapes(shapes, sizes)
    return {param: _filled(tensor, bound[param.name or ""]) for param, tensor in tensors.items()}


def _parts(type_: Type) -> tuple[Type, ...]:
    match type_:
        case TupleType():
            return type_.fields
        case FuncType():
            return (*type_.params, type_.returns)
        case RefType():
            return (type_.value,)
    return ()


def _filled(tensor: TensorType, shape: tuple[Dim, ...]) -> TensorType:
    """``tensor`` with the sizes that ``shape`` has for its open dims."""
    pairs = zip(tensor.shape, shape, strict=True)
    dims = (new if isinstance(new, int) and not isinstance(old, int) else old for old, new in pairs)
    return TensorType(tuple(dims), tensor.dtype)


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
            pairs = zip(a.shape, b.shape, strict=True)
            return TensorType(tuple(x if x == y else None for x, y in pairs), a.dtype)
    return a if a == b else None

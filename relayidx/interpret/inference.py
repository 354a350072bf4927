"""Applying the type rules to a graph. A written type is kept; only its open dims can change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from relayidx import limits
from relayidx.errors import Note, RelayIdxError, UserCodeError, counted, shortened
from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of, main_of
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.graph.ports import named_shape
from relayidx.interpret.attributes import attributes_of
from relayidx.ir.dims import bound_shapes
from relayidx.ir.nodes import Expr
from relayidx.ir.types import Dim, FuncType, RefType, TensorType, TupleType, Type
from relayidx.ir.walk import postorder
from relayidx.ops import OPERATORS, UnknownError, op_call
from relayidx.ops.dims import SOME_INT, has_unknown_width
from relayidx.ops.registry import MISFITS, misfit_text
from relayidx.text.retyping import with_written_types

_MOST_PARTS = 10_000  # Tuples of tuples can grow exponentially; past this a type is left unknown.
_MOST_ROUNDS = 5  # For the types of recursive functions to settle.


def infer_types(module: Module, *, dims: Mapping[str, int] | None = None) -> Module:
    """The same module with the types that the text lacks. What cannot be known stays None.

    ``dims`` gives sizes to the inputs' dims: by symbol, by ``"input:axis"``, or every ``"?"``.
    """
    inference = Inference(module, dims)
    for node, conflict in inference.conflicts.items():
        raise flow.error_at(node, conflict)
    listing = replace(
        graph_of(module).listing,
        inferred=inference.by_expr(),
        notes=module.notes + inference.notes(),
    )
    return Module(Graph(with_written_types(listing)))


def typed(module: Module) -> Module:
    """For jobs that can do without types: the module's twin, which has those that can be inferred.

    Its text is the same, and each of the two accepts the other's Nodes as references. A conflict
    leaves its node untyped, with a note.
    """
    graph = graph_of(module)
    try:
        inference = Inference(module)
    except UserCodeError:
        raise
    except RelayIdxError:  # A type or an attribute cannot be read.
        return module
    conflicts = [Note(node.line, why) for node, why in inference.conflicts.items()]
    notes = list(dict.fromkeys(module.notes + conflicts))
    return Module(
        graph.with_listing(replace(graph.listing, inferred=inference.by_expr(), notes=notes))
    )


def with_open_weights(module: Module) -> Module:
    """A dense layer's weight has two dims, even if the text gives neither them nor its units."""
    graph, types = graph_of(module), {}
    for call in module.calls_to("nn.dense"):
        weights = (each for each in flow.shown_operands(call)[1:2] if each.type is None)
        if call.attrs.get("units") is None:
            types.update({unwrap(each)[1]: TensorType((None, None), "?") for each in weights})
    listing = replace(graph.listing, inferred={**graph.listing.inferred, **types})
    return Module(graph.with_listing(listing))


class Inference:
    """The types of a module's nodes, as the type rules give them.

    A recursive call is met before its function's result is known. The first round lets the other
    branch decide, and each further round assumes what the last one found, until that holds.
    """

    def __init__(self, module: Module, sizes: Mapping[str, int] | None = None) -> None:
        self.types: dict[Node, Type] = {}
        self._measures: dict[int, tuple[Type, int, int]] = {}
        self._arguments = _first_arguments(module)
        self._bound = _bound_inputs(module.main, sizes) if sizes else {}
        starts = [*filter(None, [main_of(module)]), *module.walk()]
        order = list(postorder(starts, self._decided_by))
        self._assumed: dict[Node, Type | None] = {}
        for _ in range(_MOST_ROUNDS):
            if (found := self._round(order)) == self._assumed:
                break
            self._assumed = found
        else:
            self._assumed = dict.fromkeys(self._assumed)
            self._round(order)
        self.types = {n: type_ for n, type_ in self.types.items() if not has_unknown_width(type_)}

    def _round(self, order: list[Node]) -> dict[Node, Type | None]:
        """Type every node, and return the results and parameters of the recursive functions."""
        self.types = {}
        self.conflicts: dict[Node, str] = {}
        self._untyped_calls: dict[str, list[Node]] = defaultdict(list)  # By the reason.
        self._done: set[Node] = set()
        self._waiting: set[Node] = set()  # For the result of a recursive call.
        self._recursive_calls: list[Node] = []
        for node in order:
            type_ = _refined(self._bound.get(node) or node.type, self._computed(node))
            if type_ and self._is_moderate(type_):
                self.types[node] = type_
            elif self._waiting and not self._waiting.isdisjoint(node.dependencies):
                self._waiting.add(node)
            self._done.add(node)
        found: dict[Node, Type | None] = {}
        for call in self._recursive_calls:
            assert call.target
            found[call.target] = self._of_result(call.target)
            for param, argument in zip(
                call.target.params, flow.arguments_of(call) or (), strict=False
            ):
                before = found.get(param, self.types.get(param))
                is_late = argument in self._waiting
                found[param] = before if is_late else _either(before, self.types.get(argument))
        return found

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
        ends = [scope.result for scope in node.scopes if scope.result not in self._waiting]
        results = [self.types.get(end) if end else None for end in ends]
        return reduce(_either, results) if results else None

    def _of_variable(self, variable: Node) -> Type | None:
        if variable in self._assumed:
            return self._assumed[variable]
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
            self._conflict(node, f"{shortened(str(whole), 200)} has no field {field}")
            return None
        # One unknown field need not hide the rest.
        return self.types.get(flow.through_tuples(node))

    def _of_call(self, call: Node, known: list[Type | None]) -> Type | None:
        if target := call.target:
            if target.type_params or call.op == "vm.invoke_tvm_op":
                return None
            if target in self._done:
                return self._of_result(target)
            self._recursive_calls.append(call)
            type_ = self._assumed.get(target) or self._of_result(target)
            if not (type_ or target in self._assumed):
                self._waiting.add(call)
            return type_
        if call.op is None:
            callee = flow.callee_of(call)
            type_ = self.types.get(callee) if callee else None
            return type_.returns if isinstance(type_, FuncType) and not type_.type_params else None
        if call.type and not self._bound:
            return None
        why = f"no type rule for {shortened(call.op)}"
        has_rule = call.op in OPERATORS and OPERATORS[call.op].type_rule
        if has_rule:
            if type_ := self._applied(call, call.op, known):
                return type_
            why = f"the text does not say enough about {call.op}"
        is_inherited = has_rule and None in known and not flow.is_cut(call)
        if not (call.type or is_inherited or call in self.conflicts):
            self._untyped_calls[why].append(call)
        return None

    def _applied(self, call: Node, op: str, known: list[Type | None]) -> Type | None:
        rule = OPERATORS[op].type_rule
        if rule is None or flow.is_cut(call):
            return None
        try:
            attrs = attributes_of(call, known)
            return rule(
                op_call(op, known, attrs, lambda at: flow.through_lets(call.operands[at]).value)
            )
        except UnknownError:
            return None
        except MISFITS as error:
            self._conflict(call, misfit_text(op, known, error))
            return None

    def _conflict(self, node: Node, why: str) -> None:
        self.conflicts[node] = f"type conflict at {node}: {why}"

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


def _first_arguments(module: Module) -> dict[Node, Node]:
    """The argument from which each parameter takes its type.

    Without type parameters every call of a function has the same types, so the first will do. But
    a written type with open dims allows many sizes, so only a single call may fill those in.
    """
    arguments: dict[Node, Node] = {}
    for function in module.walk():
        if isinstance(function, Function) and not function.type_params:
            callers = function.callers
            first = next((call for call in callers if function not in flow.enclosing(call)), None)
            pairs = zip(function.params, (first and flow.arguments_of(first)) or (), strict=False)
            arguments.update(pair for pair in pairs if len(callers) == 1 or not pair[0].type)
    return arguments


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
        case TupleType(), TupleType() if len(a.fields) == len(b.fields):
            fields = tuple(filter(None, map(_either, a.fields, b.fields)))
            return TupleType(fields) if len(fields) == len(a.fields) else None
    return a if a == b else None

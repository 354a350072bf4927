"""Applying the type rules to a graph, and holding the types that are written against them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Literal
from weakref import WeakKeyDictionary

from relayidx import limits
from relayidx.errors import Note, RelayIdxError, UserCodeError
from relayidx.graph import flow
from relayidx.graph.attributes import for_record, typed_call
from relayidx.graph.module import Module, graph_of, main_of
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.graph.ports import named_shape
from relayidx.interpret.symbols import symbol_sizes, with_symbols
from relayidx.interpret.type_algebra import contradict, either, parts, refined, tuple_of, with_width
from relayidx.ir.dims import bound_shapes
from relayidx.ir.nodes import Expr
from relayidx.ir.types import FuncType, RefType, TensorType, TupleType, Type, flattened
from relayidx.ir.walk import postorder
from relayidx.ops import OPERATORS, Operator, UnknownError, record_of
from relayidx.ops.dims import SOME_INT, has_unknown_width
from relayidx.ops.registry import MISFITS, misfit_text
from relayidx.text.retyping import with_written_types, without_derived_types
from relayidx.words import counted, shortened

_MOST_PARTS = 10_000  # Tuples of tuples can grow exponentially; past this a type is left unknown.
_CONFLICT = "type conflict"
_ADVICE = "after an edit, `fmt --retype` works the types out again"
Trust = Literal["neither", "text", "operands"]
_MOST_ROUNDS = 5  # For the types of recursive functions to settle.

# Each graph's typed modules, with the operators that were registered when they were made.
_TYPED: WeakKeyDictionary[Graph, dict[Trust, tuple[Module | None, dict[str, Operator]]]]
_TYPED = WeakKeyDictionary()


def infer_types(
    module: Module, *, dims: Mapping[str, int] | None = None, afresh: bool = False
) -> Module:
    """Work out the types that a text lacks. A written type that is contradicted is an error.

    Args:
        module: The text.
        dims: Sizes for the inputs' dims: by symbol, by ``"input:axis"``, or for every ``"?"``.
        afresh: Whether to keep only the types of the inputs and constants, as after an edit.

    Returns:
        A new Module. A type that cannot be known stays None, and a note says why.

    >>> m = relayidx.parse("fn (%x: Tensor[(?, 4), float32]) { sum(%x, axis=[1]) }")
    >>> relayidx.infer_types(m, dims={"?": 2})["result"].shape
    (2,)
    """
    listing = graph_of(module).listing
    if afresh or listing.is_checked:
        listing = replace(listing, inferred={}, is_checked=False)
        module = Module(Graph(without_derived_types(listing) if afresh else listing))
    return with_types_of(module, Inference(module, dims))


def with_types_of(module: Module, inference: Inference) -> Module:
    """The module with these types written into it. A conflict among them is an error."""
    if inference.conflicts:
        raise flow.error_at(*next(iter(inference.conflicts.items())))
    listing = replace(
        graph_of(module).listing,
        inferred=_by_expr(inference.types),
        notes=module.notes + inference.notes(),
    )
    return Module(Graph(with_written_types(listing)))


def typed(module: Module, trust: Trust = "neither") -> Module:
    """The module with the types that can be inferred, for jobs that can do without some.

    Its text is the same, and each of the two accepts the other's Nodes as references. A conflict
    gets a note. Where the text and the operands give different types, either the text was edited
    or a fork types an operator in its own way. So the result has no type there, unless the caller
    can ``trust`` one side.
    """
    graph = graph_of(module)
    if graph.listing.is_checked:
        return module
    known = _TYPED.setdefault(graph, {}).get(trust)
    if known is None or known[1] != OPERATORS:
        known = _TYPED[graph][trust] = _with_types(module, trust), dict(OPERATORS)
    return known[0] or module


def typed_graph(graph: Graph) -> Graph:
    """The graph of ``typed``, for a Node, which does not know its Module."""
    return graph_of(typed(Module(graph)))


def _with_types(module: Module, trust: Trust) -> Module | None:
    graph = graph_of(module)
    try:
        inference = Inference(module)
    except UserCodeError:
        raise
    except RelayIdxError:  # A type or an attribute cannot be read.
        return None
    types: dict[Node, Type | None] = {**inference.types}
    for node in inference.disputed:
        types[node] = {"neither": None, "text": node.type, "operands": types.get(node)}[trust]
    conflicts = [Note(node.line, why) for node, why in inference.conflicts.items()]
    notes = list(dict.fromkeys(module.notes + conflicts))
    listing = replace(graph.listing, inferred=_by_expr(types), notes=notes, is_checked=True)
    return Module(graph.with_listing(listing))


def type_conflicts(module: Module) -> list[Note]:
    """The notes of a typed module that are on its conflicts."""
    return [note for note in module.notes if note.message.startswith(_CONFLICT)]


def _by_expr(types: Mapping[Node, Type | None]) -> dict[Expr, Type | None]:
    return {unwrap(node)[1]: type_ for node, type_ in types.items()}


def with_open_weights(module: Module) -> Module:
    """The module with two open dims for each dense weight that has no type and no units."""
    graph, types = graph_of(module), {}
    for call in module.calls_to("nn.dense"):
        weights = (each for each in flow.shown_operands(call)[1:2] if each.type is None)
        if call.attrs.get("units") is None:
            types.update({unwrap(each)[1]: TensorType((None, None), "?") for each in weights})
    listing = replace(graph.listing, inferred={**graph.listing.inferred, **types})
    return Module(graph.with_listing(listing))


class Inference:
    """The types of a module's nodes, as the type rules give them.

    Where a written type is not that of the rule, ``types`` goes on with the rule's. That node and
    all whose types follow from it are ``disputed``, and the first of them is among ``conflicts``.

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
        self._settle_widths(order)
        self.types = {n: type_ for n, type_ in self.types.items() if not has_unknown_width(type_)}

    def _round(self, order: list[Node]) -> dict[Node, Type | None]:
        """Type every node, and return the results and parameters of the recursive functions."""
        self.types = {}
        self.conflicts: dict[Node, str] = {}
        self.disputed: set[Node] = set()
        self._untyped_calls: dict[str, list[Node]] = defaultdict(list)  # By the reason.
        self._done: set[Node] = set()
        self._waiting: set[Node] = set()  # For the result of a recursive call.
        self._recursive_calls: list[Node] = []
        for node in order:
            type_ = self._reconciled(node, self._bound.get(node) or node.type, self._computed(node))
            if type_ and self._is_moderate(type_):
                self.types[node] = type_
            elif self._waiting and not self._waiting.isdisjoint(node.dependencies):
                self._waiting.add(node)
            self._done.add(node)
        found: dict[Node, Type | None] = {}
        for call in self._recursive_calls:
            assert call.target
            found[call.target] = self._of_result(call.target)
            for param, argument in flow.passed_by(call):
                before = found.get(param, self.types.get(param))
                is_late = argument in self._waiting
                found[param] = before if is_late else either(before, self.types.get(argument))
        return found

    def _reconciled(self, node: Node, written: Type | None, computed: Type | None) -> Type | None:
        """The type to go on with. A written one that the rule confirms ends a dispute."""
        follows = bool(self.disputed) and not self.disputed.isdisjoint(self._decided_by(node))
        if written is None or computed is None:
            if follows or (written and node in self.conflicts):
                self.disputed.add(node)
                return computed
            return written or computed
        if not contradict(written, computed):
            return refined(written, computed) if self._bound or not node.op else written
        if not follows:
            ours, theirs = (shortened(str(each), 200) for each in (computed, written))
            source = "its stored tensor is" if flow.is_stored(node) else "its operands give"
            self._conflict(node, f"the text has {theirs}, but {source} {ours}; {_ADVICE}")
        self.disputed.add(node)
        return computed

    def _settle_widths(self, order: list[Node]) -> None:
        """Give an old TVM's bare integers the width that their users need."""
        for node in reversed(order):
            open_ = [each for each in node.dependencies if has_unknown_width(self.types.get(each))]
            fitting = [width for width in ("int32", "int64") if open_ and self._fits(node, width)]
            if len(fitting) == 1:
                for each in open_:
                    self.types[each] = with_width(self.types[each], *fitting) or self.types[each]

    def _fits(self, node: Node, width: str) -> bool:
        """Whether the node keeps its type if its integers of unknown width have this one."""
        operands = flow.shown_operands(node) if node.op else node.dependencies
        known = [with_width(self.types.get(each), width) for each in operands]
        try:
            if node.op:
                return not contradict(self.types.get(node), _by_rule(node, known))
        except MISFITS:
            return False
        carried = TupleType(tuple(filter(None, known))) if node.kind == "tuple" else known[0]
        return not contradict(self.types.get(node), carried)

    def notes(self) -> list[Note]:
        return [
            Note(calls[0].line, f"{why}; {counted(len(calls), 'call')} left untyped")
            for why, calls in self._untyped_calls.items()
        ]

    def _decided_by(self, node: Node) -> list[Node]:
        """The nodes from whose types a node's own follows."""
        if node in self._arguments:
            return [self._arguments[node]]
        params = node.params if isinstance(node, Function) else []
        return [*params, *node.dependencies]

    def _computed(self, node: Node) -> Type | None:
        """The type that a node's operands give it, whatever the text has."""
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
                if graph.listing.is_int_of_unknown_width(expr):
                    return TensorType((), SOME_INT)
                with suppress(RelayIdxError):  # People shorten the metadata of a post.
                    return graph.listing.stored_type(expr)
                return None
            case "var" | "constant":
                return known[0] if known else self._of_variable(node)
            case "tuple":
                return tuple_of(known)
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
        return reduce(either, results) if results else None

    def _of_variable(self, variable: Node) -> Type | None:
        if variable in self._assumed:
            return self._assumed[variable]
        source = self._arguments.get(variable) or flow.let_value(variable)
        return self.types.get(source) if source else None

    def _of_result(self, function: Function) -> Type | None:
        """The type of a function's result. In a recursive call, only a written one is known."""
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
                return self._of_result(target) if self._passes_fitting(call) else None
            self._recursive_calls.append(call)
            type_ = self._assumed.get(target) or self._of_result(target)
            if not (type_ or target in self._assumed):
                self._waiting.add(call)
            return type_
        if call.op is None:
            callee = flow.callee_of(call)
            type_ = self.types.get(callee) if callee else None
            return type_.returns if isinstance(type_, FuncType) and not type_.type_params else None
        try:
            if type_ := _by_rule(call, known):
                return type_
        except MISFITS as error:
            self._conflict(call, misfit_text(call.op, known, error))
            return None
        assumed = self._without_a_rule(call, known)
        if assumed or call.type:
            return assumed
        if not record_of(call.operator).type_rule:
            self._untyped_calls[f"no type rule for {shortened(call.op)}"].append(call)
        elif None not in known or flow.is_cut(call):  # Otherwise an operand is the cause.
            self._untyped_calls[f"the text does not say enough about {call.op}"].append(call)
        return None

    def _without_a_rule(self, call: Node, known: list[Type | None]) -> Type | None:
        """The type of an operator's call for which no rule tells, if it is known otherwise."""
        return None

    def _passes_fitting(self, call: Node) -> bool:
        """Whether the arguments of a call fit its parameters. If not, that is a conflict."""
        for param, argument in flow.passed_by(call):
            wanted, given = self.types.get(param), self.types.get(argument)
            if contradict(wanted, given):
                self._conflict(call, shortened(f"{param} is {wanted}, but it gets {given}", 400))
                return False
        return True

    def _conflict(self, node: Node, why: str) -> None:
        self.conflicts[node] = f"{_CONFLICT} at {node}: {why}"

    def _is_moderate(self, type_: Type) -> bool:
        count, depth = self._measure(type_)
        return count <= _MOST_PARTS and depth <= limits.TYPE_DEPTH

    def _measure(self, type_: Type) -> tuple[int, int]:
        """How many parts a type has, and how deep they nest.

        The parts were measured when they were made, so this recurses no deeper than the text.
        """
        if isinstance(type_, TensorType):
            return 1, 0
        if id(type_) not in self._measures:
            inner = [self._measure(part) for part in parts(type_)]
            depth = 1 + max((deep for _, deep in inner), default=0)
            self._measures[id(type_)] = (type_, 1 + sum(count for count, _ in inner), depth)
        return self._measures[id(type_)][1:]


def _by_rule(call: Node, known: list[Type | None]) -> Type | None:
    """The type that its operator's rule gives a call; None if it cannot tell."""
    rule = record_of(call.operator).type_rule
    if rule is None or call.operator is None or flow.is_cut(call):
        return None
    known, operands = for_record(call, known), for_record(call, flow.shown_operands(call))
    if unwrap(call)[0].listing.language == "Relax" and any(map(_lacks_dtype, known)):
        return None
    ready = typed_call(call, known, lambda at: flow.through_lets(operands[at]).value)
    with suppress(UnknownError):
        return rule(ready)
    return None


def _lacks_dtype(type_: Type | None) -> bool:
    return any(isinstance(each, TensorType) and each.dtype == "?" for each in flattened(type_))


def _first_arguments(module: Module) -> dict[Node, Node]:
    """The argument from which each parameter takes its type.

    Without type parameters every call of a function has the same types, so the first will do. But
    a written type with open dims allows many sizes, so only a single call may fill those in.
    """
    arguments: dict[Node, Node] = {}
    for function in module.walk():
        if isinstance(function, Function) and not function.type_params:
            pairs, is_single = flow.first_arguments(function).items(), len(function.callers) == 1
            arguments.update(pair for pair in pairs if is_single or not pair[0].type)
    return arguments


def _bound_inputs(main: Function, sizes: Mapping[str, int]) -> dict[Node, Type | None]:
    tensors = {param: param.type for param in main.params if isinstance(param.type, TensorType)}
    shapes = {param.name or "": named_shape(param, tensor) for param, tensor in tensors.items()}
    bound = bound_shapes(shapes, sizes)
    types = {p: refined(e, TensorType(bound[p.name or ""], e.dtype)) for p, e in tensors.items()}
    graph = unwrap(main)[0]
    if graph.listing.language == "Relax":  # A symbol has one size in all types of its function.
        symbols = symbol_sizes(shapes, bound)
        for node in graph.nodes(graph.links.nodes):
            if node.parent is main:
                types[node] = with_symbols(types.get(node) or node.type, symbols)
    return types

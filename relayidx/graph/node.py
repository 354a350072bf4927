"""The public ``Node`` and ``Function``, and the ``Graph`` that hands them out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from relayidx.graph.links import Links, Owners
from relayidx.graph.names import Names
from relayidx.ir import nodes as ir
from relayidx.ir.attributes import Attributes
from relayidx.ir.numbering import Key
from relayidx.ir.types import Dim, TensorType, Type, byte_size
from relayidx.ir.walk import postorder
from relayidx.text.listing import Listing
from relayidx.words import comma_list, label

if TYPE_CHECKING:
    from typing_extensions import Self

    from relayidx.graph.plan import Plan
    from relayidx.graph.quantization import Quantization, Scales
    from relayidx.graph.schedule import DeviceLike, Step
    from relayidx.ops.relax import RelaxCall
    from relayidx.tensors import Array
    from relayidx.text.relax.listing import RelaxListing


class Use(NamedTuple):
    """One place where a node is used: ``user`` has it as its operand at ``position``.

    ``position`` is None for a callee, for a let's value (whose user is the let's variable), for a
    scope's result (whose user owns the scope), and behind the dots of a list that is cut.
    """

    user: Node
    position: int | None


class Scope(NamedTuple):
    """A function's body, a branch, or a block of lets.

    ``params`` are bound on entry, and ``lets`` are (variable, value) in order. ``result`` is None
    if the text stops before it. ``unused`` are the bindings that nothing uses.
    """

    params: list[Node]
    lets: list[tuple[Node, Node]]
    result: Node | None
    unused: list[Node]


class Node:
    """Anything in a program, numbered or not. A Module has one object for each, so ``==`` means
    the same node. ``str`` gives its name, such as ``%13``."""

    __slots__ = ("_expr", "_graph")

    def __init__(self, graph: Graph, expr: ir.Expr) -> None:
        self._graph = graph
        self._expr = expr

    def __repr__(self) -> str:
        return f"<relayidx.{type(self).__name__} {self}: {self.op or self.kind}>"

    def __str__(self) -> str:
        return label(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph.node, (self._graph, self._expr)

    # What it is

    @property
    def index(self) -> int | None:
        """Its number in the text, or None."""
        return self._graph.listing.numbering.number_of(self._expr)

    @property
    def key(self) -> Key:
        """Its name in results and JSON: its index, or else such as ``"result"`` or ``"%x"``."""
        return self._graph.names.key(self._expr)

    @property
    def kind(self) -> ir.Kind:
        """Such as ``call``, ``tuple``, ``getitem`` or ``function``; docs/api.md lists them all."""
        expr = self._expr
        is_constant = isinstance(expr, ir.Alias) and isinstance(expr.args[0], ir.Constant)
        return "constant" if is_constant else expr.kind

    @property
    def op(self) -> str | None:
        """The operator, ``@global`` or constructor that is called."""
        return self._expr.op if isinstance(self._expr, ir.Call) else None

    @property
    def operator(self) -> str | None:
        """The name of the record that gives a call its meaning. In Relay, that is its ``op``."""
        if read := self._graph.relax_call(self._expr):
            return read.row.record if read.row else f"relax.{self.op}"
        return self.op

    @property
    def field(self) -> int | None:
        """The 1 of ``%4.1``."""
        return self._expr.field if isinstance(self._expr, ir.GetItem) else None

    @property
    def name(self) -> str | None:
        """A variable's name, without the %."""
        return self._expr.name if isinstance(self._expr, ir.Var) else None

    @property
    def value(self) -> Array | None:
        """A constant's array, read-only; None for other nodes, and if the text does not hold it."""
        expr = self._expr.args[0] if isinstance(self._expr, ir.Alias) else self._expr
        array = self._graph.listing.value_of(expr) if isinstance(expr, ir.Constant) else None
        if array is not None:
            array.setflags(write=False)  # Or a change would be lost without a word.
        return array

    @property
    def type(self) -> Type | None:
        """Its type, or None if the text gives none; ``Module.typed`` fills it in."""
        return self._graph.listing.type_of(self._expr)

    @property
    def shape(self) -> tuple[Dim, ...] | None:
        """The shape of its tensor; None if its type is unknown or is not a tensor's."""
        return type_.shape if isinstance(type_ := self.type, TensorType) else None

    @property
    def dtype(self) -> str | None:
        """The data type of its tensor, such as ``"int8"``; None as for ``shape``."""
        return type_.dtype if isinstance(type_ := self.type, TensorType) else None

    @property
    def nbytes(self) -> int | None:
        """The size of its value; None if its type or one of its dims is not known."""
        return byte_size(self.type)

    @property
    def scale(self) -> Array | None:
        """The real size of one step of its integers: one float32, or one for each channel.

        It is what the ``qnn`` calls that make or use the value state; None if they state no scale,
        or two.
        """
        return found.arrays()[0] if (found := self._quantization) else None

    @property
    def zero_point(self) -> Array | None:
        """The integer that stands for 0, as an int32 array; None as for ``scale``."""
        return found.arrays()[1] if (found := self._quantization) else None

    @property
    def channel_axis(self) -> int | None:
        """The axis along which its ``scale`` or ``zero_point`` varies; None if they do not."""
        return found.channel_axis if (found := self._quantization) else None

    @property
    def _quantization(self) -> Quantization | None:
        from relayidx.graph.ports import TensorRef
        from relayidx.graph.quantization import quantization_of

        return quantization_of(TensorRef(self._typed)) if self._typed.dtype else None

    @property
    def _typed(self) -> Self:
        """The same node with the types that can be inferred."""
        from relayidx.interpret.inference import typed_graph

        return cast("Self", typed_graph(self._graph).node(self._expr))

    def attr(self, name: str) -> Any:
        """An attribute as it is printed, or else the operator's default."""
        from relayidx.graph.attributes import attribute

        return attribute(self._typed, name)

    @property
    def attrs(self) -> Attributes:
        """A read-only dict of the printed attributes. TVM leaves out those with their default."""
        return self._graph.listing.attrs_of(self._expr)

    @property
    def span(self) -> str | None:
        """The layer's name in the source framework, without ``:line:column``."""
        return self._graph.listing.span_of(self._expr)

    @property
    def text(self) -> str:
        """Its first line as TVM prints it; for a variable or a constant, how it is written."""
        return self._graph.listing.quote(self._expr) or str(self)

    # What it uses

    @property
    def operands(self) -> list[Node]:
        """One for each position. It is an error if the text does not show them all."""
        self._graph.require_operands(self._expr)
        return self._graph.nodes(self._expr.operands)

    def operand(self, name: str) -> Node:
        """An operand by TVM's name for it, or by the name of the called function's parameter."""
        from relayidx.ops import record_of

        operands, target = self.operands, self.target
        if target and (arguments := self._graph.links.arguments(self._expr)):
            operands = self._graph.nodes(arguments)
            names = {param.name or "": at for at, param in enumerate(target.params)}
        elif read := self._graph.relax_call(self._expr):
            names = read.positions
        else:
            names = record_of(self.operator).positions
        if names.get(name, len(operands)) < len(operands):
            return operands[names[name]]
        known = [each for each, at in names.items() if at < len(operands)]
        choices = f"it has {comma_list(known, 300)}" if known else "their names are not known"
        raise self._graph.listing.error(self._expr, f"{self} has no operand `{name}`; {choices}")

    @property
    def args(self) -> list[Key]:
        """The indices of the operands that have one; in Relax, the names of the bindings."""
        return self._graph.bound_operands(self._expr)

    @property
    def callee(self) -> Key | None:
        """The 5 of ``%5(%3)``."""
        if not isinstance(self._expr, ir.Call):
            return None
        return self._graph.label_of(self._expr.callee)

    @property
    def target(self) -> Function | None:
        """The function that a call runs, be it inline, let-bound, global or ``call_lowered``."""
        target = self._graph.links.target(self._expr)
        return self._graph.function(target) if target else None

    @property
    def symbol(self) -> str | None:
        """The name under which a code generator knows the function that a call runs."""
        if target := self.target:
            return target.symbol
        called = self._graph.links.called(self._expr)
        # Forums drop the @ of a global, but no operator has this prefix.
        if isinstance(called, ir.Name) and (called.is_global or called.text.startswith("tvmgen_")):
            return called.text.removeprefix("@")
        if isinstance(called, ir.Constant) and called.text.startswith('"'):  # A packed function.
            return called.text.strip('"')
        return None

    @property
    def scopes(self) -> list[Scope]:
        """A function's body, the branches of an ``if`` or a ``match``, or a block of lets."""
        node, nodes = self._graph.node, self._graph.nodes
        params = self._graph.links.params(self._expr)
        return [
            Scope(
                nodes(bound),
                [(node(let.var), node(let.value)) for let in scope.lets],
                node(scope.result) if scope.result else None,
                nodes(scope.unused),
            )
            for bound, scope in zip(params, self._expr.scopes, strict=True)
        ]

    @property
    def dependencies(self) -> list[Node]:
        """All that it directly needs: operands, callee, what its scopes compute, a let's value."""
        return self._graph.nodes(self._graph.links.dependencies(self._expr))

    @property
    def source(self) -> Node:
        """The node that really makes the value: through lets, tuples and their fields, and the
        parameters and results of functions that are called once."""
        self._graph.require_makers(found := self._graph.links.source(self._expr))
        return self._graph.node(found)

    # What uses it

    @property
    def uses(self) -> list[Use]:
        """Every place where it is used. Only dead code and the main function have none."""
        uses = self._graph.links.uses.get(self._expr, ())
        return [Use(self._graph.node(user), position) for user, position in uses]

    @property
    def users(self) -> list[Key]:
        """The indices of the nodes that have it as an operand or a callee, ascending.

        In Relax they are the names of the bindings, in the order of the text.
        """
        return self._graph.bound_users(self._expr)

    @property
    def is_output(self) -> bool:
        """Whether it is the result of the main function, or a field of that."""
        return self._expr in self._graph.outputs

    # Where it is

    @property
    def line(self) -> int:
        """The line in the user's own file."""
        return self._graph.listing.line_of(self._expr)

    @property
    def offload(self) -> str | None:
        """Its target, if the text is a report of ``tvmc --dump-offloads``."""
        return self._graph.listing.offload_of(self._expr)

    @property
    def owner(self) -> Node | None:
        """The function, ``if``, ``match`` or block of lets in whose scope it is written."""
        owner = self._graph.owners.of(self._expr).owner
        return self._graph.node(owner) if owner else None

    @property
    def parent(self) -> Function | None:
        """The nearest function in which it is written; None for a global one."""
        parent = self._graph.owners.of(self._expr).function
        return self._graph.function(parent) if parent else None

    @property
    def function(self) -> str | None:
        """The name of the global function in which it is written, such as ``"@main"``."""
        return self._graph.owners.of(self._expr).global_name


class Function(Node):
    """A global function, or one that is written inside another."""

    __slots__ = ()
    _expr: ir.FunctionExpr

    @property
    def params(self) -> list[Node]:
        """Its parameters. Those of a bare function or expression include its free variables."""
        return self._graph.nodes(self._graph.links.params(self._expr)[0])

    @property
    def result(self) -> Node | None:
        """The node that it returns, or None if the text stops before that."""
        result = self._expr.body.result
        return self._graph.node(result) if result else None

    @property
    def type_params(self) -> str:
        """Its type parameters, such as ``"[A, B]"``; empty unless it is generic."""
        return self._expr.type_params

    @property
    def symbol(self) -> str | None:
        """Its ``global_symbol``, or else its name as a global, without the @."""
        name = self.function if self.parent is None else None
        return self._attribute("global_symbol") or (name and name.removeprefix("@"))

    @property
    def compiler(self) -> str | None:
        """The code generator to which it is offloaded, if it is a partition."""
        return self._attribute("Compiler") or self._attribute("Codegen")

    @property
    def composite(self) -> str | None:
        """The name of the pattern that made it, if it is a composite."""
        return self._attribute("Composite")

    @property
    def calls(self) -> list[Node]:
        """The calls that are written in it, numbered or not, in the graph executor's order."""
        return self._graph.nodes(self._graph.owners.calls.get(self._expr, ()))

    @property
    def all_calls(self) -> list[Node]:
        """Its ``calls``, each after those of the function that it runs, at any depth."""
        return list(postorder(self.calls, lambda call: call.target.calls if call.target else ()))

    @property
    def callers(self) -> list[Node]:
        """The calls that run it."""
        return self._graph.nodes(self._graph.links.callers.get(self._expr, ()))

    def schedule(self, *, device: DeviceLike = None) -> list[Step]:
        """A Step for each of its ``calls``, with the bytes that are live while it runs."""
        from relayidx.graph.schedule import schedule, storage_of

        steps = schedule(self._typed, storage_of(device))
        return [replace(step, node=self._own(step.node)) for step in steps]

    def plan(self, *, align: int = 16, device: DeviceLike = None) -> Plan:
        """An offset in an arena, a multiple of ``align`` bytes, for each tensor of its calls.

        A ``device`` sizes the tensors by its precision, layout and padding.
        """
        from relayidx.graph.plan import plan
        from relayidx.graph.schedule import storage_of

        made = plan(self._typed, align, storage_of(device))
        return replace(made, buffers=[replace(e, node=self._own(e.node)) for e in made.buffers])

    def total_bytes(self, *, align: int = 16, device: DeviceLike = None) -> int | None:
        """The memory for its ``plan`` and those of the functions that it calls; None if unknown."""
        from relayidx.graph.plan import total_bytes
        from relayidx.graph.schedule import storage_of

        return total_bytes(self._typed, align, storage_of(device))

    def _own(self, typed: Node) -> Node:
        return self._graph.node(unwrap(typed)[1])

    def _attribute(self, key: str) -> str | None:
        value = self.attrs.get(key)
        return None if value is None else str(value)


class Graph:
    """A listing with the tables that are derived from it, and its Nodes."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.links = Links(listing)
        self.owners = Owners(self.links)
        self.names = Names(self.links, listing)
        self._nodes: dict[ir.Expr, Node] = {}
        self._relax_calls: dict[ir.Expr, RelaxCall] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.listing,)

    def with_listing(self, listing: Listing) -> Graph:
        """The graph of another listing of the same program and numbers. It shares the tables."""
        other = Graph(listing)
        other.links, other.owners, other.names = self.links, self.owners, self.names
        other._relax_calls = self._relax_calls
        return other

    def node(self, expr: ir.Expr) -> Node:
        node = self._nodes.get(expr)
        if node is None:
            expr = self.links.canonical(expr)
            made = Function(self, expr) if isinstance(expr, ir.FunctionExpr) else Node(self, expr)
            node = self._nodes.setdefault(expr, made)
        return node

    def nodes(self, exprs: Iterable[ir.Expr]) -> list[Node]:
        return [*map(self.node, exprs)]

    def function(self, expr: ir.FunctionExpr) -> Function:
        return cast(Function, self.node(expr))

    def relax_call(self, expr: ir.Expr) -> RelaxCall | None:
        """What the table of Relax's operators makes of a call of one."""
        if not (isinstance(expr, ir.Call) and isinstance(expr.callee, ir.RelaxOperator)):
            return None
        if expr not in self._relax_calls:
            from relayidx.ops.relax import UNKNOWN, read_call

            listing = cast("RelaxListing", self.listing)
            literals, keywords = listing.literals, listing.keywords.get(expr, [])
            found = (isinstance(e, ir.Constant) and literals.get(e.text) for e in expr.operands)
            values = [each.value if each else UNKNOWN for each in found]
            read = read_call(expr.callee.text, values, keywords, listing.attrs_of(expr))
            self._relax_calls[expr] = read._replace(row=None) if expr.is_cut else read
        return self._relax_calls[expr]

    def label_of(self, expr: ir.Expr) -> Key | None:
        """What the text calls a binding, whether or not it shows that."""
        return expr.key if isinstance(expr, ir.Missing) else self.listing.labels.get(expr)

    def labels(self, exprs: Iterable[ir.Expr]) -> list[Key]:
        """Those that some expressions have, each once: numbers ascending, names as written."""
        found = {key: expr.pos for expr in exprs if (key := self.label_of(expr)) is not None}
        return sorted(found, key=lambda key: key if isinstance(key, int) else found[key])

    def bound_operands(self, expr: ir.Expr) -> list[Key]:
        """Relax writes a tuple or a call in place, and its own operands then count."""
        labels = [*map(self.listing.labels.get, expr.operands)]
        if labels and None not in labels and not self.listing.hides_makers:  # The usual case.
            return cast("list[Key]", labels)
        found, pending = [], [expr]
        while pending:
            each = pending.pop()
            if each is expr or self.links.is_in_place(each):
                self.require_operands(each)
                pending += reversed(each.operands)
            elif (key := self.label_of(each)) is not None:
                found.append(key)
        return found

    def bound_users(self, expr: ir.Expr) -> list[Key]:
        def readers(each: ir.Expr) -> list[ir.Expr]:
            is_passed = each in named or (self.links.is_in_place(each) and self._is_operand(each))
            return self.links.consumers(each) if is_passed else []

        named = [expr, *self.listing.inner_names(expr)]
        users = [each for each in postorder(named, readers) if each not in named]
        for each in (expr, *users):
            self.require_makers(each)
        return self.labels(users)

    def _is_operand(self, expr: ir.Expr) -> bool:
        return any(position is not None for _, position in self.links.uses.get(expr, ()))

    def require_makers(self, expr: ir.Expr) -> None:
        if expr in self.listing.hides_makers:
            message = (
                f"{self.node(expr)} is in a function whose statements write into buffers, so the "
                "bindings do not show who makes a value; use a dump from before CallTIRRewrite"
            )
            raise self.listing.error(expr, message)

    def require_shown(self, expr: ir.Expr) -> None:
        if isinstance(expr, ir.Missing):
            message = f"{expr.text} is mentioned here, but the text does not show its binding"
            raise self.listing.error(expr, message)

    def require_operands(self, expr: ir.Expr) -> None:
        self.require_shown(expr)
        self.require_makers(expr)
        if expr.is_cut:
            message = f"the operands of {self.node(expr)} are cut short, so they are unknown"
            raise self.listing.error(expr, message)

    @cached_property
    def scales(self) -> Scales:
        from relayidx.graph.quantization import Scales

        return Scales(self.nodes(self.links.nodes))

    @cached_property
    def outputs(self) -> set[ir.Expr]:
        """The main function's result or, if that is a tuple, its fields at any depth."""
        links = self.links
        result = links.main and links.main.body.result

        def fields(expr: ir.Expr) -> list[ir.Expr]:
            parts = links.operands(expr) if isinstance(expr, ir.Tuple) else []
            return [*map(value, parts)]

        def value(expr: ir.Expr) -> ir.Expr:
            """In Relax, `gv = lv5` is the output itself, unless it names a tuple."""
            behind, is_named = links.through_lets(expr), isinstance(self.label_of(expr), str)
            return expr if is_named and not isinstance(behind, ir.Tuple) else behind

        starts = [value(links.canonical(result))] if result else []
        return {expr for expr in postorder(starts, fields) if not isinstance(expr, ir.Tuple)}


def unwrap(node: Node) -> tuple[Graph, ir.Expr]:
    """What a Node stands for. This is for code that builds or prints programs."""
    return node._graph, node._expr  # noqa: SLF001

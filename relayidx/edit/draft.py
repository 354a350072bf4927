"""A copy of a program that can be changed in place, and then becomes a Module of its own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count

from relayidx.edit.tvm_parser import dims_in, references_in, without_copies
from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.edges import all_exprs, children, values_in
from relayidx.ir.numbering import Numbering, Statement
from relayidx.ir.renumber import number
from relayidx.ir.rewrite import Rewrite
from relayidx.ir.types import TensorType, TupleType, spell_tuple
from relayidx.ops import Fact, facts_of
from relayidx.ops.arrays import Array
from relayidx.tensors import tvm_dtype
from relayidx.text.comments import Info, split_comment
from relayidx.text.listing import Listing
from relayidx.text.metadata import EMPTY, Metadata


class Draft:
    """The one way to change a program. Nodes that survive keep their numbers; new ones get spares.

    It copies the module's program, or another ``program`` that is made of the module's expressions.
    """

    def __init__(self, module: Module, program: ir.Program | None = None) -> None:
        self._graph = graph = graph_of(module)
        graph.listing.require_relay("changing or cutting a model")
        copy = Rewrite(program or graph.listing.program, lambda _, new: new)
        self._program, self._copies = copy.program, copy.nodes
        self._main = copy.nodes.get(program.functions["@main"] if program else graph.links.main)  # type: ignore[arg-type]
        self._inputs = {*graph.links.params(graph.links.main)[0]} if graph.links.main else set()
        self._indices = copy.carried(graph.listing.numbering.index)
        self._replaced: dict[ir.Expr, ir.Expr] = {}
        self._formers: dict[ir.Expr, ir.Expr] = {}
        self._read_again: set[ir.Expr] = set()
        self._inlined: set[ir.Expr] = set()
        self._is_linked = False
        self._weights: dict[str, Array] = {}

    # The copies of the original's nodes

    def written(self, node: Node) -> ir.Expr:
        """The copy of a node. As an operand, it stands for whatever is put in that node's place."""
        return self.copy_of(unwrap(node)[1])

    def copy_of(self, expr: ir.Expr) -> ir.Expr:
        return self._copies[expr]

    def has(self, expr: ir.Expr) -> bool:
        return expr in self._copies

    def expr(self, node: Node) -> ir.Expr:
        """What stands for a node of the original by now."""
        return self.resolved(self.written(node))

    def former(self, node: Node) -> ir.Expr:
        """An operand that is the node itself, even once something is put in its place."""
        self._formers[marker := ir.Leaf(0, "")] = self.written(node)
        self._read_again.add(self.written(node))
        return marker

    def origin(self, expr: ir.Expr) -> Node | None:
        """The node of which an expression is a copy."""
        return self._graph.node(self._origins[expr]) if expr in self._origins else None

    def is_new(self, expr: ir.Expr) -> bool:
        return expr not in self._origins and expr not in self._formers

    def is_input(self, node: Node) -> bool:
        return unwrap(node)[1] in self._inputs

    @cached_property
    def _origins(self) -> dict[ir.Expr, ir.Expr]:
        return {new: old for old, new in self._copies.items()}

    @cached_property
    def _spellings(self) -> dict[Node, list[ir.Expr]]:
        """A weight is written anew at each use, and a variable at each declaration."""
        found = defaultdict(list)
        for old, new in self._copies.items():
            if isinstance(old, ir.Constant | ir.Var):
                found[self._graph.node(old)].append(new)
        return found

    def _all_of(self, node: Node) -> list[ir.Expr]:
        return self._spellings.get(self._graph.node(unwrap(node)[1])) or [self.written(node)]

    # Changes

    def put(self, node: Node, new: ir.Expr) -> None:
        """Make the users of a node read ``new``. A new call takes the number that becomes free."""
        for old in self._all_of(node):
            self.substitute(old, new, takes_number=self.is_new(new) and old not in self._read_again)

    def substitute(self, old: ir.Expr, new: ir.Expr, *, takes_number: bool = True) -> None:
        self._replaced[old] = new
        if takes_number and old in self._indices and not isinstance(new, ir.Leaf):
            self._indices.setdefault(new, self._indices.pop(old))

    def set_attributes(self, call: Node, text: str) -> None:
        expr = self.written(call)
        assert isinstance(expr, ir.Call)
        expr.attrs = text

    def set_type(self, variable: Node, type_: TensorType) -> None:
        for expr in self._all_of(variable):
            expr.comment = str(split_comment(expr.comment)._replace(type=str(type_)))
            if isinstance(expr, ir.Var):
                expr.annotation = str(type_)

    def set_weight(self, weight: Node, array: Array) -> None:
        self._weights[str(weight)] = array
        self.set_type(weight, TensorType(array.shape, tvm_dtype(array.dtype)))

    def new_weight(self, array: Array, pos: int) -> ir.Constant:
        """A constant for an array, with an entry of its own in the metadata."""
        self._weights[name := f"meta[relay.Constant][{next(self._spare_slots)}]"] = array
        type_ = TensorType(array.shape, tvm_dtype(array.dtype))
        return ir.Constant(pos, name, str(Info(type=str(type_))))

    @cached_property
    def _spare_slots(self) -> Iterator[int]:
        taken = re.findall(r"meta\[relay\.Constant\]\[(\d+)\]", self._text)
        return count(max(map(int, taken), default=-1) + 1)

    @cached_property
    def _text(self) -> str:
        return self._graph.listing.printed().text()

    @property
    def lacks_metadata(self) -> bool:
        """Whether the original refers to metadata, and has none."""
        return not self._graph.listing.metadata and bool(references_in(self._text))

    def array_of(self, expr: ir.Expr) -> Array | None:
        """The value that a constant has by now, if the text holds that."""
        if not isinstance(expr, ir.Constant):
            return None
        return self._weights.get(expr.text, self._graph.listing.value_of(expr))

    def inline(self, function: Function) -> None:
        """For a function without lets that is called once. Its result takes the call's number."""
        call = flow.only_call(function)
        assert call and function.result and not function.scopes[0].lets
        for param, argument in flow.passed_by(call):
            self._replaced[self.expr(param)] = self.expr(argument)
        self._inlined.add(self.expr(function))
        self.substitute(self.expr(call), self.expr(function.result))

    def return_also(self, function: Function, extras: Mapping[Node, ir.Expr]) -> list[ir.Expr]:
        """Add results to a function that is called once, and give them as its caller sees them."""
        own, caller = self.expr(function), flow.only_call(function)
        assert caller and function.result and isinstance(own, ir.FunctionExpr) and own.body.result
        old, result = self.expr(caller), self.resolved(own.body.result)
        assert isinstance(old, ir.Call)
        # Code generators expect a flat tuple.
        results = result.args if isinstance(result, ir.Tuple) else (result,)
        is_tuple, type_ = isinstance(result, ir.Tuple), function.result.type
        own.body.result = ir.Tuple(result.pos, (*results, *extras.values()))
        # TVM does not infer the result of a global before it types the call.
        own_types = type_.fields if is_tuple and isinstance(type_, TupleType) else (type_,)
        types = [*own_types, *(node.type for node in extras)]
        own.returns = "" if None in types else spell_tuple([*map(str, types)])
        own.comment = old.callee.comment = ""
        for variable in (use.user for use in function.uses if use.user.name is not None):
            if isinstance(name := self.expr(variable), ir.Var):
                name.annotation = name.comment = ""
        call = ir.Call(old.pos, old.callee, old.args, old.attrs)
        fields = [ir.GetItem(old.pos, call, at) for at in range(len(results) + len(extras))]
        self.substitute(
            old, ir.Tuple(old.pos, (*fields[: len(results)],)) if is_tuple else fields[0]
        )
        return [*fields[len(results) :]]

    def resolved(self, expr: ir.Expr) -> ir.Expr:
        """What an operand stands for by now."""
        passed: dict[ir.Expr, None] = {}
        while expr in self._replaced:
            if expr in passed:
                node = self._graph.node(self._origins[expr])
                raise flow.error_at(node, f"{node} is replaced by a node that it replaces")
            passed[expr], expr = None, self._replaced[expr]
        self._replaced.update(dict.fromkeys(passed, expr))  # A chain of removals is walked once.
        return self._formers.get(expr, expr)

    # The result

    def linked(self) -> ir.Program:
        """The program with all changes made. No further one may follow."""
        if not self._is_linked:
            definitions = [e for e in self._program.definitions if e.value not in self._inlined]
            self._program = replace(self._program, definitions=definitions)
            if self._program.body:
                self._relink_scope(self._program.body)
            functions = self._program.functions.values()
            self._relink([*values_in(self._program.body)] if self._program.body else [*functions])
        self._is_linked = True
        return self._program

    def finished(
        self, kept: Iterable[ir.Expr] = (), *, number_result: bool = True
    ) -> tuple[Module, dict[ir.Expr, Node]]:
        """The new module, and the node of each expression. ``kept`` stay even if unused.

        TVM gives a result no number; with ``number_result``, one that had a number keeps it.
        """
        graph, top = self._graph, self._main.scopes[0] if self._main else self._program.body
        if top:
            top.unused += kept
        numbering = _with_numbers(number(program := self.linked()), self._indices, graph)
        for scope in numbering.statements:
            _keep_numbers(
                scope, numbering, self._indices, of_result=number_result or scope is not top
            )
        listing = replace(
            graph.listing, program=program, numbering=numbering, inferred={}, is_checked=False
        )
        if listing.metadata or self._weights:
            metadata = (listing.metadata or Metadata(EMPTY)).with_constants(self._weights)
            listing.metadata = _needed_by(listing, metadata)
        made = Graph(listing)
        return Module(made), {expr: made.node(expr) for expr in all_exprs(program)}

    def _relink(self, pending: list[ir.Expr]) -> None:
        seen = set(pending)
        while pending:
            expr = pending.pop()
            if isinstance(expr, ir.Operation):
                expr.args = tuple(map(self.resolved, expr.args))
            if isinstance(expr, ir.Call):
                expr.callee = self.resolved(expr.callee)
            for scope in expr.scopes:
                self._relink_scope(scope)
            pending += (fresh := set(children(expr)) - seen)
            seen |= fresh

    def _relink_scope(self, scope: ir.Body) -> None:
        scope.lets = [let for let in scope.lets if let.value not in self._inlined]
        for let in scope.lets:
            let.value = self.resolved(let.value)
        scope.result = scope.result and self.resolved(scope.result)
        scope.unused = [self.resolved(each) for each in scope.unused]


def _needed_by(listing: Listing, metadata: Metadata) -> Metadata:
    """New metadata for a changed program, so that no weight outlives the call that read it."""
    for expr in listing.exprs:
        if isinstance(expr, ir.Call) and expr.attrs and Fact.HOLDS_OPERANDS in facts_of(expr.op):
            expr.attrs = without_copies(expr.attrs)
    text = listing.printed().text(listing.metadata, omits_metadata=True)
    return metadata.keeping({*references_in(text), *dims_in(text)})


def _with_numbers(numbering: Numbering, written: Mapping[ir.Expr, int], old: Graph) -> Numbering:
    """TVM's order of lines, which its parser can follow, with the user's numbers."""
    spares = count(max(map(int, [*old.names.by_index, *old.names.missing]), default=-1) + 1)
    numbering.index = {e: written[e] if e in written else next(spares) for e in numbering.index}
    return numbering


def _keep_numbers(
    scope: ir.Body, numbering: Numbering, written: Mapping[ir.Expr, int], *, of_result: bool
) -> None:
    """TVM numbers no result and no let's value, but its parser reads `%3 = abs(%2); %3`."""

    def kept(value: ir.Expr | None) -> list[ir.Expr]:
        if not isinstance(value, ir.Operation) or value not in written or value in numbering.index:
            return []
        numbering.index[value] = written[value]
        return [value]

    lines: list[Statement] = []
    for line in numbering.statements[scope]:
        lines += [*(kept(line.value) if isinstance(line, ir.LetBinding) else []), line]
    numbering.statements[scope] = [*lines, *(kept(scope.result) if of_result else [])]

"""A copy of a program that can be changed in place, and then becomes a Module of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.edges import all_exprs, children
from relayidx.ir.numbering import Numbering
from relayidx.ir.renumber import number
from relayidx.ir.rewrite import Rewrite
from relayidx.ir.types import TupleType, spell_tuple


class Draft:
    """Every node that survives keeps its number, and new ones take spare numbers."""

    def __init__(self, module: Module) -> None:
        self._graph = graph_of(module)
        copy = Rewrite(self._graph.listing.program, lambda _, new: new)
        self._program, self._copies = copy.program, copy.nodes
        self._indices = copy.carried(self._graph.listing.numbering.index)
        self._replaced: dict[ir.Expr, ir.Expr] = {}
        self._inlined: set[ir.Expr] = set()

    def expr(self, node: Node) -> ir.Expr:
        """What stands for a node of the original by now."""
        return self._resolved(self._copies[unwrap(node)[1]])

    def inline(self, function: Function) -> None:
        """For a function without lets that is called once. Its result takes the call's number."""
        call = flow.only_call(function)
        assert call and function.result and not function.scopes[0].lets
        for param, argument in zip(function.params, flow.arguments_of(call) or (), strict=True):
            self._replaced[self.expr(param)] = self.expr(argument)
        self._inlined.add(self.expr(function))
        self._replace(self.expr(call), self.expr(function.result))

    def bypass(self, node: Node, operand: Node) -> None:
        self._replaced[self.expr(node)] = self.expr(operand)

    def return_also(self, function: Function, extras: Mapping[Node, ir.Expr]) -> list[ir.Expr]:
        """Add results to a function that is called once, and give them as its caller sees them."""
        own, caller = self.expr(function), flow.only_call(function)
        assert caller and function.result and isinstance(own, ir.Function) and own.body.result
        old, result = self.expr(caller), self._resolved(own.body.result)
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
        self._replace(old, ir.Tuple(old.pos, (*fields[: len(results)],)) if is_tuple else fields[0])
        return [*fields[len(results) :]]

    def _replace(self, old: ir.Expr, new: ir.Expr) -> None:
        self._replaced[old] = new
        if old in self._indices:
            self._indices.setdefault(new, self._indices.pop(old))

    def _resolved(self, expr: ir.Expr) -> ir.Expr:
        while expr in self._replaced:
            expr = self._replaced[expr]
        return expr

    def finished(self, kept: Iterable[ir.Expr] = ()) -> tuple[Module, dict[ir.Expr, Node]]:
        """The new module, and the node of each expression. ``kept`` stay even if unused."""
        program, graph = self._program, self._graph
        main = graph.links.main and self._copies.get(graph.links.main)
        top = main.scopes[0] if main else program.body
        if top:
            top.unused += kept
        definitions = [each for each in program.definitions if each.value not in self._inlined]
        program = replace(program, definitions=definitions)
        if program.body:
            self._relink_scope(program.body)
        for function in program.top_functions:
            self._relink(function)
        numbering = with_numbers(number(program), self._indices, graph)
        if top:
            keep_number_of_result(top, numbering, self._indices)
        untyped = replace(graph.listing, inferred={}, is_checked=False)
        made = Graph(replace(untyped, program=program, numbering=numbering))
        return Module(made), {expr: made.node(expr) for expr in all_exprs(program)}

    def _relink(self, start: ir.Expr) -> None:
        pending, seen = [start], {start}
        while pending:
            expr = pending.pop()
            if isinstance(expr, ir.Operation):
                expr.args = tuple(map(self._resolved, expr.args))
            if isinstance(expr, ir.Call):
                expr.callee = self._resolved(expr.callee)
            for scope in expr.scopes:
                self._relink_scope(scope)
            pending += (fresh := set(children(expr)) - seen)
            seen |= fresh

    def _relink_scope(self, scope: ir.Scope) -> None:
        scope.lets = [let for let in scope.lets if let.value not in self._inlined]
        for let in scope.lets:
            let.value = self._resolved(let.value)
        scope.result = scope.result and self._resolved(scope.result)
        scope.unused = [self._resolved(each) for each in scope.unused]


def with_numbers(numbering: Numbering, written: Mapping[ir.Expr, int], old: Graph) -> Numbering:
    """TVM's order of lines, which its parser can follow, with the user's numbers."""
    spare = max([*old.names.by_index, *old.names.missing], default=-1) + 1
    numbering.index = {e: written.get(e, spare + i) for i, e in enumerate(numbering.index)}
    return numbering


def keep_number_of_result(
    body: ir.Scope, numbering: Numbering, written: Mapping[ir.Expr, int]
) -> None:
    """TVM's printer gives a result no number, but its parser reads `%3 = abs(%2); %3`."""
    result = body.result
    if isinstance(result, ir.Operation) and result in written and result not in numbering.index:
        numbering.statements[body].append(result)
        numbering.index[result] = written[result]

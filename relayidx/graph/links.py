"""The edges between a program's nodes, and their owners. Each table is made when first needed.

The text writes some things many times that are one node: a global, a weight, a variable that is
declared twice. Everything here speaks of the one expression that stands for them, the *canonical*.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from relayidx.ir.edges import declared_by, params_of
from relayidx.ir.nodes import (
    Alias,
    Body,
    Call,
    Constant,
    Elided,
    Expr,
    FunctionExpr,
    GetItem,
    Leaf,
    Let,
    Name,
    Tuple,
    Var,
)
from relayidx.ir.walk import Steps, postorder, run
from relayidx.text.listing import Listing

# The first operand of these is what they run.
_LOWERED_CALLS = (
    "call_lowered",
    "vm.invoke_tvm_op",
    "call_tir",
    "call_tir_inplace",
    "call_tir_with_grad",
    "dist.call_tir",
    "dist.call_tir_local_view",
    "call_dps_packed",
    "call_inplace_packed",
    "call_packed",
    "call_pure_packed",
)


class Links:
    """The tables of what each of a listing's expressions needs or calls, and of what uses it."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.program, self.numbering = listing.program, listing.numbering
        self.globals = listing.program.functions
        self._runs_as_written = listing.language == "Relax"
        self.through_lets = Resolver(self.behind_let)
        self.through_tuples = Resolver(self.behind_let, self.operands)
        self.source = Resolver(self._behind_let_or_call, self.operands)

    @property
    def exprs(self) -> list[Expr]:
        """Every expression as it is written, canonical or not."""
        return self._listing.exprs

    # Edges

    def canonical(self, expr: Expr) -> Expr:
        """The one expression that stands for all mentions of a variable, a global or a weight."""
        if not isinstance(expr, Leaf):
            return expr
        if isinstance(expr, Var):
            return expr.first
        if isinstance(expr, Name):
            return self.globals.get(expr.text, expr)
        return self._weights[expr.text] if isinstance(expr, Constant) and expr.is_stored else expr

    @cached_property
    def _weights(self) -> dict[str, Expr]:
        stored = (e for e in self.exprs if isinstance(e, Constant) and e.is_stored)
        # The last one wins: the first in the text of those that have a comment.
        ranked = sorted(stored, key=lambda each: (bool(each.comment), -each.pos))
        return {each.text: each for each in ranked}

    def operands(self, expr: Expr) -> list[Expr]:
        return [*map(self.canonical, expr.operands)]

    def callee(self, expr: Expr) -> Expr | None:
        """What is called, unless it is only a name, as an operator is."""
        callee = self.canonical(expr.callee) if isinstance(expr, Call) else None
        return None if isinstance(callee, Name) else callee

    def dependencies(self, expr: Expr) -> list[Expr]:
        if isinstance(expr, Leaf):
            return self._let_values.get(expr, [])
        found = self.operands(expr)
        if callee := self.callee(expr):
            found.append(callee)
        for scope in expr.scopes:
            found += self._computed_in(scope)
        return found

    def _computed_in(self, scope: Body) -> Iterator[Expr]:
        written = (*(let.var for let in scope.lets), scope.result, *scope.unused)
        return (self.canonical(expr) for expr in written if expr)

    def params(self, expr: Expr) -> list[list[Var]]:
        """The parameters of each of its scopes. The main function's include free variables."""
        found = [[var.first for var in variables] for variables in params_of(expr)]
        return [found[0] + self.free_variables] if expr is self.main else found

    @cached_property
    def nodes(self) -> list[Expr]:
        """All nodes, each after its dependencies, in the order in which the program runs them."""

        def parts(expr: Expr) -> list[Expr]:
            if not expr.scopes:
                return self.dependencies(expr)
            params = (var for each in self.params(expr) for var in each)
            scopes = expr.scopes if self._runs_as_written else ()
            lines = (e for s in scopes for e in self.numbering.statements[s] if isinstance(e, Expr))
            return [*params, *self.operands(expr), *lines, *self.dependencies(expr)]

        body = self.program.body
        others = self._computed_in(body) if body else self.globals.values()
        return list(postorder([*filter(None, [self.main]), *others], parts))

    @cached_property
    def uses(self) -> dict[Expr, list[tuple[Expr, int | None]]]:
        """The users of each node, with the position of the operand if it is one."""
        uses: dict[Expr, list[tuple[Expr, int | None]]] = defaultdict(list)
        for user in self.nodes:
            is_cut = False  # Behind dots, an operand's position is not known.
            for position, operand in enumerate(self.operands(user)):
                uses[operand].append((user, None if is_cut else position))
                is_cut = is_cut or isinstance(operand, Elided)
            results = (self.canonical(scope.result) for scope in user.scopes if scope.result)
            for used in (self.callee(user), *self._let_values.get(user, ()), *results):
                if used:
                    uses[used].append((user, None))
        return dict(uses)

    def consumers(self, expr: Expr) -> list[Expr]:
        """What has it as an operand or a callee. A let's value with no number goes by its name."""
        uses = self.uses.get(expr, [])
        if self.is_in_place(expr):
            names = (user for user, _ in uses if isinstance(user, Var))
            uses = uses + [use for name in names for use in self.uses.get(name, ())]
        return [*dict.fromkeys(user for user, at in uses if at is not None or _is_flat(user))]

    @cached_property
    def dependants(self) -> dict[Expr, list[Expr]]:
        dependants: dict[Expr, list[Expr]] = defaultdict(list)
        for expr in self.nodes:
            for needed in self.dependencies(expr):
                dependants[needed].append(expr)
        return dict(dependants)

    def is_in_place(self, expr: Expr) -> bool:
        """Whether it is written out without a number, as a result or a let's value is."""
        return not isinstance(expr, Leaf) and expr not in self._listing.labels

    @cached_property
    def constructors(self) -> set[str]:
        return {name for each in self.program.definitions for name in each.constructors}

    # Lets

    @cached_property
    def _let_values(self) -> dict[Expr, list[Expr]]:
        """The values of each variable. TVM prints one that is bound twice, as malformed."""
        values: dict[Expr, list[Expr]] = defaultdict(list)
        for scope in self.numbering.statements:
            for let in scope.lets:
                values[let.var.first].append(self.canonical(let.value))
        return dict(values)

    @cached_property
    def redeclared(self) -> set[Expr]:
        return {e.original for e in self.exprs if isinstance(e, Var) and e.original}

    def behind_let(self, expr: Expr) -> Expr | None:
        """The value that ``expr`` merely names, if it is a let, its variable, or an alias."""
        if isinstance(expr, Alias):
            return self.canonical(expr.args[0])
        if isinstance(expr, Let):
            return expr.body.result and self.canonical(expr.body.result)
        values = self._let_values.get(expr) if isinstance(expr, Var) else None
        return values[0] if values and expr not in self.redeclared else None

    # Calls

    def called(self, expr: Expr) -> Expr | None:
        """What a call runs: a function, a name, or a value that the text does not settle."""
        if not isinstance(expr, Call):
            return None
        written = expr.args[0] if _is_lowered(expr) else expr.callee
        return written if isinstance(written, Name) else self._resolved(written)

    def target(self, expr: Expr) -> FunctionExpr | None:
        called = self.called(expr)
        target = called and self.canonical(called)
        return target if isinstance(target, FunctionExpr) else None

    def arguments(self, call: Expr) -> list[Expr] | None:
        """What a call passes for each parameter of its target, if the text shows that."""
        target, carrier = self.target(call), call
        if isinstance(call, Call) and _is_lowered(call):
            is_packed = call.op == "call_lowered" and len(call.args) == 2
            carrier = self._resolved(call.args[1]) if is_packed else call
            if not isinstance(carrier, Tuple):
                return None
        if target is None or carrier.is_cut or len(carrier.operands) != len(target.params):
            return None
        return self.operands(carrier)

    @cached_property
    def callers(self) -> dict[Expr, list[Expr]]:
        callers: dict[Expr, list[Expr]] = defaultdict(list)
        for expr in self.nodes:
            if target := self.target(expr):
                callers[target].append(expr)
        return dict(callers)

    @cached_property
    def only_calls(self) -> dict[Expr, Expr]:
        """The call of each function that has one, and is not passed on to be called elsewhere."""
        passed: set[Expr | None] = {self.main}
        for expr in self.nodes:
            if not isinstance(expr, Alias | Let):
                results = (scope.result for scope in expr.scopes if scope.result)
                operands = expr.operands[1:] if _is_lowered(expr) else expr.operands
                passed.update(map(self._resolved, (*operands, *results)))
        return {
            function: call
            for function, (call, *others) in self.callers.items()
            if not others and function not in passed and self.arguments(call) is not None
        }

    @cached_property
    def _across_calls(self) -> dict[Expr, Expr]:
        """For ``only_calls``, the argument of each parameter and the result of each call."""
        behind: dict[Expr, Expr] = {}
        for function, call in self.only_calls.items():
            pairs = zip(self.params(function)[0], self.arguments(call) or (), strict=True)
            behind.update(pair for pair in pairs if pair[0] not in self.redeclared)
            if result := function.scopes[0].result:
                behind[call] = self.canonical(result)
        return behind

    def _behind_let_or_call(self, expr: Expr) -> Expr | None:
        return self.behind_let(expr) or self._across_calls.get(expr)

    def _resolved(self, expr: Expr) -> Expr:
        return self.through_lets(self.canonical(expr))

    # The main function

    @cached_property
    def main(self) -> FunctionExpr | None:
        """The function that a run starts with.

        ``@main`` or the only function. A bare expression is the body of a made-up one.
        """
        if body := self.program.body:
            return (
                body.result if isinstance(body.result, FunctionExpr) else FunctionExpr(0, (), body)
            )
        if len(self.globals) == 1:
            return next(iter(self.globals.values()))
        return self.globals.get("@main")

    @cached_property
    def free_variables(self) -> list[Var]:
        """The variables that a bare function or expression uses without declaring them."""
        body, exprs = self.program.body, self.exprs
        if not body:
            return []
        declared = {var for expr in exprs if expr.scopes for var in declared_by(expr)}
        declared.update(let.var for let in body.lets)
        mentioned = (*exprs, *self.numbering.statements[body])
        free = dict.fromkeys(e for e in mentioned if isinstance(e, Var) and e not in declared)
        return sorted(free, key=lambda var: var.pos)


class Ownership(NamedTuple):
    """The nearest node with a scope, the nearest function, and the name of the global."""

    owner: Expr | None = None
    function: FunctionExpr | None = None
    global_name: str | None = None

    def inside(self, owner: Expr) -> Ownership:
        """The ownership of what is written in ``owner``, whose own ownership this is."""
        function = owner if isinstance(owner, FunctionExpr) else self.function
        return Ownership(owner, function, self.global_name)


class Owners:
    """The table of the scope, the function and the global in which each node is written."""

    def __init__(self, links: Links) -> None:
        self._links = links

    def of(self, expr: Expr) -> Ownership:
        if expr in self._of_lines:
            return self._of_lines[expr]
        for user, position in self._links.uses.get(expr, ()):  # A constant is with its first user.
            outer = self._of_lines.get(user, Ownership())
            return outer.inside(user) if position is None and user.scopes else outer
        return Ownership()

    @cached_property
    def calls(self) -> dict[Expr | None, list[Expr]]:
        """The calls that are written in each function."""
        calls: dict[Expr | None, list[Expr]] = defaultdict(list)
        for expr in self._links.nodes:
            if isinstance(expr, Call):
                calls[self.of(expr).function].append(expr)
        return dict(calls)

    @cached_property
    def _of_lines(self) -> dict[Expr, Ownership]:
        links = self._links
        found: dict[Expr, Ownership]
        found = {f: Ownership(global_name=name) for name, f in links.globals.items()}
        if (body := links.program.body) and (main := links.main):
            # Lines that stand before a bare function count as its own.
            before = () if body is main.body else self._written_in(body)
            found = dict.fromkeys([*before, *links.free_variables], Ownership().inside(main))
            found[main] = Ownership()
        owners = [expr for expr in found if expr.scopes]
        for owner in owners:  # Grows as it goes.
            written = [expr for scope in owner.scopes for expr in self._written_in(scope)]
            found.update(dict.fromkeys([*declared_by(owner), *written], found[owner].inside(owner)))
            owners += [expr for expr in written if expr.scopes]
        return found

    def _written_in(self, scope: Body) -> Iterator[Expr]:
        lines = self._links.numbering.statements[scope]
        yield from (line for line in lines if isinstance(line, Expr))
        yield from (let.var for let in scope.lets)
        in_place = (*(let.value for let in scope.lets), scope.result)
        yield from (expr for expr in in_place if expr and self._links.is_in_place(expr))


class Resolver:
    """A function that follows a chain of lets, fields or calls to its end.

    It steps ``behind`` a node until it cannot, and remembers the way, so long chains stay linear.
    Given ``operands``, a projection of what turns out to be a tuple leads on to that field.
    """

    def __init__(
        self,
        behind: Callable[[Expr], Expr | None],
        operands: Callable[[Expr], list[Expr]] | None = None,
    ) -> None:
        self._behind = behind
        self._operands = operands
        self._ends: dict[Expr, Expr] = {}
        self._fields: dict[Expr, list[Expr]] = {}

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self._ends:
            run(self._follow(expr))
        return self._ends[expr]

    def _follow(self, expr: Expr) -> Steps:
        if expr in self._ends:
            return
        self._ends[expr] = expr  # For now, so that a recursive function's chain ends.
        behind = self._behind(expr)
        if self._operands and isinstance(expr, Tuple) and not expr.is_cut:
            self._fields[expr] = self._operands(expr)
        elif self._operands and isinstance(expr, GetItem):
            (whole,) = self._operands(expr)
            yield self._follow(whole)
            fields = self._fields.get(self._ends[whole], [])
            behind = fields[expr.field] if expr.field < len(fields) else None
        if behind:
            yield self._follow(behind)
            self._ends[expr] = self._ends[behind]


def _is_flat(user: Expr) -> bool:
    """Whether it can use a node only as an operand or a callee."""
    return not user.scopes and not isinstance(user, Var)


def _is_lowered(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.op in _LOWERED_CALLS and bool(expr.args)

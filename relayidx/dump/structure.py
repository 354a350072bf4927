"""How a dump's nodes hang together. Each fact is worked out when first needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from relayidx.errors import RelayIdxError, shortened
from relayidx.ir.nodes import Alias, Call, Expr, Function, Leaf, Let, Missing, Name, Scope, Var
from relayidx.ir.walk import all_nodes, children, declared_by, inputs_of
from relayidx.text.reader import Parsed

LOWERED_CALLS = ("call_lowered", "vm.invoke_tvm_op")  # Their first operand is what they run.


class Structure(Parsed):
    @cached_property
    def by_index(self) -> dict[int, Expr]:
        return {index: node for node, index in self.numbering.index.items()}

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every node, after all that it is made of."""
        return list(all_nodes(self.program))

    @cached_property
    def missing(self) -> dict[int, Missing]:
        return {node.index: node for node in self.nodes if isinstance(node, Missing)}

    @cached_property
    def users(self) -> dict[Expr, list[Expr]]:
        """The nodes that have each node as an operand or a callee."""
        users: dict[Expr, list[Expr]] = defaultdict(list)
        for node in self.nodes:
            for used in dict.fromkeys(inputs_of(node)):
                users[used].append(node)
        return dict(users)

    @cached_property
    def let_values(self) -> dict[Expr, Expr]:
        lets = (let for scope in self.numbering.statements for let in scope.lets)
        return {let.var.first: let.value for let in lets}

    def consumers(self, node: Expr) -> list[Expr]:
        """The users of ``node`` or, if it is a let's value without a number, of its variable."""
        names = [node, *self.let_names.get(node, ())] if self.is_in_place(node) else [node]
        return [user for name in names for user in self.users.get(name, ())]

    @cached_property
    def let_names(self) -> dict[Expr, list[Expr]]:
        names: dict[Expr, list[Expr]] = defaultdict(list)
        for var, value in self.let_values.items():
            names[value].append(var)
        return names

    def dependencies(self, node: Expr) -> tuple[Expr, ...]:
        """What ``node`` is computed from: operands, callee, bodies, and a let variable's value."""
        return (self.let_values[node],) if node in self.let_values else children(node)

    def value_of(self, node: Expr) -> Expr:
        """``node``, seen through let variables, lets and aliases."""
        passed: dict[Expr, None] = {}
        while node not in passed:
            passed[node] = None
            if isinstance(node, Alias):
                node = node.args[0]
            elif isinstance(node, Let) and node.body.result:
                node = node.body.result
            else:
                node = self._values.get(node) or self.let_values.get(node, node)
        self._values.update(dict.fromkeys(passed, node))  # Keeps long chains of lets linear.
        return node

    @cached_property
    def _values(self) -> dict[Expr, Expr]:
        return {}

    @cached_property
    def main(self) -> Function:
        """``@main`` or the only function; a bare expression is a function of its free variables."""
        if body := self.program.body:
            declared = {var for node in self.nodes for var in declared_by(node)}
            declared.update(let.var for let in body.lets)
            free = [n for n in self.nodes if isinstance(n, Var) and n not in declared]
            free += [s for s in self.numbering.statements[body] if isinstance(s, Var)]
            params = tuple(sorted(dict.fromkeys(free), key=lambda var: var.pos))
            inner = body.result
            if not isinstance(inner, Function):
                return Function(0, params, body)
            if not params:
                return inner
            whole = Function(inner.pos, (*inner.params, *params), inner.body, inner.attrs)
            whole.returns = inner.returns
            return whole
        functions = self.program.functions
        if "@main" not in functions and len(functions) != 1:
            listed = shortened(", ".join(functions), 200) or "no function"
            raise RelayIdxError(f"{self.source.name} has no @main; it defines {listed}")
        return functions.get("@main") or next(iter(functions.values()))

    @cached_property
    def has_main(self) -> bool:
        functions = self.program.functions
        return bool(self.program.body) or "@main" in functions or len(functions) == 1

    @cached_property
    def homes(self) -> dict[Expr, tuple[Scope, str | None]]:
        """The scope in which each node is written, and the global function around it."""
        homes: dict[Expr, tuple[Scope, str | None]] = {}
        pending: list[tuple[Scope, str | None]] = []
        if self.program.body:
            pending.append((self.program.body, None))
        for name, function in self.program.functions.items():
            homes.update(dict.fromkeys([function, *function.params], (function.body, name)))
            pending.append((function.body, name))
        while pending:
            scope, owner = pending.pop()
            for node in self._written_in(scope):
                homes[node] = (scope, owner)
                for inner in node.scopes:
                    homes.update(dict.fromkeys(declared_by(node), (inner, owner)))
                    pending.append((inner, owner))
        return homes

    def _written_in(self, scope: Scope) -> Iterator[Expr]:
        yield from (line for line in self.numbering.statements[scope] if isinstance(line, Expr))
        yield from (let.var for let in scope.lets)
        in_place = [*(let.value for let in scope.lets), scope.result]
        yield from (node for node in in_place if node and self.is_in_place(node))

    def is_top_level(self, node: Expr) -> bool:
        """Whether it is computed exactly once in a run: in main, outside any block."""
        return node in self.homes and self.homes[node][0] in (self.main.body, self.program.body)

    def is_in_place(self, node: Expr) -> bool:
        return not isinstance(node, Leaf) and node not in self.numbering.index

    def target_of(self, call: Expr) -> Expr | None:
        """What a call runs: its callee, or the global that ``call_lowered`` is given."""
        if not isinstance(call, Call):
            return None
        lowered = call.op in LOWERED_CALLS and call.args
        return call.args[0] if lowered else self.value_of(call.callee)

    def function_of(self, call: Expr) -> Function | None:
        """The Relay function that a call runs, if the text shows it."""
        target = self.target_of(call)
        found = self._functions.get(target.text) if isinstance(target, Name) else target
        return found if isinstance(found, Function) else None

    @cached_property
    def callers(self) -> dict[Function, list[Call]]:
        """The calls of each function that pass it its arguments directly."""
        callers: dict[Function, list[Call]] = defaultdict(list)
        for node in self.nodes:
            function = self.function_of(node)
            if function and isinstance(node, Call) and node.op not in LOWERED_CALLS:
                callers[function].append(node)
        return dict(callers)

    @cached_property
    def _functions(self) -> dict[str, Function]:
        return self.program.functions

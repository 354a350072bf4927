"""One dump with the facts derived from it, each worked out when first needed.

This is what the package's own modules use. :class:`relayidx.Module` is its public face.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from relayidx import limits
from relayidx.errors import Note, RelayIdxError, counted, shortened
from relayidx.ir.nodes import (
    Alias,
    Call,
    Constant,
    Expr,
    Function,
    Leaf,
    Let,
    Missing,
    Name,
    Scope,
    Var,
)
from relayidx.ir.types import TensorType, Type
from relayidx.ir.walk import all_nodes, children, declared_by, inputs_of
from relayidx.numbering import Order, as_tvm_holds_it, number
from relayidx.text.comments import split_comment
from relayidx.text.metadata import MARKER
from relayidx.text.parser import parse_attributes, parse_type
from relayidx.text.printer import OMITTED, Printer
from relayidx.text.reader import Parsed
from relayidx.text.values import MetaRef, scalar

LOWERED_CALLS = ("call_lowered", "vm.invoke_tvm_op")  # Their first operand is what they run.

Key = int | str  # How a node is named to users: 13, "result", "%x" or a constant's text.


@dataclass(eq=False, repr=False)
class Dump(Parsed):
    inferred: dict[Expr, Type] = field(default_factory=dict)

    @classmethod
    def of(cls, parsed: Parsed) -> Dump:
        return cls(parsed.program, parsed.layout, parsed.source, parsed.metadata, parsed.notes)

    # Structure

    @cached_property
    def by_index(self) -> dict[int, Expr]:
        return {index: node for node, index in self.layout.index.items()}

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
        lets = (let for scope in self.layout.statements for let in scope.lets)
        return {let.var.original or let.var: let.value for let in lets}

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
            free += [s for s in self.layout.statements[body] if isinstance(s, Var)]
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
        yield from (line for line in self.layout.statements[scope] if isinstance(line, Expr))
        yield from (let.var for let in scope.lets)
        in_place = [*(let.value for let in scope.lets), scope.result]
        yield from (node for node in in_place if node and self.is_in_place(node))

    def is_top_level(self, node: Expr) -> bool:
        """Whether it is computed exactly once in a run: in main, outside any block."""
        return node in self.homes and self.homes[node][0] in (self.main.body, self.program.body)

    def is_in_place(self, node: Expr) -> bool:
        return not isinstance(node, Leaf) and node not in self.layout.index

    # Names

    def key(self, node: Expr) -> Key:
        index = self.layout.number_of(node)
        if index is not None:
            return index
        if isinstance(node, Leaf):
            return node.text
        is_result = self.has_main and node is self.main.body.result
        return "result" if is_result else self._place_names[node]

    def order(self, node: Expr) -> tuple[bool, int]:
        """For sorting: by index, and then the unnumbered by place."""
        index = self.layout.number_of(node)
        return (True, node.pos) if index is None else (False, index)

    def describe(self, node: Expr) -> str:
        return label(self.key(node))

    @cached_property
    def _place_names(self) -> dict[Expr, str]:
        """Names for the nodes that are printed in place."""
        names: dict[Expr, str] = {f: name for name, f in self.program.functions.items()}
        names.update(
            (value, var.text) for var, value in self.let_values.items() if isinstance(var, Var)
        )
        if self.program.body and self.program.body.result:
            names[self.program.body.result] = "fn"
        if self.has_main and self.main.body.result:
            names[self.main.body.result] = "result"
        for node in reversed(self.nodes):
            for position, scope in enumerate(node.scopes):
                if scope.result and scope.result not in names:
                    index = self.layout.index.get(node)
                    owner = names[node] if index is None else f"%{index}"
                    branch = f"branch {position}" if len(node.scopes) > 1 else "result"
                    names[scope.result] = f"{branch} of {owner}"
        return names

    def find(self, reference: Key) -> Expr:
        """The node that a user means, which may be a Missing one."""
        if isinstance(reference, str):
            reference = reference.strip()
            digits = reference.removeprefix("%")
            if not digits.isdecimal() or len(digits) > limits.INDEX_DIGITS:
                return self._find_named(reference)
            reference = int(digits)
        node = self.by_index.get(reference) or self.missing.get(reference)
        if node is None:
            raise RelayIdxError(f"there is no %{reference}; {self._range()}")
        return node

    def _range(self) -> str:
        if not self.by_index:
            return "the text has no numbered bindings"
        low, high = min(self.by_index), max(self.by_index)
        gaps = ", with gaps" if high - low >= len(self.by_index) else ""
        return (
            f"the only index is %{low}"
            if low == high
            else f"indices run from %{low} to %{high}{gaps}"
        )

    def _find_named(self, name: str) -> Expr:
        if name == "result":
            if self.main.body.result is None:
                raise RelayIdxError("the text stops before its result")
            return self.main.body.result
        found = self._named.get(name) or self._named.get(f"%{name}")
        if not found:
            raise RelayIdxError(f"there is no `{shortened(name)}`; {self._range()}")
        if len(found) > 1:
            lines = ", ".join(str(self.line_of(node)) for node in found[:10])
            raise RelayIdxError(f"{name} is declared more than once (lines {lines})")
        return self.let_values.get(found[0], found[0])

    @cached_property
    def _named(self) -> dict[str, list[Expr]]:
        named: dict[str, list[Expr]] = defaultdict(list)
        declared = (var for node in self.nodes for var in declared_by(node))
        for var in dict.fromkeys([*self.nodes, *declared, *self.let_values]):
            if isinstance(var, Var) and not var.original:
                named[var.text].append(var)
        for node, name in self._place_names.items():
            named.setdefault(name, [node])
        return dict(named)

    def shown(self, node: Expr) -> Expr:
        if isinstance(node, Missing):
            message = f"{node.text} is mentioned here, but the text does not show its binding"
            raise self.error(node, message)
        return node

    def line_of(self, node: Expr) -> int:
        return self.source.line(node.pos)

    def error(self, node: Expr, message: str) -> RelayIdxError:
        return self.source.error(node.pos, message, RelayIdxError)

    # What the text says of a node

    def type_of(self, node: Expr) -> Type | None:
        return self.inferred.get(node) or parse_type(self.type_text(node))

    def type_text(self, node: Expr) -> str:
        """The type as the text gives it, anywhere; empty if it does not."""
        if isinstance(node, Var):
            node = node.original or node
        if written := split_comment(node.comment).type or self._annotations.get(node):
            return written
        if isinstance(node, Alias) and not isinstance(node.args[0], Alias):
            return self.type_text(node.args[0])
        if isinstance(node, Constant) and (literal := scalar(node.text)):
            return literal[1]
        if isinstance(node, Constant) and self.metadata and self.metadata.holds(node.text):
            return str(TensorType(*self.metadata.constant_type(node.text)))
        return node.annotation if isinstance(node, Var) else ""

    def digest_of(self, constant: Constant) -> str | None:
        if self.metadata and self.metadata.holds(constant.text):
            return self.metadata.digest(constant.text)
        return split_comment(constant.comment).digest or None

    @property
    def has_digests(self) -> bool:
        return self.metadata is not None or "/* sha256=" in self.source.text

    @cached_property
    def _annotations(self) -> dict[Expr, str]:
        """Types that stand on a function's head or a let's variable rather than on the node."""
        lets = (
            (value, var.annotation)
            for var, value in self.let_values.items()
            if isinstance(var, Var)
        )
        results = ((f.body.result, f.returns) for f in self.nodes if isinstance(f, Function))
        return {node: text for node, text in (*lets, *results) if node and text}

    def span_of(self, node: Expr) -> str | None:
        return split_comment(node.comment).span_name or None

    def attrs_of(self, node: Expr) -> dict[str, Any]:
        text = node.attrs if isinstance(node, Call | Function) else None
        attrs: dict[str, Any] = self._unboxed(parse_attributes(text)) if text else {}
        return attrs["meta"] if isinstance(attrs.get("meta"), dict) and len(attrs) == 1 else attrs

    def _unboxed(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._unboxed(item) for item in value]
        if isinstance(value, dict):
            return {key: self._unboxed(item) for key, item in value.items()}
        if isinstance(value, MetaRef):
            return self.metadata.value(str(value)) if self.metadata else str(value)
        return value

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

    def symbol_of(self, call: Expr) -> str | None:
        """The name under which a code generator knows the function that a call runs."""
        function, target = self.function_of(call), self.target_of(call)
        if function and "global_symbol=" in function.attrs:
            return str(self.attrs_of(function).get("global_symbol"))
        if isinstance(target, Name) and target.text.startswith(("@", "tvmgen_")):
            return target.text.removeprefix("@")
        return None

    @cached_property
    def _functions(self) -> dict[str, Function]:
        return self.program.functions

    # Other printings

    def statement(self, node: Expr) -> str | None:
        """The first line of a node, as printed; None for a leaf, which has no line."""
        if node in self.layout.index and not node.scopes:
            return Printer(self.layout).binding(node)
        return None if isinstance(node, Leaf) else self._first_lines.get(node)

    @cached_property
    def _first_lines(self) -> dict[Expr, str]:
        printer = Printer(self.layout).write(self.program)
        return {node: printer.lines[line].strip() for node, line in printer.starts.items()}

    def renumbered(self, order: Order = "tvm") -> Dump:
        if order not in ("tvm", "postorder"):
            raise RelayIdxError(f"unknown order {order!r}; use 'tvm' or 'postorder'")
        for node in self.missing.values():
            raise self.error(node, f"cannot renumber: {node.text} is mentioned but not shown")
        program = as_tvm_holds_it(self.program)
        layout = number(program, order)
        notes = list(self.notes)
        if unused := [n for scope in layout.statements if scope.result for n in scope.unused]:
            labels = shortened(", ".join(f"%{layout.index[node]}" for node in unused))
            message = f"kept {counted(len(unused), 'unused binding')} that TVM would drop: {labels}"
            notes.append(Note(self.line_of(unused[0]), message))
        return replace(self, program=program, layout=layout, notes=notes)

    def text(
        self,
        *,
        types: bool = True,
        spans: bool = True,
        metadata: bool = True,
        remark: Callable[[Expr], str | None] | None = None,
    ) -> str:
        printer = Printer(self.layout, types=types, spans=spans).write(self.program)
        if remark:
            printer.annotate(remark)
        if self.metadata and metadata:
            printer.lines += [MARKER, self.metadata.text]
        elif self.metadata or self.program.metadata_omitted:
            printer.lines.append(OMITTED)
        elif self.program.blank_ending:
            printer.lines.append("")
        return "\n".join(printer.lines)


def label(key: Key) -> str:
    return f"%{key}" if isinstance(key, int) else key

"""Running a program with NumPy, one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from relayidx import limits
from relayidx.errors import LimitError
from relayidx.graph import flow
from relayidx.graph.attributes import attributes_of, for_record
from relayidx.graph.node import Function, Node, unwrap
from relayidx.interpret import tir
from relayidx.interpret.effects import overwritten
from relayidx.interpret.symbols import sizes_in, with_sizes
from relayidx.interpret.tir_expressions import OpaqueError
from relayidx.interpret.type_algebra import contradict
from relayidx.interpret.values import Stopped, first_stopped
from relayidx.ir.nodes import MatchExpr, Var
from relayidx.ir.types import Type
from relayidx.ops import OPERATORS, OpCall, UnknownError
from relayidx.ops.arrays import type_of
from relayidx.ops.registry import MISFITS, computed, misfit_text, ready_call
from relayidx.words import NO_RESULT, shortened

# A step yields the steps whose values it needs, and the values that it has to show.
Step = Generator["Step | Computed", Any, Any]
Apply = Callable[[Node, OpCall], Any]  # It gives the value of an operator's call.
Symbolic = Callable[[Node, list[Any]], Any]  # The same, from operands that need not be arrays.
Branch = tuple[Node, int]  # An `if`, and the position of one of its scopes.


@dataclass(slots=True)
class Computed:
    """A node's value. The program goes on with whatever the receiver leaves in ``value``."""

    node: Node
    value: Any


@dataclass(frozen=True, slots=True)
class Closure:
    """A function as a value, with the frame in which it was written."""

    function: Function
    frame: _Frame | None


@dataclass(eq=False, slots=True)
class Cell:
    """What Relay's ``ref`` makes: a place whose value can be replaced."""

    value: Any


@dataclass(eq=False, slots=True)
class Constructed:
    """A value of a data type, such as a list."""

    name: str
    fields: tuple[Any, ...]


@dataclass(eq=False, slots=True)
class _Frame:
    """One call of a function. ``outer`` is the frame in which the function was written."""

    function: Function
    outer: _Frame | None = None
    depth: int = 0
    runs_once: bool = True
    sizes: dict[str, int] | None = None  # Those of the symbolic dims, in Relax.
    values: dict[Node, Any] = field(default_factory=dict)
    reads_left: dict[Node, int] = field(default_factory=dict)

    def home_of(self, node: Node) -> _Frame:
        """The frame that holds the value of a node: this one, or one around it."""
        frame, parent = self, node.parent
        while frame.function is not parent and frame.outer:
            frame = frame.outer
        return frame if frame.function is parent else self

    def hold(self, node: Node, value: Any) -> None:
        """Keep a value until its last read. One that another function uses is never dropped."""
        users = [use.user for use in node.uses]
        readers = (user if isinstance(user, Function) else user.parent for user in users)
        self.values[node] = self.matched(node, value)
        self.reads_left[node] = len(users) if all(each is self.function for each in readers) else 0

    def matched(self, node: Node, value: Any) -> Any:
        """A value, from which symbols get their sizes. A parameter or a match_cast must fit."""
        if self.sizes is None or node.kind == "constant" or isinstance(value, Stopped):
            return value
        for dim, size in sizes_in(flow.written_type(node), value):
            known = with_sizes(dim, self.sizes)
            if dim.isidentifier():
                self.sizes.setdefault(dim, size)
            if known not in (dim, size) and (node.name or node.op == "match_cast"):
                return Stopped(node, f"{dim} cannot be both {known} and {size}")
        return value

    def bind(self, params: list[Node], values: Iterable[Any]) -> None:
        for param, value in zip(params, values, strict=True):
            self.hold(param, value)

    def read(self, node: Node) -> Any:
        self.reads_left[node] -= 1
        return self.values[node] if self.reads_left[node] else self.values.pop(node)


def plainly(_: Node, call: OpCall) -> Any:
    """The ``Apply`` that only computes a call."""
    return computed(call)


def interpret(
    main: Function,
    given: Callable[[Node], Any],
    apply: Apply = plainly,
    on_branch: Callable[[Branch], None] = lambda _: None,
    *,
    symbolic: Symbolic | None = None,
) -> Iterator[Computed]:
    """The value of each node that runs exactly once, in the order of execution.

    ``given`` has the array of an input or a constant, or None. A value that cannot be computed is
    a Stopped. Each value is dropped after its last use. ``on_branch`` is told each choice.

    With ``symbolic``, a tensor is whatever that and ``given`` return. It takes the place of
    ``apply``, and gets each call of an operator unchecked. Both branches of an ``if`` then run,
    and it has no value.
    """
    interpreter = _Interpreter(given, apply, on_branch, symbolic, overwritten(main))
    frame = _Frame(main, sizes={} if flow.is_relax(main) and not symbolic else None)
    stack, sent = [interpreter.scope(main, 0, frame)], None
    while stack:
        try:
            step, sent = stack[-1].send(sent), None
        except StopIteration as finished:
            stack.pop()
            sent = finished.value
            continue
        if isinstance(step, Computed):
            yield step
        else:
            stack.append(step)


@dataclass
class _Interpreter:
    """The steps that compute each kind of node. They are generators, so that none recurses."""

    given: Callable[[Node], Any]
    apply: Apply
    on_branch: Callable[[Branch], None]
    symbolic: Symbolic | None
    overwritten: dict[Node, Stopped]
    _spoiled_cells: Stopped | None = None  # A write may have been missed.

    def scope(self, owner: Node, position: int, frame: _Frame) -> Step:
        scope = owner.scopes[position]
        for node in flow.statements(owner, position):  # One may give a symbol its size.
            if node not in frame.values:
                yield self._compute(node, frame)
        for variable, value in scope.lets:
            frame.hold(variable, (yield self._value(value, frame)))
        result = (yield self._value(scope.result, frame)) if scope.result else None
        for node in scope.unused:
            yield self._value(node, frame)
        return Stopped(frame.function, NO_RESULT) if result is None else result

    def _value(self, node: Node, user: _Frame) -> Step:
        frame = user.home_of(node)
        if node not in frame.values:
            yield from self._compute(node, frame)
        return frame.read(node)

    def _compute(self, node: Node, frame: _Frame) -> Step:
        value = self.overwritten.get(node) or (yield from self._computed(node, frame))
        shown = Computed(node, frame.matched(node, value))
        if frame.runs_once and not isinstance(node, Function):
            yield shown
        frame.hold(node, self.overwritten.get(node, shown.value))

    def _computed(self, node: Node, frame: _Frame) -> Step:
        if isinstance(node, Function):
            return Closure(node, frame if node.parent else None)
        if not flow.has_line(node):
            return self._leaf(node, frame)
        if flow.is_cut(node):
            if node.kind == "var":  # So TVM prints one that a pass has left unbound.
                return Stopped(node, "the text declares it, but nothing computes it")
            return Stopped(node, "its operands are cut short")
        if node.kind == "call":
            return (yield from self._call(node, frame))
        operands = yield from self._values(node.operands, frame)
        match node.kind, operands:
            case "tuple", _:
                return tuple(operands)
            case "let", _:
                return (yield self.scope(node, 0, frame))
            case "if" | "match", [subject]:
                return (yield from self._branch(node, subject, frame))
            case "ref", [value]:
                return Cell(value)
            case "ref_write", [Cell() as cell, value]:
                cell.value = value
                return ()
            case "ref_read", [Cell() as cell]:
                return self._spoiled_cells or cell.value
            case "getitem", [tuple() as fields] if (node.field or 0) < len(fields):
                return fields[node.field or 0]
            case "var" | "constant", [value]:
                return value
        return self._missed(node, operands[0], "its operand is of the wrong kind")

    def _values(self, nodes: list[Node], frame: _Frame) -> Step:
        values = []
        for node in nodes:
            values.append((yield self._value(node, frame)))
        return values

    def _leaf(self, node: Node, frame: _Frame) -> Any:
        if flow.is_constructor(node):
            return Constructed(node.text.partition("(")[0], ())
        if node.kind in ("name", "missing"):
            return Stopped(node, "the text does not define it")
        value = self.given(node)
        value = node.value if value is None else value
        if value is not None:
            return value
        if (literal := flow.literal_of(node)) is not None:
            return _sized(node, literal, frame)
        is_weight = node.kind == "constant"
        return Stopped(node, "the text has no metadata for it" if is_weight else "it was not given")

    def _branch(self, node: Node, subject: Any, frame: _Frame) -> Step:
        if node.kind == "if" and isinstance(subject, np.ndarray) and subject.size == 1:
            self.on_branch((node, position := 0 if subject.item() else 1))
            return (yield self.scope(node, position, frame))
        if node.kind == "if" and self.symbolic:
            for position in range(len(node.scopes)):
                yield self.scope(node, position, frame)
        if node.kind == "match" and not isinstance(subject, Stopped):
            for position, pattern in enumerate(_patterns_of(node)):
                bound = _bindings(pattern, subject)
                if isinstance(bound, Stopped):
                    return self._missed(node, bound, "")
                if bound is not None:
                    frame.bind(node.scopes[position].params, bound)
                    return (yield self.scope(node, position, frame))
        return self._missed(node, subject, "no branch fits its operand")

    def _missed(self, node: Node, cause: Any, reason: str) -> Stopped:
        """The Stopped for code that did not run, which may have written to a reference."""
        self._spoiled_cells = cause if isinstance(cause, Stopped) else Stopped(node, reason)
        return self._spoiled_cells

    def _call(self, call: Node, frame: _Frame) -> Step:
        if call.op == "call_lowered" and flow.arguments_of(call) is not None:
            callee, operands = yield from self._values(call.operands[:2], frame)
        else:
            operands = yield from self._values(call.operands, frame)
            if (written := flow.callee_of(call)) is None:
                operands = operands[1:] if call.op in tir.CALLS else for_record(call, operands)
                if self.symbolic:
                    return self.symbolic(call, operands)
                return _named_call(call, operands, self.apply, frame.sizes or {})
            callee = yield self._value(written, frame)
        if isinstance(callee, Constructed) and not callee.fields:
            return Constructed(callee.name, tuple(operands))
        if not isinstance(callee, Closure) or len(callee.function.params) != len(operands):
            return self._missed(call, callee, "it does not call a function of these operands")
        if frame.depth >= limits.CALL_DEPTH:
            raise LimitError(f"{call} recurses past the limit of {limits.CALL_DEPTH:,} calls")
        function = callee.function
        runs_once = frame.runs_once and flow.only_call(function) is call
        outer = callee.frame.sizes if callee.frame else None
        sizes = None if frame.sizes is None else dict(outer or {})
        inner = _Frame(function, callee.frame, frame.depth + 1, runs_once, sizes)
        inner.bind(function.params, operands)
        del operands
        return (yield self.scope(function, 0, inner))


def _sized(node: Node, literal: Any, frame: _Frame) -> Any:
    """The array for a shape, a tuple of numbers or a symbol that Relax writes in place."""
    with suppress(ValueError):  # It is ragged.
        if (array := np.array(with_sizes(literal, frame.sizes or {}))).dtype.kind in "if":
            return array
    return Stopped(node, "the sizes of its symbols are not known")


def _named_call(call: Node, operands: list[Any], apply: Apply, sizes: dict[str, int]) -> Any:
    """The value of a call of an operator or a constructor, or a Stopped that says why not."""
    op = call.operator or ""
    if call.op not in tir.CALLS and (op not in OPERATORS or not OPERATORS[op].function):
        if flow.is_constructor(call):
            return Constructed(op, tuple(operands))
        lack = "definition of" if call.symbol else "function for"
        name = call.symbol if flow.is_relax(call) else None
        return Stopped(call, f"there is no {lack} {shortened(name or call.op or op)}")
    if stopped := first_stopped(tuple(operands)):
        return stopped
    parts = (part for each in operands for part in (each if isinstance(each, tuple) else [each]))
    if not all(isinstance(part, np.ndarray) for part in parts):
        return Stopped(call, "its operands are not tensors")
    types: list[Type | None] = [*map(type_of, operands)]
    try:
        if call.op in tir.CALLS:
            return tir.tir_value(call, operands, sizes, lambda *a: apply(call, ready_call(*a)))
        ready = ready_call(op, operands, attributes_of(call, types))
        if contradict(call.type, ready.type):
            return Stopped(call, f"our {op} gives {ready.type}, but the text has {call.type}")
        if not flow.is_relax(call):  # Newer versions of TVM divide by a constant exactly.
            ready.is_constant = lambda at: flow.is_constant(call.operands[at])
        return apply(call, ready)
    except OpaqueError as error:
        return Stopped(call, str(error))
    except UnknownError as error:
        return Stopped(call, f"the text does not give the {str(error) or 'attributes'} of {op}")
    except LimitError as error:
        raise LimitError(f"{call} on line {call.line}: {error}", call.line) from None
    except MemoryError:
        raise out_of_memory(call) from None
    except MISFITS as error:
        return Stopped(call, misfit_text(op, types, error))


def _patterns_of(node: Node) -> list[list[str | Node]]:
    """Each pattern of a match, as its names, marks and variables."""
    graph, expr = unwrap(node)
    patterns = expr.patterns if isinstance(expr, MatchExpr) else ()
    return [[graph.node(p) if isinstance(p, Var) else p for p in each] for each in patterns]


def _bindings(pattern: Sequence[str | Node], subject: Any) -> list[Any] | Stopped | None:
    """The values of a pattern's variables, or None if it does not match."""
    pending, bound = [subject], []
    for piece in (piece for piece in pattern if piece not in (", ", ")")):
        match piece, pending.pop() if pending else None:
            case _, None:
                return None
            case Node(), value:
                bound.append(value)
            case "_", _:
                pass
            case _, Stopped() as stopped:
                return stopped
            case "(", tuple() as fields:
                pending += reversed(fields)
            case _, Constructed(name, fields) if name == piece:
                pending += [fields] if fields else []
            case _:
                return None
    return None if pending else bound


def out_of_memory(node: Node) -> LimitError:
    return LimitError(f"out of memory at {node} ({node.op}) on line {node.line}", node.line)

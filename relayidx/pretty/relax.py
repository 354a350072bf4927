"""A program of Relax as entries to be laid out, in its written order and in short spellings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from relayidx.graph import flow
from relayidx.graph.node import Graph, Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.types import TensorType, TupleType, Type, long_dtype, short_text, spell_tuple
from relayidx.ops.relax import relax_defaults
from relayidx.pretty.layout import Entry
from relayidx.pretty.writer import operators_text
from relayidx.text.parser import parse_attributes
from relayidx.text.relax.builder import PASSING
from relayidx.text.relax.canonical import short_literal
from relayidx.text.relax.listing import RelaxListing
from relayidx.text.relax.spelling import UNKNOWN_DTYPE, python_text
from relayidx.words import counted

_STEP = 4
_FOLDED = {"Primitive", "Codegen", "Composite"}
_FLAGS = ("private", "pure")  # The attributes of a function that its decorator has.


def given_attributes(expr: ir.Call | ir.FunctionExpr) -> dict[str, Any]:
    """The attributes that a reader would not get by leaving them out."""
    written = parse_attributes(expr.attrs) if expr.attrs else {}
    defaults: Mapping[str, Any] = {}
    if isinstance(expr, ir.FunctionExpr):
        defaults = {"private": False, "pure": True}
    elif isinstance(expr.callee, ir.RelaxOperator):
        defaults = relax_defaults(expr.callee.text, written)
    return {key: e for key, e in written.items() if key not in defaults or e != defaults[key]}


def type_text(type_: Type) -> str:
    """A type as short as the reader takes it, such as ``f32[batch,8]``."""
    if isinstance(type_, TupleType):
        return f"R.Tuple({', '.join(map(type_text, type_.fields))})"
    if not isinstance(type_, TensorType):
        return str(type_)
    texts = ("_" if dim is None else str(dim) for dim in type_.shape)
    dims = [each if re.fullmatch(r"\w+", each) else python_text(each) for each in texts]
    if long_dtype(short := short_text(TensorType((), type_.dtype))):
        return f"{short}[{','.join(dims)}]" if dims else short
    dtype = "" if type_.dtype == UNKNOWN_DTYPE else f", {python_text(type_.dtype)}"
    return f"R.Tensor({spell_tuple(dims)}{dtype})"


class RelaxWriter:
    """A writer of the pretty form's entries, with the options of ``PrettyWriter``."""

    def __init__(
        self,
        graph: Graph,
        *,
        kept: set[Node] | None = None,
        fold: bool = False,
        has_metadata: bool = False,
        remarks: Mapping[ir.Expr, str] | None = None,
    ) -> None:
        assert isinstance(graph.listing, RelaxListing)
        self._graph, self._listing, self._bindings = graph, graph.listing, graph.listing.bindings
        self._kept = None if kept is None else {unwrap(node)[1] for node in kept}
        self._fold, self._has_metadata, self._remarks = fold, has_metadata, remarks or {}
        self.lines: list[Entry] = []

    def module(self) -> list[Entry]:
        """The entries of the whole program."""
        if body := self._listing.program.body:
            self._scope(body, 0)
            return self.lines
        definitions = self._definitions()
        shown = [each for each in definitions if self._is_kept(each.value)]
        indent = 0 if len(definitions) == 1 and self._listing.program.functions else _STEP
        if indent:
            self._write(0, "@I.ir_module")
            self._write(0, "class Module:" if shown else "class Module: pass")
        for each in shown:
            start = len(self.lines)
            if isinstance(each.value, str):
                self._text(each.name, each.value, indent)
            else:
                self._function(each.value, each.name[1:], indent, is_asked_for=bool(self._kept))
            self.lines[start].is_set_apart = each is not shown[0]
        if omitted := len(definitions) - len(shown):
            note = f"# ... and {counted(omitted, 'other definition')}"
            self._write(indent, note, is_set_apart=True)
        return self.lines

    def alone(self, expr: ir.Expr) -> Entry:
        """The first entry of a node, with dots for a function's parameters and for any block."""
        if isinstance(expr, ir.Leaf):
            is_variable = isinstance(expr, ir.Var)
            self._write(0, self._declaration(expr) if is_variable else self._operand(expr))
        elif isinstance(expr, ir.FunctionExpr):
            is_inner = expr in self._bindings
            name = self._name(expr) if is_inner else (self._graph.node(expr).function or "")[1:]
            self._folded(expr, name, 0, ["..."])
        elif isinstance(expr, ir.If):
            self._write(0, f"if {self._operand(expr.args[0])}: ...", owner=expr)
        else:
            self._statement(expr, 0, self._declaration(expr))
        return self.lines[0]

    def add_remarks(self) -> None:
        """The reader keeps no comments of Relax."""

    # Lines

    def _write(self, indent: int, head: str, *items: Any, **fields: Any) -> None:
        self.lines.append(replace(Entry(indent, head, *items, **fields), mark="#"))

    def _is_kept(self, value: ir.Expr | str) -> bool:
        return self._kept is None or value in self._kept

    def _dots(self, indent: int) -> None:
        if not self.lines or self.lines[-1].line != " " * indent + "...":
            self._write(indent, "...")

    # Definitions

    def _definitions(self) -> list[ir.Definition]:
        return self._listing.program.definitions

    def _text(self, name: str, text: str, indent: int) -> None:
        """A TIR function without its body, or any other definition that is only text."""
        if re.match(r"@T\.prim_func", text):
            self._write(indent, "@T.prim_func")
            self._write(indent, f"def {name[1:]}(*_): ...")
        elif call := re.fullmatch(r"([^(\n]+\()(.*)\)", text):
            self._write(indent, call[1], [call[2]], tail=")")
        else:
            for line in text.split("\n"):
                self._write(indent, line)

    def _function(
        self, function: ir.FunctionExpr, name: str, indent: int, *, is_asked_for: bool = False
    ) -> None:
        attrs = self._attributes(function)
        flags = ", ".join(f"{key}={attrs.pop(key)}" for key in _FLAGS if key in attrs)
        self._write(indent, f"@R.function({flags})" if flags else "@R.function")
        if self._fold and not is_asked_for and not _FOLDED.isdisjoint(attrs):
            self._folded(function, name, indent, [*map(self._name, function.params)])
            return
        uses = self._graph.links.uses
        params = [
            self._declaration(each)
            for each in function.params
            if self._kept is None or any(user in self._kept for user, _ in uses.get(each, ()))
        ]
        if len(params) < len(function.params):
            params.append("*_")
        returns = self._type(function)
        tail = f") -> {returns}:" if returns else "):"
        self._write(indent, f"def {name}(", params, tail=tail, owner=function, is_signature=True)
        if items := [f"{python_text(key)}: {python_text(e)}" for key, e in attrs.items()]:
            self._write(indent + _STEP, "R.func_attr({", items, tail="})")
        self._scope(function.body, indent + _STEP)
        if function.body.result is None:
            self._dots(indent + _STEP)

    def _folded(self, function: ir.FunctionExpr, name: str, indent: int, params: list[str]) -> None:
        self._write(indent, f"def {name}(", params, tail="): ...", owner=function)
        self.lines[-1].comments = [operators_text(self._graph.function(function))]
        self.lines[-1].has_own_column = True

    # Statements

    def _scope(self, body: ir.Body, indent: int, *, is_branch: bool = False) -> None:
        blocks: list[tuple[int | None, list[ir.Expr]]] = []
        for line in self._listing.numbering.statements[body]:
            if isinstance(line, ir.Elided):
                blocks = blocks or [(None, [])]
                blocks[-1][1].append(line)
            elif isinstance(line, ir.Expr) and line in self._bindings:
                if not blocks or blocks[-1][0] != self._bindings[line].dataflow:
                    blocks.append((self._bindings[line].dataflow, []))
                blocks[-1][1].append(line)
        for dataflow, bound in blocks:
            if dataflow is None:
                self._statements(bound, indent)
                continue
            self._write(indent, "with R.dataflow():")
            self._statements(bound, indent + _STEP)
            kept = (e for e in bound if e in self._bindings and self._is_kept(e))
            outputs = (each for each in kept if self._bindings[each].leaves_its_block)
            if names := [*map(self._name, outputs)]:
                self._write(indent + _STEP, "R.output(", names, tail=")")
        if is_branch or body.result is None:
            if not blocks:
                self._dots(indent)
        elif isinstance(body.result, ir.Leaf) or body.result in self._bindings:
            self._write(indent, f"return {self._operand(body.result)}")
        else:
            self._statement(body.result, indent, "", lead="return ")

    def _statements(self, bound: Sequence[ir.Expr], indent: int) -> None:
        together = defaultdict(list)  # As `a, b = R.split(x)` binds them.
        for expr in bound:
            together[expr.operands[0] if isinstance(expr, ir.GetItem) else None].append(expr)
        for expr in bound:
            whole = expr.operands[0] if isinstance(expr, ir.GetItem) else expr
            if isinstance(expr, ir.Elided) or not self._is_kept(expr):
                self._dots(indent)
            elif self._listing.is_in_place(whole) and len(fields := together[whole]) > 1:
                if expr is next(filter(self._is_kept, fields)):
                    self._statement(whole, indent, ", ".join(map(self._name, fields)))
            elif isinstance(expr, ir.FunctionExpr):
                self._function(expr, self._name(expr), indent)
            elif isinstance(expr, ir.If):
                self._write(indent, f"if {self._operand(expr.args[0])}:", owner=expr)
                self._scope(expr.branches[0], indent + _STEP, is_branch=True)
                self._write(indent, "else:")
                self._scope(expr.branches[1], indent + _STEP, is_branch=True)
            else:
                self._statement(expr, indent, self._declaration(expr))

    def _statement(self, expr: ir.Expr, indent: int, target: str, lead: str = "") -> None:
        entry = self._value(expr, shows_type=":" not in target)
        composite, _ = flow.composite_and_layer(self._graph.node(expr))
        entry.comments = [*filter(None, [composite, self._remarks.get(expr)])]
        entry.head = f"{target} = {entry.head}" if target else lead + entry.head
        self.lines.append(replace(entry, indent=indent, target=target, owner=expr, mark="#"))

    def _declaration(self, expr: ir.Expr) -> str:
        """Its name with its type; empty if it has no name."""
        name = self._name(expr)
        is_cast = isinstance(expr, ir.Call) and expr.op == "match_cast"
        return f"{name}: {type_}" if name and not is_cast and (type_ := self._type(expr)) else name

    # Expressions

    def _value(self, expr: ir.Expr, *, shows_type: bool) -> Entry:
        operands = [*map(self._operand, expr.operands)]
        if isinstance(expr, ir.GetItem):
            return Entry(0, f"{operands[0]}[{expr.field}]")
        if isinstance(expr, ir.Tuple):
            if all(isinstance(each, ir.Constant) for each in expr.args):  # Or it reads as a list.
                return Entry(0, "R.tuple(", operands, tail=")")
            return Entry(0, "(", operands, tail=",)" if len(operands) == 1 else ")")
        if not isinstance(expr, ir.Call):
            return Entry(0, operands[0])
        attributes = [f"{key}={python_text(e)}" for key, e in self._attributes(expr).items()]
        keys = [each for each in self._listing.keywords.get(expr, ()) if each != "args"]
        attributes[:0] = [f"{key}={operands.pop()}" for key in reversed(keys)][::-1]
        if expr.op == "match_cast":  # Its type names the shapes that it reads.
            del operands[1:]
        elif expr.op == "shape":
            operands = [f"[{', '.join(operands)}]"]
        elif operands and (PASSING.fullmatch(expr.op or "") or expr.op == "make_closure"):
            operands[1:] = [spell_tuple(operands[1:])]
        if shows_type and expr.comment and (type_ := self._type(expr)):
            is_cast = expr.op == "match_cast"
            (operands if is_cast else attributes).append(type_ if is_cast else f"out_ty={type_}")
        return Entry(0, f"{self._operand(expr.callee)}(", operands, attributes, ")")

    def _operand(self, expr: ir.Expr) -> str:
        if isinstance(expr, ir.Name):
            if expr.is_global:
                return f"cls.{expr.text[1:]}"
            return expr.text if expr.text.startswith("T.") else f"R.{expr.text}"
        if isinstance(expr, ir.Constant):
            return self._weight(expr) if expr.is_stored else self._literal(expr)
        return self._name(expr) or self._value(expr, shows_type=True).line

    # What a snapshot spells in another way

    def _name(self, expr: ir.Expr) -> str:
        if expr in self._bindings:
            return self._bindings[expr].name
        return expr.text if isinstance(expr, ir.Leaf) else ""

    def _type(self, expr: ir.Expr) -> str:
        is_function = isinstance(expr, ir.FunctionExpr)
        text = expr.returns if isinstance(expr, ir.FunctionExpr) else self._listing.type_text(expr)
        type_ = text and (self._listing.placed_types.get(text) or self._listing.parsed_type(text))
        found = type_ or (None if is_function else self._listing.type_of(expr))
        return type_text(found) if found else ""

    def _attributes(self, expr: ir.Call | ir.FunctionExpr) -> dict[str, Any]:
        return given_attributes(expr)

    def _literal(self, constant: ir.Constant) -> str:
        return short_literal(constant.text)

    def _weight(self, constant: ir.Constant) -> str:
        """It has its type beside it, unless the metadata says that."""
        type_ = "" if self._has_metadata else self._type(constant)
        position = constant.text.rpartition("[")[2][:-1]
        return f"weight({position}, {type_})" if type_ else constant.text

"""The grammar's rules for expressions and definitions. Lark calls them as it reduces."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partialmethod
from sys import intern
from typing import Any

from lark import Token

from relayidx import limits
from relayidx.errors import LimitError
from relayidx.ir import nodes as ir
from relayidx.ir.edges import inputs_of
from relayidx.ir.names import UniqueNames
from relayidx.ir.types import VOID
from relayidx.text.bindings import Bindings
from relayidx.text.placement import Placement, Variables
from relayidx.text.remarks import remarks_in
from relayidx.text.source import Source
from relayidx.text.stale_types import drop_stale_types
from relayidx.text.values import Attribute, Spelled, ValueRules
from relayidx.words import shortened

_INFIX = {
    "==": (0, "equal"),
    "!=": (0, "not_equal"),
    "<": (1, "less"),
    "<=": (1, "less_equal"),
    ">": (1, "greater"),
    ">=": (1, "greater_equal"),
    "+": (2, "add"),
    "-": (2, "subtract"),
    "*": (3, "multiply"),
    "/": (3, "divide"),
}
_STARTS_FUNCTION = re.compile(r"=\s*fn\b")
_MOST_COMMENTS = 3  # A layer's name, a type and a digest.
# The lexer has checked a PLAIN token already, so these only need to find its pieces.
_BINDING = re.compile(r"%(\d+) = (?:%(\d+)\.(\d+))?([^;]*);")
_PARAMETER = re.compile(r"(%[^:]+): ([^\]]+\])((?: /\*[^*]*\*/)?)")
_OPERAND = re.compile(r"(?:%(\d+)|(%[^,)]+)|([^ ,)=]+)( /\*[^*]*\*/)?)(?:, |(?=\)))")


def _at(token: Token) -> int:
    return token.start_pos or 0


class Builder(ValueRules):
    """A builder of the graph of one dump, and the numbering with which it is written."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.bindings = Bindings(source)
        self._variables = Variables()
        self._place = Placement(self.bindings, self._variables)
        self._callees: dict[str, ir.Name] = {}
        self._defined: dict[str, int] = {}
        self._effects: list[ir.LetBinding] = []
        self._last_infix: ir.Expr | None = None
        self._has_type_arguments = False

    # Dumps and definitions

    def module(self, version: Token | None, *rest: ir.Definition | Token | None) -> ir.Program:
        program = ir.Program([item for item in rest if isinstance(item, ir.Definition)])
        for var in self._variables.undeclared.values():
            self.bindings.note(var.pos, f"{shortened(var.text)} is used but not declared")
        return self._finished(program, version, rest[-1])

    def expression(
        self, version: Token | None, result: ir.Expr | None, end: Token | None
    ) -> ir.Program:
        if isinstance(result, ir.Name) and not self.bindings.has_lines:
            raise self.source.error(result.pos, f"expected Relay, found `{shortened(result.text)}`")
        if result and not end and self._may_be_cut(result):
            self.bindings.note(len(self.source.text.rstrip()), "the last line may be cut off")
            self.bindings.take_back_last_use(result)
            result = None
        return self._finished(ir.Program([], self._scope(0, result)), version, end)

    def _may_be_cut(self, result: ir.Expr) -> bool:
        """Whether the last line of a bare expression, which no mark ends, may be cut or foreign."""
        if not self.bindings.has_lines:
            return False
        if isinstance(result, ir.Call) and self._place.is_new(result):  # Such as a log's `exit(1)`.
            has_literals_only = all(
                isinstance(each, ir.Constant | ir.Name) for each in inputs_of(result)
            )
            return has_literals_only and self.bindings.ends_in_unused_binding
        if not self.source.text.rstrip()[-1].isalnum():
            return False
        if isinstance(result, ir.Name):
            return result.text not in self._place.nullary
        if isinstance(result, ir.Var):
            alike = [name for name in self._variables.known if name.startswith(result.text)]
            return result.text in self._variables.undeclared or len(alike) > 1
        return not self._place.is_new(result) and self.bindings.may_be_cut(result)

    def _finished(self, program: ir.Program, version: Token | None, omitted: object) -> ir.Program:
        program.header = re.sub(r"\s*=\s*", " = ", version or "")
        program.metadata_omitted = omitted is not None
        # TVM ends with a blank line if anything went into the metadata, unseen parts of TIR too.
        text = self.source.text
        program.blank_ending = "meta[" in text or (text.endswith("\n\n") and "= primfn(" in text)
        program.remarks = tuple(remarks_in(text, sorted(self.skipped_comments)))
        names = UniqueNames(set(self._variables.known))
        for let in self._effects:
            let.var.text = names.fresh("%v")
        self.bindings.link(program)
        if stale := drop_stale_types(program, self._variables.declared):
            self.bindings.note(
                stale.pos,
                f"the type of {shortened(stale.text)} was edited, so the type comments are stale; "
                "ignored them and the other types that TVM wrote",
            )
        return program

    def definition(self, name: Token, function: ir.FunctionExpr) -> ir.Definition:
        function.pos = _at(name)
        return self._define(name, str(name), function)

    def tir_function(self, text: Token) -> ir.Definition:
        return self._define(text, text.partition(" ")[0], text.rstrip())

    def type_definition(
        self, name: Token, generic: str, _: Token, cases: Sequence[str]
    ) -> ir.Definition:
        self._place.nullary.update(case for case in cases if "(" not in case)
        body = "\n  ".join(f"{case}," for case in cases)
        return self._define(name, str(name), f"type {name}{generic} {{\n  {body}\n}}")

    def extern_type(self, name: Token, generic: str) -> ir.Definition:
        return self.type_definition(name, generic, name, [])

    def _define(self, token: Token, name: str, value: ir.FunctionExpr | str) -> ir.Definition:
        if (first := self._defined.setdefault(name, _at(token))) != _at(token):
            also = (first, "it was first defined here")
            raise self.source.error(_at(token), f"{shortened(name)} is defined twice", also=also)
        return ir.Definition(name, value, _at(token))

    # Scopes and statements

    def body(self, brace: Token, result: ir.Expr | None) -> ir.Body:
        if result is None:
            self.bindings.note(_at(brace), "the text does not show this block's result")
        return self._scope(_at(brace), result)

    def _scope(self, start: int, result: ir.Expr | None) -> ir.Body:
        absorb = result if isinstance(result, ir.Let) and self._place.is_new(result) else None
        scope = self.bindings.close_scope(
            start, result and self._place.in_place(result), absorb=absorb
        )
        self._variables.leave_scope(start)
        return scope

    def statements(self, *_: None) -> None:
        """Do nothing, since each statement has already added its own line."""

    def block(self, *parts: ir.Expr | None) -> ir.Expr | None:
        return parts[-1]

    def no_result(self, _: None) -> ir.Expr | None:
        if self._effects and self.bindings.retract(self._effects[-1]):  # A result with a `;`.
            return self._effects.pop().value
        return None

    def last_binding(self, *parts: Token | ir.Expr | None) -> None:
        label, value = parts[-2:]
        assert isinstance(label, Token) and isinstance(value, ir.Expr)
        # `%2 = %1` may be all that is left of `%2 = %13(%0);`, and `- 1` may be a remark.
        text = self.source.text
        ending = text[_at(label) :].rstrip()
        is_whole = ";" not in text or (ending.endswith((")", "*/")) and "\n" not in ending)
        if not (is_whole and self._place.is_new(value)) or value is self._last_infix:
            raise self.source.error(_at(label), "this binding ends without `;`")
        self.binding(label, value)

    def binding(self, label: Token, value: ir.Expr) -> None:
        pos, index = _at(label), self._index(label, label[1:-1].rstrip())
        if isinstance(value, ir.Elided):
            self.bindings.mention(pos, index)
            self.bindings.add(value)
            return
        self.bindings.bind(index, self._place.bound(pos, value))

    def free_var(self, var: ir.Var) -> None:
        var.free = True
        self.bindings.add(var)

    def named(self, name: Token, value: ir.Expr) -> None:
        self._let(self._variables.create(_at(name), name[:-1].rstrip(), ""), value)

    def gap(self, dots: Token) -> None:
        self.bindings.note(_at(dots), "lines are left out here")
        self.bindings.add(ir.Elided(_at(dots), "..."))

    def effect(self, value: ir.Expr, semicolon: Token) -> None:
        """``a; b``, which TVM reads as a let whose variable is not used."""
        self._effects.append(self._let(ir.Var(_at(semicolon), ""), value))

    def let_head(self, var: ir.Var, equals: Token) -> ir.Var:
        # Only a function can refer to itself; `let %x = exp(%x)` means the earlier %x.
        if not _STARTS_FUNCTION.match(self.source.text, _at(equals)):
            self._variables.leave_scope(var.pos - 1)
        return var

    def let(self, var: ir.Var, value: ir.Expr) -> ir.LetBinding:
        if self._variables.known[var.text] is not var:
            self._variables.declare(var)
        return self._let(var, value)

    def _let(self, var: ir.Var, value: ir.Expr) -> ir.LetBinding:
        let = ir.LetBinding(var.pos, var, self._place.in_place(value))
        self.bindings.add(let)
        return let

    def inner_let(self, first: ir.LetBinding, *rest: ir.Expr | None) -> ir.Expr:
        return self._place.new(ir.Let(first.pos, self._scope(first.pos, rest[-1])))

    def declaration(
        self, name: Token, device: str | None, annotation: Spelled | None, *comments: Token
    ) -> ir.Var:
        var = self._variables.create(
            _at(name), name.rstrip(), (annotation.text or VOID) if annotation else ""
        )
        var.device = device or ""
        for comment in comments:
            _add_comment(var, comment)
        return var

    # Expressions

    def reference(self, token: Token) -> ir.Expr:
        return self.bindings.use(_at(token), self._index(token, token[1:]))

    def variable(self, token: Token) -> ir.Expr:
        return self._place.variable(_at(token), str(token))

    def operator(self, name: Token) -> ir.Expr:
        return ir.Name(_at(name), str(name))

    global_name = operator

    def constant(self, token: Token) -> ir.Expr:
        return ir.Constant(_at(token), str(token))

    def constructor_value(self, name: Token, fields: tuple[Spelled, ...]) -> ir.Expr:
        return ir.Name(_at(name), f"{name}{', '.join(field.text for field in fields)})")

    def elided(self, dots: Token) -> ir.Expr:
        self.bindings.note(_at(dots), "operands are left out here")
        return ir.Elided(_at(dots), "...")

    def commented(self, node: ir.Expr, comment: Token) -> ir.Expr:
        if self._place.is_new(node) or isinstance(node, ir.Constant | ir.Name):
            _add_comment(node, comment)
        else:
            self.skipped_comments.append((_at(comment), _at(comment) + len(comment)))
        return node

    def projection(self, source: ir.Expr, field: Token) -> ir.Expr:
        whole = self._place.operand(source)
        return self._place.new(ir.GetItem(_at(field), whole, self._index(field, field[1:])))

    def call(self, callee: ir.Expr, bracket: Token, *items: ir.Expr | Attribute | None) -> ir.Expr:
        args: list[ir.Expr] = []
        attributes: list[str] = []
        for item in filter(None, items):
            if isinstance(item, Attribute):
                attributes += filter(None, [item.text])
            elif not attributes:
                args.append(self._place.operand(item))
            elif isinstance(item, ir.Elided) or (
                isinstance(item, ir.Constant) and "..." in item.text
            ):
                attributes.append("...")
            else:
                raise self.source.error(_at(bracket), "this call has an operand after an attribute")
        if not isinstance(callee, ir.Name):
            callee = self._place.operand(callee)
        return self._place.new(ir.Call(_at(bracket), callee, tuple(args), ", ".join(attributes)))

    def wrapped_attributes(self, _: Token, items: tuple[Attribute, ...]) -> Attribute:
        return Attribute(", ".join(item.text for item in items), "", None)

    def type_argument(self, token: Token) -> None:
        if not self._has_type_arguments:
            self.bindings.note(_at(token), "dropped types listed among a call's arguments")
        self._has_type_arguments = True

    def infix(self, first: ir.Expr, *rest: ir.Expr | Token) -> ir.Expr:
        for word in (first, *rest):
            if isinstance(word, ir.Name):  # Such as `- wrong` or `== NaN`.
                raise self.source.error(word.pos, f"expected an operand, found `{word.text}`")
        values: list[ir.Expr] = [self._place.operand(first)]
        waiting: list[Token] = []

        def apply_down_to(level: int) -> None:
            while waiting and _INFIX[waiting[-1]][0] >= level:
                symbol = waiting.pop()
                callee = ir.Name(_at(symbol), _INFIX[symbol][1])
                args = (self._place.operand(values[-2]), self._place.operand(values[-1]))
                values[-2:] = [self._place.new(ir.Call(_at(symbol), callee, args, ""))]

        for part in rest:
            if isinstance(part, ir.Expr):
                values.append(part)
            else:
                apply_down_to(_INFIX[part][0])
                waiting.append(part)
        apply_down_to(0)
        self._last_infix = values[0]
        return values[0]

    def tuple_of(self, bracket: Token, *fields: ir.Expr) -> ir.Expr:
        return self._place.new(ir.Tuple(_at(bracket), tuple(map(self._place.operand, fields))))

    def group(self, bracket: Token, result: ir.Expr | None) -> ir.Expr:
        if result is None or self.bindings.has_block_since(_at(bracket)):
            return self._place.new(ir.Let(_at(bracket), self.body(bracket, result)))
        return result

    def function(self, generic: str, bracket: Token, *rest: object) -> ir.FunctionExpr:
        *items, returns, body = rest
        assert isinstance(body, ir.Body)
        items = [each for item in items for each in (item if isinstance(item, list) else [item])]
        params = tuple(item for item in items if isinstance(item, ir.Var))
        attributes = [item.text for item in items if isinstance(item, Attribute)]
        if any(isinstance(item, Token) for item in items):
            self.bindings.note(_at(bracket), "parameters are left out here")
            attributes.insert(0, "...")
        function = ir.FunctionExpr(_at(bracket), params, body, ", ".join(attributes))
        function.returns = (returns.text or VOID) if isinstance(returns, Spelled) else ""
        function.type_params = generic
        self._variables.leave_scope(_at(bracket))
        return function

    def closure(self, _: Token, function: ir.FunctionExpr) -> ir.Expr:
        return self._place.new(function)

    def conditional(self, keyword: Token, condition: ir.Expr, *branches: ir.Body) -> ir.Expr:
        return self._place.new(ir.If(_at(keyword), self._place.operand(condition), branches))

    def else_if(self, conditional: ir.If) -> ir.Body:
        return self._scope(conditional.pos, conditional)

    def match(
        self, keyword: Token, subject: ir.Expr, _: Token, *cases: tuple[ir.Pattern, ir.Body]
    ) -> ir.Expr:
        return self._place.new(
            ir.MatchExpr(_at(keyword), self._place.operand(subject), [*cases], keyword == "match")
        )

    def clause(
        self, pattern: ir.Pattern, arrow: Token, result: ir.Expr | None
    ) -> tuple[ir.Pattern, ir.Body]:
        scope = self._scope(_at(arrow), result)
        if bound := [part.pos for part in pattern if isinstance(part, ir.Var)]:
            self._variables.leave_scope(bound[0] - 1)
        return pattern, scope

    def wildcard(self) -> ir.Pattern:
        return ("_",)

    def variable_pattern(self, var: ir.Var) -> ir.Pattern:
        return (var,)

    def constructor_pattern(self, name: Token, *fields: ir.Pattern) -> ir.Pattern:
        return (str(name), *self.tuple_pattern(*fields)) if fields else (str(name),)

    def tuple_pattern(self, *fields: ir.Pattern) -> ir.Pattern:
        pieces = [piece for field in fields for piece in (", ", *field)]
        if len(pieces) > limits.PATTERN_PIECES:
            message = f"this pattern is past the limit of {limits.PATTERN_PIECES} names and marks"
            raise self.source.error(self.position, message, LimitError)
        return ("(", *pieces[1:], ")")

    def ref(self, keyword: Token, *operands: ir.Expr, kind: Any = ir.Ref) -> ir.Expr:
        return self._place.new(kind(_at(keyword), tuple(map(self._place.operand, operands))))

    ref_read = partialmethod(ref, kind=ir.RefRead)
    ref_write = old_ref_write = partialmethod(ref, kind=ir.RefWrite)

    def old_ref_read(self, cell: ir.Expr, caret: Token) -> ir.Expr:
        return self.ref(caret, cell, kind=ir.RefRead)

    def _index(self, token: Token, digits: str) -> int:
        if len(digits) > limits.INDEX_DIGITS:
            message = f"this index is past the limit of {limits.INDEX_DIGITS} digits"
            raise self.source.error(_at(token), message, LimitError)
        return int(digits)

    # The PLAIN tokens hold whole calls in TVM's exact spelling, and spare the parser most of a dump

    def plain_bindings(self, token: Token) -> None:
        start, bind, use = _at(token), self.bindings.bind, self.bindings.use
        for line in _BINDING.finditer(token):
            pos = start + line.start()
            index, source, field, rest = line.groups()
            if source:
                bind(int(index), ir.GetItem(pos, use(pos, int(source)), int(field), intern(rest)))
            else:
                bind(int(index), self._call(pos, rest))

    def plain_parameters(self, token: Token) -> list[ir.Var]:
        start, declare = _at(token), self._variables.create
        return [
            declare(start + found.start(), found[1], intern(found[2]), intern(found[3]))
            for found in _PARAMETER.finditer(token)
        ]

    def plain_call(self, token: Token) -> ir.Expr:
        return self._place.new(self._call(_at(token), token))

    def _call(self, pos: int, text: str) -> ir.Call:
        at = text.index("(")
        name = text[:at]
        callee: ir.Expr | None = self._callees.get(name)
        if name[0] == "%":
            callee = self.bindings.use(pos, int(name[1:]))
        elif callee is None:
            callee = self._callees[name] = ir.Name(pos, name)
        args = []
        at += 1
        while found := _OPERAND.match(text, at):
            index, variable, constant, comment = found.groups("")
            if index:
                args.append(self.bindings.use(pos, int(index)))
            elif variable:
                args.append(self._place.operand(self._place.variable(pos, variable)))
            else:
                args.append(ir.Constant(pos, constant, intern(comment)))
            at = found.end()
        attrs, _, comment = text[at:].partition(")")
        return ir.Call(pos, callee, tuple(args), intern(attrs), intern(comment))


def _add_comment(node: ir.Expr, token: Token) -> None:
    comment = f" {token}"
    # TVM 0.6 wrote a constant's type twice.
    if comment not in node.comment and node.comment.count(" /*") < _MOST_COMMENTS:
        node.comment = intern(node.comment + comment)

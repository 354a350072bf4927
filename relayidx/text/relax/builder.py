"""The ``ir`` nodes for the statements of Relax. A binding is a label on its value, and no let."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from textwrap import dedent

from relayidx.errors import RelayIdxError
from relayidx.ir import nodes as ir
from relayidx.ir.numbering import Numbering, Statement
from relayidx.text.comments import Info
from relayidx.text.relax.listing import Binding, RelaxListing
from relayidx.text.relax.spelling import (
    Code,
    Literal,
    Spelling,
    argument,
    attributes_text,
    relax_name,
)
from relayidx.text.relax.syntax import Located, Syntax, dotted
from relayidx.text.source import Source
from relayidx.words import comma_list

# The calls whose first operand says what they run, and whose second is a tuple of what they pass.
PASSING = re.compile(r"(?:dist\.)?call_(?:tir\w*|dps_packed|py_func)")
# The parameters after those two, which people also give by position.
_LATER_PARAMETERS = {
    "call_tir_inplace": ("inplace_indices", "out_ty", "tir_vars"),
    "call_tir_with_grad": ("out_ty", "te_grad_name", "te_grad_kwargs", "tir_vars"),
}
_SHAPE_VARIABLE = re.compile(r"R\.Tensor\((\w+)[,)]")
_RESULT_TYPES = ("out_sinfo", "out_ty", "sinfo_args", "ty_args")
_LITERALS = ("const", "dist.const", "shape", "prim_value", "str", "dtype")
_DECLARING = ("TypeVar", "T.SizeVar", "T.Var", "T.var")
_PRINTERS_NAME = re.compile(r"[lg]v\d*(?:_\d+)?")  # What no model calls its input.
_REMARK = re.compile(r" *(?:<-+(?= )|[-+*/%<>=!]+ *(?![lg]v\d*\b)([^\W\d]\w*)(?![\w.(\[]))")
_SIGNS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "mod", ast.Pow: "power", ast.USub: "negative",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
}  # fmt: skip
# These are only for scalars. On tensors, Python itself answers them while TVM parses.
_TESTS = {
    ast.Eq: "equal", ast.NotEq: "not_equal",
    ast.And: "logical_and", ast.Or: "logical_or", ast.Not: "logical_not",
}  # fmt: skip


def read_relax(source: Source) -> RelaxListing:
    """One module, one function, or a few lines of one."""
    try:
        return _Builder(Syntax(source)).listing()
    except RecursionError:
        raise source.error(0, "its expressions nest too deep") from None


def read_relax_pattern(source: Source) -> RelaxListing:
    """A few lines that end in an expression, whose free names are a pattern's variables."""
    syntax = Syntax(source)
    if not (syntax.statements and isinstance(last := syntax.statements[-1], ast.Expr)):
        raise source.error(0, "a pattern must end in an expression, such as R.nn.relu(a)")
    # Either of these would be read as something that nothing matches.
    parts = (each for line in syntax.statements for each in ast.walk(line))
    for call in (each for each in parts if isinstance(each, ast.Call)):
        if not (relax_name(call.func) or dotted(call.func).startswith(("cls.", "T."))):
            raise source.error(syntax.start(call), "write a call as R.add(a, b) or cls.f(a)")
        for each in call.keywords:
            if any(isinstance(e, ast.Name) and e.id not in ("R", "T") for e in ast.walk(each)):
                raise source.error(syntax.start(each), "in a pattern, an attribute is a value")
    syntax.statements[-1] = ast.copy_location(ast.Return(last.value), last)
    return _Builder(syntax).listing()


class _Builder:
    """The state of reading one dump."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax, self._spelling = syntax, Spelling(syntax)
        self._listing = listing = RelaxListing(ir.Program([]), Numbering(), syntax.source)
        listing.types, listing.placed_types = self._spelling.types, self._spelling.placed_types
        self._bindings = listing.bindings
        self._used: set[ir.Expr] = set()
        self._scalars: set[ir.Expr] = set()  # The variables that a shape or TIR may mention.
        self._listed: dict[ir.Expr, ast.expr] = {}  # The calls with a list of one result type.
        self._modules = {"cls", "Module"}  # The names through which a global is reached.
        self._unbound: dict[str, ir.Leaf] = {}
        self._is_excerpt = False
        # Of the scope that is being read:
        self._names: dict[str, ir.Expr] = {}
        self._lines: list[Statement] = []
        self._path: tuple[str, ...] = ()
        self._dataflow: int | None = None

    def listing(self) -> RelaxListing:
        statements = [each for each in self._syntax.statements if not self._only_declares(each)]
        match statements:
            case [ast.ClassDef() as module]:
                self._modules.add(module.name)
                program = ir.Program([*self._definitions(module.body)])
            case _ if statements and all(isinstance(each, ast.FunctionDef) for each in statements):
                program = ir.Program(self._definitions(statements))
            case _:
                self._is_excerpt = True
                program = ir.Program([], self._body(statements))
        if missing := [each for each in self._unbound.values() if isinstance(each, ir.Missing)]:
            names = comma_list(each.text for each in missing)
            self._note(missing[0].pos, f"mentioned but not shown: {names}")
        self._listing.program = program
        self._listing.notes.sort(key=lambda note: note.line or 0)
        return self._listing

    # Functions

    def _definitions(self, statements: list[ast.stmt]) -> list[ir.Definition]:
        found: dict[str, ir.Definition] = {}
        for each in statements:
            at = self._syntax.start(each)
            match each:
                case ast.FunctionDef() if _is_relax(each):
                    function = self._function(each)
                    definition = ir.Definition(f"@{self._syntax.name(each)}", function, at)
                case ast.FunctionDef():
                    start = min([at, *(self._syntax.start(e) - 1 for e in each.decorator_list)])
                    text = self._syntax.source.text[start : self._syntax.end(each)]
                    text = dedent(" " * each.col_offset + text)
                    definition = ir.Definition(f"@{self._syntax.name(each)}", text, at)
                case ast.Assign(targets=[ast.Name() as name]):  # An ExternFunc.
                    definition = ir.Definition(f"@{self._syntax.name(name)}", ast.unparse(each), at)
                case ast.Expr(ast.Call(func)):  # The module's attributes or devices.
                    definition = ir.Definition(dotted(func), ast.unparse(each), at)
                case ast.Expr(value) if _is_dots(value):
                    self._note(at, "some lines are left out")
                    continue
                case ast.Pass() | ast.Expr(ast.Constant()):
                    continue
                case _:
                    raise self._not_understood(each)
            if found.setdefault(definition.name, definition) is not definition:
                raise self._error(each, f"{definition.name} is defined twice")
        return [*found.values()]

    def _function(self, node: ast.FunctionDef) -> ir.FunctionExpr:
        outer = self._names, self._path, self._dataflow
        self._names, self._dataflow = dict(self._names), None
        self._path += (self._syntax.name(node),)
        params = []
        for each in node.args.args:
            name, type_ = self._syntax.name(each), self._spelling.type_text(each.annotation)
            params.append(param := ir.Var(self._syntax.start(each), name, annotation=type_))
            self._bind(param, name, each)
        for param in params:  # A dim may be a later parameter.
            self._mention(param, param.annotation or "")
        flags = (flag for each in node.decorator_list for flag in getattr(each, "keywords", ()))
        attrs = {str(flag.arg): self._spelling.meaning(flag.value) for flag in flags}
        statements = []
        for line in node.body:
            match line:
                case ast.Expr(ast.Call(func, [ast.Dict() as items])) if (
                    relax_name(func) == "func_attr"
                ):
                    attrs |= self._spelling.meaning(items)
                case _:
                    statements.append(line)
        body = self._body(statements)
        if body.result is None:
            self._note(self._syntax.end(node), f"{self._path[-1]} is cut before its result")
        text = attributes_text(dict(sorted(attrs.items())))
        function = ir.FunctionExpr(self._syntax.start(node), tuple(params), body, text)
        function.returns = self._spelling.type_text(node.returns)
        self._mention(function, function.returns)
        self._names, self._path, self._dataflow = outer
        return function

    def _inner_function(self, node: ast.FunctionDef) -> None:
        """One that calls itself does so through a let, so that the graph has no cycle."""
        name = self._syntax.name(node)
        self._names[name] = itself = ir.Var(self._syntax.start(node), name)
        self._lines.append(function := self._function(node))
        if itself in self._used:
            self._lines.append(ir.LetBinding(function.pos, itself, function))
            self._bind(itself, name, node)
            self._bindings[itself].is_inner = True
        self._bind(function, name, node)

    # Statements

    def _body(self, statements: list[ast.stmt], *, is_branch: bool = False) -> ir.Body:
        """A scope. The value of a branch is that of its last binding."""
        outer, self._lines = self._lines, []
        result = self._statements(statements)
        lines, self._lines = self._lines, outer
        if is_branch and lines and isinstance(lines[-1], ir.Expr) and lines[-1] in self._bindings:
            result = lines[-1]
        lets = [each for each in lines if isinstance(each, ir.LetBinding)]
        values = (e for e in lines if not isinstance(e, ir.LetBinding | ir.Elided))
        body = ir.Body(lets, result, [e for e in values if e is not result and e not in self._used])
        self._listing.numbering.statements[body] = lines
        return body

    def _statements(self, statements: list[ast.stmt]) -> ir.Expr | None:
        """Read some statements, and give what they return."""
        result = None
        for each in statements:
            if result:
                raise self._error(each, "this stands after the function's result")
            self._refuse_a_remark(each)
            match each:
                case ast.AnnAssign(ast.Name() as target, annotation, ast.expr() as value):
                    self._assign(each, self._syntax.name(target), value, annotation)
                case _ if self._only_declares(each):
                    pass
                case ast.Assign([ast.Name() as target], value):
                    self._assign(each, self._syntax.name(target), value)
                case ast.Assign([ast.Tuple(targets)], value):
                    self._unpack(each, targets, value)
                case ast.With([ast.withitem(ast.Call(func))]) if relax_name(func) == "dataflow":
                    self._block(each)
                case ast.Expr(ast.Call(func, names)) if relax_name(func) == "output":
                    self._mark_outputs(names)
                case ast.Expr(ast.Call() as value):
                    self._assign(each, "", value)
                case ast.Expr(value) if _is_dots(value):
                    self._note(at := self._syntax.start(each), "some lines are left out")
                    self._lines.append(ir.Elided(at, "..."))
                case ast.FunctionDef():
                    self._inner_function(each)
                case ast.If():
                    self._branches(each)
                case ast.Return(ast.expr() as value):
                    result = self._operand(value)
                case ast.Return():  # TVM prints a void result as R.tuple().
                    self._note(self._syntax.start(each), "this statement is cut")
                case _:
                    raise self._not_understood(each)
        return result

    def _refuse_a_remark(self, statement: ast.stmt) -> None:
        """Python takes ``<- here`` or ``- wrong`` for an operator and its operand."""
        value = getattr(statement, "value", None)
        while isinstance(value, ast.BinOp | ast.Compare):
            at = self._syntax.end(left := value.left)
            found = _REMARK.match(self._syntax.source.text, at)
            is_printed = isinstance(statement, ast.AnnAssign) and not (
                isinstance(left, ast.Name) and not _PRINTERS_NAME.fullmatch(left.id)
            )
            # In a few hand-written lines, a new name is an input.
            if found and (not found[1] or is_printed or not self._is_excerpt):
                known = self._names, self._unbound, self._spelling.symbols
                if not any(found[1] in names for names in known):
                    message = f"`{found[0].strip()}` seems to be a remark; put a # before it"
                    raise self._syntax.source.error(at, message)
            value = left

    def _block(self, node: ast.With) -> None:
        """A variable that is no output hides an outer one only within its dataflow block."""
        outer, self._dataflow = dict(self._names), self._syntax.start(node)
        self._statements(node.body)
        self._dataflow = None
        if isinstance(last := node.body[-1], ast.Expr) and isinstance(last.value, ast.Call):
            outputs = {self._syntax.name(e) for e in last.value.args if isinstance(e, ast.Name)}
            if relax_name(last.value.func) == "output":
                self._names.update({k: e for k, e in outer.items() if k not in outputs})

    def _only_declares(self, statement: ast.stmt) -> bool:
        """Whether it binds no value, as ``n = T.int64()``, ``cls = Module`` or an import."""
        match statement:
            case ast.Assign([ast.Name(name)], ast.Name(module)) if module not in self._names:
                if is_module := name == "cls" or module in self._modules:
                    self._modules.add(name)
                return is_module
            case ast.Assign([target], value):
                values = value.elts if isinstance(value, ast.Tuple) else [value]
                is_symbol = bool(values) and all(map(_is_a_symbol, values))
                is_symbol |= isinstance(value, ast.Call) and dotted(value.func) in _DECLARING
                if is_symbol:
                    self._spelling.symbols.update(re.findall(r"\w+", self._syntax.text(target)))
                return is_symbol
            case ast.Expr(ast.Constant(str())) | ast.Import() | ast.ImportFrom() | ast.Pass():
                return True
        return False

    def _assign(
        self, statement: ast.stmt, name: str, value: ast.expr, annotation: ast.expr | None = None
    ) -> None:
        count = len(self._lines)
        expr = self._expression(value)
        if len(self._lines) == count:  # It only names another value.
            self._used.add(expr)
            self._lines.append(expr := ir.Alias(0, (expr,)))
        expr.pos = self._syntax.start(statement)
        is_cast = isinstance(expr, ir.Call) and expr.op == "match_cast" and expr.comment
        if not is_cast and (type_text := self._spelling.type_text(annotation)):
            expr.comment = f" /* ty={type_text} */"
        self._bind(expr, name, statement)

    def _unpack(self, statement: ast.stmt, targets: list[ast.expr], value: ast.expr) -> None:
        whole = self._operand(value)
        for field, target in enumerate(targets):
            if not isinstance(target, ast.Name):
                raise self._not_understood(statement)
            self._lines.append(item := ir.GetItem(self._syntax.start(target), whole, field))
            self._bind(item, self._syntax.name(target), statement)

    def _branches(self, node: ast.If) -> None:
        """Both branches end by binding the name that the whole has."""
        condition, outer, branches = self._operand(node.test), self._names, []
        for statements in (node.body, node.orelse):
            self._names = dict(outer)
            last = statements[-1] if node.orelse else None  # With no else, the text is cut.
            is_whole = last and not (isinstance(last, ast.Expr) and _is_dots(last.value))
            branches.append(self._body(statements, is_branch=bool(is_whole)))
        self._names = outer
        ends = [self._bindings[each.result] for each in branches if each.result in self._bindings]
        if len({each.name for each in ends}) > 1:
            raise self._error(node, "the branches of this if do not end by binding one name")
        self._lines.append(choice := ir.If(self._syntax.start(node), condition, tuple(branches)))
        for end in ends:
            end.is_inner = True
        if len(comments := {each.result and each.result.comment for each in branches}) == 1:
            choice.comment = comments.pop() or ""
        self._bind(choice, ends[0].name if ends else "", node)

    def _mark_outputs(self, names: list[ast.expr]) -> None:
        for each in names:
            expr = self._names.get(self._syntax.name(each)) if isinstance(each, ast.Name) else None
            if expr in self._bindings:
                self._bindings[expr].leaves_its_block = True
                self._listing.reads[self._syntax.start(each)] = expr

    def _bind(self, expr: ir.Expr, name: str, written: Located) -> None:
        type_ = (expr.annotation or "") if isinstance(expr, ir.Var) else expr.comment
        if type_.startswith(("T.", " /* ty=T.")):
            self._scalars.add(expr)
        self._mention(expr, type_)
        self._bindings[expr] = Binding(name, self._path, self._syntax.end(written), self._dataflow)
        self._names[name] = expr

    def _mention(self, expr: ir.Expr, type_: str) -> None:
        if found := self._variables_in(type_):
            self._listing.mentions[expr] = found

    def _variables_in(self, type_: str) -> dict[str, ir.Expr]:
        """Those that a type has for its whole shape, or for a dim."""
        words = re.findall(r"\w+", type_) if self._scalars else ()
        dims = (each for each in words if self._names.get(each) in self._scalars)
        names = (*_SHAPE_VARIABLE.findall(type_), *dims)
        return {each: self._names[each] for each in names if each in self._names}

    # Expressions

    def _operand(self, node: ast.expr) -> ir.Expr:
        self._used.add(expr := self._expression(node))
        return expr

    def _expression(self, node: ast.expr) -> ir.Expr:
        """The node for an expression. One that computes something is added to the lines."""
        at = self._syntax.start(node)
        if isinstance(node, ast.Name):
            named = self._names.get(self._syntax.name(node)) or self._unbound_name(node)
            self._listing.reads[at] = named
            return named
        made: ir.Expr
        match node:
            case ast.Call(func) if not (_is_literal(node) or _is_a_tensor(node)):
                made = self._call(node, relax_name(func) or "")
            case ast.Call(func, operands) if self._mentions_a_scalar(node):
                if (name := relax_name(func)) == "shape" and operands:
                    operands = _parts(operands[0])
                made = self._operator_call(at, name or dotted(func), operands)
            case ast.Tuple(fields) | ast.List(fields) if not fields or self._reads_a_value(node):
                made = ir.Tuple(at, tuple(map(self._operand, fields)))
            case ast.Subscript(ast.Subscript(ast.Name("metadata"), kind), position):
                kind_text, place = self._spelling.meaning(kind), self._spelling.meaning(position)
                return ir.Constant(at, f'metadata["{kind_text}"][{place}]')
            case ast.Call(ast.Name("weight"), [position, *rest]):  # As a snapshot has one.
                type_ = self._spelling.type_text(rest[0]) if rest else ""
                digest = self._spelling.meaning(argument(node, 2, "sha256")) or ""
                place = self._spelling.meaning(position)
                return ir.Constant(at, f'metadata["weight"][{place}]', str(Info(type_, "", digest)))
            case ast.Subscript(whole, ast.Constant(int(field))):
                made = ir.GetItem(at, fields_of := self._operand(whole), field)
                if listed := self._listed.get(fields_of):  # Only its use shows that it is a tuple.
                    fields_of.comment = f" /* ty={self._spelling.type_text(listed)} */"
            case ast.Attribute(ast.Name(module)) if module in self._modules:
                return ir.Name(at, f"@{self._syntax.name(node)}")
            case _ if _is_dots(node):
                return ir.Elided(at, "...")
            case _ if not self._reads_a_value(node):
                literal = self._spelling.literal(node)
                self._listing.literals[literal.text] = literal
                return ir.Constant(at, literal.text)
            case ast.BinOp(op=op) | ast.UnaryOp(op) | ast.BoolOp(op) | ast.Compare(ops=[op]):
                signs = _SIGNS | _TESTS if self._mentions_a_scalar(node) else _SIGNS
                if type(op) not in signs:
                    raise self._not_understood(node)
                made = self._operator_call(at, signs[type(op)], _parts(node))
            case _:
                raise self._not_understood(node)
        self._lines.append(made)
        return made

    def _reads_a_value(self, node: ast.expr) -> bool:
        """Whether it mentions a variable or holds a tensor, and so is no plain value."""
        match node:
            case ast.Constant(value):
                return value is Ellipsis
            case ast.Name():
                name = self._syntax.name(node)
                is_known = name in self._names or _PRINTERS_NAME.fullmatch(name)
                return bool(is_known or name not in self._spelling.symbols)
            case ast.Tuple(items) | ast.List(items):
                return any(self._reads_a_value(e) or _is_a_tensor(e) for e in items)
            case ast.Call() if _is_literal(node):
                return self._mentions_a_scalar(node)
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.BoolOp():
                return self._reads_a_value(ast.Tuple(_parts(node)))
        return not isinstance(node, ast.Lambda | ast.Dict)

    def _mentions_a_scalar(self, node: ast.expr) -> bool:
        """Since 0.27 a shape or an expression of TIR may read a variable, as ``R.shape([k])``."""
        parts = ast.walk(node) if self._scalars else ()
        return any(
            isinstance(e, ast.Name) and self._names.get(e.id) in self._scalars for e in parts
        )

    def _unbound_name(self, node: ast.Name) -> ir.Expr:
        """A symbolic dim, an input of a few lines, or else a binding that is not shown."""
        at, name = self._syntax.start(node), self._syntax.name(node)
        if not self._reads_a_value(node):
            self._listing.literals[name] = Literal(name, Code(name))
            return ir.Constant(at, name)
        if name not in self._unbound:
            is_input = self._is_excerpt and not _PRINTERS_NAME.fullmatch(name)
            self._unbound[name] = (ir.Var if is_input else ir.Missing)(at, name)
        return self._unbound[name]

    def _operator_call(self, at: int, op: str, operands: list[ast.expr]) -> ir.Call:
        return ir.Call(at, ir.RelaxOperator(at, op), tuple(map(self._operand, operands)), "")

    def _callee(self, node: ast.expr) -> ir.Expr:
        """A function by its name. Where one is printed without its module, a global's is bare."""
        if isinstance(node, ast.Name) and self._syntax.name(node) not in self._names:
            return ir.Name(self._syntax.start(node), f"@{self._syntax.name(node)}")
        return self._operand(node)

    def _call(self, node: ast.Call, op: str) -> ir.Expr:
        """``op`` is empty for the call of a function."""
        at, written, type_ = self._syntax.start(node), [*node.args], None
        if op == "tuple":
            return ir.Tuple(at, tuple(map(self._operand, written)))
        attributes, is_cut = [], bool(written) and _is_dots(written[-1])
        keywords, named = [], node.keywords
        if len(written) > 2 and not is_cut and (PASSING.fullmatch(op) or "invoke_" in op):
            keys = _LATER_PARAMETERS.get(op, ("out_ty", "tir_vars"))
            named = [*map(ast.keyword, keys, written[2:]), *named]
            del written[2 : 2 + len(keys)]
        for each in named:
            if each.arg is None:
                if dotted(each.value) != "_":  # That stands for dots after a keyword.
                    raise self._not_understood(each)
                is_cut = True
            elif each.arg in _RESULT_TYPES:
                type_ = each.value
            elif each.arg in ("gvar", "func") and PASSING.fullmatch(op):
                written.insert(0, each.value)
            elif each.arg in ("struct_info", "ty") and op == "match_cast":
                written.append(each.value)
            elif each.arg == "args" or self._mentions_a_binding(each.value):
                written.append(each.value)  # People also pass operands by keyword.
                keywords.append(each.arg)
            else:
                attributes.append((each.arg, each.value))
        first: list[ir.Expr] = []
        shapes: Iterable[ir.Expr] = ()
        if op == "match_cast" and len(written) == 2:
            type_ = written.pop()
            shapes = self._variables_in(self._spelling.type_text(type_)).values()
            self._used.update(shapes)
        elif written and (PASSING.fullmatch(op) or op == "make_closure"):
            first.append(self._callee(written.pop(0)))
            if written and isinstance(written[0], ast.Tuple | ast.List):
                written[:1] = written[0].elts
        callee = ir.RelaxOperator(at, op) if op else self._callee(node.func)
        operands = (*first, *map(self._operand, written), *shapes)
        text = self._spelling.attributes(attributes)
        call = ir.Call(at, callee, operands, f"{text}, ...".lstrip(", ") if is_cut else text)
        if keywords:
            self._listing.keywords[call] = keywords
        if isinstance(type_, ast.Tuple | ast.List) and len(type_.elts) == 1:
            self._listed[call], type_ = type_, type_.elts[0]
        if type_text := self._spelling.type_text(type_):
            call.comment = f" /* ty={type_text} */"
        return call

    def _mentions_a_binding(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant():
                return False
            case ast.Name():
                return self._syntax.name(node) in self._names
            case ast.List(items) | ast.Tuple(items):
                return any(map(self._mentions_a_binding, items))
            case ast.Call(func) if (name := relax_name(func)) and name.islower():
                return _is_a_tensor(node) or name not in (*_LITERALS, "device", "device_mesh")
            case ast.Subscript(whole):
                return dotted(whole) in self._names or _is_a_tensor(node)
        return False

    # Messages

    def _note(self, at: int, message: str) -> None:
        self._listing.notes.append(self._syntax.source.note(at, message))

    def _error(self, node: Located, message: str) -> RelayIdxError:
        return self._syntax.source.error(self._syntax.start(node), message)

    def _not_understood(self, node: Located) -> RelayIdxError:
        return self._error(node, "this is Python that only TVM can make Relax of; print the module")


def _is_relax(function: ast.FunctionDef) -> bool:
    """Whether it is no TIR and no Python function. A post may have lost the decorator."""
    heads = [each.func if isinstance(each, ast.Call) else each for each in function.decorator_list]
    annotations = " ".join(ast.dump(e.annotation) for e in function.args.args[:1] if e.annotation)
    return any(map(relax_name, heads)) if heads else "id='T'" not in annotations


def _parts(node: ast.expr) -> list[ast.expr]:
    return [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]


def _is_a_symbol(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and not node.args and dotted(node.func).startswith("T.")


def _is_literal(call: ast.Call) -> bool:
    return relax_name(call.func) in _LITERALS or dotted(call.func).startswith("T.")


def _is_dots(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def _is_a_tensor(node: ast.expr) -> bool:
    """Whether it is a constant, as opposed to a plain value."""
    if isinstance(node, ast.Call):
        is_const = relax_name(node.func) in ("const", "dist.const")
        is_numbered = bool(node.args) and isinstance(node.args[0], ast.Constant)
        return is_const or (is_numbered and dotted(node.func) == "weight")
    return isinstance(node, ast.Subscript) and isinstance(node.value, ast.Subscript)

"""A program as entries to be laid out, in the order of TVM's own text and in short spellings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from relayidx.graph import flow
from relayidx.graph.attributes import attributes_of
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.attributes import Era
from relayidx.ir.numbering import Statement
from relayidx.ir.types import TupleType, Type, from_short_text, short_text
from relayidx.ir.walk import Steps, postorder, run
from relayidx.ops import record_of
from relayidx.pretty.layout import Entry
from relayidx.text.comments import split_comment
from relayidx.text.parser import split_attributes
from relayidx.text.printer import STEP, RelaySyntax, spelled_type
from relayidx.text.remarks import placed
from relayidx.text.values import scalar
from relayidx.words import counted

_FIELDS_SHOWN = 4  # A tuple's other fields have their types on the lines that take them.
_FOLDED = ("Primitive=", "Compiler=", "Composite=")
_BLANK = "\n"  # A remark that stands for an empty line.
_NAME = re.compile(r"(?<![%@\w])\w+")
_PRELUDE = {
    "type List[A] { Cons(A, List[A]), Nil, }",
    "type Option[A] { Some(A), None, }",
    "type Tree[A] { Rose(A, List[Tree[A]]), }",
    "type Storage { }",
}
_PRELUDE_RANKS = range(1, 7)  # Beside a scalar, its type for each dtype holds tensors of these.


class PrettyWriter(RelaySyntax[Entry]):
    """A writer of the pretty form's entries. It writes dots for the nodes that are not ``kept``.

    With ``fold``, each partition, composite and fused function is one line. Of the global ones,
    those that are ``kept`` stay open. Unless the output ``has_metadata``, values take the place of
    references to it.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        kept: set[Node] | None = None,
        fold: bool = False,
        has_metadata: bool = False,
        remarks: Mapping[ir.Expr, str] | None = None,
    ) -> None:
        super().__init__(graph.listing.program, graph.listing.numbering)
        self._listing = graph.listing
        self._graph = graph
        self._kept = None if kept is None else {unwrap(node)[1] for node in kept}
        self._fold, self._has_metadata, self._remarks = fold, has_metadata, remarks or {}
        self._unlike_defaults = lru_cache(maxsize=None)(_unlike_defaults)
        self._span: str | None = None  # That of the line before.

    def module(self) -> list[Entry]:
        """The entries of the whole program, and one that counts the definitions left out."""
        program, shown = self._listing.program, self._shown_definitions()
        self._start(self._listing.header_pos)
        for definition in shown:
            start = len(self.lines)
            self._definition(definition)
            self.lines[start].is_set_apart = start > bool(program.header)
        if omitted := len(program.definitions) - len(shown):
            note = f"// ... and {counted(omitted, 'other definition')}"
            if self._kept is None:
                note = f"// Not shown: {counted(omitted, 'unused type')} of TVM's Prelude."
            self.lines.append(Entry(0, note, is_set_apart=True))
        return self.lines

    def _shown_definitions(self) -> list[ir.Definition]:
        """The kept ones; or all but the Prelude's data types that nothing uses or comments on."""
        program = self._listing.program
        definitions = program.definitions
        if self._kept is not None:
            return [each for each in definitions if each.value in self._kept]
        types = [each for each in definitions if _is_of_the_prelude(each)]
        if not (types and program.functions):
            return definitions
        named = {name: each for each in types for name in (each.name, *each.constructors)}

        def mentioned(definition: ir.Definition) -> list[ir.Definition]:
            writer = PrettyWriter(self._graph)
            writer._definition(definition)
            # An attribute's `None` is not the constructor of that name.
            parts = (part for e in writer.lines for part in (e.head, *e.operands, e.tail))
            return [named[name] for name in set(_NAME.findall(" ".join(parts))) if name in named]

        starts = [self._listing.header_pos, *(each.pos for each in definitions)]
        commented = placed(program.remarks, {at: at for at in starts}, -1)
        own = [each for each in definitions if each not in types or each.pos in commented]
        used = set(postorder(own, mentioned))
        return [each for each in definitions if each in used]

    def alone(self, expr: ir.Expr) -> Entry:
        """The first entry of a node, with dots for a function's parameters and for any block."""
        lead, tail = (f"{self._operand(expr)} = ", ";") if expr in self._labels else ("", "")
        if isinstance(expr, ir.Var):
            self._write(0, self._declaration(expr))
        elif isinstance(expr, ir.Leaf):
            self._write(0, self._operand(expr))
        elif isinstance(expr, ir.FunctionExpr):
            node = self._graph.function(expr)
            head = f"{lead}fn " if node.parent or not node.function else f"def {node.function}"
            self._folded(expr, 0, head, tail)
        elif expr.scopes or isinstance(expr, ir.MatchExpr):  # A cut one may have no case.
            subject = "".join(f" ({self._operand(each)})" for each in expr.operands)
            self._write(0, f"{lead}{expr.kind}{subject} {{ ... }}{tail}", owner=expr)
        else:
            run(self._value(expr, 0, lead, tail))
        (entry,) = self.lines
        return entry

    def add_remarks(self) -> None:
        """Give each entry what people wrote at its code, and the empty line that sets it apart."""
        listing, entries = self._listing, self.lines
        if not listing.program.remarks:
            return
        gaps = re.finditer(r"\S[ \t]*\n[ \t]*(\n)\s*(?=[^\s})])", listing.source.text)
        blanks = (ir.Remark(gap.start(1), _BLANK, False) for gap in gaps)
        remarks = sorted([*listing.program.remarks, *blanks], key=lambda remark: remark.pos)
        offsets = [expr.pos for expr in listing.exprs if not isinstance(expr, ir.Leaf)]
        offsets += [each.pos for each in listing.program.definitions]
        offsets += [let.pos for scope in listing.numbering.statements for let in scope.lets]
        lines: dict[int, int | None] = {**dict.fromkeys(offsets), **self._by_offset}
        lines.update({entry.owner.pos: at for at, entry in enumerate(entries) if entry.owner})
        for at, (above, beside) in placed(remarks, lines, len(entries)).items():
            if at == len(entries):
                if set(above) == {_BLANK}:
                    continue
                entries.append(Entry(0, ""))
            entry = entries[at]
            entry.is_set_apart |= at > 0 and above[:1] == [_BLANK]
            entry.remarks = [text for text in above if text != _BLANK]
            entry.comments = _merged(list(entry.comments), beside)

    # Lines

    def _write(
        self,
        indent: int,
        head: str,
        operands: Sequence[str] = (),
        attributes: Sequence[str] = (),
        tail: str = "",
        owner: ir.Expr | None = None,
    ) -> None:
        entry = Entry(indent, head, operands, attributes, tail, owner=owner)
        if owner and not isinstance(owner, ir.Var):
            self._describe(owner, entry)
        self.lines.append(entry)

    def _describe(self, expr: ir.Expr, entry: Entry) -> None:
        """Put a node's type and remark beside it, and its layer's name above if that is new."""
        # A tuple's type only repeats those of its fields.
        type_ = None if isinstance(expr, ir.Tuple) else self._listing.type_of(expr)
        composite, layer = flow.composite_and_layer(self._graph.node(expr))
        comments = _type_comment(type_) if type_ else "", composite, self._remarks.get(expr)
        entry.comments = [*filter(None, comments)]
        if composite:  # It stays with its function, which is written just above.
            entry.heading = self._span = layer or ""
        elif (span := self._listing.span_of(expr)) != (self._span or None):
            entry.heading, self._span = span or "", span
            entry.is_set_apart = bool(self.lines) and self.lines[-1].indent >= entry.indent

    def _is_kept(self, line: Statement) -> bool:
        expr = line.value if isinstance(line, ir.LetBinding) else line
        return self._kept is None or expr in self._kept

    def _dots(self, indent: int, lead: str) -> None:
        if lead or not self.lines or self.lines[-1].head != "...":
            super()._dots(indent, lead)
        self._span = None

    def _needs_no_brackets(self, scope: ir.Body) -> bool:
        return self._kept is None and super()._needs_no_brackets(scope)

    # Functions

    def _function(self, function: ir.FunctionExpr, indent: int, lead: str, tail: str) -> Steps:
        attrs = self._listing.written_attributes(function)
        is_asked_for = self._kept is not None and not indent
        if self._fold and not is_asked_for and any(each.startswith(_FOLDED) for each in attrs):
            self._folded(function, indent, lead, tail)
            return
        params = [self._declaration(each) for each in function.params if self._is_used(each)]
        if len(params) < len(function.params):
            params.append("...")
        returns = f" -> {spelled_type(function.returns)}" if function.returns else ""
        head = f"{lead}{function.type_params}("
        entry = Entry(indent, head, params, attrs, f"){returns} {{", owner=function)
        entry.is_signature = True
        # An inner function makes a paragraph with the call that follows it.
        entry.is_set_apart = indent > 0 and self.lines[-1].indent >= indent
        self.lines.append(entry)
        self._span = None
        yield self._scope(function.body, indent + STEP)
        self._write(indent, f"}}{tail}")
        self._span = None

    def _is_used(self, param: ir.Var) -> bool:
        if self._kept is None:
            return True
        return any(user in self._kept for user, _ in self._graph.links.uses.get(param.first, ()))

    def _folded(self, function: ir.FunctionExpr, indent: int, lead: str, tail: str) -> None:
        entry = Entry(indent, f"{lead}(...) {{ ... }}{tail}", has_own_column=True, owner=function)
        entry.comments = [operators_text(self._graph.function(function))]
        self.lines.append(entry)

    # Spellings

    def _attributes(self, call: ir.Call) -> Sequence[str]:
        text = call.attrs or ""
        if self._listing.era is Era.OLD and record_of(call.op).implied:  # It had other defaults.
            return self._listing.written_attributes(call)
        written = self._unlike_defaults(call.op, text)
        if self._has_metadata or "meta[" not in text or not call.op or call.is_cut:
            return written
        node = self._graph.node(call)
        values = attributes_of(node, [each.type for each in node.operands])
        known = {key: values[key] for key in values if values.is_known(key)}
        if text.startswith("meta[") and known and not values.is_partial:
            return [f"{key}={_spelled(v)}" for key, v in known.items() if v is not None]
        pairs = ((item, item.partition("=")[0]) for item in written)
        return [
            f"{key}={_spelled(known[key])}" if "meta[runtime.Box" in item and key in known else item
            for item, key in pairs
        ]

    def _comment(self, expr: ir.Expr) -> str:
        """A leaf's type, unless its own text settles that, and what a person wrote after it."""
        written, span, _ = split_comment(expr.comment)
        remark = f" /* {span} */" if f"/* {span} */" in expr.comment else ""
        if isinstance(expr, ir.Var) and expr.annotation:
            return remark
        if isinstance(expr, ir.Constant) and (literal := scalar(expr.text)):
            return remark if written in ("", literal[1]) else f" /* ty={written} */{remark}"
        type_ = self._listing.type_of(expr)
        text = short_text(type_) if type_ else ""
        return f" /* {text} */{remark}" if from_short_text(text) else remark


def _is_of_the_prelude(definition: ir.Definition) -> bool:
    """Whether it is a data type exactly as TVM's Prelude defines it."""
    if not definition.is_data_type:
        return False
    text = " ".join(str(definition.value).split())
    dtype = definition.name.removeprefix("tensor_").removesuffix("_t")
    held = [dtype, *(f"Tensor[({', '.join('?' * rank)}), {dtype}]" for rank in _PRELUDE_RANKS)]
    cases = " ".join(f"tensor{rank}_{dtype}({type_})," for rank, type_ in enumerate(held))
    return text in _PRELUDE or text == f"type tensor_{dtype}_t {{ tensor_nil_{dtype}, {cases} }}"


def _unlike_defaults(op: str | None, attrs: str) -> tuple[str, ...]:
    """The attributes that a reader would not get by leaving them out."""
    record = record_of(op)
    return tuple(
        each.text
        for each in split_attributes(attrs)
        if not record.is_default(each.key, each.meaning) or _holds_floats(each.meaning)
    )


def _holds_floats(value: Any) -> bool:
    """Whether it is a list of floats, which TVM reads to other bits than its default has."""
    return isinstance(value, list) and any(isinstance(item, float) for item in value)


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    return f"{value!r}f" if isinstance(value, float) else str(value)


@lru_cache(maxsize=4096)
def _type_comment(type_: Type) -> str:
    if not isinstance(type_, TupleType):
        return short_text(type_)
    texts = _with_counts(map(short_text, type_.fields))
    if len(texts) > _FIELDS_SHOWN:
        texts[_FIELDS_SHOWN:] = ["..."]
    return f"({', '.join(texts)})"


def operators_text(function: Function) -> str:
    """The operators that a function runs, in order."""
    ops = (call.op for call in function.all_calls if call.op and not call.target)
    return ", ".join(_with_counts(ops)) or "no operator"


def _with_counts(words: Iterable[str]) -> list[str]:
    """The words, with each run of equal ones as one, such as ``3 x add``."""
    runs = ((word, len([*same])) for word, same in groupby(words))
    return [word if count == 1 else f"{count} x {word}" for word, count in runs]


def _merged(ours: list[str], written: list[str]) -> list[str]:
    """Our comment, and then the written ones without what an earlier printing made of ours."""
    if not ours:
        return written
    for count in range(1, len(written) + 1):  # Ours may have been wrapped.
        first, _, rest = " ".join(written[:count]).partition("  ")
        if first == ours[0] or from_short_text(first):
            return [*ours, *_without(ours[-1], [*filter(None, [rest]), *written[count:]])]
    return ours + written


def _without(name: str, written: list[str]) -> list[str]:
    """The written comments, without a composite's name at their start."""
    if written and written[0].partition("  ")[0] == name:
        return [*filter(None, [written[0].partition("  ")[2]]), *written[1:]]
    return written

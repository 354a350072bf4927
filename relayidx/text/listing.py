"""One dump as it was read, and the one place where its comments and attributes get a meaning."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from relayidx.errors import Note, RelayIdxError
from relayidx.ir.attributes import Attributes, Era, Items, Unknown
from relayidx.ir.edges import all_exprs
from relayidx.ir.nodes import Alias, Call, Constant, Expr, FunctionExpr, Leaf, Program, Var
from relayidx.ir.numbering import Key, Numbering
from relayidx.ir.types import Dim, TensorType, Type
from relayidx.text.comments import EVERY_DIGIT, split_comment
from relayidx.text.headings import NO_HEADING, Heading
from relayidx.text.metadata import Metadata
from relayidx.text.parser import parse_attributes, parse_type, split_attributes
from relayidx.text.source import Source
from relayidx.text.values import CUT, CutValue, MetaRef, scalar
from relayidx.words import comma_list, counted

if TYPE_CHECKING:
    from relayidx.ir.renumber import Order
    from relayidx.ir.rewrite import Rewrite
    from relayidx.tensors import Array
    from relayidx.text.printer import Printer

_NO_LAYERS = ("", "from_string", "GeneratedSource")  # What TVM's parser and AnnotateSpans write.


@dataclass(eq=False, repr=False)
class Listing:
    """A program with its numbers.

    ``inferred`` has the types that were worked out, and None for one that is in dispute. If it
    ``is_checked``, every written type has been held against its operands. ``stored_as`` is the
    digest of a recorded dump's metadata, which tells it from others even if the weights are gone.
    """

    language: ClassVar[str] = "Relay"
    comment_mark: ClassVar[str] = "//"
    program: Program
    numbering: Numbering
    source: Source
    metadata: Metadata | None = None
    notes: list[Note] = field(default_factory=list)
    inferred: dict[Expr, Type | None] = field(default_factory=dict)
    heading: Heading = NO_HEADING
    is_checked: bool = False
    stored_as: str | None = None

    @cached_property
    def exprs(self) -> list[Expr]:
        """All expressions of the program, each after its children."""
        return list(all_exprs(self.program))

    def __getstate__(self) -> dict[str, Any]:
        # With the children first, pickle and deepcopy never recurse down a chain of bindings.
        return {"exprs": self.exprs, **{f.name: getattr(self, f.name) for f in fields(self)}}

    # Names and lines

    @cached_property
    def labels(self) -> Mapping[Expr, Key]:
        """What the text calls each node that it binds. In Relay, that is the node's number."""
        return self.numbering.index

    @cached_property
    def keys(self) -> Mapping[Expr, Key]:
        """The labels, and the keys of any variables whose names alone would not do."""
        return self.labels

    @cached_property
    def hides_makers(self) -> Collection[Expr]:
        """The nodes whose operands do not show who made their values."""
        return ()

    def is_in_place(self, expr: Expr) -> bool:
        """Whether it is computed within the line of another node, which Relay never prints."""
        return False

    def inner_names(self, expr: Expr) -> list[Expr]:
        """The variables that the text shows as this very node, such as in a recursive call."""
        return []

    def require_relay(self, job: str) -> None:
        """Refuse a job that is only for Relay, if the text is in another language."""

    def printed(self, *, types: bool = True, spans: bool = True) -> Printer:
        """The whole program as TVM prints it, with the line on which each node starts."""
        from relayidx.text.printer import Printer

        printer = Printer(self.program, self.numbering, types=types, spans=spans)
        return printer.write(self.header_pos)

    def quote(self, expr: Expr) -> str | None:
        """The first line of a node as TVM prints it; None for one that is only named."""
        from relayidx.text.printer import Printer

        if expr in self.labels and not expr.scopes:  # That needs no other line to be printed.
            return Printer(self.program, self.numbering).binding(expr)
        return None if isinstance(expr, Leaf) else self._first_lines.get(expr)

    @cached_property
    def _first_lines(self) -> dict[Expr, str]:
        printed = self.printed()
        return {expr: printed.lines[line].strip() for expr, line in printed.starts.items()}

    # Types

    def type_of(self, expr: Expr) -> Type | None:
        if expr in self.inferred:
            return self.inferred[expr]
        return self.parsed_type(self.type_text(expr))

    def parsed_type(self, text: str) -> Type | None:
        return parse_type(text)

    def type_text(self, expr: Expr) -> str:
        """The type as the text gives it, anywhere; empty if it does not."""
        if isinstance(expr, Var):
            expr = expr.first
        if written := split_comment(expr.comment).type or self._annotations.get(expr):
            return written
        if isinstance(expr, Alias) and not isinstance(expr.args[0], Alias):
            return self.type_text(expr.args[0])
        if isinstance(expr, Constant) and not expr.is_stored:
            return self.literal_type(expr)
        return expr.annotation if isinstance(expr, Var) else str(self.stored_type(expr) or "")

    def literal_type(self, constant: Constant) -> str:
        literal = scalar(constant.text)
        return literal[1] if literal and not self.is_int_of_unknown_width(constant) else ""

    def stored_type(self, expr: Expr) -> TensorType | None:
        """The type of the tensor that the metadata holds for a constant."""
        metadata = self.metadata
        if isinstance(expr, Constant) and metadata and metadata.holds_constant(expr.text):
            return TensorType(*metadata.constant_type(expr.text))
        return None

    def is_int_of_unknown_width(self, expr: Expr) -> bool:
        """Whether a scalar may be an int32 or an int64, which TVM printed alike before 0.9."""
        if not (isinstance(expr, Constant) and expr.text.lstrip("-").isdecimal()):
            return False
        literal = scalar(expr.text)
        return literal is not None and literal[1] == "int32" and self._may_hide_int64

    @cached_property
    def _may_hide_int64(self) -> bool:
        return self.era is Era.OLD or (self.era is Era.UNKNOWN and "int64" in self.source.text)

    @cached_property
    def has_all_digits(self) -> bool:
        """Whether relayidx printed its floats in full, as far as that shows. TVM prints six."""
        long_float = r"[ (\[=]-?(?:0\.0*)?[1-9](?:\.?\d){6,}(?:e[-+]\d+)?f"
        text = self.source.text
        return bool(self.stored_as or EVERY_DIGIT in text or re.search(long_float, text))

    @cached_property
    def era(self) -> Era:
        """The age of the TVM that printed the text, as far as its spellings show."""
        if re.search(r"\di64\b|runtime\.Box", self.source.text):
            return Era.RECENT
        # The scalar `int64(2)` is old, but not the prelude's `tensor0_int64(` or TIR's `T.int64(`.
        old = r"(?m)^\s*v0\.0\.\d\b|meta\.relay\.|(?<![\w.])int64\(-?\d"
        return Era.OLD if re.search(old, self.source.text) else Era.UNKNOWN

    @cached_property
    def _annotations(self) -> dict[Expr, str]:
        """Types that stand on a function's head or a let's variable rather than on the value."""
        lets = (let for scope in self.numbering.statements for let in scope.lets)
        values = ((let.value, let.var.first.annotation) for let in lets)
        results = ((f.body.result, f.returns) for f in self.exprs if isinstance(f, FunctionExpr))
        return {expr: text for expr, text in (*values, *results) if expr and text}

    def named_shape(self, tensor: TensorType) -> tuple[Dim, ...]:
        """A tensor's shape with the names of its symbolic dims, which only the metadata holds."""
        metadata = self.metadata
        return tuple(
            str(metadata.value(dim)) if metadata and isinstance(dim, str) else dim
            for dim in tensor.shape
        )

    # Attributes and spans

    def attrs_of(self, expr: Expr) -> Attributes:
        text = expr.attrs if isinstance(expr, Call | FunctionExpr) else None
        if not text:
            return Attributes()
        found = self._unboxed(parse_attributes(text))
        stored = found.get("meta")  # TVM prints the attributes of some operators as one reference.
        attrs = Attributes(stored if isinstance(stored, dict) and len(found) == 1 else found)
        stops_at_a_key = any(isinstance(value, CutValue) for value in found.values())
        attrs.is_partial = (
            isinstance(stored, Unknown) or stops_at_a_key or CUT in split_attributes(text)
        )
        return attrs

    def written_attributes(self, expr: Expr) -> list[str]:
        text = expr.attrs if isinstance(expr, Call | FunctionExpr) else None
        return [each.text for each in split_attributes(text)] if text else []

    def _unboxed(self, value: Any) -> Any:
        if isinstance(value, list):
            return Items(map(self._unboxed, value))
        if isinstance(value, dict):
            return {key: self._unboxed(item) for key, item in value.items()}
        if isinstance(value, MetaRef) and self.metadata:
            return self.metadata.value(value)
        return value

    def span_of(self, expr: Expr) -> str | None:
        name = split_comment(expr.comment).span_name
        return None if name in _NO_LAYERS else name

    # Constants

    def value_of(self, constant: Constant) -> Array | None:
        """The array of a scalar or a weight; None if the text does not hold it."""
        import numpy as np

        text = constant.text
        if literal := scalar(text):
            is_widened = self.type_of(constant) == TensorType((), "int64")
            try:
                return np.array(literal[0], "int64" if is_widened else literal[1])
            except (TypeError, OverflowError):
                raise RelayIdxError(f"numpy cannot hold {text}") from None
        metadata = self.metadata
        return metadata.constant(text) if metadata and metadata.holds_constant(text) else None

    def digest_of(self, constant: Constant) -> str | None:
        if self.metadata and self.metadata.holds(constant.text):
            return self.metadata.digest(constant.text)
        return split_comment(constant.comment).digest or None

    @property
    def has_digests(self) -> bool:
        return self.metadata is not None or "/* sha256=" in self.source.text

    # Places

    def line_of(self, expr: Expr) -> int:
        return self.source.line(expr.pos)

    @property
    def header_pos(self) -> int:
        """The offset of the version line."""
        found = re.search(r"(?m)^\s*(#\[version|v0\.0\.)", self.source.text)
        return found.start(1) if found else 0

    def offload_of(self, expr: Expr) -> str | None:
        """The target that ``tvmc --dump-offloads`` wrote before its line: ``npu <- %3 = …``."""
        at = self.source.origin(expr.pos)
        before = self.source.original.text[max(at - 200, 0) : at].rpartition("\n")[2]
        found = re.search(r"([\w.-]+)[ \t]*<-[ \t]+[^;<]*$", before) if "<-" in before else None
        return found and found[1]

    def error(self, expr: Expr, message: str) -> RelayIdxError:
        return self.source.error(expr.pos, message, RelayIdxError)

    # Copies

    def rewritten(self, rewrite: Rewrite) -> Listing:
        """A copy after a rewrite that keeps every node, with the old numbers and types."""
        return replace(
            self,
            program=rewrite.program,
            numbering=rewrite.numbering(self.numbering),
            inferred=rewrite.carried(self.inferred),
        )

    def renumbered(self, order: Order) -> Listing:
        """A copy with the numbers that TVM would give if it printed the program now."""
        from relayidx.ir.renumber import as_tvm_holds_it, in_printed_order, number

        program = self.program
        if order != "tvm-0.8":  # That printed them in the order of a hash table.
            program = replace(program, definitions=in_printed_order(program.definitions))
        inferred, notes = self.inferred, list(self.notes)
        if rewrite := as_tvm_holds_it(program):
            program, inferred = rewrite.program, rewrite.carried(inferred)
        numbering = number(program, order)
        if unused := [e for scope in numbering.statements if scope.result for e in scope.unused]:
            labels = comma_list(numbering.index[each] for each in unused)
            message = f"kept {counted(len(unused), 'unused binding')} that TVM would drop: {labels}"
            notes.append(Note(self.line_of(unused[0]), message))
        return replace(self, program=program, numbering=numbering, notes=notes, inferred=inferred)

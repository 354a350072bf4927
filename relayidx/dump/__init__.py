"""One dump, as the package's own modules see it. :class:`relayidx.Module` is its public face."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from relayidx.dump.names import Key, Named, label
from relayidx.errors import Note, RelayIdxError, counted, shortened
from relayidx.ir.nodes import Alias, Call, Constant, Expr, Function, Leaf, Name, Var
from relayidx.ir.renumber import Order, as_tvm_holds_it, number
from relayidx.ir.types import TensorType, Type
from relayidx.text.comments import split_comment
from relayidx.text.metadata import MARKER
from relayidx.text.parser import parse_attributes, parse_type
from relayidx.text.printer import OMITTED, Printer
from relayidx.text.reader import Parsed
from relayidx.text.values import MetaRef, scalar

__all__ = ["Dump", "Key", "label"]


@dataclass(eq=False, repr=False)
class Dump(Named):
    inferred: dict[Expr, Type] = field(default_factory=dict)

    @classmethod
    def of(cls, parsed: Parsed) -> Dump:
        return cls(parsed.program, parsed.numbering, parsed.source, parsed.metadata, parsed.notes)

    # What the text says of a node

    def type_of(self, node: Expr) -> Type | None:
        return self.inferred.get(node) or parse_type(self.type_text(node))

    def type_text(self, node: Expr) -> str:
        """The type as the text gives it, anywhere; empty if it does not."""
        if isinstance(node, Var):
            node = node.first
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

    def symbol_of(self, call: Expr) -> str | None:
        """The name under which a code generator knows the function that a call runs."""
        function, target = self.function_of(call), self.target_of(call)
        if function and "global_symbol=" in function.attrs:
            return str(self.attrs_of(function).get("global_symbol"))
        if isinstance(target, Name) and target.text.startswith(("@", "tvmgen_")):
            return target.text.removeprefix("@")
        return None

    # Other printings

    def statement(self, node: Expr) -> str | None:
        """The first line of a node, as printed; None for a leaf, which has no line."""
        if node in self.numbering.index and not node.scopes:
            return Printer(self.numbering).binding(node)
        return None if isinstance(node, Leaf) else self._first_lines.get(node)

    @cached_property
    def _first_lines(self) -> dict[Expr, str]:
        printer = Printer(self.numbering).write(self.program)
        return {node: printer.lines[line].strip() for node, line in printer.starts.items()}

    def renumbered(self, order: Order = "tvm") -> Dump:
        if order not in ("tvm", "postorder"):
            raise RelayIdxError(f"unknown order {order!r}; use 'tvm' or 'postorder'")
        for node in self.missing.values():
            raise self.error(node, f"cannot renumber: {node.text} is mentioned but not shown")
        program = as_tvm_holds_it(self.program)
        numbering = number(program, order)
        notes = list(self.notes)
        if unused := [n for scope in numbering.statements if scope.result for n in scope.unused]:
            labels = shortened(", ".join(f"%{numbering.index[node]}" for node in unused))
            message = f"kept {counted(len(unused), 'unused binding')} that TVM would drop: {labels}"
            notes.append(Note(self.line_of(unused[0]), message))
        return replace(self, program=program, numbering=numbering, notes=notes)

    def text(
        self,
        *,
        types: bool = True,
        spans: bool = True,
        metadata: bool = True,
        remark: Callable[[Expr], str | None] | None = None,
    ) -> str:
        printer = Printer(self.numbering, types=types, spans=spans).write(self.program)
        if remark:
            printer.annotate(remark)
        if self.metadata and metadata:
            printer.lines += [MARKER, self.metadata.text]
        elif self.metadata or self.program.metadata_omitted:
            printer.lines.append(OMITTED)
        elif self.program.blank_ending:
            printer.lines.append("")
        return "\n".join(printer.lines)

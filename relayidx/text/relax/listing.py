"""One dump of Relax as it was read. Its nodes go by their printed names, and have no numbers."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from relayidx.errors import RelayIdxError
from relayidx.ir import nodes as ir
from relayidx.ir.attributes import Era
from relayidx.ir.numbering import Key
from relayidx.ir.types import Type
from relayidx.text.listing import Listing
from relayidx.text.metadata import Metadata
from relayidx.text.printer import Printer
from relayidx.text.relax.spelling import Literal
from relayidx.text.relax.symbols import Symbols, symbols_of

if TYPE_CHECKING:
    from relayidx.ir.rewrite import Rewrite
    from relayidx.tensors import Array

_ALLOCATION = re.compile(r"(?:builtin|memory|vm)\.alloc_(?:tensor|storage)")


@dataclass(slots=True)
class Binding:
    """How a node is bound.

    Attributes:
        name: As it is printed; empty for a statement that binds nothing.
        path: The names of the functions around it, from the outermost on.
        end: The offset at which its statement ends.
        dataflow: The offset of the dataflow block that it is in, if any.
        leaves_its_block: Whether that block has it as an output.
        is_inner: Whether its name is really another node's. That is so for the last binding of a
            branch, and for the variable by which a function calls itself.
    """

    name: str
    path: tuple[str, ...]
    end: int
    dataflow: int | None
    leaves_its_block: bool = False
    is_inner: bool = False


@dataclass(eq=False, repr=False)
class RelaxListing(Listing):
    """A program with the ``bindings`` of its named nodes and its parameters.

    ``literals`` and ``types`` have the meanings of the texts that its nodes hold.
    """

    language: ClassVar[str] = "Relax"
    comment_mark: ClassVar[str] = "#"
    era, has_all_digits = Era.RECENT, True

    bindings: dict[ir.Expr, Binding] = field(default_factory=dict)
    keywords: dict[ir.Expr, list[str]] = field(default_factory=dict)  # Of a call's last operands.
    literals: dict[str, Literal] = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)
    placed_types: dict[str, Type] = field(default_factory=dict)  # With their devices.
    reads: dict[int, ir.Expr] = field(default_factory=dict)  # What the name at each offset means.
    # The variables that each node's type names, as the s of R.Tensor(s).
    mentions: dict[ir.Expr, dict[str, ir.Expr]] = field(default_factory=dict)

    # Names and lines

    @cached_property
    def keys(self) -> Mapping[ir.Expr, str]:
        """Each name after those of its functions but main, and before its line if need be."""
        functions = self.program.functions
        main = next(iter(functions))[1:] if len(functions) == 1 else "main"
        plain = {
            expr: ":".join([*each.path[each.path[:1] == (main,) :], each.name])
            for expr, each in self.bindings.items()
        }
        claims = Counter(key for expr, key in plain.items() if not self.bindings[expr].is_inner)
        keys = {}
        for expr, key in plain.items():
            binding = self.bindings[expr]
            is_unique = binding.name and claims[key] == 1 and not binding.is_inner
            keys[expr] = key if is_unique else f"{binding.name and key}:{self.line_of(expr)}"
        return keys

    @cached_property
    def labels(self) -> Mapping[ir.Expr, Key]:
        return {expr: key for expr, key in self.keys.items() if not isinstance(expr, ir.Var)}

    def is_in_place(self, expr: ir.Expr) -> bool:
        return isinstance(expr, ir.Operation) and expr not in self.bindings

    def bound_in(self, body: ir.Body) -> list[ir.Expr]:
        """The nodes that have a statement in a scope, in the written order."""
        lines = self.numbering.statements[body]
        return [each for each in lines if isinstance(each, ir.Expr) and each in self.bindings]

    def inner_names(self, expr: ir.Expr) -> list[ir.Expr]:
        scopes = self.numbering.statements if isinstance(expr, ir.FunctionExpr) else ()
        return [let.var for scope in scopes for let in scope.lets if let.value is expr]

    def printed(self, *, types: bool = True, spans: bool = True) -> Printer:
        if not types:
            self.require_relay("printing without types")
        return _OwnLines(self)

    def quote(self, expr: ir.Expr) -> str | None:
        """The user's own statement on one line, or the head of a function or an ``if``."""
        if isinstance(expr, ir.Leaf):
            return None
        text, binding = self.source.text, self.bindings.get(expr)
        if binding and not expr.scopes:
            written = text[expr.pos : binding.end]
        elif found := expr.scopes and re.compile(r":[ \t]*(?:#.*)?$", re.M).search(text, expr.pos):
            written = text[expr.pos : found.start() + 1]
        else:
            written = text[text.rfind("\n", 0, expr.pos) + 1 :].partition("\n")[0].strip()
        written = re.sub(r"(?<=[(\[])\s*\n\s*|,?\s*\n\s*(?=[)\]])", "", written)
        return re.sub(r"\s*\n\s*", " ", written)

    @cached_property
    def hides_makers(self) -> set[ir.Expr]:
        """All that is written in a function that allocates, where statements fill the buffers."""
        found: set[ir.Expr] = set()
        for lines in self.numbering.statements.values():
            if any(isinstance(e, ir.Call) and _ALLOCATION.fullmatch(e.op or "") for e in lines):
                found.update(each for each in lines if isinstance(each, ir.Expr))
        return found

    # Types and values

    @cached_property
    def symbols(self) -> dict[str, list[Symbols]]:
        """The symbolic dims of each global function. The only function counts as main."""
        functions = self.program.top_functions
        names = ["@main"] if len(functions) == 1 else self.program.functions
        return {
            name: symbols_of(self, self.mentions, each)
            for name, each in zip(names, functions, strict=True)
        }

    def parsed_type(self, text: str) -> Type | None:
        return self.types.get(text) or super().parsed_type(text)

    def literal_type(self, constant: ir.Constant) -> str:
        literal = self.literals.get(constant.text)
        if not literal or literal.value is None or isinstance(literal.value, list):
            return ""
        return literal.dtype if constant.text.startswith("R.const") else ""

    @property
    def has_digests(self) -> bool:
        return self.metadata is not None or "sha256=" in self.source.text

    def value_of(self, constant: ir.Constant) -> Array | None:
        if constant.is_stored:
            return super().value_of(constant)
        import numpy as np

        from relayidx.tensors import numpy_dtype

        literal = self.literals.get(constant.text)
        if not (literal and literal.dtype) or literal.value is None:
            return None
        try:
            return np.array(literal.value, numpy_dtype(literal.dtype))
        except (TypeError, ValueError, OverflowError):  # Such as a shape with a symbol.
            return None

    # Copies

    def rewritten(self, rewrite: Rewrite) -> Listing:
        copy = super().rewritten(rewrite)
        assert isinstance(copy, RelaxListing)
        bindings, keywords = rewrite.carried(self.bindings), rewrite.carried(self.keywords)
        reads = {at: rewrite.nodes.get(expr, expr) for at, expr in self.reads.items()}
        return replace(copy, bindings=bindings, keywords=keywords, reads=reads)

    def require_relay(self, job: str) -> None:
        raise RelayIdxError(f"{self.source.name} is Relax, and {job} is only for Relay")


class _OwnLines(Printer):
    """The text as it was read, since we have no printer that is TVM's."""

    comment_mark = RelaxListing.comment_mark

    def __init__(self, listing: RelaxListing) -> None:
        super().__init__(listing.program, listing.numbering)
        self.lines = listing.source.text.rstrip().split("\n")
        for expr in [*listing.program.functions.values(), *listing.labels]:
            self.starts[expr] = bisect_right(listing.source.line_starts, expr.pos) - 1

    def text(self, metadata: Metadata | None = None, *, omits_metadata: bool = False) -> str:
        head = [metadata.text] if metadata and not omits_metadata else []
        return "\n".join([*head, *self.lines, ""])

"""The lines of a program in pieces, so that each name in them comes with its node.

The writers of Relay and Relax give plain text. Here they write a stand-in for each name: a run of
one letter that the program does not have. It is as long as the name, so lines break where they
should, and it says which node was meant, however many others are spelled alike.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.pretty import blocks
from relayidx.pretty.layout import laid_out
from relayidx.pretty.relax import RelaxWriter
from relayidx.pretty.writer import PrettyWriter
from relayidx.text.printer import Printer, RelaySyntax
from relayidx.text.relax.listing import RelaxListing

_FIRST_LETTER = 0x20000  # Tens of thousands of rare letters start here.
_SIGN = re.compile(r"%|meta\[|")  # The layout knows a name of Relay by its start.
_STAND_IN = re.compile(rf"([{chr(_FIRST_LETTER)}-{chr(sys.maxunicode)}])\1*")
_GLOBAL = re.compile(r"[^\s(),]+")  # As Relax writes one, such as `cls.f`.


class Mention(NamedTuple):
    """A name in a line, and the node that it stands for."""

    node: Node
    text: str


Line = list[str | Mention]
Block = tuple[Node | None, list[Line]]  # Some lines, and the node whose statement they are.


def written_name(node: Node) -> str:
    """How a line of Relax names a node: without the function or the line that its key may have."""
    graph, expr = unwrap(node)
    binding = cast(RelaxListing, graph.listing).bindings.get(expr)
    return (binding and binding.name) or str(node)


class _RelayNames(RelaySyntax[Any]):
    stand_in: Callable[[ir.Expr, str], str]

    def _operand(self, expr: ir.Expr) -> str:
        text = super()._operand(expr)
        name = expr.text if isinstance(expr, ir.Leaf) else text
        return self.stand_in(expr, name) + text.removeprefix(name)

    def _declaration(self, var: ir.Var) -> str:
        return self.stand_in(var, var.text) + super()._declaration(var).removeprefix(var.text)


class _Printer(_RelayNames, Printer):
    pass


class _PrettyRelay(_RelayNames, PrettyWriter):
    pass


class _PrettyRelax(RelaxWriter):
    stand_in: Callable[[ir.Expr, str], str]

    def _name(self, expr: ir.Expr) -> str:
        return (name := super()._name(expr)) and self.stand_in(expr, name)

    def _operand(self, expr: ir.Expr) -> str:
        text = super()._operand(expr)
        return self.stand_in(expr, text) if isinstance(expr, ir.Name | ir.Constant) else text


class Lines:
    """The lines of a module in both forms. ``spell`` may give a node another name than its own."""

    def __init__(self, module: Module, spell: Callable[[Node, str], Mention | str]) -> None:
        self._module, self._graph, self._spell = module, graph_of(module), spell
        escaped = self._graph.listing.source.text.encode("ascii", "backslashreplace").lower()
        taken = {int(code, 16) for code in re.findall(rb"\\u(00[\da-f]{6})", escaped)}
        self._unused = (chr(c) for c in range(_FIRST_LETTER, sys.maxunicode) if c not in taken)
        self._letters: dict[Mention, str] = {}
        self._mentions: dict[str, Mention] = {}

    def pretty(self, width: int) -> Iterator[Block]:
        """The whole program in the pretty form."""
        for node, lines in blocks(self._module, width, self._writer()):
            yield node, [*map(self._pieces, lines)]

    def statement(self, node: Node, width: int) -> Line:
        """One node in the pretty form, without its comments."""
        entry = self._writer().alone(unwrap(node)[1])
        entry.heading, entry.comments = "", ()
        return self._pieces("\n".join(next(laid_out([entry], width))))

    def printed(self) -> Iterator[Block]:
        """The whole program as TVM prints it."""
        listing = self._graph.listing
        if isinstance(listing, RelaxListing):
            starts, lines = listing.printed().starts, self._own_text(listing).rstrip().split("\n")
        else:
            printer = _Printer(listing.program, listing.numbering)
            printer.stand_in = self._stand_in
            starts, lines = printer.write(listing.header_pos).starts, printer.lines
        owners = {line: self._graph.node(expr) for expr, line in starts.items()}
        return ((owners.get(at), [self._pieces(line)]) for at, line in enumerate(lines))

    def _writer(self) -> PrettyWriter | RelaxWriter:
        is_relax = isinstance(self._graph.listing, RelaxListing)
        writer = _PrettyRelax(self._graph) if is_relax else _PrettyRelay(self._graph)
        writer.stand_in = self._stand_in
        return writer

    def _own_text(self, listing: RelaxListing) -> str:
        """The text of Relax as it was read, with stand-ins where its reader met names."""
        text, pieces, end = listing.source.text, [], 0
        names: dict[ir.Expr, str] = {e: e.text for e in listing.exprs if isinstance(e, ir.Leaf)}
        names.update((expr, each.name) for expr, each in listing.bindings.items() if each.name)
        places = {expr.pos: expr for expr in names if not expr.scopes} | listing.reads
        for at, expr in sorted(places.items()):
            is_global = isinstance(expr, ir.Name) and expr.is_global
            name = found[0] if is_global and (found := _GLOBAL.match(text, at)) else names.get(expr)
            if name and at >= end and text.startswith(name, at):
                pieces += [text[end:at], self._stand_in(expr, name)]
                end = at + len(name)
        return "".join([*pieces, text[end:]])

    def _stand_in(self, expr: ir.Expr, written: str) -> str:
        node = self._graph.node(expr)
        is_a_word = node.kind == "name" or flow.is_dots(node)
        if is_a_word or (isinstance(expr, ir.Constant) and not expr.is_stored):
            return written
        mention = self._spell(node, written)
        if isinstance(mention, str):
            return mention
        if mention not in self._letters:
            self._letters[mention] = letter = next(self._unused)
            self._mentions[letter] = mention
        sign = found[0] if (found := _SIGN.match(written)) else ""
        return (sign + self._letters[mention]).ljust(len(mention.text), self._letters[mention])

    def _pieces(self, text: str) -> Line:
        pieces: Line = []
        end = 0
        for found in _STAND_IN.finditer(text):
            if mention := self._mentions.get(found[1]):
                pieces += [text[end : found.end() - len(mention.text)], mention]
                end = found.end()
        return [*pieces, text[end:]]

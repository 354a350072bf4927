"""Relay laid out for people: the same program with the same numbers, in a given width."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile

from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module, Reference, graph_of
from relayidx.graph.node import Node, unwrap
from relayidx.interpret.inference import typed
from relayidx.pretty.layout import WIDTH, laid_out
from relayidx.pretty.remarks import add_remarks
from relayidx.pretty.selection import selected
from relayidx.pretty.writer import Writer
from relayidx.text.metadata import MARKER
from relayidx.words import counted

__all__ = ["WIDTH", "blocks", "listed", "pretty", "quoted", "statements"]

_INDENT = "    "
_NODES_LISTED = 12  # What a batch_norm becomes, which is the largest usual rewrite.
_NARROWEST = 40  # A weight's name alone takes 23 columns.


def pretty(
    module: Module,
    *,
    width: int = WIDTH,
    metadata: bool = False,
    around: Reference | None = None,
    depth: int = 2,
    function: str | None = None,
    span: str | None = None,
    fold: bool = False,
    remarks: Mapping[Node, str] | None = None,
) -> str:
    """As ``Module.pretty``. ``remarks`` stand beside their nodes, instead of the text's own."""
    if width < _NARROWEST:
        raise RelayIdxError(f"the width must be at least {_NARROWEST}")
    kept = selected(module, around, depth, function, span)
    graph = graph_of(typed(module))
    stored = graph.listing.metadata if metadata else None
    said = {unwrap(node)[1]: text for node, text in (remarks or {}).items()}
    writer = Writer(graph, kept=kept, fold=fold, has_metadata=bool(stored), remarks=said)
    entries = writer.module()
    if remarks is None:
        add_remarks(graph.listing, entries, writer.by_offset)
    lines = [line for block in laid_out(entries, width) for line in block]
    return "\n".join([*lines, *(["", MARKER, stored.text] if stored else []), ""])


def blocks(module: Module, width: int) -> Iterator[tuple[Node | None, list[str]]]:
    """The whole program in pieces: each statement with its node, and what stands between them."""
    entries = Writer(graph_of(typed(module))).module()
    for entry, lines in zip(entries, laid_out(entries, width), strict=True):
        above = [*takewhile(lambda line: line.lstrip()[:2] in ("", "//"), lines)]
        if above:
            yield None, above
        if own := lines[len(above) :]:
            yield graph_of(module).node(entry.owner) if entry.owner else None, own


def statements(
    nodes: Iterable[Node], width: int = WIDTH, remarks: Mapping[Node, list[str]] | None = None
) -> list[list[str]]:
    """The lines of each node by itself, with their comments in one column. Blocks are left out."""
    entries, span = [], None
    for node in nodes:
        graph, expr = unwrap(node)
        entry = Writer(graph).alone(expr)
        entry.comments = [*entry.comments, *(remarks or {}).get(node, ())]
        entry.heading, span = "" if entry.heading == span else entry.heading, entry.heading
        entries.append(entry)
    return list(laid_out(entries, max(width, _NARROWEST)))


def quoted(nodes: Iterable[Node], width: int) -> list[str]:
    """The same as lines of a report. A node without an index says what it is called."""
    listed = list(nodes)
    names = {
        n: [str(n)] for n in listed if n.index is None and n.name is None and n.key != "result"
    }
    return [
        _INDENT + line
        for lines in statements(listed, width - len(_INDENT), names)
        for line in lines
    ]


def listed(title: str, nodes: list[Node], width: int) -> list[str]:
    """A heading and the lines of the first few nodes; nothing if there are none."""
    more = len(nodes) - _NODES_LISTED
    ending = [f"{_INDENT}and {counted(more, 'more node')}"] if more > 0 else []
    return [title, *quoted(nodes[:_NODES_LISTED], width), *ending] if nodes else []

"""A program laid out for people, with the same numbers or names, in a given width."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference, graph_of
from relayidx.graph.node import Graph, Node, unwrap
from relayidx.interpret.inference import typed
from relayidx.ir.walk import postorder
from relayidx.pretty.layout import WIDTH, laid_out
from relayidx.pretty.writer import PrettyWriter
from relayidx.text.metadata import MARKER
from relayidx.words import counted

if TYPE_CHECKING:
    from relayidx.pretty.relax import RelaxWriter

__all__ = ["WIDTH", "blocks", "listed", "pretty", "quoted", "selected", "statements"]

_INDENT = "    "
_NODES_LISTED = 12  # What a batch_norm becomes, which is the largest usual rewrite.
_NARROWEST = 40  # A weight's name alone takes 23 columns.


def pretty(
    module: Module,
    *,
    width: int = WIDTH,
    metadata: bool = False,
    kept: set[Node] | None = None,
    fold: bool = False,
    remarks: Mapping[Node, str] | None = None,
) -> str:
    """The text of ``Module.pretty``, with dots for the nodes that are not ``kept``.

    Any ``remarks`` take the place of the text's own comments.
    """
    if width < _NARROWEST:
        raise RelayIdxError(f"the width must be at least {_NARROWEST}")
    graph = graph_of(typed(module))
    stored = graph.listing.metadata if metadata else None
    said = {unwrap(node)[1]: text for node, text in (remarks or {}).items()}
    writer = _writer(graph, kept=kept, fold=fold, has_metadata=bool(stored), remarks=said)
    entries = writer.module()
    if remarks is None:
        writer.add_remarks()
    lines = [line for block in laid_out(entries, width) for line in block]
    if stored and graph.listing.language == "Relax":
        return "\n".join([stored.text, *lines, ""])
    return "\n".join([*lines, *(["", MARKER, stored.text] if stored else []), ""])


def _writer(graph: Graph, **options: Any) -> PrettyWriter | RelaxWriter:
    if graph.listing.language == "Relay":
        return PrettyWriter(graph, **options)
    from relayidx.pretty.relax import RelaxWriter  # A report on Relay need not load that reader.

    return RelaxWriter(graph, **options)


def selected(
    module: Module, around: Reference | None, depth: int, function: str | None, span: str | None
) -> set[Node] | None:
    """The nodes that meet every given condition, with the blocks that hold them; None for all."""
    if depth < 0:
        raise RelayIdxError("the depth must not be negative")
    if around is None and function is None and span is None:
        return None
    nodes = set(module.find(function=function, span=span))
    if around is not None:
        centre = flow.let_value(module[around]) or module[around]
        near = {*_within(centre, depth, _arguments), *_within(centre, depth, flow.consumers)}
        blocks = {each for each in near if each.scopes}
        nodes &= {*near, *(each for each in nodes if not blocks.isdisjoint(flow.enclosing(each)))}
    if not nodes:
        raise RelayIdxError(f"no node of {module.name} is in that part")
    return set(postorder(nodes, lambda node: [node.owner] if node.owner else []))


def _arguments(node: Node) -> list[Node]:
    callee = None if node.op else flow.callee_of(node)
    used = filter(None, [callee, *flow.shown_operands(node)])
    return [flow.let_value(each) or each for each in used]


def _within(centre: Node, depth: int, step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The nodes that are at most ``depth`` steps from the centre."""
    found, edge = {centre}, {centre}
    for _ in range(depth):
        if not (edge := {each for node in edge for each in step(node)} - found):
            break
        found |= edge
    return found


def blocks(
    module: Module, width: int, writer: PrettyWriter | RelaxWriter | None = None
) -> Iterator[tuple[Node | None, list[str]]]:
    """The whole program in pieces: each statement with its node, and what stands between them."""
    entries = (writer or _writer(graph_of(typed(module)))).module()
    for entry, lines in zip(entries, laid_out(entries, width), strict=True):
        above = [*takewhile(lambda line: line.lstrip()[:2] in ("", "//", "# "), lines)]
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
        entry = _writer(graph).alone(expr)
        entry.comments = [*entry.comments, *(remarks or {}).get(node, ())]
        if entry.heading == span:
            entry.heading = ""
        else:
            span = entry.heading
        entries.append(entry)
    return list(laid_out(entries, max(width, _NARROWEST)))


def quoted(nodes: Iterable[Node], width: int) -> list[str]:
    """The lines of some nodes, for a report. A node whose line lacks its name has it beside it."""
    shown = list(nodes)
    names = {node: [str(node)] for node in shown if not _shows_its_name(node)}
    lines = statements(shown, width - len(_INDENT), names)
    return [_INDENT + line for block in lines for line in block]


def _shows_its_name(node: Node) -> bool:
    graph, expr = unwrap(node)
    is_bound = expr in graph.listing.labels or node.kind == "missing"
    return is_bound or node.name is not None or node.key == "result"


def listed(title: str, nodes: list[Node], width: int) -> list[str]:
    """A heading and the lines of the first few nodes; nothing if there are none."""
    more = len(nodes) - _NODES_LISTED
    ending = [f"{_INDENT}and {counted(more, 'more node')}"] if more > 0 else []
    return [title, *quoted(nodes[:_NODES_LISTED], width), *ending] if nodes else []

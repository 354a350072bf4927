"""One node, followed through the dumps of a log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference, hides_makers
from relayidx.graph.node import Node
from relayidx.graph.reading import position
from relayidx.graph.records import plain
from relayidx.ir.walk import postorder
from relayidx.matching.structure.vertices import has_label
from relayidx.passes import log
from relayidx.passes.log import Revision, hide_a_change, is_repeat, main_revisions
from relayidx.passes.relax import sites, succession
from relayidx.passes.sites import Site, plain_nodes
from relayidx.pretty import WIDTH, listed
from relayidx.words import Progress, comma_list, shortened


@dataclass(frozen=True)
class Change:
    """What one pass, ``title``, did to a node, which is ``nodes`` in the dump at ``nth``.

    That is the dump after the pass or, going back, the one before it. There are no nodes if the
    pass removed the node, added it when going back, or ``is_lost``.
    """

    nth: int
    title: str | None
    nodes: list[Node]
    summary: str
    is_lost: bool = False


class Trace(list[Change]):
    """The way of some nodes through a log: a list with a Change for each pass that altered them.

    They start as the nodes ``first`` in the dump at ``start``, and end as ``nodes`` in the one at
    ``nth``. If those are in a function of Relax, ``calls`` are the calls of it that are meant.
    The ``notes`` say what the log does not show.
    """

    def __init__(self, start: int, first: list[Node]) -> None:
        super().__init__()
        self.start, self.first, self.nth, self.nodes = start, first, start, first
        self.calls: list[Node] = []
        self.notes: list[str] = []

    def report(self, *, width: int = WIDTH) -> str:
        """The text that ``relayidx trace`` prints, with the code laid out in ``width`` columns."""
        lines = listed(f"in dump {self.start}:", self.first, width)
        for each in self:
            title = f"{each.title or 'a pass'} (dump {each.nth}): {shortened(each.summary, 400)}"
            lines += listed(title, each.nodes, width) or [title]
        if self.nodes:
            which = "first" if self.nth < self.start else "last"
            names = comma_list(self.nodes, 400)
            names += f", as called by {comma_list(self.calls, 400)}" if self.calls else ""
            lines.append(f"in dump {self.nth}, the {which} of this program, it is {names}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx trace --json`` prints."""
        calls = {"calls": plain(self.calls)} if self.calls else {}
        return {"changes": plain(self), "nth": self.nth, "nodes": plain(self.nodes), **calls}


def trace(
    dumps: Sequence[Module],
    reference: Reference | None = None,
    *,
    start: int | str | None = 0,
    back: bool = False,
    span: str | None = None,
    progress: Progress = iter,
) -> Trace:
    """Follow a node through the passes that rewrite, split, move, fuse or remove it.

    Args:
        dumps: The log, from ``load_all``.
        reference: The node. A call of a function stands for all that the function computes.
        start: The position or the title of the dump that it is in. None is the first or, going
            back, the last that is whole and, in Relax, from before ``CallTIRRewrite``.
        back: Whether to go to the earlier dumps.
        span: Instead of a reference, a glob for the layer whose nodes are followed.
        progress: A function such as ``tqdm.tqdm``.

    Returns:
        A list with a Change for each such pass, which also has the ``nodes`` at which it ends.

    >>> relayidx.trace(relayidx.load_all("samples/passes.log"), 1)[0].summary
    'nn.batch_norm became 11 operators'
    """
    if (reference is None) == (span is None):
        raise RelayIdxError("give a node, or else a span")
    log.require_passes(dumps)
    at = position(dumps, (-1 if back else 0) if start is None else start)
    if start is None and log.is_helper(dumps[at]):
        at = main_revisions(dumps, 0)[-1].nth
    elif start is None and back and dumps[at].language == "Relax":
        own = (each.nth for each in reversed(main_revisions(dumps, 0)))
        at = next((nth for nth in own if not hides_makers(dumps[nth])), at)
    nodes = dumps[at].find(span=span) if reference is None else [dumps[at][reference]]
    if not nodes:
        raise RelayIdxError(f"no node of dump {at} has the span {span}")
    revisions = main_revisions(dumps, at)
    found = follow(dumps, revisions, nodes, at, back=back, progress=progress)
    found.notes += log.notes_on(dumps, revisions)
    return found


def follow(
    dumps: Sequence[Module],
    revisions: list[Revision],
    nodes: list[Node],
    start: int,
    *,
    back: bool,
    progress: Progress = iter,
) -> Trace:
    """The way of ``nodes`` from the dump at ``start``, along these revisions."""
    if leaf := next((e for e in nodes if e.source.kind in ("constant", "name", "missing")), None):
        raise RelayIdxError(f"{leaf} is not computed, so it cannot be followed; trace its user")
    steps = list(pairwise(revisions))
    steps = [step for step in steps if (step[1].nth <= start if back else step[0].nth >= start)]
    changes, at = Trace(start, nodes), start
    nodes = sites(dumps[start], nodes) if dumps[start].language == "Relax" else _computing(nodes)
    for earlier, later in progress(steps[::-1] if back else steps):
        before, after, at = dumps[earlier.nth], dumps[later.nth], (earlier if back else later).nth
        if is_repeat(before, after) or hide_a_change(before, after):
            nodes = _same_places(nodes, *((after, before) if back else (before, after)))
            operands = (flow.source_of(e) for node in nodes for e in flow.shown_operands(node))
            if hide_a_change(before, after) and any(map(flow.is_stored, operands)):
                why = "it changed a constant, perhaps this node's; the log's weights would tell"
                changes.append(Change(at, later.title, plain_nodes(nodes), why))
            continue
        fates = [*map(succession(before, after), nodes)]
        is_lost = any(fate.is_lost for fate in fates)
        found = {node for fate in fates for node in (fate.old if back else fate.new)}
        nodes = [] if is_lost else flow.in_text_order(found)
        telling = (fate.summary for fate in fates if fate.summary and fate.is_lost == is_lost)
        if summaries := [*dict.fromkeys(telling)]:
            summary = "; ".join(summaries)
            changes.append(Change(at, later.title, plain_nodes(nodes), summary, is_lost))
        if not nodes:
            break
    changes.nth, changes.nodes = at, plain_nodes(nodes)
    changes.calls = flow.in_text_order({c for e in nodes if isinstance(e, Site) for c in e.path})
    return changes


def _computing(nodes: list[Node]) -> list[Node]:
    """The nodes, with each function that is called once replaced by the operators in it."""

    def inside(node: Node) -> list[Node]:
        function = flow.function_of(node)
        return function.calls if function and flow.only_call(function) else []

    found = (flow.source_of(node) for node in postorder(nodes, inside) if not inside(node))
    return flow.in_text_order(set(found))


def _same_places(nodes: list[Node], module: Module, successor: Module) -> list[Node]:
    """The same nodes in a dump with the same text."""
    successors = cache(lambda: dict(zip(module.walk(), successor.walk(), strict=True)))

    def same(node: Node) -> Node:
        if isinstance(node, Site):
            return Site(same(node.node), tuple(map(same, node.path)))
        # A label spares a walk of each repeated dump.
        return successor[node.key] if has_label(node) else successors()[node]

    return [*map(same, nodes)]

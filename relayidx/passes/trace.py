"""One node, followed through the dumps of a log."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference
from relayidx.graph.node import Node
from relayidx.ir.walk import postorder
from relayidx.passes.detours import main_stages
from relayidx.passes.fates import Succession
from relayidx.passes.log import Stage, hide_a_change, is_repeat
from relayidx.words import counted

Steps = list[tuple[Stage, Stage]]


@dataclass(frozen=True)
class Change:
    """The pass ``title`` altered the node, which is ``nodes`` in the dump at ``nth``.

    That is the dump after the pass or, going back, the one before it. There are no nodes if the
    pass removed the node, added it when going back, or ``is_lost``.
    """

    nth: int
    title: str | None
    nodes: list[Node]
    summary: str
    is_lost: bool = False


@dataclass(frozen=True)
class Trail:
    """The way of some nodes through a log.

    ``nodes`` are what is followed in the last dump that was reached, which is at ``nth``.
    """

    changes: list[Change]
    nth: int
    nodes: list[Node]


def trace(
    dumps: Sequence[Module], reference: Reference, *, start: int = 0, back: bool = False
) -> list[Change]:
    """A Change for each pass that rewrites, splits, moves, fuses or removes a node of a dump.

    ``dumps`` are those of :func:`load_all`. With ``back``, it goes to the earlier ones. A call of a
    function stands for all that the function computes.
    """
    if not -len(dumps) <= start < len(dumps):
        raise RelayIdxError(f"there is no dump {start} among {counted(len(dumps), 'dump')}")
    return follow(dumps, [dumps[start][reference]], start % len(dumps), back, iter).changes


def follow(
    dumps: Sequence[Module],
    nodes: list[Node],
    start: int,
    back: bool,
    progress: Callable[[Steps], Iterable[tuple[Stage, Stage]]],
    along: list[Stage] | None = None,
) -> Trail:
    """The way of ``nodes`` from the dump at ``start``, ``along`` those stages if any are given."""
    for node in (each for each in nodes if each.source.kind in ("constant", "name", "missing")):
        raise RelayIdxError(f"{node} is not computed, so it cannot be followed; trace its user")
    steps = list(pairwise(along or main_stages(dumps, start)))
    steps = [step for step in steps if (step[1].nth <= start if back else step[0].nth >= start)]
    changes, nodes, at = [], _computing(nodes), start
    for earlier, later in progress(steps[::-1] if back else steps):
        before, after, at = dumps[earlier.nth], dumps[later.nth], (earlier if back else later).nth
        if is_repeat(before, after) or hide_a_change(before, after):
            nodes = _same_places(nodes, *((after, before) if back else (before, after)))
            operands = (each.source for node in nodes for each in flow.shown_operands(node))
            if hide_a_change(before, after) and any(map(flow.is_stored, operands)):
                why = "it changed a constant, perhaps this node's; the log's weights would tell"
                changes.append(Change(at, later.title, nodes, why))
            continue
        fates = [*map(Succession(before, after), nodes)]
        is_lost = any(fate.is_lost for fate in fates)
        found = {node for fate in fates for node in (fate.old if back else fate.new)}
        nodes = [] if is_lost else flow.in_text_order(found)
        telling = (fate.summary for fate in fates if fate.summary and fate.is_lost == is_lost)
        if summaries := [*dict.fromkeys(telling)]:
            changes.append(Change(at, later.title, nodes, "; ".join(summaries), is_lost))
        if not nodes:
            break
    return Trail(changes, at, nodes)


def _computing(nodes: list[Node]) -> list[Node]:
    """In place of a function or its one call, the operators in it."""

    def inside(node: Node) -> list[Node]:
        function = flow.function_of(node)
        return function.calls if function and flow.only_call(function) else []

    found = (node.source for node in postorder(nodes, inside) if not inside(node))
    return flow.in_text_order(set(found))


def _same_places(nodes: list[Node], module: Module, successor: Module) -> list[Node]:
    if all(node.index is not None for node in nodes):
        return [successor[node.key] for node in nodes]
    successors = dict(zip(module.walk(), successor.walk(), strict=True))
    return [successors[node] for node in nodes]

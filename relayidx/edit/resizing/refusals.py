"""The two errors of a resize: the nodes in doubt, and a size that does not fit."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from relayidx.edit.attribute_text import spelled_attributes
from relayidx.edit.resizing.readings import kind_of
from relayidx.edit.resizing.search import Doubts, MisfitError, sources
from relayidx.edit.resizing.sites import STAYS, Reading
from relayidx.edit.resizing.sizes import Size, dims_in, has_size
from relayidx.errors import DoubtError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.ir.types import Dim, shape_text, short_text
from relayidx.ops import Fact, facts_of
from relayidx.ops.dims import fixed
from relayidx.words import comma_list, counted, table


def doubt_error(doubts: Doubts, *, is_open: bool) -> DoubtError:
    """One error for all the nodes in doubt, by their kind, with the flag for each reading.

    If a dim ``is_open``, the other numbers are those of a stand-in, so only staying is offered.
    """
    rows: dict[str, list[list[str]]] = {}
    readings: dict[Any, list[Any]] = {}
    for node in flow.in_text_order(doubts):
        offered = [each for each in doubts[node] if each.meaning == STAYS or not is_open]
        kind, changes = kind_of(node), _changes(node, offered)
        assert kind, "only such a node has readings"
        readings[node.key] = [*changes.values()]
        rows.setdefault(kind.heading, []).extend(
            [f"{node} {node.op or ''}" if at == 0 else "", meaning, flag]
            for at, (flag, meaning) in enumerate(changes or [("replace it", "needs the size")])
        )
    lines = [
        f"the text does not say what the new size means for {counted(len(doubts), 'node')}. "
        "Add one flag for each, with other numbers if none of these is right."
    ]
    for heading, listed in rows.items():
        lines += ["", f"{heading}:", *table(listed, "  ")]
    if len(doubts) > 1:
        lines += ["", "These numbers assume that earlier nodes follow. Settle any that stay first."]
    return DoubtError("\n".join(lines), readings)


def _changes(node: Node, readings: list[Reading]) -> dict[tuple[str, str], Any]:
    """The change for each reading of a node, by its flag and its meaning. Staying comes first."""
    found: dict[tuple[str, str], Any] = {}
    # Of several attributes, only those are listed in which the readings differ.
    sets = [each.change for each in readings if isinstance(each.change, dict)]
    differing = {key for each in sets for key, value in each.items() if sets[0].get(key) != value}
    for reading in sorted(readings, key=lambda each: each.meaning != STAYS):
        if isinstance(change := reading.change, dict):
            change = {key: value for key, value in change.items() if key in differing} or change
            words = ["--set", spelled_attributes(change)]
        elif isinstance(change, np.ndarray):
            corner = np.minimum(fixed(node.shape or ()), change.shape).tolist()
            cut = f"strided_slice({node}, begin={[0] * change.ndim}, end={corner})"
            change = f"broadcast_to({cut}, shape={[*change.shape]})"
            words = ["--replace", change]
        else:
            words = ["--replace", change]
        flag = shlex.join([words[0], str(node), words[1]])
        if all(flag != known for known, _ in found):
            found[flag, reading.meaning] = change
    return found


def misfit_error(
    misfit: MisfitError,
    formers: Mapping[Node, Node],
    shapes: Mapping[Node, tuple[Dim, ...]],
    *,
    is_open: bool,
) -> RelayIdxError:
    """It points at the constant or the input that still has the old size, if there is one.

    If a dim ``is_open``, the inputs' ``shapes`` have stand-ins.
    """
    node = formers.get(misfit.node, misfit.node)
    operands = comma_list((short_text(each) if each else "?" for each in misfit.types), 300)
    why = f"{node} = {node.op}({operands}): {misfit}" if node.op else f"{node}: {misfit}"
    if is_open:
        tried = comma_list(
            (f"{param} as {shape_text(each)}" for param, each in shapes.items()), 300
        )
        why += f" (for the open dims, it was tried with {tried})"
    sizes: dict[Dim, Size] = {dim.old: dim for dim in dims_in(misfit.types) if has_size(dim)}
    for operand, type_ in zip(sources(node), misfit.types, strict=False):
        for old in dims_in([type_]):
            is_stale = old in sizes and not isinstance(old, Size)
            if is_stale and (cause := _origin(operand, old)) not in shapes:
                advice = "give it a new shape too" if cause.kind == "var" else "replace it"
                what = f"{cause} ({cause.op})" if cause.op else cause
                now = "has another grid now" if sizes[old] == old else f"is now {sizes[old]}"
                stale = f"{what} is made for a size of {old}, which {now}; {advice}"
                return flow.error_at(cause, f"cannot resize: {stale}. It does not fit at {why}")
    return flow.error_at(node, f"cannot resize {why}")


def _origin(node: Node, size: Dim) -> Node:
    """The first node on the way to this one that has a dim of this size."""
    while earlier := [each for each in sources(node) if size in dims_in([each.type])]:
        # A table may have that size by chance, so its indices come first.
        node = earlier[-1] if Fact.COPIES in facts_of(node.op) else earlier[0]
    return node

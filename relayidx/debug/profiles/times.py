"""The time of each kernel, with the nodes of the user's model that it computes."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from relayidx.debug.profiles.kernels import tied
from relayidx.debug.profiles.rows import read_rows
from relayidx.debug.verdicts.faults import workers_first
from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import tensors_in, tensors_of
from relayidx.ir.walk import postorder
from relayidx.matching.values.ties import Ties
from relayidx.ops import Fact, facts_of
from relayidx.runs.run import Run
from relayidx.runs.storage.recorded import loaders
from relayidx.words import counted, share_text, shortened


@dataclass(frozen=True, slots=True)
class KernelTime:
    """One call in a profile, with its ``share`` of the whole. ``node`` is None if not tied.

    It ``covers`` the nodes that it computes, with a convolution or another sum first. ``node`` is
    the one that runs last.
    """

    node: Key | None
    kernel: str
    microseconds: float
    share: float
    covers: list[Key] = field(hash=False)


class Timed(NamedTuple):
    """A time with the nodes that it covers, in the same order."""

    time: KernelTime
    nodes: list[Node]

    def remarks(self) -> dict[Node, str]:
        """What to say beside each of the nodes."""
        if not self.nodes:
            return {}
        return {self.nodes[0]: str(self)} | dict.fromkeys(
            self.nodes[1:], f"in the kernel of {self.nodes[0]}"
        )

    def __str__(self) -> str:
        name = shortened(re.sub(r"^\w+?_(?=fused_)", "", self.time.kernel))
        others = shortened(", ".join(map(str, self.nodes[1:])))
        said = f"{self.time.microseconds:.1f} us ({share_text(self.time.share)}) in {name}"
        return f"{said}, with {others}" if others else said


def kernel_times(
    module: Module, profile: PathLike, fused: Module | None, run: Run | None
) -> tuple[list[Timed], list[str]]:
    """The times of a profile at the nodes of ``module``, and notes on them.

    The profile is of the text with which the ``run`` was loaded, or else of ``fused``.
    """
    path, ties, own_notes = os.fspath(profile), run.ties if run else None, list[str]()
    if fused and not ties:
        ties = Ties(module, fused.typed(), loaders(run.tensors if run else ()))
        own_notes = ties.notes
    rows, notes = tied(ties.built if ties else module, read_rows(path), path)
    notes = [*own_notes, *notes]
    total, found = sum(row.microseconds for row, _ in rows) or 1, []
    for row, call in rows:
        nodes = _originals(call, ties) if call and ties else [call] if call else []
        by_key = {node.key: node for node in nodes}
        covers = workers_first(nodes) if nodes else []
        last = nodes[-1].key if nodes else None
        time = KernelTime(last, row.kernel, row.microseconds, row.microseconds / total, covers)
        found.append(Timed(time, [by_key[key] for key in covers]))
    return found, [*notes, *_untied([each.time for each in found])]


def _originals(kernel: Node, ties: Ties) -> list[Node]:
    """The nodes of the original that a kernel computes, in the order of execution."""
    calls = [*(kernel.target.calls if kernel.target else ()), kernel]
    refs = (ref for call in calls for ref in tensors_in(call))
    originals = [original.node for original in map(ties.original_of, refs) if original]
    operands = (ref for ref, _ in tensors_of(kernel.operands) if ref.source.node.kind != "constant")
    inputs = [ties.original_of(ref) for ref in operands]
    starts = {each.source.node for each in inputs if each} | {each.node for each in inputs if each}
    own = [node for node in originals if node not in starts]
    if own and None not in inputs:
        # Between the tied nodes lie others, such as one that was folded.
        between = postorder(own, lambda node: () if node in starts else flow.upstream(node))
        reached = set(starts)
        for node in between:
            if not reached.isdisjoint(flow.upstream(node)):
                reached.add(node)
        own = [*flow.in_text_order(reached - starts - {own[-1]}), own[-1]]
    if not any(Fact.RESHAPES in facts_of(call.op) for call in calls):
        # A reshape has its operand's value, so a tie may lead to either side of one.
        own = [node for node in own if Fact.RESHAPES not in facts_of(node.op)]
    return [*dict.fromkeys(filter(flow.has_line, own))] or originals[-1:]


def _untied(times: list[KernelTime]) -> list[str]:
    if not (untied := [time for time in times if time.node is None]):
        return []
    share, slowest = sum(time.share for time in untied), max(untied, key=lambda time: time.share)
    kernels = counted(len(untied), "kernel")
    return [f"{share_text(share)} of the time is on no line: {kernels}, such as {slowest.kernel}"]

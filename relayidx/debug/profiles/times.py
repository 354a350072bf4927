"""The time of each kernel, with the nodes of the user's model that it computes."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from relayidx.debug.profiles.kernels import tied
from relayidx.debug.profiles.rows import read_rows
from relayidx.debug.verdicts.faults import workers_first
from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.module import Module, require_relay
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import tensors_in, tensors_of
from relayidx.ir.numbering import Key
from relayidx.ir.walk import postorder
from relayidx.matching.values.ties import Ties
from relayidx.ops import Fact, facts_of
from relayidx.runs.run import Run
from relayidx.runs.storage.recorded import loaders
from relayidx.words import counted, share_text, with_both_ends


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

    @property
    def remark(self) -> tuple[str, list[Node]]:
        """What to say of it at its first node, and the other nodes, which end that sentence."""
        name = with_both_ends(re.sub(r"^\w+?_(?=fused_)", "", self.time.kernel))
        said = f"{self.time.microseconds:.1f} us ({share_text(self.time.share)}) in {name}"
        return f"{said}, with " if self.nodes[1:] else said, self.nodes[1:]


def kernel_times(
    module: Module, profile: PathLike, fused: Module | None, run: Run | None
) -> tuple[list[Timed], list[str]]:
    """The times of a profile at the nodes of ``module``, and notes on them.

    The profile is of the text with which the ``run`` was loaded, or else of ``fused``.
    """
    for each in filter(None, (module, fused)):
        require_relay(each, "a profile of kernels")
    path, ties, own_notes = os.fspath(profile), run.ties if run else None, list[str]()
    if fused and not ties:
        ties = Ties(module, fused.typed(), loaders(run.tensors if run else ()))
        own_notes = ties.notes
    rows, notes = tied(ties.built if ties else module, read_rows(path), path)
    total, found = sum(row.microseconds for row, _ in rows) or 1, []
    kernels = [call for _, call in rows if call]
    computed = _covered(module, kernels, ties) if ties else {call: [call] for call in kernels}
    for row, call in rows:
        nodes = computed[call] if call else []
        by_key = {node.key: node for node in nodes}
        covers = workers_first(nodes) if nodes else []
        last = nodes[-1].key if nodes else None
        time = KernelTime(last, row.kernel, row.microseconds, row.microseconds / total, covers)
        found.append(Timed(time, [by_key[key] for key in covers]))
    return found, [*own_notes, *notes, *_untied([each.time for each in found])]


def time_remarks(times: list[Timed]) -> Iterator[tuple[Node, str, list[Node]]]:
    """What to say beside a node, and the nodes whose names follow that.

    The call of a function has the sum of the kernels in it.
    """
    inside: dict[Node, list[KernelTime]] = defaultdict(list)
    for timed in (each for each in times if each.nodes):
        leader, *others = timed.nodes
        yield leader, *timed.remark
        yield from ((node, "in the kernel of ", [leader]) for node in others)
        around_leader = set(postorder([leader], _call_around))
        for call in postorder(timed.nodes, _call_around):
            if call not in timed.nodes:
                inside[call] += [timed.time] if call in around_leader else []
    for call, held in inside.items():
        total, share = sum(e.microseconds for e in held), sum(e.share for e in held)
        said = f"{total:.1f} us ({share_text(share)}) in {counted(len(held), 'kernel')} inside"
        yield call, said if held else "no kernel of its own", []


def _call_around(node: Node) -> list[Node]:
    call = node.parent and flow.only_call(node.parent)
    return [call] if call else []


def _untied(times: list[KernelTime]) -> list[str]:
    """A note on the kernels that belong to no node, if there are any."""
    if not (untied := [time for time in times if time.node is None]):
        return []
    share, slowest = sum(time.share for time in untied), max(untied, key=lambda time: time.share)
    kernels = counted(len(untied), "kernel")
    return [f"{share_text(share)} of the time is on no line: {kernels}, such as {slowest.kernel}"]


# The calls of the user's model that each kernel of a build computes


def _covered(module: Module, kernels: list[Node], ties: Ties) -> dict[Node, list[Node]]:
    """Each kernel's nodes, in the order of execution. An external one has its partition's call."""
    covers = {kernel: _partition(module, kernel) or _tied_nodes(kernel, ties) for kernel in kernels}
    taken = {node for nodes in covers.values() for node in nodes}
    readers = defaultdict(set)
    for call in (node for node in module.walk() if node.op and not node.target):
        for source in _sources(call):
            readers[source].add(call)
    for kernel, nodes in covers.items():
        if nodes and not nodes[-1].target:
            nodes[:] = _with_those_between(nodes, taken) + _tail(kernel, nodes[-1], readers, taken)
    # A cast at the border of two kernels is tied to both, and runs in the earlier.
    owners = {
        node: kernel for kernel in reversed(flow.in_text_order(covers)) for node in covers[kernel]
    }
    return {
        kernel: [
            n for n in nodes if owners[n] is kernel or Fact.CARRIES not in facts_of(n.operator)
        ]
        or nodes
        for kernel, nodes in covers.items()
    }


def _partition(module: Module, kernel: Node) -> list[Node]:
    """The model's call of an external kernel, if it has just one."""
    is_external = kernel.symbol and (kernel.target is None or kernel.target.compiler)
    calls = module.calls_to(kernel.symbol) if kernel.symbol and is_external else []
    return calls if len(calls) == 1 else []


def _sources(call: Node) -> list[Node]:
    return [ref.source.node for ref, _ in tensors_of(flow.shown_operands(call))]


def _with_those_between(nodes: list[Node], taken: set[Node]) -> list[Node]:
    """A kernel's nodes and the free ones between them, as no path leaves it and comes back."""
    inside, others = set(nodes), taken.difference(nodes)
    candidates, _ = flow.between(nodes, others.__contains__, _sources)
    for node in candidates:
        if not inside.isdisjoint(_sources(node)):
            inside.add(node)
    return [node for node in candidates if node in inside]


def _tail(kernel: Node, last: Node, readers: dict[Node, set[Node]], taken: set[Node]) -> list[Node]:
    """The requantize, clip and cast that must follow, for the kernel to end in its data type."""
    tail = [last]
    while tail[-1].dtype != kernel.dtype and len(readers[tail[-1]]) == 1:
        (following,) = readers[tail[-1]]
        facts = facts_of(following.operator)
        if not (Fact.CARRIES in facts or (Fact.CLIPS in facts and following not in taken)):
            break
        tail.append(following)
    return tail[1:] if kernel.dtype and tail[-1].dtype == kernel.dtype else []


def _tied_nodes(kernel: Node, ties: Ties) -> list[Node]:
    """The model's nodes that are tied to a kernel's calls, and those that lie between them."""
    calls = [*(kernel.target.calls if kernel.target else ()), kernel]
    refs = (ref for call in calls for ref in tensors_in(call))
    originals = [original.node for original in map(ties.original_of, refs) if original]
    operands = (ref for ref, _ in tensors_of(kernel.operands) if ref.source.node.kind != "constant")
    inputs = [ties.original_of(ref) for ref in operands]
    starts = {each.source.node for each in inputs if each} | {each.node for each in inputs if each}
    own = [node for node in originals if node not in starts]
    if own and None not in inputs:
        # Between the tied nodes lie others, such as one that was folded.
        between, _ = flow.between(own, starts.__contains__)
        reached = set(starts)
        for node in between:
            if not reached.isdisjoint(flow.upstream(node)):
                reached.add(node)
        own = [*flow.in_text_order(reached - starts - {own[-1]}), own[-1]]
    if not any(Fact.RESHAPES in facts_of(call.operator) for call in calls):
        # A reshape has its operand's value, so a tie may lead to either side of one.
        own = [node for node in own if Fact.RESHAPES not in facts_of(node.operator)]
    made = (node.source if node.target else node for node in own if not isinstance(node, Function))
    computed = dict.fromkeys(node for node in made if flow.has_line(node) and node not in starts)
    return list(computed) or originals[-1:]

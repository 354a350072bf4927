"""The values of the kernels in a real build of Relax, and the bindings whose values those are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from relayidx import Module, Node
from relayidx.graph import flow
from relayidx.graph.ports import tensors_in
from relayidx.passes.relax import succession
from relayidx.passes.sites import Site, Unrolled, kernel_of


def kernel_calls(dump: Module) -> list[Node]:
    """The calls that the main function always makes of kernels that write new buffers."""
    calls = (each for each in dump.main.calls if each.owner is dump.main)
    return [each for each in calls if each.op in ("call_tir", "call_dps_packed")]


class Watcher:
    """An instrument of the VM that keeps what each of the kernel calls of a ``dump`` wrote."""

    def __init__(self, dump: Module) -> None:
        self._calls = defaultdict(list)
        self._seen = defaultdict[str | None, list[Any]](list)
        for call in kernel_calls(dump):
            self._calls[kernel_of(call)].append(call)

    def __call__(self, _: Any, symbol: str, is_before: bool, result: Any, *operands: Any) -> int:
        if not is_before and (calls := self._calls.get(str(symbol))):
            tensors = [each for each in operands if hasattr(each, "numpy")]
            written = tensors[-len(tensors_in(calls[0])) :]
            self._seen[str(symbol)].append(tuple(each.numpy() for each in written))
        return 0  # The call goes ahead.

    def values(self) -> dict[str, Any]:
        """The arrays by key. A kernel that other code calls too has none."""
        return {
            str(call.key) if ref.field is None else f"{call.key}.{ref.field}": array
            for kernel, calls in self._calls.items()
            if len(calls) == len(self._seen[kernel])
            for call, arrays in zip(calls, self._seen[kernel], strict=True)
            for ref, array in zip(tensors_in(call), arrays, strict=False)
        }


def is_lowering(before: Module, after: Module) -> bool:
    """Whether a pass made kernels, or the functions that become kernels."""
    ours, theirs = ([*filter(kernel_of, each.find())] for each in (before, after))
    return len(theirs) > len(ours) or len(after.functions) > len(before.functions)


def tied(dumps: Sequence[Module]) -> dict[Node, Node]:
    """For each kernel call of the last of these dumps, the binding of the first with its value.

    A call is left out unless each pass shows that it and one earlier node end the same work.
    """
    ties: dict[Node, Node] = {call: Site(call) for call in kernel_calls(dumps[-1])}
    for after, before in pairwise((each, Unrolled(each)) for each in reversed(dumps)):
        fate_of, earlier = succession(before[0], after[0]), {}
        for call, site in ties.items():
            fate = fate_of(site)
            old = _ends(fate.old, before[1])
            if not fate.is_lost and _ends(fate.new, after[1]) == [site] and len(old) == 1:
                earlier[call] = old[0]
        ties = earlier
    return {
        call: site.node
        for call, site in ties.items()
        if isinstance(site, Site) and not site.path and flow.is_bound(site.node)
        if site.type == call.type
    }


def _ends(sites: list[Node], graph: Unrolled) -> list[Node]:
    """Those of some sites that none of the others reads."""
    own = [each for each in dict.fromkeys(sites) if each in graph.of]
    read = {each.node for site in own for each in graph.of[site].inputs}
    return [each for each in own if each not in read]

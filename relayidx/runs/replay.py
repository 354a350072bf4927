"""Computing each recorded node again, from the recorded values before it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.interpret.feed import Feed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import Stopped, leaves
from relayidx.ops.arrays import Array
from relayidx.runs.recorded import Recorded, by_node
from relayidx.runs.run import Run
from relayidx.tensors import numpy_dtype


class Replay:
    """Gives each recorded node that runs, with its tensors and what each of them should be."""

    def __init__(self, run: Run, inputs: Mapping[str, Any]) -> None:
        self.recorded = by_node(run.tensors)
        self._main = run.module.main
        self._feed = Feed(self._main, {**run.params, **inputs})

    def __iter__(self) -> Iterator[tuple[Node, list[tuple[Recorded, Any]]]]:
        for each in interpret(self._main, self._given):
            if each.node in self.recorded and flow.has_line(each.node):
                yield each.node, list(self._pairs(each.node, each.value))
                each.value = self._substituted(each.node, each.value)

    def _pairs(self, node: Node, value: Any) -> Iterator[tuple[Recorded, Any]]:
        parts = dict(enumerate(leaves(value)))
        for at, tensor in self.recorded[node].items():
            yield tensor, value if isinstance(value, Stopped) else parts.get(at or 0)

    def _given(self, node: Node) -> Any:
        if node in self.recorded and self._feed.key_of(node) is None:
            return self._substituted(node, Stopped(node, "it was not recorded"))
        return self._feed(node)

    def _substituted(self, node: Node, value: Any) -> Any:
        """``value``, with the recorded tensors in place of its own."""
        recorded = self.recorded[node]
        if None in recorded:
            return loaded(recorded[None])
        if not isinstance(value, tuple):
            value = (value,) * (max(field or 0 for field in recorded) + 1)
        fields = iter(range(len([*leaves(value)])))

        def replaced(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(replaced, part))
            tensor = recorded.get(next(fields))
            return loaded(tensor) if tensor else part

        return replaced(value)


def loaded(tensor: Recorded) -> Array:
    return tensor.saved.load().astype(numpy_dtype(tensor.saved.dtype), copy=False)

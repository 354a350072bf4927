"""The way from the tensors of a built program to the nodes of its original."""

from __future__ import annotations

from functools import cached_property

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.ports import TensorRef, tensors_in
from relayidx.matching.values.probe import Held
from relayidx.matching.values.ties import ties_between


class Join:
    """Leads from the tensors of ``built`` to the nodes of ``original``.

    ``held`` loads the inputs and weights of either that are at hand, so that both can be evaluated.
    """

    def __init__(self, original: Module, built: Module, held: Held) -> None:
        self.original, self.built = original, built
        self.ties, self.notes = ties_between(original, built, held)

    def twin(self, ref: TensorRef) -> TensorRef | None:
        """The tensor of the original that has this value, as a user knows it."""
        tie = self.ties.get(ref.source)
        return self.named(next(iter(tie.twins))) if tie else None

    def named(self, source: TensorRef) -> TensorRef:
        """A projection or a call in the main function, rather than what it stands for."""
        is_plain = source.field is None and source.node.parent is self.original.main
        return source if is_plain else self._names.get(source, source)

    @cached_property
    def _names(self) -> dict[TensorRef, TensorRef]:
        nodes = (node for node in self.original.find() if node.parent is self.original.main)
        refs = [ref for node in nodes if node.kind != "tuple" for ref in tensors_in(node)]
        refs.sort(key=lambda ref: (ref.field is not None, flow.position(ref.node)), reverse=True)
        return {ref.source: ref for ref in refs}

"""How much error each node adds to that of its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from relayidx.errors import LimitError
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.ir.walk import postorder
from relayidx.runs.metrics import Divergence, beyond, divergence, size_of
from relayidx.runs.moving import as_held_by
from relayidx.runs.pairs import Counterpart
from relayidx.runs.recorded import Recorded
from relayidx.runs.replay import Replay, loaded
from relayidx.runs.run import Run


def added_errors(
    reference: Run, found: Mapping[TensorRef, tuple[Counterpart, Divergence]]
) -> dict[Node, float]:
    """A layer may amplify the error that it is given, and must not be blamed for that.

    So a node whose inputs differ is computed from the other run's inputs, and compared with that.
    Where it cannot be computed, the largest error of its inputs is subtracted from its own.
    """
    own: dict[Node, float] = {}
    for (node, _), (_, error) in found.items():
        if flow.has_line(node):
            own[node] = max(own.get(node, 0), size_of(error))
    inherited: dict[Node, float] = {}
    for node in postorder(own, flow.upstream):
        before = (own.get(each, inherited.get(each, 0)) for each in flow.upstream(node))
        inherited[node] = max(before, default=0)
    added = {n: own[n] - inherited[n] if own[n] > inherited[n] else 0.0 for n in own}
    differing = {ref.node for ref, (_, error) in found.items() if error.differing} & own.keys()
    if later := differing.difference(flow.earliest(differing)):
        with suppress(LimitError):
            added.update(each for each in _by_themselves(reference, found) if each[0] in later)
    return added


def _by_themselves(
    reference: Run, found: Mapping[TensorRef, tuple[Counterpart, Divergence]]
) -> Iterator[tuple[Node, float]]:
    tensors = [each for each in reference.tensors if each.node and not flow.has_line(each.node)]
    for ref, (other, _) in found.items():
        if flow.has_line(ref.node) and (saved := as_held_by(ref, other.saved, other.conversion)):
            tensors.append(Recorded(saved, *ref))
    for node, pairs in Replay(Run(reference.module, tensors), reference.params):
        if all(isinstance(expected, np.ndarray) for _, expected in pairs):
            errors = []
            for tensor, expected in pairs:
                real = found[TensorRef(node, tensor.field)][0].conversion.from_a
                x, y = real(expected), real(loaded(tensor))
                errors.append(divergence(node.key, None, x, y, beyond(x, y, 0, 0)))
            yield node, max(map(size_of, errors))

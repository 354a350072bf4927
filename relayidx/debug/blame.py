"""Where the differences between two runs come from: rounding, or the nodes that add error."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from relayidx.debug.tied_runs import OtherTensor, TiedTensors
from relayidx.debug.verdicts.judge import Judge, Verdict
from relayidx.debug.verdicts.metrics import Divergence, relative_error, size_of
from relayidx.debug.verdicts.tape import Stretch, taped
from relayidx.errors import LimitError
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import zero_of
from relayidx.ir.walk import postorder
from relayidx.runs.replay import Replay
from relayidx.runs.run import Run
from relayidx.runs.storage.recorded import Recorded, loaded
from relayidx.runs.transfer import as_held_by


class Blame:
    """Both runs as runs of the reference's program, so that each node can be computed again.

    ``theirs`` has all tensors of the second run, of which its inputs may be needed.
    """

    def __init__(
        self,
        reference: Run,
        tied_tensors: Iterable[TiedTensors],
        theirs: Mapping[TensorRef, list[OtherTensor]],
    ) -> None:
        self._reference = reference
        self._tied_tensors = {
            each.ref: each for each in tied_tensors if flow.has_line(each.ref.node)
        }
        given = [each for each in reference.tensors if each.node and not flow.has_line(each.node)]
        for ref, (other, *_) in theirs.items():
            if not (flow.has_line(ref.node) or flow.has_line(other.ref.node)):
                given += _as_recorded(ref, other)
        self._given = [each for each in given if not each.is_computed]

    def _replay(self, of_reference: bool, with_tape: bool = False) -> Replay:
        tensors = list(self._given)
        for ref, saved, other in self._tied_tensors.values():
            tensors += [Recorded(saved, *ref)] if of_reference else _as_recorded(ref, other)
        run = Run(self._reference.module, tensors)
        return Replay(run, self._reference.params, *([taped] if with_tape else []))

    def explained_by_rounding(self, differing: set[Node]) -> set[Node]:
        """Those that both runs compute as a correct device may, as they do all that leads there."""
        users: dict[Node, list[Node]] = defaultdict(list)
        for node in postorder(differing, flow.upstream):
            for each in flow.upstream(node):
                users[each].append(node)
        left = set(differing)

        def give_up(nodes: Iterable[Node]) -> None:
            left.difference_update(postorder(nodes, lambda node: users.pop(node, ())))

        give_up([node for node in differing if not flow.has_line(node)])
        for of_reference in (False, True):
            passed = set()
            with suppress(LimitError):
                for node, pairs in self._replay(of_reference, with_tape=True) if left else ():
                    if node in left and all(_is_within_rounding(*pair) for pair in pairs):
                        passed.add(node)
                    elif node in left:
                        give_up([node])
                    if left <= passed:
                        break
            give_up(left - passed)
        return left

    def added_errors(self, errors: Mapping[TensorRef, Divergence]) -> dict[Node, float]:
        """The part of each node's relative error that it did not get from its inputs.

        A layer may amplify the error that it is given, and must not be blamed for that. So a node
        whose inputs differ is computed from the other run's inputs, and compared with that. Where
        it cannot be computed, the largest error of its inputs is subtracted from its own.
        """
        own: dict[Node, float] = {}
        for (node, _), error in errors.items():
            if flow.has_line(node):
                own[node] = max(own.get(node, 0), size_of(error))
        inherited: dict[Node, float] = {}
        for node in postorder(own, flow.upstream):
            before = (own.get(each, inherited.get(each, 0)) for each in flow.upstream(node))
            inherited[node] = max(before, default=0)
        added = {n: own[n] - inherited[n] if own[n] > inherited[n] else 0.0 for n in own}
        differing = {ref.node for ref, error in errors.items() if error.differing} & own.keys()
        if later := differing.difference(flow.earliest(differing)):
            with suppress(LimitError):
                added.update(self._by_themselves(later))
        return added

    def _by_themselves(self, nodes: set[Node]) -> Iterator[tuple[Node, float]]:
        for node, pairs in self._replay(of_reference=False):
            if node in nodes and all(isinstance(expected, np.ndarray) for _, expected in pairs):
                errors = []
                for tensor, expected in pairs:
                    ref = TensorRef(node, tensor.field)
                    real = self._tied_tensors[ref].other.conversion.from_a
                    x, y = real(expected), real(loaded(tensor))
                    errors.append(relative_error(x, y, zero_of(ref, x)))
                yield node, max(errors)


def _as_recorded(ref: TensorRef, other: OtherTensor) -> list[Recorded]:
    saved = as_held_by(ref, other.saved, other.conversion)
    return [Recorded(saved, *ref)] if saved else []


def _is_within_rounding(tensor: Recorded, expected: object) -> bool:
    if not isinstance(expected, np.ndarray):
        return False
    return Judge()(Stretch(expected), loaded(tensor)).verdict in (Verdict.EXACT, Verdict.ROUNDING)

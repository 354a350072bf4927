"""A run that is computed here, with NumPy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.digits import digit_notes
from relayidx.graph.module import Module, Reference, several
from relayidx.graph.node import Function, Node
from relayidx.interpret.draws import Draws, undefined_lines
from relayidx.interpret.feed import Feed
from relayidx.interpret.inference import type_conflicts, typed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import Stopped, copied, first_stopped, leaves
from relayidx.ir.numbering import Key
from relayidx.ops import OpCall
from relayidx.ops.narrow_sums import LostSums
from relayidx.ops.registry import computed
from relayidx.runs.run import Run
from relayidx.runs.storage.files import in_memory
from relayidx.runs.storage.recorded import Recorded
from relayidx.words import comma_list, counted


def evaluate(
    module: Module,
    inputs: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    random: int | None = None,
    keep: Iterable[Reference] | None = None,
) -> Run:
    """Compute the values of a model with NumPy. It needs no TVM.

    Args:
        module: The model. The weights in its metadata are used as they are.
        inputs: An array for each input, by its name.
        params: The same for the weights that are parameters.
        random: A seed, with which the inputs and weights that are not given are made up.
        keep: The nodes whose values are wanted; by default, all.

    Returns:
        A Run. What cannot be computed is in its ``skipped``, with the reason.

    >>> relayidx.evaluate(relayidx.parse("%0 = abs(%x); negative(%0)"), {"x": [1, -2]})[0]
    array([1, 2])
    """
    given = {**(params or {}), **(inputs or {})}
    return Evaluation(module, {k: copied(v) for k, v in given.items()}, random, keep).run()


class Evaluation:
    """A run that is computed as it is read.

    Iterating gives the tensors one at a time, and holds none after its last use.
    """

    def __init__(
        self,
        module: Module,
        given: Mapping[str, Any],
        seed: int | None = None,
        keep: Iterable[Reference] | None = None,
    ) -> None:
        self.module = module = typed(module, "operands")
        self.feed = Feed(module.main, given, seed)
        self.skipped: dict[Key, str] = {}
        self.notes = [
            *map(str, type_conflicts(module)),
            *self.feed.stray_notes(),
            *digit_notes(module),
        ]
        if seed is not None and (draws := Draws(module, given, seed, ones_first=True)).made_up:
            self.feed = (draw := draws.best()).feed
            self.notes += undefined_lines(draw)
        self._lost_sums = LostSums()
        self._is_whole = keep is None
        asked = map(module.__getitem__, several(() if keep is None else keep))
        kept = (node if flow.is_named(node) else flow.through_lets(node) for node in asked)
        self.wanted = dict.fromkeys(self._everything() if self._is_whole else kept)
        if self._is_whole and (missing := self.feed.missing()):
            names = comma_list(missing, 200)
            raise RelayIdxError(
                f"no value was given for {names}; give them, or a seed for random ones"
            )

    def run(self) -> Run:
        tensors = list(self)
        is_evaluated = self._is_whole and not self.skipped
        return Run(
            self.module, tensors, skipped=self.skipped, notes=self.notes, is_evaluated=is_evaluated
        )

    def _everything(self) -> list[Node]:
        """Every node with a value of its own, but the constants that the text itself holds."""
        main = self.module.main
        constants = (node for node in self.module.walk() if node.kind == "constant")
        outputs = [main.result] if main.result else []
        lines = (node for node in self.module.find() if not isinstance(node, Function))
        lines = (node for node in lines if not (node.kind == "tuple" and flow.is_nested(node)))
        return [*main.params, *filter(self._is_fed, constants), *lines, *outputs]

    def _is_fed(self, constant: Node) -> bool:
        return self.feed.key_of(constant) is not None or not flow.is_held(constant)

    def _computed(self, node: Node, call: OpCall) -> Any:
        value = computed(call)
        self._lost_sums.watch(node, call, value)
        return value

    def __length_hint__(self) -> int:
        return len(self.wanted)

    def __iter__(self) -> Iterator[Recorded]:
        left, causes = dict(self.wanted), Counter[Stopped]()
        for each in interpret(self.module.main, self.feed, self._computed):
            if each.node not in left:
                continue
            del left[each.node]
            if stopped := first_stopped(each.value):
                self.skipped[each.node.key] = stopped.explained(each.node)
                causes[stopped] += 1
            for field, leaf in enumerate(leaves(each.value)):
                if isinstance(leaf, np.ndarray):
                    at = field if isinstance(each.value, tuple) else None
                    yield Recorded(in_memory(str(each.node), leaf), each.node, at)
            if not (left or self._is_whole):
                break
        self.notes += [
            f"{cause.node} stops {counted(count, 'value')}: {cause.reason}"
            for cause, count in causes.items()
        ]
        self.notes += self._lost_sums.notes()
        for node in left:
            if flow.has_line(node) or not self._is_whole:
                self.skipped.setdefault(node.key, why_not_run(node))


def why_not_run(node: Node) -> str:
    """The reason why evaluating the main function gave a node no single value."""
    if isinstance(node, Function) or not flow.has_line(node):
        return "it is not a value that the main function computes"
    if function := may_repeat(node):
        return f"it is in {function}, which may run more than once"
    return "it is in a branch or a function that did not run"


def may_repeat(node: Node) -> Function | None:
    """The function around a node that may run more than once, if there is one."""
    functions = (owner for owner in flow.enclosing(node) if isinstance(owner, Function))
    return next((each for each in functions if each.callers and not flow.only_call(each)), None)

"""The smallest model that still shows a fault, found by delta debugging."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from relayidx.edit.compilable import Edited
from relayidx.edit.shrinking import WAYS, Way, only, whole
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module, require_relay
from relayidx.graph.node import Node
from relayidx.graph.ports import output_tensors
from relayidx.interpret.inference import typed
from relayidx.runs.evaluate import evaluate
from relayidx.runs.run import Run

Inputs = Mapping[str, Any]


def reduce(
    module: Module, still_fails: Callable[..., object], *, inputs: Inputs | None = None
) -> Module:
    """Shrink a model for as long as it still shows a fault. The nodes keep their numbers.

    Args:
        module: The model, for which the test must hold.
        still_fails: The test, which is called as ``still_fails(candidate)``. Each candidate for
            which it is true is smaller than the last.
        inputs: The inputs by name, if the fault depends on values. The test is then called as
            ``still_fails(candidate, its_inputs)``; a node that became an input has its old value.

    Returns:
        The last candidate for which the test held.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> debug.reduce(m, lambda candidate: candidate.calls_to("concatenate")).indices
    [15, 16]
    """
    require_relay(module, "reducing")

    def holds(each: Candidate) -> object:
        return still_fails(each.module) if inputs is None else still_fails(each.module, each.inputs)

    *_, smallest = Reduction(module, inputs, holds)
    return smallest.module


class Candidate:
    """A smaller model that is yet to be tested.

    ``inputs`` are by the names in ``module``; None if the reduction does not follow values.
    """

    def __init__(self, module: Module, inputs: Inputs | None) -> None:
        self.module, self.inputs = module, inputs

    @cached_property
    def typed(self) -> Module:
        return typed(self.module)

    @cached_property
    def _run(self) -> Run:
        return evaluate(self.typed, self.inputs)

    def after(self, edited: Edited) -> Candidate:
        """The candidate that an edit of this one gives. It raises if a new input has no value."""
        if self.inputs is None:
            return Candidate(edited.module, None)
        new = {name: self._value(key) for key, name in edited.new_inputs.items()}
        old = {edited.renamed.get(str(p.name), p.name): p for p in self.typed.main.params}
        names = (str(param.name) for param in edited.module.main.params)
        values = {name: new[name] if name in new else self._run[old[name]] for name in names}
        return Candidate(edited.module, values)

    def _value(self, key: int | str) -> Any:
        value = self.typed[key].value
        return self._run[key] if value is None else value


class Reduction:
    """One search for a smaller model.

    Iterating gives the original, and then each smaller candidate for which the test holds.
    If the ``suspects`` alone pass the test, it starts from them instead.
    """

    def __init__(
        self,
        module: Module,
        inputs: Inputs | None,
        holds: Callable[[Candidate], object],
        suspects: Collection[Node] = (),
    ) -> None:
        original = Candidate(module, inputs)
        self._guess: Candidate | None = None
        with suppress(RelayIdxError):
            self._guess = original.after(only(original.typed, suspects)) if suspects else None
        self._best, self._holds = original.after(whole(original.typed)), holds
        self._tried: set[bytes] = set()

    def __iter__(self) -> Iterator[Candidate]:
        if self._guess and self._is_new_and_holds(self._guess):
            self._best = self._guess
        elif not self._is_new_and_holds(self._best):
            raise RelayIdxError(
                "the test does not hold for the original, so there is nothing to reduce"
            )
        yield self._best
        before = None
        while before is not self._best:
            before = self._best
            for way in WAYS:
                yield from self._as_far_as_it_goes(way)

    def _as_far_as_it_goes(self, way: Way) -> Iterator[Candidate]:
        """Shrink in one way: at all places at once, then at halves, and so on, from the end."""
        places = way.places(self._best.typed)
        size = len(places)
        while size:
            end = len(places)
            while end > 0:
                start = max(end - size, 0)
                if self._improves(way, places[start:end]):
                    yield self._best
                    places = way.places(self._best.typed)
                end = min(start, len(places))
            size = 0 if size == 1 else (min(size, len(places)) + 1) // 2

    def _improves(self, way: Way, places: list[Node]) -> bool:
        candidate = None
        with suppress(RelayIdxError):  # There is no such model, or no value for its new input.
            candidate = self._best.after(way.shrunk(self._best.typed, dict.fromkeys(places)))
        if candidate is None or _size(candidate.module) >= _size(self._best.module):
            return False
        if self._is_new_and_holds(candidate):
            self._best = candidate
        return self._best is candidate

    def _is_new_and_holds(self, candidate: Candidate) -> bool:
        digest = hashlib.sha256(candidate.module.astext(metadata=False).encode()).digest()
        is_new = digest not in self._tried
        self._tried.add(digest)
        return is_new and bool(self._holds(candidate))


def _size(module: Module) -> tuple[int, int, int]:
    """The computations, outputs and constants. Every step lowers this, so a reduction ends."""
    kinds = [node.kind for node in module.walk()]
    computing = sum(kind not in ("var", "constant", "name", "tuple", "getitem") for kind in kinds)
    return computing, len(output_tensors(module.main) or ()), kinds.count("constant")

"""A model whose inputs have other shapes.

``sizes`` has the symbol for a changed dim, ``readings`` what a node's numbers may then mean, and
``search`` finds the readings under which the model is well typed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from relayidx.edit.editor import Editor
from relayidx.edit.resizing.refusals import doubt_error, misfit_error
from relayidx.edit.resizing.search import Candidate, Choice, MisfitError, Search
from relayidx.edit.resizing.sites import STAYS, as_operand
from relayidx.edit.resizing.sizes import Factor, dim_of
from relayidx.errors import Note, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference, graph_of, require_relay
from relayidx.graph.node import Graph, Node
from relayidx.interpret.draws import Draws
from relayidx.interpret.feed import Feed
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.values import first_stopped, leaves
from relayidx.ir.types import Dim, TensorType
from relayidx.ops.dims import shapes_of, with_dim
from relayidx.words import comma_list, shortened

Shapes = dict[Node, tuple[Dim, ...]]
_TO_THE_END = 2**31 - 1  # TVM clips the end of a slice to its axis.
_PRIMES = (7, 11, 13, 17, 19, 23)


def resize(
    module: Module,
    shapes: Mapping[str, Sequence[int | None]],
    changes: Mapping[Reference, Any] | None = None,
) -> Module:
    """Give a model's inputs other shapes. A number follows a size where the text determines that.

    Where it does not, a ``DoubtError`` lists every such node with the changes that would settle it.

    Args:
        module: The model, which stays as it is.
        shapes: The new shapes, by the inputs' names. None makes a dim open.
        changes: As for ``replace``. They are made in the same step, and settle their nodes.

    Returns:
        The new Module, with the same numbers.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> relayidx.resize(m, {"data": (4, 3, 8, 8)})[0].shape
    (4, 8, 8, 8)
    """
    require_relay(module, "resizing")
    resizer = _Resizer(module, changes or {})
    wanted = _by_input(module.typed(), shapes)
    batches = _batch_axes(wanted)
    new = resizer.resized(wanted)
    if batches:
        # Two samples show as much as many, unless the user's changes are made for one batch.
        small = _for_the_test(wanted, batches, keeps_batch=bool(changes))
        tested = new if small == wanted else resizer.resized(small)
        if stopped := _evaluate_apart(tested, {str(p): axis for p, axis in batches.items()}):
            listing = graph_of(new).listing
            note = Note(None, f"the new batch was not tested to the end: {stopped}")
            return Module(Graph(replace(listing, notes=[*listing.notes, note])))
    return new


class _Resizer:
    """A model with the user's changes, which can be given any shapes."""

    def __init__(self, module: Module, changes: Mapping[Reference, Any]) -> None:
        self._module, self._changes = module, changes
        editor, typed = Editor(module), module.typed()
        editor.apply(changes)
        # A call that is only inserted after a node says nothing of that node's own numbers.
        settled = {
            typed[key]
            for key, change in changes.items()
            if not isinstance(change, str) or typed[key].kind == "constant"
        }
        self._search = Search(*editor.untyped(), settled)

    def resized(self, shapes: Shapes) -> Module:
        one, other = (_closed(shapes, partial(_stand_in, more=more)) for more in (0, 1))
        first = self._determined(one, is_open=one != other)
        second = first if one == other else self._determined(other, is_open=True)
        changes = _for_any_size(first, second)
        editor = Editor(self._module)
        editor.apply(self._changes)
        for param, shape in shapes.items():
            editor.draft.set_type(self._module[param], TensorType(shape, param.dtype or ""))
        editor.apply({node: _news(node, each) for node, each in changes.items()})
        return editor.finished()

    def _determined(self, shapes: Shapes, *, is_open: bool) -> Candidate:
        """The one well typed reading of the model. Its reshapes all follow, or all stay."""
        inputs = {param: _symbolic(param, shape) for param, shape in shapes.items()}
        following = staying = None
        with suppress(MisfitError):
            staying = self._search.best(inputs, reshapes_stay=True)
        try:
            following = self._search.best(inputs)
        except MisfitError as misfit:
            if staying is None or staying.fits_by_chance:
                raise misfit_error(misfit, self._search.formers, shapes, is_open=is_open) from None
        found = following.against(staying) if following and staying else following or staying
        assert found
        if found.doubts:
            raise doubt_error(found.doubts, is_open=is_open)
        return found


def _news(node: Node, change: Any) -> Any:
    """A change without the attributes that it leaves as they are."""
    if not isinstance(change, dict):
        return change
    return {key: value for key, value in change.items() if node.attrs.get(key) != value}


def _by_input(module: Module, shapes: Mapping[str, Sequence[int | None]]) -> Shapes:
    feed, found = Feed(module.main, shapes), Shapes()
    inputs = {feed.key_of(param): param for param in module.main.params}
    for name, shape in shapes.items():
        if (param := inputs.get(name)) is None:
            known = comma_list(module.main.params, 300)
            raise RelayIdxError(f"the model has no input `{shortened(str(name))}`; it has {known}")
        if not all(n is None or (isinstance(n, int | np.integer) and n > 0) for n in shape):
            raise RelayIdxError(f"the sizes of {param} must be positive whole numbers, or open")
        if param.shape is None or param.dtype is None or len(param.shape) != len(shape):
            raise flow.error_at(param, f"{param} is {param.type}, which has no {len(shape)} axes")
        found[param] = tuple(size and int(size) for size in shape)
    return found


def _symbolic(param: Node, shape: tuple[Dim, ...]) -> TensorType:
    dims = (
        dim_of([Factor(old, new, "batch" if old == 1 else "size")])
        if isinstance(old, int) and isinstance(new, int) and old != new
        else new
        for old, new in zip(param.shape or (), shape, strict=True)
    )
    return TensorType(tuple(dims), param.dtype or "")


# A dim that becomes open gets its changes from those for two sizes that stand in for it.


def _closed(shapes: Shapes, size: Callable[[int, int], int]) -> Shapes:
    """The shapes with a ``size``, made from the old one and the axis, for each newly open dim."""
    return {
        param: tuple(
            size(old, axis) if new is None and isinstance(old, int) else new
            for axis, (old, new) in enumerate(zip(param.shape or (), shape, strict=True))
        )
        for param, shape in shapes.items()
    }


def _stand_in(old: int, axis: int, more: int) -> int:
    """A size for an open dim. Each axis has its own, and one ``more`` shows SAME padding."""
    return old * _PRIMES[0 if old == 1 else axis % len(_PRIMES)] + more


def _for_any_size(one: Candidate, other: Candidate) -> dict[Node, Any]:
    """The changes on which both agree, and for the others a spelling that holds no size."""
    ours, theirs = ({choice.node: choice for choice in each.path} for each in (one, other))
    changes = {}
    for node in ours | theirs:
        a, b = ours.get(node) or theirs[node], theirs.get(node) or ours[node]
        if not np.array_equal(a.reading.change, b.reading.change):
            changes[node] = _without_the_size(a, b)
        elif a.reading.meaning != STAYS:
            changes[node] = a.reading.change
    return changes


def _without_the_size(a: Choice, b: Choice) -> Any:
    node, given = a.node, [*zip(*shapes_of([*a.operands[:1], *b.operands[:1]]), strict=True)]
    made = [*zip(*shapes_of([a.reading.type, b.reading.type]), strict=True)]
    if node.op == "broadcast_to" and made == given:
        return f"copy({as_operand(node.operands[0])})"
    if node.op == "reshape" and not node.attr("allowzero"):
        codes = [
            int(x or 0) if x == y else 0 if given[at : at + 1] == [(x, y)] else -1
            for at, (x, y) in enumerate(made)
        ]
        if codes.count(-1) < 2:
            return {"newshape": codes}
    if node.op == "strided_slice" and a.reading.change["begin"] == b.reading.change["begin"]:
        axes = node.attrs.get("axes") or range(len(given))
        ends = zip(a.reading.change["end"], b.reading.change["end"], axes, strict=False)
        found = [x if x == y else _TO_THE_END if given[at] == (x, y) else None for x, y, at in ends]
        if None not in found and node.attr("slice_mode") == "end":
            return {"end": found}
    why = "it needs that size as a number; replace it with what does not"
    raise flow.error_at(node, f"cannot leave a dim open at {node}: {why}")


# A batch that grows from 1 is tested: no value may depend on two samples.


def _batch_axes(shapes: Shapes) -> dict[Node, int]:
    """The axis of each input that grows from 1. No number shows where such a size has gone.

    So it must be a batch, which can be tested. That is the first axis, or the second of three if
    the steps come first, as for an LSTM and then also for its states.
    """
    grown = [
        (param, axis)
        for param, shape in shapes.items()
        for axis, old in enumerate(param.shape or ())
        if old == 1 != shape[axis]
    ]
    second = [param for param, axis in grown if axis == 1 and len(shapes[param]) == 3]
    steps_first = any((param.shape or ())[0] != 1 for param in second)
    batches: dict[Node, int] = {}
    for param, axis in grown:
        if param in batches or not (axis == 0 or (axis == 1 and steps_first and param in second)):
            why = "no number in the text shows where a size of 1 has gone, so only a batch may grow"
            raise flow.error_at(param, f"cannot resize axis {axis} of {param}: {why}")
        batches[param] = axis
    if len({shapes[param][axis] for param, axis in batches.items()}) > 1:
        raise RelayIdxError(f"{comma_list(batches)} must all get the same batch")
    return batches


def _for_the_test(shapes: Shapes, batches: dict[Node, int], *, keeps_batch: bool) -> Shapes:
    """The shapes with a batch of two, and the old sizes for the dims that become open."""
    small = _closed(shapes, lambda old, _: old)
    for param, axis in batches.items():
        if not (keeps_batch and shapes[param][axis]):
            small[param] = with_dim(small[param], axis, 2)
    return small


def _evaluate_apart(module: Module, axes: Mapping[str, int]) -> str | None:
    """Evaluate a model whose inputs have their batch in these axes, and refuse a mix of samples.

    A second run has another first sample, and a third has other further ones. Each element must
    then be exactly the same in one of those, wherever the model has put its samples. If some value
    cannot be computed, the result says why.
    """
    feed = Draws(module, {}).first.feed
    other = replace(feed, seed=(feed.seed or 0) + 1)
    new_first, new_rest, inputs = {}, {}, {str(each): each for each in module.main.params}
    for name, axis in axes.items():
        ours, theirs = (np.split(each(inputs[name]), [1], axis) for each in (feed, other))
        new_first[name] = np.concatenate([theirs[0], ours[1]], axis)
        new_rest[name] = np.concatenate([ours[0], theirs[1]], axis)
    feeds = (feed, replace(feed, given=new_first), replace(feed, given=new_rest))
    stopped = None
    for steps in zip(*(interpret(module.main, each) for each in feeds), strict=False):
        node = steps[0].node
        values = zip(*(leaves(step.value) for step in steps), strict=False)
        if any(step.node is not node for step in steps) or any(_mixes(*each) for each in values):
            why = f"{node} would give a sample other values than it gives that sample alone"
            raise flow.error_at(node, f"cannot resize the batch: {why}")
        stopped = stopped or first_stopped(steps[0].value)
    return stopped.explained(module.main) if stopped else None


def _mixes(value: Any, *others: Any) -> bool:
    if not all(isinstance(each, np.ndarray) for each in (value, *others)):
        return False  # Such as what a vendor's operator gives.
    if any(each.shape != value.shape for each in others):
        return True
    is_nan = value != value
    return not np.all((value == others[0]) | (value == others[1]) | is_nan)

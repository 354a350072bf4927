"""A model whose inputs have other shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from relayidx.edit.batches import require_independent_samples
from relayidx.edit.draft import Draft
from relayidx.edit.expressions import with_attributes
from relayidx.edit.retyping import Retyping, require_sound, retyped
from relayidx.edit.spelled_sizes import Shape, Sizes
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.attributes import attributes_of
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.interpret.feed import Feed
from relayidx.ir.types import TensorType, TupleType, Type
from relayidx.ops import UnknownError, record_of
from relayidx.ops.registry import MISFITS, op_call
from relayidx.words import shortened

_FILLING = ("broadcast_to", "full", "ones", "zeros")


def resize(module: Module, shapes: Mapping[str, Sequence[int]]) -> Module:
    """Give a model's inputs other shapes. Calls that spell the old sizes follow.

    Where the new size is not determined, it is an error at that node. With another batch, the
    result is evaluated, and each sample must give what it gives in the original.

    Args:
        module: The model, which stays as it is.
        shapes: The new shapes, by the inputs' names.

    Returns:
        The new Module, with the same numbers.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> relayidx.resize(m, {"data": (4, 3, 8, 8)})[0].shape
    (4, 8, 8, 8)
    """
    require_sound(module)
    types = _new_types(module.typed(), shapes)
    new = _resized(module, types)
    return require_independent_samples(module.typed(), new, lambda other: _resized(module, other))


def _new_types(module: Module, shapes: Mapping[str, Sequence[int]]) -> dict[Node, TensorType]:
    feed, types = Feed(module.main, shapes), {}
    inputs = {feed.key_of(param): param for param in module.main.params}
    for name, shape in shapes.items():
        if (param := inputs.get(name)) is None:
            known = shortened(", ".join(map(str, module.main.params)), 300)
            raise RelayIdxError(f"the model has no input `{shortened(str(name))}`; it has {known}")
        if not all(isinstance(size, int | np.integer) and size > 0 for size in shape):
            raise RelayIdxError(f"the sizes of {param} must be positive whole numbers")
        if param.shape is None or param.dtype is None or len(param.shape) != len(shape):
            raise flow.error_at(param, f"{param} is {param.type}, which has no {len(shape)} axes")
        types[param] = TensorType(tuple(map(int, shape)), param.dtype)
    return types


def _resized(module: Module, types: Mapping[Node, TensorType]) -> Module:
    """A first inference finds what has to follow, and a second one types the result."""
    trial, final = Draft(module), Draft(module)
    for param, type_ in types.items():
        trial.set_type(param, type_)
        final.set_type(param, type_)
    _, following = _Following.of(module, trial)
    for call, values in following.attributes.items():
        if changed := {key: value for key, value in values.items() if call.attrs.get(key) != value}:
            final.set_attributes(call, with_attributes(call, changed))
    for weight, array in following.weights.items():
        final.set_weight(weight, array)
    return retyped(module, final)


class _Following(Retyping):
    """An inference in which calls get other ``attributes``, and plain ``weights`` other shapes.

    Both go by the nodes of the original.
    """

    def __init__(self, module: Module, formers: dict[Node, Node]) -> None:
        self.attributes: dict[Node, dict[str, Any]] = {}
        self.weights: dict[Node, Any] = {}
        self._sizes = Sizes()
        super().__init__(module, formers)

    def _applied(self, call: Node, known: list[Type | None]) -> Type | None:
        former = self.formers[call]
        old, new = (
            _fixed(former.operands[0].type if known else None),
            _fixed(next(iter(known), None)),
        )
        if old is not None and new is not None and old != new and _fixed(former.type) is not None:
            try:
                self.attributes[former] = self._sizes.followed(former, new)
            except ValueError as error:
                raise flow.error_at(former, f"cannot resize {former}: {error}") from None
        with suppress(*MISFITS, UnknownError):
            return self._by_rule(call, known)
        self._stretch_fillers(call)
        with suppress(*MISFITS, UnknownError):
            return self._by_rule(call, [self._type_now(each) for each in call.operands])
        return None  # The second inference says why.

    def _by_rule(self, call: Node, known: list[Type | None]) -> Type | None:
        rule = record_of(call.op).type_rule
        attrs = attributes_of(call, known).changed(self.attributes.get(self.formers[call], {}))
        assert rule and call.op
        return rule(
            op_call(call.op, known, attrs, lambda at: flow.through_lets(call.operands[at]).value)
        )

    def _type_now(self, operand: Node) -> Type | None:
        if operand.kind == "tuple":
            fields = [self.types.get(each) for each in operand.operands]
            self.types[operand] = TupleType(tuple(filter(None, fields)))
        return self.types.get(operand)

    def _stretch_fillers(self, call: Node) -> None:
        """Give an operand that only repeats its values the sizes that another operand has got."""
        operands = [e for o in call.operands for e in (o.operands if o.kind == "tuple" else [o])]
        shapes = {e: (_fixed(self.formers[e].type), _fixed(self.types.get(e))) for e in operands}
        changes = {
            (at, old[at]): new[at]
            for old, new in shapes.values()
            if old and new and len(old) == len(new)
            for at in range(-len(old), 0)
            if old[at] != new[at]
        }
        for operand, (old, new) in shapes.items():
            if old and new and len(old) == len(new):
                shape = tuple(changes.get((at, old[at]), new[at]) for at in range(-len(old), 0))
                if shape != new and self._stretches(self.formers[operand], shape):
                    self.types[operand] = TensorType(shape, self.formers[operand].dtype or "")

    def _stretches(self, former: Node, shape: Shape) -> bool:
        if former.op in _FILLING:
            self.attributes[former] = {"shape": list(shape)}
            return True
        if not flow.is_stored(former) or (array := former.value) is None:
            return False
        first = array[
            tuple(slice(None if a == b else 1) for a, b in zip(array.shape, shape, strict=True))
        ]
        if is_plain := np.array_equal(np.broadcast_to(first, array.shape), array):
            self.weights[former] = np.broadcast_to(first, shape)
        return is_plain


def _fixed(type_: Type | None) -> Shape | None:
    """The shape of a tensor without open dims."""
    is_fixed = isinstance(type_, TensorType) and all(isinstance(dim, int) for dim in type_.shape)
    return type_.shape if is_fixed else None  # type: ignore[union-attr, return-value]

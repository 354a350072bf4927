"""The one scale and zero point on which all the ``qnn`` calls around an integer tensor agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph.node import Graph, Node, unwrap
from relayidx.graph.ports import TensorRef, tensors_in, tensors_of
from relayidx.graph.quantization import Quantization, is_integer, of_operands, of_result
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, record_of

SCALE_KEYS = ("scale", "zero_point", "channel_axis")
_SIX_DIGITS = 1e-5  # A sum's scale is a product, which its requantize states with fewer digits.
_TABLES: WeakKeyDictionary[Graph, _Claims] = WeakKeyDictionary()


def agreed_quantization(ref: TensorRef) -> Quantization | None:
    """That of a tensor of a typed module; None if the text states none, or two.

    If it is per channel, its ``axis`` counts from the front.
    """
    if not is_integer(ref):
        return None
    if (graph := unwrap(ref.node)[0]) not in _TABLES:
        _TABLES[graph] = _Claims(graph.nodes(graph.links.nodes))
    return _TABLES[graph].of(ref.source)


def quantization_of_node(node: Node) -> Quantization | None:
    return agreed_quantization(TensorRef(node)) if node.dtype else None


def scale_keys(ref: TensorRef) -> dict[str, Any]:
    """The same for JSON: ``scale`` and ``zero_point`` as lists, and the ``channel_axis``."""
    found = agreed_quantization(ref)
    scale, zero_point = (
        (each.ravel().tolist() for each in found.arrays()) if found else (None, None)
    )
    axis = found.axis if found and found.channels > 1 else None
    return dict(zip(SCALE_KEYS, (scale, zero_point, axis), strict=True))


class _Claims:
    """What each call states of its operands and result, and which tensors are in the same units."""

    def __init__(self, nodes: list[Node]) -> None:
        self._stated: dict[TensorRef, list[Quantization]] = defaultdict(list)
        self._alike: dict[TensorRef, list[TensorRef]] = defaultdict(list)
        self._aligned: dict[TensorRef, list[TensorRef]] = defaultdict(list)  # Axes and all.
        self._sums: dict[TensorRef, TensorRef] = {}  # The sum to which each bias is added.
        self._agreed: dict[TensorRef, Quantization | None] = {}
        for call in (node for node in nodes if node.op and not node.target):
            with suppress(RelayIdxError):  # Its operands are cut short.
                self._add(call)

    def _add(self, call: Node) -> None:
        record, own = record_of(call.op), TensorRef(call)
        if record.first_scale is not None:
            for ref, stated in of_operands(call):
                self._stated[ref.source].insert(0, stated)  # These have the text's own digits.
            self._stated[own] += filter(None, [of_result(call)])
        elif _adds_a_bias(call):
            total, bias = (TensorRef(each).source for each in call.operands)
            self._link(total, own, keeps_axes=True)
            self._sums[bias] = own
        elif Fact.KEEPS_SCALE in record.facts and call.operands:
            keeps_axes = not record.facts & (Fact.COPIES | Fact.CHANGES_AXES)
            for (operand, _), result in product(tensors_of(call.operands[:1]), tensors_in(call)):
                self._link(operand.source, result, keeps_axes=keeps_axes)

    def _link(self, a: TensorRef, b: TensorRef, *, keeps_axes: bool) -> None:
        if is_integer(a) and is_integer(b):
            for table in (self._alike, self._aligned) if keeps_axes else (self._alike,):
                table[a].append(b)
                table[b].append(a)

    def of(self, ref: TensorRef) -> Quantization | None:
        if ref not in self._agreed:
            self._settle([*postorder([ref], lambda each: self._alike.get(each, ()))])
        if self._agreed[ref] is None and ref in self._sums and not self._stated.get(ref):
            total = self.of(self._sums[ref]) if self._sums[ref] not in self._sums else None
            rank = len(self._sums[ref].node.shape or ())
            is_vector = len(ref.node.shape or ()) == 1  # Else it is broadcast from the last axis.
            axis = 0 if is_vector or not total else total.axis - rank
            return total and _fitted(replace(total, zero_point=(0,), axis=axis), ref)
        return self._agreed[ref]

    def _settle(self, members: list[TensorRef]) -> None:
        """Scales per channel only carry to the tensors that have the same axes."""
        stated = [each for ref in members for each in self._stated.get(ref, ())]
        if all(each.channels == 1 for each in stated):
            self._agreed.update(dict.fromkeys(members, _agreed(stated)))
            return
        whole = [each for each in stated if each.channels == 1]
        for start in (each for each in members if each not in self._agreed):
            group = [*postorder([start], lambda each: self._aligned.get(each, ()))]
            own = [*self._per_channel(group)]
            is_known = own and None not in own
            self._agreed.update(
                dict.fromkeys(group, _agreed([*filter(None, own), *whole]) if is_known else None)
            )

    def _per_channel(self, group: list[TensorRef]) -> Iterator[Quantization | None]:
        for ref in group:
            yield from (_fitted(e, ref) for e in self._stated.get(ref, ()) if e.channels > 1)


def _adds_a_bias(call: Node) -> bool:
    """Importers also write that as an ``add`` to a quantized product."""
    if call.op not in ("add", "nn.bias_add") or len(call.operands) != 2:
        return False
    maker = record_of(call.operands[0].source.op)
    is_product = maker.first_scale is not None and Fact.MULTIPLIES in maker.facts
    return call.op == "nn.bias_add" or (is_product and call.operands[1].source.kind == "constant")


def _fitted(stated: Quantization, ref: TensorRef) -> Quantization | None:
    """With its axis counted from the front; None if the tensor has no such channels there."""
    shape = ref.type.shape if ref.type else ()
    if stated.channels == 1:
        return stated
    has_axis = -len(shape) <= stated.axis < len(shape) and shape[stated.axis] == stated.channels
    return replace(stated, axis=stated.axis % len(shape)) if has_axis else None


def _agreed(stated: list[Quantization]) -> Quantization | None:
    def are_alike(a: Quantization, b: Quantization) -> bool:
        if min(a.channels, b.channels) > 1 and (a.axis, a.channels) != (b.axis, b.channels):
            return False
        has_one_zero = np.all(np.equal(a.zero_point, b.zero_point))
        return bool(has_one_zero and np.allclose(a.scale, b.scale, _SIX_DIGITS, 0))

    best = next((each for each in stated if not each.is_derived), next(iter(stated), None))
    return best if best and all(are_alike(best, each) for each in stated) else None

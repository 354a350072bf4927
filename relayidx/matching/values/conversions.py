"""How a tensor of one program is brought to the layout and the units of the one it is tied to.

Some calls only rescale, move or clip a value, as lowered quantization is written. The constants of
the text say what the result stands for, so it is the same value as its operand.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from relayidx.graph import flow
from relayidx.graph.attributes import attributes_of, for_record
from relayidx.graph.layouts import Relayout, Shape, relaid_shape, stated_relayout
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, first_operands
from relayidx.graph.quantization import AS_IT_IS, Quantization, quantization_of
from relayidx.ir.attributes import Attributes
from relayidx.ir.types import admits
from relayidx.ops import Fact, UnknownError, facts_of, family_of, record_of, run_op
from relayidx.ops.arrays import Array, relaid
from relayidx.ops.registry import MISFITS
from relayidx.tensors import numpy_dtype

Constant = Callable[[Node], Array | None]  # It gives a constant's value, if that is at hand.

# An affine call is tried on these multiples of a large power of two, so that no shift rounds them.
_TRIED = np.array([0, 2**28])
_SNAP = 0.02  # Rounding the weights moves their norm by less, and scales are often powers of two.


@dataclass(frozen=True, slots=True)
class Conversion:
    """The way from a tensor of b to the layout and units of its original in a.

    ``relayout`` takes b's tensor to a's layout. A side with a quantization is dequantized.
    """

    relayout: Relayout | None = None
    of_a: Quantization | None = None
    of_b: Quantization | None = None
    shape: Shape | None = None  # That of a's tensor, if it is the same elements in another shape.
    shape_to_relay: Shape | None = None  # The one that b's tensor takes before its ``relayout``.

    def from_a(self, array: Array) -> Array:
        return self.of_a.real(array) if self.of_a else array

    def from_b(self, array: Array) -> Array:
        array = self.of_b.real(array) if self.of_b else array
        array = array if self.shape_to_relay is None else array.reshape(self.shape_to_relay)
        array = relaid(array, *self.relayout) if self.relayout else array
        return array if self.shape is None else array.reshape(self.shape)

    def as_held_by_a(self, array: Array, dtype: str) -> Array:
        """b's array as a's program would hold it, in this data type."""
        array = self.from_b(array)
        if self.of_a:
            return self.of_a.stored(array, dtype)
        with np.errstate(all="ignore"):
            cast = array.astype(numpy_dtype(dtype), copy=False)
        # An integer that does not fit is a fault, which wrapping round could hide.
        return cast if "float" in dtype or np.array_equal(cast, array) else array

    def inverse(self, shape_of_b: Shape) -> Conversion:
        """The way from a's tensor to the layout and units of b's."""
        relayout = (self.relayout[1], self.relayout[0]) if self.relayout else None
        if self.shape is None:
            return Conversion(relayout, self.of_b, self.of_a)
        if relayout is None:
            return Conversion(None, self.of_b, self.of_a, shape_of_b)
        between = replace(self, shape=None).shape_from_b(shape_of_b)
        return Conversion(relayout, self.of_b, self.of_a, shape_to_relay=between)

    def shape_from_b(self, shape: Shape) -> Shape | None:
        """The shape that one of b's takes on the way; None if it does not fit."""
        shape = self.shape_to_relay or shape
        found = relaid_shape(shape, self.relayout) if self.relayout else shape
        if found is None or self.shape is None:
            return found
        return self.shape if math.prod(found) == math.prod(self.shape) else None


def stated_conversion(
    a: TensorRef, b: TensorRef, implied: Quantization | None = None
) -> Conversion | None:
    """The conversion that two texts state; None if by their types the tensors are not one value.

    ``implied`` are the units of ``b`` if no ``qnn`` operator states them.
    """
    ours, theirs, relayout = a.type, b.type, stated_relayout(b, a)
    if not (ours and theirs):
        return Conversion(relayout)
    if (shape := _sizes(b)) is not None:
        relayout = relayout if relayout and relaid_shape(shape, relayout) else None
        if not admits(ours, Conversion(relayout).shape_from_b(shape) or ()):
            return None
    of_a, of_b = quantization_of(a), quantization_of(b) or implied
    if "float" in ours.dtype + theirs.dtype:
        are_real = all(q or "float" in t.dtype for q, t in ((of_a, ours), (of_b, theirs)))
        return Conversion(relayout, of_a, of_b) if are_real else None
    is_rescaled = of_a and of_b and of_a != of_b
    return Conversion(relayout, of_a, of_b) if is_rescaled else Conversion(relayout)


def carried(
    call: Node, before: Conversion, original: TensorRef, may_lose: bool, constant: Constant
) -> Conversion | None:
    """The way from a call's result to ``original``, given that from its first operand.

    It is None if the call does anything else, or if it rounds or clips and must not lose anything.
    """
    facts = facts_of(call.operator)
    if Fact.RESHAPES in facts or "src_layout" in call.attrs:
        return _moved(call, before, original)
    if Fact.CARRIES in facts and record_of(call.operator).first_scale is None:
        return before
    units = before.of_b or AS_IT_IS
    if Fact.CLIPS in facts:
        # A clip at the zero point, give or take a step, is a relu and so computes something.
        is_activation = _clip_range(call)[0] >= min(units.zero_point) - 1
        return before if may_lose and not is_activation else None
    line = _line(call, constant) if Fact.AFFINE in facts else None
    if line is None or not (may_lose or (line[0] == 1 and _is_whole(call))):
        return None
    return replace(before, of_b=units.after(*line))


def implied_units(
    call: Node, of_operand: Quantization, original: Node | None, constant: Constant
) -> Quantization | None:
    """The scale of an integer layer that states none, as in the output of ``relay.quantize``.

    A product's is that of its data times that of its weight, which the float ``original`` shows.
    """
    record = record_of(call.operator)
    is_symmetric = of_operand.channels == 1 and abs(of_operand.zero_point[0]) < 1
    if not (_is_whole(call) and is_symmetric) or record.first_scale is not None:
        return None
    if Fact.KEEPS_SCALE in record.facts or family_of(call.operator or "") == "add":
        return of_operand
    if not (
        original and "weight" in record.positions.keys() & record_of(original.operator).positions
    ):
        return None
    real, whole = (constant(each.operand("weight")) for each in (original, call))
    if real is None or whole is None or not (real.any() and whole.any()):
        return None
    scale = float(np.linalg.norm(real.astype("float64")) / np.linalg.norm(whole.astype("float64")))
    power = 2.0 ** round(math.log2(scale))
    scale = power if abs(scale / power - 1) < _SNAP else scale
    return Quantization((of_operand.scale[0] * scale,), (0,), -1)


def _moved(call: Node, before: Conversion, original: TensorRef) -> Conversion | None:
    """As ``carried``, for a call that reshapes its operand or changes its layout."""
    shape, wanted = (_sizes(each) for each in (TensorRef(call), original))
    if shape is None or wanted is None or (before.of_b and before.of_b.channels > 1):
        return None
    if Fact.RESHAPES in facts_of(call.operator):
        reshaped = replace(before, shape=None if shape == wanted else wanted)
        return None if before.relayout else reshaped
    source, target = call.attrs["src_layout"], call.attrs.get("dst_layout", "")
    relayout = (target, before.relayout[1] if before.relayout else source)
    if relaid_shape(shape, relayout) is None:
        return None
    return replace(before, relayout=None if relayout[0] == relayout[1] else relayout)


def _sizes(ref: TensorRef) -> Shape | None:
    """The shape of a tensor, if all its dims are known."""
    dims = ref.type.shape if ref.type else (None,)
    sizes = tuple(dim for dim in dims if isinstance(dim, int))
    return sizes if len(sizes) == len(dims) else None


def _is_whole(node: Node) -> bool:
    return "int" in (node.dtype or "")


def _line(call: Node, constant: Constant) -> tuple[float, float] | None:
    """The factor and the offset of an affine call whose other operands are single numbers."""
    values = [*map(constant, flow.shown_operands(call)[1:])]
    numbers = [v.flat[0] for v in values if v is not None and v.size and (v == v.flat[0]).all()]
    if len(numbers) < len(values):
        return None
    dtype = "int64" if _is_whole(call) else "float64"
    try:
        operands = [np.asarray(each, dtype) for each in (_TRIED, *numbers)]
        offset, high = run_op(call.operator or "", operands, _attributes(call)).tolist()
    except (UnknownError, *MISFITS):
        return None
    factor = (high - offset) / int(_TRIED[1])
    if not 0 < factor < math.inf:
        return None
    # A shift or a division drops the fraction, and so half a step on average.
    truncates = _is_whole(call) and factor < 1 and Fact.ROUNDS not in facts_of(call.operator)
    return factor, offset - 0.5 if truncates else offset


def _attributes(call: Node) -> Attributes:
    return attributes_of(call, [each.type for each in for_record(call, flow.shown_operands(call))])


def _clip_range(call: Node) -> tuple[float, float]:
    """The least and the most that a clip or a relu lets through."""
    attrs = _attributes(call)
    ends = attrs.get("a_min", 0), attrs.get("a_max", math.inf)
    return ends if all(isinstance(each, int | float) for each in ends) else (-math.inf, math.inf)


def does_the_work_of(ref: TensorRef, activation: Node) -> bool:
    """Whether a quantization on the way to ``ref`` can hold nothing that ``activation`` clips."""
    least, most = _clip_range(activation)
    for node in first_operands(ref):
        units = quantization_of(TensorRef(node))
        if units and units.channels == 1:
            bounds, step = np.iinfo(node.dtype or ""), units.scale[0]
            low, high = (step * (end - units.zero_point[0]) for end in (bounds.min, bounds.max))
            if least - step < low and high < most + step:
                return True
        if Fact.CARRIES not in facts_of(node.operator):
            break
    return False

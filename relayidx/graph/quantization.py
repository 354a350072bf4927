"""The real numbers that an integer tensor stands for, as the ``qnn`` operators around it say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, first_operands
from relayidx.ops import Fact, record_of
from relayidx.ops.arrays import Array, along


@dataclass(frozen=True, slots=True)
class Quantization:
    """The scale and zero point of an integer tensor.

    ``real = scale * (stored - zero_point)``, with one of each or one for each along ``axis``.
    """

    scale: tuple[float, ...]
    zero_point: tuple[float, ...]
    axis: int
    is_derived: bool = field(default=False, compare=False)  # The text only states its factors.

    def arrays(self) -> tuple[Array, Array]:
        """Its scale and its zero point in TVM's types, each a scalar unless it has channels."""
        parts = np.array(self.scale, "float32"), np.array(self.zero_point, "int32")
        scale, zero_point = (each.reshape(()) if each.size == 1 else each for each in parts)
        return scale, zero_point

    def real(self, stored: Array) -> Array:
        """As float32, or as exact integers if only a whole zero point is taken off."""
        scale, zero_point = self.against(stored)
        if self.scale == (1,) and not (zero_point % 1).any():
            return np.asarray(stored - zero_point.astype("int64"))
        return np.asarray(
            np.subtract(stored, zero_point, dtype="float32") * scale.astype("float32")
        )

    def stored(self, real: Array, dtype: str) -> Array:
        (scale, zero_point), bounds = self.against(real), np.iinfo(dtype)
        steps = np.nan_to_num(np.round(real / scale) + zero_point)
        return np.asarray(steps.clip(bounds.min, bounds.max), dtype)

    def against(self, array: Array) -> list[Array]:
        parts = map(np.array, (self.scale, self.zero_point))
        return [along(p, self.axis, array.ndim) if p.size > 1 else p.reshape(()) for p in parts]

    def after(self, factor: float, offset: float) -> Quantization:
        """That of ``factor * stored + offset``."""
        scales = tuple(each / factor for each in self.scale)
        return Quantization(scales, tuple(factor * z + offset for z in self.zero_point), self.axis)

    @property
    def channels(self) -> int:
        return max(len(self.scale), len(self.zero_point))


AS_IT_IS = Quantization((1,), (0,), -1)
_ROLES = (("input", "lhs", "x"), ("rhs", "y"))  # How the scales of its two operands are called.


def quantization_of(ref: TensorRef) -> Quantization | None:
    """A tensor's scale and zero point as its maker states them, or else its first reader.

    It is None for a float, and if the text does not hold them.
    """
    if not ((type_ := ref.type) and is_integer(ref)):
        return None
    try:
        found = _as_made(ref) or next(filter(None, map(_as_read, _readers(ref))), None)
    except RelayIdxError:  # The operands are cut short.
        return None
    if found and found.channels > 1:
        has_axis = -len(type_.shape) <= found.axis < len(type_.shape)
        sizes = {len(found.scale), len(found.zero_point)} - {1}
        return found if has_axis and sizes == {type_.shape[found.axis]} else None
    return found


def is_integer(ref: TensorRef) -> bool:
    return bool(ref.type and re.fullmatch(r"u?int\d+", ref.type.dtype))


def zero_of(ref: TensorRef, array: Array) -> Array:
    """What stands for 0 in an array of this tensor, shaped to broadcast against it."""
    found = quantization_of(ref) if array.dtype.kind in "iu" else None
    return found.against(array)[1] if found else np.zeros(())


def _as_made(ref: TensorRef) -> Quantization | None:
    keeps_axes = True
    for node in first_operands(ref):
        record = record_of(node.op)
        if record.first_scale is not None:
            found = of_result(node)
            return found if found and (keeps_axes or found.channels == 1) else None
        if Fact.KEEPS_SCALE not in record.facts or not node.operands:
            return None
        keeps_axes = keeps_axes and not record.facts & (Fact.COPIES | Fact.CHANGES_AXES)
    return None


def of_result(call: Node) -> Quantization | None:
    """What a ``qnn`` call states of its own result."""
    if _has(call, "output_scale"):
        return _declared(call, "output")
    names = (
        ("input_scale", "kernel_scale") if _has(call, "kernel_scale") else ("x_scale", "y_scale")
    )
    data, weight = (_numbers(call, name) for name in names)
    if not (data and weight and len(data) == 1):
        return None
    attrs = {**record_of(call.op).defaults, **call.attrs}
    axis = str(attrs.get("out_layout") or attrs.get("data_layout", "")).find("C")  # Else the last.
    return Quantization(tuple(data[0] * each for each in weight), (0,), axis, is_derived=True)


def _readers(ref: TensorRef) -> list[tuple[Node, int | None]]:
    uses = ref.node.uses if ref.field is None else []
    return [use for use in uses if record_of(use.user.op).first_scale]


def _as_read(use: tuple[Node, int | None]) -> Quantization | None:
    call, position = use
    roles = _ROLES[position] if position in (0, 1) else ()
    return next(filter(None, (_declared(call, role) for role in roles)), None)


def of_operands(call: Node) -> Iterator[tuple[TensorRef, Quantization]]:
    """What a ``qnn`` call states of the tensors that it reads."""
    if _has(call, "input_scales"):
        parts = (
            call.operand(name).source for name in ("data", "input_scales", "input_zero_points")
        )
        for field_, *stated in zip(*map(flow.shown_operands, parts), strict=False):
            scale, zero_point = (_values(each) for each in stated)
            if len(scale) == len(zero_point) == 1:
                yield TensorRef(field_), Quantization(scale, zero_point, -1)
        return
    for position, operand in enumerate(call.operands[:2]):
        if found := _as_read((call, position)):
            yield TensorRef(operand), found
    if found := _declared(call, "kernel"):
        yield TensorRef(call.operands[1]), replace(found, axis=_axis_of_units(call, found))


def _axis_of_units(call: Node, stated: Quantization) -> int:
    """The axis of a weight's output channels. A depthwise one may have them as its inputs."""
    layout = str({**record_of(call.op).defaults, **call.attrs}.get("kernel_layout", "O"))
    axes, shape = [layout.find(letter) for letter in "OI"], call.operands[1].shape or ()
    return next((at for at in axes if shape[at : at + 1] == (stated.channels,)), axes[0])


def _declared(call: Node, role: str) -> Quantization | None:
    scale, zero_point = _numbers(call, f"{role}_scale"), _numbers(call, f"{role}_zero_point")
    axis = call.attrs.get(f"{role}_axis", call.attrs.get("axis", -1))
    is_known = scale and zero_point and isinstance(axis, int)
    return Quantization(scale, zero_point, axis) if is_known else None


def _has(call: Node, operand: str) -> bool:
    return operand in record_of(call.op).positions


def _numbers(call: Node, operand: str) -> tuple[float, ...]:
    return _values(call.operand(operand)) if _has(call, operand) else ()


def _values(node: Node) -> tuple[float, ...]:
    value = node.source.value
    return () if value is None else tuple(value.ravel().tolist())

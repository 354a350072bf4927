"""What the integers of a quantized tensor stand for, in NumPy and in ONNX."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from relayidx.ops.arrays import Array, along, rounded
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor
from relayidx.ops.fixed_point import fixed_point, fixed_point_onnx, multiplied, multiplied_onnx


class Encoding(NamedTuple):
    """An integer q stands for ``scale * (q - zero_point)``, for each channel along ``axis``.

    The two are arrays, or ONNX values for the methods that take a builder. Only those need the
    ``rank`` of the tensor.
    """

    scale: Any
    zero_point: Any
    axis: int = -1
    rank: int = 1

    def centred(self, q: Array) -> Array:
        return np.asarray(q.astype("int64") - along(self.zero_point, self.axis, q.ndim))

    def decoded(self, q: Array) -> Array:
        return np.asarray(self.centred(q).astype("float32") * along(self.scale, self.axis, q.ndim))

    def encoded(self, call: OpCall, x: Array, dtype: Any, by: Any = np.divide) -> Array:
        scale, zero_point = (along(each, self.axis, x.ndim) for each in self[:2])
        steps = np.asarray(by(x, scale))
        whole = rounded(steps) if call.rounds else steps
        return saturated(call, whole + zero_point.astype("float32"), dtype)

    def centred_onnx(self, g: OnnxBuilder, q: Tensor, dtype: str) -> Tensor:
        zero_point = g.along(self.zero_point, self.axis, self.rank)
        return g.Sub(g.cast(q, dtype), g.cast(zero_point, dtype))

    def scales_onnx(self, g: OnnxBuilder, dtype: str) -> Tensor:
        return g.cast(g.along(self.scale, self.axis, self.rank), dtype)

    def _linear_operands(self, g: OnnxBuilder, dtype: str) -> list[Tensor] | None:
        """The operands of QuantizeLinear and its inverse, if those can stand for this."""
        scale, zero_point = g.known.get(self.scale), g.known.get(self.zero_point)
        if scale is None or zero_point is None or dtype not in ("int8", "uint8"):
            return None
        if not np.array_equal(narrow := zero_point.astype(dtype), zero_point):
            return None
        arrays = np.broadcast_arrays(scale.squeeze().astype("float32"), narrow.squeeze())
        return [*map(np.array, arrays)]

    def decoded_onnx(self, g: OnnxBuilder, q: Tensor) -> Tensor:
        if operands := self._linear_operands(g, g.dtype(q)):
            return g.DequantizeLinear(q, *operands, axis=self.axis)
        centred = self.centred_onnx(g, q, "int64")
        return g.Mul(g.cast(centred, "float32"), self.scales_onnx(g, "float32"))

    def encoded_onnx(self, g: OnnxBuilder, x: Tensor, dtype: str, halves: str = "") -> Tensor:
        """Unless ``halves`` is ``even`` or ``away``, a half may go either way."""
        x, to_whole = g.cast(x, "float32"), g.Round if halves == "even" else g.rounded
        if halves != "away" and (operands := self._linear_operands(g, dtype)):
            return g.QuantizeLinear(x, *operands, axis=self.axis)
        steps = g.cast(to_whole(g.Div(x, self.scales_onnx(g, "float32"))), "float64")
        zero_point = g.along(self.zero_point, self.axis, self.rank)
        return saturated_onnx(g, g.Add(steps, g.cast(zero_point, "float64")), dtype)


def wrapped(call: OpCall, x: Any) -> Array:
    """Integers as the int32 in which TVM holds them, unless the call no longer rounds."""
    return np.asarray(x).astype("int32") if call.rounds else np.asarray(x)


def saturated(call: OpCall, x: Any, dtype: Any) -> Array:
    """Whole numbers confined to an integer type, unless the call no longer rounds."""
    x, bounds = np.asarray(x), np.iinfo(dtype)
    if not call.rounds:
        return np.asarray(x)
    wide = x.astype("float64" if x.dtype.kind == "f" else "int64", copy=False)
    return np.asarray(np.clip(wide, bounds.min, bounds.max)).astype(dtype)


def saturated_onnx(g: OnnxBuilder, x: Tensor, dtype: str) -> Tensor:
    limits = np.iinfo(dtype)
    return g.cast(g.Clip(g.cast(x, "float64"), float(limits.min), float(limits.max)), dtype)


def requantized(call: OpCall, q: Array, old: Encoding, new: Encoding) -> Array:
    """The integers of one encoding in another, before they are saturated."""
    rounding, compute = call.get("rounding", "None"), call.get("compute_dtype", "None")
    ratio = along(old.scale.astype("float64") / new.scale.astype("float64"), old.axis, q.ndim)
    if compute in ("None", "int64") or not call.rounds:
        steps = multiplied(call, wrapped(call, old.centred(q)), *fixed_point(ratio), rounding)
        return np.asarray(steps + new.zero_point)
    centred = q.astype(compute) - along(old.zero_point, old.axis, q.ndim).astype(compute)
    real = np.asarray(centred * ratio.astype(compute) + new.zero_point.astype(compute))
    if rounding == "TONEAREST":
        return rounded(real)
    return np.asarray(np.floor(real + real.dtype.type(0.5)))


def requantized_onnx(
    g: OnnxBuilder, call: OpCall, q: Tensor, old: Encoding, new: Encoding
) -> Tensor:
    """The steps of ``requantized``."""
    rounding, compute = call.get("rounding", "None"), call.get("compute_dtype", "None")
    ratio = g.Div(old.scales_onnx(g, "float64"), new.scales_onnx(g, "float64"))
    zero_point = g.along(new.zero_point, new.axis, new.rank)
    if compute in ("None", "int64"):
        centred = old.centred_onnx(g, q, "int32")
        return g.Add(multiplied_onnx(g, centred, *fixed_point_onnx(g, ratio), rounding), zero_point)
    steps = g.Mul(old.centred_onnx(g, q, compute), g.cast(ratio, compute))
    real = g.Add(steps, g.cast(zero_point, compute))
    return g.rounded(real) if rounding == "TONEAREST" else g.Floor(g.Add(real, 0.5))

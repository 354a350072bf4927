"""Operators that resize an image, by sampling it between its pixels."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from relayidx.ir.attributes import Attributes
from relayidx.ir.types import TensorType, Type
from relayidx.ops.arrays import Array, along, rounded
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError
from relayidx.ops.dims import SPATIAL, by_letter, fixed, in_layout
from relayidx.ops.pooling import channels_first, channels_first_onnx, images_of, resized_type
from relayidx.ops.registry import Fact, converts, delegated, op_call, operator, variant
from relayidx.ops.schema import HALVES, DType, Float, Floats, Ints, Layout, Str, one_of
from relayidx.ops.windows import spatial_axes

Taps = list[tuple[Array, Array]]  # Pixels that are read for each place, with their weights.

_NEAREST: dict[str, Callable[[Array], Any]] = {
    "round": rounded,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": lambda at: np.floor(at + np.float32(1e-5)),
    "ceil": lambda at: np.ceil(at - np.float32(1e-5)),
}
_COORDINATES = one_of(
    "half_pixel",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "asymmetric",
    "align_corners",
    "tf_crop_and_resize",
)
INTERPOLATES: dict[str, Any] = {
    "facts": Fact.SUMS | Fact.ROUNDS | Fact.KEEPS_SCALE,
    "addends": lambda _: 16,  # The most: a bicubic sample reads four pixels along two axes.
}
_ONNX_MODES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
# An interpolated integer is truncated, and must not lose a step to the rounding of its floats.
_NUDGE = 1e-3


def linear_taps(at: Array) -> Taps:
    low = np.floor(at)
    return [(low, 1 - (at - low)), (low + 1, at - low)]


def cubic_taps(at: Array, alpha: float) -> Taps:
    """Keys' kernel."""

    def weight(distance: Array) -> Any:
        near = ((alpha + 2) * distance - (alpha + 3)) * distance**2 + 1
        far = alpha * (((distance - 5) * distance + 8) * distance - 4)
        return np.where(distance <= 1, near, far)

    pixels = (np.floor(at) + step for step in (-1, 0, 1, 2))
    return [(each, weight(np.abs(each - at))) for each in pixels]


def sampled(x: Array, taps: Taps, axis: int) -> Any:
    """An image read at these taps along one axis. Beyond its edge, it repeats its last pixel."""
    return sum(
        np.take(x, np.clip(pixels, 0, x.shape[axis] - 1).astype("int64"), axis)
        * along(weights, axis, x.ndim)
        for pixels, weights in taps
    )


def _places(mode: str, old: int, new: int, start: float = 0, end: float = 1) -> Array:
    """Where each new pixel lies among the old, in float32 as TVM has it."""
    steps, scale = np.arange(new, dtype="float32"), np.float32(old) / np.float32(new)
    spacing = np.float32(old - 1) / np.float32(max(new - 1, 1))
    first = (start if new > 1 else (start + end) / 2) * (old - 1)
    places = {
        "half_pixel": (steps + 0.5) * scale - 0.5,
        "pytorch_half_pixel": ((steps + 0.5) * scale - 0.5) * (new > 1),
        "tf_half_pixel_for_nn": (steps + 0.5) * scale,
        "asymmetric": steps * scale,
        "align_corners": steps * spacing,
        "tf_crop_and_resize": first + steps * (end - start) * (old - 1) / max(new - 1, 1),
    }
    return np.asarray(places[mode], "float32")


def _taps(call: OpCall, at: Array, old: int) -> Taps:
    method = call["method"].removeprefix("bi").removeprefix("tri")
    if method == "linear":
        return linear_taps(at)
    if method == "cubic":
        taps = cubic_taps(at, call["cubic_alpha"])
        if call["cubic_exclude"]:
            taps = [
                (pixels, weights * ((pixels >= 0) & (pixels < old))) for pixels, weights in taps
            ]
        return [(pixels, weights / sum(each for _, each in taps)) for pixels, weights in taps]
    return [(_nearest(call, at, old), np.ones((), "float32"))]


def _nearest(call: OpCall, at: Array, old: int) -> Any:
    """The pixel for each place. In Relax, ``halves`` tells which version of TVM picks it."""
    mode = call["coordinate_transformation_mode"]
    rounding = call.attrs.get("rounding_method", call.defaults["rounding_method"])
    rounding = rounding or ("round" if mode == "align_corners" else "floor")
    # TVM 0.19 divides whole numbers if a 2-D image grows by a whole factor, whatever the rounding.
    is_whole = mode == "asymmetric" and spatial_axes(call) == "HW" and len(at) % old == 0
    older = _NEAREST["floor" if is_whole else rounding](at)
    if "halves" not in call.defaults or call.get("halves") == "away":
        return older
    newer = np.rint(at) if rounding == "round" else _NEAREST[rounding](at)
    if not call.get("halves") and (older.clip(0, old - 1) != newer.clip(0, old - 1)).any():
        raise UnknownError("way to pick the nearest pixel")
    return newer


def _resize_type(call: OpCall) -> Type:
    return resized_type(call, call.per_axis("size", len(spatial_axes(call))), call.out_dtype())


def _resize_schema(rank: int) -> dict[str, Any]:
    return {
        "size": Ints(length=rank),
        "roi": Floats([0.0] * 2 * rank, length=2 * rank, written=True),
        "layout": Layout(f"NC{SPATIAL[rank]}"),
        "method": one_of("linear", "nearest_neighbor", "cubic"),
        "coordinate_transformation_mode": _COORDINATES,
        "rounding_method": Str("round", choices=("", *_NEAREST)),
        "cubic_alpha": -0.5,
        "cubic_exclude": 0,
        "extrapolation_value": 0.0,
        "out_dtype": DType(""),
    }


def _outgrows_float32(dtype: str) -> bool:
    """Whether it has integers that change in the float32 through which TVM reads every pixel."""
    return dtype.endswith(("int32", "int64"))


@channels_first
def _resize(call: OpCall, x: Array) -> Any:
    mode, rank = call["coordinate_transformation_mode"], x.ndim - 2
    region = call["roi"] if mode == "tf_crop_and_resize" else [0] * rank + [1] * rank
    x = x.astype("float32") if call.rounds and _outgrows_float32(x.dtype.name) else x
    for axis, new in enumerate(call.per_axis("size", rank)):
        old = x.shape[axis + 2]
        at = _places(mode, old, new, region[axis], region[rank + axis])
        x = sampled(x, _taps(call, at, old), axis + 2)
        if mode == "tf_crop_and_resize":
            is_outside = along((at < 0) | (at > old - 1), axis + 2, x.ndim)
            x = np.where(is_outside, call["extrapolation_value"], x)
    return x


@channels_first_onnx
def _resize_onnx(
    g: OnnxBuilder, call: OpCall, x: Tensor, size: Tensor = None, _: Tensor = None
) -> Tensor:
    old, new = images_of(call)
    method, mode = call["method"], call["coordinate_transformation_mode"]
    if size in g.known:
        new, size = tuple(g.known[size].tolist()), None
    sizes = g.value(fixed(new)) if size is None else g.cast(size, "int64")
    is_fixed = all(isinstance(dim, int) for dim in (*old, *new))
    rounds_down = call.attrs.get("rounding_method") in ("", "floor")
    wide = [each for each in (g.dtype(x), call.result.dtype) if _outgrows_float32(each)]
    if wide and "int" in call.result.dtype and not method.startswith("nearest"):
        raise ValueError(f"the last digits of an interpolated {wide[0]} would differ from TVM's")
    x = g.single(x) if wide else x
    if method.endswith("linear") and mode in _ONNX_MODES:
        whole = g.Concat(g.Shape(x, end=2), sizes, axis=0)
        y = g.Resize(
            g.single(x), None, None, whole, mode="linear", coordinate_transformation_mode=mode
        )
    elif is_fixed and mode != "tf_crop_and_resize":
        y = _by_taps(g, call, x, fixed(old), fixed(new))
    elif method.startswith("nearest") and mode == "asymmetric" and rounds_down:
        y = _by_quotients(g, x, sizes, len(old))
    else:
        when = "" if is_fixed else " for open sizes"
        raise ValueError(f"ONNX has no {method} with {mode}{when}")
    if g.is_float(y) and "int" in call.result.dtype:
        y = g.truncated(g.Add(y, g.Mul(g.Sign(y), _NUDGE)))
    return y


def _by_taps(g: OnnxBuilder, call: OpCall, x: Tensor, old: list[int], new: list[int]) -> Tensor:
    """With TVM's own pixels, since a runtime may round a place between two of them otherwise."""
    for axis, (before, after) in enumerate(zip(old, new, strict=True), 2):
        taps = _taps(call, _places(call["coordinate_transformation_mode"], before, after), before)
        x = g.single(x) if taps[1:] else x
        parts = [
            g.Gather(x, np.clip(at, 0, before - 1).astype("int64"), axis=axis) for at, _ in taps
        ]
        if taps[1:]:
            weights = (along(each, axis, len(old) + 2).astype(g.dtype(x)) for _, each in taps)
            parts = [*map(g.Mul, parts, weights)]
        x = reduce(g.Add, parts)
    return x


def _by_quotients(g: OnnxBuilder, x: Tensor, sizes: Tensor, count: int) -> Tensor:
    for axis in range(2, count + 2):
        new = g.Gather(sizes, np.int64(axis - 2))
        x = g.Gather(x, g.Div(g.Mul(g.Range(0, new, 1), g.dim(x, axis)), new), axis=axis)
    return x


def _define_resize(name: str, schema: dict[str, Any]) -> None:
    operator(name, "data", _resize_type, **INTERPOLATES, **schema)(_resize)
    # Each of these matters to one method or mode only, whose code reads it.
    special = "size roi rounding_method halves cubic_alpha cubic_exclude extrapolation_value"
    converts(name, ignores=special)(_resize_onnx)


for _rank in SPATIAL:
    _define_resize(f"image.resize{_rank}d", _resize_schema(_rank))
# Its name and defaults before TVM 0.8.
_define_resize(
    "image.resize",
    _resize_schema(2) | {"roi": Floats(None), "method": "bilinear", "rounding_method": ""},
)
variant("R.image.resize2d", "image.resize2d", halves=HALVES)(_resize)


def upsampling_scales(call: OpCall) -> dict[str, str]:
    """The attribute that has the scale of each spatial axis, by the axis' letter."""
    return {letter: f"scale_{letter.lower()}" for letter in spatial_axes(call)}


def _upsampling_type(call: OpCall) -> Type:
    sizes = by_letter(call.shape(), call["layout"])
    pairs = ((sizes[letter], call[key]) for letter, key in upsampling_scales(call).items())
    return resized_type(call, [round(n * by) if isinstance(n, int) else None for n, by in pairs])


@operator(
    "nn.upsampling",
    "data",
    _upsampling_type,
    **INTERPOLATES,
    layout=Layout("NCHW"),
    method="nearest_neighbor",
    align_corners=False,
    scale_h=Float(),
    scale_w=Float(),
)
@operator(
    "nn.upsampling3d",
    "data",
    _upsampling_type,
    **INTERPOLATES,
    layout=Layout("NCDHW"),
    method="nearest_neighbor",
    coordinate_transformation_mode=_COORDINATES,
    scale_d=Float(),
    scale_h=Float(),
    scale_w=Float(),
)
def _upsampling(call: OpCall, data: Array) -> Any:
    op, attrs = _as_resize(call)
    return delegated(call, op, [data], attrs)


@converts("nn.upsampling nn.upsampling3d", ignores="scale_d scale_h scale_w")
def _upsampling_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    op, attrs = _as_resize(call)
    resize, size = op_call(op, call.args, attrs, call.value), None
    resize.type = call.type
    if not all(isinstance(dim, int) for dim in attrs["size"]):
        keys = upsampling_scales(call)
        old = g.Gather(g.Shape(x), [call["layout"].index(letter) for letter in keys])
        scales = np.array([call[key] for key in keys.values()], "float64")
        size = g.Round(g.Mul(g.cast(old, "float64"), scales))
    return _resize_onnx(g, resize, x, size)


def _as_resize(call: OpCall) -> tuple[str, Attributes]:
    """The operator and the attributes that do the work of a typed upsampling."""
    axes, sizes = spatial_axes(call), by_letter(call.result.shape, call["layout"])
    corners = "align_corners" if call.get("align_corners") else "asymmetric"
    return f"image.resize{len(axes)}d", Attributes(
        size=[sizes[letter] for letter in axes],
        coordinate_transformation_mode=call.get("coordinate_transformation_mode", corners),
        rounding_method="",
        layout=call["layout"],
        method=call["method"],
    )


def regions_type(call: OpCall, key: str) -> Type:
    """One image of the size ``key`` for each row of the second operand."""
    sizes = by_letter(call.shape(), call["layout"])
    sizes.update(zip("HW", call.per_axis(key, 2), strict=True), N=call.shape(1, rank=2)[0])
    return TensorType(in_layout(sizes, call["layout"]), call.out_dtype())


@operator(
    "image.crop_and_resize",
    "data boxes box_indices",
    lambda call: regions_type(call, "crop_size"),
    **INTERPOLATES,
    layout=Layout("NCHW"),
    method="bilinear",
    extrapolation_value=0.0,
    crop_size=Ints(length=2),
    out_dtype=DType(""),
)
@channels_first
def _crop_and_resize(call: OpCall, x: Array, boxes: Array, images: Array) -> Any:
    attrs = {"size": call["crop_size"], "coordinate_transformation_mode": "tf_crop_and_resize"}
    attrs |= {key: call[key] for key in ("method", "extrapolation_value")}
    crops = [
        delegated(call, "image.resize2d", [x[image][None]], {**attrs, "roi": list(box)})[0]
        for box, image in zip(boxes, images, strict=True)
    ]
    return np.reshape(crops, (len(boxes), x.shape[1], *call["crop_size"]))

"""Convolution, pooling and resizing, in any layout."""

from __future__ import annotations

import re
from collections.abc import Iterator

from relayidx.ir.types import Dim, TensorType, Type
from relayidx.ops.rules import (
    OpCall,
    UnknownError,
    agreed,
    applied,
    by_letter,
    divided,
    in_layout,
    product,
    rule,
)


def _spatial(call: OpCall) -> str:
    """The letters of the axes that an operator's window moves along."""
    found = re.search(r"([123])d", call.op)
    return "DHW"[-int(found[1]) if found else -2 :]


def _data(call: OpCall, key: str = "layout") -> tuple[dict[str, Dim], str]:
    """The input's sizes, and the output's layout."""
    layout = call.get(key, "NC" + _spatial(call))
    return by_letter(call.tensor().shape, layout), call.get("out_layout", layout)


def _windows(call: OpCall, kernel: list[int]) -> Iterator[tuple[str, int, int, int]]:
    """For each axis: its letter, the window's reach, the stride, and the padding on both sides."""
    letters = _spatial(call)
    count = len(letters)
    padding = call.get("padding", 0)
    if isinstance(padding, list) and len(padding) == 2 * count:
        pads = [
            before + after for before, after in zip(padding[:count], padding[count:], strict=True)
        ]
    else:
        pads = [2 * pad for pad in call.per_axis("padding", count, 0)]
    dilation = call.per_axis("dilation", count, 1)
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    return zip(letters, reach, call.per_axis("strides", count, 1), pads, strict=True)


def _steps(size: Dim, reach: int, stride: int, pad: int, slack: int = 0) -> Dim:
    if not isinstance(size, int):
        return size if (stride, pad) == (1, reach - 1) else None
    if size + pad + slack < reach:
        raise ValueError(f"a window of {reach} does not fit in {size + pad}")
    return (size + pad - reach + slack) // stride + 1


def _kernel(call: OpCall, default_order: str) -> tuple[list[int], dict[str, Dim]]:
    """The window's size, and the weight's sizes if its type is known."""
    letters, shape = _spatial(call), call.shape_if_known(1)
    weight = (
        {}
        if shape is None
        else by_letter(shape, call.get("kernel_layout", default_order + letters))
    )
    sizes = [size for letter in letters if isinstance(size := weight.get(letter), int)]
    if len(sizes) < len(letters) or call.get("kernel_size"):
        sizes = call.per_axis("kernel_size", len(letters))
    for letter, size in zip(letters, sizes, strict=True):
        agreed(weight.get(letter), size, "the weight's size and kernel_size")
    return sizes, weight


@rule("""
    nn.conv1d nn.conv2d nn.conv3d nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc
    qnn.conv2d
""")
def _convolution(call: OpCall) -> Type:
    sizes, layout = _data(call, "data_layout")
    kernel, weight = _kernel(call, "OI")
    groups = call.get("groups", 1)
    channels = call.get("channels") or (weight["O"] if weight else call.need("channels"))
    # A depthwise weight may be (channels, multiplier) rather than (channels * multiplier, 1).
    depthwise = groups > 1 and groups == sizes["C"] == weight.get("O")
    if weight and not depthwise and "contrib" not in call.op:
        agreed(divided(sizes["C"], groups), weight["I"], "the input channels of data and weight")
        agreed(channels, weight["O"], "channels and the weight's output channels")
    sizes["C"] = channels
    for letter, reach, stride, pad in _windows(call, kernel):
        sizes[letter] = _steps(sizes[letter], reach, stride, pad)
    return TensorType(in_layout(sizes, layout), call.out_dtype())


@rule("nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose qnn.conv2d_transpose")
def _transposed_convolution(call: OpCall) -> Type:
    sizes, layout = _data(call, "data_layout")
    kernel, weight = _kernel(call, "IO")
    if not (call.get("channels") and call.get("kernel_size")):
        # Going by the weight, TVM's type ignores groups and, in 3-D, swaps height and width,
        # so that it contradicts its own kernel.
        reaches = [reach for _, reach, _, _ in _windows(call, kernel)]
        if not weight or call.get("groups", 1) > 1 or len(set(reaches[1:])) > 1:
            raise UnknownError
    sizes["C"] = call.get("channels") or weight["O"]
    extras = call.per_axis("output_padding", len(kernel), 0)
    for (letter, reach, stride, pad), extra in zip(_windows(call, kernel), extras, strict=True):
        size = sizes[letter]
        sizes[letter] = stride * (size - 1) + reach - pad + extra if isinstance(size, int) else None
    return TensorType(in_layout(sizes, layout), call.out_dtype())


@rule("""
    nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d nn.max_pool1d nn.max_pool2d nn.max_pool3d
    qnn.avg_pool2d
""")
def _pooling(call: OpCall) -> Type:
    sizes, layout = _data(call)
    for letter, reach, stride, pad in _windows(
        call, call.per_axis("pool_size", len(_spatial(call)))
    ):
        sizes[letter] = _steps(
            sizes[letter], reach, stride, pad, stride - 1 if call.get("ceil_mode") else 0
        )
    return call.reshaped(in_layout(sizes, call.get("layout", layout)))


def _resized(call: OpCall, new: list[int] | list[Dim], dtype: str | None = None) -> Type:
    sizes, layout = _data(call)
    sizes.update(zip(_spatial(call), new, strict=False))
    return TensorType(in_layout(sizes, call.get("layout", layout)), dtype or call.tensor().dtype)


@rule("nn.global_avg_pool2d nn.global_max_pool2d")
def _global_pooling(call: OpCall) -> Type:
    return _resized(call, [1, 1])


@rule("""
    nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d
    nn.adaptive_max_pool1d nn.adaptive_max_pool2d nn.adaptive_max_pool3d
""")
def _adaptive_pooling(call: OpCall) -> Type:
    given = call.get("output_size")
    return _resized(call, call.per_axis("output_size", len(_spatial(call))) if given else [])


@rule("image.resize1d image.resize2d image.resize3d")
def _resize(call: OpCall) -> Type:
    return _resized(call, call.per_axis("size", len(_spatial(call))), call.out_dtype())


@rule("nn.upsampling nn.upsampling3d")
def _upsampling(call: OpCall) -> Type:
    sizes, _ = _data(call)

    def scaled(letter: str) -> Dim:
        scale = call.need(f"scale_{letter.lower()}")
        return applied(lambda size: round(size * scale), sizes[letter])

    return _resized(call, [scaled(letter) for letter in _spatial(call)])


@rule("nn.depth_to_space nn.space_to_depth")
def _depth_and_space(call: OpCall) -> Type:
    sizes, layout = _data(call)
    block = call.get("block_size", 1)
    if call.op == "nn.depth_to_space":
        sizes.update(
            {axis: product([sizes[axis], block]) for axis in "HW"}, C=divided(sizes["C"], block**2)
        )
    else:
        sizes.update(
            {axis: divided(sizes[axis], block) for axis in "HW"}, C=product([sizes["C"], block**2])
        )
    return call.reshaped(in_layout(sizes, layout))


@rule("layout_transform")
def _layout_transform(call: OpCall) -> Type:
    sizes = by_letter(call.tensor().shape, call.need("src_layout"))
    return call.reshaped(in_layout(sizes, call.need("dst_layout")))

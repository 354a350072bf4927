"""Convolution, pooling and resizing, in any layout."""

from __future__ import annotations

import re
from collections.abc import Iterator

from relayidx.ir.types import Dim, TensorType, Type
from relayidx.shapes.rules import (
    Site,
    UnknownError,
    agreed,
    applied,
    by_letter,
    divided,
    in_layout,
    product,
    rule,
)


def _spatial(site: Site) -> str:
    """The letters of the axes that an operator's window moves along."""
    found = re.search(r"([123])d", site.op)
    return "DHW"[-int(found[1]) if found else -2 :]


def _data(site: Site, key: str = "layout") -> tuple[dict[str, Dim], str]:
    """The input's sizes, and the output's layout."""
    layout = site.get(key, "NC" + _spatial(site))
    return by_letter(site.tensor().shape, layout), site.get("out_layout", layout)


def _windows(site: Site, kernel: list[int]) -> Iterator[tuple[str, int, int, int]]:
    """For each axis: its letter, the window's reach, the stride, and the padding on both sides."""
    letters = _spatial(site)
    count = len(letters)
    padding = site.get("padding", 0)
    if isinstance(padding, list) and len(padding) == 2 * count:
        pads = [
            before + after for before, after in zip(padding[:count], padding[count:], strict=True)
        ]
    else:
        pads = [2 * pad for pad in site.per_axis("padding", count, 0)]
    dilation = site.per_axis("dilation", count, 1)
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    return zip(letters, reach, site.per_axis("strides", count, 1), pads, strict=True)


def _steps(size: Dim, reach: int, stride: int, pad: int, slack: int = 0) -> Dim:
    if not isinstance(size, int):
        return size if (stride, pad) == (1, reach - 1) else None
    if size + pad + slack < reach:
        raise ValueError(f"a window of {reach} does not fit in {size + pad}")
    return (size + pad - reach + slack) // stride + 1


def _kernel(site: Site, default_order: str) -> tuple[list[int], dict[str, Dim]]:
    """The window's size, and the weight's sizes if its type is known."""
    letters, shape = _spatial(site), site.shape_if_known(1)
    weight = (
        {}
        if shape is None
        else by_letter(shape, site.get("kernel_layout", default_order + letters))
    )
    sizes = [size for letter in letters if isinstance(size := weight.get(letter), int)]
    if len(sizes) < len(letters) or site.get("kernel_size"):
        sizes = site.per_axis("kernel_size", len(letters))
    for letter, size in zip(letters, sizes, strict=True):
        agreed(weight.get(letter), size, "the weight's size and kernel_size")
    return sizes, weight


@rule("""
    nn.conv1d nn.conv2d nn.conv3d nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc
    qnn.conv2d
""")
def _convolution(site: Site) -> Type:
    sizes, layout = _data(site, "data_layout")
    kernel, weight = _kernel(site, "OI")
    groups = site.get("groups", 1)
    channels = site.get("channels") or (weight["O"] if weight else site.need("channels"))
    # A depthwise weight may be (channels, multiplier) rather than (channels * multiplier, 1).
    depthwise = groups > 1 and groups == sizes["C"] == weight.get("O")
    if weight and not depthwise and "contrib" not in site.op:
        agreed(divided(sizes["C"], groups), weight["I"], "the input channels of data and weight")
        agreed(channels, weight["O"], "channels and the weight's output channels")
    sizes["C"] = channels
    for letter, reach, stride, pad in _windows(site, kernel):
        sizes[letter] = _steps(sizes[letter], reach, stride, pad)
    return TensorType(in_layout(sizes, layout), site.out_dtype())


@rule("nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose qnn.conv2d_transpose")
def _transposed_convolution(site: Site) -> Type:
    sizes, layout = _data(site, "data_layout")
    kernel, weight = _kernel(site, "IO")
    if not (site.get("channels") and site.get("kernel_size")):
        # Going by the weight, TVM's type ignores groups and, in 3-D, swaps height and width,
        # so that it contradicts its own kernel.
        reaches = [reach for _, reach, _, _ in _windows(site, kernel)]
        if not weight or site.get("groups", 1) > 1 or len(set(reaches[1:])) > 1:
            raise UnknownError
    sizes["C"] = site.get("channels") or weight["O"]
    extras = site.per_axis("output_padding", len(kernel), 0)
    for (letter, reach, stride, pad), extra in zip(_windows(site, kernel), extras, strict=True):
        size = sizes[letter]
        sizes[letter] = stride * (size - 1) + reach - pad + extra if isinstance(size, int) else None
    return TensorType(in_layout(sizes, layout), site.out_dtype())


@rule("""
    nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d nn.max_pool1d nn.max_pool2d nn.max_pool3d
    qnn.avg_pool2d
""")
def _pooling(site: Site) -> Type:
    sizes, layout = _data(site)
    for letter, reach, stride, pad in _windows(
        site, site.per_axis("pool_size", len(_spatial(site)))
    ):
        sizes[letter] = _steps(
            sizes[letter], reach, stride, pad, stride - 1 if site.get("ceil_mode") else 0
        )
    return site.reshaped(in_layout(sizes, site.get("layout", layout)))


def _resized(site: Site, new: list[int] | list[Dim], dtype: str | None = None) -> Type:
    sizes, layout = _data(site)
    sizes.update(zip(_spatial(site), new, strict=False))
    return TensorType(in_layout(sizes, site.get("layout", layout)), dtype or site.tensor().dtype)


@rule("nn.global_avg_pool2d nn.global_max_pool2d")
def _global_pooling(site: Site) -> Type:
    return _resized(site, [1, 1])


@rule("""
    nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d
    nn.adaptive_max_pool1d nn.adaptive_max_pool2d nn.adaptive_max_pool3d
""")
def _adaptive_pooling(site: Site) -> Type:
    given = site.get("output_size")
    return _resized(site, site.per_axis("output_size", len(_spatial(site))) if given else [])


@rule("image.resize1d image.resize2d image.resize3d")
def _resize(site: Site) -> Type:
    return _resized(site, site.per_axis("size", len(_spatial(site))), site.out_dtype())


@rule("nn.upsampling nn.upsampling3d")
def _upsampling(site: Site) -> Type:
    sizes, _ = _data(site)

    def scaled(letter: str) -> Dim:
        scale = site.need(f"scale_{letter.lower()}")
        return applied(lambda size: round(size * scale), sizes[letter])

    return _resized(site, [scaled(letter) for letter in _spatial(site)])


@rule("nn.depth_to_space nn.space_to_depth")
def _depth_and_space(site: Site) -> Type:
    sizes, layout = _data(site)
    block = site.get("block_size", 1)
    if site.op == "nn.depth_to_space":
        sizes.update(
            {axis: product([sizes[axis], block]) for axis in "HW"}, C=divided(sizes["C"], block**2)
        )
    else:
        sizes.update(
            {axis: divided(sizes[axis], block) for axis in "HW"}, C=product([sizes["C"], block**2])
        )
    return site.reshaped(in_layout(sizes, layout))


@rule("layout_transform")
def _layout_transform(site: Site) -> Type:
    sizes = by_letter(site.tensor().shape, site.need("src_layout"))
    return site.reshaped(in_layout(sizes, site.need("dst_layout")))

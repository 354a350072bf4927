"""An operator's attributes, as far as an edit must know them to write what TVM reads."""

from __future__ import annotations

import re
from typing import Any

from relayidx.ops.facts import Fact
from relayidx.ops.registry import record_of

# Those that have no default in the records, each with its operators.
_OTHERS = {
    "output_size": (
        "nn.adaptive_avg_pool1d nn.adaptive_max_pool1d nn.adaptive_avg_pool2d "
        "nn.adaptive_max_pool2d nn.adaptive_avg_pool3d nn.adaptive_max_pool3d"
    ),
    "pool_size": (
        "nn.max_pool1d nn.avg_pool1d nn.max_pool2d nn.avg_pool2d nn.max_pool3d nn.avg_pool3d "
        "qnn.avg_pool2d"
    ),
    "axis": (
        "sum prod all any max min mean variance argmax argmin take gather reverse expand_dims "
        "squeeze dyn.squeeze"
    ),
    "axis dtype": "cumsum cumprod",
    "dtype": (
        "argsort sort one_hot shape_of ndarray_size dyn.one_hot annotation.cast_hint cast "
        "reinterpret"
    ),
    "k dtype": "topk dyn.topk",
    "size roi": "image.resize1d image.resize2d image.resize3d dyn.image.resize2d",
    "scale_d scale_h scale_w": "nn.upsampling3d dyn.nn.upsampling3d",
    "scale_h scale_w": "nn.upsampling dyn.nn.upsampling",
    "crop_size": "image.crop_and_resize",
    "target_shape": "image.affine_grid",
    "score_threshold": "vision.get_valid_counts",
    "max_detections_per_class max_detections num_classes iou_threshold score_threshold": (
        "vision.regular_non_max_suppression"
    ),
    "pooled_size spatial_scale": "vision.roi_align vision.roi_pool",
    "begin end strides axes": "strided_slice dyn.strided_slice",
    "axes": "slice_like transpose fixed_point_multiply_per_axis",
    "index_rank": "gather_nd",
    "output_shape": "sparse_to_dense",
    "units": "nn.dense nn.contrib_dense_pack nn.matmul qnn.contrib_dense_pack qnn.dense",
    "equation": "einsum",
    "num_groups": "nn.group_norm",
    "eps axis": "nn.l2_normalize",
    "pad_width": "nn.pad nn.mirror_pad dyn.nn.pad",
    "paddings": "nn.space_to_batch_nd",
    "crops": "nn.batch_to_space_nd",
    "mode": "nn.space_to_depth",
    "lhs_end rhs_end": "reshape_like",
    "newshape": "reshape dyn.reshape",
    "shape dtype": "broadcast_to ones zeros full dyn.broadcast_to dyn.full dyn.ones dyn.zeros",
    "src_layout dst_layout": "layout_transform",
    "indices_or_sections": "split",
    "reps": "tile dyn.tile",
    "repeats axis": "repeat",
    "start stop step dtype": "arange",
    "compiler": "annotation.compiler_begin annotation.compiler_end",
    "src_virtual_device dst_virtual_device": "device_copy",
    "virtual_device constrain_result constrain_body": "on_device",
    "a_min a_max": "clip",
    "tile_N tile_K": "nn.contrib_conv2d_gemm_weight_transform",
    "tile_size": (
        "nn.contrib_conv2d_winograd_weight_transform "
        "nn.contrib_conv2d_winograd_without_weight_transform"
    ),
    "multiplier shift": "fixed_point_multiply",
    "out_dtype": "qnn.quantize qnn.dequantize qnn.requantize qnn.simulated_dequantize",
    "kind sign rounding": "relay.op.annotation.simulated_quantize",
}
_BY_OPERATOR = {op: names.split() for names, ops in _OTHERS.items() for op in ops.split()}
# TVM's parser can do without these, except in the operators that are named.
_OPTIONAL = {
    "axis": ("expand_dims", "nn.l2_normalize", "gather", "repeat", "reverse"),
    "dtype": ("annotation.cast_hint", "arange", "cast", "reinterpret"),
    "out_dtype": ("qnn.quantize", "qnn.dequantize", "qnn.simulated_dequantize"),
    **dict.fromkeys(["output_size", "index_rank", "mode", "lhs_end", "rhs_end"], ()),
    **dict.fromkeys(["sign", "rounding", "constrain_result", "constrain_body"], ()),
}
_LISTS = ("axes", "begin", "end", "strides", "newshape", "shape", "reps", "output_shape")


def without_a_default(op: str) -> list[str]:
    """The attributes that TVM's parser must find in a call."""
    return [key for key in _BY_OPERATOR.get(op, ()) if op in _OPTIONAL.get(key, [op])]


def list_length(op: str, key: str) -> int:
    """How long a list of one number stands for; 0 if the attribute is no list."""
    if isinstance(default := record_of(op).defaults.get(key), list):
        return len(default)
    if key in ("pool_size", "kernel_size", "output_size", "size") and (
        rank := re.search("([123])d", op)
    ):
        return int(rank[1])
    lists_axes = "keepdims" in record_of(op).defaults or op in ("squeeze", "nn.l2_normalize")
    return int(lists_axes if key == "axis" else key in _LISTS and key in _BY_OPERATOR.get(op, ()))


def unset_attributes(op: str) -> dict[str, Any]:
    """The attributes that TVM prints only if they are set, with their values until then."""
    record, unset = record_of(op), dict[str, Any]()
    if "kernel_layout" in record.defaults:
        unset |= {"channels": None, "kernel_size": None, "out_layout": ""}
    if "pool" in op and op.startswith(("nn.", "qnn.")) and "layout" in record.defaults:
        unset["out_layout"] = ""
    if Fact.MULTIPLIES in record.facts or "resize" in op:
        unset["out_dtype"] = ""
    return unset


def attribute_names(op: str) -> list[str]:
    """All of those of one of TVM's operators. Of a registered one, only those with a default."""
    return [*_BY_OPERATOR.get(op, ()), *record_of(op).defaults, *unset_attributes(op)]

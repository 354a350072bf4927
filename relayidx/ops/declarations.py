"""The names of TVM's operators' arguments, and the defaults of their attributes.

The names are those that TVM registers, in the order in which calls really pass them: its own lists
for the qnn convolutions and products have the scales and the zero points the wrong way round.
``a|b`` is one argument with two names. An attribute that is not listed defaults to None.
"""

from __future__ import annotations

from typing import Any

_ARGUMENTS: dict[str, list[str]] = {}
_DEFAULTS: dict[str, dict[str, Any]] = {}


def argument_names(op: str | None) -> dict[str, int]:
    """The position of each name; empty for an operator that is not known."""
    listed = enumerate(_ARGUMENTS.get(op or "", ()))
    return {name: position for position, names in listed for name in names.split("|")}


def default_attrs(op: str | None) -> dict[str, Any]:
    return _DEFAULTS.get(op or "", {})


def _declare(ops: str, arguments: str, /, **defaults: Any) -> None:
    for op in ops.split():
        _ARGUMENTS[op], _DEFAULTS[op] = arguments.split(), defaults


_REQUANTIZED = "data input_scale input_zero_point output_scale output_zero_point"
_RESCALED = "data scale|input_scale zero_point|input_zero_point output_scale output_zero_point"
_WEIGHTED = """data weight input_zero_point weight_zero_point|kernel_zero_point
    input_scale weight_scale|kernel_scale"""

_declare(
    """abs acos acosh asin asinh atan atanh bitwise_not ceil clip copy cos cosh erf exp fast_erf
    fast_exp fast_tanh fixed_point_multiply floor isfinite isinf isnan log log10 log2 logical_not
    negative ones_like round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc zeros_like
    annotation.compiler_begin annotation.compiler_end annotation.stop_fusion broadcast_to cast
    device_copy einsum layout_transform ndarray_size reinterpret repeat reverse shape_of squeeze
    tile transpose nn.batch_flatten nn.batch_to_space_nd nn.l2_normalize nn.relu
    nn.space_to_batch_nd""",
    "data",
)
_declare(
    """add bitwise_and bitwise_or bitwise_xor divide equal floor_divide floor_mod greater
    greater_equal left_shift less less_equal logical_and logical_or logical_xor maximum minimum mod
    multiply not_equal power right_shift subtract trunc_divide trunc_mod""",
    "lhs rhs",
)
_declare("all any max mean min prod sum", "data", keepdims=False, exclude=False)
_declare("argmax argmin", "data", keepdims=False, exclude=False, select_last_index=False)
_declare("variance", "data mean", keepdims=False, exclude=False, unbiased=False)
_declare("argsort sort", "data", axis=-1, is_ascend=True)
_declare("topk", "data", axis=-1, ret_type="both", is_ascend=False)
_declare("cumprod cumsum", "data", exclusive=False)
_declare("where", "condition x y")
_declare("argwhere", "condition")
_declare("on_device", "body")
_declare("call_lowered", "func call_args")

_declare("ones zeros", "")
_declare("full", "fill_value")
_declare("full_like", "data fill_value")
_declare("arange", "start end|stop step")
_declare("one_hot", "indices on_value off_value", depth=1, axis=-1)
_declare("cast_like", "data dtype_like")
_declare("broadcast_to_like", "data broadcast_type")
_declare("collapse_sum_like", "data collapse_type")
_declare("reshape", "data", allowzero=False)
_declare("reshape_like", "data shape_like", lhs_begin=0, rhs_begin=0)
_declare("dyn.reshape", "data newshape", allowzero=False)
_declare("dyn.broadcast_to", "data shape")
_declare("expand_dims", "data", num_newaxis=1)
_declare("concatenate split stack", "data", axis=0)
_declare("reverse_sequence", "data seq_lengths", seq_axis=1, batch_axis=0)
_declare("trilu", "data k", upper=True)

_declare("strided_slice", "data", slice_mode="end")
_declare("slice_like", "data shape_like")
_declare("take", "data indices", batch_dims=0, mode="clip")
_declare("gather", "data indices")
_declare("gather_nd", "data indices", batch_dims=0)
_declare("adv_index", "inputs")
_declare("scatter_elements", "data indices updates", axis=0, reduction="update")
_declare("scatter_nd", "data indices updates", mode="update")

_declare("nn.dense nn.contrib_dense_pack", "data weight")
_declare("nn.matmul nn.batch_matmul", "tensor_a tensor_b", transpose_a=False, transpose_b=False)
_declare("nn.bias_add", "data bias", axis=1)
_declare("nn.prelu", "data alpha", axis=1)
_declare("nn.leaky_relu", "data", alpha=0.25)
_declare("nn.dropout", "data", rate=0.5)
_declare("nn.softmax nn.fast_softmax nn.log_softmax", "data", axis=-1)
_declare("nn.lrn", "data", size=5, axis=1, bias=2.0, alpha=1e-4, beta=0.75)
_NORM = {"epsilon": 1e-5, "center": True, "scale": True}
_declare("nn.batch_norm", "data gamma beta moving_mean moving_var", axis=1, **_NORM)
_declare("nn.group_norm nn.instance_norm", "data gamma beta", axis=1, **_NORM)
_declare("nn.layer_norm", "data gamma beta", axis=-1, **_NORM)
_declare("nn.pad", "data pad_val|pad_value", pad_mode="constant")
_declare("nn.mirror_pad", "data", mode="SYMMETRIC")
_declare("nn.depth_to_space nn.space_to_depth", "data", block_size=1, layout="NCHW", mode="DCR")
_declare("nn.global_avg_pool2d nn.global_max_pool2d", "data", layout="NCHW")
_declare("nn.upsampling", "data", layout="NCHW", method="nearest_neighbor", align_corners=False)
_declare("nn.upsampling3d", "data", layout="NCDHW", method="nearest_neighbor")


def _declare_windows(axes: str) -> None:
    n, layout = len(axes), f"NC{axes}"
    window: dict[str, Any] = {"strides": [1] * n, "dilation": [1] * n, "padding": [0] * n}
    pool = {**window, "layout": layout, "ceil_mode": False}
    conv = {**window, "groups": 1, "data_layout": layout, "kernel_layout": f"OI{axes}"}
    transposed = {**conv, "kernel_layout": f"IO{axes}", "output_padding": [0] * n}
    _declare(f"nn.conv{n}d", "data weight", **{**conv, "padding": [0] * max(n, 2)})
    _declare(f"nn.conv{n}d_transpose", "data weight", **transposed)
    _declare(f"nn.max_pool{n}d", "data", **pool)
    _declare(f"nn.avg_pool{n}d", "data", **pool, count_include_pad=False)
    _declare(f"nn.adaptive_avg_pool{n}d nn.adaptive_max_pool{n}d", "data", layout=layout)
    _declare(
        f"image.resize{n}d",
        "data",
        layout=layout,
        method="linear",
        coordinate_transformation_mode="half_pixel",
        rounding_method="round",
    )
    if n == 2:
        _declare("nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc", "data weight", **conv)
        _declare("qnn.conv2d", _WEIGHTED, **conv)
        _declare("qnn.conv2d_transpose", _WEIGHTED, **transposed)
        _declare("qnn.avg_pool2d", _REQUANTIZED, **pool, count_include_pad=False)


for _axes in ("W", "HW", "DHW"):
    _declare_windows(_axes)

_declare("qnn.quantize", "data output_scale output_zero_point", axis=-1)
_declare("qnn.dequantize", "data input_scale input_zero_point", axis=-1)
_declare("qnn.requantize", _REQUANTIZED, axis=-1)
_declare("qnn.leaky_relu", _REQUANTIZED, alpha=0.25)
_declare("qnn.softmax", _RESCALED, axis=-1)
_declare(
    "qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.log qnn.rsqrt qnn.sigmoid qnn.sqrt qnn.tanh",
    _RESCALED,
)
_declare(
    "qnn.add qnn.mul qnn.subtract",
    "lhs rhs lhs_scale lhs_zero_point rhs_scale rhs_zero_point output_scale output_zero_point",
    lhs_axis=-1,
    rhs_axis=-1,
)
_declare("qnn.dense qnn.contrib_dense_pack", _WEIGHTED)
_declare("qnn.batch_matmul", "x y x_zero_point y_zero_point x_scale y_scale")
_declare(
    "qnn.concatenate", "data input_scales input_zero_points output_scale output_zero_point", axis=0
)

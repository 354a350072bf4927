"""Operators that keep or broadcast shapes, change data types, or reduce axes."""

from __future__ import annotations

from relayidx.ir.types import TensorType, TupleType, Type
from relayidx.ops.rules import OpCall, axis_in, broadcast, product, rule, same_dtype, with_dim


@rule("""
    abs acos acosh asin asinh atan atanh bitwise_not ceil clip copy cos cosh erf exp fast_erf
    fast_exp fast_tanh fixed_point_multiply floor full_like log log10 log2 logical_not negative
    ones_like reverse reverse_sequence round rsqrt scatter_elements scatter_nd sigmoid sign sin sinh
    sort sqrt tan tanh trilu trunc zeros_like
    nn.fast_softmax nn.group_norm nn.instance_norm nn.l2_normalize nn.layer_norm nn.leaky_relu
    nn.log_softmax nn.lrn nn.prelu nn.relu nn.softmax
    qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.leaky_relu qnn.log qnn.rsqrt qnn.sigmoid qnn.softmax
    qnn.sqrt qnn.tanh
""")
def _like_first(call: OpCall) -> Type:
    return call.tensor()


@rule(
    "annotation.compiler_begin annotation.compiler_end annotation.stop_fusion device_copy on_device"
)
def _identity(call: OpCall) -> Type:
    return call.known(0)


@rule("""
    add bitwise_and bitwise_or bitwise_xor divide floor_divide floor_mod left_shift logical_and
    logical_or logical_xor maximum minimum mod multiply power right_shift subtract trunc_divide
    trunc_mod qnn.add qnn.mul qnn.subtract
""")
def _binary(call: OpCall) -> TensorType:
    left, right = call.tensor(0), call.tensor(1)
    return TensorType(broadcast(left.shape, right.shape), same_dtype(left, right))


@rule("equal greater greater_equal less less_equal not_equal")
def _comparison(call: OpCall) -> Type:
    left, right = call.tensor(0), call.tensor(1)
    same_dtype(left, right)
    return TensorType(broadcast(left.shape, right.shape), "bool")


@rule("isfinite isinf isnan")
def _predicate(call: OpCall) -> Type:
    return TensorType(call.tensor().shape, "bool")


@rule("where")
def _where(call: OpCall) -> Type:
    condition, left, right = map(call.tensor, range(3))
    return TensorType(broadcast(condition.shape, left.shape, right.shape), same_dtype(left, right))


@rule("cast reinterpret")
def _cast(call: OpCall) -> Type:
    return TensorType(call.tensor().shape, call.need("dtype"))


@rule("cast_like")
def _cast_like(call: OpCall) -> Type:
    return TensorType(call.tensor().shape, call.tensor(1).dtype)


@rule("qnn.quantize qnn.requantize")
def _quantize(call: OpCall) -> Type:
    return TensorType(call.tensor().shape, call.need("out_dtype"))


@rule("qnn.dequantize")
def _dequantize(call: OpCall) -> Type:
    return TensorType(call.tensor().shape, call.get("out_dtype", "float32"))


@rule("all any argmax argmin max mean min prod sum variance")
def _reduction(call: OpCall) -> Type:
    data, listed = call.tensor(), call.get("axis")
    rank = len(data.shape)
    axes = set(range(rank))
    if listed is not None:
        chosen = {
            axis_in(axis, rank) for axis in (listed if isinstance(listed, list) else [listed])
        }
        axes = axes - chosen if call.get("exclude") else chosen
    if call.get("keepdims"):
        shape = [1 if axis in axes else dim for axis, dim in enumerate(data.shape)]
    else:
        shape = [dim for axis, dim in enumerate(data.shape) if axis not in axes]
    return TensorType(tuple(shape), "int32" if call.op.startswith("arg") else data.dtype)


@rule("cumprod cumsum")
def _scan(call: OpCall) -> Type:
    data, dtype = call.tensor(), call.get("dtype", "void")
    shape = (product(data.shape),) if call.get("axis") is None else data.shape
    return TensorType(shape, data.dtype if dtype == "void" else dtype)


@rule("argsort")
def _argsort(call: OpCall) -> Type:
    return TensorType(call.tensor().shape, call.need("dtype"))


@rule("topk")
def _topk(call: OpCall) -> Type:
    data, k = call.tensor(), call.need("k")
    shape = data.shape if k < 1 else with_dim(data.shape, call.get("axis", -1), k)
    values, indices = call.reshaped(shape), TensorType(shape, call.need("dtype"))
    choices: dict[str, Type] = {
        "both": TupleType((values, indices)),
        "values": values,
        "indices": indices,
    }
    return choices[call.get("ret_type", "both")]

"""The records of Relax's operators that Relay lacks. Their names start with ``R.``."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.ops import dynamic, indexing, reshaping  # noqa: F401
from relayidx.ops.arrays import Array, matmul, wide
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor
from relayidx.ops.dims import Shape, agreed, applied, axis_in, broadcast, product
from relayidx.ops.domains import Domain, index_domains
from relayidx.ops.hazards import OUT_OF_RANGE
from relayidx.ops.matrices import INNER, inner_size, product_onnx
from relayidx.ops.registry import Fact, alike, converts, delegated, family_of, operator, variant
from relayidx.ops.schema import DType, Float, Ints, one_of


def _product_shape(a: Shape, b: Shape) -> Shape:
    """As in NumPy, a vector has no axis in the result."""
    agreed(a[-1], b[-2:][0], INNER)
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def _matmul_type(call: OpCall) -> Type:
    shape = _product_shape(call.shape(0, least=1), call.shape(1, least=1))
    return TensorType(shape, call.out_dtype())


@operator("R.matmul", "x1 x2", _matmul_type, Fact.PRODUCT, addends=inner_size, out_dtype=DType(""))
def _matmul(_: OpCall, a: Array, b: Array) -> Any:
    return matmul(a, b)


@converts("R.matmul")
def _matmul_onnx(g: OnnxBuilder, call: OpCall, a: Tensor, b: Tensor) -> Tensor:
    return product_onnx(g, call, a, b, ())


def _linear_type(call: OpCall) -> Type:
    shape = _product_shape(call.shape(0, least=1), call.shape(1, least=1)[::-1])
    return TensorType(broadcast(shape, call.shape(2)) if call.args[2:] else shape, call.out_dtype())


@alike(
    "R.linear",
    "R.matmul",
    arguments="data weight bias",
    type_rule=_linear_type,
    facts=Fact.SUMS | Fact.MULTIPLIES,  # A bias is no factor of its terms.
)
def _linear(call: OpCall, data: Array, weight: Array, bias: Array | None = None) -> Any:
    total = matmul(data, weight.T)
    return total if bias is None else total + bias


@converts("R.linear")
def _linear_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
    total = product_onnx(g, call, x, g.Transpose(weight), ())
    return g.Add(total, g.cast(bias[0], g.dtype(total))) if bias else total


def _attention_type(call: OpCall) -> Type:
    """Each operand has a batch, a sequence, heads and features."""
    query, key, value = (call.shape(position, rank=4) for position in range(3))
    agreed(query[3], key[3], "the features of the query and the key")
    return call.reshaped([*query[:3], value[3]])


def _attention_macs(call: OpCall) -> Dim:
    """Those of both products. What a mask hides counts too, as it does when they are apart."""
    features = applied(lambda *sizes: sum(sizes), call.shape(0)[3], call.shape(2)[3])
    return product([*call.shape(0)[:3], call.shape(1)[1], features])


def _attention_terms(call: OpCall) -> Any:
    """A score is a sum too, and what it loses changes the weight of a value by that share."""
    query, key, value = map(wide, call.operands[:3])
    key_size, value_size = (np.sqrt(np.square(e).mean((1, 3), keepdims=True)) for e in (key, value))
    features, scale = query.shape[3], abs(call.get("scale", query.shape[3] ** -0.5))
    score = np.linalg.norm(query, axis=3, keepdims=True) * key_size * scale
    return value_size * (1 + score * (features / key.shape[1]) ** 0.5)


@operator(
    "R.nn.attention",
    "query key value bias",
    _attention_type,
    Fact.NORMALISES,
    addends=lambda call: call.shape(1)[1],
    terms=_attention_terms,
    macs=_attention_macs,
    scale=Float(None),
    causal_mask=one_of("", "TopLeft", "BottomRight"),
)
def _attention(call: OpCall, query: Array, key: Array, value: Array, bias: Any = 0) -> Any:
    scores = query.swapaxes(1, 2) @ key.transpose(0, 2, 3, 1)
    scores = scores * call.get("scale", query.shape[3] ** -0.5) + bias
    if mask := call.get("causal_mask"):
        rows, columns = scores.shape[2:]
        diagonal = 0 if mask == "TopLeft" else abs(columns - rows)
        scores = np.where(np.tri(rows, columns, diagonal, bool), scores, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return (powers / powers.sum(-1, keepdims=True) @ value.swapaxes(1, 2)).swapaxes(1, 2)


@converts("R.nn.attention", wide=True)
def _attention_onnx(
    g: OnnxBuilder, call: OpCall, query: Tensor, key: Tensor, value: Tensor, *bias: Tensor
) -> Tensor:
    if call.shape(1)[2] not in (1, call.shape(0)[2]):
        raise ValueError("its heads share their keys in groups")
    heads_first, dtype = [0, 2, 1, 3], g.dtype(query)
    scores = g.MatMul(g.permuted(query, heads_first), g.permuted(key, [0, 2, 3, 1]))
    if (scale := call.get("scale")) is None:
        scale = g.Reciprocal(g.Sqrt(g.cast(g.dim(query, 3), dtype)))
    scores = g.Add(g.Mul(scores, scale), *bias) if bias else g.Mul(scores, scale)
    if mask := call.get("causal_mask"):
        excess = g.scalar(g.Abs(g.Sub(g.dim(key, 1), g.dim(query, 1))))
        first_hidden = np.int64(1) if mask == "TopLeft" else g.Add(excess, 1)
        hidden = g.filled(-np.inf, dtype, g.Shape(scores, start=2))
        scores = g.Add(scores, g.Trilu(hidden, first_hidden))
    mixed = g.MatMul(g.Softmax(scores, axis=-1), g.permuted(value, heads_first))
    return g.permuted(mixed, heads_first)


def _expanded_type(call: OpCall) -> Type:
    shape, rank = [*call.shape()], call.rank() + len(call["axis"])
    for axis in sorted(axis_in(each, rank) for each in call["axis"]):
        shape.insert(axis, 1)
    return call.reshaped(shape)


@variant("R.expand_dims", "expand_dims", type_rule=_expanded_type, attributes={"axis": Ints()})
def _expand_dims(call: OpCall, data: Array) -> Any:
    return data.reshape(call.out_shape)


@converts("R.expand_dims")
def _expand_dims_onnx(g: OnnxBuilder, call: OpCall, x: Tensor) -> Tensor:
    return g.Unsqueeze(x, [*call["axis"]]) if call["axis"] else x


def _index_tensor_type(call: OpCall) -> Type:
    """Relay has the data and the indices in one tuple."""
    indices = replace(call, args=call.args[1:]).tensors()
    return indexing.advanced_index_type(replace(call, args=[TupleType((call.tensor(), *indices))]))


@variant(
    "R.index_tensor",
    "adv_index",
    arguments="data indices",
    type_rule=_index_tensor_type,
    hazard=lambda call, _: OUT_OF_RANGE if any((e < 0).any() for e in call.value(1)) else None,
)
def _index_tensor(_: OpCall, data: Array, indices: tuple[Array, ...]) -> Any:
    return data[indices]


@converts("R.index_tensor")
def _index_tensor_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, at: tuple[Tensor, ...]) -> Tensor:
    return indexing.advanced_index_onnx(g, call, (x, *at))


def _coordinates_first(call: OpCall) -> OpCall:
    """The call with its indices as Relay has them. Relax has the coordinates last."""
    *picks, count = call.shape(1, least=1)
    return replace(call, args=[call.args[0], TensorType((count, *picks), "int64")])


def _coordinate_domains(call: OpCall) -> dict[int, Domain]:
    return index_domains(_coordinates_first(call))


@variant("R.scatter_nd", "scatter_nd", domains=_coordinate_domains)
@variant(
    "R.gather_nd",
    "gather_nd",
    type_rule=lambda call: indexing.gather_nd_type(_coordinates_first(call)),
    domains=_coordinate_domains,
)
def _by_coordinates(call: OpCall, data: Array, indices: Array, *updates: Array) -> Any:
    operands = [data, np.moveaxis(indices, -1, 0), *updates]
    return delegated(call, family_of(call.op), operands, call.attrs)


@converts("R.gather_nd")
def _gather_nd_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, at: Tensor) -> Tensor:
    return g.GatherND(x, g.cast(at, "int64"), batch_dims=call["batch_dims"])


@converts("R.scatter_nd")
def _scatter_nd_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, at: Tensor, new: Tensor) -> Tensor:
    return g.ScatterND(x, g.cast(at, "int64"), new, reduction=indexing.onnx_reduction(call["mode"]))


def _open_slice_type(call: OpCall) -> Type:
    axes = [axis_in(each, call.rank()) for each in call["axes"]]
    return call.reshaped(None if at in axes else dim for at, dim in enumerate(call.shape()))


@variant("R.strided_slice", "strided_slice", arguments="x begin end", type_rule=_open_slice_type)
def _open_slice(call: OpCall, data: Array, begin: Array, end: Array) -> Any:
    """A slice whose bounds have symbols."""
    bounds = {"begin": begin.tolist(), "end": end.tolist()}
    return delegated(call, "strided_slice", [data], call.attrs.changed(bounds))


@converts("R.strided_slice")
def _open_slice_onnx(g: OnnxBuilder, call: OpCall, x: Tensor, begin: Tensor, end: Tensor) -> Tensor:
    return g.Slice(x, begin, end, [*call["axes"]], [*call.get("strides", [])] or None)

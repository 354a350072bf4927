"""Matrix products, and the attention that is made of two."""

from __future__ import annotations

from string import ascii_letters
from typing import Any

import numpy as np

from relayidx.ir.attributes import Attributes, Era, Unknown
from relayidx.ir.types import Dim, TensorType, Type
from relayidx.ops.arrays import Array, matmul, relaid, wide
from relayidx.ops.calls import OnnxBuilder, OpCall, Tensor, UnknownError
from relayidx.ops.dims import Shape, agreed, applied, broadcast, by_letter, product, shapes_of
from relayidx.ops.products import product_of
from relayidx.ops.registry import Fact, alike, converts, operator, variant
from relayidx.ops.schema import Bool, DType, Float, Int, Layout, Str, one_of

_INNER = "the inner dims"
_UNTRANSPOSED: dict[str, Any] = {"transpose_a": Bool(False), "transpose_b": Bool(False)}
_DENSE: dict[str, Any] = {"units": Int(None, written=True), "out_dtype": DType("")}


def _inner_size(call: OpCall) -> Dim:
    """The length of the axis along which a matrix product sums."""
    return call.shape(least=1)[-2 if call.get("transpose_a") else -1]


def _dense_type(call: OpCall) -> Type:
    *batch, inner = call.shape(least=1)
    if call.get("transpose_a"):
        batch[-1], inner = inner, batch[-1]
    weight, units = call.shape_if_known(1), call.get("units")
    if weight is None:
        return TensorType((*batch, call["units"]), call.out_dtype())
    if len(weight) != 2:
        raise UnknownError
    columns, rows = weight if call.op != "nn.matmul" or call.get("transpose_b") else weight[::-1]
    agreed(inner, rows, _INNER)
    units = agreed(units, columns, "units and the weight's rows")
    return TensorType((*batch, units), call.out_dtype())


@operator("nn.dense", "data weight", _dense_type, Fact.PRODUCT, addends=_inner_size, **_DENSE)
def _dense(_: OpCall, data: Array, weight: Array) -> Any:
    return matmul(data, weight.T)


def _packed_dense_type(call: OpCall) -> Type:
    units = by_letter(call.shape(1), call["weight_layout"])["N"]
    return TensorType((call.shape(rank=2)[0], units), call.out_dtype())


def _old_weight_layout(
    attrs: Attributes, operands: list[Type | None], result: Type | None, era: Era
) -> Attributes:
    """The attributes with the layout of a weight (N / n, K, n), which an old TVM left out."""
    shapes = shapes_of(operands)
    if "weight_layout" in attrs or len(shapes) != 2 or len(shapes[1]) != 3:
        return attrs
    layout = f"NC{shapes[1][2]}n"
    if not attrs.is_partial:
        return Attributes(attrs, weight_layout=layout)
    if isinstance(result, TensorType):
        return Attributes(out_dtype=result.dtype, weight_layout=layout)
    return attrs


@variant(
    "nn.contrib_dense_pack",
    "nn.dense",
    type_rule=_packed_dense_type,
    facts=Fact.PRODUCT | Fact.READ_AS_FAMILY,
    attributes={"weight_layout": Layout("NC"), **_DENSE},
    implied=_old_weight_layout,
)
def _packed_dense(call: OpCall, data: Array, weight: Array) -> Any:
    return matmul(data, relaid(weight, call["weight_layout"], "CN"))


def _product_onnx(
    g: OnnxBuilder, call: OpCall, a: Tensor, b: Tensor, zero_points: tuple[Tensor, ...]
) -> Tensor:
    """Unlike Conv, MatMul takes wide integers as they are."""
    dtype = call.result.dtype
    if zero_points or "float" in dtype or (a.dtype.itemsize == 1 and "64" not in dtype):
        return product_of(g, call, a, b, zero_points, g.MatMul, g.MatMulInteger)
    return g.MatMul(g.wide(g.cast(a, dtype)), g.wide(g.cast(b, dtype)))


@converts("nn.dense nn.contrib_dense_pack", ignores="units")
def _dense_onnx(
    g: OnnxBuilder, call: OpCall, x: Tensor, weight: Tensor, *quantization: Tensor
) -> Tensor:
    columns = g.relaid(weight, call.get("weight_layout", "NC"), "CN", call.shape(1))
    return _product_onnx(g, call, x, columns, quantization[:2])


def _batch_matmul_type(call: OpCall) -> Type:
    batch, rows, inner = call.shape(0, rank=3)
    other_batch, other_inner, columns = call.shape(1, rank=3)
    if call.get("transpose_a"):
        rows, inner = inner, rows
    if call.get("transpose_b"):
        other_inner, columns = columns, other_inner
    agreed(inner, other_inner, _INNER)
    batches = None if None in (batch, other_batch) else broadcast((batch,), (other_batch,))[0]
    return TensorType((batches, rows, columns), call.out_dtype())


def _old_transposition(
    attrs: Attributes, operands: list[Type | None], result: Type | None, era: Era
) -> Attributes:
    """The attributes of a batch_matmul, whose second operand was always transposed until 0.8."""
    if attrs or attrs.is_partial or len(operands) != 2 or era is Era.RECENT:
        return attrs
    if era is Era.OLD:
        return Attributes(transpose_b=True)
    a, b = shapes_of(operands)
    if len(a) != 3 or len(b) != 3 or not _may_equal(a[2], b[2]):
        return attrs
    if not _may_equal(a[2], b[1]):
        return Attributes(transpose_b=True)
    return attrs if b[1] == b[2] else Attributes(transpose_b=Unknown("?"))


def _may_equal(a: Dim, b: Dim) -> bool:
    return a == b or not (isinstance(a, int) and isinstance(b, int))


@alike("nn.matmul", "nn.dense", arguments="tensor_a tensor_b", attributes=_UNTRANSPOSED | _DENSE)
@operator(
    "nn.batch_matmul",
    "tensor_a tensor_b",
    _batch_matmul_type,
    Fact.PRODUCT,
    addends=_inner_size,
    **_UNTRANSPOSED,
    out_dtype=DType(""),
    implied=_old_transposition,
)
def transposed_matmul(call: OpCall, a: Array, b: Array) -> Any:
    a = a.swapaxes(-1, -2) if call["transpose_a"] else a
    b = b.swapaxes(-1, -2) if call["transpose_b"] else b
    return matmul(a, b)


@converts("nn.matmul nn.batch_matmul", ignores="units")
def _matmul_onnx(
    g: OnnxBuilder, call: OpCall, a: Tensor, b: Tensor, *quantization: Tensor
) -> Tensor:
    a = g.moved(a, -1, -2, call.rank(0)) if call.get("transpose_a") else a
    b = g.moved(b, -1, -2, call.rank(1)) if call.get("transpose_b") else b
    return _product_onnx(g, call, a, b, quantization[:2])


def _einsum_letters(call: OpCall) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with spare ones in place of ``...``."""
    inputs, arrow, output = call["equation"].replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(e for e in inputs if e.isalpha() and inputs.count(e) == 1))
    spare = "".join(each for each in ascii_letters if each not in inputs)
    pairs = zip(inputs.split(","), call.tensors(), strict=True)
    counts = [(own, len(operand.shape) - len(own.replace("...", ""))) for own, operand in pairs]
    dots = spare[: max(count for _, count in counts)]
    spelled = [own.replace("...", dots[len(dots) - count :]) for own, count in counts]
    return spelled, output.replace("...", dots)


def _einsum_sizes(call: OpCall) -> tuple[dict[str, Dim], str]:
    """The size of each letter of the equation, and the letters of the result."""
    inputs, output = _einsum_letters(call)
    sizes: dict[str, Dim] = {}
    for letters, operand in zip(inputs, call.tensors(), strict=True):
        for letter, dim in zip(letters, operand.shape, strict=True):
            (sizes[letter],) = broadcast((sizes.get(letter, 1),), (dim,))
    return sizes, output


def _einsum_type(call: OpCall) -> Type:
    sizes, output = _einsum_sizes(call)
    return TensorType(tuple(sizes[letter] for letter in output), call.tensors()[0].dtype)


def _einsum_addends(call: OpCall) -> Dim:
    sizes, output = _einsum_sizes(call)
    return product(size for letter, size in sizes.items() if letter not in output)


@operator(
    "einsum",
    "data",
    _einsum_type,
    Fact.PRODUCT | Fact.CHANGES_AXES,
    addends=_einsum_addends,
    equation=Str(),
)
def _einsum(call: OpCall, operands: tuple[Array, ...]) -> Any:
    inputs, output = _einsum_letters(call)
    return np.einsum(f"{','.join(inputs)}->{output}", *operands, optimize=True)


@converts("einsum")
def _einsum_onnx(g: OnnxBuilder, call: OpCall, parts: tuple[Tensor, ...]) -> Tensor:
    (inputs, output), sizes = _einsum_letters(call), _einsum_sizes(call)[0]
    small = dict(zip(sizes, ascii_letters, strict=False))  # ONNX asks for small letters.
    operands, terms = [], []
    for x, letters, type_ in zip(parts, inputs, call.tensors(), strict=True):
        # In ONNX, a letter does not broadcast.
        ones = [at for at, each in enumerate(letters) if type_.shape[at] == 1 != sizes[each]]
        operands.append(g.wide(g.Squeeze(x, ones) if ones else x))
        terms.append("".join(small[each] for at, each in enumerate(letters) if at not in ones))
    return g.Einsum(
        *operands, equation=f"{','.join(terms)}->{''.join(map(small.__getitem__, output))}"
    )


# Of Relax


def _product_shape(a: Shape, b: Shape) -> Shape:
    """As in NumPy, a vector has no axis in the result."""
    agreed(a[-1], b[-2:][0], _INNER)
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def _matmul_type(call: OpCall) -> Type:
    shape = _product_shape(call.shape(0, least=1), call.shape(1, least=1))
    return TensorType(shape, call.out_dtype())


@operator("R.matmul", "x1 x2", _matmul_type, Fact.PRODUCT, addends=_inner_size, out_dtype=DType(""))
def _matmul(_: OpCall, a: Array, b: Array) -> Any:
    return matmul(a, b)


converts("R.matmul")(_matmul_onnx)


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
    total = _product_onnx(g, call, x, g.Transpose(weight), ())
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

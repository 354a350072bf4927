"""Matrix products, and the layers that are neither elementwise nor windowed."""

from __future__ import annotations

from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.ops.rules import (
    OpCall,
    UnknownError,
    agreed,
    applied,
    axis_in,
    broadcast,
    by_letter,
    divided,
    product,
    rule,
)

_INNER = "the inner dims"


@rule("nn.dense qnn.dense nn.matmul")
def _dense(call: OpCall) -> Type:
    *batch, inner = call.shape(least=1)
    if call.get("transpose_a"):
        batch[-1], inner = inner, batch[-1]
    weight, units = call.shape_if_known(1), call.get("units")
    if weight is None:
        return TensorType((*batch, call.need("units")), call.out_dtype())
    if len(weight) != 2:
        raise UnknownError
    columns, rows = weight if call.op != "nn.matmul" or call.get("transpose_b") else weight[::-1]
    agreed(inner, rows, _INNER)
    return TensorType(
        (*batch, agreed(units, columns, "units and the weight's rows")), call.out_dtype()
    )


@rule("nn.contrib_dense_pack")
def _packed_dense(call: OpCall) -> Type:
    units = by_letter(call.tensor(1).shape, call.get("weight_layout", "NC"))["N"]
    return TensorType((call.tensor().shape[0], units), call.out_dtype())


@rule("nn.batch_matmul qnn.batch_matmul")
def _batch_matmul(call: OpCall) -> Type:
    batch, rows, inner = call.shape(0, rank=3)
    other_batch, other_inner, columns = call.shape(1, rank=3)
    if call.get("transpose_a"):
        rows, inner = inner, rows
    if call.get("transpose_b"):
        other_inner, columns = columns, other_inner
    agreed(inner, other_inner, _INNER)
    batches = None if None in (batch, other_batch) else broadcast((batch,), (other_batch,))[0]
    return TensorType((batches, rows, columns), call.out_dtype())


@rule("einsum")
def _einsum(call: OpCall) -> Type:
    operands = call.tensors()
    inputs, arrow, output = call.need("equation").replace(" ", "").partition("->")
    if "." in inputs or not arrow:
        raise UnknownError
    sizes: dict[str, Dim] = {}
    for letters, operand in zip(inputs.split(","), operands, strict=True):
        for letter, dim in zip(letters, operand.shape, strict=True):
            (sizes[letter],) = broadcast((sizes.get(letter, 1),), (dim,))
    return TensorType(tuple(sizes[letter] for letter in output), operands[0].dtype)


def _channels(call: OpCall) -> Dim:
    """The size of the axis that a per-channel operand runs along."""
    shape = call.tensor().shape
    channels = shape[axis_in(call.get("axis", 1), len(shape))]
    for given in call.shape_if_known(1) or ():
        agreed(channels, given, "the channels of the two operands")
    return channels


@rule("nn.bias_add")
def _bias_add(call: OpCall) -> Type:
    _channels(call)
    return call.tensor()


@rule("nn.batch_norm")
def _batch_norm(call: OpCall) -> Type:
    statistic = call.reshaped([_channels(call)])
    return TupleType((call.tensor(), statistic, statistic))


@rule("nn.dropout")
def _dropout(call: OpCall) -> Type:
    return TupleType((call.tensor(), call.tensor()))


@rule("nn.batch_flatten")
def _batch_flatten(call: OpCall) -> Type:
    batch, *rest = call.shape(least=1)
    return call.reshaped([batch, product(rest)])


def _grown(dim: Dim, amount: int) -> Dim:
    return applied(lambda size: size + amount, dim) if amount else dim


@rule("nn.mirror_pad nn.pad")
def _pad(call: OpCall) -> Type:
    shape, widths = call.tensor().shape, call.need("pad_width")
    if len(widths) != len(shape):
        raise ValueError(f"pad_width has {len(widths)} pairs for {len(shape)} axes")
    return call.reshaped(map(_grown, shape, map(sum, widths)))


@rule("nn.space_to_batch_nd")
def _space_to_batch(call: OpCall) -> Type:
    (batch, *rest), blocks = call.shape(least=1), call.need("block_shape")
    padded = map(_grown, rest, map(sum, call.need("paddings")))
    return call.reshaped(
        [product([batch, *blocks]), *map(divided, padded, blocks), *rest[len(blocks) :]]
    )


@rule("nn.batch_to_space_nd")
def _batch_to_space(call: OpCall) -> Type:
    (batch, *rest), blocks = call.shape(least=1), call.need("block_shape")
    for block in blocks:
        batch = divided(batch, block)
    spread = [product(pair) for pair in zip(rest, blocks, strict=False)]
    cropped = map(_grown, spread, (-sum(crop) for crop in call.need("crops")))
    return call.reshaped([batch, *cropped, *rest[len(blocks) :]])

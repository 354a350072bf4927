"""Matrix products, and the layers that are neither elementwise nor windowed."""

from __future__ import annotations

from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.shapes.rules import (
    Site,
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
def _dense(site: Site) -> Type:
    *batch, inner = site.tensor().shape
    if site.get("transpose_a"):
        batch[-1], inner = inner, batch[-1]
    weight, units = site.shape_if_known(1), site.get("units")
    if weight is None:
        return TensorType((*batch, site.need("units")), site.out_dtype())
    if len(weight) != 2:
        raise UnknownError
    columns, rows = weight if site.op != "nn.matmul" or site.get("transpose_b") else weight[::-1]
    agreed(inner, rows, _INNER)
    return TensorType(
        (*batch, agreed(units, columns, "units and the weight's rows")), site.out_dtype()
    )


@rule("nn.contrib_dense_pack")
def _packed_dense(site: Site) -> Type:
    units = by_letter(site.tensor(1).shape, site.get("weight_layout", "NC"))["N"]
    return TensorType((site.tensor().shape[0], units), site.out_dtype())


@rule("nn.batch_matmul qnn.batch_matmul")
def _batch_matmul(site: Site) -> Type:
    (batch, rows, inner), (other_batch, other_inner, columns) = (
        site.tensor().shape,
        site.tensor(1).shape,
    )
    if site.get("transpose_a"):
        rows, inner = inner, rows
    if site.get("transpose_b"):
        other_inner, columns = columns, other_inner
    agreed(inner, other_inner, _INNER)
    batches = None if None in (batch, other_batch) else broadcast((batch,), (other_batch,))[0]
    return TensorType((batches, rows, columns), site.out_dtype())


@rule("einsum")
def _einsum(site: Site) -> Type:
    operands = site.tensors()
    inputs, arrow, output = site.need("equation").replace(" ", "").partition("->")
    if "." in inputs or not arrow:
        raise UnknownError
    sizes: dict[str, Dim] = {}
    for letters, operand in zip(inputs.split(","), operands, strict=True):
        for letter, dim in zip(letters, operand.shape, strict=True):
            (sizes[letter],) = broadcast((sizes.get(letter, 1),), (dim,))
    return TensorType(tuple(sizes[letter] for letter in output), operands[0].dtype)


def _channels(site: Site) -> Dim:
    """The size of the axis that a per-channel operand runs along."""
    shape = site.tensor().shape
    channels = shape[axis_in(site.get("axis", 1), len(shape))]
    for given in site.shape_if_known(1) or ():
        agreed(channels, given, "the channels of the two operands")
    return channels


@rule("nn.bias_add")
def _bias_add(site: Site) -> Type:
    _channels(site)
    return site.tensor()


@rule("nn.batch_norm")
def _batch_norm(site: Site) -> Type:
    statistic = site.reshaped([_channels(site)])
    return TupleType((site.tensor(), statistic, statistic))


@rule("nn.dropout")
def _dropout(site: Site) -> Type:
    return TupleType((site.tensor(), site.tensor()))


@rule("nn.batch_flatten")
def _batch_flatten(site: Site) -> Type:
    batch, *rest = site.tensor().shape
    return site.reshaped([batch, product(rest)])


def _grown(dim: Dim, amount: int) -> Dim:
    return applied(lambda size: size + amount, dim) if amount else dim


@rule("nn.mirror_pad nn.pad")
def _pad(site: Site) -> Type:
    shape, widths = site.tensor().shape, site.need("pad_width")
    if len(widths) != len(shape):
        raise ValueError(f"pad_width has {len(widths)} pairs for {len(shape)} axes")
    return site.reshaped(map(_grown, shape, map(sum, widths)))


@rule("nn.space_to_batch_nd")
def _space_to_batch(site: Site) -> Type:
    (batch, *rest), blocks = site.tensor().shape, site.need("block_shape")
    padded = map(_grown, rest, map(sum, site.need("paddings")))
    return site.reshaped(
        [product([batch, *blocks]), *map(divided, padded, blocks), *rest[len(blocks) :]]
    )


@rule("nn.batch_to_space_nd")
def _batch_to_space(site: Site) -> Type:
    (batch, *rest), blocks = site.tensor().shape, site.need("block_shape")
    for block in blocks:
        batch = divided(batch, block)
    spread = [product(pair) for pair in zip(rest, blocks, strict=False)]
    cropped = map(_grown, spread, (-sum(crop) for crop in site.need("crops")))
    return site.reshaped([batch, *cropped, *rest[len(blocks) :]])

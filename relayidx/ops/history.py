"""Operators whose defaults have changed. TVM prints no default, so old text can mislead."""

from __future__ import annotations

from relayidx.ir.attributes import Attributes, Era, Unknown
from relayidx.ir.types import Dim, TensorType, Type

CHANGED_OPERATORS = ("nn.batch_matmul", "nn.contrib_dense_pack")


def implied_attrs(
    op: str, attrs: Attributes, types: list[Type | None], era: Era
) -> dict[str, bool | str]:
    """What a recent TVM would print for the call, and this text does not. It may be Unknown."""
    if op not in CHANGED_OPERATORS or attrs.is_partial or era is Era.RECENT or len(types) != 2:
        return {}
    data, weight = (each.shape if isinstance(each, TensorType) else () for each in types)
    if op == "nn.contrib_dense_pack":  # Its weight was always packed, as (N / n, K, n).
        is_packed = "weight_layout" not in attrs and len(weight) == 3
        return {"weight_layout": f"NC{weight[2]}n"} if is_packed else {}
    if {"transpose_a", "transpose_b"} & attrs.keys():
        return {}
    # Until 0.8, the second operand was always transposed.
    if era is Era.OLD:
        return {"transpose_b": True}
    if len(data) != 3 or len(weight) != 3:
        return {}
    as_recent, as_old = _may_equal(data[2], weight[1]), _may_equal(data[2], weight[2])
    if as_old and as_recent and weight[1] != weight[2]:
        return {"transpose_b": Unknown("?")}
    return {"transpose_b": True} if as_old and not as_recent else {}


def _may_equal(a: Dim, b: Dim) -> bool:
    return a == b or not (isinstance(a, int) and isinstance(b, int))

"""Attributes that a text does not show, but that its types or its age settle."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from relayidx.ir.attributes import Attributes, Era, Unknown
from relayidx.ir.types import Dim, TensorType, TupleType, Type

_REDUCTIONS = ("sum", "prod", "mean", "max", "min", "all", "any")
IMPLYING = ("split", "nn.contrib_dense_pack", "nn.batch_matmul", *_REDUCTIONS)


def with_implied(
    op: str, attrs: Attributes, operands: list[Type | None], result: Type | None, era: Era
) -> Attributes:
    """``attrs`` as a recent TVM would print them with the metadata; the same object if they are.

    ``result`` is the call's written type.
    """
    shapes = [each.shape if isinstance(each, TensorType) else () for each in operands]
    if op == "split" and not attrs.is_known("indices_or_sections") and attrs.is_known("axis"):
        implied = _split(attrs.get("axis", 0), result)
    elif op == "nn.contrib_dense_pack" and len(shapes) == 2 and "weight_layout" not in attrs:
        return _packed_dense(attrs, shapes[1], result)
    elif op == "nn.batch_matmul" and len(shapes) == 2 and not attrs and not attrs.is_partial:
        implied = _old_batch_matmul(shapes[0], shapes[1], era)
    elif op in _REDUCTIONS and attrs.get("axis") == [] and shapes and result == operands[0]:
        # An empty list now means every axis, but to TVM 0.8 it meant none.
        implied = {"axis": [*range(len(shapes[0]))], "exclude": True} if result else {}
    else:
        implied = {}
    return attrs.changed(implied) if implied else attrs


def _split(axis: int, result: Type | None) -> dict[str, Any]:
    fields = result.fields if isinstance(result, TupleType) else ()
    shapes = [each.shape for each in fields if isinstance(each, TensorType)]
    sizes = [shape[axis] for shape in shapes if -len(shape) <= axis < len(shape)]
    known = [size for size in sizes if isinstance(size, int)]
    if not fields or len(known) < len(fields):
        return {}
    return {
        "indices_or_sections": len(known) if len(set(known)) == 1 else [*accumulate(known[:-1])]
    }


def _packed_dense(attrs: Attributes, weight: tuple[Dim, ...], result: Type | None) -> Attributes:
    """A packed weight is (N / n, K, n). An old TVM had no attribute to say so."""
    if len(weight) != 3 or (attrs.is_partial and not isinstance(result, TensorType)):
        return attrs
    shown = (
        {"out_dtype": result.dtype}
        if attrs.is_partial and isinstance(result, TensorType)
        else attrs
    )
    return Attributes(shown, weight_layout=f"NC{weight[2]}n")


def _old_batch_matmul(a: tuple[Dim, ...], b: tuple[Dim, ...], era: Era) -> dict[str, Any]:
    """Until 0.8, the second operand was always transposed."""
    if era is Era.OLD:
        return {"transpose_b": True}
    if era is Era.RECENT or len(a) != 3 or len(b) != 3:
        return {}
    as_recent, as_old = _may_equal(a[2], b[1]), _may_equal(a[2], b[2])
    if as_old and as_recent and b[1] != b[2]:
        return {"transpose_b": Unknown("?")}
    return {"transpose_b": True} if as_old and not as_recent else {}


def _may_equal(a: Dim, b: Dim) -> bool:
    return a == b or not (isinstance(a, int) and isinstance(b, int))

"""Ways to combine and compare two types."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relayidx.ir.types import Dim, FuncType, RefType, TensorType, TupleType, Type
from relayidx.ops.dims import SOME_INT


def parts(type_: Type | None) -> tuple[Type, ...]:
    """The types that a tuple's, a function's or a reference's is made of."""
    match type_:
        case TupleType():
            return type_.fields
        case FuncType():
            return (*type_.params, type_.returns)
        case RefType():
            return (type_.value,)
    return ()


def tuple_of(fields: Sequence[Type | None]) -> TupleType | None:
    """The type of a tuple, if those of all its fields are known."""
    return None if None in fields else TupleType(tuple(filter(None, fields)))


def with_tensors(type_: Type | None, change: Callable[[TensorType], TensorType]) -> Type | None:
    """The type with a ``change`` made to each of its tensors, also inside tuples."""
    if isinstance(type_, TupleType):
        return tuple_of([with_tensors(field, change) for field in type_.fields])
    return change(type_) if isinstance(type_, TensorType) else type_


def with_dims(type_: Type | None, change: Callable[[Dim], Dim]) -> Type | None:
    """The type with a ``change`` made to each dim of its tensors."""
    return with_tensors(type_, lambda each: TensorType(tuple(map(change, each.shape)), each.dtype))


def refined(written: Type | None, computed: Type | None) -> Type | None:
    """The written type, with the computed sizes for its open dims."""
    match written, computed:
        case TensorType(), TensorType() if len(written.shape) == len(computed.shape):
            return TensorType(tuple(map(_filled, written.shape, computed.shape)), written.dtype)
        case TupleType(), TupleType() if len(written.fields) == len(computed.fields):
            return tuple_of([*map(refined, written.fields, computed.fields)])
    return written or computed


def _filled(old: Dim, new: Dim) -> Dim:
    return new if isinstance(new, int) and not isinstance(old, int) else old


def either(a: Type | None, b: Type | None) -> Type | None:
    """The type of a value that one of two branches gives."""
    match a, b:
        case TensorType(), TensorType() if (len(a.shape), a.dtype) == (len(b.shape), b.dtype):
            pairs = zip(a.shape, b.shape, strict=True)
            return TensorType(tuple(x if x == y else None for x, y in pairs), a.dtype)
        case TupleType(), TupleType() if len(a.fields) == len(b.fields):
            return tuple_of([*map(either, a.fields, b.fields)])
    return a if a == b else None


def contradict(a: Type | None, b: Type | None) -> bool:
    """Whether no value has both types. An open dim, and whatever is not known, fits anything."""
    match a, b:
        case TensorType(), TensorType():
            sizes = zip(a.shape, b.shape, strict=False)
            dtypes = {a.dtype, b.dtype}
            return (
                len(a.shape) != len(b.shape)
                or any(isinstance(x, int) and isinstance(y, int) and x != y for x, y in sizes)
                or (len(dtypes) > 1 and dtypes.isdisjoint((SOME_INT, "?")))
            )
        case (TupleType(), TupleType()) | (FuncType(), FuncType()) | (RefType(), RefType()):
            return len(parts(a)) != len(parts(b)) or any(map(contradict, parts(a), parts(b)))
    return {type(a), type(b)} == {TensorType, TupleType}


def with_width(type_: Type | None, dtype: str) -> Type | None:
    """The type with ``dtype`` for each integer of unknown width."""
    return with_tensors(type_, lambda e: TensorType(e.shape, dtype) if e.dtype == SOME_INT else e)

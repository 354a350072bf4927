"""The rule table, and what rules are written with. A rule raises ValueError for a conflict."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from relayidx.ir.attributes import Attributes
from relayidx.ir.types import Dim, TensorType, TupleType, Type, flattened

if TYPE_CHECKING:
    from relayidx.tensors import Array

Shape = tuple[Dim, ...]


# The data type of an integer that an old TVM printed, until it meets one whose width is known.
SOME_INT = "int32 or int64"


class UnknownError(Exception):
    """The text does not say enough to know the type."""


@dataclass(frozen=True, slots=True)
class OpCall:
    """A call as a rule sees it. ``value`` gives an operand's array if it is a constant."""

    op: str
    args: list[Type | None]
    attrs: Attributes
    value: Callable[[int], Array | None]

    def known(self, position: int) -> Type:
        if position >= len(self.args):
            raise ValueError(f"it needs more than {len(self.args)} operands")
        type_ = self.args[position]
        if type_ is None:
            raise UnknownError
        return type_

    def tensor(self, position: int = 0) -> TensorType:
        return _as_tensor(self.known(position))

    def shape(self, position: int = 0, *, rank: int | None = None, least: int = 0) -> Shape:
        """An operand's shape, which must have ``rank`` axes, or at ``least`` so many."""
        shape = self.tensor(position).shape
        if rank not in (None, len(shape)) or len(shape) < least:
            raise ValueError(f"operand {position} has the wrong rank")
        return shape

    def shape_if_known(self, position: int) -> Shape | None:
        """For weights, whose shapes TVM would work out from the attributes."""
        unknown = position < len(self.args) and self.args[position] is None
        return None if unknown else self.tensor(position).shape

    def tensors(self) -> list[TensorType]:
        type_ = self.known(0)
        if not isinstance(type_, TupleType) or not type_.fields:
            raise ValueError(f"it needs a tuple of tensors, not {type_}")
        return [_as_tensor(field) for field in type_.fields]

    def get(self, key: str, default: Any = None) -> Any:
        """An attribute; TVM prints only those that differ from their default."""
        if not self.attrs.is_known(key):
            raise UnknownError
        value = self.attrs.get(key)
        return default if value is None or value == "" else value

    def need(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise UnknownError
        return value

    def per_axis(self, key: str, count: int, default: int | None = None) -> list[int]:
        """An attribute with one value for each of ``count`` axes, or one for all."""
        value = self.need(key) if default is None else self.get(key, default)
        values = list(value) if isinstance(value, list) else [value]
        if len(values) not in (1, count):
            raise ValueError(f"{key} has {len(values)} values for {count} axes")
        return values * count if len(values) == 1 else values

    def out_dtype(self) -> str:
        dtype: str = self.get("out_dtype", "void")
        return self.tensor().dtype if dtype == "void" else dtype

    def reshaped(self, shape: Iterable[Dim]) -> TensorType:
        return TensorType(tuple(shape), self.tensor().dtype)


Rule = Callable[[OpCall], Type | None]
RULES: dict[str, Rule] = {}


def rule(ops: str) -> Callable[[Rule], Rule]:
    """Register a rule for the operators in ``ops``, which are separated by white space."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def register_rule(op: str, rule: Callable[[list[Type], dict[str, Any]], Type | None]) -> None:
    """Teach inference an operator. ``rule(operand_types, attrs)`` gives the type of a call, or None
    if it cannot tell, and raises ValueError for operands that do not fit.
    """

    def apply(call: OpCall) -> Type | None:
        if call.attrs.is_partial or any(map(has_unknown_width, call.args)):
            return None
        return rule([call.known(position) for position in range(len(call.args))], call.attrs)

    RULES[op] = apply


def has_unknown_width(type_: Type | None) -> bool:
    return any(isinstance(each, TensorType) and each.dtype == SOME_INT for each in flattened(type_))


def _as_tensor(type_: Type) -> TensorType:
    if isinstance(type_, TupleType):
        raise ValueError(f"it needs a tensor, not {type_}")
    if not isinstance(type_, TensorType):
        raise UnknownError
    return type_


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


def with_dim(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """``shape`` with ``dims`` in place of one axis."""
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def applied(function: Callable[..., int], *dims: Dim) -> Dim:
    """Arithmetic on sizes; unknown if any of them is a symbol or unknown."""
    return function(*dims) if all(isinstance(dim, int) for dim in dims) else None


def product(dims: Iterable[Dim]) -> Dim:
    factors = [dim for dim in dims if dim != 1]
    return factors[0] if len(factors) == 1 else applied(lambda *sizes: math.prod(sizes), *factors)


def divided(dim: Dim, parts: int) -> Dim:
    if isinstance(dim, int) and (parts <= 0 or dim % parts):
        raise ValueError(f"{dim} cannot be divided into {parts} parts")
    return dim if parts == 1 else applied(lambda size: size // parts, dim)


def agreed(a: Dim, b: Dim, what: str) -> Dim:
    """The better known of two dims that must be equal."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ValueError(f"{what} are {a} and {b}")
    return a if isinstance(a, int) or b is None else b if isinstance(b, int) or a is None else a


def broadcast(*shapes: Shape) -> Shape:
    result: list[Dim] = []
    for dims in zip_longest(*map(reversed, shapes), fillvalue=1):
        wide = list(dict.fromkeys(dim for dim in dims if dim != 1))
        sizes = [dim for dim in wide if isinstance(dim, int)]
        if len(sizes) > 1:
            raise ValueError(f"{sizes[0]} and {sizes[1]} do not broadcast")
        result.append(sizes[0] if sizes else 1 if not wide else wide[0] if len(wide) == 1 else None)
    return tuple(reversed(result))


def same_dtype(*tensors: TensorType) -> str:
    dtypes = list(dict.fromkeys(tensor.dtype for tensor in tensors))
    if SOME_INT in dtypes and {"int32", "int64"} & {*dtypes}:
        dtypes.remove(SOME_INT)
    if len(dtypes) > 1:
        raise ValueError(f"the data types are {dtypes[0]} and {dtypes[1]}")
    return dtypes[0]


def layout_axes(layout: str) -> list[tuple[str, int]]:
    """``NCHW4c`` has a C split in fours: the last axis is ("c", 4), the others have no factor."""
    return [(letter, int(factor or 0)) for factor, letter in re.findall(r"(\d*)([A-Za-z])", layout)]


def by_letter(shape: Shape, layout: str) -> dict[str, Dim]:
    """The whole size of each axis of a tensor in ``layout``."""
    axes = layout_axes(layout)
    if len(axes) != len(shape):
        raise ValueError(f"the layout {layout} does not fit a tensor of rank {len(shape)}")
    parts: dict[str, list[Dim]] = {}
    for (letter, _), dim in zip(axes, shape, strict=True):
        parts.setdefault(letter.upper(), []).append(dim)
    return {letter: product(dims) for letter, dims in parts.items()}


def in_layout(sizes: dict[str, Dim], layout: str) -> Shape:
    axes: Sequence[tuple[str, int]] = layout_axes(layout)
    factors = {letter.upper(): factor for letter, factor in axes if factor}

    def outer(letter: str) -> Dim:
        factor = factors.get(letter)
        return applied(lambda size: -(-size // factor), sizes[letter]) if factor else sizes[letter]

    return tuple(factor or outer(letter) for letter, factor in axes)

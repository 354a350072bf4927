"""Sizes for the symbolic dims of Relax, which may be expressions such as ``n * 2 + 1``."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.interpret.type_algebra import with_dims
from relayidx.ir.types import Dim, NamedType, TensorType, TupleType, Type

_SIGNS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_LISTED = re.compile(r'R\.Shape\(\[(.+)\]\)|R\.Prim\(value="?(\w+)"?\)')
Shapes = Mapping[str, Sequence[Dim]]


def symbol_sizes(declared: Shapes, sized: Shapes) -> dict[str, int]:
    """The size of each symbol that is a dim of an input, if ``sized`` has one there."""
    found: dict[str, int] = {}
    for name, shape in declared.items():
        for dim, size in zip(shape, sized[name], strict=True):
            if not (isinstance(dim, str) and isinstance(size, int)):
                continue
            if found.setdefault(dim, size) != size:
                raise RelayIdxError(f"{dim} cannot be both {found[dim]} and {size}")
    return found


def sizes_in(type_: Type | None, value: Any) -> Iterator[tuple[str, int]]:
    """Each symbolic dim of a type, with the size that a tensor, a shape or a tuple has there."""
    dims: Sequence[Dim] = ()
    sizes = getattr(value, "shape", ())
    if isinstance(type_, TupleType) and isinstance(value, tuple):
        for pair in zip(type_.fields, value, strict=False):
            yield from sizes_in(*pair)
    elif isinstance(type_, TensorType):
        dims = type_.shape
    elif isinstance(type_, NamedType) and (found := _LISTED.fullmatch(str(type_))):
        dims, sizes = (found[1] or found[2]).split(", "), [*getattr(value, "flat", ())]
    if len(dims) == len(sizes):
        yield from ((dim, int(e)) for dim, e in zip(dims, sizes, strict=True) if type(dim) is str)


def with_symbols(type_: Type | None, sizes: Mapping[str, int]) -> Type | None:
    """The type with a size for each dim that these symbols settle."""
    return with_dims(type_, lambda dim: _sized(dim, sizes))


def with_sizes(value: Any, sizes: Mapping[str, int]) -> Any:
    """A symbol or a list of them, such as a shape, with the sizes that these settle."""
    if isinstance(value, list):
        return [with_sizes(each, sizes) for each in value]
    if isinstance(value, str):
        with suppress(KeyError, SyntaxError, ZeroDivisionError, RecursionError):
            return _value(ast.parse(value, mode="eval").body, sizes)
    return value


def _sized(dim: Dim, sizes: Mapping[str, int]) -> Dim:
    size: Dim = with_sizes(dim, sizes)
    if isinstance(size, int) and size < 0:
        raise RelayIdxError(f"with these sizes, the dim {dim} is {size}")
    return size


def _value(node: ast.expr, sizes: Mapping[str, int]) -> int:
    """Its value; a KeyError if it has a symbol or a sign that is not known."""
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.BinOp(a, sign, b):
            return int(_SIGNS[type(sign)](_value(a, sizes), _value(b, sizes)))
        case ast.UnaryOp(ast.USub(), a):
            return -_value(a, sizes)
        case ast.Call(ast.Attribute(_, "min" | "max" as name), [a, b]):
            return (min if name == "min" else max)(_value(a, sizes), _value(b, sizes))
    return sizes[ast.unparse(node)]

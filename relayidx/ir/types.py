"""Relay's types. ``str`` gives TVM's spelling."""

from __future__ import annotations

from dataclasses import dataclass

Dim = int | str | None  # A size, a symbol, or `?`.


class Int64(int):
    """A dim that TVM prints as ``3i64``; it equals the plain number."""

    __slots__ = ()


def _spell(dim: Dim) -> str:
    if isinstance(dim, Int64):
        return f"{int(dim)}i64"
    return "?" if dim is None else str(dim)


@dataclass(frozen=True, slots=True)
class TensorType:
    shape: tuple[Dim, ...]
    dtype: str

    def __str__(self) -> str:
        if not self.shape:
            return self.dtype
        return f"Tensor[({', '.join(map(_spell, self.shape))}), {self.dtype}]"


@dataclass(frozen=True, slots=True)
class TupleType:
    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return spell_tuple([str(field) for field in self.fields])


@dataclass(frozen=True, slots=True)
class FuncType:
    params: tuple[Type, ...]
    returns: Type
    type_params: str = ""

    def __str__(self) -> str:
        return f"fn {self.type_params}({', '.join(map(str, self.params))}) -> {self.returns}"


@dataclass(frozen=True, slots=True)
class RefType:
    value: Type

    def __str__(self) -> str:
        return f"ref({self.value})"


@dataclass(frozen=True, slots=True)
class NamedType:
    """A data type such as ``List[int32]``, a type variable, or a type left in the metadata."""

    text: str

    def __str__(self) -> str:
        return self.text


Type = TensorType | TupleType | FuncType | RefType | NamedType


def spell_tuple(fields: list[str]) -> str:
    return f"({fields[0]},)" if len(fields) == 1 else f"({', '.join(fields)})"

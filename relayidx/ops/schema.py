"""The kinds of attribute, from which an operator's record declares its schema.

In a declaration, ``axis=Int()`` must be given, ``axis=Int(None)`` may be left unset, and a plain
``axis=1`` is short for ``axis=Int(1)``.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

NO_DEFAULT: Any = object()


@dataclass(frozen=True)
class AttributeKind:
    """What one attribute holds, and its default. The subclass is its kind.

    It is ``written`` if TVM's parser must find it in the text, even where it has that default.
    """

    default: Any = NO_DEFAULT
    _: KW_ONLY
    written: bool = False

    @property
    def is_required(self) -> bool:
        """Whether the text of a call must have it."""
        return self.written or self.default is NO_DEFAULT

    @property
    def is_unset(self) -> bool:
        """Whether its default is no value, but leaves the choice to the operator."""
        return self.default is None


class Bool(AttributeKind):
    """True or False."""


class Int(AttributeKind):
    """A whole number."""


class Float(AttributeKind):
    """A real number."""


@dataclass(frozen=True, kw_only=True)
class Str(AttributeKind):
    """A string, which is one of the ``choices`` if there are any."""

    choices: tuple[str, ...] = ()


class Code(AttributeKind):
    """A string in one of TVM's notations, which is empty if it is unset."""

    @property
    def is_unset(self) -> bool:
        return bool(self.default == "")


class DType(Code):
    """A data type, such as ``"float32"``."""


class Layout(Code):
    """A letter for each axis, such as ``"NCHW"``, or ``"NCHW4c"`` with a packed one."""


@dataclass(frozen=True, kw_only=True)
class NumberList(AttributeKind):
    """A list of ``length`` numbers, or of any length."""

    length: int | None = None

    def filled_with(self, number: float) -> list[float]:
        """The list that a single number stands for."""
        usual = len(self.default) if isinstance(self.default, list) else 0
        return [number] * (self.length or usual or 1)


class Ints(NumberList):
    """A list of whole numbers."""


class Floats(NumberList):
    """A list of real numbers."""


class Widths(AttributeKind):
    """The widths before and after each axis, such as ``[[0, 0], [1, 1]]``."""


class IntOrInts(AttributeKind):
    """A whole number or a list of them, where the two mean different things."""


class Opaque(AttributeKind):
    """Anything else, such as a device or an expression. Its default is passed on as it is."""

    @property
    def is_unset(self) -> bool:
        return False


_SCALARS: dict[type, type[AttributeKind]] = {bool: Bool, int: Int, float: Float, str: Str}
_LISTS: dict[type, type[NumberList]] = {int: Ints, float: Floats}


def kind_of(declared: Any) -> AttributeKind:
    """The kind that a declaration gives, or that its plain default implies."""
    if isinstance(declared, AttributeKind):
        return declared
    types = {*map(type, declared)} if isinstance(declared, list) else set()
    if len(types) == 1 and (kind := _LISTS.get(types.pop())):
        return kind(declared, length=len(declared))
    return _SCALARS.get(type(declared), Opaque)(declared)


def one_of(default: str, *others: str) -> Str:
    """A string with a few choices, of which the first is its default."""
    return Str(default, choices=(default, *others))


# Where Relax rounds a half to: TVM 0.19 away from zero, and the newest to an even number.
HALVES = one_of("", "even", "away")

"""Attributes as Python values, and the marks for those that a text does not hold."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any


class Era(Enum):
    """What a text shows of the TVM that printed it, on which some defaults depend."""

    OLD = auto()  # 0.7 or earlier.
    RECENT = auto()  # 0.9 or later.
    UNKNOWN = auto()


class Unknown(str):
    """A value that the text lacks, such as ``meta[runtime.BoxInt][0]`` or dots, as written."""

    __slots__ = ()


class Attributes(dict[str, Any]):
    """The attributes of a call or a function, by name.

    ``is_partial`` if whole attributes are cut or left in the metadata, so that an absent one need
    not have its default.
    """

    is_partial = False

    def is_known(self, key: str) -> bool:
        return not _holds_unknown(self[key]) if key in self else not self.is_partial


def _holds_unknown(value: Any) -> bool:
    return (
        any(map(_holds_unknown, value)) if isinstance(value, list) else isinstance(value, Unknown)
    )

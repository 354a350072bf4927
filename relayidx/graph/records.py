"""Results as the plain data of JSON."""

from __future__ import annotations

import math
from dataclasses import fields, is_dataclass
from typing import Any

from relayidx.graph.node import Node


def plain(value: Any) -> Any:
    """A value as dicts, lists, strings and numbers, which strict JSON can hold.

    A record becomes a dict of its public fields, a Node its key, and an infinity or NaN a string.
    """
    if value is None or isinstance(value, str | int):  # Most are, and a table has millions.
        return value
    if isinstance(value, Node):
        return value.key
    if is_dataclass(value):
        names = (field.name for field in fields(value) if not field.name.startswith("_"))
        return {name: plain(getattr(value, name)) for name in names}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

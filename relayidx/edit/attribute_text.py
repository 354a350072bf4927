"""The text of the attributes that an edit gives a call, in the one spelling that TVM reads."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.ops import BUILT_IN
from relayidx.ops.attribute_names import list_length, without_a_default
from relayidx.text.parser import split_attributes

_STRING_OR_BARE_FLOAT = re.compile(
    r'"(?:\\.|[^"])*"|(?<![\w.])(\d+(?:\.\d*|(?=e))(?:e[-+]?\d+)?)(?![\w.])'
)


def completed(op: str, text: str, place: Node) -> str:
    """A new call's attributes, with those that TVM cannot do without."""
    if op not in BUILT_IN:
        return text
    given = {each.key: each for each in split_attributes(text)}
    items = [_for_tvm(op, each.key, each.meaning, each.text) for each in given.values()]
    # TVM's parser wants these written, though its Python API has defaults for them.
    usual: dict[str, Any] = {
        "axes": None,
        "units": None,
        "roi": [0.0] * 2 * list_length(op, "size"),
    }
    if "begin" in given:
        usual["strides"] = [1] * np.size(given["begin"].meaning)
    for key in (each for each in without_a_default(op) if each not in given):
        if key not in usual:
            raise flow.error_at(place, f"at {place}, {op} needs the attribute `{key}`")
        items.append(f"{key}={spelled(usual[key])}")
    return ", ".join(items)


def _for_tvm(op: str, key: str, value: Any, text: str) -> str:
    """One number may stand for a list, and a float needs no suffix."""
    numbers = value if isinstance(value, list) else [value]
    if (length := list_length(op, key)) and len(numbers) == 1 and isinstance(numbers[0], int):
        return f"{key}={spelled(numbers * length)}"
    return _STRING_OR_BARE_FLOAT.sub(lambda found: found[0] + "f" * bool(found[1]), text)


def with_attributes(call: Node, values: Mapping[str, Any]) -> str:
    """The text of a call's attributes, with these ones set."""
    written = {text.partition("=")[0]: text for text in flow.written_attributes(call)}
    if call.attrs.is_partial:
        raise flow.error_at(call, f"the text does not give all the attributes of {call}")
    if not written.keys() <= call.attrs.keys():  # TVM has printed them as one reference.
        written, values = {}, {**call.attrs, **values}
    changed = {k: _for_tvm(call.op or "", k, v, f"{k}={spelled(v)}") for k, v in values.items()}
    return ", ".join((written | changed).values())


def spelled(value: Any) -> str:
    """The Relay for an attribute's value."""
    if isinstance(value, np.ndarray | np.generic):
        return spelled(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, str):
        return '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
    if isinstance(value, float):
        return f"{value!r}".removesuffix(".0") + "f" if not math.isnan(value) else "nanf"
    if value is None or isinstance(value, int):
        return str(value)
    raise RelayIdxError(f"an attribute cannot be a {type(value).__name__}")

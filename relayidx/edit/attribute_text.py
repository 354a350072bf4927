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
from relayidx.ir.attributes import Unknown
from relayidx.ops import BUILT_IN, record_of, schema
from relayidx.tensors import tvm_dtype
from relayidx.text.parser import split_attributes
from relayidx.text.values import Attribute
from relayidx.words import counted, shortened

SUFFIXES = {"float32": "", "float16": "16", "float64": "64", "int32": "", "int64": "i64"}
_FLOAT32_MAX = float(np.finfo("float32").max)  # TVM reads no larger number with a plain `f`.
_NEED_A_DTYPE = ("zeros", "ones", "one_hot", "shape_of", "ndarray_size")  # Or they give void.
_BOOLS = {"true": True, "false": False, 1: True, 0: False}
_NOTATIONS = {
    schema.DType: (
        r"(u?int\d+|float(16|32|64)|bfloat16|e\dm\d_float8|custom\[\w+\]\d+|bool)(x\d+)?",
        'a data type, such as "float32"',
    ),
    schema.Layout: (r"([A-Z]|\d+[a-z])+", 'a layout, such as "NCHW"'),
    schema.Str: (r'[^"\\\n]*', "a string"),
}
_PYTHONS_SPELLING = re.compile(
    r"""(?P<kept>"(?:\\.|[^"])*"|\w\(.*\))|'(?P<string>[^']*)'|\((?P<tuple>[^()]*?),?\s*\)(?!\w)"""
    r"|(?<![\w.])(?:(?P<float>\d+(?:\.\d*|(?=e))(?:e[-+]?\d+)?)|(?P<bool>true|false))(?![\w.])",
    re.IGNORECASE,
)


def completed(op: str, text: str, place: Node) -> str:
    """A new call's attributes, with those that TVM cannot do without."""
    given: dict[str, Attribute] = {}
    for each in split_attributes(text):
        if given.setdefault(each.key, each) is not each:
            raise flow.error_at(place, f"at {place}, {op} gets `{each.key}` twice")
    items = [_for_tvm(op, each, place) for each in given.values()]
    is_described = op in BUILT_IN and "meta" not in given
    for key, kind in record_of(op).attributes.items() if is_described else ():
        is_vital = key == "dtype" and op in _NEED_A_DTYPE
        is_copy = op == "arange" and key != "dtype"  # The editor writes those.
        if key in given or is_copy or not (kind.is_required or is_vital):
            continue
        if kind.default is not schema.NO_DEFAULT and not is_vital:
            items.append(f"{key}={spelled(kind.default)}")
        elif key == "strides" and "begin" in given:  # A slice takes every element.
            items.append(f"{key}={spelled([1] * np.size(given['begin'].meaning))}")
        else:
            raise flow.error_at(place, f"at {place}, {op} needs the attribute `{key}`")
    return ", ".join(items)


def with_attributes(call: Node, values: Mapping[str, Any]) -> str:
    """The text of a call's attributes, with these ones set."""
    written = {text.partition("=")[0]: text for text in flow.written_attributes(call)}
    if call.attrs.is_partial:
        raise flow.error_at(call, f"the text does not give all the attributes of {call}")
    if not written.keys() <= call.attrs.keys():  # TVM has printed them as one reference.
        written, values = {}, {**call.attrs, **values}
    for key, value in values.items():
        (attribute,) = split_attributes(f"{key}={spelled(value)}")
        written[key] = _for_tvm(call.op or "", attribute, call)
    return ", ".join(written.values())


def _for_tvm(op: str, attribute: Attribute, place: Node) -> str:
    """One attribute as TVM reads it. A value of another kind than the schema's is an error."""
    text, key, value = attribute
    kind = record_of(op).attributes.get(key) if op in BUILT_IN else None
    if re.search(r"[=\[ ](%|\.\.\.)", re.sub(r'".*?"', "", text)):
        raise flow.error_at(place, f"at {place}, `{shortened(text)}` gives {op} no value")
    if kind is None or isinstance(kind, schema.Opaque) or "meta[" in text:
        return _without_a_schema(text)
    if op == "qnn.simulated_dequantize" and value == "":  # TVM leaves its data type unset.
        return f'{key}=""'
    try:
        return f"{key}={spelled(_of_kind(kind, key, value))}"
    except ValueError as error:
        given = shortened(text.partition("=")[2])
        message = f"at {place}, the `{key}` of {op} is {error}, not {given}"
        raise flow.error_at(place, message) from None


def _of_kind(kind: schema.AttributeKind, key: str, value: Any) -> Any:
    """The value as an attribute of this kind holds it, or a ValueError with what it should be."""
    if value in (None, "") and kind.is_unset:
        return kind.default
    if isinstance(kind, schema.NumberList):
        return value if value in (None, []) and kind.written else _numbers(kind, key, value)
    if isinstance(kind, schema.Widths):
        pairs = value if isinstance(value, list) else [value]
        if all(isinstance(each, list) and [*map(type, each)] == [int, int] for each in pairs):
            return value
        raise ValueError("a list of pairs, such as [[0, 0], [1, 1]]")
    if isinstance(kind, schema.Bool):
        if isinstance(value, int | str) and value in _BOOLS:
            return _BOOLS[value]
        raise ValueError("True or False")
    if isinstance(kind, schema.Str) and kind.choices and value not in kind.choices:
        raise ValueError(f"one of {', '.join(map(spelled, kind.choices))}")
    if notation := _NOTATIONS.get(type(kind)):
        if isinstance(value, str) and re.fullmatch(notation[0], value):
            return value
        raise ValueError(notation[1])
    if isinstance(kind, schema.IntOrInts) and isinstance(value, list):
        return _numbers(schema.Ints(), key, value)
    is_real = isinstance(kind, schema.Float)
    if not _is_number(value, is_real):
        raise ValueError("a number" if is_real else "a whole number")
    return float(value) if is_real else value


def _numbers(kind: schema.NumberList, key: str, value: Any) -> list[float]:
    numbers = value if isinstance(value, list) else [value]
    is_real = isinstance(kind, schema.Floats)
    if not all(_is_number(each, is_real) for each in numbers):
        raise ValueError("a list of numbers" if is_real else "a list of whole numbers")
    # One number stands for all axes, but a list of blocks says how many axes there are.
    if len(numbers) == 1 and not (is_real or (key == "block_shape" and numbers is value)):
        numbers = kind.filled_with(numbers[0])
    if kind.length and len(numbers) != kind.length and (numbers or not kind.is_unset):
        raise ValueError(f"a list of {counted(kind.length, 'number')}")
    return [*map(float, numbers)] if is_real else numbers


def _is_number(value: Any, is_real: bool) -> bool:
    if type(value) is int:
        return -(2**63) < value < 2**63
    return is_real and type(value) is float and not math.isnan(value)


def _without_a_schema(text: str) -> str:
    """An attribute of a vendor's, with only Python's spellings changed into TVM's."""

    def changed(found: re.Match[str]) -> str:
        part = found[form := found.lastgroup or ""]
        if form == "tuple":
            return f"[{part}]"
        forms = {"string": spelled(part), "float": f"{part}f", "bool": part.capitalize()}
        return forms.get(form, part)

    while (new := _PYTHONS_SPELLING.sub(changed, text)) != text:  # Tuples nest.
        text = new
    return text


def spelled(value: Any) -> str:
    """The Relay for an attribute's value."""
    if isinstance(value, np.ndarray | np.generic):
        return spelled(value.tolist())
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return spelled(tvm_dtype(np.dtype(value)))
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(spelled, value))}]"
    if value is None or isinstance(value, int | Unknown):
        return str(value)
    if isinstance(value, str):
        return '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
    if isinstance(value, float):
        is_wide = _FLOAT32_MAX < abs(value) < math.inf
        return f"{value!r}".removesuffix(".0") + ("f64" if is_wide else "f")
    raise RelayIdxError(f"an attribute cannot be a {type(value).__name__}")


def spelled_attributes(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={spelled(value)}" for key, value in values.items())


def spelled_scalar(value: float, dtype: str) -> str:
    """The Relay for a number of this data type. One that has no literal is cast."""
    if dtype == "bool":
        return str(bool(value))
    text = spelled(float(value) if "float" in dtype else int(value))
    if dtype in SUFFIXES:
        return text.replace("f64", "f") + SUFFIXES[dtype]
    return f'cast({text}, dtype="{dtype}")'

"""Floats that TVM's printer has rounded to six digits. Each stands for all that rounds to it."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from functools import lru_cache

from relayidx.errors import counted
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node

_PRINTED_DIGITS = 6
# A person types 0.1 or 1e-05. A number with this many digits was almost surely longer once.
_TELLING_DIGITS = 5
_FLOAT = re.compile(r"(?<![\w.])-?(\d[\d.]{0,30})(?:e[-+]\d\d?)?f(?:64)?\b")


@lru_cache(maxsize=4096)
def doubt(literal: str) -> float:
    """How far the real number may be from a literal such as ``0.333333f``; 0 if it is exact."""
    if not 0 < _digits(literal) <= _PRINTED_DIGITS:
        return 0
    size = min(abs(float(literal.partition("f")[0])), 3e38)
    # A short binary fraction such as 0.5 or 127 is no accident, unless whole digits are missing.
    if size < 10**_PRINTED_DIGITS and struct.unpack("f", struct.pack("f", size))[0] == size:
        return 0
    return float(0.5 * 10 ** (math.floor(math.log10(size)) + 1 - _PRINTED_DIGITS))


def looks_rounded(literal: str) -> bool:
    """Whether digits were probably lost, and not merely may have been."""
    return _digits(literal) >= _TELLING_DIGITS and doubt(literal) > 0


def _digits(literal: str) -> int:
    found = _FLOAT.fullmatch(literal)
    is_number = found and found[1].count(".") < 2
    return len(found[1].replace(".", "").lstrip("0")) if found and is_number else 0


def is_rounded(node: Node) -> bool:
    """Whether it is a scalar whose real value may have more digits."""
    return node.kind == "constant" and doubt(str(node)) > 0


def attribute_doubts(call: Node) -> dict[str, float]:
    """The attributes that are one such number, each with its doubt."""
    pairs = (text.partition("=")[::2] for text in flow.written_attributes(call))
    return {key: doubt(value) for key, value in pairs if doubt(value)}


def rounded_numbers(module: Module) -> list[tuple[Node, str]]:
    """Each call with each of its scalars and attributes that looks rounded."""

    def literals(node: Node) -> Iterator[str]:
        yield from (str(each) for each in node.dependencies if each.kind == "constant")
        for text in flow.written_attributes(node) if node.kind == "call" else ():
            yield from (found[0] for found in _FLOAT.finditer(text))

    pairs = ((node, text) for node in module.walk() for text in literals(node))
    return [(node, text) for node, text in pairs if looks_rounded(text)]


def digit_notes(module: Module) -> list[str]:
    if not (numbers := rounded_numbers(module)):
        return []
    node, literal = numbers[0]
    return [
        f"TVM printed {counted(len(numbers), 'number')} with only six digits, such as {literal} in "
        f"{node}, so the values may not be the model's; relayidx.live.exact_text(mod) has all"
    ]

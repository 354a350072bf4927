"""The grammar's rules for types and attribute values: each gives a spelling and a meaning."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from lark import Token

from relayidx import limits
from relayidx.errors import LimitError
from relayidx.ir import types as ty
from relayidx.ir.attributes import Unknown
from relayidx.text.source import Source

_WORDS = {"True": True, "False": False, "None": None, "nullptr": None, "?": None}
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class Spelled(NamedTuple):
    """A type or a value as TVM spells it, with what it means and how deep it nests."""

    text: str
    meaning: Any
    depth: int = 0


class Attribute(NamedTuple):
    """One ``key=value`` of a call or a function."""

    text: str
    key: str
    meaning: Any


CUT = Attribute("...", "", None)  # Dots that stand for any number of attributes.


class CutValue(Unknown):
    """Dots where a value should be. More attributes may have followed."""

    __slots__ = ()


class MetaRef(Unknown):
    """``meta[runtime.BoxInt][0]`` where a value should be."""

    __slots__ = ()

    @property
    def is_number(self) -> bool:
        return self.startswith("meta[runtime.Box")


def scalar(text: str) -> tuple[bool | int | float, str] | None:
    """The value and dtype of a literal such as ``-3i64`` or ``1e-05f``."""
    if text in ("True", "False"):
        return text == "True", "bool"
    if len(text) > limits.NUMBER_LENGTH:
        return None
    if found := re.fullmatch(r"((?:u?int|float)\d+)\((.*)\)", text):  # int64(2)
        inner = scalar(found[2])
        return inner and (inner[0], found[1])
    if found := re.fullmatch(r"([-+]?\d+)(?:([iu])(\d*))?", text):
        value = int(found[1])
        bits = found[3] or (32 if found[2] or -(2**31) <= value < 2**31 else 64)
        return value, f"{'uint' if found[2] == 'u' else 'int'}{bits}"
    if found := re.fullmatch(r"([-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|inf|nan))(?:f(\d*))?", text):
        with suppress(ValueError):
            return float(found[1]), f"float{found[2] or 32}"
    return None


def _joined(parts: Iterable[Spelled | Attribute]) -> str:
    return ", ".join(part.text for part in parts)


def _meanings(parts: Iterable[Spelled]) -> list[Any]:
    return [part.meaning for part in parts]


class ValueRules:
    """The methods that Lark calls for the rules of types and values, named after those rules."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.position = 0  # Of the latest token; the lexer keeps it current.
        self.has_elided_type = False
        self.skipped_comments: list[tuple[int, int]] = []  # The start and the end of each.

    def _around(self, parts: Iterable[Spelled], text: str, meaning: Any) -> Spelled:
        depth = 1 + max((part.depth for part in parts), default=0)
        if depth > limits.TYPE_DEPTH:
            message = f"types and attribute values nest past the limit of {limits.TYPE_DEPTH}"
            raise self.source.error(self.position, message, LimitError)
        return Spelled(text, meaning, depth)

    def _listed(self, *parts: Spelled) -> tuple[Spelled, ...]:
        return parts

    types = entries = constructors = _listed

    def dims(self, *tokens: Token) -> tuple[ty.Dim, ...]:
        return tuple(map(self._dim, tokens))

    def _dim(self, token: Token) -> ty.Dim:
        number = scalar(token)
        if number is None or type(number[0]) is not int:
            return None if token == "?" else str(token)
        return ty.Int64(number[0]) if token.endswith("i64") else number[0]

    def tensor_type(self, shape: tuple[ty.Dim, ...], dtype: Token) -> Spelled:
        meaning = ty.TensorType(shape, str(dtype) or ty.VOID)
        return Spelled(str(meaning), meaning)

    def scalar_type(self, dtype: Token) -> Spelled:
        return self.tensor_type((), dtype)

    def tuple_type(self, fields: tuple[Spelled, ...]) -> Spelled:
        text = ty.spell_tuple([field.text for field in fields])
        return self._around(fields, text, ty.TupleType(tuple(_meanings(fields))))

    def function_type(self, generic: str, params: tuple[Spelled, ...], result: Spelled) -> Spelled:
        meaning = ty.FuncType(tuple(_meanings(params)), result.meaning, generic)
        text = f"fn {generic}({_joined(params)}) -> {result.text}"
        return self._around((*params, result), text, meaning)

    def ref_type(self, value: Spelled) -> Spelled:
        return self._around([value], f"ref({value.text})", ty.RefType(value.meaning))

    def applied_type(self, name: Token, args: tuple[Spelled, ...]) -> Spelled:
        text = f"{name}[{_joined(args)}]"
        return self._around(args, text, ty.NamedType(text))

    def named_type(self, name: Token) -> Spelled:
        self.has_elided_type |= name.type == "ELIDED_TYPE"
        return Spelled(str(name), ty.NamedType(str(name)))

    def type_parameters(self, names: tuple[Spelled, ...] = ()) -> str:
        return f"[{_joined(names)}]" if names else ""

    def type_constructor(self, name: Token, fields: tuple[Spelled, ...] = ()) -> str:
        return f"{name}({_joined(fields)})" if fields else str(name)

    def attributes(self, *items: Attribute | Token) -> tuple[Attribute, ...]:
        return tuple(item if isinstance(item, Attribute) else CUT for item in items)

    def attribute(self, key: Token, value: Spelled) -> Attribute:
        name = key[:-1].rstrip()
        return Attribute(f"{name}={value.text}", name, value.meaning)

    def meta_attributes(self, reference: Token) -> Attribute:
        return Attribute(str(reference), "meta", MetaRef(reference))

    def device(self, key: Token, value: Spelled) -> str:
        return self.attribute(key, value).text

    def word(self, token: Token) -> Spelled:
        text = str(token)
        if token.type == "META":
            return Spelled(text, MetaRef(text))
        number = scalar(text)
        return Spelled(text, number[0] if number else _WORDS.get(text, text))

    def unknown_value(self, token: Token) -> Spelled:
        return Spelled(str(token), (CutValue if token.type == "DOTS" else Unknown)(token))

    def string(self, token: Token) -> Spelled:
        def unescaped(escape: re.Match[bytes]) -> bytes:
            code, char = escape.groups()
            return bytes.fromhex(code.decode()) if code else _ESCAPES.get(char, char)

        written = token[1:-1].encode(errors="replace")
        data = re.sub(rb"\\x([0-9A-Fa-f]{2})|\\(.)", unescaped, written)
        return Spelled(str(token), data.decode(errors="replace"))

    def array(self, items: tuple[Spelled, ...]) -> Spelled:
        return self._around(items, f"[{_joined(items)}]", _meanings(items))

    def sequence(self, items: tuple[Spelled, ...]) -> Spelled:
        return self._around(items, f"({_joined(items)})", _meanings(items))

    def mapping(self, items: tuple[Spelled, ...]) -> Spelled:
        meanings = _meanings(items)
        pairs = all(isinstance(meaning, tuple) for meaning in meanings)
        return self._around(items, f"{{{_joined(items)}}}", dict(meanings) if pairs else meanings)

    def record(self, name: Token, items: tuple[Spelled, ...]) -> Spelled:
        text = f"{name}({_joined(items)})"
        return self._around(items, text, text)

    def cast(self, dtype: Token, value: Token) -> Spelled:
        meaning = self.word(value).meaning
        return Spelled(dtype + value, bool(meaning) if dtype == "(bool)" else meaning)

    def entry(self, key: Spelled, mark: str = "", value: Spelled | None = None) -> Spelled:
        if value is None:
            return key
        text = f"{key.text}{': ' if mark == ':' else '='}{value.text}"
        name = key.text if isinstance(key.meaning, list | dict) else key.meaning
        return Spelled(text, (name, value.meaning), max(key.depth, value.depth))

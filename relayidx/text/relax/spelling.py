"""Relax's types, attribute values and literals, in one spelling for every version of TVM.

Types and attributes get the text that Relay has for them, so that features read both alike.
"""

from __future__ import annotations

import ast
import json
import math
import re
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from relayidx.ir.types import Dim, NamedType, TensorType, TupleType, Type, long_dtype, spell_tuple
from relayidx.text.relax.syntax import Syntax, dotted

_NAMESPACE = re.compile(r"(?:tvm\.)?(?:R|relax(?:\.op)?|rx)\.")
_TIR_NUMBER = re.compile(r"T\.((?:u?int|b?float)\d+|bool)")
_TIR_CALL = re.compile(r"\bT\.int64\((-?\d+)\)")
_SYMBOL = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?![\w.=])")
_MOST_AXES = 64  # NumPy's limit.
_DEFAULT_DTYPES = {bool: "bool", int: "int32", float: "float32"}
UNKNOWN_DTYPE = "?"


class Literal(NamedTuple):
    """An operand that is written in place, with its ``value`` if that is a number or a shape."""

    text: str
    value: Any = None
    dtype: str = ""


class Code(str):
    """A value that is no number and no string, such as a symbolic size, by its text."""

    __slots__ = ()


def relax_name(node: ast.expr) -> str | None:
    """The ``nn.relu`` of ``R.nn.relu``; None for anything that is not in Relax's namespace."""
    found = _NAMESPACE.match(name := dotted(node))
    return name[found.end() :] if found else None


def argument(call: ast.Call, position: int, key: str) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == key)
    return next(iter(call.args[position : position + 1] or named), None)


class Spelling:
    """The meanings of the pieces of one dump. It collects the ``types`` and the ``symbols``."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self.types: dict[str, Type] = {}  # By their text in Relay.
        self.placed_types: dict[str, Type] = {}  # The same, with the devices of their tensors.
        self.symbols: set[str] = set()
        self._type_texts: dict[str, str] = {}

    # Types

    def type_text(self, node: ast.expr | None) -> str:
        if node is None or "..." in (written := self._syntax.text(node)):
            return ""
        if written not in self._type_texts:
            placed = self._type(node, keeps_device=True)
            self._type_texts[written] = text = str(placed)
            self.placed_types[text] = placed
            self.types[text] = self._type(node, keeps_device=False) if "vdevice" in text else placed
        return self._type_texts[written]

    def _type(self, node: ast.expr, keeps_device: bool) -> Type:
        head = node.func if isinstance(node, ast.Call) else node
        head = head.value if isinstance(head, ast.Subscript) else head
        name = relax_name(head) or dotted(head)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        if isinstance(node, ast.List | ast.Tuple):
            return TupleType(tuple(self._type(each, keeps_device) for each in node.elts))
        if name == "Tuple":
            is_listed = len(call.args) == 1 and isinstance(call.args[0], ast.List | ast.Tuple)
            return self._type(call.args[0] if is_listed else ast.Tuple(call.args), keeps_device)
        if name == "Tensor" and (tensor := self._tensor(call)):
            device = keeps_device and self.meaning(argument(call, 2, "vdevice"))
            return _placed(tensor, str(device)) if device else tensor
        if dtype := long_dtype(name):  # The pretty form.
            dims = _items(node.slice) if isinstance(node, ast.Subscript) else []
            return TensorType(tuple(map(self._dim, dims)), dtype)
        if name in ("Shape", "Prim"):
            self.symbols.update(_SYMBOL.findall(self._syntax.text(node)))
        text = ast.unparse(node).replace("R.Object", "R.Any").replace("'", '"')
        text = text.replace(':global"', '"')
        # A signature has its symbols in quotes, where a binding's type has none.
        return NamedType(text.replace('"', "") if name == "Shape" else text)

    def _tensor(self, call: ast.Call) -> TensorType | None:
        """None if not even its rank is known."""
        shape, dtype = argument(call, 0, "shape"), self.meaning(argument(call, 1, "dtype"))
        if isinstance(shape, ast.Call) and relax_name(shape.func) == "shape" and shape.args:
            shape = shape.args[0]
        if isinstance(shape, ast.Constant) and isinstance(shape.value, str):
            dtype = shape.value
        dtype = dtype if type(dtype) is str and dtype not in ("", "void") else UNKNOWN_DTYPE
        if isinstance(shape, ast.Tuple | ast.List):
            return TensorType(tuple(map(self._dim, shape.elts)), dtype)
        rank = self.meaning(argument(call, 3, "ndim"))
        return TensorType((None,) * rank, dtype) if rank in range(_MOST_AXES + 1) else None

    def _dim(self, node: ast.expr) -> Dim:
        """A size, or a symbol or an expression of symbols, be that in quotes or not."""
        meaning = self.meaning(node)
        if isinstance(meaning, int):
            return meaning if meaning >= 0 else None
        text = _TIR_CALL.sub(r"\1", str(meaning))
        self.symbols.update(re.findall(r"(?<![\w.])[A-Za-z_]\w*", text))
        return None if text == "_" else text

    # Values

    def meaning(self, node: ast.expr | None) -> Any:
        """A number, a string, a list or a dict. Anything else is Code."""
        match node:
            case None:
                return None
            case ast.Constant(value=str()):
                return self._syntax.string(node)
            case ast.Constant(value=None | bool() | int() | float()):
                return node.value
            case ast.List() | ast.Tuple():
                return [*map(self.meaning, node.elts)]
            case ast.Dict():
                keys = (str(self.meaning(key)) for key in node.keys)
                return dict(zip(keys, map(self.meaning, node.values), strict=True))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return -number
            case ast.Call(args=[inner]) if relax_name(node.func) in ("str", "dtype", "prim_value"):
                return self.meaning(inner)
            case ast.Call(args=[inner]) if found := _TIR_NUMBER.fullmatch(dotted(node.func)):
                return _number(self.meaning(inner), found[1])
        return Code(_TIR_CALL.sub(r"\1", ast.unparse(node)))

    def attributes(self, items: list[tuple[str, ast.expr]]) -> str:
        """The text of some attributes. An unset data type is None, as the newest TVM prints it."""
        meanings = ((key, self.meaning(node)) for key, node in items)
        return attributes_text(
            {key: None if each == "void" and "dtype" in key else each for key, each in meanings}
        )

    def literal(self, node: ast.expr) -> Literal:
        """A constant, a shape, or a plain value such as a number or a symbol."""
        name = relax_name(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Call) and name == "const":
            value = self.meaning(argument(node, 0, "value"))
            dtype = self.meaning(argument(node, 1, "dtype")) or _DEFAULT_DTYPES.get(type(value), "")
            value = _number(value, dtype)
            text = f'R.const({_shown(value)}, "{dtype}")'
            return Literal(text, None if isinstance(value, str) else value, dtype)
        if isinstance(node, ast.Call) and name == "shape" and node.args:
            dims = [-1 if e is None else e for e in map(self._dim, _items(node.args[0]))]
            return Literal(f"R.shape([{', '.join(map(str, dims))}])", dims, "int64")
        if isinstance(node, ast.Call) and name == "prim_value" and node.args:
            return self.literal(node.args[0])
        value = self.meaning(node)
        if name == "dtype":
            return Literal(f"R.dtype({python_text(value)})", value)
        head = dotted(node.func) if isinstance(node, ast.Call) else ""
        if isinstance(value, float) and head != "T.float64" and _TIR_NUMBER.fullmatch(head):
            return Literal(f"{head}({_shown(value)})", value, head[2:])
        dtype = {bool: "bool", int: "int64", float: "float64"}.get(type(value), "")
        return Literal(python_text(value), value, dtype)


def _placed(tensor: TensorType, device: str) -> NamedType:
    """The first device of a kind and the global scope may be written or left out."""
    device = device.removesuffix(":global")
    shape = spell_tuple(["_" if dim is None else str(dim) for dim in tensor.shape])
    dtype = "" if tensor.dtype == UNKNOWN_DTYPE else f', "{tensor.dtype}"'
    return NamedType(f'R.Tensor({shape}{dtype}, vdevice="{device}{"" if ":" in device else ":0"}")')


def _shown(value: Any) -> str:
    return python_text(value if _is_finite(value) else str(value))


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _number(value: Any, dtype: str) -> Any:
    """A float may be written as a whole number, and is in quotes if it is not finite."""
    if "float" in dtype and isinstance(value, int | str):
        with suppress(ValueError, OverflowError):
            return float(value)
    return value


def attributes_text(values: dict[str, Any]) -> str:
    keys = {key: re.sub(r"^(?=\d)|[^\w.]", "_", key) for key in values}
    return ", ".join(f"{keys[key]}={_written(e, in_relay=True)}" for key, e in values.items())


def python_text(value: Any) -> str:
    """A value as the pretty form writes it, and as ``Spelling.meaning`` reads it back."""
    return _written(value, in_relay=False)


def _written(value: Any, *, in_relay: bool) -> str:
    """A value's text. Relay's grammar wants Code in quotes, and spells an infinity otherwise."""
    part = partial(_written, in_relay=in_relay)
    if isinstance(value, list):
        return f"[{', '.join(map(part, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{part(k)}: {part(v)}' for k, v in value.items())}}}"
    if not _is_finite(value):
        return f"{value}f" if in_relay else f'T.float64("{value}")'
    if isinstance(value, Code) and (value == "..." or not in_relay):
        return value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _is_finite(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)

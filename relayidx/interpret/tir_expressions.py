"""The values of TIR's expressions, for all the iterations of a nest of loops at once.

Each loop variable is an array along its own axis, so an expression is a few calls of operators on
whole tensors. The caller makes those calls: it computes them, tapes them or converts them to ONNX.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from relayidx.ir.types import Dim, TensorType
from relayidx.ops.registry import run_op
from relayidx.tensors import numpy_dtype
from relayidx.text.relax.syntax import dotted
from relayidx.words import shortened

# Given an operator, its operands and its attributes, this gives the value of the call.
Emit = Callable[[str, list[Any], dict[str, Any]], Any]

SIGNS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "floor_mod", ast.USub: "negative",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal", ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.And: "logical_and", ast.Or: "logical_or", ast.Not: "logical_not", ast.Invert: "bitwise_not",
}  # fmt: skip
_SAME_NAME = """abs acos acosh asin asinh atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor
ceil cos cosh erf exp floor isfinite isinf isnan log log10 log2 rsqrt sigmoid sin sinh sqrt
tan tanh trunc"""
_INTRINSICS = {name: name for name in _SAME_NAME.split()} | {
    "max": "maximum", "min": "minimum", "fabs": "abs", "pow": "power",
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide",
    "truncdiv": "trunc_divide", "truncmod": "mod", "Mod": "mod", "fmod": "mod",
    "FloorDiv": "floor_divide", "floordiv": "floor_divide",
    "FloorMod": "floor_mod", "floormod": "floor_mod",
    "shift_left": "left_shift", "shift_right": "right_shift",
}  # fmt: skip
DTYPE = re.compile(r"(?:u?int|b?float)\d+|bool")
_BARE = {bool: "bool", int: "int32", float: "float32"}
_OPEN = "it computes with an open dim"


class OpaqueError(ValueError):
    """A TIR function is not one that can be evaluated. The argument says why."""


class Fixed(np.ndarray[Any, Any]):
    """An array that follows from the loops and the literals alone."""


class Open(NamedTuple):
    """The variable of a loop over an open dim, in an export. It can only index a whole axis."""

    dim: Dim
    axis: int


def fixed(value: Any, dtype: str = "") -> Any:
    return np.asarray(value, numpy_dtype(dtype) if dtype else None).view(Fixed)


def head_of(node: Any) -> str:
    """The ``max`` of ``T.max(a, b)``; empty for anything but a call of TIR's or of ``range``."""
    name = dotted(node.func) if isinstance(node, ast.Call) else ""
    return name.removeprefix("T.") if name.startswith("T.") or name == "range" else ""


def items_of(node: Any) -> list[Any]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _halves(function: ast.FunctionDef) -> str:
    """Where ``T.round`` takes a half. TVM renamed its blocks just before it changed that."""
    if any(head_of(each) == "block" for each in ast.walk(function)):
        return "away"
    return "even" if "s_tir=True" in ast.unparse(function.decorator_list[0]) else ""


def unknown(node: ast.AST) -> OpaqueError:
    return OpaqueError(f"it has `{shortened(ast.unparse(node).splitlines()[0], 60)}`")


def _runs_along(index: Any, axis: int) -> bool:
    """Whether an index depends on no data, and on no loop but one."""
    if isinstance(index, Open):
        return index.axis == axis
    return isinstance(index, Fixed) and index.size in (1, *index.shape[axis : axis + 1])


def _is_whole(index: Any, size: Dim) -> bool:
    """Whether such an index goes through all of its axis in order."""
    if isinstance(index, Open):
        return index.dim == size
    return index.size == size and np.array_equal(index.ravel(), np.arange(index.size))


class Frame:
    """The variables and buffers of one call of a TIR function, which expressions read."""

    def __init__(self, function: ast.FunctionDef, emit: Emit, type_of: Any) -> None:
        self.function, self.emit, self.type_of = function, emit, type_of
        self.scalars: dict[str, Any] = {}
        self.types: dict[str, TensorType] = {}
        self.buffers: dict[str, Any] = {}  # Those that are whole.
        self.extents: tuple[Any, ...] = ()  # Of the present nest of loops.
        self._taken: Any = True  # The iterations in which the present expression counts.
        self._is_index = False

    def size(self, node: ast.expr) -> Dim:
        if not isinstance(size := self.value(node), Fixed | Open):
            raise unknown(node)
        return size.dim if isinstance(size, Open) else max(int(size), 0)

    def whole(self, name: str) -> Any:
        if name not in self.buffers:
            raise OpaqueError(f"it needs {name} before all of that is written")
        return self.buffers[name]

    def indices(self, node: ast.expr) -> list[Any]:
        outer, self._is_index = self._is_index, True
        indices = [*map(self.value, items_of(node))]
        self._is_index = outer
        return indices

    def _load(self, name: str, indices: list[Any]) -> Any:
        value, shape = self.whole(name), self.types[name].shape
        is_aligned = all(_runs_along(index, axis) for axis, index in enumerate(indices))
        if len(shape) != len(self.extents) or not is_aligned:
            flat = self._flat(name, indices, shape)
            return self.emit("take", [value, flat], {"mode": "clip"}) if shape else value
        for axis, (index, size) in enumerate(zip(indices, shape, strict=True)):
            if not _is_whole(index, size):  # This needs no index for each element.
                places = self._flat(name, [index], [size]).ravel()
                value = self.emit("take", [value, places], {"axis": axis, "mode": "clip"})
        return value

    def scattered(self, name: str, indices: list[Any], value: Any) -> Any:
        """The buffer that the loops fill, if each iteration puts its value at these indices."""
        shape: Any = self.types[name].shape
        value = self._cast(value, self.types[name].dtype)
        if self.type_of(value).shape != self.extents:
            if not all(isinstance(each, int) for each in self.extents):
                raise OpaqueError(_OPEN)
            value = self.emit("broadcast_to", [value], {"shape": [*self.extents]})
        pairs = enumerate(zip(indices, shape, strict=True))
        is_in_order = all(_runs_along(e, axis) and _is_whole(e, size) for axis, (e, size) in pairs)
        if shape != self.extents or not is_in_order:
            flat = self._flat(name, indices, shape)
            if not isinstance(flat, Fixed):
                raise OpaqueError("where it writes depends on its data")
            flat = np.broadcast_to(flat, self.extents).ravel()
            order = np.argsort(flat)
            if not np.array_equal(flat[order], np.arange(math.prod(shape))):
                raise OpaqueError(f"it does not write each element of {name} once")
            value = self.emit("take", [value, fixed(order.reshape(shape))], {})
        return value

    def _flat(self, name: str, indices: list[Any], shape: Sequence[Dim]) -> Any:
        """The position of an element in a buffer. A side that is not taken may be outside."""
        flat = fixed(0, "int64")
        for index, size in zip(indices, shape, strict=True):
            if not isinstance(size, int):
                raise OpaqueError(_OPEN)
            if isinstance(index, np.ndarray):
                is_outside = (index < 0) | (index >= size)
                if is_outside.any() and (is_outside & self._taken).any():
                    raise OpaqueError(f"it indexes {name} out of bounds")
            flat = self._op("multiply", flat, fixed(size, "int64"))
            flat = self._op("add", flat, self._cast(index, "int64"))
        return flat

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(dim)):
                return self.value(ast.parse(dim, mode="eval").body)
            case ast.Constant(number) | ast.UnaryOp(ast.USub(), ast.Constant(number)):
                return fixed(ast.literal_eval(node), _BARE[type(number)])
            case ast.Name(name) if name in self.scalars:
                return self.scalars[name]
            case ast.Subscript(ast.Name(name), at):
                return self._load(name, self.indices(at))
            case ast.BinOp() if not any(isinstance(each, ast.Name) for each in ast.walk(node)):
                raise unknown(node)  # Python would compute it, by other rules.
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in SIGNS:
                return self._op(SIGNS[type(sign)], *self._alike(a, b))
            case ast.UnaryOp(sign, a) if type(sign) in SIGNS:
                return self._op(SIGNS[type(sign)], self.value(a))
            case ast.BoolOp(sign, values):
                return reduce(partial(self._op, SIGNS[type(sign)]), map(self.value, values))
            case ast.Call(args=operands, keywords=[]):
                return self._intrinsic(node, operands)
        raise unknown(node)

    def _intrinsic(self, node: ast.Call, operands: list[ast.expr]) -> Any:
        match name := head_of(node), operands:
            case "if_then_else" | "Select", [test, then, otherwise]:
                choice = self.value(test)
                sides = self._side(then, choice, True), self._side(otherwise, choice, False)
                return self._op("where", choice, *sides)
            case "Cast", [ast.Constant(str(dtype)), value]:
                return self._cast(self.value(value), dtype)
            case "nearbyint" | "round", [value]:
                halves = _halves(self.function) if name == "round" else "even"
                return self._op("R.round", self.value(value), halves=halves)
            case _, [ast.Constant() | ast.UnaryOp() as number] if DTYPE.fullmatch(name):
                return fixed((float if "float" in name else int)(ast.literal_eval(number)), name)
            case _ if name in _INTRINSICS:
                return self._op(_INTRINSICS[name], *self._alike(*operands))
        raise unknown(node)

    def _side(self, node: ast.expr, choice: Any, wanted: bool) -> Any:
        """One side of a choice. In an export, no iteration is known to take it."""
        outer = self._taken
        self._taken = outer & (choice == wanted) if isinstance(choice, np.ndarray) else False
        value = self.value(node)
        self._taken = outer
        return value

    def _alike(self, *nodes: ast.expr) -> list[Any]:
        """The operands of one operator. A bare integer gets the type of a wider partner."""
        values = [*map(self.value, nodes)]
        for at, dtype in enumerate(map(self.dtype, values[::-1])):
            match nodes[at]:
                case ast.Constant(int(number)) if "float" in dtype or dtype == "int64":
                    values[at] = fixed(number, dtype)
        return values

    def dtype(self, value: Any) -> str:
        if isinstance(value, Open):
            raise OpaqueError(_OPEN)
        return str(self.type_of(value).dtype)

    def _cast(self, value: Any, dtype: str) -> Any:
        return value if self.dtype(value) == dtype else self._op("cast", value, dtype=dtype)

    def _op(self, op: str, *operands: Any, **attrs: Any) -> Any:
        """One step. The caller sees those on data, and those that a device may round otherwise."""
        is_real = any("float" in each for each in (*map(self.dtype, operands), *attrs.values()))
        if (is_real and not self._is_index) or not all(isinstance(e, Fixed) for e in operands):
            return self.emit(op, [*operands], attrs)
        return fixed(run_op(op, operands, attrs))

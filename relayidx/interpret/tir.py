"""The value of a ``call_tir``, from the body of its function. The text is walked, and never run.

Each loop variable is an array along its own axis, so a statement is a few calls of operators on
whole tensors. The caller makes those calls: it computes them, tapes them or converts them to ONNX.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np

from relayidx.errors import ParseError
from relayidx.graph.node import Node, unwrap
from relayidx.interpret.symbols import with_sizes, with_symbols
from relayidx.interpret.type_algebra import contradict
from relayidx.interpret.values import leaves
from relayidx.ir.types import Dim, TensorType, TupleType, flattened
from relayidx.ops.arrays import require_moderate, type_of
from relayidx.ops.registry import MISFITS, run_op
from relayidx.tensors import numpy_dtype
from relayidx.text.relax.spelling import argument
from relayidx.text.relax.syntax import Syntax, dotted
from relayidx.text.source import Source
from relayidx.words import shortened

# Given an operator, its operands and its attributes, this gives the value of the call.
Emit = Callable[[str, list[Any], dict[str, Any]], Any]

CALLS = ("call_tir", "call_tir_with_grad")  # Those that write only their results.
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
_DTYPE = re.compile(r"(?:u?int|b?float)\d+|bool")
_REMARKS = ("func_attr", "reads", "writes", "block_attr", "sblock_attr")
_OPTIONS = {"dtype", "scope", "align", "offset_factor"}  # Strides or an offset would move elements.
_BARE = {bool: "bool", int: "int32", float: "float32"}
_OPEN = "it computes with an open dim"
_REDUCTION = re.compile(r'T\.(?:init|axis\.reduce|axis\.R)\(|T\.axis\.remap\("S*R')


class OpaqueError(ValueError):
    """A TIR function is not one that can be evaluated. The argument says why."""


class Fixed(np.ndarray[Any, Any]):
    """An array that follows from the loops and the literals alone."""


class _Open(NamedTuple):
    """The variable of a loop over an open dim, in an export. It can only index a whole axis."""

    dim: Dim
    axis: int


def tir_value(
    call: Node, operands: list[Any], sizes: Mapping[str, int], emit: Emit, type_of: Any = type_of
) -> Any:
    """The value of a ``call_tir``, given the ``sizes`` of its symbols; or else an OpaqueError."""
    result = with_symbols(call.type, sizes)
    texts = {each.name[1:]: each.value for each in unwrap(call)[0].listing.program.definitions}
    shape = str(call.attrs.get("tir_vars") or "[]").removeprefix("R.shape")
    try:
        walk = _Walk(_parsed(texts.get(call.symbol or "")), emit, type_of)
        if not all(isinstance(each, TensorType) for each in flattened(result)):
            raise OpaqueError("the type of its result is not known")
        dims = with_sizes([*map(ast.unparse, _items(ast.parse(shape, mode="eval").body))], sizes)
        with np.errstate(over="ignore"):  # A literal may be too large for its type.
            values = walk.outputs([*leaves(tuple(operands)), *flattened(result), *dims])
    except (*MISFITS, SyntaxError, RecursionError, ParseError) as error:
        why = error if isinstance(error, ValueError) else "its body is not understood"
        raise OpaqueError(f"the TIR function {call.symbol} is opaque: {why}") from None
    return tuple(values) if isinstance(result, TupleType) else values[0]


@lru_cache(256)
def _parsed(text: object) -> ast.FunctionDef:
    if not isinstance(text, str) or "prim_func" not in text.partition("def ")[0]:
        raise OpaqueError("the text does not have its TIR")
    if _REDUCTION.search(text):
        raise OpaqueError("it has a reduction")
    syntax = Syntax(Source(text))
    for each in ast.walk(function := cast(ast.FunctionDef, syntax.statements[0])):
        if isinstance(each, ast.Name | ast.arg):  # Two names may have been mended alike.
            setattr(each, "id" if isinstance(each, ast.Name) else "arg", syntax.name(each))
    return function


def _fixed(value: Any, dtype: str = "") -> Any:
    return np.asarray(value, numpy_dtype(dtype) if dtype else None).view(Fixed)


def _head(node: Any) -> str:
    """The ``max`` of ``T.max(a, b)``; empty for anything but a call of TIR's or of ``range``."""
    name = dotted(node.func) if isinstance(node, ast.Call) else ""
    return name.removeprefix("T.") if name.startswith("T.") or name == "range" else ""


def _items(node: Any) -> list[Any]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _halves(function: ast.FunctionDef) -> str:
    """Where ``T.round`` takes a half. TVM renamed its blocks just before it changed that."""
    if any(_head(each) == "block" for each in ast.walk(function)):
        return "away"
    return "even" if "s_tir=True" in ast.unparse(function.decorator_list[0]) else ""


def _unknown(node: ast.AST) -> OpaqueError:
    return OpaqueError(f"it has `{shortened(ast.unparse(node).splitlines()[0], 60)}`")


def _runs_along(index: Any, axis: int) -> bool:
    """Whether an index depends on no data, and on no loop but one."""
    if isinstance(index, _Open):
        return index.axis == axis
    return isinstance(index, Fixed) and index.size in (1, *index.shape[axis : axis + 1])


def _is_whole(index: Any, size: Dim) -> bool:
    """Whether such an index goes through all of its axis in order."""
    if isinstance(index, _Open):
        return index.dim == size
    return index.size == size and np.array_equal(index.ravel(), np.arange(index.size))


class _Walk:
    """One call of a TIR function."""

    def __init__(self, function: ast.FunctionDef, emit: Emit, type_of: Any) -> None:
        self._function, self._emit, self._type_of = function, emit, type_of
        self._scalars: dict[str, Any] = {}
        self._types: dict[str, TensorType] = {}
        self._buffers: dict[str, Any] = {}  # Those that are whole.
        self._written: dict[str, Any] = {}  # By the present nest of loops.
        self._extents: tuple[Any, ...] = ()
        self._taken: Any = True  # The iterations in which the present expression counts.
        self._is_index = False

    def outputs(self, given: list[Any]) -> list[Any]:
        """The values of those parameters for which a type is ``given``, and not a value."""
        forms: dict[str, Any] = {e.arg: (e.arg, e.annotation) for e in self._function.args.args}
        body, types = [], {}
        for line in self._function.body:
            match line:
                case ast.Assign([ast.Name(name)], ast.Call(f, [ast.Name(handle), *rest], options)):
                    if dotted(f) == "T.match_buffer":
                        forms[handle] = name, ast.Call(f, rest, options)
                        continue
            body.append(line)
        if len(given) != len(forms):
            raise OpaqueError("its parameters do not fit the call, or are folded")
        for (name, form), value in zip(forms.values(), given, strict=True):
            if not isinstance(form, ast.Call):
                self._scalars[name] = _fixed(value, dotted(form).removeprefix("T."))
                continue
            if not isinstance(value, TensorType):
                self._buffers[name], value = value, self._type_of(value)
            types[name] = form, value
            for dim, size in zip(_items(form.args[0]), value.shape, strict=False):
                if isinstance(dim, ast.Name):
                    known = _fixed(size, "int64") if isinstance(size, int) else _Open(size, -1)
                    self._scalars.setdefault(dim.id, known)
        for name, (form, type_) in types.items():
            if contradict(declared := self._declare(name, form), type_):
                raise OpaqueError(f"its {name} is {declared}, but the call has {type_}")
        results = [name for name in types if name not in self._buffers]
        self._statements(body)
        made = map(self._whole, results)
        return [self._emit("copy", [e], {}) if isinstance(e, Fixed) else e for e in made]

    def _declare(self, name: str, form: ast.Call) -> TensorType:
        if form.args[2:] or not _OPTIONS.issuperset(each.arg for each in form.keywords):
            raise _unknown(form)
        dtype = ast.literal_eval(argument(form, 1, "dtype") or "'float32'")
        self._types[name] = TensorType(tuple(map(self._size, _items(form.args[0]))), dtype)
        require_moderate(self._types[name])
        return self._types[name]

    def _size(self, node: ast.expr) -> Dim:
        if not isinstance(size := self._value(node), Fixed | _Open):
            raise _unknown(node)
        return size.dim if isinstance(size, _Open) else max(int(size), 0)

    def _whole(self, name: str) -> Any:
        if name not in self._buffers:
            raise OpaqueError(f"it needs {name} before all of that is written")
        return self._buffers[name]

    # Statements

    def _statements(self, lines: list[ast.stmt]) -> None:
        outer = dict(self._scalars)
        for line in lines:
            match line:
                case ast.For() if not self._extents:
                    self._nest(line)
                case ast.With([ast.withitem(call)]) if _head(call) in ("block", "sblock"):
                    self._statements(line.body)
                case ast.Assign([ast.Subscript(ast.Name(name), at)], value):
                    self._store(name, self._indices(at), self._value(value))
                case ast.Assign([target], value):
                    self._bind([each.id for each in _items(target)], value)
                case ast.AnnAssign(ast.Name(name), declared, ast.expr() as value):
                    self._bind([name], value)
                    if _DTYPE.findall(ast.unparse(declared)) != [self._dtype(self._scalars[name])]:
                        raise _unknown(line)
                case _ if not (isinstance(line, ast.Expr) and _head(line.value) in _REMARKS):
                    raise _unknown(line)
            if not self._extents:
                self._buffers, self._written = self._buffers | self._written, {}
        self._scalars = outer

    def _bind(self, names: list[str], node: Any) -> None:
        if _head(node).endswith("alloc_buffer") and not (self._extents or names[0] in self._types):
            self._declare(names[0], node)
        elif not all(_DTYPE.fullmatch(_head(e)) and not e.args for e in _items(node)):  # Symbols.
            if self._scalars.keys() & names:
                raise OpaqueError(f"it assigns to {names[0]} twice")
            is_axis = _head(node) in ("axis.remap", "axis.spatial", "axis.S")
            values = [*map(self._value, _items(node.args[1] if is_axis else node))]
            self._scalars.update(zip(names, values, strict=True))

    def _nest(self, loop: ast.For) -> None:
        """Run loops that hold nothing but each other, with all their iterations at once."""
        body: list[Any] = [loop]
        loops: dict[str, ast.expr] = {}
        while len(body) == 1 and isinstance(body[0], ast.For):
            names, call = [each.id for each in _items(body[0].target)], cast(Any, body[0].iter)
            is_plain = _head(call) in ("grid", "range", "serial") and not call.keywords
            if not is_plain or len(call.args) != len(names):
                raise _unknown(body[0])
            loops, body = loops | dict(zip(names, call.args, strict=True)), body[0].body
        self._extents, outer = tuple(map(self._size, loops.values())), dict(self._scalars)
        counts = tuple(max(e, 1) if isinstance(e, int) else 1 for e in self._extents)
        require_moderate(TensorType(counts, "int64"))
        for axis, (name, extent) in enumerate(loops.items()):
            self._scalars[name] = _Open(size := self._extents[axis], axis)
            if isinstance(size, int):
                places = np.arange(size).reshape([-1 if e == name else 1 for e in loops])
                self._scalars[name] = _fixed(places, self._dtype(self._value(extent)))
        self._statements(body)
        self._extents, self._scalars = (), outer

    def _store(self, name: str, indices: list[Any], value: Any) -> None:
        if name in self._buffers or name in self._written:
            raise OpaqueError(f"it writes {name}, which has a value already")
        shape: Any = self._types[name].shape
        value = self._cast(value, self._types[name].dtype)
        if self._type_of(value).shape != self._extents:
            if not all(isinstance(each, int) for each in self._extents):
                raise OpaqueError(_OPEN)
            value = self._emit("broadcast_to", [value], {"shape": [*self._extents]})
        pairs = enumerate(zip(indices, shape, strict=True))
        is_in_order = all(_runs_along(e, axis) and _is_whole(e, size) for axis, (e, size) in pairs)
        if shape != self._extents or not is_in_order:
            if not isinstance(flat := self._flat(name, indices, shape), Fixed):
                raise OpaqueError("where it writes depends on its data")
            order = np.argsort(flat := np.broadcast_to(flat, self._extents).ravel())
            if not np.array_equal(flat[order], np.arange(math.prod(shape))):
                raise OpaqueError(f"it does not write each element of {name} once")
            value = self._emit("take", [value, _fixed(order.reshape(shape))], {})
        self._written[name] = value

    # Expressions

    def _indices(self, node: ast.expr) -> list[Any]:
        outer, self._is_index = self._is_index, True
        indices, self._is_index = [*map(self._value, _items(node))], outer
        return indices

    def _load(self, name: str, indices: list[Any]) -> Any:
        value, shape = self._whole(name), self._types[name].shape
        if len(shape) != len(self._extents) or not all(map(_runs_along, indices, count())):
            flat = self._flat(name, indices, shape)
            return self._emit("take", [value, flat], {"mode": "clip"}) if shape else value
        for axis, (index, size) in enumerate(zip(indices, shape, strict=True)):
            if not _is_whole(index, size):  # This needs no index for each element.
                places = self._flat(name, [index], [size]).ravel()
                value = self._emit("take", [value, places], {"axis": axis, "mode": "clip"})
        return value

    def _flat(self, name: str, indices: list[Any], shape: Sequence[Dim]) -> Any:
        """The position of an element in a buffer. A side that is not taken may be outside."""
        flat = _fixed(0, "int64")
        for index, size in zip(indices, shape, strict=True):
            if not isinstance(size, int):
                raise OpaqueError(_OPEN)
            is_outside = isinstance(index, np.ndarray) and (index < 0) | (index >= size)
            if np.any(is_outside) and np.any(is_outside & self._taken):
                raise OpaqueError(f"it indexes {name} out of bounds")
            flat = self._op("multiply", flat, _fixed(size, "int64"))
            flat = self._op("add", flat, self._cast(index, "int64"))
        return flat

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(dim)):
                return self._value(ast.parse(dim, mode="eval").body)
            case ast.Constant(number) | ast.UnaryOp(ast.USub(), ast.Constant(number)):
                return _fixed(ast.literal_eval(node), _BARE[type(number)])
            case ast.Name(name) if name in self._scalars:
                return self._scalars[name]
            case ast.Subscript(ast.Name(name), at):
                return self._load(name, self._indices(at))
            case ast.BinOp() if not any(isinstance(each, ast.Name) for each in ast.walk(node)):
                raise _unknown(node)  # Python would compute it, by other rules.
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in SIGNS:
                return self._op(SIGNS[type(sign)], *self._alike(a, b))
            case ast.UnaryOp(sign, a) if type(sign) in SIGNS:
                return self._op(SIGNS[type(sign)], self._value(a))
            case ast.BoolOp(sign, values):
                return reduce(partial(self._op, SIGNS[type(sign)]), map(self._value, values))
            case ast.Call(args=operands, keywords=[]):
                return self._intrinsic(node, operands)
        raise _unknown(node)

    def _intrinsic(self, node: ast.Call, operands: list[ast.expr]) -> Any:
        match name := _head(node), operands:
            case "if_then_else" | "Select", [test, _, _]:
                choice, outer, sides = self._value(test), self._taken, []
                for side, wanted in zip(operands[1:], (True, False), strict=True):
                    self._taken = isinstance(choice, np.ndarray) and outer & (choice == wanted)
                    sides.append(self._value(side))
                self._taken = outer
                return self._op("where", choice, *sides)
            case "Cast", [ast.Constant(str(dtype)), value]:
                return self._cast(self._value(value), dtype)
            case "nearbyint" | "round", [value]:
                halves = _halves(self._function) if name == "round" else "even"
                return self._op("R.round", self._value(value), halves=halves)
            case _, [ast.Constant() | ast.UnaryOp() as number] if _DTYPE.fullmatch(name):
                return _fixed((float if "float" in name else int)(ast.literal_eval(number)), name)
            case _ if name in _INTRINSICS:
                return self._op(_INTRINSICS[name], *self._alike(*operands))
        raise _unknown(node)

    def _alike(self, *nodes: ast.expr) -> list[Any]:
        """The operands of one operator. A bare integer gets the type of a wider partner."""
        values = [*map(self._value, nodes)]
        for at, dtype in enumerate(map(self._dtype, values[::-1])):
            match nodes[at]:
                case ast.Constant(int(number)) if "float" in dtype or dtype == "int64":
                    values[at] = _fixed(number, dtype)
        return values

    def _dtype(self, value: Any) -> str:
        if isinstance(value, _Open):
            raise OpaqueError(_OPEN)
        return str(self._type_of(value).dtype)

    def _cast(self, value: Any, dtype: str) -> Any:
        return value if self._dtype(value) == dtype else self._op("cast", value, dtype=dtype)

    def _op(self, op: str, *operands: Any, **attrs: Any) -> Any:
        """One step. The caller sees those on data, and those that a device may round otherwise."""
        is_real = any("float" in each for each in (*map(self._dtype, operands), *attrs.values()))
        if (is_real and not self._is_index) or not all(isinstance(e, Fixed) for e in operands):
            return self._emit(op, [*operands], attrs)
        return _fixed(run_op(op, operands, attrs))

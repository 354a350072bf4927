"""The value of a ``call_tir``, from the body of its function. The text is walked, and never run.

Each loop variable is an array along its own axis, so a statement is a few calls of operators on
whole tensors. The caller makes those calls: it computes them, tapes them or converts them to ONNX.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph.node import Node, unwrap
from relayidx.interpret.type_algebra import contradict
from relayidx.ir.types import Dim, TensorType, TupleType, Type, flattened
from relayidx.ops import OpCall
from relayidx.ops.arrays import require_moderate, type_of
from relayidx.ops.registry import computed, ready_call
from relayidx.tensors import numpy_dtype
from relayidx.text.relax.syntax import Syntax, dotted
from relayidx.text.source import Source
from relayidx.words import shortened

# Given an operator, its operands and its attributes, this gives the value of the call.
Emit = Callable[[str, list[Any], dict[str, Any]], Any]

CALLS = ("call_tir", "call_tir_with_grad")  # Those that write only their results.
_SIGNS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "floor_mod", ast.USub: "negative",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
    ast.And: "logical_and", ast.Or: "logical_or", ast.Not: "logical_not",
}  # fmt: skip
_SAME_NAME = """abs acos acosh asin asinh atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor
ceil cos cosh erf exp floor isfinite isinf isnan log log10 log2 round rsqrt sigmoid sin sinh sqrt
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
    call: Node,
    operands: Sequence[Any],
    result: Type | None,
    emit: Emit,
    type_of: Callable[[Any], Any] = type_of,
) -> Any:
    """The value of a ``call_tir`` whose type is ``result``, or else an OpaqueError.

    The ``operands`` are its tensors, and then its ``tir_vars``.
    """
    texts = (
        e.value for e in unwrap(call)[0].listing.program.definitions if e.name[1:] == call.symbol
    )
    outputs = [each for each in flattened(result) if isinstance(each, TensorType)]
    try:
        if not isinstance(text := next(texts, None), str):
            raise OpaqueError("the text does not define it")
        if not outputs or len(outputs) != len(flattened(result)):
            raise OpaqueError("the type of its result is not known")
        walk = _Walk(*_parsed(text), emit, type_of)
        values = walk.outputs(operands, len(call.operands) - 1, outputs)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        why = error if isinstance(error, ValueError) else "its body is not understood"
        raise OpaqueError(f"the TIR function {call.symbol} is opaque: {why}") from None
    return tuple(values) if isinstance(result, TupleType) else values[0]


@lru_cache(256)
def _parsed(text: str) -> tuple[Syntax, ast.FunctionDef]:
    if _REDUCTION.search(text):
        raise OpaqueError("it has a reduction")
    try:
        (function,) = (syntax := Syntax(Source(text))).statements
    except RelayIdxError:
        raise OpaqueError("its body is not understood") from None
    if not isinstance(function, ast.FunctionDef) or "prim_func" not in text.partition("def ")[0]:
        raise OpaqueError("it is not written in TIR")
    return syntax, function


def _fixed(value: Any, dtype: Any = None) -> Any:
    return np.asarray(value, dtype).view(Fixed)


def _head(node: ast.AST) -> str:
    """The ``max`` of ``T.max(a, b)``; empty for anything but a call of TIR's or of ``range``."""
    name = dotted(node.func) if isinstance(node, ast.Call) else ""
    return name.removeprefix("T.") if name.startswith("T.") or name == "range" else ""


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


class _Walk:
    """One call of a TIR function."""

    def __init__(
        self, syntax: Syntax, function: ast.FunctionDef, emit: Emit, type_of: Callable[[Any], Any]
    ) -> None:
        self._syntax, self._function, self._emit, self._type_of = syntax, function, emit, type_of
        self._scalars: dict[str, Any] = {}
        self._types: dict[str, TensorType] = {}
        self._buffers: dict[str, Any] = {}  # Those that are whole.
        self._written: dict[str, Any] = {}  # By the present nest of loops.
        self._extents: tuple[Dim, ...] = ()
        self._taken: Any = True  # The iterations in which the present expression counts.
        self._is_index = False

    def outputs(self, operands: Sequence[Any], count: int, results: list[TensorType]) -> list[Any]:
        """The parameters are ``count`` operands, the results, and the other operands."""
        given, params = [*operands[:count], *results, *operands[count:]], self._function.args.args
        if len(given) != len(params):
            raise OpaqueError(f"it has {len(params)} parameters, and gets {len(given)}")
        values = dict(zip(map(self._syntax.name, params), given, strict=True))
        declared, body = (
            {self._syntax.name(e): (self._syntax.name(e), e.annotation) for e in params},
            [],
        )
        for line in self._function.body:
            match line:
                case ast.Assign(
                    [ast.Name() as name], ast.Call(args=[ast.Name() as handle, *rest]) as call
                ) if _head(call) == "match_buffer":
                    declared[self._syntax.name(handle)] = (
                        self._syntax.name(name),
                        ast.Call(call.func, rest, call.keywords),
                    )
                case _:
                    body.append(line)
        buffers = []
        for param, (name, form) in declared.items():
            if isinstance(form, ast.Call) and form.args:
                value = values[param]
                type_ = value if isinstance(value, TensorType) else self._type_of(value)
                buffers.append((name, form, type_, value))
                for dim, size in zip(_items(form.args[0]), type_.shape, strict=False):
                    if isinstance(dim, ast.Name) and (isinstance(size, int) or value is not type_):
                        known = _fixed(size, "int64") if isinstance(size, int) else _Open(size, -1)
                        self._scalars.setdefault(self._syntax.name(dim), known)
            else:
                self._scalars[name] = _fixed(values[param], numpy_dtype(dotted(form)[2:]))
        for name, form, type_, value in buffers:
            self._declare(name, form)
            if contradict(self._types[name], type_):
                raise OpaqueError(f"its {name} is {self._types[name]}, but the call has {type_}")
            if value is not type_:
                self._buffers[name] = value
        self._statements(body)
        made = (self._whole(name) for name, _, type_, value in buffers if value is type_)
        return [self._emit("copy", [e], {}) if isinstance(e, Fixed) else e for e in made]

    def _declare(self, name: str, form: ast.Call) -> None:
        options = {
            "dtype": "float32",
            **{e.arg: ast.literal_eval(e.value) for e in form.keywords if e.arg == "dtype"},
        }
        if form.args[2:] or any(
            e.arg not in ("dtype", "scope", "align", "offset_factor") for e in form.keywords
        ):
            raise self._unknown(form.args[-1] if form.args[2:] else form.keywords[-1])
        dtype = ast.literal_eval(form.args[1]) if form.args[1:] else options["dtype"]
        self._types[name] = TensorType(tuple(map(self._size, _items(form.args[0]))), dtype)
        require_moderate(self._types[name])

    def _size(self, node: ast.expr) -> Dim:
        size = self._value(node)
        return size.dim if isinstance(size, _Open) else self._known(size).__index__()

    def _known(self, value: Any) -> Any:
        if not isinstance(value, Fixed):
            raise OpaqueError("where it writes depends on its data, or on an open dim")
        return np.asarray(value)

    def _whole(self, name: str) -> Any:
        if name not in self._buffers:
            raise OpaqueError(f"it needs {name} before all of that is written")
        return self._buffers[name]

    def _unknown(self, node: Any) -> OpaqueError:
        return OpaqueError(f"it has `{shortened(self._syntax.text(node).splitlines()[0], 60)}`")

    # Statements

    def _statements(self, lines: list[ast.stmt]) -> None:
        for line in lines:
            match line:
                case ast.For() if not self._extents:
                    self._nest(line)
                case ast.With([ast.withitem(call)]) if _head(call) in ("block", "sblock"):
                    outer = dict(self._scalars)
                    self._statements(line.body)
                    self._scalars = outer
                case ast.Expr(call) if _head(call) in _REMARKS:
                    pass
                case ast.Assign([ast.Subscript(ast.Name() as name, at)], value):
                    self._store(self._syntax.name(name), self._indices(at), self._value(value))
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._bind([*map(self._syntax.name, _items(target))], value)
                case _:
                    raise self._unknown(line)
            if not self._extents:
                self._buffers, self._written = self._buffers | self._written, {}

    def _bind(self, names: list[str], node: ast.expr) -> None:
        match _head(node), node:
            case "alloc_buffer" | "sblock_alloc_buffer", ast.Call() if not self._extents:
                return self._declare(names[0], node)
            case "axis.remap", ast.Call(args=[ast.Constant(str(kinds)), loops]) if {*kinds} == {
                "S"
            }:
                values = _items(loops)
            case "axis.spatial" | "axis.S", ast.Call(args=[_, value]):
                values = [value]
            case _ if all(
                isinstance(e, ast.Call) and _DTYPE.fullmatch(_head(e)) and not e.args
                for e in _items(node)
            ):
                return None  # It declares symbols.
            case _:
                values = [node]
        return self._scalars.update([*zip(names, map(self._value, values), strict=True)])

    def _nest(self, loop: ast.For) -> None:
        """Run loops that hold nothing but each other, with all their iterations at once."""
        body: list[ast.stmt] = [loop]
        loops: list[tuple[ast.expr, ast.expr]] = []
        while len(body) == 1 and isinstance(each := body[0], ast.For):
            extents = each.iter.args if isinstance(each.iter, ast.Call) else []
            if _head(each.iter) not in ("grid", "range", "serial") or len(extents) != len(
                _items(each.target)
            ):
                raise self._unknown(each)
            loops += zip(_items(each.target), extents, strict=True)
            body = each.body
        self._extents, outer = tuple(self._size(extent) for _, extent in loops), dict(self._scalars)
        require_moderate(
            TensorType(tuple(e for e in self._extents if isinstance(e, int) and e > 0), "int64")
        )
        for axis, ((name, extent), size) in enumerate(zip(loops, self._extents, strict=True)):
            value: Any = _Open(size, axis)
            if isinstance(size, int):
                value = _fixed(self._along(axis, size), self._value(extent).dtype)
            self._scalars[self._syntax.name(name)] = value
        self._statements(body)
        self._extents, self._scalars = (), outer

    def _along(self, axis: int, size: int) -> Any:
        return np.arange(size).reshape(
            [-1 if at == axis else 1 for at in range(len(self._extents))]
        )

    def _is_whole_axis(self, index: Any, axis: int, size: Dim) -> bool:
        if isinstance(index, _Open) or not isinstance(size, int):
            return isinstance(index, _Open) and index == (size, axis)
        is_in_order = isinstance(index, Fixed) and index.size == size == self._extents[axis]
        return (
            is_in_order
            and (index == self._along(axis, size)).all()
            and (size == 1 or index.shape[axis] == size)
        )

    def _store(self, name: str, indices: list[Any], value: Any) -> None:
        if name in self._buffers or name in self._written:
            raise OpaqueError(f"it writes {name}, which has a value already")
        type_, places = self._types[name], [*zip(indices, self._types[name].shape, strict=True)]
        value = self._cast(value, type_.dtype)
        if self._type_of(value).shape != self._extents:
            value = self._emit("broadcast_to", [value], {"shape": [*map(int, self._extents)]})
        if type_.shape != self._extents or not all(
            self._is_whole_axis(e, at, n) for at, (e, n) in enumerate(places)
        ):
            flat = np.broadcast_to(self._known(self._flat(name, places)), self._extents).ravel()
            order = np.argsort(flat)
            if not np.array_equal(flat[order], np.arange(math.prod(type_.shape))):
                raise OpaqueError(f"it does not write each element of {name} once")
            value = self._take(value, _fixed(order.reshape(type_.shape)))
        self._written[name] = value

    # Expressions

    def _indices(self, node: ast.expr) -> list[Any]:
        outer, self._is_index = self._is_index, True
        indices = [*map(self._value, _items(node))]
        self._is_index = outer
        return indices

    def _load(self, name: str, indices: list[Any]) -> Any:
        value, places = self._whole(name), [*zip(indices, self._types[name].shape, strict=True)]
        is_by_axis = len(places) == len(self._extents) and all(
            index.axis == axis
            if isinstance(index, _Open)
            else isinstance(index, Fixed) and index.size in (1, *index.shape[axis : axis + 1])
            for axis, index in enumerate(indices)
        )
        if not is_by_axis:
            return self._take(value, self._flat(name, places)) if places else value
        for axis, (index, size) in enumerate(places):  # This needs no index for each element.
            if not self._is_whole_axis(index, axis, size):
                value = self._take(value, self._flat(name, [(index, size)]).ravel(), axis)
        return value

    def _take(self, value: Any, index: Any, axis: int | None = None) -> Any:
        return self._emit("take", [value, index], {"axis": axis, "mode": "clip"})

    def _flat(self, name: str, places: list[tuple[Any, Dim]]) -> Any:
        """The position of an element in a buffer. A side that is not taken may be outside."""
        flat = _fixed(0, "int64")
        for index, size in places:
            if not isinstance(size, int):
                raise OpaqueError("it computes with an open dim")
            if isinstance(index, np.ndarray) and np.any(
                ((index < 0) | (index >= size)) & self._taken
            ):
                raise OpaqueError(f"it indexes {name} out of bounds")
            flat = self._op(
                "add", self._op("multiply", flat, _fixed(size, "int64")), self._cast(index, "int64")
            )
        return flat

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(bool() | int() | float() as number) | ast.UnaryOp(
                ast.USub(), ast.Constant(number)
            ):
                dtype = {bool: "bool", int: "int32", float: "float32"}[type(number)]
                return _fixed(ast.literal_eval(node), dtype)
            case ast.Name() if self._syntax.name(node) in self._scalars:
                return self._scalars[self._syntax.name(node)]
            case ast.Subscript(ast.Name() as name, at):
                return self._load(self._syntax.name(name), self._indices(at))
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _SIGNS:
                return self._op(_SIGNS[type(sign)], *self._alike(a, b))
            case ast.UnaryOp(sign, a) if type(sign) in _SIGNS:
                return self._op(_SIGNS[type(sign)], self._value(a))
            case ast.BoolOp(sign, values):
                return reduce(
                    lambda a, b: self._op(_SIGNS[type(sign)], a, b), map(self._value, values)
                )
            case ast.Call(args=operands, keywords=[]):
                return self._intrinsic(node, operands)
        raise self._unknown(node)

    def _intrinsic(self, node: ast.Call, operands: list[ast.expr]) -> Any:
        match name := _head(node), operands:
            case "if_then_else" | "Select", [test, *sides]:
                choice, outer, values = self._value(test), self._taken, []
                for side, wanted in zip(sides, (True, False), strict=True):
                    self._taken = (
                        outer & (np.asarray(choice) == wanted)
                        if isinstance(choice, np.ndarray)
                        else False
                    )
                    values.append(self._value(side))
                self._taken = outer
                return self._op("where", choice, *values)
            case ("Cast", [ast.Constant(str(dtype)), value]) | (
                "cast",
                [value, ast.Constant(str(dtype))],
            ):
                return self._cast(self._value(value), dtype)
            case _, [ast.Constant() | ast.UnaryOp(_, ast.Constant()) as number] if _DTYPE.fullmatch(
                name
            ):
                with np.errstate(over="ignore"):
                    value = ast.literal_eval(number)
                    return _fixed(float(value) if "float" in name else value, numpy_dtype(name))
            case _, [_] | [_, _] if name in _INTRINSICS:
                return self._op(_INTRINSICS[name], *self._alike(*operands))
        raise self._unknown(node)

    def _alike(self, *nodes: ast.expr) -> list[Any]:
        """The operands of one operator. People leave the type of a number to its partner."""
        values = [*map(self._value, nodes)]
        for at in range(2 if len(nodes) == 2 else 0):
            if isinstance(bare := nodes[at], ast.Constant):
                dtype = self._dtype(values[1 - at])
                if "float" in dtype or (type(bare.value) is int and "int" in dtype):
                    values[at] = _fixed(bare.value, numpy_dtype(dtype))
        return values

    def _dtype(self, value: Any) -> str:
        if isinstance(value, _Open):
            raise OpaqueError("it computes with an open dim")
        return str(self._type_of(value).dtype)

    def _cast(self, value: Any, dtype: str) -> Any:
        return value if self._dtype(value) == dtype else self._op("cast", value, dtype=dtype)

    def _op(self, op: str, *operands: Any, **attrs: Any) -> Any:
        """One step. The caller sees those on data, and those that a device may round otherwise."""
        dtypes = {*map(self._dtype, operands)}
        if op == "round" and not (
            isinstance(x := operands[0], np.ndarray)
            and not np.any((np.abs(x) % 1 == 0.5) & self._taken)
        ):
            raise OpaqueError("versions of TVM round a tie differently")
        is_real = any("float" in each for each in (*dtypes, *attrs.values())) and not self._is_index
        if is_real or not all(isinstance(each, Fixed) for each in operands):
            return self._emit(op, [*operands], attrs)
        return _fixed(computed(step(op, operands, attrs)))


def step(op: str, operands: Sequence[Any], attrs: dict[str, Any]) -> OpCall:
    """The ready call for one step on arrays."""
    ready = ready_call(op, operands, attrs)
    ready.is_constant = lambda at: isinstance(operands[at], Fixed)
    return ready

"""The value of a ``call_tir``, from the body of its function. The text is walked, and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, cast

import numpy as np

from relayidx.errors import ParseError
from relayidx.graph.node import Node, unwrap
from relayidx.interpret.symbols import with_sizes, with_symbols
from relayidx.interpret.tir_expressions import (
    DTYPE,
    Emit,
    Fixed,
    Frame,
    OpaqueError,
    Open,
    fixed,
    head_of,
    items_of,
    unknown,
)
from relayidx.interpret.type_algebra import contradict
from relayidx.interpret.values import leaves
from relayidx.ir.types import TensorType, TupleType, flattened
from relayidx.ops.arrays import require_moderate, type_of
from relayidx.ops.registry import MISFITS
from relayidx.text.relax.spelling import argument
from relayidx.text.relax.syntax import Syntax, dotted
from relayidx.text.source import Source

CALLS = ("call_tir", "call_tir_with_grad")  # Those that write only their results.
_REMARKS = ("func_attr", "reads", "writes", "block_attr", "sblock_attr")
_OPTIONS = {"dtype", "scope", "align", "offset_factor"}  # Strides or an offset would move elements.
_REDUCTION = re.compile(r'T\.(?:init|axis\.reduce|axis\.R)\(|T\.axis\.remap\("S*R')


def tir_value(
    call: Node, operands: list[Any], sizes: Mapping[str, int], emit: Emit, type_of: Any = type_of
) -> Any:
    """The value of a ``call_tir``, given the ``sizes`` of its symbols; or else an OpaqueError."""
    result = with_symbols(call.type, sizes)
    texts = {each.name[1:]: each.value for each in unwrap(call)[0].listing.program.definitions}
    shape = str(call.attrs.get("tir_vars") or "[]").removeprefix("R.shape")
    try:
        walk = _Walk(Frame(_parsed(texts.get(call.symbol or "")), emit, type_of))
        if not all(isinstance(each, TensorType) for each in flattened(result)):
            raise OpaqueError("the type of its result is not known")
        dims = with_sizes([*map(ast.unparse, items_of(ast.parse(shape, mode="eval").body))], sizes)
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
    function = cast(ast.FunctionDef, syntax.statements[0])
    for each in ast.walk(function):  # Two names may have been mended alike.
        if isinstance(each, ast.Name):
            each.id = syntax.name(each)
        elif isinstance(each, ast.arg):
            each.arg = syntax.name(each)
    return function


class _Walk:
    """The statements of one call of a TIR function, which fill the buffers of its frame."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._written: dict[str, Any] = {}  # By the present nest of loops.

    def outputs(self, given: list[Any]) -> list[Any]:
        """The values of those parameters for which a type is ``given``, and not a value."""
        frame = self._frame
        forms: dict[str, Any] = {e.arg: (e.arg, e.annotation) for e in frame.function.args.args}
        body, types = [], {}
        for line in frame.function.body:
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
                frame.scalars[name] = fixed(value, dotted(form).removeprefix("T."))
                continue
            if not isinstance(value, TensorType):
                frame.buffers[name] = value
                value = frame.type_of(value)
            types[name] = form, value
            for dim, size in zip(items_of(form.args[0]), value.shape, strict=False):
                if isinstance(dim, ast.Name):
                    known = fixed(size, "int64") if isinstance(size, int) else Open(size, -1)
                    frame.scalars.setdefault(dim.id, known)
        for name, (form, type_) in types.items():
            if contradict(declared := self._declare(name, form), type_):
                raise OpaqueError(f"its {name} is {declared}, but the call has {type_}")
        results = [name for name in types if name not in frame.buffers]
        self._statements(body)
        made = map(frame.whole, results)
        return [frame.emit("copy", [e], {}) if isinstance(e, Fixed) else e for e in made]

    def _declare(self, name: str, form: ast.Call) -> TensorType:
        frame = self._frame
        if form.args[2:] or not _OPTIONS.issuperset(each.arg for each in form.keywords):
            raise unknown(form)
        dtype = ast.literal_eval(argument(form, 1, "dtype") or "'float32'")
        frame.types[name] = TensorType(tuple(map(frame.size, items_of(form.args[0]))), dtype)
        require_moderate(frame.types[name])
        return frame.types[name]

    def _statements(self, lines: list[ast.stmt]) -> None:
        frame = self._frame
        outer = dict(frame.scalars)
        for line in lines:
            match line:
                case ast.For() if not frame.extents:
                    self._nest(line)
                case ast.With([ast.withitem(call)]) if head_of(call) in ("block", "sblock"):
                    self._statements(line.body)
                case ast.Assign([ast.Subscript(ast.Name(name), at)], value):
                    self._store(name, frame.indices(at), frame.value(value))
                case ast.Assign([target], value):
                    self._bind([each.id for each in items_of(target)], value)
                case ast.AnnAssign(ast.Name(name), declared, ast.expr() as value):
                    self._bind([name], value)
                    if DTYPE.findall(ast.unparse(declared)) != [frame.dtype(frame.scalars[name])]:
                        raise unknown(line)
                case ast.Expr(call) if head_of(call) in _REMARKS:
                    pass
                case _:
                    raise unknown(line)
            if not frame.extents:
                frame.buffers, self._written = frame.buffers | self._written, {}
        frame.scalars = outer

    def _bind(self, names: list[str], node: Any) -> None:
        frame = self._frame
        is_buffer = head_of(node).endswith("alloc_buffer")
        are_symbols = all(DTYPE.fullmatch(head_of(e)) and not e.args for e in items_of(node))
        if is_buffer and not (frame.extents or names[0] in frame.types):
            self._declare(names[0], node)
        elif not are_symbols:
            if frame.scalars.keys() & names:
                raise OpaqueError(f"it assigns to {names[0]} twice")
            is_axis = head_of(node) in ("axis.remap", "axis.spatial", "axis.S")
            values = [*map(frame.value, items_of(node.args[1] if is_axis else node))]
            frame.scalars.update(zip(names, values, strict=True))

    def _nest(self, loop: ast.For) -> None:
        """Run loops that hold nothing but each other, with all their iterations at once."""
        frame = self._frame
        body: list[Any] = [loop]
        loops: dict[str, ast.expr] = {}
        while len(body) == 1 and isinstance(body[0], ast.For):
            names, call = [each.id for each in items_of(body[0].target)], cast(Any, body[0].iter)
            is_plain = head_of(call) in ("grid", "range", "serial") and not call.keywords
            if not is_plain or len(call.args) != len(names):
                raise unknown(body[0])
            loops, body = loops | dict(zip(names, call.args, strict=True)), body[0].body
        frame.extents, outer = tuple(map(frame.size, loops.values())), dict(frame.scalars)
        counts = tuple(max(e, 1) if isinstance(e, int) else 1 for e in frame.extents)
        require_moderate(TensorType(counts, "int64"))
        for axis, (name, extent) in enumerate(loops.items()):
            if isinstance(size := frame.extents[axis], int):
                places = np.arange(size).reshape([-1 if e == name else 1 for e in loops])
                frame.scalars[name] = fixed(places, frame.dtype(frame.value(extent)))
            else:
                frame.scalars[name] = Open(size, axis)
        self._statements(body)
        frame.extents, frame.scalars = (), outer

    def _store(self, name: str, indices: list[Any], value: Any) -> None:
        if name in self._frame.buffers or name in self._written:
            raise OpaqueError(f"it writes {name}, which has a value already")
        self._written[name] = self._frame.scattered(name, indices, value)

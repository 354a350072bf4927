"""Indices of TVM's live objects. This module alone needs TVM: any version or fork with Relay."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from relayidx import Module, RelayIdxError, debug, parse
from relayidx.interpret.feed import conformed

__all__ = ["Numbers", "capture", "exact_text", "fused_text", "number", "register", "run", "stamp"]


class _NeedsTvmError(RelayIdxError, ImportError):
    pass


try:
    import tvm
    from tvm import relay
except ImportError as error:
    raise _NeedsTvmError(
        f"relayidx.live needs a TVM that has Relay (0.19 or earlier, or a fork): {error}. "
        "The rest of relayidx works from printed text."
    ) from error

_NUMBERED = (
    *(relay.Call, relay.Tuple, relay.TupleGetItem, relay.Function, relay.If, relay.Let),
    *(relay.Match, relay.RefCreate, relay.RefRead, relay.RefWrite),
)
_FLOAT = re.compile(r'/\*.*?\*/|"[^"\n]*"|(?<![\w.%@])(-?[\d.]+(?:e[-+]\d+)?)f(64)?\b(?:<(\d+)>)?')


class Numbers:
    """The numbers that TVM prints for one module. A pass makes new nodes, which have none."""

    def __init__(self, mod: Any) -> None:
        if not hasattr(mod, "astext"):
            raise RelayIdxError(f"expected a TVM module or expression, not {type(mod).__name__}")
        self._mod = mod
        self._marked, self._exprs = _marked(mod)
        self._indices = {expr: index for index, expr in self._exprs.items()}

    @cached_property
    def module(self) -> Module:
        """The printed module, for every other query."""
        return parse(self._mod.astext())

    def index_of(self, expr: Any) -> int | None:
        """The index of a live object; None if it is printed without one, or is a copy."""
        return self._indices.get(expr)

    def expr(self, index: int | str) -> Any:
        """The live object that is printed as ``%index``."""
        node = self._marked[index]
        if node.index is None:
            raise RelayIdxError(f"{index} has no index")
        return self._exprs[node.index]

    def args_of(self, call: Any) -> list[int]:
        """As ``Module.args_of``, for a live call of this module, numbered or not."""
        if (index := self.index_of(call)) is not None:
            return self._marked.args_of(index)
        if not isinstance(call, relay.Call) or call not in self._calls:
            raise RelayIdxError(
                "this is not a call in the numbered module; a pass or a code generator gets "
                "copies, so look the call up by its global_symbol"
            )
        return [index for index in map(self.index_of, call.args) if index is not None]

    @cached_property
    def _calls(self) -> set[Any]:
        return {expr for expr in _postorder(self._mod) if isinstance(expr, relay.Call)}


def _marked(mod: Any) -> tuple[Module, dict[int | None, Any]]:
    """The printed module, and the live object of each index.

    TVM's own printer tells which object is which, so this holds on any fork.
    """
    marked: list[Any] = []

    def mark(expr: Any) -> str:
        if not isinstance(expr, _NUMBERED):
            return ""
        marked.append(expr)
        return f" /* span={len(marked) - 1}:0:0 */"

    printed = parse(mod.astext(show_meta_data=False, annotate=mark))
    return printed, {node.index: marked[int(node.span or "")] for node in printed}


def number(mod: Any) -> Numbers:
    """The numbers that ``print(mod)`` shows, for a live module or expression."""
    return Numbers(mod)


def register(mod: Any) -> Numbers:
    """Register the packed functions ``relayidx.index_of`` and ``relayidx.args_of_symbol``."""
    numbers, (printed, _) = Numbers(mod), _marked(mod)

    def index_of(expr: Any) -> int:
        index = numbers.index_of(expr)
        return -1 if index is None else index

    def args_of_symbol(symbol: str) -> Any:
        calls = [call for call in printed.calls_to(str(symbol)) if call.symbol == symbol]
        if len(calls) != 1:
            raise RelayIdxError(f"{symbol} is called {len(calls)} times, not once")
        return tvm.runtime.ShapeTuple(calls[0].args)

    tvm.register_func("relayidx.index_of", index_of, override=True)
    tvm.register_func("relayidx.args_of_symbol", args_of_symbol, override=True)
    return numbers


def stamp(mod: Any) -> Any:
    """A copy whose spans are ``idx12`` and ``idxresult``; they outlive fusion."""
    numbers, whole = Numbers(mod), _as_module(mod)
    result = _lets_and_result(whole["main"])[1] if "main" in _functions(whole) else None

    class Stamper(relay.ExprMutator):  # type: ignore[misc]
        def visit(self, expr: Any) -> Any:
            if expr not in self.memo_map:
                index = numbers.index_of(expr)
                name = f"idx{index}" if index is not None else "idxresult" if expr == result else ""
                rebuilt = super().visit(expr)
                self.memo_map[expr] = _with_span(rebuilt, name) if name else rebuilt
            return self.memo_map[expr]

    stamper = Stamper()
    for expr in _postorder(whole):  # Leaves first, or a deep model overflows Python's stack.
        stamper.visit(expr)
    stamped = _copy(whole)
    for name, function in _functions(whole).items():
        stamped.update_func(stamped.get_global_var(name), stamper.visit(function))
    return stamped


def _with_span(expr: Any, name: str) -> Any:
    span = tvm.ir.Span(tvm.ir.SourceName(name), 0, 0, 0, 0)
    if isinstance(expr, relay.Call):
        return relay.Call(expr.op, expr.args, expr.attrs, expr.type_args, span)
    if isinstance(expr, relay.Tuple):
        return relay.Tuple(expr.fields, span)
    if isinstance(expr, relay.TupleGetItem):
        with suppress(TypeError):  # On some forks it takes no span.
            return relay.TupleGetItem(expr.tuple_value, expr.index, span)
    return expr


def _copy(mod: Any) -> Any:
    """On older TVMs, Python cannot give a module attributes."""
    takes_attrs = "attrs" in inspect.signature(tvm.IRModule.__init__).parameters
    return tvm.IRModule(
        dict(mod.functions), mod.type_definitions, *[mod.attrs] if takes_attrs else []
    )


def capture(
    mod: Any,
    inputs: Mapping[str, Any],
    *,
    params: Mapping[str, Any] | None = None,
    indices: Iterable[int | str] | None = None,
    target: Any = "llvm",
) -> dict[Any, Any]:
    """Run the model and return arrays by index; by default those of every top-level tensor.

    ``"result"`` may be among the ``indices``. It works on the live objects, since text rounds
    float scalars to six digits.
    """
    (printed, exprs), whole = _marked(mod), _as_module(mod)
    main = whole["main"]
    wanted: list[int | str] = []
    if indices is None:
        wanted += _top_level_tensors(mod, printed)
    else:
        wanted += [_top_level_index(printed, each) for each in indices]
    if not wanted:
        return {}
    result = _lets_and_result(main)[1]
    body = relay.Tuple([exprs[key] if isinstance(key, int) else result for key in wanted])
    for let in reversed(_lets_and_result(main)[0]):
        body = relay.Let(let.var, let.value, body)
    function = relay.Function(main.params, body)
    if params:
        function = relay.build_module.bind_params_by_name(function, dict(params))
    names = [var.name_hint for var in function.params]
    if missing := [name for name in names if name not in inputs]:
        raise RelayIdxError(f"no value was given for the inputs {', '.join(missing)}")
    tapped = _copy(whole)
    tapped.update_func(tapped.get_global_var("main"), function)
    tapped = relay.transform.InferType()(tapped)
    flow = any(isinstance(e, relay.If | relay.Let | relay.Match) for e in _postorder(tapped))
    kind = "vm" if flow or relay.ty.is_dynamic(tapped["main"].checked_type) else "graph"
    device = _device(target)
    with tvm.transform.PassContext(opt_level=1):  # Higher levels rewrite the arithmetic.
        values = relay.create_executor(kind, tapped, device, target).evaluate()(
            *map(inputs.get, names)
        )
    return {index: _arrays(value) for index, value in zip(wanted, values, strict=True)}


def run(
    mod: Any,
    inputs: Mapping[str, Any],
    params: Mapping[str, Any] | None = None,
    target: Any = "llvm",
) -> debug.Run:
    """A run by TVM, for ``debug.compare``: the inputs, every top-level tensor and the result."""
    given = {**(params or {}), **inputs}
    indices: list[int | str] = [*_top_level_tensors(mod, _marked(mod)[0]), "result"]
    values = capture(mod, inputs, params=params, indices=indices, target=target)
    module = parse(exact_text(mod))
    variables = zip(_as_module(mod)["main"].params, module.main.params, strict=True)
    for var, param in variables:
        if var.name_hint in given:
            values[param.key] = conformed(given[var.name_hint], param.type, param)
    return debug.load_run(module, values)


def _device(target: Any) -> Any:
    target = tvm.target.Target(target)
    if hasattr(target, "get_target_device_type"):
        return tvm.device(target.get_target_device_type())
    return tvm.device(target.kind.device_type)  # As older TVMs have it.


def _top_level_index(printed: Module, reference: int | str) -> int | str:
    if reference == "result":
        return reference
    node = printed[reference]
    if node.kind == "function":
        raise RelayIdxError(f"{node} is a function, not a value; choose a call of it")
    if node.owner and node.owner is not printed.main:
        place = f"the {node.owner.kind} {node.owner}"
        raise RelayIdxError(f"{node} is inside {place}, where it may run many times or never")
    if node.index is None:
        raise RelayIdxError(f"{reference} has no index")
    return node.index


def _top_level_tensors(mod: Any, printed: Module) -> list[int]:
    typed = relay.transform.InferType()(_as_module(mod))
    retyped, exprs = _marked(typed if isinstance(mod, tvm.IRModule) else typed["main"])

    def wiring(module: Module) -> list[object]:
        return [(node.kind, node.op, node.args) for node in module]

    if wiring(retyped) != wiring(printed):
        raise RelayIdxError("type inference renumbers this module; run InferType on it first")
    top = (index for index in printed.indices if printed[index].owner is printed.main)
    return [index for index in top if isinstance(exprs[index].checked_type, relay.TensorType)]


def _arrays(value: Any) -> Any:
    return value.numpy() if hasattr(value, "numpy") else tuple(map(_arrays, value))


def exact_text(mod: Any, *, show_meta_data: bool = True) -> str:
    """``mod.astext()``, with all the digits of each float scalar; TVM prints only six."""
    scalars: list[Any] = []

    def mark(expr: Any) -> str:
        if not (isinstance(expr, relay.Constant) and not expr.data.shape):
            return ""
        scalars.append(expr.data.numpy())
        return f"<{len(scalars) - 1}>"

    text, gap, metadata = str(mod.astext(show_meta_data=show_meta_data)).partition("\n#[metadata]")
    marks = (
        found[3]
        for found in _FLOAT.finditer(mod.astext(show_meta_data=False, annotate=mark))
        if found[1]
    )

    def in_full(found: re.Match[str]) -> str:
        if not found[1] or (slot := next(marks)) is None:  # A comment, a string or an attribute.
            return found[0]
        value = float(scalars[int(slot)])
        return f"{value!r}f64" if found[2] else f"{value:.9g}f"

    return _FLOAT.sub(in_full, text) + gap + metadata


def fused_text(lib: Any) -> str:
    """The fused text from which the graph JSON of ``lib = relay.build(...)`` was made."""
    try:
        (function,) = lib.function_metadata["__tvm_main__"].relay_primfuncs.values()
    except (AttributeError, KeyError, ValueError, tvm.TVMError):
        raise RelayIdxError("expected what relay.build returns for the graph executor") from None
    return str(tvm.IRModule({"main": function}).astext(show_meta_data=False))


def _as_module(mod: Any) -> Any:
    if isinstance(mod, tvm.IRModule):
        return mod
    is_function = isinstance(mod, relay.Function)
    return tvm.IRModule(
        {"main": mod if is_function else relay.Function(relay.analysis.free_vars(mod), mod)}
    )


def _functions(mod: Any) -> dict[str, Any]:
    return {var.name_hint: f for var, f in mod.functions.items() if isinstance(f, relay.Function)}


def _postorder(mod: Any) -> list[Any]:
    found: list[Any] = []
    for root in _functions(mod).values() if isinstance(mod, tvm.IRModule) else [mod]:
        relay.analysis.post_order_visit(root, found.append)
    return found


def _lets_and_result(function: Any) -> tuple[list[Any], Any]:
    lets, body = [], function.body
    while isinstance(body, relay.Let):
        lets.append(body)
        body = body.body
    return lets, body

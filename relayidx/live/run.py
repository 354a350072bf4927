"""Values by index or by printed name, computed by TVM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tvm

from relayidx import Module, Reference, RelayIdxError, Run, debug, parse
from relayidx.graph.module import hides_makers, require_makers, several
from relayidx.interpret.feed import conformed
from relayidx.live import relax_vm
from relayidx.live.names import named
from relayidx.live.numbers import marked
from relayidx.live.objects import (
    as_module,
    device_of,
    is_relax,
    lets_and_result,
    needs_the_vm,
    relay,
    with_functions,
)
from relayidx.live.text import exact_text
from relayidx.tensors import is_narrow_float, to_bits, to_numpy, tvm_dtype
from relayidx.words import comma_list


def capture(
    mod: Any,
    inputs: Mapping[str, Any],
    *,
    params: Mapping[str, Any] | None = None,
    indices: Iterable[int | str] | None = None,
    target: Any = "llvm",
) -> dict[Any, Any]:
    """Build and run a model with TVM, and keep the values of its nodes.

    Args:
        mod: A module of TVM.
        inputs, params: Arrays by name. For Relax, ``params`` may be what ``detach_params`` gives.
        indices: The nodes, which may include ``"result"``; by default, every top-level tensor.
        target: TVM's target.

    Returns:
        The arrays by index. Relax has them by printed name, with its tuples and shapes.

    >>> live.capture(mod, {"x": np.float32([-1, 2])})
    {0: array([1., 2.], dtype=float32)}
    """
    if is_relax(mod):
        return _of_relax(mod, inputs, params or {}, indices, target)[2]
    (printed, exprs), whole = marked(mod), as_module(mod)
    main = whole["main"]
    if indices is None:
        indices = _top_level_tensors(mod, printed)
    wanted = [_top_level_index(printed, each) for each in several(indices)]
    if not wanted:
        return {}
    lets, result = lets_and_result(main)
    body = relay.Tuple([exprs[key] if isinstance(key, int) else result for key in wanted])
    for let in reversed(lets):
        body = relay.Let(let.var, let.value, body)
    function = relay.Function(main.params, body)
    if params:
        weights = {name: _for_tvm(value) for name, value in params.items()}
        function = relay.build_module.bind_params_by_name(function, weights)
    names = [var.name_hint for var in function.params]
    if missing := [name for name in names if name not in inputs]:
        raise RelayIdxError(f"no value was given for the inputs {comma_list(missing, 200)}")
    tapped = relay.transform.InferType()(with_functions(whole, {"main": function}))
    kind, device = "vm" if needs_the_vm(tapped) else "graph", device_of(target)
    with tvm.transform.PassContext(opt_level=1):  # Higher levels rewrite the arithmetic.
        values = relay.create_executor(kind, tapped, device, target).evaluate()(
            *(_for_tvm(inputs[name]) for name in names)
        )
    return {index: arrays_of(value) for index, value in zip(wanted, values, strict=True)}


def run(
    mod: Any,
    inputs: Mapping[str, Any],
    params: Mapping[str, Any] | None = None,
    target: Any = "llvm",
) -> Run:
    """Build and run a model with TVM, for ``debug.check`` or ``debug.compare``.

    Args:
        mod, inputs, params, target: As for ``capture``.

    Returns:
        A Run with the inputs, every top-level tensor and the result.

    >>> debug.check(live.run(mod, {"x": np.float32([-1, 2])})).status
    'ok'
    """
    if is_relax(mod):
        module, fed, values = _of_relax(mod, inputs, params or {}, None, target, has_result=True)
        return debug.load_run(module, {**fed, **values})
    given = {**(params or {}), **inputs}
    indices: list[int | str] = [*_top_level_tensors(mod, marked(mod)[0]), "result"]
    values = capture(mod, inputs, params=params, indices=indices, target=target)
    module = parse(exact_text(mod))
    for var, param in zip(as_module(mod)["main"].params, module.main.params, strict=True):
        if var.name_hint in given:
            values[param.key] = conformed(given[var.name_hint], param.type, param)
    return debug.load_run(module, values)


def _of_relax(
    mod: Any,
    inputs: Mapping[str, Any],
    params: Mapping[str, Any],
    indices: Iterable[int | str] | None,
    target: Any,
    has_result: bool = False,
) -> tuple[Module, dict[Any, Any], dict[Any, Any]]:
    """The printed module, its inputs, and the values that were asked for, each by its key."""
    printed, found = named(mod)
    main, variables = printed.main, {each.node.key: each.var for each in found}
    if main.callers:
        raise RelayIdxError(f"{main} is called in the module, so its bindings have many values")
    if indices is not None:
        wanted = [_top_level_index(printed, each) for each in several(indices)]
    elif has_result and hides_makers(printed):
        wanted = []
    else:
        wanted = [node.key for node in printed if node.owner is main and node.kind != "function"]
    # A binding may be called `result` too, and then has that key.
    kept = {variables[key]: key for key in wanted if key in variables}
    if kept:
        require_makers(printed)  # A buffer is still empty where it is bound.
    fed = relax_vm.fed(main, [variables[each.key] for each in main.params], inputs, params)
    result, values = relax_vm.values(mod, [*fed.values()], kept, target)
    own = main.result.key if "result" in variables and main.result else "result"
    values[own] = result
    if indices is not None and (lacking := [key for key in wanted if values.get(key) is None]):
        raise RelayIdxError(f"no tensor, shape or number is in {comma_list(lacking)}")
    keys = [*wanted, own] if has_result else wanted
    return printed, fed, {key: values[key] for key in keys if values.get(key) is not None}


def _for_tvm(value: Any) -> Any:
    """A user's array in a form that TVM takes, which for a bfloat16 is its bits."""
    if isinstance(value := to_numpy(value), tuple):
        return tuple(map(_for_tvm, value))
    if not (isinstance(value, np.ndarray) and is_narrow_float(value.dtype)):
        return value
    if value.itemsize == 1:  # Of a float8, it takes only the numbers.
        return tvm.nd.array(value)
    return tvm.nd.empty(value.shape, tvm_dtype(value.dtype)).copyfrom(to_bits(value))


def _top_level_index(printed: Module, reference: Reference) -> int | str:
    if reference == "result":
        return "result"
    node = printed[reference]
    if node.kind == "function":
        raise RelayIdxError(f"{node} is a function, not a value; choose a call of it")
    if node.owner and node.owner is not printed.main:
        place = f"the {node.owner.kind} {node.owner}"
        raise RelayIdxError(f"{node} is inside {place}, where it may run many times or never")
    if printed.language == "Relax" and node in [*printed]:
        return node.key
    if node.index is None:
        raise RelayIdxError(f"{reference} has no index")
    return node.index


def _top_level_tensors(mod: Any, printed: Module) -> list[int]:
    """The indices of the tensors that the main function computes itself, by TVM's own types."""
    typed = relay.transform.InferType()(as_module(mod))
    retyped, exprs = marked(typed if isinstance(mod, tvm.IRModule) else typed["main"])

    def wiring(module: Module) -> list[object]:
        return [(node.kind, node.op, node.args) for node in module]

    if wiring(retyped) != wiring(printed):
        raise RelayIdxError("type inference renumbers this module; run InferType on it first")
    top = (index for index in printed.indices if printed[index].owner is printed.main)
    return [index for index in top if isinstance(exprs[index].checked_type, relay.TensorType)]


def arrays_of(value: Any) -> Any:
    """An executor's result as NumPy arrays in tuples."""
    return value.numpy() if hasattr(value, "numpy") else tuple(map(arrays_of, value))

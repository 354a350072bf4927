"""Building Relax with no pass that it can do without, and running it in TVM's virtual machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tvm

from relayidx import Function, RelayIdxError
from relayidx.interpret.feed import conformed
from relayidx.live.names import bindings_of
from relayidx.live.objects import as_module, device_of, functions_of, relax, tensor_of
from relayidx.tensors import from_bits
from relayidx.words import comma_list

# They only save memory, by letting values share it.
_OPTIONAL = ["RewriteDataflowReshape", "StaticPlanBlockMemory", "KillAfterLastUse"]
_KEEP = "relayidx.keep"


def main_name(mod: Any) -> str:
    """The name of the function that is run: main, or else the only one."""
    names = [*functions_of(mod, relax)]
    if len(names) != 1 and "main" not in names:
        raise RelayIdxError("the module has no main function of Relax")
    return "main" if "main" in names else names[0]


def fed(
    main: Function, variables: Sequence[Any], inputs: Mapping[str, Any], params: Mapping[str, Any]
) -> dict[Any, Any]:
    """The value of each parameter by its key, from arrays by printed name or by ``name_hint``."""
    given = by_printed_name({**params, **inputs}, main, variables) | detached(params, main)
    if missing := [each.name for each in main.params if each.name not in given]:
        raise RelayIdxError(f"no value was given for the inputs {comma_list(missing, 200)}")
    return {each.key: conformed(given[str(each.name)], each.type, each) for each in main.params}


def detached(params: Mapping[str, Any], main: Function) -> dict[str, Any]:
    """The last parameters by their printed names, if ``params`` is what detach_params gives."""
    if not isinstance(weights := params.get(str(main).lstrip("@")), list | tuple):
        return {}
    if (count := len(main.params) - len(weights)) < 0:
        raise RelayIdxError(f"{main} has fewer parameters than the {len(weights)} in `params`")
    return {str(each.name): e for each, e in zip(main.params[count:], weights, strict=True)}


def by_printed_name(
    given: Mapping[str, Any], main: Function, variables: Sequence[Any]
) -> dict[str, Any]:
    """Arrays by the printed names of the parameters. If one goes by its hint, all are taken to."""
    printed = [str(each.name) for each in main.params]
    hints = [str(getattr(var, "name_hint", None) or var.name) for var in variables]
    names = {a: b for a, b in zip(hints, printed, strict=True) if hints.count(a) == 1}
    is_by_hint = any(key in names and key not in printed for key in given)
    return {names.get(key, key) if is_by_hint else key: value for key, value in given.items()}


def values(
    mod: Any, arguments: Sequence[Any], kept: Mapping[Any, Any], target: Any = "llvm"
) -> tuple[Any, dict[Any, Any]]:
    """The result of a module at any stage of lowering, and some variables of its main.

    ``kept`` has the key under which each of those is wanted. One that holds no numbers is left out.
    """
    mod, keys, found = as_module(mod), [*kept.values()], dict[Any, Any]()
    name = main_name(mod)

    def keep(position: Sequence[int], value: Any) -> None:
        if (arrays := to_arrays(value)) is not None:
            found[keys[position[0]]] = arrays

    register = getattr(tvm, "register_global_func", None) or tvm.register_func
    register(_KEEP, keep, override=True)
    try:
        with tvm.transform.PassContext(disabled_pass=_OPTIONAL):
            built = relax.build(_tapped(mod, name, [*kept]), target)
        device = device_of(target)
        given = arguments_for(mod[name], arguments, device)
        result = to_arrays(relax.VirtualMachine(built, device)[name](*given))
    except Exception as error:  # The legalizers are Python, and may raise anything.
        cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
        raise RelayIdxError(f"TVM cannot build or run the module: {cause}") from error
    finally:
        register(_KEEP, lambda *_: None, override=True)  # Or TVM would hold on to the arrays.
    return result, found


def _tapped(mod: Any, name: str, kept: list[Any]) -> Any:
    """A copy whose main hands over each kept variable at once, before a kernel can overwrite it."""
    positions = {var: position for position, var in enumerate(kept)}
    flat = relax.transform.ToNonDataflow()(mod).clone()
    main, bindings = flat[name], []
    for old, new in zip(bindings_of(mod[name].body), bindings_of(main.body), strict=True):
        bindings.append(new)
        if old.var in positions:
            operands = [relax.ShapeExpr([positions[old.var]]), new.var]
            tap = relax.BlockBuilder().normalize(relax.Call(relax.ExternFunc(_KEEP), operands))
            bindings.append(relax.VarBinding(relax.Var("_", type_of(tap)), tap))
    body = relax.SeqExpr([relax.BindingBlock(bindings)], main.body.body)
    tapped = relax.Function(main.params, body, type_of(main).ret, False, main.attrs)
    flat[name] = relax.BlockBuilder().normalize(tapped.with_attr("global_symbol", name))
    return flat


def arguments_for(function: Any, arrays: Sequence[Any], device: Any) -> list[Any]:
    """An array for each parameter of a ``function``, as the tensor, shape or number that it is."""
    pairs = zip(arrays, function.params, strict=True)
    return [_for_the_vm(value, type_of(var), device) for value, var in pairs]


def type_of(expr: Any) -> Any:
    """The type of an expression, which older versions call its struct info."""
    return expr.struct_info if hasattr(relax, "StructInfo") else expr.ty


def _for_the_vm(value: Any, type_: Any, device: Any) -> Any:
    kind = type(type_).__name__  # Such as TupleStructInfo, which later became TupleType.
    if kind.startswith("Tuple"):
        return tuple(_for_the_vm(*each, device) for each in zip(value, type_.fields, strict=True))
    if kind.startswith("Shape"):
        return tvm.runtime.ShapeTuple(np.asarray(value).tolist())
    if kind.startswith("Prim"):
        return np.asarray(value).item()
    return tensor_of(value, device)


def to_arrays(value: Any) -> Any:
    """A value of the machine as NumPy arrays in tuples; None if it is no number, as a closure."""
    if hasattr(value, "numpy"):
        return from_bits(value.numpy(), str(value.dtype))
    if isinstance(value, tvm.runtime.ShapeTuple):
        return np.array([*value], "int64")
    if isinstance(value, tvm.ir.Array):
        fields = tuple(map(to_arrays, value))
        return None if any(each is None for each in fields) else fields
    return np.array(value) if isinstance(value, int | float) else None

"""Texts that TVM has, but does not print by itself."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tvm

from relayidx import RelayIdxError
from relayidx.graph.digits import looks_rounded
from relayidx.live.objects import TvmError, annotated, is_relax, postorder, relay, require_live

# Comments and strings, which are passed over; a float; and the mark after a scalar or a call.
_FLOAT = r'/\*.*?\*/|"[^"\n]*"|(?<![\w.%@])(-?[\d.]+(?:e[-+]\d+)?)f(64)?\b'
_MARKED = re.compile(rf"{_FLOAT}|<(\d+)>")


def exact_text(mod: Any, *, show_meta_data: bool = True) -> str:
    """Print a module with all the digits of each float scalar and attribute. Relay has six.

    Args:
        mod: A module or an expression of TVM.
        show_meta_data: Whether to append the weights.

    Returns:
        The text of ``mod.astext()``, with the same numbers; for Relax, that of ``mod.script()``.

    >>> "0.333333343f" in live.exact_text(relay.abs(relay.const(1 / 3)))
    True
    """
    require_live(mod)
    if is_relax(mod):  # Its printer rounds nothing.
        return str(mod.script(show_meta=show_meta_data))
    text, gap, metadata = str(mod.astext(show_meta_data=show_meta_data)).partition("\n#[metadata]")
    spellings = iter(_spellings(mod))
    return re.sub(_FLOAT, lambda m: next(spellings) if m[1] else m[0], text) + gap + metadata


def _spellings(mod: Any) -> list[str]:
    """Each float of the text in full. The printer marks their owners, each after its floats."""
    text, owners = annotated(mod, relay.Constant | relay.Call)
    spellings: list[str] = []
    waiting: list[re.Match[str]] = []
    functions = (each for each in postorder(mod) if isinstance(each, relay.Function))
    of_functions = [value for each in functions for value in _float_attributes(each)]
    for found in _MARKED.finditer(text):
        if found[1]:
            waiting.append(found)
        elif found[3] and waiting:
            spellings += _in_full(waiting, owners[int(found[3])], of_functions)
            waiting = []
    return spellings + [_attribute(found, [], of_functions) for found in waiting]


def _in_full(floats: list[re.Match[str]], owner: Any, of_functions: list[float]) -> list[str]:
    """The floats before a mark, in full. They are its owner's, or a function's before it."""
    if not isinstance(owner, relay.Constant) or owner.data.shape:
        values = _float_attributes(owner) if isinstance(owner, relay.Call) else []
        return [_attribute(found, values, of_functions) for found in floats]
    scalar = float(owner.data.numpy())
    # Nine digits round the largest float32 up to a number that TVM's parser refuses.
    is_long = floats[-1][2] or abs(scalar) == np.finfo("float32").max
    own = f"{scalar!r}f{floats[-1][2] or ''}" if is_long else f"{scalar:.9g}f"
    return [*(_attribute(found, [], of_functions) for found in floats[:-1]), _plainly_exact(own)]


def _attribute(found: re.Match[str], own: list[float], of_functions: list[float]) -> str:
    """A float attribute in full: the first fitting ``own`` one, used up, or a function's."""
    printed = float(found[1])
    fitting = [each for each in own if float(f"{each:g}") == printed][:1]
    if fitting:
        own.remove(*fitting)
    values = fitting or {each for each in of_functions if float(f"{each:g}") == printed}
    if len(values) != 1:
        return found[0]
    (value,) = values
    is_exact = value in (printed, float(np.float32(printed)))
    return _plainly_exact(found[0] if is_exact else f"{value!r}f{found[2] or ''}")


def _plainly_exact(literal: str) -> str:
    """A literal, with zeros added if it would pass for a number rounded to six digits."""
    number, _, width = literal.partition("f")
    return f"{float(number):#.8g}".rstrip(".") + f"f{width}" if looks_rounded(literal) else literal


def _float_attributes(owner: Any) -> list[float]:
    attrs = owner.attrs
    if attrs is None or isinstance(attrs, tvm.ir.DictAttrs):
        fields = [] if attrs is None else [value for _, value in attrs.items()]
    else:  # Some attributes have no Python class, and so no methods.
        fields = [getattr(attrs, each.name) for each in tvm.ir.Attrs.list_field_info(attrs)]
    items = (each for f in fields for each in (f if isinstance(f, tvm.ir.Array) else [f]))
    values = (getattr(each, "value", each) for each in items)
    return [each for each in values if isinstance(each, float)]


def fused_text(lib: Any) -> str:
    """Print the fused module from which a build's graph JSON was made.

    Args:
        lib: What ``relay.build`` returns for the graph executor.

    Returns:
        The exact text, without the weights. It goes with a debug executor's dump or a profile.

    >>> "Primitive=1" in live.fused_text(relay.build(mod, "llvm"))
    True
    """
    try:
        (function,) = lib.function_metadata["__tvm_main__"].relay_primfuncs.values()
    except (AttributeError, KeyError, ValueError, TvmError):
        raise RelayIdxError(
            "expected what relay.build returns for the graph executor; this is only for Relay"
        ) from None
    return exact_text(tvm.IRModule({"main": function}), show_meta_data=False)

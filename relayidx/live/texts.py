"""Texts that TVM has, but does not print by itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tvm
from tvm import relay

from relayidx import RelayIdxError
from relayidx.graph.digits import looks_rounded

# Comments and strings, which are passed over; a float; and the mark after a scalar or a call.
_FLOAT = r'/\*.*?\*/|"[^"\n]*"|(?<![\w.%@])(-?[\d.]+(?:e[-+]\d+)?)f(64)?\b'
_MARKED = re.compile(rf"{_FLOAT}|<(\d+)>")


def exact_text(mod: Any, *, show_meta_data: bool = True) -> str:
    """``mod.astext()``, with all the digits of each float scalar and attribute; TVM prints six."""
    text, gap, metadata = str(mod.astext(show_meta_data=show_meta_data)).partition("\n#[metadata]")
    spellings = iter(_spellings(mod))
    return re.sub(_FLOAT, lambda m: next(spellings) if m[1] else m[0], text) + gap + metadata


def _spellings(mod: Any) -> list[str]:
    """Each float of the text in full. The printer marks their owners, each after its floats."""
    owners: list[Any] = []

    def mark(expr: Any) -> str:
        if not isinstance(expr, relay.Constant | relay.Call):
            return ""
        owners.append(expr)
        return f"<{len(owners) - 1}>"

    spellings: list[str] = []
    waiting: list[re.Match[str]] = []
    for found in _MARKED.finditer(mod.astext(show_meta_data=False, annotate=mark)):
        if found[1]:
            waiting.append(found)
        elif found[3] and waiting:
            spellings += _in_full(waiting, owners[int(found[3])])
            waiting = []
    return spellings + [found[0] for found in waiting]


def _in_full(floats: list[re.Match[str]], owner: Any) -> Iterator[str]:
    """Floats that are not the owner's, such as a function's attributes, stay as they are."""
    if isinstance(owner, relay.Constant):
        yield from (found[0] for found in floats[:-1])
        if owner.data.shape:
            yield floats[-1][0]
        else:
            scalar = float(owner.data.numpy())
            yield _plainly_exact(f"{scalar!r}f64" if floats[-1][2] else f"{scalar:.9g}f")
        return
    values = _float_attributes(owner)
    for found in floats:
        value = next((each for each in values if float(f"{each:g}") == float(found[1])), None)
        if value is not None:
            values.remove(value)
        is_exact = value in (None, float(found[1]), float(np.float32(found[1])))
        spelling = found[0] if is_exact else f"{value!r}f{found[2] or ''}"
        yield spelling if value is None else _plainly_exact(spelling)


def _plainly_exact(literal: str) -> str:
    """With zeros after its digits, if it would pass for a number that was rounded to six."""
    number, _, width = literal.partition("f")
    return f"{float(number):#.8g}".rstrip(".") + f"f{width}" if looks_rounded(literal) else literal


def _float_attributes(call: Any) -> list[float]:
    attrs = call.attrs
    if attrs is None or isinstance(attrs, tvm.ir.DictAttrs):
        fields = [] if attrs is None else [value for _, value in attrs.items()]
    else:  # Some attributes have no Python class, and so no methods.
        fields = [getattr(attrs, each.name) for each in tvm.ir.Attrs.list_field_info(attrs)]
    items = (each for f in fields for each in (f if isinstance(f, tvm.ir.Array) else [f]))
    values = (getattr(each, "value", each) for each in items)
    return [each for each in values if isinstance(each, float)]


def fused_text(lib: Any) -> str:
    """The fused text from which the graph JSON of ``lib = relay.build(...)`` was made."""
    return exact_text(_fused_module(lib), show_meta_data=False)


def _fused_module(lib: Any) -> Any:
    try:
        (function,) = lib.function_metadata["__tvm_main__"].relay_primfuncs.values()
    except (AttributeError, KeyError, ValueError, tvm.TVMError):
        raise RelayIdxError("expected what relay.build returns for the graph executor") from None
    return tvm.IRModule({"main": function})

"""Texts that TVM has, but does not print by itself."""

from __future__ import annotations

import re
from typing import Any

import tvm
from tvm import relay

from relayidx import RelayIdxError

_FLOAT = re.compile(r'/\*.*?\*/|"[^"\n]*"|(?<![\w.%@])(-?[\d.]+(?:e[-+]\d+)?)f(64)?\b(?:<(\d+)>)?')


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

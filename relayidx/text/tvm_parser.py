"""What TVM's own parser accepts, which is much less than its printer writes."""

from __future__ import annotations

import re

from relayidx.ir.nodes import Alias, Call, Constant, Elided, Expr, Function, Name, Var
from relayidx.text.comments import split_comment
from relayidx.text.metadata import REFERENCE
from relayidx.text.parser import split_attributes

WITH_METADATA = "print the module with astext(show_meta_data=True)"
_RESERVED = re.compile(
    r"let|fn|def|if|else|type|match|extern|free_var|ref|ref_read|ref_write|True|False|_|inff.*"
)
# A build sets these anew, and their printed form cannot be read back.
_PLANNING = ("virtual_device", "executor", "runtime", "result_virtual_device")


def legal_name(name: str) -> str:
    """For a variable or a global, with its % or @."""
    sigil, word = name[0], re.sub(r"[^A-Za-z0-9_/]", "_", name[1:])
    return sigil + (f"v{word}" if _RESERVED.fullmatch(word) or not word[0].isalpha() else word)


def obstacle(expr: Expr) -> str | None:
    """Why no spelling of ``expr`` would be accepted."""
    attrs = expr.attrs or "" if isinstance(expr, Call) else ""
    has_cut_attrs = re.search(r"(?:^|[ =\[])\.\.\.", attrs)
    if isinstance(expr, Elided) or has_cut_attrs or any(s.result is None for s in expr.scopes):
        return "the text is cut here, so it cannot be compiled"
    return f"TVM cannot read this device; {WITH_METADATA}" if "VirtualDevice(" in attrs else None


def respelled(expr: Expr) -> Expr:
    """Change a fresh copy of an expression, or replace it, so that it is accepted."""
    if isinstance(expr, Alias):
        return expr.args[0]
    info = split_comment(expr.comment)
    expr.comment = str(info._replace(span="" if "*" in info.span else info.span, digest=""))
    if isinstance(expr, Var):
        expr.annotation = _annotation(expr.first.annotation)
        expr.device, expr.free, expr.original = "", False, None
    elif isinstance(expr, Constant) and re.fullmatch(r"-?nanf\d*", expr.text):
        minus_one = Constant(expr.pos, "-1" + expr.text.lstrip("-").removeprefix("nan"))
        return Call(expr.pos, Name(expr.pos, "sqrt"), (minus_one,), "")
    elif isinstance(expr, Function):
        attrs = [item for item in split_attributes(expr.attrs) if item.key not in _PLANNING]
        attrs.sort(key=lambda item: "." in item.key)  # A dotted key cannot come first.
        expr.attrs = ", ".join(item.text for item in attrs)
        expr.returns = _annotation(expr.returns)
    return expr


def _annotation(text: str) -> str:
    """TVM cannot read a reference's type, but it can infer it."""
    return "" if "ref(" in text else text


def references_in(text: str) -> list[str]:
    """The ``meta[…]`` entries that TVM needs in order to read ``text``."""
    code = re.sub(r"/\*.*?\*/", "", text)
    return list(dict.fromkeys(found[0] for found in re.finditer(REFERENCE, code)))


def slot_of(constant: Constant) -> int | None:
    """The 3 of ``meta[relay.Constant][3]``."""
    found = re.fullmatch(REFERENCE, constant.text)
    return int(found[2]) if found else None

"""What TVM's own parser accepts, which is much less than its printer writes."""

from __future__ import annotations

import re

from relayidx.ir.nodes import Alias, Call, Constant, Elided, Expr, FunctionExpr, Name, Var
from relayidx.ir.types import VOID, TensorType, flattened
from relayidx.ops import Fact, record_of
from relayidx.text.comments import split_comment
from relayidx.text.metadata import REFERENCE
from relayidx.text.parser import parse_type, split_attributes
from relayidx.text.values import scalar

WITH_METADATA = "print the module with astext(show_meta_data=True)"
_RESERVED = re.compile(
    r"let|fn|def|if|else|type|match|extern|free_var|ref|ref_read|ref_write|True|False|_|inff.*"
)
# A build sets these anew, and their printed form cannot be read back.
_PLANNING = ("virtual_device", "executor", "runtime", "result_virtual_device")


def legal_name(name: str) -> str:
    """A name that TVM can read for a variable or a global, with its % or @."""
    sigil, word = name[0], re.sub(r"[^A-Za-z0-9_/]", "_", name[1:])
    return sigil + (f"v{word}" if _RESERVED.fullmatch(word) or not word[0].isalpha() else word)


def obstacle(expr: Expr) -> str | None:
    """Why no spelling of ``expr`` would be accepted."""
    attrs = expr.attrs or "" if isinstance(expr, Call) else ""
    has_cut_attrs = re.search(r"(?:^|[ =\[])\.\.\.|=%", attrs)
    is_dots = isinstance(expr, Elided | Constant) and "..." in expr.text
    if is_dots or has_cut_attrs or any(s.result is None for s in expr.scopes):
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
    elif isinstance(expr, Constant) and (found := re.fullmatch(r"(-?inff)(\d+)", expr.text)):
        infinity = Constant(expr.pos, found[1])  # It would read the width as another operand.
        return Call(expr.pos, Name(expr.pos, "cast"), (infinity,), f'dtype="float{found[2]}"')
    elif isinstance(expr, Constant) and (literal := scalar(expr.text)):
        return _scalar(expr, literal[0], info.type or literal[1])
    elif isinstance(expr, Call) and not (expr.attrs or "").startswith("meta["):
        return _call(expr)
    elif isinstance(expr, Name):
        expr.text = expr.text.partition("(")[0]  # A constructor, without its types.
    elif isinstance(expr, FunctionExpr):
        attrs = [item for item in split_attributes(expr.attrs) if item.key not in _PLANNING]
        attrs.sort(key=lambda item: "." in item.key)  # A dotted key cannot come first.
        expr.attrs = ", ".join(item.text for item in attrs)
        expr.returns = _annotation(expr.returns)
    return expr


def _call(call: Call) -> Expr:
    """A call whose attributes TVM's parser reads into the right class."""
    attrs = {item.key: item.text for item in split_attributes(call.attrs or "")}
    record = record_of(call.op)
    if record.attrs_class and "attrs_type_key" not in attrs:
        named = f'attrs_type_key="relay.attrs.{record.attrs_class}"'
        call.attrs = ", ".join([*attrs.values(), named])
    elif Fact.READ_AS_FAMILY in record.facts and "weight_layout" in attrs and len(call.args) == 2:
        # The family has no such layout, so the weight is unpacked for it.
        layouts = attrs.pop("weight_layout").replace("weight", "src", 1) + ', dst_layout="NC"'
        plain = Call(call.pos, Name(call.pos, "layout_transform"), call.args[1:], layouts)
        call.callee, call.args = Name(call.pos, record.family), (call.args[0], plain)
        call.attrs = ", ".join(attrs.values())
    return call


def _scalar(constant: Constant, value: float, dtype: str) -> Expr:
    """A scalar that keeps its type, where an old TVM printed `9` or `int64(9)` for `9i64`."""
    is_bare_int64 = dtype == "int64" and constant.text.lstrip("-").isdecimal()
    if not (is_bare_int64 or constant.text.endswith(")")):
        return constant
    if isinstance(value, float) or not -(2**31) <= value < 2**31:
        return Constant(constant.pos, f"{value}{dtype[0]}{re.sub('[a-z]', '', dtype)}")
    narrow = Constant(constant.pos, str(value))
    return Call(constant.pos, Name(constant.pos, "cast"), (narrow,), f'dtype="{dtype}"')


def _annotation(text: str) -> str:
    """A written type, or none if it has a reference, void or a cut, which TVM cannot read."""
    parts = flattened(parse_type(text))
    is_void = any(isinstance(part, TensorType) and part.dtype == VOID for part in parts)
    return "" if "ref(" in text or is_void or None in parts else text


def references_in(text: str) -> list[str]:
    """The ``meta[…]`` entries that TVM needs in order to read ``text``."""
    code = re.sub(r"/\*.*?\*/", "", text)
    return list(dict.fromkeys(found[0] for found in re.finditer(REFERENCE, code)))


def dims_in(text: str) -> list[str]:
    """The ``meta[…]`` entries of symbolic dims, also those that only a comment has."""
    return [found[0] for found in re.finditer(REFERENCE, text) if found[1].startswith("tir.")]


def without_copies(attrs: str) -> str:
    """The attributes of an arange, without the copies of its operands that are not constants.

    Such a copy holds all that comes before it in the model. TVM only asks if it is a constant.
    """
    return re.sub(r"meta\[(?!relay\.Constant\b)[\w.:]+\]\[\d+\]", "None", attrs)


def slot_of(constant: Constant) -> int | None:
    """The 3 of ``meta[relay.Constant][3]``."""
    found = re.fullmatch(REFERENCE, constant.text)
    return int(found[2]) if found else None

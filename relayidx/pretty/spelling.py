"""Short spellings of a call's attributes and operands."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from relayidx.graph.attributes import attributes_of
from relayidx.graph.node import Graph
from relayidx.ir.attributes import Era
from relayidx.ir.nodes import Call, Constant, Expr
from relayidx.ir.types import from_short_text, short_text
from relayidx.ops import record_of
from relayidx.ops.implied import IMPLYING
from relayidx.text.comments import split_comment
from relayidx.text.parser import split_attributes
from relayidx.text.values import scalar


class Speller:
    """Spells the parts of one graph. Without the metadata, values take the place of references."""

    def __init__(self, graph: Graph, has_metadata: bool) -> None:
        self._graph, self._listing, self._has_metadata = graph, graph.listing, has_metadata
        self._attributes = lru_cache(maxsize=None)(_unlike_defaults)

    def attributes(self, call: Call) -> tuple[str, ...]:
        if not call.attrs:
            return ()
        if call.op in IMPLYING and self._listing.era is Era.OLD:  # It had other defaults.
            return tuple(self._listing.written_attributes(call))
        written = self._attributes(call.op, call.attrs)
        if self._has_metadata or "meta[" not in call.attrs or not call.op or call.is_cut:
            return written
        node = self._graph.node(call)
        values = attributes_of(node, [each.type for each in node.operands])
        known = {key: values[key] for key in values if values.is_known(key)}
        if call.attrs.startswith("meta[") and known and not values.is_partial:
            return tuple(f"{key}={_spelled(v)}" for key, v in known.items() if v is not None)
        pairs = ((text, text.partition("=")[0]) for text in written)
        return tuple(
            f"{key}={_spelled(known[key])}" if "meta[runtime.Box" in text and key in known else text
            for text, key in pairs
        )

    def operand(self, expr: Expr) -> str:
        """A weight has its type beside it, and so has a scalar whose text does not settle that."""
        label = self._listing.numbering.label(expr)
        if not isinstance(expr, Constant):
            return label
        if literal := scalar(label):
            written = split_comment(expr.comment).type
            label += "" if written in ("", literal[1]) else f" /* ty={written} */"
        return label + ("" if literal else self.inline_type(expr)) + inline_remark(expr)

    def inline_type(self, expr: Expr) -> str:
        type_ = self._listing.type_of(expr)
        text = short_text(type_) if type_ else ""
        return f" /* {text} */" if from_short_text(text) else ""


def inline_remark(expr: Expr) -> str:
    """What a person wrote in a ``/* */`` right after a parameter or a constant."""
    span = split_comment(expr.comment).span
    return f" /* {span} */" if span and f"/* {span} */" in expr.comment else ""


def _unlike_defaults(op: str | None, attrs: str) -> tuple[str, ...]:
    record = record_of(op)
    items = split_attributes(attrs)
    return tuple(
        each.text
        for each in items
        if not record.is_default(each.key, each.meaning) or _holds_floats(each.meaning)
    )


def _holds_floats(value: Any) -> bool:
    """TVM reads a written list of floats to other bits than those of its own default."""
    return isinstance(value, list) and any(isinstance(item, float) for item in value)


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    return f"{value!r}f" if isinstance(value, float) else str(value)

"""A call's attributes, with those that the text implies without showing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from relayidx.graph import flow
from relayidx.graph.node import Node, unwrap
from relayidx.ir.attributes import Attributes, Items
from relayidx.ir.types import TensorType, Type, flattened
from relayidx.ops import OpCall, op_call, record_of
from relayidx.ops.relax import UNKNOWN, RelaxCall, relax_defaults
from relayidx.words import comma_list, shortened

T = TypeVar("T")


def for_record(call: Node, items: list[T]) -> list[T]:
    """Of one item for each operand, those for the record's. Relax's others are attributes."""
    if (read := _relax_call(call)) and read.row:
        return [items[read.positions[e]] for e in read.row.operands if e in read.positions]
    return items


def _relax_call(call: Node) -> RelaxCall | None:
    graph, expr = unwrap(call)
    return graph.relax_call(expr)


def attributes_of(call: Node, operand_types: list[Type | None]) -> Attributes:
    """A call's attributes, with those that its types or the age of its text settle.

    They are those of its record, and so in Relay's names.
    """
    if (read := _relax_call(call)) and read.row:
        types = (e for each in operand_types[: len(read.row.operands)] for e in flattened(each))
        attrs = read.translated([e.shape if isinstance(e, TensorType) else None for e in types])
        rounds = "halves" in record_of(call.operator).attributes
        return attrs.changed({"halves": _halves(call)}) if rounds else attrs
    if implied := record_of(call.operator).implied:
        return implied(call.attrs, operand_types, call.type, unwrap(call)[0].listing.era)
    return call.attrs


def _halves(call: Node) -> str:
    """Where the TVM that printed a call of Relax rounds a half to, if the text shows that."""
    listing = unwrap(call)[0].listing
    if listing.metadata and listing.metadata.version == "0.19":
        return "away"
    return "even" if '"ir.GenericConst"' in listing.source.text else ""


def typed_call(
    call: Node, operand_types: list[Type | None], value: Callable[[int], Any] = lambda _: None
) -> OpCall:
    """A call as its record sees it. The types and the values are of the record's operands."""
    return op_call(call.operator or "", operand_types, attributes_of(call, operand_types), value)


def all_attributes(call: Node) -> dict[str, Any]:
    """Those that the text gives or implies, and the defaults of the others, as far as it tells."""
    if read := _relax_call(call):
        values = relax_defaults(call.op or "", read.values) | read.values
        return {
            k: Items(e) if type(e) is list else e for k, e in values.items() if e is not UNKNOWN
        }
    attrs = attributes_of(call, [each.type for each in flow.shown_operands(call)])
    defaults = {} if attrs.is_partial else _defaults(call.operator)
    known = {key: value for key, value in attrs.items() if attrs.is_known(key)}
    unwritten = {key: value for key, value in defaults.items() if key not in attrs}
    return known | {key: Items(e) if isinstance(e, list) else e for key, e in unwritten.items()}


def _defaults(op: str | None) -> dict[str, Any]:
    kinds = record_of(op).attributes.items()
    return {key: kind.default for key, kind in kinds if kind.is_unset} | record_of(op).defaults


def attribute(call: Node, name: str) -> Any:
    """One of a call's attributes, or an error that says why it has no such value."""
    if name in (known := all_attributes(call)):
        return known[name]
    types = [each.type for each in flow.shown_operands(call)]
    if not _relax_call(call) and not attributes_of(call, types).is_known(name):
        why = "print the module with its metadata"
        raise flow.error_at(call, f"the text does not give the {shortened(name)} of {call}; {why}")
    choices = f"it has {comma_list(known, 300)}" if known else "it has none"
    raise flow.error_at(call, f"{call} has no attribute `{shortened(name)}`; {choices}")

"""A call's attributes, with those that the text implies without showing."""

from __future__ import annotations

from typing import Any

from relayidx.graph import flow
from relayidx.graph.node import Node, unwrap
from relayidx.ir.attributes import Attributes, Items
from relayidx.ir.types import Type
from relayidx.ops import record_of
from relayidx.ops.attribute_names import unset_attributes
from relayidx.ops.implied import with_implied
from relayidx.words import shortened


def attributes_of(call: Node, operand_types: list[Type | None]) -> Attributes:
    era = unwrap(call)[0].listing.era
    return with_implied(call.op or "", call.attrs, operand_types, call.type, era)


def all_attributes(call: Node) -> dict[str, Any]:
    """Those that the text gives or implies, and the defaults of the others, as far as it tells."""
    attrs = attributes_of(call, [each.type for each in flow.shown_operands(call)])
    defaults = (
        {}
        if attrs.is_partial
        else {**unset_attributes(call.op or ""), **record_of(call.op).defaults}
    )
    known = {key: value for key, value in attrs.items() if attrs.is_known(key)}
    unwritten = {key: value for key, value in defaults.items() if key not in attrs}
    return known | {key: Items(e) if isinstance(e, list) else e for key, e in unwritten.items()}


def attribute(call: Node, name: str) -> Any:
    if name in (known := all_attributes(call)):
        return known[name]
    if not attributes_of(call, [each.type for each in flow.shown_operands(call)]).is_known(name):
        why = "print the module with its metadata"
        raise flow.error_at(call, f"the text does not give the {shortened(name)} of {call}; {why}")
    choices = f"it has {shortened(', '.join(known), 300)}" if known else "it has none"
    raise flow.error_at(call, f"{call} has no attribute `{shortened(name)}`; {choices}")

"""A call's attributes, with those that the text implies without showing."""

from __future__ import annotations

from relayidx.graph.node import Node, unwrap
from relayidx.ir.attributes import Attributes
from relayidx.ir.types import Type
from relayidx.ops.implied import with_implied


def attributes_of(call: Node, operand_types: list[Type | None]) -> Attributes:
    era = unwrap(call)[0].listing.era
    return with_implied(call.op or "", call.attrs, operand_types, call.type, era)

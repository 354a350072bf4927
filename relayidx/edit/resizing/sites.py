"""A call whose numbers may be sizes, and the ways in which it can be read."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from relayidx.edit.attribute_text import spelled, spelled_scalar
from relayidx.edit.resizing.sizes import Seen
from relayidx.graph import flow
from relayidx.graph.attributes import typed_call
from relayidx.graph.node import Node
from relayidx.ir.types import Dim, TensorType, Type
from relayidx.ops import OpCall, record_of
from relayidx.ops.dims import layout_axes
from relayidx.ops.windows import spatial_axes

STAYS, FOLLOWS = "stays", "follows"


@dataclass(frozen=True, eq=False)
class Reading:
    """One thing that a node's numbers may mean at the new size.

    Attributes:
        meaning: A word or two on it, such as "follows".
        change: What it does to the node, as ``replace`` takes that.
        type: The node's type, if its rule cannot tell that from the change.
        sense: What it does to one sample. Of two readings with the same sense, which differ only
            in where a batch goes, the first is taken and then tested.
        is_unsure: Whether to ask even if no other reading fits, as the list may not be whole.
    """

    meaning: str
    change: Any
    type: Type | None = None
    sense: Hashable = None
    is_unsure: bool = False


@dataclass(frozen=True)
class Site:
    """A node of the edited model, with its ``former`` in the original and its operands' new types.

    If ``reshapes_stay``, every reshape is read as if its numbers were no sizes.
    """

    node: Node
    former: Node
    operands: list[Type | None]
    seen: Seen
    reshapes_stay: bool = False

    @property
    def shape(self) -> tuple[Dim, ...]:
        """The new shape of the first operand."""
        first = next(iter(self.operands), None)
        return first.shape if isinstance(first, TensorType) else ()

    @property
    def is_blind(self) -> bool:
        """Whether the dims of the first operand cannot be held against what they were."""
        if not self.operands:
            return False
        old = self.former.operands[0].shape
        return self.operands[0] is None or old is None or len(old) != len(self.shape)

    @property
    def call(self) -> OpCall:
        """The call as its type rule sees it."""
        return new_call(self.node, self.operands)

    def image(self) -> list[Dim]:
        """The new dims along which a window or a resize works."""
        return [self.shape[axis] for axis in image_axes(self.call)]

    def typed(self, attributes: Mapping[str, Any]) -> Type | None:
        """The call's type with other attributes. A rule raises for operands that do not fit."""
        rule = record_of(self.node.op).type_rule
        return rule(new_call(self.node, self.operands, attributes)) if rule else None

    def respelled(self, operands: Mapping[int, str]) -> str:
        """The text of the call with other operands, for a reading that no attribute can give."""
        own = map(as_operand, self.former.operands)
        items = [operands.get(at, text) for at, text in enumerate(own)]
        plain = record_of(self.node.op).positions.keys()
        attrs = self.former.attrs.items()
        items += [f"{key}={spelled(value)}" for key, value in attrs if key not in plain]
        return f"{self.node.op}({', '.join(items)})"


def new_call(
    node: Node, operands: list[Type | None], attributes: Mapping[str, Any] | None = None
) -> OpCall:
    call = typed_call(node, operands, lambda at: node.operands[at].source.value)
    return replace(call, attrs=call.attrs.changed(attributes or {}))


def image_axes(call: OpCall) -> list[int]:
    """The axes of its first operand along which a window or a resize works."""
    letters = [letter for letter, _ in layout_axes(call.get("layout") or call["data_layout"])]
    return [*map(letters.index, spatial_axes(call))]


def as_operand(node: Node) -> str:
    """A node as an expression names it."""
    if node.kind == "constant" and not flow.is_stored(node) and node.value is not None:
        return literal(node, node.value.item())
    return f"%{node.name}" if node.name else str(node)


def literal(scalar: Node, value: float) -> str:
    """The text of a number in the data type of a scalar constant."""
    return spelled_scalar(value, scalar.dtype or "")

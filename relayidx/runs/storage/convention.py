"""How a device names its files, and how it lays a tensor out in one."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from relayidx import limits
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.layouts import Shape, layout_of
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef
from relayidx.ir.types import TensorType
from relayidx.ops import Fact, record_of
from relayidx.ops.arrays import Array, relaid, require_moderate
from relayidx.ops.dims import in_layout, layout_axes, unblocked
from relayidx.words import shortened


@dataclass(frozen=True)
class Packing:
    """The way between a tensor as the model has it and as a file has it.

    ``own`` is the model's layout and ``device`` the file's, whose channels are padded to a
    multiple of ``align``. Without layouts, the two are the same.
    """

    shape: Shape
    own: str = ""
    device: str = ""
    align: int = 1

    @property
    def _plain(self) -> str:
        return unblocked(self.own)

    def _sizes(self) -> dict[str, int]:
        axes = list(zip(layout_axes(self.own), self.shape, strict=True))
        return {a: math.prod(n for (b, _), n in axes if b.upper() == a) for a in self._plain}

    @property
    def stored_shape(self) -> Shape:
        if not self.own:
            return self.shape
        sizes = self._sizes()
        sizes["C"] += -sizes["C"] % self.align
        return cast(Shape, in_layout({**sizes}, self.device))

    @property
    def is_idle(self) -> bool:
        """Whether the file has the tensor just as the model has it."""
        return self.own == self.device and self.stored_shape == self.shape

    def packed(self, array: Array) -> Array:
        if not self.own:
            return array
        require_moderate(TensorType(self.stored_shape, array.dtype.name))
        pads = [(0, -n % self.align if a == "C" else 0) for a, n in self._sizes().items()]
        return relaid(np.pad(relaid(array, self.own, self._plain), pads), self._plain, self.device)

    def unpacked(self, stored: Array) -> Array:
        stored = stored.reshape(self.stored_shape)
        if not self.own:
            return stored
        whole = relaid(stored, self.device, self._plain)
        return relaid(whole[tuple(map(slice, self._sizes().values()))], self._plain, self.own)


@dataclass(frozen=True)
class Convention:
    """The arguments of ``load_run`` and ``Run.save`` that describe a device's files."""

    layout: str | None = None
    align: int | None = None
    keys: str | None = None
    model_layout: str | None = None
    precision: str | None = None  # The type of raw files that have half the size of float32.

    def __post_init__(self) -> None:
        for layout in filter(None, (self.layout, self.model_layout)):
            if not _is_layout(layout):
                raise RelayIdxError(f"`{shortened(layout)}` is no layout such as NHWC or NCHW16c")
        if self.align is not None and self.align < 1:
            raise RelayIdxError("the alignment is a number of channels, at least 1")

    def __str__(self) -> str:
        flags = {
            "--layout": self.layout,
            "--align": self.align,
            "--model-layout": self.model_layout,
            "--precision": self.precision,
        }
        words = [f"{flag} {value}" for flag, value in flags.items() if value]
        if self.keys:
            words.append(f"--keys '{self.keys}'")
        return " ".join(words) or "no flag"

    def packing(self, ref: TensorRef, shape: Shape) -> Packing:
        """How a file holds this tensor. All but images are as the model has them.

        An image is a tensor whose layout an operator states, or else ``model_layout``.
        """
        if not (self.layout or self.align) or len(shape) < len(unblocked(self.layout or "NCW")):
            return Packing(shape)
        layouts = self._layouts(ref, len(shape))
        own = next((each for each in layouts if len(layout_axes(each)) == len(shape)), "")
        device = self.layout or own
        if own and "C" in own and sorted(unblocked(own)) == sorted(unblocked(device)):
            return Packing(shape, own, device, self.align or 1)
        return Packing(shape)

    def other_model_layouts(self) -> list[Convention]:
        """The other ways in which a device may hold the tensors that no operator calls images."""
        space = re.sub("[NC]", "", unblocked(self.layout or "NCHW"))
        layouts = (None, f"NC{space}", f"N{space}C") if self.layout or self.align else ()
        return [replace(self, model_layout=each) for each in layouts if each != self.model_layout]

    def _layouts(self, ref: TensorRef, rank: int) -> Iterator[str]:
        """The layouts in which the model may hold a tensor, the surest first."""
        ref = _first_made(ref)  # One value has one form, on both sides of a call.
        if stated := layout_of(ref):
            yield stated
        for node in _with_same_axes(ref.node):
            yield from (_layout_read_by(user) for user, position in node.uses if position == 0)
        if _is_weight(ref.node):
            return
        if self.model_layout:
            yield self.model_layout
        if rank == len(unblocked(self.layout or "NCHW")):
            earlier = _with_same_axes(ref.node, _alike_before)
            yield from filter(None, (layout_of(TensorRef(node)) for node in earlier))


def _is_layout(text: str) -> bool:
    if not re.fullmatch(r"([A-Z]|[1-9]\d{0,3}[a-z])+", text):
        return False
    letters = unblocked(text)
    return "C" in letters and sorted(letters) == sorted(set(re.findall("[A-Z]", text.upper())))


def _first_made(ref: TensorRef) -> TensorRef:
    """Its source, also through a function with several calls, for which the first one speaks."""
    for _ in range(limits.LOOK_BACK):
        node, field = ref = ref.source
        behind = node.target.result if node.target else flow.first_argument(node)
        if behind is None:
            break
        ref = TensorRef(behind, field)
    return ref


def _layout_read_by(call: Node) -> str:
    """The layout in which a call reads its first operand; empty if it states none."""
    attrs = {**record_of(call.operator).defaults, **call.attrs}
    return str(attrs.get("src_layout") or attrs.get("data_layout") or attrs.get("layout") or "")


def _alike_after(node: Node) -> Iterator[Node]:
    """The users that keep this node's axes, but for those that state a layout of their own."""
    for user, position in node.uses:
        if user.target and position is not None:
            yield from user.target.params[position : position + 1]
        elif isinstance(user, Function):
            yield from user.callers
        elif _layout_read_by(user) or Fact.CHANGES_AXES in record_of(user.operator).facts:
            continue
        elif position == 0 or user.kind == "tuple" or user.shape == node.shape:
            yield user


def _alike_before(node: Node) -> Iterator[Node]:
    """The operands whose axes this node keeps. The image need not be the first, as in ``1 - x``."""
    if Fact.CHANGES_AXES not in record_of(node.operator).facts:
        for at, operand in enumerate(each.source for each in flow.shown_operands(node)):
            if at == 0 or node.kind == "tuple" or operand.shape == node.shape:
                yield operand


def _with_same_axes(
    node: Node, alike: Callable[[Node], Iterator[Node]] = _alike_after
) -> list[Node]:
    """The node, and the nearest of the later (or earlier) ones that have its axes."""
    found = [node]
    for each in found:  # It grows as it goes.
        if len(found) >= limits.LOOK_BACK:
            break
        found += [other for other in dict.fromkeys(alike(each)) if other not in found]
    return found


def _is_weight(node: Node) -> bool:
    """Whether it is an input or a constant that no operator takes as its first operand."""
    uses = (use for each in _with_same_axes(node) for use in each.uses)
    is_given = not flow.has_line(node.source)
    return is_given and not any(position == 0 and not user.target for user, position in uses)

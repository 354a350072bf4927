"""Two coarser views of a module, in which programs look alike across fusion and lowering."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from functools import cache

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef
from relayidx.ir.walk import postorder
from relayidx.matching.vertices import Literal, Vertex, Vertices

_MARKS = re.compile(r"layout_transform|copy|device_copy|on_device|annotation\..*")
_CONVERTS = re.compile(r"cast|qnn\.(de|re)?quantize|.*simulated_(de)?quantize")
_VARIANT = re.compile(r"^(q?nn|dyn)\.|contrib_|depthwise_|fast_|bias_|_NCHWc|_pack|_winograd.*")
_FOLLOWS_THE_VARIANT = re.compile(r".*layout|out_dtype|units|padding|channels|\w+_axis|tile_size")
_GIVE_THEIR_VALUE_FIRST = ("nn.dropout", "nn.batch_norm")  # The other fields are for training.
_TAKES_TWO = re.compile(r"add|subtract|mul|dense|conv")


@cache
def family(op: str) -> str:
    """One name for an operator and for what passes put in its place, such as a packed form."""
    return "multiply" if op == "qnn.mul" else _VARIANT.sub("", op)


def is_carrier(node: Node) -> bool:
    """Whether it hands on its operand, at most in another layout or precision."""
    op = node.op or ""
    return bool((_MARKS.fullmatch(op) or _CONVERTS.fullmatch(op)) and flow.shown_operands(node))


def lossy_steps(node: Node) -> list[str | None]:
    """The conversions to integers on the way to a carrier. They may do the work of a relu."""
    steps = []
    while is_carrier(node):
        is_to_float = "float" in str(node.attrs.get("dtype")) or "dequantize" in (node.op or "")
        steps += [node.op] * bool(_CONVERTS.fullmatch(node.op or "") and not is_to_float)
        node = flow.shown_operands(node)[0].source
    return steps


class Inlined(Vertices):
    """Without lets and dead code, and with a function that is called once in its call's place."""

    is_in_execution_order = True

    def behind(self, node: Node) -> Node:
        """The node whose vertex stands for this one."""
        return node.source

    def _nodes(self, module: Module) -> Iterable[Node]:
        shared = (each for each in module.functions.values() if len(each.callers) > 1)
        # The VM's kernels write into their last operands, so nothing uses the calls themselves.
        effects = module.calls_to("vm.invoke_tvm_op")
        return postorder(
            [*self.inputs, *shared, *effects, *filter(None, [self._main])], self._parts
        )

    def _parts(self, node: Node) -> list[Node]:
        return [*map(self.behind, super()._parts(node))]


class Arithmetic(Inlined):
    """Only what computes: no change of layout or precision, and no work on weights alone.

    ``weights`` are the parameters that the other program holds as constants.
    """

    def __init__(self, module: Module, weights: Container[Node]) -> None:
        self._behind: dict[Node, Node] = {}
        self._weights: set[Node] = set()
        for node in postorder(module.walk(), flow.upstream):
            source = node.source
            operands = [each.source for each in flow.shown_operands(source)]
            is_named_by_field = source.field == 0 and operands[0].op in _GIVE_THEIR_VALUE_FIRST
            if is_carrier(source) or is_named_by_field or (operands and source.op == "nn.dropout"):
                source = self.behind(operands[0])
            self._behind[node] = source
            is_folded = operands and not source.scopes and self._weights.issuperset(operands)
            if node.kind == "constant" or node in weights or is_folded:
                self._weights.add(node)
        super().__init__(module, digests=False)

    def behind(self, node: Node) -> Node:
        return self._behind.get(node, node)

    def base(self, ref: TensorRef) -> TensorRef:
        """The tensor that ``ref`` carries, or else itself."""
        node = self.behind(ref.node)
        if ref.field or node is ref.node:
            return ref
        return TensorRef(node, 0 if node.op in _GIVE_THEIR_VALUE_FIRST else None).source

    def _nodes(self, module: Module) -> Iterable[Node]:
        self.inputs = [each for each in self.inputs if each not in self._weights]
        return (node for node in super()._nodes(module) if node not in self._weights)

    def _description(self, node: Node) -> tuple[str, str]:
        if isinstance(node, Function):
            return "fn", ""
        if not node.op or node.target:
            return super()._description(node)[0], str(node.field)
        kept = (pair for pair in node.attrs.items() if not _FOLLOWS_THE_VARIANT.fullmatch(pair[0]))
        name = family(node.op)
        return name, "" if name in ("add", "dense") else self._normalised(str(sorted(kept)))

    def _parts(self, node: Node) -> list[Node]:
        """A ``qnn`` operator has its scales after the operands of its float twin."""
        parts, op = super()._parts(node), node.op or ""
        return parts[: 2 if _TAKES_TWO.search(op) else 1] if op.startswith("qnn.") else parts

    def _slot(self, part: Node) -> Vertex | Literal:
        return Literal("constant") if part in self._weights else super()._slot(part)

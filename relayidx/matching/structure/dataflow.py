"""Two coarser views of a module, in which programs look alike across fusion and lowering."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node
from relayidx.graph.ports import TensorRef
from relayidx.ir.walk import postorder
from relayidx.matching.structure.vertices import Literal, Slot, Vertices
from relayidx.ops import Fact, facts_of, family_of, record_of

# The attributes that change when a pass packs or quantizes an operator.
_FOLLOWS_THE_VARIANT = re.compile(r".*layout|out_dtype|units|padding|channels|\w+_axis|tile_size")


def is_carrier(node: Node) -> bool:
    """Whether it hands on its operand, at most in another layout or precision."""
    return Fact.CARRIES in facts_of(node.operator) and bool(flow.shown_operands(node))


def are_one_family(x: Node, y: Node) -> bool:
    """Whether two nodes have the same operator, or variants of one."""
    return family_of(x.operator or "") == family_of(y.operator or "")


def lossy_steps(node: Node) -> list[str | None]:
    """The conversions to integers on the way to a carrier. They may do the work of a relu."""
    steps = []
    while is_carrier(node):
        is_real = "float" in str(node.attrs.get("dtype", "float"))
        if Fact.ROUNDS in facts_of(node.operator) or not is_real:
            steps.append(node.op)
        node = flow.source_of(flow.shown_operands(node)[0])
    return steps


class Inlined(Vertices):
    """A module as one flat graph, without lets and dead code.

    A function that is called once stands in the place of its call.
    """

    is_in_execution_order = True

    def behind(self, node: Node) -> Node:
        """The node whose vertex stands for this one."""
        return flow.source_of(node)

    def _nodes(self, module: Module) -> Iterable[Node]:
        shared = (each for each in module.functions.values() if len(each.callers) > 1)
        # The VM's kernels write into their last operands, so nothing uses the calls themselves.
        effects = module.calls_to("vm.invoke_tvm_op")
        starts = [*self.inputs, *shared, *effects, *filter(None, [self._main])]
        return postorder(starts, self._parts)

    def _parts(self, node: Node) -> list[Node]:
        return [*map(self.behind, super()._parts(node))]


class Computation(Inlined):
    """A flat graph without changes of layout or precision, and without work on weights alone.

    ``weights`` are the parameters that the other program holds as constants.
    """

    def __init__(self, module: Module, weights: Container[Node]) -> None:
        self._behind: dict[Node, Node] = {}
        self._weights: set[Node] = set()
        for node in postorder(module.walk(), flow.upstream):
            source = flow.source_of(node)
            operands = [*map(flow.source_of, flow.shown_operands(source))]
            is_value = source.field == 0 and Fact.VALUE_FIRST in facts_of(operands[0].operator)
            if is_carrier(source) or is_value:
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
        return TensorRef(node, 0 if Fact.VALUE_FIRST in facts_of(node.operator) else None).source

    def _nodes(self, module: Module) -> Iterable[Node]:
        self.inputs = [each for each in self.inputs if each not in self._weights]
        return (node for node in super()._nodes(module) if node not in self._weights)

    def _description(self, node: Node) -> tuple[str, str]:
        if isinstance(node, Function):
            return "fn", ""
        if not node.op or node.target:
            return super()._description(node)[0], str(node.field)
        kept = (pair for pair in node.attrs.items() if not _FOLLOWS_THE_VARIANT.fullmatch(pair[0]))
        family = family_of(node.operator or "")
        is_bare = family != node.op and not record_of(family).defaults  # As add is for bias_add.
        return family, self._normalised(str([] if is_bare else sorted(kept)))

    def _parts(self, node: Node) -> list[Node]:
        """The operands that the float form has too. A ``qnn`` operator has its scales last."""
        return super()._parts(node)[: record_of(node.operator).first_scale]

    def _slot(self, part: Node) -> Slot:
        return Literal("constant") if part in self._weights else super()._slot(part)

"""A model cut into pieces that run one after another, and the places where that is cheapest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from relayidx.edit.tap import Tapped, piece
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference, require_relay
from relayidx.graph.node import Function, Node
from relayidx.interpret.inference import typed
from relayidx.interpret.summary import macs_by_call
from relayidx.ir.numbering import Key
from relayidx.ir.types import TupleType, byte_size
from relayidx.ir.walk import postorder


@dataclass(frozen=True, slots=True)
class Cut:
    """A call at which only one tensor crosses a split.

    ``bytes`` is the size of that tensor, and ``share`` the part of the model's multiply-accumulates
    that the first piece has, from 0 to 1. Each is None if it is not known.
    """

    node: Key
    bytes: int | None
    share: float | None


def split(module: Module, *at: Reference) -> list[Tapped]:
    """Cut a model into pieces that run one after another. Nothing is computed twice.

    A piece's outputs are the values that later pieces read, and those have them as ``%in_N``. The
    last piece gives the model's outputs.

    Args:
        module: The model.
        at: The nodes at which the pieces end, all but the last.

    Returns:
        A Tapped model for each piece.

    >>> [piece.new_inputs for piece in debug.split(relayidx.load("samples/cnn/model.relay"), 3)]
    [{}, {3: 'in_3'}]
    """
    require_relay(module, "splitting")
    with_types = typed(module)
    graph = _Values(with_types)
    ends = sorted({graph.end(with_types[each]) for each in at}, key=graph.positions.__getitem__)
    if not ends:
        raise RelayIdxError("give at least one node to split at")
    pieces: list[list[Node]] = []
    home: dict[Node, int] = {}
    for end in (*ends, graph.result):
        if end in home:
            raise RelayIdxError(f"nothing is left to compute after {ends[-1]}")
        own = [*postorder([end], lambda node: [n for n in graph.reads[node] if n not in home])]
        # An executor's inputs are tensors, so a tuple is taken apart where it is made.
        own += [field for node in own for field in graph.fields(node)]
        pieces.append([node for node in own if node not in graph.inputs])
        home.update(dict.fromkeys(pieces[-1], len(pieces) - 1))
    taken = [
        flow.in_index_order({n for node in own for n in graph.reads[node] if home.get(n, k) < k})
        for k, own in enumerate(pieces)
    ]
    crossing = flow.in_index_order({node for nodes in taken for node in nodes})
    given = [[node for node in crossing if home[node] == k] for k in range(len(ends))]
    return [piece(module, *each) for each in zip([*given, [graph.result]], taken, strict=True)]


def cuts(module: Module) -> list[Cut]:
    """List the places where a model is cheapest to split, as only one tensor would cross.

    Args:
        module: The model.

    Returns:
        A Cut for each such call on the way from the first input, in the order of execution.

    >>> debug.cuts(relayidx.load("samples/cnn/model.relay"))[0].node
    0
    """
    require_relay(module, "splitting")
    with_types = typed(module)
    graph, macs = _Values(with_types), macs_by_call(with_types)
    total, done = sum(macs.values()) if macs else 0, 0
    found: list[Cut] = []
    seen: set[Node] = set()
    for node in graph.bottlenecks():
        fresh = [*postorder([node], lambda each: [n for n in graph.reads[each] if n not in seen])]
        seen.update(fresh)
        done += sum(macs.get(each, 0) for each in fresh) if macs else 0
        crossing = graph.fields(node) or [node]
        is_one = len(crossing) == 1 and not isinstance(crossing[0].type, TupleType)
        if node.kind == "call" and is_one and graph.result not in crossing:
            found.append(
                Cut(node.key, byte_size(crossing[0].type), done / total if total else None)
            )
    return found


class _Values:
    """The inputs of the main function and the values at its top level, with what each reads.

    Constants and functions are no part of it, since every piece can have its own copy of those.
    """

    def __init__(self, module: Module) -> None:
        self._main = main = module.main
        self.result = flow.result_of(main, "it cannot be split")
        if write := next((node for node in module.walk() if node.kind == "ref_write"), None):
            raise flow.error_at(write, "cannot split: the pieces would not share this reference")
        self.inputs = dict.fromkeys(main.params)
        self.reads: dict[Node, list[Node]] = {}
        order = postorder([self.result], lambda n: self.reads.setdefault(n, self._read_by(n)))
        self.positions = {node: position for position, node in enumerate(order)}
        self._readers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.positions:
            for read in self.reads[node]:
                self._readers[read].append(node)

    def _is_value(self, node: Node) -> bool:
        is_computed = flow.has_line(node) and not isinstance(node, Function)
        return node in self.inputs or (node.owner is self._main and is_computed)

    def _read_by(self, node: Node) -> list[Node]:
        return flow.between(node.dependencies, self._is_value, flow.dependencies)[1]

    def end(self, node: Node) -> Node:
        if node not in self.positions or node in self.inputs or node.kind == "tuple":
            why = "it is not a call or a tensor that the main function computes at its top level"
            raise flow.error_at(node, f"cannot split at {node}: {why}")
        return node

    def fields(self, node: Node) -> list[Node]:
        """The projections of a tuple, if nothing reads it whole."""
        readers = self._readers[node]
        return readers if all(each.kind == "getitem" for each in readers) else []

    def bottlenecks(self) -> Iterator[Node]:
        """The values after the first input that alone lead from all before them to the result."""
        first = next((self.positions[n] for n in self.inputs if n in self.positions), None)
        # Sets of positions, as bits: a value with its ancestors, and the readers of its ancestors.
        sets: dict[Node, tuple[int, int]] = {}
        for node, position in self.positions.items():
            before, readers = 1 << position, 0
            for read in self.reads[node]:
                before, readers = before | sets[read][0], readers | sets[read][1]
                if self._readers[read][-1] is node:
                    del sets[read]
            if first is not None and before >> first & 1 and not readers & ~before:
                yield node
            sets[node] = before, readers | sum(1 << self.positions[n] for n in self._readers[node])

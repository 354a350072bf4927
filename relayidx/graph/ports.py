"""A model's inputs and outputs, and the single tensors that its values consist of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from relayidx import limits
from relayidx.errors import LimitError
from relayidx.graph import flow
from relayidx.graph.node import Function, Node, unwrap
from relayidx.ir.numbering import Key
from relayidx.ir.types import Dim, TensorType, TupleType, Type, flattened
from relayidx.ir.walk import postorder


@dataclass(frozen=True, slots=True)
class Port:
    """An input or an output. Whatever is not known is None, be it one dim or the whole shape.

    An output is the value of node ``index``, or the ``field``-th tensor of it. ``hint`` is for
    people: a span, or a type that is not a tensor's.
    """

    name: str | None
    dtype: str | None = None
    shape: tuple[Dim, ...] | None = None
    is_weight: bool | None = None
    index: Key | None = None
    field: int | None = None
    hint: str | None = None


class TensorRef(NamedTuple):
    """A node's value or, if that is a tuple, its ``field``-th tensor."""

    node: Node
    field: int | None = None

    @property
    def type(self) -> TensorType | None:
        types = flattened(self.node.type)[self.field or 0 :]
        return types[0] if types and isinstance(types[0], TensorType) else None

    @property
    def source(self) -> TensorRef:
        """The tensor where it is really made. A field of a call's result belongs to the call."""
        node, field = self
        while True:
            node = flow.source_of(node)
            operands = [*map(flow.source_of, flow.shown_operands(node))]
            if field is None and node.kind == "getitem" and _is_flat(operands[0]):
                return TensorRef(operands[0], node.field)
            if field is None or node.kind != "tuple" or not _is_flat(node, field):
                return TensorRef(node, field)
            node, field = operands[field], None


def _is_flat(node: Node, field: int = 0) -> bool:
    """Whether a tuple's fields and its tensors are counted alike."""
    if node.kind == "tuple":
        fields = flow.shown_operands(node)
        nests = any(
            flow.source_of(e).kind == "tuple" or isinstance(e.type, TupleType) for e in fields
        )
        return field < len(fields) and not nests and not flow.is_cut(node)
    types = node.type.fields if isinstance(node.type, TupleType) else ()
    return not any(isinstance(each, TupleType) for each in types)


def inputs_of(function: Function) -> list[Port]:
    """A Port for each parameter. In Relax, those after the first ``num_input`` are weights."""
    ports = [_port(param, param.name, param.type) for param in function.params]
    if isinstance(count := function.attrs.get("num_input"), int):
        return [replace(port, is_weight=at >= count) for at, port in enumerate(ports)]
    return ports


def outputs_of(function: Function) -> list[Port] | None:
    """A Port for each tensor of the result; None if the text does not show them."""
    tensors = output_tensors(function)
    if tensors is None:
        return None
    names = function.attrs.get("output_tensor_names")
    is_named = isinstance(names, list) and len(names) == len(tensors)
    ports = []
    for position, ((node, field), type_) in enumerate(tensors):
        port = _port(node, str(names[position]) if names and is_named else None, type_)
        ports.append(replace(port, index=node.key, field=field, hint=port.hint or node.span))
    return ports


def output_tensors(function: Function) -> list[tuple[TensorRef, Type | None]] | None:
    """The tensors of its result in the runtime's order; None if the text does not show them."""
    tensors = list(tensors_of([function.result])) if function.result else None
    return None if tensors is None or any(flow.is_dots(ref.node) for ref, _ in tensors) else tensors


def tensors_of(nodes: Iterable[Node]) -> Iterator[tuple[TensorRef, Type | None]]:
    """Each tensor of these values with its type, in the order in which the runtime counts."""
    for node, type_ in tuple_fields(nodes):
        for field, tensor in enumerate(flattened(type_)):
            yield TensorRef(node, field if isinstance(type_, TupleType) else None), tensor


def tensors_in(node: Node) -> list[TensorRef]:
    """The tensors of a node's value. Without a type, its projections say if it is a tuple."""
    if isinstance(node.type, TupleType):
        return [TensorRef(node, field) for field in range(len(flattened(node.type)))]
    fields = {user.field for user in flow.consumers(node) if user.field is not None}
    return [TensorRef(node, field) for field in sorted(fields)] or [TensorRef(node)]


def tensors_made_in(function: Node) -> list[TensorRef]:
    """Each tensor that it computes, as its own ``source``, in the order of execution."""
    nodes = (node for node in postorder([function], flow.upstream) if flow.has_line(node))
    refs = (ref for node in nodes if not isinstance(node, Function) for ref in tensors_in(node))
    return [ref for ref in refs if ref.source == ref and ref.node.kind != "tuple"]


def tuple_fields(nodes: Iterable[Node]) -> Iterator[tuple[Node, Type | None]]:
    """The nodes, with each tuple replaced by its fields, which may take their types from it."""
    pending: list[tuple[Node, Type | None]] = [(node, None) for node in nodes]
    pending.reverse()
    for _ in range(limits.OUTPUTS):
        if not pending:
            return
        written, declared = pending.pop()
        node, declared = flow.through_lets(written), written.type or declared
        if node.kind != "tuple":
            yield written if flow.is_named(written) else node, node.type or declared
            continue
        fields = flow.shown_operands(node)
        if isinstance(declared, TupleType) and len(declared.fields) == len(fields):
            pending += reversed(list(zip(fields, declared.fields, strict=True)))
        else:
            pending += [(field, None) for field in reversed(fields)]
    raise LimitError(f"these tuples flatten past the limit of {limits.OUTPUTS:,} fields")


def named_shape(node: Node, tensor: TensorType) -> tuple[Dim, ...]:
    """The shape of one of a node's tensors, with symbolic dims by name if the text has those."""
    return unwrap(node)[0].listing.named_shape(tensor)


def _port(node: Node, name: str | None, type_: Type | None) -> Port:
    if not isinstance(type_, TensorType):
        return Port(name, hint=None if type_ is None else str(type_))
    return Port(name, None if type_.dtype == "?" else type_.dtype, named_shape(node, type_))


def used_tensors(node: Node) -> list[TensorRef]:
    """The tensors of a node's value, without the fields of a tuple that nothing reads."""
    fields = {user.field for user in flow.consumers(node)}
    refs = tensors_in(node)
    if None in fields or node.is_output or not fields or not _is_flat(node):
        return refs
    return [ref for ref in refs if ref.field in fields or ref.field is None]


def traced_back(ref: TensorRef, hands_on: Callable[[Node], bool]) -> TensorRef:
    """The tensor before the calls that only hand their first operand on to ``ref``."""
    while hands_on(ref.node) and (operands := flow.shown_operands(ref.node)):
        ref = TensorRef(operands[0]).source
    return ref


def first_operands(ref: TensorRef) -> Iterator[Node]:
    """The node that makes a tensor, then the one that makes its first operand, and so on."""
    for _ in range(limits.LOOK_BACK):
        node = ref.source.node
        yield node
        if not (operands := flow.shown_operands(node)):
            return
        ref = TensorRef(operands[0])

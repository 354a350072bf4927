"""A model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from relayidx import limits
from relayidx.dump import Dump, Key
from relayidx.errors import LimitError
from relayidx.ir.nodes import Elided, Expr, Tuple
from relayidx.ir.types import Dim, TensorType, TupleType, Type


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


def shape_text(shape: tuple[Dim, ...] | None) -> str:
    if shape is None:
        return "?"
    return f"({', '.join('?' if dim is None else str(dim) for dim in shape)})"


def inputs_of(dump: Dump) -> list[Port]:
    return [_port(dump, var.name, dump.type_of(var)) for var in dump.main.params]


def outputs_of(dump: Dump) -> list[Port] | None:
    fields = output_nodes(dump)
    if fields is None:
        return None
    ports = []
    for node, declared in fields:
        kind = dump.type_of(node) or declared
        tensors = flattened(kind)
        for position, tensor in enumerate(tensors):
            port = _port(dump, None, tensor)
            field = position if isinstance(kind, TupleType) else None
            hint = port.hint or dump.span_of(node)
            ports.append(replace(port, index=dump.key(node), field=field, hint=hint))
    names = dump.attrs_of(dump.main).get("output_tensor_names")
    if isinstance(names, list) and len(names) == len(ports):
        return [replace(port, name=str(name)) for port, name in zip(ports, names, strict=True)]
    return ports


def output_nodes(dump: Dump) -> list[tuple[Expr, Type | None]] | None:
    """The fields of the result, each with the type that the whole gives it."""
    result = dump.main.body.result
    if result is None:
        return None
    fields = list(through_tuples(dump, [result]))
    return None if any(isinstance(node, Elided) for node, _ in fields) else fields


def through_tuples(dump: Dump, nodes: Iterable[Expr]) -> Iterator[tuple[Expr, Type | None]]:
    pending: list[tuple[Expr, Type | None]] = [(node, None) for node in nodes]
    pending.reverse()
    for _ in range(limits.OUTPUTS):
        if not pending:
            return
        written, declared = pending.pop()
        node = dump.value_of(written)
        declared = dump.type_of(written) or declared
        if not isinstance(node, Tuple):
            yield node, declared
        elif isinstance(declared, TupleType) and len(declared.fields) == len(node.args):
            pending += reversed(list(zip(node.args, declared.fields, strict=True)))
        else:
            pending += [(field, None) for field in reversed(node.args)]
    raise LimitError(f"these tuples flatten past the limit of {limits.OUTPUTS:,} fields")


def flattened(kind: Type | None) -> list[Type | None]:
    if isinstance(kind, TupleType):
        return [leaf for field in kind.fields for leaf in flattened(field)]
    return [kind]


def _port(dump: Dump, name: str | None, kind: Type | None) -> Port:
    if not isinstance(kind, TensorType):
        return Port(name, hint=None if kind is None else str(kind))
    return Port(name, kind.dtype, named_shape(dump, kind))


def named_shape(dump: Dump, kind: TensorType) -> tuple[Dim, ...]:
    """With the names of symbolic dims, which only the metadata holds."""
    metadata = dump.metadata
    return tuple(
        str(metadata.value(d)) if metadata and isinstance(d, str) else d for d in kind.shape
    )

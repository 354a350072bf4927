"""Ways to make a model smaller. Each gives a well-typed module that TVM's parser accepts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from relayidx.edit.compilable import Edited, as_input, compilable, fresh_names, main_function
from relayidx.edit.draft import Draft
from relayidx.edit.inner_outputs import by_name, can_inline
from relayidx.edit.pruning import without_unused
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.types import TensorType


class Way(NamedTuple):
    """One way to make a model smaller.

    ``shrunk`` applies it to any of the ``places`` of a typed module, all at once.
    """

    places: Callable[[Module], list[Node]]
    shrunk: Callable[[Module, Collection[Node]], Edited]


def whole(module: Module) -> Edited:
    return _part(module, _outputs(module), ())


def _outputs(module: Module) -> list[Node]:
    result = flow.result_of(module.main, "it cannot be compiled")
    return flow.shown_operands(result) if result.kind == "tuple" else [result]


def _part(module: Module, outputs: list[Node], inputs: Collection[Node]) -> Edited:
    """What computes ``outputs``, with those of the ``inputs`` that it needs as parameters."""
    if not outputs:
        raise RelayIdxError("nothing is left")
    main, names, outputs = module.main, fresh_names(module), [*map(by_name, outputs)]
    effects = [var for var, value in main.scopes[0].lets if value.kind == "ref_write"]
    inside, reached = flow.between([*outputs, *effects], inputs.__contains__, flow.dependencies)
    cuts = {unwrap(node)[1]: as_input(node, names) for node in reached}
    fields, kept = tuple(unwrap(node)[1] for node in outputs), {*inside, *reached}
    if main.result and outputs == _outputs(module):
        result = unwrap(main.result)[1]
    else:
        result = fields[0] if len(fields) == 1 else ir.Tuple(fields[0].pos, fields)
    function = main_function(main, [p for p in main.params if p in kept], kept, result)
    edited = compilable(module, function, cuts, number_result=True)
    return replace(edited, module=without_unused(edited.module))


def _computations(module: Module) -> list[Node]:
    main = module.main
    own = (node for node in module.walk() if node.owner is main and flow.has_line(node))
    return [node for node in own if node.kind not in ("tuple", "getitem", "function")]


def _without(module: Module, dropped: Collection[Node]) -> Edited:
    """The model without some nodes. One that is still read becomes an input.

    A kept node that nothing reads any more becomes an output.
    """
    computations = _computations(module)
    kept = [node for node in computations if node not in dropped]
    outputs = [each for each in _outputs(module) if _maker(each) not in dropped]
    operands = [each for user in kept for each in user.dependencies]
    _, stops = flow.between(
        [*operands, *outputs], set(computations).__contains__, flow.dependencies
    )
    read = set(stops)
    outputs += (each for node in kept if node not in read for each in _as_used(node))
    gone = (each for node in dropped for each in _as_used(node))
    return _part(module, outputs, {each for each in gone if isinstance(each.type, TensorType)})


def only(module: Module, kept: Collection[Node]) -> Edited:
    """The part that computes these nodes, with all else that they read as inputs."""
    outermost = {each for node in kept for each in (module[node], *flow.enclosing(module[node]))}
    return _without(module, {node for node in _computations(module) if node not in outermost})


def _maker(node: Node) -> Node:
    node = flow.through_lets(node)
    return flow.through_lets(flow.shown_operands(node)[0]) if node.kind == "getitem" else node


def _as_used(node: Node) -> list[Node]:
    """A tuple's fields, if only those are read."""
    users = flow.consumers(node)
    return users if users and all(user.kind == "getitem" for user in users) else [node]


def _without_outputs(module: Module, dropped: Collection[Node]) -> Edited:
    return _part(module, [each for each in _outputs(module) if each not in dropped], ())


def _short_cut(node: Node) -> Node | None:
    """An operand of the node's own type. For a field, such as batch_norm's, one of its call."""
    is_field = node.kind == "getitem"
    call = flow.shown_operands(node)[0] if is_field else node
    if call.kind != "call" or not isinstance(node.type, TensorType):
        return None
    alike = [each for each in flow.shown_operands(call) if each.type == node.type]
    return min(alike, key=lambda each: each.kind == "constant", default=None)


def _bypassed(module: Module, nodes: Collection[Node]) -> Edited:
    draft = Draft(module)
    for node in nodes:
        draft.put(node, draft.written(_short_cut(node) or node))
    return whole(draft.finished()[0])


def _inlinable(module: Module) -> list[Node]:
    return [node for node in module.walk() if isinstance(node, Function) and can_inline(node)]


def _inlined(module: Module, functions: Iterable[Node]) -> Edited:
    draft = Draft(module)
    for function in functions:
        assert isinstance(function, Function)
        draft.inline(function)
    return whole(draft.finished()[0])


def _weights(module: Module) -> list[Node]:
    used = (each for node in _computations(module) for each in flow.shown_operands(node))
    return [each for each in dict.fromkeys(used) if flow.is_stored(each) and each.type]


WAYS = (
    Way(_computations, _without),
    Way(_outputs, _without_outputs),
    Way(_inlinable, _inlined),
    Way(lambda module: [node for node in module.walk() if _short_cut(node)], _bypassed),
    Way(_weights, lambda module, weights: _part(module, _outputs(module), weights)),
)

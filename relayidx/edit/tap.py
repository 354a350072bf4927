"""More outputs, or only the part of a program that computes one value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from typing import ClassVar

from relayidx.edit.compilable import Edited, compilable, fresh_names
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.module import Module, Reference, mentioned
from relayidx.graph.names import Key
from relayidx.graph.node import Function, Node, unwrap
from relayidx.graph.ports import tuple_fields
from relayidx.interpret.inference import typed
from relayidx.ir import nodes as ir
from relayidx.ir.types import TensorType, flattened
from relayidx.ir.walk import postorder
from relayidx.text.tvm_parser import legal_name


@dataclass(frozen=True)
class Tapped:
    """``text`` is for ``relay.fromtext``, and has the numbers of the original.

    ``slots`` has each node's position among the outputs; a tuple takes as many as it has tensors.
    ``renamed`` has the inputs that TVM's parser would reject, without the %. ``new_inputs`` has
    the input that stands for each ``start`` node, and for each constant whose values are not known.
    """

    text: str
    slots: dict[Key, int]
    renamed: dict[str, str]
    new_inputs: dict[Key, str]
    notes: list[str]
    # Not a field, so that `asdict` gives plain data.
    _of: InitVar[Edited | None] = None
    _edited: ClassVar[Edited]

    def __post_init__(self, edited: Edited | None) -> None:
        object.__setattr__(self, "_edited", edited)

    @property
    def module(self) -> Module:
        """The new program, whose ``astext()`` is ``text``."""
        return self._edited.module

    @property
    def nodes(self) -> dict[Node, Node]:
        """For each node of the original that is kept, the one in ``module``."""
        return self._edited.nodes


def tap(module: Module, references: Iterable[Reference] | None = None) -> Tapped:
    """Add nodes to the outputs, after the model's own; by default every tensor that can be."""
    twin = typed(module)
    result = twin.main.result
    if result is None:
        raise RelayIdxError("the text stops before its result, so it cannot be compiled")
    if references is None:
        nodes = tappable(twin)
    else:
        nodes = flow.in_index_order({top_level(twin, each) for each in references})
    is_spread = result.kind == "tuple" and result.index is None
    own = flow.shown_operands(result) if is_spread else [result]
    slots, notes = _slots(own, nodes)
    outputs = ir.Tuple(flow.position(result), tuple(_expr(_named(n)) for n in (*own, *nodes)))
    main = _function(twin.main, twin.main.params, None, outputs)
    return _tapped(compilable(module, main, {}), slots, notes)


def extract(module: Module, reference: Reference, *, start: Iterable[Reference] = ()) -> Tapped:
    """The part that computes one node, from the model's inputs or from the nodes in ``start``."""
    twin = typed(module)
    target = top_level(twin, reference)
    cuts = dict.fromkeys(mentioned(twin, each) for each in start)
    needed = set(postorder([target], lambda node: () if node in cuts else node.dependencies))
    names = fresh_names(twin)
    inputs: dict[ir.Expr, ir.Var] = {}
    for node in cuts:
        if node not in needed or node is target:
            raise RelayIdxError(f"{target} is not computed from {node}")
        if node.type is None:
            raise flow.error_at(node, f"{node} cannot become an input: its type is not known")
        name = names.fresh(legal_name(f"%in_{str(node).removeprefix('%')}"))
        inputs[_expr(node)] = ir.Var(flow.position(node), name, annotation=str(node.type))
    writes = [node for node in twin.walk() if node.kind == "ref_write" and node not in needed]
    if writes and any(node.kind == "ref_read" for node in needed):
        raise flow.error_at(
            writes[0], "cannot extract: this write to a reference would be left out"
        )
    params = [param for param in twin.main.params if param in needed and param not in cuts]
    main = _function(twin.main, params, needed, _expr(target))
    return _tapped(compilable(module, main, inputs), {target.key: 0}, [])


def tappable(module: Module) -> list[Node]:
    """The tensors that are computed at the top level of the main function."""
    main = module.main
    inside = (node for node in module.find() if node.owner is main and node is not main.result)
    return flow.in_index_order(node for node in inside if isinstance(node.type, TensorType))


def top_level(module: Module, reference: Reference) -> Node:
    """The node, if it is a value that every run computes exactly once."""
    node = module[reference]
    if isinstance(node, Function):
        raise flow.error_at(node, f"{node} is a function, not a value; choose a call of it")
    if node.owner is not module.main:
        place = f"the {node.owner.kind} {node.owner}" if node.owner else "another scope"
        raise flow.error_at(
            node,
            f"{node} is inside {place}, where it may run many times or never; only values at the "
            "top level of the main function can become outputs",
        )
    return node


def _expr(node: Node) -> ir.Expr:
    return unwrap(node)[1]


def _named(node: Node) -> Node:
    """A let's value that has no number is reached through its variable."""
    names = (use.user for use in node.uses if use.user.name is not None)
    return next(names, node) if node.index is None and flow.has_line(node) else node


def _function(
    like: Function, params: list[Node], needed: set[Node] | None, result: ir.Expr
) -> ir.Function:
    """A function with those lets of ``like`` that are ``needed``, or with all of them."""
    graph, old = unwrap(like)
    lets = [let for let in old.scopes[0].lets if needed is None or graph.node(let.var) in needed]
    variables = tuple(var for var in map(_expr, params) if isinstance(var, ir.Var))
    return ir.Function(old.pos, variables, ir.Scope(lets, result, []))


def _tapped(edited: Edited, slots: dict[Key, int], notes: list[str]) -> Tapped:
    text = edited.module.astext()
    return Tapped(text, slots, edited.renamed, edited.new_inputs, notes + edited.notes, edited)


def _slots(own: list[Node], added: list[Node]) -> tuple[dict[Key, int], list[str]]:
    slots: dict[Key, int] = {}
    assumed = []
    position = 0
    for count, node in enumerate([*own, *added], 1):
        if count > len(own):
            slots[node.key] = position
        for field, type_ in tuple_fields([node]):
            position += len(flattened(type_))
            if type_ is None and count < len(own) + len(added):
                if any(user.kind == "getitem" for user in flow.consumers(field)):
                    raise flow.error_at(field, f"{field} is a tuple of unknown length")
                assumed.append(str(field))
    notes = [f"the positions count {', '.join(assumed)}, of unknown type, as one tensor each"]
    return slots, notes if assumed else []

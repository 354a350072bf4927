"""New programs from old: more outputs, or only the part that computes one value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from relayidx.dump import Dump, Key
from relayidx.edit.compilable import Compilable
from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module, Reference
from relayidx.graph.ports import flattened, through_tuples
from relayidx.interpret.inference import typed
from relayidx.ir.nodes import Expr, Function, GetItem, RefRead, RefWrite, Scope, Tuple, Var
from relayidx.ir.renumber import UniqueNames
from relayidx.ir.types import TensorType
from relayidx.ir.walk import postorder


@dataclass(frozen=True)
class Tapped:
    """Text for ``relay.fromtext``, with the numbers of the original.

    ``slots`` has each node's position among the outputs; a tuple takes as many as it has tensors.
    ``renamed`` has the inputs that TVM's parser would reject, without the %. ``new_inputs`` has
    the input that stands for each ``start`` node, and for each constant whose values are not known.
    """

    text: str
    slots: dict[Key, int]
    renamed: dict[str, str]
    new_inputs: dict[Key, str]
    notes: list[str]


def tap(module: Module, references: Iterable[Reference] | None = None) -> Tapped:
    """Add nodes to the outputs, after the model's own; by default every tensor that can be."""
    dump = typed(module._dump)
    main = dump.main
    if main.body.result is None:
        raise RelayIdxError("the text stops before its result, so it cannot be compiled")
    if references is None:
        nodes = tappable(dump)
    else:
        nodes = sorted({top_level(module, each) for each in references}, key=dump.order)
    result = main.body.result
    own = list(result.args) if isinstance(result, Tuple) and dump.is_in_place(result) else [result]
    slots, notes = _slots(dump, own, nodes)
    whole = Tuple(result.pos, (*own, *(_usable(dump, node) for node in nodes)))
    text = Compilable(dump, Function(main.pos, main.params, Scope(main.body.lets, whole, [])), {})
    return Tapped(text.text, slots, text.renamed, text.new_inputs, notes + text.notes)


def extract(module: Module, reference: Reference, *, start: Iterable[Reference] = ()) -> Tapped:
    """The part that computes one node, from the model's inputs or from the nodes in ``start``."""
    dump = typed(module._dump)
    target = top_level(module, reference)
    cuts = [module._find(each) for each in start]
    needed = set(postorder([target], lambda node: () if node in cuts else dump.dependencies(node)))
    names = UniqueNames({node.text for node in dump.nodes if isinstance(node, Var)})
    inputs: dict[Expr, Var] = {}
    for node in cuts:
        name = dump.describe(node)
        if node not in needed or node is target:
            raise RelayIdxError(f"{dump.describe(target)} is not computed from {name}")
        if dump.type_of(node) is None:
            raise dump.error(node, f"{name} cannot become an input: its type is not known")
        inputs[node] = Var(
            node.pos, names.fresh(f"%in_{name[1:]}"), annotation=str(dump.type_of(node))
        )
    writes = (node for node in dump.nodes if isinstance(node, RefWrite) and node not in needed)
    if any(isinstance(node, RefRead) for node in needed) and (write := next(writes, None)):
        raise dump.error(write, "cannot extract: this write to a reference would be left out")
    main = dump.main
    params = tuple(var for var in main.params if var.first in needed and var not in inputs)
    lets = [let for let in main.body.lets if let.var in needed]
    text = Compilable(dump, Function(main.pos, params, Scope(lets, target, [])), inputs)
    return Tapped(text.text, {dump.key(target): 0}, text.renamed, text.new_inputs, text.notes)


def tappable(dump: Dump) -> list[Expr]:
    """The tensors that are computed at the top level of the main function."""
    top = (n for n in dump.nodes if not isinstance(n, Var) and dump.is_top_level(n))
    named = (n for n in top if n is not dump.main.body.result)
    return sorted((n for n in named if isinstance(dump.type_of(n), TensorType)), key=dump.order)


def top_level(module: Module, reference: Reference) -> Expr:
    dump, node = module._dump, module._shown(reference)
    name = dump.describe(node)
    if isinstance(node, Function):
        raise dump.error(node, f"{name} is a function, not a value; choose a call of it")
    if not dump.is_top_level(node) and node not in dump.main.params:
        scope, function = dump.homes.get(node, (None, None))
        owner = next((each for each in dump.nodes if scope in each.scopes), None)
        place = f"the {owner.kind} {dump.describe(owner)}" if owner else function or "another scope"
        raise dump.error(
            node,
            f"{name} is inside {place}, where it may run many times or never; only values at the "
            "top level of the main function can become outputs",
        )
    return node


def _usable(dump: Dump, node: Expr) -> Expr:
    """A let's value is reached through its variable."""
    return dump.let_names.get(node, [node])[0] if dump.is_in_place(node) else node


def _slots(dump: Dump, own: list[Expr], nodes: list[Expr]) -> tuple[dict[Key, int], list[str]]:
    slots: dict[Key, int] = {}
    assumed = []
    position = 0
    for count, node in enumerate([*own, *nodes], 1):
        if count > len(own):
            slots[dump.key(node)] = position
        for field, declared in through_tuples(dump, [node]):
            kind = dump.type_of(field) or declared
            position += len(flattened(kind))
            if kind is None and count < len(own) + len(nodes):
                if any(isinstance(user, GetItem) for user in dump.consumers(field)):
                    raise dump.error(field, f"{dump.describe(field)} is a tuple of unknown length")
                assumed.append(dump.describe(field))
    notes = [f"the positions count {', '.join(assumed)}, of unknown type, as one tensor each"]
    return slots, notes if assumed else []

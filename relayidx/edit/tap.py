"""More outputs, or only the part of a program that computes one value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from relayidx.edit.compilable import (
    Edited,
    as_input,
    compilable,
    fresh_names,
    main_function,
    whole_program,
)
from relayidx.edit.inner_outputs import by_name, can_inline, functions_around, surfaced
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.digits import digit_notes
from relayidx.graph.module import Module, Reference, graph_of, mentioned, require_relay, several
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.graph.ports import tuple_fields
from relayidx.graph.records import plain
from relayidx.interpret.inference import typed
from relayidx.ir import nodes as ir
from relayidx.ir.numbering import Key
from relayidx.ir.types import TensorType, flattened
from relayidx.ir.walk import postorder
from relayidx.words import comma_list


class _Remark(str):
    """A note of a Tapped: a string that also serves where a Module's ``Note`` is expected."""

    __slots__ = ()
    line = None
    message = property(str)


@dataclass(frozen=True, eq=False, slots=True)  # A slot hides the Module's property of its name.
class Tapped(Module):
    """A Module with other inputs or outputs, ready for TVM.

    ``text`` is for ``relay.fromtext``, and has the numbers of the original.

    ``slots`` has each node's position among the outputs; a tuple takes as many as it has tensors.
    ``renamed`` has the inputs that TVM's parser would reject, without the %. ``new_inputs`` has the
    input that stands for each ``start`` node, and for each constant whose values are not known.
    """

    text: str
    slots: dict[Key, int]
    renamed: dict[str, str]
    new_inputs: dict[Key, str]
    notes: list[str] = field()  # type: ignore[assignment]
    _edited: Edited = field(repr=False)
    _graph: Graph = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx tap --json`` prints."""
        return dict(plain(self))

    @property
    def module(self) -> Module:
        """The new program, whose ``astext()`` is ``text``."""
        return self._edited.module

    @property
    def nodes(self) -> dict[Node, Node]:
        """For each node of the original that is kept, the one in ``module``."""
        return self._edited.nodes


def tap(
    module: Module, references: Iterable[Reference] | None = None, *, tvm: bool = True
) -> Tapped:
    """Add nodes to a model's outputs, after its own, so that TVM gives their values.

    A partition returns a value from inside it as one more result. Other functions are inlined.

    Args:
        module: The model.
        references: The nodes; by default, every tensor at the top level of the main function.
        tvm: Whether TVM must be able to read it. ``to_onnx`` does not need that.

    Returns:
        The Tapped model.

    >>> debug.tap(relayidx.load("samples/cnn/model.relay"), [3, 12]).slots
    {3: 2, 12: 3}
    """
    require_relay(module, "tapping")
    with_types = typed(module)
    flow.result_of(with_types.main, "it cannot be compiled")
    chosen = (
        tappable(with_types)
        if references is None
        else flow.in_index_order({with_types[e] for e in several(references)})
    )
    around = dict.fromkeys(f for node in chosen for f in functions_around(node, with_types.main))
    inlined = [each for each in around if can_inline(each) and not each.compiler]
    flat = _Flat(module, chosen, inlined, tvm=tvm)
    main, nodes = flat.module.main, {node.key: flat[node] for node in chosen}
    result = main.result
    assert result
    own = (
        flow.shown_operands(result) if result.kind == "tuple" and result.index is None else [result]
    )
    slots, notes = _slots(own, nodes)
    notes += [
        f"the composite {f.composite} was inlined" for f in around if f.composite and can_inline(f)
    ]
    outputs = ir.Tuple(
        flow.position(result), tuple(_expr(by_name(n)) for n in (*own, *nodes.values()))
    )
    return flat.tapped(main_function(main, main.params, None, outputs), {}, slots, notes)


def extract(
    module: Module,
    reference: Reference | list[Reference],
    *,
    start: Iterable[Reference] = (),
    tvm: bool = True,
) -> Tapped:
    """Cut out the part of a model that computes some nodes, as a model of its own.

    Args:
        module: The model.
        reference: A node or a list of them. A function, such as a partition, gives its body.
        start: The nodes that become inputs. By default, the part starts at the model's inputs.
        tvm: Whether TVM must be able to read it. ``to_onnx`` does not need that.

    Returns:
        The Tapped part.

    >>> debug.extract(relayidx.load("samples/cnn/model.relay"), 12, start=[11]).new_inputs
    {11: 'in_11'}
    """
    require_relay(module, "extracting")
    with_types = typed(module)
    wanted = list(dict.fromkeys(with_types[each] for each in several(reference)))
    starts = [mentioned(with_types, each) for each in several(start)]
    if len(wanted) == 1 and isinstance(wanted[0], Function):
        return _extract_function(module, wanted[0], starts, tvm)
    if not wanted or any(isinstance(node, Function) for node in wanted):
        raise RelayIdxError("extract takes one function, or one or more values")
    shown = (node for node in starts if node.kind != "missing" and node.owner)
    around = dict.fromkeys(
        f for node in (*wanted, *shown) for f in functions_around(node, with_types.main)
    )
    flat = _Flat(module, wanted, _with_composites(filter(can_inline, around)), tvm=tvm)
    return _extracted(flat, flat.module.main, wanted, starts)


def for_tvm(module: Module, *, weightless: bool = False) -> Tapped:
    """Spell a whole model so that TVM's parser accepts it, with the same numbers.

    Args:
        module: The model, such as an edited one. The functions that it does not call stay.
        weightless: Whether to take a text whose missing metadata cannot become inputs, such as the
            weights of a partition. It then keeps every ``meta[…]``, and TVM cannot read it.

    Returns:
        A Tapped model with the same inputs and outputs, whose ``text`` is for ``relay.fromtext``.

    >>> debug.for_tvm(relayidx.parse("fn (%input.1: Tensor[(2), int8]) { abs(%input.1) }")).renamed
    {'input.1': 'input_1'}
    """
    require_relay(module, "writing a model for TVM")
    main = module.main
    result = flow.result_of(main, "it cannot be compiled")
    own, function = _expr(main), main_function(main, main.params, None, _expr(result))
    assert isinstance(own, ir.FunctionExpr)
    function.body, function.attrs = own.body, own.attrs
    edited = whole_program(module, function, weightless=weightless)
    definitions = graph_of(module).listing.program.definitions
    tir = [e.name for e in definitions if not (e.is_data_type or e.name in module.functions)]
    notes = [f"left out {comma_list(tir, 100)}: TVM's parser reads only Relay"] if tir else []
    return _Flat(module, [], []).described(edited, {}, notes)


def piece(module: Module, wanted: list[Node], starts: list[Node]) -> Tapped:
    """As ``extract``, for typed nodes at the top level. A lone output keeps its number."""
    flat = _Flat(module, [], [], number_result=True)
    return _extracted(flat, flat.module.main, wanted, starts)


def _extract_function(module: Module, function: Function, starts: list[Node], tvm: bool) -> Tapped:
    result = flow.result_of(function, f"{function} cannot be compiled")
    inline: list[Node] = [function] if function.parent else []
    for node in postorder(inline, flow.dependencies):
        is_variable = node.name is not None and node.function == function.function
        if is_variable and function not in flow.enclosing(node):
            message = f"{function} is no model of its own, since it uses {node}"
            raise flow.error_at(function, message)
    flat = _Flat(module, [], _with_composites([function])[1:], tvm=tvm)
    own = flat[function]
    assert isinstance(own, Function)
    return _extracted(flat, own, [result], starts)


def _with_composites(functions: Iterable[Function]) -> list[Function]:
    """The functions with the composites that they call. TVM builds none outside its partition."""

    def called(function: Function) -> list[Function]:
        targets = (call.target for call in function.calls)
        return [each for each in targets if each and each.composite and can_inline(each)]

    return list(postorder(functions, called))[::-1]


def _extracted(flat: _Flat, function: Function, wanted: list[Node], starts: list[Node]) -> Tapped:
    targets, cuts = {node.key: flat[node] for node in wanted}, {flat[n]: n for n in starts}
    inside, reached = flow.between(targets.values(), cuts.__contains__, flow.dependencies)
    needed = {*inside, *reached}
    names = fresh_names(flat.module)
    inputs: dict[ir.Expr, ir.Var] = {}
    for node, named in cuts.items():
        if node not in needed or node in targets.values():
            raise RelayIdxError(f"{' or '.join(map(str, wanted))} is not computed from {named}")
        if named.type is None:
            raise flow.error_at(named, f"{named} cannot become an input: its type is not known")
        inputs[_expr(node)] = as_input(named, names)
    writes = [n for n in flat.module.walk() if n.kind == "ref_write" and n not in needed]
    if writes and any(node.kind == "ref_read" for node in needed):
        raise flow.error_at(
            writes[0], "cannot extract: this write to a reference would be left out"
        )
    params = [param for param in function.params if param in needed and param not in cuts]
    outputs = tuple(map(_expr, targets.values()))
    result = ir.Tuple(outputs[-1].pos, outputs) if outputs[1:] else outputs[0]
    main = main_function(function, params, needed, result)
    return flat.tapped(main, inputs, *_slots([], targets))


class _Flat:
    """The typed module in which the wanted nodes are at the top level; mostly the original.

    The ``options`` are for ``compilable``.
    """

    def __init__(
        self, module: Module, wanted: list[Node], inlined: list[Function], **options: bool
    ) -> None:
        self._original = self._untyped = module
        self.module = with_types = typed(module)
        self._options = options
        self._moved: dict[Node, Node] | None = None
        if inlined or any(node.owner is not with_types.main for node in wanted):
            self._untyped, self._moved = surfaced(with_types, wanted, inlined)
            self.module = typed(self._untyped)
        self._notes = [note.message for note in with_types.notes if note not in module.notes]

    def __getitem__(self, node: Node) -> Node:
        if self._moved is None:
            return node
        if node not in self._moved:
            raise flow.error_at(node, f"{node} is not part of the new program")
        return mentioned(self.module, self._moved[node])

    def tapped(
        self,
        main: ir.FunctionExpr,
        cuts: dict[ir.Expr, ir.Var],
        slots: dict[Key, int],
        notes: list[str],
    ) -> Tapped:
        edited = compilable(self._untyped, main, cuts, **self._options)
        if self._moved is not None:
            kept = (pair for pair in self._moved.items() if pair[1] in edited.nodes)
            nodes = {mentioned(self._original, old): edited.nodes[new] for old, new in kept}
            edited = replace(edited, nodes=nodes)
        return self.described(edited, slots, notes)

    def described(self, edited: Edited, slots: dict[Key, int], notes: list[str]) -> Tapped:
        notes = [*map(_Remark, [*self._notes, *notes, *edited.notes, *digit_notes(edited.module)])]
        text, graph = edited.module.astext(), graph_of(edited.module)
        # It shares its graph, and so its typed copy, with `module`; their notes must agree.
        graph.listing.notes = [*notes]  # type: ignore[list-item]
        return Tapped(text, slots, edited.renamed, edited.new_inputs, notes, edited, graph)


def tappable(module: Module) -> list[Node]:
    """The tensors that are computed at the top level of the main function."""
    main = module.main
    inside = (node for node in module.find() if node.owner is main and node is not main.result)
    return flow.in_index_order(node for node in inside if isinstance(node.type, TensorType))


def _expr(node: Node) -> ir.Expr:
    return unwrap(node)[1]


def _slots(own: list[Node], added: dict[Key, Node]) -> tuple[dict[Key, int], list[str]]:
    """The position of each added output, and a note on the types that this had to assume."""
    slots: dict[Key, int] = {}
    assumed = []
    position = 0
    keys = iter(added)
    for count, node in enumerate([*own, *added.values()], 1):
        if count > len(own):
            slots[next(keys)] = position
        for member, type_ in tuple_fields([node]):
            position += len(flattened(type_))
            if type_ is None and count < len(own) + len(added):
                if any(user.kind == "getitem" for user in flow.consumers(member)):
                    raise flow.error_at(member, f"{member} is a tuple of unknown length")
                assumed.append(member)
    notes = [f"the positions count {comma_list(assumed)}, of unknown type, as one tensor each"]
    return slots, notes if assumed else []

"""Questions about Nodes that relayidx's own features share, and that are not promised to users."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

from relayidx.errors import RelayIdxError
from relayidx.graph.node import Function, Node, unwrap
from relayidx.ir.nodes import Call, Constant, Elided, Name
from relayidx.ir.types import Type
from relayidx.ir.walk import postorder
from relayidx.words import NO_RESULT

if TYPE_CHECKING:
    from relayidx.text.relax.listing import RelaxListing

Needs = Callable[[Node], Iterable[Node]]


# How a node is written


def has_line(node: Node) -> bool:
    """Whether it is written out in the text, and not merely named, as a variable is."""
    return node.kind not in ("var", "constant", "name", "missing") or bool(shown_operands(node))


def is_bound(node: Node) -> bool:
    """Whether it is a binding: one with an index, or in Relax with a name."""
    return node.index is not None or is_named(node)


def is_named(node: Node) -> bool:
    """Whether it is a binding of Relax, which goes by a name."""
    graph, expr = unwrap(node)
    return isinstance(graph.label_of(expr), str)


def is_global(node: Node) -> bool:
    """Whether it is a function of the module, and not one inside another."""
    return isinstance(node, Function) and node.parent is None


def is_relax(node: Node) -> bool:
    """Whether it is written in Relax."""
    return unwrap(node)[0].listing.language == "Relax"


def is_nested(node: Node) -> bool:
    """Whether it is written inside its user, as the tuple is in ``R.concat((a, b))``."""
    graph, expr = unwrap(node)
    is_unnamed = graph.listing.language == "Relax" and graph.links.is_in_place(expr)
    return is_unnamed and any(use.position is not None for use in node.uses)


def shown_operands(node: Node) -> list[Node]:
    """The operands as they are written. Dots are one node, for which ``is_dots`` holds."""
    graph, expr = unwrap(node)
    return graph.nodes(expr.operands)


def is_cut(node: Node) -> bool:
    """Whether dots stand for some of its operands."""
    return unwrap(node)[1].is_cut


def is_dots(node: Node) -> bool:
    return isinstance(unwrap(node)[1], Elided)


def written_attributes(node: Node) -> list[str]:
    """A node's attributes as the text spells them, such as ``axis=1``."""
    graph, expr = unwrap(node)
    return graph.listing.written_attributes(expr)


def written_type(node: Node) -> Type | None:
    """Its type as the text has it, with the symbols for which inference may have put sizes."""
    graph, expr = unwrap(node)
    return graph.listing.parsed_type(graph.listing.type_text(expr))


def literal_of(node: Node) -> Any:
    """What an operand of Relax that is written in place says, such as ``["n", 64]``; or None."""
    graph, expr = unwrap(node)
    literal = isinstance(expr, Constant) and getattr(graph.listing, "literals", {}).get(expr.text)
    return literal.value if literal and not literal.text.startswith(('"', "R.dtype")) else None


def statements(owner: Node, position: int) -> list[Node]:
    """The parameters with symbols and the bindings of a scope of Relax, in order; none in Relay."""
    graph, expr = unwrap(owner)
    if graph.listing.language != "Relax":
        return []
    bound = cast("RelaxListing", graph.listing).bound_in(expr.scopes[position])
    open_params = (each for each in owner.scopes[position].params if each.nbytes is None)
    return [*open_params, *graph.nodes(bound)]


def enclosing(node: Node) -> Iterator[Node]:
    """The functions, branches and blocks around it, from the inside out."""
    while owner := node.owner:
        yield (node := owner)


# Constants


def is_stored(node: Node) -> bool:
    """Whether it is a constant that names an entry of the metadata, and so is no scalar."""
    expr = unwrap(node)[1]
    return isinstance(expr, Constant) and expr.is_stored


def is_held(constant: Node) -> bool:
    """Whether the text has a constant's value; this does not decode it."""
    graph, expr = unwrap(constant)
    if not (isinstance(expr, Constant) and expr.text.startswith("meta")):
        return True
    return bool(graph.listing.metadata and graph.listing.metadata.holds_constant(expr.text))


def are_other_weights(one: Node, other: Node) -> bool:
    """Whether both are stored constants, and are known to differ in their values or types."""
    digests = {
        graph.listing.digest_of(expr) if isinstance(expr, Constant) and expr.is_stored else None
        for graph, expr in map(unwrap, (one, other))
    }
    return len(digests) == 2 and None not in digests


def is_constant(node: Node) -> bool:
    """Whether it is a constant, or is computed from constants alone, which a build folds."""
    ends = (each for each in postorder([node], upstream) if not upstream(each))
    return all(each.kind == "constant" for each in ends)


# Lets and tuples


def let_value(node: Node) -> Node | None:
    """The value of a let's variable."""
    values = node.dependencies if node.name is not None else []
    return values[0] if len(values) == 1 else None


def through_lets(node: Node) -> Node:
    """The value that a let or its variable stands for; any other node is its own."""
    graph, expr = unwrap(node)
    return graph.node(graph.links.through_lets(expr))


def through_tuples(node: Node) -> Node:
    """The value behind lets and tuples: ``Node.source``, but it stays in its function."""
    graph, expr = unwrap(node)
    return graph.node(graph.links.through_tuples(expr))


def source_of(node: Node) -> Node:
    """``Node.source`` as the bindings have it, where a buffer's is its allocation."""
    graph, expr = unwrap(node)
    return graph.node(graph.links.source(expr))


# Calls and functions


def callee_of(node: Node) -> Node | None:
    """What is written before a call's brackets, unless that is an operator or an unknown global."""
    graph, expr = unwrap(node)
    callee = graph.links.callee(expr)
    return graph.node(callee) if callee else None


def function_of(node: Node) -> Function | None:
    """The function that it is, or that it calls."""
    return node if isinstance(node, Function) else node.target


def calls_tir(node: Node) -> bool:
    """Whether it is a ``call_tir`` of any sort, whose kernel is its ``symbol``."""
    return (node.op or "").startswith(("call_tir", "dist.call_tir"))


def arguments_of(call: Node) -> list[Node] | None:
    """What a call passes for each parameter of its target, if the text shows that."""
    graph, expr = unwrap(call)
    arguments = graph.links.arguments(expr)
    return None if arguments is None else graph.nodes(arguments)


def passed_by(call: Node) -> list[tuple[Node, Node]]:
    """Each parameter of the function that a call runs, with its argument if the text shows that."""
    params = call.target.params if call.target else []
    return list(zip(params, arguments_of(call) or (), strict=False))


def first_arguments(function: Function) -> dict[Node, Node]:
    """The argument for each parameter at the function's first call that is not in its own body."""
    calls = (call for call in function.callers if function not in enclosing(call))
    return dict(next(filter(None, map(passed_by, calls)), []))


def first_argument(param: Node) -> Node | None:
    """A parameter's one of the ``first_arguments``; None for another node."""
    function = param.parent if param.kind == "var" else None
    return first_arguments(function).get(param) if function else None


def passed_for(param: Node) -> list[Node]:
    """What each call of a function passes for one of its parameters; nothing for another node."""
    function = param.parent
    if param.kind != "var" or not function or param not in (params := function.params):
        return []
    position, given = params.index(param), (arguments_of(call) or [] for call in function.callers)
    return [each for arguments in given for each in arguments[position : position + 1]]


def only_call(function: Function) -> Node | None:
    """A function's one call, unless it has more or is passed on to be called elsewhere."""
    graph, expr = unwrap(function)
    call = graph.links.only_calls.get(expr)
    return graph.node(call) if call else None


def is_constructor(node: Node) -> bool:
    """Whether it is, or calls, a constructor of a data type that the text defines."""
    graph, expr = unwrap(node)
    name = expr.callee if isinstance(expr, Call) else expr
    return isinstance(name, Name) and name.text.partition("(")[0] in graph.links.constructors


def kernel_hash(call: Node) -> str | None:
    """The hash of the fused function that a call runs. A lowered call has it as an attribute."""
    attrs: dict[str, Any] = call.target.attrs if call.target else call.attrs
    for key in ("metadata", "relay_attrs", "__dict__"):
        attrs = inner if isinstance(inner := attrs.get(key), dict) else attrs
    return attrs.get("hash")


def composite_and_layer(call: Node) -> tuple[str | None, str | None]:
    """The name of the composite that a call runs, and the layer that does most of its work."""
    if not (call.target and call.target.composite):
        return None, None
    from relayidx.ops import Fact, facts_of

    named = [each for each in call.target.calls if each.span]
    products = [each for each in named if Fact.MULTIPLIES in facts_of(each.operator)]
    workers = [each for each in named if Fact.CARRIES not in facts_of(each.operator)]
    return call.target.composite, next((e.span for e in (*products, *workers, *named)), call.span)


# Walks


def consumers(node: Node) -> list[Node]:
    """The nodes behind ``Node.users``, with the unnumbered ones too."""
    graph, expr = unwrap(node)
    return graph.nodes(graph.links.consumers(expr))


def dependencies(node: Node) -> list[Node]:
    """All that the text of a node mentions, and that a piece with it must therefore have."""
    return node.dependencies


def upstream(node: Node) -> list[Node]:
    """Its dependencies or, for a parameter of a function that is called once, its argument."""
    return node.dependencies or ([] if source_of(node) is node else [source_of(node)])


def sources(node: Node) -> list[Node]:
    """The nodes that really make the values which it needs."""
    return [*map(source_of, node.dependencies)]


def between(
    ends: Iterable[Node], is_stop: Callable[[Node], bool], needs: Needs = upstream
) -> tuple[list[Node], list[Node]]:
    """The nodes that compute the ``ends`` from the nearest stops, and those stops.

    Each list is in the order of execution.
    """
    nodes = list(postorder(ends, lambda node: () if is_stop(node) else needs(node)))
    return [node for node in nodes if not is_stop(node)], [*filter(is_stop, nodes)]


def earliest(affected: set[Node]) -> list[Node]:
    """The affected nodes that no affected node leads to, in the order of the text."""
    downstream: set[Node] = set()
    for node in postorder(affected, upstream):
        if any(each in affected or each in downstream for each in upstream(node)):
            downstream.add(node)
    return in_text_order(affected - downstream)


# Order


def position(node: Node) -> int:
    """Where it stands in the text, for sorting."""
    return unwrap(node)[1].pos


def in_text_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=position)


def in_index_order(nodes: Iterable[Node]) -> list[Node]:
    """The nodes with an index in its order, and then the others in the order of the text."""
    return sorted(in_text_order(nodes), key=lambda node: (node.index is None, node.index or 0))


# Errors


def result_of(function: Function, consequence: str) -> Node:
    """What a function returns. If the text is cut before that, the error has the consequence."""
    if function.result is None:
        raise error_at(function, f"{NO_RESULT}, so {consequence}")
    return function.result


def error_at(node: Node, message: str) -> RelayIdxError:
    """An error that points at the node in the user's file."""
    graph, expr = unwrap(node)
    return graph.listing.error(expr, message)

"""The public ``Module``: one dump, and the questions that it answers."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from relayidx.errors import Note, RelayIdxError
from relayidx.graph.node import Function, Graph, Node, unwrap
from relayidx.ir import nodes as ir
from relayidx.ir.numbering import Key
from relayidx.ir.walk import postorder
from relayidx.words import counted, shortened

if TYPE_CHECKING:  # A query for one index loads none of these.
    from relayidx.graph.patterns import Match
    from relayidx.graph.ports import Port
    from relayidx.graph.schedule import DeviceLike, Step
    from relayidx.ir.renumber import Order
    from relayidx.tensors import Array

Reference = int | str | Node


class Module:
    """One dump, with the numbers that its text shows. Get one from :func:`load` or :func:`parse`.

    A reference is ``13``, ``"%13"``, a Node, a variable's name such as ``"%x_3"``, or ``"result"``.
    In Relax it is a printed name, such as ``"lv3"``, or ``"fused_add:lv"`` outside of main.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __repr__(self) -> str:
        return (
            f"<relayidx.Module {self.name}: {counted(len(self._graph.listing.labels), 'binding')}>"
        )

    def _repr_svg_(self) -> str | None:
        """The picture that Jupyter shows. Without Graphviz, or for a large graph, there is none."""
        from relayidx.view import draw

        try:
            return draw(self).text
        except RelayIdxError:
            return None

    def __getitem__(self, reference: Reference) -> Node:
        return self._graph.node(self._shown(reference))

    def __iter__(self) -> Iterator[Node]:
        """The numbered nodes, in ascending order; in Relax, the bindings as they are written."""
        return map(self.__getitem__, self._graph.labels(self._graph.listing.labels))

    def __contains__(self, reference: Reference) -> bool:
        try:
            self._shown(reference)
        except RelayIdxError:
            return False
        return True

    @property
    def name(self) -> str:
        """The file that it was read from, as messages give it."""
        return self._graph.listing.source.name

    @property
    def language(self) -> str:
        """``"Relay"`` or ``"Relax"``."""
        return self._graph.listing.language

    @property
    def title(self) -> str | None:
        """For a dump in a log, the name of its pass, or else the line above it."""
        return self._graph.listing.heading.title or None

    @property
    def indices(self) -> list[int]:
        """The numbers that are bound, ascending."""
        return sorted(self._graph.names.by_index)

    @property
    def notes(self) -> list[Note]:
        """What was repaired, skipped or missing."""
        return list(self._graph.listing.notes)

    def typed(self) -> Module:
        """The same text with the types that can be inferred. The two accept each other's Nodes.

        Where the text contradicts itself, the type is unknown and there is a note;
        :func:`relayidx.infer_types` raises an error instead.
        """
        from relayidx.interpret.inference import typed

        return typed(self)

    # Functions

    @property
    def main(self) -> Function:
        """The function that a run starts with.

        ``@main`` or the only function. A bare expression is a function of its free variables.
        """
        return self._graph.function(self._graph.names.main())

    @property
    def functions(self) -> dict[str, Function]:
        """The global functions, by ``"@name"``. Those of TIR are not among them."""
        return {name: self._graph.function(f) for name, f in self._graph.links.globals.items()}

    @property
    def inputs(self) -> list[Port]:
        """The parameters of the main function."""
        from relayidx.graph.ports import inputs_of

        return inputs_of(self.main)

    @property
    def outputs(self) -> list[Port] | None:
        """The result's tensors in the runtime's order; None if the text does not show them.

        Their types are inferred, and are unknown where the text contradicts itself.
        """
        from relayidx.graph.ports import outputs_of

        return outputs_of(self.typed().main)

    def partitions(self) -> list[Node]:
        """The calls of the functions that have a ``Compiler``, in the order of execution."""
        return [node for node in self.walk() if node.target and node.target.compiler]

    def schedule(self, *, device: DeviceLike = None) -> list[Step]:
        """A Step for each call of the main function, in the graph executor's order."""
        return self.main.schedule(device=device)

    # By index

    def args_of(self, reference: Reference, *, flatten: bool = False) -> list[Key]:
        """The operands that are numbered bindings, in order, repeats kept.

        With ``flatten``, a tuple among them gives its fields instead.
        """
        if not flatten:
            return self._graph.bound_operands(_find(self._graph, reference))
        from relayidx.graph.flow import error_at, is_dots, is_nested
        from relayidx.graph.ports import tuple_fields

        node = self[reference]
        fields = [field for field, _ in tuple_fields(node.operands)]
        if any(map(is_dots, fields)):
            message = f"a tuple that {node} takes is cut short, so its fields are unknown"
            raise error_at(node, message)
        found: list[Key] = []
        for field in fields:
            if (key := self._graph.label_of(unwrap(field)[1])) is not None:
                found.append(key)
            elif is_nested(field):
                found += field.args
        return found

    def operands_of(self, reference: Reference) -> list[int | str]:
        """Every operand: an index, or the printed text of anything else."""
        return [operand.key for operand in self[reference].operands]

    def users_of(self, reference: Reference) -> list[Key]:
        """The numbered consumers, ascending, each once. A call uses its callee."""
        return mentioned(self, reference).users

    def ancestors_of(self, reference: Reference, *, through_globals: bool = False) -> list[Key]:
        """Every binding that the value depends on, through lets, callees and inner scopes.

        With ``through_globals``, a global's body counts as that of an inline function does.
        """
        links = self._graph.links
        closed = set() if through_globals else set(links.globals.values())
        return self._reached(
            self._shown(reference),
            lambda expr: (each for each in links.dependencies(expr) if each not in closed),
        )

    def descendants_of(self, reference: Reference, *, through_globals: bool = False) -> list[Key]:
        """Every binding that depends on the value; the reverse of :meth:`ancestors_of`."""
        links = self._graph.links
        closed = set() if through_globals else set(links.globals.values())
        return self._reached(
            _find(self._graph, reference),
            lambda expr: () if expr in closed else links.dependants.get(expr, ()),
        )

    # Searching

    def walk(self) -> Iterator[Node]:
        """Every node once. Each comes after its dependencies, except where a function recurses."""
        return map(self._graph.node, self._graph.links.nodes)

    def calls_to(self, name: str) -> list[Node]:
        """The calls of an operator, a composite, a global or a symbol. The @ is optional."""
        wanted = _bare(name)
        return [node for node in self.find() if wanted in _names_of(node)]

    def find(
        self,
        *,
        op: str | None = None,
        span: str | None = None,
        function: str | None = None,
        host: bool = False,
    ) -> list[Node]:
        """The calls, tuples, fields and functions that match the globs given, in the text's order.

        ``op`` is for what is called, ``span`` for the layer, and ``function`` for the global
        function around the node. An @ is optional. ``host`` keeps only the calls of operators that
        no partition runs.
        """
        written = (expr for expr in self._graph.listing.exprs if not isinstance(expr, ir.Leaf))
        found = self._graph.nodes(sorted(written, key=lambda expr: expr.pos))
        if op is not None:
            found = [node for node in found if _matches(_names_of(node), _bare(op))]
        if span is not None:
            found = [node for node in found if _matches([node.span], span)]
        if function is not None:
            found = [node for node in found if _matches([node.function], function)]
        if host:
            partitions: Iterable[Node] = (
                node for node in self.walk() if isinstance(node, Function) and node.compiler
            )
            offloaded = set(postorder(partitions, lambda node: node.dependencies))
            found = [node for node in found if _is_on_the_host(node) and node not in offloaded]
        return found

    def match(self, pattern: str) -> list[Match]:
        """The places that have the form of ``pattern``, in the text's order.

        It is in the module's language: ``nn.relu(add(%a, %b))``, or ``R.nn.relu(R.add(a, b))``.
        A variable stands for any node, and for the same one if it is repeated. Attributes that the
        pattern gives must be equal, and ``...`` stands for any further operands.
        """
        from relayidx.graph.patterns import matches, read_pattern

        require_makers(self)
        listing = read_pattern(pattern, self.language)
        return list(matches(Module(Graph(listing)).main, self.find()))

    def constant(self, text: str) -> Array:
        """The value of ``meta[relay.Constant][0]``, or of a scalar such as ``0.5f``."""
        value = self._graph.listing.value_of(ir.Constant(0, text))
        if value is not None:
            return value
        if self._graph.listing.metadata:
            raise RelayIdxError(f"the metadata has no constant {shortened(text)}")
        if self.language == "Relax":
            how = "print it with script(show_meta=True)"
            raise RelayIdxError(f"the text has no metadata to hold {shortened(text)}; {how}")
        raise RelayIdxError(
            f"the text has no #[metadata] section to hold {shortened(text)}; "
            "print it with astext(show_meta_data=True)"
        )

    # Printing

    def renumber(self, order: Order = "tvm") -> Module:
        """The same graph as TVM 0.9 and later numbers it.

        ``"tvm-0.8"`` leaves the functions in their order; ``"postorder"`` is for 0.6 and 0.7.
        """
        listing = self._graph.listing
        listing.require_relay("renumbering")
        if order not in ("tvm", "tvm-0.8", "postorder"):
            raise RelayIdxError(f"unknown order {order!r}; use tvm, tvm-0.8 or postorder")
        if expr := next(iter(self._graph.names.missing.values()), None):
            raise listing.error(expr, f"cannot renumber: {expr.text} is mentioned but not shown")
        return Module(Graph(listing.renumbered(order)))

    def astext(
        self,
        *,
        types: bool = True,
        spans: bool = True,
        metadata: bool = True,
        comments: bool = True,
        annotate: Callable[[Node], str | None] | None = None,
    ) -> str:
        """TVM's text, with the ``comments`` that people wrote in it.

        What ``annotate`` returns for a node ends its line as a comment.
        """
        printer = self._graph.listing.printed(types=types, spans=spans)
        if annotate:
            heads = set(self._graph.links.globals.values())
            printer.annotate(lambda e: None if e in heads else annotate(self._graph.node(e)))
        if comments:
            printer.add_remarks()
        return printer.text(self._graph.listing.metadata, omits_metadata=not metadata)

    def pretty(
        self,
        *,
        width: int = 100,
        metadata: bool = False,
        around: Reference | None = None,
        depth: int = 2,
        function: str | None = None,
        span: str | None = None,
        fold: bool = False,
    ) -> str:
        """The same program with the same numbers, laid out for people.

        ``around`` keeps the nodes within ``depth`` steps of one. ``function`` and ``span`` are
        globs, as for ``find``. With ``fold``, each partition, composite or fused function is one
        line, unless it is the one that was asked for.
        """
        from relayidx.pretty import pretty, selected

        kept = selected(self, around, depth, function, span)
        return pretty(self, width=width, metadata=metadata, kept=kept, fold=fold)

    def _shown(self, reference: Reference) -> ir.Expr:
        expr = _find(self._graph, reference)
        self._graph.require_shown(expr)
        return expr

    def _reached(self, start: ir.Expr, step: Callable[[ir.Expr], Iterable[ir.Expr]]) -> list[Key]:
        start = self._graph.links.canonical(start)
        reached = list(postorder([start], step))
        for expr in reversed(reached):
            self._graph.require_makers(expr)
        return self._graph.labels(expr for expr in reached if expr is not start)


def graph_of(module: Module) -> Graph:
    """What a Module stands for. This is for code that builds or prints programs."""
    if not isinstance(module, Module):
        kind = type(module).__name__
        raise RelayIdxError(f"expected a Module, not {kind}; get one from relayidx.load or parse")
    return module._graph  # noqa: SLF001


def require_relay(module: Module, job: str) -> None:
    """Refuse a job that is only for Relay, if the module is in another language."""
    graph_of(module).listing.require_relay(job)


def hides_makers(module: Module) -> bool:
    """Whether statements write into buffers, so that the bindings do not show who makes a value."""
    return bool(graph_of(module).listing.hides_makers)


def require_makers(module: Module) -> None:
    """Refuse a question about all edges, if the bindings do not show who makes each value."""
    graph = graph_of(module)
    if hidden := graph.listing.hides_makers:
        graph.require_makers(min(hidden, key=lambda expr: expr.pos))


def several(references: Reference | Iterable[Reference]) -> list[Reference]:
    """One reference or many, as a list. A string is one, and not a list of its digits."""
    is_one = isinstance(references, str) or not isinstance(references, Iterable)
    return [references] if is_one else list(references)  # type: ignore[arg-type, list-item]


def main_of(module: Module) -> Function | None:
    """The main function, or None if the module has none."""
    return module.main if graph_of(module).links.main else None


def mentioned(module: Module, reference: Reference) -> Node:
    """The node for a reference, which may be a binding that the text only mentions."""
    graph = graph_of(module)
    return graph.node(_find(graph, reference))


def share_nodes(a: Module, b: Module) -> bool:
    """Whether they differ at most in their inferred types, and so accept each other's Nodes."""
    return graph_of(a).links is graph_of(b).links


def _find(graph: Graph, reference: Reference) -> ir.Expr:
    if isinstance(reference, int | str):
        return graph.names.find(reference)
    if isinstance(reference, Node):
        owner, expr = unwrap(reference)
        if owner.links is not graph.links:
            raise RelayIdxError(f"{reference!r} belongs to another Module")
        return expr
    try:
        return graph.names.find(operator.index(reference))  # A numpy integer.
    except TypeError:
        raise RelayIdxError(f"{reference!r} is not an index, a name or a node") from None


def _names_of(node: Node) -> list[str]:
    """What a call can be found by."""
    if node.kind != "call":
        return []
    target = node.target
    names = [node.op, node.symbol]
    if target:
        names += [target.composite, None if target.parent else target.function]
    return [name.removeprefix("@") for name in names if name]


def _bare(name: str) -> str:
    """The name of an operator or a function, without what the text writes before it."""
    return re.sub(r"^(?:@|R\.|cls\.)", "", name)


def _is_on_the_host(node: Node) -> bool:
    """Whether it calls an operator or TIR, for which no report of ``tvmc`` names another target."""
    from relayidx.graph.flow import calls_tir

    is_plain = bool(node.op) and not (node.target or node.symbol)
    return (is_plain or calls_tir(node)) and node.offload in (None, "generic")


def _matches(names: Iterable[str | None], pattern: str) -> bool:
    from fnmatch import fnmatchcase

    pattern = pattern.removeprefix("@")
    plain = (name.removeprefix("@") for name in names if name is not None)
    return any(name == pattern or fnmatchcase(name, pattern) for name in plain)

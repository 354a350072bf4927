"""A module of Relax as one flat graph, in which a function stands in the place of each call.

TVM makes one function of all the layers that look alike, so a node alone does not name a layer.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Node, unwrap
from relayidx.ir.walk import postorder
from relayidx.matching.structure.vertices import Literal, Vertex


class Site(Node):
    """A node as it is run through the calls in ``path``, from the outermost on."""

    __slots__ = ("node", "path")

    def __init__(self, node: Node, path: tuple[Node, ...] = ()) -> None:
        super().__init__(*unwrap(node))
        self.node, self.path = node, path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Site) and (self.node, self.path) == (other.node, other.path)

    def __hash__(self) -> int:
        return hash((self.node, self.path))

    @property
    def outer(self) -> list[Site]:
        """The calls through which it is run."""
        return [Site(call, self.path[:depth]) for depth, call in enumerate(self.path)]

    def beside(self, node: Node) -> Site:
        """A node that this one mentions. An inner function may read those of an outer one."""
        path = self.path
        while path and node.kind != "constant" and path[-1].target is not node.parent:
            path = path[:-1]
        return Site(node, path)


def plain_nodes(nodes: Iterable[Node]) -> list[Node]:
    """The nodes that some Sites stand for, each once."""
    return [*dict.fromkeys(each.node if isinstance(each, Site) else each for each in nodes)]


def kernel_of(node: Node) -> str | None:
    """The name of the TIR function or the external function that a call runs."""
    if node.op == "call_dps_packed":
        return str(flow.shown_operands(node)[0]).strip('"')
    return None if node.target else node.symbol


class Unrolled:
    """The vertices that lead to the results of a module, without aliases and tuples.

    The calls of the functions that are named in ``closed`` stay calls. Those in ``called`` are no
    entries, even if nothing calls them here. ``of`` has the vertex of each Site.
    """

    def __init__(
        self, module: Module, closed: Container[str | None] = (), called: Container[str] = ()
    ) -> None:
        self._closed = closed
        functions = {"@main": module.main} if graph_of(module).links.main else {}
        functions |= {k: f for k, f in module.functions.items() if f not in functions.values()}
        self._roots = {
            Site(f): name for name, f in functions.items() if not (f.callers or name in called)
        }
        self.of: dict[Node, Vertex] = {}
        for site in postorder(self._roots, self._parts):
            self.of[site] = self._vertex(site)
        self.all = [*self.of.values()]
        self.roots = {name: self.of[site] for site, name in self._roots.items()}

    def sites_of(self, node: Node) -> list[Node]:
        """All that a node computes, in each call of the function that holds it."""
        if isinstance(node, Site):
            return [node]
        found: list[Node] = [
            site
            for site in self.of
            if isinstance(site, Site)
            and (node is site.node or any(node in (call, call.target) for call in site.path))
        ]
        paths = {site.path for site in self.of if isinstance(site, Site)}
        named = (Site(node, path) for path in paths if path and path[-1].target is node.parent)
        ends = found or self._flat([*named] or [Site(node)])
        return [each for each in ends if each.kind != "constant"] or [Site(node)]

    def _operands(self, site: Site) -> list[Site]:
        """The values that it reads, of which a tuple gives several."""
        node = site.node
        names_its_kernel = kernel_of(node) and str(node.op).startswith("call_")
        operands = flow.shown_operands(node)[bool(names_its_kernel) :]
        results = [scope.result for scope in node.scopes if scope.result]
        return self._flat(map(site.beside, (*operands, *results)))

    def _parts(self, site: Site) -> list[Site]:
        return [each for each in self._operands(site) if each.kind != "constant"]

    def _flat(self, sites: Iterable[Site]) -> list[Site]:
        found = []
        for end in map(self._source, sites):
            fields = map(end.beside, flow.shown_operands(end.node))
            found += self._flat(fields) if end.kind == "tuple" else [end]
        return found

    def _source(self, site: Site) -> Site:
        """What makes a value, behind aliases, parameters, calls and the fields of tuples."""
        while True:
            node, path = site.node, site.path
            target = node.target
            if (named := flow.through_lets(node)) is not node:
                site = site.beside(named)
            elif node.kind == "var" and path and node.parent and node in node.parent.params:
                passed = (flow.arguments_of(path[-1]) or [])[node.parent.params.index(node)]
                site = site.outer[-1].beside(passed)
            elif target and target.result and self._is_open(site):
                site = Site(node, (*path, node)).beside(target.result)
            elif node.field is not None:
                whole = self._source(site.beside(flow.shown_operands(node)[0]))
                fields = flow.shown_operands(whole.node) if whole.kind == "tuple" else []
                if node.field >= len(fields):
                    return site
                site = whole.beside(fields[node.field])
            else:
                return site

    def _is_open(self, call: Site) -> bool:
        is_recursive = any(each.target is call.target for each in call.path)
        is_shown = flow.arguments_of(call.node) is not None
        return is_shown and not is_recursive and call.symbol not in self._closed

    def _vertex(self, site: Site) -> Vertex:
        """Scalars and shapes count as attributes, since a kernel has them in its body."""
        operands = self._operands(site)
        plain = [e for e in operands if e.kind == "constant" and not flow.is_stored(e)]
        op = site.symbol if site.kind == "call" else None
        op = op or kernel_of(site.node) or site.op or site.kind
        # The inputs go by their names.
        which = site.key if site.kind in ("var", "missing", "name") else site.field
        attrs = str([which, *site.attrs.items(), *map(str, plain)])
        vertex = Vertex(site, site.kind, site.key, op, attrs)
        vertex.parts = [each for each in operands if each not in plain]
        vertex.slots = [self.of.get(each) or Literal("constant", True) for each in vertex.parts]
        past = (isinstance(each, Vertex) and each.history for each in vertex.slots)
        vertex.history = hash((op, attrs, *past))
        return vertex

"""Reading Relay text and asking about it: the public ``Module`` and ``Node``."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any

from relayidx.dump import Dump
from relayidx.errors import Note, RelayIdxError, counted, shortened
from relayidx.files import PathLike
from relayidx.graph.ports import Port, inputs_of, output_nodes, outputs_of, through_tuples
from relayidx.ir.nodes import Alias, Call, Elided, Expr, Leaf, Missing, Name
from relayidx.ir.renumber import Order
from relayidx.ir.types import Type
from relayidx.ir.walk import postorder
from relayidx.text import decoding
from relayidx.text.reader import read_all, read_one
from relayidx.text.values import scalar

if TYPE_CHECKING:
    from relayidx.tensors import Array


def parse(text: str, *, strict: bool = False, nth: int | None = None) -> Module:
    """Read one dump. ``nth`` picks ``parse_all(text)[nth]``; ``strict`` makes any note an error."""
    return Module(Dump.of(read_one(_from_text(text), strict=strict, nth=nth)))


def load(path: PathLike, *, strict: bool = False, nth: int | None = None) -> Module:
    """As :func:`parse`, for a file in any common encoding."""
    return Module(Dump.of(read_one(decoding.from_file(path), strict=strict, nth=nth)))


def parse_all(text: str, *, strict: bool = False) -> list[Module]:
    """Every dump in a log."""
    return [Module(Dump.of(each)) for each in read_all(_from_text(text), strict=strict)]


def load_all(path: PathLike, *, strict: bool = False) -> list[Module]:
    """Every dump in a log file."""
    return [Module(Dump.of(each)) for each in read_all(decoding.from_file(path), strict=strict)]


def _from_text(text: object) -> decoding.Input:
    if isinstance(text, bytes):
        return decoding.from_bytes(text, "<text>")
    if not isinstance(text, str):
        raise RelayIdxError(
            f"expected Relay text, not {type(text).__name__}; "
            "use relayidx.load(path) for a file, or mod.astext() for a TVM module"
        )
    return decoding.from_text(text)


class Module:
    """One dump, with the numbers that its text shows. Get one from :func:`load` or :func:`parse`.

    A reference is ``13``, ``"%13"``, a Node, a variable's name such as ``"%x_3"``, or ``"result"``.
    """

    def __init__(self, dump: Dump) -> None:
        self._dump = dump

    def __repr__(self) -> str:
        return (
            f"<relayidx.Module {self._dump.source.name}: {counted(len(self.indices), 'binding')}>"
        )

    def __getitem__(self, reference: Reference) -> Node:
        return Node(self, self._shown(reference))

    def __iter__(self) -> Iterator[Node]:
        """The numbered nodes, in ascending order."""
        return (self[index] for index in self.indices)

    def __contains__(self, reference: Reference) -> bool:
        try:
            self._shown(reference)
        except RelayIdxError:
            return False
        return True

    @property
    def indices(self) -> list[int]:
        return sorted(self._dump.by_index)

    @property
    def notes(self) -> list[Note]:
        """What was repaired, skipped or missing."""
        return list(self._dump.notes)

    @property
    def inputs(self) -> list[Port]:
        """The parameters of ``@main`` or the only function, or an expression's free variables."""
        return inputs_of(self._dump)

    @property
    def outputs(self) -> list[Port] | None:
        """The result's tensors in the runtime's order; None if the text does not show them."""
        return outputs_of(self._dump)

    def args_of(self, reference: Reference, *, flatten: bool = False) -> list[int]:
        """The operands that are numbered bindings, in order, repeats kept.

        With ``flatten``, a tuple among them gives its fields instead.
        """
        node = self._shown(reference)
        operands: Iterable[Expr] = node.operands
        if flatten:
            operands = [field for field, _ in through_tuples(self._dump, operands)]
        found = []
        for operand in operands:
            index = self._dump.numbering.index.get(operand)
            if index is not None:
                found.append(index)
            elif isinstance(operand, Missing):
                found.append(operand.index)
            elif isinstance(operand, Elided):
                raise self._cut(node)
        return found

    def operands_of(self, reference: Reference) -> list[int | str]:
        """Every operand: an index, or the printed text of anything else."""
        node = self._shown(reference)
        if node.is_cut:
            raise self._cut(node)
        return [self._dump.key(operand) for operand in node.operands]

    def users_of(self, reference: Reference) -> list[int]:
        """The numbered consumers, ascending, each once. A call uses its callee."""
        return self._numbers(self._dump.consumers(self._find(reference)))

    def ancestors_of(self, reference: Reference) -> list[int]:
        """Every binding that the value depends on, through lets, callees and inner scopes."""
        return self._reached(self._shown(reference), self._dump.dependencies)

    def descendants_of(self, reference: Reference) -> list[int]:
        """Every binding that depends on the value."""
        return self._reached(self._find(reference), lambda node: self._dependants.get(node, ()))

    def calls_to(self, name: str) -> list[Node]:
        """The calls of an operator or a global, ``call_lowered`` included. The @ is optional."""
        wanted = name.removeprefix("@")
        return self._nodes(node for node in self._dump.nodes if wanted in self._names_of(node))

    def find(
        self, *, op: str | None = None, span: str | None = None, function: str | None = None
    ) -> list[Node]:
        """The nodes that match every glob pattern given. An @ is optional."""
        found = self._nodes(
            node
            for node in self._dump.nodes
            if node in self._dump.homes and not isinstance(node, Leaf)
        )
        if op is not None:
            found = [node for node in found if _matches(self._names_of(node._expr), op)]
        if span is not None:
            found = [node for node in found if _matches([node.span], span)]
        if function is not None:
            found = [node for node in found if _matches([node.function], function)]
        return found

    def constant(self, text: str) -> Array:
        """The value of ``meta[relay.Constant][0]``, or of a scalar such as ``0.5f``."""
        import numpy as np

        if literal := scalar(text):
            try:
                return np.array(*literal)
            except (TypeError, OverflowError):
                raise RelayIdxError(f"numpy cannot hold {text}") from None
        if self._dump.metadata is None:
            raise RelayIdxError(
                f"the text has no #[metadata] section to hold {shortened(text)}; "
                "print it with astext(show_meta_data=True)"
            )
        return self._dump.metadata.constant(text)

    def renumber(self, order: Order = "tvm") -> Module:
        """The same graph as TVM 0.8 and later numbers it, or in the post-order of 0.6 and 0.7."""
        return Module(self._dump.renumbered(order))

    def astext(
        self,
        *,
        types: bool = True,
        spans: bool = True,
        metadata: bool = True,
        annotate: Callable[[Node], str | None] | None = None,
    ) -> str:
        """TVM's text. What ``annotate`` returns for a node ends its line as a ``//`` comment."""
        definitions = set(self._dump.program.functions.values())

        def remark(node: Expr) -> str | None:
            return annotate(Node(self, node)) if annotate and node not in definitions else None

        return self._dump.text(
            types=types, spans=spans, metadata=metadata, remark=annotate and remark
        )

    def _repr_svg_(self) -> str | None:
        """For Jupyter, which falls back to ``repr`` without Graphviz or for a large graph."""
        from relayidx.view import render

        try:
            return render(self, "svg")
        except RelayIdxError:
            return None

    def _find(self, reference: Reference) -> Expr:
        if isinstance(reference, int | str):
            return self._dump.find(reference)
        if isinstance(reference, Node):
            if reference._module._dump is not self._dump:
                raise RelayIdxError(f"{reference!r} belongs to another Module")
            return reference._expr
        try:
            return self._dump.find(operator.index(reference))  # A numpy integer.
        except TypeError:
            raise RelayIdxError(f"{reference!r} is not an index, a name or a node") from None

    def _shown(self, reference: Reference) -> Expr:
        return self._dump.shown(self._find(reference))

    def _cut(self, node: Expr) -> RelayIdxError:
        name = self._dump.describe(node)
        return self._dump.error(node, f"the operands of {name} are cut short, so they are unknown")

    def _numbers(self, nodes: Iterable[Expr]) -> list[int]:
        return sorted({n for n in map(self._dump.numbering.number_of, nodes) if n is not None})

    def _reached(self, start: Expr, step: Callable[[Expr], Iterable[Expr]]) -> list[int]:
        return self._numbers(node for node in postorder([start], step) if node is not start)

    def _nodes(self, nodes: Iterable[Expr]) -> list[Node]:
        """In the order of the text."""
        return [Node(self, node) for node in sorted(nodes, key=lambda node: node.pos)]

    def _names_of(self, node: Expr) -> list[str]:
        callees = (node.callee, self._dump.target_of(node)) if isinstance(node, Call) else ()
        return [each.text.removeprefix("@") for each in callees if isinstance(each, Name)]

    @cached_property
    def _dependants(self) -> dict[Expr, list[Expr]]:
        dependants = defaultdict(list)
        for node in self._dump.nodes:
            for needed in self._dump.dependencies(node):
                dependants[needed].append(node)
        return dependants

    @cached_property
    def _output_nodes(self) -> set[Expr]:
        fields = output_nodes(self._dump) if self._dump.has_main else None
        return {node for node, _ in fields or ()}


class Node:
    """A view of one node of a Module. Two views are equal if they show the same node."""

    __slots__ = ("_expr", "_module")

    def __init__(self, module: Module, expr: Expr) -> None:
        self._module = module
        self._expr = expr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and (self._module, self._expr) == (
            other._module,
            other._expr,
        )

    def __hash__(self) -> int:
        return hash(self._expr)

    def __repr__(self) -> str:
        return f"<relayidx.Node {self._module._dump.describe(self._expr)}: {self.op or self.kind}>"

    @property
    def index(self) -> int | None:
        return self._module._dump.numbering.index.get(self._expr)

    @property
    def kind(self) -> str:
        """Such as ``call``, ``tuple``, ``getitem`` or ``function``; docs/api.md lists them all."""
        if isinstance(self._expr, Alias) and self._expr.args[0].kind == "constant":
            return "constant"
        return self._expr.kind

    @property
    def op(self) -> str | None:
        """The operator, ``@global`` or constructor that is called."""
        return self._expr.op if isinstance(self._expr, Call) else None

    @property
    def callee(self) -> int | None:
        """The 5 of ``%5(%3)``."""
        if not isinstance(self._expr, Call):
            return None
        return self._module._dump.numbering.number_of(self._expr.callee)

    @property
    def args(self) -> list[int]:
        return self._module.args_of(self)

    @property
    def users(self) -> list[int]:
        return self._module.users_of(self)

    @property
    def is_output(self) -> bool:
        """Whether the node is the result of ``@main``, or a field of it."""
        return self._expr in self._module._output_nodes

    @property
    def type(self) -> Type | None:
        return self._module._dump.type_of(self._expr)

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes that are printed; TVM leaves out those that have their default."""
        return self._module._dump.attrs_of(self._expr)

    @property
    def span(self) -> str | None:
        """The layer's name in the source framework, without ``:line:column``."""
        return self._module._dump.span_of(self._expr)

    @property
    def line(self) -> int:
        """The line in the user's own file."""
        return self._module._dump.line_of(self._expr)

    @property
    def function(self) -> str | None:
        """The global function in which the node is written, such as ``"@main"``."""
        home = self._module._dump.homes.get(self._expr)
        return home[1] if home else None


Reference = int | str | Node


def _matches(names: Iterable[str | None], pattern: str) -> bool:
    pattern = pattern.removeprefix("@")
    plain = (name.removeprefix("@") for name in names if name is not None)
    return any(name == pattern or fnmatchcase(name, pattern) for name in plain)

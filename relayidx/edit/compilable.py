"""A new main function as a whole module that TVM's parser accepts, with the user's numbers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from relayidx.edit import tvm_parser
from relayidx.edit.attribute_text import spelled_attributes
from relayidx.edit.draft import Draft
from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.attributes import attributes_of
from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Graph, Node, unwrap
from relayidx.interpret.inference import typed
from relayidx.ir.edges import children
from relayidx.ir.names import UniqueNames
from relayidx.ir.nodes import (
    Body,
    Call,
    Constant,
    Definition,
    Expr,
    FunctionExpr,
    Name,
    Program,
    Var,
)
from relayidx.ir.numbering import Key
from relayidx.ir.renumber import in_printed_order
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, facts_of, record_of
from relayidx.text.comments import Info
from relayidx.text.headings import NO_HEADING
from relayidx.text.listing import Listing
from relayidx.text.metadata import Metadata
from relayidx.text.printer import VERSION
from relayidx.words import comma_list, counted, shortened, unprefixed


@dataclass(frozen=True)
class Edited:
    """A program that was changed and written for TVM's parser.

    ``nodes`` leads from each node of the original that is kept to the one in ``module``.
    """

    module: Module
    nodes: dict[Node, Node]
    renamed: dict[str, str]
    new_inputs: dict[Key, str]
    notes: list[str]


def compilable(
    module: Module,
    main: FunctionExpr,
    cuts: Mapping[Expr, Var],
    *,
    number_result: bool = False,
    tvm: bool = True,
) -> Edited:
    """A program that TVM's parser accepts, of ``main`` and the globals that it calls.

    Nodes in ``cuts`` become those inputs. TVM gives the result no number; with
    ``number_result``, it keeps the one that it had. Without ``tvm``, what only its parser
    lacks is no error.
    """
    return _Assembly(graph_of(module), main, cuts, tvm=tvm).edited(number_result)


def whole_program(module: Module, main: FunctionExpr, *, weightless: bool) -> Edited:
    """As ``compilable``, with the Relay functions that ``main`` does not call too.

    If ``weightless``, a text that TVM cannot read for lack of metadata keeps its references.
    """
    graph = graph_of(module)
    others = [each for each in graph.links.globals.values() if each is not graph.links.main]
    try:
        return _Assembly(graph, main, {}, others).edited(True)
    except _NoMetadataError:
        if graph.listing.metadata or not weightless:
            raise
    return _Assembly(graph, main, {}, others, keeps_references=True).edited(True)


def fresh_names(module: Module) -> UniqueNames:
    return UniqueNames(str(node) for node in module.walk() if node.name is not None)


def main_function(
    like: Node, params: list[Node], needed: set[Node] | None, result: Expr
) -> FunctionExpr:
    """A function with those lets of ``like`` that are ``needed``, or with all of them."""
    graph, old = unwrap(like)
    lets = [let for let in old.scopes[0].lets if needed is None or graph.node(let.var) in needed]
    variables = tuple(var for _, var in map(unwrap, params) if isinstance(var, Var))
    return FunctionExpr(old.pos, variables, Body(lets, result, []))


def as_input(node: Node, names: UniqueNames) -> Var:
    name = names.fresh(tvm_parser.legal_name(f"%in_{unprefixed(node)}"))
    return Var(unwrap(node)[1].pos, name, annotation=str(node.type))


class _NoMetadataError(RelayIdxError):
    pass


class _Assembly:
    def __init__(
        self,
        graph: Graph,
        main: FunctionExpr,
        cuts: Mapping[Expr, Var],
        others: Iterable[Expr] = (),
        *,
        keeps_references: bool = False,
        tvm: bool = True,
    ) -> None:
        self._graph, self._listing, self._main = graph, graph.listing, main
        self._cuts, self._keeps_references = dict(cuts), keeps_references
        self._notes: list[str] = []
        self._tvm = tvm
        # With the same body, the new main function stands for the old one in every call.
        old = graph.links.main
        self._is_whole = old is not None and main.body is old.body
        self._globals = {
            name: main if self._is_whole and each is old else each
            for name, each in graph.links.globals.items()
        }
        starts: list[Expr] = [main, *others]
        self._needed = [e for e in postorder(starts, self._kept_children) if not self._cut(e)]
        for expr in self._needed:
            graph.require_shown(expr)
            if tvm and (obstacle := tvm_parser.obstacle(expr)):
                raise self._listing.error(expr, obstacle)
        is_called = any(
            isinstance(e, Name) and self._globals.get(e.text) is main for e in self._needed
        )
        if not (self._listing.metadata or keeps_references or is_called):
            self._lift_constants()
        if tvm:
            self._note_unreadable_attributes()
        self._names = self._legal_names()

    def _cut(self, expr: Expr) -> Var | None:
        return self._cuts.get(self._graph.links.canonical(expr))

    def _kept_children(self, expr: Expr) -> tuple[Expr, ...]:
        if self._cut(expr):
            return ()
        if isinstance(expr, Name) and expr.is_global:
            if expr.text not in self._globals:
                raise RelayIdxError(f"the text has no Relay definition of {shortened(expr.text)}")
            return (self._globals[expr.text],)
        return children(expr)

    def _in_main(self) -> Iterator[Expr]:
        """What is written in the main function itself. Other functions cannot see its inputs."""
        return postorder(
            children(self._main),
            lambda expr: (
                () if isinstance(expr, FunctionExpr) or self._cut(expr) else children(expr)
            ),
        )

    def _lift_constants(self) -> None:
        """Without metadata, a constant of the main function can still be an input."""
        names, lifted = fresh_names(Module(self._graph)), []
        for expr in self._in_main():
            slot = tvm_parser.slot_of(expr) if isinstance(expr, Constant) else None
            weight = self._graph.links.canonical(expr)
            if (
                slot is not None
                and not self._cut(expr)
                and (type_ := self._listing.type_of(weight))
            ):
                lifted.append(names.fresh(f"%const_{slot}"))
                self._cuts[weight] = Var(expr.pos, lifted[-1], annotation=str(type_))
        if lifted:
            self._notes.append(
                f"the text has no metadata, so {counted(len(lifted), 'constant')} became inputs "
                f"({comma_list(lifted, 100)}); "
                "bind them with params= if an operator needs a constant"
            )

    def _legal_names(self) -> dict[Expr, str]:
        """Names that are legal already are served first, and then the inputs."""
        variables = [e for e in self._needed if isinstance(e, Var) and not e.original]
        inputs = {var.first for var in self._main.params}
        variables.sort(key=lambda v: (tvm_parser.legal_name(v.text) != v.text, v not in inputs))
        unique = UniqueNames(var.text for var in self._cuts.values())
        return {var: unique.fresh(tvm_parser.legal_name(var.text)) for var in variables}

    def edited(self, number_result: bool) -> Edited:
        graph, draft = self._graph, self._draft()
        module, nodes = draft.finished(number_result=number_result)
        listing = graph_of(module).listing
        if self._keeps_references:
            self._notes.append(
                "the text has no metadata, so TVM can read neither it nor the new one; "
                f"for that, {tvm_parser.WITH_METADATA}"
            )
        elif self._tvm:
            listing.metadata = _metadata_for(listing)
        listing.notes, listing.heading, listing.stored_as = [], NO_HEADING, None

        inputs = [var.first for var in self._main.params]
        reached = {*self._needed, *self._cuts, *self._in_main()}
        copies = {
            e: draft.resolved(draft.copy_of(e))
            for e in graph.links.nodes
            if e in reached and draft.has(e)
        }
        return Edited(
            module,
            {graph.node(old): nodes[new] for old, new in copies.items() if new in nodes},
            {v.name: self._names[v][1:] for v in inputs if self._names[v] != v.text},
            {graph.names.key(expr): var.name for expr, var in self._cuts.items()},
            self._notes,
        )

    def _draft(self) -> Draft:
        program, needed = self._listing.program, set(self._needed)
        called = [each for each in program.definitions if each.value in needed]
        unique = UniqueNames(["@main"])
        names = {each.name: unique.fresh(tvm_parser.legal_name(each.name)) for each in called}
        names |= {name: "@main" for name, each in self._globals.items() if each is self._main}
        definitions = [Definition(names[each.name], each.value) for each in called]
        definitions += [each for each in program.definitions if each.is_data_type]
        definitions.append(Definition("@main", self._main))

        whole = Program(in_printed_order(definitions), header=VERSION, bracketed=True)
        draft = Draft(
            Module(self._graph), replace(whole, remarks=program.remarks if self._is_whole else ())
        )
        implied, widths = self._implied_attrs(), self._widths()
        for old in self._needed:
            new = draft.copy_of(old)
            if isinstance(old, Var) and isinstance(new, Var):
                new.text = self._names[old.first]
            elif isinstance(new, Name) and new.is_global:
                new.text = names[new.text]
            elif isinstance(new, Call) and old in implied:
                new.attrs = implied[old]
            elif old in widths:
                new.comment = str(Info(type=widths[old]))
            if (respelled := tvm_parser.respelled(new)) is not new:
                draft.substitute(new, respelled)
        # A weight is written anew at each use, and only those in the main function are replaced.
        inputs = {expr: var for expr in self._in_main() if (var := self._cut(expr))}
        others = {e: var for e, var in self._cuts.items() if not isinstance(e, Constant)}
        for old, var in (inputs | others).items():
            if draft.has(old):
                draft.substitute(draft.copy_of(old), var)
        main = draft.copy_of(self._main)
        assert isinstance(main, FunctionExpr)
        main.params += tuple(self._cuts.values())
        return draft

    def _implied_attrs(self) -> dict[Expr, str]:
        """New attributes for calls that rely on an old default, or on metadata that is absent."""
        calls = [e for e in self._needed if isinstance(e, Call) and record_of(e.op).implied]
        implied = {}
        for call in (self._typed.node(each) for each in calls):
            attrs = attributes_of(call, [operand.type for operand in call.operands])
            if attrs != call.attrs and all(map(attrs.is_known, attrs)):
                implied[unwrap(call)[1]] = spelled_attributes(attrs)
            elif attrs != call.attrs:
                raise flow.error_at(
                    call,
                    f"{call} means another thing to TVM 0.8 and later than before, and the text "
                    "does not show which is meant; write its attributes out",
                )
        return implied

    def _widths(self) -> dict[Expr, str]:
        """The data types of an old TVM's bare integers, as far as their users settle those."""
        bare = [each for each in self._needed if self._listing.is_int_of_unknown_width(each)]
        types = {each: self._typed.listing.type_of(each) for each in bare}
        if doubtful := [expr for expr, type_ in types.items() if type_ is None]:
            line = self._listing.line_of(doubtful[0])
            self._notes.append(
                f"TVM will take {counted(len(doubtful), 'integer')} for int32, from line "
                f"{line}; before 0.9 it printed an int64 in the same way"
            )
        return {expr: str(type_) for expr, type_ in types.items() if type_}

    @cached_property
    def _typed(self) -> Graph:
        return graph_of(typed(Module(self._graph)))

    def _note_unreadable_attributes(self) -> None:
        calls = (e for e in self._needed if isinstance(e, Call) and "meta[" not in (e.attrs or ""))
        for op in sorted({str(e.op) for e in calls if Fact.NEEDS_METADATA in facts_of(e.op)}):
            self._notes.append(f"TVM's parser will reject this {op}; {tvm_parser.WITH_METADATA}")


def _metadata_for(listing: Listing) -> Metadata | None:
    """Its metadata, if TVM needs any. It raises if that lacks an entry."""
    references = tvm_parser.references_in(listing.printed().text())
    metadata = listing.metadata
    if missing := [each for each in references if not (metadata and metadata.holds(each))]:
        raise _NoMetadataError(
            f"TVM needs {comma_list(missing, 200)}, which the text does not hold; "
            + tvm_parser.WITH_METADATA
        )
    return metadata if references else None

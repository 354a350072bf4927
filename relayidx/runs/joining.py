"""Which values of two programs should be equal. Equal numbers are never a reason."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from relayidx.dump import Dump, Key
from relayidx.graph.ports import flattened, output_nodes
from relayidx.ir.nodes import Call, Constant, Expr, GetItem, Var
from relayidx.ir.types import TupleType
from relayidx.matching import compared
from relayidx.matching.graph import Vertex
from relayidx.runs.executor import is_fused
from relayidx.runs.layouts import in_layout_of
from relayidx.runs.recorded import Place, Recorded, maker, operator_of

_STAMP = re.compile(r"idx(\d{1,9}|result)")


def _spanned(dump: Dump, node: Expr, field: int | None) -> Expr | None:
    """The node whose span names this value."""
    fields = (u for u in dump.consumers(node) if isinstance(u, GetItem) and u.field == field)
    candidates = (maker(dump, node, field), *fields)
    return next(
        (c for c in candidates if c and not isinstance(c, Var | Constant) and dump.span_of(c)), None
    )


def origin(dump: Dump, node: Expr, field: int | None) -> Key | None:
    """The index that ``relayidx.live.stamp`` wrote into the span."""
    spanned = _spanned(dump, node, field)
    found = _STAMP.fullmatch(dump.span_of(spanned) or "") if spanned else None
    return found and (int(found[1]) if found[1].isdigit() else found[1])


def joined(target: Dump, source: Dump, tensors: list[Recorded]) -> list[Recorded]:
    """The ``tensors`` of a run of ``source``, tied to ``target``'s nodes and in their layout."""
    places = [(t.node, t.field) for t in tensors if t.node]
    found = {
        **_by_structure(target, source, places),
        **_by_span(target, source, places),
        **_by_interface(target, source),
    }

    def moved(tensor: Recorded) -> Recorded:
        there = (tensor.node, tensor.field) if tensor.node else None
        place = found.get(there) if there else None
        if there and place and (saved := in_layout_of(target, place, source, there, tensor.saved)):
            return replace(tensor, saved=saved, node=place[0], field=place[1])
        return replace(tensor, node=None, field=None)

    return list(map(moved, tensors))


def _by_interface(target: Dump, source: Dump) -> dict[Place, Place]:
    """Inputs by name, and outputs by position."""
    inputs = {var.name: var.first for var in target.main.params}
    found: dict[Place, Place] = {
        (var.first, None): (inputs[var.name], None)
        for var in source.main.params
        if var.name in inputs
    }
    ours, theirs = output_places(target), output_places(source)
    if len(ours) == len(theirs):
        found.update(zip(theirs, ours, strict=True))
    return found


def output_places(dump: Dump) -> list[Place]:
    places: list[Place] = []
    for node, declared in output_nodes(dump) or ():
        kind = dump.type_of(node) or declared
        fields = range(len(flattened(kind))) if isinstance(kind, TupleType) else [None]
        places += [(node, field) for field in fields]
    return places


def _by_span(target: Dump, source: Dump, places: list[Place]) -> dict[Place, Place]:
    top = [n for n in target.nodes if target.is_top_level(n)]
    candidates: list[Place] = [
        (n, None) for n in top if not isinstance(target.type_of(n), TupleType)
    ]
    ours, theirs = _span_names(target, candidates), _span_names(source, places)
    # A stamp is an index of the text that was stamped, which has no stamps and is not fused.
    for stamped, plain, dump, listed in (
        (ours, theirs, source, places),
        (theirs, ours, target, candidates),
    ):
        if _has_stamps(stamped) and not _has_stamps(plain) and not is_fused(dump):
            plain.update(
                {f"idx{dump.key(node)}": [(node, field)] for node, field in listed if field is None}
            )
    pairs = ((theirs[name], ours[name]) for name in theirs.keys() & ours.keys())
    return {found[0]: wanted[0] for found, wanted in pairs if len(found) == len(wanted) == 1}


def _span_names(dump: Dump, places: Iterable[Place]) -> dict[Hashable, list[Place]]:
    """An importer gives one span to all the nodes of a layer; then the operator must agree too."""
    names: dict[Hashable, list[Place]] = defaultdict(list)
    sharing: dict[str | None, int] = defaultdict(int)
    for node in dump.nodes:
        sharing[dump.span_of(node)] += isinstance(node, Call)
    for place in places:
        if (spanned := _spanned(dump, *place)) and (span := dump.span_of(spanned)):
            if _STAMP.fullmatch(span) or sharing[span] <= 1:
                names[span].append(place)
            names[span, operator_of(spanned)].append(place)
    return names


def _has_stamps(names: Iterable[Hashable]) -> bool:
    return any(isinstance(name, str) and _STAMP.fullmatch(name) for name in names)


def _by_structure(target: Dump, source: Dump, places: list[Place]) -> dict[Place, Place]:
    if is_fused(target) != is_fused(source):
        return {}
    changes = compared(source, target)

    def is_touched(x: Vertex) -> bool:
        y = changes.partner.get(x)
        return not y or x in changes.reasons or [*map(changes.partner.get, x.inputs)] != y.inputs

    found: dict[Place, Place] = {}
    for node, field in places:
        x = changes.a.of.get(node)
        y = changes.partner.get(x) if x else None
        # Inside a rewrite, such as `a / sqrt(b)` to `a * rsqrt(b)`, only the last value is kept.
        if x and y and y.expr and not (is_touched(x) and any(is_touched(u) for u, _ in x.users)):
            found[node, field] = (y.expr, field)
    return found

"""Which values of two programs should be equal. Equal numbers are never a reason."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.names import Key
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.ir.types import TupleType
from relayidx.matching.changes import changes_between
from relayidx.matching.vertices import Vertex
from relayidx.runs.executor import is_fused
from relayidx.runs.layouts import in_layout_of
from relayidx.runs.recorded import Recorded, maker

_STAMP = re.compile(r"idx(\d{1,9}|result)")
_Ties = dict[TensorRef, TensorRef]


def _spanned(node: Node, field: int | None) -> Node | None:
    """The node whose span names this value."""
    fields = (user for user in flow.consumers(node) if field is not None and user.field == field)
    candidates = (maker(node, field), *fields)
    return next((each for each in candidates if each and flow.has_line(each) and each.span), None)


def origin(node: Node, field: int | None) -> Key | None:
    """The index that ``relayidx.live.stamp`` wrote into the span."""
    spanned = _spanned(node, field)
    found = _STAMP.fullmatch(spanned.span or "") if spanned else None
    return found and (int(found[1]) if found[1].isdigit() else found[1])


def joined(target: Module, source: Module, tensors: list[Recorded]) -> list[Recorded]:
    """The ``tensors`` of a run of ``source``, tied to ``target``'s nodes and in their layout."""
    refs = [tensor.ref for tensor in tensors if tensor.ref]
    ties = {
        **_by_structure(target, source, refs),
        **_by_span(target, source, refs),
        **_by_interface(target, source),
    }

    def moved(tensor: Recorded) -> Recorded:
        ref = tensor.ref and ties.get(tensor.ref)
        if tensor.ref and ref and (saved := in_layout_of(ref, tensor.ref, tensor.saved)):
            return replace(tensor, saved=saved, node=ref.node, field=ref.field)
        return replace(tensor, node=None, field=None)

    return list(map(moved, tensors))


def _by_interface(target: Module, source: Module) -> _Ties:
    """Inputs by name, and outputs by position."""
    inputs = {param.name: TensorRef(param) for param in target.main.params}
    ties = {TensorRef(p): inputs[p.name] for p in source.main.params if p.name in inputs}
    ours, theirs = ([ref for ref, _ in output_tensors(m.main) or ()] for m in (target, source))
    if len(ours) == len(theirs):
        ties.update(zip(theirs, ours, strict=True))
    return ties


def _by_span(target: Module, source: Module, refs: list[TensorRef]) -> _Ties:
    top = (node for node in target.find() if node.owner is target.main)
    candidates = [TensorRef(node) for node in top if not isinstance(node.type, TupleType)]
    ours, theirs = _span_names(target, candidates), _span_names(source, refs)
    # A stamp is an index of the text that was stamped, which has no stamps and is not fused.
    for stamped, plain, module, listed in (
        (ours, theirs, source, refs),
        (theirs, ours, target, candidates),
    ):
        if _has_stamps(stamped) and not _has_stamps(plain) and not is_fused(module):
            plain.update({f"idx{ref.node.key}": [ref] for ref in listed if ref.field is None})
    pairs = ((theirs[name], ours[name]) for name in theirs.keys() & ours.keys())
    return {found[0]: wanted[0] for found, wanted in pairs if len(found) == len(wanted) == 1}


def _span_names(module: Module, refs: Iterable[TensorRef]) -> dict[Hashable, list[TensorRef]]:
    """An importer gives one span to all the nodes of a layer; then the operator must agree too."""
    names: dict[Hashable, list[TensorRef]] = defaultdict(list)
    sharing = Counter(node.span for node in module.walk() if node.kind == "call")
    for ref in refs:
        if (spanned := _spanned(*ref)) and (span := spanned.span):
            if _STAMP.fullmatch(span) or sharing[span] <= 1:
                names[span].append(ref)
            names[span, spanned.op or spanned.kind].append(ref)
    return names


def _has_stamps(names: Iterable[Hashable]) -> bool:
    return any(isinstance(name, str) and _STAMP.fullmatch(name) for name in names)


def _by_structure(target: Module, source: Module, refs: list[TensorRef]) -> _Ties:
    if is_fused(target) != is_fused(source):
        return {}
    changes = changes_between(source, target)

    def is_touched(x: Vertex) -> bool:
        y = changes.partner.get(x)
        return not y or x in changes.reasons or [*map(changes.partner.get, x.inputs)] != y.inputs

    ties: _Ties = {}
    for ref in refs:
        x = changes.a.of.get(ref.node)
        y = changes.partner.get(x) if x else None
        # Inside a rewrite, such as `a / sqrt(b)` to `a * rsqrt(b)`, only the last value is kept.
        if x and y and y.node and not (is_touched(x) and any(is_touched(u) for u, _ in x.users)):
            ties[ref] = TensorRef(y.node, ref.field)
    return ties

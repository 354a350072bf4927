"""Pairs that the edges around them contradict.

Pairs are a best effort: among parallel branches, such as the queries, keys and values of an
attention block, it may take one for another. Then the edges cross where the branches meet again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from relayidx.ir.walk import postorder
from relayidx.matching.structure.vertices import Vertex, Vertices
from relayidx.ops import Fact, facts_of

_MOST_SOURCES = 16  # It keeps the walk linear where nothing is paired for long.

Sources = dict[Vertex, frozenset[Vertex]]


def crossed(a: Vertices, b: Vertices, paired: Mapping[Vertex, Vertex]) -> set[Vertex]:
    """The vertices of the pairs that read other operands, and what only feeds those."""
    ours, theirs = _sources(a, paired, paired.__getitem__), _sources(b, paired, lambda y: y)
    doubted = []
    for x in filter(paired.__contains__, a.all):
        y = paired[x]
        is_ordered = len(x.inputs) == len(y.inputs) and Fact.COMMUTES not in facts_of(x.op)
        mine, other = _read_by(x, ours, is_ordered), _read_by(y, theirs, is_ordered)
        if {*mine} != {*other}:
            doubted += [x, y]
        elif mine != other:  # It reads the same in another order, so only those may be mistaken.
            swapped = (at for at in range(len(mine)) if mine[at] != other[at])
            doubted += [side.inputs[at] for at in swapped for side in (x, y)]
    found = set(postorder(doubted, lambda v: (each for each in v.inputs if len(each.users) == 1)))
    return found | {paired[vertex] for vertex in found if vertex in paired}


def _sources(
    side: Vertices, paired: Mapping[Vertex, Vertex], in_b: Callable[[Vertex], Vertex]
) -> Sources:
    """For each vertex, the nearest paired ones at or before it."""
    sources: Sources = {}
    for vertex in side.all:
        if vertex in paired:
            sources[vertex] = frozenset([in_b(vertex)])
        else:
            (found,) = _read_by(vertex, sources, is_ordered=False)
            sources[vertex] = found if len(found) <= _MOST_SOURCES else frozenset([vertex])
    return sources


def _read_by(vertex: Vertex, sources: Sources, is_ordered: bool) -> list[frozenset[Vertex]]:
    each = [sources.get(source, frozenset()) for source in vertex.inputs]
    return each if is_ordered else [frozenset().union(*each)]

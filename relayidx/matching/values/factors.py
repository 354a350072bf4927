"""The values that change when a pass folds a factor into weights, as FoldScaleAxis does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from relayidx.ir.walk import postorder
from relayidx.matching.structure.vertices import Vertex
from relayidx.ops import Fact, facts_of, record_of


def moved_across(vertices: Iterable[Vertex], paired: Mapping[Vertex, Vertex]) -> set[Vertex]:
    """The vertices of both programs across which a factor may have moved.

    Those lie between a scale and the convolutions before it, or else after it. Nothing has moved if
    both programs have as many scales there.
    """

    @cache
    def scales_after(start: Vertex) -> int:
        return sum(map(_is_scale, _onwards(start)))

    def is_kept(end: Vertex) -> bool:
        return end in paired and scales_after(end) == scales_after(paired[end])

    found: set[Vertex] = set()
    for scale in filter(_is_scale, vertices):
        before = [*postorder(scale.inputs, lambda v: v.inputs if _passes_a_factor(v) else ())]
        ends = [each for each in before if not _passes_a_factor(each)]
        if all(map(is_kept, ends)):
            continue
        has_weights = all("weight" in record_of(end.op).positions for end in ends)
        goes_back = has_weights and all(len(each.users) == 1 for each in before)
        found.update(before if goes_back else _onwards(scale))
    return found | {paired[vertex] for vertex in found if vertex in paired}


def _onwards(start: Vertex) -> Iterator[Vertex]:
    return postorder([start], lambda v: (user for user, _ in v.users if _passes_a_factor(user)))


def _is_scale(vertex: Vertex) -> bool:
    """Whether it multiplies by weights alone."""
    return Fact.SCALES in facts_of(vertex.op) and len(vertex.inputs) == 1


def _passes_a_factor(vertex: Vertex) -> bool:
    return Fact.PASSES_A_FACTOR in facts_of(vertex.op) or _is_scale(vertex)

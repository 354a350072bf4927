"""Traversals. None recurses: real models are deeper than Python's stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
Steps = Iterator["Steps"]


def run(steps: Steps) -> None:
    """Run a recursive procedure that is written as a generator and yields its own calls."""
    stack = [steps]
    while stack:
        call = next(stack[-1], None)
        if call is None:
            stack.pop()
        else:
            stack.append(call)


def postorder(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each reachable item once, after its successors, left to right."""
    seen: set[T] = set()
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(successors(start)))]
        while stack:
            item, rest = stack[-1]
            for following in rest:
                if following not in seen:
                    seen.add(following)
                    stack.append((following, iter(successors(following))))
                    break
            else:
                stack.pop()
                yield item


def find_cycle(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> tuple[T, T] | None:
    """An edge that closes a cycle: in post-order, only such an edge leads to an unfinished item."""
    finished: set[T] = set()
    for item in postorder(starts, successors):
        for following in successors(item):
            if following not in finished:
                return item, following
        finished.add(item)
    return None

"""Traversals. None recurses: real models are deeper than Python's stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from relayidx.ir.nodes import Call, Expr, Function, Match, Program, Scope, Var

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


def scope_children(scope: Scope) -> list[Expr]:
    values = [let.value for let in scope.lets]
    return [*values, *([] if scope.result is None else [scope.result]), *scope.unused]


def inputs_of(node: Expr) -> tuple[Expr, ...]:
    """The callee, if any, and the operands."""
    return (node.callee, *node.args) if isinstance(node, Call) else node.operands


def children(node: Expr) -> tuple[Expr, ...]:
    """Everything that is printed as part of ``node``, once for each use."""
    found = inputs_of(node)
    if scopes := node.scopes:
        found += tuple(child for scope in scopes for child in scope_children(scope))
    return found


def declared_by(node: Expr) -> list[Var]:
    found = list(node.params) if isinstance(node, Function) else []
    if isinstance(node, Match):
        found += [part for pattern in node.patterns for part in pattern if isinstance(part, Var)]
    return found + [let.var for scope in node.scopes for let in scope.lets]


def roots(program: Program) -> list[Expr]:
    return scope_children(program.body) if program.body else list(program.functions.values())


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


def all_nodes(program: Program) -> Iterator[Expr]:
    return postorder(roots(program), children)


def find_cycle(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> tuple[T, T] | None:
    """An edge that closes a cycle: in post-order, only such an edge leads to an unfinished item."""
    finished: set[T] = set()
    for item in postorder(starts, successors):
        for following in successors(item):
            if following not in finished:
                return item, following
        finished.add(item)
    return None

"""How near a pattern comes to a place in a module, and where it fails.

TVM's matcher only says yes or no. So the pattern is laid over the calls, and may have one that is
replaced, missing or too many. TVM still decides every test of an attribute or a type.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import tvm
from tvm import relay
from tvm.relay import dataflow_pattern as dp

from relayidx import Node, RelayIdxError
from relayidx.graph import flow
from relayidx.live.objects import postorder
from relayidx.live.why_not.stamped import Stamped, composite_of
from relayidx.ops import Fact, facts_of, record_of

_FLAW = 0.6  # Less than a call that fits, so that a longer pattern with one flaw is the nearer.
_DETOUR = 0.1  # A missing or a further call is a less likely story than a replaced one.
_TESTS = (dp.AttrPattern, dp.DataTypePattern, dp.ShapePattern, dp.TypePattern)


class Flaw(NamedTuple):
    """One reason why a pattern fails ``at`` a node. Flaws of one kind have the same ``gist``."""

    at: Node
    reason: str
    gist: str
    is_refusal: bool = False
    is_taken: bool = False  # The call is right, but an earlier pattern of the table has it.


class Fit(NamedTuple):
    """One way to lay a pattern over some calls. ``covers`` are those of them that are left."""

    score: float = 0
    fitting: tuple[Any, ...] = ()  # The live expressions that are what the pattern wants.
    covers: tuple[Node, ...] = ()
    flaws: tuple[Flaw, ...] = ()

    def plus(self, other: Fit) -> Fit:
        return Fit(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]

    @property
    def rank(self) -> tuple[bool, float]:
        """A pattern whose predicate alone said no is the nearest of all."""
        return self.flaws[0].is_refusal, round(self.score, 3)


class Fitter:
    """The fits in a module as one pattern found it. Its predicate has ``refused`` some roots."""

    def __init__(
        self, stamped: Stamped, mod: Any, left: Collection[Node], refused: Collection[Node | None]
    ) -> None:
        self._node, self._mod, self._left, self._refused = stamped.node, mod, left, refused
        self._operators = stamped.operators
        self._known: dict[tuple[Any, Any, Node], Fit] = {}

    def fits(self, pattern: Any) -> Iterator[Fit]:
        """The fit at each place where the pattern has a call that is left, with its flaws."""
        named = set(self.operators_in(pattern))
        products = {op for op in named if Fact.MULTIPLIES in facts_of(op)}
        is_apart = "*" not in named and named.isdisjoint(node.op for node in self._left)
        if is_apart or (products and products.isdisjoint(self._operators)):
            return
        for root in postorder(self._mod):
            if not ((node := self._node(root)) and self._is_near(node)):
                continue
            fit = self._fit(pattern, root, node)
            fitting = [*filter(None, map(self._node, fit.fitting))]
            if not any(each in self._left for each in fitting):
                continue
            if node in self._refused or not fit.flaws or pattern.match(root):
                yield fit._replace(flaws=(self._why_not_merged(pattern, root, node, fit),))
            elif _is_telling(fit, fitting, products):
                yield fit

    @staticmethod
    def operators_in(pattern: Any) -> Iterator[str]:
        """Those that it names, and ``*`` where it takes any."""
        pending, seen = [pattern], {pattern}
        while pending:
            if isinstance(each := pending.pop(), dp.CallPattern):
                yield from _operators(each.op) or ["*"]
            parts = (
                getattr(each, name, None) for name in ("left", "right", "pattern", "tuple", "child")
            )
            lists = (getattr(each, name, None) or () for name in ("args", "fields"))
            fresh = {
                part
                for part in (*parts, *(e for listed in lists for e in listed))
                if part is not None
            } - seen
            pending += fresh
            seen |= fresh

    def _is_near(self, node: Node) -> bool:
        """Whether it is left, or reads what is. Any other root would cover no call that is left."""
        read = [node, *flow.shown_operands(node)]
        read += [e for each in read[1:] if each.kind != "call" for e in flow.shown_operands(each)]
        return any(each in self._left for each in read)

    def _why_not_merged(self, pattern: Any, root: Any, node: Node, fit: Fit) -> Flaw:
        if node in self._refused:
            reason = "it matched, but the predicate refused"
            return Flaw(node, reason, reason, is_refusal=True)
        if not pattern.match(root):
            reason = "each call fits, but the pattern needs one value in two places"
            return Flaw(node, reason, reason)
        inside = dict.fromkeys(filter(None, map(self._node, fit.fitting)))
        for each in (each for each in inside if each is not node):
            if user := next((u for u in flow.consumers(each) if u not in inside), None):
                return Flaw(
                    each, f"{each} is also used by {user}", f"its {each.op} has another user"
                )
        reason = f"the match at {node} overlaps another of the same pattern"
        return Flaw(node, reason, "it overlaps another match")

    # Laying a pattern over an expression. ``user`` is the nearest node that has a name.

    def _fit(self, pattern: Any, expr: Any, user: Node) -> Fit:
        if (key := (pattern, expr, user)) not in self._known:
            self._known[key] = max(self._ways(pattern, expr, user), key=lambda fit: fit.score)
        return self._known[key]

    def _ways(self, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        node = self._node(expr) or user
        if isinstance(pattern, dp.AltPattern):
            yield from (self._fit(each, expr, user) for each in (pattern.left, pattern.right))
        elif isinstance(pattern, _TESTS):
            inner = self._fit(pattern.pattern, expr, user)
            is_there = expr in inner.fitting or not inner.flaws
            yield (
                inner.plus(next(self._failed_tests(pattern, expr, user), Fit()))
                if is_there
                else inner
            )
        elif isinstance(pattern, dp.CallPattern):
            yield from self._calls(pattern, expr, user)
        elif isinstance(pattern, dp.DominatorPattern) and pattern.match(expr):
            yield self._fit(pattern.child, expr, user)
        elif isinstance(pattern, dp.TuplePattern) and isinstance(expr, relay.Tuple):
            yield self._operands(pattern.fields, expr, expr.fields, node)
        elif (
            isinstance(pattern, dp.TupleGetItemPattern)
            and isinstance(expr, relay.TupleGetItem)
            and pattern.index in (-1, expr.index)
        ):
            yield self._operands([pattern.tuple], expr, [expr.tuple_value], node)
        elif isinstance(pattern, dp.WildcardPattern) or _matches_leaf(pattern, expr):
            yield Fit()
        else:
            yield self._unlike(expr, user, _wanted(pattern))

    def _calls(self, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        node, wanted = self._node(expr) or user, _wanted(pattern)
        first = pattern.args[0] if pattern.args else None
        is_call = isinstance(expr, relay.Call) and not composite_of(expr)
        if is_call and _is_callee(pattern.op, expr.op):
            yield self._operands(pattern.args, expr, expr.args, node)
            if pattern.args and wanted in ("add", "multiply"):  # TVM tries these both ways round.
                yield self._operands([*pattern.args][::-1], expr, expr.args, node)
            return
        yield (unlike := self._unlike(expr, user, wanted))
        if not is_call or first is None:
            return
        reason = f"the pattern wants {wanted} after {node}"
        gap = self._flawed(node, reason, f"the pattern wants {wanted} after {node.op}", _DETOUR)
        yield from self._before(gap, first, expr, user)
        if node in self._left and expr.args and _is_light(node, pattern):
            yield from self._before(unlike._replace(covers=(node,)), first, expr.args[0], node)
            if node is not user:  # Behind the pattern's last call, it would be in nobody's way.
                reason = f"{node} is {node.op}, which the pattern does not have there"
                extra = self._flawed(node, reason, f"a {node.op} comes between", _DETOUR)
                yield from self._before(extra._replace(covers=(node,)), pattern, expr.args[0], node)

    def _before(self, flawed: Fit, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        """A flaw with what comes before it, if the pattern goes on right there."""
        if expr in (earlier := self._fit(pattern, expr, user)).fitting:
            yield flawed.plus(earlier)

    def _operands(self, patterns: Any, expr: Any, operands: Any, node: Node) -> Fit:
        covers = (node,) if node in self._left and isinstance(expr, relay.Call) else ()
        fit = Fit(len(covers), (expr,), covers)
        if patterns is None:
            return fit
        if len(patterns) != len(operands):
            count = f"{len(operands)} operands, where the pattern has {len(patterns)}"
            return fit.plus(self._flawed(node, f"{node} has {count}", f"{node.op} has {count}"))
        for pattern, operand in zip(patterns, operands, strict=True):
            fit = fit.plus(self._fit(pattern, operand, node))
        return fit

    def _unlike(self, expr: Any, user: Node, wanted: str) -> Fit:
        """An expression that is not what the pattern wants in its place."""
        node = self._node(expr)
        if isinstance(expr, relay.Call) and (composite := composite_of(expr)):
            what = f"in the composite {composite}"
            if node and node.op in wanted.split(" or "):
                reason = f"is already {what}, which comes earlier in the table"
                return Fit(-_FLAW, flaws=(Flaw(node, f"{node} {reason}", reason, is_taken=True),))
        elif node:
            what = node.op or f"a {node.kind}"
        else:
            what = "a constant" if isinstance(expr, relay.Constant) else "a variable"
        rest = f"is {what}, where the pattern wants {wanted}"
        if node and wanted != "a constant":
            return self._flawed(node, f"{node} {rest}", f"a call {rest}")
        role = _role(user, node, expr)
        return self._flawed(node or user, f"{role} of {user} {rest}", f"{role} of {user.op} {rest}")

    def _failed_tests(self, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        node, anything = self._node(expr), dp.wildcard()
        name, kind = (
            (str(node), node.op)
            if node
            else (f"{_role(user, None, expr)} of {user}", f"{_role(user, None, expr)} of {user.op}")
        )
        if isinstance(pattern, dp.AttrPattern):
            tests = [
                (anything.has_attr({str(key): value}), f"{key}={_attribute(node, str(key))}", value)
                for key, value in pattern.attrs.items()
            ]
        else:
            field = {dp.DataTypePattern: "dtype", dp.ShapePattern: "shape"}.get(
                type(pattern), "type"
            )
            wanted = getattr(pattern, field)
            own = expr.checked_type if field == "type" else getattr(expr.checked_type, field, None)
            tests = [(getattr(anything, f"has_{field}")(wanted), f"the {field} {own}", wanted)]
        for test, own, wanted in tests:
            if not test.match(expr):
                rest = f"has {own}, where the pattern wants {wanted}"
                yield self._flawed(node or user, f"{name} {rest}", f"{kind} {rest}")

    @staticmethod
    def _flawed(at: Node, reason: str, gist: str, more: float = 0) -> Fit:
        return Fit(-_FLAW - more, flaws=(Flaw(at, reason, gist),))


def _is_telling(fit: Fit, fitting: list[Node], products: set[str]) -> bool:
    """Whether it has one kind of flaw, and the product that the pattern is for, if it has one.

    Any relu is a part of some pattern for a convolution, which says nothing of why it is left.
    """
    has_product = not products or any(node.op in products for node in fitting)
    return len({flaw.gist for flaw in fit.flaws}) == 1 and (has_product or fit.flaws[0].is_taken)


def _is_light(call: Node, pattern: Any) -> bool:
    """Whether a call could pass for one of a pattern: it keeps its elements, and reads no more."""
    data, facts = [e for e in flow.shown_operands(call) if flow.has_line(e)], facts_of(call.op)
    free = [each for each in pattern.args if not isinstance(each, dp.ConstantPattern)]
    keeps_elements = Fact.RESHAPES in facts or call.shape == call.operands[0].shape
    return keeps_elements and Fact.SUMS not in facts and len(data) <= len(free)


def _matches_leaf(pattern: Any, expr: Any) -> bool:
    """TVM's matcher first indexes all that comes before, which a constant does not need."""
    if isinstance(pattern, dp.ConstantPattern):
        return isinstance(expr, relay.Constant)
    return bool(pattern.match(expr))


def _is_callee(pattern: Any, callee: Any) -> bool:
    return (
        pattern.expr.same_as(callee)
        if isinstance(pattern, dp.ExprPattern)
        else bool(pattern.match(callee))
    )


def _operators(pattern: Any) -> list[str]:
    """The operators that the callee of a pattern names; none if it may be any."""
    if isinstance(pattern, dp.AltPattern):
        sides = [_operators(pattern.left), _operators(pattern.right)]
        return sides[0] + sides[1] if all(sides) else []
    if isinstance(pattern, dp.AttrPattern):
        return _operators(pattern.pattern)
    is_operator = isinstance(pattern, dp.ExprPattern) and isinstance(pattern.expr, tvm.ir.Op)
    return [str(pattern.expr.name)] if is_operator else []


def _wanted(pattern: Any) -> str:
    if isinstance(pattern, dp.CallPattern):
        return " or ".join(_operators(pattern.op)) or "another call"
    if isinstance(pattern, dp.ExprPattern) and isinstance(pattern.expr, relay.Constant):
        return f"the constant {pattern.expr.data.numpy()}"
    kinds = {
        dp.ConstantPattern: "a constant",
        dp.VarPattern: "a variable",
        dp.TuplePattern: "a tuple",
    }
    if isinstance(pattern, dp.TupleGetItemPattern):
        return f"field {pattern.index} of a tuple"
    return kinds.get(type(pattern), "something else")


def _role(user: Node, node: Node | None, expr: Any) -> str:
    """Such as ``the weight``, if only one operand of the user can be this expression."""
    kind = "constant" if isinstance(expr, relay.Constant) else "var"
    names = record_of(user.op).arguments
    places = [
        at
        for at, each in enumerate(flow.shown_operands(user)[: len(names)])
        if (
            each is node
            if node
            else each.kind == kind and (kind != "var" or _is_called(each, expr))
        )
    ]
    return f"the {names[places[0]].rpartition('|')[2]}" if len(places) == 1 else "an operand"


def _is_called(variable: Node, expr: Any) -> bool:
    return variable.name in (expr.name_hint, f"v{expr.name_hint}")


def _attribute(node: Node | None, key: str) -> object:
    try:
        return node.attr(key) if node else "nothing"
    except RelayIdxError:
        return "nothing"

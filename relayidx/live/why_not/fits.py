"""How near a pattern comes to a place in a module, and where it fails.

TVM's matcher only says yes or no. So the pattern is laid over the calls, and may have one that is
replaced, missing or too many. TVM still decides every test of an attribute or a type.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from relayidx import Node, RelayIdxError
from relayidx.graph import flow
from relayidx.live.objects import dp, relay
from relayidx.live.why_not.patterns import (
    described,
    is_callee,
    matches_leaf,
    operators_in,
    sole_operator,
    wanted_by,
)
from relayidx.live.why_not.tracked import Tracked, composite_of
from relayidx.ops import Fact, facts_of, record_of

_FLAW = 0.6  # Less than a call that fits, so that a longer pattern with one flaw is the nearer.
_UNLIKELY = 0.1  # A missing or a further call is a less likely story than a replaced one.
_TYPE_TESTS = {"DataTypePattern": "dtype", "ShapePattern": "shape", "TypePattern": "type"}


class Flaw(NamedTuple):
    """One reason why a pattern fails ``at`` a node. Flaws of one kind have the same ``gist``."""

    at: Node
    reason: str
    gist: str
    is_refusal: bool = False
    is_taken: bool = False  # The call is right, but an earlier pattern of the table has it.
    is_beside: bool = False  # The call is wrong, and another pattern has it.


class Fit(NamedTuple):
    """One way to lay a pattern over some calls. ``covers`` are those of them that are left."""

    score: float = 0
    fitting: tuple[Any, ...] = ()  # The live expressions that are what the pattern wants.
    covers: tuple[Node, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    bound: tuple[tuple[Any, Any], ...] = ()  # Each part of the pattern, and what it lies over.
    is_near: bool = False

    def plus(self, other: Fit) -> Fit:
        return Fit(*(a + b for a, b in zip(self[:-1], other[:-1], strict=True)))  # type: ignore[operator]

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """How near it comes. A pattern whose predicate alone said no is the nearest of all."""
        return self.flaws[0].is_refusal, self.is_near, round(self.score, 3)


class Fitter:
    """The fits in a module as one pattern found it. Its predicate has ``refused`` some roots."""

    def __init__(
        self,
        tracked: Tracked,
        composites: Mapping[Node, str | None],
        refused: Collection[Node | None],
    ) -> None:
        self._node, self._exprs = tracked.node, tracked.exprs
        self._lets = {each.var: each.value for each in self._exprs if isinstance(each, relay.Let)}
        self._composites, self._refused = composites, refused
        self._left = {node for node, composite in composites.items() if composite is None}
        self._positions: dict[tuple[Node, Any], int] = {}  # Of each operand in its user.
        self._known: dict[tuple[Any, Any, Node], Fit] = {}

    def fits(self, pattern: Any) -> Iterator[Fit]:
        """The fit at each place where the pattern has a call that is left, with its flaws."""
        named = operators_in(pattern)
        products = {op for op in named if Fact.MULTIPLIES in facts_of(op)}
        if "*" not in named and named.isdisjoint(node.op for node in self._left):
            return
        for root in self._exprs:
            if not ((node := self._node(root)) and self._is_near(node)):
                continue
            fit = self._fit(pattern, root, node)
            fitting = [*filter(None, map(self._node, fit.fitting))]
            if not any(each in self._left for each in fitting):
                continue
            if node in self._refused or not fit.flaws or pattern.match(root):
                flaw = self._why_not_merged(pattern, root, node, fit)
                yield fit._replace(flaws=(flaw,), is_near=True)
            else:
                yield fit._replace(is_near=_is_telling(fit, fitting, products))

    def _is_near(self, node: Node) -> bool:
        """Whether it is left, or reads what is. Any other root would cover no call that is left."""
        read = [node, *map(flow.through_lets, flow.shown_operands(node))]
        read += [e for each in read[1:] if each.kind != "call" for e in flow.shown_operands(each)]
        return any(each in self._left for each in read)

    def _why_not_merged(self, pattern: Any, root: Any, node: Node, fit: Fit) -> Flaw:
        """The flaw of a place where every call fits, and that TVM left all the same."""
        if node in self._refused:
            reason = "it matched, but the predicate refused"
            return Flaw(node, reason, reason, is_refusal=True)
        if not pattern.match(root):
            gist, first = (
                "each call fits, but the pattern needs one value in two places",
                dict[Any, Any](),
            )
            for part, expr in fit.bound:
                if not (other := first.setdefault(part, expr)).same_as(expr):
                    names = (str(self._node(each) or described(each)) for each in (other, expr))
                    return Flaw(node, f"{gist}, which have {' and '.join(names)}", gist)
            return Flaw(node, gist, gist)
        inside = dict.fromkeys(filter(None, map(self._node, fit.fitting)))
        for each in (each for each in inside if each is not node):
            if user := next((u for u in flow.consumers(each) if u not in inside), None):
                gist = f"its {each.op} has another user"
                return Flaw(each, f"{each} is also used by {user}", gist)
        reason = f"the match at {node} overlaps another of the same pattern"
        return Flaw(node, reason, "it overlaps another match")

    # Laying a pattern over an expression. ``user`` is the nearest node that has a name.

    def _fit(self, pattern: Any, expr: Any, user: Node) -> Fit:
        if (key := (pattern, expr, user)) not in self._known:
            ways = []
            for fit in self._ways(pattern, expr, user):
                ways.append(fit)
                if not fit.flaws:  # TVM takes the first that fits, though a later one is longer.
                    ways = [fit]
                    break
            best = max(ways, key=lambda fit: fit.score)
            self._known[key] = best.plus(Fit(bound=((pattern, expr),)))
        return self._known[key]

    def _ways(self, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        """Each way to lay a pattern over an expression, of which ``_fit`` takes the best."""
        node = self._node(expr) or user
        if isinstance(expr, relay.Let) or expr in self._lets:
            yield from self._behind_a_let(pattern, expr, user)
        if isinstance(pattern, dp.AltPattern):
            yield from (self._fit(each, expr, user) for each in (pattern.left, pattern.right))
        elif isinstance(pattern, dp.AttrPattern) or type(pattern).__name__ in _TYPE_TESTS:
            inner = self._fit(pattern.pattern, expr, user)
            is_there = expr in inner.fitting or not inner.flaws
            yield inner.plus(self._tested(pattern, expr, user)) if is_there else inner
        elif isinstance(pattern, dp.CallPattern):
            yield from self._calls(pattern, expr, user)
        elif isinstance(pattern, dp.DominatorPattern):
            yield self._dominated(pattern, expr, user)
        elif isinstance(pattern, dp.TuplePattern) and isinstance(expr, relay.Tuple):
            yield self._operands(pattern.fields, expr, expr.fields, node)
        elif (
            isinstance(pattern, dp.TupleGetItemPattern)
            and isinstance(expr, relay.TupleGetItem)
            and pattern.index in (-1, expr.index)
        ):
            yield self._operands([pattern.tuple], expr, [expr.tuple_value], node)
        elif isinstance(pattern, dp.WildcardPattern) or matches_leaf(pattern, expr):
            yield Fit()
        else:
            yield self._unlike(expr, user, wanted_by(pattern))

    def _behind_a_let(self, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        """The fit over the value that a let hides from TVM's matcher."""
        value = expr
        while isinstance(value, relay.Let) or value in self._lets:
            value = value.body if isinstance(value, relay.Let) else self._lets[value]
        if node := self._node(value):
            reason = f"a let comes between {node} and {user}, and no pattern sees through it"
            yield from self._before(_flawed(node, reason, "a let"), pattern, value, user)

    def _dominated(self, pattern: Any, expr: Any, user: Node) -> Fit:
        """The fit of a dominator's child, of each call on a path to that, and of their parent."""
        fit, node = self._fit(pattern.child, expr, user), self._node(expr) or user
        parents, seen = [], set()
        pending = [(each, node) for each in _computed(expr)] if expr in fit.fitting else []
        while pending:
            each, reader = pending.pop()
            if each in seen:
                continue
            seen.add(each)
            parent, path = (self._fit(p, each, reader) for p in (pattern.parent, pattern.path))
            further = [(e, self._node(each) or reader) for e in _computed(each)]
            if not parent.flaws or (each in parent.fitting and path.flaws):
                fit = fit.plus(parent)
                parents.append(self._node(each) or reader)
            elif further:
                if each not in path.fitting and path.flaws:
                    wanted = f"{wanted_by(pattern.parent)} or {wanted_by(pattern.path)}"
                    path = self._unlike(each, reader, wanted)
                fit, pending = fit.plus(path._replace(bound=())), pending + further
            else:
                fit = fit.plus(self._unlike(each, reader, wanted_by(pattern.parent)))
        if pattern.match(expr):
            return fit._replace(flaws=())
        if fit.flaws:
            return fit
        gist = f"the pattern wants every path to start at one {wanted_by(pattern.parent)}"
        starts = " and ".join(map(str, flow.in_text_order(parents))) or "variables or constants"
        return fit.plus(_flawed(node, f"{gist}, but those to {node} come from {starts}", gist))

    def _calls(self, pattern: Any, expr: Any, user: Node) -> Iterator[Fit]:
        node, wanted = self._node(expr) or user, wanted_by(pattern)
        first = pattern.args[0] if pattern.args else None
        is_call = isinstance(expr, relay.Call) and not composite_of(expr)
        if is_call and is_callee(pattern.op, expr.op):
            yield self._operands(pattern.args, expr, expr.args, node)
            yield from self._swapped(pattern, expr, node)
            return
        if is_call and sole_operator(pattern) in ("multiply", "divide") and pattern.match(expr):
            yield self._operands(None, expr, expr.args, node)  # TVM regroups a * b / c.
        yield (unlike := self._unlike(expr, user, wanted))
        if not is_call or first is None:
            return
        yield from self._before(self._gap(node, wanted, is_last=node is user), first, expr, user)
        if node in self._left and expr.args and _is_light(node, pattern):
            if Fact.SUMS not in facts_of(wanted):
                yield from self._before(unlike._replace(covers=(node,)), first, expr.args[0], node)
            if node is not user:  # Behind the pattern's last call, it would be in nobody's way.
                reason = f"{node} is {node.op}, which the pattern does not have there"
                extra = _flawed(node, reason, f"a {node.op} comes between", _UNLIKELY)
                yield from self._before(extra._replace(covers=(node,)), pattern, expr.args[0], node)

    def _swapped(self, pattern: Any, expr: Any, node: Node) -> Iterator[Fit]:
        """The fit with the first two operands exchanged. TVM tries that for two operators."""
        if pattern.args and len(pattern.args) > 1:
            first, second, *others = pattern.args
            fit = self._operands([second, first, *others], expr, expr.args, node)
            rest = "has its first two operands the other way round"
            if node.op in ("add", "multiply"):
                rest += f", which TVM allows only where the pattern has {node.op} alone"
            flaw = _flawed(node, f"{node} {rest}", f"{node.op} {rest}")
            yield fit if sole_operator(pattern) in ("add", "multiply") else fit.plus(flaw)

    def _gap(self, node: Node, wanted: str, *, is_last: bool) -> Fit:
        """A call of the pattern that does not come after a node, or that is no longer free."""
        users = (each for each in flow.consumers(node) if each.op in wanted.split(" or "))
        if (user := next(users, None)) and (composite := self._composites.get(user)) and is_last:
            reason = f"is already in the composite {composite}"
            return _flawed(user, f"{user} {reason}", f"its {user.op} {reason}", _UNLIKELY)
        if user and is_last:
            rest = "in another way than the pattern does"
            return _flawed(user, f"{user} reads {node} {rest}", f"{user.op} {rest}", _UNLIKELY)
        others = dict.fromkeys(each.op for each in flow.consumers(node) if each.op)
        instead = f", not {' and '.join(others)}" if others and not user else ""
        reason, gist = (f"the pattern wants {wanted} after {e}{instead}" for e in (node, node.op))
        return _flawed(node, reason, gist, _UNLIKELY)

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
            return fit.plus(_flawed(node, f"{node} has {count}", f"{node.op} has {count}"))
        for position, (pattern, operand) in enumerate(zip(patterns, operands, strict=True)):
            self._positions.setdefault((node, operand), position)
            fit = fit.plus(self._fit(pattern, operand, node))
        return fit

    def _unlike(self, expr: Any, user: Node, wanted: str) -> Fit:
        """An expression that is not what the pattern wants in its place."""
        node = self._node(expr)
        if composite := composite_of(expr):
            what = f"in the composite {composite}"
            if node and node.op in wanted.split(" or "):
                reason = f"is already {what}, which comes earlier in the table"
                return Fit(-_FLAW, flaws=(Flaw(node, f"{node} {reason}", reason, is_taken=True),))
            rest = f"is {what}, where the pattern wants {wanted}"
            return Fit(-_FLAW, flaws=(Flaw(node or user, f"{node} {rest}", rest, is_beside=True),))
        rest = f"is {described(expr)}, where the pattern wants {wanted}"
        if node and wanted != "a constant":
            return _flawed(node, f"{node} {rest}", f"a call {rest}")
        role = self._role(user, expr)
        kind = f"is a variable, not {wanted}" if isinstance(expr, relay.Var) else rest
        return _flawed(node or user, f"{role} of {user} {rest}", f"{role} of {user.op} {kind}")

    def _role(self, user: Node, operand: Any) -> str:
        """What an operand is to its user, such as ``the weight``."""
        names, position = record_of(user.op).arguments, self._positions.get((user, operand))
        if position is None or position >= len(names):
            return "an operand"
        return f"the {names[position].rpartition('|')[2]}"

    def _tested(self, pattern: Any, expr: Any, user: Node) -> Fit:
        """The flaw of the first test of an attribute or a type that fails, if one does."""
        node, anything, role = self._node(expr), dp.wildcard(), self._role(user, expr)
        name, kind = (str(node), node.op) if node else (f"{role} of {user}", f"{role} of {user.op}")
        if isinstance(pattern, dp.AttrPattern):
            tests = [
                (anything.has_attr({str(key): value}), f"{key}={_attribute(node, str(key))}", value)
                for key, value in pattern.attrs.items()
            ]
        else:
            field = _TYPE_TESTS[type(pattern).__name__]
            wanted = getattr(pattern, field)
            own = expr.checked_type if field == "type" else getattr(expr.checked_type, field, None)
            tests = [(getattr(anything, f"has_{field}")(wanted), f"the {field} {own}", wanted)]
        if not (failed := [(own, wanted) for test, own, wanted in tests if not test.match(expr)]):
            return Fit()
        rest = "has {}, where the pattern wants {}".format(*failed[0])
        # An attribute that holds shows that the pattern is meant for this kind of layer.
        more = _UNLIKELY * (len(failed) / len(tests) - 1)
        return _flawed(node or user, f"{name} {rest}", f"{kind} {rest}", more)


def _flawed(at: Node, reason: str, gist: str, more: float = 0) -> Fit:
    return Fit(-_FLAW - more, flaws=(Flaw(at, reason, gist),))


def _is_telling(fit: Fit, fitting: list[Node], products: set[str]) -> bool:
    """Whether it has one kind of flaw, and the product that the pattern is for, if it has one.

    Any relu is a part of some pattern for a convolution, which says nothing of why it is left.
    """
    if fit.flaws[0].is_beside:
        return False
    has_product = not products or any(node.op in products for node in fitting)
    return len({flaw.gist for flaw in fit.flaws}) == 1 and (has_product or fit.flaws[0].is_taken)


def _is_light(call: Node, pattern: Any) -> bool:
    """Whether a call could pass for one of a pattern: it keeps its elements, and reads no more."""
    data, facts = [e for e in flow.shown_operands(call) if flow.has_line(e)], facts_of(call.op)
    free = [each for each in pattern.args if not isinstance(each, dp.ConstantPattern)]
    keeps_elements = Fact.RESHAPES in facts or call.shape == call.operands[0].shape
    return keeps_elements and Fact.SUMS not in facts and len(data) <= len(free)


def _computed(expr: Any) -> list[Any]:
    """The operands of an expression, but for variables and constants."""
    operands = [expr.tuple_value] if isinstance(expr, relay.TupleGetItem) else []
    operands += getattr(expr, "args", None) or getattr(expr, "fields", ())
    return [each for each in operands if not isinstance(each, relay.Var | relay.Constant)]


def _attribute(node: Node | None, key: str) -> object:
    try:
        return node.attr(key) if node else "nothing"
    except RelayIdxError:
        return "nothing"

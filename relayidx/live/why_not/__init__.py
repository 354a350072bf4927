"""Why ``MergeComposite`` leaves a call on the host, in the numbers of the user's own module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from textwrap import fill, indent
from typing import Any

from relayidx import Module, Node, RelayIdxError, parse
from relayidx.graph import flow
from relayidx.graph.records import plain
from relayidx.interpret.summary import macs_by_call
from relayidx.ir.walk import postorder
from relayidx.live.numbers import marked
from relayidx.live.objects import as_module, lets_and_result, relay, require_relay
from relayidx.live.text import exact_text
from relayidx.live.why_not.fits import Fit, Fitter
from relayidx.live.why_not.patterns import operators_in
from relayidx.live.why_not.tracked import Tracked
from relayidx.ops import Fact, facts_of
from relayidx.words import comma_list, counted, share_text

_SHOWN = 8  # The calls of one group that fit on its line.


@dataclass(frozen=True)
class Miss:
    """A call that is in no composite, with the ``reason`` why.

    ``pattern`` is the name of the one that came closest to covering it, or None, and ``at`` is the
    node where that match failed. It ``is_refused`` if only the pattern's predicate said no.
    """

    node: Node
    pattern: str | None
    at: Node
    is_refused: bool
    reason: str
    _gist: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.pattern}: {self.reason}" if self.pattern else self.reason


class Misses(list[Miss]):
    """The Miss of each call that is left, in the text's order. ``str`` gives the report."""

    def __init__(self, misses: Iterable[Miss], module: Module) -> None:
        super().__init__(misses)
        self._module = module

    def __str__(self) -> str:
        return self.report()

    def to_dict(self) -> dict[str, Any]:
        """The misses as plain data."""
        return {"misses": plain(self)}

    def report(self, *, width: int = 100) -> str:
        """The misses with one reason together, led by those with the most work or the most gaps."""
        groups: dict[tuple[str | None, str], list[Miss]] = defaultdict(list)
        for miss in self:
            groups[miss.pattern, miss._gist].append(miss)  # noqa: SLF001
        macs, gaps = macs_by_call(self._module) or {}, self._gaps()
        total, parts = sum(macs.values()) or 1, len(set(gaps.values())) + 1

        def costs(group: list[Miss]) -> tuple[float, int]:
            work = sum(macs.get(miss.node, 0) for miss in group) / total
            return work, len({gaps[miss.node] for miss in group if miss.node in gaps})

        lines = []
        for group in sorted(groups.values(), key=lambda g: -max(costs(g)[0], costs(g)[1] / parts)):
            work, splits = costs(group)
            facts = [counted(len(group), "call")]
            facts += [f"{share_text(work)} of the work"] if work else []
            facts += [f"{counted(splits, 'gap')} between composites"] if splits else []
            nodes = ", ".join(str(miss.node) for miss in group[:_SHOWN])
            nodes += ", ..." if group[_SHOWN:] else ""
            lines.append(fill(str(group[0]), width, subsequent_indent="  "))
            lines.append(indent(fill(f"{', '.join(facts)}: {nodes}", width - 4), "    "))
        return "\n".join([*lines, f"{counted(len(self), 'call')} left outside every composite"])

    def _gaps(self) -> dict[Node, Node]:
        """The first call of each stretch of misses that has composites before and after it."""
        left, found = {miss.node for miss in self}, dict[Node, Node]()
        passed: set[Node] = set()

        def is_taken(node: Node) -> bool:
            return node.kind == "call" and node not in left

        def neighbours(node: Node) -> list[Node]:
            near = (*flow.shown_operands(node), *flow.consumers(node))
            return [each for each in near if flow.has_line(each) and not is_taken(each)]

        for start in (miss.node for miss in self if miss.node not in passed):
            passed.update(stretch := [*postorder([start], neighbours)])
            sides = (flow.shown_operands, flow.consumers)
            if all(any(is_taken(e) for node in stretch for e in side(node)) for side in sides):
                found.update(dict.fromkeys(stretch, start))
        return found


def why_not(mod: Any, table: Sequence[Any] | str) -> Misses:
    """Explain each call that ``MergeComposite`` leaves outside every composite.

    Args:
        mod: The module of TVM that you give to ``MergeComposite``.
        table: Your pattern table, with its predicates, or the name under which it is registered.

    Returns:
        A list with a Miss for each such call, whose ``report()`` groups those with one reason.

    >>> is_op, wildcard = relay.dataflow_pattern.is_op, relay.dataflow_pattern.wildcard
    >>> live.why_not(mod, [("npu.unit", is_op("exp")(is_op("abs")(wildcard())))])[0].reason
    'result is negative, where the pattern wants exp'
    """
    require_relay(mod, "why_not")
    objects, module, rounds = marked(mod)[1], parse(exact_text(mod)).typed(), []
    nodes = {_past_lets(e): module[key] for key, e in objects.items() if module[key].kind != "let"}
    merged = Tracked(as_module(mod), nodes)
    merged = merged.rebuilt(relay.transform.InferType()(merged.mod))
    for name, pattern, predicate in _entries(table):
        answers: dict[Any, bool] = {}
        watched = partial(_accepts, predicate, answers)
        after = relay.transform.MergeComposite([(name, pattern, watched)])(merged.mod)
        refused = {merged.node(root) for root, is_accepted in answers.items() if not is_accepted}
        rounds.append((name, pattern, merged, refused))
        merged = merged.rebuilt(after) if any(answers.values()) else merged
    composites = merged.composites()
    present = {node.op or "" for node in composites}
    best: dict[Node, tuple[Fit, str]] = {}
    named: dict[str | None, dict[str, None]] = defaultdict(dict)  # The patterns of each operator.
    for name, pattern, before, refused in rounds:
        ops = operators_in(pattern)
        # A pattern for a product that the model lacks is far off, and tables have dozens of them.
        products = {op for op in ops if Fact.MULTIPLIES in facts_of(op)}
        is_idle = products and products.isdisjoint(present) and all(map(named.get, ops & present))
        for op in ops:
            named[op][name] = None
        for fit in () if is_idle else Fitter(before, composites, refused).fits(pattern):
            for node in fit.covers:
                if node not in best or fit.rank > best[node][0].rank:
                    best[node] = fit, name
    misses = []
    for node in (node for node, composite in composites.items() if composite is None):
        if node in best and best[node][0].is_near:
            fit, name = best[node]
            flaw = fit.flaws[0]
            misses.append(Miss(node, name, flaw.at, flaw.is_refusal, flaw.reason, flaw.gist))
        else:
            misses.append(_far_miss(node, composites, named[node.op], best.get(node)))
    return Misses(misses, module)


def _past_lets(expr: Any) -> Any:
    """The last expression of a chain of lets, on whose line TVM prints the marks of them all."""
    return lets_and_result(expr)[1] if isinstance(expr, relay.Let) else expr


def _far_miss(
    node: Node,
    composites: Mapping[Node, str | None],
    patterns: Collection[str],
    best: tuple[Fit, str] | None,
) -> Miss:
    """The Miss of a call that no pattern comes near. An activation goes with the layer before."""
    before = node.operands[0] if node.operands else node
    if (
        Fact.CLIPS in facts_of(node.op)
        and node.type == before.type
        and (composite := composites.get(before))
    ):
        reason = f"it ends at {before}, and has no {node.op} after that"
        return Miss(node, composite, node, is_refused=False, reason=reason, _gist=str(node.op))
    among = f"{node.op} is only in {comma_list(patterns)}, among other calls than here"
    reason = gist = among if patterns else f"no pattern has {node.op}"
    if best and best[1] in patterns:
        flaw, lead = best[0].flaws[0], f"; for {best[1]}, " if len(patterns) > 1 else ": "
        reason, gist = among + lead + flaw.reason, among + lead + flaw.gist
    return Miss(node, None, node, is_refused=False, reason=reason, _gist=gist)


def _entries(table: Sequence[Any] | str) -> Iterator[tuple[str, Any, Callable[[Any], Any] | None]]:
    """The name, pattern and predicate of each entry of a pattern table."""
    entries: Any = relay.op.contrib.get_pattern_table(table) if isinstance(table, str) else table
    if entries is None and isinstance(table, str):
        raise RelayIdxError(f"TVM has no pattern table `{table}`; import the module that has it")
    if not isinstance(entries, Iterable):
        raise RelayIdxError(f"expected a pattern table or its name, not {type(table).__name__}")
    for position, entry in enumerate(entries):
        is_entry = isinstance(entry, tuple | list) and len(entry) in (2, 3)
        if not (is_entry and isinstance(entry[1], relay.dataflow_pattern.DFPattern)):
            wanted = "a name, a pattern and perhaps a predicate"
            raise RelayIdxError(f"entry {position} of the table is not {wanted}")
        yield entry[0], entry[1], entry[2] if entry[2:] else None


def _accepts(predicate: Callable[[Any], Any] | None, answers: dict[Any, bool], root: Any) -> bool:
    """The answer of a pattern's predicate, which is also put into ``answers``."""
    answers[root] = predicate is None or bool(predicate(root))
    return answers[root]

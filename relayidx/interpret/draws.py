"""Made-up inputs that exercise a model.

They are drawn from the ranges that the calls which use them imply, and each draw is tested by
evaluating the model on it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.attributes import for_record, typed_call
from relayidx.graph.module import Module
from relayidx.graph.node import Node
from relayidx.graph.ports import named_shape
from relayidx.interpret.feed import Feed
from relayidx.interpret.inference import Inference
from relayidx.interpret.interpreter import Branch, interpret
from relayidx.interpret.sizes import Shapes, possible_shapes, shapes_text
from relayidx.interpret.values import Stopped
from relayidx.ir.types import TensorType
from relayidx.ir.walk import postorder
from relayidx.ops import Fact, OpCall, UnknownError, facts_of, record_of
from relayidx.ops.domains import ABOVE_ONE, COUNT, UNIT, Domain
from relayidx.ops.hazards import NAN, OUT_OF_RANGE, Hazard, hazard_of, sides_met
from relayidx.ops.narrow_sums import LostSums
from relayidx.ops.registry import MISFITS, computed
from relayidx.words import comma_list, shortened

_MOST_DRAWS = 8  # Every alternative domain of one input, and a few more for a branch.
_MOST_SIZES = 4  # Of those that the types allow. Each try is a whole evaluation.
WIDE = Domain(-30, 30)  # Past the bounds of the usual clips, and short of where `exp` overflows.
_FLAG = Domain(0, 1)
_ARITHMETIC = Domain(-99, 99)  # Both signs, and products of four still fit in 32 bits.


@dataclass(eq=False)
class Draw:
    """One set of inputs, and what the model does with it."""

    feed: Feed
    hazards: dict[Node, Hazard] = field(default_factory=dict)
    branches: set[Branch] = field(default_factory=set)
    sides: dict[Branch, bool] = field(default_factory=dict)  # Whether each clip's bound is met.
    lost_sums: LostSums = field(default_factory=LostSums)
    misfits: bool = False  # Whether some call does not accept the shapes of its operands.

    @property
    def fatal(self) -> dict[Node, Hazard]:
        return {node: each for node, each in self.hazards.items() if each.is_fatal}

    def harm(self) -> tuple[int, float]:
        """A key that sorts the draws in which the least is undefined first."""
        return len(self.fatal), sum(each.share for each in self.hazards.values())

    def to_blame(self) -> list[Node]:
        """The node of each hazard, or the one operand that causes it."""
        return [
            node
            if each.operand is None or flow.calls_tir(node)
            else for_record(node, node.operands)[: each.operand + 1][-1]
            for node, each in self.hazards.items()
        ]

    def inputs(self) -> dict[str, Any]:
        """An array for each parameter, by its name."""
        values = {str(p.name): self.feed(p) for p in self.feed.params}
        return {name: value for name, value in values.items() if value is not None}


class Draws:
    """The search for values for those inputs and weights of a typed module that are not given.

    ``dims`` and ``shapes`` settle open dims. With ``ones_first``, the size 1 is tried first.
    """

    def __init__(
        self,
        module: Module,
        given: Mapping[Any, Any],
        seed: int = 0,
        *,
        dims: Mapping[str, int] | None = None,
        shapes: Shapes | None = None,
        ones_first: bool = False,
    ) -> None:
        self._module, self._dims, self._ones_first = module, dims or {}, ones_first
        self._plain, self._settled = Feed(module.main, given, seed), Feed(module.main, shapes or {})
        leaves = [*module.main.params, *(n for n in module.walk() if n.kind == "constant")]
        self.made_up = dict.fromkeys(filter(self._plain.makes_up, leaves))

    def open_shapes(self) -> Shapes:
        """The shape of each input that has open dims, by its name."""
        first, *others = islice(self._shapes(), 2)
        if not others:
            return first
        return {str(param.name): shape for param, shape in self.first.feed.shapes.items()}

    def best(self) -> Draw:
        """The first draw in which nothing is undefined, or else the one that comes nearest."""
        tried = [self.first]
        while len(tried) < _MOST_DRAWS:
            if not (feed := self._changed(tried[-1].feed, tried[-1].to_blame())):
                break
            tried.append(self._tested(feed))
        return min(tried, key=Draw.harm)

    def covering(self) -> list[Draw]:
        """The best draw, and as many more as run other branches or reach other clips."""
        draws = [self.best()]
        feed = draws[0].feed
        for _ in range(_MOST_DRAWS):
            conditions = [node.operands[0] for node, _ in _untaken(draws)]
            if not (changed := self._changed(feed, conditions)):
                break
            draw = self._tested(feed := changed)
            if not draw.fatal and draw.branches.difference(*(each.branches for each in draws)):
                draws.append(draw)
        return [*draws, *self._wider(draws)]

    def _wider(self, draws: list[Draw]) -> Iterator[Draw]:
        """A draw of larger inputs, if only that takes some clip or relu to its other side."""
        met = {side for draw in draws for side, is_met in draw.sides.items() if is_met}
        unmet, feed = draws[0].sides.keys() - met, draws[0].feed
        inputs = [p for p in feed.params[:1] if p in self.made_up and p not in feed.domains]
        if unmet and inputs and inputs[0].dtype in ("float32", "float64"):
            draw = self._tested(replace(feed, domains={**feed.domains, inputs[0]: WIDE}))
            if not draw.hazards and any(draw.sides.get(side) for side in unmet):
                yield draw

    def notes(self, draw: Draw) -> list[str]:
        """What was made up, and the sums that a device would lose."""
        params = [param for param in draw.feed.params if param in self.made_up]
        notes = self._plain.stray_notes()
        if params:
            notes.append(f"made up random values for {comma_list(params)}")
        if shapes := {str(p): draw.feed.shapes[p] for p in params if _is_open(p)}:
            notes.append(f"took the shapes to be {shapes_text(shapes)}")
        return [*notes, *draw.lost_sums.notes()]

    @cached_property
    def first(self) -> Draw:
        """The draw from the implied domains, with the first sizes that the model accepts."""
        domains = implied_domains(self._module) if self.made_up else {}
        tried = []
        for shapes in islice(self._shapes(), _MOST_SIZES):
            sized = {p: shapes[p.name] for p in self._module.main.params if p.name in shapes}
            tried.append(self._tested(replace(self._plain, domains=domains, shapes=sized)))
            if not tried[-1].misfits:
                return tried[-1]
        return tried[0]

    def _shapes(self) -> Iterator[Shapes]:
        """The shapes for the inputs with open dims that give every node a type."""
        params = [param for param in self._module.main.params if _is_open(param)]
        declared = {str(p.name): named_shape(p, p.type) for p in params}  # type: ignore[arg-type]
        given = {
            str(p.name): self._settled.given[key]
            for p in params
            if (key := self._settled.key_of(p))
        }
        given |= {str(p.name): self._plain(p).shape for p in params if p not in self.made_up}
        choices = [*possible_shapes(declared, given, self._dims, ones_first=self._ones_first)]
        if len(choices) == 1:
            yield from choices
            return
        conflicts = Inference(self._module).conflicts.keys()  # No size is to blame for these.
        is_found = False
        for shapes in choices:
            sizes = {
                f"{name}:{axis}": shapes[name][axis]
                for name, shape in declared.items()
                for axis, dim in enumerate(shape)
                if not isinstance(dim, int)
            }
            inferred = Inference(self._module, sizes)
            if conflicts >= inferred.conflicts.keys() and not _has_no_room(inferred, self._module):
                is_found = True
                yield shapes
        if not is_found:
            names = comma_list(param for param in params if param in self.made_up)
            raise RelayIdxError(f"the model accepts no usual size for {names}; give it an array")

    def _tested(self, feed: Feed) -> Draw:
        """The draw of a feed's values, with what happens when the model is evaluated on them."""
        draw = Draw(feed)

        def apply(node: Node, call: OpCall) -> Any:
            try:
                value = computed(call)
            except IndexError:
                draw.hazards[node] = OUT_OF_RANGE
                raise
            draw.lost_sums.watch(node, call, value)
            draw.sides.update(((node, at), met) for at, met in enumerate(sides_met(call, value)))
            if hazard := hazard_of(call, value):
                draw.hazards.setdefault(node, hazard)
            return value

        main = self._module.main
        try:
            with np.errstate(all="ignore"):
                for step in interpret(main, feed, apply, draw.branches.add):
                    if isinstance(step.value, Stopped) and step.value.node not in draw.hazards:
                        draw.misfits |= bool(record_of(step.value.node.operator).function)
        except LimitError:
            if not (draw.branches and self.made_up):
                raise
            loop = max((node for node, _ in draw.branches), key=flow.position)
            draw.hazards[loop] = Hazard("does not end")
        return draw

    def _changed(self, feed: Feed, nodes: Iterable[Node]) -> Feed | None:
        """The next domains for the made-up values that decide these nodes, if any are left."""
        domains = dict(feed.domains)
        for leaf in {leaf for node in nodes for leaf in self._deciding(node)}:
            listed, own = _alternatives(leaf), domains.get(leaf)
            tried = feed.redrawn.get(leaf, 0)
            if others := [each for each in listed[tried:] if each != own]:
                domains[leaf] = others[0]
                feed = replace(feed, redrawn={**feed.redrawn, leaf: listed.index(others[0]) + 1})
        return replace(feed, domains=domains) if domains != feed.domains else None

    def _deciding(self, node: Node) -> list[Node]:
        """The made-up values on which a node depends. Behind a sum, only the inputs' are tried."""
        near = postorder(
            [node], lambda n: () if Fact.SUMS in facts_of(n.operator) else _upstream(n)
        )
        if found := [each for each in near if each in self.made_up]:
            return found
        far = [each for each in postorder([node], _upstream) if each in self.made_up]
        return [each for each in far if each in self._module.main.params[:1]] or far


def undefined_lines(draw: Draw) -> list[str]:
    """A line for each call that is undefined for a draw, or gives NaN."""
    return [
        f"{node} {hazard.what} for these inputs"
        for node, hazard in draw.hazards.items()
        if hazard.is_fatal or hazard.what == NAN
    ]


def unexercised(draws: list[Draw]) -> list[str]:
    """What these draws leave untested, and so keeps a result from being ok."""
    lines = undefined_lines(draws[0])
    lines += [
        f"the {'else' if position else 'first'} branch of {node} never ran"
        for node, position in _untaken(draws)
    ]
    return [f"{shortened('; '.join(lines), 300)}; give other --inputs"] if lines else []


def _untaken(draws: list[Draw]) -> list[Branch]:
    """The branches that never ran, though other inputs might run them."""
    taken = {branch for draw in draws for branch in draw.branches}
    return [
        (node, position)
        for node in flow.in_text_order({node for node, _ in taken})
        for position, scope in enumerate(node.scopes)
        if (node, position) not in taken and scope.result and not _is_settled(node.operands[0])
        if scope.lets or (flow.has_line(scope.result) and scope.result.owner is node)
    ]


def _is_settled(condition: Node) -> bool:
    """Whether it follows from constants and fixed shapes alone."""

    def sources(node: Node) -> list[Node]:
        is_fixed = Fact.READS_SHAPE in facts_of(node.operator) and not _is_open(node.operands[0])
        return [] if is_fixed else flow.upstream(node)

    return not any(n.kind == "var" and not sources(n) for n in postorder([condition], sources))


def _upstream(node: Node) -> list[Node]:
    """As ``flow.upstream``, but a parameter of a loop leads to what any call gives it."""
    return flow.upstream(node) or flow.passed_for(node)


def _is_open(node: Node) -> bool:
    return not all(isinstance(dim, int) for dim in node.shape or ())


def _has_no_room(inferred: Inference, module: Module) -> bool:
    """Whether a tensor with an open dim is now empty, as behind a window that is too large."""
    sized = (inferred.types.get(node) for node in module.find() if _is_open(node) or not node.type)
    dims = (dim for each in sized if isinstance(each, TensorType) for dim in each.shape)
    return any(isinstance(dim, int) and dim < 1 for dim in dims)


# The ranges to draw from


def _alternatives(leaf: Node) -> list[Domain]:
    """The domains to try in turn for an input whose first draw was of no use."""
    if leaf.dtype == "bool":
        return [Domain(1, 1), Domain(0, 0)]
    if "int" in (leaf.dtype or ""):
        return [COUNT, _FLAG, Domain(1, 1), Domain(0, 0), Domain(-9, -1), Domain(10, 99)]
    return [UNIT, ABOVE_ONE, Domain(0.001, 0.01), Domain(-3, -0.1), WIDE]


def implied_domains(module: Module) -> dict[Node, Domain]:
    """The domain of each input or weight whose users imply one. The module must be typed."""
    domains: dict[Node, Domain] = {}
    counted: dict[Node, Domain] = {}
    for call in (node for node in module.find() if node.kind == "call" and not flow.is_cut(node)):
        for operand, domain in _demands(call):
            for leaf in _leaves([operand]):
                domains[leaf] = domains.get(leaf, domain).within(domain)
        facts = facts_of(call.operator)
        if Fact.ARITHMETIC in facts or (Fact.CASTS in facts and "float" in (call.dtype or "")):
            wide = [each for each in call.operands if each.dtype in ("int16", "int32", "int64")]
            counted.update(dict.fromkeys(_leaves(wide), _ARITHMETIC))
    return counted | domains


def _leaves(nodes: list[Node]) -> Iterator[Node]:
    return (each for each in postorder(nodes, _same_values) if not flow.has_line(each))


def _demands(node: Node) -> list[tuple[Node, Domain]]:
    """The earlier nodes that a call wants in some range, each with that range."""
    record, operands = record_of(node.operator), for_record(node, node.operands)
    if not (node.operator and (record.domains or record.takes_mask)):
        return []
    call = typed_call(node, [each.type for each in operands], lambda at: operands[at].value)
    call.type = node.type
    try:
        domains = record.domains(call) if record.domains else {}
        demands = [(operands[position], domain) for position, domain in domains.items()]
        takes_mask = record.takes_mask and record.takes_mask(call)
    except (UnknownError, *MISFITS):  # Evaluating the call will say what is wrong with it.
        return []
    if takes_mask:
        uncast = postorder(operands, _before_casts)
        demands += [(each, _FLAG) for each in uncast if each.dtype in ("int32", "int64")]
    return demands


def _before_casts(node: Node) -> list[Node]:
    return node.operands[:1] if Fact.CASTS in facts_of(node.operator) else _same_values(node)


def _same_values(node: Node) -> list[Node]:
    """The earlier nodes whose elements this one only passes on."""
    operands, facts = flow.shown_operands(node), facts_of(node.operator)
    if node.source is not node:
        return [node.source]
    if node.kind in ("tuple", "getitem"):
        return operands
    if Fact.SELECTS in facts:
        return operands[1:]
    keeps_kind = operands and ("int" in (node.dtype or "")) == ("int" in (operands[0].dtype or ""))
    return operands[:1] if Fact.COPIES in facts or (Fact.CASTS in facts and keeps_kind) else []

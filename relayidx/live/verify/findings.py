"""What the stages of a verification have to say."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from relayidx import Module, Node, RelayIdxError, Run, debug
from relayidx.debug.check import tally_line
from relayidx.graph import flow
from relayidx.passes.relax import succession
from relayidx.passes.sites import plain_nodes
from relayidx.words import skipped_lines

Stage = Literal["import", "pass", "kernel", "crash"]
Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Finding:
    """What is wrong at one stage for these ``inputs``. ``details`` end its report.

    ``kind`` tells one crash from another. For a wrong import, ``golden`` is the framework's value
    of the first wrong tensor, ``tensor`` its name there, and ``stretch`` the calls that compute it.
    """

    stage: Stage
    headline: str
    title: str | None = None
    nodes: list[Node] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    inputs: Inputs = field(default_factory=dict)
    kind: str = ""
    is_hang: bool = False
    is_at_run_time: bool = False
    golden: Any = None
    tensor: str | None = None
    stretch: list[Node] = field(default_factory=list)

    def is_like(self, other: Finding | None) -> bool:
        """Whether another is the same fault. A looser test would let a reduction drift."""
        own = self.stage, self.title, self.kind
        return other is not None and own == (other.stage, other.title, other.kind)


@dataclass
class Record:
    """What the stages have to say besides a finding. ``covered`` has a line for each that held.

    It ``lacks_a_stage`` if a line of ``left_out`` is on a whole stage, or on most of one.
    """

    covered: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lacks_a_stage: bool = False

    def leave_unjudged(self, *reasons: str) -> None:
        self.left_out += reasons
        self.lacks_a_stage |= bool(reasons)

    def add(self, other: Record, how: str) -> None:
        """Take over the record of a try with other sizes."""
        start = f"{how}, " if how else ""
        self.covered += (f"{start}{line}" for line in other.covered)
        self.left_out += (f"{start}{line}" for line in other.left_out)
        self.notes += other.notes
        self.lacks_a_stage |= other.lacks_a_stage

    def faults_of(self, run: Run, inputs: Inputs, stage: str) -> debug.Check | None:
        """The check of a stage's run if it found a fault. Otherwise only this record tells."""
        try:
            found = debug.check(run, inputs)
        except RelayIdxError as error:
            self.leave_unjudged(f"{stage}: {error}")
            return None
        self.notes += found.notes
        if found.status == "unknown":
            self.leave_unjudged(f"{stage}: {found.advice}")
        else:
            self.left_out += (f"{stage}: {line}" for line in skipped_lines(found.skipped))
        if found.ok:
            self.covered.append(f"{stage}: {tally_line(found)}")
        return found if found.faulty else None


def in_model(model: Module, copy: Module, nodes: list[Node]) -> list[Node]:
    """The same nodes in ``model``, of which TVM has a ``copy`` that it may number otherwise."""
    fate_of = succession(model, copy)
    olds = (old for node in fate_of.places(nodes) for old in fate_of(node).old)
    return flow.in_text_order(plain_nodes(olds))


def in_copy(model: Module, copy: Module) -> Callable[[Node], list[Node]]:
    """The way back: what gives the nodes of the ``copy`` for one of the ``model``."""
    fate_of = succession(model, copy)
    return lambda node: plain_nodes(e for at in fate_of.places([node]) for e in fate_of(at).new)

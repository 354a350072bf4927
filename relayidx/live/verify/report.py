"""What ``verify`` found, as a record and as a report."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from relayidx import Module, Node, RelayIdxError
from relayidx.files import PathLike, creating_folder
from relayidx.live.verify.reproduction import Reproduction
from relayidx.live.verify.stages import Finding, Record, Stage, in_model
from relayidx.pretty import WIDTH, listed


@dataclass(frozen=True)
class Verification:
    """The verdict on one build of a model. It is true if a ``stage`` is wrong.

    ``title`` is the pass that changed the values or crashed, and ``nodes`` are those of the model
    where the fault lies. ``covered`` has a line for each stage that held, and ``left_out`` for
    whatever could not be judged. ``str`` gives the report.
    """

    stage: Stage | None
    title: str | None
    nodes: list[Node]
    covered: list[str]
    left_out: list[str]
    notes: list[str]
    _finding: Finding | None = field(repr=False)
    _reproduction: Reproduction | None = field(repr=False)

    def __bool__(self) -> bool:
        return self.stage is not None

    def __str__(self) -> str:
        return self.report()

    @property
    def ok(self) -> bool:
        """Whether no stage is wrong."""
        return not self

    def report(self, *, width: int = WIDTH) -> str:
        """The stage that is wrong with its nodes and symptom, or else what was checked."""
        if found := self._finding:
            nodes = listed("in the model:", self.nodes, width)
            return "\n".join([found.headline, *nodes, *found.details])
        but = f", but not all was judged: {'; '.join(self.left_out)}" if self.left_out else ""
        return "\n".join([*self.covered, f"no stage is wrong{but}"])

    def save(self, folder: PathLike) -> list[str]:
        """Reduce the model, and write a new folder for a bug report. It returns notes on that."""
        if not self:
            raise RelayIdxError("no stage is wrong, so there is nothing to save")
        if not self._reproduction:
            with creating_folder(folder) as draft:
                draft.write("report.txt", f"{self.report()}\n")
            return ["the importer gave no Relay, so the folder has only the report"]
        return self._reproduction.save(folder, self.report())


def concluded(
    finding: Finding | None,
    record: Record,
    reproduction: Reproduction | None = None,
    shown: Module | None = None,
) -> Verification:
    """Its nodes have the numbers of the module that the user was ``shown``, if there is one."""
    nodes: list[Node] = []
    if reproduction:
        try:
            nodes = reproduction.suspects()
        except RelayIdxError as error:
            record.notes.append(f"the nodes that cause it are unknown: {error}")
        nodes = in_model(shown, reproduction.model, nodes) if shown else nodes
    stage, title = (finding.stage, finding.title) if finding else (None, None)
    # The folders of the files that they name are gone by now.
    notes = list(dict.fromkeys(re.sub(r"\S*/relayidx-\w+/", "", note) for note in record.notes))
    return Verification(
        stage, title, nodes, record.covered, record.left_out, notes, finding, reproduction
    )

"""What ``verify`` found, as a record and as a report."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from relayidx import Module, Node, RelayIdxError
from relayidx.debug.result import Result
from relayidx.files import PathLike, creating_folder
from relayidx.live.verify.reproduction import Reproduction
from relayidx.live.verify.stages import Finding, Record, Stage, in_model
from relayidx.pretty import listed


@dataclass(frozen=True, kw_only=True)
class Verification(Result):
    """The verdict on one build of a model. ``stage`` is the one that is wrong, if any is.

    ``title`` is the pass that changed the values or crashed, and ``nodes`` are those of the model
    where the fault lies. ``covered`` has a line for each stage that held, and ``left_out`` for
    whatever could not be judged.
    """

    stage: Stage | None
    title: str | None
    nodes: list[Node]
    covered: list[str]
    left_out: list[str]
    _finding: Finding | None = field(repr=False)
    _reproduction: Reproduction | None = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx verify --json`` prints."""
        return {**super().to_dict(), "report": self.report()}

    def _has_fault(self) -> bool:
        return self.stage is not None

    def _lines(self, width: int) -> list[str]:
        if found := self._finding:
            return [found.headline, *listed("in the model:", self.nodes, width), *found.details]
        if self.advice:
            return self.covered
        but = f", but not all was judged: {'; '.join(self.left_out)}" if self.left_out else ""
        return [*self.covered, f"no stage is wrong{but}"]

    def save(self, folder: PathLike) -> list[str]:
        """Reduce the model, and write a new folder for a bug report.

        Args:
            folder: A folder that is new or empty.

        Returns:
            Notes on what the folder lacks.
        """
        if self.stage is None:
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
    """The Verification of a finding, with the numbers of the module that the user was ``shown``."""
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
        stage=stage,
        title=title,
        nodes=nodes,
        covered=record.covered,
        left_out=record.left_out,
        notes=notes,
        advice="; ".join(record.left_out) if record.lacks_a_stage else None,
        _finding=finding,
        _reproduction=reproduction,
    )

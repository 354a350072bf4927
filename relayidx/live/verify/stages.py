"""A trial of a model: it is built and run apart, and either TVM crashes or the build is judged."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from relayidx import Module, RelayIdxError, load_all
from relayidx.debug import Device
from relayidx.debug.verdicts.arithmetic import tolerances_by_node
from relayidx.live.verify import build
from relayidx.live.verify.findings import Finding, Inputs, Record, in_copy
from relayidx.live.verify.isolation import Crash, Isolation
from relayidx.live.verify.judging import Built, BuiltRelax, renumbered
from relayidx.passes import log
from relayidx.passes.log import named


@dataclass(frozen=True)
class Trial:
    """A way to build models and to judge the builds."""

    recipe: build.Recipe
    allow: Collection[str]
    device: Device
    isolated: Isolation

    def for_model(self, shown: Module, model: Module) -> Trial:
        """This trial for a copy of the ``shown`` model, which may have other indices."""
        tolerances_by_node(self.device, shown)  # It refuses an index that the model lacks.
        device = renumbered(self.device, shown, lambda node: in_copy(shown, model)(node))
        return replace(self, device=device)

    def __call__(
        self, model: Module, live: Callable[[], Any], draws: list[Inputs], record: Record
    ) -> Finding | None:
        """Build ``model``, which ``live`` gives as TVM's module, and judge it on each draw."""
        with TemporaryDirectory(prefix="relayidx-") as name:
            folder, path = Path(name), Path(name, build.LOG)
            failure = self.isolated(
                "building", lambda: build.build_and_run(live(), draws, self.recipe, folder)
            )
            dumps = load_all(path) if path.exists() and path.stat().st_size else []
            if isinstance(failure, Crash) and not (folder / build.BUILT).exists():
                finding = self._in_the_build(failure, dumps, record, model.language)
                return finding and replace(finding, inputs=draws[0])
            for position, inputs in enumerate(draws):
                own = record if position == len(draws) - 1 else replace(record, covered=[])
                values = None if failure else build.values_in(folder, position)
                finding = self._judged(model, dumps, inputs, values, own)
                record.lacks_a_stage |= own.lacks_a_stage
                if finding:
                    return replace(finding, inputs=inputs)
            ran = sum(build.values_in(folder, at).is_file() for at in range(len(draws) - 1))
        return _at_run_time(failure, draws[ran], record) if failure else None

    def _judged(
        self, model: Module, dumps: list[Module], inputs: Inputs, values: Path | None, own: Record
    ) -> Finding | None:
        self.isolated.announce("judging the passes")
        parts = self.allow, self.device, self.isolated, model, dumps, inputs, values, own
        if model.language == "Relax" and values:
            return BuiltRelax(*parts, self.recipe.target).finding()
        return Built(*parts).finding()

    def _in_the_build(
        self, crash: Crash, dumps: list[Module], record: Record, language: str = "Relay"
    ) -> Finding | None:
        """The finding for a build that failed, unless the user's own code is to blame."""
        title = log.unfinished_pass(dumps) if dumps else None
        if self.recipe.build and not title:
            if crash.is_hang:
                record.leave_unjudged(f"your build hung outside any pass: {crash.message}")
                return None
            if crash.users_line:
                raise RelayIdxError(f"your build failed at {crash.users_line}: {crash.message}")
            other = self.isolated("building", partial(self.recipe.build_a_trifle, language))
            if isinstance(other, Crash) and other.kind == crash.kind:
                raise RelayIdxError(f"your build fails on any model: {crash.message}")
        place = f"in {title or 'the build'}"
        if title and title != log.INFER_TYPE and log.ends_in_inference(dumps):
            place = f"in InferType, on the work of {named([title])}"
        return replace(_crashed(crash, place), title=title)


def _at_run_time(failure: Crash | str, inputs: Inputs, record: Record) -> Finding | None:
    if isinstance(failure, Crash) and failure.signal != "SIGILL":
        return replace(_crashed(failure, "while the model ran"), inputs=inputs, is_at_run_time=True)
    lacking = "the kernels have instructions that this processor lacks"
    record.notes.append(lacking if isinstance(failure, Crash) else failure)
    record.leave_unjudged("the kernels were not run")
    return None


def _crashed(crash: Crash, place: str) -> Finding:
    headline = f"TVM {'hung' if crash.is_hang else 'crashed'} {place}: {crash.message}"
    return Finding("crash", headline, kind=f"{place}: {crash.kind}", is_hang=crash.is_hang)

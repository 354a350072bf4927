"""The text of a model, with the statistics of its values and the times of its kernels."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from relayidx.debug.profiles.times import KernelTime, kernel_times, time_remarks
from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.module import Module, graph_of, share_nodes
from relayidx.graph.node import Node
from relayidx.graph.reading import module_or_file
from relayidx.graph.records import plain
from relayidx.interpret.inference import typed
from relayidx.ir.numbering import Key
from relayidx.matching.structure.spans import origin
from relayidx.pretty import pretty
from relayidx.runs.run import Run
from relayidx.runs.statistics import TensorSummary, first_nan, summaries
from relayidx.text.comments import line_comment
from relayidx.words import Progress, comma_list, label


@dataclass(frozen=True, slots=True)
class Statistics:
    """One tensor of a run, under its ``key`` in the file. ``node`` is None if it is not tied.

    ``origin`` is its index in the original. The range and the mean are of the finite values.
    """

    key: str
    node: Key | None
    field: int | None
    origin: Key | None
    shape: tuple[int, ...]
    dtype: str
    min: float | None
    max: float | None
    mean: float | None
    nan: int
    inf: int
    microseconds: float | None


@dataclass(frozen=True)
class Annotation:
    """A module's text with the statistics of a run.

    ``text``, which ``str`` gives too, is the module with a comment on each line.
    """

    text: str = field(repr=False)
    tensors: list[Statistics]
    first_nan: Key | None
    times: list[KernelTime]
    notes: list[str]

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """The data that ``relayidx annotate --json`` prints."""
        return {key: value for key, value in plain(self).items() if key != "text"}


def annotate(
    module: Module,
    run: Run | None = None,
    *,
    profile: PathLike | None = None,
    fused: Module | PathLike | None = None,
    width: int | None = None,
    progress: Progress = iter,
) -> Annotation:
    """Put the statistics of a run's values and the times of a profile on the lines of a text.

    Args:
        module: The text.
        run: A run that was loaded for this module.
        profile: What TVM's profiler or its debug executor gives.
        fused: The text that was profiled, if that is another and the run was not loaded with it.
        width: With this, the text is the pretty form in so many columns.
        progress: A function such as ``tqdm.tqdm``.

    Returns:
        An Annotation, whose ``str`` is the text.

    >>> m = relayidx.parse("abs(%x)")
    >>> print(debug.annotate(m, debug.load_run(m, {"result": np.float32([1, 3])})))
    abs(%x) // (2) [1, 3] mean 2
    """
    if run is None and profile is None:
        raise RelayIdxError("give a run, a profile or both")
    if run is not None and not share_nodes(module, run.module):
        raise RelayIdxError(f"the run was not loaded for this Module of {module.name}")
    module, notes = (typed(module), []) if run is None else (run.module, run.notes)
    built = module_or_file(fused) if fused else None
    found = list(summaries(run, progress)) if run else []
    culprit = first_nan(found)
    times, time_notes = kernel_times(module, profile, built, run) if profile else ([], [])
    remarks: dict[Node, list[str]] = defaultdict(list)
    for each in found:
        if ref := each.tensor.ref:
            was = "" if (index := origin(ref)) is None else f" (was {label(index)})"
            remarks[ref.node].append(
                each.text(with_shape=not (width and ref.type), with_time=not times) + was
            )
    for node, text, named in time_remarks(times):
        remarks[node].append(text + comma_list(named))
    if culprit:
        remarks[culprit].append("<-- the first NaN")
        notes = [*notes, f"the first NaN is in {culprit}, on line {culprit.line}"]
    return Annotation(
        _with_remarks(module, remarks, width),
        [_statistics(each, bool(run and run.ties)) for each in found],
        culprit.key if culprit else None,
        [each.time for each in times],
        [*notes, *time_notes],
    )


def _with_remarks(module: Module, remarks: dict[Node, list[str]], width: int | None) -> str:
    """The text with the remarks. Its own comments are left out, as they may be of another run."""
    mark = graph_of(module).listing.comment_mark
    heading = "".join(
        line_comment(f"{node}: {' '.join(texts)}", mark).lstrip() + "\n"
        for node, texts in remarks.items()
        if not flow.has_line(node)
    )
    if width:
        said = {node: "  ".join(texts) for node, texts in remarks.items()}
        return heading + pretty(module, width=width, remarks=said)
    return heading + module.astext(
        types=module.language != "Relay",  # Relax is quoted as it is written.
        metadata=False,
        comments=False,
        annotate=lambda node: "  ".join(remarks.get(node, ())),
    )


def _statistics(summary: TensorSummary, is_original: bool) -> Statistics:
    tensor, saved = summary.tensor, summary.tensor.saved
    key = tensor.node.key if tensor.node else None
    return Statistics(
        saved.key,
        key,
        tensor.field,
        key if is_original else tensor.ref and origin(tensor.ref),
        saved.shape,
        saved.dtype,
        summary.min,
        summary.max,
        summary.mean,
        summary.nan,
        summary.inf,
        tensor.microseconds,
    )

"""The verdict on an import: the program is held against the values of the source framework."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from relayidx import Module, Node, RelayIdxError, Run
from relayidx.debug.result import tensor_name
from relayidx.debug.verdicts.examination import Examination
from relayidx.debug.verdicts.faults import Fault, evidence
from relayidx.debug.verdicts.judge import Judge, Judgement, Verdict
from relayidx.debug.verdicts.tape import Stretch, Traced
from relayidx.files import PathLike
from relayidx.graph import flow
from relayidx.graph.ports import TensorRef
from relayidx.interpret.feed import Feed
from relayidx.interpret.values import leaves
from relayidx.ir.types import admits
from relayidx.ir.walk import postorder
from relayidx.live.verify.findings import Finding, Inputs, Record, in_copy
from relayidx.ops.arrays import wide
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.keys import Keys
from relayidx.runs.storage.reader import Stored
from relayidx.tensors import float_info, is_float, numpy_dtype
from relayidx.words import comma_list, index_in


class UsersReference:
    """A run of the source framework, which the user gave."""

    def __init__(self, source: PathLike | Mapping[Any, Any]) -> None:
        self._stored = Stored(source if isinstance(source, Mapping) else os.fspath(source))

    def with_its_inputs(self, model: Module, inputs: Inputs) -> Inputs:
        """The user's inputs and those that the run holds. None may be made up."""
        names = {param.name for param in model.main.params}
        own = {each.key: each.load() for each in self._stored.arrays if each.key in names}
        if missing := Feed(model.main, given := {**own, **inputs}).missing():
            lacking = comma_list(missing)
            raise RelayIdxError(f"a reference needs the inputs that it was run on; give {lacking}")
        return given

    def judged(
        self, shown: Module, model: Module, inputs: Inputs, record: Record
    ) -> Finding | None:
        """The verdict on ``model``, if the run has the indices of the ``shown`` copy of it."""
        if self._stored.form != "arrays":
            return judge_import(model, self._stored, inputs, "the reference", record)
        copies_of, arrays = in_copy(shown, model), {}
        for each in self._stored.arrays:
            name, dot, field = each.key.partition(".")
            key = name if shown.language == "Relax" else index_in(name)
            is_line = key is not None and key in shown and flow.has_line(shown[key])
            nodes = copies_of(shown[key]) if key is not None and is_line else []
            arrays[f"{nodes[-1].key}{dot}{field}" if nodes else each.key] = each.load()
        return judge_import(model, Stored(arrays), inputs, "the reference", record)


def judge_import(
    model: Module, golden: Stored, inputs: Inputs, framework: str, record: Record
) -> Finding | None:
    """The first tensor of the framework that the model does not make of those before it."""
    if finding := _wrong_type(model, golden, framework):
        return replace(finding, inputs=inputs)
    reading = golden.read(model, Convention())
    # An importer folds constants and shapes, and the calls that remain are all covered anyway.
    untied, notes = ([], []) if golden.onnx else (reading.untied, reading.notes)
    run = Run(model, [each for each in reading.tensors if each.node], untied=untied, notes=notes)
    if not (error := _overflow(run, inputs)):
        if (found := record.faults_of(run, inputs, "the import")) is None:
            return None
        error = found.errors[0]
    name = tensor_name(error.node, error.field)
    wrong = next(
        t for t in run.tensors if t.node and (t.node.key, t.field) == (error.node, error.field)
    )
    covered = flow.in_text_order(model[key] for key in error.covers)
    return Finding(
        "import",
        f"the importer is wrong: {framework} has other values at {name}",
        nodes=covered,
        stretch=covered,
        details=[f"{framework} against the {model.language}: {error}", *evidence(error)],
        inputs=inputs,
        golden=run[error.node],
        tensor=wrong.saved.key,
    )


def _overflow(run: Run, inputs: Inputs) -> Fault | None:
    """The first tensor where the model has NaN or infinity, and the framework a usual number.

    A device may do anything there, but an importer that brings that about is wrong.
    """
    exam = Examination(run, inputs, Judge())
    for tensor in (each for _, tensors in exam for each in tensors if not each.obstacle):
        expected, actual = tensor.stretch.expected, tensor.actual
        if is_float(expected.dtype) and actual.shape == expected.shape:
            is_ordinary = np.abs(wide(actual)) < float(float_info(actual.dtype).max) / 2
            wrong = is_ordinary & ~np.isfinite(expected)
            if wrong.any() and _is_from_finite(tensor.stretch):
                return exam.fault(tensor, Judgement(Verdict.FAULT, wrong))
    return None


def _is_from_finite(stretch: Stretch) -> bool:
    """Whether all the values from which a stretch starts are finite."""
    given = (each for entry in stretch.entries for each in leaves(tuple(entry.operands)))
    return all(np.isfinite(each).all() for each in given if not isinstance(each, Traced))


def _wrong_type(model: Module, golden: Stored, framework: str) -> Finding | None:
    """The first tensor of another type on the way to an output that has another type.

    On its own, an inner one proves nothing, as an importer may reshape it again later.
    """
    keys, saved = Keys(model, None, golden.onnx), {each.key: each for each in golden.arrays}
    refs = keys.resolved(list(saved), lambda *_: True)
    misfits = {
        ref: key
        for key, ref in refs.items()
        if flow.has_line(ref.node) and not fits(ref, saved[key].shape, saved[key].dtype)
    }
    ends = [ref.node for ref in misfits if ref.node.is_output or not golden.onnx]
    places = {node: at for at, node in enumerate(postorder(ends, flow.upstream))}
    if not (on_the_way := [ref for ref in misfits if ref.node in places]):
        return None
    first = min(on_the_way, key=lambda ref: places[ref.node])
    right = {ref.node for ref in refs.values() if ref not in misfits}
    stretch, _ = flow.between([first.node], right.__contains__)
    calls = [node for node in stretch if node.kind == "call"]
    theirs = saved[misfits[first]]
    return Finding(
        "import",
        f"the importer is wrong: {tensor_name(first.node.key, first.field)} is {first.type}, "
        f"but {framework} gives {theirs.dtype} of the shape {list(theirs.shape)}",
        nodes=flow.in_text_order(_deciding(calls, first, theirs.shape) or calls),
        stretch=[*calls, first.node],
        golden=theirs.load(),
        tensor=theirs.key,
    )


def fits(ref: TensorRef, shape: tuple[int, ...], dtype: str) -> bool:
    """Whether an array has the tensor's type. A float may have been saved as another float."""
    if (type_ := ref.type) is None:
        return True
    is_float_here = is_float(numpy_dtype(type_.dtype))
    return admits(type_, shape) and (
        is_float_here == is_float(numpy_dtype(dtype)) or dtype == "uint16"
    )


def _deciding(calls: list[Node], wrong: TensorRef, shape: tuple[int, ...]) -> list[Node]:
    """The calls that give the wrong axes a size which none of their operands has there."""
    own = wrong.type.shape if wrong.type else ()
    is_alike = len(own) == len(shape)
    axes = [at for at in range(-len(own), 0) if own[at] != shape[at]] if is_alike else []

    def sizes(node: Node) -> object:
        has_them = axes and len(node.shape or ()) == len(own)
        return [(node.shape or ())[at] for at in axes] if has_them else node.type

    return [c for c in calls if sizes(c) not in map(sizes, flow.shown_operands(c))]

"""Computing a model's values straight into files, without holding them all."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike, creating_folder, write_atomically
from relayidx.graph import flow
from relayidx.graph.attributes import for_record
from relayidx.graph.module import Module, Reference
from relayidx.graph.node import Node
from relayidx.graph.ports import TensorRef, tensors_in, tensors_of
from relayidx.graph.quantization import scale_keys
from relayidx.graph.records import plain
from relayidx.interpret.inference import typed
from relayidx.ir.numbering import Key
from relayidx.ir.walk import postorder
from relayidx.ops import OpCall
from relayidx.ops.arrays import Array
from relayidx.runs.device import Device, as_device, held, in_precision, stored_as
from relayidx.runs.evaluate import Evaluation
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.files import as_npz
from relayidx.runs.storage.folder import write_folder, write_tensor
from relayidx.runs.storage.keys import Keys, file_name
from relayidx.runs.storage.recorded import Recorded
from relayidx.words import Progress, label, skipped_lines, skipped_records

_MANIFEST_VERSION = 1


@dataclass(frozen=True)
class Written:
    """The nodes whose ``values`` were written, and the reason for each that was ``skipped``."""

    values: list[Key]
    skipped: dict[Key, str]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What ``relayidx run --json`` prints."""
        return {**plain(self), "skipped": skipped_records(self.skipped)}


class _DeviceEvaluation(Evaluation):
    """An evaluation in a device's precision, so that each file follows from those before it."""

    convention = Convention()

    def __iter__(self) -> Iterator[Recorded]:
        return (in_precision(self.convention, each) for each in super().__iter__())

    def _computed(self, node: Node, call: OpCall) -> Any:
        if self.convention.precision:
            exact, operands = call.value, for_record(node, node.operands)
            if flow.calls_tir(node):  # This is one step of its body.
                operands = [node] * len(call.args)
            call = replace(call, value=cache(lambda at: self._rounded(operands[at], exact(at))))
        return super()._computed(node, call)

    def _rounded(self, node: Node, value: Any) -> Any:
        """An operand as the device has it. A scalar constant is in no file, so it stays exact."""
        if isinstance(value, tuple):
            return tuple(self._rounded(node, each) for each in value)
        is_written = node.source.kind == "constant" or flow.calls_tir(node)
        if not isinstance(value, np.ndarray) or (is_written and not value.ndim):
            return value
        return held(self.convention, node, value).astype(value.dtype, copy=False)


def write_run(
    module: Module,
    path: PathLike,
    inputs: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    random: int | None = None,
    keep: Iterable[Reference] | None = None,
    format: str = "npz",
    layout: str | None = None,
    align: int | None = None,
    keys: str | None = None,
    model_layout: str | None = None,
    device: Device | PathLike | None = None,
    progress: Progress = iter,
) -> Written:
    """Compute a model's values, and write each as soon as it is there. It needs little memory.

    Args:
        module, inputs, params, random, keep: As for ``evaluate``. The params are not written.
        path: The ``.npz``, or a new folder.
        format: ``"npz"``, or ``"npy"`` or ``"bin"`` for a folder.
        layout, align, keys, model_layout, device: As for ``load_run``, for a folder. The device's
            precision holds for an ``.npz`` too.
        progress: A function such as ``tqdm.tqdm``.

    Returns:
        What was written, and what could not be computed.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> debug.write_run(m, "values.npz", random=0, keep=[3, 12]).values
    [3, 12]
    """
    evaluation = _DeviceEvaluation(module, {**(params or {}), **(inputs or {})}, random, keep)
    evaluation.convention = convention = as_device(device).convention(
        layout, align, keys, model_layout
    )
    left_out, refs = (params or {}) if keep is None else {}, list[TensorRef]()

    def tensors() -> Iterator[Recorded]:
        for tensor in progress(evaluation):
            if evaluation.feed.key_of(tensor.node) not in left_out:
                refs.append(tensor.ref)
                yield tensor
        if not refs:
            _require_values(evaluation)

    if format != "npz":
        saved = write_folder(evaluation.module, tensors(), path, format, convention)
        return _written(evaluation, saved)
    names = Keys(evaluation.module)
    arrays = ((str(names.of(each.ref)), _for_npz(each)) for each in tensors() if each.ref)
    write_atomically(path, as_npz(arrays))
    return _written(evaluation, refs)


def write_vectors(
    module: Module,
    folder: PathLike,
    inputs: Mapping[str, Any] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    random: int | None = None,
    format: str = "bin",
    layout: str | None = None,
    align: int | None = None,
    model_layout: str | None = None,
    device: Device | PathLike | None = None,
    progress: Progress = iter,
) -> Written:
    """Write the test vectors of every partition: its inputs, weights and expected outputs.

    Args:
        folder: A new folder, which gets one folder for each partition and ``manifest.json``.
        module, inputs, params, random, format, layout, align, model_layout, device, progress: As
            for ``write_run``.

    Returns:
        What was written.

    >>> written = debug.write_vectors(relayidx.load("samples/partitioned.relay"), "out", random=0)
    >>> sorted(os.listdir("out"))
    ['0_tvmgen_default_npu_main_0', 'manifest.json']
    """
    module = typed(module, "operands")
    partitions = {call: _roles(call) for call in module.partitions()}
    if not partitions:
        raise RelayIdxError(f"{module.name} has no partitions")
    needed = [ref.node for roles in partitions.values() for refs in roles.values() for ref in refs]
    evaluation = _DeviceEvaluation(module, {**(params or {}), **(inputs or {})}, random, needed)
    evaluation.convention = convention = as_device(device).convention(
        layout, align, None, model_layout
    )
    tensors = {tensor.ref: tensor for tensor in progress(evaluation)}
    _require_values(evaluation)

    def write(stem: str, ref: TensorRef) -> dict[str, Any]:
        if (tensor := tensors.get(ref)) is None:
            raise RelayIdxError(f"{ref.node} has no value, so there is no vector {stem}")
        shape = tensor.saved.shape
        packing = stored_as(convention, ref, shape)
        return {
            "file": write_tensor(draft, stem, format, tensor, packing),
            "node": ref.node.key,
            "field": ref.field,
            "dtype": tensor.saved.dtype,
            "model_dtype": ref.type and ref.type.dtype,
            "shape": shape,
            "layout": packing.device or None,
            "stored_shape": packing.stored_shape,
            **scale_keys(ref),
        }

    with creating_folder(folder) as draft:
        records = []
        for position, (call, roles) in enumerate(partitions.items()):
            name = file_name(f"{position}_{call.symbol}")
            files = {
                f"{role}s": [write(f"{name}/{role}_{at}", ref) for at, ref in enumerate(refs)]
                for role, refs in roles.items()
            }
            records.append({"node": call.key, "symbol": call.symbol, **files})
        manifest = {"version": _MANIFEST_VERSION, "partitions": records}
        draft.write("manifest.json", json.dumps(manifest, indent=2))
    return _written(evaluation, tensors)


def _for_npz(tensor: Recorded) -> Array:
    """A tensor's array. An .npz cannot name bfloat16, so a float32 keeps its type when rounded."""
    type_ = tensor.ref and tensor.ref.type
    is_rounded = type_ and (type_.dtype, tensor.saved.dtype) == ("float32", "bfloat16")
    return tensor.saved.load().astype("float32") if is_rounded else tensor.saved.load()


def _roles(call: Node) -> dict[str, list[TensorRef]]:
    """The tensors that a partition's call takes, holds and gives."""
    functions: list[Node] = [call.target] if call.target else []
    inside = postorder(functions, lambda node: node.dependencies)
    return {
        "input": [ref for ref, _ in tensors_of(call.operands)],
        "weight": [TensorRef(node) for node in inside if flow.is_stored(node)],
        "output": tensors_in(call),
    }


def _require_values(evaluation: Evaluation) -> None:
    if evaluation.skipped:
        key, why = next(iter(evaluation.skipped.items()))
        raise RelayIdxError(f"{label(key)} has no value: {why}")


def _written(evaluation: Evaluation, refs: Iterable[TensorRef]) -> Written:
    values, skipped = list(dict.fromkeys(ref.node.key for ref in refs)), evaluation.skipped
    return Written(values, skipped, [*evaluation.notes, *skipped_lines(skipped)])

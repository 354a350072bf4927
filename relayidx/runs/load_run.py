"""Reading runs and inputs that were recorded elsewhere."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.formats.onnx_model import Layers, layers_of
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.reading import module_or_file
from relayidx.interpret.inference import type_conflicts, typed
from relayidx.interpret.values import copied
from relayidx.matching.values.ties import Ties
from relayidx.metrics import differs
from relayidx.runs.device import UNDESCRIBED, Device, as_device
from relayidx.runs.narrow_floats import HALVES, type_of_halves
from relayidx.runs.run import Run
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.files import is_tensor_file, read_arrays
from relayidx.runs.storage.folder import is_half, read_input
from relayidx.runs.storage.reader import Reading, Source, Stored
from relayidx.runs.storage.recorded import Recorded, loaders
from relayidx.runs.transfer import given_as_params, moved
from relayidx.words import comma_list, counted


def load_run(
    module: Module,
    path: Source,
    fused: Module | PathLike | None = None,
    names_from: PathLike | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    layout: str | None = None,
    align: int | None = None,
    keys: str | None = None,
    model_layout: str | None = None,
    device: Device | PathLike | None = None,
) -> Run:
    """Read the values that a device or one of TVM's executors recorded.

    Args:
        module: The text by whose indices you want the values.
        path: An ``.npz``, a params file or a mapping of arrays; a debug executor's dump; or a
            device's folder, or a zip of it, with an .npy, .bin or .raw file for each tensor.
        fused: The text that was really run, if that is another. The tensors are then tied to
            ``module``, in its layouts and data types.
        names_from: An ONNX model, if the keys are the names of its tensors.
        params: The weights that are parameters of ``module``, by name.
        layout: That of a device's files, such as ``"NHWC"``.
        align: The multiple to which their channels are padded.
        keys: The pattern of the keys or of the files' stems, such as ``"layer{partition}"``.
        model_layout: Take tensors whose layout no operator states for images in this one.
        device: A Device, or its TOML file. The four arguments above override it.

    Returns:
        A Run, which reads each tensor when it is asked for.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> debug.load_run(m, "samples/cnn/good.npz")[12].shape
    (1, 4, 8, 8)
    """
    stored, npu = Stored(path, layers_of(names_from) if names_from else None), as_device(device)
    _require_a_folder([stored], Convention(layout, align, keys, model_layout))
    convention = npu.convention(layout, align, keys, model_layout)
    built = module_or_file(fused) if fused else None
    return _run_of_named(module, built, stored, convention, params or {}, npu)


def load_runs(
    module: Module,
    paths: Sequence[Source],
    fused: Module | PathLike | None = None,
    names_from: PathLike | None = None,
    *,
    other: Module | None = None,
    has_profile: bool = False,
    params: Mapping[str, Any] | None = None,
    layout: str | None = None,
    align: int | None = None,
    keys: str | None = None,
    model_layout: str | None = None,
    device: Device | PathLike | None = None,
) -> list[Run]:
    """Read one run, or two that are to be compared, and work out which text each belongs to.

    ``fused`` is the text of the first run, unless it could be meant for the second or for a
    profile. Then each run is read with the text that it fits, and it is an error if one fits both
    and they read it differently. The flags of folders apply only to folders.

    Args:
        paths: The runs, each as ``load_run`` takes it.
        other: The text of the second run. It may be ``module``, or the Module in ``fused``.
        has_profile: Whether ``fused`` is also for a profile, and so may be the text of no run.
        module, fused, names_from, params, layout, align, keys, model_layout: As for ``load_run``.
        device: The same. Of two runs, the second is the device's.

    Returns:
        A Run for each path.

    >>> m = relayidx.load("samples/cnn/model.relay")
    >>> good, bad = debug.load_runs(m, ["samples/cnn/good.npz", "samples/cnn/bad.npz"])
    >>> debug.compare(good, bad).first
    12
    """
    stored = [Stored(path) for path in paths]
    if names_from:
        stored = _with_onnx_names(stored, layers_of(names_from))
    _require_a_folder(stored, Convention(layout, align, keys, model_layout))
    npu, built = as_device(device), module_or_file(fused) if fused else None
    flags = npu.convention(layout, align, keys, model_layout)
    has_folder, runs = any(each.form == "folder" for each in stored), []
    is_first_named = not has_profile and (other is not None or len(stored) == 1)
    for position, each in enumerate(stored):
        is_meant = each.form == "folder" or (not has_folder and position == len(stored) - 1)
        maker = npu if each is stored[-1] else UNDESCRIBED
        how = each, flags if is_meant else Convention(), params or {}, maker
        if position and other:
            runs.append(_run(module, built, *how) if other is built else _run(other, None, *how))
        elif not built or each.onnx:
            runs.append(_run(module, None, *how))
        elif is_first_named or each.form == "dump":
            runs.append(_run_of_named(module, built, *how))
        elif (run := _run_of_either(module, built, *how)) is not None:
            runs.append(run)
        else:
            both = f"{each.name} fits both {module.name} and {built.name}"
            remedy = _how_to_name_texts(len(stored), has_profile)
            raise RelayIdxError(f"{both}, which read it differently; {remedy}")
    return runs


def load_inputs(
    path: PathLike,
    module: Module | None = None,
    *,
    layout: str | None = None,
    align: int | None = None,
    keys: str | None = None,
    model_layout: str | None = None,
    device: Device | PathLike | None = None,
) -> dict[str, Any]:
    """Read a model's inputs or weights, for ``evaluate``, ``check`` and their like.

    Args:
        path: An ``.npz`` or a params file, a device's folder, or the one file of one input.
        module: The model. A folder and a lone file need it for their shapes and names.
        layout, align, keys, model_layout, device: As for ``load_run``, for a folder.

    Returns:
        The arrays by name.

    >>> debug.load_inputs("samples/cnn/inputs.npz")["data"].shape
    (1, 3, 8, 8)
    """
    stored = Stored(path)
    if module is None or not (stored.form == "folder" or is_tensor_file(stored.name)):
        return {each.key: each.load() for each in read_arrays(stored.name).saved}
    if stored.form != "folder":
        return read_input(typed(module), stored.name)
    convention = as_device(device).convention(layout, align, keys, model_layout)
    tensors = _with_true_halves(typed(module), stored, convention, {}).tensors
    params = typed(module).main.params
    if inputs := {str(each.node): each.saved.load() for each in tensors if each.node in params}:
        return inputs
    raise RelayIdxError(f"no file in {stored.name} has the name of an input ({comma_list(params)})")


def _require_a_folder(stored: list[Stored], convention: Convention) -> None:
    """Refuse flags that would be ignored, since they describe files that no run has."""
    forms, packing = {each.form for each in stored}, replace(convention, keys=None)
    is_idle = packing != Convention() or (convention.keys and forms == {"dump"})
    exist = all(isinstance(e.source, Mapping) or os.path.exists(e.name) for e in stored)
    if is_idle and exist and "folder" not in forms:
        raise RelayIdxError(f"{convention} is for a folder of .npy, .bin or .raw files")


def _run(
    module: Module,
    built: Module | None,
    stored: Stored,
    convention: Convention,
    params: Mapping[str, Any],
    device: Device,
) -> Run:
    """The run of ``module``. If the tensors are of the ``built`` text, they are tied to it."""
    params = {name: copied(value) for name, value in params.items()}
    text, reading = _read(built or module, stored, convention, params)
    halves = {each.saved.held_as for each in reading.tensors if is_half(each)}
    own, ties = typed(module) if built else text, None
    if built:
        ties = Ties(own, text, loaders([*reading.tensors, *given_as_params(own, params)]))
        reading = _transferred(reading, ties)

    def readings(conventions: Iterable[Convention]) -> Iterator[tuple[str, Run]]:
        for other in conventions:
            with suppress(RelayIdxError):
                yield str(other), _run(module, built, stored, other, params, device)

    def other_readings() -> Iterator[tuple[str, Run]]:
        types = [each for each in HALVES if halves - {each} and not convention.precision]
        retyped = [replace(convention, precision=each) for each in types]
        return readings(chain(stored.other_conventions(text, convention), retyped))

    return Run(
        own,
        reading.tensors,
        name="" if isinstance(stored.source, Mapping) else stored.name,
        notes=[*map(str, type_conflicts(own)), *reading.notes],
        untied=reading.untied,
        params=params,
        device=device,
        ties=ties,
        other_readings=other_readings,
        open_readings=lambda: readings(stored.open_conventions(text, convention)),
    )


def _read(
    module: Module, stored: Stored, convention: Convention, params: Mapping[str, Any]
) -> tuple[Module, Reading]:
    """The typed text and the run's tensors.

    Where the text's types and its operands disagree, the shapes of the run tell who is right.
    """
    text = typed(module, "operands")
    try:
        return text, _with_true_halves(text, stored, convention, params)
    except RelayIdxError:
        if not type_conflicts(text):
            raise
    return (text := typed(module, "text")), _with_true_halves(text, stored, convention, params)


def _with_true_halves(
    module: Module, stored: Stored, convention: Convention, params: Mapping[str, Any]
) -> Reading:
    """Read a run. If nobody gave the type of its raw files of half the size, find that out."""
    reading = stored.read(module, convention)
    if convention.precision or stored.form != "folder" or not any(map(is_half, reading.tensors)):
        return reading
    readings = {each: stored.read(module, replace(convention, precision=each)) for each in HALVES}
    dtype = type_of_halves(module, {each: readings[each].tensors for each in HALVES}, params)
    halves = [each.saved.key for each in readings[dtype].tensors if is_half(each)]
    note = f"read {counted(len(halves), 'raw file')} of half the size as {dtype}"
    return readings[dtype]._replace(notes=[*reading.notes, f"{note}: {comma_list(halves)}"])


def _transferred(reading: Reading, ties: Ties) -> Reading:
    """The tensors of the built text, at the nodes of the original."""
    tensors = [moved(ties, each) for each in reading.tensors]
    pairs = zip(reading.tensors, tensors, strict=True)
    kernels = [new for old, new in pairs if old.node and flow.has_line(old.node)]
    lost, notes = [each.saved.key for each in kernels if not each.node], list(reading.notes)
    if lost:
        values = f"{len(kernels) - len(lost):,} of {counted(len(kernels), 'computed value')}"
        notes.append(f"{values} are tied to {ties.original.name}")
    return Reading(tensors, [*reading.untied, *lost], [*notes, *ties.notes])


def _run_of_named(
    module: Module,
    built: Module | None,
    stored: Stored,
    convention: Convention,
    params: Mapping[str, Any],
    device: Device,
) -> Run:
    """The run, read with the text that the user named. A refusal says if ``module`` would fit."""
    try:
        return _run(module, built, stored, convention, params, device)
    except RelayIdxError as error:
        if built and stored.form != "dump" and _fitting_keys(module, stored, convention):
            remedy = f"It does fit {module.name}; if it is a run of that, leave out --fused"
            raise RelayIdxError(f"{error}. {remedy}") from error
        raise


def _run_of_either(
    module: Module,
    built: Module,
    stored: Stored,
    convention: Convention,
    params: Mapping[str, Any],
    device: Device,
) -> Run | None:
    """The run, read with whichever of two texts it fits; None if it fits both and they disagree.

    A name that only one text has does not tell whose the indices are. For example, a run of the
    built text may be saved together with weights that only the original has as parameters.
    """
    read = partial(_run, module, stored=stored, convention=convention, params=params, device=device)
    own, theirs = (_fitting_keys(text, stored, convention) for text in (module, built))
    if not own or not theirs:
        return read(None if own else built)
    runs, shared = (read(None), read(built)), own & theirs
    a, b = ({t.saved.key: t for t in run.tensors} for run in runs)
    if not all(_are_alike(a[key], b[key]) for key in shared):
        return None
    return runs[1] if len(theirs) > len(own) else runs[0]


def _how_to_name_texts(runs: int, has_profile: bool) -> str:
    """The remedy for a run that could be of either text."""
    first = "the first run's text as --fused, or no --fused if that is FILE"
    if runs == 1:
        return "leave out --profile, and give --fused only if the run is of that text"
    without = "leave out --profile, and " if has_profile else ""
    return f"{without}give the second run's text as --other, and {first}"


def _fitting_keys(module: Module, stored: Stored, convention: Convention) -> set[str]:
    """The keys of a run that name a tensor of this text; none if the text refuses the run."""
    try:
        tensors = _read(module, stored, convention, {})[1].tensors
    except RelayIdxError:
        return set()
    return {each.saved.key for each in tensors if each.node}


def _are_alike(a: Recorded, b: Recorded) -> bool:
    """Whether two readings of one array give the same values to the same node."""
    # Each reading has its own typed copy of the text, so the nodes are told by their places.
    ours, theirs = (e.node and (e.node.key, e.node.line, e.field) for e in (a, b))
    return ours == theirs and not differs(a.saved.load(), b.saved.load()).any()


def _with_onnx_names(stored: list[Stored], model: Layers) -> list[Stored]:
    """The runs, with the model on those whose keys are the names of its tensors.

    Such names may be numbers, as indices are. So a second run counts only if it has the same keys.
    """
    names = {*model.inputs, *(name for layer in model.layers for name in layer.outputs)}
    keyed = [each.keys for each in stored if each.keys]
    if not keyed:
        raise RelayIdxError("--names-from is for an .npz whose keys are the names of ONNX tensors")
    best = max(keyed, key=lambda keys: len(keys & names) / len(keys))
    return [replace(each, onnx=model) if each.keys == best else each for each in stored]

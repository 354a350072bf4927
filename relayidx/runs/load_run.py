"""Reading a run that was recorded elsewhere."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike, open_binary
from relayidx.formats.onnx_model import Layers, layers_of
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.reading import module_or_file
from relayidx.interpret.inference import type_conflicts, typed
from relayidx.interpret.values import copied, leaves
from relayidx.matching.values.ties import Ties
from relayidx.runs.run import Run
from relayidx.runs.storage import executor, keys
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.files import Arrays, Saved, in_memory, read_arrays
from relayidx.runs.storage.folder import (
    alternatives,
    is_tensor_file,
    names_in,
    read_folder,
    stem_of,
)
from relayidx.runs.storage.recorded import loaders, mismatch, require_fit, with_true_dtype
from relayidx.runs.storage.stems import Names
from relayidx.runs.transfer import given_as_params, moved
from relayidx.tensors import as_array
from relayidx.words import counted, shortened


def load_run(
    module: Module,
    path: PathLike | Mapping[Any, Any],
    fused: Module | PathLike | None = None,
    names_from: PathLike | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    layout: str | None = None,
    align: int | None = None,
    keys: str | None = None,
    model_layout: str | None = None,
) -> Run:
    """Read a debug executor's or a device's folder, or arrays keyed by index, layer or output.

    The arrays may be an ``.npz``, a params file or a mapping. ``module`` is the text that was run.
    If that was another text, such as the fused one, give it as ``fused``: the tensors are then tied
    to ``module``, in its layouts and data types. If the keys are the names of an ONNX model's
    tensors, give its file as ``names_from``. ``params`` has the weights that are parameters.

    A device's folder has an .npy, .bin or .raw file for each tensor, in its ``layout``, with the
    channels padded to a multiple of ``align``. ``keys`` is the pattern of the files' stems, and
    ``model_layout`` the model's own wherever its operators do not tell.
    """
    built = typed(module_or_file(fused)) if fused else None
    convention = Convention(layout, align, keys, model_layout)
    is_folder = not isinstance(path, Mapping) and is_device_folder(os.fspath(path))
    if convention != Convention() and not is_folder:
        raise RelayIdxError("a layout, an alignment and keys are for a folder of a device's files")
    given = {name: copied(value) for name, value in (params or {}).items()}

    def read(convention: Convention) -> Run:
        if built:
            run = _as_original(typed(module), _read(built, path, names_from, convention), given)
        else:
            run = _as_typed_by_the_run(module, lambda m: _read(m, path, names_from, convention))
        run.params = given
        run.notes[:0] = map(str, type_conflicts(run.module))
        return run

    def rereadings() -> Iterator[tuple[str, Run]]:
        text = built or run.module
        for other in alternatives(text, str(path), convention, _names(text, names_from)):
            yield str(other), read(other)

    run = read(convention)
    run.rereadings = rereadings if is_folder else tuple
    return run


def _as_typed_by_the_run(module: Module, read: Callable[[Module], Run]) -> Run:
    """Where the text's types and its operands disagree, the shapes of the run tell who is right."""
    as_computed = typed(module, "operands")
    try:
        return read(as_computed)
    except RelayIdxError:
        if not type_conflicts(as_computed):
            raise
    return read(typed(module, "text"))


def _names(module: Module, names_from: PathLike | None) -> Names | None:
    return keys.onnx_names(module, _layers(names_from)) if names_from else None


def _read(
    module: Module,
    path: PathLike | Mapping[Any, Any],
    names_from: PathLike | None,
    convention: Convention,
) -> Run:
    name = "the mapping" if isinstance(path, Mapping) else os.fspath(path)
    notes: list[str] = []
    if not isinstance(path, Mapping) and is_dump(name):
        tensors = executor.read_dump(module, name)
        why = "none of its kernels has a name of its own"
    elif not isinstance(path, Mapping) and is_device_folder(name):
        tensors, notes = read_folder(module, name, convention, _names(module, names_from))
        why = (
            "no file is named after an index, an input, a symbol or a layer; --keys takes a pattern"
        )
    else:
        saved, others = (
            Arrays([*_listed(path)], []) if isinstance(path, Mapping) else read_arrays(name)
        )
        if others:
            notes.append(f"left out, since they are not numbers: {shortened(', '.join(others))}")
        if names_from is None:
            tensors = keys.by_key(module, saved, name)
            why = "none of its keys is an index, output_N, or the name of an input or a layer"
        else:
            tensors = keys.by_onnx_name(module, saved, _layers(names_from))
            why = f"none of its keys is a tensor of {os.fspath(names_from)} that the text has"
    tensors = [*map(with_true_dtype, tensors)]
    for tensor in tensors:
        require_fit(module, tensor, name)
    if not any(tensor.node for tensor in tensors):
        raise mismatch(module, name, "; ".join([why, *notes]))
    if untied := [tensor.saved.key for tensor in tensors if not tensor.node]:
        count, first = counted(len(untied), "tensor"), shortened(untied[0], 100)
        notes.append(f"{count} of {name} could not be tied to a node, such as `{first}`")
    if names_from is not None and not any(node.span for node in module.find()):
        notes.append(f"{module.name} has no spans, so only its inputs and outputs are tied")
    run = Run(module, tensors, notes=notes)
    # A dump also holds the weights that the text writes as scalars, which nothing computed.
    run.untied = [key for key in untied if not re.match(r"p\d+____", key)]
    return run


def _as_original(module: Module, built: Run, params: Mapping[str, Any]) -> Run:
    ties = Ties(module, built.module, loaders([*built.tensors, *given_as_params(module, params)]))
    run = Run(module, [moved(ties, each) for each in built.tensors], notes=built.notes)
    run.ties = ties
    pairs = zip(built.tensors, run.tensors, strict=True)
    kernels = [pair for pair in pairs if pair[0].node and flow.has_line(pair[0].node)]
    run.untied = [
        *built.untied,
        *(each.saved.key for each, original in kernels if not original.node),
    ]
    if (tied := sum(bool(original.node) for _, original in kernels)) < len(kernels):
        values = counted(len(kernels), "computed value")
        run.notes.append(f"{tied:,} of {values} are tied to {module.name}")
    run.notes += ties.notes
    return run


def is_device_folder(path: str) -> bool:
    names = names_in(path) if os.path.isdir(path) else []
    is_tvms = any(name == executor.TENSORS or name.startswith("_tvmdbg_") for name in names)
    return any(map(is_tensor_file, names)) and not is_tvms


def is_dump(path: str) -> bool:
    is_dump_root = os.path.isdir(path) and not is_device_folder(path)
    return is_dump_root or os.path.basename(path) == executor.TENSORS


def _keys_in(path: str) -> set[str]:
    if is_device_folder(path):
        return {stem_of(name) for name in names_in(path) if is_tensor_file(name)}
    return {each.key for each in read_arrays(path).saved}


def texts_of(
    module: Module, fused: Module, paths: list[str], convention: Convention
) -> tuple[list[Module], list[str]]:
    """Which of two texts each run belongs to, and notes on the choices that were not forced.

    A dump is of the fused text. Arrays are of the text that they fit. If they fit both, they are of
    the fused text, unless they stand beside a dump, or are a reference with keys of their own.
    """
    keyed = {p: _keys_in(p) for p in paths if not is_dump(p)}
    texts, notes = [], []
    for path in paths:
        fitting = [
            each for each in (module, fused) if path in keyed and _fits(each, path, convention)
        ]
        is_own = path in keyed and (len(keyed) < len(paths) or keyed[path] != keyed[paths[-1]])
        texts.append(fitting[0] if len(fitting) == 1 or (fitting and is_own) else fused)
        if len(fitting) == 2 and len(paths) == 2:
            notes.append(f"{path} fits both texts, and was read as a run of {texts[-1].name}")
    return texts, notes


def _fits(module: Module, path: str, convention: Convention) -> bool:
    try:
        _read(typed(module), path, None, convention)
    except RelayIdxError:
        return False
    return True


def named_after(names_from: str, paths: list[str]) -> list[str]:
    """The runs whose keys are the names of this model's tensors.

    Such names may be numbers, as indices are. So a second run counts only if it has the same keys.
    """
    model = _layers(names_from)
    names = {*model.inputs, *(name for layer in model.layers for name in layer.outputs)}
    keyed = {p: _keys_in(p) for p in paths if not is_dump(p)}
    best = max(keyed.values(), key=lambda keys: len(keys & names) / max(len(keys), 1), default=None)
    if best is None:
        raise RelayIdxError("--names-from is for an .npz whose keys are the names of ONNX tensors")
    return [path for path in keyed if keyed[path] == best]


def _layers(path: PathLike) -> Layers:
    with open_binary(path) as stream:
        return layers_of(stream, os.fspath(path))


def _listed(arrays: Mapping[Any, Any]) -> Iterator[Saved]:
    for key, value in arrays.items():
        if isinstance(value, tuple):
            fields = (pair for pair in enumerate(leaves(value)) if pair[1] is not None)
            yield from _listed({f"{key}.{at}": array for at, array in fields})
        else:
            yield in_memory(str(key), as_array(copied(value), f"`{key}`"))

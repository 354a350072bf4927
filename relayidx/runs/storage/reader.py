"""The one reader of runs, whatever form they are stored in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

from relayidx.errors import RelayIdxError
from relayidx.files import PathLike
from relayidx.formats.onnx_model import Layers
from relayidx.graph.layouts import BLOCKS
from relayidx.graph.module import Module, require_relay
from relayidx.graph.ports import TensorRef
from relayidx.interpret.values import copied, leaves
from relayidx.runs.storage import executor
from relayidx.runs.storage.convention import Convention, Packing
from relayidx.runs.storage.files import Arrays, Saved, in_memory, read_arrays
from relayidx.runs.storage.folder import files_in, names_in, read_folder, stem_of
from relayidx.runs.storage.keys import Keys
from relayidx.runs.storage.recorded import MisfitError, Recorded, fits, require_fit, with_true_dtype
from relayidx.tensors import as_array
from relayidx.words import comma_list, counted, shortened

Source = PathLike | Mapping[Any, Any]
_USUAL_LAYOUTS = ("NHWC", "NCHW", *(f"NCHW{block}c" for block in BLOCKS))
_SUGGESTIONS = 3  # Sizes cannot tell layouts apart; `check` goes on from any of them by value.


class Reading(NamedTuple):
    """The tensors of a run. ``untied`` are the keys of the computed ones that have no node."""

    tensors: list[Recorded]
    untied: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Stored:
    """A run that is yet to be read: a path, or a mapping of arrays.

    If its keys are the names of an ONNX model's tensors, ``onnx`` is that model.
    """

    source: Source
    onnx: Layers | None = None

    @property
    def name(self) -> str:
        return "the mapping" if isinstance(self.source, Mapping) else os.fspath(self.source)

    @cached_property
    def form(self) -> Literal["dump", "folder", "arrays"]:
        """A debug executor's dump, a device's folder, or arrays by key."""
        if isinstance(self.source, Mapping):
            return "arrays"
        if self.name.lower().endswith(".zip"):
            return "folder"
        if not os.path.isdir(self.name):
            return "dump" if os.path.basename(self.name) == executor.TENSORS else "arrays"
        names = names_in(self.name)
        is_tvms = any(name == executor.TENSORS or name.startswith("_tvmdbg_") for name in names)
        return "dump" if is_tvms else "folder"

    @cached_property
    def keys(self) -> set[str]:
        """The keys of its arrays, or the stems of its files. A dump has none of the user's own."""
        names = (each.key for each in self._arrays.saved) if self.form != "dump" else ()
        return set(map(stem_of, names) if self.form == "folder" else names)

    @property
    def arrays(self) -> list[Saved]:
        """Its arrays under their keys; none for a dump, or for a folder with its raw bytes."""
        return self._arrays.saved if self.form == "arrays" else []

    def read(self, module: Module, convention: Convention) -> Reading:
        """Tie each tensor to a node of a typed module. It is an error if they do not fit."""
        try:
            return self._read(module, convention)
        except MisfitError as error:
            nearest = filter(partial(self._fits, module), convention.other_model_layouts())
            fitting = chain(nearest, self.other_conventions(module, convention))
            likeliest = list(islice(fitting, _SUGGESTIONS))
            why = f"{error}{_advice(convention, likeliest)}"
            raise RelayIdxError(f"{self.name} is not a run of {module.name}: {why}") from None

    def other_conventions(self, module: Module, convention: Convention) -> Iterator[Convention]:
        """The other usual conventions under which every tensor fits the text."""
        keys, nearest = convention.keys or "", convention.other_model_layouts()
        patterns = [] if self.onnx or keys else [*Keys(module).likely_patterns(self.keys)]
        if "{index" in keys:  # The number may be a position in a list instead.
            patterns = [keys.replace("{index", field) for field in ("{partition", "{step")]
        groups = [[replace(convention, keys=each)] for each in patterns]
        if self.form == "folder":  # Of those that differ only in padding, the first is enough.
            aligns = dict.fromkeys((convention.align, None, *BLOCKS))
            for layout in dict.fromkeys((convention.layout, None, *_USUAL_LAYOUTS)):
                group = [replace(convention, layout=layout, align=each) for each in aligns]
                groups.append([*group, *(e for one in group for e in one.other_model_layouts())])
        for group in groups:
            other = next(filter(partial(self._fits, module), group), convention)
            if other not in (convention, replace(convention, keys="{index}"), *nearest):
                yield other

    def open_conventions(self, module: Module, convention: Convention) -> Iterator[Convention]:
        """Those that fit as well, and differ only in tensors whose layout no operator states."""
        if self.form != "folder" or not (others := convention.other_model_layouts()):
            return
        tensors = self._read(module, convention).tensors
        shapes = {each.ref: each.saved.shape for each in tensors if each.ref}

        def packings(one: Convention) -> list[Packing | None]:
            found = (one.packing(*each) for each in shapes.items())
            return [None if each.is_idle else each for each in found]

        seen = [packings(convention)]
        for other in others:
            if (found := packings(other)) not in seen and self._fits(module, other):
                seen.append(found)
                yield other

    def _fits(self, module: Module, convention: Convention) -> bool:
        try:
            return bool(self._read(module, convention))
        except RelayIdxError:
            return False

    def _read(self, module: Module, convention: Convention) -> Reading:
        keys, notes = Keys(module, convention.keys, self.onnx), list[str]()
        if self.form == "dump":
            require_relay(module, "a debug executor's dump")
            tensors = executor.read_dump(module, self.name)
        elif self.form == "folder":
            tensors = read_folder(self.name, self._arrays.saved, keys, convention)
            if others := comma_list(self._arrays.others):
                notes.append(f"left out the other files of {self.name}: {others}")
        else:
            tensors = _tied(self._arrays.saved, keys)
            if others := comma_list(self._arrays.others):
                notes.append(f"left out, since they are not numbers: {others}")
        tensors = [*map(with_true_dtype, tensors)]
        for tensor in tensors:
            require_fit(tensor)
        if not any(tensor.node for tensor in tensors):
            raise MisfitError("; ".join([self._why_nothing_is_tied(module), *notes]))
        if untied := [tensor.saved.key for tensor in tensors if not tensor.node]:
            count, first = counted(len(untied), "tensor"), shortened(untied[0], 100)
            notes.append(f"{count} of {self.name} could not be tied to a node, such as `{first}`")
        if self.onnx and not any(node.span for node in module.find()):
            notes.append(f"{module.name} has no spans, so only its inputs and outputs are tied")
        # A dump also holds the weights that the text writes as scalars, which nothing computed.
        return Reading(tensors, [key for key in untied if not re.match(r"p\d+____", key)], notes)

    @cached_property
    def _arrays(self) -> Arrays:
        if isinstance(self.source, Mapping):
            return Arrays([*_in_memory(self.source)], [])
        if self.form == "arrays":
            return read_arrays(self.name)
        if not (found := files_in(self.name)).saved:
            raise RelayIdxError(f"{self.name} holds no run: {_instead(self.name, found.others)}")
        return found

    def _why_nothing_is_tied(self, module: Module) -> str:
        if self.form == "dump":
            return "none of its kernels has a name of its own"
        if self.onnx:
            return "none of its keys is a tensor of the ONNX model that the text has"
        kinds = "an index, output_N, or the name of an input, a symbol or a layer"
        if module.language != "Relay":
            kinds = "output_N, or the name of a binding, an input or a symbol"
        return f"none of its keys is {kinds}; --keys takes a pattern"


def _instead(folder: str, names: list[str]) -> str:
    """What a folder has instead of tensors, and what to do about it."""
    subfolders = [name for name in names if os.path.isdir(os.path.join(folder, name))]
    if subfolders:
        return f"it has the subfolders {comma_list(subfolders, 200)}; give one of those"
    wanted = "an .npy, .bin or .raw file for each tensor, or a debug executor's dump"
    if texts := [name for name in names if name.lower().endswith((".txt", ".csv", ".dat"))]:
        return f"it has text such as {shortened(texts[0])}; save the tensors with numpy.save"
    return f"it has {comma_list(names, 200) or 'no file'}, and not {wanted}"


def _tied(saved: list[Saved], keys: Keys) -> list[Recorded]:
    """The arrays of a file or a mapping, each with the node that its key names."""
    by_key = {each.key: each for each in saved}

    def may_be(key: str, ref: TensorRef) -> bool:
        return ref.type is None or fits(
            with_true_dtype(Recorded(by_key[key], *ref)).saved, ref.type
        )

    refs = keys.resolved(list(by_key), may_be)
    return [Recorded(e, *refs[e.key]) if e.key in refs else Recorded(e, None) for e in saved]


def _in_memory(arrays: Mapping[Any, Any]) -> Iterator[Saved]:
    for key, value in arrays.items():
        if isinstance(value, tuple):
            fields = (pair for pair in enumerate(leaves(value)) if pair[1] is not None)
            yield from _in_memory({f"{key}.{at}": array for at, array in fields})
        else:
            yield in_memory(str(key), as_array(copied(value), f"`{key}`"))


def _advice(convention: Convention, fitting: list[Convention]) -> str:
    """The end of a misfit's message, with the flags under which the run would fit."""
    if renumbered := [other for other in fitting if other.keys != convention.keys]:
        return f"; the numbers fit with {' or '.join(map(str, renumbered))}"
    return f"; every file would fit with {' or '.join(map(str, fitting))}" if fitting else ""

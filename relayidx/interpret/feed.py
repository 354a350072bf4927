"""The arrays for a program's inputs and weights: the user's own, or random ones."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.node import Function, Node
from relayidx.ir.types import TensorType, TupleType, Type, admits
from relayidx.ops.arrays import Array, require_moderate
from relayidx.tensors import as_array, from_bits, numpy_dtype
from relayidx.words import shortened


class Feed:
    """The source of a program's inputs and weights.

    Called with an input or a constant, it gives the array, or None to leave it to the text.
    """

    def __init__(self, main: Function, given: Mapping[Any, Any], seed: int | None = None) -> None:
        if seed is not None and seed < 0:
            raise RelayIdxError("the seed must not be negative")
        self._given, self._seed, self._params = given, seed, main.params
        self._keys = {str(key).removeprefix("%"): key for key in given}

    def key_of(self, node: Node) -> Any:
        """TVM prints the input `0` as %v0."""
        name = str(node).removeprefix("%")
        if name not in self._keys and name[0] == "v" and not name[1:2].isalpha():
            name = name[1:]
        return self._keys.get(name) if node.name or "[" in name else None

    def missing(self) -> list[Node]:
        used = (param for param in self._params if param.uses and self._seed is None)
        return [param for param in used if self.key_of(param) is None]

    def stray_notes(self) -> list[str]:
        """A note on arrays that no parameter takes, if values are made up meanwhile.

        It is an error if such an array has the shape of one of those, as it was meant for that.
        """
        taken = {self.key_of(param) for param in self._params}
        strays = [key for key in self._given if key not in taken and "[" not in str(key)]
        made_up = [param for param in self._params if param.uses and self.key_of(param) is None]
        if self._seed is None or not (strays and made_up):
            return []
        for key, param in product(strays, made_up):
            shape, type_ = getattr(self._given[key], "shape", None), param.type
            is_index = re.fullmatch(r"[\d.]+|result", str(key))  # A whole run may be given.
            if shape and isinstance(type_, TensorType) and admits(type_, shape) and not is_index:
                raise RelayIdxError(
                    f"the model has no input `{shortened(str(key))}`, but its {param} has that "
                    "shape and would be random; rename the array, or leave it out"
                )
        return [f"the model has no input called {shortened(', '.join(map(str, strays)))}"]

    def __call__(self, node: Node) -> Any:
        if (key := self.key_of(node)) is not None:
            return conformed(self._given[key], node.type, node)
        if self._seed is None or (node.kind == "constant" and flow.is_held(node)):
            return None
        # Seeded by name, so that two programs get the same value for the same input.
        generator = np.random.default_rng([self._seed, zlib.crc32(str(node).encode())])
        return _random(generator, node.type, is_data=node in self._params[:1])


def completed(
    main: Function, inputs: Mapping[str, Any], params: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """An array for each parameter by its name, and a note on those that had to be made up."""
    feed = Feed(main, {**params, **inputs}, seed=0)
    notes = feed.stray_notes()
    values = {str(p.name).removeprefix("%"): feed(p) for p in main.params}
    made_up = shortened(", ".join(str(p) for p in main.params if feed.key_of(p) is None))
    notes += [f"made up random values for {made_up}"] if made_up else []
    return {name: value for name, value in values.items() if value is not None}, notes


def conformed(value: Any, type_: Type | None, node: Node) -> Any:
    if isinstance(type_, TupleType):
        if not isinstance(value, tuple | list) or len(value) != len(type_.fields):
            raise RelayIdxError(f"{node} needs a tuple for its type {shortened(str(type_), 200)}")
        return tuple(conformed(*pair, node) for pair in zip(value, type_.fields, strict=True))
    if isinstance(type_, TensorType) and isinstance(value, np.ndarray):
        value = from_bits(value, type_.dtype)
    array = as_array(value, str(node))
    if not isinstance(type_, TensorType):
        return array
    if admits(type_, array.shape):
        array = from_bits(array, type_.dtype)
        # A signed one is how PyTorch gives those bits, but for other floats it is often audio.
        doubtful = ("uint16", "int16") if type_.dtype == "bfloat16" else ("uint16",)
        if array.dtype.name in doubtful and "float" in type_.dtype:
            raise RelayIdxError(
                f"{node} is {type_.dtype}, but its array is {array.dtype.name}, which may be the "
                "bits of a bfloat16; convert it to floats"
            )
        with np.errstate(all="ignore"):
            cast = array.astype(_dtype(type_), copy=False)
        if "float" in type_.dtype or np.array_equal(cast, array):
            return cast
    found = TensorType(array.shape, array.dtype.name)
    raise RelayIdxError(f"{node} is {type_}, but the array for it is {found}")


def _dtype(tensor: TensorType) -> Any:
    try:
        return numpy_dtype(tensor.dtype)
    except TypeError:
        raise RelayIdxError(f"numpy cannot hold a {tensor}") from None


def _random(generator: np.random.Generator, type_: Type | None, is_data: bool) -> Any:
    """Values with which a deep model neither overflows nor indexes out of range."""
    if isinstance(type_, TupleType):
        return tuple(_random(generator, each, is_data) for each in type_.fields)
    if not isinstance(type_, TensorType):
        return None
    shape, dtype = tuple(dim if isinstance(dim, int) else 1 for dim in type_.shape), _dtype(type_)
    require_moderate(TensorType(shape, "float32" if dtype.itemsize < 4 else type_.dtype))
    array: Array
    if dtype.kind in "iub":  # A wider integer may be an index or a mask.
        low, high = {"int8": (-127, 127), "uint8": (0, 255)}.get(dtype.name, (0, 1))
        array = generator.integers(low, high, shape, dtype, endpoint=True)
    elif is_data:
        array = generator.standard_normal(shape, "float32")
    elif sum(dim > 1 for dim in shape) <= 1:  # A variance or a scale must be positive.
        array = generator.random(shape, "float32") + 0.5
    else:  # For a square matrix, this keeps the size of the activations.
        array = generator.standard_normal(shape, "float32") * max(math.prod(shape), 1) ** -0.25
    return np.asarray(array, dtype)

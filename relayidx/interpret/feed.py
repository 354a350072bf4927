"""The arrays for a program's inputs and weights: the user's own, or random ones."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse, product
from typing import Any

import numpy as np

from relayidx.errors import RelayIdxError
from relayidx.graph import flow
from relayidx.graph.node import Function, Node
from relayidx.ir.types import TensorType, TupleType, Type, admits
from relayidx.ops.arrays import Array, require_moderate
from relayidx.ops.domains import Domain
from relayidx.tensors import as_array, from_bits, numpy_dtype, to_numpy
from relayidx.words import as_identifier, comma_list, index_in, shortened, unprefixed


@dataclass(frozen=True)
class Feed:
    """The source of a program's inputs and weights.

    Called with an input or a constant, it gives the array, or None to leave it to the text. With a
    ``seed`` it makes up what is not ``given``, from the ``domains`` and with the ``shapes`` that it
    has. ``redrawn`` counts the domains that were tried before.
    """

    main: Function
    given: Mapping[Any, Any]
    seed: int | None = None
    domains: Mapping[Node, Domain] = field(default_factory=dict)
    shapes: Mapping[Node, tuple[int, ...]] = field(default_factory=dict)
    redrawn: Mapping[Node, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.seed is not None and self.seed < 0:
            raise RelayIdxError("the seed must not be negative")

    @cached_property
    def params(self) -> list[Node]:
        return self.main.params

    @cached_property
    def _keys(self) -> dict[str, Any]:
        return {unprefixed(key): key for key in self.given}

    @cached_property
    def _respelled(self) -> dict[Node, Any]:
        """The keys that fit one input but for punctuation. Relax prints `input.1` as input_1."""
        names = {param: as_identifier(param.name) for param in self.params}
        keys = {as_identifier(name): key for name, key in self._keys.items()}
        counts = Counter([*names.values(), *map(as_identifier, self._keys)])
        return {p: keys[name] for p, name in names.items() if name in keys and counts[name] == 2}

    def key_of(self, node: Node) -> Any:
        """The key of the array that is given for a node, if any. TVM prints `0` as %v0."""
        name = unprefixed(node)
        if name not in self._keys and name[0] == "v" and not name[1:2].isalpha():
            name = name[1:]
        return self._keys.get(name, self._respelled.get(node)) if node.name or "[" in name else None

    def missing(self) -> list[Node]:
        """The inputs that are used, but are neither given nor made up."""
        used = (param for param in self.params if param.uses and self.seed is None)
        return [param for param in used if self.key_of(param) is None]

    def stray_notes(self) -> list[str]:
        """A note on arrays that no parameter takes, if values are made up meanwhile.

        It is an error if such an array has the shape of one of those, as it was meant for that.
        """
        taken = {self.key_of(param) for param in self.params}
        strays = [key for key in self.given if key not in taken and "[" not in str(key)]
        made_up = [param for param in self.params if param.uses and self.key_of(param) is None]
        if self.seed is None or not (strays and made_up):
            return []
        for key, param in product(filterfalse(_names_a_value, strays), made_up):
            shape, type_ = getattr(self.given[key], "shape", None), param.type
            if shape and isinstance(type_, TensorType) and admits(type_, shape):
                raise RelayIdxError(
                    f"the model has no input `{shortened(str(key))}`, but its {param} has that "
                    "shape and would be random; rename the array, or leave it out"
                )
        return [f"the model has no input called {comma_list(map(str, strays))}"]

    def makes_up(self, node: Node) -> bool:
        is_held = node.kind == "constant" and flow.is_held(node)
        return self.seed is not None and not is_held and self.key_of(node) is None

    def __call__(self, node: Node) -> Any:
        if (key := self.key_of(node)) is not None:
            return conformed(self.given[key], node.type, node)
        if self.seed is None or not self.makes_up(node):
            return None
        # Seeded by name, so that two programs get the same value for the same input.
        name = str(node) if node.name is None else f"%{node.name}"
        generator = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        type_ = node.type
        if isinstance(type_, TensorType) and node in self.shapes:
            type_ = TensorType(self.shapes[node], type_.dtype)
        return _random(generator, type_, self.domains.get(node), is_data=node in self.params[:1])


def _names_a_value(key: object) -> bool:
    """Whether it is a key such as ``13``, ``4.1`` or ``result``. A whole run may be given."""
    return key == "result" or None not in map(index_in, str(key).split("."))


def conformed(value: Any, type_: Type | None, node: Node) -> Any:
    """A given value in a node's type. It is an error if it does not fit or would change."""
    if isinstance(type_, TupleType):
        if not isinstance(value, tuple | list) or len(value) != len(type_.fields):
            raise RelayIdxError(f"{node} needs a tuple for its type {shortened(str(type_), 200)}")
        return tuple(conformed(*pair, node) for pair in zip(value, type_.fields, strict=True))
    if isinstance(type_, TensorType) and isinstance(value := to_numpy(value), np.ndarray):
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


def _random(
    generator: np.random.Generator, type_: Type | None, domain: Domain | None, is_data: bool
) -> Any:
    """Values with which a deep model neither overflows nor indexes out of range."""
    if isinstance(type_, TupleType):
        return tuple(_random(generator, each, domain, is_data) for each in type_.fields)
    if not isinstance(type_, TensorType):
        return None
    shape, dtype = tuple(dim if isinstance(dim, int) else 1 for dim in type_.shape), _dtype(type_)
    require_moderate(TensorType(shape, "float32" if dtype.itemsize < 4 else type_.dtype))
    array: Array
    if dtype.kind in "iub":  # A wider integer of which nothing is known may be a mask.
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        usual = {"int8": (-127, 127), "uint8": (0, 255)}.get(dtype.name, (0, 1))
        low, high = (min(max(math.ceil(end), least), most) for end in domain or usual)
        array = generator.integers(low, high, shape, dtype, endpoint=True)
    elif domain:
        array = generator.uniform(*domain, shape)
    elif is_data:
        array = generator.standard_normal(shape, "float32")
    elif sum(dim > 1 for dim in shape) <= 1:  # A variance or a scale must be positive.
        array = generator.random(shape, "float32") + 0.5
    else:  # For a square matrix, this keeps the size of the activations.
        array = generator.standard_normal(shape, "float32") * max(math.prod(shape), 1) ** -0.25
    return np.asarray(array, dtype)

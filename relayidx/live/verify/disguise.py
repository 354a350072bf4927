"""Made-up stand-ins for a user's weights and inputs, so that a bug report can be made public."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from relayidx.ops.arrays import Array, mapped
from relayidx.tensors import is_float

_MOST_AXES = 8  # Shapes, axes, scales and paddings have no more numbers than this.
_DRAWS = 4  # Two of each kind, as a fault of one element in a hundred may miss a small tensor.


def is_setting(array: Array) -> bool:
    """Whether it is a scalar, or a few round numbers such as a shape. Nothing was trained there."""
    if not is_float(array.dtype) or array.size > _MOST_AXES:
        return array.size <= _MOST_AXES
    values = array.astype("float64").ravel()
    return array.size == 1 or np.allclose(values, [*map(_roughly, values)], 1e-6, 0)


class Disguise:
    """A maker of random arrays, which share only a rough range or spread with the real ones."""

    def __init__(self, seed: int) -> None:
        self._random, self._is_normal = np.random.default_rng(seed), seed % 2 == 0

    def weight(self, array: Array) -> Array:
        return array if is_setting(array) else _made_up(self._random, self._is_normal, array)

    def inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Even a few integers may be a sentence. Only the flag that picks a branch stays."""

        def made_up(array: Array) -> Array:
            is_flag = array.dtype == bool and array.size == 1
            return array if is_flag else _made_up(self._random, self._is_normal, array)

        return {name: mapped(made_up, value) for name, value in inputs.items()}


def disguises() -> Iterator[Disguise]:
    return map(Disguise, range(_DRAWS))


def _made_up(random: np.random.Generator, is_normal: bool, array: Array) -> Array:
    values = array.astype("float64")
    finite = values[np.isfinite(values)]
    if not finite.size:
        return array
    low, high, mean, spread = (_roughly(f(finite)) for f in (np.min, np.max, np.mean, np.std))
    if not is_float(array.dtype):  # An index must stay in range.
        low, high = (_leading_digit(end) for end in (finite.min(), finite.max()))
    if is_normal:
        made = np.clip(random.normal(mean, spread, array.shape), low, high)
    else:
        made = random.uniform(low, high, array.shape)
    made = np.where(np.isfinite(values), made, values)
    return np.asarray(made if is_float(array.dtype) else np.rint(made)).astype(array.dtype)


def _leading_digit(number: float) -> float:
    """With zeros for its other digits."""
    unit = 10 ** (len(str(int(abs(number)))) - 1)
    return float(int(number / unit) * unit)


def _roughly(number: Any) -> float:
    return float(f"{number:.3g}")

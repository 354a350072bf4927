"""How far a correct device may be from NumPy, given what lies between the recorded values."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from relayidx.graph import flow
from relayidx.graph.node import Node
from relayidx.graph.scales import is_rounded
from relayidx.ir.types import TensorType, flattened
from relayidx.ir.walk import postorder
from relayidx.ops.arrays import Array

# Where the last bit of a float can move the result by a whole step.
_ROUNDS = re.compile(
    r"round|floor|ceil|trunc|sign|arg(max|min|sort)|topk|(greater|less)(_equal)?|(not_)?equal"
    r"|floor_(divide|mod)|mod|cast(_like)?|vision\..*|.*simulated_quantize"
)
_SCALES = re.compile(r"qnn\.(?!conv|dense|batch_matmul|contrib|dequantize)")
_MIXES = re.compile(r"conv|dense|matmul|einsum|pool|sum|mean|variance|norm|softmax|lrn|resize")
_EPSILON = {"float16": 2**-10, "bfloat16": 2**-7, "e4m3_float8": 2**-3, "e5m2_float8": 2**-2}
_RTOL, _ATOL = 1e-3, 1e-6
_FEW = 0.05  # The share of elements that roundings may flip, and the error that those may add.


@dataclass(frozen=True, slots=True)
class Path:
    """What is computed on the way from the recorded values to one node.

    ``rounds`` if a float is rounded, and ``spreads`` if a flipped rounding or a narrow sum reaches
    many elements. ``epsilon`` is that of the narrowest float type.
    """

    rounds: bool = False
    spreads: bool = False
    has_rounded_scales: bool = False
    epsilon: float = 0


def path_to(end: Node, is_recorded: Callable[[Node], bool]) -> Path:
    def needs(node: Node) -> list[Node]:
        return [] if node is not end and is_recorded(node) else flow.upstream(node)

    paths: dict[Node, Path] = {}
    for node in postorder([end], needs):
        if node is not end and is_recorded(node):
            continue
        before, op = [paths[each] for each in needs(node) if each in paths], node.op or ""
        dtypes = _dtypes(node)
        epsilon = max((_EPSILON.get(dtype, 0) for dtype in dtypes), default=0)
        rounded = any(each.rounds for each in before)
        paths[node] = Path(
            rounded or _is_rounding(node),
            any(each.spreads for each in before)
            or bool((rounded or epsilon) and _MIXES.search(op)),
            is_rounded(node) or any(each.has_rounded_scales for each in before),
            max([epsilon, *(each.epsilon for each in before)]),
        )
    return paths[end]


def _dtypes(node: Node) -> list[str]:
    return [each.dtype for each in flattened(node.type) if isinstance(each, TensorType)]


def _is_rounding(node: Node) -> bool:
    op = node.op or ""
    if not _ROUNDS.fullmatch(op):
        return bool(_SCALES.match(op))
    before, after = (" ".join(_dtypes(each)) or "float?" for each in (*node.dependencies[:1], node))
    return "float" in before and not (op.startswith("cast") and "float" in after)


def allowed_error(expected: Array, path: Path, rtol: float | None, atol: float | None) -> Any:
    """A sum that cancels has the error of its terms, so a typical element's size counts too."""
    if expected.dtype.kind in "iub" and rtol is None and atol is None:
        return 0
    sizes = np.abs(expected.astype("float64"))
    sample = sizes.ravel()[:: max(sizes.size // 4099, 1) | 1]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    typical = np.median(sample) if sample.size else 0
    rtol = max(_RTOL, 10 * path.epsilon) if rtol is None else rtol
    return (_ATOL if atol is None else atol) + rtol * (sizes + typical)


def is_explained(
    path: Path, differing: int, size: int, relative_error: float, is_one_step: bool
) -> bool:
    """Whether roundings on the path account for the elements that are out of tolerance."""
    is_small = relative_error <= max(_FEW, 10 * path.epsilon)
    if path.spreads and is_small:
        return True
    return path.rounds and differing <= max(_FEW * size, 1) and (is_small or is_one_step)

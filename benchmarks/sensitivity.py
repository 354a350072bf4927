"""How large a fault can hide from `check`. It prints the table in docs/verdicts.md.

The model is a bottleneck block of ResNet-50 with random weights. A device is simulated here
without relayidx, and gets one fault in the block's 3 by 3 convolution, at rising sizes.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import relayidx
from relayidx import debug

SEEDS, SIDE = (0, 1, 2), 7
# The kernel's side, and the channels that go in and out. The sums have 1,024, 2,304 and 256 terms.
LAYERS = ((1, 1024, 256), (3, 256, 256), (1, 256, 1024))
FAULTY, FAULTS = 1, ("gain", "lost bias", "one element")
# A fault's size is a share of the layer's sums, whose root mean square the weights make about 1.
SIZES = [digit * 10.0**power for power in range(-5, 1) for digit in (1, 1.5, 2, 3, 5, 7)]
USUAL_BIAS = 0.3
STEP, WEIGHT_STEP = 2**-5, 2**-9  # The scales of int8.
ZEROS = (-128, -128, 0)  # The zero point of each layer's output. The first two end in a relu.


def text(dtype: str) -> str:
    """The block. Layer n ends at the index 3n + 2, and the skip connection is the result."""
    is_int8, lines, data, zero = dtype == "int8", [], "%x", -128
    held, summed = ("int8", "int32") if is_int8 else ("float32", "float32")
    params = [f"%x: Tensor[(1, {SIDE}, {SIDE}, {LAYERS[0][1]}), {held}]"]
    step, weight_step, sum_step = (f"{e:.12e}f" for e in (STEP, WEIGHT_STEP, STEP * WEIGHT_STEP))
    for n, (side, before, after) in enumerate(LAYERS):
        params.append(f"%w{n}: Tensor[({side}, {side}, {before}, {after}), {held}]")
        params.append(f"%b{n}: Tensor[({after}), {summed}]")
        at, pad = 3 * n, side // 2
        attrs = (
            f"padding=[{pad}, {pad}, {pad}, {pad}], channels={after}, kernel_size=[{side}, {side}],"
            f' data_layout="NHWC", kernel_layout="HWIO", out_dtype="{summed}"'
        )
        if is_int8:
            conv = f"qnn.conv2d({data}, %w{n}, {zero}, 0, {step}, {weight_step}, {attrs})"
            end = f'qnn.requantize(%{at + 1}, {sum_step}, 0, {step}, {ZEROS[n]}, out_dtype="int8")'
        else:
            conv = f"nn.conv2d({data}, %w{n}, {attrs})"
            end = f"nn.relu(%{at + 1})" if ZEROS[n] else f"copy(%{at + 1})"
        calls = conv, f"nn.bias_add(%{at}, %b{n}, axis=3)", end
        lines += (f"%{at + offset} = {call};" for offset, call in enumerate(calls))
        data, zero = f"%{at + 2}", ZEROS[n]
    if is_int8:
        lines.append(f"qnn.add(%x, {data}, {step}, -128, {step}, 0, {step}, -128)")
    else:
        lines.append(f"%9 = add(%x, {data}); nn.relu(%9)")
    return f"def @main({', '.join(params)}) {{ {' '.join(lines)} }}"


def held_as(dtype: str, values: Any, zero: int = -128, step: float = STEP) -> Any:
    """The nearest real numbers that a type can hold."""
    if dtype == "int8":
        return (np.clip(np.floor(values / step + 0.5) + zero, -128, 127) - zero) * step
    if dtype == "bfloat16":
        bits = values.astype("float32").view("uint32")
        return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("float32")
    return values.astype(dtype).astype("float32")


def as_int8(values: Any, zero: int = -128, step: float = STEP) -> Any:
    return (held_as("int8", values, zero, step) / step + zero).astype("int8")


def convolved(x: Any, weight: Any) -> Any:
    side, pad = len(weight), len(weight) // 2
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    places = np.ndindex(side, side)
    return sum(padded[:, i : i + SIDE, j : j + SIDE] @ weight[i, j] for i, j in places)


def drawn(seed: int, faulty_bias: float) -> dict[str, Any]:
    """The input and the weights, as real numbers."""
    normal = np.random.default_rng(seed).standard_normal
    given = {"x": normal((1, SIDE, SIDE, LAYERS[0][1]), "float32").clip(0)}
    for n, (side, before, after) in enumerate(LAYERS):
        spread = (2 / (side * side * before)) ** 0.5
        given[f"w{n}"] = normal((side, side, before, after), "float32") * spread
        given[f"b{n}"] = normal(after, "float32") * (faulty_bias if n == FAULTY else USUAL_BIAS)
    return given


def simulated(dtype: str, given: dict[str, Any], fault: str, size: float) -> list[Any]:
    """The output of each layer, and the block's. Floats are summed in float32."""
    values = [held_as(dtype, given["x"])]
    for n, zero in enumerate(ZEROS):
        own = fault if n == FAULTY else None
        sums = convolved(values[-1], held_as(dtype, given[f"w{n}"], 0, WEIGHT_STEP))
        if own == "gain":
            sums *= 1 + size
        if own != "lost bias":
            sums += given[f"b{n}"] if dtype == "int8" else held_as(dtype, given[f"b{n}"])
        if own == "one element":  # It is one of usual size, in the middle of the image.
            pixel = sums[0, SIDE // 2, SIDE // 2]
            pixel[np.abs(pixel - 1).argmin()] += size
        values.append(held_as(dtype, sums.clip(0) if zero else sums, zero))
    return [*values[1:], held_as(dtype, (values[0] + values[-1]).clip(0))]


def quantized(given: dict[str, Any]) -> dict[str, Any]:
    """The input and the weights, as the int8 text takes them."""
    integers = {"x": as_int8(given["x"])}
    for n in range(len(LAYERS)):
        integers[f"w{n}"] = as_int8(given[f"w{n}"], 0, WEIGHT_STEP)
        integers[f"b{n}"] = np.rint(given[f"b{n}"] / (STEP * WEIGHT_STEP)).astype("int32")
    return integers


@dataclass(frozen=True)
class Case:
    """A row of the table. A sparse run has only the block's output."""

    dtype: str
    is_sparse: bool
    accumulator: str | None = None

    def checked(self, seed: int, fault: str = "", size: float = 0) -> debug.Check:
        given = drawn(seed, size if fault == "lost bias" else USUAL_BIAS)
        values = simulated(self.dtype, given, fault, size)
        if self.dtype == "int8":
            given, values = quantized(given), [*map(as_int8, values, (*ZEROS, -128))]
        run = dict(zip((2, 5, 8, "result"), values, strict=True))
        if self.is_sparse:
            run = {"result": run["result"]}
        module, device = (
            relayidx.parse(text(self.dtype)),
            debug.Device(accumulator=self.accumulator),
        )
        return debug.check(debug.load_run(module, run, device=device), given)

    def is_caught(self, seed: int, fault: str, size: float) -> bool:
        return self.checked(seed, fault, size).status == "fault"

    def limit(self, fault: str) -> str:
        """The largest size that passes with some seed, and the next, which all of them catch."""
        at = bisect_left(SIZES, True, key=partial(self.is_caught, SEEDS[0], fault))
        for seed in SEEDS[1:]:
            while at < len(SIZES) and not self.is_caught(seed, fault, SIZES[at]):
                at += 1
        passed, caught = ([*(f"{100 * e:.3g}" for e in SIZES), "none"][i] for i in (at - 1, at))
        return f"{passed if at else 'none'} / {caught}"

    def row(self) -> str:
        correct = [self.checked(seed) for seed in SEEDS]
        assert all(each.ok for each in correct), correct
        leeway = max(each.leeway.get("result", 0) for each in correct)
        name = self.dtype + (f", `accumulator` {self.accumulator}" if self.accumulator else "")
        recorded = "The block's output" if self.is_sparse else "Every layer"
        cells = name, recorded, *map(self.limit, FAULTS), f"{100 * leeway:.2g}" if leeway else ""
        return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Device | Recorded | Gain | Lost bias | One element | `leeway` |")
    print("| --- | --- | --- | --- | --- | --- |")
    narrow = product(("float16", "bfloat16"), (None, "float32"))
    for dtype, accumulator in (("float32", None), *narrow, ("int8", None)):
        for is_sparse in (False, True):
            print(Case(dtype, is_sparse, accumulator).row(), flush=True)

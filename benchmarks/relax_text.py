"""Prints the speed and memory of reading Relax, as the installed TVM prints it, old or new.

Given the texts of one ResNet-50 in Relay and in Relax, it times ``evaluate`` of both instead.
"""

import ast
import sys
import tempfile
from pathlib import Path

from run import evaluations, fastest, process, row, table

TVM_READS = """
import sys, tvm
from tvm.script import ir as I, relax as R
tvm.script.from_source(open(sys.argv[1]).read(), {"tvm": tvm, "I": I, "R": R})
"""
TVM_WRITES_RESNET = """
import sys
sys.path.insert(0, sys.argv[2])
import onnx_resnet
onnx_resnet.restore_mapping()
from tvm.relax.frontend.onnx import from_onnx
open(sys.argv[1], "w").write(from_onnx(onnx_resnet.as_onnx()).script(show_meta=True))
"""
TENSOR = 'R.Tensor((1, 16, 8, 8), dtype="float32")'
WEIGHT = 'R.Tensor((16, 16, 3, 3), dtype="float32")'


def chain(length: int) -> str:
    """Residual blocks of three calls."""
    lines = ["@R.function", f"def main(x: {TENSOR}, w: {WEIGHT}):", f"    lv0: {TENSOR} = R.exp(x)"]
    for n in range(1, length):
        calls = (
            f"add(lv{n - 1}, lv{n - 3})",
            f"nn.conv2d(lv{n - 1}, w, strides=[1, 1], padding=[1, 1, 1, 1], groups=1)",
            f"nn.relu(lv{n - 1})",
        )
        lines.append(f"    lv{n}: {TENSOR} = R.{calls[n % 3]}")
    return "\n".join([*lines, f"    return lv{length - 1}", ""])


def query(path: Path) -> None:
    """A child's peak memory starts from its parent's, so this runs before TVM is imported."""
    process("-c", TVM_WRITES_RESNET, path, Path(__file__).parent, runs=1)
    ours = process("-m", "relayidx", "args", path, "lv13")
    theirs = process("-c", TVM_READS, path, runs=1)
    table("Relax, one process", "`relayidx args`", "`from_source`", "Ratio")
    cells = (f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (ours, theirs))
    row(f"ResNet-50, {path.stat().st_size / 1e6:.0f} MB", *cells, f"{theirs[0] / ours[0]:.0f}x")


def reading(length: int) -> None:
    from tvm.script import from_source, relax

    import relayidx

    text = chain(length)
    python = fastest(lambda: ast.parse(text), 5)
    ours = fastest(lambda: relayidx.parse(text).args_of("lv13"), 5)
    theirs = fastest(lambda: from_source(text, {"R": relax}), 1)
    cells = (f"{each:.2f} s ({each / python:.1f}x)" for each in (ours, theirs))
    row(f"{length:,} bindings", f"{python:.2f} s", *cells)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        query(Path(folder, "resnet.py"))
    table("Reading Relax", "`ast.parse`", "relayidx", "`from_source`")
    for length in (1_000, 10_000):
        reading(length)


if __name__ == "__main__":
    if sys.argv[1:]:
        evaluations(*map(Path, sys.argv[1:]))
    else:
        main()

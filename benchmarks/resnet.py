"""A ResNet-50 with random weights: as ONNX, as float and int8 Relay, and as a run of TVM."""

import contextlib
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import tvm
from onnx_resnet import as_onnx, restore_mapping
from onnxruntime import quantization
from tvm import relay
from tvm.contrib.debugger import debug_executor

import relayidx.live


def imported(path: Path) -> tvm.IRModule:
    restore_mapping()
    return relay.transform.InferType()(relay.frontend.from_onnx(onnx.load(path))[0])


def write(folder: Path, inputs: dict[str, np.ndarray]) -> None:
    restore_mapping()
    from tvm.relax.frontend.onnx import from_onnx

    logging.disable(logging.WARNING)
    onnx.save(as_onnx(), folder / "model.onnx")
    samples = iter([inputs])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    quantization.quantize_static(
        folder / "model.onnx", folder / "int8.onnx", reader, per_channel=True
    )
    mod = imported(folder / "model.onnx")
    int8 = relay.transform.FakeQuantizationToInteger()(imported(folder / "int8.onnx"))
    with tvm.transform.PassContext(opt_level=3):
        lib = relay.build(mod, "llvm")
    (folder / "model.relay").write_text(relayidx.live.exact_text(mod))
    as_relax = from_onnx(onnx.load(folder / "model.onnx"))
    (folder / "model.py").write_text(as_relax.script(show_meta=True))
    (folder / "int8.relay").write_text(relayidx.live.exact_text(int8))
    (folder / "fused.relay").write_text(relayidx.live.fused_text(lib))
    executor = debug_executor.create(
        lib.get_graph_json(), lib.get_lib(), tvm.cpu(), folder / "dump"
    )
    with contextlib.redirect_stdout(None):  # It prints a table of every kernel.
        executor.run(**inputs, **lib.get_params())


def write_planted_log(folder: Path) -> None:
    """A whole optimization, after a pass that scales the weights of one convolution by 1%."""

    class Scale(relay.ExprMutator):
        seen = 0

        def visit_constant(self, constant: relay.Constant) -> relay.Constant:
            self.seen += len(constant.data.shape) == 4
            is_chosen = self.seen == 30 and len(constant.data.shape) == 4
            return relay.const(constant.data.numpy() * np.float32(1.01)) if is_chosen else constant

    @relay.transform.function_pass(opt_level=0)
    def PackWeights(function: relay.Function, *_: object) -> relay.Function:
        return relay.Function(function.params, Scale().visit(function.body))

    logging.disable(logging.WARNING)
    sys.setrecursionlimit(10_000)
    onnx.save(as_onnx(), folder / "model.onnx")
    mod = imported(folder / "model.onnx")
    (folder / "model.relay").write_text(relayidx.live.exact_text(mod))
    with (
        tvm.transform.PassContext(opt_level=3),
        relayidx.live.record(folder / "planted.log"),
    ):
        relay.optimize(PackWeights(mod), "llvm")


if __name__ == "__main__":
    write_planted_log(Path(sys.argv[1]))

"""A ResNet-50 with random weights: as ONNX, as float and int8 Relay, and as a run of TVM."""

import contextlib
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import tvm
from onnx import helper, numpy_helper
from onnxruntime import quantization
from tvm import relay
from tvm.contrib.debugger import debug_executor

import relayidx.live


def as_onnx() -> onnx.ModelProto:
    rng, nodes, weights = np.random.default_rng(0), [], []

    def node(op: str, *operands: str, **attrs: object) -> str:
        name = f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, operands, [name], name, **attrs))
        return name

    def weight(*shape: int) -> str:
        values = rng.standard_normal(shape, "float32") / np.float32(
            np.prod(shape[1:] or 100) ** 0.5
        )
        weights.append(numpy_helper.from_array(values, f"w{len(weights)}"))
        return weights[-1].name

    def conv(x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1) -> str:
        operands = x, weight(outputs, inputs, size, size), weight(outputs)
        return node("Conv", *operands, strides=[stride] * 2, pads=[size // 2] * 4)

    x, channels = node("Relu", conv("x", 3, 64, 7, 2)), 64
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, count in {64: 3, 128: 4, 256: 6, 512: 3}.items():
        for block in range(count):
            stride = 2 if width > 64 and not block else 1
            y = node("Relu", conv(node("Relu", conv(x, channels, width)), width, width, 3, stride))
            shortcut = x if block else conv(x, channels, 4 * width, 1, stride)
            x, channels = node("Relu", node("Add", conv(y, width, 4 * width), shortcut)), 4 * width
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, weight(1000, channels), weight(1000), transB=1)
    ports = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in {"x": (1, 3, 224, 224), x: (1, 1000)}.items()
    )
    graph = helper.make_graph(nodes, "resnet", *ports, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def imported(path: Path) -> tvm.IRModule:
    # TVM's importer needs this table, which onnx has since removed.
    table = {key: helper.tensor_dtype_to_np_dtype(key) for key in helper.get_all_tensor_dtypes()}
    sys.modules.setdefault("onnx.mapping", SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE=table))
    return relay.transform.InferType()(relay.frontend.from_onnx(onnx.load(path))[0])


def write(folder: Path, inputs: dict[str, np.ndarray]) -> None:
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

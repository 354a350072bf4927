"""A model on its way into TVM, and its run by ONNX Runtime. These are jobs for ``isolated``."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tvm
from tvm import relay

from relayidx import Module, RelayIdxError, load, parse
from relayidx.edit.shrinking import whole
from relayidx.files import write_atomically
from relayidx.formats.detection import is_onnx
from relayidx.interpret.feed import Feed
from relayidx.interpret.inference import typed
from relayidx.live.objects import as_module, from_text
from relayidx.live.text import exact_text
from relayidx.live.verify.isolation import Job, last_line
from relayidx.runs.storage.files import as_npz
from relayidx.tensors import as_array

TEXT, JSON, GOLDEN = "model.relay", "model.json", "onnxruntime.npz"


class Source(NamedTuple):
    """A user's model. The ``job`` leaves it in a folder, as text and as TVM's JSON.

    ``shown`` has the numbers that the user sees, and ``inputs`` go by the names that TVM gets.
    """

    job: Job
    inputs: Mapping[str, Any]
    shown: Module | None = None
    onnx: str | None = None


def source_of(
    model: Any, inputs: Mapping[str, Any], params: Mapping[str, Any], folder: Path
) -> Source:
    notes = []
    if isinstance(model, str | os.PathLike):
        if is_onnx(path := os.fspath(model)):
            return Source(partial(_import_onnx, path, inputs, folder), inputs, onnx=path)
        model = load(path)
        notes = [*map(str, model.notes)]
    if isinstance(model, tvm.IRModule | relay.Expr):
        shown = parse(exact_text(model, show_meta_data=False))
        return Source(partial(_import_relay, lambda: model, params, folder), inputs, shown)
    if not isinstance(model, Module):
        raise RelayIdxError(f"expected a module or a path, not {type(model).__name__}")
    edited = whole(typed(model))  # As TVM's parser wants it, which may take other names.

    def renamed(arrays: Mapping[str, Any]) -> dict[str, Any]:
        feed = Feed(model.main, arrays)
        names = {feed.key_of(p): edited.renamed.get(str(p.name), p.name) for p in model.main.params}
        return {str(names.get(key, key)).removeprefix("%"): arrays[key] for key in arrays}

    def job() -> Iterator[str]:
        yield from [*notes, *edited.notes]
        yield from _import_relay(lambda: from_text(edited.module.astext()), renamed(params), folder)

    return Source(job, renamed(inputs), model)


def _import_onnx(path: str, inputs: Mapping[str, Any], folder: Path) -> Iterator[str]:
    """A dynamic dim has the size that it has in the ``inputs``, or else 1."""
    _require_a_working_importer()
    model, shapes = _loaded(path), {}
    for port in _inputs_of(model):
        dims = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        is_fixed = min(dims, default=1) > 0
        shapes[port.name] = tuple(max(dim, 1) for dim in dims)
        if port.name in inputs and not is_fixed:
            shapes[port.name] = np.shape(inputs[port.name])
        elif not is_fixed:
            yield f"took the shape of {port.name} to be {shapes[port.name]}"
    mod, params = relay.frontend.from_onnx(model, shapes, freeze_params=True)
    _save(mod, params, folder)


def _import_relay(mod: Callable[[], Any], params: Mapping[str, Any], folder: Path) -> Iterator[str]:
    _save(as_module(mod()), params, folder)
    yield from ()


def _save(mod: Any, params: Mapping[str, Any], folder: Path) -> None:
    """With the weights as constants, as ``relay.build`` has them."""
    if params:
        weights = {name: tvm.nd.array(as_array(value, name)) for name, value in params.items()}
        main = relay.build_module.bind_params_by_name(mod["main"], weights)
        mod.update_func(mod.get_global_var("main"), main)
    mod = relay.transform.InferType()(mod)
    write_atomically(folder / TEXT, exact_text(mod))
    write_atomically(folder / JSON, tvm.ir.save_json(mod))  # TVM's parser refuses some texts.


def imported(folder: Path) -> Any:
    return tvm.ir.load_json((folder / JSON).read_text("utf-8"))


def run_onnx(path: str, module: Module, inputs: Mapping[str, Any], folder: Path) -> Iterator[str]:
    """Save every tensor by its name."""
    onnx, runtime = _package("onnx", "onnx==1.16.2"), _package("onnxruntime", "onnxruntime")
    model, options = _loaded(path), runtime.SessionOptions()
    made = {name: None for node in model.graph.node for name in node.output if name}
    outputs = {port.name for port in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in made if n not in outputs)
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    ports = Feed(module.main, dict.fromkeys(port.name for port in session.get_inputs()))
    # The importer drops an input that nothing reads, and then ONNX Runtime says that it lacks one.
    feed = {
        ports.key_of(p): each for p, each in zip(module.main.params, inputs.values(), strict=True)
    }
    values = {**feed, **dict(zip(names, session.run(names, feed), strict=True))}
    tensors = {name: each for name, each in values.items() if isinstance(each, np.ndarray)}
    write_atomically(folder / GOLDEN, as_npz(tensors.items()))
    yield from ()


def _loaded(path: str) -> Any:
    onnx = _package("onnx", "onnx==1.16.2")
    try:
        return onnx.load(path)
    except Exception as error:  # Protobuf's own, or for a file of weights that is not there.
        raise RelayIdxError(f"cannot read {path}: {last_line(error)}") from None


def _inputs_of(model: Any) -> list[Any]:
    weights = {each.name for each in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in weights]


def _package(name: str, requirement: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        why = f"verifying an ONNX model needs {name} ({error})"
        raise RelayIdxError(f"{why}; pip install {requirement}") from None


def _require_a_working_importer() -> None:
    """Else a mismatch of versions would pass for a fault of the importer."""
    onnx = _package("onnx", "onnx==1.16.2")
    x, y = (onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1]) for n in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "", [x], [y])
    try:
        opsets = [onnx.helper.make_opsetid("", 11)]
        relay.frontend.from_onnx(onnx.helper.make_model(graph, opset_imports=opsets))
    except Exception as error:
        raise RelayIdxError(
            f"TVM's importer cannot use onnx {onnx.__version__} ({last_line(error)}); "
            "pip install onnx==1.16.2"
        ) from None

"""An ONNX model as TVM's importer and ONNX Runtime get it. Both are run in a fork."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np

from relayidx import Module, RelayIdxError
from relayidx.formats.onnx_model import Layer, Layers
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.interpret.feed import Feed
from relayidx.interpret.sizes import Shapes, possible_shapes
from relayidx.ir.types import Dim, TensorType
from relayidx.live.names import named
from relayidx.live.objects import relay
from relayidx.live.verify.findings import Finding, Inputs, Record
from relayidx.live.verify.isolation import Crash, Isolation, cause_of
from relayidx.live.verify.reference import fits, judge_import
from relayidx.runs.storage.reader import Stored
from relayidx.tensors import as_array
from relayidx.words import comma_list, shortened

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_RELAX_IMPORTER = "tvm.relax.frontend.onnx.onnx_frontend"


@dataclass(frozen=True)
class OnnxImport:
    """A ModelProto and the ``shapes`` of its inputs. If it ``is_open``, open dims stay so."""

    model: Any
    shapes: Shapes
    is_open: bool = False

    @property
    def open_shapes(self) -> Shapes:
        """The shapes of those inputs that have open dims."""
        declared = {port.name: _declared(port) for port in inputs_of(self.model)}
        return {
            name: shape
            for name, shape in self.shapes.items()
            if not all(isinstance(dim, int) for dim in declared[name] or ())
        }

    @property
    def importers_shapes(self) -> Shapes:
        opened = self.open_shapes if self.is_open else {}
        return {name: shape for name, shape in self.shapes.items() if name not in opened}

    def inputs_among(self, values: Inputs) -> Inputs:
        return {name: values[name] for name in self.shapes if name in values}

    def for_import(self, module: Module, values: Inputs) -> dict[str, Any]:
        """Values of the inputs, by their names in the imported ``module``."""
        names = dict(self._ports(module)) if module.language == "Relax" else {}
        return {names.get(name, name): value for name, value in values.items()}

    def _ports(self, module: Module) -> Iterator[tuple[str, str]]:
        """Each input's name here and in Relax, whose importer keeps only their order."""
        pairs = zip(inputs_of(self.model), module.main.params, strict=False)
        return ((port.name, str(param.name)) for port, param in pairs)

    def imported(self) -> Any:
        """TVM's module: Relay if this TVM has that, and otherwise Relax."""
        if not relay:
            return import_module(_RELAX_IMPORTER).from_onnx(self.model, self.importers_shapes)
        return relay.frontend.from_onnx(self.model, self.importers_shapes, freeze_params=True)[0]

    def bindings(self) -> dict[str, str]:
        """The ONNX tensor that each binding of Relax holds. No span says, so the importer must."""
        importer = import_module(_RELAX_IMPORTER).ONNXGraphImporter
        spying = patch.object(importer, "from_onnx", autospec=True, side_effect=importer.from_onnx)
        with spying as spy:
            _, found = named(self.imported())
        made = spy.call_args.args[0]._nodes  # noqa: SLF001
        tensors = {expr: name for name, expr in reversed(made.items())}
        return {
            str(each.node.key): name
            for each in found
            if each.value is not None and isinstance(each.node.type, TensorType)
            if (name := tensors.get(each.value) or tensors.get(each.var))
        }

    def values(self, inputs: Inputs) -> dict[str, Any]:
        """Every tensor that ONNX Runtime computes. Inputs that are not given are all ones."""
        onnx, runtime = package("onnx"), package("onnxruntime")
        graph, options = self.model.graph, runtime.SessionOptions()
        outputs = {port.name for port in graph.output}
        made = (name for node in graph.node for name in node.output if name)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in outputs)
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        serialized = self.model.SerializeToString()
        session = runtime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
        feed = {
            port.name: np.ones(self.shapes[port.name], _dtype_of(port))
            for port in inputs_of(self.model)
        } | dict(inputs)
        names = [port.name for port in session.get_outputs()]
        values = {**feed, **dict(zip(names, session.run(names, feed), strict=True))}
        return {name: each for name, each in values.items() if isinstance(each, np.ndarray)}

    def by_its_names(self, module: Module, inputs: Inputs) -> dict[str, Any]:
        """The inputs of the imported ``module``, which TVM's text may spell otherwise."""
        if module.language == "Relax":
            return {name: inputs[theirs] for name, theirs in self._ports(module)}
        ports = Feed(module.main, self.shapes)
        pairs = zip(map(ports.key_of, module.main.params), inputs.values(), strict=True)
        return {name: array for name, array in pairs if name}

    def judged(
        self, module: Module, inputs: Inputs, isolated: Isolation, record: Record
    ) -> Finding | None:
        """The first tensor for which the imported ``module`` differs from ONNX Runtime."""
        given = self.by_its_names(module, inputs)
        values = isolated("running ONNX Runtime", partial(self.values, given))
        if isinstance(values, Crash):
            record.leave_unjudged(f"the import, since ONNX Runtime failed: {values.message}")
            return None
        graph = self.model.graph
        layers = [Layer(node.name, [*node.input], [*node.output]) for node in graph.node]
        golden = Stored(values, Layers([*self.shapes], layers, [e.name for e in graph.output]))
        isolated.announce("judging the import")
        try:
            if module.language == "Relax":
                return self._judged_relax(module, inputs, values, isolated, record)
            return judge_import(module, golden, inputs, "ONNX Runtime", record)
        except RelayIdxError as error:
            record.leave_unjudged(f"the import: {error}")
            return None

    def _judged_relax(
        self, module: Module, inputs: Inputs, values: Inputs, isolated: Isolation, record: Record
    ) -> Finding | None:
        if isinstance(names := isolated("importing", self.bindings), Crash):
            record.notes.append(f"only the outputs of the import are tied: {names.message}")
            names = {}
        names = {key: name for key, name in names.items() if name in values}
        ports = {f"output_{at}": port.name for at, port in enumerate(self.model.graph.output)}
        if not values.keys() >= {*ports.values()}:
            raise RelayIdxError("an output of the model is no tensor")

        def is_alike(ref: TensorRef, name: str) -> bool:
            return fits(ref, values[name].shape, values[name].dtype.name)

        # On its own, an inner tensor of another shape proves nothing.
        outputs = (ref for ref, _ in output_tensors(module.main) or ())
        if all(map(is_alike, outputs, ports.values())):
            names = {k: name for k, name in names.items() if is_alike(TensorRef(module[k]), name)}
        golden = Stored({key: values[name] for key, name in (names | ports).items()})
        if not (found := judge_import(module, golden, inputs, "ONNX Runtime", record)):
            return None
        tensor = (names | ports)[str(found.tensor)]
        makers = (node for node in self.model.graph.node if tensor in node.output)
        lines = [f"in ONNX, that is the node {shortened(e.name)} ({e.op_type})" for e in makers]
        return replace(found, tensor=tensor, details=[*lines, *found.details])


def prepared(
    path: str,
    inputs: Inputs,
    params: Inputs,
    dims: Mapping[str, int],
    isolated: Isolation,
    record: Record,
) -> OnnxImport:
    """The model of a file, with the user's weights, without random numbers, and with sizes."""
    package("onnxruntime")
    if crash := isolated("importing", _import_a_trifle):
        why = f"TVM's importer cannot use onnx {package('onnx').__version__} ({crash.message})"
        raise RelayIdxError(f"{why}; pip install onnx==1.16.2" if relay else why)
    try:
        model = package("onnx").load(path)
    except Exception as error:  # Protobuf's own, or for a file of weights that is not there.
        raise RelayIdxError(f"cannot read {path}: {cause_of(error)}") from None
    _name_every_node(model.graph)
    _set_weights(model.graph, inputs, params)
    _sort_every_top_k(model.graph)
    sized = _sized(model, inputs, dims, isolated)
    if not (random := [node for node in model.graph.node if node.op_type.startswith(_RANDOM)]):
        return sized
    names = comma_list(node.name for node in random)
    values = isolated("running ONNX Runtime", partial(sized.values, {}))
    if isinstance(values, Crash):
        raise RelayIdxError(f"cannot tell the shapes of the random nodes {names}: {values.message}")
    record.left_out.append(f"the random numbers of {names}, whose values were made up")
    for node in random:
        value = values[name := node.output[0]]
        model.graph.input.append(port_for(name, value))
        model.graph.node.remove(node)
        sized = replace(sized, shapes={**sized.shapes, name: value.shape})
    return sized


def _sized(model: Any, inputs: Inputs, dims: Mapping[str, int], isolated: Isolation) -> OnnxImport:
    """The model at the first sizes with which ONNX Runtime can run it."""
    given = {p.name: np.shape(inputs[p.name]) for p in inputs_of(model) if p.name in inputs}
    declared: dict[str, tuple[Dim, ...]] = {}
    for port in inputs_of(model):
        if (shape := _declared(port)) is None and port.name not in given:
            raise RelayIdxError(f"the model has no shape for {port.name}; give it with --inputs")
        declared[port.name] = given[port.name] if shape is None else shape
    # An array that contradicts a fixed dim is refused later, with the type that the model wants.
    given = {
        k: shape for k, shape in given.items() if not all(isinstance(d, int) for d in declared[k])
    }
    choices = [OnnxImport(model, shapes) for shapes in possible_shapes(declared, given, dims)]
    failures = []
    for choice in choices if choices[1:] else ():
        if not (crash := isolated("trying sizes", partial(_try_running, choice, inputs))):
            return choice
        failures.append(crash.message)
    if len(set(failures)) > 1:  # Otherwise the size is not what it objects to.
        raise RelayIdxError(f"the model accepts no usual size ({failures[0]}); give one with --dim")
    return choices[0]


def _try_running(onnx: OnnxImport, inputs: Inputs) -> None:
    """Raise if ONNX Runtime refuses the sizes, or if an input is smaller than a window."""
    ports = (port for port in inputs_of(onnx.model) if port.name in inputs)
    values = onnx.values(
        {p.name: as_array(inputs[p.name], p.name).astype(_dtype_of(p)) for p in ports}
    )
    for node in onnx.model.graph.node:
        has_window = "Conv" in node.op_type or "Pool" in node.op_type
        if has_window and (name := node.output[0]) in values and not values[name].size:
            raise ValueError(f"{name} is empty")


def _set_weights(graph: Any, inputs: Inputs, params: Inputs) -> None:
    """Make each of the ``params`` an initializer, and none of the ``inputs``."""
    onnx = package("onnx")
    ports = {each.name: each for each in graph.input}
    stored = {each.name: each for each in graph.initializer}
    if stray := next((name for name in params if name not in ports and name not in stored), None):
        raise RelayIdxError(f"the model has no input or initializer `{shortened(stray)}`")
    for name in (each for each in {**params, **inputs} if each in stored):
        if name not in ports:
            ports[name] = port_for(name, onnx.numpy_helper.to_array(stored[name]))
            graph.input.append(ports[name])
        graph.initializer.remove(stored[name])
    for name in (each for each in params if each not in inputs):
        array = as_array(params[name], name).astype(_dtype_of(ports[name]))
        graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        graph.input.remove(ports[name])


def _sort_every_top_k(graph: Any) -> None:
    """Make each TopK sort. It may otherwise give any order, and so differ with no fault."""
    for node in (each for each in graph.node if each.op_type == "TopK"):
        for attribute in (each for each in node.attribute if each.name == "sorted"):
            attribute.i = 1


def _name_every_node(graph: Any) -> None:
    """Name the nodes as TVM's importer would, so that a piece of the model keeps the names."""
    unnamed = Counter[str]()
    for node in (each for each in graph.node if not each.name):
        node.name = f"{node.op_type}_{unnamed[node.op_type]}"
        unnamed[node.op_type] += 1


def inputs_of(model: Any) -> list[Any]:
    weights = {each.name for each in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in weights]


def port_for(name: str, array: Any) -> Any:
    helper = package("onnx").helper
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def _declared(port: Any) -> tuple[Dim, ...] | None:
    tensor = port.type.tensor_type
    dims = (
        dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in tensor.shape.dim
    )
    return tuple(dims) if tensor.HasField("shape") else None


def _dtype_of(port: Any) -> Any:
    return package("onnx").helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def package(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        requirement = "onnx==1.16.2" if name == "onnx" and relay else name
        why = f"verifying an ONNX model needs {name} ({error})"
        raise RelayIdxError(f"{why}; pip install {requirement}") from None


def _import_a_trifle() -> None:
    """Import one Relu, so that a mismatch of versions cannot pass for a fault of the importer."""
    helper = package("onnx").helper
    x, y = (port_for(name, np.ones(1, "float32")) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "", [x], [y])
    OnnxImport(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]), {}).imported()

"""Turning a program into one ONNX graph, with its functions inlined.

The interpreter runs the program with ONNX's values in place of arrays, and each operator's
converter writes the nodes that would compute its result.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from relayidx.edit.tap import Tapped
from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph import flow
from relayidx.graph.attributes import for_record, typed_call
from relayidx.graph.digits import digit_notes
from relayidx.graph.module import Module
from relayidx.graph.node import Function, Node, unwrap
from relayidx.graph.ports import named_shape, output_tensors
from relayidx.interpret import tir
from relayidx.interpret.feed import Feed
from relayidx.interpret.inference import type_conflicts
from relayidx.interpret.interpreter import interpret
from relayidx.interpret.tir_expressions import SIGNS, OpaqueError
from relayidx.interpret.type_algebra import contradict
from relayidx.interpret.values import Stopped, first_stopped, leaves
from relayidx.ir.attributes import Attributes
from relayidx.ir.names import UniqueNames
from relayidx.ir.types import VOID, TensorType, TupleType, Type, flattened
from relayidx.ir.walk import postorder
from relayidx.ops import OpCall, UnknownError, op_call, record_of, run_op
from relayidx.ops.arrays import mapped, type_of
from relayidx.ops.onnx_builder import OPSET, SMALL, OnnxBuilder
from relayidx.ops.registry import MISFITS
from relayidx.tensors import numpy_dtype, tvm_dtype
from relayidx.words import NO_RESULT, comma_list, counted, label, shortened

_IR_VERSION = 10  # The one that came with the opset.
_MOST_CALLS = 2_000_000  # Functions that call each other twice grow exponentially when inlined.
_IN_THE_TYPE = ("dtype", "out_dtype", "attrs_type_key")  # These attributes need no converter.
_UNNAMED = ("constant", "tuple")  # They make no tensor of their own.
_DATA_FLOW = ("call", "constant", "function", "getitem", "let", "tuple", "var")


def converted(model: Module | Tapped, params: Mapping[str, Any]) -> Any:
    """The ``onnx.ModelProto`` that ``to_onnx`` returns."""
    module = (model.module if isinstance(model, Tapped) else model).typed()
    if conflicts := type_conflicts(module):
        raise RelayIdxError(f"{module.name} cannot be exported: {conflicts[0]}")
    if module.outputs is None:
        raise RelayIdxError(f"{module.name} cannot be exported: {NO_RESULT}")
    if isinstance(model, Tapped):  # A piece has only some of the params.
        feed = Feed(module.main, {model.renamed.get(key, key): params[key] for key in params})
        notes, strays = model.notes, []
    else:
        feed = Feed(module.main, params)
        notes, strays = digit_notes(module), _stray_notes(module, feed)
    export = _Export(module.main, feed, _names_in(model, module))
    if export.obstacles:
        raise RelayIdxError(f"{module.name} cannot be exported to ONNX:{export.listed_obstacles()}")
    graph = ir.Graph(
        export.inputs,
        export.outputs,
        nodes=export.builder.nodes,
        initializers=export.builder.initializers,
        opset_imports={"": OPSET},
        name="main",
    )
    said = "\n".join([*notes, *export.notes, *strays])
    made = ir.Model(graph, ir_version=_IR_VERSION, producer_name="relayidx", doc_string=said)
    return ir.to_proto(RemoveUnusedNodesPass()(made).model)


def _stray_notes(module: Module, feed: Feed) -> list[str]:
    """A note on the params that the model does not take. It is an error if it takes none."""
    strays = feed.given.keys() - {feed.key_of(each) for each in module.walk()}
    if not strays:
        return []
    note = f"the model has no input called {comma_list(sorted(strays), 200)}"
    if len(strays) == len(feed.given):
        raise RelayIdxError(note)
    return [note]


class _Names(NamedTuple):
    """What the ``nodes`` and the ``outputs`` are called. The first ``own`` outputs are no taps."""

    nodes: dict[Node, str]
    outputs: list[str]
    own: int


def _names_in(model: Module | Tapped, module: Module) -> _Names:
    """The names for the typed ``module`` of a model. A piece has the names of the whole."""
    kept = model.nodes if isinstance(model, Tapped) else {each: each for each in module.walk()}
    olds, inputs = {module[new]: old for old, new in kept.items()}, {*module.main.params}
    nodes = {
        new: old.name if old.name and new in inputs else str(old)
        for new, old in olds.items()
        if new in inputs or flow.is_bound(old) or _is_a_lets_value(old)
    }
    refs = [ref for ref, _ in output_tensors(module.main) or ()]
    ports, own = module.outputs or [], len(refs)
    if isinstance(model, Tapped):
        by_name = {each.name: each for each in inputs}
        nodes |= {by_name[name]: label(key) for key, name in model.new_inputs.items()}
        # A tap comes after the model's own outputs, and a piece has none of those.
        own = min(model.slots.values(), default=own)
        ports = (Module(unwrap(next(iter(kept)))[0]).outputs or [])[:own]
    outputs = [f"{olds.get(node, node)}" + ("" if at is None else f".{at}") for node, at in refs]
    outputs[: len(ports)] = [port.name or name for port, name in zip(ports, outputs, strict=False)]
    return _Names(nodes, outputs, own)


def _is_a_lets_value(node: Node) -> bool:
    """Whether a global function's let binds it, so that it goes by that variable's name."""
    is_bound = any(flow.let_value(use.user) is node for use in node.uses)
    return is_bound and flow.has_line(node) and node.owner is not None and not node.owner.owner


def _needs(node: Node) -> list[Node]:
    """A node's dependencies, without the bindings of a function that its result does not use."""
    if isinstance(node, Function):
        return [node.result] if node.result else []
    if node.op in tir.CALLS:
        return node.dependencies[1:]
    return [*node.dependencies, node.target] if node.target else for_record(node, node.dependencies)


def _obstacle(node: Node) -> str | None:
    """Why a node cannot be exported whatever its operands are, if that is so."""
    if flow.is_cut(node):
        return "the text is cut short"
    if node.kind in ("missing", "name"):
        return "the text does not define it"
    if node.kind not in _DATA_FLOW:
        return f"ONNX export has no `{node.kind}`"
    if node.target:
        return None if node.target.result else "its function is cut short"
    if node.kind == "call" and node.op not in tir.CALLS and not record_of(node.operator).onnx:
        return f"there is no converter for {shortened(node.op or 'this call')}"
    return None


def _recursive_calls(nodes: list[Node]) -> list[Node]:
    """The recursive calls among nodes in post-order. Too many calls to inline are an error."""
    sizes: dict[Node | None, int] = {}
    recursive = []
    for node in nodes:
        if isinstance(node, Function):
            sizes[node] = sum(1 + sizes.get(call.target, 0) for call in node.calls)
            if sizes[node] > _MOST_CALLS:
                raise LimitError(f"inlining {node} goes past the limit of an export's size")
        elif node.target and node.target not in sizes:
            recursive.append(node)
    return recursive


class _Export:
    """A builder's nodes with their ``inputs`` and ``outputs``, or else the ``obstacles``."""

    def __init__(self, main: Function, feed: Feed, names: _Names) -> None:
        self._live = dict.fromkeys(postorder([*main.params, main], _needs))
        given = (node.name for node in self._live if node.name)
        self.builder = OnnxBuilder({*names.nodes.values(), *names.outputs, *given})
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.notes: list[str] = []
        self._feed, self._names = feed, names.nodes
        self._tensor_names, self._layer_names = self.builder.names, UniqueNames()
        self._named: set[Any] = set()
        self._leaves: dict[Node, Any] = {}
        self._dims: dict[Any, Any] = {}  # For a function and a symbol, a tensor and its axis.
        self.obstacles = {node: why for node in self._live if (why := _obstacle(node))}
        if recursive := _recursive_calls([*self._live]):  # The interpreter would never end.
            self.obstacles |= dict.fromkeys(recursive, "ONNX export has no loops")
            return
        result = self._result_of(main)
        if not self.obstacles:
            self._add_outputs([*leaves(result)], names)
        if lifted := sum(each.name.startswith("meta[") for each in self.inputs):
            count = counted(lifted, "constant")
            self.notes.append(f"the text has no metadata, so {count} became inputs")

    def listed_obstacles(self) -> str:
        """A line for each reason, with its nodes."""
        by_reason = defaultdict(list)
        for node in filter(self.obstacles.__contains__, self._live | self.obstacles):
            by_reason[self.obstacles[node]].append(node)
        return "".join(f"\n  {comma_list(nodes, 200)}: {why}" for why, nodes in by_reason.items())

    def _result_of(self, main: Function) -> Any:
        """Run the program. A node that runs more than once has several values, and names none."""
        for param in main.params:  # Each is an input, in this order, even if nothing uses it.
            self._given(param)
        values: dict[Node, Any] = {}
        for step in interpret(main, self._given, symbolic=self._operator):
            node = step.node
            if node in values:  # It is written in one function, and used in another too.
                step.value = values[node]
            elif node in self._names and flow.has_line(node) and node.kind not in _UNNAMED:
                step.value = self._with_names(step.value, self._names[node])
            values[node] = step.value
            if isinstance(step.value, ir.Value) and isinstance(node.type, TensorType):
                for axis, dim in enumerate(node.type.shape):
                    self._dims.setdefault((node.parent, dim), (step.value, axis))
        result = flow.result_of(main, "it cannot be exported")
        result = result if flow.is_named(result) else flow.through_lets(result)
        if not self._is_tensors(values.get(result)) and not self.obstacles:
            self._refused(result, "an output must be a tensor")
        return values.get(result)

    def _add_outputs(self, values: list[Any], names: _Names) -> None:
        given = set[str]()
        for position, (value, name) in enumerate(zip(values, names.outputs, strict=True)):
            if position >= names.own and name in given:  # The model gives this tap by itself.
                continue
            is_ready = value.name == name and name not in given and value.producer() is not None
            self.outputs.append(output := value if is_ready else self._with_name(value, name))
            given.add(name)
            if output.name != name:
                self.notes.append(f"output {position} is called {output.name}, as {name} is taken")

    def _given(self, node: Node) -> Any:
        if node not in self._leaves:
            self._leaves[node] = self._leaf(node) if node in self._live else _dead(node)
        return self._leaves[node]

    def _leaf(self, node: Node) -> Any:
        """A weight, or an input if neither the text nor the params have it."""
        array = self._feed(node)
        array = node.value if array is None else array
        if array is not None and node.kind == "constant" and not flow.is_stored(node):
            return self.builder.value(array)
        if array is None and (literal := flow.literal_of(node)) is not None:
            try:
                return self._sizes(node, ast.parse(str(literal).replace("'", ""), mode="eval").body)
            except (*MISFITS, SyntaxError):
                return self._refused(node, "no tensor before it has the sizes of its symbols")
        name = self._tensor_names.fresh(self._names.get(node) or node.name or str(node))
        if isinstance(array, np.ndarray):
            return self.builder.initializer(array, name)
        if node.kind == "constant" and not isinstance(node.type, TensorType):
            why = "the text has no array or type for this weight; save it with live.exact_text"
            return self._refused(node, why)
        if not isinstance(node.type, TensorType) or not _is_plain(node.type):
            return self._refused(node, "an input must have the type of a tensor")
        self.inputs.append(value := _placeholder(node, node.type, name))
        return value

    def _sizes(self, node: Node, part: ast.expr) -> Any:
        """The tensor for a symbol of Relax, an expression of them or a list of those."""
        g = self.builder
        match part:
            case ast.List(items):
                return g.vector(*(self._sizes(node, each) for each in items))
            case ast.BinOp(a, sign, b):
                sides = [self._sizes(node, a), self._sizes(node, b)]
                return self._step(node, SIGNS[type(sign)], sides, {})
            case ast.Name(name):
                return g.dim(*self._dims[node.parent, name])
        return g.value(np.asarray(ast.literal_eval(part)))

    def _step(self, node: Node, op: str, operands: list[Any], attrs: dict[str, Any]) -> Any:
        """The value of a call that the text does not have, such as a step of a TIR function."""
        values = [*map(self.builder.value, operands)]
        call = op_call(op, [*map(_type_of, values)], Attributes(attrs), lambda _: None)
        return self._converted(node, call, values)

    def _converted(self, node: Node, call: OpCall, operands: list[Any]) -> Any:
        record = record_of(call.op)
        assert record.onnx, "or it would be an obstacle"
        call.type = call.type or (record.type_rule and record.type_rule(call))
        value = self._conformed(record.onnx(self.builder, call, *operands), node, call.type)
        _require_all_consulted(call)
        return value

    def _operator(self, node: Node, values: list[Any]) -> Any:
        """The value of an operator's call, for which its converter writes the nodes."""
        g, op, written = self.builder, node.operator or "", for_record(node, node.operands)
        if node not in self._live:
            return _dead(node)
        if not (record_of(op).onnx or node.op in tir.CALLS):
            return Stopped(node, self.obstacles[node])
        written = written[1:] if node.op in tir.CALLS else written
        operands = [
            value if self._is_tensors(value) else _stand_in(operand, operand.type)
            for operand, value in zip(written, values, strict=True)
        ]
        if None in operands:
            return first_stopped(tuple(values)) or self._refused(node, "it needs tensors")
        if not (_is_plain(node.type) or _is_shape(node)):
            return self._refused(node, f"the type of {op} is not known")
        pairs, first = zip(written, operands, strict=True), len(g.nodes)
        types = [_type_of(x) if _is_shape(each) else each.type for each, x in pairs]
        try:
            if node.op in tir.CALLS:
                value = tir.tir_value(node, operands, {}, partial(self._step, node), _type_of)
                value = self._conformed(value, node, node.type)
            else:
                call = typed_call(node, types)
                call.type = None if _is_shape(node) else node.type
                value = self._converted(node, call, operands)
                self._fold(call, operands, value)
        except OpaqueError as error:
            return self._refused(node, str(error))
        except UnknownError as error:
            return self._refused(
                node, f"the text does not give the {str(error) or 'attributes'} of {op}"
            )
        except MISFITS as error:
            why = (
                error if isinstance(error, ValueError) else "its attributes do not fit its operands"
            )
            return self._refused(node, f"{op}: {why}")
        for each in reversed(g.nodes[first:]):  # The last one gets the plain name.
            each.name = self._layer_names.fresh(node.span or op, ":")
        return value

    def _conformed(self, value: Any, node: Node, type_: Type | None) -> Any:
        """The value with the type that the text gives it, against which ONNX's own is held."""
        if isinstance(type_, TupleType):
            return tuple(
                self._conformed(v, node, t) for v, t in zip(value, type_.fields, strict=True)
            )
        assert isinstance(type_, TensorType)
        value = self.builder.cast(self.builder.value(value), type_.dtype)
        ours, theirs = named_shape(node, type_), value.shape
        if theirs is not None and contradict(_type_of(value), TensorType(ours, "?")):
            raise ValueError(f"ONNX would give it the shape {theirs}, but it is {type_}")
        pairs = zip(ours, ours if theirs is None else theirs, strict=True)
        value.shape = ir.Shape([b if isinstance(b, int) or a is None else a for a, b in pairs])
        return value

    def _fold(self, call: OpCall, operands: list[Any], value: Any) -> None:
        """Work out a small constant, since converters go by such values as a zero point's."""
        if not operands or isinstance(value, tuple) or not record_of(call.op).function:
            return
        known = self.builder.known
        if all(each in known and known[each].size <= SMALL for each in leaves(tuple(operands))):
            with suppress(*MISFITS, UnknownError, LimitError):
                known[value] = run_op(
                    call.op, mapped(known.__getitem__, tuple(operands)), call.attrs
                )

    def _refused(self, node: Node, why: str) -> Stopped:
        self.obstacles.setdefault(node, why)
        return Stopped(node, why)

    def _is_tensors(self, value: Any) -> bool:
        """Whether it is made of ONNX's values. Whatever stopped the interpreter is an obstacle."""
        if stopped := first_stopped(value):
            self._refused(stopped.node, stopped.reason)
        return all(isinstance(each, ir.Value) for each in leaves(value))

    def _with_names(self, value: Any, name: str) -> Any:
        if isinstance(value, tuple):
            return tuple(self._with_names(each, f"{name}.{at}") for at, each in enumerate(value))
        return self._with_name(value, name) if isinstance(value, ir.Value) else value

    def _with_name(self, value: Any, name: str) -> Any:
        """The value under a name; a copy of it, if it has one already."""
        if value in self._named or value.producer() is None:
            old, value = value, self.builder.Identity(value)
            if old in self.builder.known:
                self.builder.known[value] = self.builder.known[old]
        value.name = self._tensor_names.fresh(name, ":")
        self._named.add(value)
        return value


def _dead(node: Node) -> Stopped:
    return Stopped(node, "the result does not use it")


def _require_all_consulted(call: OpCall) -> None:
    """Refuse a call with an attribute that its converter never read, and so has ignored."""
    if call.attrs.is_partial:
        raise UnknownError
    for key, value in call.attrs.items():
        is_unset = value in (None, "", [], VOID) or value == call.defaults.get(key)
        if not (is_unset or key in call.consulted or key in _IN_THE_TYPE):
            raise ValueError(f"its converter does not handle {key}={shortened(repr(value))}")


def _is_plain(type_: Type | None) -> bool:
    """Whether it is made of tensors whose data types NumPy knows."""
    with suppress(TypeError):
        return all(
            isinstance(e, TensorType) and bool(numpy_dtype(e.dtype).name) for e in flattened(type_)
        )
    return False


def _is_shape(node: Node) -> bool:
    """Whether it is a shape or a number of Relax, for which ONNX has a tensor."""
    return str(node.type).startswith("R.Shape") or not (node.type or flow.literal_of(node) is None)


def _type_of(value: Any) -> Type:
    if isinstance(value, np.ndarray):
        return type_of(value)
    dims = (each if isinstance(each, int) else each.value for each in value.shape)
    return TensorType(tuple(dims), tvm_dtype(value.dtype.numpy()))


def _placeholder(node: Node, type_: TensorType, name: str) -> Any:
    return ir.val(name, ir.DataType.from_numpy(numpy_dtype(type_.dtype)), named_shape(node, type_))


def _stand_in(node: Node, type_: Type | None) -> Any:
    """A value for what was refused, so that the obstacles after it are found too."""
    if not _is_plain(type_):
        return None
    if isinstance(type_, TupleType):
        return tuple(_stand_in(node, each) for each in type_.fields)
    assert isinstance(type_, TensorType)
    return _placeholder(node, type_, f"{node}:{type_}")

"""Tying the debug executor's dump to the fused text.

The graph's nodes are the parameters, then a post-order walk from the result in which each call and
each constant makes one. Text cannot show whether two equal scalars are one constant or two, so only
calls are aligned by position; each is then confirmed by its kernel's hash and its types.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from relayidx.dump import Dump
from relayidx.errors import RelayIdxError, counted
from relayidx.graph.ports import flattened, through_tuples
from relayidx.ir.nodes import Call, Constant, Expr
from relayidx.ir.types import TupleType
from relayidx.ir.walk import postorder
from relayidx.runs.files import read_json, read_params
from relayidx.runs.recorded import Recorded, mismatch

TENSORS = "output_tensors.params"
_KEY = re.compile(r"____topo-index:(\d{1,9})____output-num:(\d{1,9})$")
_MARKERS = ("on_device",)  # Calls that make no node.


@dataclass(frozen=True, slots=True)
class _GraphNode:
    name: str
    op: str
    inputs: list[str]
    hash: str | None


def read_dump(dump: Dump, path: str) -> list[Recorded]:
    folder = _device_folder(path)
    graph = _read_graph(os.path.join(folder, "_tvmdbg_graph_dump.json"))
    times = _read_times(os.path.join(folder, "_tvmdbg_execution_trace.json"), len(graph))
    tied = _aligned(dump, graph, path)
    tensors = []
    for saved in read_params(os.path.join(folder, TENSORS)):
        found = _KEY.search(saved.key)
        position, field = map(int, found.groups()) if found else (len(graph), 0)
        if found and (position >= len(graph) or graph[position].name != saved.key[: found.start()]):
            raise RelayIdxError(f"the tensors and the graph in {folder} are of different runs")
        node = tied.get(position)
        is_tuple = node is not None and isinstance(dump.type_of(node), TupleType)
        time = times.get(position) if isinstance(node, Call) else None
        tensors.append(
            (position, field, Recorded(saved, node, field if is_tuple or field else None, time))
        )
    return [tensor for *_, tensor in sorted(tensors, key=lambda each: each[:2])]


def _device_folder(path: str) -> str:
    if not os.path.isdir(path):
        return os.path.dirname(path) or "."
    found = [path] if os.path.exists(os.path.join(path, TENSORS)) else []
    found = found or sorted(glob.glob(os.path.join(glob.escape(path), "_tvmdbg_device_*")))
    if len(found) != 1:
        holds = (
            f"{len(found)} dumps; name one of them" if found else f"no _tvmdbg_device_*/{TENSORS}"
        )
        raise RelayIdxError(f"{path} holds {holds}")
    return found[0]


def _read_graph(path: str) -> list[_GraphNode]:
    try:
        return [
            _GraphNode(
                str(n["name"]),
                str(n["op"]),
                list(map(str, n["inputs"])),
                n.get("attrs", {}).get("hash"),
            )
            for n in read_json(path)["nodes"]
        ]
    except (LookupError, TypeError, AttributeError):
        raise RelayIdxError(f"{path} is not the debug executor's graph") from None


def _read_times(path: str, count: int) -> dict[int, float]:
    """The trace has a begin and an end for each node; it says ns but counts microseconds."""
    if not os.path.exists(path):
        return {}
    try:
        stamps = [float(event["ts"]) for event in read_json(path)["traceEvents"]]
    except (LookupError, TypeError, ValueError):
        raise RelayIdxError(f"{path} is not the debug executor's trace") from None
    return (
        {i: stamps[2 * i + 1] - stamps[2 * i] for i in range(count)}
        if len(stamps) == 2 * count
        else {}
    )


def _aligned(dump: Dump, graph: list[_GraphNode], path: str) -> dict[int, Expr]:
    params, calls = dump.main.params, list(_calls(dump))
    if not is_fused(dump):
        raise RelayIdxError(
            f"{dump.source.name} is not fused, but a debug executor's dump belongs to the fused "
            "text: give that instead, or with --fused; relayidx.live.fused_text(lib) returns it"
        )
    kernels = [position for position, node in enumerate(graph) if node.op != "param"]
    if len(kernels) != len(calls):
        ours, theirs = counted(len(calls), "call"), counted(len(kernels), "kernel")
        raise mismatch(dump, path, f"it has {theirs}, and the text has {ours}")
    if kernels and kernels[0] < len(params):
        raise mismatch(dump, path, "it has fewer inputs")
    tied: dict[int, Expr] = {position: var.first for position, var in enumerate(params)}
    # A real input called p0 has the name of the first constant, so look past the inputs.
    constants = {n.name: i for i, n in enumerate(graph) if n.op == "param" and i >= len(params)}
    for position, call in zip(kernels, calls, strict=True):
        node, function = graph[position], dump.function_of(call)
        expected = dump.attrs_of(function).get("hash") if function else None
        if node.hash and expected and node.hash != expected:
            raise mismatch(
                dump, path, f"the kernel {node.name} is not what {dump.describe(call)} calls"
            )
        tied[position] = call
        fields = through_tuples(dump, call.args)
        operands = [operand for operand, kind in fields for _ in flattened(kind)]
        for name, operand in zip(node.inputs, operands, strict=False):
            if (
                len(operands) == len(node.inputs)
                and isinstance(operand, Constant)
                and name in constants
            ):
                tied.setdefault(constants[name], operand)
    return tied


def _calls(dump: Dump) -> Iterator[Call]:
    def operands(node: Expr) -> tuple[Expr, ...]:
        return (
            node.args
            if isinstance(node, Call)
            else dump.dependencies(node)
            if node.kind != "function"
            else ()
        )

    body = dump.main.body
    starts = [*(let.value for let in body.lets), *filter(None, [body.result])]
    return (n for n in postorder(starts, operands) if isinstance(n, Call) and n.op not in _MARKERS)


def is_fused(dump: Dump) -> bool:
    """Whether the main function calls only kernels, and no operator directly."""
    return all(
        dump.function_of(c) or dump.symbol_of(c) or c.op == "device_copy" for c in _calls(dump)
    )

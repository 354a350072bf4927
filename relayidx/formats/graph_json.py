"""The graph executor's JSON, alone or in a tvmc archive."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO

from relayidx import limits
from relayidx.errors import LimitError, Note, RelayIdxError, counted, shortened
from relayidx.formats.result import Signature
from relayidx.graph.ports import Port
from relayidx.tensors import StoredTensor, TensorStream


def read(text: str | bytes, name: str) -> Signature:
    try:
        return _signature(json.loads(text))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        why = shortened(f"{type(error).__name__}: {error}", 120)
        raise RelayIdxError(f"{name} is damaged, or is not TVM's graph JSON ({why})") from None


def _signature(graph: Any) -> Signature:
    nodes, rows = graph["nodes"], graph["node_row_ptr"]
    shapes, dtypes = graph["attrs"]["shape"][1], graph["attrs"]["dltype"][1]

    def port(name: str | None, node: int, field: int) -> Port:
        # By entry, not by node: TVM's own get_output_info forgets this after a split.
        if node < 0 or not 0 <= field < rows[node + 1] - rows[node]:
            raise IndexError(f"node {node} has no output {field}")
        entry = rows[node] + field
        shape = tuple(None if dim < 0 else int(dim) for dim in shapes[entry])
        return Port(name, str(dtypes[entry]), shape)

    inputs = [port(str(nodes[node]["name"]), node, 0) for node in graph["arg_nodes"]]
    return Signature("graph-json", inputs, [port(None, *head[:2]) for head in graph["heads"]])


def read_archive(stream: BinaryIO, name: str) -> Signature:
    """Read in place; nothing is extracted."""
    import lzma
    import tarfile
    import zlib

    try:
        with tarfile.open(fileobj=stream) as archive:
            members = {each.name.removeprefix("./"): each for each in archive if each.isfile()}
            graph, params = (
                m and archive.extractfile(m) for m in map(members.get, ("mod.json", "mod.params"))
            )
            if not graph:
                raise RelayIdxError(
                    f"{name} has no mod.json, so it is not a tvmc archive for the graph executor"
                )
            if members["mod.json"].size > limits.TEXT_BYTES:
                raise LimitError(
                    f"mod.json in {name} is past the limit of {limits.TEXT_BYTES >> 20} MiB"
                )
            found = replace(read(graph.read(), f"mod.json in {name}"), format="tvmc")
            if not params:
                return found
            return with_weights(found, TensorStream(params, f"mod.params in {name}").params())
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        why = shortened(str(error), 120)
        raise RelayIdxError(f"{name} is damaged, or is not a tvmc archive ({why})") from None


def with_weights(found: Signature, weights: Mapping[str, StoredTensor]) -> Signature:
    """Mark the inputs that a params file holds."""
    if found.format == "relay":  # The printer puts a v before a name that starts oddly.
        weights = {
            n if n[:1].isascii() and n[:1].isalpha() else f"v{n}": t for n, t in weights.items()
        }
    # Bound weights are called p0, p1, … and come last; a real input may be called p0 too.
    last = {port.name: position for position, port in enumerate(found.inputs)}
    inputs = []
    for position, port in enumerate(found.inputs):
        stored = weights.get(port.name or "") if last[port.name] == position else None
        if (
            stored
            and port.shape is not None
            and None not in port.shape
            and stored.shape != port.shape
        ):
            raise RelayIdxError(
                f"the params are another model's: {shortened(port.name or '')} is {stored.shape} "
                f"there and {port.shape} here"
            )
        inputs.append(replace(port, is_weight=stored is not None))
    strays = len(weights.keys() - last.keys())
    notes = [
        Note(None, f"the params hold {counted(strays, 'tensor')} that no input is named after")
    ]
    return replace(found, inputs=inputs, notes=found.notes + (notes if strays else []))

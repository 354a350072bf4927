"""The graphs other than Relay that ``args`` and ``users`` can walk."""

from __future__ import annotations

from relayidx.formats.graph_json import ExecutorGraph
from relayidx.formats.torch_graph import TorchGraph
from relayidx.text.repairs.foreign import GRAPH_JSON, ForeignText


def foreign_graph(text: ForeignText) -> ExecutorGraph | TorchGraph:
    if text.format == GRAPH_JSON:
        return ExecutorGraph(text.source, text.notes)
    return TorchGraph(text.source, text.notes)

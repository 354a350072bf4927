"""A module with other values in its weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from relayidx.graph.module import Module, graph_of
from relayidx.graph.node import Graph
from relayidx.ops.arrays import Array


def with_weights(module: Module, change: Callable[[Array], Array]) -> Module:
    """A copy in which every tensor of the metadata has had the ``change``, be it used or not."""
    listing = graph_of(module).listing
    metadata = listing.metadata and listing.metadata.with_tensors(change)
    return Module(Graph(replace(listing, metadata=metadata)))

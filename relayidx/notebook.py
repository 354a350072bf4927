"""Jupyter looks for a picture on the object itself. The graph knows nothing of drawing, so the
package adds the method from here."""

from __future__ import annotations

from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module


def _repr_svg_(module: Module) -> str | None:
    """Without Graphviz, or for a large graph, Jupyter falls back to ``repr``."""
    from relayidx.view import render

    try:
        return render(module, "svg")
    except RelayIdxError:
        return None


setattr(Module, _repr_svg_.__name__, _repr_svg_)

"""Pictures whose numbers are those of the dump: DOT, SVG, or one self-contained page."""

from __future__ import annotations

from relayidx.graph.module import Module, Reference, mentioned
from relayidx.interpret.inference import typed
from relayidx.view.dot import MOST_BOXES, as_dot, laid_out, too_large
from relayidx.view.overlays import Overlay
from relayidx.view.page import as_page
from relayidx.view.picture import Picture


def render(
    module: Module,
    form: str,
    *,
    around: Reference | None = None,
    depth: int = 3,
    overlay: Overlay | None = None,
) -> str:
    """``form`` is dot, svg or html. With an overlay, ``module`` has its types already."""
    if form != "dot" and around is None and len(module.indices) > 2 * MOST_BOXES:
        raise too_large(len(module.indices))  # At once; a function's number may need no box.
    module = module if overlay else typed(module)
    picture = Picture(module, overlay or Overlay())
    if around is not None:
        picture.keep_near(mentioned(module, around), depth)
    if form == "dot":
        return as_dot(picture)
    svg = laid_out(picture)
    return svg if form == "svg" else as_page(picture, svg)

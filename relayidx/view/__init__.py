"""Pictures whose numbers are those of the dump: DOT, SVG, or one self-contained page."""

from __future__ import annotations

from relayidx.module import Module, Reference
from relayidx.view.dot import as_dot, laid_out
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
    """``form`` is dot, svg or html."""
    picture = Picture(module._dump, overlay or Overlay())
    if around is not None:
        picture.keep_near(module._find(around), depth)
    if form == "dot":
        return as_dot(picture)
    svg = laid_out(picture)
    return svg if form == "svg" else as_page(picture, svg)

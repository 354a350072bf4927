"""Pictures whose numbers are those of the dump: DOT, SVG, or one self-contained page."""

from __future__ import annotations

from relayidx.graph import flow
from relayidx.graph.module import Module, Reference, mentioned
from relayidx.graph.node import Function
from relayidx.interpret.inference import typed
from relayidx.view.dot import Dot
from relayidx.view.layout import MOST_BOXES, effort_for, laid_out, too_large
from relayidx.view.overlays import Overlay
from relayidx.view.page import as_page
from relayidx.view.picture import Frame, Picture


def render(
    module: Module,
    form: str,
    *,
    around: Reference | None = None,
    depth: int = 3,
    overlay: Overlay | None = None,
    opened: bool = False,
) -> str:
    """A picture of a module, as text.

    ``form`` is dot, svg or html. With an overlay, ``module`` has its types already.

    A page has the body of every function. A still picture has that only if it is ``opened``.
    """
    if form != "dot" and around is None and len(module.indices) > 4 * MOST_BOXES:
        raise too_large(len(module.indices))  # At once; most may be in small bodies.
    module = module if overlay else typed(module)
    picture = Picture(module, overlay or Overlay(module))
    if around is not None:
        picture.keep_near(mentioned(module, around), depth)
    if form == "html":
        return as_page(picture)
    drawings = {f: each for f, each in picture.drawings().items() if opened or _is_open(picture, f)}
    if form == "dot":
        return Dot(picture).of(drawings)
    return laid_out([Dot(picture).of(drawings, effort_for(drawings.values()))])[0]


def _is_open(picture: Picture, frame: Frame) -> bool:
    """Whether the label of one call cannot stand for it."""
    if not isinstance(frame, Function) or not flow.only_call(frame):
        return True
    around = picture.boxes_around(picture.centre) if picture.centre else ()
    return frame is picture.centre or any(picture.wiring.frames[box] is frame for box in around)

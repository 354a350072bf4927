"""A picture as DOT, and Graphviz's layout of it within limits that keep it from taking minutes."""

from __future__ import annotations

import html
import io
import re
import shutil
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import redirect_stderr

from relayidx.errors import LimitError, RelayIdxError
from relayidx.graph.node import Node
from relayidx.ir.walk import postorder
from relayidx.view.labels import operator_of, operators_in, shape_of
from relayidx.view.overlays import Mark
from relayidx.view.picture import Diagram, Frame, Picture
from relayidx.words import shortened, with_both_ends

_THOROUGH = "nslimit=8 mclimit=0.5"
_WIDTH, _MOST_WIDTH = 48, 56  # A box's list of operators is wrapped, and any other line is cut.
_LONGEST_WORD = 29  # What a box has left for a kernel's name, after its time and its share.
_INPUT_FILL = "#e3eefc"
_PREAMBLE = """\
digraph relay {
  graph [fontname=Helvetica fontsize=11 labeljust=l nodesep=0.3 ranksep=0.28]
  node [fontname=Helvetica fontsize=12 shape=box style="rounded,filled" color="#737e8b"
        margin="0.16,0.05" height=0.3]
  edge [fontname=Helvetica fontsize=10 color="#737e8b" arrowsize=0.6]"""
_CHANGED_ARROWS: dict[str | None, str] = {
    "old": ' class="old" style=dashed label=" old"',
    "new": ' class="new" penwidth=2.2 label=" new"',
}
MOST_BOXES = 2000
_MOST_CROSSED_RANKS = 25_000  # Graphviz adds a hidden node for each rank that an arrow passes.
_HASTY = "nslimit=1 mclimit=0.1 splines=line"
_TIMEOUT_SECONDS = 120


def as_dot(picture: Picture, drawings: dict[Frame, Diagram], effort: str = _THOROUGH) -> str:
    """One graph of these drawings. With several, each function's is a cluster."""
    lines = [_PREAMBLE, f"  graph [{effort}]"]
    for frame, drawing in drawings.items():
        if frame and len(drawings) > 1:
            title = _cell(f"{picture.name_of(frame)}  {_operator(picture, frame)}")
            lines.append(f"  subgraph cluster_{picture.ids[frame]} {{ label=<{title}>")
            lines.append('  style="rounded,filled" color="#c9d1da" fillcolor="#f3f5f8"')
            lines += [*_lines(picture, frame, drawing), "  }"]
        else:
            lines += _lines(picture, frame, drawing)
    return "\n".join([*lines, "}\n"])


def _box_id(picture: Picture, node: Node, frame: Frame) -> str:
    if picture.wiring.frames[node] is frame:
        return picture.ids[node]
    return f"{picture.ids[node]}_in_{picture.frame_id(frame)}"


def _lines(picture: Picture, frame: Frame, drawing: Diagram) -> Iterator[str]:
    trunk = _trunk(drawing)
    for node in drawing.boxes:
        group = " group=trunk" if node in trunk else ""
        yield f"  {picture.ids[node]} [{_box(picture, node)}{group}]"
    for node in drawing.visitors:
        name, text = _box_id(picture, node, frame), _cell(picture.name_of(node))
        yield f'  {name} [id="{name}" shape=plain style="" label=<<i>{text}</i>>]'
    for arrow in drawing.arrows:
        ends = " -> ".join(_box_id(picture, node, frame) for node in (arrow.source, arrow.head))
        plain = "" if arrow.head is arrow.user else " style=dotted"
        style = _CHANGED_ARROWS.get(arrow.change, plain)
        style += " weight=20" if trunk.get(arrow.head) is arrow.source else ""
        yield f'  {ends} [id="{picture.arrow_id(arrow)}"{style}]'


def _box(picture: Picture, node: Node) -> str:
    mark = picture.marks.get(node)
    css, fill = ("plain", "#ffffff") if operator_of(node) else ("input", _INPUT_FILL)
    css, fill = (mark.css, mark.fill) if mark else (css, fill)
    links = picture.folded_into(node) if node.name is None else []
    names = (picture.name_of(link.node) for link in links)
    folded = re.sub(r'meta\[relay.Constant]|metadata\["[\w.]+"]', "const", ", ".join(names))
    passed = ", ".join(dict.fromkeys(picture.name_of(e.node) for e in picture.arguments[node]))
    remarks = map(picture.text_of, picture.overlay.remarks.get(node, [])[:3])
    operators = ", ".join(operators_in(node, picture.name_of))
    details = [
        *textwrap.wrap(operators, _WIDTH, max_lines=3, placeholder=" ..."),
        f"from {passed}" if passed and node.name is not None else "",
        shape_of(node),
        folded,
        *(line for remark in remarks for line in _brief(remark)),
    ]
    small = "".join(f'<br/><font point-size="10">{_cell(text)}</font>' for text in details if text)
    title = f"<b>{_cell(picture.name_of(node))}</b>  {_cell(_operator(picture, node))}"
    style = ' style="rounded,filled,dashed"' if mark is Mark.UNRECORDED else ""
    style += " peripheries=2" if picture.body_of(node) else ""
    label = f"{mark.sign + ' ' if mark else ''}{title}{small}"
    return f'id="{picture.ids[node]}" class="{css}" fillcolor="{fill}"{style} label=<{label}>'


def _operator(picture: Picture, node: Node) -> str:
    """What a box says after its name, unless the name says it already."""
    operator = operator_of(node, picture.name_of)
    return "" if operator == str(node) else operator


def _trunk(drawing: Diagram) -> dict[Node, Node | None]:
    """The longest path of a drawing, as a map from each box to the one before.

    Unless it is held straight, side branches push a deep model into a diagonal.
    """
    depths, before = dict.fromkeys(drawing.boxes, 0), dict[Node, Node]()
    for tail, head, *_ in drawing.arrows:  # They are in the order of their users.
        if depths.get(tail, -1) >= depths[head]:
            depths[head], before[head] = depths[tail] + 1, tail
    trunk, box = {}, max(depths, key=depths.__getitem__, default=None)
    while box and box not in trunk:  # A damaged text may have a cycle.
        trunk[box] = before.get(box)
        box = trunk[box]
    return trunk


def _brief(remark: str) -> list[str]:
    """A remark in lines that fit a box. A long change has what it leads to on a second line.

    A line is cut between words, as half a number reads as another.
    """
    remark = " ".join(with_both_ends(word, _LONGEST_WORD) for word in remark.split())
    lines = re.split(" (?=-> )", remark, maxsplit=1) if len(remark) > _MOST_WIDTH else [remark]
    return [
        textwrap.shorten(line, _MOST_WIDTH, placeholder=" ...", break_long_words=False)
        for line in lines
    ]


def _cell(text: str) -> str:
    shown = html.escape(with_both_ends(text, _MOST_WIDTH))
    return shown.replace("\\", "\\\\").replace("]", "&#93;")


def effort_for(drawings: Iterable[Diagram]) -> str:
    """Graphviz's settings for drawings that are laid out together, unless they are too large."""
    sizes = [(len(each.boxes), _crossed_ranks(each)) for each in drawings]
    boxes, crossed = map(sum, zip(*sizes, strict=True))
    if boxes > MOST_BOXES or crossed > _MOST_CROSSED_RANKS:
        raise too_large(boxes)
    return _HASTY if crossed > _MOST_CROSSED_RANKS / 5 else _THOROUGH


def too_large(count: int) -> LimitError:
    return LimitError(
        f"this graph of {count:,} nodes is too large or too tangled to lay out; "
        "draw a part with --around NODE --depth 3, or write .dot"
    )


def _crossed_ranks(drawing: Diagram) -> int:
    """About how many rows the arrows pass, with each box as low as its users allow."""
    tails, heights = defaultdict(list), dict.fromkeys([*drawing.boxes, *drawing.visitors], 0)
    for arrow in drawing.arrows:
        tails[arrow.head].append(arrow.source)
    for node in reversed(list(postorder(drawing.boxes, tails.__getitem__))):
        for tail in tails[node]:
            heights[tail] = max(heights[tail], heights[node] + 1)
    return sum(abs(heights[arrow.source] - heights[arrow.head]) for arrow in drawing.arrows)


def as_svgs(picture: Picture, graphs: list[dict[Frame, Diagram]]) -> list[str]:
    """The SVG of each graph of drawings, without Graphviz's comments and tooltips."""
    dots = [as_dot(picture, drawings, effort_for(drawings.values())) for drawings in graphs]
    bare = re.sub(r"(?s)<!--.*?-->\n|<title>.*?</title>\n", "", _graphviz(dots))
    return re.findall(r"(?s)<svg.*?</svg>\n", bare)


def _graphviz(dots: list[str]) -> str:
    """The SVGs as one text, from pygraphviz if that is installed and else from ``dot``."""
    try:
        import pygraphviz
    except ImportError:
        return _installed_dot("".join(dots))
    try:
        with redirect_stderr(io.StringIO()):  # It warns of sizes that have been vetted.
            graphs = (pygraphviz.AGraph(string=dot) for dot in dots)
            return "".join(graph.draw(format="svg", prog="dot").decode() for graph in graphs)
    except (OSError, ValueError, RuntimeError) as error:
        raise RelayIdxError(f"Graphviz failed: {shortened(str(error), 200)}") from None


def _installed_dot(dot: str) -> str:
    program = shutil.which("dot")
    if program is None:
        raise RelayIdxError(
            "laying out a graph needs Graphviz: install `dot`, or in a clone of relayidx "
            'run pip install ".[view]"; .dot output needs neither'
        )
    try:
        done = subprocess.run(
            [program, "-Tsvg"], input=dot.encode(), capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise LimitError("Graphviz takes too long; draw a part with --around NODE") from None
    if done.returncode or b"<svg" not in done.stdout:
        why = shortened(done.stderr.decode(errors="replace"), 200)
        raise RelayIdxError(f"Graphviz failed: {why}")
    return done.stdout.decode()

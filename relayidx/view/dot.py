"""A picture as DOT, and Graphviz's layout of it."""

from __future__ import annotations

import html
import io
import re
import shutil
import subprocess
from collections import defaultdict
from contextlib import redirect_stderr

from relayidx.errors import LimitError, RelayIdxError, shortened
from relayidx.graph import flow
from relayidx.graph.node import Function, Node
from relayidx.ir.walk import Steps, postorder, run
from relayidx.view.picture import Box, Picture

MOST_BOXES = 2000
_MOST_CROSSED_RANKS = 25_000  # Graphviz adds a hidden node for each rank that an arrow passes.
_THOROUGH = "nslimit=8 mclimit=0.5"
_HASTY = "nslimit=1 mclimit=0.1 splines=line"
_TIMEOUT_SECONDS = 120
_FILLS = {
    "plain": "#ffffff",
    "input": "#e3eefc",
    "first": "#ff9d8f",
    "bad": "#ffe0db",
    "changed": "#ffeaa7",
    "removed": "#ffe0db",
    "added": "#cdf2d4",
}
_PREAMBLE = """\
digraph relay {
  graph [fontname=Helvetica fontsize=11 labeljust=l nodesep=0.3 ranksep=0.28]
  node [fontname=Helvetica fontsize=12 shape=box style="rounded,filled" color="#8b95a1"
        margin="0.16,0.05" height=0.3]
  edge [color="#8b95a1" arrowsize=0.6]"""


def identifiers(picture: Picture) -> dict[Node, str]:
    """Made-up names, so that nothing of the user's is ever syntax. A group has its function's."""
    return {
        node: f"n{n}" for n, node in enumerate(dict.fromkeys([*picture.boxes, *picture.groups()]))
    }


def as_dot(picture: Picture, effort: str = _THOROUGH) -> str:
    ids = identifiers(picture)
    lines = [_PREAMBLE, f"  graph [{effort}]"]
    boxes: dict[Function | None, list[Box]] = defaultdict(list)
    inner: dict[Function | None, list[Function]] = defaultdict(list)
    for box in picture.boxes.values():
        boxes[box.group].append(box)
    for group in picture.groups():
        inner[picture.group_of(group)].append(group)

    def write(group: Function | None) -> Steps:
        lines.extend(
            f"  {ids[box.node]} [{_attributes(picture, box, ids[box.node])}]"
            for box in boxes[group]
        )
        for each in inner[group]:
            title = _cell(f"{each} = fn" if each.parent else str(each))
            lines.append(
                f'  subgraph cluster_{ids[each]} {{ id="group-{ids[each]}" label=<{title}>'
            )
            lines.append('  style="rounded,filled" color="#c9d1da" fillcolor="#f3f5f8" margin=8')
            yield write(each)
            lines.append("  }")

    run(write(None))
    for node, box in picture.boxes.items():
        for source in box.sources:
            style = " style=dashed" if isinstance(source, Function) else ""
            lines.append(f'  {ids[source]} -> {ids[node]} [id="{ids[source]}-{ids[node]}"{style}]')
    return "\n".join([*lines, "}\n"])


def _attributes(picture: Picture, box: Box, name: str) -> str:
    node = box.node
    mark = picture.overlay.marks.get(node) or ("plain" if flow.has_line(node) else "input")
    folded = ", ".join(str(each).replace("meta[relay.Constant]", "const") for each in box.folded)
    details = [box.shape, folded, *picture.overlay.remarks.get(node, [])[:3]]
    small = "".join(f'<br/><font point-size="10">{_cell(text)}</font>' for text in details if text)
    title = f"+ {node}" if box.is_added else str(node)
    lead = "" if _ends_a_block(picture, node) else f"<b>{_cell(title)}</b>  "
    label = f"{lead}{_cell(box.operator)}{small}"
    return f'id="{name}" class="{mark}" fillcolor="{_FILLS[mark]}" label=<{label}>'


def _ends_a_block(picture: Picture, node: Node) -> bool:
    """Such a node has no name of its own, and its place in the picture says what it is."""
    owner = node.owner
    is_unnamed = node.index is None and flow.has_line(node) and owner is not picture.main
    return is_unnamed and any(use.user is owner and use.position is None for use in node.uses)


def _cell(text: str) -> str:
    return html.escape(shortened(text, 56)).replace("\\", "\\\\").replace("]", "&#93;")


def laid_out(picture: Picture) -> str:
    crossed = _crossed_ranks(picture)
    if len(picture.boxes) > MOST_BOXES or crossed > _MOST_CROSSED_RANKS:
        raise too_large(len(picture.boxes))
    effort = _HASTY if crossed > _MOST_CROSSED_RANKS / 5 else _THOROUGH
    svg = _graphviz(as_dot(picture, effort))
    svg = svg[svg.index("<svg") :]
    return re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg, flags=re.DOTALL)


def too_large(count: int) -> LimitError:
    return LimitError(
        f"this graph of {count:,} nodes is too large or too tangled to lay out; "
        "draw a part with --around %13 --depth 3, or write .dot"
    )


def _crossed_ranks(picture: Picture) -> int:
    """About how many rows the arrows pass, with each box as low as its users allow."""
    boxes = picture.boxes
    heights = dict.fromkeys(boxes, 0)
    for node in reversed(list(postorder(boxes, lambda each: boxes[each].sources))):
        for source in boxes[node].sources:
            heights[source] = max(heights[source], heights[node] + 1)
    return sum(abs(heights[s] - heights[node]) for node, box in boxes.items() for s in box.sources)


def _graphviz(dot: str) -> str:
    try:
        import pygraphviz
    except ImportError:
        return _installed_dot(dot)
    try:
        with redirect_stderr(io.StringIO()):  # It warns of sizes that have been vetted.
            return str(pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode())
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
        raise LimitError("Graphviz takes too long; draw a part with --around %13") from None
    if done.returncode or b"<svg" not in done.stdout:
        raise RelayIdxError(
            f"Graphviz failed: {shortened(done.stderr.decode(errors='replace'), 200)}"
        )
    return done.stdout.decode()

"""The page: the graph beside the text, in one file that needs no network."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from relayidx.formats.export import to_json
from relayidx.graph import flow
from relayidx.graph.module import graph_of
from relayidx.graph.node import Node
from relayidx.text.highlight import tokens
from relayidx.text.printer import Printer
from relayidx.view.dot import identifiers
from relayidx.view.overlays import MEANINGS
from relayidx.view.picture import Box, Picture


def as_page(picture: Picture, svg: str) -> str:
    ids = identifiers(picture)
    records = [_record(picture, node, ids) for node in ids]
    marks = dict.fromkeys(picture.overlay.marks.values())
    legend = [f"<span>{html.escape(line)}</span>" for line in picture.overlay.headlines]
    legend += [
        f'<span class="key {mark}">{MEANINGS[mark]}</span>' for mark in MEANINGS if mark in marks
    ]
    return Template(_asset("page.html")).substitute(
        title=html.escape(os.path.basename(picture.module.name)),
        legend="".join(legend),
        style=_asset("page.css"),
        script=_asset("page.js"),
        graph=svg,
        text=_listing(picture, ids),
        nodes=to_json(records).replace("<", "\\u003c"),  # Nothing in it can end its script tag.
    )


def _asset(name: str) -> str:
    return files("relayidx.view").joinpath(name).read_text(encoding="utf-8")


def _record(picture: Picture, node: Node, ids: dict[Node, str]) -> dict[str, Any]:
    box = picture.boxes.get(node) or Box(node, None)
    callee = None if node.op else flow.callee_of(node)

    def links(nodes: Iterable[Node]) -> list[dict[str, str | None]]:
        whose = " (other text)" if box.is_added else ""
        return [{"name": f"{n}{whose}", "id": ids.get(flow.let_value(n) or n)} for n in nodes]

    return {
        "id": ids[node],
        "name": f"+{node}" if box.is_added else str(node),
        "op": box.operator,
        "type": str(node.type or ""),
        "span": node.span,
        "line": None if box.is_added else node.line,
        "args": links([*filter(None, [callee]), *flow.shown_operands(node)]),
        "users": links(flow.in_index_order(flow.consumers(node))),
        "attrs": node.attrs,
        "remarks": picture.overlay.remarks.get(node, []),
        "mark": picture.overlay.marks.get(node),
    }


def _listing(picture: Picture, ids: dict[Node, str]) -> str:
    graph = graph_of(picture.module)
    printer = Printer(graph.listing).write()
    owners = {line: graph.node(e) for e, line in printer.starts.items() if graph.node(e) in ids}
    rows = []
    for number, line in enumerate(printer.lines):
        node = owners.get(number)
        if node or not picture.is_partial:
            words = "".join(
                html.escape(word)
                if style == "plain"
                else f'<span class="{style}">{html.escape(word)}</span>'
                for _, style, word in tokens(line)
            )
            where = (
                f' id="line-{ids[node]}" class="{picture.overlay.marks.get(node, "")}"'
                if node
                else ""
            )
            rows.append(f"<div{where}>{words or ' '}</div>")
    return "".join(rows)

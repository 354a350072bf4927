"""The page: the graph beside the text, in one file that needs no network."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from relayidx.formats.export import to_json
from relayidx.ir.nodes import Expr
from relayidx.ir.walk import inputs_of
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
        title=html.escape(os.path.basename(picture.dump.source.name)),
        legend="".join(legend),
        style=_asset("page.css"),
        script=_asset("page.js"),
        graph=svg,
        text=_listing(picture, ids),
        nodes=to_json(records).replace("<", "\\u003c"),  # Nothing in it can end its script tag.
    )


def _asset(name: str) -> str:
    return files("relayidx.view").joinpath(name).read_text(encoding="utf-8")


def _record(picture: Picture, node: Expr, ids: dict[Expr, str]) -> dict[str, Any]:
    box = picture.boxes.get(node) or Box(node, picture.dump, None)
    dump = box.dump

    def links(nodes: Iterable[Expr]) -> list[dict[str, str | None]]:
        whose = "" if dump is picture.dump else " (other text)"
        return [
            {"name": dump.describe(n) + whose, "id": ids.get(dump.let_values.get(n, n))}
            for n in nodes
        ]

    name = dump.describe(node)
    return {
        "id": ids[node],
        "name": name if dump is picture.dump else f"+{name}",
        "op": box.operator,
        "type": str(dump.type_of(node) or ""),
        "span": dump.span_of(node),
        "line": dump.line_of(node) if dump is picture.dump else None,
        "args": links(node.operands if getattr(node, "op", None) else inputs_of(node)),
        "users": links(sorted(dump.consumers(node), key=dump.order)),
        "attrs": dump.attrs_of(node),
        "remarks": picture.overlay.remarks.get(node, []),
        "mark": picture.overlay.marks.get(node),
    }


def _listing(picture: Picture, ids: dict[Expr, str]) -> str:
    dump = picture.dump
    printer = Printer(dump.numbering).write(dump.program)
    owners = {line: node for node, line in printer.starts.items() if node in ids}
    rows = []
    for number, line in enumerate(printer.lines):
        node = owners.get(number)
        if node or not picture.is_partial:
            words = "".join(
                html.escape(word)
                if kind == "plain"
                else f'<span class="{kind}">{html.escape(word)}</span>'
                for _, kind, word in tokens(line)
            )
            where = (
                f' id="line-{ids[node]}" class="{picture.overlay.marks.get(node, "")}"'
                if node
                else ""
            )
            rows.append(f"<div{where}>{words or ' '}</div>")
    return "".join(rows)

"""The page: the graph beside the text, in one file that needs no network."""

from __future__ import annotations

import html
import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from string import Template
from typing import Any

from relayidx.graph import flow
from relayidx.graph.node import Function, Node
from relayidx.graph.records import plain
from relayidx.text.highlight import tokens
from relayidx.view.dot import as_svgs
from relayidx.view.labels import operator_of, operators_in
from relayidx.view.mentions import Block, Line, Lines, Mention, written_name
from relayidx.view.overlays import NEW, RANKED, Evidence, ListItem, Mark, Words
from relayidx.view.picture import Picture
from relayidx.view.wiring import Link, returned_by, value_of

_SCRIPTS = ("camera", "evidence", "panels", "page", "address", "search", "controls")
_COLUMNS = 88  # What the text pane holds in a window of 1280 pixels.
_DETAIL_COLUMNS = 40  # The same for the details.


def as_page(picture: Picture) -> str:
    """The HTML of a picture."""
    page = _Page(picture)
    return Template(_asset("page.html")).substitute(
        title=html.escape(os.path.basename(picture.module.name)),
        legend="".join(page.legend()),
        style=_asset("page.css"),
        script="".join(_asset(f"{name}.js") for name in _SCRIPTS),
        drawings="".join(page.drawings()),
        text="".join(page.listing(lambda lines: lines.pretty(_COLUMNS))),
        tvm_text="".join(page.listing(Lines.printed)),
        # Nothing in the data can end its script tag.
        data=json.dumps(plain(page.data())).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files("relayidx.view").joinpath(name).read_text(encoding="utf-8")


class _Page:
    """The parts of a picture's page: its drawings, its legend, its listings and its data."""

    def __init__(self, picture: Picture) -> None:
        self._picture, self._overlay = picture, picture.overlay
        self._ids = {node: picture.ids[node] for node in picture.nodes}
        self._drawings = picture.drawings()
        self._arrows: dict[Node, list[str]] = defaultdict(list)
        for arrow in (arrow for drawing in self._drawings.values() for arrow in drawing.arrows):
            for node in {arrow.source, arrow.user}:
                self._arrows[node].append(picture.arrow_id(arrow))
        self._now = {ours: theirs for theirs, ours in self._overlay.paired.items()}
        self._ours = Lines(picture.module, self._our_mention)
        self._theirs = self._overlay.other and Lines(self._overlay.other, self._their_mention)

    def _id_of(self, node: Node) -> str | None:
        """The id for a node of either file, or for a let's name; None if it is not on the page."""
        paired = self._overlay.paired
        value = value_of(paired.get(node, node))
        return self._ids.get(paired.get(value, value))

    def _our_mention(self, node: Node, text: str) -> Mention | str:
        return Mention(node, text) if self._id_of(node) else text

    def _their_mention(self, node: Node, text: str) -> Mention | str:
        """A name in a line of a diff's other file, as this page has it unless it was renamed."""
        ours, main = self._overlay.paired.get(node), self._picture.wiring.main
        if ours and (flow.is_global(node) or (main and ours in main.params)):
            name = text if str(ours) == str(node) else NEW + text
        elif flow.is_relax(node):
            name = written_name(ours) if ours else NEW + text
        else:
            name = self._picture.name_of(node)
        return self._our_mention(node, name)

    def drawings(self) -> Iterator[str]:
        svgs = as_svgs(self._picture, [{frame: each} for frame, each in self._drawings.items()])
        for frame, svg in zip(self._drawings, svgs, strict=True):
            yield f'<div class="drawing" id="frame-{self._picture.frame_id(frame)}">{svg}</div>'

    def legend(self) -> Iterator[str]:
        headlines = self._overlay.headlines
        if centre := self._picture.centre:
            counts = "; the counts that follow are of the whole model" if headlines else ""
            headlines = [["this page is partial: it has what is near ", centre, counts], *headlines]
        yield from (f"<span>{''.join(map(self._html, words))}.</span>" for words in headlines)
        used = set(self._overlay.marks.values())
        for mark in (each for each in Mark if each in used):
            yield f'<span class="key {mark.css}">{mark.sign} {mark.meaning}</span>'

    def _html(self, word: str | Node) -> str:
        text = html.escape(self._picture.text_of([word]))
        at = not isinstance(word, str) and self._id_of(word)
        return f'<a data-id="{at}">{text}</a>' if at else text

    def data(self) -> dict[str, Any]:
        lists = {
            title: entries if title in RANKED else sorted(entries, key=self._place)
            for title, every_entry in self._overlay.lists.items()
            if (entries := [*filter(self._is_shown, every_entry)])
        }
        return {
            "nodes": [*map(self._record, self._ids)],
            "anchors": self._anchors(),
            "lists": [
                {
                    "title": title,
                    "total": len(self._overlay.lists[title]),
                    "entries": [self._entry(*each) for each in entries],
                }
                for title, entries in lists.items()
            ],
            "plots": [
                {
                    "title": title,
                    "values": {self._ids[n]: values[n] for n in self._ids if n in values},
                }
                for title, values in self._overlay.plots
            ],
        }

    def _is_shown(self, item: ListItem) -> bool:
        """Whether a list keeps an item. A page of one part says nothing of the others."""
        return self._picture.centre is None or item.node in self._ids

    def _place(self, item: ListItem) -> float:
        return self._picture.order.get(item.node, math.inf) if item.node else math.inf

    def _entry(self, node: Node | None, words: Words) -> dict[str, Any]:
        return {**(self._link(node) if node else {}), "words": self._words(words)}

    def _anchors(self) -> list[tuple[str, str]]:
        """The name of each node in an address, such as ``13``, with the node's id.

        A name that is taken gets ~2. The main function's nodes go first, and lets last.
        """
        main, taken = self._picture.wiring.main, Counter[str]()
        lets = (node for node in self._picture.module.walk() if value_of(node) is not node)
        own = sorted(self._ids, key=lambda node: (node.parent is not main, flow.position(node)))
        anchors = []
        for node in (*own, *lets):
            name = self._picture.name_of(node).replace("%", "")  # In a URL, it starts an escape.
            taken[name] += 1
            if at := self._ids.get(value_of(node)):
                anchors.append((name if taken[name] == 1 else f"{name}~{taken[name]}", at))
        return anchors

    def _record(self, node: Node) -> dict[str, Any]:
        """All that the page's scripts know of a node."""
        picture, mark = self._picture, self._picture.marks.get(node)
        host, body = picture.hosts[node], picture.body_of(node)
        function = body if isinstance(body, Function) else None
        now = self._now.get(node) if node in self._overlay.changed else None
        statement = now and self._theirs and self._theirs.statement(now, _DETAIL_COLUMNS)
        return {
            "id": self._ids[node],
            "name": picture.name_of(node),
            "op": operator_of(node, picture.name_of),
            "operators": operators_in(node, picture.name_of),
            "type": str(node.type or ""),
            "span": node.span,
            "line": node.line,
            "is_added": node in self._overlay.added,
            "boxes": [picture.ids[box] for box in picture.boxes_around(node)],
            "frame": picture.frame_id(picture.wiring.frames[host] if host else None),
            "opens": body and body in self._drawings and picture.frame_id(body),
            "args": self._links(picture.arguments[node]),
            "users": self._links(picture.users.get(node, ())),
            "runs": self._plain_links([function] if function is not node else []),
            "params": self._plain_links(node.params if isinstance(node, Function) else ()),
            "result": self._plain_links([function and returned_by(function)]),
            "arrows": self._arrows.get(node, []),
            "attrs": flow.written_attributes(node),
            "remarks": [*map(self._words, self._overlay.remarks.get(node, ()))],
            "twins": [*dict.fromkeys(self._overlay.twins.get(node, ()))],
            "inside": self._plain_links(picture.findings_inside.get(node, ())),
            "evidence": [*map(self._evidence, self._overlay.evidence.get(node, ()))],
            "now": self._words(statement or ()),
            "mark": mark
            and {"css": mark.css, "sign": mark.sign, "is_quiet": mark.is_quiet, "rank": mark.rank},
        }

    def _evidence(self, evidence: Evidence) -> dict[str, Any]:
        return {
            "field": evidence.fault.field,
            "symptoms": [
                ("mistake" if each.mistake else "symptom", str(each))
                for each in evidence.fault.symptoms
            ],
            "worst": [*map(str, evidence.fault.worst)],
            "covers": self._plain_links(evidence.covers),
            "maps": evidence.maps,
        }

    def _link(self, node: Node, name: str | None = None) -> dict[str, Any]:
        return {"id": self._id_of(node), "name": name or self._picture.name_of(node)}

    def _plain_links(self, nodes: Iterable[Node | None]) -> list[dict[str, Any]]:
        return self._links(Link(node) for node in nodes if node)

    def _links(self, links: Iterable[Link]) -> list[dict[str, Any]]:
        return [{**self._link(link.node), "change": link.change} for link in links]

    def _words(self, words: Words | Line) -> list[str | dict[str, Any]]:
        named = (Mention(each, "") if isinstance(each, Node) else each for each in words)
        return [each if isinstance(each, str) else self._link(*each) for each in named]

    def listing(self, blocks_of: Callable[[Lines], Iterable[Block]]) -> Iterator[str]:
        """The module's text as HTML, and then the lines that a diff adds."""
        yield from self._lines(blocks_of(self._ours), self._picture.centre is None)
        if not (self._theirs and (other := self._overlay.other)):
            return
        if added := [(node, lines) for node, lines in blocks_of(self._theirs) if node in self._ids]:
            yield f"<h2>The added lines of {html.escape(os.path.basename(other.name))}</h2>"
            yield from self._lines(added, is_whole=False)

    def _lines(self, blocks: Iterable[Block], is_whole: bool) -> Iterator[str]:
        is_relax = self._picture.module.language == "Relax"
        for node, lines in blocks:
            if node not in self._ids and not is_whole:
                continue
            text = "\n".join(self._coloured(e, is_relax or _is_tir(node, e)) or " " for e in lines)
            if node in self._ids:
                mark = self._picture.marks.get(node)
                marked = f' class="{mark.css}" data-sign="{mark.sign}"' if mark else ""
                yield f'<div id="line-{self._ids[node]}"{marked}>{text}</div>'
            else:
                yield f"<div>{text}</div>"

    def _coloured(self, line: Line, is_python: bool) -> str:
        """A line as HTML, in which each name has the id of its node."""
        spans = []
        for piece in line:
            if isinstance(piece, Mention):
                where = f'class="{_style_of(piece.node)}" data-id="{self._id_of(piece.node)}"'
                spans.append(f"<span {where}>{html.escape(piece.text)}</span>")
                continue
            for _, style, word in tokens(piece, is_python=is_python):
                text = html.escape(word)
                spans.append(text if style == "plain" else f'<span class="{style}">{text}</span>')
        return "".join(spans)


def _is_tir(owner: Node | None, line: Line) -> bool:
    """Whether a line of Relay may be TIR. Beside no node, a comment has a line to itself."""
    return owner is None and not str(line[0]).lstrip().startswith("//")


def _style_of(node: Node) -> str:
    if node.index is not None:
        return "index"
    if flow.is_global(node):
        return "global"
    return "number" if flow.is_stored(node) else "variable"

"""Finding statements among prose, and ending those that lack an end.

This follows brackets and line ends only; what a statement says is for the grammar to judge. It
drops nothing that starts like a statement, so a damaged binding is an error and never skipped.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from relayidx.errors import shortened
from relayidx.text.repairs import cues
from relayidx.text.source import Edit

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LISTS = ("match", "type")  # Blocks that hold cases, not statements.


class Role(Enum):
    HEADER = auto()
    TYPE = auto()
    DEFINITION = auto()
    BINDING = auto()
    RESULT = auto()
    TRAILER = auto()
    METADATA = auto()


@dataclass
class Item:
    """A statement. ``title`` is the last line of other text between it and the one before."""

    role: Role
    start: int
    end: int = 0
    title: str | None = None
    names: set[str] = field(default_factory=set)  # Those it binds or defines, at any depth.
    fault: tuple[int, str] | None = None
    brackets: list[int] = field(default_factory=list)  # Where each open bracket stands.
    last_comma: int = 0  # Directly inside the outermost bracket.
    first_complete_at: int = 0  # Where an outermost round bracket first closed,
    complete_at: int = 0  # and last closed.
    resumed_at: int = 0  # Where the last block inside it closed,
    last_block: str = ""  # and that block's keyword.


@dataclass
class _Block:
    owner: Item
    closer: str
    keyword: str
    has_result: bool = False


class Repaired(NamedTuple):
    at: int
    message: str
    is_routine: bool = False  # Then one note covers every line that it was done to.


@dataclass
class Found:
    items: list[Item] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    notes: list[Repaired] = field(default_factory=list)


class Statements:
    def __init__(self, text: str) -> None:
        self._text = text
        self._found = Found()
        self._blocks: list[_Block] = []
        self._title: str | None = None
        self._code_end = 0
        self._line_end = -1

    def scan(self) -> Found:
        pos = 0
        while (pos := cues.skip_space(self._text, pos)) < len(self._text):
            pos = self._next(pos)
        self._close_blocks()
        self._found.edits.sort(key=lambda edit: (edit.start, edit.end))
        return self._found

    # Between statements

    def _next(self, pos: int) -> int:
        text, block = self._text, self._blocks[-1] if self._blocks else None
        if block and text[pos] == block.closer:
            self._blocks.pop()
            block.owner.resumed_at = block.owner.complete_at = pos + 1
            block.owner.last_block = block.keyword
            if block.owner.role in (Role.DEFINITION, Role.TYPE):
                return self._end(block.owner, pos + 1)
            return self._follow(block.owner, pos + 1)
        for cue, role in ((cues.HEADER, Role.HEADER), (cues.TIR, Role.DEFINITION)):
            if whole := cue.match(text, pos):
                self._close_blocks()
                return self._end(self._begin(role, pos), pos + len(whole[0].rstrip()))
        if text.startswith("#[metadata]", pos):
            return self._metadata(pos)
        if (trailer := cues.TRAILER.match(text, pos)) and not block and self._found.items:
            return self._end(self._begin(Role.TRAILER, pos), trailer.end())
        comment = cues.COMMENT.match(text, pos)
        if comment and (self._expects_more() or not cues.BINDING_LINE.search(comment[0])):
            self._title = comment[0].strip("#/*-= \n") or self._title or ""
            return comment.end()
        if cues.DEFINITION.match(text, pos):
            self._close_blocks()
            role = Role.DEFINITION if text.startswith("def", pos) else Role.TYPE
            return self._follow(self._begin(role, pos), pos)
        if gap := cues.GAP.match(text, pos):
            if not self._expects_more() or self._in_list():
                return self._skip(pos)
            if gap.end(1) < gap.end():
                self._edit(Edit(gap.end(1), gap.end()), "skipped the text after the dots")
            return self._end(self._begin(Role.BINDING, pos), gap.end())
        if cues.DIFF_LINE.match(text, pos):
            item = self._begin(Role.BINDING, pos)
            self._refuse(pos, "this is a diff of two programs; give one of them")
            return self._end(item, self._end_of_line(pos))
        if cues.BINDING.match(text, pos):
            return self._follow(self._begin(Role.BINDING, pos), pos + 1)
        if (block and block.keyword == "type") or self._starts_result(pos):
            return self._follow(self._begin(Role.RESULT, pos), pos)
        return self._skip(pos)

    def _expects_more(self) -> bool:
        if self._blocks:
            return not self._blocks[-1].has_result
        items = self._found.items
        return bool(items) and items[-1].role in (Role.HEADER, Role.BINDING)

    def _in_list(self) -> bool:
        return bool(self._blocks) and self._blocks[-1].keyword in _LISTS

    def _starts_result(self, pos: int) -> bool:
        if self._blocks:
            return bool(cues.INNER_RESULT.match(self._text, pos))
        if cues.FUNCTION.match(self._text, pos):
            return True
        return self._expects_more() and bool(cues.OUTER_RESULT.match(self._text, pos))

    def _skip(self, pos: int) -> int:
        end = self._end_of_line(pos)
        if code := cues.MID_LINE.search(self._text, pos + 1, end + 1):
            end = code.start()
        skipped = self._text[pos:end].strip()
        self._edit(Edit(pos, end), f"skipped `{shortened(skipped)}`")
        self._title = (
            skipped if re.search(r"\w", skipped) and "```" not in skipped else self._title or ""
        )
        return end

    def _metadata(self, pos: int) -> int:
        self._close_blocks()
        depth = 0
        end = pos + len("#[metadata]")
        while part := cues.JSON_PART.match(self._text, end):
            end = part.end()
            depth += (part[1] == "{") - (part[1] == "}")
            if depth == 0:
                break
        if depth or not self._text.endswith("}", 0, end) or not self._found.items:
            self._edit(Edit(pos, end), "skipped a metadata section that is not whole")
            return end
        return self._end(self._begin(Role.METADATA, pos), end)

    def _begin(self, role: Role, pos: int) -> Item:
        item = Item(role, pos, title=self._title, resumed_at=pos)
        self._title = None
        if not self._blocks:
            self._found.items.append(item)
        if role is not Role.RESULT and (name := cues.BOUND_NAME.match(self._text, pos)):
            self._found.items[-1].names.add(name[1])
        return item

    def _end(self, item: Item, end: int) -> int:
        item.end = self._code_end = end
        self._title = None
        if item.role is Role.RESULT and self._blocks:
            self._blocks[-1].has_result = not self._in_list()
        return end

    # Within a statement

    def _follow(self, item: Item, pos: int) -> int:
        """Go to the end of ``item``, or to the start of a block inside it."""
        text = self._text
        code_end = pos  # Leaves out a line comment.
        while True:
            token = cues.TOKEN.search(text, pos)
            assert token, "the end of the text is a token"
            if gap := text[pos : token.start()].rstrip():
                code_end = pos + len(gap)
            mark, at, pos = token[0], token.start(), token.end()
            if token.lastgroup == "remark":
                continue
            if token.lastgroup == "line_end":
                pos = cues.skip_space(text, pos)
                if (end := self._at_line_end(item, code_end, pos)) is not None:
                    return end
                continue
            if token.lastgroup == "open_comment":
                return self._cut(item, code_end, cues.rest_of_line(text, at), whole=True)
            if not item.brackets:
                if mark == "," and self._in_list():
                    return self._end(item, pos)
                if mark == ";":
                    item.role = Role.BINDING if item.role is Role.RESULT else item.role
                    return self._end(item, pos)
                closes_block = mark == (self._blocks[-1].closer if self._blocks else "}")
                if closes_block or token.lastgroup == "binding":
                    return self._terminate(item, max(code_end, item.start + 1))
            if cues.opens_block(text, at, code_end, inside_brackets=bool(item.brackets)):
                if item.brackets and text.endswith("...", 0, code_end):
                    return self._cut(item, code_end, pos)
                return self._open_block(item, at, _CLOSERS[mark])
            self._track(item, mark, at)
            code_end = pos
            after_call = item.complete_at and not item.brackets and mark[-1] in ")/"
            if after_call and (end := cues.end_of_message(text, pos)):
                message = f"skipped `{shortened(text[pos:end].strip())}` after a call"
                self._terminate(item, pos)
                self._edit(Edit(pos, end), message)
                return self._end(item, end)

    def _track(self, item: Item, mark: str, at: int) -> None:
        if mark in _CLOSERS:
            item.brackets.append(at)
        elif mark in (")", "]", "}") and item.brackets:
            item.brackets.pop()
            if not item.brackets and mark == ")":
                item.complete_at = at + 1
                item.first_complete_at = item.first_complete_at or at + 1
        elif mark == "," and len(item.brackets) == 1:
            item.last_comma = at

    def _open_block(self, item: Item, at: int, closer: str) -> int:
        keywords = cues.BLOCK_KEYWORD.findall(cues.without_types(self._text[item.resumed_at : at]))
        self._blocks.append(
            _Block(item, closer, keywords[-1] if keywords and closer == "}" else "")
        )
        self._code_end = at + 1
        return at + 1

    def _at_line_end(self, item: Item, code_end: int, following: int) -> int | None:
        """Where the statement ends, or None if it goes on."""
        text = self._text
        at_end = following == len(text) or bool(cues.NOT_CODE.match(text, following))
        dotted = text.endswith("...", 0, code_end)
        if cues.CONTINUES.match(text, following) and not at_end:
            return None
        if not item.brackets and not cues.UNFINISHED.search(text, max(code_end - 9, 0), code_end):
            if dotted or (at_end and self._lacks_something(item, code_end, following)):
                return self._cut(item, code_end, code_end)
            return self._terminate(item, code_end)
        if at_end or dotted:
            return self._cut(item, code_end, code_end)
        if cues.BINDING_LINE.match(text, following) and item.brackets:
            self._refuse(item.brackets[-1], "this bracket is never closed")
            return self._end(item, code_end)
        return None

    def _lacks_something(self, item: Item, code_end: int, following: int) -> bool:
        """Whether the last statement of a listing stops short although its brackets are closed."""
        text = self._text
        if cues.BLOCK_KEYWORD.search(cues.without_types(text[item.resumed_at : code_end])):
            return True
        if item.last_block == "if" or (self._in_list() and not item.last_block):
            return True
        # A last word may be the first half of a longer one.
        whole = item.complete_at or cues.WHOLE_WITHOUT_CALL.match(text, item.start, code_end)
        in_doubt = bool(self._blocks) or item.role is Role.BINDING
        return following == len(text) and in_doubt and not whole

    def _terminate(self, item: Item, end: int) -> int:
        if item.role is Role.BINDING:
            self._edit(Edit(end, end, ";"), "added missing semicolons", is_routine=True)
        return self._end(item, end)

    # Text that stops short

    def _cut(self, item: Item, code_end: int, end: int, *, whole: bool = False) -> int:
        """Replace the unfinished part of ``item`` with dots. ``whole``: its last word is whole."""
        if self._in_list():
            return self._drop(item, end)
        text, message = self._text, "the statement is cut off"
        head = text[
            item.start : item.brackets[0] if item.brackets else item.complete_at or code_end
        ]
        is_function = item.resumed_at == item.start and bool(cues.FUNCTION_HEAD.match(head))
        if (
            item.brackets
            and (is_function or cues.CALL_HEAD.fullmatch(head))
            and not item.complete_at
        ):
            start = max(item.brackets[0], item.last_comma) + 1
            key = cues.KEY.match(text, start, code_end)
            start, patch = key.end() if key else start, "...)"
        elif is_function and item.complete_at:
            start, patch = item.first_complete_at, ""
        elif not item.brackets and (
            item.last_block or ((whole or item.complete_at) and cues.is_value(head))
        ):
            start, patch, is_function = item.complete_at or code_end, "", False
            if item.last_block == "if":
                patch = " else { ... }"
        else:
            return self._drop(item, end)
        item.brackets.clear()
        self._edit(Edit(start, end, patch + (" {" if is_function else "")), message)
        if is_function:
            self._blocks.append(_Block(item, "}", "fn"))
            self._code_end = end
            return end
        return self._terminate(item, end)

    def _drop(self, item: Item, end: int) -> int:
        if item.resumed_at > item.start:  # It holds blocks, so leave it for the grammar to refuse.
            return self._end(item, end)
        label = cues.NUMBERED.match(self._text, item.start)
        patch = "" if self._in_list() or item.role in (Role.DEFINITION, Role.TYPE) else "..."
        self._edit(
            Edit(item.start, end, f"{label[0]} ...;" if label else patch),
            "the statement is cut off",
        )
        if item.role is Role.RESULT:
            item.role = Role.BINDING
        return self._end(item, end)

    def _close_blocks(self) -> None:
        if not self._blocks:
            return
        patch = ""
        has_result = self._blocks[-1].has_result or self._text.endswith("...", 0, self._code_end)
        while self._blocks:
            block = self._blocks.pop()
            if not has_result and block.keyword not in _LISTS:
                patch += "\n..."
            patch += f"\n{block.closer}" + (" else { ... }" if block.keyword == "if" else "")
            patch += "".join(
                f", ...{_CLOSERS[self._text[at]]}" for at in reversed(block.owner.brackets)
            )
            has_result = block.owner.role is not Role.BINDING
            patch += "" if has_result else ";"
            block.owner.end = self._code_end
        self._edit(
            Edit(self._code_end, self._code_end, patch), "the text stops before its closing brace"
        )

    def _refuse(self, pos: int, message: str) -> None:
        top = self._found.items[-1]
        top.fault = top.fault or (pos, message)

    def _edit(self, edit: Edit, message: str, *, is_routine: bool = False) -> None:
        self._found.edits.append(edit)
        self._found.notes.append(Repaired(edit.start, message, is_routine))

    def _end_of_line(self, pos: int) -> int:
        if pos > self._line_end:  # Remembered, because a whole dump can be one line.
            found = self._text.find("\n", pos)
            self._line_end = len(self._text) if found < 0 else found
        return self._line_end

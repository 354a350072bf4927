"""The statements of pasted Relax, and the edits that make Python of cut or shifted ones."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from relayidx.text.source import Edit

# No line inside brackets starts so, since a keyword argument has no blanks around its sign.
_STARTS = re.compile(
    r"[ \t]*(?:@\w|```|(?:def|class|with|return) |R\.output\(|\w+(?:: .*?)? = |# from tvm)"
)
_TOKEN = re.compile(
    r'"""|"(?:[^"\\\n]|\\.)*"|\'(?:[^\'\\\n]|\\.)*\'|\#.*|["\'].*|[()\[\]{},]| = |(?<=\w)=|\\$'
)
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
DOTS = re.compile(
    r"(?i)[(\[<]?\.{3}(?:[^=]*)|[^\w#]*(?:snip(?:ped)?|(?:\w+ ){0,3}omitted|truncated)\W*"
    r"|#\W*(?:\.{3}|snip(?:ped)?|(?:\w+ ){0,2}(?:line|layer|block)s (?:omitted|truncated))\W*"
)
# lv: R.Tensor((2,), dtype="int8") = R.nn.re    and all that is shorter
_STOPS_EARLY = re.compile(
    r"(?!(?:pass|return|break|continue|else|try)\b)"
    r"\w+(?::(?: (?:(?! = ).)*?)?)? ?(?:= ?(?:R(?:\.[\w.]*?)?)?)?(?<!\.)\.{0,4}"
    r"|(?:with )?R\.[\w.]*|with R(?:\.dataflow\(\))?"
)
# A break outside all brackets. What follows it starts no statement, and is no sentence.
_WORD_WRAP = re.compile(
    r"\n(?:(?<=[\w)] =\n)|(?<=[\w)] = \n))[ \t]*"
    r"(?=R\.(?!output|print|assert_op)|cls\.|metadata\[|\(?\w+(?:\[\d+\]|,[\w, ]*\)?)?\n +\S)"
    r"|\n(?:(?<=\w:\n|->\n)|(?<=\w: \n|-> \n))[ \t]*(?=R\.[A-Z])"
    r"|\n(?:(?<=\)\n)|(?<=\) \n))[ \t]*(?=(?:->|=)\s)"
)
_DEEPEST = 200  # Python's limit on brackets. It also keeps the scan linear.
_NARROWEST = 40  # Lines that are shorter are equally long by chance.


class Line(NamedTuple):
    """A statement, which may fill several lines. Its ``text`` has no indentation."""

    start: int
    indent: int
    text: str
    is_open: bool = False  # Its brackets are never closed.

    @property
    def at(self) -> int:
        return self.start + self.indent

    @property
    def end(self) -> int:
        return self.at + len(self.text)

    @property
    def opens_block(self) -> bool:
        return ":" in self.text and bool(re.search(r":\s*(?:#[^\"\n]*)?\Z", self.text[-200:]))


def line_at(text: str, start: int) -> Line:
    end = text.find("\n", start)
    line = text[start : end if end >= 0 else None]
    content = line.lstrip()
    return Line(start, len(line) - len(content), content.rstrip())


def statement(text: str, first: Line) -> Line:
    """A line with those that continue it."""
    own = first.text
    is_plain = own.count("(") == own.count(")") and own.count("[") == own.count("]")
    if is_plain and not ("{" in own or "#" in own or '"""' in own or own.endswith("\\")):
        return first
    depth, at, line = 0, first.at, first
    while True:
        token = None
        while found := _TOKEN.search(text, at, line.end):
            token, at = found[0], found.end()
            depth += _DEPTH.get(token, 0)
            if token == '"""':
                if own.startswith("return ") or (close := text.find('"""', at)) < 0:
                    return first._replace(text=text[first.at : found.start()])  # A literal ends.
                line = line_at(text, at := close + 3)
        if depth <= 0 and token != "\\":
            return first._replace(text=text[first.at : line.end])
        at = text.find("\n", line.end) + 1
        if not at or depth > _DEEPEST or _STARTS.match(text, at):
            return first._replace(text=_shown_part(text, first, at or len(text)), is_open=True)
        line = line_at(text, at)


def _shown_part(text: str, first: Line, end: int) -> str:
    """A cut statement without the prose after it."""
    deeper = re.compile(rf".*(?:\n[ \t]{{{first.indent + 1}}}.*)*").match(text, first.at, end)
    return deeper[0].rstrip() if deeper else first.text


def cuts(lines: list[Line], ends_the_text: bool) -> Iterator[Edit]:
    """Put dots for what is cut off, so that it is unknown."""
    width = max((e.end - e.start for e in lines if "\n" not in e.text), default=0)
    # A line that was clipped after a blank is shorter by one.
    full = {e for e in lines if width - 1 <= e.end - e.start <= width}
    clipped = full if any(e.is_open or _STOPS_EARLY.fullmatch(e.text) for e in full) else set()
    for line, after in zip(lines, [*lines[1:], None], strict=True):
        text = line.text
        if not line.is_open and text.endswith(")") and " = " in text:
            continue
        if text.startswith(("def ", "class ")) and line.is_open:
            continue  # Python's parser refuses it, and without its head nothing can be said.
        # The last name of a clipped line, or of a text that stops early, may be a longer one's.
        may_go_on = line in clipped or (not after and ends_the_text)
        ends_in_a_name = may_go_on and re.fullmatch(r"\w+(?:: R\..*)? = [\w., ]+", text)
        if line.is_open or ends_in_a_name or _STOPS_EARLY.fullmatch(text):
            yield _closed(line)
        elif line.opens_block and not after:
            yield Edit(line.end, line.end, f"\n{' ' * line.indent} ...")
        elif (text.startswith("@") and not after) or (text != "..." and DOTS.fullmatch(text)):
            yield Edit(line.at, line.end, "...")


def _closed(line: Line) -> Edit:
    """The edit that keeps a binding's name and type, and the arguments that are whole."""
    name = re.match(r"\w+(?=:| =)", line.text)
    if not name:
        return Edit(line.at, line.end, "...")
    kept, rest, depth, is_value, has_keys = name.end(), " = ...", 0, False, False
    for found in _TOKEN.finditer(line.text):
        token = found[0]
        depth += _DEPTH.get(token, 0)
        if token == " = " and not depth:
            kept, is_value = found.end(), True
            rest = "..."
        elif is_value and depth == 1 and token == "=":
            has_keys = True
        elif is_value and depth == 1 and token in "(," and (token == "(" or rest != "..."):
            kept, rest = found.end(), "**_)" if has_keys else "...)"
    return Edit(line.at + kept, line.end, rest)


def indentation(lines: list[Line]) -> Iterator[Edit]:
    """Indent dots and decorators as what follows them, and all lines anew if that is not enough."""
    indents = [line.indent for line in lines]
    for k in reversed(range(len(lines))):
        if lines[k].text.startswith("@") or DOTS.fullmatch(lines[k].text):
            if k + 1 < len(lines) and not lines[k + 1].text.startswith("el"):
                indents[k] = indents[k + 1]
            elif k:
                before = lines[k - 1]
                indents[k] = before.indent + before.opens_block
    if not _is_nested_well(lines, indents):
        indents = _from_the_grammar(lines) or indents
    for line, indent in zip(lines, indents, strict=True):
        if indent != line.indent:
            yield Edit(line.start, line.at, " " * indent)


def _is_nested_well(lines: list[Line], indents: list[int]) -> bool:
    levels = indents[:1]
    for before, indent in zip(lines, indents[1:], strict=False):
        if before.opens_block != (indent > levels[-1]):
            return False
        while levels and levels[-1] > indent:
            levels.pop()
        if before.opens_block:
            levels.append(indent)
        elif levels[-1:] != [indent]:
            return False
    return True


def _from_the_grammar(lines: list[Line]) -> list[int] | None:
    """The indentation, if each block says where it ends. A branch or a loop does not."""
    blocks: list[str] = []
    indents, is_cut = [], False
    for line in lines:
        word = line.text.partition(" ")[0]
        if word == "return" and blocks[-1:] == ["with"]:
            blocks.pop()
        if word == "def" and (is_cut or len(blocks) > _DEEPEST) and "def" in blocks:
            return None  # It may be an inner function or the next one.
        indents.append(4 * len(blocks))
        is_cut |= bool(DOTS.fullmatch(line.text))
        if line.opens_block:
            if word not in ("class", "def") and "R.dataflow(" not in line.text:
                return None
            blocks.append(word)
        elif blocks[-1:] == [
            "def" if word == "return" else word.startswith("R.output(") and "with"
        ]:
            blocks.pop()
    return indents


def terminal_wraps(text: str) -> Iterator[Edit]:
    """Join the lines that fill the widest line of code, if several stop inside a statement."""
    lines = text.split("\n")
    width = max((len(line) for line in lines if "R." in line), default=0)
    ends = accumulate(len(line) + 1 for line in lines)
    full = [
        (end, line.count("(") != line.count(")") or ("R." in after and not _STARTS.match(after)))
        for end, (line, after) in zip(ends, pairwise(lines), strict=False)
        if len(line) == width >= _NARROWEST and after and not _starts_anew(after)
    ]
    if sum(is_inside for _, is_inside in full) > 1:
        # Where a blank was dropped, word_wraps puts it back.
        yield from (Edit(end - 1, end) for end, _ in full if not _WORD_WRAP.match(text, end - 1))


def word_wraps(text: str) -> Iterator[Edit]:
    """Join the lines that are broken beside a binding's colon or sign, or a function's arrow."""
    for found in _WORD_WRAP.finditer(text):
        yield Edit(*found.span(), "" if text[found.start() - 1] == " " else " ")


def _starts_anew(line: str) -> bool:
    return bool(re.match(r"  +\S|\w+: R\..* = |[lg]v\d* = |return |```", line))

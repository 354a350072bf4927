"""The dumps of Relax in a text: a file, a log, a post, a notebook or a Python program."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from relayidx.text.decoding import Input
from relayidx.text.headings import Heading, pass_heading
from relayidx.text.relax import layout
from relayidx.text.relax.layout import DOTS, Line, line_at
from relayidx.text.relax.metadata import RelaxMetadata
from relayidx.text.repairs import Draft, RepairedDump, add_notes, unwrapping, writers_of
from relayidx.text.repairs.dumps import Interlude
from relayidx.text.repairs.statements import Repaired
from relayidx.text.source import Edit, Source

_DECORATOR = r"@(?:[\w.]*\bir_module|(?:[\w.]*\.)?(?:R|relax)\.function|T\.prim_func)\b"
_TYPE = r"(?:R\.[A-Z]|(?:b?f|[iu])\d+[\[ ,)]|bool[\[ ,)])"  # The pretty form has short ones.
_TYPED = rf"\w+: (?={_TYPE}).{{0,2000}}? ="
_BINDING = rf"{_TYPED}|\w+(?:, \w+){{0,99}} = (?:R\.[a-z]|cls\.\w)[\w.]*\("
_HEAD = r"def [^\s(]+\((?:\s*\w+: R\.|\) -> R\.)|class \w+:\s+@(?:R\.function|T\.prim_func)"
# The lines from which a prefix is learned.
_ANCHOR = re.compile(
    r"(?<![\w.\"'])(?<!= )"
    rf"(?:{_DECORATOR}(?! \w)|{_HEAD}|{_BINDING}|with R\.dataflow\(|R\.output\()"
)
_BLOCK = re.compile(rf"{_DECORATOR}|{_HEAD}")
_LATE_DECORATOR = re.compile(rf"(?<![\w`]){_DECORATOR}(?:\([\w=, ]*\))?$")
_EXCERPT = re.compile(rf"{_BINDING}|with R\.dataflow\(")
_STATEMENT = re.compile(
    rf"\w+(?:, \w+)* = |\w+: (?:R\b|{_TYPE})|(?:R|I|T|cls)\.[\w.]+\(|with R\.|return\b(?! \w+ \w)"
    r"|(?:if .*|else):$|[lg]v\d*:?$"
)
_DECLARATION = re.compile(r"\w+ = (?:TypeVar|T\.\w+)\(.*\)$")
_WEIGHTS = re.compile(r'metadata = tvm\.ir\.load_json\("""')
_END_OF_WEIGHTS = re.compile(r'\n[ \t]*(?:(\}"""\))|# from t|@[IR]\.)|(\}"""\))')
_PYTHON_PROGRAM = re.compile(r"\n(?:(?:import|from) tvm\b|def test)")
_NEVER_PRINTED = re.compile(r"[^ -~\n]|[&\\]|\[[\d;]+m|<br")
_HIDDEN = re.compile(rf"R\.function\b(?! \w)|with R\.dataflow|\x1b|(?<!\w){_TYPED}")
_MOST_DECORATORS = 5  # TVM prints one. The bound keeps the scan linear.
_MENTION = re.compile(rf"(?<!\w){_TYPED}")


def _html_tags(text: str) -> Iterator[Edit]:
    """In a notebook, ``show()`` gives its colours as HTML."""
    tags = re.finditer(r"</?(?:span|div|pre)\b[^<>\n]{0,200}>", text)
    return (Edit(*found.span()) for found in tags)


_UNWRAPPING: tuple[unwrapping.Repair, ...] = (
    (_html_tags, "removed colour codes"),
    (unwrapping.colour_codes, "removed colour codes"),
    (partial(unwrapping.notebook, also="text/html"), "took the text out of a notebook"),
    (unwrapping.quoted_lines, "took the text out of string quotes"),
    (unwrapping.escaped_line_ends, "took the text out of string quotes"),
    (unwrapping.typography, "replaced typographic or escaped characters"),
)
_WRAPS = [(each, "joined wrapped lines") for each in (layout.terminal_wraps, layout.word_wraps)]


def find_dumps(given: Input) -> list[RepairedDump]:
    """Each module, function or run of bindings, as text for Python's parser."""
    scanner = _Scanner(given.source)
    text = given.source.text
    odd = (_NEVER_PRINTED.search(text, each.start, each.end) for each in scanner.found)
    is_intact = not (scanner.has_prose or any(odd) or any(layout.word_wraps(text)))
    if is_intact and (dumps := scanner.dumps(given, [])):
        return dumps
    # In bare code, a wrapped line that starts with a quote must not be taken for a string.
    early = _WRAPS[:1] if re.search(r"(?m)^ *(?:@R\.function|with R\.dataflow\(\):)$", text) else []
    whole = Draft(given.source, []).repaired([*early, *_UNWRAPPING])
    # Only if there is no other can code that a sentence quotes be the dump.
    for repairs in ([], [(unwrapping.inline_code, "took the code out of a sentence")]):
        dumps = []
        for writer in writers_of(whole.repaired(repairs), _ANCHOR):
            source, done = writer.repaired(_WRAPS)
            dumps += (scanner if source is given.source else _Scanner(source)).dumps(given, done)
        if dumps:
            break
    return sorted(dumps, key=lambda dump: dump.source.origin(0))


@dataclass
class _Found:
    """The statements of one dump. It ``start``s with the comments and declarations above them."""

    start: int
    end: int
    lines: list[Line]
    between: Interlude
    follows_code: bool  # Nothing stands between it and the one before.
    weights: str

    @property
    def head(self) -> tuple[str, str]:
        """``class`` or ``def``, and the name; both are empty for a run of bindings."""
        first = next((each.text for each in self.lines if not each.text.startswith("@")), "")
        found = re.match(r"(class|def) ([^\s(\[:]+)", first)
        return (found[1], found[2]) if found else ("", "")


class _Scanner:
    """One pass over the lines of a text."""

    def __init__(self, source: Source) -> None:
        self._source, self._text = source, source.text
        self._is_program = bool(_PYTHON_PROGRAM.search(f"\n{source.text}"))
        self._noted: list[Repaired] = []
        self._diff_line: int | None = None
        self.found: list[_Found] = []
        self.has_prose = False
        self._scan()

    def _scan(self) -> None:
        text, at, between, above, weights = self._text, 0, Interlude(), None, ""
        while at < len(text):
            line = line_at(text, at)
            own, end = line.text, line.end
            if opening := _WEIGHTS.search(own):
                closing = _END_OF_WEIGHTS.search(text, line.at)
                end, above = closing.start() if closing else len(text), None
                if closing and closing.lastindex:
                    weights = text[line.at + opening.start() : (end := closing.end())]
                else:
                    self._note(at, "the metadata is cut, so the weights are unknown")
            elif lines := self._dump_at(line):
                start, end = lines[0].start if above is None else above, lines[-1].end
                follows = bool(self.found) and not between.has_prose
                self.found.append(_Found(start, end, lines, between, follows, weights))
                between, above, weights = Interlude(), None, ""
            elif own.startswith("#") or _DECLARATION.match(own):
                above = at if above is None else above
                if own.startswith("# Metadata omitted") and self.found and not between.has_prose:
                    self.found[-1].end, above = end, None
                elif own.startswith("#") and not own.startswith("# from t"):
                    between.add(own.lstrip("# "))
            elif own:
                above = None
                self._prose(line)
                between.add(own.partition("# from t")[0])
            at = text.find("\n", end) + 1 or len(text)

    def _note(self, at: int, message: str) -> None:
        self._noted.append(Repaired(self._source, [Edit(at, at)], message))

    def _prose(self, line: Line) -> None:
        if self._is_program:  # Its own statements are no reason for a repair.
            self.has_prose |= bool(_HIDDEN.search(line.text[:300]))
        else:
            self.has_prose |= not pass_heading(line.text)
        if line.text[0] in "-+" and _EXCERPT.match(line.text[1:].lstrip()):
            self._diff_line = self._diff_line or line.at
        elif not self._is_program and _MENTION.search(line.text[:300]):
            self._note(line.at, "skipped a line that has a binding among other text")

    def _dump_at(self, line: Line) -> list[Line]:
        if _BLOCK.match(self._text, line.at) and line.text:
            return self._block(line)
        if line.text[:1] != "#" and (late := _LATE_DECORATOR.search(line.text[:300])):
            return self._block(Line(line.at + late.start(), 0, late[0]))  # After a logger's words.
        return self._excerpt(line) if _EXCERPT.match(line.text) else []

    def _lines(self, line: Line) -> Iterator[Line]:
        """The statements from a line on."""
        text = self._text
        while True:
            if line.text and (line.text[0] != "#" or DOTS.fullmatch(line.text)):
                if re.fullmatch(r'```.*|"""[,)]*', line.text):
                    return
                yield (line := layout.statement(text, line))
            if text.startswith('"""', line.end) or not (at := text.find("\n", line.end) + 1):
                return
            line = line_at(text, at)

    def _block(self, first: Line) -> list[Line]:
        """A module or a function, with its decorators."""
        lines: list[Line] = []
        rest = self._lines(first)
        for head in rest:
            lines.append(head)
            if not head.text.startswith("@") or len(lines) > _MOST_DECORATORS:
                break
        if not head.text.startswith(("def ", "class ")):
            return []
        is_flat, depth, is_class = None, 1, head.text.startswith("class ")
        for line in rest:
            if not DOTS.fullmatch(line.text):
                is_flat = line.indent <= head.indent if is_flat is None else is_flat
                if is_flat:  # The indentation is lost.
                    is_inner = re.match(r"@[RT]\.|def |for |with |\w+\[.*\] = ", line.text)
                    if not depth or not (is_inner or _STATEMENT.match(line.text)):
                        break
                    depth += line.text.startswith("def ") - line.text.startswith("return")
                    depth = max(depth, is_class)
                elif line.indent <= head.indent:
                    break
            lines.append(line)
        if lines[2:] and lines[-2].text.startswith("return") and DOTS.fullmatch(lines[-1].text):
            self._note(lines.pop().at, "some lines are left out")
        return lines

    def _excerpt(self, first: Line) -> list[Line]:
        """Some statements of a function, up to its result."""
        lines: list[Line] = []
        names: set[str] = set()
        inner: int | None = None  # The indentation of an inner function.
        for line in self._lines(first):
            if inner is None or line.indent <= inner:
                is_inner = 0 < line.indent >= first.indent and re.match(r"@R\.|def ", line.text)
                inner = line.indent if is_inner else None
                if not (is_inner or _STATEMENT.match(line.text) or DOTS.fullmatch(line.text)):
                    break
                name = line.text.partition(" ")[0]
                is_set_off = lines and self._text.count("\n", lines[-1].end, line.start) > 1
                if is_set_off and name in names:
                    break  # The same lines again, as after a pass.
                names.add(name)
            lines.append(line)
            if inner is None and line.text.startswith("return"):
                break
        return lines

    def _programs(self) -> list[_Found]:
        """What was found, with the functions of a module that has lost its head as one."""
        runs: list[list[_Found]] = []
        for each in self.found:
            if each.follows_code and each.head[0] == runs[-1][-1].head[0] == "def":
                runs[-1].append(each)
            else:
                runs.append([each])
        found = []
        for first, *others in runs:
            if others and "cls." in self._text[first.start : others[-1].end]:
                first.lines += [line for each in others for line in each.lines]
                first.end, others = others[-1].end, []
            found += [first, *others]
        with_relax = [each for each in found if any("R." in e.text for e in each.lines)]
        if self._is_program:  # Its other statements are Python, which builds Relax when it runs.
            with_relax = [e for e in with_relax if e.head[0] or _MENTION.match(e.lines[0].text)]
        # A module of a log may have only TIR left.
        kept = {each.start for each in with_relax}
        return [e for e in found if e.start in kept or e.head[0] == "class"]

    def dumps(self, given: Input, done: list[Repaired]) -> list[RepairedDump]:
        source, found = self._source, self._programs()
        if self._diff_line is not None:
            raise source.error(self._diff_line, "this is a diff of two programs; give one of them")
        dumps = []
        for each in found:
            cuts = [*layout.cuts(each.lines, each.end == len(self._text) and bool(each.head[0]))]
            shifts = [*layout.indentation(each.lines)]
            notes = [source.note(edit.start, "this statement is cut") for edit in cuts]
            notes += [source.note(edit.start, "restored the indentation") for edit in shifts[:1]]
            heading, name = each.between.heading, each.head[1]
            is_unnamed = name in ("", "Module", "main") and not self._is_program
            is_titled = is_unnamed and (heading.title or len(found) == 1)
            if not (is_titled or each.between.names_a_pass):
                heading = Heading(name)
            own = source.edited(sorted([*shifts, *cuts]), each.start, each.end)
            metadata = RelaxMetadata(each.weights, given.weights) if each.weights else None
            dumps.append(RepairedDump(own, heading, metadata, None, notes))
        if dumps:
            add_notes(dumps, [source.origin(each.end) for each in found[:-1]], self._noted + done)
        return dumps

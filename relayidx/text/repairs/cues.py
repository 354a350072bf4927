"""The small signs by which ``statements`` tells code from prose, and an end from a wrap."""

from __future__ import annotations

import re

from relayidx.text.repairs import anchors

_BINDING = anchors.BINDING
_OPERAND = r"\s*(?:[%@()]|-?\d|-?(?:inf|nan)f|meta[\[.]|True|False|\.\.\.|[\w.]+[(=]|[A-Z_]\w*[,)])"
_CALL = rf"[@%]?[\w.:/-]*\({_OPERAND}"
_COMMENT = r"/\*(?:(?!/\*)[\s\S])*?\*/"

# What starts at the beginning of a statement.
HEADER = re.compile(anchors.HEADER)
DEFINITION = re.compile(r"def\s+@|(?:extern )?type \w+(?:\[[\w, ]*\])?\s*\{")
TIR = re.compile(
    r"@\S+ = primfn\(.*(?:\n(?!\}|[ \t]*(?:def @|@\S+ = primfn|#\[|/\* For |%\d+ =)).*)*(?:\n\})?"
)
FUNCTION = re.compile(anchors.FUNCTION)
BINDING = re.compile(
    r"% ?\d+\s*=|%[\w.]+[ \t]*=|(?:let|free_var)\s+%|%\d+(?![\d,)]).{0,2000};[ \t]*$", re.M
)
BINDING_LINE = re.compile(rf"(?:^|(?<=\s)){_BINDING}", re.M)
DIFF_LINE = re.compile(rf"[-+][ \t]*{_BINDING}")
NUMBERED = re.compile(_BINDING)
BOUND_NAME = re.compile(r"(?:def\s+|type )?(%\d+|@[^\s(\[]+|(?<=type )\w+)")
GAP = re.compile(rf"(\.{{3,}};?)(?:(?!{_BINDING})[^\n}}])*")
INNER_RESULT = re.compile(
    rf"{_CALL}|[%@{{]|\(\s*let |(?:if|match\??|fn)\s*[(\[]|meta[\[.]"
    r"|[-\w.+]+\s*(?:/\*|[}),;]|=>|[-+*/<>] [%\d])"
)
OUTER_RESULT = re.compile(
    rf"(?={_CALL})[^\n\"']{{0,2000}}?(?:%|meta\[)|(?:if|match\??)\s*\(%"
    r"|%[\w.:/-]+[ \t]*(?:$|/\*|[;}`])",
    re.M,
)
TRAILER = re.compile(r"/\* For debugging purposes[^/]*\*/|// meta data omitted.*")
COMMENT = re.compile(rf"(?://|#(?!\[))(?! ty=).*|(?!/\*\s*(?:ty|span)=){_COMMENT}")
JSON_PART = re.compile(r'\s*([{}]|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[\[\],:]|-?\d+)')
# Code that follows prose on its line. A binding must be whole there, or it is just talked about.
MID_LINE = re.compile(
    rf"def\s+@[\w.]+[(\[]|{anchors.FUNCTION}|{anchors.HEADER}|free_var %[^\n;]{{0,2000}};"
    rf"|{_BINDING}(?=[^\n`;]{{0,2000}};(?!`))"
)

# What matters within one.
TOKEN = re.compile(
    rf'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|/\*(?:(?!/\*|{_BINDING})[\s\S])*?\*/|[()\[\]{{}};,]'
    rf"|(?P<open_comment>/\*)|(?P<remark>(?<=\s)(?://|#).*)|(?P<binding>{_BINDING})"
    r"|(?P<line_end>\n|\Z)"
)
CONTINUES = re.compile(r"[;{=,:\]]|->|else\b|/\*(?! For )|\.\d|\)(?!;?[ \t]*$)", re.M)
UNFINISHED = re.compile(r"(?:[=:,+<>@%-]|(?<!\*)/|\b(?:let|def|fn|if|else|match\??|free_var))$")
NOT_CODE = re.compile(
    rf"```|~~~|def\s+@|{anchors.HEADER}|\[\d+:\d+|[A-Za-z']+,? [A-Za-z][^\n%=(]*$|[A-Z][a-z]+[!.?]",
    re.M,
)
WHOLE_WITHOUT_CALL = re.compile(r"[^=]*=\s*%\S+\.\d+$|[\s\S]*\*/$")
BLOCK_KEYWORD = re.compile(r"(?<![\w.%@:/-])(if|else|match|fn|def|type)\b")
FUNCTION_HEAD = re.compile(rf"def\s+@|(?:{_BINDING}|let\s[^\n]*\s=)?\s*fn\b")
CALL_HEAD = re.compile(rf"(?:{_BINDING}|let\s.*\s=)?\s*(?!(?:if|match|let|ref\w*)\b)[@%]?[\w.:/-]*")
KEY = re.compile(r"\s*[A-Za-z_][\w.]*=")

_SPACE = re.compile(r"\s*")
_REST_OF_LINE = re.compile(rf"(?:(?!{_BINDING}).)*")
_MESSAGE = re.compile(r"[ \t]*(?!else\b)(?:[^\W\d]|[`'\"\[]|\.\.\.|<-)")
_LET_TYPE = re.compile(r"\Alet\s(?:(?!\s=\s)[\s\S])*")


def skip_space(text: str, pos: int) -> int:
    found = _SPACE.match(text, pos)
    return found.end() if found else pos


def rest_of_line(text: str, pos: int) -> int:
    """The end of the line, or of the part of it before another binding."""
    found = _REST_OF_LINE.match(text, pos)
    return found.end() if found else pos


def end_of_message(text: str, pos: int) -> int | None:
    """The end of a type checker's message that starts at ``pos``, right after a call."""
    if not _MESSAGE.match(text, pos):
        return None
    end = rest_of_line(text, pos)
    return None if re.search(r"%\d", text[pos:end]) else end  # That may be damaged code.


def opens_block(text: str, at: int, code_end: int, *, inside_brackets: bool) -> bool:
    inner = skip_space(text, at + 1) if text[at] in "({" else at
    if text[at] == "(":
        return text.startswith(("let ", "let\n"), inner)
    if text[at] != "{" or text.startswith("virtual_device", inner):
        return False
    return not inside_brackets or text[code_end - 1] not in "=,:([{"


def without_types(statement: str) -> str:
    """Without the comments, strings and let's annotation, where a keyword is not one."""
    return re.sub(rf'{_COMMENT}|"[^"\n]*"', "", _LET_TYPE.sub("", statement))


def is_value(head: str) -> bool:
    """Whether a statement that stops after ``head`` has all of its value."""
    declares = head.startswith(("let", "free_var")) and not re.search(r"\s=\s", head)
    return not declares and not BLOCK_KEYWORD.search(without_types(head))

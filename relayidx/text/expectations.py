"""Lark's complaints, in the user's terms."""

from __future__ import annotations

import re

from lark import Lark, UnexpectedToken

from relayidx.errors import RelayIdxError
from relayidx.text.source import Source
from relayidx.words import shortened

# The first terminal of each row stands for the others when it is acceptable too.
_PHRASES = (
    ("PLAIN_BINDINGS", "a binding", "BINDS LET FREE_VAR"),
    ("PLAIN_CALL", "an expression", "FN IF LPAREN LBRACE NAME META REF REF_READ REF_WRITE"),
    ("TENSOR", "a type", "DTYPE FN LPAREN NAME META REF"),
    ("STRING", "a value", "WORD META ANY LPAREN LBRACE LSQB"),
    ("DEF", "a definition", "TYPE EXTERN"),
    ("DECLARED", "a variable", ""),
    ("KEY", "an attribute", ""),
    ("DTYPE", "a data type such as float32", ""),
    ("WORD", "a number", "ANY"),
    ("GLOBAL", "a name such as @main", ""),
    ("NAME", "a name", ""),
    ("$END", "the end of the text", ""),
)


def syntax_error(source: Source, error: UnexpectedToken, parser: Lark) -> RelayIdxError:
    expected = _described(set(error.accepts or error.expected), parser)
    if error.token.type == "$END":
        return source.error(len(source.text.rstrip()), f"expected {expected}, but the text ends")
    pos = error.token.start_pos or 0
    word = re.match(r"/\*|[%@]?[\w.]+|.", source.text[pos : pos + 40], re.DOTALL)
    found = f"`{shortened(word[0], 30)}`" if word and word[0] != "/*" else "an unfinished comment"
    return source.error(pos, f"expected {expected}, found {found}")


def _described(acceptable: set[str], parser: Lark) -> str:
    phrases = []
    if "PLAIN_CALL" in acceptable:
        acceptable.discard("GLOBAL")
    for name, phrase, covered in _PHRASES:
        if name in acceptable:
            phrases.append(phrase)
            acceptable -= set(covered.split())
    marks = {
        t.pattern.value
        for t in parser.terminals
        if t.name in acceptable and t.pattern.type == "str"
    }
    phrases += sorted(f"`{mark}`" for mark in marks - {"^", ":="})  # TVM dropped these two in 0.8.
    return " or ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))

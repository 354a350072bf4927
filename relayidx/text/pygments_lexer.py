"""The Pygments entry point for ``*.relay``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Comment, Keyword, Name, Number, String, Text

from relayidx.text.highlight import tokens

_CLASSES = {
    "comment": Comment,
    "string": String,
    "index": Name.Attribute,
    "variable": Name.Variable,
    "global": Name.Function,
    "keyword": Keyword,
    "type": Keyword.Type,
    "number": Number,
    "operator": Name.Builtin,
    "metadata": Text,
    "plain": Text,
}


class RelayLexer(Lexer):
    name = "Relay"
    aliases = ["relay"]  # noqa: RUF012
    filenames = ["*.relay"]  # noqa: RUF012

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        return ((offset, _CLASSES[style], word) for offset, style, word in tokens(text))

"""Running the grammar. Lark's trees, tokens and exceptions stop here."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, UnexpectedToken
from lark.lexer import Lexer

from relayidx.errors import Note, ParseError
from relayidx.ir.nodes import Program
from relayidx.ir.numbering import Numbering
from relayidx.ir.types import Type
from relayidx.text.builder import Builder
from relayidx.text.grammars import lalr_parser
from relayidx.text.lexer import Scanner
from relayidx.text.source import Source
from relayidx.text.values import CUT, Attribute, ValueRules


def parse_dump(source: Source, *, short_cuts: bool = True) -> tuple[Program, Numbering, list[Note]]:
    builder = Builder(source)
    program: Program = _run(builder, "dump", short_cuts)
    return program, builder.bindings.numbering, builder.bindings.notes


@lru_cache(maxsize=4096)
def parse_type(text: str) -> Type | None:
    """The type that a text spells; None if it is cut, or is some other comment."""
    if not text:
        return None
    rules = ValueRules(Source(text, "<type>"))
    try:
        meaning: Type = _run(rules, "type").meaning
    except ParseError:
        return None
    return None if rules.has_elided_type else meaning


@lru_cache(maxsize=4096)
def split_attributes(text: str) -> tuple[Attribute, ...]:
    items: tuple[Attribute, ...] = _run(ValueRules(Source(text, "<attributes>")), "attributes")
    return items


def parse_attributes(text: str) -> dict[str, Any]:
    """The values are shared; do not change them."""
    return {item.key: item.meaning for item in split_attributes(text) if item is not CUT}


class _Current(threading.local):
    """Lark binds its lexer and callbacks once; this is how they find the parse in progress."""

    rules: ValueRules
    short_cuts: bool


_current = _Current()


class _Callbacks:
    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_"):  # Lark splices such a rule's children into its parent's.
            raise AttributeError(rule)
        method = getattr(Builder, rule)
        return lambda children: method(_current.rules, *children)


class _Lexer(Lexer):
    __future_interface__ = True

    def __init__(self, configuration: Any) -> None:
        self._scanner = Scanner(configuration.terminals)

    def lex(self, lexer_state: Any, parser_state: Any) -> Iterator[Token]:
        return self._scanner.tokens(_current.rules, parser_state, _current.short_cuts)


@cache
def _parser() -> Lark:
    return lalr_parser("relay.lark", ["dump", "type", "attributes"], _Lexer, _Callbacks())


def _run(rules: ValueRules, start: str, short_cuts: bool = True) -> Any:
    _current.rules, _current.short_cuts = rules, short_cuts
    try:
        return _parser().parse(rules.source.text, start=start)
    except UnexpectedToken as error:
        from relayidx.text.expectations import syntax_error

        raise syntax_error(rules.source, error, _parser()) from None
    finally:
        del _current.rules

"""Finding a grammar, and keeping Lark's tables for it between runs.

Building the tables takes longer than the rest of a query. Lark's own cache is a pickle in the
shared temp folder, so they are kept as JSON in the user's cache folder instead.
"""

from __future__ import annotations

import json
import os
import zlib
from contextlib import suppress
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import Lexer, TerminalDef

from relayidx.errors import RelayIdxError
from relayidx.files import write_atomically

_OBJECT = "$object"


def read_grammar(name: str) -> str:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folder = os.path.join(package, "grammar")
    if not os.path.isdir(folder):  # An editable install; the wheel holds a copy.
        folder = os.path.join(os.path.dirname(package), "grammar")
    with open(os.path.join(folder, name), encoding="utf-8") as stream:
        return stream.read()


def lalr_parser(name: str, starts: list[str], lexer: type[Lexer], callbacks: object) -> lark.Lark:
    grammar = read_grammar(name)
    recipe = [lark.__version__, starts, grammar]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = os.path.join(home, "relayidx", f"{name}-{zlib.crc32(repr(recipe).encode()):08x}.json")
    objects = {"lexer": lexer, "callbacks": callbacks}
    with suppress(Exception):  # A cache that is absent, damaged or foreign only costs time.
        return _loaded(path, recipe, objects)
    parser = lark.Lark(grammar, parser="lalr", lexer=lexer, transformer=callbacks, start=starts)
    with suppress(OSError, RelayIdxError, TypeError, KeyError):
        if os.path.isabs(path):
            _save(path, recipe, objects, parser)
    return parser


def _save(path: str, recipe: object, objects: dict[str, object], parser: lark.Lark) -> None:
    names = {id(value): name for name, value in objects.items()}
    tables = parser.memo_serialize([TerminalDef, Rule])
    text = json.dumps([recipe, *tables], default=lambda value: {_OBJECT: names[id(value)]})
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    write_atomically(path, text)


def _loaded(path: str, recipe: object, objects: dict[str, object]) -> lark.Lark:
    def restored(table: dict[str, Any]) -> Any:
        if _OBJECT in table:
            return objects[table[_OBJECT]]
        numbered = next(iter(table), "").isdigit()
        return {int(key): value for key, value in table.items()} if numbered else table

    with open(path, encoding="utf-8") as stream:
        saved_recipe, data, memo = json.load(stream, object_hook=restored)
    if saved_recipe != recipe:
        raise LookupError("tables of another grammar")
    parser: lark.Lark = lark.Lark._load_from_dict(data, memo)  # type: ignore[no-untyped-call]
    return parser

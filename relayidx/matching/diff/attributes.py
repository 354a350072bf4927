"""Whether two vertices have the same attributes and types, however each text spells them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from relayidx.graph.digits import has_all_digits
from relayidx.graph.node import unwrap
from relayidx.matching.structure.vertices import Vertex
from relayidx.ops import record_of
from relayidx.text.metadata import REFERENCE
from relayidx.text.parser import parse_attributes
from relayidx.text.values import MetaRef
from relayidx.words import shortened

_WHOLE = "meta"  # The key of attributes that are printed as one reference.
_ABSENT = object()
_REFERENCE = re.compile(REFERENCE)
_SYMBOLIC_DIM = re.compile(rf"(?<=[( ])(?:{REFERENCE}|[^\W\d][\w.]*)(?=[,)])")


def attribute_changes(x: Vertex, y: Vertex) -> Iterator[str]:
    """Each attribute that is known to differ. One that has its default is as good as left out."""
    if x.attrs == y.attrs:
        return
    old, new = _comparable(x, y)
    for key in {**old, **new}:
        if not _may_be_same(old.get(key, _ABSENT), new.get(key, _ABSENT), x, y):
            texts = [repr(side[key]) if key in side else "default" for side in (old, new)]
            yield f"attribute {key} {shortened(texts[0], 80)} -> {shortened(texts[1], 80)}"


def type_change(old: str, new: str) -> str | None:
    """How two written types differ; None if they do not, or if either text has none."""
    ours, theirs = old, new
    if bool(_REFERENCE.search(old)) != bool(_REFERENCE.search(new)):
        # Only the metadata has the names of symbolic dims, and one text lacks it.
        ours, theirs = (_SYMBOLIC_DIM.sub("_", text) for text in (old, new))
    return f"type {old} -> {new}" if old and new and ours != theirs else None


def has_uncompared_attributes(x: Vertex, y: Vertex) -> bool:
    """Whether either text leaves an attribute in metadata that it lacks or that we cannot read."""
    if "metadata['unknown']" in x.attrs + y.attrs:  # As Relax has it.
        return True
    if not (x.node and y.node and _REFERENCE.search(x.attrs + y.attrs)):
        return False
    old, new = (parse_attributes(each.attrs) for each in (x, y))
    if (_WHOLE in old) != (_WHOLE in new):
        return _WHOLE in {*x.node.attrs, *y.node.attrs}
    return any(_is_unknown(old.get(key), new.get(key)) for key in {**old, **new})


def are_rounded_alike(old: Any, new: Any, x: Vertex, y: Vertex) -> bool:
    """Whether two floats differ only in the digits that the text of ``x`` or of ``y`` lacks."""
    if not (isinstance(old, float) and isinstance(new, float) and x.node and y.node) or old == new:
        return False
    sides = ((old, new, x.node), (new, old, y.node))
    return any(a == float(f"{b:g}") and not has_all_digits(node) for a, b, node in sides)


def _comparable(x: Vertex, y: Vertex) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attributes of both, without those at their default.

    For some operators TVM prints them in the line, but as one reference if it prints the metadata.
    """
    sides = [parse_attributes(each.attrs) for each in (x, y)]
    if x.node and unwrap(x.node)[0].listing.language == "Relax":  # Its defaults are already out.
        return sides[0], sides[1]
    if any(_WHOLE in side for side in sides) and x.node and y.node:
        spelled = [_given(x.node.attrs), _given(y.node.attrs)]
        if not any(_WHOLE in side for side in spelled):
            sides = spelled
        elif not all(_WHOLE in side for side in sides):
            return {}, {}
    return _without_defaults(sides[0], x), _without_defaults(sides[1], y)


def _without_defaults(attrs: dict[str, Any], vertex: Vertex) -> dict[str, Any]:
    is_default = record_of(vertex.operator).is_default
    return {key: value for key, value in attrs.items() if not is_default(key, value)}


def _given(attrs: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if value not in (None, "")}


def _is_unknown(old: Any, new: Any) -> bool:
    """Whether a reference to the metadata, anywhere in two values, keeps them from being compared.

    One whose entry the text holds has a digest, which only another digest can be held against.
    """
    if isinstance(old, list) and isinstance(new, list):
        return any(map(_is_unknown, old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return any(_is_unknown(old.get(key), new.get(key)) for key in old)
    references = [each for each in (old, new) if isinstance(each, MetaRef)]
    return len(references) == 1 or any(":" not in each for each in references)


def _may_be_same(old: Any, new: Any, x: Vertex, y: Vertex) -> bool:
    """Whether two values of an attribute are equal, as far as the texts show them."""
    if isinstance(old, list) and isinstance(new, list):
        pairs = zip(old, new, strict=False)
        return len(old) == len(new) and all(_may_be_same(*pair, x, y) for pair in pairs)
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_may_be_same(old.get(key), new.get(key), x, y) for key in {**old, **new})
    if _is_unknown(old, new):
        is_number = any(isinstance(each, MetaRef) and each.is_number for each in (old, new))
        return not (is_number and list in (type(old), type(new)))
    if are_rounded_alike(old, new, x, y):
        return True
    if x.kind == "function" and x.node and unwrap(x.node)[0].listing.language == "Relax":
        return repr(old) == repr(new)  # No schema makes one type of 1, 1.0 and True.
    return bool(old == new) or repr(old) == repr(new)  # NaN is not equal to itself.

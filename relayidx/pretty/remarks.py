"""The comments that people wrote, among those that the pretty form makes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from relayidx.ir.nodes import Leaf, Remark
from relayidx.ir.types import from_short_text
from relayidx.pretty.layout import Entry
from relayidx.text.listing import Listing
from relayidx.text.remarks import placed

_BLANK = "\n"  # A remark that stands for an empty line.


def add_remarks(listing: Listing, entries: list[Entry], by_offset: Mapping[int, int]) -> None:
    """Give each entry the comments of its code, and the empty line that sets them apart.

    ``by_offset`` has the entries of the code that is no entry's owner.
    """
    if not listing.program.remarks:
        return
    gaps = re.finditer(r"\S[ \t]*\n[ \t]*(\n)\s*(?=[^\s})])", listing.source.text)
    remarks = [*listing.program.remarks, *(Remark(gap.start(1), _BLANK, False) for gap in gaps)]
    remarks.sort(key=lambda remark: remark.pos)
    lines: dict[int, int | None] = {e.pos: None for e in listing.exprs if not isinstance(e, Leaf)}
    lines.update({each.pos: None for each in listing.program.definitions})
    lines.update({let.pos: None for scope in listing.numbering.statements for let in scope.lets})
    lines.update(by_offset)
    lines.update({entry.owner.pos: at for at, entry in enumerate(entries) if entry.owner})
    for at, (above, beside) in placed(remarks, lines, len(entries)).items():
        if at == len(entries):
            if set(above) == {_BLANK}:
                continue
            entries.append(Entry(0, ""))
        entry = entries[at]
        entry.is_set_apart |= at > 0 and above[:1] == [_BLANK]
        entry.remarks = [text for text in above if text != _BLANK]
        entry.comments = _merged(list(entry.comments), beside)


def _merged(ours: list[str], written: list[str]) -> list[str]:
    """Our comment, and then the written ones without what an earlier printing made of ours."""
    if not (ours and written):
        return ours + written
    for count in range(1, len(written) + 1):  # Ours may have been wrapped.
        first, _, rest = " ".join(written[:count]).partition("  ")
        if first == ours[0] or from_short_text(first):
            return [*ours, *_without(ours[1:], [*filter(None, [rest]), *written[count:]])]
    return ours + written


def _without(ours: list[str], written: list[str]) -> list[str]:
    """The written comments, without a composite's name at their start."""
    if ours and written and written[0].partition("  ")[0] == ours[0]:
        return [*filter(None, [written[0].partition("  ")[2]]), *written[1:]]
    return written

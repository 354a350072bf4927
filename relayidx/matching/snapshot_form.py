"""A dump without what varies from run to run. This is the snapshot format; see docs/formats.md."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from relayidx.dump import Dump
from relayidx.ir.nodes import Call, Constant, Definition, Expr, Function, Var
from relayidx.ir.renumber import UniqueNames
from relayidx.ir.rewrite import Rewrite
from relayidx.ir.walk import children, declared_by, postorder
from relayidx.text.comments import Info, split_comment
from relayidx.text.metadata import REFERENCE

SNAPSHOT_HEADER = "// relayidx snapshot, format 1"

_HASH = r'(?:"hash"(?:=|: )|(?<![\w.])hash=)"[0-9a-f]+"'
_VOLATILE = re.compile(
    rf"(?P<hash>, {_HASH}|{_HASH}(?:, )?)|(?P<address>(?<=Target\()id=[0-9a-fx]+, )"
    rf'|(?P<meta>{REFERENCE})|"(?:[^"\\]|\\.)*"'
)


@dataclass(frozen=True, slots=True)
class SnapshotOptions:
    """What a snapshot keeps."""

    types: bool = True
    digests: bool = True
    spans: bool = False
    names: bool = False
    hashes: bool = False
    addresses: bool = False


def stem(name: str) -> str:
    """A variable's name without the digits that TVM adds to make it unique."""
    return name.rstrip("_0123456789").rstrip(". ")


class Normaliser:
    """Takes addresses, hashes and ``meta[…]`` positions out of attributes and types."""

    def __init__(self, dump: Dump, kept: SnapshotOptions = SnapshotOptions()) -> None:
        self._metadata = dump.metadata
        self._kept = kept
        self._done: dict[str, str] = {}
        self._symbols: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = _VOLATILE.sub(self._steady, text)
        return self._done[text]

    def _steady(self, found: re.Match[str]) -> str:
        if found["meta"]:
            return self._meta(found["meta"])
        dropped = (found["hash"] and not self._kept.hashes) or (
            found["address"] and not self._kept.addresses
        )
        return "" if dropped else found[0]

    def _meta(self, reference: str) -> str:
        kind = reference[len("meta[") : reference.index("]")]
        if self._metadata and self._metadata.holds(reference):
            value = str(self._metadata.value(reference))
            if re.fullmatch(r"[-\w.+]+", value) and "Attrs" not in kind:
                return value
            return f"meta[{kind}:{self._metadata.digest(reference)}][0]"
        if kind.startswith("tir."):  # Which dims are the same symbol is part of the program.
            return self._symbols.setdefault(reference, f"meta[{kind}][{len(self._symbols)}]")
        return f"meta[{kind}][0]"


def canonical_text(dump: Dump, kept: SnapshotOptions) -> str:
    dump = dump.renumbered()
    steady = Normaliser(dump, kept)
    names = {} if kept.names else _plain_names(dump)
    positions: dict[str, int] = {}

    def edit(old: Expr, new: Expr) -> Expr:
        written = split_comment(old.comment)
        info = Info(written.type if kept.types else "", written.span if kept.spans else "")
        if isinstance(new, Constant) and new.text.startswith("meta"):
            digest = dump.digest_of(new) if kept.digests else None
            info = Info(dump.type_text(old), info.span, digest or "")
            new.text = f"meta[relay.Constant][{positions.setdefault(new.text, len(positions))}]"
        elif isinstance(new, Var):
            new.text = names.get(old, new.text)
            new.annotation = steady(new.annotation) if kept.types or old in interface else ""
            new.device = steady(new.device)
            info = info._replace(type="" if new.annotation else info.type)
        elif isinstance(new, Call | Function) and new.attrs:
            new.attrs = steady(new.attrs)
        if isinstance(new, Function):
            new.returns = steady(new.returns) if kept.types else ""
            info = info._replace(type="")  # Its head says the same.
        new.comment = str(info._replace(type=steady(info.type)))
        return new

    interface = set(dump.main.params) if dump.has_main else set()
    rewrite = Rewrite(dump.program, edit)
    definitions = [
        Definition(each.name, steady(each.value)) if isinstance(each.value, str) else each
        for each in rewrite.program.definitions
    ]
    program = replace(
        rewrite.program, definitions=definitions, versioned=False, metadata_omitted=False
    )
    text = Dump(program, rewrite.numbering(dump.numbering), dump.source, None, []).text()
    return f"{SNAPSHOT_HEADER}\n{text.rstrip()}\n"


def _plain_names(dump: Dump) -> dict[Expr, str]:
    """The model's inputs keep their names; other variables are numbered afresh."""
    inputs = [var.first for var in dump.main.params] if dump.has_main else []
    names: dict[Expr, str] = {v: v.text for v in inputs if not re.fullmatch(r"%x_\d+", v.text)}
    unique = UniqueNames(set(names.values()))
    for whole in dump.program.wholes:
        for node in postorder([whole], lambda each: (*declared_by(each), *children(each))):
            if isinstance(node, Var) and node not in names:
                names[node] = (
                    f"{names[node.original]}-malformed-ir"
                    if node.original in names
                    else unique.fresh(stem(node.text))
                )
    return names

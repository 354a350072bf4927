"""What the reports of ``check`` and ``compare`` share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeVar

from relayidx.graph.module import Module
from relayidx.graph.names import Key
from relayidx.pretty import quoted
from relayidx.words import counted, label, shortened

_REASONS_SHOWN = 10
F = TypeVar("F", bound="Findings")


class Findings:
    """A result that can quote its module. That is no field, so ``asdict`` gives plain data."""

    _module: Module | None = None

    def about(self: F, module: Module) -> F:
        object.__setattr__(self, "_module", module)
        return self

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_module"}

    def _quoted(self, key: Key, width: int) -> list[str]:
        module = self._module
        return quoted([module[key]], width) if module and key in module else []


def tensor_name(key: Key, field: int | None) -> str:
    return label(key) + ("" if field is None else f".{field}")


def skipped_lines(skipped: Mapping[Key, str]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for key, reason in skipped.items():
        by_reason[reason].append(label(key))
    for reason, labels in list(by_reason.items())[:_REASONS_SHOWN]:
        yield f"skipped {shortened(', '.join(labels))}: {reason}"
    if (more := len(by_reason) - _REASONS_SHOWN) > 0:
        yield f"--json lists {counted(more, 'more reason')} for skipping"

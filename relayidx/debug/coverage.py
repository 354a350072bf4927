"""Whether enough of a run was judged to call it right, by one rule for check and compare."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relayidx.graph import flow
from relayidx.graph.module import Module, main_of
from relayidx.graph.ports import TensorRef, output_tensors
from relayidx.words import counted, shortened


def output_sources(module: Module) -> list[TensorRef]:
    """The tensors that make a model's outputs; none if the text does not show them."""
    main = main_of(module)
    return [ref.source for ref, _ in (main and output_tensors(main)) or ()]


def computed_among(refs: Iterable[TensorRef]) -> list[TensorRef]:
    """The tensors that are neither inputs nor constants."""
    return [ref for ref in refs if flow.has_line(ref.node)]


def reaches(judged: set[TensorRef], outputs: list[TensorRef]) -> bool:
    """Whether every output was judged. An error in what was left out would then have shown."""
    return bool(outputs) and judged.issuperset(computed_among(outputs))


def is_most(part: int, whole: int) -> bool:
    """Whether so much was left unjudged that finding no fault in the rest says little."""
    return 2 * part > whole


def advice_on_untied(keys: Sequence[str], module: Module) -> str:
    """What to do about tensors of a run that belong to no node."""
    left = f"no node is known for {counted(len(keys), 'tensor')}, such as `{shortened(keys[0])}`"
    own = "index" if module.language == "Relay" else "binding"
    return f"{left}; name each after its {own}, or give their pattern with --keys"

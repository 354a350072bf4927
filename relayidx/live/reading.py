"""A Module as TVM's own objects, with the names that TVM's parser drops or rejects."""

from __future__ import annotations

from typing import Any

import tvm

from relayidx import Module, Node, RelayIdxError, debug
from relayidx.graph.module import require_relay
from relayidx.ir.walk import postorder
from relayidx.live.numbers import marked, with_spans
from relayidx.live.objects import TvmError, from_text, relay
from relayidx.words import comma_list


def to_tvm(module: Module) -> Any:
    """Make a module of TVM in which the layers and the inputs keep their names.

    Args:
        module: The model with its weights, such as an edited one or a piece.

    Returns:
        An IRModule with its types inferred, and each layer's name in its span.

    >>> mod = live.to_tvm(relayidx.parse("abs(1f) /* span=stem:0:0 */"))
    >>> mod["main"].body.span.source_name.name
    'stem'
    """
    require_relay(module, "to_tvm")
    made = debug.for_tvm(module)
    if made.new_inputs:
        raise RelayIdxError(
            f"the text does not hold {comma_list(made.new_inputs, 200)}; print it with "
            "astext(show_meta_data=True), or give debug.for_tvm(module), which has them as inputs"
        )
    try:
        mod = from_text(made.text)
    except TvmError as error:
        known = {*map(str, tvm.get_global_func("ir.ListOpNames")())}
        calls = (node for node in made.main.all_calls if node.op and not node.target)
        unknown = sorted({str(call.op) for call in calls} - known)
        cause = str(error).strip().rpartition("\n")[2].strip()
        if unknown:
            cause = f"it has no operator {comma_list(unknown, 200)}"
        raise RelayIdxError(f"this TVM cannot read {module.name}: {cause}") from error
    printed, exprs = marked(mod)
    layers = {new: old.span for old, new in made.nodes.items() if old.span}
    roots: list[tuple[Node, Node]] = [
        (function, printed.functions[name]) for name, function in made.functions.items()
    ]
    names = {
        exprs[theirs.key]: layers[ours]
        for ours, theirs in postorder(roots, _paired_parts)
        if ours in layers and theirs.key in exprs
    }
    former = {new: old for old, new in made.renamed.items()}
    inputs = [
        (var, relay.Var(former[var.name_hint], var.type_annotation))
        for var in mod["main"].params
        if var.name_hint in former
    ]
    return relay.transform.InferType()(with_spans(mod, names, inputs))


def _paired_parts(pair: tuple[Node, Node]) -> list[tuple[Node, Node]]:
    """What a node needs, in two printings of one program. TVM's has no unused bindings."""
    ours, theirs = pair
    unused = {node for scope in ours.scopes for node in scope.unused}
    used = [node for node in ours.dependencies if node not in unused]
    return [*zip(used, theirs.dependencies, strict=True)]

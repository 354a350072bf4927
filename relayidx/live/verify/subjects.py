"""What ``verify`` builds of a user's model: one subject at fixed sizes, and one with open dims."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import tvm

from relayidx import Module, RelayIdxError, load, parse
from relayidx.edit.shrinking import whole
from relayidx.graph.module import require_makers
from relayidx.interpret.draws import Draws
from relayidx.interpret.feed import Feed
from relayidx.interpret.inference import typed
from relayidx.interpret.sizes import Shapes, shapes_text
from relayidx.live.objects import (
    as_module,
    from_text,
    is_relax,
    relax,
    relay,
    tensor_of,
    with_functions,
)
from relayidx.live.relax_vm import by_printed_name, detached, main_name, type_of
from relayidx.live.text import exact_text
from relayidx.live.verify.findings import Inputs, Record
from relayidx.live.verify.isolation import Crash, Isolation
from relayidx.live.verify.onnx_import import OnnxImport, prepared
from relayidx.live.verify.script import script_of
from relayidx.magic import is_onnx
from relayidx.passes.culprit import outcome_of
from relayidx.tensors import as_array
from relayidx.words import comma_list, unprefixed

OPEN = "with its dims open"


@dataclass(frozen=True)
class Subject:
    """A user's model in one of the forms in which it is built and judged.

    ``live`` makes TVM's module of it, and is called in a fork.
    ``shown`` has the numbers that the user sees, and ``inputs`` go by the names that TVM gets.
    ``shapes`` are those of the inputs with open dims, and ``how`` names the form in a report.
    """

    live: Callable[[], Any]
    inputs: Inputs
    shown: Module | None = None
    onnx: OnnxImport | None = None
    shapes: Shapes = field(default_factory=dict)
    how: str = ""

    def imported(self, isolated: Isolation) -> Module | Crash:
        """The typed module, with its weights. If ONNX's importer crashes, that is returned."""
        text = isolated("importing", lambda: exact_text(_with_types(self.live())))
        if isinstance(text, Crash) and not self.onnx:
            model = f"this model {self.how}".strip()
            raise RelayIdxError(f"TVM cannot read {model}: {text.message}")
        return text if isinstance(text, Crash) else typed(parse(text))

    def module(self, isolated: Isolation) -> Module:
        """What is ``imported`` of a model that is not ONNX."""
        module = self.imported(isolated)
        assert isinstance(module, Module)
        return module


def subjects_of(
    model: Any,
    inputs: Inputs,
    params: Inputs,
    dims: Mapping[str, int],
    isolated: Isolation,
    record: Record,
) -> Iterator[tuple[Subject, Module | Crash]]:
    """Each form in which users build this model, with its module or its importer's crash."""
    if isinstance(model, str | os.PathLike) and is_onnx(path := os.fspath(model)):
        fixed = prepared(path, inputs, params, dims, isolated, record)
        forms = [fixed, replace(fixed, is_open=True)] if fixed.open_shapes and not dims else [fixed]
        for onnx in forms:
            how = OPEN if onnx.is_open else _at(onnx.open_shapes)
            subject = Subject(onnx.imported, inputs, None, onnx, onnx.open_shapes, how)
            if isinstance(module := subject.imported(isolated), Module):
                given, shapes = (onnx.for_import(module, e) for e in (inputs, subject.shapes))
                subject = replace(subject, inputs=given, shapes=shapes)
            yield subject, module
        return
    if isinstance(model, str | os.PathLike):
        model = load(model)
        record.notes += map(str, model.notes)
    if not isinstance(model, Module | tvm.runtime.Object):
        raise RelayIdxError(f"expected a module or a path, not {type(model).__name__}")
    if model.language == "Relax" if isinstance(model, Module) else is_relax(model):
        subject, module = _relax_subject(model, inputs, params, isolated)
    else:
        module = (subject := _relay_subject(model, inputs, params, record)).module(isolated)
    if not (shapes := Draws(module, subject.inputs, dims=dims).open_shapes()):
        yield subject, module
        return
    sized = replace(subject, live=partial(_with_shapes, subject.live, shapes), how=_at(shapes))
    yield sized, sized.imported(isolated)
    if not dims:
        yield replace(subject, shapes=shapes, how=OPEN), module


def _at(shapes: Shapes) -> str:
    return f"with {shapes_text(shapes)}" if shapes else ""


def _relay_subject(model: Any, inputs: Inputs, params: Inputs, record: Record) -> Subject:
    if not isinstance(model, Module):
        shown = parse(exact_text(model, show_meta_data=False))
        return Subject(lambda: _with_weights(as_module(model), params), inputs, shown)
    edited = whole(typed(model))  # As TVM's parser wants it, which may take other names.
    record.notes += edited.notes

    def renamed(arrays: Inputs) -> dict[str, Any]:
        feed = Feed(model.main, arrays)
        names = {feed.key_of(p): edited.renamed.get(str(p.name), p.name) for p in model.main.params}
        return {unprefixed(names.get(key, key)): arrays[key] for key in arrays}

    def live() -> Any:
        return _with_weights(from_text(edited.module.astext()), renamed(params))

    return Subject(live, renamed(inputs), model)


def _relax_subject(
    model: Any, inputs: Inputs, params: Inputs, isolated: Isolation
) -> tuple[Subject, Module]:
    """The subject and its module. Inputs go by position, as TVM may print other names."""
    is_text = isinstance(model, Module)
    shown = typed(model if is_text else parse(exact_text(model, show_meta_data=False)))
    require_makers(shown)
    made, ports = script_of(model).live if is_text else partial(as_module, model), shown.main.params
    params = detached(params, shown.main) or params
    if not is_text:
        variables = made()[main_name(made())].params
        inputs, params = (by_printed_name(e, shown.main, variables) for e in (inputs, params))
    weights, feed = Feed(shown.main, params), Feed(shown.main, inputs)
    bound = {at: weights(p) for at, p in enumerate(ports) if weights.key_of(p) is not None}

    def live() -> Any:
        main = (mod := made().clone())[name := main_name(mod)]
        del mod[name]
        constants = {main.params[at]: relax.const(tensor_of(bound[at])) for at in bound}
        main = main.bind_params(constants) if bound else main
        mod["main"] = main.with_attr("global_symbol", "main")
        return mod

    module = Subject(live, {}).module(isolated)
    free = [each for at, each in enumerate(ports) if at not in bound]
    pairs = [*zip(free, module.main.params, strict=True)]
    names = {feed.key_of(ours): theirs.name for ours, theirs in pairs}
    renamed = {names.get(key) or key: value for key, value in inputs.items()}
    if is_text and shown.astext(metadata=False) != module.astext(metadata=False):
        values = Draws(module, renamed).first.inputs()
        own = {**params, **{str(a.name): values[b.name] for a, b in pairs if b.name in values}}
        _require_one_program(shown, own, module, values)
    return Subject(live, renamed, shown), module


def _require_one_program(text: Module, inputs: Inputs, copy: Module, its_inputs: Inputs) -> None:
    """Refuse a text that this TVM reads as another program, as where a default has changed."""
    ours, theirs = (Counter((e.op, e.operator) for e in m.find() if e.op) for m in (text, copy))
    differing = [str(op) for op, _ in ours - theirs]
    expected, found = outcome_of(text, inputs), outcome_of(copy, its_inputs)
    if not isinstance(expected, str) and (isinstance(found, str) or found.differs_from(expected)):
        differing = differing or ["outputs"]
    if differing:
        raise RelayIdxError(
            f"TVM {tvm.__version__} reads {text.name} as a program with other "
            f"{comma_list(differing)}; verify it with the TVM that printed it"
        )


def _with_types(mod: Any) -> Any:
    return mod if is_relax(mod) else relay.transform.InferType()(mod)


def _with_weights(mod: Any, params: Inputs) -> Any:
    """A module with the weights as constants, as ``relay.build`` has them."""
    if not params:
        return mod
    weights = {name: tvm.nd.array(as_array(value, name)) for name, value in params.items()}
    main = relay.build_module.bind_params_by_name(mod["main"], weights)
    return with_functions(mod, {"main": main})


def _with_shapes(live: Callable[[], Any], shapes: Shapes) -> Any:
    """The module that ``live`` makes, with these shapes for its inputs that have open dims."""
    main = (mod := _with_types(live()))["main"]
    if is_relax(mod):
        return _with_sizes(mod, shapes)
    # The text may spell a name otherwise, but has the inputs with open dims in the same order.
    opened = [each for each in main.params if _has_open_dims(each.checked_type)]
    sized = {
        each: relay.var(each.name_hint, shape=shape, dtype=each.checked_type.dtype)
        for each, shape in zip(opened, shapes.values(), strict=True)
    }
    params = [sized.get(each, each) for each in main.params]
    return with_functions(mod, {"main": relay.Function(params, relay.bind(main.body, sized))})


def _with_sizes(mod: Any, shapes: Shapes) -> Any:
    """A module of Relax in which the symbolic dims of the inputs have the sizes of these shapes."""
    ports, sizes = parse(exact_text(mod, show_meta_data=False)).main.params, dict[Any, int]()
    for port, var in zip(ports, mod["main"].params, strict=True):
        if port.name in shapes:
            pairs = zip(type_of(var).shape or (), shapes[port.name], strict=False)
            sizes |= {dim: size for dim, size in pairs if hasattr(dim, "name")}
    mod["main"] = mod["main"].bind_symbolic_vars(sizes)
    return mod


def _has_open_dims(type_: Any) -> bool:
    return not all(isinstance(dim, tvm.tir.IntImm) for dim in getattr(type_, "shape", ()))

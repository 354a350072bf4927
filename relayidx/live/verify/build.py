"""One build of a model and its runs, which leave a log of passes and their values in a folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import tvm

from relayidx import RelayIdxError, load_all
from relayidx.files import write_atomically
from relayidx.graph.module import hides_makers
from relayidx.interpret.values import leaves
from relayidx.live.objects import TvmError, device_of, is_relax, needs_the_vm, relax, relay
from relayidx.live.record import record
from relayidx.live.relax_vm import arguments_for, to_arrays
from relayidx.live.run import arrays_of
from relayidx.live.text import fused_text
from relayidx.live.verify.findings import Inputs
from relayidx.live.verify.isolation import cause_of
from relayidx.live.verify.kernels import Watcher
from relayidx.live.verify.script import Script
from relayidx.ops.arrays import mapped
from relayidx.runs.storage.files import as_npz
from relayidx.tensors import to_bits

LOG, FUSED, BUILT = "passes.log", "fused.relay", "built"
OUTPUTS = "the outputs"  # Among the values of Relax, where no binding can have this name.
_TRIFLE = """@R.function
def main(x: R.Tensor((1, 4), "float32")):
    return R.negative(x)"""


@dataclass(frozen=True)
class Recipe:
    """How to build. ``build`` takes a module, and gives another or what TVM's build gives."""

    target: Any
    opt_level: int
    build: Callable[[Any], Any] | None

    def require_target(self) -> None:
        try:
            kind = tvm.target.Target(self.target).kind.name
        except (ValueError, TvmError) as error:
            raise RelayIdxError(f"TVM does not know that target: {cause_of(error)}") from None
        if not tvm.get_global_func(f"target.build.{kind}", allow_missing=True):
            raise RelayIdxError(f"this TVM was built without the target {kind}")

    def built(self, mod: Any) -> Any:
        """The library or the executable for a module. It needs a PassContext around it."""
        if is_relax(mod):
            return self._built_relax(mod)
        # The log starts with the model itself, since a build may change it before its first pass.
        mod = relay.transform.InferType()(mod)
        built = self.build(mod) if self.build else mod
        if isinstance(built, tvm.IRModule):
            built = relay.transform.InferType()(built)
            built = (relay.vm.compile if needs_the_vm(built) else relay.build)(built, self.target)
        if not (isinstance(built, tvm.runtime.vm.Executable) or hasattr(built, "get_graph_json")):
            raise RelayIdxError(
                f"build returned a {type(built).__name__}; expected a module, "
                "or what relay.build returns for the graph executor, or relay.vm.compile"
            )
        return built

    def _built_relax(self, mod: Any) -> Any:
        mod = tvm.transform.Sequential([], name="Start")(mod)  # As InferType does for Relay.
        built = self.build(mod) if self.build else mod
        if isinstance(built, tvm.IRModule):
            return relax.build(built, tvm.target.Target(self.target))
        if not (hasattr(built, "jit") or isinstance(built, tvm.runtime.Module)):
            wanted = "a module, or what relax.build returns"
            raise RelayIdxError(f"build returned a {type(built).__name__}; expected {wanted}")
        return built

    def build_a_trifle(self, language: str) -> None:
        """Build a model of one call. A build that fails even on this has a slip of its own."""
        with tvm.transform.PassContext(opt_level=self.opt_level):
            if language == "Relax":
                self.built(Script(_TRIFLE, {}).live())
            else:
                self.built(tvm.IRModule.from_expr(relay.negative(relay.var("x", shape=(1, 4)))))


def values_in(folder: Path, position: int) -> Path:
    """Where a run leaves its values: a debug executor's dump, or the outputs of the VM."""
    return folder / f"run{position}"


def build_and_run(mod: Any, draws: list[Inputs], recipe: Recipe, folder: Path) -> str | None:
    """Build a module and run it on each draw. Give the reason if it cannot run on this machine.

    The arrays of each draw are in the order of the parameters.
    """
    # A pass may change the module in place.
    main = mod["main"]
    with tvm.transform.PassContext(opt_level=recipe.opt_level), record(folder / LOG):
        built = recipe.built(mod)
    write_atomically(folder / BUILT, "")
    if is_relax(main):
        return _run_relax(built, main, draws, recipe, folder)
    names = [param.name_hint for param in main.params]
    for position, inputs in enumerate(draws):
        try:
            run = _runner(built, _device_for(recipe.target), values_in(folder, position))
        except (ValueError, RuntimeError) as error:
            return f"the build does not load on this machine: {cause_of(error)}"
        run(dict(zip(names, mapped(to_bits, tuple(inputs.values())), strict=True)))
    if not isinstance(built, tvm.runtime.vm.Executable):
        write_atomically(folder / FUSED, fused_text(built))
    return None


def _run_relax(
    built: Any, main: Any, draws: list[Inputs], recipe: Recipe, folder: Path
) -> str | None:
    """Save the outputs for each draw, and what the kernels wrote on the way."""
    dumps = load_all(folder / LOG)
    # In this one, a binding is still the result of its kernel.
    dump = next(each for each in reversed(dumps) if not hides_makers(each))
    if lacking := [each for each in dumps[0].main.params if each.name not in draws[0]]:
        return f"no value can be made up for {lacking[0]}; give it among the inputs"
    if new := [each.name for each in dump.main.params if each.name not in draws[0]]:
        return f"the build takes an input that the model lacks: {new[0]}"
    try:
        machine = relax.VirtualMachine(built, device := _device_for(recipe.target))
    except (ValueError, RuntimeError) as error:
        return f"the build does not load on this machine: {cause_of(error)}"
    for position, inputs in enumerate(draws):
        machine.set_instrument(watcher := Watcher(dump))
        given = dict(zip(inputs, arguments_for(main, [*inputs.values()], device), strict=True))
        result = machine["main"](*(given[str(each.name)] for each in dump.main.params))
        outputs = {f"{OUTPUTS}.{at}": each for at, each in enumerate(leaves(to_arrays(result)))}
        write_atomically(values_in(folder, position), as_npz((watcher.values() | outputs).items()))
    return None


def _device_for(target: Any) -> Any:
    if not (device := device_of(target)).exist:
        raise ValueError(f"there is no {device}")
    return device


def _runner(built: Any, device: Any, path: Path) -> Callable[[dict[str, Any]], None]:
    if isinstance(built, tvm.runtime.vm.Executable):
        machine = tvm.runtime.vm.VirtualMachine(built, device)

        def run_machine(feed: dict[str, Any]) -> None:
            outputs = enumerate(leaves(arrays_of(machine.run(**feed))))
            write_atomically(path, as_npz((f"output_{at}", each) for at, each in outputs))

        return run_machine
    from tvm.contrib.debugger import debug_executor

    graph, library = built.get_graph_json(), built.get_lib()
    executor = debug_executor.create(graph, library, device, dump_root=str(path))

    def run_graph(feed: dict[str, Any]) -> None:
        executor.set_input(**{**feed, **built.get_params()})
        # By default it also times each kernel ten times, which older versions cannot be told.
        executor.run(**{"number": 1} if "number" in signature(executor.run).parameters else {})

    return run_graph

"""One build of a model and one run of it, which leave a log of passes and a dump in a folder."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tvm
from tvm import relay
from tvm.contrib.debugger import debug_executor

from relayidx import RelayIdxError
from relayidx.files import write_atomically
from relayidx.interpret.values import leaves
from relayidx.live.objects import device_of, needs_the_vm
from relayidx.live.record import record
from relayidx.live.run import arrays_of
from relayidx.live.text import fused_text
from relayidx.live.verify.isolation import last_line
from relayidx.ops.arrays import mapped
from relayidx.runs.storage.files import as_npz
from relayidx.tensors import to_bits

LOG, FUSED, DUMP, OUTPUTS, BUILT = "passes.log", "fused.relay", "dump", "outputs.npz", "built"


@dataclass(frozen=True)
class Recipe:
    """How to build. ``build`` takes a module, and gives another or what ``relay.build`` gives."""

    target: Any
    opt_level: int
    build: Callable[[Any], Any] | None

    def require_target(self) -> None:
        try:
            kind = tvm.target.Target(self.target).kind.name
        except (ValueError, tvm.TVMError) as error:
            raise RelayIdxError(f"TVM does not know that target: {last_line(error)}") from None
        if not tvm.get_global_func(f"target.build.{kind}", allow_missing=True):
            raise RelayIdxError(f"this TVM was built without the target {kind}")


def build_and_run(mod: Any, inputs: list[Any], recipe: Recipe, folder: Path) -> Iterator[str]:
    """A job for ``isolated``. The ``inputs`` are in the order of the parameters."""
    names = (param.name_hint for param in mod["main"].params)
    feed = {name: mapped(to_bits, value) for name, value in zip(names, inputs, strict=True)}
    with tvm.transform.PassContext(opt_level=recipe.opt_level), record(folder / LOG):
        # The log starts with the model itself, since a build may change it before its first pass.
        mod = relay.transform.InferType()(mod)
        built = recipe.build(mod) if recipe.build else mod
        if isinstance(built, tvm.IRModule):
            built = relay.transform.InferType()(built)
            built = (relay.vm.compile if needs_the_vm(built) else relay.build)(built, recipe.target)
    write_atomically(folder / BUILT, "")
    if not (isinstance(built, tvm.runtime.vm.Executable) or hasattr(built, "get_graph_json")):
        raise RelayIdxError(
            f"build returned a {type(built).__name__}; expected a module, "
            "or what relay.build returns for the graph executor, or relay.vm.compile"
        )
    try:
        run = _runner(built, device_of(recipe.target), folder)
    except (ValueError, RuntimeError) as error:
        yield f"the build does not load on this machine: {last_line(error)}"
    else:
        run(feed)


def _runner(built: Any, device: Any, folder: Path) -> Callable[[dict[str, Any]], None]:
    if not device.exist:
        raise ValueError(f"there is no {device}")
    if isinstance(built, tvm.runtime.vm.Executable):
        machine = tvm.runtime.vm.VirtualMachine(built, device)

        def run_machine(feed: dict[str, Any]) -> None:
            outputs = enumerate(leaves(arrays_of(machine.run(**feed))))
            write_atomically(folder / OUTPUTS, as_npz((f"output_{at}", e) for at, e in outputs))

        return run_machine
    graph, library = built.get_graph_json(), built.get_lib()
    executor = debug_executor.create(graph, library, device, dump_root=str(folder / DUMP))

    def run_graph(feed: dict[str, Any]) -> None:
        executor.set_input(**{**feed, **built.get_params()})
        executor.run()
        write_atomically(folder / FUSED, fused_text(built))

    return run_graph

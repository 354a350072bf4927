"""Prints relayidx's speed and memory beside TVM's. docs/speed.md has the method and the figures."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["TOPHUB_LOCATION"] = "NONE"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

HEADER = '#[version = "0.0.5"]\n'
INCEPTION = Path(__file__).parent.parent / "tests/data/printed/models/inception_v3.relay"
TVM_READS = "import sys; from tvm import relay; relay.fromtext(open(sys.argv[1]).read())"
TVM_WRITES_RESNET = """
import sys
from tvm import relay
from tvm.relay import testing
mod, params = testing.resnet.get_workload(num_layers=18)
mod["main"] = relay.build_module.bind_params_by_name(mod["main"], params)
open(sys.argv[1], "w").write(relay.transform.InferType()(mod).astext())
"""
TVM_LOGS_RESNET = """
import contextlib, sys, tvm
from tvm.relay import testing
mod, _ = testing.resnet.get_workload(num_layers=50)
context = tvm.transform.PassContext(opt_level=3, instruments=[tvm.ir.instrument.PrintAfterAll()])
with open(sys.argv[1], "w") as log, contextlib.redirect_stdout(log), context:
    tvm.relay.optimize(mod, "llvm")
"""
TENSOR = "Tensor[(1, 16, 8, 8), float32]"


def write_chain(path: Path, length: int) -> None:
    """Residual blocks of three calls."""
    with path.open("w") as out:
        out.write(f"{HEADER}def @main(%x: {TENSOR}, %w: Tensor[(16, 16, 3, 3), float32]) {{\n")
        out.write(f"  %0 = exp(%x) /* ty={TENSOR} */;\n")
        for n in range(1, length):
            attrs = "padding=[1, 1, 1, 1], channels=16, kernel_size=[3, 3]"
            calls = (
                f"add(%{n - 1}, %{n - 3})",
                f"nn.conv2d(%{n - 1}, %w, {attrs})",
                f"nn.relu(%{n - 1})",
            )
            out.write(f"  %{n} = {calls[n % 3]} /* ty={TENSOR} */;\n")
        out.write(f"  exp(%{length - 1}) /* ty={TENSOR} */\n}}\n")


def process(*words: object, runs: int = 3) -> tuple[float, float]:
    """The least CPU seconds of a Python process, and its peak MB."""
    results = []
    for _ in range(runs):
        child = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) != bool({"diff", "bisect"} & {*words}):
            raise SystemExit(f"failed: {words}")
        results.append((used.ru_utime + used.ru_stime, used.ru_maxrss / 1024))
    return min(results)


def fastest(job: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        gc.collect()
        start = cpu_seconds()
        job()
        times.append(cpu_seconds() - start)
    return min(times)


def cpu_seconds() -> float:
    """Those of this process, and of its children that have ended."""
    return time.process_time() + sum(os.times()[2:4])


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def processes(files: dict[str, Path]) -> None:
    table("One process", "`relayidx args`", "TVM reads the file", "Ratio")
    for name, path in files.items():
        ours, theirs = (
            process("-m", "relayidx", "args", path, "%13"),
            process("-c", TVM_READS, path),
        )
        cells = (f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (ours, theirs))
        row(name, *cells, f"{theirs[0] / ours[0]:.0f}x")


def scaling(small: Path, large: Path) -> None:
    table("Command", "10,000 bindings", "100,000 bindings")
    for name, *rest in (["args", "%13"], ["fmt"], ["fmt", "--renumber"], ["diff"]):
        cells = []
        for path in (small, large):
            edited = path.with_suffix(".edited")
            others = [edited] if name == "diff" else []
            if others:
                with path.open() as lines, edited.open("w") as out:
                    out.writelines(
                        line.replace("%5000 = nn.relu", "%5000 = tanh") for line in lines
                    )
            seconds, peak = process("-m", "relayidx", name, path, *rest, *others)
            cells.append(f"{seconds:.2f} s, {peak:.0f} MB")
        row(f"`{' '.join([name, *rest])}`", *cells)


def passes(log: Path) -> None:
    process("-c", TVM_LOGS_RESNET, log, runs=1)
    with log.open() as lines:
        dumps = sum(line.startswith("After Running Pass") for line in lines)
    table("Command", f"ResNet-50: {dumps} dumps, {log.stat().st_size / 1e6:.0f} MB")
    for name, *rest in (["passes"], ["trace", "%13"]):
        seconds, peak = process("-m", "relayidx", name, log, *rest)
        row(f"`{' '.join([name, *rest])}`", f"{seconds:.1f} s, {peak:.0f} MB")


def culprit(folder: Path) -> None:
    process(Path(__file__).with_name("resnet.py"), folder, runs=1)
    keep = ["--random", 0, "--keep", "result", "-o", folder / "result.npz"]
    once = process("-m", "relayidx", "run", folder / "model.relay", *keep)
    search = process("-m", "relayidx", "bisect", folder / "planted.log")
    table("ResNet-50 with a planted pass", "One process", "Ratio")
    for name, (seconds, peak) in {"`run --keep result`": once, "`bisect`": search}.items():
        row(name, f"{seconds:.1f} s, {peak:.0f} MB", f"{seconds / once[0]:.1f}x")


def in_process(name: str, path: Path, rounds: int) -> None:
    from tvm import relay

    import relayidx

    def answer_all() -> object:
        module = relayidx.parse(text)
        return [module.args_of(index) for index in module.indices]

    text = path.read_text()
    bare = text.replace("def @main", "fn ", 1)
    ours = fastest(answer_all, rounds)
    theirs = (
        fastest(job, rounds)
        for job in (lambda: relay.fromtext(text), lambda: relay.parse_expr(bare))
    )
    row(
        name,
        f"{ours * 1000:.0f} ms",
        *(f"{time * 1000:.0f} ms ({time / ours:.1f}x)" for time in theirs),
    )


def edits(path: Path) -> None:
    import relayidx

    module = relayidx.load(path)
    changes = {node.index: f"add({node}, 1f)" for node in module}
    table("10,000 bindings, in one process", "Time")
    row("`plan`", f"{fastest(module.main.plan, 3):.2f} s")
    row("`replace` of every one", f"{fastest(lambda: relayidx.replace(module, changes), 1):.2f} s")


def values() -> None:
    import numpy as np
    from tvm.relay import testing

    import relayidx.live

    mod, params = testing.resnet.get_workload(num_layers=18)
    feed = {name: value.numpy() for name, value in params.items()}
    feed["data"], text = np.random.default_rng(0).random((1, 3, 224, 224), "float32"), mod.astext()
    ours = fastest(lambda: relayidx.evaluate(relayidx.parse(text), feed), 3)
    theirs = fastest(lambda: relayidx.live.capture(mod, feed), 1)
    table("Every value", "`relayidx.evaluate`", "`live.capture`", "Ratio")
    row("ResNet-18", f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}x")


def full_size() -> None:
    import numpy as np
    import onnxruntime
    import resnet

    import relayidx
    from relayidx import debug

    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        inputs = {"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "float32")}
        resnet.write(folder, inputs)

        def load(stem: str) -> relayidx.Module:
            return relayidx.load(folder / f"{stem}.relay")

        runs = [relayidx.evaluate(load(stem), inputs) for stem in ("model", "int8")]
        jobs: dict[str, Callable[[], object]] = {
            "ONNX Runtime": lambda: onnxruntime.InferenceSession(
                folder / "model.onnx", options
            ).run(None, inputs),
            "`evaluate`": lambda: relayidx.evaluate(load("model"), inputs),
            "`check` through the fused text": lambda: debug.check(
                debug.load_run(load("model"), folder / "dump", load("fused"))
            ),
            "`compare` with the int8 model": lambda: debug.compare(*runs),
        }
        ratios("ResNet-50", jobs)
        evaluations(folder / "model.relay", folder / "model.py")
        faulty_runs(runs[0], inputs, folder / "device")
        exported(load("model"), inputs, folder / "model.onnx", options)
        planners(folder)
        verification(resnet.imported(folder / "model.onnx"), inputs)


def evaluations(relay: Path, relax: Path) -> None:
    import numpy as np

    import relayidx

    inputs = {"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "float32")}

    def outputs(modules: Iterator[relayidx.Module]) -> object:
        return relayidx.evaluate(next(modules), inputs).outputs

    # Each round has a module of its own, so it decodes the weights and infers the types again.
    for title, loaded in (("`evaluate`", list), ("`load` and `evaluate`", iter)):
        jobs = {
            name: partial(outputs, iter(loaded(map(relayidx.load, [path] * 9))))
            for name, path in (("As Relay", relay), ("As Relax", relax))
        }
        ratios(f"{title} of ResNet-50", {**jobs}, 9)


def exported(module: Any, inputs: dict[str, Any], source: Path, options: Any) -> None:
    import onnxruntime

    import relayidx

    models = {"Its source": source, "The export": relayidx.to_onnx(module).SerializeToString()}
    sessions = {name: onnxruntime.InferenceSession(each, options) for name, each in models.items()}
    jobs = {name: partial(each.run, None, inputs) for name, each in sessions.items()}
    ratios("ResNet-50 in ONNX Runtime", {**jobs}, 9)


def faulty_runs(run: Any, inputs: dict[str, Any], folder: Path) -> None:
    import numpy as np

    from relayidx import debug

    def check(source: object, **flags: Any) -> str:
        return debug.check(debug.load_run(run.module, source, **flags), inputs).report()

    run.save(folder, format="bin", layout="NHWC")
    rng = np.random.default_rng(0)
    noisy = {
        key: value * (1 + rng.standard_normal(value.shape, "float32") / 10)
        for key, value in run.items()
        if isinstance(key, int)
    }
    jobs: dict[str, Callable[[], object]] = {
        "A clean folder": lambda: check(folder, layout="NHWC"),
        "The same without its `--layout`": lambda: check(folder),
        "A run that is wrong everywhere": lambda: check(noisy),
    }
    ratios("`check` of ResNet-50", jobs)


def planners(folder: Path) -> None:
    """The bytes for the kernels' results of one build, by each planner."""
    import json

    import numpy as np
    import tvm
    from tvm.tir import usmp

    import relayidx

    function = relayidx.load(folder / "fused.relay").main
    plan = function.plan(align=16)
    graph = json.loads(next(folder.glob("dump/*/*graph_dump.json")).read_text())
    storage: dict[int, int] = {}
    attrs = (graph["attrs"][key][1] for key in ("storage_id", "shape", "dltype"))
    for node, slot, shape, dtype in zip(graph["nodes"], *attrs, strict=True):
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize * (node["op"] != "param")
        storage[slot] = max(storage.get(slot, 0), nbytes)
    pool = tvm.WorkspacePoolInfo("arena", [tvm.target.Target("c")])
    infos = [usmp.BufferInfo(str(b.node), b.nbytes, [pool], 16) for b in plan.buffers]
    for info, a in zip(infos, plan.buffers, strict=True):
        others = zip(infos, plan.buffers, strict=True)
        info.set_conflicts(
            [i for i, b in others if b != a and a.first <= b.last and b.first <= a.last]
        )
    least = max(step.live_bytes or 0 for step in function.schedule())
    sizes = {
        "Live at the peak": least,
        "`plan`": plan.size,
        "Graph executor": sum(storage.values()),
    }
    for name in ("greedy_by_size", "hill_climb"):
        placed = tvm.get_global_func(f"tir.usmp.algo.{name}")(infos, least)
        sizes[f"USMP `{name}`"] = max(
            int(i.size_bytes + at.byte_offset) for i, at in placed.items()
        )
    table("Buffers of ResNet-50", "Bytes", "Ratio")
    for title, size in sizes.items():
        row(title, f"{size:,}", f"{size / least:.2f}x")


def verification(mod: Any, inputs: dict[str, Any]) -> None:
    import tvm
    from tvm import relay

    from relayidx import live

    def build() -> None:
        with tvm.transform.PassContext(opt_level=3):
            relay.build(mod, "llvm")

    ratios("ResNet-50", {"`relay.build`": build, "`verify`": lambda: live.verify(mod, inputs)}, 1)


def ratios(heading: str, jobs: dict[str, Callable[[], object]], rounds: int = 3) -> None:
    """A table of times, each also as a multiple of the first."""
    times = [fastest(job, rounds) for job in jobs.values()]
    table(heading, "Time", "Ratio")
    for title, seconds in zip(jobs, times, strict=True):
        row(title, f"{seconds:.2f} s", f"{seconds / times[0]:.1f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, weights, small, large = (Path(folder, name) for name in ("a", "b", "c", "d"))
        model.write_text(HEADER + INCEPTION.read_text())
        process("-c", TVM_WRITES_RESNET, weights, runs=1)
        write_chain(small, 10_000)
        write_chain(large, 100_000)
        # A child's peak memory starts from its parent's, so these run before TVM is imported.
        processes({"Inception-v3": model, "ResNet-18 with 62 MB of weights": weights})
        scaling(small, large)
        passes(Path(folder, "passes.log"))
        culprit(Path(folder))
        table(
            "Parse, then `args_of` every index",
            "relayidx",
            "`relay.fromtext`",
            "`relay.parse_expr`",
        )
        in_process("Inception-v3, 415 bindings", model, 15)
        in_process("10,000 bindings", small, 3)
        edits(small)
    values()
    full_size()


if __name__ == "__main__":
    main()

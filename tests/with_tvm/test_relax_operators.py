"""The table of Relax's operators, held against the VM of TVM 0.19 and of the newest release.

With RELAYIDX_UPDATE set, the newest one writes the values that are tested without TVM.
"""

import json
import os
import re

import pytest
from relax_calls import (
    BOTH,
    BY_VERSION,
    INPUTS,
    NEWEST,
    STORED,
    WITHOUT_VALUES,
    differences,
    flat,
    program,
    values_of,
)

import relayidx
from relayidx.interpret.inference import type_conflicts
from relayidx.ops.relax import ROWS, relax_defaults

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")

IS_OLD = hasattr(relax, "TensorStructInfo")
R = pytest.importorskip("tvm.script.parser.relax") if IS_OLD else tvm.script.relax
T = tvm.script.tir if IS_OLD else tvm.script.tirx
CALLS = BOTH if IS_OLD else BOTH + NEWEST


def module_of(text, symbols=()):
    names = {"R": R, "T": T, **dict(symbols)}
    return tvm.IRModule({"main": tvm.script.from_source(text, names)})


def printed(calls):
    return module_of(program(calls)).script(show_meta=True)


def run_by_tvm(module, library=None):
    """Through LLVM, or else through C and a ``library`` file."""
    target = tvm.target.Target("c" if library else {"kind": "llvm", "opt-level": 0})
    # With that pass, TVM 0.19 gives LLVM a broken resize.
    with tvm.transform.PassContext(disabled_pass=["tir.CommonSubexprElimTIR"]):
        built = relax.build(module, target)
    if library:
        built.export_library(library)
        built = tvm.runtime.load_module(library)
    vm = relax.VirtualMachine(built, tvm.cpu())
    return vm["main"](*map(tvm.nd.array if IS_OLD else tvm.runtime.tensor, INPUTS.values()))


def test_every_row_gives_the_values_of_the_vm(tmp_path):
    # For a reduction to two values, TVM 0.19 writes debug information that LLVM rejects.
    in_c = [c for c in CALLS if IS_OLD and c.startswith(("argm", "nn.layer_norm", "nn.group_norm"))]
    values = {}
    for calls, library in ([c for c in CALLS if c not in in_c], None), (in_c, f"{tmp_path}/a.so"):
        if calls:
            values |= zip(calls, run_by_tvm(module_of(program(calls)), library), strict=True)
    wanted = [flat(values[call]) for call in CALLS]
    for text in (program(CALLS), printed(CALLS)):
        assert differences(CALLS, values_of(text, len(CALLS)), wanted) == []
    if os.environ.get("RELAYIDX_UPDATE") and not IS_OLD:
        lines = (
            json.dumps([[x.dtype.name, x.shape, " ".join(map(str, (x * 1).flat))] for x in each])
            for each in wanted
        )
        STORED.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def test_a_batch_norm_without_training_is_that_of_inference():
    """The newest TVM prints the attribute, which is true by default."""
    calls = ["nn.batch_norm(x1, g, v, g, v, axis=1, epsilon=0.5)[0]"]
    for_inference = relax.transform.DecomposeOpsForInference()(module_of(program(calls)))
    wanted = run_by_tvm(for_inference if IS_OLD else module_of(program(calls)))
    assert differences(calls, values_of(printed(calls), 1), wanted) == []


def test_a_half_is_rounded_as_this_version_does():
    halves = "R.const([0.5, 1.5, 2.5, -0.5])"  # With this, the text has metadata.
    calls = [f"round({halves})", f'quantize({halves}, R.const(1.0), R.const(1, "int8"))']
    calls += BY_VERSION
    wanted = run_by_tvm(module_of(program(calls)))
    assert differences(calls, values_of(printed(calls), len(calls)), wanted) == []
    pytest.importorskip("onnx_ir")
    from exported import run_onnx

    found = run_onnx(relayidx.to_onnx(relayidx.parse(printed(calls))), INPUTS).values()
    assert differences(calls, found, wanted) == []


def test_what_tvm_prints_is_exported():
    pytest.importorskip("onnx_ir")
    from exported import run_onnx

    calls = [call for call in CALLS if "cumprod" not in call and call != "round(a)"]
    wanted = [*map(flat, values_of(text := printed(calls), len(calls)))]
    outputs = iter(run_onnx(relayidx.to_onnx(relayidx.parse(text)), INPUTS).values())
    assert differences(calls, [[next(outputs) for _ in each] for each in wanted], wanted) == []


def test_the_types_of_a_text_without_any_are_those_of_tvm():
    ours = relayidx.infer_types(relayidx.parse(program(CALLS)))
    theirs = relayidx.infer_types(relayidx.parse(printed(CALLS)))
    assert [c for at, c in enumerate(CALLS) if ours[f"y{at}"].type != theirs[f"y{at}"].type] == []


def test_calls_without_values_have_no_conflict():
    relayidx.infer_types(relayidx.parse(text := printed(WITHOUT_VALUES)))
    found = values_of(text, len(WITHOUT_VALUES))
    assert [call for call, e in zip(WITHOUT_VALUES, found, strict=True) if e is not None] == []


VAGUE = {
    "symbols": lambda _, x: f'{tuple(f"n{e}" if e > 2 else e for e in x.shape)}, "{x.dtype}"',
    "no dtype": lambda name, x: str(x.shape) if name in "ai" else f'{x.shape}, "{x.dtype}"',
    "no shape": lambda _, x: f'ndim={x.ndim}, dtype="{x.dtype}"',
}


@pytest.mark.parametrize("kind", VAGUE)
def test_types_that_say_less_have_no_conflict(kind):
    taken, conflicts = 0, []
    for call in CALLS + WITHOUT_VALUES:
        if kind == "no shape" and call.startswith("nn.attention"):  # TVM 0.19 crashes on it.
            continue
        used = (each for each in INPUTS.items() if each[0] in re.findall(r"\w+", call))
        params = ", ".join(f"{name}: R.Tensor({VAGUE[kind](name, x)})" for name, x in used)
        text = f"@R.function\ndef main({params}):\n    y = R.{call}\n    return y"
        if kind == "symbols" and not IS_OLD:
            text = re.sub(r"'(n\d)'", r"\1", text)
        try:
            symbols = {} if IS_OLD else {f"n{e}": tvm.tirx.Var(f"n{e}", "int64") for e in (3, 4, 5)}
            script = module_of(text, symbols).script(show_meta=True)
        except Exception:  # TVM cannot do without it either.
            continue
        taken += 1
        conflicts += type_conflicts(relayidx.parse(script).typed())
    assert conflicts == []
    assert taken > len(CALLS) / 2


def test_the_defaults_are_those_that_tvm_prints():
    written, shown = (relayidx.parse(each(CALLS)) for each in (program, printed))
    for at in range(len(CALLS)):
        ours, theirs = written[f"y{at}"], shown[f"y{at}"]
        if ours.op == theirs.op and ours.op in ROWS:
            for key in relax_defaults(ours.op).keys() & theirs.attrs.keys():
                is_default = ours.attr(key) == relax_defaults(ours.op, theirs.attrs)[key]
                if is_default and ours.attr(key) is not None:
                    assert theirs.attrs[key] == ours.attr(key), (CALLS[at], key)

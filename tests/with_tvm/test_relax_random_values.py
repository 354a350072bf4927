"""Random models of Relax: their values, and the verdicts on them, are held against TVM's VM.

Each call is built once by itself, so a fault can be planted anywhere without another build.
CI runs this file on TVM 0.19 and on the newest release, which has no Relay.
"""

import functools
import random
import re

import numpy as np
import pytest

import relayidx
from relayidx import debug

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")
op, transform = relax.op, relax.transform

IS_OLD = hasattr(relax, "TensorStructInfo")
Tensor = relax.TensorStructInfo if IS_OLD else relax.TensorType
to_tvm = tvm.nd.array if IS_OLD else tvm.runtime.tensor
HINTS = ("lv", "lv", "lv1", "lv_1", "gv", "a", "a_1", "a.1", "result", "x", "output_0", "0.w")
SHAPE = (2, 4, 4)  # Two dims are equal, so a wrong transpose keeps the shape.
UNARY = (op.tanh, op.nn.relu, op.nn.softmax, lambda x: op.permute_dims(x, [0, 2, 1]))
BINARY = (op.add, op.subtract, op.matmul)
SEEDS = range(10)


def model(seed):
    draw, weights, builder = random.Random(seed), np.random.default_rng(seed), relax.BlockBuilder()

    def emit(expr):
        return builder.emit(expr, draw.choice(HINTS))

    def step(x, y):
        match draw.randrange(6):
            case 0 | 1:
                return draw.choice(UNARY)(x)
            case 2:
                return draw.choice(BINARY)(x, y)
            case 3:
                return op.add(x, relax.const(weights.standard_normal(SHAPE, "float32")))
            case 4:
                nested = emit(relax.Tuple([relax.Tuple([y, x]), y]))
                return relax.TupleGetItem(emit(relax.TupleGetItem(nested, 0)), 1)
        return x

    pool = [relax.Var(name, Tensor(SHAPE, "float32")) for name in ("p", "q")]
    with builder.function("main", list(pool)):
        for _ in range(10):
            pool.append(emit(step(pool[-1], draw.choice(pool))))
        builder.emit_func_output(pool[-1])
    return builder.get()


KERNELS = {}


def called(call, arrays):
    """What the VM gives for one call. Every call of an operator has the same types."""
    if call.op.name not in KERNELS:
        params = [relax.Var("p", Tensor(SHAPE, "float32")) for _ in arrays]
        with (builder := relax.BlockBuilder()).function("main", params):
            builder.emit_func_output(relax.Call(call.op, params, call.attrs))
        KERNELS[call.op.name] = relax.VirtualMachine(relax.build(builder.get(), "llvm"), tvm.cpu())
    return KERNELS[call.op.name]["main"](*map(to_tvm, arrays)).numpy()


def by_path(key, value):
    if not isinstance(value, tuple):
        return {key: value}
    return {k: v for at, each in enumerate(value) for k, v in by_path(f"{key}.{at}", each).items()}


class Case:
    def __init__(self, seed):
        self.mod = model(seed)
        text = self.mod.script(show_meta=True)
        self.module, self.main = relayidx.parse(text), self.mod["main"]
        self.names = re.findall(r"^ {8}(\w+): ", text, re.MULTILINE)
        arrays = np.random.default_rng(seed).standard_normal((2, *SHAPE), "float32")
        self.inputs = dict(zip("pq", arrays, strict=True))
        self.values = self.executed()
        self.tensors = [name for name in self.names if name in self.values]

    def executed(self, tampered=None):
        """The VM's tensors by their printed names. What follows a tampered one reads that."""
        known, values = dict(zip(self.main.params, self.inputs.values(), strict=True)), {}

        def value_of(expr):
            match type(expr).__name__:
                case "Var":
                    return known[expr]
                case "Tuple":
                    return tuple(map(value_of, expr.fields))
                case "TupleGetItem":
                    return value_of(expr.tuple_value)[expr.index]
                case "Call":
                    return called(expr, [*map(value_of, expr.args)])
            return (expr.data if IS_OLD else expr.value).numpy()

        for name, binding in zip(self.names, self.main.body.blocks[0].bindings, strict=True):
            value = value_of(binding.value)
            if name == tampered:
                value = value.copy()
                value[1, 2, 3] += 1 + np.abs(value).max()
            known[binding.var] = value
            values |= by_path(name, value)
        return values

    def run(self, values):
        return debug.load_run(self.module, self.inputs | values)


case_of = functools.cache(Case)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_name_has_the_value_of_the_vm(seed):
    case = case_of(seed)
    ours = relayidx.evaluate(case.module, case.inputs)
    lines = debug.annotate(case.module, case.run(case.values)).text
    for name in case.tensors:
        np.testing.assert_allclose(ours[name], case.values[name], 1e-3, 1e-4)
        mean = re.search(rf"^ +{name}: .* mean (\S+)", lines, re.MULTILINE)[1]
        assert float(mean) == pytest.approx(case.values[name].mean(), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("form", ["whole", "sparse", "float16", "raw"])
@pytest.mark.parametrize("seed", SEEDS)
def test_check_and_compare_name_the_planted_fault_and_no_other(seed, form, tmp_path):
    case = case_of(seed)
    wrong = random.Random(f"{seed}{form}").choice(case.tensors)

    def stored(values, folder):
        if form == "sparse":
            return case.run({key: values[key] for key in (*case.tensors[::-3], wrong)})
        if form == "float16":
            return case.run({key: array.astype("float16") for key, array in values.items()})
        if form == "whole":
            return case.run(values)
        folder.mkdir()
        for key, array in (case.inputs | values).items():
            array.tofile(folder / f"{key}.bin")
        return debug.load_run(case.module, folder)

    good, bad = stored(case.values, tmp_path / "a"), stored(case.executed(wrong), tmp_path / "b")
    assert (debug.check(good).status, good.untied) == ("ok", [])
    assert debug.check(bad).faulty == [wrong]
    assert debug.compare(good, bad).first == wrong


@pytest.mark.parametrize("change", [transform.CanonicalizeBindings, transform.LegalizeOps])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_correct_pass_is_not_accused(seed, change):
    case = case_of(seed)
    changed = relayidx.parse(change()(case.mod).script(show_meta=True))
    assert debug.compare_models(case.module, changed, [case.inputs]).status != "fault"

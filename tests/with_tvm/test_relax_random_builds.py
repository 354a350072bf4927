"""Random programs of Relax and their builds, with and without a planted fault, on any TVM."""

import random
import re
from contextlib import nullcontext

import numpy as np
import pytest

import relayidx
from relayidx import debug

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")
live = pytest.importorskip("relayidx.live")
tir = getattr(tvm, "tirx", None) or tvm.tir
op, passes = relax.op, relax.transform
HINTS = ["", "", "", "lv", "lv1", "gv", "x", "a", "a", "a_1", "result", "in.1", "R", "n", "f"]
# For each kind of layer: its Relax, its NumPy, and what it gives with the planted fault.
LAYERS = {
    "abs": (op.abs, np.abs, np.negative),
    "nn.relu": (op.nn.relu, lambda a: np.maximum(a, 0), np.negative),
    "subtract": (op.subtract, np.subtract, lambda a, b: b - a),
    "add": (op.add, np.add, np.subtract),
    "maximum": (op.maximum, np.maximum, lambda a, b: b),
    "multiply": (op.multiply, np.multiply, lambda a, w: a * -w),
    "matmul": (op.matmul, np.matmul, lambda a, w: a @ -w),
    "flip": (lambda a: op.flip(a, 1), lambda a: a[:, ::-1], lambda a: a[:, :, ::-1]),
}
FAULTS = {
    "abs": op.negative,
    "nn.relu": op.negative,
    "subtract": lambda a, b: op.subtract(b, a),
    "add": op.subtract,
    "maximum": lambda a, b: op.maximum(b, b),
    "multiply": lambda a, w: op.multiply(a, relax.const(-weight(w))),
    "matmul": lambda a, w: op.matmul(a, relax.const(-weight(w))),
    "flip": lambda a: op.flip(a, 2),
}
EARLY = [
    "CanonicalizeBindings",
    "EliminateCommonSubexpr",
    "DeadCodeElimination",
    "FoldConstant",
    "Normalize",
    "ConvertToDataflow",
    "ToNonDataflow",
    "DecomposeOpsForInference",
    "RemoveRedundantReshape",
]
EARLY = [name for name in EARLY if hasattr(passes, name)]
LOWERING = ["LegalizeOps", "AnnotateTIROpPattern", "FuseOps", "FuseTIR"]
Tensor = getattr(relax, "TensorStructInfo", None) or relax.TensorType


def weight(constant):
    return (constant.data if hasattr(constant, "data") else constant.value).numpy()


class Program:
    """A random module, with the value of each binding of main as NumPy computes it."""

    def __init__(self, seed):
        rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = rng.choice(["float32", "float32", "float16", "int32"])
        rows = tir.Var("n", "int64") if rng.random() < 0.3 else 2
        tensor = Tensor((rows, 3, 3), self.dtype)
        self.vars = [
            relax.Var(hint, tensor) for hint in rng.choice(["xy", "xy", "xx", ["in.1", "lv"]])
        ]
        self.arrays = [self.draw(2, 3, 3), self.draw(2, 3, 3)]
        self.steps, builder = [], relax.BlockBuilder()
        kinds = rng.sample([*LAYERS], 3) * 3
        kinds += ["alias", "tuple", *(k for k in ("call", "if") if rng.random() < 0.5)]
        if "call" in kinds:
            a = relax.Var(
                "a",
                Tensor((2 if isinstance(rows, int) else tir.Var("m", "int64"), 3, 3), self.dtype),
            )
            with builder.function("f", [a], private=True):
                with builder.dataflow():
                    out = builder.emit_output(
                        op.add(builder.emit(op.negative(a)), relax.const(1, self.dtype))
                    )
                function = builder.emit_func_output(out)
        flag = relax.Var("flag", Tensor((), "bool"))
        self.flag = np.array(rng.random() < 0.5)
        self.params = self.vars + ([flag] if "if" in kinds else [])

        def emit(kind, operands, expr):
            hint = rng.choice(HINTS)
            if flowing and (rng.random() < 0.3 or last):
                var = builder.emit_output(expr, hint)
            else:
                var = builder.emit(expr, hint)
            self.steps.append((kind, operands))
            self.vars.append(var)
            return len(self.vars) - 1

        usable = [0, 1]
        with builder.function("main", self.params):
            for _ in range(rng.randint(1, 2)):
                flowing = rng.random() < 0.8
                with builder.dataflow() if flowing else nullcontext():
                    for left in range(rng.randint(2, 6), 0, -1):
                        kind, last = rng.choice(kinds), left == 1
                        i, j = (
                            usable[-1] if rng.random() < 0.8 else rng.choice(usable),
                            rng.choice(usable),
                        )
                        a, b = self.vars[i], self.vars[j]
                        if kind == "if" and not flowing:
                            made = emit(kind, [i, j], relax.If(flag, op.negative(a), op.add(a, b)))
                        elif kind in ("alias", "if"):
                            made = emit("alias", [i], a)
                        elif kind == "tuple":
                            pair = emit(kind, [j, i], relax.Tuple([b, a]))
                            made = emit("field", [pair], relax.TupleGetItem(self.vars[pair], 1))
                        elif kind == "call":
                            made = emit(kind, [i], function(a))
                        elif kind in ("multiply", "matmul"):
                            w = self.draw(3, 3)
                            made = emit(kind, [i, w], LAYERS[kind][0](a, relax.const(w)))
                        elif kind in ("abs", "nn.relu", "flip"):
                            made = emit(kind, [i], LAYERS[kind][0](a))
                        else:
                            made = emit(kind, [i, j], LAYERS[kind][0](a, b))
                        usable.append(made)
                usable = [i for i in usable if not isinstance(self.vars[i], relax.DataflowVar)]
            self.outputs = [usable[-1]] + ([rng.choice(usable)] if rng.random() < 0.3 else [])
            results = [self.vars[i] for i in self.outputs]
            builder.emit_func_output(relax.Tuple(results) if len(results) > 1 else results[0])
        self.mod = builder.get()
        main = self.mod["main"]
        self.vars = [
            *list(main.params)[:2],
            *(b.var for block in main.body.blocks for b in block.bindings),
        ]
        assert len(self.vars) == len(self.steps) + 2
        text = self.mod.script().split("def main(")[1]
        head, body = text.split("\n", 1)
        self.names = re.findall(r"(\w+): R\.Tensor", head)
        self.inputs = dict(zip(self.names, [*self.arrays, self.flag], strict=False))
        # A branch is written as its two ends, so only the second counts.
        body = re.sub(r"(?s) +if flag:.*?else:\n[^\n]*\n", "", body)
        self.names[2:] = re.findall(r"(?m)^ +(\w+)(?:: R\..*?)? = (?!T\.|Module)", body)
        assert len(self.names) == len(self.vars), body

    def draw(self, *shape):
        if self.dtype == "int32":
            return self.numbers.integers(-4, 5, shape).astype("int32")
        return self.numbers.standard_normal(shape).astype(self.dtype)

    def values(self, wrong=()):
        values = list(self.arrays)
        others = {
            "alias": lambda a: a,
            "tuple": lambda *a: a,
            "field": lambda a: a[1],
            "call": lambda a: 1 - a,
            "if": lambda a, b: -a if self.flag else a + b,
        }
        for kind, operands in self.steps:
            compute = others.get(kind) or LAYERS[kind][2 if len(values) in wrong else 1]
            values.append(compute(*(values[i] if isinstance(i, int) else i for i in operands)))
        return values

    def result(self, wrong=()):
        values = self.values(wrong)
        return np.array([values[i] for i in self.outputs], "float64")

    def run(self, mod):
        build = getattr(tvm, "compile", None) or relax.build
        tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array
        with tvm.transform.PassContext():
            vm = relax.VirtualMachine(build(mod, "llvm"), tvm.cpu())
        out = vm["main"](*(tensor(a) for a in self.inputs.values()))
        return np.array([a.numpy() for a in (out if len(self.outputs) > 1 else [out])], "float64")


def distance(a, b):
    return np.linalg.norm(a - b) / max(np.linalg.norm(a), np.linalg.norm(b), 1e-9)


def planted(rng, hits):
    """A pass that spoils one call of an operator, or the TIR function of one."""
    pick, in_tir = rng.randrange(1000), rng.random() < 0.5

    @relax.expr_functor.mutator
    class Spoiler(relax.PyExprMutator):
        def __init__(self, mod, victim):
            super().__init__(mod)
            self.victim, self.seen = victim, 0

        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            kind = getattr(call.op, "name", "")[6:]
            args, is_kernel = call.args, kind == "call_tir"
            if is_kernel:
                name = call.args[0].name_hint.rstrip("0123456789")
                kind, args = {"relu": "nn.relu"}.get(name, name), call.args[1].fields
            if kind not in FAULTS or (
                kind in ("multiply", "matmul") and "Const" not in type(args[1]).__name__
            ):
                return call
            if kind == "add" and len(args) == 1:  # The kernel has the scalar in its body.
                return call
            self.seen += 1
            if self.seen - 1 != self.victim:
                return call
            hits.append(kind)
            if not is_kernel:
                return FAULTS[kind](*args)
            wrong = self.builder_.normalize(FAULTS[kind](*args))
            return wrong.op.get_attr("FLegalize")(self.builder_, wrong)

    def spoil(mod, victim):
        spoiler = Spoiler(mod, victim)
        for var, function in mod.functions_items():
            if isinstance(function, relax.Function) and var.name_hint != "f":
                spoiler.builder_.update_func(var, spoiler.visit_expr(function))
        return spoiler.builder_.get(), spoiler.seen

    def spoil_tir(mod):
        found = [
            (v, f)
            for v, f in mod.functions_items()
            if isinstance(f, tir.PrimFunc) and "T.max(" in f.script()
        ]
        if not found:
            return None
        var, function = found[pick % len(found)]
        mod = mod.clone()
        text = function.script().replace("T.max(", "T.min(", 1)
        mod[var] = tvm.script.from_source(text).without_attr("global_symbol")
        hits.append("tir")
        return mod

    @tvm.transform.module_pass(opt_level=0, name="Planted")
    def plant(mod, context):
        if in_tir and (made := spoil_tir(mod)) is not None:
            return made
        count = spoil(mod, -1)[1]
        return spoil(mod, pick % count)[0] if count else mod

    return plant


def pipeline(seed):
    """Real passes, mostly with a planted one, and a list of the operators that it spoils."""
    rng, hits = random.Random(-seed - 1), []
    names = rng.sample(EARLY, rng.randint(0, 3)) + LOWERING[: rng.choice([0, 1, 3, 4, 4])]
    if rng.random() < 0.4:
        names.append(rng.choice(["DeadCodeElimination", "CanonicalizeBindings", "FoldConstant"]))
    if seed % 4:
        names.insert(rng.randint(0, len(names)), "Planted")
    steps = [planted(rng, hits) if name == "Planted" else getattr(passes, name)() for name in names]
    return tvm.transform.Sequential(steps), hits


def names_of(nodes):
    return {node.key.split(":")[0] for node in nodes}


def assert_right(program, output, hits, found, title, origins):
    """Hold a verdict against what TVM computes for the module that the passes made."""
    got = program.run(output) if hits else program.result()
    if distance(got, program.result()) < 0.01:  # More than float16 rounds in so few layers.
        assert hits or found.status != "fault"
    elif found.status == "unknown":
        assert "has a reduction" in found.advice
    else:
        assert title == "Planted"
        layers = (at for at, (kind, _) in enumerate(program.steps, 2) if kind in hits)
        alike = {program.names[at] for at in layers if distance(program.result([at]), got) < 0.01}
        # A spoilt function may serve several layers, and then no single one explains the outputs.
        assert origins and (not alike or alike & names_of(origins))


def test_each_variable_has_its_printed_name():
    for seed in range(60):
        program = Program(seed)
        numbers = live.number(program.mod)
        keys = [numbers.index_of(var) for var in program.vars]
        assert [key.split(":")[0] for key in keys] == program.names, seed
        assert all(numbers.expr(k).same_as(v) for k, v in zip(keys, program.vars, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_each_value_is_on_its_name(seed):
    program = Program(seed)
    run, numbers = live.run(program.mod, program.inputs), live.number(program.mod)
    for var, value in zip(program.vars, program.values(), strict=True):
        got = run[numbers.index_of(var)]
        assert distance(np.array(got, "float64"), np.array(value, "float64")) < 0.01


@pytest.mark.parametrize("seed", range(20))
def test_bisect_names_the_planted_pass_and_its_layer(seed, tmp_path):
    program, (build, hits) = Program(seed), pipeline(seed)
    with live.record(tmp_path / "passes.log"):
        output = build(program.mod)
    found = debug.check_passes(relayidx.load_all(tmp_path / "passes.log"), program.inputs)
    culprit = found.culprit
    title, origins = (culprit.title, culprit.origins) if culprit else (None, [])
    assert_right(program, output, hits, found, title, origins)


@pytest.mark.parametrize("seed", range(20, 23))
def test_verify_names_the_planted_pass_and_its_layer(seed):
    program, (build, hits) = Program(seed), pipeline(seed)
    output = build(program.mod)
    found = live.verify(program.mod, program.inputs, build=build)
    assert found.status != "unknown"
    assert_right(program, output, hits, found, found.title, found.nodes)

"""Random programs, built as TVM objects, against TVM's own printer."""

import random
import re
import runpy

import numpy as np
import pytest
from support import DATA, read

import relayidx

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")

NAMES = ["x", "x", "in.1", "0", "a b", "a/b:0", "f(x)", "a,b", "é", "onnx::Conv_0", "my-input", ""]


class RandomProgram:
    """Well scoped, so that TVM accepts it, but nodes are shared across scopes."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.box = relay.GlobalTypeVar("Box")
        self.full = relay.Constructor("Full", [relay.TensorType((2,))], self.box)
        self.empty = relay.Constructor("Empty", [], self.box)

    def var(self):
        return relay.Var(self.rng.choice(NAMES), self.rng.choice([None, relay.TensorType((2,))]))

    def function(self, pool, depth):
        params = [self.var() for _ in range(self.rng.randint(1, 2))]
        return relay.Function(params, self.body([*pool, *params], depth))

    def body(self, pool, depth):
        pool = list(pool)
        for _ in range(self.rng.randint(1, 7)):
            pool.append(self.node(pool, depth))
        return relay.Tuple(pool[-2:]) if self.rng.random() < 0.5 else relay.add(*pool[-2:])

    def node(self, pool, depth):
        rng = self.rng
        a, b, var = rng.choice(pool[-3:]), rng.choice(pool), self.var()
        span = tvm.ir.Span(
            tvm.ir.SourceName(rng.choice(["a;b", "a */b", "%1 = c", "d/ e"])), 0, 0, 0, 0
        )
        flat = [
            lambda: relay.add(a, b),
            lambda: relay.Call(relay.op.get("exp"), [a], span=span),
            lambda: relay.multiply(a, relay.const(rng.choice([1, -2.5, True, np.ones(2)]))),
            lambda: relay.nn.conv2d(a, b, data_layout='N"C\\', strides=(2, 2)),
            lambda: relay.Tuple([a, b][: rng.randint(0, 2)]),
            lambda: relay.TupleGetItem(relay.exp(a), 1),
            lambda: relay.RefWrite(relay.RefCreate(a), relay.RefRead(b)),
            lambda: relay.Tuple([self.full(a), self.empty()]),
            lambda: relay.Call(
                relay.op.get("call_lowered"), [relay.GlobalVar("k"), relay.Tuple([a, b])]
            ),
        ]
        nested = [
            lambda: relay.If(a, self.body(pool, depth - 1), rng.choice(pool)),
            lambda: relay.Call(self.function(pool, depth - 1), [a, b]),
            lambda: relay.Let(var, a, self.body([*pool, var], depth - 1)),
            lambda: relay.Match(
                a,
                [
                    relay.Clause(
                        relay.PatternConstructor(self.full, [relay.PatternVar(var)]),
                        self.body([*pool, var], depth - 1),
                    ),
                    relay.Clause(relay.PatternWildcard(), b),
                ],
                complete=rng.random() < 0.5,
            ),
        ]
        return rng.choice(flat + (nested if depth else []))()

    def text(self):
        form = self.rng.randrange(4)
        if form == 0:
            return self.body([self.var(), self.var()], 2).astext(show_meta_data=False)
        if form == 1:
            return str(self.function([], 2))
        functions = {name: self.function([], 2) for name in ("main", "Zeta", "a_9")}
        module = tvm.IRModule(functions)
        module[self.box] = relay.TypeData(self.box, [], [self.full, self.empty])
        return module.astext(show_meta_data=form == 2)


@pytest.mark.parametrize("seed", range(150))
def test_numbering_from_the_graph_alone_gives_tvms_text(seed):
    text = RandomProgram(seed).text()
    assert relayidx.parse(text, strict=True).astext() == text
    relabelled = re.sub(r"(?<!span=)%(\d+)", lambda found: f"%{7919 * int(found[1]) % 10007}", text)
    assert relayidx.parse(relabelled).renumber().astext() == text


def test_the_generated_test_data_is_what_its_generator_writes():
    generator = runpy.run_path(DATA / "generate.py")
    made = {
        name: text
        for seed in range(generator["COUNT"])
        for name, text in generator["files"](seed).items()
    }
    assert made == {path.name: read(path) for path in generator["FOLDER"].iterdir()}


def test_void_and_constructors_as_values():
    from tvm.relay.prelude import Prelude

    prelude, x = Prelude(), relay.var("x", shape=(2,))
    cons, some = (prelude.mod.get_type(name)[1] for name in ("List", "Option"))
    void = relay.fromtext(
        '#[version = "0.0.5"]\ndef @main(%x: Tensor[(2), int8]) {'
        "let %y = ndarray_size(%x); (%y, shape_of(exp(%x)), %y) }"
    )
    for text in (relay.Tuple([cons, relay.exp(x), some]).astext(), void.astext()):
        assert relayidx.parse(text, strict=True).renumber().astext() == text
    assert [port.dtype for port in relayidx.parse(void.astext()).outputs] == ["void"] * 3


def test_a_printed_dict_of_functions():
    x, y = relay.var("x"), relay.var("y")
    module = tvm.IRModule(
        {
            "f": relay.Function([x], relay.abs(relay.exp(x))),
            "g": relay.Function([y], relay.abs(relay.log(y))),
        }
    )
    assert sorted(each[0].op for each in relayidx.parse_all(str(module.functions))) == [
        "exp",
        "log",
    ]


def test_tvms_prelude():
    from tvm.relay.prelude import Prelude

    from relayidx import live

    module = Prelude(tvm.IRModule()).mod
    text, numbers = module.astext(), live.number(module)
    assert relayidx.parse(text, strict=True).renumber().astext() == text
    for node in numbers.module:
        assert (node.kind == "call") == isinstance(numbers.expr(node.index), relay.Call)


@pytest.mark.parametrize(
    "body",
    [
        "add(exp(abs(%x)), tanh(negative(%x)))",
        "%x * (%x + exp(%x)) - %x / abs(%x) * log(%x)",
        "let %a = exp(abs(%x)); let %b = (%a, log(%a)); add(%b.0, tanh(%b.1))",
        "if (less(sum(%x), 0f)) { exp(abs(%x)) } else { fn (%y) { log(abs(%y)) }(negative(%x)) }",
    ],
)
def test_nested_calls_get_tvms_numbers(body):
    text = f'#[version = "0.0.5"]\ndef @main(%x: Tensor[(2), float32]) {{ {body} }}'

    def bindings(module):
        return [(node.kind, node.op, module.operands_of(node)) for node in module]

    assert bindings(relayidx.parse(text)) == bindings(relayidx.parse(relay.fromtext(text).astext()))

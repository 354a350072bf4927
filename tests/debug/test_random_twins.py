"""Seeded random networks, held against NumPy and against twins with one planted change."""

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import debug

FUNCTIONS = {
    "add": np.add,
    "multiply": np.multiply,
    "nn.dense": lambda x, w: x @ w.T,
    "nn.relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}
pytestmark = pytest.mark.parametrize("seed", range(6))


def network(seed, changed=None):
    """Three dense layers, as the module, its inputs, NumPy's values and each node's layer.

    The layer `changed` multiplies by its bias instead of adding it.
    """
    random = np.random.default_rng(seed)
    inputs = {"x": random.standard_normal((8, 8), "float32")}
    values, lines, layers = dict(inputs), [], []

    def weight():
        name = f"w{len(inputs)}"
        inputs[name] = values[name] = random.standard_normal((8, 8), "float32") / 3
        return name

    def call(op, *operands):
        key = str(len(lines))
        values[key] = FUNCTIONS[op](*(values[each] for each in operands))
        lines.append(f"%{key} = {op}({', '.join('%' + each for each in operands)});")
        layers.append(layer)
        return key

    x = "x"
    for layer in range(3):
        y = call("nn.dense", x, weight())
        y = call("multiply" if layer == changed else "add", y, weight())
        y = call(random.choice(["nn.relu", "sigmoid", "tanh"]), y)
        x = call("add", y, x) if random.random() < 0.5 else y
    params = ", ".join(f"%{name}: Tensor[(8, 8), float32]" for name in inputs)
    module = relayidx.parse(main(f"{' '.join(lines)} nn.dense(%{x}, %x)", params))
    computed = {key: value for key, value in values.items() if key not in inputs}
    return module, inputs, {**computed, "result": values[x] @ inputs["x"].T}, layers


def test_only_the_changed_layer_is_suspected_in_either_order(seed):
    a, inputs, _, layers = network(seed)
    b, *_ = network(seed, changed=seed % 3)
    forth, back = debug.compare_models(a, b, [inputs]), debug.compare_models(b, a, [inputs])
    assert forth.status == back.status == "fault"
    assert {(p.node, p.other) for p in forth.pairs} == {(p.other, p.node) for p in back.pairs}
    assert forth.suspects == back.suspects
    assert {layers[node] for node in forth.suspects} == {seed % 3}
    for found in forth, back:
        assert not found.inputs
        assert len(found.report().splitlines()) <= 24


# Steps from IN to %13 that hand a value on, with the first node that computes a tensor.
HANDOVERS = {
    "reshape": (13, "%13 = reshape(IN, newshape=[8, 4]);"),
    "flatten": (13, "%13 = nn.batch_flatten(IN);"),
    "transpose": (13, "%13 = transpose(IN);"),
    "reshapes": (10, "%10 = expand_dims(IN, axis=0); %13 = reshape(%10, newshape=[-1]);"),
    "casts": (10, '%10 = cast(IN, dtype="float16"); %13 = cast(%10, dtype="float32");'),
    "field": (
        11,
        "%10 = (IN, IN); %11 = concatenate(%10);"
        "%12 = split(%11, indices_or_sections=2); %13 = %12.0;",
    ),
    "quantized": (
        10,
        '%10 = qnn.quantize(IN, 0.14f, -2, out_dtype="int8");'
        '%11 = qnn.requantize(%10, 0.14f, -2, 0.17f, 0, out_dtype="int8");'
        "%13 = qnn.dequantize(%11, 0.17f, 0);",
    ),
}
HEADS = [
    "%0 = negative(%x);",
    "%5 = split(%x, indices_or_sections=1); %0 = %5.0;",
    "%5 = sin(%x); %0 = reshape(%5, newshape=[4, 8]);",
]
CHANGES = ["multiply(%0, 2f)", "add(%0, 1f)", "abs(%0)"]
TAILS = ["%14 = tanh(%13); exp(%14)", "nn.relu(%13)"]


@pytest.mark.parametrize("kind", HANDOVERS)
def test_nothing_is_tied_to_the_value_before_an_added_call(seed, kind):
    head, change, tail = HEADS[seed % 3], CHANGES[seed // 2], TAILS[seed % 2]
    first, steps = HANDOVERS[kind]
    bodies = steps.replace("IN", "%0"), f"%9 = {change}; {steps.replace('IN', '%9')}"
    a, b = (relayidx.parse(main(head + e + tail, "%x: Tensor[(4, 8), float32]")) for e in bodies)
    inputs = {"x": np.random.default_rng(seed).uniform(-3, 3, (4, 8)).astype("float32")}
    forth, back = debug.compare_models(a, b, [inputs]), debug.compare_models(b, a, [inputs])
    for found in forth, back:
        assert (found.status, found.first, found.suspects) == ("fault", first, [first])
        assert all(pair.node == pair.other for pair in found.pairs if pair.differing)
    assert (forth.unseen, forth.other_unseen) == (back.other_unseen, back.unseen) == ([], [9])
    assert "what the second program does before it, at its %9\n" in forth.report()
    assert "the second program does" not in back.report()


ORDERS = [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]


def row_of(steps):
    """A chain of calls on a cube. A step is an operator, or the axes of a transpose."""
    calls = [f"{e}(%{{}})" if isinstance(e, str) else f"transpose(%{{}}, axes={e})" for e in steps]
    lines = [f"%{at} = {call.format(at - 1 if at else 'x')};" for at, call in enumerate(calls)]
    body = f"{' '.join(lines)} exp(%{len(steps) - 1})"
    return relayidx.parse(main(body, "%x: Tensor[(4, 4, 4), float32]"))


def test_a_wrong_transpose_is_named_though_it_gives_what_another_should(seed):
    random = np.random.default_rng(seed)
    inputs = {"x": random.standard_normal((4, 4, 4), "float32")}
    steps = [ORDERS[at] for at in random.integers(len(ORDERS), size=3)]
    steps.insert(1 + seed % 3, "sin")
    for order in (each for each in ORDERS if each != steps[0]):
        found = debug.compare_models(row_of(steps), row_of([order, *steps[1:]]), [inputs])
        assert (found.first, found.unseen, found.suspects) == (0, [], [0])


def test_a_right_sparse_run_that_reaches_the_output_is_ok(seed):
    module, inputs, values, _ = network(seed)
    kept = [*list(values)[seed % 3 :: 3], "result"]
    sparse = debug.load_run(module, {key: values[key] for key in kept})
    assert debug.check(sparse, inputs).status == "ok"
    assert debug.compare(debug.load_run(module, values), sparse).status == "ok"


def test_what_was_not_judged_is_unknown(seed):
    module, inputs, values, _ = network(seed)
    whole, head = debug.load_run(module, values), dict(list(values.items())[: -1 - seed])
    stopped = debug.load_run(module, head)
    stray = debug.load_run(module, {**head, "stray": values["result"]})
    assert debug.check(whole, {k: v for k, v in inputs.items() if k != "w1"}).status == "unknown"
    assert debug.check(stray, inputs).status == "unknown"
    assert debug.compare(whole, stopped).status == "unknown"
    assert debug.compare(stopped, whole).status == "unknown"

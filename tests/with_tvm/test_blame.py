"""For a random program, one random change and random real passes, compare names the change."""

import os
import random

import numpy as np
import pytest

import relayidx
from relayidx import debug

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
live = pytest.importorskip("relayidx.live")

SHAPE, LAYERS = (1, 4, 8, 8), 8
T = relay.transform
PASSES = [
    [T.SimplifyInference()],
    [T.SimplifyInference(), T.FoldConstant(), T.FoldScaleAxis(), T.FoldConstant()],
    [T.ConvertLayout({"nn.conv2d": ["NHWC", "default"]})],
    [T.SimplifyExpr()],
    [T.CanonicalizeOps()],
    [T.EliminateCommonSubexpr()],
]


def layer(kind, x, other, weight, is_changed):
    """One layer, or its faulty twin. Both draw the same weights."""
    if kind == "conv":
        w = weight(4, 4, 3, 3) - 1
        return relay.nn.conv2d(x, relay.const(w[::-1] / 2 if is_changed else w / 2), padding=1, channels=4, kernel_size=3)  # fmt: skip
    if kind == "norm":
        gamma, beta, *rest = (relay.const(weight(4)) for _ in range(4))
        return relay.nn.batch_norm(x, *((beta, gamma) if is_changed else (gamma, beta)), *rest)[0]
    if kind == "bias":
        return relay.nn.bias_add(x, relay.const(weight(4) - (2 if is_changed else 1)))
    if kind == "scale":
        return x * relay.const(weight(4, 1, 1) + (0.5 if is_changed else 0))
    if kind == "activation":
        return relay.sin(x) if is_changed else relay.tanh(x)
    if kind == "relu":
        return x if is_changed else relay.nn.relu(x)
    if kind == "pool":
        return relay.nn.avg_pool2d(x, 3, padding=(2, 2, 0, 0) if is_changed else 1)
    return x - other if is_changed else x + other


def program(seed, changed=None):
    choices, arrays = random.Random(seed), np.random.default_rng(seed)
    kinds = ["conv", "conv", "norm", "bias", "scale", "activation", "relu", "pool", "join"]
    values = [relay.var("x", shape=SHAPE)]
    for at in range(LAYERS):
        made = layer(
            choices.choice(kinds),
            values[-1],
            choices.choice(values),
            lambda *shape: arrays.random(shape, "float32") + 0.5,
            at == changed,
        )
        values.append(made)
    outputs = relay.Tuple([values[-1], relay.abs(choices.choice(values))])
    return tvm.IRModule.from_expr(outputs), values[1:]


def after_passes(mod, choices):
    steps = [step for each in choices.sample(PASSES, choices.randint(0, 3)) for step in each]
    steps += [T.FuseOps()] if choices.random() < 0.3 else []
    with tvm.transform.PassContext(opt_level=3):
        return tvm.transform.Sequential([T.InferType(), *steps, T.InferType()])(mod)


def evaluated(mod):
    return relayidx.evaluate(relayidx.parse(live.exact_text(mod)), random=0)


# The listed ones have a dropped last relu, and a fault next to a factor that a pass moves.
@pytest.mark.parametrize("seed", [64, 149, *range(int(os.environ.get("RELAYIDX_SEEDS", "20")))])
def test_the_changed_node_is_named_and_no_other(seed):
    choices, (mod, layers) = random.Random(seed), program(seed)
    reference, at = evaluated(mod), choices.randrange(LAYERS)
    assert debug.compare(reference, evaluated(after_passes(mod, choices))).ok
    bad = evaluated(after_passes(program(seed, at)[0], choices))
    found = debug.compare(reference, bad)
    pairs = enumerate(zip(reference.outputs, bad.outputs, strict=True))
    assert found.outputs == [k for k, (a, b) in pairs if not np.allclose(a, b, 1e-3, 1e-4)]
    if found.outputs:
        changed = reference.module[live.number(mod).index_of(layers[at])]
        (error, *_) = (each for each in found.errors if each.node == found.first)
        assert {changed.index, *(changed.args if changed.kind == "getitem" else ())} & {
            *error.covers
        }

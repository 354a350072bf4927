"""Random runs of a model and of its built texts, whose tensors all have one shape."""

import json
import random

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import RelayIdxError, debug

TYPE = "Tensor[(4, 4), float32]"
# TVM 0.19 numbered these: a model, what SimplifyExpr makes of it, and what FuseOps makes of that.
BODIES = {
    "model": """%0 = cast(%x, dtype="float32"); %1 = tanh(%0); %2 = sin(%1); %3 = nn.softmax(%2);
        %4 = cos(%3); %5 = multiply(%4, %1); %6 = exp(%5); %7 = nn.softmax(%6); sin(%7)""",
    "simplified": """%0 = tanh(%x); %1 = sin(%0); %2 = nn.softmax(%1); %3 = cos(%2);
        %4 = multiply(%3, %0); %5 = exp(%4); %6 = nn.softmax(%5); sin(%6)""",
    "fused": f"""%4 = fn (%p03: {TYPE}, Primitive=1) {{ tanh(%p03) }}; %5 = %4(%x);
        %6 = fn (%p02: {TYPE}, Primitive=1) {{ sin(%p02) }}; %7 = %6(%5);
        %8 = fn (%p01: {TYPE}, %p1: {TYPE}, Primitive=1) {{
            %1 = nn.softmax(%p01); %2 = cos(%1); %3 = multiply(%2, %p1); exp(%3) }};
        %9 = %8(%7, %5);
        %10 = fn (%p0: {TYPE}, Primitive=1) {{ %0 = nn.softmax(%p0); sin(%0) }}; %10(%9)""",
}
# For each text, the index at which it holds the value of each of the model's nodes.
INDICES = {
    "model": {node: node for node in range(1, 8)},
    "simplified": {node: node - 1 for node in range(1, 8)},
    "fused": {1: 5, 2: 7, 3: 1, 4: 2, 5: 3, 6: 9, 7: 0},
}
TEXTS = {name: main(body, f"%x: {TYPE}") for name, body in BODIES.items()}
X = np.random.default_rng(0).standard_normal((4, 4), "float32")


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def values(fault=None):
    """The values of the model's nodes, with a gain at the node ``fault``."""
    found = [X]
    steps = np.tanh, np.sin, softmax, np.cos, lambda x: x * found[1], np.exp, softmax
    for node, step in enumerate(steps, 1):
        found.append(step(found[-1]) * np.float32(1.5 if node == fault else 1))
    return found


def recorded(text, nodes, fault=None):
    return {"x": X} | {str(INDICES[text][node]): values(fault)[node] for node in nodes}


def drawn(seed):
    """A built text, the text of each of two runs, the nodes that they hold, and a faulty one."""
    draw = random.Random(seed)
    built = draw.choice(["simplified", "fused"])
    nodes = draw.sample(range(1, 8), draw.choice([1, 2, 3, 7]))
    return built, draw.choices(["model", built], k=2), nodes, draw.choice([None, *nodes])


@pytest.mark.parametrize("seed", range(30))
def test_a_run_whose_text_is_not_named_is_read_right_or_refused(seed):
    built, texts, nodes, fault = drawn(seed)
    module, fused = (relayidx.parse(TEXTS[name]) for name in ("model", built))
    arrays = [recorded(text, nodes, fault) for text in texts]
    for given in (arrays, arrays[:1]):
        try:
            runs = debug.load_runs(module, given, fused, has_profile=len(given) == 1)
        except RelayIdxError as error:
            if "fits both" in str(error):
                continue
            raise
        assert all(np.array_equal(run[n], values(fault)[n]) for run in runs for n in nodes)


@pytest.mark.parametrize("seed", range(16))
def test_the_flags_that_name_each_text_give_the_models_indices(cli, tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    _, (first, second), nodes, fault = drawn(seed)
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)
    np.savez("a.npz", **recorded(first, nodes))
    np.savez("b.npz", **recorded(second, nodes, fault))
    flags = ["--other", second, *([] if first == "model" else ["--fused", first])]
    said = cli("compare", "model", "a.npz", "b.npz", *flags, "--json", status=1 if fault else 0)
    assert json.loads(said.out)["first"] == fault


def test_a_run_of_the_model_that_the_fused_text_refuses_is_told_to_drop_the_flag():
    module, fused = (relayidx.parse(TEXTS[name]) for name in ("model", "fused"))
    with pytest.raises(RelayIdxError, match=r"It does fit .* leave out --fused$"):
        debug.load_run(module, recorded("model", [4]), fused)
    with pytest.raises(RelayIdxError, match=r"--names-from$"):
        debug.load_run(module, {"99": X}, fused)

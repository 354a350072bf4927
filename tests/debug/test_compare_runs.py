"""compare, on the runs of TVM's executors."""

import json

import numpy as np
import pytest
from support import DATA, main, truth

import relayidx
from relayidx import debug

CNN = DATA / "runs/branched_cnn"


TYPED = "%x: Tensor[(2), float32]"


def ask(cli, *words, **options):
    return json.loads(cli(*words, "--json", **options).out)


def test_compare(cli):
    facts = truth(CNN / "truth")
    found = ask(
        cli,
        "compare",
        CNN / "model.relay",
        CNN / "values.npz",
        CNN / "values_perturbed.npz",
        status=1,
    )
    assert (found["first"], found["diverging"]) == (facts["first_divergence"], facts["diverging"])
    assert (
        ask(
            cli,
            "compare",
            CNN / "model.relay",
            CNN / "values.npz",
            CNN / "values_perturbed.npz",
            "--atol",
            9,
        )["first"]
        is None
    )
    found = ask(
        cli, "compare", CNN / "fused.relay", CNN / "debug", CNN / "debug_perturbed", status=1
    )
    assert (found["first"], found["weights"]) == (22, ["meta[relay.Constant][6]"])


@pytest.mark.parametrize("text", ["fused_spans.relay", "fused.relay"])
def test_compare_across_fusion(text, cli):
    words, other = ("compare", CNN / "model.relay", CNN / "values.npz"), ("--other", CNN / text)
    stamped = set(truth(CNN / "truth")["dump_key_to_span_index"].values()) - {None}
    assert stamped <= set(ask(cli, *words, CNN / "debug", *other)["compared"])
    assert ask(cli, *words, CNN / "debug_perturbed", *other, status=1)["first"] == 14


def test_compare_across_renumbering_goes_by_structure(tmp_path):
    model = relayidx.load(CNN / "model.relay")
    other = model.renumber("postorder")
    moved = dict(relayidx.diff(model, other).matched)
    assert moved[12] != 12
    np.savez(
        tmp_path / "other.npz",
        **{str(moved[int(k)]): v for k, v in np.load(CNN / "values_perturbed.npz").items()},
    )
    found = debug.compare(
        debug.load_run(model, CNN / "values.npz"), debug.load_run(other, tmp_path / "other.npz")
    )
    assert found.diverging == truth(CNN / "truth")["diverging"]


def test_compare_skips_the_inside_of_a_rewrite_but_not_an_edit(tmp_path):
    def run(name, first, second, values):
        np.savez(tmp_path / name, **{str(n): np.float32([v, v]) for n, v in enumerate(values)})
        return debug.load_run(
            relayidx.parse(main(f"%0 = {first}(%x); %1 = {second}(%x, %0); abs(%1)", TYPED)),
            tmp_path / name,
        )

    original = run("a.npz", "sqrt", "divide", [2, 2])
    rewritten = debug.compare(original, run("b.npz", "rsqrt", "multiply", [0.5, 2]))
    assert (rewritten.compared, rewritten.first) == ([1], None)
    assert debug.compare(original, run("c.npz", "rsqrt", "divide", [0.5, 8])).first == 0

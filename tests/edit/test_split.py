"""split, cuts, and extract with several outputs."""

import numpy as np
import pytest
from support import ROOT, main

import relayidx
from relayidx import RelayIdxError, debug

CNN = ROOT / "samples/cnn/model.relay"
X = "%x: Tensor[(2, 4), float32]"
RESIDUAL = "%0 = abs(%x); %1 = exp(%0); %2 = tanh(%1); %3 = add(%2, %0); negative(%3)"


def chained(stages, inputs):
    values = dict(inputs)
    for stage in stages:
        feed = {name: values[key] for key, name in stage.new_inputs.items()}
        outputs = relayidx.evaluate(stage.module, {**inputs, **feed}).outputs
        values.update({key: outputs[slot] for key, slot in stage.slots.items()})
    return outputs


@pytest.mark.parametrize("at", [[0], [3], [4], [8], [12], [3, 12], [14, 3, 8]])
def test_the_stages_give_the_models_outputs_and_compute_nothing_twice(at):
    m, inputs = relayidx.load(CNN), dict(np.load(CNN.with_name("inputs.npz")))
    stages = debug.split(m, *at)
    assert len(stages) == len(at) + 1
    assert sum(len(each.module.find(op="*")) for each in stages) == len(m.find(op="*"))
    np.testing.assert_array_equal(chained(stages, inputs), relayidx.evaluate(m, inputs).outputs)


def test_a_skip_connection_crosses_too_and_may_pass_a_stage_by():
    first, second, third = debug.split(relayidx.parse(main(RESIDUAL, X)), 1, 2)
    assert (first.slots, second.slots) == ({0: 0, 1: 1}, {2: 0})
    assert (second.new_inputs, third.new_inputs) == ({1: "in_1"}, {0: "in_0", 2: "in_2"})


def test_lets_and_functions_are_split():
    body = "let %f = fn (%p: Tensor[(2, 4), float32]) { abs(%p) }; let %a = %f(%x); let %b = exp(%a); %f(%b)"  # fmt: skip
    m, inputs = relayidx.parse(main(body, X)), {"x": np.full((2, 4), -1, "float32")}
    np.testing.assert_allclose(chained(debug.split(m, "%a"), inputs)[0], np.e, 1e-6)


@pytest.mark.parametrize(
    ("at", "message"), [("result", "nothing is left"), ("%x", "cannot split at %x")]
)
def test_places_that_are_no_split(at, message):
    with pytest.raises(RelayIdxError, match=message):
        debug.split(relayidx.parse(main(RESIDUAL, X)), at)


def test_cuts_are_outside_residual_blocks_and_not_among_the_weights():
    assert [cut.node for cut in debug.cuts(relayidx.parse(main(RESIDUAL, X)))] == [0, 3]
    body = "%0 = nn.dense(%x, %v); %1 = transpose(%w); %2 = nn.dense(%0, %1); abs(%2)"
    m = relayidx.parse(
        main(body, f"{X}, %v: Tensor[(3, 4), float32], %w: Tensor[(3, 12), float32]")
    )
    assert debug.cuts(m) == [debug.Cut(0, 24, 0.25), debug.Cut(2, 96, 1.0)]


def test_the_share_of_the_work_is_unknown_beside_an_unknown_operator():
    m = relayidx.parse(main("%0 = nn.dense(%x, %x); acme.conv(%0)", X))
    assert debug.cuts(m) == [debug.Cut(0, 16, None)]


def test_extract_takes_several_outputs():
    made = debug.extract(relayidx.parse(main(RESIDUAL, X)), [2, 1], start=[0])
    assert made.slots == {2: 0, 1: 1}
    assert "(%2, %1)" in made.text


def test_the_command_never_writes_over_its_input(cli, tmp_path):
    (path := tmp_path / "s1.relay").write_text(main(RESIDUAL, X))
    cli("split", path, "--at", 1, "-o", tmp_path / "s", status=2)
    assert [each.name for each in tmp_path.iterdir()] == ["s1.relay"]


def test_a_partition_stays_whole_and_counts_as_its_work():
    m = relayidx.load(ROOT / "samples/partitioned.relay")
    assert debug.cuts(m) == [debug.Cut(0, 8, 0.0), debug.Cut(1, 4, 1.0)]
    assert [len(each.module.partitions()) for each in debug.split(m, 0, 1)] == [0, 1, 0]

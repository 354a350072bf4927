"""A written type that its operands contradict, after an edit by hand or in a fork's text."""

import json

import numpy as np
import pytest
from support import ROOT, main, read

import relayidx
from relayidx import debug

PARTITIONED = read(ROOT / "samples/partitioned.relay")
# The input has a batch of 4 in its annotation and in its comment. All else still has 1.
EDITED = PARTITIONED.replace("Tensor[(1, 8), float32]", "Tensor[(4, 8), float32]")
# A fork whose abs flattens.
FORK = main(
    "%0 = abs(%x) /* ty=Tensor[(4), float32] */;\n"
    "%1 = exp(%0) /* ty=Tensor[(4), float32] */;\n"
    "sum(%1) /* ty=float32 */",
    "%x: Tensor[(2, 2), float32]",
)
CONFLICT = "type conflict at %0: the text has Tensor[(1, 8), int8], but its operands give Tensor[(4, 8), int8]"


@pytest.mark.parametrize("words", ["io", "schedule", "fmt --infer"])
def test_a_command_that_needs_the_types_stops(words, cli):
    name, *flags = words.split()
    assert CONFLICT in cli(name, "-", *flags, stdin=EDITED, status=2).err


@pytest.mark.parametrize("words", ["summary", "pretty", "export", "split", "show 1 --json", "view"])
def test_another_command_names_the_conflict_and_states_no_stale_type(words, cli):
    name, *flags = words.split()
    outcome = cli(name, "-", *flags, stdin=EDITED)
    assert CONFLICT in outcome.err
    assert "open" not in outcome.err
    assert not any(stale in outcome.out for stale in ("72 MACs", "// i8[1,4]", "[1, 4]", "100.0%"))


def test_the_library_says_unknown():
    module = relayidx.parse(EDITED)
    assert (module.outputs[0].shape, relayidx.summary(module).macs) == (None, None)
    assert [step.nbytes for step in module.schedule()] == [None] * 3


def test_retyping_goes_through_partitions(cli):
    text = cli("fmt", "-", "--retype", stdin=EDITED).out
    assert json.loads(cli("io", "-", "--json", stdin=text).out)["outputs"][0]["shape"] == [4, 4]


@pytest.mark.parametrize(("form", "name"), [("npz", "run.npz"), ("bin", "run")])
def test_check_takes_what_run_wrote(form, name, cli, tmp_path):
    ran = cli("run", "-", "--random", 0, "--format", form, "-o", tmp_path / name, stdin=EDITED)
    checked = cli("check", "-", tmp_path / name, stdin=EDITED)
    assert all(CONFLICT in each.err for each in (ran, checked))
    assert "skipped" not in checked.out


def test_a_fork_keeps_what_both_sides_agree_on():
    assert relayidx.parse(FORK).outputs[0].shape == ()


def test_a_forks_own_operator_is_not_accused():
    x = np.float32([[1, -2], [3, -4]])
    run = debug.load_run(
        relayidx.parse(FORK), {"x": x, 0: np.abs(x).ravel(), 1: np.exp(np.abs(x)).ravel()}
    )
    found = debug.check(run)
    assert (found.faulty, found.checked) == ([], [1])
    assert "our abs gives Tensor[(2, 2), float32]" in found.skipped[0]


def test_a_function_with_several_calls_is_held_against_each():
    inner = "def @f(%a: Tensor[(1), int8]) { abs(%a) /* ty=Tensor[(1), int8] */ }\n"
    module = relayidx.parse(
        inner + main("(@f(%x), @f(%y))", "%x: Tensor[(1), int8], %y: Tensor[(4), int8]")
    )
    assert [port.shape for port in module.outputs] == [(1,), None]


@pytest.mark.parametrize(
    "body", ["add(%ids, 7)", "add(%ids, add(3, 4))", "let %n = 7; add(%n, %ids)"]
)
def test_an_old_bare_integer_takes_the_width_that_it_meets(body):
    module = relayidx.parse("v0.0.4\n" + main(body, "%ids: Tensor[(2), int64]"))
    for each in (module, relayidx.parse(debug.tap(module, []).text)):
        assert relayidx.evaluate(each, {"ids": [1, 2]}).outputs[0].tolist() == [8, 9]


def test_a_weights_comment_is_held_against_its_stored_tensor():
    module = relayidx.parse(PARTITIONED.replace("Tensor[(4, 6), int8]", "Tensor[(5, 6), int8]"))
    with pytest.raises(
        relayidx.RelayIdxError, match=r"its stored tensor is Tensor\[\(4, 6\), int8\]"
    ):
        relayidx.infer_types(module)
    assert not relayidx.diff(relayidx.infer_types(module, afresh=True), relayidx.parse(PARTITIONED))

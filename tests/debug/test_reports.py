"""What check, compare and annotate say of tiny runs whose every value can be worked out."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from support import main

import relayidx
from relayidx import RelayIdxError, debug
from relayidx.debug import Comparison, Fault, Pair
from relayidx.debug.misreading import Tally, misread
from relayidx.debug.profiles.rows import read_rows
from relayidx.debug.reduce import Reduction

X = np.float32([1, 2, 3, 4])
TYPED = "%x: Tensor[(4), float32]"


def model(body, params=TYPED):
    return relayidx.parse(main(body, params))


CHAIN = model("%0 = abs(%x); %1 = negative(%0); %2 = abs(%1); negative(%2)")
RIGHT = {"x": X, 0: X, 1: -X, 2: X, "result": -X}


def run(values, module=CHAIN, **options):
    return debug.load_run(module, values, **options)


def only(*keys, **more):
    return run({key: RIGHT[key] for key in keys} | more)


def evaluated(body, x=X):
    return relayidx.evaluate(model(body), {"x": x})


# check


def test_each_fault_without_a_common_mistake_has_its_own_lines():
    found = debug.check(run({0: X, 1: X * [-1, -1, -1, 9], 2: X * [7, 1, 1, 9]}))
    lines = found.report().splitlines()
    assert [line[:11] for line in lines if "wrong" in line] == ["%1 is wrong", "%2 is wrong"]
    assert "%1 = negative(%0)" in found.report()
    assert lines[-1] == "checked 2 of 3 recorded values: 2 faults"


def test_the_five_worst_elements_are_kept():
    found = debug.check(run({"x": np.ones(7), "result": np.arange(2.0, 9)}, model("abs(%x)", "%x")))
    assert [each.actual for each in found.errors[0].worst] == [8, 7, 6, 5, 4]


@pytest.mark.parametrize(
    ("keys", "strays", "status"), [(["result"], 1, "ok"), (["result"], 2, "unknown"), ([0, 1], 1, "unknown")]
)  # fmt: skip
def test_stray_tensors_do_no_harm_if_they_are_few_and_the_output_is_right(keys, strays, status):
    more = {f"stray{'s' * count}": X[:1] for count in range(strays)}
    assert debug.check(only("x", *keys, **more)).status == status


def test_a_constant_without_its_value_asks_for_the_whole_text():
    found = debug.check(run({"x": X, "result": X}, model("add(%x, meta[relay.Constant][0])")))
    assert "exact_text" in found.advice


def test_the_fields_of_an_unknown_operator_are_taken_from_the_run():
    module = model("%0 = acme.pair(%x); %1 = %0.0; %2 = %0.1; subtract(%1, %2)")
    found = debug.check(run({"x": X, "0.0": 3 * X, "0.1": X, "result": 2 * X}, module))
    assert (found.checked, found.faulty, [*found.skipped]) == (["result"], [], [0])
    assert "acme.pair" in found.skipped[0]


def test_the_inputs_that_the_user_gives_go_before_those_of_the_run():
    assert debug.check(run({"x": 2 * X, "result": -X}), {"x": X}).ok


@pytest.mark.parametrize(
    ("own", "other", "flags"),
    [
        ((0, 3), (2, 1), "--layout"),
        ((0, 2), (1, 1), None),
        ((1, 3), (1, 0), None),
        ((3, 0), (9, 0), None),
        ((0, 3), None, None),
    ],
)
def test_another_reading_must_cure_most_trouble_and_have_more_right(own, other, flags):
    stored = SimpleNamespace(
        other_readings=lambda: [("--layout", SimpleNamespace(open_readings=tuple))]
    )
    assert misread(stored, lambda _: other and Tally(*other), lambda _: Tally(*own)) == flags


# compare


def test_a_node_adds_only_the_error_that_its_inputs_do_not_have():
    module = model("%0 = acme.a(%x); %1 = acme.b(%0); acme.c(%1)")
    a, b = ({0: X * k[0], 1: X * k[1], "result": X * k[2]} for k in ((1, 1, 1), (1.1, 1.4, 1.4)))
    found = debug.compare(run(a, module), run(b, module))
    assert [each.added_error for each in found.pairs] == approx([0.1, 0.3, 0], abs=1e-6)
    assert found.suspects == [1, 0]


def test_a_small_fault_counts_unless_the_reference_has_it_too():
    near, nearer = (run({"x": X, 0: X + np.float32(gap)}) for gap in (2e-5, 1e-5))
    assert debug.compare(only("x", 0), near).diverging == [0]
    assert debug.compare(nearer, near).diverging == []


def test_a_wrong_reference_is_not_forgiven_as_rounding():
    assert debug.compare(run({"x": X, 0: 2 * X}), only("x", 0)).diverging == [0]


@pytest.mark.parametrize("described", [0, 1])
def test_the_device_of_either_run_counts(described):
    runs = [{0: X}, {0: X * np.float32(1.001)}]
    device = debug.Device(tolerances={"abs": {"rtol": 0.01}})
    a, b = (run(e, device=device if at == described else None) for at, e in enumerate(runs))
    assert debug.compare(a, b).diverging == []


def test_watch_is_shown_computed_tensors_and_no_inputs():
    seen = []
    debug.compare(only("x", 0), run({"x": 2 * X, 0: 2 * X}), watch=lambda n, *_: seen.append(n.key))
    assert seen == [0]


@pytest.mark.parametrize(
    ("ours", "theirs", "advice"),
    [
        ([0, 1, "result"], [2, "result", "x"], None),
        ([0, 1], [0, 1, 2], "one run has more"),
        ([0, "x"], [1, "x"], "few computed nodes in common"),
    ],
)
def test_when_enough_was_compared(ours, theirs, advice):
    found = debug.compare(only(*ours), only(*theirs))
    assert advice in found.advice if advice else found.ok


def test_a_stray_tensor_of_the_first_run_is_pointed_out():
    assert "`stray`" in debug.compare(only(0, 1, stray=X[:1]), only(0, 1)).advice


def test_swapped_outputs_are_no_fault_of_a_node():
    body = "%0 = exp(%x); %1 = sin(%x); ({}, {})"
    found = debug.compare(evaluated(body.format("%0", "%1")), evaluated(body.format("%1", "%0")))
    assert (found.status, found.errors, found.outputs) == ("fault", [], [0, 1])
    assert str(found).endswith("outputs 0, 1 differ, since the second program has them in another order")  # fmt: skip


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_node_of_one_program_only_is_skipped_or_untied(is_turned):
    runs = [evaluated("tanh(%x)"), evaluated("%0 = sinh(%x); %1 = cosh(%x); divide(%0, %1)")]
    found = debug.compare(*(runs[::-1] if is_turned else runs))
    assert ([*found.skipped], found.untied) == (([0, 1], []) if is_turned else ([], [0, 1]))
    assert found.ok


def pair(node, added=0.5, evidence=("index",)):
    return Pair(node, None, 1, 4, 1, 1, 1, 0.5, 6, other=7, evidence=evidence, added_error=added)


def fault(node, *covers):
    return Fault(node, None, 1, 4, 1, 1, 1, 0.5, 6, covers=[*covers, node])


SPARSE = Comparison(
    first=2, unseen=[1], last_agreeing=[0], suspects=[2], compared=[0, 2], pairs=[pair(2)],
    errors=[fault(2, 1)], outputs=[0], _module=CHAIN,
)  # fmt: skip
MANY = {"suspects": [*range(6)], "pairs": [*map(pair, range(6))], "errors": [*map(fault, range(6))]}


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ({}, "the fault lies between %0 and %2, with 1 call not compared"),
        ({}, "suspects, by the relative error that each adds:"),
        ({}, "%2 50% abs or in %1"),
        ({}, "1 of 2 nodes in both runs differ; output 0 differs"),
        ({"last_agreeing": []}, "the fault lies between the inputs and %2, with 1 call not compared"),
        ({"skipped": {1: "why"}}, "compared 2 of 3 nodes; 1 is in only one run"),
        ({"outputs": [], "outputs_compared": True, "samples": 2}, "1 of 2 nodes in both runs differ on 2 samples; the outputs agree"),
        (MANY, "suspects, by the relative error that each adds (5 of 6):"),
        ({"suspects": ["%x"], "pairs": [pair("%x")], "errors": [fault("%x")]}, "%x 50% input"),
        ({}, "%2 50% 1 of 4"),
        ({"pairs": [pair(2, evidence=("values",))]}, "%2 50% 1 of 4 %7 by values"),
    ],
)  # fmt: skip
def test_the_lines_of_a_comparison(changes, line):
    report = replace(SPARSE, **changes).report(full=True)
    assert line in [" ".join(each.split()) for each in report.splitlines()]


def test_a_comparison_says_nothing_of_what_it_does_not_have():
    report = replace(SPARSE, unseen=[]).report(full=True)
    assert [each for each in ("between", "weights", "inputs") if each in report] == []


@pytest.mark.parametrize(
    ("changes", "is_named"),
    [({"unseen": []}, True), ({}, False), ({"unseen": [], "suspects": []}, False)],
)
def test_the_other_programs_calls_are_named_where_one_node_would_have_the_blame(changes, is_named):
    assert ("at its %8" in replace(SPARSE, other_unseen=[8], **changes).report()) == is_named


def test_a_node_in_a_branch_has_the_mean_of_the_samples_that_ran_it():
    text = """def @main(%x: Tensor[(1), float32], %c: bool) {{
        if (%c) {{ %0 = exp(%x); %1 = add(%0, {}f); abs(%1) }} else {{ negative(%x) }} }}"""
    a, b = (relayidx.parse(text.format(each)) for each in (2, 3))
    given = [(1, False), (1, False), (1, True), (3, True)]
    samples = [{"x": np.float32([x]), "c": np.array(c)} for x, c in given]
    (pair,) = (each for each in debug.compare_models(a, b, samples).pairs if each.node == 1)
    assert pair.relative_error == approx(np.mean((np.exp([1, 3]) + 2) ** -2) ** 0.5, rel=1e-5)


def test_figures_over_samples():
    a, b = model("abs(%x)"), model("%0 = abs(%x); add(%0, 1f)")
    found = debug.compare_models(a, b, [{"x": X}, {"x": 2 * X}])
    (error,) = found.errors
    relative = ((4 / 30 + 4 / 120) / 2) ** 0.5
    assert (error.differing, error.size, found.status) == (8, 8, "fault")
    assert (error.relative_error, error.sqnr) == approx((relative, -20 * np.log10(relative)))


# annotate and reduce


def test_the_first_nan_is_marked_in_the_pretty_form_too():
    found = debug.annotate(CHAIN, run({"x": X, 0: X, 1: X * np.nan, 2: X * np.nan}), width=200)
    assert (found.first_nan, found.text.count("<-- the first NaN")) == (1, 1)


def test_a_reduction_starts_from_the_suspects_only_if_they_show_the_fault():
    def first(op):
        steps = Reduction(CHAIN, None, lambda each: bool(each.module.calls_to(op)), [CHAIN[2]])
        return [node.op for node in next(iter(steps)).module.find() if node.op]

    assert (first("abs"), len(first("negative"))) == (["abs"], 4)


@pytest.fixture
def times(tmp_path):
    def read(rows, header="Name;Duration (us);Percent"):
        (tmp_path / "profile").write_text(f"{header}\n{rows}")
        return [row.microseconds for row in read_rows(str(tmp_path / "profile"))]

    return read


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;1,500;75,0\nb;0,500;25,0", [1.5, 0.5]),
        ("a;3,000;75,0\nb;1,000;25,0", [3, 1]),
        ("a;3,000;75.0\nb;1,000;25.0", [3000, 1000]),
        ("a;1,5;75\nb;0,5;25", [1.5, 0.5]),
        ("a;1.500\nb;2.500", [1.5, 2.5]),
        ("a;1,5\nb;2,5", [1.5, 2.5]),
        ("a;100.00;50.20\nb;100.00;49.80", [100, 100]),
    ],
)
def test_the_decimal_mark_of_a_profile(rows, expected, times):
    assert times(rows, "The name of the board\nName;Duration (us);Percent") == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a;100.00;50.50\nb;100.00;49.50", "do not fit"),
        ("a;10;55.0\nb;10;45.0", "do not fit"),
        ("a;1e999;", "not a time"),
        ("a", "cut short"),
        ("", "no calls"),
    ],
)
def test_rows_that_are_no_times(rows, message, times):
    with pytest.raises(RelayIdxError, match=message):
        times(rows)

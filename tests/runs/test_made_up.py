"""Made-up inputs exercise the model: they are in each operator's domain, and run every branch."""

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import RelayIdxError, debug

FLOATS, INTS = "%x: Tensor[(8, 64), float32]", "%x: Tensor[(8, 64), int32]"
TABLE = "%t: Tensor[(1000, 4), float32], %x: Tensor[(1, 64), int64]"


def made_up(body, params):
    return relayidx.evaluate(relayidx.parse(main(body, params)), random=0)


@pytest.mark.parametrize(
    "body",
    [
        "%0 = transpose(%x); log(%0)",
        "%0 = multiply(%x, 2f); sqrt(%0)",
        "%0 = negative(%x); log(%0)",
        "acosh(%x)",
        "%0 = multiply(%x, 1000f); exp(%0)",
    ],
)
def test_floats_stay_finite(body):
    run = made_up(body, FLOATS)
    assert np.isfinite(run["result"]).all()
    assert len(np.unique(run["result"])) > 400


def test_floats_fit_a_cast():
    run = made_up('%0 = multiply(%x, 255f); cast(%0, dtype="uint8")', FLOATS)
    assert 0 <= run[0].min() < 30 < 200 < run[0].max() < 256


@pytest.mark.parametrize("divisor", ["%y", "abs(%y)", "subtract(%y, 3)"])
def test_no_divisor_is_zero(divisor):
    run = made_up(f"%0 = copy({divisor}); divide(%x, %0)", f"{INTS}, {INTS.replace('%x', '%y')}")
    assert run[0].all()
    assert run["%x"].min() < -9 < 9 < run["%x"].max()


@pytest.mark.parametrize(
    "body",
    [
        'take(%t, %x, axis=0, mode="fast")',
        "%0 = less(%x, 0i64); %1 = add(%x, 1000i64); %2 = where(%0, %1, %x); take(%t, %2, axis=0)",
        '%0 = cast(%x, dtype="int32"); one_hot(%0, 1f, 0f, depth=1000, axis=-1, dtype="float32")',
    ],
)
def test_indices_span_their_table(body):
    ids = made_up(body, TABLE)["%x"]
    assert 0 <= ids.min() < 100 < 900 < ids.max() < 1000


@pytest.mark.parametrize("offset", [2, 990])
def test_an_index_that_is_out_of_range_is_drawn_again(offset):
    run = made_up(f'%0 = add(%x, {offset}i64); take(%t, %0, axis=0, mode="fast")', TABLE)
    assert 0 <= run[0].min() < run[0].max() < 1000


@pytest.mark.parametrize("use", ["subtract(1f, %0)", "multiply(%0, -10000f)"])
def test_a_mask_has_zeros_and_ones(use):
    assert set(made_up(f'%0 = cast(%x, dtype="float32"); {use}', INTS)["%x"].flat) == {0, 1}


def test_another_integer_that_becomes_a_float_is_no_mask():
    assert made_up('cast(%x, dtype="float32")', INTS)["%x"].max() > 9


def test_what_no_input_mends_is_said():
    run = made_up("%0 = abs(%x); %1 = negative(%0); log(%1)", FLOATS)
    assert run.notes == ["result gives NaN for these inputs"]


def test_an_open_dim_is_one_unless_the_model_refuses_that():
    params = "%x: Tensor[(?, 2, ?, ?), float32], %w: Tensor[(4, 2, 15, 15), float32]"
    assert made_up("abs(%x)", params)["%x"].shape == (1, 2, 1, 1)
    convolved = made_up("nn.conv2d(%x, %w, channels=4, kernel_size=[15, 15])", params)
    assert convolved["result"].shape == (2, 4, 18, 18)


def test_no_usual_size_is_an_error():
    with pytest.raises(RelayIdxError, match="accepts no usual size for %x"):
        made_up("nn.dense(%x, %w)", "%x: Tensor[(1, ?), float32], %w: Tensor[(3, 77), float32]")


def passes(before, after, params, **given):
    """The verdict on a log of one pass, which is called Edit."""
    texts = {"First": before, "Edit": after}
    log = "".join(f"After pass: {name}\n{main(e, params)}\n" for name, e in texts.items())
    return debug.check_passes(relayidx.parse_all(log), given)


BRANCH = "%0 = sum(%x); %1 = less(%0, 0f); if (%1) {{ {}(%x) }} else {{ {}(%x) }}"


@pytest.mark.parametrize("ops", [("sin", "tanh"), ("exp", "sin")])
def test_a_pass_is_judged_in_both_branches(ops):
    found = passes(BRANCH.format("exp", "tanh"), BRANCH.format(*ops), FLOATS)
    assert found.culprit.title == "Edit"


def test_a_branch_that_the_given_inputs_do_not_run_is_not_cleared():
    texts = BRANCH.format("exp", "tanh"), BRANCH.format("sin", "tanh")
    found = passes(*texts, FLOATS, x=np.ones((8, 64)))
    assert (found.status, found.advice) == (
        "unknown",
        "the first branch of result never ran; give other --inputs",
    )


def test_a_branch_on_a_fixed_shape_needs_no_other_input():
    body = '%0 = ndarray_size(%x, dtype="int32"); %1 = less(%0, 9); if (%1) { exp(%x) } else { abs(%x) }'
    assert passes(body, body.replace("9", "8"), FLOATS).ok


SCORES = "%x: Tensor[(1, 64), float32], %w: Tensor[(10, 64), float32], %b: Tensor[(10), float32]"
CLASSIFIER = """%0 = nn.dense(%x, %w); %1 = multiply(%b, 0.05f); %2 = add(%0, %1);
    %3 = nn.softmax(%2); argmax(%3, axis=[1])"""


def test_an_argmax_hides_no_pass():
    found = passes(CLASSIFIER, CLASSIFIER.replace("add(%0, %1)", "copy(%0)"), SCORES)
    assert found.report().startswith("Edit changed the scores from which the outputs are picked")


@pytest.mark.parametrize("instead", ["copy(%2)", "multiply(%2, 3f)"])
def test_a_pass_may_drop_what_keeps_the_order_of_the_scores(instead):
    assert passes(CLASSIFIER, CLASSIFIER.replace("nn.softmax(%2)", instead), SCORES).ok


def test_an_integer_sum_that_wraps_is_pointed_out():
    run = made_up("nn.avg_pool2d(%x, pool_size=[3, 3])", "%x: Tensor[(1, 1, 4, 4), uint8]")
    assert run.notes == ["the sum of result (nn.avg_pool2d) wraps, as TVM sums it in uint8"]


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("clip(%x, a_min=0f, a_max=6f)", "6f", "99f"),
        (
            "%0 = tanh(%x); %1 = multiply(%0, %x); %2 = subtract(%1, 5f); nn.relu(%2)",
            "tanh",
            "sigmoid",
        ),
        ("%0 = tanh(%x); %1 = sum(%0); greater(%1, 999f)", "tanh", "sigmoid"),
    ],
)
def test_a_clip_or_a_threshold_hides_no_pass(before, old, new):
    assert passes(before, before.replace(old, new), FLOATS).culprit.title == "Edit"


def test_a_pass_may_move_a_factor_into_a_threshold():
    before = "%0 = tanh(%x); %1 = multiply(%0, 2f); greater(%1, 1f)"
    assert passes(before, "%0 = tanh(%x); greater(%0, 0.5f)", FLOATS).ok


def test_some_nan_keeps_a_result_from_being_ok():
    x = np.where(np.arange(512).reshape(8, 64) == 3, -1, 1)
    assert passes("sqrt(%x)", "power(%x, 0.5f)", FLOATS, x=x).status == "unknown"

"""The judge's own decisions, on bounds and stretches that are small enough to work out."""

import numpy as np
import pytest
from devices import stretch_of
from pytest import approx

import relayidx
from relayidx import debug
from relayidx.debug.verdicts import judge
from relayidx.debug.verdicts.arithmetic import FLOAT16, Arithmetic
from relayidx.debug.verdicts.bias import offset_channels
from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.judge import Judge, Verdict
from relayidx.debug.verdicts.rounding import Roundings

QUANTIZED_SUM = '%0 = qnn.quantize(%x, 1f, 0, out_dtype="int8"); %1 = cast(%0, dtype="int32"); sum(%1, axis=[-1])'


@pytest.mark.parametrize(
    ("values", "reach", "is_too_wide"),
    [
        (np.float32([9, 11]), 4, False),
        (np.float32([9, 11]), 6, True),
        (np.int32([90, 110]), 6, False),
        (np.int32([90, 110]), 7, True),
        (np.int32([5, 5]), 2, False),
    ],
)
def test_bounds_are_too_wide_at_half_of_the_spread_and_a_step(values, reach, is_too_wide):
    assert judge._is_too_wide(Bounds.around(values, reach, 0)) == is_too_wide


def test_the_leeway_of_integers_is_of_their_spread_as_they_have_a_zero_point():
    assert judge._leeway(Bounds.around(np.int32([90, 110]), 1, 0)) == approx(0.1)


@pytest.mark.parametrize(
    ("errors", "is_hopeless"), [([6, 6, 2], True), ([6, 2, 2], False), ([6, 5, 0], False)]
)
def test_sampling_stops_if_most_wrong_elements_are_five_reaches_off(errors, is_hopeless):
    bounds, actual = Bounds(np.zeros(3), np.zeros(3), np.float64([1, 0, 1])), np.float64(errors)
    assert judge._is_hopeless(bounds, actual, bounds.outside(actual)) == is_hopeless


def test_an_index_that_no_rounding_gives_is_a_fault_beside_a_near_tie():
    stretch = stretch_of("%0 = add(%x, %x); argmax(%0, axis=[1])", x=np.float32([[1, 1.000001], [1, 9]]))  # fmt: skip
    found = [Judge()(stretch, np.int32(each)).verdict for each in ([0, 1], [1, 0])]
    assert found == [Verdict.UNKNOWN, Verdict.FAULT]


def test_a_narrow_device_gets_no_last_bit_on_integers():
    stretch = stretch_of("add(%x, %x)", x=np.int32([5000]))
    assert Judge().by(Arithmetic(FLOAT16), stretch, np.int32([10001])).verdict is Verdict.FAULT


def test_behind_a_sum_and_a_relu_the_bounds_reach_below_zero_too():
    x = np.float32([[1, -1, 2, -2], [1, 2, 3, 4]])
    bounds = Judge().bounds(stretch_of("%0 = sum(%x, axis=[1]); %1 = nn.relu(%0); multiply(%1, 3f)", x=x))  # fmt: skip
    assert -bounds.low[0] == bounds.high[0] > 0


def test_a_rounded_integer_that_a_sum_mixes_may_be_three_steps_off():
    """One step of the samples is doubled for their tail, and one more is added."""
    assert Judge().bounds(stretch_of(QUANTIZED_SUM, x=np.float32([[1.2], [5.2], [9.2]]))).reach.tolist() == [3] * 3  # fmt: skip


@pytest.mark.parametrize("body", ["add(%x, %y)", "subtract(%y, %x)"])
def test_only_the_elements_that_depend_on_a_nan_are_left_out(body):
    stretch = stretch_of(body, x=np.float32([np.nan, 1]), y=np.float32([1, 3]))
    found = Judge()(stretch, np.float32([7, stretch.expected[1]]))
    assert (found.verdict, found.unjudged) == (Verdict.ROUNDING, 1)


@pytest.mark.parametrize(("share", "is_found"), [(0.3, False), (1, True)])
def test_a_channel_of_integers_may_be_a_fraction_of_a_step_off(share, is_found):
    x = np.repeat(np.arange(-50, 50, dtype="float32"), 2).reshape(100, 2, 1)
    stretch = stretch_of(QUANTIZED_SUM, x=x)
    actual = stretch.expected + np.outer(np.arange(100) % 10 < 10 * share, [0, 1])
    bounds, judged = Bounds.around(stretch.expected, 2, 0), np.ones((100, 2), bool)
    found = offset_channels(Roundings(stretch, Arithmetic()), bounds, actual, judged)
    assert found.all(0).tolist() == [False, is_found]


def test_a_constant_of_six_digits_rounds_even_a_comparison():
    stretch = stretch_of("less(%x, 0.333333f)", x=np.float32([0.3333331]))
    assert Judge()(stretch, np.array([True])).passes


def test_the_calls_of_a_stretch_are_found_through_a_tuple():
    stretch = stretch_of("%0 = exp(%x); %1 = (%0, %x); concatenate(%1)", x=np.float32([1]))
    assert [entry.call.op for entry in stretch.entries] == ["exp", "concatenate"]


@pytest.mark.parametrize("op", ["argmin", "argmax"])
def test_any_choice_among_nans_is_left_out(op):
    module = relayidx.parse(f"def @main(%x: Tensor[(3, 2), float32]) {{ {op}(%x, axis=[0]) }}")
    x = np.float32([[np.nan, 1], [np.nan, 2], [np.nan, 3]])
    chosen = np.int32([1, getattr(np, op)(x[:, 1])])
    assert not debug.check(debug.load_run(module, {"x": x, "result": chosen})).faulty
    assert debug.check(debug.load_run(module, {"x": x, "result": np.int32([1, 1])})).faulty

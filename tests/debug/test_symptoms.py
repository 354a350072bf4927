"""What is said of a wrong tensor, from the right values and the wrong ones alone."""

import numpy as np
import pytest

import relayidx
from relayidx.debug.verdicts.bounds import Bounds
from relayidx.debug.verdicts.faults import Element, Fault, details, workers_first
from relayidx.debug.verdicts.metrics import percent
from relayidx.debug.verdicts.symptoms import Case, Symptom, _named, symptoms_of

RNG = np.random.default_rng(0)
IMAGE, NOISE = RNG.uniform(1, 2, (2, 1, 4, 9, 9)).astype("float32")
RAMP = np.float32([-7, 4, -2, 3, 9, 1, -5, -1, 8, 0])
REAL = RNG.uniform(-50, 50, 300)


def symptoms(expected, actual, layout=None, rtol=0, zero=0):
    bounds = Bounds.around(expected, 0, rtol)
    return symptoms_of(Case(actual, bounds.outside(actual), bounds, np.array(zero), layout))


def said(*args, **options):
    return [*map(str, symptoms(*args, **options))]


def spoiled(where, to=NOISE + 2, image=IMAGE):
    image = image.copy()
    image[where] = to[where] if np.ndim(to) else to
    return image


def ring(depth):
    return np.s_[..., np.pad(np.zeros((9 - 2 * depth,) * 2, bool), depth, constant_values=True)]


@pytest.mark.parametrize(
    ("where", "to", "text"),
    [
        (np.s_[:, 1], 0, "channel 1 is not written: all 0"),
        (np.s_[:, 2:], 0, "channels 2 to 3 are not written: all 0"),
        (np.s_[..., 4, 2:4], 0, "row 4, columns 2 to 3 are not written: all 0"),
        (np.s_[:, :, [0, 8]], 0, "rows 0, 8 are not written: all 0"),
        (np.s_[..., [1, 2, 3, 7]], NOISE + 2, "only columns 1 to 3, 7 are wrong"),
        (np.s_[:, 1], IMAGE + 3, "only channel 1 is wrong: 3 too high"),
        (ring(1), 0, "the border is not written, 1 pixel deep: all 0"),
        (ring(3), NOISE + 2, "only the border is wrong, 3 pixels deep, as from bad padding"),
        (np.s_[:, :3], NOISE + 2, None),
        (ring(4), NOISE + 2, None),
        (np.s_[0, 1, [1, 3, 5, 7, 2], [1, 3, 5, 7, 4]], NOISE + 2, None),
        (np.s_[0, [0, 1, 2, 3], [0, 8, 4, 3], [4, 5, 0, 8]], NOISE + 2, None),
    ],
    ids=range(12),
)
def test_where_the_wrong_elements_lie(where, to, text):
    assert said(IMAGE, spoiled(where, to), "NCHW") == ([text] if text else [])


@pytest.mark.parametrize("where", [np.s_[:, 1], ring(1)], ids=["channel", "border"])
@pytest.mark.parametrize(("elsewhere", "is_confined"), [(0.01, True), (0.09, False)])
def test_a_region_is_not_named_if_the_rest_is_nearly_as_far_off(where, elsewhere, is_confined):
    signs = np.sign(NOISE - 1.5)
    actual = spoiled(where, IMAGE * (1 + 0.15 * signs), IMAGE * (1 + elsewhere * signs))
    assert bool(said(IMAGE, actual, "NCHW", rtol=0.1)) == is_confined


@pytest.mark.parametrize(
    ("layout", "text"),
    [("NHWC", "rows 0 to 1, 3"), ("NC4c", "positions 0 to 1, 3 of axis 1"), (None, "positions 0 to 1, 3 of axis 1")],
)  # fmt: skip
def test_an_axis_has_the_name_that_its_layout_gives(layout, text):
    assert _named({1: [0, 1, 3]}, layout) == text


@pytest.mark.parametrize(
    ("values", "text"),
    [([np.nan] * 2, "NaN"), ([np.inf] * 2, "infinite"), ([np.nan, np.inf], "NaN or infinite")],
)
def test_elements_that_are_not_finite(values, text):
    assert said(RAMP, np.r_[values, RAMP[2:]]) == [f"2 elements are {text}"]


def test_an_infinite_channel_was_written():
    found = said(IMAGE, spoiled(np.s_[:, 1], np.inf), "NCHW")
    assert found == ["81 elements are infinite", "only channel 1 is wrong"]


@pytest.mark.parametrize(
    ("step", "axis", "layout", "text"),
    [(1, 3, "NCHW", "column late"), (-1, 2, "NCHW", "row early"), (1, 1, None, "place along axis 1 late")],
)  # fmt: skip
def test_values_that_are_shifted(step, axis, layout, text):
    assert said(IMAGE, np.roll(IMAGE, step, axis), layout) == [f"the right values come one {text}"]


def test_a_shift_must_hold_for_every_element_of_a_long_enough_axis():
    assert said(IMAGE, spoiled((0, 0, 0, 2), 1.5, np.roll(IMAGE, 1, 3))) == []
    assert said(IMAGE[:, :3], np.roll(IMAGE[:, :3], 1, 1)) == []


@pytest.mark.parametrize(
    ("layout", "name"), [("NCHW", "NHWC"), ("OIHW", "the order of axes (0, 2, 3, 1)")]
)
def test_values_in_another_layout(layout, name):
    (found,) = symptoms(IMAGE, IMAGE.transpose(0, 2, 3, 1).reshape(IMAGE.shape), layout)
    assert found.layout == name


@pytest.mark.parametrize(
    ("expected", "actual", "text", "value"),
    [
        (RAMP, RAMP.clip(None, 3), "the values saturate at 3", 3),
        (RAMP, RAMP.clip(-1, None), "the values saturate at -1", -1),
        (RAMP, RAMP.clip(-2, 4), "the values saturate at -2 and 4", 4),
        (RAMP.clip(None, 3), RAMP, "the values above 3 are not clipped", 3),
        (RAMP.clip(-1, None), RAMP, "the values below -1 are not clipped", -1),
        (RAMP, RAMP * 0 + 2, "every element is 2", 2),
        (RAMP, RAMP + 2, "2 too high everywhere", 2),
        (RAMP, RAMP - 0.5, "0.5 too low everywhere", -0.5),
        (RAMP, RAMP + 1.125, "1.12 too high everywhere", 1.125),
        (RAMP, RAMP * 1.5, "1.5 times the right values", 1.5),
    ],
    ids=range(10),
)
def test_values_that_are_changed_alike(expected, actual, text, value):
    assert [(str(each), each.value) for each in symptoms(expected, actual)] == [(text, value)]


@pytest.mark.parametrize("expected", [RAMP.clip(None, 3), RAMP.clip(-1, None)], ids=["top", "foot"])
def test_values_on_both_sides_of_a_clip_are_not_unclipped(expected):
    actual = expected + (expected != RAMP) * np.float32([1, -1, -2, 0, 2, 0, 2, 0, 3, 0])
    assert "unclipped" not in [each.kind for each in symptoms(expected, actual)]


@pytest.mark.parametrize(("error", "is_offset"), [(5e-4, True), (3e-3, False)])
def test_an_offset_must_fit_every_element_to_three_digits(error, is_offset):
    assert bool(said(REAL, REAL + 2 * (1 + error * (np.arange(300) == 7)))) == is_offset


@pytest.mark.parametrize(
    ("steps", "text"),
    [
        (np.floor(REAL - 0.05), "the values are rounded down, not to the nearest"),
        (np.ceil(REAL + 0.05), "the values are rounded up, not to the nearest"),
        (np.rint(REAL + 2), "2 too high everywhere"),
    ],
    ids=range(3),
)
def test_integers_that_lean(steps, text):
    expected, actual = (np.int8(each + 40) for each in (np.rint(REAL), steps))
    assert said(expected, actual, zero=40) == [text]


def test_a_gain_of_integers_is_counted_from_their_zero_point():
    steps = np.rint(REAL)
    (found,) = symptoms(np.int8(steps + 40), np.int8(np.rint(steps * 1.25) + 40), zero=40)
    assert (found.kind, found.value) == ("scale", pytest.approx(1.25, abs=0.01))


def test_integers_that_are_truncated_towards_their_zero_point():
    found = said(np.int8(np.rint(REAL) + 40), np.int8(np.trunc(REAL) + 40), zero=40)
    assert found == ["the values are rounded towards zero, not to the nearest"]


@pytest.mark.parametrize(("last", "wraps"), [([-120, -110, -99], True), ([20, 110, 99], False)])
def test_only_a_value_from_the_other_end_has_wrapped(last, wraps):
    found = symptoms(np.int8([1, 127, 127, 127]), np.int8([1, *last]))
    assert ("wrapped" in [each.kind for each in found]) == wraps


def test_only_a_symptom_with_a_gist_is_a_mistake():
    assert Symptom("nan", "").mistake is None


def test_the_lines_under_a_fault():
    worst = [Element((0, 1), 1 / 3, 0.5), Element((2,), 12345678, 0)]
    fault = Fault(4, None, 2, 9, *[1.0] * 5, covers=[4], worst=worst, sample="cat")
    assert details(fault) == ["  worst in cat: [0, 1] is 0.5, not 0.333333; [2] is 0, not 12345678"]
    fault = Fault(4, None, 2, 9, *[1.0] * 5, covers=[2, 3, 4])
    assert details(fault) == ["  the fault lies in %2, or else in %3, %4"]


@pytest.mark.parametrize(
    ("calls", "first"),
    [
        (("nn.dense(%x, %x)", "sum(%0)", "add(%1, %x)"), 0),
        (("add(%x, %x)", "sum(%0)", "add(%1, %x)"), 1),
        (("exp(%x)", "add(%0, %x)", "exp(%1)"), 1),
        (("exp(%x)", "exp(%0)", "reshape(%1, newshape=[-1])"), 1),
    ],
)
def test_the_call_that_does_most_of_the_work_is_suspected_first(calls, first):
    module = relayidx.parse("%0 = {}; %1 = {}; %2 = {}; (%2,)".format(*calls))
    assert workers_first(module[key] for key in (0, 1, 2, "result"))[0] == first


def test_a_wrong_element_never_reads_as_the_right_one():
    assert str(Element((0,), 0.1408661, 0.1408662)) == "[0] is 0.1408662, not 0.1408661"


def test_a_large_error_is_a_plain_percentage():
    assert [*map(percent, (0.01234, 10.345, 1e9))] == ["1.23%", "1,030%", "1e+11%"]

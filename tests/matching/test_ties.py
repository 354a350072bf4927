"""The steps from two programs to their ties: hints, distances, the test by splicing, and the choice."""

import math

import numpy as np
import pytest
from support import main

import relayidx
from relayidx.graph.ports import TensorRef
from relayidx.graph.quantization import Quantization
from relayidx.matching.values.conversions import Conversion
from relayidx.matching.values.hints import Hint, Hints
from relayidx.matching.values.probe import Held, Neighbour, Probe
from relayidx.matching.values.splices import Splice, _exchanged, refuted
from relayidx.matching.values.ties import Ties, choose

X = np.linspace(1, 2, 16, dtype="float32").reshape(4, 4)
W = "meta[relay.Constant][0] /* ty=Tensor[(4, 4), float32] */"
INT8 = 'qnn.quantize({}, {}f, {}, out_dtype="int8")'


def programs(*bodies, params="%x: Tensor[(4, 4), float32]"):
    return [relayidx.parse(main(each, params)).typed() for each in bodies]


def span(name):
    return f"/* span={name}:0:0 */"


# Hints


def hint(a, b, key):
    """The likeliest original of a node of b, the evidence, and whether that is sure."""
    a, b = programs(a, b)
    found = Hints(a, b)(TensorRef(b[key]))
    return found and (found.refs[0].node.key, " ".join(found.evidence), found.is_sure)


RELU = "%0 = exp(%x); %1 = nn.relu(%0); abs(%1)"
CASTS = """%0 = exp(%x); %1 = cast(%0, dtype="float64"); %2 = cast(%1, dtype="float16");
    %3 = copy(%2); abs(%3)"""
BRANCHES = "%0 = exp(%x); %1 = abs(%0); %2 = sin(%x); %3 = cos(%x);"


@pytest.mark.parametrize(
    ("a", "b", "key", "expected"),
    [
        pytest.param(CASTS, '%0 = exp(%x); %1 = cast(%0, dtype="float16"); abs(%1)', 1, (2, "structure", True), id="the carrier with the same operator and type"),
        pytest.param("%0 = exp(%x); abs(%0)", '%0 = exp(%x); %1 = cast(%0, dtype="int8"); abs(%1)', 1, (0, "structure", True), id="what a carrier carries"),
        pytest.param(RELU, f"%0 = exp(%x); %1 = {INT8.format('%0', 1, -128)}; abs(%1)", 1, (1, "structure", True), id="a relu that a quantization absorbs"),
        pytest.param(RELU, f"%0 = exp(%x); %1 = {INT8.format('%0', 1, 0)}; abs(%1)", 1, (0, "structure", False), id="a relu that it does not"),
        pytest.param("%0 = exp(%x); abs(%0)", f"%0 = exp(%x); %1 = {INT8.format('%0', 1, -128)}; abs(%1)", 1, (0, "structure", True), id="no relu"),
        pytest.param(f"%0 = exp(%x) {span('s')}; abs(%0)", f"%0 = exp(%x) {span('s')}; sin(%0)", 0, (0, "structure span", True), id="span and structure agree"),
        pytest.param(f"%0 = exp(%x) {span('s')}; abs(%0)", f"%0 = sin(%x) {span('s')}; abs(%0)", 0, (0, "structure span", True), id="a changed operator among unchanged ones"),
        pytest.param(f"%0 = exp(%x) {span('s')}; abs(%0)", f"%0 = sin(%x) {span('s')}; cos(%0)", 0, (0, "structure span", False), id="a span inside a rewrite"),
        pytest.param(f"%0 = add(%x, 1f) {span('s')}; abs(%0)", f"%0 = add(%x, 2f) {span('s')}; cos(%0)", 0, (0, "structure span", True), id="unless the operator is the same"),
        pytest.param(f"%0 = exp(%x) {span('s')}; abs(%0)", f"%0 = exp(%x); %1 = sin(%0) {span('s')}; abs(%1)", 0, None, id="a span claims its original"),
        pytest.param(f"%0 = exp(%x); %1 = sin(%0) {span('s')}; abs(%1)", f"%0 = exp(%x) {span('s')}; abs(%0)", 0, None, id="a span claims another original"),
        pytest.param("%0 = add(%x, 1f); %1 = add(%0, %x); abs(%1)", "%0 = add(%x, 1f); %1 = subtract(%0, %x); abs(%1)", 0, (0, "structure", True), id="no merge with a user that reads more"),
        pytest.param(BRANCHES + "subtract(%1, %2)", BRANCHES + "subtract(%2, %1)", 0, (0, "structure", False), id="what only feeds swapped operands"),
        pytest.param(BRANCHES + "add(%1, %2)", BRANCHES + "add(%2, %1)", 0, (0, "structure", True), id="unless they commute"),
        pytest.param(BRANCHES + "f(%1, %2, %3)", BRANCHES + "f(%1, %3, %2)", 1, (1, "structure", True), id="an operand beside the swapped ones"),
        pytest.param(f"%0 = exp(%x); %1 = sin(%0) {span('s')}; abs(%1)", f"%0 = exp(%x) {span('s')}; %2 = cos(%0); tan(%2)", 0, None, id="a span against the structure"),
        pytest.param(f"%0 = nn.dense(%x, {W}) {span('s')}; abs(multiply(%0, {W}))", f"%0 = nn.dense(%x, {W}) {span('s')}; abs(%0)", 0, (0, "structure span", False), id="a span that a factor has moved across"),
        pytest.param("%0 = (%x,); f(%0)", "%0 = (%x,); g(%0)", 0, None, id="a tuple is no tensor"),
    ],
)  # fmt: skip
def test_the_hint_for_a_node(a, b, key, expected):
    assert hint(a, b, key) == expected


@pytest.mark.parametrize(
    ("factor", "end", "rescaled"),
    [
        pytest.param(W, "abs(%3)", [0, 1], id="back to the weights"),
        pytest.param(W, "f(%3, %1)", [2, 3], id="onwards, if others read the value"),
        pytest.param("%x", "abs(%3)", [], id="not if it is computed"),
    ],
)
def test_where_a_factor_may_have_gone(factor, end, rescaled):
    start = f"%0 = nn.dense(%x, {W}); %1 = nn.relu(%0);"
    scaled = f"{start} %2 = multiply(%1, {factor}); %3 = nn.relu(%2); {end}"
    a, b = programs(scaled, f"{start} %3 = nn.relu(%1); {end}")
    hints = Hints(a, b)
    assert [n for n in range(4) if hints.is_rescaled(TensorRef(a[n]))] == rescaled


# Distances


def probed(a, b, x=X):
    a, b = programs(a, b, params=f"%x: Tensor[{x.shape}, float32]".replace(",)", ")"))
    return a, b, Probe(a, b, {b["%x"]: a["%x"]}, Held({b["%x"]: lambda: x}))


def distance(a, b, x=X):
    a, b, probe = probed(a, b, x)
    return probe.distance(TensorRef(b["result"]), TensorRef(a["result"]))


@pytest.mark.parametrize(
    ("a", "b", "is_equal"),
    [
        ("abs(%x)", "reshape(%x, newshape=[16])", True),
        ("%x", "abs(%x)", True),
        ("abs(%x)", "reverse(%x, axis=0)", False),
        ("zeros_like(%x)", "subtract(%x, %x)", True),
        ("zeros_like(%x)", "ones_like(%x)", False),
        ("abs(%x)", "ones_like(%x)", False),
        ("floor(multiply(%x, 8f))", INT8.format("floor(multiply(%x, 8f))", 0.5, 3), True),
        (INT8.format("floor(multiply(%x, 8f))", 1, 0), INT8.format("floor(multiply(%x, 8f))", 0.5, 3), True),
    ],
)  # fmt: skip
def test_tensors_are_equal_in_any_shape_and_units_or_else_unrelated(a, b, is_equal):
    assert distance(a, b) == (0 if is_equal else math.inf)


def test_an_empty_tensor_is_passed_over():
    assert distance("abs(%x)", "strided_slice(%x, begin=[0], end=[0], strides=[1])") == math.inf


def test_only_another_shape_or_other_units_need_a_conversion():
    def conversions(a, b):
        a, b, probe = probed(a, b)
        near = probe.near[TensorRef(b["result"])]
        return [
            each.conversion for each in near if each.ref.node is a["result"] and not each.distance
        ]

    steps = INT8.format("%x", 0.125, 0)
    assert conversions(steps, steps) == [Conversion()]
    assert conversions("abs(%x)", "reshape(%x, newshape=[16])") == [Conversion(shape=(4, 4))]


@pytest.mark.parametrize(("layout", "is_equal"), [("NHWC", True), ("NCHW1c", False)])
def test_a_packed_tensor_is_not_taken_for_a_reshaped_one(layout, is_equal):
    b = f'layout_transform(%x, src_layout="NCHW", dst_layout="{layout}")'
    assert (distance("reshape(%x, newshape=[16])", b, X.reshape(1, 1, 4, 4)) == 0) == is_equal


def test_an_error_is_measured_from_the_median():
    """Around 1.5, the elements lie about 0.27 from the median, and that counts twice."""
    assert distance("abs(%x)", "add(%x, 0.01f)") == pytest.approx(0.01 / 0.5, rel=0.15)


@pytest.mark.parametrize(
    ("values", "tells"),
    [([1, 2, 3, 4] * 2, True), ([1, 2, 3, 3] * 2, False), ([0.3] * 7, True), ([0.3] * 8, False)],
)
def test_a_tensor_with_few_values_tells_nothing(values, tells):
    a, _, probe = probed("abs(%x)", "copy(%x)", np.float32(values))
    ref = TensorRef(a["result"])
    assert (ref not in probe.extremes, probe.knows(ref)) == (tells, True)


def test_integers_are_looked_at_again_once_their_scale_is_known():
    whole = "floor(multiply(%x, 8f))"
    a, b, probe = probed(whole, f'cast(add(multiply({whole}, 2f), 50f), dtype="int32")')
    ref, original = TensorRef(b["result"]), TensorRef(a["result"])
    assert probe.distance(ref, original) == math.inf
    probe.look_again(ref, Quantization((0.5,), (50,), -1))
    assert probe.distance(ref, original) == 0


# The test by splicing


def refuted_among(a, b, *doubted, is_close=False, is_sure=False, conversion=None):
    """Nodes are tied by their keys, and those with the ``doubted`` keys are in doubt."""
    a, b, probe = probed(a, b)
    splices = []
    for key in ("%x", *b.indices, "result"):
        original, ref = TensorRef(a[key]), TensorRef(b[key])
        how = conversion if conversion and key == "%x" else Conversion()
        far = probe.distance(ref, original)
        splices.append(Splice(original, ref, how, far, key in doubted, is_close, is_sure))
    return [ref.node.key for ref in refuted(a, b, probe, splices)]


SCALED = "%0 = multiply(%x, {}f); multiply(%0, {}f)"


@pytest.mark.parametrize(
    ("last", "is_quantized", "holds"),
    [(1.01, False, True), (1.05, False, False), (1.1, True, True), (1.3, True, False)],
)
def test_a_far_tie_must_explain_the_next_tensor(last, is_quantized, holds):
    how = Conversion(of_b=Quantization((1.0,), (0.001,), -1)) if is_quantized else None
    wrong = refuted_among(SCALED.format(1, 1), SCALED.format(2, last), 0, conversion=how)
    assert wrong == ([] if holds else [0])


@pytest.mark.parametrize(
    ("first", "last", "holds"),
    [(1.01, 1, True), (1.01, 0.990099, False), (1.00005, 0.99995, True), (1.0002, 0.9998, False)],
)
def test_a_close_tie_fails_if_its_error_vanishes_and_is_no_rounding(first, last, holds):
    wrong = refuted_among(SCALED.format(1, 1), SCALED.format(first, last), 0, is_close=True)
    assert wrong == ([] if holds else [0])


@pytest.mark.parametrize("is_sure", [True, False])
def test_only_a_sure_tie_stands_where_nothing_can_test_it(is_sure):
    body = "%0 = multiply(%x, {}f); acme.op(%0)"
    assert refuted_among(body.format(1), body.format(2), 0, is_sure=is_sure) == (
        [] if is_sure else [0]
    )


def test_a_tie_is_tested_through_the_fields_of_a_tuple():
    body = "%0 = multiply(%x, {}f); %1 = split(%0, indices_or_sections=2); %2 = %1.0; %3 = %1.1; subtract(%2, %3)"
    assert original(body.format(1), body.format(2), 0) == 0


@pytest.mark.parametrize(("value", "after"), [((1, 2, 3), (1, 9, 3)), (None, (None, 9))])
def test_one_field_is_spliced_into_a_tuple_even_if_that_was_not_computed(value, after):
    assert _exchanged(value, 1, 9) == (value and 2, after)


# The choice


@pytest.mark.parametrize(
    ("distances", "taken", "hinted", "is_sure", "chosen"),
    [
        pytest.param([0.01, 0.03], [], None, False, [0], id="clearly the nearest"),
        pytest.param([0.01, 0.015], [], None, False, [], id="a rival"),
        pytest.param([0, 2e-6], [], None, False, [0], id="two roundings are a difference"),
        pytest.param([0, 5e-7], [], None, False, [0, 1], id="one is not"),
        pytest.param([0.01, 0.015], [], 1, True, [1], id="a sure hint for a rival"),
        pytest.param([0.01, 0.015], [], 1, False, [], id="an unsure hint for a rival"),
        pytest.param([0.01, 0.015], [], 0, False, [0], id="an unsure hint for the nearest"),
        pytest.param([0.01, 0.015], [0], 0, False, [], id="which another tensor equals"),
        pytest.param([0.01, 0.01], [1], 1, True, [1, 0], id="a sure hint among equals"),
        pytest.param([0.01, 0.03], [], 1, True, [], id="a sure hint for the same call, far off"),
        pytest.param([0.01, 0.03, 0.03], [], 2, True, [0], id="or for another call"),
    ],
)  # fmt: skip
def test_the_choice_among_near_tensors(distances, taken, hinted, is_sure, chosen):
    """The tensor is an ``exp``, as %1 of a is. Other tensors of b equal those that are ``taken``."""
    a, b = programs("%0 = abs(%x); %1 = exp(%x); %2 = sin(%x); (%0, %1, %2)", "exp(%x)")
    near = [Neighbour(far, n, TensorRef(a[n]), Conversion()) for n, far in enumerate(distances)]
    nearest = {each.ref: 0 if each.order in taken else each.distance for each in near}
    suggested = None if hinted is None else Hint([near[hinted].ref], (), is_sure)
    found, _ = choose(TensorRef(b["result"]), near, nearest, suggested, distances[0] == 0)
    orders = [*dict.fromkeys(each.order for each in found)]
    assert (orders if suggested else sorted(orders)) == chosen


def tied(a, b):
    """For each tensor of b, its original as a user knows it, and its tie."""
    a, b = programs(a, b)
    ties = Ties(a, b, Held({a["%x"]: lambda: X}))
    return {y.node.key: (ties.original_of(y).node.key, tie) for y, tie in ties.by_tensor.items()}


def original(a, b, key):
    return tied(a, b).get(key, [None])[0]


@pytest.mark.parametrize(
    ("bits", "error", "is_tied"),
    [(32, "2e-05f", True), (32, "1e-04f", False), (16, "0.003f16", True), (16, "0.02f16", False)],
)
def test_inside_a_correct_rewrite_only_rounding_may_part_two_tensors(bits, error, is_tied):
    start = f'%0 = cast(%x, dtype="float{bits}");'
    end = '%2 = zeros_like(%1); add(cast(%2, dtype="float32"), %x)'
    a, b = f"{start} %1 = exp(%0); {end}", f"{start} %1 = exp(add(%0, {error})); {end}"
    found = tied(a, b).get(1)
    assert bool(found and "value" in found[1].evidence) == is_tied


TURN = "transpose({}, axes=[1, 0])"


def test_a_transpose_that_has_moved_is_tied_by_value_if_the_programs_agree_again():
    a = f"%0 = {TURN.format('%x')}; %1 = transpose(%0, axes=[0, 1]); %2 = sin(%1); exp(%2)"
    b = f"%0 = transpose(%x, axes=[0, 1]); %1 = {TURN.format('%0')}; %2 = sin(%1); exp(%2)"
    assert (hint(a, b, 0)[0], original(a, b, 0)) == (0, "%x")


def test_a_value_outweighs_the_structure_outside_a_row_of_transposes():
    a = "%0 = add(%x, 1f); %1 = add(%0, 2f); abs(%1)"
    b = "%0 = add(%x, 3f); %1 = add(%0, 5f); abs(%1)"
    assert (hint(a, b, 1), original(a, b, 0)) == ((1, "structure", True), 1)


def test_a_value_is_named_by_the_call_that_gives_it():
    a = "%1 = fn (%p) { %0 = exp(%p); abs(%0) }; %2 = %1(%x); %3 = (%2,); f(%3)"
    assert original(a, "%0 = exp(%x); %1 = abs(%0); g(%1)", 1) == 2


def test_among_equal_values_the_same_operator_goes_first():
    a = "%0 = abs(%x); %1 = nn.relu(%x); f(%0, %1)"
    assert (
        original(a, "%0 = negative(%x); %1 = negative(%0); %2 = nn.relu(%1); g(1, 2, %2)", 2) == 1
    )


def test_among_equal_values_an_output_is_the_output():
    a = "%0 = exp(%x); abs(%0)"
    assert original(a, "%0 = sinh(%x); %1 = cosh(%x); %2 = add(%0, %1); (%2,)", 2) == "result"


def test_the_ties_of_a_text_that_is_cut_short():
    (a,) = programs("%0 = exp(%x); abs(%0)")
    b = relayidx.parse(a.astext().partition("  abs")[0])
    assert Ties(a, b, Held({})).original_of(TensorRef(b["%x"])) == TensorRef(a["%x"])


LOWERED = """%0 = exp(%x); %1 = multiply(%0, 16f); %2 = round(%1); %3 = cast(%2, dtype="int32");
    %5 = add(%3, %3);
    %6 = cast(%5, dtype="float32"); multiply(%6, 0.0625f)"""


def test_lowered_quantization_is_tied_in_the_units_that_its_constants_give():
    found = tied("%0 = exp(%x); %1 = add(%0, %0); abs(%1)", LOWERED)
    units = {key: tie.originals[tie.likeliest].of_b for key, (_, tie) in found.items()}
    assert [(found[key][0], units[key].scale) for key in (3, 5)] == [(0, (1 / 16,)), (1, (1 / 16,))]
    assert 1 not in found  # It is a step on the way, and no integer yet.


def test_a_changed_constant_is_no_change_of_units():
    body = '%0 = cast(multiply(%x, 50f), dtype="int32"); %1 = add(%0, {}); abs(%1)'
    key, tie = tied(body.format(1), body.format(9))[1]
    assert (key, tie.originals[tie.likeliest]) == (1, Conversion())


def test_an_added_offset_is_one():
    body = '%0 = cast(multiply(%x, 50f), dtype="int32"); {}'
    key, tie = tied(body.format("abs(%0)"), body.format("%1 = add(%0, 9); abs(%1)"))[1]
    assert (key, tie.originals[tie.likeliest].of_b.zero_point) == (0, (9,))


def test_integers_are_not_rescaled_with_a_loss():
    body = '%0 = cast(multiply(%x, 50f), dtype="int32"); {}'
    assert original(body.format("abs(%0)"), body.format("%1 = right_shift(%0, 1); abs(%1)"), 1) != 0


def test_the_same_call_inside_a_rewrite_is_tied_if_it_explains_what_follows():
    a = "%0 = clip(%x, a_min=1.1f, a_max=9f); add(%0, %0)"
    b = "%0 = clip(%x, a_min=1.6f, a_max=9f); subtract(%0, negative(%0))"
    assert (hint(a, b, 0), original(a, b, 0)) == ((0, "structure", False), 0)


def test_an_output_that_equals_an_inner_value_leaves_the_others_their_positions():
    a = "%0 = exp(%x); %1 = sin(%0); %2 = cos(%x); (%1, %2)"
    assert original(a, "%0 = exp(%x); %2 = negative(sinh(%x)); (%0, %2)", 2) == 2


def test_a_saturated_copy_of_an_input_is_still_that_input():
    b = f"%0 = {INT8.format('%x', 0.01, 0)}; %1 = qnn.dequantize(%0, 0.01f, 0); sin(%1)"
    assert original("exp(%x)", b, 0) == "%x"


def test_structure_ties_what_only_one_program_can_compute():
    end = "%1 = exp(%0); sin(%1)"
    assert original(f"%0 = acme.op(%x); {end}", f"%0 = abs(%x); {end}", 1) == 1


def test_two_texts_of_one_program_are_tied_without_evaluation():
    found = tied("%0 = exp(%x); abs(%0)", "%7 = exp(%x); abs(%7)")
    assert (found[7][0], found[7][1].evidence) == (0, ("structure",))


def test_a_copy_is_tied_though_nothing_after_it_can_be_explained():
    b = f"%0 = {INT8.format('%x', 0.005, 0)}; %1 = qnn.dequantize(%0, 0.005f, 0); sinh(%1)"
    assert original("cos(%x)", b, 0) == "%x"


def test_the_same_call_is_tied_where_only_the_original_can_be_computed():
    end = "%1 = exp(%0); sin(%1)"
    assert original(f"%0 = abs(%x); {end}", f"%0 = acme.op(%x); {end}", 1) == 1


def test_an_unsure_hint_ties_nothing_that_only_one_program_can_compute():
    a = "%0 = acme.op(%x); %1 = clip(%0, a_min=0f, a_max=1f); sin(%1)"
    assert original(a, "%0 = cosh(%x); %1 = clip(%0, a_min=0f, a_max=9f); cos(%1)", 1) is None

"""A number that TVM printed with six digits stands for all that rounds to it."""

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import debug

FLOATS, INTEGERS = "%x: Tensor[(3), float32]", "%x: Tensor[(3), int32]"


@pytest.mark.parametrize(
    ("call", "is_noted"),
    [
        ('qnn.quantize(%0, 0.0135825f, 0, out_dtype="int8")', True),
        ("multiply(%0, 0.333333f)", True),
        ("add(%0, 8.38861e+06f)", True),
        ("nn.leaky_relu(%0, alpha=0.33333f)", True),
        ("multiply(%0, 0.333333343f)", False),
        ("multiply(%0, 0.015625f)", False),
        ("multiply(%0, 0.7071f)", False),
        ("clip(%0, a_min=-32768f, a_max=1e+09f)", False),
    ],
)
def test_what_computes_with_such_a_number_says_so(call, is_noted):
    m = relayidx.parse(main(f"%0 = abs(%x); {call}", FLOATS))
    made = (
        relayidx.evaluate(m, random=0),
        debug.tap(m),
        debug.extract(m, "result"),
        debug.split(m, 0)[1],
    )
    assert [any("exact_text" in note for note in each.notes) for each in made] == [is_noted] * 4


@pytest.mark.parametrize(
    ("call", "param", "x", "right", "wrong"),
    [
        (
            "clip(%x, a_min=0f, a_max=8.38861e+06f)",
            INTEGERS,
            [5, 9e6, -1],
            [5, 8388607, 0],
            [5, 8388600, 0],
        ),
        (
            "clip(%x, a_min=0f, a_max=1e+07f)",
            INTEGERS,
            [5, 2e7, -1],
            [5, 10_000_001, 0],
            [5, 10_000_100, 0],
        ),
        ("clip(%x, a_min=0f, a_max=127f)", INTEGERS, [5, 200, -1], [5, 127, 0], [5, 126, 0]),
        (
            "clip(%x, a_min=0f, a_max=0.1235f)",
            FLOATS,
            [0.1, 1, -1],
            [0.1, 0.1235003, 0],
            [0.1, 0.1236, 0],
        ),
        ("floor(multiply(%x, 0.333333f))", FLOATS, [1, 3, 4], [0, 1, 1], [0, 1, 2]),
        ("greater(%x, 0.333333f)", FLOATS, [0, 0.3333331, 1], [0, 0, 1], [0, 0, 0]),
        (
            "clip(%x, a_min=0f, a_max=1f)",
            FLOATS,
            [0.5, 2, -1],
            [0.5, 0.9999999, 0],
            [0.5, 0.999, 0],
        ),
        ("subtract(%x, 1000f)", FLOATS, [1000, 1001, 999], [-4e-4, 0.9996, -1.0004], [0.1, 1, -1]),
        # A longer number shows that the text is exact.
        ("%0 = abs(0.100000001f); greater(%x, 0.5f)", FLOATS, [0, 0.5, 1], [0, 0, 1], [0, 1, 1]),
    ],
)
def test_a_device_may_have_had_the_other_digits(call, param, x, right, wrong):
    m = relayidx.infer_types(relayidx.parse(main(call, param)))

    def is_accused(result):
        values = {"x": np.array(x, m["x"].dtype), "result": np.array(result, m["result"].dtype)}
        return bool(debug.check(debug.load_run(m, values)).faulty)

    assert (is_accused(right), is_accused(wrong)) == (False, True)


def test_no_pass_is_accused_of_the_digits_that_the_log_lost():
    bodies = {
        "InferType": "floor(divide(%x, 3f))",
        "SimplifyExpr": "floor(multiply(%x, 0.333333f))",
    }
    for order in (bodies, reversed(bodies)):
        titles = zip(("First", "Second"), order, strict=True)
        log = "".join(
            f"After pass: {title}\n{main(bodies[name], FLOATS)}" for title, name in titles
        )
        assert debug.bisect(relayidx.parse_all(log), {"x": np.float32([3, 6, 7])}) is None


def test_a_constant_that_was_folded_to_a_short_number():
    heading = "After Running Pass: The meta data of the pass - pass name: {}, opt_level: 0\n"
    body = "log(subtract(1f, minimum(%x, {})))"
    dumps = {"First": body.format("subtract(1f, 1e-07f)"), "FoldConstant": body.format("1f")}
    log = "".join(heading.format(title) + main(text, FLOATS) for title, text in dumps.items())
    assert debug.bisect(relayidx.parse_all(log), {"x": np.float32([0.5, 2, 3])}) is None


def test_a_folded_offset_that_brings_the_output_close_to_the_input():
    bodies = ("subtract(add(%x, 1000f), add(1000f, 0.0004f))", "subtract(add(%x, 1000f), 1000f)")
    log = "".join(
        f"After pass: P\n{main(body, '%x: Tensor[(64, 64), float32]')}" for body in bodies
    )
    assert debug.bisect(relayidx.parse_all(log)) is None

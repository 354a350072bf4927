"""Two runs of different programs: what is tied, what is blamed, and what is left out."""

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import debug

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 16, 16), "float32")
PARAMS = "%x: Tensor[(16, 16), float32], %w: Tensor[(16, 16), float32]"
CHAIN = "%0 = nn.dense(%x, %w); %1 = tanh(%0); %2 = nn.dense(%1, %w); %3 = sin(%2); abs(%3)"


def run(body):
    return relayidx.evaluate(relayidx.parse(main(body, PARAMS)), {"x": X, "w": W})


def only(whole, *keys):
    return debug.load_run(whole.module, {key: whole[key] for key in keys})


def tied(found):
    return {pair.node: pair.other for pair in found.pairs if pair.node not in ("%x", "%w")}


def test_float16_is_cast_and_every_pair_has_its_metrics():
    half = run(
        '%0 = cast(%x, dtype="float16"); %1 = cast(%w, dtype="float16"); %2 = nn.dense(%0, %1);'
        '%3 = tanh(%2); %4 = nn.dense(%3, %1); %5 = sin(%4); %6 = abs(%5); cast(%6, dtype="float32")'
    )
    found = debug.compare(run(CHAIN), half, rtol=0.1, atol=0.1)
    assert {0: 2, 1: 3, 2: 4, 3: 5}.items() <= tied(found).items()
    assert (found.first, found.outputs_compared) == (None, True)
    assert all(
        pair.cosine > 0.999 and 30 < pair.sqnr < 90 for pair in found.pairs if pair.node == 2
    )


def quantized(second_scale):
    return run(
        '%0 = qnn.quantize(%x, 0.03f, 0, out_dtype="int8"); %1 = qnn.quantize(%w, 0.03f, 0, out_dtype="int8");'
        '%2 = qnn.dense(%0, %1, 0, 0, 0.03f, 0.03f, units=16, out_dtype="int32");'
        '%3 = qnn.dequantize(%2, 0.0009f, 0); %4 = tanh(%3); %5 = qnn.quantize(%4, 0.008f, 0, out_dtype="int8");'
        f'%6 = qnn.dense(%5, %1, 0, 0, 0.008f, {second_scale}f, units=16, out_dtype="int32");'
        f"%7 = qnn.dequantize(%6, {0.008 * second_scale:.6g}f, 0); %8 = sin(%7); abs(%8)"
    )


def test_a_bad_scale_is_the_first_suspect_though_not_the_first_to_differ():
    found = debug.compare(run(CHAIN), quantized(0.0375))
    assert (found.first, found.suspects[0]) == (0, 2)
    added = {pair.node: pair.added_error for pair in found.pairs}
    assert added[2] == pytest.approx(0.25, abs=0.02)
    assert added[3] < 1e-4  # It has the largest error, but only hands it on.


def test_a_changed_layout_is_undone():
    def conv(body):
        params = "%x: Tensor[(1, 4, 4, 4), float32]"
        return relayidx.evaluate(relayidx.parse(main(body, params)), random=0)

    packed = conv(
        '%0 = layout_transform(%x, src_layout="NCHW", dst_layout="NCHW2c"); %1 = exp(%0);'
        '%2 = layout_transform(%1, src_layout="NCHW2c", dst_layout="NCHW"); tanh(%2)'
    )
    found = debug.compare(conv("%0 = exp(%x); tanh(%0)"), only(packed, 1))
    assert (tied(found), found.first) == ({0: 1}, None)


def test_spans_do_not_outvote_values():
    a = run("%0 = exp(%x) /* span=one:0:0 */; %1 = tanh(%x) /* span=two:0:0 */; add(%0, %1)")
    b = run("%0 = tanh(%x) /* span=one:0:0 */; %1 = exp(%x) /* span=two:0:0 */; add(%1, %0)")
    assert tied(debug.compare(a, b)) == {0: 1, 1: 0, "result": "result"}


def test_merged_constants_are_not_tied_by_structure():
    def by_hand(body, values):
        constant = "meta[relay.Constant][{}] /* ty=Tensor[(16), float32] */"
        text = main(body.format(*map(constant.format, range(2))), PARAMS)
        return debug.load_run(relayidx.parse(text), values)

    a = by_hand("%0 = add(%x, {0}); %1 = add(%0, {1}); %2 = exp(%1); abs(%2)", {0: X, 2: W})
    b = by_hand("%0 = add(%x, {0}); %1 = exp(%0); abs(%1)", {0: X + 1, 1: W})
    assert tied(debug.compare(a, b)) == {2: 1}


def test_a_sparse_run_says_where_the_fault_may_lie(cli, tmp_path):
    good = run(CHAIN)
    np.savez(tmp_path / "good.npz", **{str(n): good[n] for n in range(4)})
    np.savez(tmp_path / "bad.npz", **{"0": good[0], "3": good[3] + 1})
    runs = (tmp_path / "good.npz", tmp_path / "bad.npz")
    said = cli("compare", "-", *runs, stdin=main(CHAIN, PARAMS), status=1).out
    assert "the fault lies between %0 and %3, with 2 calls not compared" in said
    assert "compared 2 of 4 nodes; 2 are in only one run" in said
    assert "the outputs were not all compared" in said


def test_large_integers_are_compared_exactly():
    m = relayidx.parse(main("%0 = abs(%x); negative(%0)", "%x: Tensor[(1), int64]"))
    runs = (debug.load_run(m, {0: np.int64([2**60 + n])}) for n in (0, 1))
    assert debug.compare(*runs, rtol=0).first == 0

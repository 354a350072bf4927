"""Calls that spell an old size follow the new one, or else the node is named."""

import numpy as np
import pytest
from support import ROOT, main

import relayidx
from relayidx import RelayIdxError


def resized(body, old, new):
    module = relayidx.parse(main(body, f"%x: Tensor[{old}, float32]"))
    return relayidx.resize(module, {"x": new})


def sliced(begin, end):
    return f"strided_slice(%x, begin=[{begin}], end=[{end}], strides=[1], axes=[1])"


HEADS = """%0 = reshape(%x, newshape=[8, 6]); %1 = reshape(%0, newshape=[1, 8, 2, 3]);
    %2 = transpose(%1, axes=[0, 2, 1, 3]); %3 = reshape(%2, newshape=[2, 8, 3]);
    reshape(%3, newshape=[1, 2, 8, 3])"""
PADDED = '%0 = zeros(shape=[1, 2], dtype="float32"); %1 = (%x, %0); concatenate(%1, axis=1)'
UP = 'image.resize2d(%x, size=[8, 8], roi=[0f, 0f, 0f, 0f], rounding_method="")'
DOWN_AND_UP = "%0 = nn.max_pool2d(%x, pool_size=[2, 2], strides=[2, 2]); " + UP.replace("%x", "%0")
POOLED_AND_UP = "%0 = nn.global_avg_pool2d(%x); " + UP.replace("%x", "%0")
SPREAD = "%0 = mean(%x, axis=[1], keepdims=True); %1 = broadcast_to(%0, shape=[1, 8]); "


@pytest.mark.parametrize(
    ("body", "old", "new", "expected"),
    [
        ("reshape(%x, newshape=[1, -1])", (1, 4, 2), (3, 4, 2), (3, 8)),
        ("reshape(%x, newshape=[1, 4, -1])", (1, 4, 2, 3), (2, 4, 5, 3), (2, 4, 15)),
        ("reshape(%x, newshape=[1, 4, -1])", (1, 8), (1, 12), (1, 4, 3)),
        (HEADS, (1, 8, 6), (3, 5, 6), (3, 2, 5, 3)),
        ("%0 = reshape(%x, newshape=[-1, 2]); reshape(%0, newshape=[4, 1, 2])", (4, 1, 2), (4, 3, 2), (4, 3, 2)),
        (sliced(0, 8), (1, 8), (1, 12), (1, 12)),
        (sliced(1, 8), (1, 8), (1, 12), (1, 11)),
        (sliced(0, 1), (1, 8), (1, 12), (1, 1)),
        ("strided_slice(%x, begin=[0, 0], end=[1, 3], strides=[1, 1])", (1, 8), (4, 8), (4, 3)),
        ("broadcast_to(%x, shape=[1, 5, 8])", (1, 1, 8), (2, 1, 9), (2, 5, 9)),
        (PADDED, (1, 8), (3, 8), (3, 10)),
        ("squeeze(%x)", (2, 1, 8), (1, 1, 8), (1, 8)),
        (DOWN_AND_UP, (1, 2, 8, 8), (1, 2, 12, 9), (1, 2, 12, 9)),
        (POOLED_AND_UP, (1, 2, 8, 8), (1, 2, 12, 9), (1, 2, 12, 9)),
        (UP, (1, 2, 4, 4), (3, 2, 4, 4), (3, 2, 8, 8)),
        (SPREAD + "add(%1, %x)", (1, 8), (1, 12), (1, 12)),
        ("take(%x, 0, axis=1)", (1, 8), (1, 12), (1,)),
        ('take(%x, -1, axis=1, mode="wrap")', (1, 8), (1, 12), (1,)),
        ("%0 = argmax(%x, axis=[1]); take(%x, %0, axis=1)", (1, 8), (1, 12), (1, 1)),
        ("%0 = split(%x, indices_or_sections=2, axis=1); %0.1", (1, 8), (1, 12), (1, 6)),
        ("nn.max_pool2d(%x, pool_size=[4, 4])", (1, 2, 4, 4), (1, 2, 6, 5), (1, 2, 1, 1)),
        ("nn.avg_pool2d(%x, pool_size=[4, 4])", (1, 2, 4, 4), (1, 2, 6, 5), (1, 2, 1, 1)),
        ("%0 = fn (%p: Tensor[(1, 8), float32]) { reshape(%p, newshape=[1, 2, 4]) }; %0(%x)", (1, 8), (3, 8), (3, 2, 4)),
    ],
)  # fmt: skip
def test_a_size_follows(body, old, new, expected):
    module = resized(body, old, new)
    assert (
        module["result"].shape == relayidx.evaluate(module, random=0).outputs[0].shape == expected
    )


@pytest.mark.parametrize(
    ("body", "old", "new", "said"),
    [
        ("reshape(%x, newshape=[1, 2, 4])", (1, 8), (1, 12), "result: it splits an axis of 8"),
        (sliced(0, 4), (1, 8), (1, 12), "it takes 0 to 4 of 8"),
        (sliced(7, 8), (1, 8), (1, 12), "it takes 7 to 8 of 8"),
        (sliced(0, 1), (1, 1), (1, 12), "it takes 0 to 1 of 1"),
        (UP, (1, 2, 4, 4), (1, 2, 6, 6), "may be a size or a factor"),
        (UP, (1, 2, 8, 8), (1, 2, 6, 6), "may be a size or a factor"),
        (SPREAD + "abs(%1)", (1, 8), (1, 12), "%1: it repeats its operand to 8"),
        ("take(%x, 7, axis=1)", (1, 8), (1, 12), "fixed places in an axis of 8"),
        ('%0 = full(3, shape=[1, 8], dtype="int32"); gather(%x, %0, axis=1)', (1, 8), (1, 12), "fixed places"),
        ("%0 = (%x, 0, 7); adv_index(%0)", (1, 8), (1, 12), "fixed places"),
        ("split(%x, indices_or_sections=[4], axis=1)", (1, 8), (1, 12), "it splits an axis of 8"),
        ("split(%x, indices_or_sections=4, axis=1)", (1, 4), (1, 12), "it splits an axis of 4"),
        ("nn.avg_pool2d(%x, pool_size=[3, 3])", (1, 2, 3, 3), (1, 2, 6, 6), "may be fixed"),
        ("nn.avg_pool2d(%x, pool_size=[4, 1])", (1, 2, 4, 4), (1, 2, 6, 6), "may be fixed"),
        ("%0 = nn.softmax(%x, axis=0); abs(%0)", (1, 8), (2, 8), "%0 would give a sample other values"),
        ("sum(%x)", (1, 8), (2, 8), "result would give a sample other values"),
        ("abs(%x)", (1, 8), (8,), "has no 1 axes"),
        ("abs(%x)", (1, 8), (0, 8), "positive"),
    ],
)  # fmt: skip
def test_what_is_not_determined_is_an_error_at_its_node(body, old, new, said):
    with pytest.raises(RelayIdxError, match=said):
        resized(body, old, new)


def test_a_weight_follows_only_if_it_repeats_itself():
    module = relayidx.load(ROOT / "samples/cnn/model.relay")
    weight = module[12].operand("weight")
    offset = relayidx.replace(module, {12: f"add(%11, {weight})", weight: np.ones((4, 8, 8))})
    offset = relayidx.replace(offset, {"result": "%12"})
    assert relayidx.resize(offset, {"data": (1, 3, 6, 6)})[str(weight)].shape == (4, 6, 6)
    learned = relayidx.replace(offset, {str(weight): np.arange(256).reshape(4, 8, 8)})
    with pytest.raises(RelayIdxError, match="type conflict at %12"):
        relayidx.resize(learned, {"data": (1, 3, 6, 6)})


def test_it_says_if_the_batch_could_not_be_tested():
    new = resized("acme(%x)", (1, 8), (2, 8))
    assert any("the new batch was not tested" in note.message for note in new.notes)

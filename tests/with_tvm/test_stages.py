"""TVM builds the stages of a split, and chained they give its own outputs for the whole model."""

import numpy as np
import pytest
from support import ROOT, read

import relayidx

tvm = pytest.importorskip("tvm")
CNN = ROOT / "samples/cnn/model.relay"


def outputs(text, feed):
    mod = tvm.relay.fromtext(text)
    arguments = [feed[param.name_hint] for param in mod["main"].params]
    result = tvm.relay.create_executor("graph", mod).evaluate()(*arguments)
    return [each.numpy() for each in (result if isinstance(result, list) else [result])]


@pytest.mark.parametrize("at", [[3], [4, 12]])
def test_chained_stages(at):
    feed = dict(np.load(CNN.with_name("inputs.npz")))
    for stage in relayidx.debug.split(relayidx.load(CNN), *at):
        got = outputs(stage.text, feed)
        feed.update({f"in_{key}": got[slot] for key, slot in stage.slots.items()})
    np.testing.assert_allclose(got, outputs(read(CNN), feed), 1e-5, 1e-6)

"""Running an exported model in ONNX Runtime, and holding its tensors against ours."""

import numpy as np
import pytest

import relayidx
from relayidx import debug
from relayidx.ops import Fact, facts_of

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run_onnx(model, inputs):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    given = {each.name: np.asarray(inputs[each.name]) for each in session.get_inputs()}
    return dict(
        zip([each.name for each in session.get_outputs()], session.run(None, given), strict=True)
    )


def assert_same_values(module, inputs):
    """By the judge of `check`, and with the types that `evaluate` gives."""
    theirs = run_onnx(relayidx.to_onnx(module), inputs)
    ours = relayidx.evaluate(module, inputs).outputs
    text = module.astext(metadata=False)
    assert [(e.dtype, e.shape) for e in theirs.values()] == [(e.dtype, e.shape) for e in ours], text
    if Fact.LEAVES_GARBAGE in facts_of(module["result"].op):  # The judge leaves those out.
        for pair in zip(theirs.values(), ours, strict=True):
            np.testing.assert_allclose(*pair, 1e-5, 1e-6)
    elif not all(map(np.array_equal, theirs.values(), ours)):
        found = debug.check(debug.load_run(module, theirs), inputs)
        assert found.ok, f"{text}\n{found.report()}"

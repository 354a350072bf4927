"""The examples in the docstrings of ``relayidx.live``."""

import pytest
from examples import public_functions, run_docstring

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
live = pytest.importorskip("relayidx.live")


@pytest.mark.parametrize("function", public_functions(live), ids=lambda each: each.__name__)
def test_a_public_function_has_its_arguments_and_an_example(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mod = tvm.IRModule.from_expr(relay.negative(relay.abs(relay.var("x", shape=(2,)))))
    run_docstring(function, live=live, tvm=tvm, relay=relay, mod=relay.transform.InferType()(mod))

"""Slips in the arguments of evaluate, and in a user's own operators."""

import sys

import numpy as np
import pytest
from support import DATA, ROOT, main

import relayidx
from relayidx import LimitError, RelayIdxError, debug

REPORTED, CNN = DATA / "reported", ROOT / "samples/cnn/model.relay"


SMALL = main("  %0 = exp(%x);\n  %1 = abs(%0);\n  tanh(%1)", "%x: Tensor[(4, 8), float32]")


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.relay").write_text(SMALL)
    return tmp_path / "small.relay"


def fail_to_allocate(*_):
    raise MemoryError


def test_an_input_under_another_name_is_not_replaced():
    with pytest.raises(RelayIdxError, match="no input `x:0`, but its %x has that shape"):
        relayidx.evaluate(relayidx.parse(SMALL), {"x:0": np.ones((4, 8))}, random=0)
    run = relayidx.evaluate(relayidx.parse(SMALL), {"labels": np.ones(4)}, random=0)
    assert run.notes == ["the model has no input called labels"]


def test_one_reference_where_a_list_is_taken():
    m = relayidx.load(CNN)
    assert debug.tap(m, "12").slots == debug.tap(m, 12).slots == debug.tap(m, [12]).slots
    assert list(debug.extract(m, 14, start="12").new_inputs)[:1] == [12]
    assert list(relayidx.evaluate(m, random=0, keep="12")) == [12]


def test_a_path_where_a_module_is_taken():
    with pytest.raises(RelayIdxError, match="expected a Module, not str"):
        relayidx.evaluate(str(CNN))


def test_an_operator_that_works_in_place():
    buffer = np.zeros(1)
    relayidx.register_op("acme.double", evaluate=lambda arrays, _: arrays[0].__imul__(2))
    relayidx.register_op("acme.neg", evaluate=lambda arrays, _: np.negative(arrays[0], out=buffer))
    text = "%0 = acme.double(%x); %1 = acme.neg(%x); %2 = acme.neg(%0); (%x, %1, %2)"
    outputs = relayidx.evaluate(relayidx.parse(text), {"x": np.ones(1)}).outputs
    assert [each.item() for each in outputs] == [1, -1, -2]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda *_: None, RelayIdxError, "abs from your function is not an array"),
        (fail_to_allocate, LimitError, "out of memory at %1"),
    ],
)
def test_an_operator_without_a_value(function, error, message):
    relayidx.register_op("abs", evaluate=function)
    with pytest.raises(error, match=message):
        relayidx.evaluate(relayidx.parse(SMALL), random=0)


def test_a_plugin_imports_the_module_beside_it(small, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "vendor_math.py").write_text("NAME = 'found'")
    (tmp_path / "plugin.py").write_text("import vendor_math\nprint(vendor_math.NAME)")
    assert cli("args", small, 1, "--plugin", tmp_path / "plugin.py").out == "found\n0\n"

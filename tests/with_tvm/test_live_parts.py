"""Exact floats, the dumps of a log and their weights, on modules of a call or two."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import relayidx
from relayidx import RelayIdxError

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
live = pytest.importorskip("relayidx.live")
instruments, objects, run, weights = (
    import_module(f"relayidx.live.{name}") for name in ("instruments", "objects", "run", "weights")
)

X = relay.var("x", shape=(2,))
THIRD = 1 / 3


def module(body):
    return tvm.IRModule.from_expr(body)


def with_gain(body, gain):
    return relay.Function([X], body).with_attr("gain", tvm.tir.FloatImm("float64", gain))


@pytest.mark.parametrize(
    ("expr", "written"),
    [
        (X + relay.const(THIRD), "add(%x, 0.333333343f)"),
        (X + relay.const(0.5), "add(%x, 0.5f)"),
        (relay.clip(X, 0, 0.123457), "a_max=0.12345700f"),
        (X + relay.const(THIRD, "float64"), f"add(%x, {THIRD}f64)"),
        (X + relay.const(np.finfo("float32").max), "add(%x, 3.4028234663852886e+38f)"),
        (relay.clip(X, THIRD, 6), f"a_min={THIRD}f, a_max=6f"),
        (relay.clip(X, 1 + 1e-9, 1 + 2e-9), "a_min=1.000000001f, a_max=1.000000002f"),
        (relay.nn.leaky_relu(X, float(np.float32(0.1))), "alpha=0.1f"),
        (with_gain(relay.abs(X), THIRD), f"gain={THIRD}f64"),
        (with_gain(X + relay.const(np.ones(2, "float32")), THIRD), f"gain={THIRD}f64"),
        (relay.vision.multibox_prior(X, sizes=[THIRD]), "sizes=[0.3333333"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_float_is_printed_with_the_digits_that_it_needs(expr, written):
    assert written in live.exact_text(expr)


def test_an_object_of_tvm_that_is_no_program_is_refused():
    with pytest.raises(RelayIdxError, match="not ShapeTuple"):
        live.number(tvm.runtime.ShapeTuple([1]))


def test_a_function_becomes_the_main_one_and_a_module_keeps_its_attributes():
    mod = objects.as_module(function := relay.Function([X], X))
    assert mod["main"].same_as(function)
    assert live.stamp(mod.with_attr("mine", "kept")).attrs["mine"] == "kept"


def test_the_tensors_of_every_function_count_for_the_numbers():
    mod = relay.fromtext(
        '#[version = "0.0.5"]\ndef @a(%y: float32) -> float32 { %0 = exp(%y); abs(%0) }\n'
        "def @main(%x: float32) { %1 = @a(%x); abs(%1) }"
    )
    assert run._top_level_tensors(mod, live.number(mod).module) == [1]


def test_an_ordinary_array_goes_to_tvm_as_it_is():
    assert run._for_tvm(array := np.ones(2, "float32")) is array


def test_a_float8_goes_to_tvm_with_its_values():
    if not hasattr(tvm.DataTypeCode, "E4M3Float"):
        pytest.skip("this TVM has no float8")
    array = np.array([1, -0.5], pytest.importorskip("ml_dtypes").float8_e4m3fn)
    assert run._for_tvm(array).numpy().tolist() == [1, -0.5]


def test_the_users_instrument_still_decides_which_passes_run():
    no, yes = (SimpleNamespace(should_run=lambda *_, n=n: n) for n in (0, 1))
    answers = [instruments._Proxy(each).should_run(None, None) for each in (no, yes, object())]
    assert answers == [False, True, True]


def test_an_instrument_in_cpp_is_handed_on_as_it_is():
    context = tvm.transform.PassContext(instruments=[tvm.instrument.PassTimingInstrument()])
    handed_on = instruments._without_their_ends([*context.instruments])
    assert not any(isinstance(each, instruments._Proxy) for each in handed_on)


# The log

A, B, C = (module(op(X)) for op in (relay.abs, relay.exp, relay.sin))
TIR = tvm.IRModule()


def logged(path, events, **settings):
    """The dumps after events such as ``("+Pass", given)`` and ``("-Pass", result)``."""
    recorder = live.record(path, **settings)
    for event, mod in events:
        tell = recorder.run_before_pass if event[0] == "+" else recorder.run_after_pass
        tell(mod, SimpleNamespace(name=event[1:]))
    return relayidx.load_all(path)


@pytest.mark.parametrize(
    ("events", "dumps"),
    [
        ([("+P", A), ("-P", B)], "P:abs P:exp"),
        ([("+P", A), ("+Q", A), ("-Q", B), ("-P", B)], "P:abs Q:exp P:exp"),
        ([("+P", A), ("+Q", B), ("-Q", C), ("-P", C)], "P:abs Q:exp Q:sin P:sin"),
        ([("+P", A), ("+InferType", B), ("-InferType", B), ("+Q", B), ("-Q", C), ("-P", C)], "P:abs InferType:exp Q:exp Q:sin P:sin"),
        ([("+P", A), ("+Q", A), ("-Q", B), ("+R", B)], "P:abs Q:exp R:exp"),
        ([("+P", A), ("+Q", A), ("-Q", B), ("+R", B), ("-R", TIR), ("-P", TIR)], "P:abs Q:exp"),
    ],
    ids=["one", "nested", "work before a nested one", "helper", "unfinished", "lowered"],
)  # fmt: skip
def test_a_log_has_each_result_and_only_those_starts_that_are_new(events, dumps, tmp_path):
    found = logged(tmp_path / "log", events, weights=False)
    assert " ".join(f"{dump.title}:{dump['result'].op}" for dump in found) == dumps


def test_a_block_without_a_pass_is_an_error(tmp_path):
    with (
        pytest.raises(RelayIdxError, match="no pass of Relay or Relax ran"),
        live.record(tmp_path / "log"),
    ):
        pass
    with live.record(tmp_path / "log"):
        relay.transform.InferType()(A)


@pytest.mark.parametrize("size", [2, 2 * 1021 + 1], ids=["short", "longer than a row of words"])
def test_a_weight_that_a_pass_overwrites_in_place_is_stored_again(size, tmp_path):
    array = tvm.nd.array(np.zeros(size, "float32"))
    mod = module(relay.abs(relay.const(array)))

    def events():
        yield "+P", mod
        array.copyfrom(np.eye(1, size, dtype="float32")[0])
        yield "-P", mod

    dumps = logged(tmp_path / "log", events())
    assert [relayidx.evaluate(dump, {}).outputs[0].sum() for dump in dumps] == [0, 1]


def test_programs_that_tvm_prints_alike_keep_their_own_digits(tmp_path):
    before, after = (module(relay.clip(X, 0, 1 + n * 1e-7)) for n in (1, 2))
    dumps = logged(tmp_path / "log", [("+P", before), ("-P", after)])
    assert [dump["result"].attrs["a_max"] for dump in dumps] == [1 + 1e-7, 1 + 2e-7]


def test_the_metadata_of_attributes_is_found_without_printing_the_weights(tmp_path, monkeypatch):
    monkeypatch.delattr(weights.Storer, "_from_whole_text")
    mod = module(relay.split(X + relay.const(np.float32([3, 4])), 2).astuple())
    (dump,) = logged(tmp_path / "log", [("+P", mod)])
    assert dump["result"].attrs["indices_or_sections"] == 2


def test_the_whole_text_gives_the_metadata_if_no_outline_does(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_is_numbered_alike", lambda *_: False)
    (dump,) = logged(tmp_path / "log", [("+P", module(relay.abs(relay.const([-3, 4]))))])
    assert relayidx.evaluate(dump, {}).outputs[0].tolist() == [3, 4]


def test_only_calls_of_operators_with_attributes_stand_in_an_outline():
    calls = relay.clip(X, 0, 1), relay.abs(X), relay.Function([X], X)(X)
    assert [*map(weights._has_attributes, calls)] == [True, False, False]

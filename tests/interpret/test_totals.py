"""Totals across gaps, and the weights and calls that no operator accounts for."""

import pytest
from support import main

import relayidx

T = 'R.Tensor((4, 4), dtype="float32")'
RELAX = f"""@R.function
def main(x: {T}, w: {T}):
    a: {T} = R.matmul(x, w)
    b: {T} = R.exp(a)
    c: {T} = R.add(a, b)
    return c
"""
RELAY = main("%0 = abs(%x);\n%1 = exp(%0);\nadd(%0, %1)", "%x: Tensor[(4, 4), float32]")


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        (RELAX.replace(f"b: {T} = R.exp(a)", ""), "b is not shown"),
        (RELAX.replace("    b:", "    ...\n    b:"), "lines are left out at line 4"),
        (RELAX.replace("(a, b)", "(a, ...)"), "cut short"),
        (RELAX.replace("return c", ""), "stops before its result"),
        (RELAY.replace("%1 = exp(%0);", ""), "%1 is not shown"),
        (RELAX.replace("    b:", "    # 40 lines omitted\n    b:"), "lines are left out at line 4"),
        (RELAX.replace("    b:", "# ...\n    b:"), "lines are left out at line 4"),
        (RELAY.replace("%1 =", "...\n%1 ="), "lines are left out at line"),
        (RELAY.partition("add")[0], "stops before its result"),
    ],
)
def test_there_is_no_total_across_a_gap(text, gap):
    module = relayidx.parse(text)
    found = relayidx.summary(module)
    assert {found.calls, found.macs, found.weight_bytes, found.offloaded_calls} == {None}
    assert found.operators
    assert gap in " ".join(found.notes)
    assert "an unknown number of calls" in found.report()
    assert module.main.total_bytes() is None
    for ask in (module.schedule, module.main.plan):
        with pytest.raises(relayidx.RelayIdxError, match=gap):
            ask()


@pytest.mark.parametrize("name", ["a", "b"])
def test_the_pretty_form_keeps_a_gap(name):
    module = relayidx.parse(RELAX.replace(f"    {name}:", f"    ...\n    {name}:"))
    assert relayidx.summary(relayidx.parse(module.pretty())).calls is None


def test_a_gap_counts_only_in_a_function_that_runs():
    other = RELAX.replace("main", "other").replace("    b:", "    ...\n    b:")
    for text, calls in [(RELAX, 3), (RELAX.replace("R.exp(a)", "Module.other(a, a)"), None)]:
        for both in (text + other, other + text):
            lines = "".join(f"    {line}\n" for line in both.splitlines())
            module = relayidx.parse(f"@I.ir_module\nclass Module:\n{lines}")
            assert relayidx.summary(module).calls == calls
            assert (module.main.total_bytes() is None) == (calls is None)


@pytest.mark.parametrize("call", ["R.matmul(x, w)", "R.add(x, w)", "R.exp(x)"])
@pytest.mark.parametrize(("count", "nbytes"), [(0, 128), (1, 64), (2, 0)])
def test_num_input_says_which_inputs_are_weights(call, count, nbytes):
    text = RELAX.replace("    a:", f'    R.func_attr({{"num_input": {count}}})\n    a:')
    found = relayidx.summary(relayidx.parse(text.replace("R.matmul(x, w)", call)))
    assert (found.weight_bytes, found.notes) == (nbytes, [])


def test_a_kernel_counts_for_each_call():
    kernel = f"R.call_tir(Module.exp, (x,), out_sinfo={T})"
    text = RELAX.replace("R.matmul(x, w)", kernel).replace("R.exp(a)", kernel)
    found = relayidx.summary(relayidx.parse(text))
    assert (found.calls, found.macs, found.weight_bytes) == (3, None, None)
    assert found.operators[0] == relayidx.OperatorCount("exp", ("float32",) * 2, 2, None, None, 0)


def test_a_constant_that_is_only_returned_is_a_weight():
    relay = main("(%x, meta[relay.Constant][0] /* ty=Tensor[(4, 4), float32] */)")
    relax = RELAX.replace("return c", 'return (c, metadata["relax.expr.Constant"][0])')
    typed = relax.replace("return (", f"d: R.Tuple({T}, {T}) = (") + "    return d"
    found = [relayidx.summary(relayidx.parse(e)).weight_bytes for e in (relay, relax, typed)]
    assert found == [64, None, 64]

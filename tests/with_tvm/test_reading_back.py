"""TVM reads the pretty form as the same program, and counts as summary does."""

import pytest
from makers import MAKERS, Maker, relay, tvm
from support import printed

import relayidx


@pytest.mark.parametrize("op", sorted(MAKERS))
def test_tvm_reads_the_pretty_form_wherever_it_reads_the_original(op):
    text = tvm.IRModule.from_expr(MAKERS[op](op, Maker(0))).astext()
    module = relayidx.parse(text)
    pretty = module.pretty(width=60, metadata=True)
    assert not relayidx.diff(module, relayidx.parse(pretty))
    try:
        original = relay.fromtext(text)
    except (tvm.TVMError, AttributeError):
        return
    tvm.ir.assert_structural_equal(relay.fromtext(pretty)["main"], original["main"])


def test_summary_counts_as_tvm_does():
    text = '#[version = "0.0.5"]\n' + printed("models/inception_v3")
    mod, found = relay.fromtext(text), relayidx.summary(relayidx.parse(text))
    assert found.macs == relay.analysis.get_total_mac_number(mod["main"])
    counts = {str(op): int(count) for op, count in relay.analysis.list_op_freqs(mod).items()}
    assert {row.op: row.count for row in found.operators} == counts

"""summary. tests/with_tvm/test_reading_back.py holds its counts against TVM's."""

import json

import pytest
from support import ROOT, main, printed

import relayidx

TENSORS = "%x: Tensor[(2, 8), int8], %w: Tensor[(8, 8), int8]"


def test_a_function_counts_for_each_call_and_its_weight_once():
    inner = f'def @npu({TENSORS}, Compiler="npu") {{ nn.dense(%x, %w) }}\n'
    body = "%0 = @npu(%x, %w); %1 = @npu(%0, %w); %2 = nn.dense(%1, %w); abs(%2)"
    found = relayidx.summary(relayidx.parse(inner.replace("%x", "%a").replace("%w", "%b") + main(body, TENSORS)))  # fmt: skip
    assert found.operators[0] == relayidx.OperatorCount("nn.dense", ("int8",) * 2, 3, 384, 64, 2)
    assert (found.calls, found.macs, found.weight_bytes, found.notes) == (4, 384, 64, [])
    assert (found.offloaded_calls, found.offloaded_macs) == (0.5, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (main("acme.conv(%x, %w)", TENSORS), "do not know the work of acme.conv"),
        (main("nn.dense(%x, %w)", TENSORS.replace("(2,", "(?,")), "too open"),
        (main("@elsewhere(%x)"), "could not see what runs in result"),
        (main("abs(meta[relay.Constant][0])"), "do not know the size of"),
        (printed("language/while_loop"), "one turn of the loop"),
        (printed("language/while_loop"), "every branch"),
    ],
)
def test_it_says_what_it_could_not_count(text, said, cli):
    outcome = cli("summary", "-", stdin=text)
    assert said in outcome.err
    assert "see the notes" in outcome.out


def test_json(cli):
    found = json.loads(cli("summary", ROOT / "samples/partitioned.relay", "--json").out)
    assert (found["macs"], found["weight_bytes"]) == (6 * 8 + 4 * 6, 6 * 8 + 4 * 6 + 4 * (6 + 4))
    assert found["operators"][0]["dtypes"] == ["int8", "int32"]

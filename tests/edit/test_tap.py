"""tap and extract. tests/with_tvm/test_live.py runs what they write."""

import json

import pytest
from support import DATA, YOLO, main, printed

import relayidx
from relayidx import RelayIdxError, debug

CNN = DATA / "runs/branched_cnn"


def test_tap_keeps_the_numbers_and_counts_tuples():
    model = relayidx.load(CNN / "model.relay")
    tapped = debug.tap(model, [12, 4])
    assert tapped.slots == {4: 2, 12: 4}
    again = relayidx.parse(tapped.text)
    assert [port.index for port in again.outputs] == [25, 26, 4, 4, 12]
    assert all(again.args_of(index) == model.args_of(index) for index in model.indices)


def test_tap_command(cli, snapshot):
    assert (
        str(
            cli(
                "tap",
                "-",
                "%1",
                stdin=main(
                    "%0 = exp(%in.1);\n%1 = add(%0, meta[relay.Constant][3] /* ty=float32 */);\nlog(%1)",
                    "%in.1: float32",
                ),
            )
        )
        == snapshot
    )


@pytest.mark.parametrize(
    ("job", "why"),
    [
        (
            lambda: debug.tap(
                relayidx.parse("def @f(%y) { %0 = abs(%y); exp(%0) }" + main("@f(@f(%x))")), [0]
            ),
            "%0 is inside the function @f, where it may run many times",
        ),
        (
            lambda: debug.extract(relayidx.parse(main("%0 = fn (%y) { add(%y, %x) }; %0(%x)")), 0),
            "%0 is no model of its own, since it uses %x",
        ),
        (
            lambda: debug.tap(relayidx.parse(printed("language/while_loop")), [1]),
            "%1 is inside the if",
        ),
        (lambda: debug.tap(relayidx.load(CNN / "fused.relay"), [8]), "%8 is a function"),
        (
            lambda: debug.tap(
                relayidx.parse(
                    main("%0 = split(%x, indices_or_sections=meta[runtime.BoxInt][0]); %0.1")
                ),
                [0],
            ),
            r"needs meta\[runtime.BoxInt\]\[0\]",
        ),
        (lambda: debug.tap(relayidx.parse("%1 = exp(%0);\nlog(%1)"), [1]), "%0 is mentioned"),
        (lambda: debug.extract(relayidx.load(YOLO), 4, start=[5]), "%4 is not computed from %5"),
    ],
)
def test_refusals(job, why):
    with pytest.raises(RelayIdxError, match=why):
        job()


def test_an_edit_gives_a_module_and_a_map_of_the_nodes():
    model = relayidx.load(CNN / "model.relay")
    part = debug.extract(model, 14, start=[11])
    assert part.module.astext() == part.text
    assert part.nodes[model[12]] is part.module[12]
    assert part.nodes[model[11]] is part.module.main.params[0]
    assert part.nodes[model[14]] is part.module.main.result
    assert model[0] not in part.nodes
    assert json.loads(json.dumps(part.to_dict()))["slots"] == {"14": 0}


def test_a_weight_can_become_an_input():
    model = relayidx.load(CNN / "model.relay")
    part = debug.extract(model, 0, start=[model[0].operand("weight")])
    assert part.module["result"].operands == part.module.main.params


def test_a_conflict_leaves_the_rest_to_tap(cli):
    body = "%0 = abs(%x); %1 = reshape(%0, newshape=[3]); %2 = exp(%0); (%1, %2)"
    told = cli("tap", "-", "--all", stdin=main(body, "%x: Tensor[(2), float32]")).err
    assert "output 2 is %0, output 3 is %2" in told
    assert "type conflict at %1" in told

"""Everything that TVM prints: the answers, the round trip and the numbering."""

import random
import re

from hypothesis import given
from hypothesis import strategies as st
from support import DATA, PRINTED, answers, each, printed, read, truth

import relayidx

SMALL = [path for path in PRINTED if path.stat().st_size < 5000]


@each("path", PRINTED)
def test_answers_are_those_of_tvms_objects(path):
    bindings = {int(index): facts for index, facts in truth(path)["bindings"].items()}
    module = relayidx.load(path)
    assert module.indices == sorted(bindings)
    for index, facts in bindings.items():
        node = module[index]
        assert node.kind == facts["kind"]
        assert [o if isinstance(o, int) else None for o in module.operands_of(index)] == facts[
            "operands"
        ]
        assert node.args == [o for o in facts["operands"] if o is not None]
        assert node.callee == facts.get("callee")
        assert node.op == facts.get("op", node.op)
        assert node.users == [
            user
            for user, of in sorted(bindings.items())
            if index in (*of["operands"], of.get("callee"))
        ]
        if "type" in facts and path.parent.name != "untyped":
            assert str(node.type) == facts["type"]


@each("path", PRINTED)
def test_printing_and_renumbering_give_tvms_bytes(path):
    module = relayidx.load(path, strict=True)
    assert module.astext() == read(path)
    assert module.renumber().astext() == read(path)
    if path.with_suffix(".scrambled").exists():
        assert relayidx.load(path.with_suffix(".scrambled")).renumber().astext() == read(path)


@given(st.sampled_from(SMALL), st.integers())
def test_renumbering_ignores_labels_and_line_order(path, seed):
    rng = random.Random(seed)
    labels = rng.sample(range(10_000), 1000)
    lines = re.sub(r"%(\d+)", lambda m: f"%{labels[int(m[1])]}", read(path)).split("\n")
    for _ in range(200):
        at = rng.randrange(len(lines) - 1)
        if all(re.fullmatch(r" *%\d+ = .*;", line) for line in lines[at : at + 2]):
            lines[at : at + 2] = lines[at + 1], lines[at]
    assert relayidx.parse("\n".join(lines)).renumber().astext() == read(path)


@given(st.sampled_from(SMALL), st.sampled_from(["tvm", "postorder"]), st.booleans(), st.booleans())
def test_print_then_parse_is_the_identity(path, order, spans, metadata):
    module = relayidx.load(path).renumber(order)
    text = module.astext(spans=spans, metadata=metadata)
    again = relayidx.parse(text)
    assert again.astext() == text
    assert answers(again) == answers(module)


def test_dropping_types_gives_the_lines_that_tvm_prints_without_them():
    typed = relayidx.parse(printed("language/spans")).astext(types=False)
    assert typed.splitlines()[1:] == printed("language/spans_untyped").splitlines()[2:]


def test_dropping_metadata_says_so_as_tvm_does():
    text = relayidx.parse(printed("models/qnn_metadata")).astext(metadata=False)
    assert text == printed("models/qnn_constants")


@each("path", sorted(DATA.glob("forks/*/*.relay")))
def test_text_of_forks(path):
    module, order = relayidx.load(path, strict=True), "tvm-0.8" if "hhb" in str(path) else "tvm"
    bindings = truth(path)["bindings"]
    assert module.astext() == read(path)
    assert {i: [o.index for o in module[i].operands] for i in bindings} == {
        i: b["operands"] for i, b in bindings.items()
    }
    if path.with_suffix(".scrambled").exists():
        assert relayidx.load(path.with_suffix(".scrambled")).renumber(order).astext() == read(path)

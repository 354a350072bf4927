"""The pretty form: the same program, within its width, and excerpts that can be read back."""

import re
import sys

import pytest
from support import DATA, HOSTILE, PRINTED, ROOT, YOLO, each, main, printed

import relayidx
from relayidx import RelayIdxError

PASTED = sorted(DATA.glob("pasted/*.txt"))


def wiring(module):
    return [(n.index, n.kind, n.op, n.field, n.dependencies and n.users) for n in module]


@each("path", PRINTED)
def test_it_is_the_same_program_and_fits(path):
    module = relayidx.load(path)
    text = module.pretty(width=70)
    again = relayidx.parse(text, strict=True)
    assert wiring(again) == wiring(module)
    assert [again.operands_of(node.index) for node in module] == [*map(module.operands_of, module)]
    if "primfn" not in text:  # TIR stays as it is.
        too_long = (line for line in text.splitlines() if len(line) > 70)
        assert [line for line in too_long if max(map(len, line.split())) < 35] == []


@each("path", PASTED)
def test_pasted_text_keeps_its_numbers(path):
    for module in relayidx.load_all(path):
        assert relayidx.parse(module.pretty()).indices == module.indices


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("samples/partitioned.relay", {"width": 80}),
        ("samples/partitioned.relay", {"fold": True}),
        ("samples/cnn/model.relay", {"width": 120}),
        ("samples/tiny_yolo.relay", {"around": 13, "depth": 1}),
        ("tests/data/printed/language/while_loop.relay", {"width": 80}),
        ("tests/data/printed/language/adt.relay", {"width": 80}),
        ("tests/data/runs/branched_cnn/fused_spans.relay", {"around": 13, "depth": 1}),
    ],
)
def test_how_it_looks(name, options, snapshot):
    assert relayidx.load(ROOT / name).pretty(**options) == snapshot


def test_weights_keep_their_types_and_with_metadata_their_values():
    module = relayidx.load(ROOT / "samples/cnn/model.relay")
    bare, whole = (relayidx.parse(module.pretty(metadata=each)) for each in (False, True))
    assert [node.type for node in relayidx.infer_types(bare)] == [node.type for node in module]
    assert not relayidx.diff(module, whole)


def test_only_attributes_at_their_default_go():
    body = '%0 = nn.dense(%x, %x, units=None); %1 = nn.softmax(%0, axis=-1); %2 = nn.softmax(%1, axis=0); acme.op(%2, axis=None)'  # fmt: skip
    lines = relayidx.parse(main(body)).pretty().splitlines()[1:-1]
    assert "".join(lines) == "  %0 = nn.dense(%x, %x, units=None);  %1 = nn.softmax(%0);  %2 = nn.softmax(%1, axis=0);  acme.op(%2, axis=None)"  # fmt: skip


def test_types_are_inferred_and_those_that_users_wrote_stay():
    text = relayidx.parse(main("let %y: Tensor[(2), int8] = abs(%x); negative(%y)", "%x")).pretty()
    assert "let %y: Tensor[(2), int8] = abs(%x);" in text
    assert text.count("// i8[2]") == 2


def test_a_layers_name_stands_once_and_stays_a_comment():
    text = main("%0 = abs(%x) /* span=ty=a b:0:0 */; exp(%0) /* span=ty=a b:0:0 */")
    assert relayidx.parse(text).pretty().count("ty=a b") == 1
    for module in map(relayidx.parse, (text, HOSTILE)):
        assert wiring(relayidx.parse(module.pretty(), strict=True)) == wiring(module)


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"around": 13, "depth": 0}, [13]),
        ({"around": 13, "depth": 2}, [3, 4, 11, 12, 13, 14, 15]),
        ({"function": "*main_0"}, [18, 19, 20]),
        ({"fold": True}, list(range(18))),
    ],
)
def test_an_excerpt_is_read_back(options, indices):
    text = relayidx.load(YOLO).pretty(**options)
    assert "..." in text
    assert relayidx.parse(text).indices == indices


def test_a_layer_is_an_excerpt_too(cli):
    module = relayidx.parse(printed("language/spans"))
    span = module[0].span
    kept = [node.index for node in module if node.span == span]
    assert relayidx.parse(module.pretty(span=span)).indices == kept
    with pytest.raises(RelayIdxError, match="no node"):
        module.pretty(span="absent")
    assert "at least 40" in cli("pretty", YOLO, "--width", 9, status=2).err


def test_a_terminal_gets_the_pretty_form_in_colour_and_its_width(cli, monkeypatch):
    words = ("show", "samples/cnn/model.relay", 12)
    assert "/* ty=" in cli(*words).out
    assert "// f32[1,4,8,8]" in cli(*words, "--pretty").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "72")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")
    assert 60 < max(map(len, cli(*words).out.splitlines())) <= 72
    monkeypatch.delenv("NO_COLOR")
    assert "\x1b[36m%12" in cli(*words).out
    assert "\x1b[90m// f32" in cli(*words).out


def test_a_match_without_cases_is_quoted_on_one_line():
    module = relayidx.parse("def @main(%t) { match (%t) { } }")
    assert "match (%t) { ... }" in relayidx.show(module["result"], width=80)


IMPORTED = (DATA / "profiles/int8/model.relay").read_text()
PRELUDE = IMPORTED[: IMPORTED.index("def @")]  # The 12 types that PyTorch's importer leaves.
PLAIN = main("abs(%x)")


@pytest.mark.parametrize(
    ("text", "shown", "hidden"),
    [
        (PRELUDE + main("nn.dense(%x, %x, units=None)"), "@main", 12),
        (PRELUDE + "type Storage {\n  \n}\n" + PLAIN, "@main", 13),
        (PRELUDE + main("(%x, None)"), "Option @main", 11),
        (PRELUDE + main("abs(%List)", "%List"), "@main", 12),
        (PRELUDE + main("match (%x) { Rose(%a, _) => %a }"), "List Tree @main", 10),
        (PRELUDE + main("%t", "%t: tensor_int8_t[]"), "tensor_int8_t @main", 11),
        (PRELUDE + "def @sum(%v) { Some(%v) }\n" + PLAIN, "Option @sum @main", 11),
        (PRELUDE + "def @decode(%v) { %v }\n", "@decode", 12),
        (PRELUDE + "type Mine { Many(List[int8]) }\n" + PLAIN, "List Mine @main", 11),
        (PRELUDE.replace("  None,", "  None, Both(A, A),") + PLAIN, "Option @main", 11),
        (PRELUDE.replace("0_int8(int8)", "0_int8(bool)") + PLAIN, "tensor_int8_t @main", 11),
        (PRELUDE.replace("type Option", "// Mine\ntype Option") + PLAIN, "Option @main", 11),
        ("// Ours\n" + PRELUDE + "// Mine\n" + PLAIN, "@main", 12),
    ],
    ids=range(13),
)
def test_only_unused_types_of_the_prelude_are_left_out(text, shown, hidden):
    pretty = relayidx.parse(text).pretty()
    assert re.findall(r"(?m)^(?:type|def) (@?\w+)", pretty) == shown.split()
    assert pretty.endswith(f"\n// Not shown: {hidden} unused types of TVM's Prelude.\n")
    assert pretty.count("Mine") == text.count("Mine")
    assert relayidx.parse(pretty, strict=True).pretty() == pretty


def test_a_text_that_ends_before_its_functions_keeps_its_types():
    assert relayidx.parse(PRELUDE).pretty().count("\ntype ") == 12

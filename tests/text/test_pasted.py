"""Text as people paste and save it gives the answers of the clean text, and says what was done."""

import pytest
from damage import FORMS, STAGES
from hypothesis import assume, given
from hypothesis import strategies as st
from support import DATA, PRINTED, answers, each, main, printed, read, truth

import relayidx
from relayidx.text import repairs

EXPECTED = truth(DATA / "pasted/expected")
SMALL = [p for p in PRINTED if 600 < p.stat().st_size < 4000 and "%2 = " in read(p)]
# A name with a space in it cannot be told from a wrapped line.
SMALL = [path for path in SMALL if path.stem != "names_odd"]


@each("path", sorted(DATA.glob("pasted/*.txt")))
def test_forms_seen_in_public(path):
    expected = EXPECTED[path.name]
    modules = relayidx.load_all(path)
    assert len(modules) == expected.get("dumps", 1)
    for module in modules:
        for each_reading in (module, relayidx.parse(module.astext())):
            assert {ref: each_reading.operands_of(ref) for ref in expected["args"]} == expected[
                "args"
            ]
            assert (each_reading.outputs and len(each_reading.outputs)) == expected["outputs"]


@given(st.sampled_from(SMALL), st.tuples(*(st.sampled_from([None, *stage]) for stage in STAGES)))
def test_no_mix_of_damage_changes_an_answer(path, forms):
    # A terminal neither counts colour codes nor gets lines that are wrapped already.
    assume("terminal wrap" not in forms or {"word wrap", "colour"}.isdisjoint(forms))
    clean = text = read(path)
    for name in filter(None, forms):
        text = FORMS[name](text)
    module, expected = relayidx.parse(text), relayidx.parse(clean)
    assert answers(module) == answers(expected)
    assert module.outputs == expected.outputs


@pytest.mark.slow
@pytest.mark.parametrize("name", ["models/qnn_constants", "language/adt", "language/while_loop"])
def test_text_cut_anywhere_gives_no_wrong_answer(name):
    text = printed(name)
    whole = relayidx.parse(text)
    for end in range(text.index("%0 = ") + 5, len(text)):
        module = relayidx.parse(text[:end])
        assert set(module.indices) <= set(whole.indices)
        for index in module.indices:
            try:
                assert module.args_of(index) == whole.args_of(index), text[:end]
            except relayidx.RelayIdxError as error:
                assert "cut short" in str(error)


def test_clean_text_never_reaches_the_repairs(monkeypatch):
    monkeypatch.delattr(repairs, "repair")
    assert all(relayidx.load(path).notes == [] for path in PRINTED)


ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "cp1252",
    *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")),
]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", [str, FORMS["colour"]])
def test_encodings_of_a_short_text(encoding, form):
    text = form(main("%0 = exp(%größe);\n%1 = add(%0, %größe);\nabs(%1)", "%größe"))
    module = relayidx.parse(text.encode(encoding))
    assert module.operands_of(1) == [0, "%größe"]
    assert any("not valid Unicode" in note.message for note in module.notes) == (
        encoding == "cp1252"
    )


def test_bytes_that_windows_1252_lacks_keep_names_apart():
    assert len(relayidx.parse(b"fn (%a\x81, %a\x8d) { add(%a\x81, %a\x8d) }").inputs) == 2


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, line_end, tmp_path):
    for name in ("language/names_odd", "models/qnn_metadata"):
        (tmp_path / "m").write_bytes(printed(name).replace("\n", line_end).encode(encoding))
        assert relayidx.load(tmp_path / "m").astext() == printed(name)


def test_every_repair_is_noted_at_the_users_line():
    module = relayidx.parse(
        "Hello\n> %1 = exp(%0) / ty=int8 /\n> %2 = add(%1, ...\n> %3 = log(%2);"
    )
    assert [(note.line, note.message) for note in module.notes] == [
        (1, "skipped `Hello`"),
        (2, "removed line prefixes (to line 4)"),
        (2, "mended comments"),
        (2, "added missing semicolons (to line 3)"),
        (2, "%0 is mentioned but not shown"),
        (3, "the statement is cut off"),
        (3, "operands are left out here"),
    ]
    assert module[3].line == 4


def test_strict_makes_a_note_an_error():
    with pytest.raises(relayidx.ParseError, match="strict mode: %12 is mentioned") as caught:
        relayidx.parse("\n%13 = @fn(%12)", strict=True)
    assert caught.value.line == 2


def test_an_error_points_into_the_users_file():
    text = 'See:\n  "> %0 = cast(%x, dtype=\\"int8\\");\\n",\n  "> %1 = add(%0, $);\\n"'
    with pytest.raises(relayidx.ParseError) as caught:
        relayidx.parse(text)
    assert text.split("\n")[caught.value.line - 1][caught.value.column - 1] == "$"


def test_a_cut_list_is_unknown_until_its_first_attribute():
    module = relayidx.parse("%2 = add(%1, %1...\n%3 = f(%2, axis=[1, ...\n%4 = f(%3, a=1, …);")
    assert (module.args_of(3), module.args_of(4)) == ([2], [3])
    assert "%2 = add(%1, ...);" in module.astext()
    for ask in (module.args_of, module.operands_of):
        with pytest.raises(relayidx.RelayIdxError, match="cut short"):
            ask(2)


@pytest.mark.parametrize(
    "line",
    [
        "%1 = add(%0, $$ %x);",
        "%1 add(%0);",
        "%1 = add(%0));",
        "%1 = add(%0,",
        "% 1 = exp(%0);",
        "%1 = exp(%0) log(%0);",
        "%1 = ;",
    ],
)
@pytest.mark.parametrize("wrap", [main, "Look:\n{}".format])
def test_a_damaged_binding_is_never_skipped(line, wrap):
    with pytest.raises(relayidx.ParseError) as caught:
        relayidx.parse(wrap(f"%0 = exp(%x);\n{line}\n%2 = log(%0);\n%2"))
    assert caught.value.line == 3


def test_a_commented_binding_beside_live_code_stays_a_comment():
    module = relayidx.parse(
        "Look:\n%0 = exp(%x);\n// %1 = old(%0);\n// %2 = old(%0);\n%1 = log(%x);"
    )
    assert (module.indices, module.args_of(1)) == ([0, 1], [])


@pytest.mark.parametrize(
    "text",
    [
        "Why does `%13 = @fn(%12, %4)` print like that?",
        "I get %13 = @fn(%12, %4); and then it crashes.",
        "%3, %w) /* ty=int8 */;\n  %13 = @fn(%12, %4);\n  abs(%13)\n}",
        "def @main(%x, ...) {\n  ... (12 lines) ...\n  %13 = @fn(%12, %4);\n[10:01] WARNING: odd\n  %13\n}",
        "fn (%x) {\n  %13 = @fn(%12, %4) Check failed\n  [bt] (0) lib.so(Solve()+0x4f) [0x7f]\n; ;\n  abs(%13) cannot unify; \n}",
    ],
)
def test_questions_and_error_reports(text):
    assert relayidx.parse(text).args_of(13) == [12, 4]


def test_a_diff_is_not_taken_for_one_program():
    text = "  %0 = exp(%x);\n- %1 = log(%0);\n- %2 = abs(%1);\n+ %2 = abs(%0);\n+ %3 = abs(%2);"
    with pytest.raises(relayidx.ParseError, match="diff of two programs"):
        relayidx.parse(text)


def test_tvm_0_5_numbers_constants_and_results():
    module = relayidx.parse(
        "fn (%x: Tensor[(6,), float32]) {\n  %0 = meta.relay.Constant(id=0) # ty=Tensor[(6,), float32]\n"
        "  %1 = add(%x, %0) # ty=Tensor[(6,), float32]\n  %1\n}"
    )
    assert (module[0].kind, module[0].type.shape, module.args_of(1)) == ("constant", (6,), [0])
    assert module["result"] == module[1]


class TestLogs:
    NAMES = (
        "models/qnn_metadata",
        "models/mlp",
        "models/qnn_free_vars",
        "language/with_tir_function",
        "models/qnn_function",
        "models/detector_metadata",
    )
    LOG = "".join(f"After pass {n}:\n{printed(name)}\n" for n, name in enumerate(NAMES))

    def test_each_dump_is_whole(self):
        texts = [module.astext().rstrip() for module in relayidx.parse_all(self.LOG)]
        assert texts == [printed(name).rstrip() for name in self.NAMES]

    def test_none_is_picked_silently(self):
        with pytest.raises(relayidx.RelayIdxError, match=r"6 dumps.*\n  0: line 2  After pass 0"):
            relayidx.parse(self.LOG)

    def test_nth_counts_as_a_list_does(self):
        assert relayidx.parse(self.LOG, nth=1).astext() == printed("models/mlp")
        assert relayidx.parse(self.LOG, nth=-1).astext() == printed(self.NAMES[-1])
        with pytest.raises(relayidx.RelayIdxError, match="no dump 6"):
            relayidx.parse(self.LOG, nth=6)

    @pytest.mark.parametrize(
        "text",
        [
            "%0 = exp(%x);\nlog(%0)\n%0 = abs(%x);\nlog(%0)",
            "%0 = exp(%x);\nand later\n%0 = abs(%x);",
            main("%0 = exp(%x);\nlog(%0)") + main("%0 = abs(%x);\nlog(%0)"),
            "def @main(%x) {\n%0 = exp(%x);\n" + main("%0 = abs(%x);\nlog(%0)"),
        ],
    )
    def test_where_a_dump_starts(self, text):
        assert [module[0].op for module in relayidx.parse_all(text)] == ["exp", "abs"]

    def test_a_bad_dump_does_not_hide_the_others(self):
        assert relayidx.parse(main("exp($)") + main("%0 = abs(%x);\n%0"), nth=1)[0].op == "abs"


@pytest.mark.parametrize("form", ["logger", "mail", "cat -n"])
def test_a_long_run_of_prefixed_lines_keeps_its_places(form):
    clean = relayidx.parse(printed("models/mobilenet"))
    module = relayidx.parse(FORMS[form](clean.astext()))
    assert [(node.text, node.line) for node in module] == [(node.text, node.line) for node in clean]

"""The language beyond what TVM 0.19 prints, and the short cuts against the fine rules."""

import re
from concurrent.futures import ThreadPoolExecutor

import lark
import pytest
from mutations import mutants
from support import PRINTED, answers, each, main, read

import relayidx
from relayidx.graph.flow import shown_operands
from relayidx.graph.module import Module
from relayidx.graph.node import Graph
from relayidx.text import parser
from relayidx.text.builder import Builder
from relayidx.text.listing import Listing
from relayidx.text.source import Source


def reading(text, short_cuts):
    source = Source(text.partition("\n#[metadata]")[0])
    try:
        program, numbering, notes = parser.parse_dump(source, short_cuts=short_cuts)
    except relayidx.RelayIdxError as error:
        return error
    module = Module(Graph(Listing(program, numbering, source, None, notes)))
    wiring = {
        node.index: (node.line, [each.key for each in shown_operands(node)]) for node in module
    }
    return module.astext(), wiring, notes


@each("path", PRINTED)
def test_short_cuts_agree_with_the_fine_rules(path):
    assert reading(read(path), True) == reading(read(path), False)


def test_short_cuts_agree_on_damaged_text():
    for text in mutants(seed=1, count=400):
        short, fine = reading(text, True), reading(text, False)
        if isinstance(short, Exception) and isinstance(fine, Exception):
            # A short cut reads ahead, so of two faults it may meet the later one first.
            assert short.line == fine.line or "bound twice" in str(fine), text
        else:
            assert short == fine, text


def test_short_cuts_are_taken(monkeypatch):
    monkeypatch.setattr(Builder, "_call", None)
    text = main("%0 = exp(%x);\nlog(%0)")
    assert reading(text, False)[1] == {0: (2, ["%x"])}
    with pytest.raises(TypeError):
        reading(text, True)


def test_the_grammar_has_no_conflicts():
    text = parser.read_grammar("relay.lark")
    built = lark.Lark(text, parser="lalr", lexer=parser.Scanner, strict=True, start="dump")
    assert built.rules


@pytest.mark.parametrize(
    ("written", "as_tvm"),
    [
        ("%x + %x * 2f - 1f", "%0 = multiply(%x, 2f); %1 = add(%x, %0); subtract(%1, 1f)"),
        ("%x-1", "subtract(%x, 1)"),
        ("%x/2 <= %x == True", "%0 = divide(%x, 2); %1 = less_equal(%0, %x); equal(%1, True)"),
        ("(%x + 1) * -2", "%0 = add(%x, 1); multiply(%0, -2)"),
        ("exp(%x.0.1)", "%0 = %x.0; %1 = %0.1; exp(%1)"),
        ("split(%x, n = 2).1", "%0 = split(%x, n=2); %0.1"),
        (
            "%0 = ref(%x); %1 = %0^; (%0 := %1)",
            "%0 = ref(%x); %1 = ref_read(%0); ref_write(%0, %1)",
        ),
        ("%0 = if(%x) {1} else {2}; %0", "if (%x) { 1 } else { 2 }"),
        (
            "if (%x) {1} else if (%x) {2} else {3}",
            "if (%x) { 1 } else { if (%x) { 2 } else { 3 } }",
        ),
        ("ref_write(%x, 1); ref_read(%x)", "let %v = ref_write(%x, 1); ref_read(%x)"),
        ("exp(%x);", "exp(%x)"),
        ("let %x=exp(%x); log(%x)", "let %x1 = exp(%x); log(%x1)"),
        ("%0 = exp(%x); let %x = 1; (%x, %0)", "let %x1 = 1; %0 = exp(%x); (%x1, %0)"),
        ("fn(%y:int32){%y}(%x)", "%0 = fn (%y: int32) { %y }; %0(%x)"),
        ("%0 = %x; %1 = 2f; %2 = add(%0, %1); %2", "add(%x, 2f)"),
        ("match (%x) { A(%h, _) => %h, B => 0 }", "match (%x) { A(%h, _) => { %h }, B => { 0 }, }"),
        ("// a\n/* b /* c */ */ exp( # d\n%x,)", "exp(%x)"),
        ("acme::op(%x, a=(1,2), b={'k':(bool)1})", "acme::op(%x, a=(1, 2), b={'k': (bool)1})"),
    ],
)
def test_hand_written(written, as_tvm):
    text = relayidx.parse(main(written), strict=True).renumber().astext(comments=False)
    assert re.sub(r"\s+", " ", text) == f"def @main(%x) {{ {as_tvm} }} "


@pytest.mark.parametrize(
    "name",
    ["a b", "a,b", "f(x)", "input (1)", "a;b", "a/b:0", "in[0][1]", "x-1", "a*b", "a%b", "é"],
)
@pytest.mark.parametrize("annotation", ["", ": Tensor[(2), int8]"])
def test_raw_names(name, annotation):
    text = main(
        f"  %0 = add(%v{name}, %va);\n  add(%0, %v{name})", f"%va{annotation}, %v{name}{annotation}"
    )
    module = relayidx.parse(text, strict=True)
    assert module.operands_of(0) == [f"%v{name}", "%va"]
    assert module.astext() == text


def test_a_name_that_is_also_a_projection_is_noted_only_where_it_is_ambiguous():
    ambiguous = relayidx.parse(main("%p.0", "%p: (int8,), %p.0: int8"))
    assert "%p.0 is a variable and a tuple's field" in ambiguous.notes[0].message
    assert relayidx.parse(main("%p.0", "%p: int8, %p.0: int8"), strict=True)["result"].kind == "var"


def test_a_bracket_on_the_next_line_is_not_a_call():
    module = relayidx.parse("%4 = exp(%x)\n%5 = log(%4)\n(%4, %4)")
    assert (module.args_of(5), module.args_of("result")) == ([4], [4, 4])


def test_threads_do_not_share_a_parse():
    texts = [read(path) for path in PRINTED[:40]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: relayidx.parse(text).astext(), texts)) == texts


@pytest.mark.parametrize("cache", ["kept", "damaged", "unwritable"])
def test_the_table_cache_never_changes_an_answer(cache, tmp_path, monkeypatch):
    text = read(PRINTED[1])
    expected = answers(relayidx.parse(text))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if cache == "unwritable":
        (tmp_path / "relayidx").write_text("a file in the folder's place")
    parser._parser.cache_clear()
    relayidx.parse(text)
    if cache == "damaged":
        next(tmp_path.glob("relayidx/*.cache")).write_text("cut sho")
    parser._parser.cache_clear()
    assert answers(relayidx.parse(text)) == expected
    assert (parser._parser().source_path == "<deserialized>") == (cache == "kept")

"""Every name on a page leads to the node that it names, in the file that it belongs to."""

import html
import json
import re

import numpy as np
import pytest
from support import DATA, ROOT, main

import relayidx
from relayidx import debug
from relayidx.graph import flow
from relayidx.graph.module import graph_of
from relayidx.pretty import blocks
from relayidx.text.highlight import tokens
from relayidx.view.dot import as_dot
from relayidx.view.overlays import Overlay
from relayidx.view.picture import Picture
from relayidx.view.wiring import value_of

X = "%x: Tensor[(4), float32]"
T = 'R.Tensor((4,), dtype="float32")'
OLD = main("%0 = exp(%x); %1 = sin(%0); %2 = tanh(%1); abs(%2)", X)
NEW = main("%0 = exp(%x); %1 = sin(%0); %2 = cos(%1); %3 = tanh(%2); abs(%3)", X)
FUSED = main("%2 = fn (%x) { %1 = exp(%x); sin(%1) }; %3 = %2(%x); %4 = tanh(%3); abs(%4)", X)
SHADOWED = main("let %y = exp(%x); let %x = add(%x, %y); %0 = fn (%y) { %y }; %0(%x)", X)
PARTITION = """def @npu(%a: Tensor[(4), float32], Compiler="npu") {
  %0 = fn (%p, Composite="npu.exp") { exp(%p) }; %1 = %0(%a);
  %3 = fn (%q, Composite="npu.wave") { %2 = abs(%q); sin(%2) }; %3(%1)
}
""" + main("%4 = @npu(%x); tanh(%4)", X)
RELAX = f"""@I.ir_module
class Module:
    @R.function
    def f(lv1: {T}) -> {T}:
        lv10 = R.exp(lv1)
        return lv10

    @R.function
    def main(axis: {T}, of: {T}) -> {T}:
        cls = Module
        with R.dataflow():
            lv1 = R.nn.softmax(axis, axis=0)  # lv1 of axis
            lv10 = cls.f(lv1)
            lv1 = R.add(lv10, lv1)
            add = R.add(lv1, of)
            R.output(add)
        return add
"""
LATER = RELAX.replace("lv10 = cls.f(lv1)", "lv2 = R.abs(lv1)\n            lv10 = cls.f(lv2)")


def untagged(text):
    return html.unescape(re.sub("<.*?>", "", text))


class Page:
    """A page, with the node behind each id."""

    def __init__(self, module, monkeypatch, **settings):
        pictures, as_page = [], relayidx.view.page.as_page
        monkeypatch.setattr("relayidx.view.as_page", lambda p: pictures.append(p) or as_page(p))
        self.html = relayidx.draw(module, "html", **settings).text
        (self.picture,) = pictures
        self.node = {at: node for node, at in self.picture.ids.items()}
        self.data, _ = json.JSONDecoder().raw_decode(self.html, self.html.index('{"nodes": '))
        self.records = {each["id"]: each for each in self.data["nodes"]}
        self.named = {each["name"]: each for each in self.data["nodes"]}
        self.legend = re.search('<div id="legend">(.*)', self.html)[1]
        forms = r'(?s)id="text"[^>]*>(.*?)</section>', r'(?s)id="other-text">(.*?)</template>'
        self.forms = [re.search(each, self.html)[1] for each in forms]

    def mentions(self, text):
        found = re.findall(r'data-id="(\w+)">(.*?)</', text)
        return [(self.node[at], html.unescape(word)) for at, word in found]

    def lines(self, form):
        found = re.findall(r'(?s)<div(?: id="line-(\w+)")?[^>]*>(.*?)</div>', form)
        return [(self.node.get(at), text) for at, text in found]

    def said(self, words):
        return "".join(each if isinstance(each, str) else f"[{each['name']}]" for each in words)


@pytest.fixture
def drawn(monkeypatch):
    import relayidx.view

    def draw(text, **settings):
        module = relayidx.parse(text) if isinstance(text, str) else text
        return Page(module, monkeypatch, **settings)

    return draw


def links_in(value):
    if isinstance(value, dict) and {"id", "name"} <= value.keys():
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from links_in(each)


def hold_to_the_law(page):
    picture, overlay = page.picture, page.picture.overlay
    module, paired = picture.module, overlay.paired

    def ours(node):
        value = value_of(paired.get(node, node))
        return paired.get(value, value)

    names = {}
    for node in (*module.walk(), *(overlay.other.walk() if overlay.other else ())):
        names.setdefault(ours(node), []).append(str(paired.get(node, node)))

    def is_named(node, word):
        bare = re.sub(r"^(cls|Module)\.", "@", re.sub("new:|-malformed-ir", "", word))
        if flow.is_stored(node) and flow.is_relax(node):
            return re.search(r"[(\[](\d+)", bare)[1] == re.search(r"(\d+)\]$", str(node))[1]
        spellings = (re.escape(bare) + r"(:\d+)?", f".*[:@]{re.escape(bare)}(:\\d+)?")
        is_spelled = any(re.fullmatch(each, name) for each in spellings for name in names[node])
        is_let = len({*names[node]}) > 1
        return is_spelled and (is_let or word.startswith("new:") == (node in overlay.added))

    for form in page.forms:
        for owner, text in page.lines(form):
            mentions = page.mentions(text)
            for node, word in mentions:
                assert is_named(node, word), (word, node, untagged(text))
            if not owner or owner.scopes or owner.name is not None:
                continue
            read = [*flow.shown_operands(owner), *filter(None, [flow.callee_of(owner)])]
            needed = {ours(each) for each in read if ours(each) in picture.hosts}
            if form is page.forms[0]:  # In the other, a statement of Relax may have several lines.
                assert needed <= {node for node, _ in mentions}, untagged(text)
    for link in (each for each in links_in(page.data) if each["id"]):
        assert link["id"] in page.records
        assert is_named(page.node[link["id"]], link["name"]), link
    for node, word in page.mentions(page.legend):
        assert is_named(node, word)
    for record in page.records.values():
        assert all(f'<g id="{box}" class="node' in page.html for box in record["boxes"])
    if not (overlay.other or picture.centre):  # The stand-ins leave no trace.
        pretty = [line for _, lines in blocks(module, 88) for line in lines]
        for form, lines in zip(page.forms, (pretty, graph_of(module).listing.printed().lines)):  # noqa: B905
            shown = "\n".join(untagged(text) for _, text in page.lines(form))
            assert shown == "\n".join(line or " " for line in lines)


@pytest.mark.parametrize(
    ("text", "other"),
    [(SHADOWED, None), (RELAX, None), (OLD, NEW), (OLD, FUSED), (FUSED, NEW), (RELAX, LATER)],
    ids=range(6),
)
def test_the_law_on_names_that_are_spelled_alike(drawn, text, other):
    hold_to_the_law(drawn(text, diff=other and relayidx.parse(other)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [
        *sorted(DATA.glob("printed/language/*.relay")),
        *sorted(DATA.glob("relax/weights_*.py")),
        *sorted(DATA.glob("relax/forms/*.txt")),
        ROOT / "samples/relax/model.py",
    ],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_the_law_on_what_tvm_prints(drawn, path):
    hold_to_the_law(drawn(relayidx.load(path)))


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["branched_cnn", "mlp_repeated", "qnn_int8"])
def test_the_law_on_diffs_of_builds(drawn, folder):
    a, b = (relayidx.load(DATA / "runs" / folder / f"{e}.relay") for e in ("model", "fused"))
    for settings in ({}, {"around": 3, "depth": 1}):
        hold_to_the_law(drawn(a, diff=b, **settings))
        hold_to_the_law(drawn(b, diff=a, **settings))


def test_a_name_of_relax_is_no_keyword_no_comment_and_not_its_namesake(drawn):
    page = drawn(RELAX)
    for form in page.forms:
        assert " ".join(str(node) for node, _ in page.mentions(form)) == (
            "f:lv1 f:lv10 f:lv1 f:lv10 axis of lv1:12 axis lv10 @f lv1:12 "
            "lv1:14 lv10 lv1:12 add lv1:14 of add add"
        )


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            main(
                "let %s = 2f; %0 = add(%s, meta[relay.Constant][0] /* ty=float32 */); (%0, 1f)", ""
            ),
            "%0 meta[relay.Constant][0] %0",
        ),
        ('lv = R.add(x, metadata["c"][0])\ngv = R.exp(lv)', 'lv x metadata["c"][0] gv lv'),
    ],
)
def test_a_weight_is_a_name_but_a_scalar_and_a_comment_are_not(drawn, text, names):
    page = drawn(text)
    for form in page.forms:
        assert " ".join(word for _, word in page.mentions(form)) == names


def test_a_long_declaration_breaks_where_it_does_without_stand_ins(drawn):
    wide = ", ".join(["Tensor[(1, 3, 224, 224), float32]"] * 4)
    hold_to_the_law(drawn(main(f"let %u: ({wide}) = %t; %u.0", f"%t: ({wide})")))


def test_a_call_of_relax_without_a_name_goes_by_its_place_in_a_diff(drawn):
    old = f"@R.function\ndef main(x: {T}):\n  return R.sin(R.cos(x))"
    new = f"@R.function\ndef main(x: {T}):\n  lv = R.cos(x)\n  return R.tanh(lv)"
    page = drawn(old, diff=relayidx.parse(new))
    assert "[operand 0 of result]" in page.said(page.named["result"]["now"])


def test_a_letter_of_the_users_is_not_taken_for_a_stand_in(drawn):
    for letter in ("\U00020000", r"\U00020000"):
        page = drawn(RELAX.replace("axis=0", f'axis=0, note="{letter}"'))
        hold_to_the_law(page)
        assert 'note="\U00020000"' in untagged(page.forms[0])


def test_a_diff_marks_each_number_of_the_other_file(drawn):
    page = drawn(main("%0 = tanh(%x); abs(%0)", X), diff=relayidx.parse(FUSED))
    assert "new:result of new:%2" in page.named
    page = drawn(OLD, diff=relayidx.parse(NEW.replace("tanh(%2)", "tanh(%2, axis=1)")))
    assert page.said(page.named["%2"]["now"]) == "[%2] = tanh([new:%2], axis=1);"


def test_a_diff_shows_the_new_name_of_a_function_or_an_input(drawn):
    page = drawn(RELAX, diff=relayidx.parse(RELAX.replace(" f(", " g(").replace(".f(", ".g(")))
    assert page.said(page.named["lv10"]["now"]) == "[lv10]: f32[4] = [new:cls.g]([lv1])"
    assert page.named["@f"]["id"] in [each["id"] for each in links_in(page.named["lv10"]["now"])]
    page = drawn(OLD, diff=relayidx.parse(OLD.replace("%x", "%image")))
    assert page.said(page.named["%x"]["now"]) == "[new:%image]: Tensor[(4), float32]"


def test_a_line_of_the_other_file_has_this_files_name_for_what_both_have(drawn):
    page = drawn(RELAX, diff=relayidx.parse(re.sub(r"\blv1\b", "other", LATER)))
    assert untagged(page.forms[0]).endswith("new:lv2: f32[4] = R.abs(lv1)")
    page = drawn(RELAX, diff=relayidx.parse(RELAX.replace("cls.f(lv1)", "cls.f(of)")))
    assert page.said(page.named["lv10"]["now"]) == "[lv10]: f32[4] = [cls.f]([of])"


def test_every_function_beside_the_prelude_has_its_lines(drawn):
    imported = (DATA / "profiles/int8/model.relay").read_text()
    page = drawn(imported[: imported.index("def @")] + "def @decode(%v) { exp(%v) }\n" + OLD)
    assert "def @decode" in untagged(page.forms[0])
    assert "type List" not in untagged(page.forms[0])


def test_a_box_says_nothing_twice_and_keeps_the_end_of_a_change():
    text = main("%0 = fn (%p) { exp(%p) }; %1 = %0(%x); %2 = %0(%x); add(%1, %2)", X)
    overlay = Overlay(module := relayidx.parse("def @f(%y) { exp(%y) }\n" + text))
    overlay.remarks[module[1]].append([f"operator @{'a' * 25} -> @{'b' * 25}"])
    overlay.remarks[module[2]].append(["axis 0 -> 1"])
    picture = Picture(overlay)
    dot = as_dot(picture, picture.drawings())
    for line in (">from %x<", "<b>@f</b>  <", f">-&gt; @{'b' * 25}<", ">axis 0 -&gt; 1<"):
        assert line in dot


def saved(module, keys, wrong):
    """A run of some nodes, in which those that are ``wrong`` are doubled."""
    values = relayidx.evaluate(module, {"x": np.arange(1, 5, dtype="float32")})
    arrays = {str(key): values[key] * (2 if key in wrong else 1) for key in keys}
    return debug.load_run(module, {"x": values["%x"], **arrays})


@pytest.mark.parametrize(("keys", "mark"), [([1, 4], "faulty"), ([4], "differs")])
def test_the_last_composite_of_a_wrong_partition_is_marked(drawn, keys, mark):
    module = relayidx.parse(PARTITION)
    page = drawn(module, runs=[saved(module, keys, [4])], check=True)
    marks = {name: each["mark"] and each["mark"]["css"] for name, each in page.named.items()}
    assert (marks["%4"], marks["result of @npu"], marks["result of %3"]) == (
        "faulty",
        mark,
        "differs",
    )
    assert page.said(page.named["result of @npu"]["remarks"][0]) == "it gives the value of [%4]"


def test_a_list_counts_nodes_as_its_headline_does(drawn):
    module = relayidx.parse(main("%0 = split(%x, indices_or_sections=4); concatenate(%0)", X))
    runs = [relayidx.evaluate(module, {"x": np.full(4, n, "float32")}) for n in (1, 2)]
    page = drawn(module, runs=runs)
    assert "3 of 3 nodes in both runs differ" in page.legend
    assert [(each["title"], each["total"]) for each in page.data["lists"]] == [("Differ", 3)]


def test_the_run_of_another_program_is_named_with_its_file_and_its_nodes(drawn, tmp_path):
    (tmp_path / "<b>.py").write_text(f"def main(x: {T}):\n  lv = R.exp(x)\n  return R.sin(lv)")
    a, b = relayidx.parse(main("%0 = exp(%x); sin(%0)", X)), relayidx.load(tmp_path / "<b>.py")
    x = np.arange(4, dtype="float32")
    np.savez(tmp_path / "npu.npz", x=x, lv=2 * np.exp(x))
    page = drawn(a, runs=[relayidx.evaluate(a, {"x": x}), debug.load_run(b, tmp_path / "npu.npz")])
    assert "expected: the first run; actual: npu.npz, of &lt;b&gt;.py" in page.legend
    assert page.named["%0"]["twins"][0].startswith("lv in <b>.py, tied by ")
    assert [word for _, word in page.mentions(page.legend)] == ["%0"]
    hold_to_the_law(page)


def test_a_call_that_only_the_other_program_makes_leads_to_no_node_of_this_one(drawn):
    x = np.arange(4, dtype="float32")
    runs = [relayidx.evaluate(relayidx.parse(text), {"x": x}) for text in (OLD, NEW)]
    page = drawn(runs[0].module, runs=runs)
    assert "what the second program does before it, at its %2" in page.legend
    assert [word for _, word in page.mentions(page.legend)] == ["%2"]  # The first to differ.


def test_a_page_of_one_part_says_so_first(drawn):
    page = drawn(OLD, around=0, depth=0, diff=relayidx.parse(NEW))
    assert untagged(page.legend).startswith("this page is partial: it has what is near %0;")


def test_a_long_name_keeps_the_end_that_tells_it_apart():
    long = "fused" + "_nn_contrib_conv2d" * 5
    overlay = Overlay(module := relayidx.parse(main(f"%0 = @{long}_7(%x); abs(%0)", X)))
    overlay.remarks[module[0]].append([f"12,345.6 us (12.3%) in {long}_8, with ", module["result"]])
    picture = Picture(overlay)
    assert re.search("conv2d_7<.*conv2d_8,", as_dot(picture, picture.drawings()))


def test_slashes_divide_in_tir(drawn):
    tir = "    @T.prim_func\n    def k(A: T.Buffer((4,))):\n        A[3 // 2] = 1\n\n    @R"
    page = drawn(RELAX.replace("    @R", tir, 1))
    assert '<span class="number">3</span> // <span class="number">2</span>' in page.forms[1]
    assert [*tokens("abs(%x) // why")][-1][1] == "comment"


@pytest.mark.slow
def test_a_click_on_any_name_chooses_its_node(page, tmp_path):
    for old, new in ((OLD, FUSED), (RELAX, LATER)):
        (tmp_path / "new").write_text(new)
        tab = page("-", "--diff", tmp_path / "new", stdin=old)
        for _ in range(2):
            for name in tab.locator("#text [data-id], #findings [data-id]").all():
                name.click()
                assert tab.evaluate("chosen.id") == name.get_attribute("data-id")
            tab.keyboard.press("r")

"""What a picture and a page hold for tiny programs, without a browser."""

import base64
import html
import json
import re

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import LimitError, RelayIdxError, debug
from relayidx.debug.profiles.times import KernelTime, Timed
from relayidx.graph.ports import TensorRef
from relayidx.view.dot import effort_for
from relayidx.view.maps import maps_of
from relayidx.view.overlays import Mark, Overlay
from relayidx.view.picture import Picture

X = "%x: Tensor[(4), float32]"
WEIGHT = "meta[relay.Constant][0]"
CHAIN = main("%0 = exp(%x); %1 = abs(%0); %2 = sin(%1); tanh(%2)", X)
CALLED = main("%0 = exp(%x); %2 = fn (%a) { %1 = add(%a, %0); abs(%1) }; %3 = %2(%x); tanh(%3)", X)
TWICE = main("%1 = fn (%a) { %0 = exp(%a); abs(%0) }; %2 = %1(%x); %3 = sin(%2); %1(%3)", X)
MATCH = "type T { A(int32) }\n" + main("match (%x) { A(%v) => abs(%v) }", "%x: T")


class Still:
    """A DOT text, as the lines and the attributes of each box and those of each arrow."""

    def __init__(self, text, **settings):
        self.dot = relayidx.draw(relayidx.parse(text), "dot", **settings).text
        found = re.findall(r"(?m)^  (\w+) \[(id=.*?) label=<(.*?<[bi]>(.*?)</[bi]>.*)", self.dot)
        names = {id_: name if "_in_" not in id_ else f"({name})" for id_, _, _, name in found}
        self.lines = {names[id_]: untagged(label).split("\n") for id_, _, label, _ in found}
        self.styles = {names[id_]: style for id_, style, _, _ in found}
        self.trunk = [names[id_] for id_, _, label, _ in found if "group=trunk" in label]
        arrows = re.findall(r'(\w+) -> (\w+) \[id="[^"]*" ?(.*)\]', self.dot)
        self.arrows = {(names[a], names[b]): style for a, b, style in arrows}


def untagged(label):
    return html.unescape(re.sub(r"<.*?>", "", label.rpartition(">")[0].replace("<br/>", "\n")))


def said(words):
    return "".join(each if isinstance(each, str) else each["name"] for each in words)


class Page:
    """The data of a page, with names in the place of ids."""

    def __init__(self, module, **settings):
        module = relayidx.parse(module) if isinstance(module, str) else module
        self.html = relayidx.draw(module, "html", **settings).text
        self.data, _ = json.JSONDecoder().raw_decode(self.html, self.html.index('{"nodes": '))
        self.nodes = {node["name"]: node for node in self.data["nodes"]}
        self.names = {node["id"]: node["name"] for node in self.data["nodes"]}
        self.marks = {name: n["mark"]["css"] for name, n in self.nodes.items() if n["mark"]}
        self.lists = {
            each["title"]: [(e.get("name"), said(e["words"])) for e in each["entries"]]
            for each in self.data["lists"]
        }

    def linked(self, name, kind="args"):
        links = self.nodes[name][kind]
        return [f"{e['name']} {e['change']}" if e["change"] else e["name"] for e in links]


@pytest.mark.parametrize(
    ("text", "name", "lines"),
    [
        (CHAIN, "%x", ["%x  ", "(4) float32"]),
        (CHAIN, "%0", ["%0  exp", "(4) float32"]),
        (main("%0 = (%x, %x); %0.1", X), "%0", ["%0  tuple", "tuple of 2"]),
        (main("%0 = (%x, %x); %0.1", X), "result", ["result  field 1", "(4) float32"]),
        (main("%x(1)"), "result", ["result  call %x"]),
        ("%2 = exp(%1);", "%1", ["%1  not shown"]),
        (MATCH, "%v", ["%v  pattern variable", "from %x"]),
        (main(f"add(%x, {WEIGHT})"), "result", ["result  add", "const[0]"]),
        ("%1 = fn (%a, Primitive=1) { %0 = exp(%a); exp(%0) }; %1(%x)", "result", ["result  fused", "exp x2"]),
        ("%2 = fn (%a) { %0 = fn (%b) { exp(%b) }; %1 = %0(%a); abs(%1) }; %2(%x)", "result", ["result  fn", "exp, abs"]),
        ("%2 = fn (%a) { %0 = fn (%b) { exp(%b) }; %1 = %0(%a); %0(%1) }; %2(%x)", "result", ["result  fn", "fn x2"]),
        (TWICE, "%a", ["%a  ", "from %x, %3"]),
    ],
)  # fmt: skip
def test_what_a_box_says(text, name, lines):
    assert Still(text).lines[name][: len(lines)] == lines


@pytest.mark.parametrize(
    ("body", "params", "inputs"),
    [
        ("nn.dense(%x, %w)", "%x, %w", ["%x"]),
        ("nn.dense(%w, %x)", "%x, %w", ["%x", "%w"]),
        ("%0 = add(%x, %y); add(%y, %0)", "%x, %y", ["%x", "%y"]),
        ("(%x, %y)", "%x, %y", ["%x", "%y"]),
        ("add(%b, %x)", "%x, %b: Tensor[(4), float32]", ["%x"]),
        ("add(%b, %x)", "%x, %b: Tensor[(1, 4), float32]", ["%x", "%b"]),
        ("abs(%x)", "%x, %b: Tensor[(4), float32]", ["%x", "%b"]),
        ("%0 = fn (%p, %q) { add(%q, %p) }; %0(%x, %y)", "%x, %y", ["%x", "%y"]),
    ],
)
def test_inputs_have_boxes_but_likely_weights_do_not(body, params, inputs):
    styles = Still(main(body, params)).styles
    assert {name for name in styles if 'class="input"' in styles[name]} == {*inputs}


@pytest.mark.parametrize(
    ("text", "settings", "is_drawn"),
    [
        (CALLED, {}, False),
        (CALLED, {"opened": True}, True),
        (CALLED, {"around": 1}, True),
        (CALLED, {"around": 0}, False),
        (TWICE, {}, True),
    ],
)
def test_a_body_is_drawn_if_it_is_shared_or_asked_for(text, settings, is_drawn):
    assert Still(text, **settings).dot.count("subgraph cluster") == is_drawn


def test_a_value_from_outside_a_function_is_drawn_in_both_frames():
    still = Still(CALLED, opened=True)
    assert ("(%0)", "%1") in still.arrows
    assert [ends for ends, style in still.arrows.items() if "dotted" in style] == [("%0", "%3")]
    assert [name for name, style in still.styles.items() if "peripheries" in style] == ["%3"]
    (frame,) = re.findall(r"cluster_(\w+)", still.dot)
    assert f"_in_{frame} " in still.dot


def test_the_longest_path_is_held_straight():
    still = Still(main("%0 = exp(%x); %1 = abs(%0); %2 = sin(%x); add(%2, %1)"))
    assert still.trunk == ["%x", "%0", "%1", "result"]
    heavy = [ends for ends, style in still.arrows.items() if "weight" in style]
    assert heavy == [("%x", "%0"), ("%0", "%1"), ("%1", "result")]


@pytest.mark.parametrize(
    ("text", "around", "depth", "names"),
    [
        (CHAIN, 1, 0, {"%1"}),
        (CHAIN, "@main", 1, {"%2", "result"}),
        (CALLED, 3, 0, {"%3", "%a", "%1", "result of %2"}),
        (CALLED, 1, 0, {"%3", "%1"}),
    ],
)
def test_a_part_has_the_whole_bodies_of_its_calls_but_not_of_those_around_it(
    text, around, depth, names
):
    assert {*Still(text, around=around, depth=depth, opened=True).lines} == names


@pytest.mark.parametrize(("most", "effort"), [(35, "nslimit=8"), (34, "=line"), (7, "=line")])
def test_long_arrows_get_a_hasty_layout_and_then_none(most, effort, monkeypatch):
    # Four arrows pass one rank each, and that from %0 to the result passes three.
    module = relayidx.parse(main("%0 = exp(%x); %1 = abs(%0); %2 = sin(%1); add(%2, %0)"))
    drawings = Picture(Overlay(module)).drawings().values()
    monkeypatch.setattr("relayidx.view.dot.MOST_BOXES", 5)
    monkeypatch.setattr("relayidx.view.dot._MOST_CROSSED_RANKS", most)
    assert effort in effort_for(drawings)
    monkeypatch.setattr("relayidx.view.dot._MOST_CROSSED_RANKS", 6)
    with pytest.raises(LimitError, match="too tangled"):
        effort_for(drawings)


def test_only_a_whole_layout_is_refused_for_the_length_of_the_text(monkeypatch):
    monkeypatch.setattr("relayidx.view.MOST_BOXES", 0.75)
    module = relayidx.parse(CALLED)
    with pytest.raises(LimitError, match="of 4 nodes"):
        relayidx.draw(module)
    assert relayidx.draw(module, "dot").text.startswith("digraph")
    assert relayidx.draw(relayidx.parse(CHAIN)).text.startswith("<svg")


# The page


def test_a_page_links_calls_functions_and_parameters():
    page = Page(CALLED)
    assert page.linked("%3") == page.linked("%a") == ["%x"]
    assert (page.linked("%3", "runs"), page.linked("%2", "runs")) == (["%2"], [])
    assert (page.linked("%2", "params"), page.linked("%3", "result")) == (["%a"], ["result of %2"])
    assert page.linked("result of %2", "users") == ["%3"]
    assert page.linked("%x", "users") == ["%0", "%3"]
    inner, call = page.nodes["%1"], page.nodes["%3"]
    assert (call["frame"], page.names[call["opens"]]) == ("main", "%2")
    assert [page.names[each] for each in (inner["frame"], *inner["boxes"])] == ["%2", "%1", "%3"]
    assert (page.nodes["@main"]["opens"], page.nodes["@main"]["boxes"]) == (None, [])
    assert f'id="frame-{call["opens"]}"' in page.html
    assert "cluster" not in page.html.partition('id="frame-main"')[2].partition("<script")[0]


def test_a_page_has_its_nodes_in_the_order_of_execution():
    page = Page(TWICE)
    order = ["%x", "%a", "%0", "result of %1", "%1", "%2", "%3", "result", "@main"]
    assert [*page.nodes] == order


def test_each_address_leads_to_one_node():
    page = Page("def @f(%x) { exp(%x) }\n" + main("let %y = abs(%x); @f(%y)"))
    at = dict(page.data["anchors"])
    assert at.keys() >= {"x", "x~2", "y", "result"}
    frames = {node["id"]: node["frame"] for node in page.data["nodes"]}
    assert (frames[at["x"]], page.names[frames[at["x~2"]]]) == ("main", "@f")
    assert page.nodes["%y"]["type"] == ""


def changed(old, new, params=X, **settings):
    return Page(main(old, params), diff=relayidx.parse(main(new, params)), **settings)


def test_an_added_node_is_wired_and_quoted_in_the_old_numbers():
    page = changed("%0 = exp(%x); abs(%0)", f"%5 = exp(%x); %6 = add(%5, {WEIGHT}); abs(%6)")
    assert (page.marks["new:%6"], page.lists["Added"]) == ("added", [("new:%6", "")])
    assert page.linked("new:%6") == ["%0 new", f"new:{WEIGHT}"]
    assert page.linked("result") == ["%0 old", "new:%6 new"]
    assert f"new:{WEIGHT}" not in page.nodes
    assert f"new:%6 = add(%0, new:{WEIGHT})" in re.sub("<.*?>", "", page.html)
    assert f'id="line-{page.nodes["new:%6"]["id"]}" class="added" data-sign="+"' in page.html
    assert f'data-id="{page.nodes["new:%6"]["id"]}">new:%6</span> = ' in page.html


def test_a_removed_node_keeps_its_old_arrows():
    old, new = "%0 = exp(%x); %1 = sin(%0); abs(%1)", "%0 = exp(%x); abs(%0)"
    page = changed(old, new)
    assert (page.marks["%1"], page.linked("%1")) == ("removed", ["%0 old"])
    assert "The added lines" not in page.html
    still = Still(main(old, X), diff=relayidx.parse(main(new, X)))
    assert still.lines["%1"][0] == "\N{MINUS SIGN} %1  sin"
    assert 'class="removed"' in still.styles["%1"]
    assert ("old" in still.arrows["%0", "%1"], "new" in still.arrows["%0", "result"]) == (1, 1)


def test_a_changed_attribute_retypes_what_follows():
    body = "%0 = exp(%x); %1 = reshape(%0, newshape={}); abs(%1)"
    page = changed(body.format([2, 2]), body.format([4, 1]))
    assert page.marks == {"%1": "changed", "result": "retyped"}
    assert ("result", "now (4, 1) float32") in page.lists["Retyped"]
    assert said(page.nodes["%1"]["now"]) == "%1 = reshape(%0, newshape=[4, 1]);"
    assert page.nodes["%0"]["now"] == []


def test_a_changed_weight_gets_a_box_of_its_own():
    old, new = (main("add(%x, %w)", f"{X}, %w: Tensor[({n}), float32]") for n in (4, 1))
    page = Page(old, diff=relayidx.parse(new))
    assert (page.marks, [*page.lists]) == ({"%w": "changed"}, ["Changed"])
    assert page.nodes["%w"]["boxes"] == [page.nodes["%w"]["id"]]


def test_a_call_is_changed_by_what_is_added_to_its_function():
    old = "%1 = fn (%a) { %0 = exp(%a); abs(%0) }; %1(%x)"
    page = changed(old, "%2 = fn (%a) { %0 = exp(%a); %1 = sin(%0); abs(%1) }; %2(%x)")
    assert (page.marks["result"], page.names[page.nodes["new:%1"]["frame"]]) == ("changed", "%1")
    assert "new:%1" in page.linked("result", "inside")


def test_a_call_that_moves_into_a_new_function_keeps_its_argument():
    new = "%0 = exp(%x); %1 = fn (%a) { abs(%a) }; %2 = %1(%0); tanh(%2)"
    page = changed("%0 = exp(%x); %1 = abs(%0); tanh(%1)", new)
    assert (page.linked("%1"), page.linked("result")) == (["%0"], ["%1"])
    assert (page.nodes["new:%2"]["op"], page.linked("new:%2")) == ("fn", ["%0 new"])


def test_an_added_call_names_its_callee_as_this_file_does():
    old = "%0 = (%x,); %1 = %0.0; %2 = %1(%x); abs(%2)"
    page = changed(old, "%5 = (%x,); %6 = %5.0; %7 = %6(%x); %8 = %6(%7); abs(%8)", "%x")
    assert {node["op"] for node in page.nodes.values() if node["is_added"]} == {"call %1"}


def test_an_added_call_opens_the_function_that_both_files_have():
    old = "%1 = fn (%a) { %0 = exp(%a); abs(%0) }; %2 = %1(%x); sin(%2)"
    page = changed(old, old.replace("sin(%2)", "%3 = sin(%2); %4 = %1(%3); tanh(%4)"))
    assert page.names[page.nodes["new:%4"]["opens"]] == "%1"


def test_the_body_of_an_added_function_has_a_frame_of_its_own():
    page = changed("abs(%x)", "%1 = fn (%a) { %0 = exp(%a); sin(%0) }; %2 = %1(%x); abs(%2)")
    assert page.names[page.nodes["new:%0"]["frame"]] == "new:%1"


def test_a_reason_names_an_added_operand_by_its_new_number():
    page = changed("%0 = exp(%x); subtract(%0, %x)", "%5 = exp(%x); %6 = sin(%x); subtract(%6, %5)")
    assert page.lists["Changed"] == [("result", "lhs %0 -> new:%6; rhs %x -> %0")]


def test_a_stored_constant_is_in_its_users_box_and_a_parameter_comes_after_its_argument():
    page = Page(main(f"%0 = exp(%x); %1 = fn (%a) {{ add(%a, {WEIGHT}) }}; %1(%0)"))
    assert page.names[page.nodes[WEIGHT]["boxes"][0]] == "result of %1"
    assert [*page.nodes][:3] == ["%x", "%0", "%a"]


# Runs


def run_of(module, x=(0.5, 1, 1.5, 2), without=(), **factors):
    """A run of CHAIN in which the nodes named by their operators are wrong by these factors."""
    values = {"%x": (value := np.float32(x))}
    for key, op in zip((0, 1, 2, "result"), ("exp", "abs", "sin", "tanh"), strict=True):
        values[key] = value = getattr(np, op)(value) * np.float32(factors.get(op, 1))
    return debug.load_run(module, {key: values[key] for key in values if key not in without})


@pytest.fixture(scope="module")
def chain():
    return relayidx.parse(CHAIN)


def test_runs_that_cannot_be_drawn_are_refused(chain):
    run, foreign = run_of(chain), run_of(relayidx.parse(CHAIN))
    for settings, why in (
        ({"runs": [run] * 3}, "one run, or two"),
        ({"runs": [run] * 2, "check": True}, "a check takes one run"),
        ({"runs": [foreign]}, "not loaded for this Module"),
    ):
        with pytest.raises(RelayIdxError, match=why):
            relayidx.draw(chain, "dot", **settings)


def test_one_run_shows_where_nan_starts_and_what_was_not_recorded(chain):
    run = run_of(chain, without=[2], abs=np.nan)
    page = Page(chain, runs=[run])
    assert page.marks == {"%1": "first", "%2": "unrecorded", "result": "not_finite"}
    assert [name for name, _ in page.lists["NaN or infinity"]] == ["%1", "result"]
    assert "the first NaN is in %1" in untagged(page.html)
    assert relayidx.draw(chain, "dot", runs=[run]).text.count("dashed") == 1


def test_an_infinity_is_marked_but_is_no_nan(chain):
    page = Page(chain, runs=[run_of(chain, tanh=np.inf)])
    assert (page.marks, "no NaN in 4 recorded" in page.html) == ({"result": "not_finite"}, True)


def test_a_check_lists_the_gravest_fault_first(chain):
    page = Page(chain, runs=[run_of(chain, exp=1.1, sin=2)], check=True)
    assert page.marks == {"%0": "faulty", "%1": "agrees", "%2": "faulty", "result": "agrees"}
    assert [name for name, _ in page.lists["Faults"]] == ["%2", "%0"]
    (evidence,) = page.nodes["%2"]["evidence"]
    assert (evidence["covers"], evidence["symptoms"][0][1]) == ([], page.lists["Faults"][0][1])
    assert "no verdict" not in page.html


def test_a_fault_covers_the_unrecorded_nodes_before_it(chain):
    page = Page(chain, runs=[run_of(chain, without=[1], abs=2)], check=True)
    assert {each["name"] for each in page.nodes["%2"]["evidence"][0]["covers"]} == {"%1", "%2"}


def test_a_check_that_judged_nothing_says_so():
    module = relayidx.parse(main("acme.op(%x)", X))
    run = debug.load_run(module, dict.fromkeys(["%x", "result"], np.ones(4, "float32")))
    page = Page(module, runs=[run], check=True)
    assert (page.marks, "no verdict" in page.html) == ({"result": "skipped"}, True)


@pytest.mark.parametrize(
    ("fault", "marks", "headline"),
    [
        ({"sin": 2}, {"%0": "agrees", "%2": "first", "result": "differs"}, "first to differ: %2"),
        ({"exp": 1.001, "tanh": 2}, {"%0": "earliest", "result": "worst"}, "result adds the most"),
        ({"x": (1, 2, 3, 4)}, {"%x": "first", "%0": "differs"}, "%x"),
    ],
)
def test_two_runs_show_where_they_part(fault, marks, headline, chain):
    page = Page(chain, runs=[run_of(chain), run_of(chain, **fault)])
    assert {name: page.marks[name] for name in marks} == marks
    assert headline in untagged(page.html)
    assert ("first to differ: " in page.html) == ("x" not in fault)
    assert ("adds the most error:" in page.html) == ("worst" in marks.values())
    differing = [name for name in page.nodes if page.marks.get(name, "agrees") != "agrees"]
    assert [name for name, _ in page.lists["Differ"]] == differing


def test_a_page_of_one_part_lists_only_that_part(chain):
    page = Page(chain, runs=[run_of(chain), run_of(chain, exp=2)], around=1, depth=0)
    (entry,) = next(each for each in page.data["lists"] if each["title"] == "Differ")["entries"]
    assert page.names[entry["id"]] == entry["name"] == "%1"


def test_a_call_does_not_agree_for_what_agrees_inside_it():
    overlay = Overlay(module := relayidx.parse(CALLED))
    overlay.marks[module[1]] = Mark.AGREES
    assert module[3] not in Picture(overlay).marks


def test_a_profile_ranks_the_kernels_and_marks_those_with_a_twentieth_of_the_time(
    chain, monkeypatch
):
    shares = {0: 0.049, 1: 0.05, 2: 0.901}
    times = [
        Timed(KernelTime(key, "k", share, share, [key]), [chain[key]])
        for key, share in shares.items()
    ]
    monkeypatch.setattr("relayidx.debug.profiles.times.kernel_times", lambda *_: (times, []))
    monkeypatch.setattr("relayidx.debug.profiles.times.time_remarks", lambda _: [])
    (overlay := Overlay(chain)).show_times("profile.csv", None, None)
    assert [item.node.key for item in overlay.lists["Time"]] == [2, 1, 0]
    assert overlay.marks == {chain[1]: Mark.SLOW, chain[2]: Mark.SLOW}


# Maps


def maps(expected, actual, text="%0 = exp(%x); abs(%0)"):
    found = maps_of(
        TensorRef(relayidx.parse(text).typed()[0]), np.asarray(expected), np.asarray(actual)
    )
    return {each["title"]: each for each in found}


def shades(each, kind):
    return [*base64.b64decode(each[kind])]


CONV = "%0 = nn.conv2d(%x, %w); abs(%0)"


@pytest.mark.parametrize(
    ("shape", "text", "columns"),
    [
        ((1,), None, {}),
        ((2,), None, {"by axis 0": 2}),
        ((1, 9), None, {"by axis 1": 3}),
        ((4, 1, 2, 5), None, {"by axes 2 and 3": 5, "by axis 0": 2}),
        ((1, 4, 2, 5), CONV, {"by position": 5, "by channel": 2}),
        ((1, 4, 1, 1), CONV, {"by channel": 2}),
        ((1, 4, 5), "%0 = nn.conv1d(%x, %w); abs(%0)", {"by axes 1 and 2": 5, "by axis 2": 3}),
    ],
)
def test_which_maps_a_tensor_has(shape, text, columns):
    found = maps(np.ones(shape), np.zeros(shape), *filter(None, [text]))
    assert {title: each["columns"] for title, each in found.items()} == columns


def test_shades_count_from_the_zero_point_up_to_the_largest_value():
    text = main('%0 = qnn.quantize(%x, 1f, -128, out_dtype="int8"); abs(%0)', X.replace("4", "3"))
    (found,) = maps(np.int8([-128, -127, 125]), np.int8([-128, -125, 124]), text).values()
    assert (found["most"], found["worst"]) == (253, 2)
    assert (shades(found, "expected"), shades(found, "error")) == ([0, 1, 253], [0, 253, 127])


def test_zeros_and_nans_have_shades_of_their_own():
    (found,) = maps([0, np.nan, 0], [0, np.nan, np.inf]).values()
    assert (shades(found, "actual"), shades(found, "error")) == ([0, 255, 255], [0, 0, 255])

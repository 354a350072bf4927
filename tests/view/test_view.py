"""The still pictures."""

import base64
import re
import shutil
import sys
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from support import DATA, HOSTILE, PRINTED, ROOT, YOLO, each, main

import relayidx
from relayidx.graph.ports import TensorRef
from relayidx.view.maps import maps_of
from relayidx.view.overlays import Overlay
from relayidx.view.picture import Picture

CNN = DATA / "runs/branched_cnn"


def words(svg):
    return [text.strip() for text in ElementTree.fromstring(svg).itertext() if text.strip()]


@each("path", PRINTED[::12])
def test_every_index_is_drawn(path):
    module = relayidx.load(path)
    drawn = {word.split()[0] for word in words(relayidx.draw(module, opened=True).text)}
    assert {f"%{index}" for index in module.indices} <= drawn


def test_weights_are_folded_and_arrows_follow_arguments(cli):
    dot = cli("view", DATA / "printed/models/mlp.relay").out
    names = dict(re.findall(r"(n\d+) \[.*?<b>(.*?)</b>", dot))
    chain = ["%data", *(f"%{n}" for n in range(9)), "result"]
    assert [(names[a], names[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", dot)] == list(
        pairwise(chain)
    )
    assert "%fc1_weight" in dot


def test_around(cli):
    dot = cli("view", CNN / "model.relay", "--around", "%13", "--depth", 1).out
    assert sorted(re.findall(r"<b>(.*?)</b>", dot)) == ["%10", "%13", "%15", "%21"]


def test_a_call_is_one_box_with_the_arrows_of_its_arguments(cli):
    dot = cli("view", YOLO, "--around", "%13", "--depth", 1).out
    names = dict(re.findall(r"(n\d+) \[id=\S+ class.*?<b>(.*?)</b>", dot))
    arrows = {(names[a], names[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", dot)}
    assert arrows == {("%12", "%13"), ("%4", "%13"), ("%13", "%14")}
    assert re.search(r"<b>%13</b>  @tvmgen_default_npu_main_13<br/>.*concatenate", dot)


@each("path", PRINTED[::5])
def test_arrows_and_links_are_those_of_the_text(path):
    module = relayidx.load(path)
    picture = Picture(Overlay(module))
    drawn = {(a.source, a.user) for each in picture.drawings().values() for a in each.arrows}
    for node in module:
        for argument in (module[index] for index in node.args):
            assert argument in (link.node for link in picture.arguments[node])
            assert node in (link.node for link in picture.users[argument])
            assert (argument, node) in drawn


def test_names_stay_text_in_svg():
    assert {"%v<i>&\\", "@a<b>&\\N"} <= set(words(relayidx.draw(relayidx.parse(HOSTILE)).text))


def test_a_large_graph_is_refused_with_advice(cli, tmp_path):
    text = main("exp(" * 2500 + "%x" + ")" * 2500)
    assert "--around" in cli("view", "-", "-o", tmp_path / "out.html", stdin=text, status=2).err
    assert relayidx.parse(text)._repr_svg_() is None
    assert not list(tmp_path.iterdir())


def test_jupyter():
    assert "%13" in words(relayidx.load(YOLO)._repr_svg_())


def test_without_pygraphviz(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    if not shutil.which("dot"):
        pytest.skip("no dot")
    assert "%13" in words(cli("view", YOLO, "--format", "svg").out)
    monkeypatch.setenv("PATH", "")
    assert ".[view]" in cli("view", YOLO, "--format", "svg", status=2).err
    assert cli("view", YOLO).out.startswith("digraph")


def test_a_large_tensors_maps_are_small_and_hide_no_error():
    ref = TensorRef(relayidx.parse("%0 = nn.conv2d(%x, %w);\nexp(%0)")[0])
    expected = np.ones((1, 3, 500, 300), "float32")
    actual = expected.copy()
    actual[0, 1, 499, 7] = 2
    by_position, by_channel = (
        base64.b64decode(each["error"]) for each in maps_of(ref, expected, actual)
    )
    assert (len(by_position), np.flatnonzero([*by_position]).tolist()) == (56 * 50, [55 * 50 + 1])
    assert [*by_channel] == [0, 253, 0]


def test_only_so_many_tensors_have_maps(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("relayidx.view.overlays._MOST_MAPPED", 2)
    cnn = ROOT / "samples/cnn"
    page = cli(
        "view", cnn / "model.relay", "--run", cnn / "good.npz", cnn / "bad.npz", "--format", "html"
    ).out
    assert page.count('"maps": [{') == 2
    assert "only 2 of 8 wrong tensors have maps" in page


def test_a_fused_box_lists_its_operators_as_they_run():
    module = relayidx.parse(
        "%2 = fn (%a) { %0 = nn.conv2d(%a, %a); %1 = add(%0, %a); nn.relu(%1) }; %2(%x)"
    )
    assert "nn.conv2d, add, nn.relu" in relayidx.draw(module, "dot").text


def test_an_unwritten_int8_channel_is_not_shaded_as_a_large_one():
    ref = TensorRef(
        relayidx.parse(
            '%0 = nn.conv2d(%x, %w); %1 = qnn.quantize(%0, 1f, -128, out_dtype="int8"); abs(%1)'
        )[1]
    )
    expected = np.arange(-128, -116, dtype="int8").reshape(1, 3, 2, 2)
    actual = expected * np.int8([1, 0, 1])[:, None, None]
    assert base64.b64decode(maps_of(ref, expected, actual)[1]["actual"])[1] == 254


def test_a_remark_is_not_cut_inside_a_number(cli):
    cnn = ROOT / "samples/cnn"
    dot = cli("view", cnn / "model.relay", "--run", cnn / "good.npz", cnn / "bad.npz").out
    assert "with a relative error of ..." in dot


def test_a_diffs_page_has_one_files_numbers_and_says_what_it_could_not_compare():
    weight = "meta[relay.Constant][0]"
    old = relayidx.parse(f"%0 = exp(%x); %1 = sin(%x); %2 = subtract(%0, %1); add(%2, {weight})")
    new = relayidx.parse(f"%5 = exp(%x); %6 = sin(%x); %7 = subtract(%6, %5); add(%7, {weight})")
    page = relayidx.draw(old, "html", diff=new).text
    assert "lhs %0 -> %1" in relayidx.draw(old, "dot", diff=new).text.replace("&gt;", ">")
    assert "could not compare the values of 1 constant" in page

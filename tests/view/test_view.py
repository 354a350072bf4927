"""The pictures, and the page in a real browser."""

import re
import shutil
import sys
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from support import DATA, PRINTED, YOLO, each, main

import relayidx
from relayidx.view import render

CNN = DATA / "runs/branched_cnn"
MARKUP = '</script><img src=x onerror=alert(1)>"&amp;\\N${title}]]>'
HOSTILE = main(
    f"%0 = @a<b>&\\N(%v<i>&\\, tag='{MARKUP}') /* span={MARKUP}:0:0 */;\nexp(%0)", "%v<i>&\\: int8"
)


def words(svg):
    return [text.strip() for text in ElementTree.fromstring(svg).itertext() if text.strip()]


@each("path", PRINTED[::12])
def test_every_index_is_drawn(path):
    module = relayidx.load(path)
    drawn = {word.removesuffix(" = fn") for word in words(render(module, "svg"))}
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


def test_names_stay_text_in_svg():
    assert {"%v<i>&\\", "@a<b>&\\N"} <= set(words(render(relayidx.parse(HOSTILE), "svg")))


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


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("no chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, cli, tmp_path):
    tab, trouble = browser.new_page(), []
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.on(
        "request", lambda request: request.url.startswith("file:") or trouble.append(request.url)
    )

    def show(*options, at="", **given):
        cli("view", *options, "-o", tmp_path / "model.html", **given)
        tab.goto((tmp_path / "model.html").as_uri() + at)
        return tab

    yield show
    tab.close()
    assert trouble == []


def chosen(tab):
    """The node's name, once the graph, the text and the details agree on it."""
    name = tab.inner_text("#details h2").split()[0]
    assert tab.text_content("#graph .chosen").split()[0] == name
    assert tab.inner_text("#text .chosen").split()[0] == name
    return name


def test_links_clicks_and_keys(page):
    tab = page(YOLO, at="#13")
    assert (chosen(tab), tab.locator("#details a").all_inner_texts()) == (
        "%13",
        ["%12", "%4", "%14"],
    )
    tab.click("#graph .node:has(text:text-is('%12'))")
    assert chosen(tab) == "%12"
    tab.click("#text div:has-text('%5 = ') .global")
    assert chosen(tab) == "%5"
    for key, name in (
        ("ArrowUp", "%4"),
        ("ArrowDown", "%5"),
        ("ArrowRight", "%6"),
        ("ArrowLeft", "%5"),
    ):
        tab.keyboard.press(key)
        assert chosen(tab) == name
    tab.click("#details a:text-is('%4')")
    tab.wait_for_selector("#details h2:has-text('%4')")
    assert tab.url.endswith("#4")


def test_search(page):
    tab = page(DATA / "printed/language/spans.relay")
    for query, name, hits in (
        ("%3", "%3", "1 of 1"),
        ("matmul", "%2", "1 of 1"),
        ("tanh", "%0", "1 of 7"),
    ):
        tab.fill("#search", query)
        assert (chosen(tab), tab.inner_text("#hits")) == (name, hits)
    tab.keyboard.press("Enter")
    assert chosen(tab) == "%1"


def test_pan_zoom_and_theme(page):
    tab = page(CNN / "model.relay")
    svg = tab.locator("#graph svg")
    before = svg.bounding_box()
    tab.mouse.move(20, 300)
    tab.mouse.down()
    tab.mouse.move(70, 300)
    tab.mouse.up()
    assert svg.bounding_box()["x"] == pytest.approx(before["x"] + 50)
    tab.keyboard.press("+")
    assert svg.bounding_box()["width"] == pytest.approx(before["width"] * 1.25, rel=1e-3)
    background = "getComputedStyle(document.body).backgroundColor"
    light = tab.evaluate(background)
    tab.click("#theme")
    assert tab.evaluate(background) != light


def test_overlays(page, tmp_path):
    tab = page(CNN / "model.relay", "--run", CNN / "values.npz", CNN / "values_perturbed.npz")
    assert (chosen(tab), tab.locator("#graph .bad").count()) == ("%12", 7)
    values = dict(np.load(CNN / "values.npz"))
    values["8"].flat[0] = values["9"].flat[0] = np.nan
    np.savez(tmp_path / "run.npz", **values)
    tab = page(CNN / "model.relay", "--run", tmp_path / "run.npz")
    assert (chosen(tab), "1 NaN" in tab.inner_text("#details")) == ("%8", True)
    tab = page(DATA / "printed/pairs/before.relay", "--diff", DATA / "printed/pairs/after.relay")
    assert tab.text_content("#graph .added").split()[:3] == ["+", "%5", "nn.dense"]


def test_names_stay_text_in_the_page(page):
    tab = page("-", stdin=HOSTILE, at="#0")
    assert MARKUP in tab.inner_text("#details")
    assert tab.locator("img, i, b").count() == 0

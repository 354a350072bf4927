"""What the page has in view follows from the chosen node and the user's zoom."""

import random

import pytest
from support import DATA, ROOT, YOLO, main

pytestmark = pytest.mark.slow
PARTITIONED = ROOT / "samples/partitioned.relay"
FUSED = DATA / "printed/passes/resnet_fused.relay"
INCEPTION = DATA / "printed/models/inception_v3.relay"
RELAX = DATA / "relax/structure.py"
LOOP = next(DATA.glob("printed/*/while_loop.relay"))

VIEW = """() => [...document.querySelectorAll(".pane .drawing, #text > :first-child")]
    .filter((each) => each.checkVisibility())
    .flatMap((each) => Object.values(each.getBoundingClientRect().toJSON()))"""
# A user that is more than a pane away cannot be shown. In a drawing, it then has a signpost.
OUT_OF_SIGHT = """() => {
    const at = (part) => part.getBoundingClientRect();
    const holds = (pane, part) => at(part).top >= at(pane).top - 1 && at(part).bottom <= at(pane).bottom + 1
        && (pane.id === "text" || (at(part).left >= at(pane).left - 1 && at(part).right <= at(pane).right + 1));
    const share = (pane, a, b) => Math.max(
        (Math.max(at(a).bottom, at(b).bottom) - Math.min(at(a).top, at(b).top)) / pane.clientHeight,
        pane.id === "text" ? 0 : (Math.max(at(a).right, at(b).right) - Math.min(at(a).left, at(b).left)) / pane.clientWidth);
    const missing = [];
    for (const pane of ["graph", "body", "text"].map(byId).filter((each) => each.checkVisibility())) {
        const own = pane.querySelector(".node.chosen, #text .chosen") ?? pane.querySelector(".holder");
        if (!own || share(pane, own, own) > 1) continue;
        if (!holds(pane, own)) missing.push(`the node in ${pane.id}`);
        const [user] = chosen.users.map(({ id }) => pane.querySelector(`#${id}, #line-${id}`)).filter(Boolean)
            .sort((a, b) => share(pane, own, a) - share(pane, own, b));
        const isFar = user && share(pane, own, user) > 0.95;
        if (user && !isFar && !holds(pane, user)) missing.push(`the user in ${pane.id}`);
    }
    return missing;
}"""
CLICKABLE = """(selector) => [...document.querySelectorAll(selector)].flatMap((each) => {
    const { x, y, width, height } = each.getBoundingClientRect();
    const point = [x + Math.min(width / 2, 200), y + height / 2];
    return each.contains(document.elementFromPoint(...point)) ? [point] : [];
})"""
KEYS = ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Shift+ArrowRight", "Enter", "Escape"]


def name(tab):
    return tab.evaluate("chosen?.name")


def press(tab, *keys):
    """The chosen node after each key."""
    return [tab.keyboard.press(key) or name(tab) for key in keys]


def take_a_step(tab, chance):
    anchor = chance.choice(tab.evaluate("data.anchors"))[0]
    way = chance.choice(["keys", "click", "click", "search", "address"])
    if way == "keys":
        press(tab, *chance.choices(KEYS, k=3))
    elif way == "click":
        selector = chance.choice([".node, .pin", "#text div[id], #text .index", "#details a"])
        if points := tab.evaluate(CLICKABLE, selector):
            tab.mouse.click(*chance.choice(points), click_count=chance.choice([1, 2]))
    elif way == "search":
        tab.keyboard.type(f"/{chance.choice([anchor, 'conv', 'relu'])}\n")
        if tab.inner_text("#hits") == "no match":
            press(tab, "Escape")
    else:
        tab.evaluate("(at) => { location.hash = encodeURIComponent(at); followAddress(); }", anchor)


@pytest.mark.parametrize(
    ("source", "zoom"),
    [(YOLO, ""), (YOLO, "++"), (FUSED, ""), (PARTITIONED, "-"), (RELAX, ""), (RELAX, "+++")],
    ids=lambda each: getattr(each, "stem", each),
)
def test_every_way_to_a_node_ends_in_the_view_of_its_address(source, zoom, page, browser):
    tab, chance = page(source), random.Random(source.stem + zoom)
    fresh = browser.new_page(viewport=tab.viewport_size)
    tab.keyboard.type(zoom)
    scale = tab.evaluate("graph.scale") if zoom else None
    press(tab, "ArrowDown")
    for _ in range(20):
        take_a_step(tab, chance)
        fresh.goto("about:blank")
        fresh.goto(tab.url)
        if zoom:
            fresh.evaluate("(scale) => graph.zoom(scale / graph.scale)", scale)
        assert name(tab) == name(fresh)
        assert tab.evaluate(VIEW) == pytest.approx(fresh.evaluate(VIEW), abs=0.1), tab.url
        assert tab.evaluate(OUT_OF_SIGHT) == [], tab.url
    fresh.close()


@pytest.mark.parametrize("source", [YOLO, INCEPTION, RELAX, LOOP], ids=lambda each: each.stem)
def test_every_node_is_in_sight_with_its_nearest_user(source, page):
    script = f"""() => nodes.filter((_, at) => at % Math.ceil(nodes.length / 150) === 0)
        .flatMap((node) => (choose(node), ({OUT_OF_SIGHT})().map((each) => `${{node.name}}: ${{each}}`)))"""
    assert page(source).evaluate(script) == []


def test_a_variable_far_along_its_line_is_in_sight(page):
    tab = page(YOLO, at="#w14")
    press(tab, "r")
    word, pane = (tab.locator(each).bounding_box() for each in ("#text span.chosen", "#text"))
    assert pane["x"] <= word["x"] <= pane["x"] + pane["width"] - word["width"]


def test_a_search_goes_on_from_its_last_hit(page):
    tab = page("-", stdin=main("%0 = abs(%x); %1 = exp(%0); %2 = abs(%1); %3 = abs(%2); abs(%3)"))
    tab.keyboard.type("/abs\n")
    assert press(tab, "ArrowDown", "Enter", "ArrowDown", "Enter") == ["%1", "%2", "%3", "result"]
    assert tab.inner_text("#hits") == "4 of 4"
    tab.keyboard.type("/exp\n")
    assert press(tab, "ArrowUp", "Enter") == ["%0", "%1"]


@pytest.mark.parametrize(
    ("at", "selector", "wanted"),
    [
        ("#13", "#details a:text-is('%4')", "%4"),
        ("#13", "#text .chosen .index:text-is('%4')", "%4"),
        ("#13", "#text .global:text-is('@tvmgen_default_npu_main_9') >> nth=0", None),
        ("#13", "#graph .node:has(text:text-is('%8'))", "result of @tvmgen_default_npu_main_8"),
    ],
)
def test_a_double_click_stays_with_what_its_first_click_chose(at, selector, wanted, page):
    tab = page(YOLO, at=at)
    if not wanted:
        tab.click(selector)
        wanted = name(tab)
        tab.go_back()
    tab.dblclick(selector, delay=30)
    assert name(tab) == wanted


def test_a_double_click_on_a_pin_enters_its_call(page):
    tab = page(FUSED)
    pin = tab.locator("#graph .pin:has-text('conv2d')").nth(7)
    call = pin.inner_text().split()[0]
    pin.dblclick(delay=30)
    assert tab.inner_text("#trail").split()[1] == call


def test_the_zoom_outlasts_a_search_until_a_fit(page):
    tab = page(INCEPTION, at="#20")
    tab.keyboard.type("/conv2d\n++")
    for key in ("Enter", "Escape", "/", "r", "Escape"):
        press(tab, key)
        assert tab.evaluate("graph.scale") == pytest.approx(0.7 * 1.25**2)
    press(tab, "0", "ArrowDown")
    assert tab.evaluate("graph.scale") == 0.7


def test_the_pane_that_was_used_last_is_zoomed(page):
    def zoomed():
        before = tab.evaluate("[graph.scale, body.scale]")
        press(tab, "+")
        after = tab.evaluate("[graph.scale, body.scale]")
        return [pane for pane, a, b in zip(("graph", "body"), before, after, strict=True) if a != b]

    tab = page(PARTITIONED)
    tab.dblclick("#graph .node:has(text:text-is('%1'))")
    assert zoomed() == ["graph"]
    press(tab, "ArrowUp")
    assert zoomed() == ["body"]
    tab.click("#graph", position={"x": 5, "y": 5})
    assert zoomed() == ["graph"]


def test_a_zoom_after_a_pan_does_not_go_back_to_the_node(page):
    tab = page(INCEPTION, at="#20")
    tab.evaluate("graph.pan(0, -3000)")
    press(tab, "+")
    assert tab.locator("#graph .node.chosen").bounding_box()["y"] < -3000


MUTUAL = "def @f(%a) { %7 = abs(%a); @g(%7) }\ndef @g(%b) { %8 = sin(%b); @f(%8) }\n" + main(
    "%0 = @f(%x);\n%1 = @g(%0);\nexp(%1)"
)


@pytest.mark.parametrize("text", [LOOP.read_text(), MUTUAL], ids=["loop", "mutual"])
@pytest.mark.parametrize("side", ["args", "users"])
def test_up_and_down_come_to_an_end(side, text, page):
    script = """(side) => nodes.filter((node) => {
        choose(node);
        nodes.forEach(() => follow(side));
        const end = chosen;
        follow(side);
        return chosen !== end;
    }).map((node) => node.name)"""
    assert page("-", stdin=text).evaluate(script, side) == []


def test_down_leaves_a_loop(page):
    assert press(page(LOOP, at="#3"), *["ArrowDown"] * 4)[2:] == ["%5", "result"]


def first_hits(tab, queries):
    return {each: tab.fill("#search", each) or name(tab) for each in queries}


def test_an_address_or_a_line_of_relay_is_found(page):
    line = next(each for each in YOLO.read_text().splitlines() if "%13 = " in each)
    queries = ["13", "#13", "#%13", "%13 =", "%13=", "%13,", line, line.partition("=")[2]]
    tab = page(YOLO)
    assert first_hits(tab, queries) == dict.fromkeys(queries, "%13")
    wanted = {"%w1": "%w1", "#w1": "%w1", "%999 =": None, "#999": None, "#": None, "=": None}
    assert first_hits(tab, wanted) == wanted


def test_an_index_is_never_read_as_an_escape(page, tmp_path):
    chain = "".join(f"%{n} = fn (%p) {{ abs(%p) }}; %{n + 1} = %{n}(%x);" for n in (7, 37, 20))
    tab = page("-", stdin=main(chain + "(%8, %38, %21)"))
    wanted = {"result of %37": "result of %37", "%78": None, "#%78": None}  # 0x78 is an x.
    assert first_hits(tab, wanted) == wanted
    for each in ("result of %37", "result of %20"):
        tab.goto(f"{tab.url.partition('#')[0]}#{each}")
        tab.wait_for_selector(f"#details h2:has-text('{each} ')")
    (tmp_path / "new").write_text(main("%1 = abs(%x); %31 = sin(%1); exp(%31)"))
    tab.goto("about:blank")
    tab = page("-", "--diff", tmp_path / "new", stdin=main("exp(%x)"), at="#new:%31")
    assert name(tab) == "new:%31"
    wanted = {"new:%31": "new:%31", "new:%1 =": "new:%1", "new:%3": None}
    assert first_hits(tab, wanted) == wanted


def test_a_number_that_is_not_on_the_page_finds_no_other_index(page):
    tab = page("-", "--around", "37", "--depth", "0", stdin=main("%37 = abs(%x); exp(%37)"))
    assert first_hits(tab, ["3", "37"]) == {"3": None, "37": "%37"}


def test_a_searched_address_keeps_its_call(page):
    tab = page("-", stdin=main("%1 = fn (%p) { %0 = abs(%p); sin(%0) }; %2 = %1(%x); %1(%2)"))
    tab.keyboard.type("/#0&in=result\n")
    assert tab.inner_text("#trail").split()[1] == "result"


def test_shift_does_not_go_back_to_the_siblings_of_an_earlier_step(page):
    tab = page(YOLO, at="#13")
    assert press(tab, "ArrowUp", "Shift+ArrowRight") == ["%12", "%4"]
    tab.keyboard.type("/%20\n")
    assert press(tab, "Shift+ArrowRight") == ["%20"]


TWINS = """@I.ir_module
class Module:
    @R.function
    def f(a: R.Tensor((2,), dtype="float32")):
        lv: R.Tensor((2,), dtype="float32") = R.exp(a)
        return lv

    @R.function
    def main(x: R.Tensor((2,), dtype="float32")):
        cls = Module
        lv30: R.Tensor((2,), dtype="float32") = R.sqrt(x)
        lv3: R.Tensor((2,), dtype="float32") = cls.f(lv30)
        q: R.Tensor((2,), dtype="float32") = R.sin(lv3)
        q: R.Tensor((2,), dtype="float32") = R.cos(q)
        Lv: R.Tensor((2,), dtype="float32") = R.tan(q)
        lv: R.Tensor((2,), dtype="float32") = R.abs(Lv)
        return lv
"""


def test_an_address_or_a_line_of_relax_is_found(page):
    lines = TWINS.splitlines()
    wanted = {
        **dict.fromkeys(["lv3", "#lv3", "lv3:", "lv3 =", lines[11]], "lv3"),
        **dict.fromkeys(["f:lv", "#f:lv", "#f%3Alv", lines[4]], "f:lv"),
        **dict.fromkeys(["q:14", "#q:14", lines[13]], "q:14"),
        **dict.fromkeys(["q", "q:", "q ="], "q:13"),
        "R.sqrt": "lv30",
        "cls.f": "@f",
        "lv": "lv",
        "Lv": "Lv",
    }
    tab = page("-", stdin=TWINS)
    assert first_hits(tab, wanted) == wanted
    for key in ("lv3", "f:lv", "q:14"):
        tab.goto(f"{tab.url.partition('#')[0]}#{key}")
        tab.wait_for_selector(f"#details h2:has-text('{key} ')")


@pytest.mark.parametrize(("width", "height"), [(700, 800), (400, 700), (700, 450)])
def test_a_narrow_window_leaves_a_usable_body(width, height, page):
    tab = page(PARTITIONED)
    tab.set_viewport_size({"width": width, "height": height})
    tab.keyboard.type("/%5\n")
    assert tab.locator("#body").bounding_box()["height"] >= 220
    assert tab.evaluate(OUT_OF_SIGHT) == []

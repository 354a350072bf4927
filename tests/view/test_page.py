"""The page, in a real browser."""

import numpy as np
import pytest
from support import DATA, HOSTILE, MARKUP, ROOT, YOLO, main

import relayidx

pytestmark = pytest.mark.slow
CNN = DATA / "runs/branched_cnn"


def chosen(tab):
    """The node's name, once the graph, the text and the details agree on it."""
    name = tab.inner_text("#details h2").split()[0]
    assert name in tab.text_content(".pane .node.chosen").split()[:2]
    assert tab.inner_text("#text .chosen").split()[0] == name
    return name


def test_links_clicks_and_keys(page):
    tab = page(YOLO, at="#13")
    assert (chosen(tab), tab.locator("#details a").all_inner_texts()) == (
        "%13",
        [
            "%12",
            "%4",
            "%14",
            "@tvmgen_default_npu_main_13",
            "result of @tvmgen_default_npu_main_13",
        ],
    )
    tab.click("#graph .node:has(text:text-is('%12'))")
    assert chosen(tab) == "%12"
    tab.click("#text div:has-text('%5 = ') .comment >> nth=0")
    assert chosen(tab) == "%5"
    for key, name in (
        ("ArrowUp", "%4"),
        ("ArrowDown", "%5"),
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
    assert press(tab, "Enter", "Enter") == ["%0", "%1"]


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


def edges(tab, selector=".near"):
    """Each arrow as the names of its two boxes."""
    return set(
        map(
            tuple,
            tab.eval_on_selector_all(
                f".pane .edge{selector}",
                "all => all.map(each => each.id.split('-').map(id => nodeWithId.get(id).name))",
            ),
        )
    )


def press(tab, *keys):
    names = []
    for key in keys:
        tab.keyboard.press(key)
        names.append(tab.evaluate("chosen?.name"))
    return names


def test_arrows_details_and_keys_agree(page):
    tab = page(YOLO, at="#13")
    assert edges(tab) == {("%12", "%13"), ("%4", "%13"), ("%13", "%14")}
    assert press(tab, "ArrowUp", "Shift+ArrowRight", "ArrowDown", "Shift+ArrowRight") == [
        "%12",
        "%4",
        "%5",
        "%13",
    ]


def test_keys_enter_and_leave_a_function(page):
    tab = page(ROOT / "samples/partitioned.relay", at="#1")
    assert not tab.is_visible("#inside")
    assert press(tab, "Enter", "ArrowUp", "Enter", "ArrowUp")[1::2] == ["%7", "%5"]
    assert (chosen(tab), tab.inner_text("#trail").split()[1]) == ("%5", "%1")
    assert press(tab, "ArrowUp", "ArrowUp", "ArrowUp", "ArrowUp")[-1] == "%0"
    tab.click("#text .index:text-is('%5')")
    assert press(tab, "ArrowDown", "ArrowDown", "Escape")[1:] == ["%7", "%1"]
    assert not tab.is_visible("#inside")


def test_names_lead_to_their_own_nodes(page):
    text = "def @f(%x) { abs(%x) }\n" + main("%0 = exp(%x);\nlet %y = %0;\n@f(%y)")
    tab = page("-", stdin=text, at="#y")
    assert chosen(tab) == "%0"
    for line, address in (("abs(", "#x~2"), ("exp(", "#x"), ("@f(%y", "#0")):
        tab.click(f"#text div:has-text('{line}') .variable")
        assert tab.url.endswith(address)


def test_history(page):
    tab = page(YOLO, at="#13")
    tab.click("#graph .node:has(text:text-is('%12'))")
    tab.keyboard.type("/%4\n")
    for name in ("%12", "%13"):
        tab.go_back()
        tab.wait_for_selector(f"#details h2:has-text('{name}')")


def test_no_match_leaves_nothing_chosen(page):
    tab = page(YOLO, at="#999")
    assert (tab.inner_text("#hits"), tab.locator(".chosen").count()) == ("no match for #999", 0)
    tab.click("#text .index:text-is('%13')")
    tab.fill("#search", "nothing")
    assert (tab.inner_text("#hits"), tab.locator(".chosen").count()) == ("no match", 0)
    tab.fill("#search", "%w14")
    assert (tab.evaluate("chosen.name"), "%14" in tab.text_content(".holder")) == ("%w14", True)
    assert (press(tab, "Escape"), tab.input_value("#search"), tab.locator(".hit").count()) == (
        ["%13"],
        "",
        0,
    )


def test_from_afar_boxes_keep_their_names_and_hits(page):
    tab = page(DATA / "printed/passes/resnet_fused.relay")
    assert tab.locator("#graph .pin:has-text('conv2d')").count() >= 15
    tab.fill("#search", "max_pool")
    tab.click("#fit")
    assert tab.locator("#graph .pin.hit").count() == 1


def test_the_node_survives_a_resize_and_the_theme_a_reload(page):
    tab = page(YOLO, at="#13")
    tab.click("#theme")
    tab.set_viewport_size({"width": 420, "height": 700})
    tab.wait_for_function("""() => {
        const box = document.querySelector("#graph .node.chosen").getBoundingClientRect();
        const pane = byId("graph").getBoundingClientRect();
        return box.right <= pane.right && box.top >= pane.top && box.bottom <= pane.bottom;
    }""")
    tab.reload()
    assert tab.get_attribute("html", "data-theme") == "dark"


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_ink_has_contrast_on_every_ground(theme, page):
    def luminance(name):
        colour = tab.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        digits = colour[1:] if len(colour) == 7 else "".join(2 * each for each in colour[1:])
        channels = np.array([*bytes.fromhex(digits)]) / 255
        linear = np.where(
            channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4
        )
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    tab = page(YOLO)
    tab.evaluate(f"setTheme('{theme}')")
    inks = {
        n: luminance(n)
        for n in ("ink", "faint", "accent", "index", "variable", "keyword", "literal")
    }
    for ground in (
        "page",
        "panel",
        "chosen",
        "near",
        "input",
        "grave",
        "warm",
        "bad",
        "changed",
        "added",
        "moved",
        "good",
    ):
        paper = luminance(ground)
        assert [name for name, ink in inks.items() if max(ink / paper, paper / ink) < 4.5] == [], (
            ground
        )


def test_a_sparse_comparison_says_what_it_did_not_see(page, tmp_path):
    bad = np.load(CNN / "values_perturbed.npz")
    np.savez(tmp_path / "sparse.npz", **{key: bad[key] for key in ("3", "19")})
    tab = page(CNN / "model.relay", "--run", CNN / "values.npz", tmp_path / "sparse.npz")
    assert "the fault lies between %3 and %19" in tab.inner_text("#legend")
    assert "compared 2 of 24 nodes" in tab.inner_text("#legend")
    signs = [tab.get_attribute(f"#text div:has-text('%{n} = ')", "data-sign") for n in (3, 12, 19)]
    assert (chosen(tab), signs) == ("%19", ["✓", "○", "▶"])


def test_suspects_checks_and_nans(page, tmp_path):
    tab = page(CNN / "model.relay", "--run", CNN / "values.npz", CNN / "values_perturbed.npz")
    assert (chosen(tab), tab.locator("#graph .node.differs").count()) == ("%12", 7)
    assert (press(tab, "n", "p"), tab.locator(".plot a").count()) == (["%14", "%12"], 24)
    tab = page(CNN / "model.relay", "--run", CNN / "values_perturbed.npz", "--check")
    assert (chosen(tab), "1 fault" in tab.inner_text("#legend")) == ("%12", True)
    assert "kernel_size=[3, 3]" in tab.inner_text("#details")
    values = dict(np.load(CNN / "values.npz"))
    values["8"].flat[0] = values["9"].flat[0] = np.nan
    np.savez(tmp_path / "run.npz", **values)
    tab = page(CNN / "model.relay", "--run", tmp_path / "run.npz")
    assert (chosen(tab), "1 NaN" in tab.inner_text("#details")) == ("%8", True)


def test_a_profile(page, tmp_path):
    kernels = [call for call in relayidx.load(CNN / "fused.relay").main.calls if call.target]
    rows = (
        f"k{n},{1 + 99 * (n == 2)},{call.target.attrs['hash']}" for n, call in enumerate(kernels)
    )
    (tmp_path / "times.csv").write_text("\n".join(["Name,Duration (us),Hash", *rows]))
    tab = page(CNN / "fused.relay", "--profile", tmp_path / "times.csv")
    assert (tab.evaluate("chosen.name"), tab.locator(".node.slow").count()) == (str(kernels[2]), 1)
    tab.click("#findings li:nth-child(2) a")
    tab.wait_for_selector(f"#details h2:has-text('{kernels[0]} ')")


def test_a_diff_shows_all_that_it_counts(page, tmp_path):
    old = "def @f(%a) { tanh(%a) }\n" + main(
        "%0 = exp(%x);\n%1 = abs(%0);\n%2 = add(%1, %w);\n@f(%2)", "%x, %w: int8"
    )
    new = "def @f(%a, Inline=1) { tanh(%a) }\n" + main(
        "%0 = exp(%x);\n%1 = add(%0, %w);\n%2 = sin(%1);\n@f(%2)", "%x, %w: int16"
    )
    (tmp_path / "new.relay").write_text(new)
    tab = page("-", "--diff", tmp_path / "new.relay", stdin=old, at="#new:2")
    assert "in new.relay: 1 added, 1 removed, 2 changed" in tab.inner_text("#legend")
    assert tab.locator("#findings li a").all_inner_texts() == ["%w", "@f", "%1", "new:%2"]
    assert tab.inner_text("#text .chosen").strip().startswith("new:%2 = sin(%2)")
    assert edges(tab, ".new") == {("%0", "%2"), ("%2", "new:%2"), ("new:%2", "result")}
    assert edges(tab, ".old") == {("%0", "%1"), ("%1", "%2"), ("%2", "result")}
    assert press(tab, "ArrowUp", "ArrowDown", "Shift+ArrowRight") == ["%2", "result", "new:%2"]


def test_names_stay_text_in_the_page(page):
    tab = page("-", stdin=HOSTILE, at="#0")
    assert MARKUP in tab.inner_text("#details")
    assert tab.locator("img, i, b").count() == 0


def faulty_page(page, tmp_path, change):
    values = dict(np.load(CNN / "values.npz"))
    change(values["12"])
    np.savez(tmp_path / "run.npz", **{key: values[key] for key in ("11", "12")})
    return page(CNN / "model.relay", "--run", tmp_path / "run.npz", "--check")


FLAT = (255, 170, 0)


def inked(tab, row, name):
    """Which cells of a map are not white."""
    return cells(tab, row, name).min(axis=2) < 255


def cells(tab, row, name):
    script = "map => [map.width, [...map.getContext('2d').getImageData(0, 0, map.width, map.height).data]]"
    width, data = tab.eval_on_selector(f"#details dt:text-is('{row}') + dd canvas.{name}", script)
    return np.array(data).reshape(-1, width, 4)[..., :3]


def test_a_dead_channel_is_seen(page, tmp_path):
    tab = faulty_page(page, tmp_path, lambda array: array[:, 2].fill(0))
    assert "channel 2 is not written" in tab.inner_text("#details strong")
    assert tab.inner_text("#details .element").startswith("[0, 2, ")
    assert inked(tab, "by channel", "expected").all()
    assert np.flatnonzero((cells(tab, "by channel", "actual") == FLAT).all(2)).tolist() == [2]
    assert "one value throughout" in tab.inner_text("#details dt:text-is('by channel') + dd")
    tab.click("#details .maps")
    assert tab.locator("#large canvas").first.bounding_box()["width"] > 300


def test_a_wrong_border_is_seen(page, tmp_path):
    tab = faulty_page(page, tmp_path, lambda array: array[:, :, -1].fill(50))
    script = "map => [...map.getContext('2d').getImageData(0, 0, 1, map.height).data]"
    greens = tab.eval_on_selector("#details canvas.error", script)[1::4]
    assert [green < 100 for green in greens] == [False] * 7 + [True]


def test_the_text_is_pretty_with_tvms_a_key_away(page):
    tab = page(CNN / "model.relay", at="#12")
    assert "// f32[1,4,8,8]" in tab.inner_text("#text .chosen")
    tab.keyboard.press("r")
    assert (chosen(tab), "/* ty=Tensor" in tab.inner_text("#text .chosen")) == ("%12", True)
    tab.click("#form")
    assert "// f32[1,4,8,8]" in tab.inner_text("#text .chosen")


def test_a_call_with_a_fault_inside_has_one_mark_and_leads_there(page, tmp_path):
    source = ROOT / "samples/partitioned.relay"
    run = relayidx.evaluate(module := relayidx.load(source), random=0)
    inner = module.calls_to("qnn.dense")[0].index
    np.savez(
        tmp_path / "run.npz",
        **{str(k).lstrip("%"): run[k] + 9 * (k == inner) for k in (0, 1, inner, "%x")},
    )
    tab = page(source, "--run", tmp_path / "run.npz", "--check", at="#1")
    assert (
        tab.locator("#graph .chosen.faulty").count()
        == tab.locator("#text .chosen.faulty").count()
        == 1
    )
    assert tab.inner_text("#details dt:text-is('look inside at') + dd") == f"✗ %{inner}"


TWICE = "def @f(%a) { %9 = abs(%a); sin(%9) }\n" + main(
    "%0 = exp(%x);\n%1 = @f(%0);\n%2 = @f(%1);\ntanh(%2)"
)


@pytest.mark.parametrize(("call", "argument"), [("%1", "%0"), ("%2", "%1")])
def test_a_function_opens_under_the_call_that_was_chosen(call, argument, page):
    tab = page("-", stdin=TWICE, at=f"#{call[1:]}")
    press(tab, "Enter", "ArrowUp")
    assert tab.inner_text("#trail").split()[1] == call
    assert call in tab.text_content("#graph .holder")
    assert press(tab, "Escape", "Enter", "ArrowDown") == [call, "result of @f", call]
    assert press(tab, "Enter", "ArrowUp", "ArrowUp", "ArrowUp")[-1] == argument


def test_every_call_of_a_changed_function_is_marked(page, tmp_path):
    (tmp_path / "new.relay").write_text(TWICE.replace("abs", "erf"))
    tab = page("-", "--diff", tmp_path / "new.relay", stdin=TWICE)
    assert tab.locator("#graph .node.changed").count() == 2


def test_a_block_that_is_called_keeps_its_user(page):
    tab = page(next(DATA.glob("printed/*/while_loop.relay")), at="#4")
    assert tab.inner_text("#details dt:text-is('users') + dd") == "%5"


def test_the_worst_layer_leads_and_not_the_first_difference(page, tmp_path):
    bad = dict(np.load(CNN / "values_perturbed.npz"))
    bad["0"] = bad["0"] * np.float32(1.001)
    np.savez(tmp_path / "bad.npz", **bad)
    tab = page(CNN / "model.relay", "--run", CNN / "values.npz", tmp_path / "bad.npz")
    assert tab.inner_text("#legend span >> nth=1").startswith("%12 adds the most error")
    assert (chosen(tab), tab.get_attribute("#text .chosen", "data-sign")) == ("%12", "▲")
    assert tab.locator("#details .element").count() == 5


def test_a_link_to_the_chosen_node_brings_it_back(page, tmp_path):
    tab = faulty_page(page, tmp_path, lambda array: array.fill(0))
    tab.evaluate("graph.pan(5000, 0)")
    tab.click("#findings li a")
    assert in_sight(tab, ".chosen")


def in_sight(tab, selector):
    pane, box = (tab.locator(each).bounding_box() for each in ("#graph", f"#graph .node{selector}"))
    ends = (("x", "width"), ("y", "height"))
    return all(pane[at] <= box[at] <= pane[at] + pane[size] - box[size] for at, size in ends)


def test_the_arguments_come_into_view(page):
    tab = page(YOLO)
    tab.click("#text .index:text-is('%13')")
    assert all(in_sight(tab, f":has(text:text-is('%{n}'))") for n in (12, 13, 14))
    tab.keyboard.type("++")
    tab.click("#graph .signpost:text-is('↑ %4')")
    assert (chosen(tab), in_sight(tab, ".chosen")) == ("%4", True)


def test_close_needs_one_click_during_a_search(page):
    tab = page(ROOT / "samples/partitioned.relay")
    tab.fill("#search", "qnn.dense")
    tab.click("#close")
    assert not tab.is_visible("#inside")


def test_enter_does_not_go_to_the_last_button(page):
    tab = page(ROOT / "samples/partitioned.relay", at="#1")
    tab.click("#theme")
    tab.keyboard.press("Enter")
    assert (tab.is_visible("#inside"), tab.get_attribute("html", "data-theme")) == (True, "dark")


def test_the_details_start_at_their_top(page, tmp_path):
    tab = page(CNN / "model.relay", "--run", CNN / "values.npz", CNN / "values_perturbed.npz")
    assert tab.evaluate("byId('details').scrollTop = 60, byId('details').scrollTop") == 60
    tab.keyboard.press("n")
    assert tab.evaluate("byId('details').scrollTop") == 0


def test_the_keys_and_the_zoom_can_be_found(page):
    tab = page(YOLO, at="#13")
    tab.keyboard.press("?")
    assert "next or previous finding" in tab.inner_text("#help")
    assert (press(tab, "ArrowUp", "Escape"), tab.is_visible("#help")) == (["%13", "%13"], False)
    scale = tab.evaluate("graph.scale")
    tab.click("#zoom-in")
    assert tab.evaluate("graph.scale") == pytest.approx(scale * 1.25)


def test_search_puts_operators_before_weights(page):
    tab = page("-", stdin=main("%0 = nn.dense(%x, %dense_weight);\nexp(%0)", "%x, %dense_weight"))
    tab.fill("#search", "dense")
    assert (tab.evaluate("chosen.name"), tab.inner_text("#hits")) == ("%0", "1 of 2")


FUSED, INCEPTION = (
    DATA / "printed/passes/resnet_fused.relay",
    DATA / "printed/models/inception_v3.relay",
)


def test_a_typed_search_ends_in_the_view_of_its_address(page):
    view = "[graph.x, graph.y, graph.scale, byId('inside').hidden, chosen.name]"
    tab = page(YOLO)
    tab.keyboard.type("/%13\n")
    typed = tab.evaluate(view)
    tab.reload()
    assert typed == pytest.approx(tab.evaluate(view))


def test_hits_keep_the_scale_share_one_entry_and_leave_the_keys_free(page):
    tab = page(INCEPTION)
    entries = tab.evaluate("history.length")
    tab.keyboard.type("/conv2d" + "\n" * 20)
    assert tab.inner_text("#hits").startswith("20 of")
    assert tab.evaluate("[graph.scale, history.length]") == [0.7, entries + 1]
    tab.keyboard.type("+" + "\n" * 9)
    assert tab.evaluate("graph.scale") == pytest.approx(0.7 * 1.25)
    assert (tab.input_value("#search"), in_sight(tab, ".chosen")) == ("conv2d", True)


def test_an_address_remembers_the_call(page):
    tab = page("-", stdin=TWICE, at="#2")
    press(tab, "Enter", "ArrowUp")
    tab.reload()
    assert (tab.url.endswith("#9&in=2"), tab.inner_text("#trail").split()[1]) == (True, "%2")


def test_the_text_follows_an_input(page):
    tab = page(INCEPTION, at="#300")
    tab.keyboard.type("/%data\n")
    word, pane = (tab.locator(each).bounding_box() for each in ("#text span.chosen", "#text"))
    assert pane["y"] <= word["y"] < pane["y"] + pane["height"]


def test_a_matchs_variable_is_no_input(page):
    text = "type Box { Full(int32) }\n" + main("match (%x) { Full(%v) => abs(%v) }", "%x: Box[]")
    tab = page("-", stdin=text, at="#v")
    assert tab.inner_text("#details h2").endswith("pattern variable")
    assert (tab.locator(".node.chosen.input").count(), press(tab, "ArrowUp")) == (0, ["%x"])


def test_the_text_fits_and_its_dividers_can_be_dragged(page):
    tab = page(CNN / "model.relay")
    assert tab.evaluate("byId('text').scrollWidth <= byId('text').clientWidth")
    for divider, (x, y) in {"column": (300, 400), "row": (900, 300)}.items():
        tab.hover(f"#{divider}-divider")
        tab.mouse.down()
        tab.mouse.move(x, y)
        tab.mouse.up()
    box = tab.locator("#text").bounding_box()
    assert (box["x"], box["y"] + box["height"]) == pytest.approx((300, 300), abs=2)


def test_down_starts_in_a_cut_fragment(page):
    tab = page("-", stdin="%8 = abs(%7);\n%9 = sin(%8);\n")
    assert press(tab, *["ArrowDown"] * 3) == ["%7", "%8", "%9"]


def test_a_diff_speaks_in_this_files_numbers_and_shows_new_types(page, tmp_path):
    x = "%x: Tensor[(2), float32]"
    new = main(
        '%40 = cast(%x, dtype="int8"); %41 = abs(%40); %42 = sum(%41, axis=[-1]); abs(%42)', x
    )
    (tmp_path / "new.relay").write_text(new)
    old = main("%0 = abs(%x); %1 = sum(%0, axis=[0]); abs(%1)", x)
    tab = page("-", "--diff", tmp_path / "new.relay", stdin=old, at="#1")
    assert tab.inner_text("#details dt:text-is('now') + dd").startswith("%1 = sum(%0, axis=[-1])")
    assert "now (2) int8" in tab.text_content("#graph .node.retyped >> nth=0")
    tab.click("#text .index:text-is('new:%40')")
    assert tab.evaluate("chosen.name") == "new:%40"


def test_other_inputs_lead_the_headline(page, tmp_path):
    module = relayidx.load(CNN / "model.relay")
    for seed in (0, 1):
        data = np.random.default_rng(seed).random(module.inputs[0].shape, "float32")
        relayidx.evaluate(module, {module.inputs[0].name: data}).save(tmp_path / f"{seed}.npz")
    tab = page(CNN / "model.relay", "--run", tmp_path / "0.npz", tmp_path / "1.npz")
    assert tab.inner_text("#legend").startswith("the inputs differ")
    assert tab.locator("#graph .first").all_text_contents()[0].split()[1] == "%data"


def test_no_bar_is_lost_and_the_headline_leads_to_each_list(page, tmp_path):
    text = main(
        "".join(f"%{n + 1} = negative(%{n});" for n in range(600)).replace("(%0)", "(%x)")
        + "abs(%600)"
    )
    values = {
        str(n): np.float32([1, 2]) * (-1) ** n * (1 + (n >= 20) + 8 * (n >= 590))
        for n in range(1, 601)
    }
    np.savez(tmp_path / "run.npz", **values)
    tab = page("-", "--run", tmp_path / "run.npz", "--check", stdin=text)
    assert [each.split()[:2] for each in tab.locator("#findings li").all_inner_texts()[:2]] == [
        ["✗", "%590"],
        ["✗", "%20"],
    ]
    plot, bar = (tab.locator(each).bounding_box() for each in (".plot", ".plot a.current"))
    assert (bar["x"] + bar["width"] <= plot["x"] + plot["width"], bar["width"]) == (True, 2)
    tab.set_viewport_size({"width": 1280, "height": 400})
    tab.click("#lists button:text-is('Skipped (1)')")
    assert tab.evaluate("byId('findings').scrollTop") > 0


def test_a_mistake_is_named(page, tmp_path):
    values = dict(np.load(CNN / "values.npz"))
    np.savez(tmp_path / "run.npz", **{"2": values["2"], "3": values["2"]})
    tab = page(CNN / "model.relay", "--run", tmp_path / "run.npz", "--check")
    assert "right values" in tab.inner_text("#details dt:text-is('mistake') + dd")


def test_zooming_keeps_the_chosen_box_in_its_place(page):
    tab = page(ROOT / "samples/partitioned.relay", at="#0")
    tab.keyboard.type("+++")
    assert in_sight(tab, ".chosen")

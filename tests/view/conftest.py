"""One browser for all the tests of the page."""

import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("no chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, cli, tmp_path):
    tab, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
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

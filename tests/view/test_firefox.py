"""The basics of the page in Firefox. Playwright drives only its own build, so this uses Marionette."""

import shutil

import pytest
from support import ROOT

pytestmark = pytest.mark.slow
CNN = ROOT / "samples/cnn"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("no firefox")
    marionette = pytest.importorskip("marionette_driver.marionette")
    folder = tmp_path_factory.mktemp("firefox")
    client = marionette.Marionette(
        bin=program, headless=True, port=0, workspace=str(folder), gecko_log=str(folder / "log")
    )
    client.start_session()
    yield client
    client.quit(in_app=False)
    client.cleanup()


@pytest.fixture
def page(firefox, cli, tmp_path):
    cli(
        "view",
        CNN / "model.relay",
        "--run",
        CNN / "good.npz",
        CNN / "bad.npz",
        "-o",
        tmp_path / "model.html",
    )
    firefox.navigate((tmp_path / "model.html").as_uri())
    return lambda selector: firefox.find_element("css selector", selector)


def test_it_opens_at_the_fault_with_its_maps(page, firefox):
    assert page("#details h2").text.split() == ["%12", "nn.conv2d"]
    assert page("#details strong").text == "only channel 1 is wrong"
    opacity = "return arguments[0].getContext('2d').getImageData(0, 0, 1, 1).data[3]"
    assert firefox.execute_script(opacity, [page("#details canvas.error")]) == 255


def test_clicks_keys_and_search(page):
    page("#details a[href='#11']").click()
    assert page("#text .chosen").text.split()[0] == "%11"
    page("body").send_keys("\ue015", "r")  # Down.
    assert page("#text .chosen").text.split()[0] == "%12"
    assert "/* ty=Tensor" in page("#text .chosen").text
    page("#search").send_keys("concatenate")
    assert page("#details h2").text.split()[0] == "%16"


def test_zoom_and_help(page):
    before = page("#graph svg").rect["width"]
    page("#zoom-in").click()
    assert page("#graph svg").rect["width"] == pytest.approx(before * 1.25, rel=0.01)
    page("#keys").click()
    assert page("#help").is_displayed()

"""The report as a reader meets it, in headless Chromium."""

import os
import shutil

import pytest
from support.pictures import AWKWARD

playwright = pytest.importorskip("playwright.sync_api")

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# The texts of the visible charts that are small, cut off by the edge, or on top of one another.
FAULTS = """() => [...document.querySelectorAll("svg")].flatMap((chart) => {
    const frame = chart.getBoundingClientRect();
    if (!frame.width) return [];
    const texts = [...chart.querySelectorAll("text")]
        .filter((text) => text.textContent && text.getAttribute("opacity") !== "0")
        .map((text) => ({ text, box: text.getBoundingClientRect() }));
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    return texts.filter(({ text, box }) =>
        parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a < 11
            && !/rotate/.test(text.getAttribute("transform"))
        || box.left < frame.left - 1 || box.right > frame.right + 1
        || box.top < frame.top - 1 || box.bottom > frame.bottom + 1
        || texts.some((other) => other.text !== text && meet(box, other.box))
    ).map(({ text }) => text.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program, args=QUIET, chromium_sandbox=not is_root
        )


@pytest.fixture(scope="module")
def report(legislature, tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "house.html"
    return legislature.report(file, individuals=True, title=AWKWARD[0], credit=AWKWARD[1])


@pytest.fixture
def page(browser, report):
    """Whatever a test does, the page must log nothing, open no dialog and fetch nothing."""
    page = browser.new_page(offline=True)
    noise, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda found: noise.append(str(found)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    yield page
    page.close()
    assert noise == [] and requests == [report.as_uri()]


def column(page, place):
    return page.locator(f"#directory td:nth-child({place})").all_text_contents()


@pytest.mark.parametrize("width", [375, 1200])
def test_charts_draw_and_are_legible(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    charts = page.locator("figure svg:visible")
    assert charts.count() == page.locator("figure").count() >= 6
    for chart in charts.all():
        assert chart.bounding_box()["width"] > min(width, 720) - 50
        assert chart.locator("path").count() > 5
    assert page.evaluate(FAULTS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_search_and_paging(page):
    assert page.inner_text("#count") == "1 to 20 of 40"
    first = column(page, 1)
    page.click("#next")
    assert len({*first, *column(page, 1)}) == 40 and page.is_disabled("#next")
    page.fill("#search", "NUNEZ")
    assert column(page, 1) == ["Núñez, 議員"]
    page.fill("#search", "member republican")
    assert set(column(page, 3)) == {"Republican"}
    page.fill("#search", "(nobody")
    assert column(page, 1) == [] and page.inner_text("#count") == "Nothing matches"


def test_sorting(page, legislature):
    scores = legislature.scores().sort("theta")
    for order, theta in (("ascending", scores["theta"]), ("descending", scores["theta"].reverse())):
        page.get_by_role("button", name="Score").press("Enter")
        shown = [float(text.replace("\u2212", "-")) for text in column(page, 4)]
        assert shown == pytest.approx(theta[:20].to_list(), abs=0.0051)
        assert page.get_attribute("th[aria-sort]", "aria-sort") == order
    page.get_by_role("button", name="Key").click()
    assert column(page, 2) == [str(key) for key in range(1, 21)]


def test_names_are_text(page):
    assert page.inner_text("h1") == AWKWARD[0] and AWKWARD[1] in page.inner_text("footer")
    in_charts = page.locator(".wide svg text").all_text_contents()
    for name in AWKWARD:
        page.fill("#search", name)
        assert name in column(page, 1) and name in in_charts
    assert page.locator("img, b, i").count() == 0 and page.locator("script").count() == 2


def test_the_policy_stops_any_other_script(browser, report, tmp_path):
    changed = tmp_path / "changed.html"
    text = report.read_text(encoding="utf-8")
    changed.write_text(
        text.replace("<main>", "<main><script>ran = true</script>"), encoding="utf-8"
    )
    page = browser.new_page(offline=True)
    page.goto(changed.as_uri())
    assert page.evaluate("typeof ran") == "undefined" and page.is_visible("#search")

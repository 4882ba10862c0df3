"""The report as a reader meets it, in headless Chromium."""

import io
import os
import re
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from support.pictures import AWKWARD, SENATORS

playwright = pytest.importorskip("playwright.sync_api")
pypdf = pytest.importorskip("pypdf")

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# Each visible text of a figure or table that is small, cut off, out of its cell, or on another.
FAULTS = """() => [...document.querySelectorAll("figure, .sheet")].flatMap((block) => {
    const frame = block.getBoundingClientRect();
    const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) {
        const range = document.createRange();
        range.selectNodeContents(walker.currentNode);
        for (const box of range.getClientRects()) {
            const node = walker.currentNode;
            if (box.width > 4 && node.data.trim()) texts.push([node, box]);
        }
    }
    const isOut = (box, edge) => box.left < edge.left - 1 || box.right > edge.right + 1;
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    return texts.filter(([node, box]) =>
        parseFloat(getComputedStyle(node.parentElement).fontSize) < 12
        || isOut(box, frame)
        || texts.some(([other, its]) => other !== node && meet(box, its))
    ).map(([node]) => node.data);
})"""

CENTRES = """(marks) => marks.map((mark) => {
    const box = mark.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2, mark.textContent];
})"""

SUBJECTS, ITEMS = (f"[aria-labelledby=all-{what}]" for what in ("subjects", "items"))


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
def reports(legislature, senate, survey, court, waves, classes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    versions = {"senate": senate, "survey": survey, "court": court, "waves": waves}
    options = {"individuals": True, "title": AWKWARD[0], "credit": AWKWARD[1]}
    return {
        name: version.report(folder / f"{name}.html", **options)
        for name, version in (versions | {"awkward": legislature, "classes": classes[0]}).items()
    }


@pytest.fixture
def opened(browser, reports):
    """Whatever a test does, a page must log nothing, open no dialog and fetch nothing else."""
    noise, requests = [], []

    def open_page(name, width=1200, **settings):
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800}, **settings)
        stack.callback(page.close)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda found: noise.append(str(found)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(reports[name].as_uri())
        return page

    with ExitStack() as stack:
        yield open_page
    assert noise == [] and {*requests} <= {file.as_uri() for file in reports.values()}


def column(page, heading, section=SUBJECTS):
    """Its cells that are on the screen."""
    place = page.locator(f"{section} thead th").all_inner_texts().index(heading) + 1
    return page.locator(f"{section} tbody tr:visible > :nth-child({place})").all_text_contents()


def number(text):
    return float(text.replace("\u2212", "-").rstrip("% "))


@pytest.mark.parametrize("name", ["senate", "survey", "court", "waves", "awkward", "classes"])
def test_everything_is_legible_at_every_width_and_no_column_is_lost(opened, name):
    page = opened(name)
    assert page.locator("figure").count() >= (4 if name == "classes" else 6)
    count_shown = "(all) => all.filter((each) => each.checkVisibility()).length"
    cells = page.locator("th, td").evaluate_all(count_shown)
    for width in (1200, 690, 375, 320):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FAULTS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("th, td").evaluate_all(count_shown) == cells


@pytest.mark.parametrize("width", [375, 1200])
def test_marks_lie_where_their_axes_say(opened, senate, width):
    page, scores = opened("senate", width), senate.scores(term=117)

    def read_off(ticks, marks, side):
        places = [(at[side], number(at[2])) for at in ticks.evaluate_all(CENTRES)]
        line = np.polyfit(*zip(*places, strict=True), 1)
        found = {at[2].partition(":")[0]: at[side] for at in marks.evaluate_all(CENTRES)}
        return np.polyval(line, [found[name] for name in scores["name"]])

    rows, plane = (
        page.locator("figure", has_text=title) for title in ("Ideal points, C", "against")
    )
    dots = ":is(circle, path):has(title)"
    across = read_off(rows.locator(".ticks text"), rows.locator(dots), 0)
    np.testing.assert_allclose(across, scores["theta"], atol=0.03)
    up = read_off(plane.locator(".marks > text"), plane.locator(dots), 1)
    np.testing.assert_allclose(up, scores["theta"], atol=0.03)


def test_without_javascript_every_row_shows_and_no_dead_control(opened):
    page = opened("senate", 375, java_script_enabled=False)
    assert len(column(page, "Party")) == 3 * 64 and len(column(page, "Key", ITEMS)) == 360
    assert page.locator(":is(input, select, button):visible").count() == 0


def printed(page):
    reader = pypdf.PdfReader(io.BytesIO(page.pdf(format="Letter")))
    return [" ".join(sheet.extract_text().split()) for sheet in reader.pages]


def test_paper_has_every_row_under_repeated_headings(opened):
    page = opened("senate")
    sheets, row = printed(page), r"141\d\d ?11[567] ?(?:Democrat|Republican)"
    listing = [sheet for sheet in sheets if re.search(row, sheet)]
    assert len(listing) > 2 and len(re.findall(row, " ".join(listing))) == 3 * 64
    assert all(re.search("Senator ?Key ?Congress ?Party", sheet) for sheet in listing)
    assert len(set(re.findall(r"11[567]/Senate/\d+", " ".join(sheets)))) == 360
    [main] = [sheet for sheet in sheets if "Ideal points, Congress 117" in sheet]
    assert len(set(re.findall("SENATOR, [A-H][a-h]", main))) == 60
    endings = [sheet.rstrip("0123456789 ") for sheet in sheets]
    assert all(endings) and not any(
        ending.endswith(tuple(page.locator("h2, h3").all_inner_texts())) for ending in endings
    )
    page.locator(SUBJECTS).get_by_label("Congress").select_option(label="116")
    chosen = " ".join(printed(page))
    assert len(re.findall(row, chosen)) == 64 and "Only 64 of 192 rows: 116." in chosen


def test_filters_search_and_pages(opened):
    page = opened("senate")
    table = page.locator(SUBJECTS)
    status, box = table.get_by_role("status"), table.get_by_role("searchbox")
    assert status.inner_text() == "1 to 20 of 192"
    table.get_by_label("Congress").select_option(label="116")
    table.get_by_label("Party").select_option(label="Republican")
    first = column(page, "Key")
    table.get_by_role("button", name="Next").press("Enter")
    assert {*first, *column(page, "Key")} == {str(key) for key in range(14133, 14164)}
    assert set(column(page, "Congress")) == {"116"} and status.inner_text() == "21 to 31 of 31"
    typed = ["ase sorensen", "Walesa", "o'brien", "名前"]
    for words, name in [*zip(typed, SENATORS, strict=True), ("14140", SENATORS[0])]:
        box.fill(words)
        assert column(page, "Senator") == [name]
    table.get_by_label("Party").select_option(label="All")
    for words in ("116", "(nobody"):
        box.fill(words)
        assert column(page, "Key") == [] and status.inner_text() == "Nothing matches"
    page.locator(ITEMS).get_by_role("searchbox").fill("TOPIC 11")
    assert column(page, "Key", ITEMS) == [f"{term}/Senate/11" for term in (115, 116, 117)]


def test_a_static_score_is_listed_in_its_own_terms(opened):
    page = opened("waves")
    page.locator(SUBJECTS).get_by_label("Wave").select_option(label="2")
    assert set(column(page, "Wave")) == {"2"}
    assert page.locator(SUBJECTS).get_by_role("status").inner_text() == "1 to 20 of 200"


def test_sorting(opened, legislature):
    page, scores = opened("awkward"), legislature.scores().sort("theta")
    for order, theta in (("ascending", scores["theta"]), ("descending", scores["theta"].reverse())):
        page.get_by_role("button", name="Score").press("Enter")
        shown = list(map(number, column(page, "Score")))
        assert shown == pytest.approx(theta[:20].to_list(), abs=0.0051)
        assert page.get_attribute("th[aria-sort]", "aria-sort") == order
    page.get_by_role("button", name="Key").click()
    assert column(page, "Key") == [str(key) for key in range(1, 21)]


def test_names_are_text(opened):
    page = opened("awkward")
    assert page.inner_text("h1") == AWKWARD[0] and AWKWARD[1] in page.inner_text("footer")
    in_charts = page.locator("figure th").all_text_contents()
    for name in AWKWARD:
        page.locator(SUBJECTS).get_by_role("searchbox").fill(name)
        assert name in column(page, "Subject") and name in in_charts
    assert page.locator("img, b, i").count() == 0 and page.locator("script").count() == 1


def test_the_policy_stops_any_other_script(browser, reports, tmp_path):
    changed = tmp_path / "changed.html"
    text = reports["awkward"].read_text(encoding="utf-8")
    changed.write_text(
        text.replace("<main>", "<main><script>ran = true</script>"), encoding="utf-8"
    )
    page = browser.new_page(offline=True)
    page.goto(changed.as_uri())
    assert page.evaluate("typeof ran") == "undefined" and page.is_visible("input")

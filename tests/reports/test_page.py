"""The HTML report, in a real browser that has no network."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from kbctl.reports.page import write_report
from kbctl.reports.results import load
from kbctl.runs.store import Run

pytestmark = [
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs .ci/tools/browser.sh"),
]
expect.set_options(timeout=60_000)
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><!--"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser):
    page, problems, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(folder):
        write_report(load([folder]), Run(folder).report_path)
        page.goto((folder / "report.html").as_uri(), timeout=120_000)
        return page

    yield open_report
    page.close()
    assert not problems
    assert len(requests) == 1


def test_every_view_shows_the_run(make_run, show):
    fast = {"speedup": 2.0, "response": "fast code", "bandwidth_gbs": 900.0, "roofline_share": 0.3}
    run = make_run(
        ({"model": "weak"}, {"loss/a": ["wrong_output"], "math/b": []}),
        ({"model": "zealous"}, {"loss/a": [fast], "math/b": [0.5]}),
    )

    page = show(run)

    expect(page.locator("#leaderboard tbody th")).to_have_text(["zealous", "weak"])
    page.select_option("#heat-entrant", "zealous")
    expect(page.locator("#heat td")).to_have_text(["100% of 1", "100% of 1"])
    expect(page.locator("#curves polyline")).to_have_count(2)
    expect(page.locator("#cause-legend li")).to_have_text(["passed", "wrong_output", "missing"])
    page.select_option("#status", "passed")
    expect(page.locator("#count")).to_have_text("2 of 3")
    page.locator("#candidates button").first.click()
    for text in ("fast code", "0.5 ms", "900 GB/s", "30%"):
        expect(page.locator("#detail")).to_contain_text(text)


def test_a_models_text_stays_text(make_run, show):
    outcome = {"status": "runtime_error", "message": MARKUP, "log": MARKUP, "response": MARKUP}

    page = show(make_run(({"model": MARKUP}, {"a": [outcome]})))
    page.locator("#candidates button").click()

    expect(page.locator("#leaderboard tbody th")).to_have_text(MARKUP)
    expect(page.locator("#detail pre").last).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_ten_thousand_records_stay_usable(make_run, show):
    tasks = {f"task{at}": [1.5, "wrong_output"] * 10 for at in range(499)}
    tasks["needle"] = [1.5] * 19 + [{"speedup": 9.0, "response": "the last one"}]

    page = show(make_run(tasks))

    expect(page.locator("#count")).to_have_text("10000 of 10000")
    page.click("#more")
    expect(page.locator("#candidates tr")).to_have_count(200)
    page.fill("#search", "NEEDLE")
    page.select_option("#order", "fastest first")
    expect(page.locator("#count")).to_have_text("20 of 10000")
    page.locator("#candidates button").first.click()
    expect(page.locator("#detail")).to_contain_text("the last one")

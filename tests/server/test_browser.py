"""The report and the server's page, in real Chromium."""

import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import longplay

NASTY = '<script>document.title = "run"</script><img src=x> =1+1'


@pytest.fixture
def page():
    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("install Chromium, or name its program in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
        trouble = []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        local = ("file:", "data:", "http://127.0.0.1:")
        page.route(
            "**/*",
            lambda route: (
                route.continue_()
                if route.request.url.startswith(local)
                else (trouble.append(route.request.url), route.abort())
            ),
        )
        yield page
        assert trouble == [] and page.title() != "run"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        browser.close()


@pytest.fixture(scope="module")
def compared(chains, tmp_path_factory):
    ids = [f"i{n}" for n in range(40)]
    items = pl.DataFrame(
        {"item": ids, "title": [f"{item} {NASTY}" for item in ids], "genres": [NASTY, "x"] * 20}
    )
    log = chains.with_columns(user=pl.col("user") + NASTY)
    return longplay.compare(
        log, "<b>bold</b>=ease,item-knn", items=items, out=tmp_path_factory.mktemp("out")
    )


def test_the_report(page, compared):
    page.goto(Path(compared.report).as_uri())
    expect(page.locator("article h3").first).to_contain_text(NASTY)
    assert page.locator("[data-figure]").count() == page.locator(".js-plotly-plot").count() > 2
    assert page.locator(".js-plotly-plot text", has_text="<b>bold</b>").count() > 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 26)"


def test_a_person_can_be_the_user(page, compared, serve):
    page.goto(serve(compared.verdict.file)[1])
    expect(page.locator("#picks small").first).to_contain_text("newcomer")
    page.fill("#search", "i17 ")
    expect(page.locator("#found li")).to_have_count(1)
    page.locator("#found button").last.click()
    expect(page.locator("#history")).to_contain_text(f"i17 {NASTY}")
    expect(page.locator("#picks small").last).to_contain_text("because of i17")

"""The report, used in a real browser."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import explorer
from tests.mix.support import CHAT, JOBS, TRAIN
from tests.support import SMALL

sync_api = pytest.importorskip("playwright.sync_api")

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
FLAGS += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
A4_PX = 703  # between the page's margins
MARKET = {"accelerator": ["h100-sxm", "b200", "mi355x"], "gpus": [8, 16, 32, 64, 128, 512], "rails": [1, 8]}

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on the PATH")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Any message on the console, and any request, fails the test."""
    pages = {}

    @contextmanager
    def page_of(run, width=1280, **options):
        if run not in pages:
            pages[run] = explorer.report(run, tmp_path_factory.mktemp("page") / "report.html")
        page, heard = browser.new_page(viewport={"width": width, "height": 900}, **options), []
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "request"):
            page.on(event, lambda one: heard.append(str(one)))
        page.goto(pages[run].as_uri())
        page.wait_for_selector("body[data-charts]")
        assert page.locator(".chart").count() == page.locator(".chart svg.marks").count()
        yield page
        assert len(heard) == 1 and not page.locator("img").count(), heard
        page.close()

    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield page_of
        browser.close()


@pytest.fixture(scope="module")
def market_run(swept):
    return swept(cluster=MARKET, limits={"capex_usd": {"max": "8M"}}, assumptions={"utilization": 0.9})


@pytest.fixture(scope="module")
def mix_run(swept):
    return swept(
        workload=[TRAIN | {"deadline_days": 20, "runs_per_year": 4}, CHAT, JOBS],
        cluster={"accelerator": "h100-sxm", "gpus": [96, 128]},
        assumptions={"currency": "EUR", "usd_per": {"eur": 1.25}},
    )


def choice(page):
    return page.get_attribute("#choice", "data-id")


def figures(page):
    """Of the first design that is open."""
    cells = page.locator("#opened .values td:nth-child(2)[data-value]")
    return dict(cells.evaluate_all("all => all.map(one => [one.dataset.column, Number(one.dataset.value)])"))


def test_the_report_works_offline(future_run, opened):
    with opened(future_run) as page:
        text = page.inner_text("body")
        order = ["Train llama3-8b", "Why, and what to check", "Short list:", "What can be bought today:"]
        order += ["The front\n", "Your own prices and", "What each knob is worth", "Where the time"]
        order += ["The network\n", "What the ranges come from", "Assumptions and sources"]
        places = [text.index(words) for words in order]
        assert places == sorted(places) and "announced" in text
        page.locator("#front path[aria-roledescription=point]").last.hover(force=True)
        assert re.search(r"Run cost.*\$", page.inner_text("#vg-tooltip-element"), re.DOTALL)
        (tab := page.locator("button[data-show]").last).click()
        shown = page.locator("[data-design]:not([hidden])").evaluate_all(
            "all => all.map(x => x.dataset.design)"
        )
        assert shown == [tab.get_attribute("data-show")] * 3


def test_names_stay_text_and_quotes_are_marked(quotes_run, hostile, opened):
    with opened(quotes_run) as page:
        assert page.title() == hostile
        page.locator("#designs button").first.click()
        assert all(hostile in page.inner_text(part) for part in ("#answer", "#choice", "#designs", "#opened"))
        assert "quoted price" in page.inner_text("#answer") and "quoted" in page.inner_text("#opened")
        page.get_by_label("Quote: dearer").fill("900000")
        assert "dearer" in page.inner_text("#choice")


def test_readers_narrow_the_designs_and_the_choice_is_the_runs_own_among_them(market_run, opened):
    with opened(market_run) as page:
        best = explorer.recommend(market_run)["design"]
        assert choice(page) == best["design_id"] and best["vendor"] == "amd"
        page.get_by_label("AMD").uncheck()
        wanted = explorer.short_list(market_run, where="vendor = 'nvidia'")
        assert choice(page) == next(row["design_id"] for row in wanted if "recommended" in row["marks"])
        page.fill("#power", "60")
        assert 30 < market_run.row(choice(page))["power_kw"] <= 60
        page.fill("#budget", "0.01")
        assert "No design" in page.inner_text("#choice")
        page.get_by_role("button", name="Back to the run's").click()
        page.wait_for_selector(f"#choice[data-id='{best['design_id']}']")
        page.fill("#budget", "40")
        assert not market_run.row(choice(page))["feasible"]
        page.fill("#use", "0")
        assert "needs a number from 1 to 100" in page.inner_text("#faults")


@pytest.mark.parametrize("price_usd", [40_000, 200_000, 900_000])
def test_a_changed_price_gives_what_set_gives(market_run, opened, price_usd, tmp_path):
    with opened(market_run) as page:
        design, first = choice(page), page.inner_text("#designs")
        page.locator("#designs button").first.click()
        page.get_by_label("A system of 8 MI355X").fill(str(price_usd))
        page.fill("#power-price", "0.31")
        page.fill("#use", "45")
        shown, bill = figures(page), page.inner_text("#opened .total")
        assert page.inner_text("#designs") != first and (choice(page) != design or price_usd < 900_000)
    explorer.export(market_run, design, "space", out=tmp_path / "one.toml")
    sets = [f"catalog.accelerator.mi355x.system_price_usd={price_usd}", "assumptions.utilization=0.45"]
    with pytest.warns() if price_usd < 50_000 else contextmanager(lambda: (yield))():
        space = explorer.load_space(
            tmp_path / "one.toml", [*sets, "assumptions.electricity_usd_per_kwh=0.31"]
        )
    row = explorer.evaluate(space, draws=1)
    assert {"capex_usd", "run_cost_usd", "tco_usd", "usd_per_gpu_hour"} <= shown.keys()
    assert shown == pytest.approx({name: row[name] for name in shown}, rel=0.001)
    assert float(re.sub(r"\D", "", bill)) == pytest.approx(row["capex_usd"], rel=0.001)


def test_a_mix_is_repriced_in_its_own_currency(mix_run, opened, tmp_path):
    with opened(mix_run) as page:
        page.locator("#designs button").first.click()
        design = choice(page)
        page.get_by_label("A system of 8 H100, €").fill("160000")
        shown = figures(page)
        assert not page.locator("#use").count() and "$" not in page.inner_text("#explore")
    explorer.export(mix_run, design, "space", out=tmp_path / "one.toml")
    sets = ["catalog.accelerator.h100-sxm.system_price_usd=200000"]
    row = explorer.evaluate(explorer.load_space(tmp_path / "one.toml", sets), draws=1)
    assert shown == pytest.approx({name: row[name] for name in shown}, rel=0.001)


def test_two_designs_stand_side_by_side(market_run, opened):
    with opened(market_run) as page:
        ids = [page.locator("#designs tr[data-id]").nth(at).get_attribute("data-id") for at in (0, 2)]
        for design in ids:
            page.click(f"#designs [data-id='{design}'] button")
        a, b = (one.bounding_box() for one in page.locator("#opened .grid > .card").all())
        assert a["y"] == b["y"] and a["x"] + a["width"] < b["x"]
        bills = [f"The bill: ${market_run.row(one)['capex_usd']:,.0f}" for one in ids]
        assert page.locator("#opened .total").all_inner_texts() == bills
        assert "B against A" in page.inner_text("#opened") and "One step" in page.inner_text("#opened")


def test_a_log_axis_keeps_its_labels_under_either_wheel(swept, opened):
    with opened(swept(cluster=MARKET)) as page:
        chart = page.locator("#front svg.marks")
        labels = page.locator("#front [aria-label^='X-axis'] .role-axis-label text")
        assert "log scale" in page.inner_text("#front") or "log scale" in chart.text_content()
        chart.hover()
        page.keyboard.down("Shift")
        seen = [labels.all_text_contents()]
        for wheel in ((0, -1500), (-1500, 0)):
            page.mouse.wheel(*wheel)
            page.wait_for_timeout(400)
            seen.append(labels.all_text_contents())
        assert seen[0] != seen[1] != seen[2] and all(len(set(some)) >= 3 for some in seen)


BEYOND = """width => [...document.querySelectorAll("main td, main th, main svg, main p, main input")]
  .filter(one => one.getBoundingClientRect().right > width + 1 && !(width < 500 && one.closest(".network")))
  .map(one => one.textContent.slice(0, 40))"""


def test_on_a_phone_nothing_is_cut_and_a_tap_tells(serving_run, mix_run, opened):
    for run in (serving_run, mix_run):
        with opened(run, 390, has_touch=True) as page:
            page.locator("#designs button").first.tap()
            page.evaluate("for (const one of document.querySelectorAll('details')) one.open = true")
            assert page.evaluate(BEYOND, 390) == []
            texts = page.locator(".chart .role-axis-label text")
            assert min(texts.evaluate_all("all => all.map(x => x.getBoundingClientRect().height)")) >= 11
            (dot := page.locator("#front path[aria-roledescription=point]").last).scroll_into_view_if_needed()
            box = dot.bounding_box()
            page.touchscreen.tap(box["x"] + 18, box["y"])
            assert "Cluster: " in page.inner_text("#front + .tapped")


def test_on_paper_every_tab_column_and_price_is_there(serving_run, market_run, opened):
    for run in (serving_run, market_run):
        with opened(run) as page:
            page.emulate_media(media="print")
            page.set_viewport_size({"width": A4_PX, "height": 1000})
            assert page.evaluate(BEYOND, A4_PX) == []
            parts = page.locator("[data-design], details td").evaluate_all(
                "all => all.map(x => x.checkVisibility())"
            )
            assert len(parts) > 300 and all(parts)


def test_no_internal_name_reaches_the_reader(serving_run, market_run, mix_run, empty_run, opened):
    for run in (serving_run, market_run, mix_run, empty_run):
        with opened(run) as page:
            page.emulate_media(media="print")
            page.evaluate("for (const one of document.querySelectorAll('code, .source, .cite')) one.remove()")
            text = page.inner_text("body")
        assert re.findall(r"\b[a-z]+(?:_[a-z0-9]+)+\b|Sobol|Error moe", text) == []
        assert re.search(r"Written on \d{4}-", text)
        assert "TTFT" not in text.partition("Assumptions and sources")[0] or "TTFT is the time to" in text


def test_each_limit_on_the_budget_has_a_field_that_names_it(swept, opened):
    limits = {"capex_usd": {"max": "6M"}, "capex_usd_p90": {"max": "3M"}}
    run = swept(cluster=MARKET, limits=limits)
    with opened(run) as page:
        first = run.row(choice(page))
        page.get_by_label("Budget, million").fill("")
        assert choice(page) == first["design_id"]
        page.get_by_label(re.compile("Budget: .*P90")).fill("")
        page.locator("#designs button").first.click()
        assert "≈" not in page.inner_text("#opened") and "512 " in page.inner_text("#designs")
        page.fill("#price-0", "222222")
        page.fill("#price-1", "222222")
        page.fill("#price-2", "222222")
        assert "≈" in page.inner_text("#opened")


def test_a_quotes_file_and_what_is_owned_are_repriced_as_set_does(swept, opened, tmp_path):
    option = {"name": "north", "quote": str(Path(__file__).parents[1] / "cases" / "quotes" / "north.csv")}
    run = swept(cluster={}, option=[option], existing={"gpus": 80})
    with opened(run) as page:
        page.locator("#designs button").first.click()
        page.get_by_label("Quote: north").fill("2400000")
        shown, text = figures(page), page.inner_text("#opened")
    assert all(words in text for words in ("what you own already", "not in the quote", "in the quote; our"))
    space = {"workload": SMALL, "option": [option | {"price_usd": 2.4e6}], "existing": {"gpus": 80}}
    row = explorer.evaluate(space, draws=1)
    assert shown == pytest.approx({name: row[name] for name in shown}, rel=0.001)

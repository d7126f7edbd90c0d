"""A user's work in the dashboard and the report, in Chromium and Firefox, beside DuckDB."""

import csv
import io
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from datetime import datetime, timedelta
from urllib.request import ProxyHandler, build_opener

import duckdb
import pytest
from playwright.sync_api import expect, sync_playwright

from binary import ROOT, sessionize

PATHS = [
    "/</script><script>window.injected=1</script>",
    "/'><img/src=x/id=injected/onerror=window.injected=1>",
    "/</title></svg></table><i/id=injected>&lt&amp<!--",
]
ODD_PATHS = ["/" + "W" * 3000, "/\u202egnp.exe\x1b[2J"]
REFERERS = ["https://<u>markup.example/", "javascript:window.injected=1", f"//{'w' * 200}.example/"]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PEOPLE = "sessions where verdict = 'person'"
OWN = "s.user_id = h.user_id and timestamp between started_at and ended_at"
expect.set_options(timeout=30_000)


def line(number, path, status=200, referer="-", agent="Mozilla/5.0 Firefox/140.0"):
    time = datetime(2026, 11, 2, 1) + timedelta(hours=number)
    return (
        f"192.0.2.{number} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "
        f'"GET {path}?token=secret HTTP/1.1" {status} 1 "{referer}" "{agent}" 0.010\n'
    )


@contextmanager
def serving(directory, *args):
    command = [os.environ["SESSIONIZE_BINARY"], *args]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stderr.readline())[0]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    sessionize(directory, "run", ROOT / "fixtures/shop.jsonl.gz")
    return directory


@pytest.fixture(scope="module")
def address(shop):
    with serving(shop, "serve", "--listen", "127.0.0.1:0") as address:
        yield address


@pytest.fixture(scope="module")
def sql(shop):
    database = duckdb.connect()
    database.execute("set TimeZone = 'UTC'")
    for table in ("sessions", "hits"):
        database.read_parquet(f"{shop}/sessionize-out/{table}/*.parquet").create_view(table)
    return lambda query: database.sql(f"select {query}").fetchall()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as playwright:
        if request.param == "firefox":
            path = shutil.which("firefox-esr") or shutil.which("firefox")
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            yield playwright.chromium.launch(
                executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")),
                args=FLAGS,
                # As root, Chromium does not start with its sandbox.
                chromium_sandbox=os.geteuid() != 0,
            )


@pytest.fixture
def page(browser):
    """Whatever a test does there must cause no error, and no request to elsewhere."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    page, errors, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error.message))
    context.on("request", lambda sent: requests.append(sent.url))
    yield page
    context.close()
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)


def settle(page):
    expect(page.locator("body.busy")).to_have_count(0)


def click(page, selector, text=None):
    page.locator(selector, has_text=text).first.click()
    settle(page)


def figure(page, tile):
    return float(page.locator(f"#{tile} .value").get_attribute("data-value"))


def rows(page, table):
    cells = "r => [r.querySelector('.name').textContent, +r.cells[1].dataset.value]"
    found = page.locator(f"#{table} tbody tr").evaluate_all(f"rows => rows.map({cells})")
    return list(map(tuple, found))


def overflow(page):
    return page.evaluate("(root => root.scrollWidth - root.clientWidth)(document.documentElement)")


def test_rows_filter_and_exclude_and_back_returns(page, address, sql):
    def check(where):
        [(visits, visitors)] = sql(f"count(*), count(distinct user_id) from {PEOPLE} and {where}")
        assert figure(page, "people-visits") == visits
        assert figure(page, "people-visitors") == visitors
        top = f"landing_path, count(*) from {PEOPLE} and {where} group by 1 order by 2 desc, 1"
        assert rows(page, "landings") == sql(top)[:9]

    page.goto(address)
    check("true")
    click(page, "#channels .name", "Organic Search")
    page.locator("#browsers tr", has_text="Safari").first.locator(".exclude").click()
    settle(page)
    both = "channel = 'Organic Search' and browser <> 'Safari'"
    check(both)
    page.reload()
    check(both)
    expect(page.locator(".chip")).to_have_count(2)
    page.go_back()
    expect(page.locator(".chip")).to_have_count(1)
    check("channel = 'Organic Search'")
    click(page, ".chip a")
    click(page, "#add-filter")
    page.locator("#filter-form [name=value]").fill("/blog/*")
    click(page, "#filter-form button")
    check(f"exists (from hits h, (select sessions.user_id) s where {OWN} and path like '/blog/%')")
    assert "Germany" in dict(rows(page, "countries"))


def test_a_bar_leads_to_the_paths_of_an_outage(page, address, sql):
    page.goto(address)
    click(page, "#view-health")
    click(page, "#health-server_errors")
    for _ in range(2):
        values = page.locator(".bar").evaluate_all("all => all.map(bar => +bar.dataset.value || 0)")
        page.locator(".bar").nth(values.index(max(values))).focus()
        expect(page.locator("#readout")).to_contain_text(f"Server errors: {max(values)}")
        page.keyboard.press("Enter")
        settle(page)
    failed = "hits where status >= 500"
    hours = f"date_trunc('hour', timestamp)::text, count(*) from {failed} group by 1"
    [(hour, errors)] = sql(f"{hours} order by 2 desc, 1 limit 1")
    assert figure(page, "health-server_errors") == errors
    paths = f"path, count(*) from {failed} and date_trunc('hour', timestamp) = '{hour}' group by 1"
    assert rows(page, "server-errors") == sql(f"{paths} order by 2 desc, 1 limit 9")
    before = page.locator("#health-server_errors .change").get_attribute("data-before")
    earlier = f"date_trunc('hour', timestamp + interval 1 hour) = '{hour}'"
    assert [(int(before),)] == sql(f"count(*) from {failed} and {earlier}")

    page.locator(".bar").first.focus()
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".bar").nth(58)).to_be_focused()


def test_a_list_is_searched_sorted_and_saved(page, address, sql):
    page.goto(address + "?view=bots")
    click(page, "#tab-ai-paths")
    click(page, "#open-ai-paths")
    page.locator("#search-text").press_sequentially("blog")
    expect(page).to_have_url(re.compile("search=blog"))
    expect(page.locator("#search-text")).to_be_focused()
    click(page, "#sort-value")
    taken = f"hits h, sessions s where {OWN} and bot_category like 'ai%' and path like '%blog%'"
    expected = sql(f"path, count(*) from {taken} group by 1 order by 1")
    assert rows(page, "ai-paths") == expected
    saved = build_opener(ProxyHandler({})).open(address + page.get_attribute("#csv", "href"))
    saved = csv.DictReader(io.TextIOWrapper(saved))
    assert [(row["value"], int(row["hits"])) for row in saved] == expected


def test_a_funnel_is_built_and_split(page, address, sql):
    page.goto(address)
    click(page, "#view-funnels")
    page.fill("#step-1", "/teas/*")
    page.fill("#step-2", "POST /pay 3xx")
    page.select_option("#split", "channel")
    click(page, "#draw")
    times = f"""(
        select any_value(channel) as channel, min(timestamp) filter (path like '/teas/%') as first,
            max(timestamp) filter (path = '/pay') as last
        from hits h, sessions s where {OWN} and verdict = 'person' and status < 400
        group by s.user_id, session_index)"""
    counts = f"count(first), count(*) filter (first < last) from {times}"
    shown = "all => all.map(it => +it.dataset.value)"
    assert [tuple(page.locator(".stages b").evaluate_all(shown))] == sql(counts)
    direct = page.locator("#funnel-split tr", has_text="Direct").locator("b")
    assert [tuple(direct.evaluate_all(shown))] == sql(f"{counts} where channel = 'Direct'")


def test_nothing_scrolls_sideways_on_a_phone(page, address):
    page.set_viewport_size({"width": 360, "height": 700})
    for view in ["people&list=landings", "funnels&step=/&step=/cart&by=os", "health", "bots"]:
        page.goto(f"{address}?since=2026-11-20&until=2026-11-27&view={view}")
        click(page, "#period")
        assert overflow(page) == 0, view


def test_a_refresh_keeps_the_readers_place_and_a_stop_shows(page, tmp_path):
    (tmp_path / "logs").mkdir()
    log = tmp_path / "logs/access.log"
    with serving(tmp_path, "follow", "logs", "--interval=50ms", "--serve=0", "--quiet") as address:
        page.goto(address)
        expect(page.locator("#empty")).to_contain_text("Waiting for the first hit")
        log.write_text("no access log\n")
        expect(page.locator("#empty")).to_contain_text("Nothing could be read")
        log.write_text("".join(line(n, f"/{n % 9}") for n in range(40)))
        expect(page.locator("#people-visits .value")).to_have_text("40")
        page.locator(".bar").nth(3).focus()
        page.evaluate("scrollTo(0, 200); getSelection().selectAllChildren($('card-channels'))")
        place = "[scrollY, document.activeElement.id, getSelection().containsNode($('channels'))]"
        before = page.evaluate(place)
        with log.open("a") as file:
            file.write(line(41, "/new"))
        expect(page.locator("#people-visits .value")).to_have_text("41")
        assert page.evaluate(place) == before
        expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#live")).to_have_text("The server does not answer")


def test_the_report_is_offline_and_a_logs_text_stays_text(page, tmp_path):
    lines = [
        line(number, path, status, REFERERS[place % 3], f"Mozilla/5.0 (<i id=injected>{place})")
        for place, path in enumerate(PATHS + ODD_PATHS)
        for number in range(9)
        for status in (200, 404, 500)
    ]
    (tmp_path / "odd.log").write_text("".join(lines), encoding="utf-8")
    sessionize(tmp_path, "run", "odd.log")
    sessionize(tmp_path, "report")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((tmp_path / "sessionize-out/report.html").as_uri())
    for table in ("server-errors", "client-errors", "heaviest"):
        assert set(PATHS) <= set(dict(rows(page, table))), table
    assert figure(page, "health-hits") == len(lines)
    assert page.evaluate("window.injected") is None
    assert page.locator("[id*=injected], u, img, a[href]:not([href^='#'])").count() == 0
    assert not re.search("[\u202e\x1b]|token=secret", page.content())
    assert overflow(page) == 0

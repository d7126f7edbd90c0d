"""The tables in other engines, and the SQL in the docs against the log itself."""

import re
from collections import Counter
from datetime import datetime
from pathlib import Path
from statistics import mean, median
from urllib.parse import urlsplit

import duckdb
import pandas as pd
import polars as pl
import pytest

from binary import LOGS, ROOT, SITE, sessionize
from log_model import HITS, REJECTS, SESSIONS, VISITS, grouped

TABLES = ["sessions", "users", "rejects", "traffic", "top", "hits"]


@pytest.fixture(scope="module", autouse=True)
def in_a_directory_with_tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("readers")
    # Two runs, so that the tables are those of an update.
    for log in LOGS:
        sessionize(directory, "run", log, "--site", SITE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        yield


def sections(page):
    """Each heading of a page, with the text under it."""
    parts = re.split(r"^#+ (.+)\n", (ROOT / page).read_text(), flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def bounce_rate(visits):
    return pytest.approx(mean(visit.pageviews == 1 for visit in visits))


def window_of(hit):
    return hit.time.replace(minute=hit.time.minute // 5 * 5, second=0)


def landing_pages():
    pages = grouped(VISITS, lambda visit: visit.landing.path)
    return [(path, len(visits), bounce_rate(visits)) for path, visits in pages]


def visits_a_day():
    return [
        (day, len(visits), len({v.landing.user for v in visits}), sum(v.pageviews for v in visits))
        for day, visits in grouped(VISITS, lambda visit: visit.start.date())
    ]


def busy_landing_pages():
    return [
        (path, len(visits), bounce_rate(visits), median(visit.seconds for visit in visits))
        for path, visits in grouped(VISITS, lambda visit: visit.landing.path)
        if len(visits) >= 10
    ]


def sources():
    def origin(visit):
        if "utm_source=newsletter" in visit.landing.url:
            return "Email", "newsletter"
        own = {None: ("Direct", None), f"www.{SITE}": ("Internal", None)}
        redirects = [hit for hit in visit.hits[:1] if hit.status in (301, 302)]
        hosts = [urlsplit(hit.referer).hostname for hit in [visit.landing, *redirects]]
        return next((("Referral", host) for host in hosts if host not in own), own.get(hosts[0]))

    people = [visit for visit in VISITS if visit.is_person]
    return [(*key, len(visits), bounce_rate(visits)) for key, visits in grouped(people, origin)]


def bots():
    return [
        (bot, len(hits), sum(hit.size for hit in hits), sum(hit.status >= 400 for hit in hits))
        for bot, hits in grouped(HITS, lambda hit: hit.bot)
        if bot
    ]


def error_spikes():
    return [
        (hour, len(hits), failed)
        for hour, hits in grouped(HITS, lambda hit: hit.time.replace(minute=0, second=0))
        if (failed := sum(hit.status >= 500 for hit in hits)) > len(hits) / 10
    ]


def incident():
    start, end = datetime(2026, 11, 3, 14), datetime(2026, 11, 3, 15)
    failed = [hit for hit in HITS if hit.status >= 500 and start <= hit.time < end]
    return [
        (path, len(hits), len({hit.user[0] for hit in hits}))
        for path, hits in grouped(failed, lambda hit: hit.path)
    ]


def costly_paths():
    def figures(hits):
        latency = pytest.approx(median(hit.latency_ms for hit in hits))
        return len(hits), sum(hit.size for hit in hits), latency

    return [(path, *figures(hits)) for path, hits in grouped(HITS, lambda hit: hit.path)]


def errors_of_people():
    hits = [hit for visit in VISITS if visit.is_person for hit in visit.hits]
    return list(Counter(hit.path for hit in hits if hit.status == 404).items())


def latency_spikes():
    def percentile(hits, q):
        return sorted(hit.latency_ms for hit in hits)[int(q * (len(hits) - 1))]

    busy = [(start, hits) for start, hits in grouped(HITS, window_of) if len(hits) >= 20]
    busy.sort(key=lambda window: -percentile(window[1], 0.95))
    return [
        (start, len(hits), *(pytest.approx(percentile(hits, q), rel=0.01) for q in (0.5, 0.95)))
        for start, hits in busy[:5]
    ]


def returning_visitors():
    return list(Counter(Counter(visit.landing.user for visit in VISITS).values()).items())


def reasons():
    return [
        (reason, len(rejects), min(line for _, line in rejects))
        for reason, rejects in grouped(REJECTS, lambda reject: reject[0])
    ]


ANSWERS = {
    "sessionize": landing_pages,
    "Visits a day": visits_a_day,
    "Bounce rate by landing page": busy_landing_pages,
    "Sources": sources,
    "Bots": bots,
    "Error spikes": error_spikes,
    "An incident": incident,
    "Bytes and latency by path": costly_paths,
    "Hits with their sessions": errors_of_people,
    "Latency spikes": latency_spikes,
    "Returning visitors": returning_visitors,
    "Why lines were rejected": reasons,
}
QUERIES = [
    (heading, query)
    for heading, text in sections("README.md") + sections("docs/tables.md")
    for query in re.findall(r"```sql\n(.*?)```", text, flags=re.DOTALL)
]


def names(row):
    return [str(cell) for at, cell in enumerate(row) if at == 0 or isinstance(cell, str)]


def test_every_query_in_the_docs_has_an_answer_here():
    assert sorted(heading for heading, _ in QUERIES) == sorted(ANSWERS)


@pytest.mark.parametrize(("heading", "query"), QUERIES, ids=[heading for heading, _ in QUERIES])
def test_a_query_gives_the_answer_that_the_log_does(heading, query):
    database = duckdb.connect()
    # No answer may depend on where the reader is.
    database.execute("set TimeZone = 'Asia/Kathmandu'")
    found, expected = database.sql(query).fetchall(), ANSWERS[heading]()
    assert expected
    assert sorted(found, key=names) == sorted(expected, key=names)


@pytest.mark.parametrize("table", TABLES)
def test_every_reader_finds_the_same_rows(table):
    glob = f"sessionize-out/{table}/*.parquet"
    expected = pl.from_arrow(duckdb.sql(f"from '{glob}'").to_arrow_table())
    expected = expected.with_columns(pl.col(pl.Datetime("us", "*")).dt.convert_time_zone("UTC"))
    assert expected.height
    for found in [
        pl.read_parquet(glob),
        pl.from_pandas(pd.read_parquet(sorted(map(str, Path().glob(glob))))),
        pl.from_pandas(pd.read_parquet(Path(glob).parent)),
    ]:
        # pandas reads integers with nulls as floats.
        found = found.with_columns(pl.col("^asn$").cast(pl.Int64))
        assert found.schema == expected.schema
        assert found.sort(pl.all()).equals(expected.sort(pl.all()))


def test_the_tables_have_as_many_rows_as_the_log_implies():
    expected = {
        "sessions": len(SESSIONS),
        "users": len({hit.user for hit in HITS}),
        "hits": len(HITS),
        "rejects": len(REJECTS),
        "traffic": len(set(map(window_of, HITS))),
    }
    found = {name: pl.read_parquet(f"sessionize-out/{name}/*.parquet").height for name in expected}
    assert found == expected


@pytest.mark.parametrize("table", TABLES)
def test_the_docs_list_exactly_the_columns(table):
    text = dict(sections("docs/tables.md"))[table]
    cells = re.findall(r"^\| (.+?) \|", text, flags=re.MULTILINE)[1:]
    columns = duckdb.sql(f"from 'sessionize-out/{table}/*.parquet'").columns
    assert sorted(re.findall(r"\w+", " ".join(cells))) == sorted(columns)

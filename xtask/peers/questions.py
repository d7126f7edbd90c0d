"""Time one question in DuckDB: `questions.py OUT NAME RUNS`.

It prints the median seconds, and the sum of the first measure over the rows.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median

import duckdb

from job import literal

VISITS = """
    select count(*) as n, count_if(verdict = 'person'), count(distinct user_id), sum(pageviews),
        count_if(pageviews = 1), {by}
    from s where pageviews > 0 and {where} group by all order by n desc limit 25"""
HITS = """
    select count(*) as n, count_if(is_pageview), count_if(status >= 400), count_if(status >= 500),
        sum(bytes_sent), approx_quantile(latency_ms, 0.95), {by}
    from h where {where} group by all order by n desc limit 25"""
OWN = "s.user_id = h.user_id and h.timestamp between s.started_at and s.ended_at"
HOUR = "timestamp >= '2026-11-04 12:00:00Z' and timestamp < '2026-11-04 13:00:00Z'"

QUESTIONS = {
    "visits": VISITS.format(by="null", where="true"),
    "visits by landing page": VISITS.format(by="landing_path", where="true"),
    "visits with a path": VISITS.format(
        by="browser", where=f"exists (from h where {OWN} and path = '/')"
    ),
    "hits by path": HITS.format(by="path", where="true"),
    "an hour's failing clients": HITS.format(by="client_ip", where=f"status >= 500 and {HOUR}"),
    "hits of people": HITS.format(
        by="status", where=f"exists (from s where {OWN} and verdict = 'person')"
    ),
    "funnel": f"""
        select count(first) + count_if(first <= last) from (
            select min(timestamp) filter (path = '/') as first,
                max(timestamp) filter (path <> '/') as last
            from s join h on {OWN}
            where pageviews > 0 and status < 400 and (path = '/' or path like '/catalog/%')
            group by s.user_id, session_index)""",
}


def measure(out: Path, sql: str) -> tuple[float, int]:
    database = duckdb.connect()
    database.execute("set enable_progress_bar = false")
    for view, table in [("s", "sessions"), ("h", "hits")]:
        database.execute(f"create view {view} as from {literal(out / table / '*.parquet')}")
    started = time.perf_counter()
    rows = database.execute(sql).fetchall()
    return time.perf_counter() - started, sum(row[0] for row in rows)


if __name__ == "__main__":
    runs = [measure(Path(sys.argv[1]), QUESTIONS[sys.argv[2]]) for _ in range(int(sys.argv[3]))]
    print(json.dumps([median(seconds for seconds, _ in runs), runs[0][1]]))

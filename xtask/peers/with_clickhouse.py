"""The job in ClickHouse, embedded as chdb. job.py says what it leaves out."""

import chdb

from job import GAP_US, Job, from_command_line, literal

SETTINGS = """
    settings format_csv_delimiter = ' ', input_format_csv_trim_whitespaces = 0,
        input_format_csv_allow_whitespace_or_tab_as_delimiter = 1,
        input_format_allow_errors_ratio = 1, engine_file_truncate_on_insert = 1,
        output_format_parquet_compression_method = 'snappy'"""


def events(job: Job) -> str:
    if job.is_json:
        # JSONEachRow cannot skip a truncated line, so each line is decoded on its own.
        return f"""
            select e.1 as who, cityHash64(who) as k, e.2 as ts, e.3 as url, e.4 as referer,
                e.5 as user_agent, e.6 as status, e.7 as bytes_sent, e.8 as is_mobile,
                e.9 as latency_ms
            from (
                select JSONExtract(line, 'Tuple(user_id String, timestamp Int64, url String,
                    referer String, user_agent String, status Int32, bytes_sent Int64,
                    is_mobile Bool, latency_ms Float64)') as e
                from file({literal(job.log)}, LineAsString))"""
    return f"""
        select who, cityHash64(who, user_agent) as k,
            toInt64(parseDateTimeOrZero(t, '[%d/%b/%Y:%H:%i:%S', 'UTC')) * 1000000 as ts,
            splitByChar(' ', request)[2] as url, referer, user_agent, status, bytes_sent,
            user_agent like '%Mobi%' as is_mobile, seconds * 1000 as latency_ms
        from file({literal(job.log)}, CSV, 'who String, a String, b String, t String, z String,
            request String, status Int32, bytes_sent Int64, referer String, user_agent String,
            seconds Float64')"""


def run(job: Job) -> None:
    hits = f"select * from ({events(job)}) where url != '' and status between 100 and 599"
    if job.hits:
        chdb.query(f"insert into function file({literal(job.hits)}) {hits} {SETTINGS}")
        hits = f"select * from file({literal(job.hits)})"
    chdb.query(f"""
        insert into function file({literal(job.sessions)})
        select concat(any(who), '#', toString(k)) as user_id, session_index,
            min(ts) as started_at, max(ts) as ended_at, ended_at - started_at as duration_us,
            count() as hits, sum(bytes_sent) as bytes_sent, countIf(status >= 400) as errors,
            max(is_mobile) as is_mobile, avg(latency_ms) as mean_latency_ms,
            argMin(url, ts) as entry_url, argMax(url, ts) as exit_url,
            argMin(referer, ts) as referer, any(user_agent) as user_agent
        from (
            select *, sum(fresh) over (partition by k order by ts) as session_index
            from (
                select *,
                    ts - lagInFrame(ts, 1, ts) over (partition by k order by ts) > {GAP_US} as fresh
                from ({hits})))
        group by k, session_index {SETTINGS}""")
    chdb.query(f"""
        insert into function file({literal(job.users)})
        select user_id, count() as sessions, sum(hits) as hits, sum(bytes_sent) as bytes_sent,
            sum(errors) as errors, sum(duration_us) as total_duration_us
        from file({literal(job.sessions)}) group by user_id {SETTINGS}""")


if __name__ == "__main__":
    run(from_command_line())

"""The job in DuckDB. job.py says what it leaves out."""

import duckdb

from job import GAP_US, Job, from_command_line, literal


def events(job: Job) -> str:
    if job.is_json:
        return f"""
            select user_id as who, hash(user_id) as k, "timestamp" as ts, url, referer,
                user_agent, status, bytes_sent, is_mobile, latency_ms
            from read_json({literal(job.log)}, format='newline_delimited', ignore_errors=true,
                columns={{user_id: 'varchar', "timestamp": 'bigint', url: 'varchar',
                    referer: 'varchar', user_agent: 'varchar', status: 'int',
                    bytes_sent: 'bigint', is_mobile: 'boolean', latency_ms: 'double'}})"""
    return f"""
        select ip as who, hash(ip, user_agent) as k,
            epoch_us(try_strptime(t, '[%d/%b/%Y:%H:%M:%S')) as ts,
            split_part(request, ' ', 2) as url, referer, user_agent, status, bytes_sent,
            null as is_mobile, seconds * 1000 as latency_ms
        from read_csv({literal(job.log)}, delim=' ', quote='"', escape='\\', header=false,
            auto_detect=false, ignore_errors=true,
            columns={{ip: 'varchar', a: 'varchar', b: 'varchar', t: 'varchar', z: 'varchar',
                request: 'varchar', status: 'int', bytes_sent: 'bigint', referer: 'varchar',
                user_agent: 'varchar', seconds: 'double'}})"""


def run(job: Job) -> None:
    duckdb.execute("set preserve_insertion_order = false; set enable_progress_bar = false")
    hits = f"select * from ({events(job)}) where url <> '' and status between 100 and 599"
    if job.hits:
        duckdb.execute(f"copy ({hits}) to {literal(job.hits)}")
        hits = f"from {literal(job.hits)}"
    duckdb.execute(f"""
        create temp table sessions as
        with events as ({hits}), starts as (
            select *, coalesce(
                ts - lag(ts) over (partition by k order by ts) > {GAP_US}, false)::int as fresh
            from events
        ), numbered as (
            select *, sum(fresh) over (partition by k order by ts)::int as session_index
            from starts
        )
        select any_value(who) || '#' || k as user_id, session_index,
            min(ts) as started_at, max(ts) as ended_at, max(ts) - min(ts) as duration_us,
            count(*) as hits, sum(bytes_sent)::bigint as bytes_sent,
            count_if(status >= 400)::bigint as errors,
            coalesce(bool_or(is_mobile), any_value(user_agent) like '%Mobi%') as is_mobile,
            avg(latency_ms) as mean_latency_ms,
            arg_min(url, ts) as entry_url, arg_max(url, ts) as exit_url,
            arg_min(referer, ts) as referer, any_value(user_agent) as user_agent
        from numbered group by k, session_index;

        copy sessions to {literal(job.sessions)};
        copy (
            select user_id, count(*) as sessions, sum(hits)::bigint as hits,
                sum(bytes_sent)::bigint as bytes_sent, sum(errors)::bigint as errors,
                sum(duration_us)::bigint as total_duration_us
            from sessions group by user_id
        ) to {literal(job.users)}""")


if __name__ == "__main__":
    run(from_command_line())

"""The job in Polars. job.py says what it leaves out."""

from pathlib import Path

import polars as pl
from polars import col

from job import GAP_US, Job, from_command_line


def json_events(log: Path) -> pl.LazyFrame:
    fields = {
        "user_id": pl.String,
        "timestamp": pl.Int64,
        "url": pl.String,
        "referer": pl.String,
        "user_agent": pl.String,
        "status": pl.Int32,
        "bytes_sent": pl.Int64,
        "is_mobile": pl.Boolean,
        "latency_ms": pl.Float64,
    }
    # The JSON reader stops at a truncated line, so those are filtered out as text first.
    lines = pl.scan_csv(
        log, has_header=False, separator="\x01", quote_char=None, schema={"line": pl.String}
    )
    return (
        lines.filter(col.line.str.ends_with("}"))
        .select(col.line.str.json_decode(pl.Struct(fields)))
        .unnest("line")
        .rename({"user_id": "who", "timestamp": "ts"})
        .with_columns(k=col.who.hash())
    )


def combined_events(log: Path) -> pl.LazyFrame:
    fields = {
        **dict.fromkeys(["who", "ident", "user", "time", "zone", "request"], pl.String),
        "status": pl.Int32,
        "bytes_sent": pl.Int64,
        "referer": pl.String,
        "user_agent": pl.String,
        "seconds": pl.Float64,
    }
    rows = pl.scan_csv(log, has_header=False, separator=" ", schema=fields, ignore_errors=True)
    time = col.time.str.to_datetime("[%d/%b/%Y:%H:%M:%S", time_unit="us", strict=False)
    return rows.select(
        col("who", "status", "bytes_sent", "referer", "user_agent"),
        k=pl.struct("who", "user_agent").hash(),
        ts=time.cast(pl.Int64),
        url=col.request.str.split_exact(" ", 1).struct.field("field_1"),
        is_mobile=col.user_agent.str.contains("Mobi", literal=True),
        latency_ms=col.seconds * 1000,
    )


def run(job: Job) -> None:
    events = json_events(job.log) if job.is_json else combined_events(job.log)
    events = events.filter(col.url != "", col.status.is_between(100, 599))
    if job.hits:
        hits = events.collect()
        hits.drop("k").write_parquet(job.hits, compression="snappy")
        events = hits.lazy()
    starts_session = (col.k != col.k.shift()) | (col.ts.diff() > GAP_US)
    sessions = (
        events.sort("k", "ts")
        .with_columns(id=starts_session.fill_null(True).cum_sum().set_sorted())
        .group_by("id", maintain_order=True)
        .agg(
            col("k", "who", "referer", "user_agent").first(),
            col.bytes_sent.sum(),
            col.is_mobile.any(),
            started_at=col.ts.first(),
            ended_at=col.ts.last(),
            hits=pl.len(),
            errors=(col.status >= 400).sum(),
            mean_latency_ms=col.latency_ms.mean(),
            entry_url=col.url.first(),
            exit_url=col.url.last(),
        )
        .with_columns(
            user_id=col.who + "#" + col.k.cast(pl.String),
            duration_us=col.ended_at - col.started_at,
            session_index=col.id - col.id.min().over("k"),
        )
        .drop("id", "k", "who")
        .collect()
    )
    sessions.write_parquet(job.sessions, compression="snappy")
    users = sessions.group_by("user_id").agg(
        col("hits", "bytes_sent", "errors").sum(),
        sessions=pl.len(),
        total_duration_us=col.duration_us.sum(),
    )
    users.write_parquet(job.users, compression="snappy")


if __name__ == "__main__":
    run(from_command_line())

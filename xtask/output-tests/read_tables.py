"""Prints, as JSON, a hash of each column of each table of an output, as one reader sees it.

It runs under the oldest readers too, so it needs nothing but the reader that it is asked for.
"""

import datetime as dt
import hashlib
import json
import sys
from importlib import import_module
from pathlib import Path

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def files(table):
    return sorted(map(str, table.glob("*.parquet")))


def with_pyarrow(table):
    return import_module("pyarrow.parquet").read_table(files(table)).to_pydict()


def with_duckdb(table):
    return import_module("duckdb").read_parquet(files(table)).fetch_arrow_table().to_pydict()


def with_polars(table):
    return import_module("polars").read_parquet(files(table)).to_dict(as_series=False)


def with_fastparquet(table):
    frame = import_module("fastparquet").ParquetFile(files(table)).to_pandas()
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def with_datafusion(table):
    return import_module("datafusion").SessionContext().read_parquet(f"{table}/").to_pydict()


def with_pyspark(table):
    """Too slow to install for each run of the suite, so it is for a check by hand."""
    builder = import_module("pyspark.sql").SparkSession.builder.master("local[1]")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
    frame = builder.getOrCreate().read.parquet(str(table))
    return dict(zip(frame.columns, zip(*frame.collect(), strict=True), strict=True))


def plain(value):
    """The same text for the same value, whichever type a reader gives it. Run with TZ=UTC."""
    if isinstance(value, dt.date):
        if not isinstance(value, dt.datetime):
            value = dt.datetime.combine(value, dt.time())
        since = (value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - EPOCH
        return f"{since.days}d{since.seconds}s{since.microseconds}us"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    return repr(bytes(value) if isinstance(value, bytearray) else value)


def hashes(columns):
    """Whole rows are sorted, so a value that moves to another row is noticed."""
    rows = sorted(zip(*(map(plain, values) for values in columns.values()), strict=True))
    return {
        name: hashlib.sha256("\n".join(row[at] for row in rows).encode()).hexdigest()
        for at, name in enumerate(columns)
    }


def tables(out):
    return sorted(path for path in out.iterdir() if path.name[0].isalpha() and files(path))


if __name__ == "__main__":
    read = globals()[f"with_{sys.argv[1]}"]
    print(json.dumps({table.name: hashes(read(table)) for table in tables(Path(sys.argv[2]))}))

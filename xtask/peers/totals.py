"""Print the row counts and column sums of an output's tables as JSON: `totals.py OUT`."""

import json
import sys
from pathlib import Path

import duckdb

from job import literal

SUMMED = {
    "sessions": ["hits", "bytes_sent", "errors", "duration_us"],
    "users": ["sessions", "hits", "bytes_sent", "errors", "total_duration_us"],
    "hits": ["status", "bytes_sent"],
}


def totals(out: Path) -> dict[str, int]:
    figures: dict[str, int] = {}
    for table, columns in SUMMED.items():
        if table == "hits" and not (out / table).exists():
            continue
        sums = ", ".join(f"coalesce(sum({column}::hugeint), 0)" for column in columns)
        files = literal(out / table / "*.parquet")
        [row] = duckdb.execute(f"select count(*), {sums} from read_parquet({files})").fetchall()
        names = [table, *(f"{table}.{column}" for column in columns)]
        figures.update(zip(names, row, strict=True))
    return figures


if __name__ == "__main__":
    print(json.dumps(totals(Path(sys.argv[1]))))

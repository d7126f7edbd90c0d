"""Every value of every table, in the oldest and the newest version of each reader."""

import datetime as dt
import json
import os
import random
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import read_tables
from binary import LOGS, SITE, sessionize

READERS = ["duckdb", "polars", "pyarrow", "datafusion", "fastparquet"]
CASES = [(reader, version) for reader in READERS for version in ["oldest", "newest"]]
AGENTS = ["Mozilla/5.0 (iPhone; CPU iPhone OS 17_0) Safari/604.1", "Googlebot/2.1", "-"]
USERS = 12_000


def lines(rng):
    """Mostly distinct long urls, so that dictionaries overflow and row groups fill soon."""
    start = dt.datetime(2026, 3, 2, tzinfo=dt.UTC)
    for n in range(USERS):
        time = start + dt.timedelta(microseconds=rng.randrange(5 * 86_400_000_000))
        hit = {
            "client_ip": f"10.0.{n >> 8}.{n & 255}",
            "timestamp": time.isoformat(),
            "url": f"/é/{rng.randbytes(rng.choice([1, 300])).hex()}?utm_source=s{n % 7}",
            "status": rng.choice([200, 200, 200, 304, 404, 503]),
            "bytes": rng.randrange(1 << rng.choice([4, 20, 40])),
            "referer": rng.choice(["-", f"https://r{n % 500}.example.org/{n}"]),
            "user_agent": rng.choice(AGENTS),
            "request_time": rng.choice([None, rng.randrange(5000) / 1000]),
        }
        yield json.dumps(hit) + "\n"
        if n % 10 == 0:
            yield f"no request {n}\n"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory = tmp_path_factory.mktemp("versions")
    (directory / "large.log").write_text("".join(lines(random.Random(1))))
    # Little memory makes small row groups, and a second run makes the tables those of an update.
    for log in ["large.log", LOGS[0]]:
        sessionize(directory, "run", log, "--site", SITE, "--memory", "16M")
    return directory / "sessionize-out"


def read(python, reader, out):
    command, env = [python, read_tables.__file__, reader, out], {**os.environ, "TZ": "UTC"}
    done = subprocess.run(command, env=env, capture_output=True, check=False, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def expected(out):
    return read(sys.executable, "pyarrow", out)


def test_the_tables_are_large_enough_to_tell(out, expected):
    assert {"sessions", "users", "rejects", "traffic", "top"} <= set(expected)
    footers = [pq.read_metadata(file) for file in read_tables.files(out / "sessions")]
    assert sum(footer.num_rows for footer in footers) > USERS
    assert max(footer.num_row_groups for footer in footers) > 1


@pytest.mark.parametrize(("reader", "version"), CASES)
def test_a_reader_finds_the_values_that_the_newest_pyarrow_does(reader, version, out, expected):
    python = os.environ["OLD_READERS_PYTHON"] if version == "oldest" else sys.executable
    assert read(python, reader, out) == expected

"""What the peers share. Each is run as `with_ENGINE.py LOG OUT [hits]` on a generated log.

A peer does the core of the job as a user of its engine would write it, and saves
OUT/sessions/*.parquet and OUT/users/*.parquet, and if asked OUT/hits/*.parquet. It does
less than sessionize, so the comparison leans its way:

- Damaged lines are dropped, not kept in a `rejects` table. No other table is written.
- There are no pageviews, assets, server errors, landing and exit paths, referer hosts,
  bots, browsers or systems, and no first_seen or last_seen.
- The format is told by the file's name; time zones and escapes are not interpreted.
- Visitors are told apart by a 64-bit hash, and ties in time are broken arbitrarily.
- Nothing is saved for a later run, and memory is not bounded.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

GAP_US = 30 * 60 * 1_000_000


@dataclass(frozen=True)
class Job:
    """The log to read and the files to write."""

    log: Path
    sessions: Path
    users: Path
    hits: Path | None

    @property
    def is_json(self) -> bool:
        return self.log.suffix == ".jsonl"


def from_command_line() -> Job:
    """Read the arguments and create the tables' directories."""
    log, out = map(Path, sys.argv[1:3])
    hits = out / "hits/all.parquet" if sys.argv[3:] else None
    job = Job(log, out / "sessions/all.parquet", out / "users/all.parquet", hits)
    for table in filter(None, (job.sessions, job.users, job.hits)):
        table.parent.mkdir(parents=True, exist_ok=True)
    return job


def literal(path: Path) -> str:
    """Quote a path for SQL."""
    return "'" + str(path).replace("'", "''") + "'"

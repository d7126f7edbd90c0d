"""Lists the sources and publishes the tables, through Hadoop's file systems."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from py4j.protocol import Py4JJavaError

from .stages import Java, Json

OWN_FILE = re.compile(r"\.?spark-[0-9a-f]{16}-[\w-]+\.parquet(\.crc)?")
STAGING = ".sessionize-spark"
RECENT_SECONDS = 60
# About how much text a compressed byte holds.
EXPANSION = 8


class Refusal(Exception):
    """Ends the job with a message for the user."""


@dataclass
class Source:
    name: str
    location: str
    size: int
    is_recent: bool
    # Text is shown of a file that is no log only if the user gave its very name.
    is_named: bool = False
    outline: Json = field(default_factory=dict)
    # By the start of a split, if the header changes on the way.
    headers: dict[int, list[int]] = field(default_factory=dict)

    def text_bytes(self) -> int:
        end: int | None = self.outline["end"]
        return self.size * EXPANSION if end is None else end

    def item(self, **details: Any) -> Json:
        return {"location": self.location, "outline": self.outline, **details}


class Storage:
    """Hadoop's file systems, as the driver sees them."""

    def __init__(self, context: Java) -> None:
        self.path = context._jvm.org.apache.hadoop.fs.Path
        self.permission = context._jvm.org.apache.hadoop.fs.permission.FsPermission
        self.configuration = context._jsc.hadoopConfiguration()

    def resolve(self, name: str) -> tuple[Java, Java]:
        path = self.path(name)
        system = path.getFileSystem(self.configuration)
        path = system.makeQualified(path)
        is_local = path.toUri().getScheme() == "file"
        return system.getRawFileSystem() if is_local else system, path

    def files(self, name: str, out: str) -> Iterator[Source] | None:
        """The files that `name` stands for, in the order of a local run, unless there is none."""
        system, root = self.resolve(name)
        if root.toString() == out:
            raise Refusal(f"{name} is the output, which is never searched; choose another --out")
        if system.exists(root):
            files = self.walk(system, system.getFileStatus(root), name, out)
            return (replace(file, is_named=file.name == name) for file in files)
        matches = list(system.globStatus(root) or [])
        found = (
            source
            for match in matches
            for source in self.walk(system, match, location(match.getPath().toString()), out)
        )
        return found if matches else None

    def walk(self, system: Java, status: Java, name: str, out: str) -> Iterator[Source]:
        path = status.getPath()
        uri = path.toString()
        if not status.isDirectory():
            age = abs(time.time() - status.getModificationTime() / 1000)
            yield Source(name, location(uri), status.getLen(), age < RECENT_SECONDS)
        elif uri != out:
            entries = {entry.getPath().getName(): entry for entry in system.listStatus(path)}
            for child in sorted(entries):
                yield from self.walk(system, entries[child], f"{name.rstrip('/')}/{child}", out)


def location(uri: str) -> str:
    """The binary opens a bare path by itself, and asks the JVM for anything else."""
    return re.sub(r"^file:(//[^/]*)?", "", uri)


class Output:
    """The tables' directory. Nothing under a table's name changes before `publish`."""

    def __init__(self, storage: Storage, name: str, job_id: str, tables: list[str]) -> None:
        self.storage, self.name = storage, name
        self.system, root = storage.resolve(name)
        self.uri: str = root.toString()
        self.staging = f"{STAGING}/{job_id}"
        self.tables = tables
        self.is_swapping = False
        self.attempts = location(self.at(f"{self.staging}/attempts").toString())

    def at(self, relative: str) -> Java:
        return self.storage.path(f"{self.uri.rstrip('/')}/{relative}")

    def check(self) -> None:
        system, advice = self.system, "choose another --out"
        if system.isFile(self.storage.path(self.uri)):
            raise Refusal(f"{self.name} is a file; {advice}")
        if system.exists(self.at(".sessionize/state.redb")):
            raise Refusal(f"{self.name} holds the output of sessionize run, with state; {advice}")
        for table in self.tables:
            for entry in system.listStatus(self.at(table)) if system.exists(self.at(table)) else []:
                name = entry.getPath().getName()
                if not OWN_FILE.fullmatch(name):
                    raise Refusal(
                        f"{self.name}/{table} holds {name}, which sessionize spark did not write; "
                        f"move it away, or {advice}"
                    )

    def prepare(self) -> None:
        self.system.delete(self.at(STAGING), True)
        for table in self.tables:
            if not self.system.mkdirs(self.at(f"{self.staging}/new/{table}")):
                raise Refusal(f"cannot write to {self.name}; choose another --out")
            self.give_access(table)

    def give_access(self, table: str) -> None:
        """A new table is closed to other users, and one that is replaced keeps its mode."""
        mode = self.storage.permission("700")
        if self.system.exists(self.at(table)):
            mode = self.system.getFileStatus(self.at(table)).getPermission()
        self.system.setPermission(self.at(f"{self.staging}/new/{table}"), mode)

    def rename(self, old: str, new: str) -> None:
        if not self.system.rename(self.at(old), self.at(new)):
            raise Refusal(f"cannot rename {old} to {new} in {self.name}; check its permissions")

    def publish(self, written: list[Json]) -> None:
        made = [table for table in self.tables if any(table in it["files"] for it in written)]
        for table in made:
            shares = [share for share in written if table in share["files"]]
            for share in [share for share in shares if share["totals"][table]] or shares[:1]:
                for name in share["files"][table]:
                    part = f"{self.staging}/attempts/{name}"
                    if not self.system.exists(self.at(part)):
                        raise Refusal(
                            f"a file that an executor wrote is not in {self.name}; choose an "
                            "--out that all machines share, and that no other job writes to"
                        )
                    self.rename(part, f"{self.staging}/new/{table}/{name}")
        self.check()
        # All old tables leave before a new one comes, so that a reader never joins the two.
        present = [table for table in self.tables if self.system.exists(self.at(table))]
        moves = [(table, f"{self.staging}/old-{table}") for table in present]
        moves += [(f"{self.staging}/new/{table}", table) for table in made]
        self.is_swapping = True
        for done, (old, new) in enumerate(moves):
            try:
                self.rename(old, new)
            except (Refusal, Py4JJavaError):
                for source, target in reversed(moves[:done]):
                    self.rename(target, source)
                self.is_swapping = False
                raise
        self.is_swapping = False

    def clean(self) -> None:
        """Keeps the staging directory only if the old tables could not be moved back out."""
        if self.is_swapping:
            return
        self.system.delete(self.at(self.staging), True)
        if self.system.exists(self.at(STAGING)) and not self.system.listStatus(self.at(STAGING)):
            self.system.delete(self.at(STAGING), False)

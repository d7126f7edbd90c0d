"""`sessionize spark` on real Spark, against a local run on the same logs."""

import json
import os
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pyspark
import pytest

import mixed_logs
from tables import assert_same_rows, read, rows, run_locally, sessionize

HERE = Path(__file__).parent
SPARK = Path(pyspark.__file__).parent
KEYS = {
    "sessions": ["user_id", "session_index"],
    "users": ["user_id"],
    "traffic": ["window_start"],
    "rejects": ["source_id", "byte_offset"],
    "top": ["day", "dimension", "rank"],
}


class Local:
    """The logs, and what a local run makes of them."""

    def __init__(self, root):
        self.logs, self.out, self.hits = root / "logs", root / "out", mixed_logs.generate(4_000)
        mixed_logs.write(self.logs, self.hits)
        self.summary = run_locally(self.logs, self.out, *mixed_logs.SETTINGS)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    local = Local(tmp_path_factory.mktemp("local"))
    # Were a file not understood, both runs would agree in ignoring it.
    assert local.summary["accepted"] == sum(hit.path != "/healthz" for hit in local.hits)
    return local


@pytest.fixture(autouse=True)
def spark_home(tmp_path, monkeypatch):
    """Executors leave a copy of the binary under Spark's home, so each test has its own."""
    home = tmp_path / "spark"
    home.mkdir()
    for part in ["bin", "jars", "python"]:
        (home / part).symlink_to(SPARK / part)
    monkeypatch.setenv("SPARK_HOME", str(home))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    # These JVMs live for seconds, too briefly to repay the optimising compiler.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    monkeypatch.chdir(tmp_path)


def submit_args(scratch, master, settings):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": scratch,
        **settings,
    }
    return ["--master", master, *(f"--conf={key}={value}" for key, value in settings.items())]


def run_on_spark(source, out, args):
    """Each plain file is cut into several splits."""
    flags = ["--json", "--split-size", "200K", "--partitions", "3", *mixed_logs.SETTINGS]
    return json.loads(sessionize("spark", source, "--out", out, *flags, "--", *args))


def compile_plugin(classes):
    """Janino comes with Spark, whereas javac does not come with a Java runtime."""
    jars, compiler = f"{SPARK}/jars/*", "org.codehaus.commons.compiler.samples.CompilerDemo"
    classpath = ":".join(map(str, (SPARK / "jars").glob("*.jar")))
    java = Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java"
    arguments = ["-classpath", classpath, "-d", classes, HERE / "FailOnce.java"]
    subprocess.run([java, "-cp", jars, compiler, *arguments], check=True)


def finished_tasks(events):
    [log] = events.glob("app-*")
    found = map(json.loads, log.read_text().splitlines())
    return [event for event in found if event["Event"] == "SparkListenerTaskEnd"]


def assert_top_is_within_its_bound(out, hits):
    rankings = defaultdict(list)
    for row in rows(out, "top", *KEYS["top"]):
        rankings[row["day"], row["dimension"]].append(row)
    truth = mixed_logs.top_counts(hits)
    assert rankings.keys() == truth.keys()
    for key, counts in truth.items():
        ranking, total = rankings[key], counts.total()
        listed = {row["value"]: row["hits"] for row in ranking}
        assert [row["rank"] for row in ranking] == list(range(1, min(len(listed), 200) + 1)), key
        assert list(listed.values()) == sorted(listed.values(), reverse=True), key
        assert {value for value in counts if counts[value] > total / 200} <= listed.keys(), key
        for value, found in listed.items():
            assert value in counts and abs(found - counts[value]) <= total / 400 + 1, (key, value)


def rejects(out):
    """A source's id is private to an output, and Spark names a source by its URI."""
    found = rows(out, "rejects", "byte_offset")
    for row in found:
        row["source"] = row["source"].rpartition("/")[2]
    ids = {(row["source"], row.pop("source_id")) for row in found}
    assert len(ids) == len(dict(ids)) == len({source_id for _, source_id in ids})
    return sorted(found, key=lambda row: row["source"])


def hits(out):
    found = rows(out, "hits", "timestamp", "byte_offset", "user_id", "path")
    return [{**row, "source_id": None} for row in found]


def assert_same_output(out, summary, local):
    for count in ["lines", "accepted", "rejected", "skipped", "sessions", "users"]:
        assert summary[count] == local.summary[count], count
    assert {entry.name for entry in out.iterdir()} == {*KEYS, "hits"}
    for table in [*KEYS, "hits"]:
        assert read(out, table).schema == read(local.out, table).schema
    for table in ["sessions", "users", "traffic"]:
        assert_same_rows(rows(out, table, *KEYS[table]), rows(local.out, table, *KEYS[table]))
    assert_same_rows(rejects(out), rejects(local.out))
    assert_same_rows(hits(out), hits(local.out))
    assert_top_is_within_its_bound(out, local.hits)


def test_two_executors_write_the_local_tables_though_tasks_fail(local, tmp_path):
    classes, events, out = (tmp_path / name for name in ["classes", "events", "out"])
    events.mkdir()
    compile_plugin(classes)
    settings = {
        "spark.plugins": "FailOnce",
        "spark.driver.extraClassPath": classes,
        "spark.executor.extraClassPath": classes,
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events,
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    args = submit_args(tmp_path, "local-cluster[2,1,1024]", settings)
    assert_same_output(out, run_on_spark(local.logs, out, args), local)

    tasks = finished_tasks(events)
    assert len({task["Task Info"]["Executor ID"] for task in tasks}) == 2
    failed = [task for task in tasks if task["Task Info"]["Failed"]]
    assert all("failed on purpose" in task["Task End Reason"]["Description"] for task in failed)
    # Only a stage that merely fetches reports has no task for the first partition.
    shuffling = {task["Stage ID"] for task in tasks if task["Task Type"] == "ShuffleMapTask"}
    last = max(task["Stage ID"] for task in tasks)
    assert {task["Stage ID"] for task in failed} >= shuffling | {last} > {last}
    assert max(Counter(task["Stage ID"] for task in tasks).values()) > 8, "no file was split"


def test_sources_and_output_may_be_on_another_file_system(local, tmp_path):
    mount = "spark.hadoop.fs.viewfs.mounttable.cluster.link."
    settings = {f"{mount}/logs": local.logs.as_uri(), f"{mount}/data": tmp_path.as_uri()}
    args = submit_args(tmp_path, "local[2]", settings)
    summary = run_on_spark("viewfs://cluster/logs", "viewfs://cluster/data/out", args)
    assert_same_output(tmp_path / "out", summary, local)


def test_spark_reads_the_local_tables_by_glob(local, tmp_path):
    args = submit_args(tmp_path, "local[1]", {"spark.log.level": "ERROR"})
    globs = [f"{local.out}/{table}/*.parquet" for table in KEYS]
    command = ["spark-submit", *args, HERE / "read_with_spark.py", tmp_path / "seen.json", *globs]
    subprocess.run(command, check=True, timeout=600)
    seen = json.loads((tmp_path / "seen.json").read_text())
    for (table, key), found in zip(KEYS.items(), seen, strict=True):
        expected = json.loads(json.dumps(rows(local.out, table, *key), default=str))
        assert_same_rows(sorted(found, key=lambda row: [row[name] for name in key]), expected)

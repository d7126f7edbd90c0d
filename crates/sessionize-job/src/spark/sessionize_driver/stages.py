"""Runs steps of the binary on the executors, through Task.java."""

import json
import sys
import zipfile
from itertools import count
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Java = Any


class Stages:
    """Runs steps of the binary on the executors."""

    def __init__(self, context: Java, job: Json, scratch: Path) -> None:
        self.context, self.job, self.jvm = context, job, context._jvm
        compiler = self.jvm.org.codehaus.janino.SimpleCompiler()
        compiler.cook(job["task_source"])
        jar = scratch / f"{job['binary']}.jar"
        with zipfile.ZipFile(jar, "w") as archive:
            for name, code in compiler.getBytecodes().items():
                archive.writestr(f"{name.replace('.', '/')}.class", bytes(code))
        context._jsc.addJar(str(jar))
        self.new_task = compiler.getClassLoader().loadClass("sessionize.Task").getConstructors()[0]

    def array(self, kind: Java, *values: Any) -> Java:
        array = self.context._gateway.new_array(kind, len(values))
        for at, value in enumerate(values):
            array[at] = value
        return array

    def run(self, step: Any, inputs: Java, tasks: int, partitions: int) -> tuple[Java, list[Json]]:
        """The shuffle of `partitions` that the step fills, and its tasks' reports."""
        shared = {
            name: self.job.get(name) for name in ("settings", "secret_check", "folded", "memory")
        }
        orders = json.dumps({**shared, "partitions": partitions, "step": step}).encode()
        spark, hadoop = self.context._jsc.getConf(), self.context._jsc.hadoopConfiguration()
        arguments = self.job["binary"], orders, tasks, spark, hadoop
        task = self.new_task.newInstance(self.array(self.jvm.Object, *arguments))
        pairs = inputs.mapPartitionsToPair(task)
        if partitions:
            pairs = pairs.partitionBy(self.jvm.org.apache.spark.HashPartitioner(partitions + 1))
        values = pairs.values()
        if partitions:
            reports = values.collectPartitions(self.array(self.jvm.int, partitions))[0]
        else:
            reports = values.collect()
        return values, [json.loads(bytes(report)) for report in reports]

    def ask(self, step: str, tasks: list[list[Json]]) -> list[Json]:
        """A report on each item, for a step that fills no shuffle."""
        return self.deal_and_run(step, tasks, 0)[1] if tasks else []

    def deal_and_run(
        self, step: Any, tasks: list[list[Json]], partitions: int
    ) -> tuple[Java, list[Json]]:
        """Like `run`, with the reports on items first and in the items' order."""
        numbers = count()
        lists = [[{**item, "number": next(numbers)} for item in items] for items in tasks]
        dealt = self.context._jsc.parallelize([json.dumps(x).encode() for x in lists], len(lists))
        shuffle, reports = self.run(step, dealt, len(lists), partitions)
        return shuffle, sorted(reports, key=lambda report: report.get("number", sys.maxsize))

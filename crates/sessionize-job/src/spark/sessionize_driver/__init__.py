"""The driver of `sessionize spark`.

It holds a few facts per file and per split. Lines and partials stay on the executors, where they
pass between the binary and the JVM; no Python runs there.
"""

import json
import sys
import traceback
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext

from .plan import Job
from .stages import Java, Json, Stages
from .storage import Output, Refusal, Source, Storage


def run(context: Java, job: Json, outcome: Json, scratch: Path) -> None:
    storage = Storage(context)
    output = Output(storage, job["out"], job["id"], job["tables"])
    output.check()
    sources: dict[str, Source] = {}
    for name in job["sources"]:
        found = storage.files(name, output.uri)
        if found is None:
            outcome["failures"].append(f"cannot read {name}: there is no such file; check the path")
        for source in found or []:
            sources.setdefault(source.location, source)
    plan = Job(job, Stages(context, job, scratch), outcome)
    logs = plan.survey(list(sources.values()))
    if logs or not outcome["failures"]:
        try:
            output.prepare()
            plan.write(logs, output)
        finally:
            output.clean()


def main(job: Json, scratch: Path) -> None:
    outcome: Json = {"pending": 0, "old_copies": [], "warnings": [], "failures": []}
    configuration = SparkConf()
    configuration.setIfMissing("spark.log.level", "WARN")
    # Otherwise a stream holds on to its last hundred blobs.
    configuration.setIfMissing("spark.serializer.objectStreamReset", "1")
    with SparkContext(conf=configuration) as context:
        try:
            run(context, job, outcome, scratch)
        except Refusal as refusal:
            outcome["failures"].append(str(refusal))
        except Exception as error:  # noqa: BLE001 - the outcome must be printed
            cause = error.java_exception.toString() if isinstance(error, Py4JJavaError) else error
            first_line = str(cause).partition("\n")[0]
            outcome["failures"].append(f"the job failed: {first_line}; see Spark's messages above")
            traceback.print_exc()
    print(f"{job['outcome_mark']}{json.dumps(outcome)}", flush=True)
    sys.exit(1 if outcome["failures"] else 0)
